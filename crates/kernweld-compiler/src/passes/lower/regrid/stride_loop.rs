//! Removes a grid-stride loop, by giving each iteration a thread of its own:
//!
//! ```text
//! for j in i..n, step 256      256 threads    =>    y[i] = x[i]      n threads
//!     y[j] = x[j]
//! ```

use super::counted::{Counted, has_independent_threads, only_computes};
use crate::analysis::Interval;
use crate::flow::{Count, HostValues, ONE, ParamTable, Sketch};
use crate::ir::{Binary, Builtin, Compare, Emit, If, Op, Stmt, StmtKind, Type, Value};
use crate::passes::simplify::simplify;

/// The kernel without its `for (i = id; i < n; i += threads)`, if the iterations are independent.
pub(super) fn without_stride_loop(sketch: &Sketch, params: &mut ParamTable) -> Option<Sketch> {
    let (guard, effect) = match only_effect(&sketch.kernel.body)? {
        StmtKind::If(If { condition, then, otherwise, merges }) if otherwise.is_empty() && merges.is_empty() => {
            (Some(*condition), only_effect(then)?)
        }
        effect => (None, effect),
    };
    let (Counted { counter, end, step }, [threads, ONE, ONE]) = (Counted::of(effect, &sketch.kernel)?, sketch.grid)
    else {
        return None;
    };
    let definitions = sketch.kernel.definitions();
    let mut host = HostValues::new(&sketch.kernel, params);
    let mut extent = |value: Value| host.extent(value, params);
    let count = extent(end)?;
    // A test around the loop is allowed only if it is the same as the loop's own first test.
    guard
        .is_none_or(|guard| definitions[guard] == Some(Op::Compare(Compare::Lt, counter.initial, end)))
        .then_some(())?;
    let (ty, fixed) = (sketch.kernel.types[counter.current], count.fixed().zip(threads.fixed()));
    // A signed param may be negative.
    let wraps =
        fixed.map_or(ty != Type::U32, |(count, threads)| i128::from(count) + i128::from(threads) > Interval::of(ty).hi);
    let start = if let Some(Op::Bitcast(id)) = definitions[counter.initial] { id } else { counter.initial };
    let starts_at_id = definitions[start] == Some(Op::Builtin(Builtin::GlobalId(0)));
    // With no threads at all, the loop visits nothing.
    let count = match threads {
        Count::Fixed(0) => return None,
        _ if !starts_at_id || extent(step)? != threads || wraps => {
            return None;
        }
        Count::Fixed(_) => count,
        _ => {
            let any = params.combine(Binary::Min, threads, ONE);
            params.combine(Binary::Mul, count, any)
        }
    };

    let mut unlooped = Sketch { grid: [count, ONE, ONE], ..sketch.clone() };
    unlooped.kernel.rebuild(|cursor, body| {
        let (element, stride) = (cursor.builtin(Builtin::GlobalId(0)), params.emit_extent(threads, cursor));
        let (thread, zero) = (cursor.binary(Binary::Rem, element, stride), cursor.u32(0));
        let unguarded = body.into_iter().flat_map(|stmt| match stmt.kind {
            StmtKind::If(branch) => branch.then,
            _ => vec![stmt],
        });
        for stmt in unguarded {
            match stmt.kind {
                StmtKind::Loop(repeat) => {
                    cursor.define(counter.current, element);
                    cursor.define(counter.result, element);
                    cursor.append(repeat.test.into_iter().chain(repeat.body));
                }
                _ => cursor.with_global_id(vec![stmt], [thread, zero, zero]),
            }
        }
    });
    simplify(&mut unlooped, params);
    has_independent_threads(&unlooped).then_some(unlooped)
}

/// The one statement of a block that has an effect.
fn only_effect(block: &[Stmt]) -> Option<&StmtKind> {
    let mut effects = block.iter().filter(|stmt| !only_computes(stmt));
    effects.next().filter(|_| effects.next().is_none()).map(|stmt| &stmt.kind)
}
