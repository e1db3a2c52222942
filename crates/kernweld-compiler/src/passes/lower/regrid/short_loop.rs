//! Undoes thread coarsening that the user wrote by hand. Each iteration of a short loop over elements gets a thread of
//! its own, so that the kernel fuses with those that take one element for each thread:
//!
//! ```text
//! for j in 0..4                   64 threads    =>    y[i] = x[i]      256 threads
//!     y[4 * i + j] = x[4 * i + j]
//! ```
//!
//! The index may also be like `256 * g + 64 * j + k`.

use super::counted::{Counted, has_independent_threads, only_computes};
use super::{can_free, stores_are_owned};
use crate::flow::{Count, ParamTable, Sketch};
use crate::ir::{Binary, Builtin, Emit, Op, StmtKind, Value};
use crate::passes::simplify::simplify;

const MAX_ITERATIONS: u32 = 64;

/// A loop from one constant to another.
struct ShortLoop {
    counter: Value,
    first: u32,
    step: u32,
    iterations: u32,
}

/// Whether the grid is one-dimensional, and all of the kernel's stores are in one top-level loop. A loop inside a test
/// of the id runs over the parts of one element, and those are better left together.
pub fn is_one_loop(sketch: &Sketch) -> bool {
    let Sketch { kernel, grid, .. } = sketch;
    let mut writers = kernel.body.iter().filter(|stmt| kernel.writes_binding(std::slice::from_ref(stmt)));
    matches!((kernel.workgroup, grid), (Some([_, 1, 1]), [Count::Fixed(1..), Count::Fixed(1), Count::Fixed(1)]))
        && writers.next().is_some_and(|stmt| matches!(stmt.kind, StmtKind::Loop(_)))
        && writers.next().is_none()
        && can_free(sketch)
}

/// The free kernel, if the iterations are independent and the kernel only ever puts the id and the counter together.
pub fn thread_for_each_iteration(sketch: &Sketch, params: &ParamTable) -> Option<Sketch> {
    let short = short_loop(sketch)?;
    let (groups, [group_size, ..]) = (sketch.grid[0].fixed()?, sketch.kernel.workgroup?);
    let threads = groups.checked_mul(group_size)?;
    let elements = threads.checked_mul(short.iterations).filter(|&elements| elements < 1 << 31)?;
    // `run` is how many neighbouring elements belong to the same iteration. Each of the three usual layouts is tried.
    [1, group_size, threads].into_iter().find_map(|run| {
        let mut split = Sketch { grid: [elements, 1, 1].map(Count::Fixed), ..sketch.clone() };
        split.kernel.workgroup = None;
        split.kernel.rebuild(|cursor, body| {
            let element = cursor.builtin(Builtin::GlobalId(0));
            let [runs, place] = [Binary::Div, Binary::Rem].map(|op| cursor.binary_u32(op, element, run));
            let [block, iteration] = [Binary::Div, Binary::Rem].map(|op| cursor.binary_u32(op, runs, short.iterations));
            let [run, step, first] = [run, short.step, short.first].map(|number| cursor.u32(number));
            let (thread, counter) =
                (cursor.multiply_add(block, run, place), cursor.multiply_add(iteration, step, first));
            let [group, local_id] = [Binary::Div, Binary::Rem].map(|op| cursor.binary_u32(op, thread, group_size));
            cursor.define(short.counter, counter);
            let one_iteration = body.into_iter().flat_map(|stmt| match stmt.kind {
                StmtKind::Loop(repeat) => [repeat.test, repeat.body].concat(),
                _ => vec![stmt],
            });
            cursor.with_builtins(one_iteration.collect(), |_, builtin| match builtin {
                Builtin::GlobalId(0) => Some(thread),
                Builtin::GroupId(0) => Some(group),
                Builtin::LocalId(0) => Some(local_id),
                _ => None,
            });
        });
        simplify(&mut split, params);
        let seams = [run, run * short.iterations, group_size, group_size * short.iterations].map(Some);
        let is_seamless = !split.divisors(Builtin::GlobalId(0)).iter().any(|divisor| seams.contains(divisor));
        (is_seamless && stores_are_owned(&split) && has_independent_threads(&split)).then_some(split)
    })
}

/// The kernel's one statement with an effect, if that is a short loop that carries only its counter.
fn short_loop(sketch: &Sketch) -> Option<ShortLoop> {
    let kernel = &sketch.kernel;
    let (last, before) = kernel.body.split_last()?;
    let Counted { counter, end, step } =
        Counted::of(&last.kind, kernel).filter(|_| before.iter().all(only_computes))?;
    let definitions = kernel.definitions();
    let small = |value: Value| match definitions[value] {
        Some(Op::Const(bits @ ..0x4000_0000)) => Some(bits as u32),
        _ => None,
    };
    let (first, step) = (small(counter.initial)?, small(step).filter(|&step| step > 0)?);
    let iterations = small(end)?.checked_sub(first)?.div_ceil(step);
    (2..=MAX_ITERATIONS).contains(&iterations).then_some(ShortLoop {
        counter: counter.current,
        first,
        step,
        iterations,
    })
}
