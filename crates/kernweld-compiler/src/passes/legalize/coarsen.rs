//! Decides how much of a launch's work each thread does (the pass `coarsen`), and offers the alternatives to a tuner.
//!
//! The transformations have their own files: [`coarsening`] for free kernels, and [`narrow`], [`early_loads`] and
//! [`shuffles`] for those with workgroups. On a GPU, even a kernel whose elements share nothing is coarsened if that
//! lets [`widen`] join its accesses:
//!
//! ```text
//! y[i] = 2 * x[i]      n threads    =>    y[4 * i..4 * i + 4] = 2 * x[4 * i..4 * i + 4]      n / 4 threads
//! ```

use super::{early_loads, narrow, shuffles, widen};
use crate::flow::{Body, Coarsening, Count, ParamTable, Sketch, Task};
use crate::passes::coarsening::{self, WIDTH};
use crate::passes::cost::{self, Rates};
use crate::passes::simplify::simplify;
use crate::passes::{Context, Pass, Tally};
use crate::target::{Machine, Target};

/// A launch with this many times fewer threads than a GPU holds has a multiprocessor for each 256 of them.
const ALONE: f64 = 8.0;
/// The most statements in a kernel that is coarsened only for wide accesses. A larger one is bound by arithmetic, so
/// those would not make it faster.
const MAX_WIDENED_SIZE: usize = 600;
/// The most workgroup memory for each thread. With more, too few threads would be resident.
const MAX_BYTES_FOR_A_THREAD: u64 = 128;
/// The blocks that a tuner gets to try.
const BLOCKS_ON_GPU: [[u32; 2]; 8] = [[1, 1], [WIDTH, 1], [WIDTH, 2], [WIDTH, 4], [WIDTH, 8], [1, 2], [1, 4], [1, 8]];
const BLOCKS_ON_HOST: [[u32; 2]; 3] = [[1, 1], [1, 2], [1, 4]];

/// A free kernel with as many elements for each thread as pays, unless that is the kernel as it is.
pub(super) fn in_blocks(body: &Body, name: &str, params: &mut ParamTable, context: &mut Context<'_>) -> Option<Sketch> {
    let target = context.target;
    if body.kernel.workgroup.is_some() || body.product.is_some() || !context.runs(Pass::Coarsen) {
        return None;
    }
    let coarsening = coarsening::choose(body, target, params);
    let jammed = coarsening::choose_for_loops(body, target, params);
    let plain = Coarsening { interior: None, ..coarsening.clone() };
    let wider = [WIDTH, coarsening.block[1]];
    let may_widen = target.machine != Machine::Host && coarsening.block[0] == 1 && body.size <= MAX_WIDENED_SIZE;
    let widened = (may_widen && coarsening::can_block(body, coarsening, wider, target))
        .then(|| blocked(body, coarsening, wider, params));
    let widened = widened.filter(|coarse| widens(body, coarse, strided_stores(body) * wider[1] as usize));
    let usual = if widened.is_some() { wider } else { jammed.unwrap_or(coarsening.block) };

    let mut block = usual;
    if body.fixed_grid().is_some() && (params.is_resizable || is_worth_tuning(body, target, params)) {
        let others = if target.machine == Machine::Host { &BLOCKS_ON_HOST[..] } else { &BLOCKS_ON_GPU };
        let fits = |&other: &[u32; 2]| {
            let can_jam = jammed.is_some() && coarsening::can_jam(body, other, target);
            other != usual && (other == [1, 1] || can_jam || coarsening::can_block(body, coarsening, other, target))
        };
        let ways = [usual].into_iter().chain(others.iter().copied().filter(fits)).collect();
        block = context.pick(name, ways, |[width, height]| format!("blocks of {width} x {height}"));
    }
    if jammed.is_some() && block != [1, 1] {
        context.decide(Tally::None, format!("each thread of {name} takes several elements round its loops together"));
        return Some(blocked(body, &plain, block, params));
    }
    let is_changed = block != [1, 1] || coarsening.interior.is_some();
    widened.filter(|_| block == usual).or_else(|| is_changed.then(|| blocked(body, coarsening, block, params)))
}

fn blocked(body: &Body, coarsening: &Coarsening, block: [u32; 2], params: &mut ParamTable) -> Sketch {
    let mut sketch = coarsening::coarsened(body, &Coarsening { block, ..coarsening.clone() }, true, params);
    sketch.grid[0] = params.div_ceil(body.grid[0], Count::Fixed(block[0]));
    sketch
}

/// Whether a coarser kernel widens something that was not wide already, and at least so many stores.
fn widens(fine: &Sketch, coarse: &Sketch, stores: usize) -> bool {
    let [before, after] = [fine, coarse].map(|sketch| widen::widen(&mut sketch.clone()));
    after.cells > WIDTH as usize * before.cells && before.stores == 0 && after.stores >= stores
}

/// The stores that skip cells from thread to thread. Unless they become wide, blocks spread them thinner still.
fn strided_stores(sketch: &Sketch) -> usize {
    let sites = sketch.sites();
    let stores = sites.sites.iter().filter(|site| site.writes && !site.atomic && sketch.binding(site).is_some());
    stores.filter(|site| sites.stride(&site.index, 0).abs() > 1).count()
}

fn is_worth_tuning(body: &Body, target: &Target, params: &ParamTable) -> bool {
    cost::seconds(body, target, params) > 4.0 * Rates::of(target).launch
}

/// Coarsens a GPU's kernel once it has workgroups: its own, or those that `grid` has formed.
pub(super) fn in_workgroups(sketch: &mut Sketch, task: &Task, params: &ParamTable, context: &mut Context<'_>) {
    let target = context.target;
    let has_few_threads = 2.0 * task.body.work.threads <= f64::from(target.resident_threads);
    let is_written_out = early_loads::count_stride_loops(sketch, has_few_threads);
    if is_written_out {
        simplify(sketch, params);
    }
    if task.body.kernel.workgroup.is_some()
        && task.body.work.threads >= 2.0 * f64::from(target.resident_threads)
        && let filter = early_loads::flattened_filter(sketch)
        && let Some(mut narrow) = narrow::narrowed(filter.as_ref().unwrap_or(sketch))
    {
        simplify(&mut narrow, params);
        let has_room = narrow.kernel.workgroup_bytes() <= MAX_BYTES_FOR_A_THREAD * u64::from(narrow.group_threads());
        // Each of a filter's loads waits for the one before it, and four neighbours' loads wait together.
        let pays = has_room && (filter.is_some() || widens(sketch, &narrow, 0));
        let label = |&is_narrow: &bool| format!("each thread works for {}", if is_narrow { WIDTH } else { 1 });
        if context.pick(&task.name(), vec![pays, !pays], label) {
            *sketch = narrow;
        }
    }
    let is_latency_bound = has_few_threads && !task.body.is_tiled;
    let has_registers = is_latency_bound && task.body.kernel.workgroup.is_some();
    if is_written_out || is_latency_bound {
        let is_alone = task.body.work.threads * ALONE <= f64::from(target.resident_threads);
        early_loads::load_early(sketch, has_registers, is_alone);
    }
    if target.machine == Machine::Cuda && shuffles::shuffle_last_steps(sketch) {
        simplify(sketch, params);
    }
}
