//! Loop-invariant code motion for loads (part of the pass `load-ahead`).
//!
//! A thread that compares its own row with many others loads that row again for each. Loaded once, before the loop, the
//! row stays in registers, and its loads can be wide or transposed:
//!
//! ```text
//! for c in 0..k                               p[j] = x[4 * i + j]      for each j in 0..4
//!     for j in 0..4                     =>    for c in 0..k
//!         s += x[4 * i + j] * y[c][j]             s += p[j] * y[c][j]      for each j in 0..4
//! ```
//!
//! A load that all threads share stays where it is: it costs a thread little, and would take a register in each.

use rustc_hash::FxHashSet;

use super::counted::{Counted, Renamed, movable};

use crate::analysis::varying_values;
use crate::flow::{ParamTable, Sketch};
use crate::ir::{Access, Emit, Kernel, Loop, MemoryId, StmtKind, Value, any_stmt, walk};
use crate::passes::simplify::simplify;
use crate::{Arena, Id};

/// The most cells that a thread keeps for one loop.
const MAX_LOADS: u64 = 128;
/// The most statements that an inner loop is unrolled to, so that its loads can leave the outer one.
const MAX_UNROLLED_SIZE: u64 = 2400;

/// `None` if no load can leave a loop.
pub(super) fn with_loads_hoisted(sketch: &Sketch, params: &ParamTable) -> Option<Sketch> {
    let reads = |kind: &StmtKind| matches!(kind, StmtKind::Loop(repeat) if any_stmt(&repeat.body, &StmtKind::reads));
    any_stmt(&sketch.kernel.body, &reads).then_some(())?;
    let mut sketch = sketch.clone();
    if unroll_rows(&mut sketch) {
        simplify(&mut sketch, params);
    }
    hoist(&mut sketch.kernel).then_some(())?;
    simplify(&mut sketch, params);
    Some(sketch)
}

/// Tells the loads that give a thread a value of its own, which is the same whenever they run.
struct Steady {
    varying: Arena<Value, bool>,
    written: Arena<MemoryId, bool>,
}

impl Steady {
    fn of(kernel: &Kernel) -> Steady {
        Steady { varying: varying_values(kernel), written: kernel.written_memories() }
    }

    fn holds(&self, value: Value, access: Access) -> bool {
        self.varying[value] && !self.written[access.memory]
    }
}

/// The values that may change from one iteration to the next, before any statement of the body is looked at.
fn changing(repeat: &Loop) -> FxHashSet<Value> {
    let mut values: FxHashSet<Value> = repeat.carried.iter().map(|carry| carry.current).collect();
    repeat.test.iter().for_each(|stmt| stmt.kind.for_each_definition(|value| _ = values.insert(value)));
    values
}

/// Unrolls the inner loops that load the same cells in each iteration of the loop around them, where the simplifier
/// has found them too long. Returns whether there were any.
fn unroll_rows(sketch: &mut Sketch) -> bool {
    let (steady, mut facts, mut rows) = (Steady::of(&sketch.kernel), sketch.sites().facts, Vec::new());
    walk(&sketch.kernel.body, &mut |stmt| {
        let StmtKind::Loop(outer) = &stmt.kind else { return };
        let mut late = changing(outer);
        movable(&outer.body, &mut late, |_, value, access| steady.holds(value, access));
        for stmt in &outer.body {
            let StmtKind::Loop(inner) = &stmt.kind else { continue };
            let Some(counted) = Counted::of(inner, &facts) else { continue };
            let (mut late, mut loads, mut size) = (late.clone(), 0, 0);
            for (carry, step) in &counted.inductions {
                if step.as_constant().is_some() && !late.contains(&carry.initial) {
                    late.remove(&carry.current);
                }
            }
            let is_steady = |value, access| steady.holds(value, access);
            movable(&inner.body, &mut late, |_, value, access| is_steady(value, access).then(|| loads += 1).is_some());
            walk(&inner.body, &mut |_| size += 1);
            let [fewest, most] = counted.iterations(&mut facts);
            let fits = (1..=MAX_LOADS).contains(&(loads * most)) && size * most <= MAX_UNROLLED_SIZE;
            if fits && fewest == most && !any_stmt(&inner.body, &StmtKind::is_loop) {
                rows.push((inner.condition, most as u32));
            }
        }
    });
    sketch.kernel.rewrite(|cursor, kind| match &kind {
        StmtKind::Loop(repeat)
            if let Some(&(_, count)) = rows.iter().find(|(condition, _)| *condition == repeat.condition)
                && let Some(counted) = Counted::of(repeat, &facts) =>
        {
            counted.split(cursor, |cursor, state| {
                for number in 0..count {
                    let number = cursor.u32(number);
                    counted.run(cursor, number, state, Renamed::default());
                }
                cursor.u32(count)
            });
        }
        _ => cursor.push(kind),
    });
    !rows.is_empty()
}

/// Returns whether it moved any load.
fn hoist(kernel: &mut Kernel) -> bool {
    let (steady, mut has_moved) = (Steady::of(kernel), false);
    let old_values = kernel.types.len();
    kernel.rewrite(|cursor, mut kind| {
        if let StmtKind::Loop(repeat) = &mut kind {
            let mut loads = 0;
            let early = movable(&repeat.body, &mut changing(repeat), |_, value, access| {
                // A new value is the load in a copy of an inner loop's test.
                let moves = loads < MAX_LOADS && value.index() < old_values && steady.holds(value, access);
                loads += u64::from(moves);
                moves
            });
            if loads > 0 {
                // A load may be in bounds only because its loop runs.
                let mut first: Renamed = repeat.carried.iter().map(|carry| (carry.current, carry.initial)).collect();
                cursor.copy(&repeat.test, &mut first);
                let enters = *first.get(&repeat.condition).unwrap_or(&repeat.condition);
                for (position, stmt) in std::mem::take(&mut repeat.body).into_iter().enumerate() {
                    match early.binary_search(&position) {
                        Ok(_) => cursor.predicated(enters, stmt),
                        Err(_) => repeat.body.push(stmt),
                    }
                }
                has_moved = true;
            }
        }
        cursor.push(kind);
    });
    has_moved
}
