//! Copies what a node's formulas load, if the node also stores to it. A formula has the value that it had when its node
//! started, but each thread of each of the node's launches works it out anew.
//!
//! ```text
//! compact a[0..live[0]], count = live      =>      copy live[0] to old
//!                                                  compact a[0..old[0]], count = live
//! ```

use std::collections::BTreeSet;

use crate::Arena;
use crate::graph::{Buffer, BufferId, Graph, Node, NodeKind, Slice, View};

pub(super) fn snapshot_loads(graph: &mut Graph) {
    block(&mut graph.nodes, &mut graph.buffers);
}

fn block(nodes: &mut Vec<Node>, buffers: &mut Arena<BufferId, Buffer>) {
    for mut node in std::mem::take(nodes) {
        node.kind.blocks_mut().into_iter().for_each(|inner| block(inner, buffers));
        // A grid is worked out before its launch starts.
        let views = node.kind.views().into_iter().flat_map(View::formulas);
        let loads: BTreeSet<Slice> = views.chain(node.kind.values()).flat_map(|formula| formula.loads()).collect();
        let is_written = |node: &Node, slice| node.kind.written().iter().any(|view| view.footprint().overlaps(slice));
        for slice in loads.into_iter().filter(|&slice| is_written(&node, slice)).collect::<Vec<_>>() {
            let from = View::words(slice, &buffers[slice.buffer]);
            let copy = buffers.push(from.room_for_a_copy(node.span));
            let to = View::whole(copy, &buffers[copy]);
            node.kind.edit_formulas(|formula| formula.redirect(slice, to.bounds));
            nodes.push(Node {
                name: format!("counts of {}", node.name),
                span: node.span,
                kind: NodeKind::Copy { from, to },
            });
        }
        nodes.push(node);
    }
}
