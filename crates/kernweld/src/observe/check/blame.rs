//! Finds the first node and the pass behind a wrong result, by running less of the graph and with fewer passes.

use kernweld_compiler::Arena;
use kernweld_compiler::graph::{BufferId, Formula, Launch, Loop, Node, NodeKind, ParamId, iteration_of};

use super::compare::{Distance, Position, distance, distance_of_structs};
use super::{Contents, DEFAULT_TOLERANCE};
use crate::{CompileOptions, Difference, Graph, Number, Pass, Result, Role};

/// How many more runs have to give the same wrong result before a pass is blamed for it.
const REPEATS: u32 = 3;

/// How many perturbed runs of the reference may be tried, to find out what rounding does to a buffer.
const PERTURBATIONS: u32 = 6;
/// How many times further than one of those a device may be.
const ROUNDING_MARGIN: f64 = 4.0;

/// One device against the reference.
pub(super) struct Trial<'a> {
    pub graph: &'a Graph,
    pub options: &'a CompileOptions,
    pub values: &'a Arena<ParamId, Number>,
    pub tolerance: f64,
    /// Then any pass may change the result, and be right.
    pub has_race: bool,
    pub expect: &'a dyn Fn(&Graph) -> Result<Contents>,
    /// The reference's results, with each rounding changed in the numbered way.
    pub perturbed: &'a dyn Fn(&Graph, u32) -> Result<Contents>,
    pub run: &'a dyn Fn(&Graph, &CompileOptions) -> Result<Contents>,
}

/// A buffer, its first wrong element, and what that should be and is.
type Mismatch = (BufferId, Position, [Number; 2]);

/// How two sets of results compare.
pub(super) struct Verdict {
    /// The largest relative error in a buffer of floats.
    pub error: Option<f64>,
    /// The buffers that are past the tolerance only by what rounding does to them.
    pub within_rounding: Vec<BufferId>,
    mismatch: Option<Mismatch>,
}

/// The node after which results first differ, and the iteration of each loop around it.
struct Culprit {
    node: Node,
    iterations: Vec<u32>,
    mismatch: Mismatch,
}

impl Trial<'_> {
    pub fn compare(&self, expected: &Contents) -> Result<(Verdict, Option<Difference>)> {
        let results = (self.run)(self.graph, self.options)?;
        let verdict = self.measure(self.graph, expected, &results);
        let Some(at_the_end) = verdict.mismatch.clone() else { return Ok((verdict, None)) };
        let repeats =
            |found: Contents| found.keys().all(|buffer| self.distance(*buffer, &results, &found).parts.is_empty());
        let is_steady = (0..REPEATS).all(|_| (self.run)(self.graph, self.options).is_ok_and(repeats));
        let cures = |pass: &Pass| {
            let disabled = [&self.options.disabled[..], &[*pass]].concat();
            (self.run)(self.graph, &CompileOptions { disabled, ..self.options.clone() })
                .is_ok_and(|found| self.measure(self.graph, expected, &found).mismatch.is_none())
        };
        // A temporary that is made visible shows a fault sooner, but may keep the optimizer from making it.
        let culprit = [true, false].into_iter().find_map(|shows_temporaries| self.first_node(shows_temporaries));
        let (buffer, place, [expected, found]) =
            culprit.as_ref().map_or(at_the_end, |culprit| culprit.mismatch.clone());
        // Results that vary from run to run can lead the search past the node that they start in.
        let follows_atomics = match culprit.as_ref().map(|culprit| &culprit.node.kind) {
            _ if !is_steady => self.graph.inner.launches().into_iter().any(|(_, launch)| sees_order(launch)),
            Some(NodeKind::Launch(launch)) => sees_order(launch),
            _ => false,
        };
        let mut suspects = Pass::all().filter(|_| is_steady && !follows_atomics && !self.has_race);
        let (node, loop_passes) = culprit.map(|culprit| (culprit.node.name, culprit.iterations)).unzip();
        let difference = Difference {
            node,
            loop_passes: loop_passes.unwrap_or_default(),
            buffer: self.graph.inner.buffers[buffer].name.clone(),
            element: place.element,
            member: place.member,
            expected: expected.to_string(),
            found: found.to_string(),
            pass: suspects.find(cures).map(|pass| pass.to_string()),
            follows_atomics,
        };
        Ok((verdict, Some(difference)))
    }

    fn distance(&self, buffer: BufferId, expected: &Contents, found: &Contents) -> Distance {
        let (expected, found) = (&expected[&buffer], &found[&buffer]);
        match self.graph.inner.struct_of(buffer) {
            Some(item) => distance_of_structs(item, expected, found, self.tolerance),
            None => distance(self.graph.inner.buffers[buffer].element, expected, found, self.tolerance),
        }
    }

    /// `graph` is what both are results of.
    ///
    /// A sum that cancels leaves only its rounding errors, which differ between right devices by as much as the result
    /// itself. So before a buffer counts as wrong, the reference runs again with its roundings perturbed.
    fn measure(&self, graph: &Graph, expected: &Contents, found: &Contents) -> Verdict {
        let mut apart: Vec<_> =
            expected.keys().map(|&buffer| (buffer, self.distance(buffer, expected, found))).collect();
        let error = apart.iter().filter_map(|(_, distance)| distance.relative).reduce(f64::max);
        apart.retain(|(_, distance)| !distance.parts.is_empty());
        let margin = ROUNDING_MARGIN * (self.tolerance / DEFAULT_TOLERANCE).min(1.0);
        for way in (0..PERTURBATIONS).filter(|_| margin > 0.0) {
            let is_open = apart.iter().any(|(_, distance)| !distance.parts.is_empty());
            let Some(Ok(perturbed)) = is_open.then(|| (self.perturbed)(graph, way)) else { break };
            for (buffer, distance) in &mut apart {
                distance.excuse(&self.distance(*buffer, expected, &perturbed), margin);
            }
        }
        let mismatch = apart
            .iter()
            .find_map(|(buffer, distance)| distance.first().map(|(place, values)| (*buffer, place, values)));
        let excused = apart.iter().filter(|(_, distance)| distance.parts.is_empty());
        Verdict { error, within_rounding: excused.map(|(buffer, _)| *buffer).collect(), mismatch }
    }

    /// Of the graph with only these nodes.
    fn mismatch_after(&self, nodes: Vec<Node>, shows_temporaries: bool) -> Option<Mismatch> {
        let mut graph = self.graph.clone();
        graph.edit().nodes = nodes;
        let buffers = graph.edit().buffers.items_mut().iter_mut();
        buffers
            .filter(|buffer| shows_temporaries && buffer.role == Role::Temp)
            .for_each(|buffer| buffer.role = Role::Output);
        self.measure(&graph, &(self.expect)(&graph).ok()?, &(self.run)(&graph, self.options).ok()?).mismatch
    }

    fn first_node(&self, shows_temporaries: bool) -> Option<Culprit> {
        let (mut done, mut nodes, mut iterations) = (Vec::new(), self.graph.inner.nodes.clone(), Vec::new());
        loop {
            let after = |more: &[Node]| self.mismatch_after([&done, more].concat(), shows_temporaries);
            let (count, mismatch) = least(nodes.len() as u32, |count| after(&nodes[..count as usize]))?;
            let (before, node) = (&nodes[..count as usize - 1], &nodes[count as usize - 1]);
            let with = |kind| [before, &[Node { kind, ..node.clone() }]].concat();
            let on_host = |formula: &Formula| formula.evaluate(self.values).ok().filter(|_| !formula.needs_device());
            // Each arm gives the nodes that have run rightly, and those among which to go on looking.
            let (right, suspects) = match &node.kind {
                NodeKind::Loop(repeat) if let Some(most) = on_host(&repeat.count) => {
                    let cut = |count| with(NodeKind::Loop(Loop { count: Formula::number(count), ..repeat.clone() }));
                    let iteration = least(most.to_f64() as u32, |count| after(&cut(count)))?.0 - 1;
                    iterations.push(iteration);
                    let body = repeat.counter.map(|counter| iteration_of(&repeat.body, counter, iteration));
                    (cut(iteration), body.unwrap_or_else(|| Ok(repeat.body.clone())).ok()?)
                }
                NodeKind::Branch(branch) if let Some(truth) = on_host(&branch.condition) => {
                    (before.to_vec(), if truth.to_f64() != 0.0 { &branch.then } else { &branch.otherwise }.clone())
                }
                NodeKind::Call(call) => {
                    // With its body outside it, the call still has to zero its buffers.
                    let zero = |to| Node {
                        kind: NodeKind::Fill { to, value: 0.into() },
                        name: node.name.clone(),
                        span: node.span,
                    };
                    let buffers = call
                        .temporaries
                        .iter()
                        .map(|&buffer| self.graph.inner.whole(buffer))
                        .chain(call.outputs.clone());
                    (before.iter().cloned().chain(buffers.map(zero)).collect(), call.body.clone())
                }
                NodeKind::Setup(body) => (before.to_vec(), body.clone()),
                _ => return Some(Culprit { node: node.clone(), iterations, mismatch }),
            };
            done.extend(right);
            nodes = suspects;
        }
    }
}

fn sees_order(launch: &Launch) -> bool {
    launch.function.kernel.sees_order_of_atomics()
}

/// The least count from 1 to `most` that finds something, if larger ones do too. Small counts are quick to try.
fn least<T>(most: u32, find: impl Fn(u32) -> Option<T>) -> Option<(u32, T)> {
    let (mut below, mut count) = (0, most.min(1));
    let mut found = loop {
        match (count > below).then(|| find(count))? {
            Some(found) => break found,
            None => (below, count) = (count, count.saturating_mul(2).min(most)),
        }
    };
    while count - below > 1 {
        let middle = below.midpoint(count);
        match find(middle) {
            Some(sooner) => (count, found) = (middle, sooner),
            None => below = middle,
        }
    }
    Some((count, found))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::program::Start;
    use crate::{Check, Comparison, Device, Wgsl};

    /// `late` is wrong in element 5 from the iteration that `from` gives.
    fn graph(from: u32) -> Graph {
        let wgsl = Wgsl::new(
            "k.wgsl",
            format!(
            "var<storage, read_write> x: array<u32>; var<storage, read_write> y: array<u32>; var<uniform> turn: u32;
            @compute @workgroup_size(8) fn early(@builtin(global_invocation_id) id: vec3u) {{ y[id.x] += x[id.x] + 1; }}
            @compute @workgroup_size(8) fn late(@builtin(global_invocation_id) id: vec3u) {{
                x[id.x] = turn + u32(id.x == 5 && turn >= {from});
            }}"),
        );
        let mut graph = Graph::new("planted");
        let (x, _) = (graph.temp::<u32>(8), graph.output::<u32>("y", 8));
        graph.launch(8, wgsl.entry("early").arg("x", x));
        graph.repeat(20, |graph, turn| {
            graph.launch(8, wgsl.entry("early").arg("x", x));
            graph.launch(8, wgsl.entry("late").arg("x", x).arg("turn", turn));
        });
        graph
    }

    #[test]
    fn a_planted_fault_is_traced_to_its_node_element_and_pass() {
        let (device, right, wrong) = (Device::open("reference").unwrap(), graph(99), graph(11));
        let start = Start { values: Arena::default(), is_first_run: false, contents: Contents::new(), timeout: None };
        let faulty = wrong.inner.launches()[2].1.function.clone();
        fn plant(nodes: &mut [Node], faulty: &std::sync::Arc<kernweld_compiler::graph::Function>) {
            nodes.iter_mut().for_each(|node| match &mut node.kind {
                NodeKind::Launch(launch) if node.name == "late" => launch.function = faulty.clone(),
                NodeKind::Loop(repeat) => plant(&mut repeat.body, faulty),
                _ => {}
            });
        }
        let expect = |graph: &Graph| start.results(graph, &device, &CompileOptions::default(), 1);
        let run = |graph: &Graph, options: &CompileOptions| {
            let mut graph = graph.clone();
            if !options.disabled.contains(&"reader".parse()?) {
                plant(&mut graph.edit().nodes, &faulty);
            }
            expect(&graph)
        };
        let trial = Trial {
            has_race: false,
            graph: &right,
            options: &CompileOptions::default(),
            values: &start.values,
            tolerance: 0.0,
            expect: &expect,
            perturbed: &|graph, _| expect(graph),
            run: &run,
        };
        let found = trial.compare(&expect(&right).unwrap()).unwrap().1.unwrap();
        assert_eq!((found.node.as_deref(), &found.loop_passes[..], found.element), (Some("late"), &[11][..], 5));
        assert_eq!((&*found.expected, &*found.found, found.pass.as_deref()), ("11", "12", Some("reader")));
        assert!(!found.follows_atomics);

        let pass = |trial: Trial<'_>| trial.compare(&expect(&right).unwrap()).unwrap().1.unwrap().pass;
        assert_eq!(pass(Trial { has_race: true, ..trial }), None);
        let is_first = std::cell::Cell::new(true);
        let once =
            |graph: &Graph, options: &CompileOptions| if is_first.take() { run(graph, options) } else { expect(graph) };
        assert_eq!(pass(Trial { run: &once, ..trial }), None);
    }

    #[test]
    fn rounding_is_told_from_a_fault_in_a_sum_that_cancels() {
        // The device's sum has another order, and the faulty device also drops a term.
        let graph = |index: &str, terms: u32| {
            let text = format!(
                "var<storage, read_write> rest: f32;
                @compute @workgroup_size(1) fn cancel() {{
                    for (var k = 0u; k < {terms}u; k++) {{ let i = {index}; rest += sqrt(f32(i % 500u)) * (f32(i / 500u) - 0.5); }}
                }}"
            );
            let mut graph = Graph::new("cancel");
            graph.output::<f32>("rest", 1);
            graph.launch(1, Wgsl::new("k.wgsl", text).entry("cancel"));
            graph
        };
        let (device, options) = (Device::open("reference").unwrap(), &CompileOptions::default());
        let start = Start { values: Arena::default(), is_first_run: false, contents: Contents::new(), timeout: None };
        let results = |graph: &Graph, perturbation| {
            start.results(graph, &device, &CompileOptions { perturbation, ..options.clone() }, 1)
        };
        let compare = |on_device: Graph, tolerance| {
            let (graph, expect) = (&graph("k", 1000), &|graph: &Graph| results(graph, None));
            let (perturbed, run) =
                (&|graph: &Graph, way| results(graph, Some(way)), &|_: &Graph, _: &CompileOptions| expect(&on_device));
            let trial =
                Trial { graph, options, values: &start.values, tolerance, has_race: false, expect, perturbed, run };
            let (verdict, difference) = trial.compare(&expect(graph).unwrap()).unwrap();
            (verdict.within_rounding.len(), difference.is_some())
        };
        assert_eq!(compare(graph("k * 7u % 1000u", 1000), 1e-4), (1, false));
        assert_eq!(compare(graph("k * 7u % 1000u", 999), 1e-4), (0, true));
        assert_eq!(compare(graph("k * 7u % 1000u", 1000), 0.0), (0, true));
    }

    /// The device hands out its tickets in the other order.
    #[test]
    fn the_order_of_atomics_is_no_fault() {
        let graph = |thread: &str| {
            let text = format!(
                "var<storage, read_write> y: array<u32>; var<workgroup> count: atomic<u32>;
                @compute @workgroup_size(8) fn append(@builtin(local_invocation_index) l: u32) {{
                    y[atomicAdd(&count, 1)] = {thread};
                }}"
            );
            let mut graph = Graph::new("tickets");
            graph.output::<u32>("y", 8);
            graph.launch(8, Wgsl::new("k.wgsl", text).entry("append"));
            graph
        };
        let (device, options) = (Device::open("reference").unwrap(), CompileOptions::default());
        let start = Start { values: Arena::default(), is_first_run: false, contents: Contents::new(), timeout: None };
        let expect = |graph: &Graph| start.results(graph, &device, &options, 1);
        let (graph, run) = (graph("l"), |_: &Graph, _: &CompileOptions| expect(&graph("7 - l")));
        let (options, values) = (&options, &start.values);
        let perturbed = &|graph: &Graph, _| expect(graph);
        let trial = Trial {
            graph: &graph,
            options,
            values,
            tolerance: 0.0,
            has_race: false,
            expect: &expect,
            perturbed,
            run: &run,
        };
        let found = trial.compare(&expect(&graph).unwrap()).unwrap().1.unwrap();
        assert_eq!((found.node.as_deref(), found.follows_atomics, &found.pass), (Some("append"), true, &None));

        let comparison = Comparison { difference: Some(found), ..Comparison::new(device.info().backend, "") };
        let check = Check { graph_name: String::new(), findings: Vec::new(), comparisons: vec![comparison] };
        assert!(check.passed() && !check.is_clean());
    }
}
