//! Full unrolling, of the loops whose counter has to be a number, or gains much from being one.
//!
//! ```text
//! repeat 2, with t                      repeat 1
//!     repeat t + 1          =>              step
//!         step                          repeat 2
//!                                           step
//! ```
//!
//! Only a loop with a fixed count and no `until` can be unrolled. It is, if its counter decides one of these:
//!
//! - the shape of an operand, where an operation needs that fixed;
//! - the count of an inner loop that has to be unrolled itself;
//! - in a short loop, the count of any inner loop: passes do more with a fixed count, and wgpu need not wait for it;
//! - in a small loop, which matrix a product takes, since cuBLAS needs each address before the run.

use crate::diagnostic::{Diagnostic, Result};
use crate::graph::{
    CounterId, Formula, Graph, Loop, MAX_NODES, Node, NodeKind, Operation, iteration_of, too_many_nodes, walk,
};

/// The most iterations of a short loop.
const SHORT: u32 = 32;
/// The most nodes that a small loop becomes.
const SMALL: usize = 4096;

pub(super) fn unroll(graph: &mut Graph) -> Result<()> {
    block(&mut graph.nodes, &mut 0)
}

/// `work` counts the iterations and nodes that unrolling has made.
fn block(nodes: &mut Vec<Node>, work: &mut usize) -> Result<()> {
    for mut node in std::mem::take(nodes) {
        let Some((repeat, counter, count)) =
            as_unrollable(&node).filter(|&(it, counter, count)| wants(it, counter, count))
        else {
            node.kind.blocks_mut().into_iter().try_for_each(|inner| block(inner, work))?;
            nodes.push(node);
            continue;
        };
        *work = work.saturating_add((count as usize).saturating_mul(1 + walk(&repeat.body).count()));
        if *work > 2 * MAX_NODES {
            return Err(too_many_nodes("with this loop unrolled, ", node.span));
        }
        for iteration in 0..count {
            let mut body = iteration_of(&repeat.body, counter, iteration).map_err(|(span, fault)| {
                Diagnostic::input(span, format!("when the counter is {iteration}, an expression here {fault}"))
            })?;
            block(&mut body, work)?;
            nodes.append(&mut body);
        }
    }
    Ok(())
}

fn as_unrollable(node: &Node) -> Option<(&Loop, CounterId, u32)> {
    let NodeKind::Loop(repeat @ Loop { until: None, .. }) = &node.kind else { return None };
    Some((repeat, repeat.counter?, repeat.count.fixed_integer()?.try_into().ok()?))
}

fn wants(repeat: &Loop, counter: CounterId, count: u32) -> bool {
    let is_small = || (count as usize).saturating_mul(walk(&repeat.body).count()) <= SMALL;
    needs_number(&repeat.body, counter)
        || count <= SHORT && counts_inner_loop(&repeat.body, counter)
        || picks_matrix(&repeat.body, counter) && is_small()
}

fn needs_number(body: &[Node], counter: CounterId) -> bool {
    walk(body).any(|node| match &node.kind {
        NodeKind::Operation(operation) => operation.lengths_to_fix().iter().any(|len| len.has_counter(counter)),
        NodeKind::Loop(Loop { count, until: None, counter: Some(inner), body }) => {
            count.has_counter(counter) && needs_number(body, *inner)
        }
        _ => false,
    })
}

/// Whether unrolling would give an inner loop a fixed count. A count that is just the counter gains nothing, since
/// drivers know it. Nor does one with a load or a long loop's counter, which would stay on the device.
fn counts_inner_loop(body: &[Node], counter: CounterId) -> bool {
    let short = walk(body).filter_map(as_unrollable).filter(|&(_, _, count)| count <= SHORT);
    let short: Vec<CounterId> = short.map(|(_, inner, _)| inner).chain([counter]).collect();
    let gains = |count: &Formula| {
        let becomes_fixed = count.counters().all(|used| short.contains(&used)) && count.loads().next().is_none();
        count.has_counter(counter) && count.leaf().is_none() && becomes_fixed
    };
    walk(body).any(|node| matches!(&node.kind, NodeKind::Loop(inner) if gains(&inner.count)))
}

fn picks_matrix(body: &[Node], counter: CounterId) -> bool {
    let is_product =
        |node: &&Node| matches!(&node.kind, NodeKind::Operation(it) if matches!(**it, Operation::Matmul { .. }));
    let mut matrices = walk(body).filter(is_product).flat_map(|node| node.kind.views());
    matrices.any(|view| !view.is_elastic() && view.formulas().any(|formula| formula.has_counter(counter)))
}
