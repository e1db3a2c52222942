//! Stencil fusion for the CPU, by sliding windows or by split tiling (the pass `bands`).
//!
//! Each launch of a chain of stencils takes the whole grid through memory, and pushes out of the cache what the next
//! one needs. Here each workgroup has a *band* of rows, and takes it through all the launches row by row. The launches
//! are a chain, or several iterations of a loop. Take this chain:
//!
//! ```text
//! t[r] = f(x[r])                      for each row r
//! y[r] = g(t[r - 1], t[r + 1])        for each row r
//! ```
//!
//! A **sliding window** with storage folding (as in Halide: Ragan-Kelley et al., PLDI 2013) keeps only the last rows of
//! a temporary. Neighbouring bands both compute its halo:
//!
//! ```text
//! for r in lo - 1..hi + 1             in each band lo..hi
//!     window[r % 3] = f(x[r])
//!     if r > lo: y[r - 1] = g(window[(r - 2) % 3], window[r % 3])
//! ```
//!
//! **Split tiling** (Krishnamoorthy et al., PLDI 2007) computes no row twice, so it also suits updates in place. Later
//! stages keep away from the ends of their band, and a second launch fills the *seams*:
//!
//! ```text
//! for r in lo..hi                     in each band lo..hi
//!     t[r] = f(x[r])
//!     if r > lo + 1: y[r - 1] = g(t[r - 2], t[r])
//! for r in hi - 1..hi + 1             in each seam
//!     y[r] = g(t[r - 1], t[r + 1])
//! ```
//!
//! Every element is computed by the same statements from the same values as before.
//!
//! | file | does |
//! | --- | --- |
//! | `stages`, `rows`, `fission` | cut launches into rows, and find the rows of each buffer that one of those touches |
//! | `chain` | finds the dependences between stages |
//! | `schedule`, `storage`, `prefetch` | say when each stage does which row, and where the rows are meanwhile |
//! | `kernel` | writes that down |
//! | `refusal` | says why a launch stays out |

mod chain;
mod fission;
mod kernel;
mod prefetch;
mod refusal;
mod rows;
mod schedule;
mod stages;
mod storage;

use std::collections::BTreeSet;

use super::blocks::{for_each_block, replace_loops};
use crate::flow::{Count, Flow, Item, Live, Loop, Origin, ParamTable, Slot, Task, origins_of};
use crate::graph::BufferId;
use crate::ir::Binary;
use crate::passes::cost::{self, CORE_CACHE_BYTES, Rates};
use crate::passes::{Context, Pass, Tally, counters};
use crate::target::Machine;
use chain::{BandStage, Chain};
use refusal::Refusal;
use schedule::{Schedule, THREADS};
pub use stages::Memo;
use stages::{MAX_LAUNCHES, Stages, last_stages, least_threads};

/// The most iterations of a loop that a band takes, and the most stages and statements that they may add up to.
const MAX_ITERATIONS: u32 = 16;
const MAX_STAGES: usize = 64;
const MAX_SIZE: usize = 6000;
/// Bands have to be this much cheaper to be worth their code.
const WORTHWHILE: f64 = 0.9;

pub fn fuse_by_bands(flow: &mut Flow, context: &mut Context<'_>) {
    if !applies(context) {
        return;
    }
    context.memo.bands.spent = 0;
    // Loops come first, since a chain would hide their stages.
    replace_loops(flow, context, |repeat, (live, _), _, flow, context| {
        let is_large = |task: &Task| task.body.work.threads >= least_threads(context);
        (repeat.repeats() && repeat.body.iter().filter_map(Item::as_task).any(is_large)).then_some(())?;
        fuse_iterations(repeat, live, flow, context).unwrap_or_else(|refusal| {
            let reason = refusal.describe(flow);
            context.decide(Tally::None, format!("did not take several passes of {} in bands: {reason}", repeat.name));
            None
        })
    });
    for_each_block(flow, context, |items, around, flow, context| {
        let (mut live, mut reversed) = (around.live_after.clone(), Vec::new());
        while !items.is_empty() {
            let mut tasks: Vec<&Task> = items.iter().rev().take(MAX_LAUNCHES).map_while(Item::as_task).collect();
            tasks.reverse();
            let (count, fused) = match fuse_last(&tasks, &live, flow, context) {
                Some((count, fused)) => (count, fused.into_iter().map(Item::Task).collect()),
                None => (1, Vec::new()),
            };
            let old = items.split_off(items.len() - count);
            old.iter().rev().for_each(|item| live.step_back(item));
            reversed.extend(if fused.is_empty() { old } else { fused }.into_iter().rev());
        }
        items.extend(reversed.into_iter().rev());
    });
}

/// Whether keeping the first stage's rows in the cache beats computing them in their readers, which would turn the
/// stages `before` into the tasks `after`.
pub fn is_faster_in_bands<'a>(
    stages: impl Iterator<Item = Option<&'a Task>>,
    before: &[&Task],
    after: &[&Task],
    params: &ParamTable,
    context: &mut Context<'_>,
) -> bool {
    let Some(tasks) = stages.take(MAX_LAUNCHES + 1).collect::<Option<Vec<&Task>>>() else { return false };
    if !applies(context) || !context.runs(Pass::CostModel) || tasks.len() > MAX_LAUNCHES {
        return false;
    }
    let (Stages { stages, refusal: None }, target) = (last_stages(&tasks, params, context), context.target) else {
        return false;
    };
    let Ok(chain) = Chain::of(&stages) else { return false };
    let schedule = chain.sliding_window(|buffer| tasks[0].written().all(|own| own != buffer), target);
    let Some(schedule) = schedule.filter(|it| gain(&chain, it, params, context).is_ok()) else {
        return false;
    };
    // Arithmetic that memory would hide here still counts, since the chain may go on.
    let busy = |work| <[f64; 2]>::from(Rates::of(target).times(work)).iter().sum::<f64>();
    let [all, before, after] = [&tasks[..], before, after]
        .map(|tasks| tasks.iter().map(|task| busy(cost::work(&task.body, target, params))).sum::<f64>());
    busy(cost::on_cores(schedule.work[0], THREADS)) < WORTHWHILE * (all - before + after)
}

/// Whether a task has the rows and the size that bands are for.
pub fn is_large_stencil(task: &Task, context: &Context<'_>) -> bool {
    applies(context) && rows::height_of_grid(&task.body).is_some() && task.body.work.threads >= least_threads(context)
}

fn applies(context: &Context<'_>) -> bool {
    let limits = &context.target.limits;
    context.target.machine == Machine::Host
        && context.runs(Pass::Bands)
        && limits.max_workgroup_threads.min(limits.max_workgroup_size[0]) >= THREADS
}

/// The seconds that a schedule saves, if it is to be used.
fn gain(chain: &Chain<'_>, schedule: &Schedule, params: &ParamTable, context: &Context<'_>) -> Result<f64, Refusal> {
    if !context.runs(Pass::CostModel) {
        return Ok((chain.stages.len().pow(2) + usize::from(schedule.overlaps)) as f64);
    }
    if !schedule.overlaps && chain.bytes() <= CORE_CACHE_BYTES * u64::from(cost::cores(context.target)) {
        return Err(Refusal::Cached);
    }
    let before: f64 = chain.stages.iter().map(|stage| cost::seconds(&stage.task.body, context.target, params)).sum();
    let after = schedule.seconds(context.target);
    match after / before {
        ..WORTHWHILE => Ok(before - after),
        ratio @ 1.0.. => Err(Refusal::Cost(ratio)),
        _ => Err(Refusal::LittleGain),
    }
}

/// A way to run a chain, and the seconds that it saves.
struct Offer<'a> {
    chain: Chain<'a>,
    schedule: Schedule,
    saved: f64,
}

/// How many of the last tasks it fuses, and what takes their place. It notes why the task before them stays out.
fn fuse_last(tasks: &[&Task], live: &Live, flow: &Flow, context: &mut Context<'_>) -> Option<(usize, Vec<Task>)> {
    let (last, earlier) = tasks.split_last()?;
    let writes_for = |a: &Task, b: &Task| a.written().any(|buffer| b.buffers.contains(&buffer));
    earlier.iter().any(|task| writes_for(task, last) || writes_for(last, task)).then_some(())?;
    let found: Vec<(usize, Stages)> =
        starts(tasks).into_iter().map(|start| (start, last_stages(&tasks[start..], &flow.params, context))).collect();
    // For each task, why no chain starts with it.
    let (mut best, mut refusals) = (None::<(f64, usize, Offer<'_>)>, vec![None; tasks.len()]);
    for (start, Stages { stages, refusal }) in &found {
        let first_of = |stage: usize| start + stages[stage].launch;
        let mut end = if stages.is_empty() { earlier.len() } else { first_of(0) };
        let mut refusal = refusal.clone();
        let is_first_piece = |&stage: &usize| stage == 0 || first_of(stage - 1) != first_of(stage);
        for stage in (0..stages.len()).rev().filter(is_first_piece).skip(1) {
            let first = first_of(stage);
            let chain = match Chain::of(&stages[stage..]) {
                Ok(chain) => chain,
                Err(far) => {
                    (end, refusal) = (first + 1, Some(far));
                    break;
                }
            };
            match offer(chain, live, &flow.params, context) {
                Ok(offer) => {
                    let rank = offer.saved - left_in_memory(&tasks[..first], &offer.chain, live, context);
                    refusals[first] = Some(Refusal::LittleGain);
                    best = best.filter(|(known, ..)| *known > rank).or(Some((rank, first, offer)));
                }
                Err(refusal) => refusals[first] = Some(refusal),
            }
        }
        refusals[*start..end].iter_mut().for_each(|known| *known = known.take().or(refusal.clone()));
    }
    let first = best.as_ref().map_or(earlier.len(), |&(_, first, _)| first);
    let refusal = first.checked_sub(1).and_then(|before| refusals[before].as_ref());
    if let Some((refusal, node)) = refusal.zip(last.origins.last()) {
        context.memo.not_tiled.insert(node.name.clone(), refusal.describe(flow));
    }

    let (_, _, Offer { chain, schedule, .. }) = best?;
    Some((tasks.len() - first, fuse("", &chain, &schedule, None, &flow.params, context)))
}

/// Where to start looking for a chain that ends with the last task: at the first, and after the last of each much finer
/// grid, whose rows would not suit the launches that follow it.
fn starts(tasks: &[&Task]) -> Vec<usize> {
    let (mut starts, mut most) = (Vec::new(), 0.0);
    for (position, task) in tasks.iter().enumerate().rev() {
        starts.extend((task.body.work.threads > 3.0 * most && position + 2 < tasks.len()).then_some(position + 1));
        most = task.body.work.threads.max(most);
    }
    starts.push(0);
    starts
}

/// The better of a chain's schedules.
fn offer<'a>(chain: Chain<'a>, live: &Live, params: &ParamTable, context: &Context<'_>) -> Result<Offer<'a>, Refusal> {
    if chain.conflicts.is_empty() {
        return Err(Refusal::LittleGain);
    }
    let is_live = |buffer| live.contains(buffer);
    let schedules = [chain.split_tiling(is_live, context.target), chain.sliding_window(is_live, context.target)];
    let rated = schedules.into_iter().flatten().map(|it| Ok((gain(&chain, &it, params, context)?, it)));
    let worth = |rated: &Result<(f64, Schedule), Refusal>| rated.as_ref().map_or(0.0, |&(saved, _)| saved);
    let (saved, schedule) = rated.max_by(|a, b| worth(a).total_cmp(&worth(b))).unwrap_or(Err(Refusal::TooFewRows))?;
    Ok(Offer { chain, schedule, saved })
}

/// The seconds that it takes to pass temporaries to a chain from the task before it. A chain that ended later would
/// keep them in the cache, so of two good places to start a chain, the one with less of this is better.
fn left_in_memory(before: &[&Task], chain: &Chain<'_>, live: &Live, context: &Context<'_>) -> f64 {
    let Some(task) = before.iter().rfind(|task| task.body.transfer.is_none()) else { return 0.0 };
    let passed: BTreeSet<BufferId> = task.written().filter(|&buffer| !live.contains(buffer)).collect();
    let bytes = passed.iter().filter_map(|buffer| Some(chain.visits.get(buffer)?[0].bytes)).sum::<u64>();
    if context.runs(Pass::CostModel) && bytes > 0 { cost::copy_seconds(bytes, context.target) } else { 0.0 }
}

/// The items that take a loop's place. It gives none if one iteration at a time is best.
fn fuse_iterations(
    repeat: &Loop,
    live: &Live,
    flow: &mut Flow,
    context: &mut Context<'_>,
) -> Result<Option<Vec<Item>>, Refusal> {
    /// How much more has to be saved where iterations are left over, whose kernels have to be compiled too.
    const WITH_REMAINDER: f64 = 0.8;
    let tasks: Option<Vec<&Task>> = repeat.body.iter().map(Item::as_task).collect();
    let tasks = match tasks {
        _ if repeat.until.is_some() => return Err(Refusal::Until),
        _ if repeat.count.is_stored() || repeat.counter_cell().is_some() => return Err(Refusal::StoredCount),
        Some(tasks) if tasks.len() > 2 * MAX_LAUNCHES => return Err(Refusal::TooLong),
        tasks => tasks.ok_or(Refusal::Nested)?,
    };
    let Stages { stages: body, refusal } = last_stages(&tasks, &flow.params, context);
    refusal.map_or(Ok(()), Err)?;
    let size: usize = body.iter().map(|stage| stage.rows.sketch.kernel.size()).sum();
    let most =
        ((MAX_STAGES / body.len()).min(MAX_SIZE / size.max(1)) as u32).min(MAX_ITERATIONS / repeat.unrolling.min(4));
    // A count of which nothing is known may well be small.
    let expected = context.expected_iterations(repeat.count, &flow.params);
    let (count, most) = expected.map_or((cost::TYPICAL_ITERATIONS, most.min(4)), |it| (it, most.min(it)));
    let of_iteration = |iteration| body.iter().map(move |stage| BandStage { iteration, ..stage.clone() });
    let stages: Vec<BandStage> = (0..most).flat_map(of_iteration).collect();

    let (mut best, mut refusal) = (None::<(u32, Offer<'_>)>, Refusal::TooLong);
    for times in 1..=most {
        // What the next iteration reads first is not overwritten before it is read, so only `live` matters here.
        let rated = Chain::of(&stages[..times as usize * body.len()]).and_then(|chain| {
            let schedule = chain.split_tiling(|it| live.contains(it), context.target).ok_or(Refusal::TooFewRows)?;
            let saved = gain(&chain, &schedule, &flow.params, context)? * f64::from(count / times);
            Ok(Offer {
                chain,
                schedule,
                saved: if count.is_multiple_of(times) { saved } else { WITH_REMAINDER * saved },
            })
        });
        match rated {
            Ok(offer) => best = best.filter(|(_, known)| known.saved > offer.saved).or(Some((times, offer))),
            Err(reason) if times <= 2 => refusal = reason,
            Err(_) => {}
        }
    }
    let (times, Offer { chain, schedule, .. }) = match best {
        Some((times, _)) if repeat.unrolling * times == 1 => return Ok(None),
        None if count <= 1 => return Ok(None),
        best => best.ok_or(refusal)?,
    };
    let (iterations, counter) = (format!("{} passes of ", repeat.unrolling * times), repeat.counter_value());
    let counter = counter.filter(|&counter| counters::is_used(counter, &repeat.body));
    let body = fuse(&iterations, &chain, &schedule, counter, &flow.params, context);
    let [count, left_over] = flow.params.div_rem(repeat.count, times);
    let done = flow.params.combine(Binary::Mul, count, Count::Fixed(times));
    let banded = repeat.unrolled(body.into_iter().map(Item::Task).collect(), times, count);
    Ok(Some([vec![Item::Loop(banded)], counters::peel(repeat, done, left_over, &flow.params)].concat()))
}

fn fuse(
    iterations: &str,
    chain: &Chain<'_>,
    schedule: &Schedule,
    counter: Option<Slot>,
    params: &ParamTable,
    context: &mut Context<'_>,
) -> Vec<Task> {
    let name = Origin::join(&origins_of(chain.stages.iter().map(|stage| &*stage.task)));
    let temporaries = match (schedule.overlaps, schedule.storage.is_empty()) {
        (true, _) => ", and keeps only the last rows of their temporaries",
        (false, false) => ", and reuses a few rows of each temporary",
        (false, true) => "",
    };
    let rows = schedule.band_rows.min(chain.height);
    context.decide(
        Tally::None,
        format!("fused {iterations}{name}: each workgroup takes a band of {rows} rows through them{temporaries}"),
    );
    for BandStage { task, rows, .. } in chain.stages.iter().filter(|stage| stage.rows.period > 1) {
        let how = if rows.is_jammed { "it does that many rows at once" } else { "its grid is coarser" };
        context.decide(Tally::None, format!("ran {} at one row in {} of its band: {how}", task.name(), rows.period));
    }
    kernel::build(chain, schedule, counter, params)
}
