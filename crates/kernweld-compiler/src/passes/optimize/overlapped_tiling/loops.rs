//! Temporal blocking: takes each tile through several iterations of a loop in one launch.
//!
//! A launch cannot store a field that its other workgroups still have to load. So each field that an iteration hands to
//! the next is double buffered, and launches come in pairs:
//!
//! ```text
//! repeat 8                 repeat 2
//!     b = step(a)    =>        b = step(step(step(step(a))))     one launch
//!     a = step(b)              a = step(step(step(step(b))))     one launch
//! ```

use std::collections::{BTreeMap, BTreeSet};

use super::chain::{Chain, Job, Need, Output};
use super::{Offer, grid, tile};
use crate::flow::{Count, Flow, Item, Live, Loop, Origin, Task, origins_of};
use crate::graph::BufferId;
use crate::ir::Binary;
use crate::passes::optimize::blocks::replace_loops;
use crate::passes::{Context, Tally, cost};
use crate::target::Limits;

const MAX_STEPS: u32 = 8;
/// In one iteration.
const MAX_STAGES: usize = 8;
/// How much faster a tile has to be if it leaves a remainder, whose kernel is one more to compile.
const SECOND_KERNEL: f64 = 1.3;

pub fn tile_loops(flow: &mut Flow, context: &mut Context<'_>) {
    replace_loops(flow, context, fuse);
}

/// A loop's body as one iteration that it repeats while its buffers take turns.
struct Rotation<'a> {
    iteration: &'a [&'a Task],
    /// How often it repeats it.
    period: u32,
    /// The buffer that takes each one's place in the next iteration. The loop writes all that change places.
    next: BTreeMap<BufferId, BufferId>,
}

impl<'a> Rotation<'a> {
    fn of(tasks: &'a [&'a Task]) -> Option<Rotation<'a>> {
        (1..=tasks.len().min(MAX_STAGES)).filter(|&length| tasks.len().is_multiple_of(length)).find_map(|length| {
            let mut next = BTreeMap::new();
            for (task, later) in tasks.iter().zip(tasks.iter().cycle().skip(length)) {
                let [a, b] = [task, later].map(|task| (&task.body.kernel, task.body.grid, &task.body.lengths));
                (a == b).then_some(())?;
                for ((from, _), (to, _)) in task.footprints().zip(later.footprints()) {
                    (*next.entry(from).or_insert(to) == to).then_some(())?;
                }
            }
            // Launches hand a field on by storing to it, which they must not do to what the loop only reads.
            let is_written = |buffer| tasks.iter().any(|task| task.written().any(|written| written == buffer));
            next.iter().all(|(&from, &to)| from == to || is_written(from)).then_some(())?;
            Some(Rotation { iteration: &tasks[..length], period: (tasks.len() / length) as u32, next })
        })
    }
}

fn fuse(repeat: &Loop, live: &Live, limits: &Limits, flow: &mut Flow, context: &mut Context<'_>) -> Option<Vec<Item>> {
    (repeat.has_like_iterations() && super::is_wanted(context)).then_some(())?;
    let tasks: Vec<&Task> =
        repeat.body.iter().map(|item| item.as_task().filter(|task| Chain::may_take(task))).collect::<Option<_>>()?;
    let rotation = Rotation::of(&tasks)?;
    let varying: BTreeSet<BufferId> = tasks.iter().flat_map(|task| task.written()).collect();
    let chain = grid::sizes(rotation.iteration, flow).into_iter().find_map(|size| {
        let mut chain = Chain::new(size);
        rotation.iteration.iter().try_for_each(|task| chain.push(task, &varying, flow, &mut context.effort))?;
        with_idle_fields(chain, &rotation, &varying, flow)
    })?;

    // What is only needed after the loop need not be handed on, if the body runs once more as it was written.
    let slot_of = |buffer: &BufferId| chain.buffers.iter().position(|known| known == buffer);
    let successors: Vec<usize> =
        chain.buffers.iter().map(|buffer| slot_of(&rotation.next[buffer])).collect::<Option<_>>()?;
    let is_read_after = |buffer: &BufferId| varying.contains(buffer) && live.contains(*buffer);
    let after: Vec<Need> = chain
        .buffers
        .iter()
        .map(|buffer| if is_read_after(buffer) { Need::Everywhere } else { Need::Nowhere })
        .collect();
    let before_last =
        (0..rotation.period).fold(after.clone(), |after, _| iteration_needs(&chain, &successors, &after).remove(0));
    let [carried, fewer] = [after, before_last].map(|after| carried(&chain, &successors, after));
    let keeps_last = fewer != carried;
    let (job, shadowed) = job(&chain, successors, fewer);
    (!job.outputs.is_empty() && job.lengths.len() <= limits.max_bindings as usize).then_some(())?;

    let last = flow.params.combine(Binary::Min, repeat.count, Count::Fixed(keeps_last.into()));
    let most = flow.params.combine(Binary::Sub, repeat.count, last);
    let origins = origins_of(rotation.iteration.iter().copied());
    let one_iteration: f64 =
        rotation.iteration.iter().map(|task| cost::seconds(&task.body, context.target, &flow.params)).sum();
    // The fewest pairs of launches that take the buffers all the way round, and how often the loop's body goes into them.
    let pairs = |steps: u32| (1..).find(|pairs: &u32| (2 * steps * pairs).is_multiple_of(rotation.period)).unwrap_or(1);
    let bodies = |steps: u32| 2 * steps * pairs(steps) / rotation.period;
    let steps = (1..=MAX_STEPS).filter(|&steps| {
        let merges = steps as usize * rotation.iteration.len() > 1;
        merges && most.fixed().is_none_or(|most| bodies(steps) <= most)
    });
    let offers = steps.flat_map(|steps| tile::offers(&job, steps, limits, context.target)).collect();
    let price = |offer: &Offer| {
        let slow_share = most.fixed().map_or(0.0, |most| f64::from(most % bodies(offer.tile.steps)) / f64::from(most));
        let seconds = offer.seconds / f64::from(offer.tile.steps) * (1.0 - slow_share) + one_iteration * slow_share;
        if slow_share > 0.0 { (SECOND_KERNEL * seconds).min(one_iteration.max(seconds)) } else { seconds }
    };
    let offer = super::choose(offers, price, one_iteration, &format!("passes of {}", Origin::join(&origins)), context)?;
    let iterations = if offer.tile.steps > 1 { format!("{} passes of ", offer.tile.steps) } else { String::new() };
    let decision =
        format!("fused {iterations}{}: each workgroup takes {} through them", Origin::join(&origins), offer.tile);
    context.decide(Tally::None, decision);
    origins.iter().for_each(|node| context.forget_boundary(node));

    let mut there = Task { body: offer.body(&job, &flow.params), buffers: chain.buffers.clone(), origins };
    for slot in shadowed {
        let field = flow.buffers[chain.buffers[slot]].clone();
        there.buffers.push(flow.add_buffer(
            format!("the other {}", field.name),
            field.element,
            field.shape.iter().product(),
        ));
    }
    let mut back = there.clone();
    job.outputs.iter().for_each(|output| back.buffers.swap(output.slot, output.to));
    let each = bodies(offer.tile.steps);
    let [count, left_over] = flow.params.div_rem(most, each);
    let body = vec![[there, back]; pairs(offer.tile.steps) as usize].into_iter().flatten().map(Item::Task).collect();
    let tiled = repeat.unrolled(body, each, count);
    let rest = repeat.remainder(flow.params.combine(Binary::Add, left_over, last));
    Some([vec![Item::Loop(tiled)], rest].concat())
}

/// Adds the fields that only later iterations touch. All that take turns have to be laid out alike.
fn with_idle_fields(
    mut chain: Chain,
    rotation: &Rotation<'_>,
    varying: &BTreeSet<BufferId>,
    flow: &Flow,
) -> Option<Chain> {
    for _ in 0..rotation.period {
        for buffer in varying {
            let [slot, next] = [*buffer, rotation.next[buffer]].map(|buffer| chain.slot(buffer, flow));
            let Some(layout) = chain.layouts[slot] else { continue };
            (chain.layouts[next].replace(layout).is_none_or(|known| known.channels == layout.channels)).then_some(())?;
        }
    }
    chain
        .buffers
        .iter()
        .zip(&chain.layouts)
        .all(|(buffer, layout)| layout.is_some() == varying.contains(buffer))
        .then_some(chain)
}

/// What is needed before each stage of an iteration, given what the next iteration needs.
fn iteration_needs(chain: &Chain, successors: &[usize], next: &[Need]) -> Vec<Vec<Need>> {
    let mut after = vec![Need::Nowhere; next.len()];
    successors.iter().zip(next).for_each(|(&slot, &need)| after[slot] = need);
    chain.needs(chain.stages.len(), after)
}

/// What has to be there between any two iterations, if this has to after the last.
fn carried(chain: &Chain, successors: &[usize], mut needs: Vec<Need>) -> Vec<Need> {
    loop {
        let before = iteration_needs(chain, successors, &needs).remove(0);
        let both: Vec<Need> = needs.iter().zip(before).map(|(&after, before)| after.max(before)).collect();
        if std::mem::replace(&mut needs, both) == needs {
            return needs;
        }
    }
}

/// With the slots whose second buffers are yet to be made. The others use the buffer that they took turns with, or
/// need none since no thread reads another's element.
fn job(chain: &Chain, successors: Vec<usize>, carried: Vec<Need>) -> (Job<'_>, Vec<usize>) {
    let (mut outputs, mut lengths, mut shadowed) = (Vec::new(), chain.lengths.clone(), Vec::new());
    let has_neighbours = chain.stages.iter().flat_map(|stage| stage.reads()).any(|(.., offset)| offset != [0; 3]);
    for (slot, &need) in carried.iter().enumerate().filter(|&(_, &need)| need != Need::Nowhere) {
        let is_free = carried[successors[slot]] == Need::Nowhere;
        let to = (!has_neighbours).then_some(slot).or(is_free.then_some(successors[slot]));
        outputs.push(Output { slot, to: to.unwrap_or(lengths.len()), need });
        lengths.extend(to.is_none().then_some(chain.lengths[slot]));
        shadowed.extend(to.is_none().then_some(slot));
    }
    let mut needs = iteration_needs(chain, &successors, &carried);
    needs[0] = carried;
    (Job { chain, needs, successors, outputs, lengths }, shadowed)
}
