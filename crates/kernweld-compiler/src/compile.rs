//! The whole pipeline, from graph to plan.
//!
//! `pipeline` has the order of the passes. Fusion is greedy, so [`compile`] may run it more than once, each time with
//! another kind of fusion first, and keeps the plan that the cost model likes best. `with_fallback` runs it again
//! without any pass that fails.

use std::borrow::Cow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

use rustc_hash::FxHashSet;

use crate::Id;
use crate::diagnostic::{Blame, Diagnostic, Result, Span};
use crate::flow::{Flow, Printer, for_each_task};
use crate::graph::Graph;
pub use crate::passes::desugar::desugar;
pub use crate::passes::gradient::differentiate;
use crate::passes::optimize::{self, Groups, Joiners, Memo, Producers, Removable};
pub use crate::passes::{Boundary, Choice, Log, Options, Pass, Recipe};
use crate::passes::{Context, EFFORT, Opening, cost, counters, legalize::legalize, lower::lower, task_count};
use crate::plan::{AllocationId, OriginKind, Plan, Schedule, Touch};
use crate::target::{Machine, Target};

/// One kind of fusion can open the way for another, so all of them are repeated, at most this many times.
const MAX_ROUNDS: usize = 4;
/// These sit out the first round, so that free kernels fuse with each other before one joins a kernel with workgroups.
const LATE: [Pass; 2] = [Pass::Epilogue, Pass::SameWorkgroup];

/// Another order of fusion has to be this many times faster than the usual one.
const UNUSUAL: f64 = 1.05;
/// A larger graph is fused only in the usual order.
const MAX_TASKS_TO_RETRY: usize = 200;

#[derive(Clone, Debug)]
pub struct Compiled {
    pub plan: Plan,
    pub log: Log,
}

/// Calls a job once for each number below a count, at the same time if it likes.
pub type Together = fn(usize, &(dyn Fn(usize) + Sync));

/// Compiles a graph that [`crate::graph::validate`] has accepted. A pass that fails is left out, with a warning.
pub fn compile(graph: &Graph, target: &Target, options: &Options, together: Together) -> Result<Compiled> {
    let attempt = |opening: Opening, picks: &[usize]| {
        let options = Options { picks: picks.to_vec(), ..options.clone() };
        with_fallback(graph, target, &options, |context| pipeline(context, opening))
    };
    if let Some(recipe) = &options.recipe {
        return attempt(recipe.opening, &[]);
    }
    let usual = attempt(Opening::Usual, &[])?;
    let others: Vec<_> = usual.log.openings.iter().map(|&opening| (opening, OnceLock::new())).collect();
    together(others.len(), &|number| _ = others[number].1.set(attempt(others[number].0, &[])));
    let others = others.into_iter().filter_map(|(opening, other)| Some((opening, other.into_inner()?.ok()?)));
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

type Transform<'a> = &'a dyn Fn(&mut Flow, &mut Context<'_>);

fn clean_up(flow: &mut Flow, context: &mut Context<'_>) {
    optimize::remove_dead_stores(flow, Removable::Anything, context);
}

/// Runs a fusion that may add second buffers, and then the passes that remove the copies from those.
fn with_second_buffers(pass: Pass, fuse: Transform<'_>, flow: &mut Flow, context: &mut Context<'_>) -> Result<()> {
    let buffers = flow.buffers.len();
    context.run(pass, flow, fuse)?;
    if flow.buffers.len() > buffers {
        context.run(Pass::Copies, flow, optimize::remove_copies)?;
        context.run(Pass::Alternate, flow, optimize::double_buffer)?;
    }
    Ok(())
}

fn tile(flow: &mut Flow, groups: Groups, context: &mut Context<'_>) -> Result<()> {
    context.effort = EFFORT;
    let before = task_count(flow);
    context.run(Pass::Tile, flow, optimize::tile_loops)?;
    with_second_buffers(Pass::Tile, &|flow, context| optimize::tile_chains(flow, groups, context), flow, context)?;
    if task_count(flow) != before {
        context.run(Pass::DeadStores, flow, clean_up)?;
    }
    Ok(())
}

fn pipeline(context: &mut Context<'_>, opening: Opening) -> Result<Plan> {
    let flow = &mut lower(context.graph, context)?;
    context.dump("after lowering", flow);
    flow.verify()?;
    let lowered = optimize::Lowered::of(flow);
    context.run(Pass::Zeroing, flow, |flow, _| optimize::store_padding(flow))?;
    context
        .run(Pass::Zeroing, flow, |flow, context| optimize::remove_dead_stores(flow, Removable::Zeroing, context))?;
    context.log.schedule = schedule_as_written(flow);
    // Pricing each launch as written would take longer than following a recipe does.
    let as_written = context.recipe().is_none().then(|| seconds_as_written(flow, context));

    context.run(Pass::DeadStores, flow, |flow, context| {
        optimize::remove_dead_stores(flow, Removable::KeepingSwaps, context)
    })?;
    if !context.graph.held.is_empty() {
        context.run(Pass::DeadStores, flow, optimize::cut_capacities)?;
    }
    context.run(Pass::Copies, flow, optimize::store_copied_borders)?;
    context.run(Pass::Versions, flow, optimize::split_versions)?;
    // These passes do nothing without a loop or a transfer, and walking a large graph for nothing is not cheap.
    if flow.items.iter().any(|item| item.as_task().is_none_or(|task| task.is_only(OriginKind::Transfer))) {
        context.run(Pass::Invariants, flow, optimize::hoist_invariants)?;
        context.run(Pass::Invariants, flow, optimize::expand_scalars)?;
        context.run(Pass::DeadStores, flow, optimize::peel_last_iterations)?;
        context.run(Pass::Copies, flow, optimize::remove_copies)?;
        context.run(Pass::Alternate, flow, optimize::double_buffer)?;
        context.run(Pass::DeadStores, flow, clean_up)?;
        context.run(Pass::Versions, flow, optimize::split_versions)?;
    }
    let unfused = task_count(flow);
    let is_small = unfused <= MAX_TASKS_TO_RETRY;
    let is_gpu = context.target.machine != Machine::Host;
    match opening {
        Opening::Usual => {
            if is_small && optimize::has_short_loops(&flow.items) {
                context.log.offer(Opening::TilesAlone);
            }
            let has_tiles = is_gpu || !context.runs(Pass::CostModel);
            if is_small && has_tiles && optimize::has_reductions_in_loops(&flow.items) {
                context.log.offer(Opening::Reductions);
            }
        }
        Opening::Reductions => {
            context.run(Pass::Tile, flow, optimize::bring_reductions_to_stencils)?;
            tile(flow, Groups::Stencils, context)?;
        }
        Opening::Recomputing => {
            let producers = Producers::AcrossReductions;
            if context.run(Pass::Reader, flow, |flow, context| optimize::inline_producers(flow, producers, context))? {
                context.run(Pass::DeadStores, flow, clean_up)?;
            }
        }
        Opening::TilesAlone => {
            context.run(Pass::Tile, flow, optimize::unroll_short_loops)?;
            tile(flow, Groups::Stencils, context)?;
        }
        Opening::Tiles => {
            let joiners = Joiners::BetweenReductions;
            if context
                .run(Pass::SameThread, flow, |flow, context| optimize::fuse_same_thread(flow, joiners, context))?
            {
                context.run(Pass::DeadStores, flow, clean_up)?;
            }
            tile(flow, Groups::All, context)?;
        }
    }
    for round in 0..MAX_ROUNDS {
        let before = task_count(flow);
        let joiners = if round == 0 { Joiners::Kernels } else { Joiners::All };
        let fusions: [(Pass, Transform<'_>); 6] = [
            (Pass::SameThread, &|flow, context| optimize::fuse_same_thread(flow, joiners, context)),
            (Pass::Reader, &|flow, context| optimize::inline_producers(flow, Producers::OfWorkgroupReaders, context)),
            (Pass::Visitor, &optimize::fuse_map_reduce),
            (Pass::Reader, &|flow, context| optimize::inline_producers(flow, Producers::All, context)),
            (Pass::Epilogue, &optimize::fuse_epilogues),
            (Pass::SameWorkgroup, &optimize::fuse_same_workgroup),
        ];
        for (pass, fuse) in fusions.into_iter().filter(|(pass, _)| round > 0 || !LATE.contains(pass)) {
            if context.run(pass, flow, fuse)? {
                context.run(Pass::DeadStores, flow, clean_up)?;
                let others = [
                    (Opening::Recomputing, is_small && pass == Pass::Visitor),
                    (Opening::TilesAlone, is_small && is_gpu && pass == Pass::Reader),
                    (Opening::Tiles, is_small && (pass == Pass::Visitor || is_gpu && pass == Pass::Reader)),
                ];
                for (other, _) in others.into_iter().filter(|&(_, is_worth_trying)| is_worth_trying) {
                    context.log.offer(other);
                }
            }
        }
        if task_count(flow) == before && round > 0 {
            break;
        }
    }
    context.run(Pass::SameWorkgroup, flow, optimize::keep_temporaries_in_workgroups)?;
    tile(flow, Groups::All, context)?;
    // Vertical fusion may have made a launch that no tile takes out of some that one would.
    if is_small && is_gpu && !context.memo.not_tiled.is_empty() && task_count(flow) < unfused {
        context.log.offer(Opening::TilesAlone);
    }
    if context.run(Pass::Replicate, flow, optimize::replicate_producers)? {
        context.run(Pass::DeadStores, flow, clean_up)?;
    }
    context.run(Pass::Copies, flow, optimize::store_zero_borders)?;
    context.run(Pass::Bands, flow, optimize::fuse_siblings)?;
    context.run(Pass::Bands, flow, optimize::fuse_by_bands)?;
    if counters::has_counter_values(&flow.items) {
        counters::store_counters(flow, context);
        context.dump("after storing counters", flow);
        context.run(Pass::SameThread, flow, |flow, context| optimize::fuse_same_thread(flow, Joiners::All, context))?;
    }
    context.run(Pass::Alternate, flow, optimize::double_buffer_counters)?;
    if context.options.optimize {
        optimize::explain_boundaries(flow, context);
        optimize::explain_copies(flow, context);
    }
    context.run(Pass::SideBySide, flow, optimize::fuse_horizontally)?;
    if let Some(lowered) = &lowered {
        context.run(Pass::DeadStores, flow, |flow, context| optimize::cut_to_live_lengths(flow, lowered, context))?;
    }

    let planned = cost::total_seconds(&flow.items, context.target, &flow.params);
    let as_written = as_written.unwrap_or_else(|| context.recipe().map_or(1.0, |recipe| recipe.gain) * planned);
    context.log.seconds = [as_written, planned];
    context.log.recipe.opening = opening;
    context.log.recipe.gain = if planned > 0.0 { as_written / planned } else { 1.0 };
    Ok(Plan { floats: context.options.floats, ..legalize(std::mem::take(flow), context)? })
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
            printer: Printer::default(),
            memo: Memo::default(),
            effort: EFFORT,
        };
        let outcome = catch_unwind(AssertUnwindSafe(|| pipeline(&mut context)))
            .unwrap_or_else(|_| Err(Diagnostic::bug(Span::NONE, "the compiler crashed")));
        let Context { mut log, running, printer, .. } = context;
        match (outcome, running) {
            (Ok(plan), _) => {
                log.warnings.extend(failures.iter().map(|failure| Diagnostic::bug(Span::NONE, failure)));
                return Ok(Compiled { plan, log: Log { failures, dump: printer.text, ..log } });
            }
            (Err(error), Some(pass)) if error.blame == Blame::Bug => {
                failures.push(format!("the graph runs without the pass `{pass}`, which failed: {}", error.message));
                options.disabled.push(pass);
            }
            (Err(error), _) => return Err(error),
        }
    }
}

fn seconds_as_written(flow: &Flow, context: &mut Context<'_>) -> f64 {
    let mut flow = Cow::Borrowed(flow);
    if counters::has_counter_values(&flow.items) {
        counters::store_counters(flow.to_mut(), context);
    }
    cost::total_seconds(&flow.items, context.target, &flow.params)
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flow::{Item, Sketch, Transfer};
    use crate::graph::{Buffer, Element, Node, NodeKind, Role, Slice};
    use crate::passes::transfers::Transfers;
    use crate::plan::{Launch, Origin, Step};
    use crate::target;

    /// Compiles a fill, with `fault` standing in for the pass that removes copies.
    fn compile_with(fault: fn(&mut Flow)) -> Compiled {
        let mut graph = Graph::default();
        let buffer =
            Buffer { name: "a".into(), element: Element::U32, shape: vec![9], role: Role::Output, span: Span::NONE };
        let to = graph.buffers.push(buffer);
        let input = Buffer { name: "x".into(), role: Role::Input, ..graph.buffers[to].clone() };
        graph.buffers.push(Buffer { name: "t".into(), role: Role::Temp, ..input.clone() });
        graph.buffers.push(input);
        graph.nodes.push(Node {
            name: "fill".into(),
            span: Span::NONE,
            kind: NodeKind::Fill { to: graph.whole(to), value: 1.into() },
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

    #[test]
    #[cfg(debug_assertions)]
    fn a_pass_that_breaks_a_rule_of_flows_is_left_out() {
        fn append(flow: &mut Flow, transfer: fn([Slice; 3]) -> Transfer) {
            let slices = [0, 1, 2].map(|buffer| Slice { buffer: Id::new(buffer), start: 0, len: 36 });
            let origin = Origin { name: "planted".into(), span: Span::NONE, kind: OriginKind::Transfer };
            let task = Transfers::new(target::HOST).task(transfer(slices), origin, flow);
            flow.items.extend(task.map(Item::Task));
        }
        let faults: [(fn(&mut Flow), _); 4] = [
            (|flow| append(flow, |[a, _, x]| Transfer::Copy { from: a, to: x }), "stores to the input `x`"),
            (|flow| flow.buffers.items_mut()[0].shape = vec![8], "to have 36 bytes, not 32"),
            (|flow| append(flow, |[a, t, _]| Transfer::Copy { from: t, to: a }), "`t`, which nothing has written"),
            (|flow| flow.items.clear(), "nothing writes part of the output `a`"),
        ];
        for (fault, cause) in faults {
            let failures = compile_with(fault).log.failures;
            assert!(matches!(&failures[..], [failure] if failure.contains(cause)), "{cause}: {failures:?}");
        }
    }

    #[test]
    fn a_plan_that_breaks_a_rule_is_refused() {
        let (plan, target) = (compile_with(|_| {}).plan, Target::new("test", Machine::Host, target::HOST));
        let buffer = |role| Buffer { name: "a".into(), element: Element::U32, shape: vec![9], role, span: Span::NONE };
        let buffers = [Role::Output, Role::Temp, Role::Input].map(buffer).into_iter().collect();
        let faults: [(fn(&mut Launch), _); 4] = [
            (|launch| launch.bindings[0] = Id::new(1), "stores to the input `x`"),
            (|launch| launch.touches.clear(), "does not list its access to `a`"),
            (|launch| launch.touches[0].bytes.end = 40, "outside `a`"),
            (|launch| launch.bindings.clear(), "does not have its kernel's bindings"),
        ];
        assert_eq!(plan.verify(&buffers, &target), Ok(()));
        for (fault, cause) in faults {
            let mut plan = plan.clone();
            let Step::Launch(launch) = &mut plan.steps[0] else { unreachable!() };
            fault(launch);
            let message = plan.verify(&buffers, &target).unwrap_err().message;
            assert!(message.contains(cause), "{cause}: {message}");
        }
    }
}
