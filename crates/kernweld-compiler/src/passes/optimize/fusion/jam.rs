//! Loop fusion, or jamming, within a kernel that vertical fusion has made.
//!
//! Two reductions of one array become one launch, but each still has its own loop, so the array goes through memory
//! twice. Where the loops count alike they become one, and the simplifier then shares their loads:
//!
//! ```text
//! for i in k..n: a += x[i]              for i in k..n:
//! publish(a)                      =>        a += x[i]; b += x[i] * x[i]
//! for i in k..n: b += x[i] * x[i]       publish(a)
//! publish(b)                            publish(b)
//! ```
//!
//! Each sum keeps its order.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use crate::Arena;
use crate::analysis::LoopShape;
use crate::ir::{Compare, Kernel, Loop, MemoryId, Op, Stmt, StmtKind, Value, any_stmt, walk, walk_mut};

/// The search is quadratic in the loops of a kernel, so it stops at this many.
const MAX_LOOPS: usize = 16;

/// A loop is `for counter in (initial..end).step_by(step)`.
#[derive(PartialEq)]
struct Count {
    initial: Value,
    end: Value,
    step: i64,
}

/// Returns whether it fused any.
pub(super) fn jam_loops(kernel: &mut Kernel) -> bool {
    let loops = |kernel: &Kernel| -> Vec<usize> {
        (0..kernel.body.len()).filter(|&at| matches!(kernel.body[at].kind, StmtKind::Loop(_))).take(MAX_LOOPS).collect()
    };
    let mut has_fused = false;
    for _ in 1..loops(kernel).len() {
        let (positions, definitions) = (loops(kernel), kernel.definitions());
        let mut pairs = positions.iter().flat_map(|&second| positions.iter().map(move |&first| (first, second)));
        if !pairs.any(|(first, second)| first < second && jam(kernel, first, second, &definitions).is_some()) {
            break;
        }
        has_fused = true;
    }
    has_fused
}

/// How a loop counts, and its counter.
fn count(repeat: &Loop, definitions: &Arena<Value, Option<Op>>) -> Option<(Count, Value)> {
    let [Stmt { kind: StmtKind::Let(_, Op::Compare(Compare::Lt, counter, end)), .. }] = repeat.test[..] else {
        return None;
    };
    let carry = repeat.carried.iter().find(|carry| carry.current == counter)?;
    let constant = |value: Value| if let Some(Op::Const(bits)) = definitions[value] { Some(bits) } else { None };
    let is_fixed = repeat.carried.iter().all(|carry| carry.current != end);
    let step = LoopShape::new(repeat)
        .stride(carry, constant)
        .filter(|_| is_fixed && !any_stmt(&repeat.body, &joins_threads))?;
    Some((Count { initial: carry.initial, end, step }, counter))
}

fn joins_threads(kind: &StmtKind) -> bool {
    kind.is_atomic() || matches!(kind, StmtKind::Barrier(_) | StmtKind::Let(_, Op::Subgroup(..) | Op::Uniform(_)))
}

/// The memories that some statements read, and those that they write.
fn memories(block: &[Stmt]) -> [BTreeSet<MemoryId>; 2] {
    let [mut read, mut written] = [BTreeSet::new(), BTreeSet::new()];
    walk(block, &mut |stmt| {
        read.extend(stmt.kind.access().filter(|_| stmt.kind.reads()).map(|access| access.memory));
        written.extend(stmt.kind.access().filter(|_| stmt.kind.writes()).map(|access| access.memory));
    });
    [read, written]
}

/// Moves the loop at `second` into that at `first`, if they read the same memory and nothing is in its way.
fn jam(kernel: &mut Kernel, first: usize, second: usize, definitions: &Arena<Value, Option<Op>>) -> Option<()> {
    let (is_written, body) = (kernel.written_memories(), &mut kernel.body);
    let (StmtKind::Loop(a), StmtKind::Loop(b)) = (&body[first].kind, &body[second].kind) else { return None };
    let [(count_a, counter_a), (count_b, counter_b)] = [count(a, definitions)?, count(b, definitions)?];
    let ([read, written], [read_before, written_before]) =
        (memories(&body[second..=second]), memories(&body[first..second]));
    let shares = !read.is_disjoint(&memories(&body[first..=first])[0]);
    let is_free = read.is_disjoint(&written_before) && written.is_disjoint(&(&read_before | &written_before));
    // A barrier between the loops also orders the second after what other threads did before the first.
    let needs_no_barrier = written.is_empty() && read.iter().all(|&memory| !is_written[memory]);
    let is_free = is_free && (needs_no_barrier || !any_stmt(&body[first..second], &joins_threads));
    (count_a == count_b && shares && is_free).then_some(())?;

    // Arithmetic between the loops goes before both, unless it follows from the first loop or from memory.
    let (mut late, mut early, mut stays) = (FxHashSet::default(), Vec::new(), Vec::new());
    let uses = |stmt: &Stmt, values: &FxHashSet<Value>| {
        let mut found = false;
        walk(std::slice::from_ref(stmt), &mut |stmt| {
            stmt.kind.for_each_operand(|used| found |= values.contains(&used))
        });
        found
    };
    for mut stmt in body[first..second].iter().cloned() {
        if matches!(stmt.kind, StmtKind::Let(_, op) if op.is_pure()) && !uses(&stmt, &late) {
            early.push(stmt);
        } else {
            stmt.kind.for_each_definition_mut(|value| _ = late.insert(*value));
            stays.push(stmt);
        }
    }
    (!uses(&body[second], &late)).then_some(())?;

    let (mut moved, renamed) = (b.clone(), [(counter_b, counter_a), (b.condition, a.condition)]);
    let rename =
        |value: &mut Value| *value = renamed.iter().find(|(old, _)| old == value).map_or(*value, |(_, new)| *new);
    walk_mut(&mut moved.body, &mut |stmt| stmt.kind.for_each_operand_mut(rename));
    moved.carried.iter_mut().for_each(|carry| rename(&mut carry.next));
    if let StmtKind::Loop(both) = &mut stays[0].kind {
        both.carried.extend(moved.carried);
        both.body.extend(moved.body);
    }
    body.splice(first..=second, early.into_iter().chain(stays));
    Some(())
}
