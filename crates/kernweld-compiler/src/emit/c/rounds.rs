//! Loop interchange for sums along a row that a workgroup shares out.
//!
//! A gang that ran such a loop by itself would skip through the row, under a mask, and the next gang would do so again.
//! If the gangs take each iteration together, the row is read in order:
//!
//! ```text
//! for each gang                                  for first in 0..n, step 128
//!     for i in local id..n, step 128     =>          for each gang
//!         sum += x[i]                                    frame.sum += x[first + local id]
//! ```
//!
//! A loop that carries nothing is a [sweep](super::sweeps) instead.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::facts::Facts;
use super::fission::is_collective;
use crate::ir::{
    Binary, Builtin, Carry, Compare, Cursor, Emit, Fence, Kernel, Loop, Op, Stmt, StmtKind, Type, Value, any_stmt,
};

/// With fewer iterations, the gangs' frames cost more than the order gains.
const MIN_ROUNDS: u64 = 2;

/// `None` if the kernel has no such loop.
pub(super) fn in_rounds(kernel: &Kernel) -> Option<Kernel> {
    let [threads, 1, 1] = kernel.workgroup? else { return None };
    let (facts, mut changed, mut is_changed) = (Facts::of(kernel), kernel.clone(), false);
    changed.rebuild(|cursor, body| {
        for stmt in body {
            cursor.span = stmt.span;
            match stmt.kind {
                StmtKind::Loop(repeat) if let Some((counter, end)) = along_row(&repeat, threads, &facts) => {
                    interchange(cursor, repeat, counter, end, threads);
                    is_changed = true;
                }
                kind => cursor.push(kind),
            }
        }
    });
    is_changed.then_some(changed)
}

/// The counter of such a loop, and its end.
fn along_row(repeat: &Loop, threads: u32, facts: &Facts<'_>) -> Option<(Carry, u32)> {
    let Op::Compare(Compare::Lt, index, end) = facts.definitions[repeat.condition]? else { return None };
    let counter = *repeat.carried.iter().find(|carry| carry.current == index)?;
    let Op::Binary(Binary::Add, last, step) = facts.definitions[counter.next]? else { return None };
    let (end, step) = (facts.constant(end)?, facts.constant(step).filter(|&step| step == u64::from(threads))?);
    let is_along_row = last == index
        && facts.definitions[counter.initial] == Some(Op::Builtin(Builtin::LocalId(0)))
        && (MIN_ROUNDS * step..1 << 31).contains(&end);
    let is_simple = repeat.test.len() == 1
        && !facts.is_used[counter.result]
        && !any_stmt(&repeat.body, &|kind| kind.is_loop() || is_collective(kind));
    (is_along_row && is_simple && repeat.carried.len() > 1 && facts.touches_buffer(&repeat.body))
        .then_some((counter, end as u32))
}

/// The whole rounds need no mask, so a partial one at the end gets a loop of its own.
fn interchange(cursor: &mut Cursor<'_>, mut repeat: Loop, counter: Carry, end: u32, threads: u32) {
    let whole = end - end % threads;
    if whole < end {
        let mut renamed = FxHashMap::default();
        let span = cursor.span;
        let (mut copy, ()) =
            cursor.nested(|cursor| cursor.copy(&[Stmt { kind: StmtKind::Loop(repeat.clone()), span }], &mut renamed));
        let Some(Stmt { kind: StmtKind::Loop(copy), .. }) = copy.pop() else { unreachable!("it is a loop's copy") };
        rounds(cursor, copy, renamed[&counter.current], 0..whole, threads);
        let others = repeat.carried.iter_mut().filter(|carry| **carry != counter);
        others.for_each(|carry| carry.initial = renamed[&carry.result]);
    }
    rounds(cursor, repeat, counter.current, if whole < end { whole..end } else { 0..end }, threads);
}

/// Writes the rounds in which a loop's counter is within a range.
fn rounds(cursor: &mut Cursor<'_>, repeat: Loop, counter: Value, Range { start, end }: Range<u32>, threads: u32) {
    let Loop { mut carried, test: own_test, condition: is_inside, body: own_body, .. } = repeat;
    let Some(counter) = carried.extract_if(.., |carry| carry.current == counter).next() else {
        unreachable!("the loop carries its counter")
    };
    let [first, result] = [(); 2].map(|()| cursor.kernel().types.push(Type::U32));
    let (initial, bound) = (cursor.u32(start), cursor.u32(end));
    let (test, condition) = cursor.nested(|cursor| cursor.compare(Compare::Lt, first, bound));
    let (body, next) = cursor.nested(|cursor| {
        // Fission then puts the loop over gangs inside this one.
        cursor.push(StmtKind::Barrier(Fence::Subgroup));
        cursor.push(StmtKind::Let(counter.current, Op::Binary(Binary::Add, first, counter.initial)));
        cursor.append(own_test);
        if end.is_multiple_of(threads) {
            cursor.append(own_body);
        } else {
            cursor.iterate_if(is_inside, own_body, &mut carried);
        }
        cursor.binary_u32(Binary::Add, first, threads)
    });
    carried.push(Carry { current: first, initial, next, result });
    cursor.push(StmtKind::Loop(Loop { carried, test, condition, body, finite: true }));
}
