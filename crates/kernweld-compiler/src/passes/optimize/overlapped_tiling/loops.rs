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

use super::job::{Job, carried, iteration_needs};
use super::{MAX_STAGES, Offer, fit, held_buffers, refuse, tile};
use crate::flow::{Count, Flow, Item, Live, Loop, Origin, Task, origins_of};
use crate::graph::BufferId;
use crate::ir::Binary;
use crate::passes::optimize::blocks::replace_loops;
use crate::passes::optimize::second_buffers::SecondBuffers;
use crate::passes::optimize::stencils::{Chain, Liveness, Window, may_be_stencil};
use crate::passes::{Context, Tally, cost, counters};
use crate::target::Limits;

const MAX_STEPS: u32 = 8;
/// The most launches that a loop may amount to, if it is to join a chain with those around it.
const MAX_UNROLLED: usize = 6;
/// The seconds that a tile has to save the whole loop if it leaves a remainder, whose kernel is one more to compile.
const SECOND_KERNEL: f64 = 1e-4;

pub fn tile_loops(flow: &mut Flow, context: &mut Context<'_>) {
    if super::is_wanted(context) {
        let liveness = Liveness::of(flow);
        replace_loops(flow, context, |repeat, later, limits, flow, context| {
            fuse(repeat, (later, &liveness), limits, flow, context)
        });
    }
}

/// Writes out loops of a few launches, such as two steps of a smoother, so that a chain can go through them.
pub fn unroll_short_loops(flow: &mut Flow, context: &mut Context<'_>) {
    replace_loops(flow, context, |repeat, _, _, flow, _| {
        let count = count_if_short(repeat)?;
        Some(
            (0..count)
                .flat_map(|first| counters::peel(repeat, Count::Fixed(first), Count::Fixed(1), &flow.params))
                .collect(),
        )
    });
}

pub fn has_short_loops(items: &[Item]) -> bool {
    items.iter().any(|item| matches!(item, Item::Loop(it) if count_if_short(it).is_some() || has_short_loops(&it.body)))
}

fn count_if_short(repeat: &Loop) -> Option<u32> {
    repeat
        .count
        .fixed()
        .filter(|&count| count as usize * repeat.body.len() <= MAX_UNROLLED && stencils_of(repeat).is_some())
}

/// The body of a loop that only its count ends, if it may be all stencils.
fn stencils_of(repeat: &Loop) -> Option<Vec<&Task>> {
    let is_counted =
        repeat.repeats() && repeat.until.is_none() && !repeat.count.is_stored() && repeat.counter_cell().is_none();
    let tasks = repeat.body.iter().map(|item| item.as_task().filter(|task| may_be_stencil(task)));
    tasks.collect::<Option<Vec<_>>>().filter(|tasks| is_counted && !tasks.is_empty())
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
    /// An iteration has at least `shortest` tasks.
    fn of(tasks: &'a [&'a Task], shortest: usize) -> Option<Rotation<'a>> {
        (shortest..=tasks.len().min(MAX_STAGES)).filter(|&length| tasks.len().is_multiple_of(length)).find_map(
            |length| {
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
            },
        )
    }
}

fn fuse(
    repeat: &Loop,
    ((live, later), liveness): ((&Live, &[Item]), &Liveness),
    limits: &Limits,
    flow: &mut Flow,
    context: &mut Context<'_>,
) -> Option<Vec<Item>> {
    let tasks = stencils_of(repeat)?;
    let counter = repeat.counter_value().filter(|&counter| counters::is_used(counter, &repeat.body));
    let rotation = Rotation::of(&tasks, if counter.is_some() { tasks.len() } else { 1 })?;
    let chain = chain_of(&tasks, &rotation, Window { iterations: MAX_STEPS, counter }, flow, context)?;

    // Only fields are handed from one buffer to another.
    let stays = |(buffer, layout): (&BufferId, &Option<_>)| layout.is_some() || rotation.next[buffer] == *buffer;
    chain.buffers.iter().zip(&chain.layouts).all(stays).then_some(())?;

    // What is only needed after the loop need not be handed on, if the body runs once more as it was written.
    let successor = |&(slot, channel): &(usize, u32)| {
        let next = chain.buffers.iter().position(|known| *known == rotation.next[&chain.buffers[slot]])?;
        (chain.layouts[next] == chain.layouts[slot]).then(|| chain.components_of(next).start + channel as usize)
    };
    let successors: Vec<usize> = chain.components.iter().map(successor).collect::<Option<_>>()?;
    let after = liveness.of_chain(&chain, live, later, &mut context.memo.stencils);
    let before_last =
        (0..rotation.period).fold(after.clone(), |after, _| iteration_needs(&chain, &successors, &after).remove(0));
    let [all, fewer] = [after, before_last].map(|after| carried(&chain, &successors, after));
    // An edge costs less to hand on than an iteration does to run by itself.
    let keeps_last = all.iter().zip(&fewer).any(|(all, fewer)| all.without(fewer).meets(chain.interior));
    let job = Job { counter, ..Job::repeating(chain, successors, if keeps_last { &fewer } else { &all }) };
    let chain = &job.chain;

    let last = flow.params.combine(Binary::Min, repeat.count, Count::Fixed(keeps_last.into()));
    let most = flow.params.combine(Binary::Sub, repeat.count, last);
    let origins = origins_of(rotation.iteration.iter().copied());
    let one_iteration: f64 =
        rotation.iteration.iter().map(|task| cost::seconds(&task.body, context.target, &flow.params)).sum();
    // The fewest pairs of launches that take the buffers all the way round, and how often the loop's body goes into them.
    let pairs = |steps: u32| (1..).find(|pairs: &u32| (2 * steps * pairs).is_multiple_of(rotation.period)).unwrap_or(1);
    let bodies = |steps: u32| 2 * steps * pairs(steps) / rotation.period;
    let mut offers = tile::offers(&job, 1..=MAX_STEPS, |_| true, limits, context.target);
    // The iterations that are left over can still be tiled, one at a time.
    let single = offers.iter().filter(|offer| offer.tile.steps == 1 && rotation.iteration.len() > 1);
    let left_over = single.map(|offer| offer.seconds).fold(one_iteration, f64::min);
    let expected = context.expected_iterations(most, &flow.params);
    offers.retain(|&Offer { tile: tile::Tile { steps, .. }, .. }| {
        steps as usize * rotation.iteration.len() > 1 && expected.is_none_or(|most| bodies(steps) <= most)
    });
    let price = |offer: &Offer| {
        let slow_share = expected.map_or(0.0, |most| f64::from(most % bodies(offer.tile.steps)) / f64::from(most));
        let seconds = offer.seconds / f64::from(offer.tile.steps) * (1.0 - slow_share) + left_over * slow_share;
        let penalty = expected.filter(|_| slow_share > 0.0).map_or(0.0, |most| SECOND_KERNEL / f64::from(most));
        (seconds + penalty).min(one_iteration.max(seconds))
    };
    let offer = super::choose(offers, price, one_iteration, &format!("passes of {}", Origin::join(&origins)), context)?;
    let iterations = if offer.tile.steps > 1 { format!("{} passes of ", offer.tile.steps) } else { String::new() };
    let decision =
        format!("fused {iterations}{}: each workgroup takes {} through them", Origin::join(&origins), offer.tile);
    context.decide(Tally::None, decision);

    let mut there = Task { body: offer.body(&job, &flow.params), buffers: chain.buffers.clone(), origins };
    there.buffers.extend(job.doubled.iter().map(|&slot| SecondBuffers::default().of(chain.buffers[slot], flow)));
    let mut back = there.clone();
    let moves: BTreeSet<_> =
        job.outputs.iter().map(|output| (chain.components[output.component].0, output.to)).collect();
    moves.into_iter().for_each(|(slot, to)| back.buffers.swap(slot, to));
    let (each, launches) = (bodies(offer.tile.steps), 2 * pairs(offer.tile.steps));
    let mut body: Vec<Item> = [there, back].into_iter().cycle().take(launches as usize).map(Item::Task).collect();
    // The kernel computes `iteration = counter * steps + step`, so it has to be given the number of its launch.
    for (launch, number) in body.chunks_mut(1).zip(0..) {
        counters::substitute(launch, repeat, launches, Count::Fixed(number), &flow.params);
    }
    let [count, left_over] = flow.params.div_rem(most, each);
    let [done, rest] = [(Binary::Sub, most, left_over), (Binary::Add, left_over, last)]
        .map(|(op, a, b)| flow.params.combine(op, a, b));
    Some(
        [vec![Item::Loop(repeat.unrolled(body, each, count))], counters::peel(repeat, done, rest, &flow.params)]
            .concat(),
    )
}

/// The chain of one iteration. Its fields are all that the loop writes.
fn chain_of(
    tasks: &[&Task],
    rotation: &Rotation<'_>,
    window: Window,
    flow: &Flow,
    context: &mut Context<'_>,
) -> Option<Chain> {
    let fields: BTreeSet<BufferId> = tasks.iter().flat_map(|task| task.written()).collect();
    match fit(tasks, &fields, window, flow, context) {
        Ok((grid, stages, None)) => {
            Some(Chain::new(&grid, &stages[..rotation.iteration.len()], &held_buffers(tasks, &stages), flow))
        }
        Ok((.., Some(misfit))) | Err(misfit) => {
            refuse(tasks, misfit, flow, context);
            None
        }
    }
}
