//! Numbers the nodes that share a name, so that reports can tell them apart.
//!
//! ```text
//! launch blur              launch blur
//! launch blur      =>      launch blur#2
//! ```

use rustc_hash::FxHashMap;

use crate::diagnostic::{Sources, Span};
use crate::graph::{Graph, Node};

pub fn tell_apart(graph: &mut Graph) {
    rename(&mut graph.nodes, &graph.sources, &mut FxHashMap::default());
}

/// For one name, how many nodes have had it, and the number of the one at each place.
type Uses = (usize, FxHashMap<Span, usize>);

fn rename(nodes: &mut [Node], sources: &Sources, seen: &mut FxHashMap<String, Uses>) {
    for node in nodes {
        let (count, places) = seen.entry(node.name.clone()).or_default();
        // The copies that unrolling a graph file's loop made share one number. A line of Rust adds a new node each time
        // that it runs, so each gets its own.
        let number = match places.get(&node.span) {
            Some(&number) if sources.has_text(node.span) => number,
            _ => {
                *count += 1;
                places.insert(node.span, *count);
                *count
            }
        };
        if number > 1 {
            node.name = format!("{}#{number}", node.name);
        }
        node.kind.blocks_mut().into_iter().for_each(|block| rename(block, sources, seen));
    }
}
