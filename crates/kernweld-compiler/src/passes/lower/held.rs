//! Takes the lengths that a graph [holds](Graph::held) for constants, so that its plan can have tiles and bands.
//!
//! ```text
//! y[j * w + i] = x[j * w + i] / f32(w)    w x h threads    =>    y[j * 64 + i] = x[j * 64 + i] / slot0    64 x 48 threads
//! ```
//!
//! The plan must give the bits of the one that holds for all lengths. So a kernel gets them only once its rounding is
//! settled, and only as integers. Other nodes compute no floats, and get them in their formulas.

use std::borrow::Cow;

use crate::Id;
use crate::flow::{Count, Extents, ParamTable, Sketch, Slot};
use crate::graph::{Graph, Node, NodeKind};
use crate::ir::{Op, StmtKind, walk_mut};
use crate::passes::simplify::simplify_keeping_loops;

pub(super) fn in_node<'a>(node: &'a Node, graph: &Graph) -> Cow<'a, Node> {
    if graph.held.is_empty() || matches!(node.kind, NodeKind::Launch(_)) {
        return Cow::Borrowed(node);
    }
    let mut node = node.clone();
    node.kind.edit_formulas(|formula| *formula = graph.with_held(formula));
    Cow::Owned(node)
}

pub(super) fn in_grid(grid: Extents, params: &ParamTable) -> Extents {
    if params.held.is_empty() {
        return grid;
    }
    let known = params.held_bits();
    grid.map(|extent| match extent {
        Count::Param(slot) if let Some(count) = known[slot] => Count::Fixed(count as u32),
        other => other,
    })
}

pub(super) fn in_kernel(sketch: &mut Sketch, params: &ParamTable) {
    if params.held.is_empty() {
        return;
    }
    let known = params.held_bits();
    walk_mut(&mut sketch.kernel.body, &mut |stmt| {
        if let StmtKind::Let(_, op) = &mut stmt.kind
            && let Op::Param(slot) = *op
            && params.ty(Slot::new(slot as usize)).is_integer()
        {
            *op = known[Slot::new(slot as usize)].map_or(*op, Op::Const);
        }
    });
    sketch.grid = in_grid(sketch.grid, params);
    simplify_keeping_loops(sketch, params);
}
