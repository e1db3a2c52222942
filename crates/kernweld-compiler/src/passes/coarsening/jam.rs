//! Unroll-and-jam, for a block of elements whose kernel has loops.
//!
//! Where all elements go round a loop alike, they go round it together. What they load in common is then loaded once,
//! which is the register tiling of a matrix product:
//!
//! ```text
//! for k in 0..n: s0 += a[i0][k] * b[k]          for k in 0..n
//! for k in 0..n: s1 += a[i1][k] * b[k]    =>        v = b[k]
//!                                                   s0 += a[i0][k] * v; s1 += a[i1][k] * v
//! ```
//!
//! Each element's sum keeps its order.

use crate::Arena;
use crate::analysis::varying_values;
use crate::ir::{Block, Cursor, Emit, Kernel, Loop, Stmt, StmtKind, Value, any_stmt};

/// Whether a kernel has loops, and all its threads go round each of them alike.
pub fn has_only_uniform_loops(kernel: &Kernel) -> bool {
    fn are_uniform(block: &[Stmt], varying: &Arena<Value, bool>) -> bool {
        block.iter().all(|stmt| match &stmt.kind {
            StmtKind::Loop(repeat) => !varying[repeat.condition] && are_uniform(&repeat.body, varying),
            kind => !kind.blocks().any(|side| any_stmt(side, &StmtKind::is_loop)),
        })
    }
    any_stmt(&kernel.body, &StmtKind::is_loop) && are_uniform(&kernel.body, &varying_values(kernel))
}

/// As [`Cursor::interleave`], for copies of a kernel that [`has_only_uniform_loops`].
pub(super) fn jam(cursor: &mut Cursor<'_>, kernel: &Kernel, copies: Vec<Block>) {
    jam_block(cursor, &kernel.body, copies, &varying_values(kernel));
}

fn jam_block(cursor: &mut Cursor<'_>, original: &[Stmt], copies: Vec<Block>, varying: &Arena<Value, bool>) {
    let mut copies: Vec<_> = copies.into_iter().map(Block::into_iter).collect();
    let mut originals = original.iter().filter_map(|stmt| match &stmt.kind {
        StmtKind::Loop(repeat) => Some(repeat),
        _ => None,
    });
    while let Some(alike) = copies.iter_mut().map(Iterator::next).collect::<Option<Block>>() {
        let Some(original) = alike[0].kind.is_loop().then(|| originals.next()).flatten() else {
            cursor.append(alike);
            continue;
        };
        cursor.span = alike[0].span;
        let loops = alike.into_iter().filter_map(|stmt| match stmt.kind {
            StmtKind::Loop(repeat) => Some(repeat),
            _ => None,
        });
        jam_loops(cursor, original, loops.collect(), varying);
    }
}

/// A variable that is the same in all threads is kept only once, so that the simplifier sees the loads that it indexes
/// to be the same.
fn jam_loops(cursor: &mut Cursor<'_>, original: &Loop, loops: Vec<Loop>, varying: &Arena<Value, bool>) {
    let (first, condition) = (loops[0].carried.clone(), loops[0].condition);
    let (mut carried, mut shared, mut tests, mut bodies) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (number, repeat) in loops.into_iter().enumerate() {
        for ((own, &kept), old) in repeat.carried.into_iter().zip(&first).zip(&original.carried) {
            if number == 0 || varying[old.current] { carried.push(own) } else { shared.push((own, kept)) }
        }
        tests.push(repeat.test);
        bodies.push(repeat.body);
    }
    let (test, ()) = cursor.nested(|cursor| {
        shared.iter().for_each(|(own, kept)| cursor.define(own.current, kept.current));
        cursor.interleave(tests);
    });
    let (body, ()) = cursor.nested(|cursor| jam_block(cursor, &original.body, bodies, varying));
    cursor.push(StmtKind::Loop(Loop { carried, test, condition, body, finite: original.finite }));
    shared.iter().for_each(|(own, kept)| cursor.define(own.result, kept.result));
}
