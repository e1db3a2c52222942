//! Finds a length in a param that is past the capacity of its buffers.
//!
//! An access outside its buffer is dropped, and kernels rely on that at an edge and in their last workgroup. So only this
//! counts: one statement touches cells that no buffer of that length could both hold, either in the first and the last
//! thread that were asked for, or in the first and the last iteration of a loop whose bound follows params.

use std::sync::Arc;

use super::{Count, Extents, ParamTable, Slot};
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::ir::{
    Access, Binary, Builtin, Compare, Kernel, Loop, Memory, Op, Stmt, StmtKind, Type, Unary, Value, eval,
    steering_values, walk, walk_mut,
};
use crate::{Arena, Id};

/// A launch whose grid, or the bound of one of whose loops, follows params.
#[derive(Clone, Debug)]
pub struct Demand {
    /// Its [outline](Demand::outline) as it was bound, when its bounds checks could still be told from its own tests.
    pub kernel: Arc<Kernel>,
    pub grid: Extents,
    /// Whether the grid counts threads, and not workgroups.
    pub counts_threads: bool,
    /// The host's counts for the branches and loops around it. It runs only if none is 0.
    pub gates: Vec<Slot>,
    /// The name of each binding's buffer, its bytes, and those of one element.
    pub buffers: Vec<(String, u64, u64)>,
    pub name: String,
    pub span: Span,
}

/// A range whose length follows params.
#[derive(Clone, Debug, PartialEq)]
pub struct Stretch {
    /// Its ends as they were written, as `I64`s that count units.
    pub ends: [Slot; 2],
    /// The bytes in a unit, in an element, and in the array that it is cut from.
    pub bytes: [u64; 3],
    pub name: Arc<str>,
    pub span: Span,
}

const CURE: &str = "make the buffer larger, or limit the length with `min`";

impl Stretch {
    pub(super) fn check(&self, bits: &Arena<Slot, u64>) -> Result<()> {
        let ([start, end], [unit, element, room]) = (self.ends.map(|slot| i128::from(bits[slot] as i64)), self.bytes);
        let units = end - start.min(0);
        let [needed, room] = [units * i128::from(unit), room.into()].map(|bytes| bytes / i128::from(element));
        if needed <= room {
            return Ok(());
        }
        let message = format!("with these params `{}` needs {needed} elements, and its buffer holds {room}", self.name);
        Err(Diagnostic::input(self.span, message).note(CURE))
    }
}

impl Demand {
    /// All of a bound kernel that the check follows: where its accesses go, and when. It is not one to run.
    pub fn outline(mut kernel: Kernel) -> Arc<Kernel> {
        excuse_selected_loads(&mut kernel);
        let steers = steering_values(&kernel, |memory| matches!(memory, Memory::Binding(_)));
        let is_kept = |stmt: &Stmt| !matches!(stmt.kind, StmtKind::Let(value, op) if op.is_pure() && !steers[value]);
        kernel.body.retain(is_kept);
        walk_mut(&mut kernel.body, &mut |stmt| stmt.kind.blocks_mut().for_each(|block| block.retain(is_kept)));
        Arc::new(kernel)
    }

    /// Whether there is anything to check.
    pub fn follows_params(&self) -> bool {
        self.has_param_grid() || !counted_by_params(&self.kernel).is_empty()
    }

    fn has_param_grid(&self) -> bool {
        self.grid.iter().any(|extent| extent.fixed().is_none())
    }

    pub(super) fn check(&self, params: &ParamTable, bits: &Arena<Slot, u64>) -> Result<()> {
        let counts = self.grid.map(|extent| Count::resolve(extent, bits, |_| 0));
        if counts.contains(&0) || self.gates.iter().any(|&gate| bits[gate] == 0) {
            return Ok(());
        }
        let size = self.kernel.workgroup.unwrap_or([1; 3]);
        let groups =
            [0, 1, 2].map(|axis| if self.counts_threads { counts[axis].div_ceil(size[axis]) } else { counts[axis] });
        let last =
            [0, 1, 2].map(|axis| (counts[axis] - 1).saturating_mul(if self.counts_threads { 1 } else { size[axis] }));
        let follow = |id: [u32; 3], to_end: &[Counted]| {
            let (values, reached) = (self.kernel.types.table(None), Vec::new());
            let mut thread = Thread { kernel: &self.kernel, params, bits, id, groups, values, reached, short_by: 0 };
            thread.run(&self.kernel.body, to_end);
            thread
        };
        let (first, loops) = (follow([0; 3], &[]), counted_by_params(&self.kernel));
        if self.has_param_grid() {
            self.compare(&first, &follow(last, &[]))?;
        }
        if !loops.is_empty() {
            let ended = follow([0; 3], &loops);
            // In a grid-stride loop, the last element is a later thread's.
            let asked = if self.counts_threads { counts[0] } else { groups[0].saturating_mul(size[0]) };
            let later =
                (1..asked.into()).contains(&ended.short_by).then(|| follow([ended.short_by as u32, 0, 0], &loops));
            self.compare(&first, &later.filter(|thread| thread.short_by == 0).unwrap_or(ended))?;
        }
        Ok(())
    }

    fn compare(&self, first: &Thread<'_>, last: &Thread<'_>) -> Result<()> {
        // The stores come first, so that a message names a result.
        let mut accesses: Vec<_> = last.reached.iter().filter(|access| first.reached.contains(access)).collect();
        accesses.sort_by_key(|&&(_, writes)| !writes);
        for (access, _) in accesses {
            let Some(binding) = self.kernel.binding_of(access.memory) else { continue };
            let passes = |thread: &Thread<'_>| access.guard.map_or(Some(1), |guard| thread.values[guard]);
            let (Some(from), Some(to)) = (first.values[access.index], last.values[access.index]) else { continue };
            let (buffer, bytes, element) = &self.buffers[binding];
            // An index that is negative as an `i32` has wrapped, and is no sign of a long launch.
            let is_dropped = [passes(first), passes(last)] == [Some(1), Some(0)] && to <= i32::MAX as u64;
            if is_dropped && (to + 1).saturating_sub(from) * access.ty.size() > *bytes {
                let (needed, room) = (((to + 1) * access.ty.size()).div_ceil(*element), bytes / element);
                let message = format!(
                    "with these params `{}` needs {needed} elements of `{buffer}`, which holds {room}",
                    self.name
                );
                return Err(Diagnostic::input(self.span, message).note(CURE));
            }
        }
        Ok(())
    }
}

/// `select(0, x[i], i < n)` loads in every thread, and may drop what is past the end. Such a load loses its bounds check.
fn excuse_selected_loads(kernel: &mut Kernel) {
    let (mut is_needed, mut arithmetic) = (kernel.types.table(false), Vec::new());
    walk(&kernel.body, &mut |stmt| match stmt.kind {
        StmtKind::Let(value, op) if op.is_pure() => arithmetic.push((value, op)),
        _ => stmt.kind.for_each_operand(|operand| is_needed[operand] = true),
    });
    for (value, op) in arithmetic.into_iter().rev() {
        let passes = is_needed[value];
        match op {
            Op::Select(condition, ..) => is_needed[condition] |= passes,
            _ => op.for_each_operand(|operand| is_needed[operand] |= passes),
        }
    }
    walk_mut(&mut kernel.body, &mut |stmt| match &mut stmt.kind {
        StmtKind::Let(value, Op::Load(access)) if !is_needed[*value] => access.guard = None,
        _ => {}
    });
}

/// `while counter < bound { ...; counter += step }`, or the same with `<=`.
#[derive(Clone, Copy)]
struct Counted {
    counter: Value,
    bound: Value,
    step: Value,
    is_inclusive: bool,
}

/// The loops whose bounds follow params.
fn counted_by_params(kernel: &Kernel) -> Vec<Counted> {
    let (definitions, mut follows, mut found) = (kernel.definitions(), kernel.types.table(false), Vec::new());
    walk(&kernel.body, &mut |stmt| {
        if let StmtKind::Let(value, op) = stmt.kind {
            follows[value] = matches!(op, Op::Param(_));
            op.for_each_operand(|operand| follows[value] |= follows[operand]);
        }
    });
    // The kernel has not been simplified, so a value may be a copy of another, or its negation.
    let bare = |mut value: Value| {
        let mut is_negated = false;
        while let Some(op @ (Op::Bitcast(inner) | Op::Unary(Unary::Not, inner))) = definitions[value]
            && (kernel.types[inner] == Type::Bool
                || matches!(op, Op::Bitcast(_)) && kernel.types[inner] == kernel.types[value])
        {
            (value, is_negated) = (inner, is_negated ^ matches!(op, Op::Unary(..)));
        }
        (value, is_negated)
    };
    let counted = |repeat: &Loop| {
        let (condition, is_negated) = bare(repeat.condition);
        let Op::Compare(test @ (Compare::Lt | Compare::Le), a, b) = definitions[condition]? else { return None };
        let (counter, bound) = if is_negated { (bare(b).0, a) } else { (bare(a).0, b) };
        let carry = repeat.carried.iter().find(|carry| carry.current == counter)?;
        let Op::Binary(Binary::Add, a, b) = definitions[bare(carry.next).0]? else { return None };
        let step = if bare(a).0 == counter { b } else { (bare(b).0 == counter).then_some(a)? };
        let is_inclusive = (test == Compare::Le) != is_negated;
        (follows[bound] && kernel.types[counter].is_integer()).then_some(Counted { counter, bound, step, is_inclusive })
    };
    walk(&kernel.body, &mut |stmt| {
        if let StmtKind::Loop(repeat) = &stmt.kind {
            found.extend(counted(repeat));
        }
    });
    found
}

/// Follows one thread as far as its ids and the params decide, through one iteration of each loop.
struct Thread<'a> {
    kernel: &'a Kernel,
    params: &'a ParamTable,
    bits: &'a Arena<Slot, u64>,
    id: [u32; 3],
    groups: [u32; 3],
    values: Arena<Value, Option<u64>>,
    /// The accesses that it is sure to come to, each with whether it writes.
    reached: Vec<(Access, bool)>,
    /// The most by which a counter's last value fell short of the greatest that its bound allows.
    short_by: u64,
}

impl Thread<'_> {
    /// It takes the last iteration of the loops in `to_end`, and the first of any other.
    fn run(&mut self, block: &[Stmt], to_end: &[Counted]) {
        for stmt in block {
            self.reached.extend(stmt.kind.access().map(|access| (access, stmt.kind.writes())));
            match &stmt.kind {
                &StmtKind::Let(value, op) => self.values[value] = self.value(value, op),
                StmtKind::If(branch) if let Some(truth) = self.values[branch.condition] => {
                    self.run(if truth != 0 { &branch.then } else { &branch.otherwise }, to_end);
                    for merge in &branch.merges {
                        self.values[merge.result] = self.values[if truth != 0 { merge.then } else { merge.otherwise }];
                    }
                }
                StmtKind::Loop(repeat) => {
                    match to_end.iter().find(|it| repeat.carried.iter().any(|carry| carry.current == it.counter)) {
                        Some(&counted) => self.values[counted.counter] = self.last_value(repeat, counted),
                        None => repeat.carried.iter().for_each(|it| self.values[it.current] = self.values[it.initial]),
                    }
                    self.run(&repeat.test, to_end);
                    if self.values[repeat.condition].is_some_and(|truth| truth != 0) {
                        self.run(&repeat.body, to_end);
                    }
                }
                _ => {}
            }
        }
    }

    /// The counter in the loop's last iteration. While the loop's variables are unknown, only what they do not change
    /// gets a value.
    fn last_value(&mut self, repeat: &Loop, Counted { counter, bound, step, is_inclusive }: Counted) -> Option<u64> {
        for stmt in repeat.test.iter().chain(&repeat.body) {
            if let StmtKind::Let(value, op) = stmt.kind {
                self.values[value] = self.value(value, op);
            }
        }
        let initial = repeat.carried.iter().find(|carry| carry.current == counter)?.initial;
        // A number that is negative as an `i32` is no length.
        let natural = |value: Value| self.values[value].filter(|&bits| bits <= i32::MAX as u64);
        let greatest = natural(bound)?.checked_sub((!is_inclusive).into())?;
        let short_by = greatest.checked_sub(natural(initial)?)?.checked_rem(natural(step)?)?;
        self.short_by = self.short_by.max(short_by);
        Some(greatest - short_by)
    }

    fn value(&self, value: Value, op: Op) -> Option<u64> {
        let (types, size) = (&self.kernel.types, self.kernel.workgroup.unwrap_or([1; 3]));
        let along = |axis: u8, part: fn(u32, u32) -> u32| {
            Some(part(self.id[usize::from(axis)], size[usize::from(axis)]).into())
        };
        match op {
            Op::Const(bits) => Some(bits),
            Op::Param(slot) => {
                let slot = Slot::new(slot as usize);
                self.params.counter_name(slot).is_none().then(|| self.bits[slot])
            }
            Op::Builtin(Builtin::GlobalId(axis)) => along(axis, |id, _| id),
            Op::Builtin(Builtin::LocalId(axis)) => along(axis, |id, size| id % size),
            Op::Builtin(Builtin::GroupId(axis)) => along(axis, |id, size| id / size),
            Op::Builtin(Builtin::GroupCount(axis)) => Some(self.groups[usize::from(axis)].into()),
            Op::Select(condition, then, otherwise) => {
                self.values[if self.values[condition]? != 0 { then } else { otherwise }]
            }
            Op::Binary(Binary::And, a, b) if [a, b].iter().any(|&side| self.values[side] == Some(0)) => Some(0),
            _ if op.is_arithmetic() && !types[value].is_float() => {
                let mut is_known = true;
                op.for_each_operand(|operand| is_known &= self.values[operand].is_some());
                let bits = |operand: Value| (types[operand], self.values[operand].as_ref().unwrap_or(&0));
                is_known.then(|| eval::scalar(op, types[value], bits))
            }
            _ => None,
        }
    }
}
