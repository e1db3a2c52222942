//! Ends a tree reduction with warp shuffles (part of the pass `coarsen`).
//!
//! Each step of a tree goes through workgroup memory and a barrier. Once only the first warp is left, and each thread
//! stores only to its own cell, the cells can live in registers. A load of another thread's cell is then a shuffle:
//!
//! ```text
//! if k < 2: s[k] += s[k + 2]          if k < 32
//! barrier                                 v = s[k]
//! if k < 1: s[k] += s[k + 1]    =>        v = select(k < 2, v + shuffle(v, k + 2), v)
//! barrier                                 v = select(k < 1, v + shuffle(v, k + 1), v)
//!                                         s[k] = v
//!                                     barrier
//! ```
//!
//! It is only for CUDA, where the first warp is known to be the first 32 threads.

use std::collections::BTreeMap;

use crate::analysis::{Facts, Form, Interval, is_group_barrier};
use crate::flow::Sketch;
use crate::ir::{
    Access, Block, Builtin, Compare, Cursor, Emit, Fence, If, Kernel, Memory, MemoryId, Op, Stmt, StmtKind, Subgroup,
    Value, any_stmt,
};

const WARP: u32 = 32;

/// Returns whether it found such steps.
pub(super) fn shuffle_last_steps(sketch: &mut Sketch) -> bool {
    if !matches!(sketch.kernel.workgroup, Some([width, 1, 1]) if width >= WARP) || sketch.kernel.workgroup_bytes() == 0
    {
        return false;
    }
    let sites = sketch.sites();
    let Some(thread) =
        sites.id(Builtin::LocalId(0)).or(sites.id(Builtin::GlobalId(0)).filter(|_| sketch.grid[0].fixed() == Some(1)))
    else {
        return false;
    };
    let (mut facts, mut found) = (sites.facts, false);
    sketch.kernel.rebuild(|cursor, body| {
        // A run loads all its cells at once, so no other warp may still be at work on them.
        let (mut rest, mut is_settled) = (&body[..], true);
        while let Some(stmt) = rest.first() {
            let (length, steps) = run_of_steps(rest, cursor.kernel(), thread, &mut facts);
            if steps < 2 || !is_settled {
                let memories = &cursor.kernel().memories;
                let is_shared = |kind: &StmtKind| {
                    kind.access().is_some_and(|access| matches!(memories[access.memory], Memory::Workgroup { .. }))
                };
                is_settled =
                    is_group_barrier(&stmt.kind) || is_settled && !any_stmt(std::slice::from_ref(stmt), &is_shared);
                cursor.append([stmt.clone()]);
                rest = &rest[1..];
                continue;
            }
            in_first_warp(cursor, &rest[..length], thread);
            (rest, found) = (&rest[length..], true);
        }
    });
    found
}

/// Measures the run of steps at the start of a block: its statements, and its steps. Each step is a branch and a
/// barrier, and pure statements may stand between steps.
fn run_of_steps(block: &[Stmt], kernel: &Kernel, thread: Value, facts: &mut Facts) -> (usize, usize) {
    let (mut length, mut steps, mut next) = (0, 0, 0);
    loop {
        match &block[next..] {
            [Stmt { kind: StmtKind::Let(_, op), .. }, ..] if steps > 0 && op.is_pure() => next += 1,
            [Stmt { kind: StmtKind::If(branch), .. }, Stmt { kind: StmtKind::Barrier(Fence::Workgroup), .. }, ..]
                if is_step(branch, kernel, thread, facts) =>
            {
                (length, steps, next) = (next + 2, steps + 1, next + 2);
            }
            _ => return (length, steps),
        }
    }
}

fn is_step(branch: &If, kernel: &Kernel, thread: Value, facts: &mut Facts) -> bool {
    let warp = Interval::new(0, WARP - 1);
    let stays_in_warp = |facts: &mut Facts| {
        let is_fit = |stmt: &Stmt| match (&stmt.kind, stmt.kind.access()) {
            (StmtKind::Let(_, op), None) => op.is_pure(),
            (StmtKind::Let(_, Op::Load(_)) | StmtKind::Store(..), Some(access)) => {
                let is_own = facts.form(access.index) == Form::term(thread, 1)
                    || facts.constant(access.index).is_some_and(|index| facts.range(thread) == Interval::point(index));
                matches!(kernel.memories[access.memory], Memory::Workgroup { ty, len: WARP.., .. } if ty == access.ty && ty.size() >= 4)
                    && access.guard.is_none()
                    && (is_own || !stmt.kind.writes() && facts.evaluate(&facts.form(access.index)).is_within(warp))
            }
            _ => false,
        };
        branch.then.iter().all(is_fit) && facts.range(thread).is_within(warp)
    };
    branch.otherwise.is_empty()
        && branch.merges.is_empty()
        && facts.supposing(Some(branch.condition), true, stays_in_warp)
}

fn in_first_warp(cursor: &mut Cursor<'_>, run: &[Stmt], thread: Value) {
    let branches =
        || run.iter().filter_map(|stmt| if let StmtKind::If(branch) = &stmt.kind { Some(branch) } else { None });
    cursor.append(run.iter().filter(|stmt| matches!(stmt.kind, StmtKind::Let(..))).cloned());
    cursor.span = run[0].span;
    let end = cursor.u32(WARP);
    let is_first_warp = cursor.compare(Compare::Lt, thread, end);
    cursor.when(is_first_warp, |cursor| {
        // The thread's own cell of each array, what that holds, and whether anything was stored there.
        let mut cells = BTreeMap::<MemoryId, (Access, Value, bool)>::new();
        for access in branches().flat_map(|branch| &branch.then).filter_map(|stmt| stmt.kind.access()) {
            let own = Access { index: thread, ..access };
            cells.entry(access.memory).or_insert_with(|| (own, cursor.load(own), false));
        }
        for (condition, Stmt { kind, span }) in
            branches().flat_map(|branch| Block::clone(&branch.then).into_iter().map(|stmt| (branch.condition, stmt)))
        {
            cursor.span = span;
            match (kind.access().and_then(|access| cells.get_mut(&access.memory)), kind) {
                (Some((_, held, is_stored)), StmtKind::Store(_, value)) => {
                    (*held, *is_stored) = (cursor.select(condition, value, *held), true);
                }
                (Some(&mut (_, held, _)), StmtKind::Let(result, Op::Load(Access { index, .. }))) => {
                    let op =
                        if index == thread { Op::Bitcast(held) } else { Op::Subgroup(Subgroup::Shuffle(index), held) };
                    cursor.push(StmtKind::Let(result, op));
                }
                (_, kind) => cursor.push(kind),
            }
        }
        cells.into_values().filter(|&(.., is_stored)| is_stored).for_each(|(own, held, _)| cursor.store(own, held));
    });
    cursor.push(StmtKind::Barrier(Fence::Workgroup));
}
