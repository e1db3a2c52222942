//! Overlapped tiling, on GPUs (the pass `tile`; Krishnamoorthy et al., PLDI 2007). Over the iterations of a loop it is
//! also called temporal blocking.
//!
//! A stencil reads what other threads wrote, so each stencil of a chain needs its own launch, and takes the whole grid
//! through memory. Here each workgroup takes one tile through all the stencils, in registers. Each stencil makes the
//! tile's border stale by its radius. So tiles overlap by a *halo*, and each stores only its middle:
//!
//! ```text
//! t[i] = x[i - 1] + x[i + 1]          each workgroup, for its tile lo..hi:
//! y[i] = t[i - 1] + t[i + 1]    =>        load x[lo - 2..hi + 2]
//!                                         compute t[lo - 1..hi + 1]
//!                                         compute and store y[lo..hi]
//! ```
//!
//! Every element is computed by the same statements from the same values as before.
//!
//! | files | do |
//! | --- | --- |
//! | `reductions` | brings the first levels of reductions next to the stencils that they read |
//! | `loops`, `chains` | find the launches, and put the fused one in their place |
//! | `job`, `halo` | say what has to be loaded and stored, and how far tiles overlap |
//! | `tile`, `schedule`, `price` | list the shapes that a tile may have, what each does in turn, and its cost |
//! | `kernel`, `writer`, `exchange`, `staging`, `positions`, `edge_rule` | write the kernel |
//!
//! [`super::stencils`] puts the launches on one grid first.

mod chains;
mod edge_rule;
mod exchange;
mod halo;
mod job;
mod kernel;
mod loops;
mod positions;
mod price;
mod reductions;
mod schedule;
mod staging;
mod tile;
mod writer;

use std::collections::BTreeSet;
use std::sync::Arc;

use super::stencils::{Grid, Refusal, Stencil, Window, check_sinks};
use crate::analysis::Region;
use crate::flow::{Body, Flow, ParamTable, Task, Work};
use crate::graph::BufferId;
use crate::passes::{Context, Pass, Tally};
use crate::target::Machine;
use job::Job;
use tile::Tile;

pub use chains::{Groups, tile_chains};
pub use loops::{has_short_loops, tile_loops, unroll_short_loops};
pub use reductions::{bring_reductions_to_stencils, has_reductions_in_loops};

/// The most stages in a chain, or in one iteration of a loop.
const MAX_STAGES: usize = 16;
/// How many offers a tuner gets to try.
const MAX_TRIED: usize = 12;

/// A way to do a job in one launch.
struct Offer {
    tile: Tile,
    work: Work,
    seconds: f64,
}

impl Offer {
    fn body(&self, job: &Job, params: &ParamTable) -> Arc<Body> {
        let (built, wanted_resident) =
            (kernel::build(job, self.tile, params), self.tile.is_squeezed.then_some(self.tile.resident));
        let mut body = Body { work: self.work, is_tiled: true, wanted_resident, ..built.analyze() };
        for field in job.outputs.chunk_by(|a, b| a.to == b.to) {
            let layout = job.chain.layout_of(field[0].component);
            let all = Region::from(layout.bounds());
            if field.len() == layout.channels() as usize && field.iter().all(|output| output.region.covers(&all)) {
                let length = body.lengths[field[0].to];
                body.footprints[field[0].to].overwritten.insert(0..length);
            }
        }
        Arc::new(body)
    }
}

/// The CPU's vectors lie along a row, and gain nothing from blocks in registers.
fn is_wanted(context: &Context<'_>) -> bool {
    context.target.machine != Machine::Host || !context.runs(Pass::CostModel)
}

/// Each task with its stencil.
type Stages<'a> = Vec<(&'a Task, Arc<Stencil>)>;

/// Why only some of the first tasks of a run fit in a tile.
#[derive(Clone, Copy)]
struct Misfit {
    /// How many tasks fit.
    before: usize,
    /// The task that the refusal is about.
    culprit: usize,
    refusal: Refusal,
}

/// The grid on which the most of the first tasks are stencils that read their fields only nearby. The fields are what
/// those tasks write, and the buffers in `fields`.
fn fit<'a>(
    tasks: &[&'a Task],
    fields: &BTreeSet<BufferId>,
    window: Window,
    flow: &Flow,
    context: &mut Context<'_>,
) -> Result<(Grid, Stages<'a>, Option<Misfit>), Misfit> {
    let mut best: Option<(Grid, Stages<'a>, Option<Misfit>)> = None;
    for grid in Grid::guesses(tasks, flow, &mut context.memo.stencils) {
        let (mut stages, mut fields) = (Stages::new(), fields.clone());
        let misfit = tasks.iter().enumerate().find_map(|(before, &task)| {
            let stencil = match context.memo.stencils.stencil(task, &grid, &flow.params, &mut context.effort) {
                Ok(stencil) if !stencil.pieces.iter().any(|piece| piece.has_loop()) => stencil,
                other => {
                    return Some(Misfit { before, culprit: before, refusal: other.err().unwrap_or(Refusal::Loop) });
                }
            };
            fields.extend(task.written());
            stages.push((task, stencil));
            let far = |(culprit, (task, stencil)): (usize, &(&Task, Arc<Stencil>))| {
                let mut taps = stencil.pieces.iter().flat_map(|piece| piece.taps.iter().flatten());
                let tap = taps.find(|tap| tap.sources.is_none() && fields.contains(&task.buffers[tap.map.binding]))?;
                let (binding, layout) = (tap.map.binding, grid.layouts[&task.buffers[tap.map.binding]]);
                let refusal =
                    if layout.scale > 1 { Refusal::ReadsCoarse(binding) } else { Refusal::Far(binding, tap.span) };
                Some(Misfit { before, culprit, refusal })
            };
            let misfit = stages.iter().enumerate().find_map(far).or_else(|| {
                check_sinks(&stages, window).err().map(|(culprit, refusal)| Misfit { before, culprit, refusal })
            });
            misfit.inspect(|_| drop(stages.pop()))
        });
        if best.as_ref().is_none_or(|(_, known, _)| stages.len() > known.len()) {
            best = Some((grid, stages, misfit));
        }
        if misfit.is_none() {
            break;
        }
    }
    best.ok_or(Misfit { before: 0, culprit: 0, refusal: Refusal::NoGrid })
}

/// The buffers that a tile holds in registers: those that some tasks write, and those that its stages read only in
/// their own column. Any other load goes to memory in each stage, where the cache has its neighbours.
fn held_buffers(tasks: &[&Task], stages: &[(&Task, Arc<Stencil>)]) -> BTreeSet<BufferId> {
    let written: BTreeSet<BufferId> = tasks.iter().flat_map(|task| task.written()).collect();
    let taps = || {
        let pieces = stages.iter().flat_map(|(task, stencil)| stencil.pieces.iter().map(move |piece| (task, piece)));
        pieces.flat_map(|(task, piece)| piece.taps.iter().flatten().map(|tap| (task.buffers[tap.map.binding], tap)))
    };
    // An input's other planes are at hand only if the tile streams anyway.
    let streams = taps().any(|(buffer, tap)| written.contains(&buffer) && !tap.stays_along(2..3));
    let strays = taps().filter(|(_, tap)| !tap.stays_along(0..if streams { 2 } else { 3 }));
    let strays: BTreeSet<BufferId> = strays.map(|(buffer, _)| buffer).collect();
    taps().map(|(buffer, _)| buffer).filter(|buffer| !strays.contains(buffer)).chain(written.iter().copied()).collect()
}

/// Keeps the reason for the launch boundary that a misfit leaves, for when that is explained.
fn refuse(tasks: &[&Task], misfit: Misfit, flow: &Flow, context: &mut Context<'_>) {
    let reason = misfit.refusal.describe(tasks[misfit.culprit], flow, context);
    if let Some(node) = tasks.get(misfit.before.max(1)).and_then(|task| task.origins.last()) {
        context.memo.not_tiled.insert(node.name.clone(), reason);
    }
}

/// The offer at the lowest price, unless the launches cost less `apart`, or a tuner asks for another.
fn choose(
    mut offers: Vec<Offer>,
    price: impl Fn(&Offer) -> f64,
    apart: f64,
    name: &str,
    context: &mut Context<'_>,
) -> Option<Offer> {
    offers.sort_by(|a, b| price(a).total_cmp(&price(b)));
    offers.truncate(MAX_TRIED);
    let ratio = price(offers.first()?) / apart;
    let pays = ratio <= 1.0 || !context.runs(Pass::CostModel);
    let mut ways: Vec<Option<Offer>> = offers.into_iter().map(Some).collect();
    ways.insert(usize::from(pays), None);
    let label = |way: &Option<Offer>| match way {
        Some(Offer { tile, .. }) if tile.steps == 1 => tile.to_string(),
        Some(Offer { tile, .. }) => format!("{tile}, for {} passes", tile.steps),
        None => "no tiles".to_owned(),
    };
    let chosen = context.pick(name, ways, label);
    if chosen.is_none() && !pays {
        let decision = format!("did not fuse {name} by tile: by the cost model that takes {ratio:.2} times as long");
        context.decide(Tally::None, decision);
    }
    chosen
}
