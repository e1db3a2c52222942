//! Plans for the lengths that a program's params keep, beside the *general* one that holds for all.
//!
//! Tiles and bands need constant lengths. So a graph that gains those is also planned with its lengths *held*, as a resizable
//! one is for its sizes, and those plans have generic kernels. The kernels are compiled with the graph, since setting a param
//! must not call the device's compiler. Lengths that they do not serve run on the general plan.

use std::collections::VecDeque;
use std::sync::Arc;

use kernweld_compiler::Arena;
use kernweld_compiler::graph::ParamId;
use parking_lot::Mutex;

use super::resizer::{Resizer, probes};
use crate::{CompiledGraph, Number, Plan, Result};

/// How many of the latest lengths keep their plans.
const REMEMBERED: usize = 4;
/// If the defaults are too short for tiles, they are tried this many times as long, again and again while they fit.
const GROWTH: i128 = 4;

pub(crate) type Values = Arena<ParamId, Number>;

pub(crate) struct HeldPlans {
    pub general: CompiledGraph,
    lengths: Vec<ParamId>,
    resizer: Resizer,
    /// The latest first. Lengths that have no plan of their own are remembered too.
    known: Mutex<VecDeque<(Vec<Number>, Option<CompiledGraph>)>>,
}

impl HeldPlans {
    /// Gives nothing for a graph that would get no tiles or bands.
    pub fn new(general: &CompiledGraph) -> Result<Option<Arc<HeldPlans>>> {
        let (plan, device) = (general.plan(), general.device());
        let (lengths, resizer) = (plan.written.inner.lengths(), Resizer::new(&plan.written, &plan.options));
        let plans = HeldPlans { general: general.clone(), lengths, resizer, known: Mutex::default() };
        let defaults = plan.written.inner.defaults();
        let is_tiled = |values: &Values| plan.tiled_for(values, device.info()).is_some();
        let typical = Some(defaults.clone()).filter(is_tiled).or_else(|| plans.longest(&defaults).filter(is_tiled));
        let Some(typical) = typical else { return Ok(None) };

        // Rows that do not suit wide accesses have kernels of their own on a GPU.
        let odd = plans.with(&typical, plans.of(&typical).map(|length| (length - 2) | 1));
        for values in [typical, odd] {
            let Some(graph) = plan.holding(&values) else { continue };
            let sizes: Vec<usize> = plans.of(&values).map(|length| length.max(0) as usize).collect();
            // A probe that would pass the capacity is taken at a fraction of its lengths.
            let fitting = |sizes: Vec<usize>| {
                let halved = |times: u32| sizes.iter().map(move |&size| (((size >> times) & !3) | size & 3) as i128);
                (0..4).find_map(|times| plan.holding(&plans.with(&values, halved(times))))
            };
            let (held, code) = plans.resizer.compile_among(&graph, device, probes(sizes).filter_map(fitting))?;
            plans.remember(&values, held.has_tiles().then(|| general.with_plan(held, code)));
        }
        Ok(Some(Arc::new(plans)))
    }

    /// What tells one plan's lengths from another's.
    pub fn key(&self, values: &Values) -> Vec<Number> {
        self.lengths.iter().map(|&id| values[id]).collect()
    }

    /// The plan for these lengths, if it has been made.
    pub fn known(&self, values: &Values) -> Option<Option<CompiledGraph>> {
        let key = self.key(values);
        self.known.lock().iter().find(|(own, _)| *own == key).map(|(_, compiled)| compiled.clone())
    }

    /// The plan for these lengths, if it has tiles or bands and needs no new kernel.
    pub fn plan(&self, values: &Values) -> Option<CompiledGraph> {
        self.known(values).unwrap_or_else(|| {
            let graph = self.general.plan().holding(values)?;
            let found = self.resizer.without_compiling(&graph, self.general.device(), Plan::has_tiles);
            let compiled = found.map(|(plan, code)| self.general.with_plan(plan, code));
            self.remember(values, compiled.clone());
            compiled
        })
    }

    fn remember(&self, values: &Values, compiled: Option<CompiledGraph>) {
        let mut known = self.known.lock();
        known.push_front((self.key(values), compiled));
        known.truncate(REMEMBERED);
    }

    fn of(&self, values: &Values) -> impl Iterator<Item = i128> {
        self.lengths.iter().map(|&id| values[id].to_f64() as i128)
    }

    fn with(&self, values: &Values, lengths: impl Iterator<Item = i128>) -> Values {
        let mut values = values.clone();
        self.lengths.iter().zip(lengths).for_each(|(&id, length)| values[id] = Number::Int(length));
        values
    }

    /// Greater lengths than these, that are about the greatest which fit.
    fn longest(&self, values: &Values) -> Option<Values> {
        let grown = |values: &Values| {
            let longer = self.with(values, self.of(values).map(|length| GROWTH * length.max(1)));
            let fits = self.of(&longer).all(|length| length <= u32::MAX.into());
            (fits && self.general.plan().holding(&longer).is_some()).then_some(longer)
        };
        std::iter::successors(grown(values).filter(|_| !self.lengths.is_empty()), grown).last()
    }
}
