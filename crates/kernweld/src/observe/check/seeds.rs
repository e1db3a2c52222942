//! Finds `random` operations that share a seed. Their numbers are then equal, or strongly correlated.

use std::collections::HashMap;

use kernweld_compiler::Arena;
use kernweld_compiler::graph::{Count, CounterId, Graph, Node, NodeKind, Operation, ParamId};
use kernweld_compiler::inspect::{Fault, Finding};

use crate::Number;

/// Of one loop, and of all loops together.
const MAX_PASSES: [u32; 2] = [256, 1 << 16];

/// Of a graph whose operations are not yet expanded, in the run that these values are for.
pub(super) fn reused(graph: &Graph, values: &Arena<ParamId, Number>) -> Vec<Finding> {
    let mut search = Search { values, counters: Vec::new(), passes: 0, seen: HashMap::new(), findings: Vec::new() };
    search.nodes(&graph.nodes);
    search.findings
}

struct Search<'a> {
    values: &'a Arena<ParamId, Number>,
    /// Those of the loops around this point.
    counters: Vec<(CounterId, u32)>,
    passes: u32,
    /// The first node that had each seed.
    seen: HashMap<i128, &'a Node>,
    findings: Vec<Finding>,
}

impl<'a> Search<'a> {
    fn nodes(&mut self, nodes: &'a [Node]) {
        for node in nodes {
            match &node.kind {
                NodeKind::Operation(operation) if let Operation::Random { seed, .. } = &**operation => {
                    let mut seed = seed.clone();
                    self.counters.iter().for_each(|&(counter, pass)| seed.fix_counter(counter, pass));
                    if let Ok(Number::Int(seed)) = seed.evaluate(|param| self.values[param]) {
                        self.draw(node, seed);
                    }
                }
                NodeKind::Loop(repeat) => {
                    for pass in 0..self.count(repeat.count).min(MAX_PASSES[0]) {
                        self.passes += 1;
                        let outer = self.counters.len();
                        self.counters.extend(repeat.counter.map(|counter| (counter, pass)));
                        self.nodes(&repeat.body);
                        self.counters.truncate(outer);
                        if self.passes > MAX_PASSES[1] {
                            break;
                        }
                    }
                }
                _ => {}
            }
        }
    }

    /// A count that only the device knows is taken to be 1.
    fn count(&self, count: Count) -> u32 {
        match count {
            Count::Fixed(count) => count,
            Count::Param(param) => self.values[param].to_f64() as u32,
            Count::Counter(counter) => self.counters.iter().find(|(id, _)| *id == counter).map_or(1, |(_, pass)| *pass),
            Count::Stored(_) => 1,
        }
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
