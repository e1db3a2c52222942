//! Peels a loop's last iteration, where that makes stores in the others dead (part of the pass `dead-stores`).
//!
//! If each iteration overwrites a buffer and none reads it, only the last one's stores are ever seen. They, and the work
//! that only they need, can leave the loop:
//!
//! ```text
//! repeat 100                   repeat 99
//!     u = step(u)        =>        u = step(u)
//!     image = draw(u)          u = step(u)
//!                              image = draw(u)
//! ```
//!
//! Peeling changes no result, and dead-store elimination decides what the shorter loop can do without. A count that is a
//! param may be 0, so both parts then go in a branch.
//!
//! A loop is left alone if its last iteration is not known in advance, as with an `until` or a count from a buffer, if it
//! holds a barrier, or if the cost model sees too little to gain.

use crate::flow::{Control, Count, Flow, Item, Live, Loop, OriginKind, ParamTable, for_each_task};
use crate::ir::Binary;
use crate::passes::optimize::blocks::replace_loops;
use crate::passes::optimize::memory::dead_stores;
use crate::passes::{Context, Pass, Tally, cost, counters};

/// A longer body is not copied. This also keeps nested loops from doubling again and again.
const MAX_TASKS: usize = 200;
/// The most iterations that a tile takes at once. One iteration fewer may leave nearly so many to run untiled.
const TILED_ITERATIONS: u32 = 8;
/// The share of a loop's time that is worth compiling its kernels twice.
const LEAST_GAIN: f64 = 0.05;

pub fn peel_last_iterations(flow: &mut Flow, context: &mut Context<'_>) {
    replace_loops(flow, context, |repeat, (live_after, _), _, flow, context| peel(repeat, live_after, flow, context));
}

fn peel(repeat: &Loop, live_after: &Live, flow: &mut Flow, context: &mut Context<'_>) -> Option<Vec<Item>> {
    let knows_last = repeat.until.is_none() && matches!(repeat.count, Count::Fixed(2..) | Count::Param(_));
    let [tasks, written] = census(&repeat.body);
    (repeat.repeats() && knows_last && tasks <= MAX_TASKS && !repeat.body.iter().any(Item::holds_barrier))
        .then_some(())?;

    // The end of an earlier iteration is followed by at least the last one, and perhaps by others before that.
    let mut live = live_after.restricted_to(&repeat.body);
    repeat.body.iter().rev().for_each(|item| live.step_back(item));
    let mut lean = repeat.clone();
    dead_stores::remove_from(&mut lean.body, &live, flow);
    (census(&lean.body)[1] < written).then_some(())?;
    if context.runs(Pass::CostModel) && !pays(repeat, &lean, &flow.params, context) {
        let refusal = format!("did not peel the last pass of {}: by the cost model that saves too little", repeat.name);
        context.decide(Tally::None, refusal);
        return None;
    }
    context
        .decide(Tally::None, format!("peeled the last pass of {}: it overwrites what the others store", repeat.name));

    let (params, one) = (&mut flow.params, Count::Fixed(1));
    let at_least_one = params.combine(Binary::Max, repeat.count, one);
    lean.count = params.combine(Binary::Sub, at_least_one, one);
    let last = counters::peel(repeat, lean.count, one, params);
    let mut items = match lean.count {
        _ if lean.body.is_empty() => Vec::new(),
        Count::Fixed(1) => counters::peel(&lean, Count::Fixed(0), one, params),
        _ => vec![Item::Loop(lean)],
    };
    items.extend(last);
    Some(match params.combine(Binary::Min, repeat.count, one) {
        Count::Fixed(_) => items,
        count => vec![Item::Loop(Loop { control: Control::Branch, count, counter: None, ..repeat.with_body(items) })],
    })
}

/// The number of tasks, and the number of bindings that they write.
fn census(items: &[Item]) -> [usize; 2] {
    let (mut tasks, mut written) = (0, 0);
    for_each_task(items, &mut |task| (tasks, written) = (tasks + 1, written + task.written().count()));
    [tasks, written]
}

/// Double buffering takes the copies and swaps out of a loop, but the peeled iteration may have to make them.
fn pays(repeat: &Loop, lean: &Loop, params: &ParamTable, context: &Context<'_>) -> bool {
    let seconds = |items: &[Item]| cost::total_seconds(items, context.target, params);
    let (transfers, kernels): (Vec<Item>, Vec<Item>) = lean
        .body
        .iter()
        .cloned()
        .partition(|item| item.as_task().is_some_and(|task| task.is_only(OriginKind::Transfer)));
    let earlier = repeat.count.fixed().unwrap_or(cost::TYPICAL_ITERATIONS) - 1;
    // A count that is a param leaves iterations over whether it is peeled or not.
    let untiled = if repeat.count.fixed().is_some() { earlier.min(TILED_ITERATIONS) } else { 0 };
    let saved = f64::from(earlier) * (seconds(&repeat.body) - seconds(&lean.body));
    let price = (f64::from(untiled) + LEAST_GAIN * f64::from(earlier)) * seconds(&kernels) + seconds(&transfers);
    saved > price
}
