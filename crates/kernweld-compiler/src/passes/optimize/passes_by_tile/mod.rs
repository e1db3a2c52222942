//! Fusion by tile: several passes of a stencil's loop in one launch.
//!
//! Each workgroup loads a tile once and takes it through the passes in registers. Its rim goes stale by the stencil's
//! radius in each pass, so tiles overlap and each stores only its middle. Every element is computed by the same
//! statements from the same values as before.

mod kernel;
mod stencil;

use std::sync::Arc;

use super::alternate::as_written;
use super::blocks::for_each_block;
use crate::compile::{Context, Pass, Tally};
use crate::flow::{Flow, Item, Live, Loop, Task, Work};
use crate::ir::Binary;
use crate::passes::cost::{self, Rates};
use crate::plan::Count;
use crate::target::Machine;
use kernel::Tile;
use stencil::Stencil;

const MAX_STEPS: u32 = 8;
/// The most values that one thread holds of all fields. It needs about three registers for each.
const MAX_HELD: u32 = 32;
/// In statements, of one pass over one thread's block.
const MAX_BLOCK_SIZE: usize = 3000;
/// How much faster a tile has to be if it leaves a remainder, whose kernel is one more to compile.
const SECOND_KERNEL: f64 = 1.3;

pub fn fuse_passes_by_tile(flow: &mut Flow, context: &mut Context<'_>) {
    for_each_block(flow, context, |items, around, flow, context| {
        if items.iter().all(|item| !matches!(item, Item::Loop(_))) {
            return;
        }
        let (mut live, mut reversed) = (around.live_after.clone(), Vec::new());
        for item in std::mem::take(items).into_iter().rev() {
            let loops = if let Item::Loop(repeat) = &item { fuse(repeat, &live, flow, context) } else { None };
            live.step_back(&item);
            reversed.extend(loops.unwrap_or_else(|| vec![item]).into_iter().rev());
        }
        items.extend(reversed.into_iter().rev());
    });
}

/// The loop's body has to take some fields to other buffers and back again, by one stencil.
fn fuse(repeat: &Loop, live_after: &Live, flow: &mut Flow, context: &mut Context<'_>) -> Option<Vec<Item>> {
    let [Item::Task(there), Item::Task(back)] = &repeat.body[..] else { return None };
    let is_plain = repeat.until.is_none() && repeat.counter.is_none() && !matches!(repeat.count, Count::Stored(_));
    // The CPU's vectors lie along a row, and gain nothing from blocks in registers.
    let is_wanted = context.target.machine != Machine::Host || !context.runs(Pass::CostModel);
    let in_rows = (is_plain && is_wanted).then(|| stencil::in_rows(&there.body, &flow.params))?;
    let stencil = Stencil::of(in_rows.as_ref().unwrap_or(&there.body), there, back, &flow.params)?;

    // Only the last pass but one leaves the other buffers as they were meant to be.
    let keeps_last = there.written().any(|buffer| live_after.contains(buffer));
    let last = flow.params.combine(Binary::Min, repeat.count, Count::Fixed(keeps_last.into()));
    let most = flow.params.combine(Binary::Sub, repeat.count, last);
    let one_pass = cost::seconds(&there.body, context.target, &flow.params);
    let (tile, work, seconds) = best_tile(&stencil, most.fixed(), one_pass, context)?;
    if seconds >= one_pass && context.runs(Pass::CostModel) {
        let (name, ratio) = (there.name(), seconds / one_pass);
        context.decide(
            Tally::None,
            format!("did not fuse passes of {name}: by the cost model that takes {ratio:.2} times as long"),
        );
        return None;
    }

    let mut body = kernel::build(&stencil, tile, &flow.params).analyze();
    body.work = work;
    for (footprint, old) in body.footprints.iter_mut().zip(&there.body.footprints) {
        footprint.overwritten.extend(&old.overwritten);
    }
    let ([width, height], body) = (tile.size(), Arc::new(body));
    let decision = format!(
        "fused {} passes of {}: each workgroup takes a tile of {width} x {height} through them",
        tile.steps,
        there.name()
    );
    context.decide(Tally::None, decision);
    back.origins.iter().for_each(|node| context.forget_boundary(node));
    let [count, left_over] =
        [Binary::Div, Binary::Rem].map(|op| flow.params.combine(op, most, Count::Fixed(tile.steps)));
    let body = [there, back].map(|task| Item::Task(Task { body: Arc::clone(&body), ..task.clone() })).into();
    let tiled = Loop { count, body, passes: repeat.passes * tile.steps, name: repeat.name.clone(), ..*repeat };
    let rest = as_written(repeat, flow.params.combine(Binary::Add, left_over, last));
    Some([vec![Item::Loop(tiled)], rest].concat())
}

/// With its work, and the seconds for each pass. `count` is that of the loop, and a remainder goes pass by pass.
fn best_tile(
    stencil: &Stencil<'_>,
    count: Option<u32>,
    one_pass: f64,
    context: &Context<'_>,
) -> Option<(Tile, Work, f64)> {
    let (rates, limits) = (Rates::of(context.target), &context.target.limits);
    let shapes: &[([u32; 2], [u32; 2])] = if stencil.size[1] == 1 {
        &[([256, 1], [4, 1]), ([256, 1], [1, 1])]
    } else {
        &[([16, 16], [4, 4]), ([16, 16], [4, 2]), ([16, 16], [2, 2]), ([16, 16], [1, 1])]
    };
    let steps = 2..=count.unwrap_or(MAX_STEPS).min(MAX_STEPS);
    let tiles = shapes
        .iter()
        .flat_map(|&(threads, block)| steps.clone().filter_map(move |steps| Tile::new(stencil, threads, block, steps)));
    let fits = |tile: &Tile| {
        let ([width, height], held) = (tile.threads, tile.block[0] * tile.block[1]);
        held * stencil.fields.len() as u32 <= MAX_HELD
            && held as usize * stencil.body.size <= MAX_BLOCK_SIZE
            && tile.workgroup_bytes(stencil) <= limits.max_workgroup_memory_bytes.into()
            && width * height <= limits.max_workgroup_threads
            && width <= limits.max_workgroup_size[0]
            && height <= limits.max_workgroup_size[1]
    };
    let rated = tiles.filter(fits).map(|tile| {
        let work = tile.work(stencil);
        let slow_share = count.map_or(0.0, |count| f64::from(count % tile.steps) / f64::from(count));
        (tile, work, rates.seconds(work) / f64::from(tile.steps) * (1.0 - slow_share) + one_pass * slow_share)
    });
    let price = |&(tile, _, seconds): &(Tile, Work, f64)| {
        if count.is_some_and(|count| !count.is_multiple_of(tile.steps)) { SECOND_KERNEL * seconds } else { seconds }
    };
    rated.min_by(|a, b| price(a).total_cmp(&price(b)))
}
