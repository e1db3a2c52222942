//! Works formulas out as a run would: on the host as far as params go, and otherwise in a device's `i64` and `f32`.

use crate::Arena;
use crate::graph::{self, BufferId, CounterId, Element, Formula, Leaf, Number, Operator, ParamId, Term};

pub(super) struct State<'a> {
    pub params: &'a Arena<ParamId, Number>,
    pub counters: &'a Arena<CounterId, u32>,
    pub memory: &'a Arena<BufferId, Vec<u8>>,
}

impl State<'_> {
    /// A part that has no value is taken for 0. The host has checked its own parts, and on a device any number will do.
    pub fn evaluate(&self, formula: &Formula) -> Number {
        // Each number comes with whether it is the device's.
        let leaf = |leaf| match leaf {
            Leaf::Number(number) => (number, false),
            Leaf::Param(param) => (self.params[param], false),
            Leaf::Counter(counter) => (self.counters[counter].into(), true),
        };
        let (number, _) = Term::reduce(formula.terms(), leaf, |operator, (a, is_devices), b| {
            if let Operator::Load(from) = operator {
                let words = self.memory[from.buffer][from.start as usize..][..from.len as usize].as_chunks().0;
                let word = words.get(a.to_f64() as usize).filter(|_| a.to_f64() >= 0.0);
                return (word.map_or(0, |&word| u32::from_le_bytes(word)).into(), true);
            }
            let on_device = is_devices || b.is_some_and(|(_, is_devices)| is_devices);
            let held = |number| if on_device { as_on_device(number) } else { number };
            (held(operator.apply(held(a), b.map(|(b, _)| held(b))).unwrap_or(Number::Int(0))), on_device)
        });
        number
    }
}

fn as_on_device(number: Number) -> Number {
    match number {
        Number::Int(integer) => (integer as i64).into(),
        Number::Float(float) => (float as f32).into(),
    }
}

/// Writes a number to the start of some bytes. An integer wraps, and a float that is too large becomes infinite.
pub(super) fn store(element: Element, number: Number, bytes: &mut [u8]) {
    match number {
        Number::Int(integer) if !element.is_float() => {
            bytes[..element.size() as usize].copy_from_slice(&integer.to_le_bytes()[..element.size() as usize]);
        }
        _ if graph::store(element, number, bytes).is_some() => {}
        _ => _ = graph::store(element, Number::Float(number.to_f64() * f64::INFINITY), bytes),
    }
}
