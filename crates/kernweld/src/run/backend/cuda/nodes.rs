//! The edges of a CUDA graph.

use cudarc::driver::sys;
use kernweld_compiler::plan::{Hazards, Touch};

use crate::Result;

/// One graph, or one loop's body.
pub(super) struct Nodes {
    pub graph: sys::CUgraph,
    pub added: Vec<sys::CUgraphNode>,
    /// Those that nothing depends on yet.
    is_last: Vec<bool>,
    /// For each, which of the 128 before it it follows. Bit 0 is the nearest.
    follows: Vec<u128>,
    hazards: Hazards,
}

impl Nodes {
    pub fn new(graph: sys::CUgraph) -> Nodes {
        Nodes { graph, added: Vec::new(), is_last: Vec::new(), follows: Vec::new(), hazards: Hazards::default() }
    }

    /// Adds what `add` makes, given the nodes that it must follow.
    pub fn add(
        &mut self,
        touches: &[Touch],
        add: impl FnOnce(sys::CUgraph, &[sys::CUgraphNode]) -> Result<sys::CUgraphNode>,
    ) -> Result<()> {
        let (mut earlier, mut follows) = (self.hazards.add(touches), 0_u128);
        earlier.iter().for_each(|&node| self.is_last[node] = false);
        // An edge that others imply would only hide that this is a plain chain.
        earlier.reverse();
        earlier.retain(|&node| {
            let moved = |bits: u128| bits.unbounded_shl((self.added.len() - 1 - node) as u32);
            let is_implied = follows & moved(1) != 0;
            follows |= moved(self.follows[node] << 1 | 1);
            !is_implied
        });
        self.follows.push(follows);
        let node = add(self.graph, &earlier.iter().map(|&node| self.added[node]).collect::<Vec<_>>())?;
        self.added.push(node);
        self.is_last.push(true);
        Ok(())
    }

    pub fn last(&self) -> Vec<sys::CUgraphNode> {
        self.added.iter().zip(&self.is_last).filter(|(_, is_last)| **is_last).map(|(node, _)| *node).collect()
    }
}
