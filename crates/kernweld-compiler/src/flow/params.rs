//! The scalars that the host works out before each run: params in the types that kernels want, and what follows
//! from params alone.

use rustc_hash::FxHashMap;

use crate::diagnostic::{Diagnostic, Result, Span};
use crate::graph::{Element, Number, Param, ParamId};
use crate::ir::{Binary, Emit, Op, Type, Value, eval};
use crate::{Arena, Id};

crate::arena::id!(
    /// An entry of a [`ParamTable`].
    Slot,
    "slot"
);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Entry {
    /// The bits of a param in some type.
    Param(ParamId, Element),
    /// The low 32 bits of an integer param.
    Wrapped(ParamId),
    /// A constant, or arithmetic whose operands are numbered as slots.
    Derived(Op),
}

/// Equal expressions get the same slot, so slots can be compared in place of values.
#[derive(Clone, Debug, Default)]
pub struct ParamTable {
    /// With the place that first asked for each.
    entries: Arena<Slot, (Type, Entry, Span)>,
    slots: FxHashMap<(Type, Entry), Slot>,
    /// The `U32` factors of each count of threads, which must fit in a `u32`.
    thread_counts: Vec<(Vec<Slot>, Span)>,
}

impl ParamTable {
    pub fn param(&mut self, param: ParamId, element: Element, span: Span) -> Slot {
        let checked = self.intern(element.cell().register(), Entry::Param(param, element), span);
        // A length is one value to the analysis, whether a kernel takes it as signed or not.
        if matches!(element, Element::I32 | Element::U32) {
            self.intern(Type::U32, Entry::Wrapped(param), span)
        } else {
            checked
        }
    }

    pub fn ty(&self, slot: Slot) -> Type {
        self.entries[slot].0
    }

    pub fn constant(&mut self, ty: Type, bits: u64) -> Slot {
        self.intern(ty, Entry::Derived(Op::Const(bits)), Span::NONE)
    }

    /// The result of an arithmetic operation, given the slot of each operand.
    pub fn derive(&mut self, ty: Type, mut op: Op, mut slot: impl FnMut(Value) -> Slot) -> Slot {
        op.for_each_operand_mut(|operand| *operand = Value::new(slot(*operand).index()));
        if let Op::Binary(Binary::Add | Binary::Mul, a, b) = &mut op
            && ty.is_integer()
        {
            (*a, *b) = ((*a).min(*b), (*a).max(*b));
        }
        self.intern(ty, Entry::Derived(op), Span::NONE)
    }

    /// `a op b`, of `U32`s.
    pub fn binary(&mut self, op: Binary, a: Slot, b: Slot) -> Slot {
        let [a, b] = [a, b].map(|slot| Value::new(slot.index()));
        self.derive(Type::U32, Op::Binary(op, a, b), |value| Slot::new(value.index()))
    }

    /// Refuses any run in which this product does not fit in a `u32`.
    pub fn limit_threads(&mut self, factors: Vec<Slot>, span: Span) {
        if !self.limits_threads(&factors) {
            self.thread_counts.push((factors, span));
        }
    }

    pub fn limits_threads(&self, factors: &[Slot]) -> bool {
        self.thread_counts.iter().any(|(known, _)| known == factors)
    }

    /// Computes a slot inside a kernel, from params and constants, where the analysis can see how.
    pub fn expand(&self, slot: Slot, emit: &mut impl Emit) -> Value {
        match self.entries[slot] {
            (ty, Entry::Derived(mut op), _) if !ty.is_float() || matches!(op, Op::Const(_)) => {
                op.for_each_operand_mut(|operand| *operand = self.expand(Slot::new(operand.index()), emit));
                emit.op(ty, op)
            }
            (ty, ..) => emit.op(ty, Op::Param(slot.index() as u32)),
        }
    }

    /// The bits of every slot. It fails if a value does not fit the place where it is used.
    pub fn evaluate(
        &self,
        params: &Arena<ParamId, Param>,
        values: &Arena<ParamId, Number>,
    ) -> Result<Arena<Slot, u64>> {
        let mut bits: Arena<Slot, u64> = Arena::default();
        for &(ty, entry, span) in self.entries.items() {
            let next = match entry {
                Entry::Param(param, element) => element.encode(values[param]).ok_or_else(|| {
                    let (name, value) = (params[param].title(), values[param]);
                    Diagnostic::input(
                        span,
                        format!("{name} is {value}, which does not fit the {element} that it is used as"),
                    )
                })?,
                Entry::Wrapped(param) => values[param].to_f64() as i64 as u64 & Type::U32.mask(),
                Entry::Derived(Op::Const(bits)) => bits,
                Entry::Derived(op) => eval::scalar(op, ty, |operand| {
                    let slot = Slot::new(operand.index());
                    (self.entries[slot].0, &bits[slot])
                }),
            };
            bits.push(next);
        }
        for (factors, span) in &self.thread_counts {
            let threads = factors.iter().fold(1_u128, |product, &factor| product.saturating_mul(bits[factor].into()));
            if threads > u32::MAX.into() {
                let message =
                    format!("with these params the launch has {threads} threads, and the limit is {}", u32::MAX);
                return Err(Diagnostic::unsupported(*span, message));
            }
        }
        Ok(bits)
    }

    fn intern(&mut self, ty: Type, entry: Entry, span: Span) -> Slot {
        *self.slots.entry((ty, entry)).or_insert_with(|| self.entries.push((ty, entry, span)))
    }
}
