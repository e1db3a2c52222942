//! Folds a `transpose` into the products that read its result, if nothing else does:
//!
//! ```text
//! t = transpose x
//! c = a t            =>    c = a x, with transpose_b
//! ```
//!
//! A product's order of addition may follow its operands' layout. So this is part of expanding operations, and happens
//! whether or not the graph is optimized.

use std::collections::HashSet;

use kernweld_compiler::graph::{BufferId, Graph, Node, NodeKind, Operand, Operation, Role, View, walk};

/// A `transpose` whose result still is the transpose of its input.
#[derive(Clone)]
struct Transposed {
    input: Operand,
    output: View,
    /// The result's rows and columns.
    sides: [u64; 2],
}

pub(in crate::describe::ops) fn fold(graph: &mut Graph) {
    let results = walk(&graph.nodes).filter_map(transposed).map(|found| found.output.bounds.buffer);
    let mut buffers: HashSet<BufferId> = results.filter(|&buffer| graph.buffers[buffer].role == Role::Temp).collect();
    while !buffers.is_empty() {
        let mut nodes = graph.nodes.clone();
        fold_in(&mut nodes, Vec::new(), &buffers);
        let before = buffers.len();
        for node in walk(&nodes) {
            let loaded = node.kind.formulas().flat_map(|formula| formula.loads()).map(|slice| slice.buffer);
            node.kind
                .views()
                .iter()
                .map(|view| view.bounds.buffer)
                .chain(loaded)
                .for_each(|used| _ = buffers.remove(&used));
        }
        if buffers.len() == before {
            graph.nodes = nodes;
            return;
        }
    }
}

/// Removes each `transpose` into one of these buffers, and takes it into the products that it is sure to reach.
fn fold_in(nodes: &mut Vec<Node>, mut known: Vec<Transposed>, buffers: &HashSet<BufferId>) {
    nodes.retain_mut(|node| {
        if let NodeKind::Operation(operation) = &mut node.kind
            && let Operation::Matmul { a, b, transposed, .. } = &mut **operation
        {
            for (operand, flag) in [a, b].into_iter().zip(transposed) {
                if let Some(found) = known.iter().find(|found| found.is(operand)) {
                    (*operand, *flag) = (found.input.clone(), !*flag);
                }
            }
        }
        for written in walk(std::slice::from_ref(node)).flat_map(|inner| inner.kind.written()) {
            known.retain(|found| !written.may_overlap(&found.input.view) && !written.may_overlap(&found.output));
        }
        node.kind.blocks_mut().into_iter().for_each(|block| fold_in(block, known.clone(), buffers));
        let found = transposed(node).filter(|found| buffers.contains(&found.output.bounds.buffer));
        found.map(|found| known.push(found)).is_none()
    });
}

fn transposed(node: &Node) -> Option<Transposed> {
    let NodeKind::Operation(operation) = &node.kind else { return None };
    let (Operation::Transpose { input, .. }, Operation::Transpose { input: array, output }) =
        (&**operation, operation.with_arrays(node.span).ok()?)
    else {
        return None;
    };
    let [rows, columns] = array.matrix()?;
    let is_steady = node.kind.formulas().all(|formula| formula.loads().next().is_none());
    (is_steady && output.view.fixed().is_some() && input.view.bounds.buffer != output.view.bounds.buffer)
        .then(|| Transposed { input: input.clone(), output: output.view, sides: [columns, rows] })
}

impl Transposed {
    fn is(&self, Operand { view, element, .. }: &Operand) -> bool {
        let is_alike = [*element, view.element] == [self.input.element; 2] && view.shape().ends_with(&self.sides);
        is_alike && view.fixed() == self.output.fixed()
    }
}
