//! Loops in which each thread steps through a buffer by the size of the whole grid.
//!
//! A gang that ran one by itself would touch a single cache line of each page, and those lines compete for the same
//! few places in the cache. So a workgroup's gangs take each pass together, and fetch for the next.

use super::facts::Facts;
use crate::ir::{Binary, Builtin, Fence, Kernel, Loop, Op, Stmt, StmtKind, Value};

/// In cells: a page of floats.
const MIN_STEP: u64 = 1024;
/// A loop that ends below this many cells finds them in the cache, and taking turns would only slow it.
const MIN_END: u64 = 1 << 18;

/// How far each pass moves on, if it is such a loop.
pub(super) fn step(repeat: &Loop, facts: &Facts<'_>) -> Option<Value> {
    let starts_at_id = |value| facts.definitions[value] == Some(Op::Builtin(Builtin::GlobalId(0)));
    let counter = repeat.carried.iter().find(|carry| starts_at_id(carry.initial))?;
    let Op::Binary(Binary::Add, a, b) = facts.definitions[counter.next]? else { return None };
    let step = if a == counter.current { b } else { Some(a).filter(|_| b == counter.current)? };
    let Op::Compare(_, _, end) = facts.definitions[repeat.condition]? else { return None };
    let is_far = [(step, MIN_STEP), (end, MIN_END)]
        .iter()
        .all(|&(value, least)| facts.constant(value).is_none_or(|cells| cells >= least));
    (facts.kernel.workgroup.is_some() && is_far && facts.touches_buffer(&repeat.body)).then_some(step)
}

/// The kernel with a barrier in each such loop. It orders nothing that the kernel relies on.
pub(super) fn in_lockstep(kernel: &Kernel) -> Kernel {
    let (facts, mut kernel) = (Facts::of(kernel), kernel.clone());
    for stmt in &mut kernel.body {
        if let StmtKind::Loop(repeat) = &mut stmt.kind
            && step(repeat, &facts).is_some()
        {
            repeat.body.insert(0, Stmt { kind: StmtKind::Barrier(Fence::Subgroup), span: stmt.span });
        }
    }
    kernel
}
