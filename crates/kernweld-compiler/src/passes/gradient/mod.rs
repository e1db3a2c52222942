//! Reverse-mode differentiation, from graph to graph. A `gradient` node becomes the *adjoints* of the nodes above it, in
//! reverse order. They are ordinary nodes, so the optimizer fuses them like any other:
//!
//! ```text
//! t = f(x)                     t = f(x)
//! x = g(t)                     saved = x
//! loss = sum(x)         =>     x = g(t); loss = sum(x)
//! gradient of loss by x        dloss = 1; dx += dloss; dt += g'(t) dx; dx = 0; dx += f'(saved) dt
//! ```
//!
//! A buffer's adjoint is in its *shadow*, which is zero wherever the buffer is not useful. No adjoint stores to a buffer
//! of the forward nodes, so those keep their results.
//!
//! | files | do |
//! | --- | --- |
//! | `variables` | marks what the gradient is by, and refuses what would be lost |
//! | `activity` | finds the buffers that need shadows, and the nodes that have to run again |
//! | `blocks`, `loops` | reverse a list of nodes, a branch and a loop, and save what is overwritten |
//! | `launches`, `kernel/` | differentiate a launch |
//! | `transfers`, `operations`, `formulas` | have the rules for the other nodes |
//! | `nodes` | writes the small launches that those need |

mod activity;
mod blocks;
mod formulas;
mod kernel;
mod launches;
mod loops;
mod nodes;
mod operations;
mod transfers;
mod variables;

use std::collections::{BTreeMap, BTreeSet};

use crate::diagnostic::{Diagnostic, Result, Span};
use crate::graph::{BufferId, Call, Gradient, Graph, Node, NodeKind, ParamId, Variable, View, too_many_nodes, walk};
use crate::ir::Type;
use crate::passes::desugar;
use crate::target::Target;
use launches::Kernels;

type Buffers = BTreeSet<BufferId>;

/// Replaces each gradient node of a valid graph.
pub fn differentiate(graph: &mut Graph, target: &Target) -> Result<()> {
    if has_gradient(&graph.nodes) {
        let nodes = std::mem::take(&mut graph.nodes);
        graph.nodes = expand(nodes, &[], graph, target, &mut Kernels::default())?;
        desugar::tell_apart(graph);
    }
    Ok(())
}

fn has_gradient(nodes: &[Node]) -> bool {
    walk(nodes).any(|node| matches!(node.kind, NodeKind::Gradient(_)))
}

/// `earlier` has the nodes before the one that these are the body of.
fn expand(
    nodes: Vec<Node>,
    earlier: &[Node],
    graph: &mut Graph,
    target: &Target,
    kernels: &mut Kernels,
) -> Result<Vec<Node>> {
    let mut expanded: Vec<Node> = Vec::new();
    for mut node in nodes {
        for block in node.kind.blocks_mut().into_iter().filter(|block| has_gradient(block)) {
            *block = expand(std::mem::take(block), &[earlier, &expanded].concat(), graph, target, kernels)?;
        }
        let NodeKind::Gradient(gradient) = &node.kind else {
            expanded.push(node);
            continue;
        };
        let first = expanded.iter().take_while(|node| matches!(node.kind, NodeKind::Setup(_))).count();
        let above = without_calls(expanded.split_off(first), graph);
        let mut pass = Differentiation {
            first_own: graph.buffers.len(),
            graph,
            target,
            kernels,
            memory: gradient.memory,
            varied: BTreeMap::new(),
            shadows: BTreeMap::new(),
            params: BTreeMap::new(),
            name: node.name.clone(),
            span: node.span,
        };
        let earlier = [earlier, &expanded].concat();
        expanded.extend(
            pass.gradient(&earlier, &above, gradient).map_err(|error| error.label(node.span, "for this gradient"))?,
        );
        if walk(&expanded).count() > 10 * crate::graph::MAX_NODES {
            return Err(too_many_nodes("with its gradient, ", node.span));
        }
    }
    Ok(expanded)
}

/// Puts each call's body in its place, after the zeroing that the call implies.
fn without_calls(nodes: Vec<Node>, graph: &Graph) -> Vec<Node> {
    let mut inlined = Vec::new();
    for mut node in nodes {
        node.kind.blocks_mut().into_iter().for_each(|block| *block = without_calls(std::mem::take(block), graph));
        let NodeKind::Call(Call { temporaries, outputs, body }) = node.kind else {
            inlined.push(node);
            continue;
        };
        for to in temporaries.into_iter().map(|id| graph.whole(id)).chain(outputs) {
            let name = format!("zero {}", to.short_name());
            inlined.push(Node { name, span: node.span, kind: NodeKind::Fill { to, value: 0.into() } });
        }
        inlined.extend(body);
    }
    inlined
}

struct Differentiation<'a> {
    graph: &'a mut Graph,
    target: &'a Target,
    kernels: &'a mut Kernels,
    /// The bytes that one loop may keep.
    memory: Option<u64>,
    /// The buffers from this number on are the pass's own.
    first_own: usize,
    /// The buffers that depend on a variable, each with the types of its cells that do.
    varied: BTreeMap<BufferId, BTreeSet<Type>>,
    /// By their buffers, and the size of the cells that they are for.
    shadows: BTreeMap<(BufferId, u64), BufferId>,
    /// The params among the variables, each with a shadow of one cell.
    params: BTreeMap<ParamId, View>,
    /// For the nodes that are being added.
    name: String,
    span: Span,
}

impl Differentiation<'_> {
    fn gradient(&mut self, earlier: &[Node], above: &[Node], gradient: &Gradient) -> Result<Vec<Node>> {
        let (name, span) = (self.name.clone(), self.span);
        let outside = self.start_varied(earlier, gradient)?;
        self.find_varied(above)?;
        let mut useful: Buffers = gradient.of.iter().map(|(result, _)| result.bounds.buffer).collect();
        if !useful.iter().any(|result| self.varied.contains_key(result)) {
            self.graph.warnings.push(Diagnostic::input(
                span,
                "this gradient is zero, since nothing that it is by affects its result smoothly",
            ));
        }
        let (mut nodes, backward) = self.reverse(above, &mut useful)?;
        self.require_no_path_outside(earlier, &(&outside & &useful))?;
        self.require_variables_to_come_first(earlier, above, gradient)?;

        (self.name, self.span) = (name, span);
        let mut seeds = Vec::new();
        for (result, weights) in &gradient.of {
            let shadow = self.shadow(result, result.element.size())?;
            seeds.push(match weights {
                Some(weights) => self.add(weights, &shadow, None),
                None => self.fill(&shadow, 1),
            });
        }
        let mut results = Vec::new();
        for (variable, to) in &gradient.by {
            let shadow = match variable {
                Variable::Buffer(view) => self.shadow(view, view.element.size())?,
                Variable::Param(id) => self.params[id].clone(),
            };
            results.push(self.assign(&shadow, to));
        }
        // The gradient may be in a loop, so what temporaries hold at the start of a run will not do.
        let shadows = self.shadows.values().map(|&id| self.graph.whole(id)).chain(self.params.values().cloned());
        nodes.extend(shadows.map(|shadow| self.fill(&shadow, 0)));
        nodes.extend(seeds.into_iter().chain(backward).chain(results));
        Ok(nodes)
    }
}
