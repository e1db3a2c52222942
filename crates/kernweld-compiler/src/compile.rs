//! The whole pipeline, from graph to plan.

use std::panic::{AssertUnwindSafe, catch_unwind};

use rustc_hash::FxHashSet;

use crate::Id;
use crate::diagnostic::{Blame, Diagnostic, Result, Span};
use crate::flow::{Flow, for_each_task};
use crate::graph::{BufferId, Graph};
use crate::ir::verify;
use crate::passes::optimize::{self, Joiners, Memo, Producers, Removable};
use crate::passes::{cost, legalize::legalize, lower::lower};
use crate::plan::{AllocationId, Origin, OriginKind, Plan, Schedule, Touch};
use crate::target::{Machine, Target};

/// One kind of fusion can open the way for another, so they take turns, at most this many times.
const MAX_ROUNDS: usize = 4;
/// The statements that fusion into readers may write for the cost model to look at, and that fusion by tile may for its
/// proofs. It bounds the time that a graph of thousands of different stencils takes.
const EFFORT: usize = 300_000;

/// How much faster than the usual order of fusion another has to be.
const UNUSUAL: f64 = 1.05;
/// A larger graph is fused only in the usual order.
const MAX_TASKS_TO_RETRY: usize = 200;

/// Declares [`Pass`] and its list together, so that none can be left out.
macro_rules! passes {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// A transformation that can be switched off alone.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Pass {
            $($(#[$doc])* $name,)*
        }

        impl Pass {
            /// Every pass.
            pub const ALL: &[Pass] = &[$(Pass::$name),*];
        }
    };
}

passes! {
    /// Gives a kernel that does not use its workgroups the plainest grid.
    Regrid,
    /// Drops the zeroing of memory that is overwritten before it is read.
    Zeroing,
    /// Gives each thread several elements, drops edge tests away from the edges, makes accesses 128 bits wide, and ends
    /// a tree reduction with shuffles.
    Coarsen,
    /// Removes the launches, stores and temporaries that nothing observes.
    DeadStores,
    /// Moves work that a loop does not change out of it.
    Invariants,
    /// Merges copies and fills of adjacent ranges, and forwards copies and swaps into their writers.
    Copies,
    /// Turns a copy back or a swap inside a loop into buffers that take turns.
    Alternate,
    /// Gives each version of a temporary a buffer of its own.
    Versions,
    /// Merges launches in which each thread uses only its own results.
    SameThread,
    /// Moves a launch into one that visits each of its elements exactly once.
    Visitor,
    /// Computes a launch's elements where they are loaded.
    Reader,
    /// Merges launches in which each workgroup uses only its own results, and keeps those in workgroup memory.
    SameWorkgroup,
    /// Takes tiles through a chain of stencils, or through several passes of a loop of them, in one launch.
    Tile,
    /// Takes bands of rows through a chain of stencils, or through several passes of a loop, in the CPU's cache.
    Bands,
    /// Lets small independent launches share one.
    SideBySide,
    /// Lets temporaries that are never live together share storage.
    ShareStorage,
    /// Refuses a fusion that would lose. Without it, each one that is possible is made.
    CostModel,
}

impl Pass {
    /// Whether it merges, moves or removes nodes. The others only compile each kernel well.
    fn changes_graph(self) -> bool {
        !matches!(self, Pass::Regrid | Pass::Zeroing | Pass::Coarsen)
    }
}

/// Its name in lower case, with hyphens.
impl std::fmt::Display for Pass {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let name = format!("{self:?}");
        let hyphenated = name.char_indices().flat_map(|(at, letter)| {
            (at > 0 && letter.is_uppercase()).then_some('-').into_iter().chain(letter.to_lowercase())
        });
        f.pad(&hyphenated.collect::<String>())
    }
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub optimize: bool,
    pub disabled: Vec<Pass>,
    /// Which way to take at each of [`Log::choices`]. Past its end, the first is taken.
    pub picks: Vec<usize>,
}

/// A decision that the cost model may get wrong, and that changes no result.
#[derive(Clone, Debug)]
pub struct Choice {
    pub subject: String,
    /// The cost model's comes first.
    pub ways: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Compiled {
    pub plan: Plan,
    pub log: Log,
}

/// What the passes have to tell.
#[derive(Clone, Debug, Default)]
pub struct Log {
    pub warnings: Vec<Diagnostic>,
    /// Why a pass was left out, if one failed.
    pub failures: Vec<String>,
    /// One line for each decision, in the user's names.
    pub decisions: Vec<String>,
    /// Those among them that keep a launch apart from one that it depends on.
    pub boundaries: Vec<Boundary>,
    /// In the order that they were met. One that is taken another way may change those after it.
    pub choices: Vec<Choice>,
    /// Copies and fills merged or removed, and temporaries that have no storage of their own.
    pub memory_optimizations: usize,
    /// Fusions that a limit of the device's cut short.
    pub splits: usize,
    /// Of the nodes as written.
    pub schedule: Schedule,
    /// The other orders of fusion that might do better.
    openings: Vec<Opening>,
    /// What a run takes by the cost model, as written and as planned.
    pub seconds: [f64; 2],
}

#[derive(Clone, Debug)]
pub struct Boundary {
    /// The last node of the later launch.
    pub node: Origin,
    pub decision: String,
    /// What would let the two fuse.
    pub cure: &'static str,
}

/// Compiles a graph that [`crate::graph::validate`] has accepted. A pass that fails is left out, with a warning.
pub fn compile(graph: &Graph, target: &Target, options: &Options) -> Result<Compiled> {
    let attempt = |opening: Opening, picks: &[usize]| {
        let options = Options { picks: picks.to_vec(), ..options.clone() };
        with_fallback(graph, target, &options, |context| pipeline(context, opening))
    };
    let usual = attempt(Opening::Usual, &[])?;
    let others = usual.log.openings.iter().filter_map(|&opening| Some((opening, attempt(opening, &[]).ok()?)));
    let mut ways: Vec<_> = others.filter(|(_, other)| other.log.seconds[1] != usual.log.seconds[1]).collect();
    ways.insert(0, (Opening::Usual, usual));
    let price = |(opening, compiled): &(Opening, Compiled)| {
        compiled.log.seconds[1] * if *opening == Opening::Usual { 1.0 } else { UNUSUAL }
    };
    ways.sort_by(|a, b| price(a).total_cmp(&price(b)));

    let labels = ways.iter().map(|(opening, _)| opening.description().to_owned()).collect();
    let (opening, mut compiled) =
        ways.swap_remove(options.picks.first().copied().filter(|&way| way < ways.len()).unwrap_or(0));
    if let [_, later @ ..] = &options.picks[..]
        && later.iter().any(|&way| way != 0)
    {
        compiled = attempt(opening, later)?;
    }
    compiled.log.choices.insert(0, Choice { subject: "the order of fusion".into(), ways: labels });
    Ok(compiled)
}

/// The fusion that goes first. Each one is greedy, and may spoil a better one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Opening {
    Usual,
    Recomputing,
    Tiles,
}

impl Opening {
    fn description(self) -> &'static str {
        match self {
            Opening::Usual => "the usual one",
            Opening::Recomputing => "first recompute what a reduction would keep in memory",
            Opening::Tiles => "tiles before recomputing",
        }
    }
}

type Transform<'a> = &'a dyn Fn(&mut Flow, &mut Context<'_>);

fn pipeline(context: &mut Context<'_>, opening: Opening) -> Result<Plan> {
    let flow = &mut lower(context.graph, context)?;
    context
        .run(Pass::Zeroing, flow, |flow, context| optimize::remove_dead_stores(flow, Removable::Zeroing, context))?;
    context.log.schedule = schedule_as_written(flow);
    context.log.seconds[0] = cost::total_seconds(&flow.items, context.target, &flow.params);

    let sweep_up =
        |flow: &mut Flow, context: &mut Context<'_>| optimize::remove_dead_stores(flow, Removable::Anything, context);
    context.run(Pass::DeadStores, flow, |flow, context| {
        optimize::remove_dead_stores(flow, Removable::KeepingSwaps, context)
    })?;
    context.run(Pass::Versions, flow, optimize::split_versions)?;
    // These start from a loop or a transfer, and walking a large graph for nothing is not cheap.
    if flow.items.iter().any(|item| item.as_task().is_none_or(|task| task.is_only(OriginKind::Transfer))) {
        context.run(Pass::Invariants, flow, optimize::hoist_invariants)?;
        context.run(Pass::Copies, flow, optimize::remove_copies)?;
        context.run(Pass::Alternate, flow, optimize::alternate_buffers)?;
        context.run(Pass::DeadStores, flow, sweep_up)?;
        context.run(Pass::Versions, flow, optimize::split_versions)?;
    }
    let is_small = task_count(flow) <= MAX_TASKS_TO_RETRY;
    let first: &[(Pass, Transform<'_>)] = match opening {
        Opening::Usual => &[],
        Opening::Recomputing => {
            &[(Pass::Reader, &|flow, context| optimize::fuse_into_readers(flow, Producers::AcrossReductions, context))]
        }
        Opening::Tiles => &[
            (Pass::SameThread, &|flow, context| optimize::fuse_same_thread(flow, Joiners::Kernels, context)),
            (Pass::Tile, &optimize::fuse_chains_by_tile),
        ],
    };
    for &(pass, fuse) in first {
        if context.run(pass, flow, fuse)? {
            context.run(Pass::DeadStores, flow, sweep_up)?;
        }
    }
    for round in 0..MAX_ROUNDS {
        let before = task_count(flow);
        let joiners = if round == 0 { Joiners::Kernels } else { Joiners::All };
        let fusions: [(Pass, Transform<'_>); 5] = [
            (Pass::SameThread, &|flow, context| optimize::fuse_same_thread(flow, joiners, context)),
            (Pass::Reader, &|flow, context| optimize::fuse_into_readers(flow, Producers::OfSeveralPasses, context)),
            (Pass::Visitor, &optimize::fuse_into_visitors),
            (Pass::Reader, &|flow, context| optimize::fuse_into_readers(flow, Producers::All, context)),
            (Pass::SameWorkgroup, &optimize::fuse_same_workgroup),
        ];
        for (pass, fuse) in fusions.into_iter().filter(|(pass, _)| round > 0 || *pass != Pass::SameWorkgroup) {
            if context.run(pass, flow, fuse)? {
                context.run(Pass::DeadStores, flow, sweep_up)?;
                let other = match pass {
                    Pass::Visitor => Some(Opening::Recomputing),
                    Pass::Reader if context.target.machine != Machine::Host => Some(Opening::Tiles),
                    _ => None,
                };
                let openings = &mut context.log.openings;
                openings.extend(other.filter(|other| is_small && !openings.contains(other)));
            }
        }
        if task_count(flow) == before && round > 0 {
            break;
        }
    }
    context.run(Pass::SameWorkgroup, flow, optimize::keep_temporaries_in_workgroups)?;
    context.run(Pass::Alternate, flow, optimize::alternate_counters)?;
    if context.options.optimize {
        optimize::explain_boundaries(flow, context);
    }
    context.effort = EFFORT;
    context.run(Pass::Tile, flow, optimize::fuse_passes_by_tile)?;
    context.run(Pass::Tile, flow, optimize::fuse_chains_by_tile)?;
    context.run(Pass::Bands, flow, optimize::fuse_by_bands)?;
    context.run(Pass::SideBySide, flow, optimize::fuse_side_by_side)?;

    context.log.seconds[1] = cost::total_seconds(&flow.items, context.target, &flow.params);
    legalize(std::mem::take(flow), context)
}

fn with_fallback(
    graph: &Graph,
    target: &Target,
    options: &Options,
    pipeline: impl Fn(&mut Context<'_>) -> Result<Plan>,
) -> Result<Compiled> {
    let (mut options, mut failures) = (options.clone(), Vec::<String>::new());
    loop {
        let mut context = Context {
            graph,
            target,
            options: &options,
            log: Log::default(),
            said: FxHashSet::default(),
            running: None,
            verified: FxHashSet::default(),
            memo: Memo::default(),
            effort: EFFORT,
        };
        let outcome = catch_unwind(AssertUnwindSafe(|| pipeline(&mut context)))
            .unwrap_or_else(|_| Err(Diagnostic::bug(Span::NONE, "the compiler crashed")));
        let Context { mut log, running, .. } = context;
        match (outcome, running) {
            (Ok(plan), _) => {
                log.warnings.extend(failures.iter().map(|failure| Diagnostic::bug(Span::NONE, failure)));
                return Ok(Compiled { plan, log: Log { failures, ..log } });
            }
            (Err(error), Some(pass)) if error.blame == Blame::Bug => {
                failures.push(format!("the graph runs without the pass `{pass}`, which failed: {}", error.message));
                options.disabled.push(pass);
            }
            (Err(error), _) => return Err(error),
        }
    }
}

fn task_count(flow: &Flow) -> usize {
    let mut count = 0;
    for_each_task(&flow.items, &mut |_| count += 1);
    count
}

fn schedule_as_written(flow: &Flow) -> Schedule {
    let mut nodes = Vec::new();
    for_each_task(&flow.items, &mut |task| {
        if task.is_only(OriginKind::Kernel) || task.is_only(OriginKind::Transfer) {
            nodes.push(Touch::of(task.uses(), |buffer| AllocationId::new(buffer.index())));
        }
    });
    Schedule::of(nodes.iter().map(Vec::as_slice))
}

/// What every pass is given.
pub(crate) struct Context<'a> {
    graph: &'a Graph,
    pub target: &'a Target,
    options: &'a Options,
    log: Log,
    /// A loop's body may be written out more than once, and a refusal met more than once.
    said: FxHashSet<String>,
    /// The pass to blame for a fault now.
    running: Option<Pass>,
    /// By address. At worst a new body at an old address goes unchecked until it is legalized.
    verified: FxHashSet<usize>,
    pub memo: Memo,
    /// What is left of [`EFFORT`].
    pub effort: usize,
}

/// What a decision adds to the counts in the [`Log`].
pub(crate) enum Tally {
    None,
    Memory(usize),
    Split,
}

impl Context<'_> {
    pub fn runs(&self, pass: Pass) -> bool {
        (self.options.optimize || !pass.changes_graph()) && !self.options.disabled.contains(&pass)
    }

    /// Runs a pass unless it is switched off, and verifies what it made. Returns whether fewer tasks are left.
    fn run(
        &mut self,
        pass: Pass,
        flow: &mut Flow,
        transform: impl FnOnce(&mut Flow, &mut Context<'_>),
    ) -> Result<bool> {
        if !self.runs(pass) {
            return Ok(false);
        }
        self.running = Some(pass);
        let before = task_count(flow);
        transform(flow, self);
        let mut outcome = Ok(());
        for_each_task(&flow.items, &mut |task| {
            if outcome.is_ok() && self.verified.insert(std::sync::Arc::as_ptr(&task.body).addr()) {
                outcome = verify(&task.body.kernel);
            }
        });
        outcome?;
        self.running = None;
        Ok(task_count(flow) < before)
    }

    pub fn decide(&mut self, tally: Tally, line: String) {
        match tally {
            Tally::None => {}
            Tally::Memory(count) => self.log.memory_optimizations += count,
            Tally::Split => self.log.splits += 1,
        }
        if self.said.insert(line.clone()) {
            self.log.decisions.push(line);
        }
    }

    /// The first of some ways, or the one that the options ask for.
    pub fn pick<T>(&mut self, subject: &str, mut ways: Vec<T>, label: impl Fn(&T) -> String) -> T {
        let picked = self.options.picks.get(self.log.choices.len()).copied().filter(|&way| way < ways.len());
        self.log.choices.push(Choice { subject: subject.to_owned(), ways: ways.iter().map(label).collect() });
        ways.swap_remove(picked.unwrap_or(0))
    }

    pub fn keep_apart(&mut self, tally: Tally, boundary: Boundary) {
        if !self.said.contains(&boundary.decision) {
            self.log.boundaries.push(boundary.clone());
        }
        self.decide(tally, boundary.decision);
    }

    /// Takes back what was said of the boundary before a node, once that is gone.
    pub fn forget_boundary(&mut self, node: &Origin) {
        for boundary in self.log.boundaries.extract_if(.., |boundary| boundary.node == *node) {
            self.log.decisions.retain(|decision| *decision != boundary.decision);
        }
    }

    pub fn warn(&mut self, warning: Diagnostic) {
        if !self.log.warnings.contains(&warning) {
            self.log.warnings.push(warning);
        }
    }

    /// `file:line`
    pub fn place(&self, span: Span) -> Option<String> {
        self.graph.sources.place(span)
    }

    /// Whether the user declared a buffer, or else the compiler added it.
    pub fn is_declared(&self, buffer: BufferId) -> bool {
        buffer.index() < self.graph.buffers.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flow::{Item, Sketch};
    use crate::graph::{Buffer, Element, Node, NodeKind, Number, Role, Slice};
    use crate::target;

    /// Compiles a fill, with `fault` standing in for the pass that removes copies.
    fn compile_with(fault: fn(&mut Flow)) -> Compiled {
        let mut graph = Graph::default();
        let buffer =
            Buffer { name: "a".into(), element: Element::U32, shape: vec![9], role: Role::Output, span: Span::NONE };
        let to = Slice { buffer: graph.buffers.push(buffer), start: 0, len: 36 };
        graph.nodes.push(Node {
            name: "fill".into(),
            span: Span::NONE,
            kind: NodeKind::Fill { to, value: Number::Int(1) },
        });
        let (target, options) =
            (Target::new("test", Machine::Host, target::HOST), Options { optimize: true, ..Options::default() });
        let pipeline = |context: &mut Context<'_>| {
            let mut flow = lower(context.graph, context)?;
            context.run(Pass::Copies, &mut flow, |flow, _| fault(flow))?;
            legalize(flow, context)
        };
        with_fallback(&graph, &target, &options, pipeline).unwrap()
    }

    #[test]
    fn a_pass_that_breaks_a_kernel_or_crashes_is_left_out() {
        let breaks = |flow: &mut Flow| {
            let Item::Task(task) = &mut flow.items[1] else { unreachable!() };
            let mut sketch = Sketch::clone(&task.body);
            sketch.kernel.body.push(sketch.kernel.body[0].clone());
            task.body = sketch.finish();
        };
        for (fault, cause) in [(breaks as fn(&mut Flow), "defined twice"), (|_| panic!("on purpose"), "crashed")] {
            let Compiled { plan, log } = compile_with(fault);
            assert_eq!((plan.launches().len(), log.warnings.len()), (2, 1));
            assert!(
                log.failures[0].contains("without the pass `copies`") && log.failures[0].contains(cause),
                "{:?}",
                log.failures
            );
        }
        assert!(compile_with(|_| {}).log.failures.is_empty());
    }
}
