//! Finds `random` operations that share a seed. Their numbers are then equal, or strongly correlated.

use std::collections::HashMap;

use kernweld_compiler::Arena;
use kernweld_compiler::graph::{CounterId, Formula, Graph, Leaf, Loop, Node, NodeKind, Operation, ParamId};
use kernweld_compiler::inspect::{Fault, Finding};

use crate::Number;

/// Of one loop, and of all loops together.
const MAX_ITERATIONS: [u32; 2] = [256, 1 << 16];

/// Of a graph whose operations are not yet expanded, in the run that these values are for.
pub(super) fn reused(graph: &Graph, values: &Arena<ParamId, Number>) -> Vec<Finding> {
    let mut search = Search { values, counters: Vec::new(), iterations: 0, seen: HashMap::new(), findings: Vec::new() };
    search.nodes(&graph.nodes);
    search.findings
}

struct Search<'a> {
    values: &'a Arena<ParamId, Number>,
    /// Those of the loops around this point.
    counters: Vec<(CounterId, u32)>,
    iterations: u32,
    /// The first node that had each seed.
    seen: HashMap<i128, &'a Node>,
    findings: Vec<Finding>,
}

impl<'a> Search<'a> {
    fn nodes(&mut self, nodes: &'a [Node]) {
        for node in nodes {
            match &node.kind {
                NodeKind::Operation(operation) if let Operation::Random { seed, .. } = &**operation => {
                    if let Some(Number::Int(seed)) = self.value(seed) {
                        self.draw(node, seed);
                    }
                }
                NodeKind::Loop(repeat) => self.repeat(repeat),
                // Where only the data decide, the first side stands for both.
                NodeKind::Branch(branch) => match self.value(&branch.condition) {
                    Some(truth) if truth.to_f64() == 0.0 => self.nodes(&branch.otherwise),
                    _ => self.nodes(&branch.then),
                },
                other => other.blocks().into_iter().for_each(|block| self.nodes(block)),
            }
        }
    }

    /// A count that only the data decide is taken to be 1.
    fn repeat(&mut self, repeat: &'a Loop) {
        let count = self.value(&repeat.count).map_or(1, |count| count.to_f64() as u32);
        for iteration in 0..count.min(MAX_ITERATIONS[0]) {
            self.iterations += 1;
            let outer = self.counters.len();
            self.counters.extend(repeat.counter.map(|counter| (counter, iteration)));
            self.nodes(&repeat.body);
            self.counters.truncate(outer);
            if self.iterations > MAX_ITERATIONS[1] {
                break;
            }
        }
    }

    /// Unless it loads from a buffer.
    fn value(&self, formula: &Formula) -> Option<Number> {
        let iteration =
            |leaf| self.counters.iter().find(|(id, _)| Leaf::Counter(*id) == leaf).map(|it| Formula::number(it.1));
        formula.substitute(iteration).and_then(|formula| formula.evaluate(self.values)).ok()
    }

    fn draw(&mut self, node: &'a Node, seed: i128) {
        let Some(first) = self.seen.get(&seed) else {
            self.seen.insert(seed, node);
            return;
        };
        if let Some(known) = self.findings.iter_mut().find(|known| known.places[0].0 == node.span) {
            known.count += 1;
            return;
        }
        let mut places = vec![(node.span, None, format!("this draws with the seed {seed}"))];
        let message = if first.span == node.span {
            format!("`{}` draws the same numbers several times: let its seed follow the loop's counter", node.name)
        } else {
            places.push((first.span, None, "and so did this".into()));
            format!(
                "`{}` reuses the seed {seed}, so its numbers repeat earlier ones or correlate with them: give each draw a \
                 seed of its own",
                node.name
            )
        };
        let (fault, node) = (Fault::ReusedSeed, node.name.clone());
        self.findings.push(Finding {
            fault,
            node,
            message,
            places,
            buffer: None,
            element: None,
            member: None,
            count: 1,
        });
    }
}
