//! Loops in which each thread steps through a buffer by the size of the whole grid.
//!
//! A gang that ran one by itself would touch a single cache line of each page, and those lines compete for the same
//! few places in the cache. So a workgroup's gangs take each iteration together, and fetch for the next.

use super::facts::Facts;
use super::sweeps::is_for_any_thread;
use crate::ir::{
    Access, Binary, Builtin, Carry, Compare, Cursor, Emit, Fence, Kernel, Loop, Memory, Op, Stmt, StmtKind, Type,
    Value, any_stmt,
};

/// The least step of such a loop, in cells. It is a page of floats.
const MIN_STEP: u64 = 1024;
/// A loop that ends below this many cells finds them in the cache, and splitting it would only slow it.
const MIN_END: u64 = 1 << 18;

/// With fewer, and with no edges, an iteration over cached cells takes less than the call for its sweep.
const MIN_SWEPT_ACCESSES: usize = 3;

/// A loop's counter, what each iteration adds to it, and what it is compared with.
fn counting(repeat: &Loop, facts: &Facts<'_>, starts: impl Fn(Op) -> bool) -> Option<(Carry, [Value; 2])> {
    let counter = repeat.carried.iter().find(|carry| facts.definitions[carry.initial].is_some_and(&starts))?;
    let Op::Binary(Binary::Add, a, b) = facts.definitions[counter.next]? else { return None };
    let step = if a == counter.current { b } else { Some(a).filter(|_| b == counter.current)? };
    let Op::Compare(_, _, end) = facts.definitions[repeat.condition]? else { return None };
    (facts.kernel.workgroup.is_some() && facts.touches_buffer(&repeat.body)).then_some((*counter, [step, end]))
}

fn is_id(op: Op) -> bool {
    op == Op::Builtin(Builtin::GlobalId(0))
}

fn is_far([step, end]: [Value; 2], facts: &Facts<'_>) -> bool {
    [(step, MIN_STEP), (end, MIN_END)]
        .iter()
        .all(|&(value, least)| facts.constant(value).is_none_or(|cells| cells >= least))
}

/// Whether it has such a loop, over however few cells.
pub fn strides_by_grid(kernel: &Kernel) -> bool {
    let facts = Facts::of(kernel);
    any_stmt(&kernel.body, &|kind| matches!(kind, StmtKind::Loop(repeat) if counting(repeat, &facts, is_id).is_some()))
}

/// How far each iteration moves on, if it is such a loop.
pub(super) fn step(repeat: &Loop, facts: &Facts<'_>) -> Option<Value> {
    counting(repeat, facts, is_id).filter(|&(_, bounds)| is_far(bounds, facts)).map(|(_, [step, _])| step)
}

/// The same, of a loop that [`as_sweeps`] has written.
pub(super) fn step_of_workgroup(repeat: &Loop, facts: &Facts<'_>) -> Option<u32> {
    let (_, bounds) = counting(repeat, facts, |op| matches!(op, Op::Binary(Binary::Mul, ..)))?;
    facts.constant(bounds[0]).filter(|_| is_far(bounds, facts)).map(|step| step as u32)
}

/// The kernel with each iteration of such loops as a [sweep](super::sweeps), which has no masks away from edges. What each
/// thread carries from iteration to iteration is in workgroup memory.
pub(super) fn as_sweeps(kernel: &Kernel) -> Option<Kernel> {
    let threads = if let [threads, 1, 1] = kernel.workgroup? { threads } else { return None };
    let (facts, mut swept, mut is_changed) = (Facts::of(kernel), kernel.clone(), false);
    let has_edges = |kind: &StmtKind| match *kind {
        StmtKind::Let(value, Op::Binary(Binary::Div | Binary::Rem | Binary::Min | Binary::Max, ..)) => {
            facts.steers[value]
        }
        _ => matches!(kind, StmtKind::If(_)),
    };
    let fixed_bounds = |repeat: &Loop| {
        let (counter, bounds @ [_, end]) = counting(repeat, &facts, is_id)?;
        let [step, cells] = [facts.constant(bounds[0])?, facts.constant(end)?];
        let is_simple = facts.definitions[repeat.condition] == Some(Op::Compare(Compare::Lt, counter.current, end))
            && repeat.test.len() == 1
            && !facts.is_used[counter.result]
            && repeat.carried.iter().all(|carry| kernel.types[carry.current] != Type::Bool)
            && is_for_any_thread(&repeat.body, &facts);
        let cannot_wrap = threads.is_power_of_two() && cells + step.max(threads.into()) <= u32::MAX.into();
        let accesses = repeat.body.iter().filter(|stmt| stmt.kind.access().is_some()).count();
        let gains = is_far(bounds, &facts) || accesses >= MIN_SWEPT_ACCESSES || any_stmt(&repeat.body, &has_edges);
        (is_simple && cannot_wrap && gains && step > 0).then_some((counter, step as u32, end))
    };
    swept.rebuild(|cursor, body| {
        for stmt in body {
            cursor.span = stmt.span;
            match &stmt.kind {
                StmtKind::Loop(repeat) if let Some((counter, step, end)) = fixed_bounds(repeat) => {
                    sweep_each_iteration(cursor, repeat, counter, (step, end), threads);
                    is_changed = true;
                }
                _ => cursor.append([stmt]),
            }
        }
    });
    is_changed.then_some(swept)
}

fn sweep_each_iteration(
    cursor: &mut Cursor<'_>,
    repeat: &Loop,
    counter: Carry,
    (step, end): (u32, Value),
    threads: u32,
) {
    let [group, thread] = [Builtin::GroupId(0), Builtin::LocalId(0)].map(|id| cursor.builtin(id));
    let mut carried = Vec::new();
    for carry in repeat.carried.iter().filter(|carry| **carry != counter) {
        let ty = cursor.type_of(carry.current);
        let memory = cursor.kernel().memories.push(Memory::Workgroup { ty, len: threads, zeroed: false });
        let own = Access { memory, ty, index: thread, guard: None };
        cursor.store(own, carry.initial);
        carried.push((carry, own));
    }
    let start = cursor.binary_u32(Binary::Mul, group, threads);
    cursor.count_from(start, end, step, |cursor, first| {
        let left = cursor.binary(Binary::Sub, end, first);
        let count = cursor.binary_u32(Binary::Min, left, threads);
        cursor.count_from(thread, count, threads, |cursor, index| {
            cursor.push(StmtKind::Let(counter.current, Op::Binary(Binary::Add, first, index)));
            for &(carry, own) in &carried {
                cursor.push(StmtKind::Let(carry.current, Op::Load(Access { index, ..own })));
            }
            cursor.append(repeat.test.iter().chain(&repeat.body).cloned());
            carried.iter().for_each(|&(carry, own)| cursor.store(Access { index, ..own }, carry.next));
        });
    });
    carried.into_iter().for_each(|(carry, own)| cursor.push(StmtKind::Let(carry.result, Op::Load(own))));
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
