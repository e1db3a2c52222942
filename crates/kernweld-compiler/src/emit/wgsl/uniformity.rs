//! WGSL takes a barrier only under conditions that its own analysis finds uniform, and that trusts no load from
//! writable memory. Such a condition, as a loop's flag may be, reaches the threads through `workgroupUniformLoad`.

use std::borrow::Cow;

use crate::Arena;
use crate::analysis::{is_group_barrier, varying_given};
use crate::ir::{Block, Cursor, Emit, If, Kernel, Loop, MemoryId, Op, StmtKind, Type, Value, any_stmt, walk_mut};

/// In the result, an [`Op::Uniform`] is a value that the first thread hands to the rest. All of them reach it.
/// Unless the kernel `has_room` for a word of workgroup memory, each is a condition.
pub(super) fn evident<'a>(kernel: &'a Kernel, writable: &Arena<MemoryId, bool>, has_room: bool) -> Cow<'a, Kernel> {
    let is_promise = |kind: &StmtKind| matches!(kind, StmtKind::Let(_, Op::Uniform(_)));
    if !any_stmt(&kernel.body, &|kind| is_group_barrier(kind) || is_promise(kind)) {
        return Cow::Borrowed(kernel);
    }
    let mut unpromised = kernel.clone();
    walk_mut(&mut unpromised.body, &mut |stmt| forget_promise(&mut stmt.kind));
    let varying = varying_given(&unpromised, writable);
    if !any_stmt(&unpromised.body, &|kind| barrier_condition(kind).is_some_and(|condition| varying[condition])) {
        return Cow::Owned(unpromised);
    }
    // Handing a promised value over once spares a loop that it bounds from doing so in each iteration.
    let mut kernel = if has_room { kernel.clone() } else { unpromised };
    keep_promises(&mut kernel.body, &kernel.types);
    let varying = varying_given(&kernel, writable);
    kernel.rewrite(|cursor, mut kind| {
        let hand_over = |cursor: &mut Cursor<'_>, condition| cursor.op(Type::Bool, Op::Uniform(condition));
        match (barrier_condition(&kind).filter(|&condition| varying[condition]), &mut kind) {
            (Some(own), StmtKind::If(branch)) => branch.condition = hand_over(cursor, own),
            (Some(own), StmtKind::Loop(repeat)) => {
                let (test, condition) = cursor.nested(|cursor| hand_over(cursor, own));
                repeat.test.extend(test);
                repeat.condition = condition;
            }
            _ => {}
        }
        cursor.push(kind);
    });
    Cow::Owned(kernel)
}

/// The condition of a branch or loop that has a barrier in it.
fn barrier_condition(kind: &StmtKind) -> Option<Value> {
    let (StmtKind::If(If { condition, .. }) | StmtKind::Loop(Loop { condition, .. })) = kind else { return None };
    kind.blocks().any(|block| any_stmt(block, &is_group_barrier)).then_some(*condition)
}

fn forget_promise(kind: &mut StmtKind) {
    if let StmtKind::Let(result, Op::Uniform(value)) = *kind {
        *kind = StmtKind::Let(result, Op::Bitcast(value));
    }
}

/// Keeps those that fit a word, in blocks that have a barrier and so are reached by all threads.
fn keep_promises(block: &mut Block, types: &Arena<Value, Type>) {
    let has_barrier = any_stmt(block, &is_group_barrier);
    for stmt in block {
        if !has_barrier || matches!(stmt.kind, StmtKind::Let(value, _) if types[value].size() != 4) {
            forget_promise(&mut stmt.kind);
        }
        for inner in stmt.kind.blocks_mut() {
            keep_promises(inner, types);
        }
    }
}
