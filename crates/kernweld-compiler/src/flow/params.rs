//! The scalars that all the threads of a launch share. The host works most of them out before each run: formulas of
//! params in the types that kernels want, and what passes derive from those. The rest are the counters of loops.

use rustc_hash::FxHashMap;

use super::{Demand, LiveEnd, Stretch};
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::graph::{BufferId, Element, Formula, Graph, Number, ParamId};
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
    /// The nth of the table's live ends, in bytes.
    LiveEnd(usize),
    /// How many threads have a byte below `end`, if thread `t` has none below `first + t * stride`.
    OwnersBelow { end: Slot, first: i64, stride: u64 },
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
    /// Each with its buffer, if that is an output, whose zeroing also has to reach what earlier runs wrote.
    live_ends: Vec<(LiveEnd, Option<BufferId>)>,
    /// The launches and the ranges that each run has to keep within their buffers.
    pub demands: Vec<Demand>,
    pub stretches: Vec<Stretch>,
    /// The bits of the formulas that follow only [held](Graph::held) params.
    pub held: FxHashMap<Slot, u64>,
    /// Whether it is yet to get the constants that follow the graph's sizes, for [generic](crate::plan::GenericKernels)
    /// kernels.
    pub is_resizable: bool,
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

    /// The greatest value of a slot that is the remainder of a division by a constant.
    pub fn greatest_remainder(&self, slot: Slot) -> Option<u32> {
        let Entry::Derived(Op::Binary(Binary::Rem, _, by)) = self.entries[slot].1 else { return None };
        let Entry::Derived(Op::Const(by)) = self.entries[Slot::new(by.index())].1 else { return None };
        (by as u32).checked_sub(1)
    }

    pub fn live_end(&mut self, end: LiveEnd, output: Option<BufferId>) -> Slot {
        self.live_ends.push((end, output));
        self.intern(Type::U64, Entry::LiveEnd(self.live_ends.len() - 1), Span::NONE)
    }

    pub fn owners_below(&mut self, end: Slot, first: i64, stride: u64) -> Slot {
        self.intern(Type::U32, Entry::OwnersBelow { end, first, stride }, Span::NONE)
    }

    /// The outputs that a run zeroes only as far as it writes them, each with the slot that says how far that is in bytes.
    /// If one may hold anything but zero past that, the run needs its slots [raised](Self::raised).
    pub fn live_outputs(&self) -> impl Iterator<Item = (BufferId, Slot)> {
        self.entries.iter().filter_map(|(slot, &(_, entry, _))| match entry {
            Entry::LiveEnd(position) => Some((self.live_ends[position].1?, slot)),
            _ => None,
        })
    }

    /// The bits of every slot, if some of the [live outputs](Self::live_outputs) are to be zeroed at least so far.
    pub fn raised(&self, old: &Arena<Slot, u64>, least: &[(Slot, u64)]) -> Arena<Slot, u64> {
        let mut bits = Arena::with_capacity(old.len());
        for slot in self.entries.ids() {
            let floor = least.iter().find(|(own, _)| *own == slot).map_or(0, |&(_, floor)| floor);
            bits.push(self.following(slot, &bits).unwrap_or(old[slot]).max(floor));
        }
        bits
    }

    /// The bits of a slot that follows from those before it.
    fn following(&self, slot: Slot, bits: &Arena<Slot, u64>) -> Option<u64> {
        let (ty, entry, _) = self.entries[slot];
        Some(match entry {
            Entry::Derived(Op::Const(bits)) => bits,
            Entry::Derived(op) => eval::scalar(op, ty, |operand| {
                let slot = Slot::new(operand.index());
                (self.entries[slot].0, &bits[slot])
            }),
            Entry::LiveEnd(position) => self.live_ends[position].0.value(bits),
            Entry::OwnersBelow { end, first, stride } => {
                bits[end].saturating_add_signed(-first).div_ceil(stride).min(u32::MAX.into())
            }
            _ => return None,
        })
    }

    /// The bits of each slot that follows only held params.
    pub fn held_bits(&self) -> Arena<Slot, Option<u64>> {
        let mut known: Arena<Slot, Option<u64>> = Arena::default();
        let mut bits = Arena::default();
        for (slot, &(_, entry, _)) in self.entries.iter() {
            let mut follows = matches!(entry, Entry::Derived(_));
            if let Entry::Derived(op) = entry {
                op.for_each_operand(|operand| follows &= known[Slot::new(operand.index())].is_some());
            }
            let own = if follows { self.following(slot, &bits) } else { self.held.get(&slot).copied() };
            known.push(own);
            bits.push(own.unwrap_or(0));
        }
        known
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

    /// The bits of every slot. It fails if a value does not fit the place where it is used, or a length its buffers.
    pub fn evaluate(
        &self,
        graph: &Graph,
        values: &Arena<ParamId, Number>,
        is_first_run: bool,
    ) -> Result<Arena<Slot, u64>> {
        let mut bits: Arena<Slot, u64> = Arena::default();
        for (slot, &(_, entry, span)) in self.entries.iter() {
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
                _ => self.following(slot, &bits).unwrap_or(0),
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
        self.stretches.iter().try_for_each(|stretch| stretch.check(&bits))?;
        self.demands.iter().try_for_each(|demand| demand.check(self, &bits))?;
        Ok(bits)
    }

    fn intern(&mut self, ty: Type, entry: Entry, span: Span) -> Slot {
        *self.slots.entry((ty, entry)).or_insert_with(|| self.entries.push((ty, entry, span)))
    }
}
