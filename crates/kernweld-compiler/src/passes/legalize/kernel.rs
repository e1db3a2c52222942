//! Takes one kernel through the steps that fit it to its device. The [module above](super) lists them.

use std::sync::Arc;

use super::batches::MAX_BATCH;
use super::gate::{self, Gate};
use super::private_sums::PrivateSums;
use super::spill::Spill;
use super::{batches, coarsen, division, grid, invariant_loads, masked_loads, shared_divisors, whole_stores, widen};
use crate::Arena;
use crate::flow::{ParamTable, Sketch, Task};
use crate::graph::{Buffer, BufferId};
use crate::passes::simplify::simplify_for_any_grid;
use crate::passes::{Context, Pass, Tally};
use crate::target::Machine;

/// The bindings that a GPU's kernel needs beyond its own.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Extras {
    /// The bindings that hold the grid's stored counts.
    pub counts: [Option<u32>; 3],
    pub gates: [Option<Gate<u32>>; 2],
    /// The binding for large private arrays.
    pub scratch: Option<u32>,
}

pub(super) struct Fit {
    pub sketch: Sketch,
    /// The kernel as it was once its threads had their blocks of elements, if they got any.
    pub coarsened: Option<Arc<Sketch>>,
    /// The scratch memory that it needs.
    pub scratch_bytes: Option<u64>,
}

pub(super) struct Fitter<'a, 'b> {
    pub task: &'a Task,
    pub buffers: &'a Arena<BufferId, Buffer>,
    pub params: &'a mut ParamTable,
    pub context: &'a mut Context<'b>,
}

impl Fitter<'_, '_> {
    pub fn fit(mut self, extras: Extras) -> Fit {
        let (target, name, mut body) = (self.context.target, self.task.name(), &*self.task.body);
        // Tiles, bands and products have arranged their loads already.
        let is_arranged = body.is_tiled || body.is_banded || body.product.is_some();
        let loads_ahead = self.context.runs(Pass::LoadAhead) && !is_arranged;

        let may_fill = target.machine != Machine::Host && self.context.runs(Pass::Coarsen);
        let filled = may_fill.then(|| whole_stores::with_whole_stores(body, self.params)).flatten();
        body = filled.as_ref().unwrap_or(body);

        let hoisted = loads_ahead.then(|| invariant_loads::with_loads_hoisted(body, self.params)).flatten();
        let hoisted = hoisted.map(Sketch::analyze);
        if let Some(hoisted) = &hoisted {
            self.context.decide(Tally::None, format!("{name} loads what its loops do not change before them"));
            body = hoisted;
        }

        let coarsened = coarsen::in_blocks(body, &name, self.params, self.context).map(Arc::new);
        let mut sketch = coarsened.as_deref().unwrap_or(&body.sketch).clone();
        let threads = self.threads(&sketch);
        if loads_ahead && let Some(batched) = self.in_batches(&sketch, threads) {
            self.context.decide(Tally::None, format!("{name} loads a batch at a time, ahead of its loop"));
            sketch = batched;
        }

        let mut scratch_bytes = None;
        if target.machine != Machine::Host {
            scratch_bytes = self.for_gpu(&mut sketch, extras);
        } else if let Some(sums) = self.private_sums(&sketch)
            && sums.apply_on_host(&mut sketch, threads, target, self.params)
        {
            self.report(&sums);
        }
        Fit { sketch, coarsened, scratch_bytes }
    }

    /// How many threads a kernel has, or else the estimate of the task's.
    fn threads(&self, sketch: &Sketch) -> f64 {
        let units = sketch.fixed_grid().map(|grid| grid.into_iter().map(f64::from).product::<f64>());
        units.map_or(self.task.body.work.threads, |units| units * f64::from(sketch.group_threads()))
    }

    fn in_batches(&mut self, sketch: &Sketch, threads: f64) -> Option<Sketch> {
        let (target, params) = (self.context.target, &*self.params);
        let usual = batches::in_batches(sketch, threads, MAX_BATCH, target, params)?;
        let ways = vec![MAX_BATCH, MAX_BATCH / 4, MAX_BATCH / 8, 1];
        match self.context.pick(&self.task.name(), ways, |longest| format!("batches of up to {longest}")) {
            MAX_BATCH => Some(usual),
            longest => batches::in_batches(sketch, threads, longest, target, params),
        }
    }

    fn private_sums(&self, sketch: &Sketch) -> Option<PrivateSums> {
        (self.context.runs(Pass::PrivateSums) && !self.task.body.is_banded).then_some(())?;
        PrivateSums::of(sketch, self.threads(sketch), self.context.target)
    }

    fn report(&mut self, sums: &PrivateSums) {
        for slot in sums.bindings() {
            let (name, buffer) = (self.task.name(), &self.buffers[self.task.buffers[slot]].name);
            self.context
                .decide(Tally::None, format!("each workgroup of {name} combines its updates of {buffer} first"));
        }
    }

    /// Gives the bytes of scratch memory that the kernel needs.
    fn for_gpu(&mut self, sketch: &mut Sketch, extras: Extras) -> Option<u64> {
        let target = self.context.target;
        if sketch.kernel.workgroup.is_none() {
            grid::form_workgroups(sketch, target, self.params);
        }
        if self.context.runs(Pass::Coarsen) {
            coarsen::in_workgroups(sketch, self.task, self.params, self.context);
        }
        let most = extras.scratch.and_then(|_| Spill::of(sketch, target)).map(|spill| spill.workgroups);
        let sums = self.private_sums(sketch);
        let fewer = sums.as_ref().map(|sums| sums.workgroups);
        grid::fit(sketch, extras.counts, most.into_iter().chain(fewer).min(), target, self.params);
        if let Some(sums) = sums {
            sums.apply(sketch);
            self.report(&sums);
        }
        // A launch that fills the GPU hides the wait for its gate, and would waste much if that is shut.
        let has_few_threads = 2.0 * self.threads(sketch) <= f64::from(target.resident_threads);
        let speculates = target.machine == Machine::Cuda && has_few_threads && self.context.runs(Pass::LoadAhead);
        for (gate, is_loop) in extras.gates.into_iter().zip([true, false]) {
            gate.into_iter().for_each(|gate| gate::test(&mut sketch.kernel, gate, speculates && is_loop));
        }
        let divides_exactly = target.machine == Machine::Cuda && !self.context.options.floats.flushes_denormals;
        if divides_exactly {
            division::divide_without_branches(&mut sketch.kernel);
        }
        let size = sketch.kernel.workgroup.unwrap_or([1; 3]);
        simplify_for_any_grid(sketch, [0, 1, 2].map(|axis| size[axis] > 1), self.params);
        if self.context.runs(Pass::Coarsen) {
            widen::widen(sketch);
            if !self.task.body.is_tiled && masked_loads::guard_masked_loads(&mut sketch.kernel) {
                self.context.decide(Tally::None, format!("{} skips the loads that its mask drops", self.task.name()));
            }
        }
        if divides_exactly {
            shared_divisors::divide_by_reciprocals(&mut sketch.kernel);
        }
        // Simplifying has renumbered the arrays, and may have removed some.
        Some(Spill { workgroups: most?, ..Spill::of(sketch, target)? }.apply(sketch, extras.scratch?, self.params))
    }
}
