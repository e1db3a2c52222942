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

mod kernel;
mod rows;
mod schedule;

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::blocks::{Around, for_each_block, replace_loops};
use super::second_buffers::SecondBuffers;
use crate::flow::{Body, Flow, Item, Live, Loop, Origin, ParamTable, Task, origins_of, slot_of};
use crate::graph::BufferId;
use crate::passes::cost::{self, Rates};
use crate::passes::{Context, Pass, Tally};
use crate::target::Machine;
use rows::{Frame, RowLayout, Rows};
use schedule::{BandStage, Chain, Schedule, THREADS};

const MAX_STAGES: usize = 16;
/// In statements, of all the stages.
const MAX_SIZE: usize = 4000;
/// A smaller launch is over too soon to gain anything.
const MIN_THREADS: f64 = 65536.0;
/// A launch with so many times fewer threads than another is thin, as a boundary kernel is.
const THIN: f64 = 6.0;
/// Bands have to be this much cheaper to be worth their code.
const WORTHWHILE: f64 = 0.9;
/// The statements of all the stages that are looked at. It bounds the time that a graph of thousands takes.
const EFFORT: usize = 200_000;

/// A body, which keeps its address taken, and its rows if it has any.
type Analyzed = (Arc<Body>, Option<Arc<Rows>>);

#[derive(Default)]
pub struct Memo {
    /// By the address of the body, and what it was offered.
    rows: FxHashMap<(usize, Frame, Vec<Option<RowLayout>>), Analyzed>,
    spent: usize,
}

pub fn fuse_by_bands(flow: &mut Flow, context: &mut Context<'_>) {
    if !applies(context) {
        return;
    }
    context.memo.bands.spent = 0;
    // Loops come first, since a chain would hide their stages.
    replace_loops(flow, context, |repeat, _, _, flow, context| fuse_iterations(repeat, flow, context));
    let mut seconds = SecondBuffers::default();
    for_each_block(flow, context, |items, around, flow, context| {
        let (mut live, mut reversed) = (around.live_after.clone(), Vec::new());
        while !items.is_empty() {
            let mut tasks: Vec<&Task> = items.iter().rev().take(MAX_STAGES).map_while(Item::as_task).collect();
            tasks.reverse();
            let (count, fused) = match fuse_last(&tasks, &live, (around, &mut seconds), flow, context) {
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
    let Some(tasks) = stages.take(MAX_STAGES + 1).collect::<Option<Vec<&Task>>>() else { return false };
    if !applies(context) || !context.runs(Pass::CostModel) {
        return false;
    }
    let (stages, target) = (last_stages(&tasks, params, context), context.target);
    let Some(chain) = Chain::of(&stages).filter(|_| stages.len() == tasks.len()) else { return false };
    let schedule = chain.sliding_window(|buffer| tasks[0].written().all(|own| own != buffer), target);
    let Some(schedule) = schedule.filter(|it| it.doubled.is_empty() && gain(&chain, it, params, context).is_some())
    else {
        return false;
    };
    // Arithmetic that memory would hide here still counts, since the chain may go on.
    let busy = |work| <[f64; 2]>::from(Rates::of(target).times(work)).iter().sum::<f64>();
    let [all, before, after] = [&tasks[..], before, after]
        .map(|tasks| tasks.iter().map(|task| busy(cost::work(&task.body, target, params))).sum::<f64>());
    busy(cost::on_cores(schedule.work[0], THREADS)) < WORTHWHILE * (all - before + after)
}

fn applies(context: &Context<'_>) -> bool {
    let limits = &context.target.limits;
    context.target.machine == Machine::Host
        && context.runs(Pass::Bands)
        && limits.max_workgroup_threads.min(limits.max_workgroup_size[0]) >= THREADS
}

/// As many of the last tasks as have rows, and fit in one kernel. Layers come first, since their rows are shorter.
fn last_stages<'a>(tasks: &[&'a Task], params: &ParamTable, context: &mut Context<'_>) -> Vec<BandStage<'a>> {
    let tasks = &tasks[tasks.len().saturating_sub(MAX_STAGES)..];
    let least = if context.runs(Pass::CostModel) { MIN_THREADS } else { 0.0 };
    let least = tasks.iter().map(|task| task.body.work.threads / THIN).fold(least, f64::max);
    let large: Vec<&Task> = tasks.iter().rev().copied().filter(|task| task.body.work.threads >= least).collect();
    let heights = [rows::height_of_grid, rows::height_of_kernel, rows::any_height];
    let along = |find: fn(&Body) -> Option<u32>| large.iter().find_map(|task| find(&task.body));
    let Some(height) = heights.into_iter().find_map(along).filter(|_| context.memo.bands.spent < EFFORT) else {
        return Vec::new();
    };
    let layered = large
        .iter()
        .find_map(|task| Some(Frame { layers: rows::depth_of_grid(&task.body)?, height: task.body.grid[1].fixed()? }));
    let whole = stages_in(Frame { height, layers: 1 }, tasks, &large, params, context);
    let layered = layered.map(|frame| stages_in(frame, tasks, &large, params, context));
    layered.filter(|stages| stages.len() >= whole.len() && Chain::of(stages).is_some()).unwrap_or(whole)
}

/// `large` has the tasks that are not thin, the last first. The others take their layouts from them.
fn stages_in<'a>(
    frame: Frame,
    tasks: &[&'a Task],
    large: &[&Task],
    params: &ParamTable,
    context: &mut Context<'_>,
) -> Vec<BandStage<'a>> {
    let (memo, max_bindings) = (&mut context.memo.bands, context.target.limits.max_bindings as usize);
    let mut rows_of = |task: &Task, layouts: &BTreeMap<BufferId, RowLayout>| {
        let bindings = task.buffers.iter().zip(&task.body.footprints);
        let known: Vec<_> =
            bindings.map(|(buffer, used)| layouts.get(buffer).copied().filter(|_| !used.uses.is_empty())).collect();
        memo.spent += task.body.size;
        let analyze = || (Arc::clone(&task.body), Rows::of(&task.body, frame, &known, params).map(Arc::new));
        memo.rows.entry((Arc::as_ptr(&task.body).addr(), frame, known.clone())).or_insert_with(analyze).1.clone()
    };
    let mut layouts = BTreeMap::new();
    let has_rows = |task: &&&Task| rows::height_of_grid(&task.body).is_some() && task.body.size <= MAX_SIZE;
    for task in large.iter().filter(has_rows) {
        let found = rows_of(task, &BTreeMap::new()).map_or(Vec::new(), |rows| rows.row_footprints.clone());
        for (&buffer, footprint) in task.buffers.iter().zip(found) {
            footprint.inspect(|footprint| _ = layouts.entry(buffer).or_insert(footprint.layout));
        }
    }
    let (mut size, mut buffers) = (0, Vec::new());
    let stage = |&task: &&'a Task| {
        size += task.body.size;
        task.buffers.iter().for_each(|&buffer| _ = slot_of(&mut buffers, buffer));
        (size <= MAX_SIZE && buffers.len() < max_bindings).then_some(())?;
        let (is_large, is_related) =
            (large.iter().any(|&own| std::ptr::eq(own, task)), task.written().any(|it| layouts.contains_key(&it)));
        let own = is_large.then(|| rows_of(task, &BTreeMap::new())).flatten();
        let agrees = |rows: &Arc<Rows>| {
            let mut found = task.buffers.iter().zip(&rows.row_footprints).zip(&task.body.footprints);
            found.all(|((buffer, own), used)| {
                !used.writes() || layouts.get(buffer).is_none_or(|known| own.is_some_and(|own| own.layout == *known))
            })
        };
        let rows = own.filter(agrees).or_else(|| is_related.then(|| rows_of(task, &layouts)).flatten())?;
        Some(BandStage { task, rows })
    };
    let mut stages: Vec<BandStage<'a>> = tasks.iter().rev().map_while(stage).collect();
    stages.reverse();
    stages
}

/// The seconds that a schedule saves, if it is to be used.
fn gain(chain: &Chain<'_>, schedule: &Schedule, params: &ParamTable, context: &Context<'_>) -> Option<f64> {
    if !context.runs(Pass::CostModel) {
        return Some((chain.stages.len() + schedule.windows.len()) as f64);
    }
    let before: f64 = chain.stages.iter().map(|stage| cost::seconds(&stage.task.body, context.target, params)).sum();
    let after = schedule.seconds(context.target);
    let is_needless = (schedule.windows.is_empty() || !schedule.doubled.is_empty()) && chain.is_cached(context.target);
    (after < WORTHWHILE * before && !is_needless).then_some(before - after)
}

/// How many of the last tasks it fuses, and what takes their place.
fn fuse_last(
    tasks: &[&Task],
    live: &Live,
    (around, seconds): (&Around, &mut SecondBuffers),
    flow: &mut Flow,
    context: &mut Context<'_>,
) -> Option<(usize, Vec<Task>)> {
    let params = &flow.params;
    let (last, earlier) = tasks.split_last()?;
    earlier.iter().flat_map(|task| task.written()).any(|buffer| last.buffers.contains(&buffer)).then_some(())?;
    let stages = last_stages(tasks, params, context);
    let chains: Vec<Chain<'_>> =
        (0..stages.len()).rev().skip(1).map_while(|first| Chain::of(&stages[first..])).collect();
    let rated = chains.iter().flat_map(|chain| {
        let schedules =
            [chain.split_tiling(context.target), chain.sliding_window(|buffer| live.contains(buffer), context.target)];
        let rate = |schedule: Schedule| {
            let copies: f64 = schedule.doubled.iter().map(|&it| SecondBuffers::price(it, around, flow, context)).sum();
            let saved = gain(chain, &schedule, params, context)? - copies;
            // A copy back takes the whole buffer, so the last launch has to be bound to all of it.
            let is_whole = |(buffer, &length): (&BufferId, &u64)| {
                !schedule.doubled.contains(buffer) || length == flow.buffers[*buffer].bytes()
            };
            (saved > 0.0 && last.buffers.iter().zip(&last.body.lengths).all(is_whole))
                .then_some((saved, chain, schedule))
        };
        schedules.into_iter().flatten().filter_map(rate).collect::<Vec<_>>()
    });
    let (_, chain, schedule) = rated.max_by(|a, b| a.0.total_cmp(&b.0))?;
    let doubled = schedule.doubled.iter().map(|&buffer| (buffer, seconds.of(buffer, flow))).collect();
    let mut fused = fuse("", chain, (&schedule, &doubled), &flow.params, context);
    fused.extend(schedule.doubled.iter().filter_map(|&buffer| seconds.copy_back(buffer, last.span(), flow, context)));
    Some((chain.stages.len(), fused))
}

fn fuse_iterations(repeat: &Loop, flow: &mut Flow, context: &mut Context<'_>) -> Option<Vec<Item>> {
    /// How much more has to be saved where iterations are left over, whose kernels have to be compiled too.
    const WITH_REMAINDER: f64 = 0.8;
    repeat.has_like_iterations().then_some(())?;
    let tasks: Vec<&Task> = repeat.body.iter().map(Item::as_task).collect::<Option<_>>()?;
    let body = last_stages(&tasks, &flow.params, context);
    (body.len() == tasks.len()).then_some(())?;
    let size: usize = tasks.iter().map(|task| task.body.size).sum();
    let most = MAX_STAGES.checked_div(body.len())?.min(MAX_SIZE / size.max(1)) as u32;
    let count = repeat.count.fixed().unwrap_or(cost::TYPICAL_ITERATIONS);
    let stages: Vec<BandStage<'_>> = (0..most).flat_map(|_| body.iter().cloned()).collect();
    let rate = |times: u32| {
        let chain = Chain::of(&stages[..times as usize * body.len()])?;
        let schedule = chain.split_tiling(context.target)?;
        let saved = gain(&chain, &schedule, &flow.params, context)? * f64::from(count / times);
        Some((if count.is_multiple_of(times) { saved } else { WITH_REMAINDER * saved }, times, chain, schedule))
    };
    // A count that is a param may well be small.
    let most = if repeat.count.fixed().is_some() { most.min(count) } else { most.min(4) };
    let (_, times, chain, schedule) = (1..=most).filter_map(rate).max_by(|a, b| a.0.total_cmp(&b.0))?;
    let iterations = repeat.unrolling * times;
    (iterations > 1).then_some(())?;
    let body = fuse(&format!("{iterations} passes of "), &chain, (&schedule, &BTreeMap::new()), &flow.params, context);
    let [count, left_over] = flow.params.div_rem(repeat.count, times);
    let banded = repeat.unrolled(body.into_iter().map(Item::Task).collect(), times, count);
    Some([vec![Item::Loop(banded)], repeat.remainder(left_over)].concat())
}

fn fuse(
    iterations: &str,
    chain: &Chain<'_>,
    (schedule, seconds): (&Schedule, &BTreeMap<BufferId, BufferId>),
    params: &ParamTable,
    context: &mut Context<'_>,
) -> Vec<Task> {
    let name = Origin::join(&origins_of(chain.stages.iter().map(|stage| stage.task)));
    let edges = if schedule.windows.is_empty() { "" } else { ", and keeps only the last rows of their temporaries" };
    let rows = chain.height.div_ceil(schedule.bands);
    context.decide(
        Tally::None,
        format!("fused {iterations}{name}: each workgroup takes a band of {rows} rows through them{edges}"),
    );
    chain.stages[1..].iter().flat_map(|stage| &stage.task.origins).for_each(|node| context.forget_boundary(node));
    kernel::build(chain, schedule, seconds, params)
}
