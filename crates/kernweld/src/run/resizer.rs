//! Compiles a resizable graph for one size after another, and seldom calls the device's compiler.
//!
//! Each size gets a plan of its own, with that size as constants. Two things let it use the kernels of earlier plans: it
//! follows the [`Recipe`] of its *class* of sizes, and its kernels are replaced by [generic](GenericKernels) ones.

use std::collections::BTreeMap;
use std::sync::Arc;

use kernweld_compiler::compile::Recipe;
use kernweld_compiler::plan::{GenericKernels, Shapes};
use kernweld_compiler::target::Machine;
use parking_lot::Mutex;

use crate::run::driver::{Code, LoadedKernel};
use crate::stack::with_deep_stack;
use crate::{CompileOptions, Device, Graph, Plan, Result};

/// A recipe that is known is good enough if its plan takes this many times as long as the best, by the cost model.
const TOLERANCE: f64 = 1.1;
/// The most recipes that a class keeps, and the most of other classes that are tried for it.
const MAX_RECIPES: usize = 4;
/// The sizes that show which constants of a new kernel follow the sizes. One size in turn is multiplied by the first number
/// of eighths, and the others by the second. Each then moves by a multiple of the third. Steps of 4 keep rows as aligned as
/// they were, and plain doubling keeps powers of two.
const PROBES: [[usize; 3]; 12] = [
    [8, 8, 4],
    [16, 16, 0],
    [5, 5, 4],
    [8, 8, 2],
    [32, 8, 12],
    [32, 8, 20],
    [48, 4, 28],
    [48, 4, 8],
    [13, 9, 36],
    [11, 14, 44],
    [6, 16, 16],
    [20, 6, 52],
];

/// What the plans of one resizable graph share.
pub(crate) struct Resizer {
    /// The graph that was compiled first, whose handles the user has.
    pub first: Graph,
    options: CompileOptions,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// In the order that they were first needed.
    recipes: BTreeMap<Class, Vec<Arc<Recipe>>>,
    kernels: GenericKernels<LoadedKernel>,
}

/// Sizes that are best planned alike.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Class {
    /// The logarithm of the bytes in all buffers. Its base is smaller on the CPU, whose best plan changes more often.
    scale: u32,
    /// Whether all rows suit a GPU's wide accesses.
    is_aligned: bool,
}

struct Candidate {
    recipe: Arc<Recipe>,
    plan: Plan,
    shapes: Shapes,
}

impl Class {
    fn of(graph: &Graph, machine: Machine) -> Class {
        let buffers = graph.inner.buffers.items();
        let bytes = buffers.iter().fold(1_u64, |all, buffer| all.saturating_add(buffer.bytes()));
        let mut rows = buffers.iter().filter_map(|buffer| match buffer.shape[..] {
            [rows, _, ..] => buffer.bytes().checked_div(rows),
            _ => None,
        });
        let is_gpu = machine != Machine::Host;
        Class {
            scale: bytes.ilog(if is_gpu { 4 } else { 2 }),
            is_aligned: is_gpu && rows.all(|row| row.is_multiple_of(16)),
        }
    }
}

impl Known {
    /// `others` show which constants of a new kernel follow the sizes.
    fn load(&mut self, candidate: Candidate, others: &[Shapes], device: &Device) -> Result<(Plan, Arc<dyn Code>)> {
        let Candidate { mut plan, shapes, .. } = candidate;
        let inner = Arc::make_mut(&mut plan.inner);
        let mut loaded = with_deep_stack(|| Ok(self.kernels.substitute(inner, &shapes, others)))?;
        let code = device.compile_plan(&mut plan, &mut loaded)?;
        self.kernels.keep(&shapes, &loaded);
        Ok((plan, code))
    }
}

impl Resizer {
    pub fn new(first: &Graph, options: &CompileOptions) -> Resizer {
        Resizer { first: first.clone(), options: options.clone(), known: Mutex::default() }
    }

    pub fn compile(&self, graph: &Graph, device: &Device) -> Result<(Plan, Arc<dyn Code>)> {
        let (names, sizes): (Vec<&str>, Vec<usize>) = graph.resizable_sizes().unzip();
        // Sizes at which the graph is not valid are left out.
        let resized = |sizes: Vec<usize>| graph.resized(&Vec::from_iter(names.iter().copied().zip(sizes))).ok();
        self.compile_among(graph, device, probes(sizes).filter_map(resized))
    }

    /// `others` are the same graph at other sizes. They are planned only if there is a kernel to compile.
    pub fn compile_among(
        &self,
        graph: &Graph,
        device: &Device,
        others: impl Iterator<Item = Graph>,
    ) -> Result<(Plan, Arc<dyn Code>)> {
        let known = &mut *self.known.lock();
        let chosen = self.choose(graph, device, known)?;
        let planned = others.filter_map(|other| Some(self.follow(&chosen.recipe, &other, device).ok()?.shapes));
        let others = if known.kernels.covers(&chosen.shapes) { Vec::new() } else { planned.collect() };
        known.load(chosen, &others, device)
    }

    /// A plan by any recipe that is known, if it is wanted and all its kernels have been compiled.
    pub fn without_compiling(
        &self,
        graph: &Graph,
        device: &Device,
        is_wanted: impl Fn(&Plan) -> bool,
    ) -> Option<(Plan, Arc<dyn Code>)> {
        let known = &mut *self.known.lock();
        let mut candidates = known.recipes.values().flatten().filter_map(|it| self.follow(it, graph, device).ok());
        let found = candidates.find(|it| is_wanted(&it.plan) && known.kernels.covers(&it.shapes))?;
        drop(candidates);
        known.load(found, &[], device).ok()
    }

    fn follow(&self, recipe: &Arc<Recipe>, graph: &Graph, device: &Device) -> Result<Candidate> {
        let plan = Plan::resizable(graph, device.info(), &self.options, Some(Arc::clone(recipe)))?;
        let shapes = with_deep_stack(|| Ok(Shapes::of(&plan.inner, device.info().target.machine)))?;
        Ok(Candidate { recipe: Arc::clone(recipe), plan, shapes })
    }

    /// A plan that needs no new kernel, if there is a good one.
    fn choose(&self, graph: &Graph, device: &Device, Known { recipes, kernels }: &mut Known) -> Result<Candidate> {
        let (class, mut tried) = (Class::of(graph, device.info().target.machine), Vec::new());
        for recipe in recipes.get(&class).into_iter().flatten() {
            match self.follow(recipe, graph, device) {
                Ok(candidate) if kernels.covers(&candidate.shapes) => return Ok(candidate),
                other => tried.extend(other),
            }
        }

        let best = Plan::resizable(graph, device.info(), &self.options, None)?;
        let mut chosen = self.follow(&best.recipe, graph, device)?;
        if !kernels.covers(&chosen.shapes) {
            let mut others: Vec<_> = recipes.iter().filter(|(other, _)| **other != class).collect();
            others.sort_by_key(|(other, _)| (other.is_aligned != class.is_aligned, other.scale.abs_diff(class.scale)));
            let most = tried.len() + MAX_RECIPES;
            for recipe in others.into_iter().flat_map(|(_, recipes)| recipes) {
                if tried.len() < most && !tried.iter().any(|known| known.recipe.chooses_as(recipe)) {
                    tried.extend(self.follow(recipe, graph, device));
                }
            }
            // If a kernel has to be compiled, one of a known recipe is the more likely to serve later sizes.
            let good = tried.into_iter().filter(|candidate| candidate.plan.seconds <= TOLERANCE * best.seconds);
            chosen = good.min_by_key(|candidate| !kernels.covers(&candidate.shapes)).unwrap_or(chosen);
        }

        let of_class = recipes.entry(class).or_default();
        if !of_class.iter().any(|known| known.chooses_as(&chosen.recipe)) {
            of_class.truncate(MAX_RECIPES - 1);
            of_class.push(Arc::clone(&chosen.recipe));
        }
        Ok(chosen)
    }
}

/// Other sizes than these.
pub(super) fn probes(sizes: Vec<usize>) -> impl Iterator<Item = Vec<usize>> {
    let at = move |(turn, [one, others, step]): (usize, [usize; 3])| {
        let moved = |(position, &size): (usize, &usize)| {
            let scaled = size.checked_mul(if position == turn % sizes.len() { one } else { others })? / 8;
            let scaled = if step == 0 { scaled } else { scaled / 4 * 4 + size % 4 };
            scaled.checked_add(step * (2 * position + 1))
        };
        sizes.iter().enumerate().map(moved).collect()
    };
    PROBES.into_iter().enumerate().filter_map(at)
}
