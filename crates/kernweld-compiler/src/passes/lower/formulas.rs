//! Lowers formulas. The host works out what depends on params alone, and the kernel that needs the rest works it out.
//!
//! ```text
//! value = (n + 1) / 2 * t      =>      slot 0 = (n + 1) / 2          on the host, before each run
//!                                      value = slot 0 * counter      in each thread
//! ```
//!
//! The device computes in `i64` and `f32`. Where no part can leave 32 bits it takes `i32`, which the analysis follows.

use std::sync::Arc;

use super::Lowering;
use crate::Id;
use crate::diagnostic::Span;
use crate::flow::{Slot, slot_of};
use crate::graph::{BufferId, Element, Formula, Leaf, Number, Operator, Slice, Term};
use crate::ir::{Access, Binary, Compare, Cursor, Emit, MemoryId, Op, Type, Unary, Value};

/// Where a kernel gets a number from.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Source {
    Bits(u64),
    Host(Slot),
    Device(Arc<DeviceFormula>),
}

/// The part of a formula that a kernel computes. Its loads name bindings in place of buffers.
#[derive(PartialEq, Eq, Hash)]
pub struct DeviceFormula(Vec<Term<Input>>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Input {
    Integer(i64),
    Float {
        bits: u32,
    },
    Host(Slot, Type),
    /// A loop's counter, with its greatest value.
    Counter(Slot, u32),
}

/// Part of a formula, while it is taken apart.
enum Part {
    Host(Formula),
    Device(Vec<Term<Input>>),
}

impl Lowering<'_, '_> {
    /// A formula as an `element`, for a task that binds `buffers`. Those that it loads from are added.
    pub(super) fn source(
        &mut self,
        formula: &Formula,
        element: Element,
        span: Span,
        buffers: &mut Vec<BufferId>,
    ) -> Source {
        if let Some(number) = formula.fixed() {
            return Source::Bits(element.encode(number).unwrap_or_default());
        }
        if !formula.needs_device() {
            return Source::Host(self.host_slot(formula, element, span));
        }
        let leaf = |(this, _): &mut (&mut Self, &mut Vec<BufferId>), leaf| {
            Ok::<_, std::convert::Infallible>(match leaf {
                Leaf::Counter(id) => {
                    Part::Device(vec![Term::Leaf(Input::Counter(this.counters[&id].value, this.counters[&id].last))])
                }
                other => Part::Host(other.into()),
            })
        };
        let Ok(whole) =
            Term::fold(formula.terms(), &mut (&mut *self, buffers), leaf, |(this, buffers), operator, a, b| {
                let operator = match (operator, &a, &b) {
                    (Operator::Load(from), ..) => {
                        Operator::Load(Slice { buffer: Id::new(slot_of(buffers, from.buffer) as usize), ..from })
                    }
                    (_, Part::Host(a), None) if let Ok(part) = a.clone().apply(operator, None) => {
                        return Ok(Part::Host(part));
                    }
                    (_, Part::Host(a), Some(Part::Host(b))) => {
                        return Ok(Part::Host(a.clone().with(operator, b.clone())));
                    }
                    _ => operator,
                };
                let mut terms = this.device_terms(a, span);
                terms
                    .extend(b.map(|b| this.device_terms(b, span)).into_iter().flatten().chain([Term::Apply(operator)]));
                Ok(Part::Device(terms))
            });
        Source::Device(Arc::new(DeviceFormula(self.device_terms(whole, span))))
    }

    fn device_terms(&mut self, part: Part, span: Span) -> Vec<Term<Input>> {
        let input = match part {
            Part::Device(terms) => return terms,
            Part::Host(formula) => match formula.fixed() {
                Some(Number::Int(integer)) => Input::Integer(integer as i64),
                Some(Number::Float(float)) => Input::Float { bits: (float as f32).to_bits() },
                None => {
                    let element = if formula.is_float(self.graph) { Element::F32 } else { Element::I64 };
                    Input::Host(self.host_slot(&formula, element, span), element.cell())
                }
            },
        };
        vec![Term::Leaf(input)]
    }

    pub(super) fn host_slot(&mut self, formula: &Formula, element: Element, span: Span) -> Slot {
        let slot = self.flow.params.formula(formula, element, self.condition, span);
        if !self.graph.held.is_empty() && element.size() >= 4 && !element.is_float() {
            let bits = self.graph.with_held(formula).fixed().and_then(|number| element.encode(number));
            self.flow.params.held.extend(bits.map(|bits| (slot, bits & element.cell().mask())));
        }
        slot
    }
}

impl DeviceFormula {
    /// Its value, as a load of an `element` would give it. `memory_of` gives the memory of each binding.
    pub fn emit(&self, cursor: &mut Cursor<'_>, element: Element, memory_of: &impl Fn(u32) -> MemoryId) -> Value {
        let integer = match self.0[..] {
            [Term::Leaf(Input::Counter(..))] => Type::U32,
            _ if self.magnitude() <= i32::MAX as u64 => Type::I32,
            _ => Type::I64,
        };
        let leaf = |cursor: &mut Cursor<'_>, input| {
            Ok::<_, std::convert::Infallible>(match input {
                Input::Integer(number) => cursor.constant(integer, number as u64),
                Input::Float { bits } => cursor.constant(Type::F32, bits.into()),
                Input::Host(slot, ty) => cursor.op(ty, Op::Param(slot.index() as u32)),
                Input::Counter(slot, last) => {
                    let counter = cursor.op(Type::U32, Op::Param(slot.index() as u32));
                    // The `min` changes nothing, but tells the analysis the counter's range.
                    let counter =
                        if integer == Type::I32 { cursor.binary_u32(Binary::Min, counter, last) } else { counter };
                    cursor.op(integer, Op::Convert(counter))
                }
            })
        };
        let Ok(value) = Term::fold(&self.0, cursor, leaf, |cursor, operator, a, b| {
            Ok(match operator {
                Operator::Load(from) => load(cursor, from, a, memory_of),
                _ => apply(cursor, operator, integer, a, b.unwrap_or(a)),
            })
        });
        as_cell(cursor, value, element)
    }

    /// A bound on the absolute value of each of its integers. One that comes from a float or a load may be anything.
    fn magnitude(&self) -> u64 {
        let leaf = |input| match input {
            Input::Integer(number) => number.unsigned_abs(),
            Input::Counter(_, last) => last.into(),
            Input::Float { .. } | Input::Host(..) => u64::MAX,
        };
        Term::reduce(&self.0, leaf, |operator, a, b| {
            let b = b.unwrap_or(0);
            let result = match operator {
                Operator::Add | Operator::Sub => a.saturating_add(b),
                Operator::Mul => a.saturating_mul(b),
                Operator::Shl if b < 32 => a.saturating_mul(1 << b),
                Operator::Div | Operator::Rem | Operator::Min | Operator::Max | Operator::Shr => 0,
                _ if operator.is_comparison() => 1,
                _ => u64::MAX,
            };
            result.max(a).max(b)
        })
    }
}

fn load(cursor: &mut Cursor<'_>, from: Slice, index: Value, memory_of: &impl Fn(u32) -> MemoryId) -> Value {
    let (always, within) = (cursor.bool(true), cursor.constant(Type::I64, 0)..cursor.constant(Type::I64, from.len / 4));
    let (guard, index) = (cursor.and_within(always, index, within), cursor.op(Type::U32, Op::Convert(index)));
    let index = cursor.binary_u32(Binary::Add, index, (from.start / 4) as u32);
    let word =
        cursor.load(Access { memory: memory_of(from.buffer.index() as u32), ty: Type::U32, index, guard: Some(guard) });
    cursor.op(Type::I64, Op::Convert(word))
}

fn as_cell(cursor: &mut Cursor<'_>, value: Value, element: Element) -> Value {
    match element {
        _ if let Some([pack, _]) = element.packing() => {
            let float = cursor.op(Type::F32, Op::Convert(value));
            cursor.unary(pack, float)
        }
        _ => {
            let converted = cursor.op(element.cell().register(), Op::Convert(value));
            cursor.as_stored(converted, element.cell())
        }
    }
}

/// Validation has refused the operators that the device lacks for these types.
fn apply(cursor: &mut Cursor<'_>, operator: Operator, integer: Type, a: Value, b: Value) -> Value {
    let is_float = operator == Operator::Sqrt || [a, b].iter().any(|&operand| cursor.type_of(operand).is_float());
    let [a, b] = [a, b].map(|operand| if is_float { cursor.op(Type::F32, Op::Convert(operand)) } else { operand });
    let mut truth = |comparison, a, b| {
        let (holds, [zero, one]) = (cursor.compare(comparison, a, b), [0, 1].map(|it| cursor.constant(integer, it)));
        cursor.select(holds, one, zero)
    };
    let binary = match operator {
        Operator::Lt => return truth(Compare::Lt, a, b),
        Operator::Le => return truth(Compare::Le, a, b),
        Operator::Eq => return truth(Compare::Eq, a, b),
        Operator::Ne => return truth(Compare::Ne, a, b),
        Operator::Ge => return truth(Compare::Le, b, a),
        Operator::Gt => return truth(Compare::Lt, b, a),
        Operator::Add => Binary::Add,
        Operator::Sub => Binary::Sub,
        Operator::Mul => Binary::Mul,
        Operator::Min => Binary::Min,
        Operator::Max => Binary::Max,
        Operator::Div if is_float => Binary::Div,
        Operator::Pow => Binary::Pow,
        Operator::Floor | Operator::Ceil if !is_float => return a,
        Operator::Floor | Operator::Ceil => {
            let whole = cursor.unary(if operator == Operator::Floor { Unary::Floor } else { Unary::Ceil }, a);
            return cursor.op(integer, Op::Convert(whole));
        }
        Operator::Sqrt => return cursor.unary(Unary::Sqrt, a),
        _ => return on_integers(cursor, operator, integer, a, b),
    };
    cursor.binary(binary, a, b)
}

/// The operators whose meaning is not the IR's.
fn on_integers(cursor: &mut Cursor<'_>, operator: Operator, integer: Type, a: Value, b: Value) -> Value {
    let [zero, one, bits] = [0, 1, 8 * integer.size()].map(|number| cursor.constant(integer, number));
    match operator {
        Operator::Shl | Operator::Shr => {
            let count = cursor.op(Type::U32, Op::Convert(b));
            let within = cursor.binary_u32(Binary::Min, count, 8 * integer.size() as u32 - 1);
            if operator == Operator::Shr {
                return cursor.binary(Binary::Shr, a, within);
            }
            let (shifted, is_within) =
                (cursor.binary(Binary::Shl, a, within), cursor.compare(Compare::Eq, count, within));
            cursor.select(is_within, shifted, zero)
        }
        Operator::Log2 => {
            let positive = cursor.binary(Binary::Max, a, one);
            let below = cursor.binary(Binary::Sub, positive, one);
            let zeros = cursor.unary(Unary::LeadingZeros, below);
            cursor.binary(Binary::Sub, bits, zeros)
        }
        _ => {
            // The IR rounds toward zero, which is up where the remainder and the divisor differ in sign.
            let rest = cursor.binary(Binary::Rem, a, b);
            let [is_below, is_above, is_negative] =
                [(rest, zero), (zero, rest), (b, zero)].map(|(low, high)| cursor.compare(Compare::Lt, low, high));
            let rounded_up = cursor.select(is_negative, is_above, is_below);
            let excess = cursor.select(rounded_up, one, zero);
            if operator == Operator::Rem {
                return cursor.multiply_add(excess, b, rest);
            }
            let truncated = cursor.binary(Binary::Div, a, b);
            cursor.binary(Binary::Sub, truncated, excess)
        }
    }
}
