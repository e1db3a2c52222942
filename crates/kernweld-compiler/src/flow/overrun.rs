//! Finds a length in a param that is past the capacity of its buffers.
//!
//! A store outside its buffer is dropped, and kernels rely on that at an edge and in their last workgroup. So only this
//! counts: the first and the last thread that were asked for store to cells that no buffer of that length could both hold.

use std::sync::Arc;

use super::{Count, Extents, ParamTable, Slot};
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::ir::{Access, Builtin, Kernel, Memory, Op, Stmt, StmtKind, Value, eval, steering_values, walk_mut};
use crate::{Arena, Id};

/// A launch whose grid follows params.
#[derive(Clone, Debug)]
pub struct Demand {
    /// Its [outline](Demand::outline) as it was bound, when its bounds checks could still be told from its own tests.
    pub kernel: Arc<Kernel>,
    pub grid: Extents,
    /// Whether the grid counts threads, and not workgroups.
    pub counts_threads: bool,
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
        let [needed, room] = [(end - start) * i128::from(unit), room.into()].map(|bytes| bytes / i128::from(element));
        if needed <= room {
            return Ok(());
        }
        let message = format!("with these params `{}` has {needed} elements, and its buffer holds {room}", self.name);
        Err(Diagnostic::input(self.span, message).note(CURE))
    }
}

impl Demand {
    /// All of a bound kernel that the check follows: where its stores outside loops go, and when. It is not one to run.
    pub fn outline(mut kernel: Kernel) -> Arc<Kernel> {
        fn retain(kernel: &mut Kernel, is_kept: &dyn Fn(&StmtKind) -> bool) {
            kernel.body.retain(|stmt| is_kept(&stmt.kind));
            walk_mut(&mut kernel.body, &mut |stmt| {
                stmt.kind.blocks_mut().for_each(|block| block.retain(|stmt| is_kept(&stmt.kind)));
            });
        }
        retain(&mut kernel, &|kind| !kind.is_loop() && !kind.reads());
        let steers = steering_values(&kernel, |memory| matches!(memory, Memory::Binding(_)));
        retain(&mut kernel, &|kind| !matches!(*kind, StmtKind::Let(value, _) if !steers[value]));
        Arc::new(kernel)
    }

    pub(super) fn check(&self, params: &ParamTable, bits: &Arena<Slot, u64>) -> Result<()> {
        let counts = self.grid.map(|extent| Count::resolve(extent, bits, |_| 0));
        if counts.contains(&0) {
            return Ok(());
        }
        let size = self.kernel.workgroup.unwrap_or([1; 3]);
        let groups =
            [0, 1, 2].map(|axis| if self.counts_threads { counts[axis].div_ceil(size[axis]) } else { counts[axis] });
        let last =
            [0, 1, 2].map(|axis| (counts[axis] - 1).saturating_mul(if self.counts_threads { 1 } else { size[axis] }));
        let [first, last] = [[0; 3], last].map(|id| {
            let mut thread = Thread {
                kernel: &self.kernel,
                params,
                bits,
                id,
                groups,
                values: self.kernel.types.table(None),
                reached: Vec::new(),
            };
            thread.run(&self.kernel.body);
            thread
        });
        for &store in last.reached.iter().filter(|store| first.reached.contains(store)) {
            let Some(binding) = self.kernel.binding_of(store.memory) else { continue };
            let passes = |thread: &Thread<'_>| store.guard.map_or(Some(1), |guard| thread.values[guard]);
            let (Some(from), Some(to)) = (first.values[store.index], last.values[store.index]) else { continue };
            let (buffer, bytes, element) = &self.buffers[binding];
            // An index that is negative as an `i32` has wrapped, and is no sign of a long launch.
            let is_dropped = [passes(&first), passes(&last)] == [Some(1), Some(0)] && to <= i32::MAX as u64;
            if is_dropped && (to + 1).saturating_sub(from) * store.ty.size() > *bytes {
                let (needed, room) = (((to + 1) * store.ty.size()).div_ceil(*element), bytes / element);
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

/// Follows one thread as far as its ids and the params decide.
struct Thread<'a> {
    kernel: &'a Kernel,
    params: &'a ParamTable,
    bits: &'a Arena<Slot, u64>,
    id: [u32; 3],
    groups: [u32; 3],
    values: Arena<Value, Option<u64>>,
    /// The stores that it is sure to come to.
    reached: Vec<Access>,
}

impl Thread<'_> {
    fn run(&mut self, block: &[Stmt]) {
        for stmt in block {
            match &stmt.kind {
                &StmtKind::Let(value, op) => self.values[value] = self.value(value, op),
                StmtKind::Store(access, _) => self.reached.push(*access),
                StmtKind::If(branch) if let Some(truth) = self.values[branch.condition] => {
                    self.run(if truth != 0 { &branch.then } else { &branch.otherwise });
                    for merge in &branch.merges {
                        self.values[merge.result] = self.values[if truth != 0 { merge.then } else { merge.otherwise }];
                    }
                }
                _ => {}
            }
        }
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
