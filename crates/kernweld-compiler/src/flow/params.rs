//! The scalars that all the threads of a launch share. The host works most of them out before each run: formulas of
//! params in the types that kernels want, and what passes derive from those. The rest are the counters of loops.

use rustc_hash::FxHashMap;

use crate::diagnostic::{Diagnostic, Result, Span};
use crate::graph::{Element, Formula, Graph, Number, ParamId};
use crate::ir::{Binary, Emit, Op, Type, Value, eval};
use crate::{Arena, Id};

crate::arena::id!(
    /// An entry of a [`ParamTable`].
    Slot,
    "slot"
);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Entry {
    /// The bits of one of the table's formulas in some type, which it has to fit.
    Formula(usize, Element),
    /// The low 32 bits of one.
    Wrapped(usize),
    /// 1 while the set-up is due, and then 0.
    IsFirstRun,
    /// The nth of the table's counters. It is gone from every kernel before the flow becomes a plan.
    Counter(usize),
    /// A constant, or arithmetic whose operands are numbered as slots.
    Derived(Op),
}

/// Equal expressions get the same slot, so slots can be compared in place of values.
#[derive(Clone, Debug, Default)]
pub struct ParamTable {
    /// Each slot's type and definition, and the span that first asked for it.
    entries: Arena<Slot, (Type, Entry, Span)>,
    slots: FxHashMap<(Type, Entry), Slot>,
    /// Each with the condition of the branch that it is in. While that is 0, so is the formula, even if it has no value.
    formulas: Vec<(Formula, Option<Slot>)>,
    positions: FxHashMap<(Formula, Option<Slot>), usize>,
    /// Their names.
    counters: Vec<String>,
    /// The `U32` factors of each count of threads, which must fit in a `u32`.
    thread_counts: Vec<(Vec<Slot>, Span)>,
}

impl ParamTable {
    /// A formula that the host can work out, as an `element`. It is needed only while `condition` is not 0.
    pub fn formula(&mut self, formula: &Formula, element: Element, condition: Option<Slot>, span: Span) -> Slot {
        let position = *self.positions.entry((formula.clone(), condition)).or_insert_with_key(|key| {
            self.formulas.push(key.clone());
            self.formulas.len() - 1
        });
        let checked = self.intern(element.cell().register(), Entry::Formula(position, element), span);
        // A length is one value to the analysis, whether a kernel takes it as signed or not.
        if matches!(element, Element::I32 | Element::U32) {
            self.intern(Type::U32, Entry::Wrapped(position), span)
        } else {
            checked
        }
    }

    pub fn is_first_run(&mut self) -> Slot {
        self.intern(Type::U32, Entry::IsFirstRun, Span::NONE)
    }

    /// A new `U32` that stands for the iteration of a loop.
    pub fn counter(&mut self, name: &str) -> Slot {
        self.counters.push(name.into());
        self.intern(Type::U32, Entry::Counter(self.counters.len() - 1), Span::NONE)
    }

    /// If the slot is a counter, which the host does not know.
    pub fn counter_name(&self, slot: Slot) -> Option<&str> {
        if let Entry::Counter(position) = self.entries[slot].1 { Some(&self.counters[position]) } else { None }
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
        graph: &Graph,
        values: &Arena<ParamId, Number>,
        is_first_run: bool,
    ) -> Result<Arena<Slot, u64>> {
        let mut bits: Arena<Slot, u64> = Arena::default();
        for &(ty, entry, span) in self.entries.items() {
            let value = |position: usize| match &self.formulas[position] {
                &(_, Some(condition)) if bits[condition] == 0 => Ok(Number::Int(0)),
                (formula, _) => formula.value(values, span),
            };
            let next = match entry {
                Entry::Formula(position, element) => {
                    let value = value(position)?;
                    element.encode(value).ok_or_else(|| {
                        let name = self.formulas[position].0.title(graph);
                        Diagnostic::input(
                            span,
                            format!("{name} is {value}, which does not fit the {element} that it is used as"),
                        )
                    })?
                }
                Entry::Wrapped(position) => value(position)?.to_f64() as i64 as u64 & Type::U32.mask(),
                Entry::IsFirstRun => is_first_run.into(),
                Entry::Counter(_) => 0,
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
