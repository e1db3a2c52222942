//! Passes from graph to graph, which run before validation and whether or not the graph is optimized.

mod names;
mod snapshot;
mod unroll;

use crate::diagnostic::Result;
use crate::graph::Graph;
pub(super) use names::tell_apart;

pub fn desugar(graph: &mut Graph) -> Result<()> {
    tell_apart(graph);
    unroll::unroll(graph)?;
    snapshot::snapshot_loads(graph);
    Ok(())
}
