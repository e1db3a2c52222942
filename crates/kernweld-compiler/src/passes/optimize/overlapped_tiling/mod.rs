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
//! | `loops`, `runs` | find the launches, and put the fused one in their place |
//! | `grid`, `stencil`, `chain` | prove that those are stencils on one grid, and say what has to be loaded and stored |
//! | `tile`, `streaming` | list the shapes that a tile may have, with their costs |
//! | `kernel`, `writer` | write the kernel |

mod chain;
mod grid;
mod kernel;
mod loops;
mod runs;
mod stencil;
mod streaming;
mod tile;
mod writer;

use std::sync::Arc;

use crate::flow::{Body, ParamTable, Work};
use crate::passes::{Context, Pass, Tally};
use crate::target::Machine;
use chain::{Job, Need};
use tile::Tile;

pub use loops::tile_loops;
pub use runs::tile_chains;

/// How many offers a tuner gets to try.
const MAX_TRIED: usize = 12;

/// A way to do a job in one launch.
struct Offer {
    tile: Tile,
    work: Work,
    seconds: f64,
}

impl Offer {
    fn body(&self, job: &Job<'_>, params: &ParamTable) -> Arc<Body> {
        let mut body = kernel::build(job, self.tile, params).analyze();
        body.work = self.work;
        for output in job.outputs.iter().filter(|output| output.need == Need::Everywhere) {
            body.footprints[output.to].overwritten.insert(0..job.lengths[output.to]);
        }
        Arc::new(body)
    }
}

/// The CPU's vectors lie along a row, and gain nothing from blocks in registers.
fn is_wanted(context: &Context<'_>) -> bool {
    context.target.machine != Machine::Host || !context.runs(Pass::CostModel)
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
