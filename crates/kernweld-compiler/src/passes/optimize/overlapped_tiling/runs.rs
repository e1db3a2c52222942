//! Takes tiles through a run of launches in which each reads what one before it wrote.

use std::collections::BTreeSet;

use super::chain::{Chain, Job, Need, Output};
use super::{grid, tile};
use crate::flow::{Flow, Item, Live, Origin, Task, origins_of};
use crate::graph::BufferId;
use crate::passes::optimize::blocks::for_each_block;
use crate::passes::{Context, Tally, cost};
use crate::target::Limits;

const MAX_STAGES: usize = 8;

pub fn tile_chains(flow: &mut Flow, context: &mut Context<'_>) {
    for_each_block(flow, context, |items, around, flow, context| {
        if !super::is_wanted(context) || (0..items.len()).all(|start| run_at(&items[start..]).len() < 2) {
            return;
        }
        // For each item, which buffers that it or one shortly before it writes are read after it.
        let (mut live, mut read_after) = (around.live_after.clone(), vec![Live::default(); items.len()]);
        for (position, item) in items.iter().enumerate().rev() {
            if item.as_task().is_some_and(Chain::may_take) {
                read_after[position] = live.restricted_to(&items[(position + 1).saturating_sub(MAX_STAGES)..=position]);
            }
            live.step_back(item);
        }
        let (old, mut start) = (std::mem::take(items), 0);
        while start < old.len() {
            let fused = fuse(&run_at(&old[start..]), &read_after[start..], &around.limits, flow, context);
            let (item, taken) =
                fused.map_or_else(|| (old[start].clone(), 1), |(task, taken)| (Item::Task(task), taken));
            items.push(item);
            start += taken;
        }
    });
}

/// The first tasks, while each may be a stencil that reads an earlier one's result or shares an input with one.
fn run_at(items: &[Item]) -> Vec<&Task> {
    let mut run: Vec<&Task> = Vec::new();
    for task in items.iter().take(MAX_STAGES).map_while(Item::as_task).take_while(|task| Chain::may_take(task)) {
        let touched = |buffer| run.iter().any(|earlier| earlier.footprints().any(|(known, _)| known == buffer));
        if !run.is_empty() && !task.footprints().any(|(buffer, _)| touched(buffer)) {
            break;
        }
        run.push(task);
    }
    let reads_result = |last: usize| {
        let mut results = run[..last].iter().flat_map(|earlier| earlier.written());
        results.any(|result| run[last].footprints().any(|(buffer, _)| buffer == result))
    };
    let length = (1..run.len()).rfind(|&last| reads_result(last)).map_or(0, |last| last + 1);
    run.truncate(length);
    run
}

/// One task for as many of the first as save the most, and their number.
fn fuse(
    run: &[&Task],
    read_after: &[Live],
    limits: &Limits,
    flow: &Flow,
    context: &mut Context<'_>,
) -> Option<(Task, usize)> {
    (run.len() > 1 && context.effort > 0).then_some(())?;
    context.effort = context.effort.saturating_sub(run.iter().map(|task| task.body.size).sum());
    let chain = grid::sizes(run, flow).into_iter().find_map(|size| {
        let (mut chain, mut varying) = (Chain::new(size), BTreeSet::<BufferId>::new());
        for task in run {
            // What an earlier stage has read from memory has to stay as it is.
            let overwrites = task.written().any(|buffer| chain.buffers.contains(&buffer) && !varying.contains(&buffer));
            varying.extend(task.written());
            if overwrites || chain.push(task, &varying, flow, &mut context.effort).is_none() {
                break;
            }
        }
        (chain.stages.len() > 1).then_some(chain)
    })?;

    let seconds = |stages: usize| -> f64 {
        run[..stages].iter().map(|task| cost::seconds(&task.body, context.target, &flow.params)).sum()
    };
    let priced = |stages: usize| {
        let job = job(&chain, stages, &read_after[stages - 1])
            .filter(|job| job.lengths.len() <= limits.max_bindings as usize)?;
        let offers = tile::offers(&job, 1, limits, context.target);
        let least = offers.iter().map(|offer| offer.seconds).reduce(f64::min)?;
        Some((seconds(stages) - least, job, offers))
    };
    let (_, job, offers) = (2..=chain.stages.len()).filter_map(priced).max_by(|a, b| a.0.total_cmp(&b.0))?;
    let stages = job.needs.len();
    let origins = origins_of(run[..stages].iter().copied());
    let (name, apart) = (Origin::join(&origins), seconds(stages));
    let offer = super::choose(offers, |offer| offer.seconds, apart, &name, context)?;
    context.decide(Tally::None, format!("fused {name}: each workgroup takes {} through them", offer.tile));
    origins.iter().for_each(|node| context.forget_boundary(node));
    Some((Task { body: offer.body(&job, &flow.params), buffers: chain.buffers.clone(), origins }, stages))
}

/// Unless it would store a field that its other workgroups still have to load.
fn job<'a>(chain: &'a Chain, stages: usize, read_after: &Live) -> Option<Job<'a>> {
    let written: BTreeSet<usize> =
        chain.stages[..stages].iter().flat_map(|stage| &stage.writes).map(|&(slot, _)| slot).collect();
    let stored = written.into_iter().filter(|&slot| read_after.contains(chain.buffers[slot]));
    let outputs: Vec<Output> = stored.map(|slot| Output { slot, to: slot, need: Need::Everywhere }).collect();
    let mut after = vec![Need::Nowhere; chain.buffers.len()];
    outputs.iter().for_each(|output| after[output.slot] = output.need);
    let needs = chain.needs(stages, after);
    (!outputs.is_empty() && outputs.iter().all(|output| needs[0][output.slot] == Need::Nowhere)).then(|| Job {
        chain,
        needs,
        successors: (0..chain.buffers.len()).collect(),
        outputs,
        lengths: chain.lengths.clone(),
    })
}
