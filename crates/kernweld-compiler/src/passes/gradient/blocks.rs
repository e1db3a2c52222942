//! Reverses a list of nodes. An adjoint reads the buffers as its node found them. So a buffer is saved just before it is
//! overwritten, if an earlier node's adjoint reads it, and that adjoint gets the copy.

use std::collections::BTreeMap;

use super::nodes::{named, rebind, written};
use super::{Buffers, Differentiation};
use crate::diagnostic::{Diagnostic, Result};
use crate::graph::{Branch, BufferId, Element, Node, NodeKind, Operator};

/// The forward nodes with what they have to keep, and the adjoints in the order in which they run.
pub type Sweeps = (Vec<Node>, Vec<Node>);

impl Differentiation<'_> {
    /// The adjoints read the graph's own buffers as the last of these nodes leaves them. `useful` steps back over the nodes.
    pub fn reverse(&mut self, nodes: &[Node], useful: &mut Buffers) -> Result<Sweeps> {
        let mut sweeps = Vec::new();
        for node in nodes.iter().rev() {
            sweeps.push(self.reverse_node(node, useful)?);
            self.step_back(std::slice::from_ref(node), useful)?;
        }
        let (mut forward, mut adjoints) = (Vec::new(), Vec::<Vec<Node>>::new());
        let mut readers: BTreeMap<BufferId, Vec<usize>> = BTreeMap::new();
        for (node, (own, adjoint)) in nodes.iter().zip(sweeps.into_iter().rev()) {
            let (read, position) = (named(&adjoint).into_iter().filter(|&buffer| !self.is_own(buffer)), adjoints.len());
            let (read, changed) = (Vec::from_iter(read), written(std::slice::from_ref(node)));
            adjoints.push(adjoint);
            // A loop or a branch has saved what it overwrites, so its adjoint reads what it leaves.
            let is_after = !node.kind.blocks().is_empty();
            let note = |readers: &mut BTreeMap<_, Vec<_>>| {
                read.iter().for_each(|&it| readers.entry(it).or_default().push(position))
            };
            if !is_after {
                note(&mut readers);
            }
            self.span = node.span;
            for (buffer, positions) in changed.into_iter().filter_map(|buffer| readers.remove_entry(&buffer)) {
                let (whole, saved) = (self.graph.whole(buffer), self.like("the saved", buffer, None));
                self.graph
                    .notes
                    .push(format!("saved {} for the gradient, since {} overwrites it", whole.name, node.name));
                forward.push(self.copy(&whole, &saved));
                for position in positions {
                    rebind(&mut adjoints[position], &|own| if own == buffer { saved.bounds.buffer } else { own });
                }
            }
            if is_after {
                note(&mut readers);
            }
            forward.extend(own);
        }
        Ok((forward, adjoints.into_iter().rev().flatten().collect()))
    }

    fn reverse_node(&mut self, node: &Node, useful: &Buffers) -> Result<Sweeps> {
        self.turn_to(node);
        let is_active = |buffer: &BufferId| useful.contains(buffer) && self.varied.contains_key(buffer);
        let backward = match &node.kind {
            _ if !written(std::slice::from_ref(node)).iter().any(is_active) => Vec::new(),
            NodeKind::Loop(repeat) => return self.reverse_loop(node, repeat, useful),
            NodeKind::Branch(branch) => return self.reverse_branch(node, branch, useful),
            NodeKind::Launch(launch) => self.reverse_launch(launch, useful)?,
            NodeKind::Copy { from, to } => self.reverse_copy(from, to, useful)?,
            NodeKind::Fill { to, value } => self.reverse_fill(to, value)?,
            NodeKind::Swap(a, b) => self.reverse_swap(a, b)?,
            NodeKind::Operation(operation) => self.reverse_operation(operation, useful)?,
            NodeKind::Barrier | NodeKind::Call(_) | NodeKind::Setup(_) | NodeKind::Gradient(_) => {
                return Err(Diagnostic::bug(node.span, "this node stores to nothing, or has been replaced"));
            }
        };
        Ok((vec![node.clone()], backward))
    }

    fn reverse_branch(&mut self, node: &Node, branch: &Branch, useful: &Buffers) -> Result<Sweeps> {
        let (then, then_back) = self.reverse(&branch.then, &mut useful.clone())?;
        let (otherwise, otherwise_back) = self.reverse(&branch.otherwise, &mut useful.clone())?;
        self.turn_to(node);
        let (mut forward, mut condition) = (Vec::new(), branch.condition.clone());
        if condition.loads().next().is_some() {
            let taken = self.temporary(&format!("the side of {}", node.name), Element::U32, &[1]);
            forward.push(self.node(NodeKind::Fill { to: taken.clone(), value: condition.with(Operator::Ne, 0) }));
            condition = taken.word(0);
        }
        let backward = self.node(NodeKind::Branch(Branch {
            condition: condition.clone(),
            then: then_back,
            otherwise: otherwise_back,
        }));
        forward.push(Node {
            name: node.name.clone(),
            span: node.span,
            kind: NodeKind::Branch(Branch { condition, then, otherwise }),
        });
        Ok((forward, vec![backward]))
    }
}
