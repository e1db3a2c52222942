//! What a gradient is by. Only the nodes above it in its list are differentiated, so a derivative that comes by another way
//! would be lost.

use super::nodes::written;
use super::{Buffers, Differentiation};
use crate::diagnostic::{Diagnostic, Result};
use crate::graph::{Gradient, Node, NodeKind, Role, Variable, View, walk};

fn buffers(gradient: &Gradient) -> impl Iterator<Item = &View> {
    gradient.by.iter().filter_map(|(variable, _)| if let Variable::Buffer(view) = variable { Some(view) } else { None })
}

impl Differentiation<'_> {
    /// Marks the variables as varied, and gives the other buffers that the earlier nodes make so.
    pub fn start_varied(&mut self, earlier: &[Node], gradient: &Gradient) -> Result<Buffers> {
        for (variable, to) in &gradient.by {
            if let Variable::Param(id) = *variable {
                let shadow =
                    self.temporary(&format!("the adjoint of {}", self.graph.params[id].name), to.element.wide(), &[1]);
                self.params.insert(id, shadow);
            }
        }
        let (setup, others) =
            earlier.split_at(earlier.iter().take_while(|node| matches!(node.kind, NodeKind::Setup(_))).count());
        // A state is a variable as the set-up leaves it.
        for (nodes, has_states) in [(setup, false), (others, true)] {
            for view in buffers(gradient)
                .filter(|view| has_states || self.graph.buffers[view.bounds.buffer].role == Role::Input)
            {
                self.varied.entry(view.bounds.buffer).or_default().insert(view.element.cell());
            }
            self.find_varied(nodes)?;
            self.varied.retain(|&buffer, _| has_states || self.graph.buffers[buffer].role == Role::State);
        }
        Ok(self
            .varied
            .keys()
            .copied()
            .filter(|&buffer| buffers(gradient).all(|view| view.bounds.buffer != buffer))
            .collect())
    }

    /// `found` has the buffers that the earlier nodes make varied, and that the result depends on.
    pub fn require_no_path_outside(&self, earlier: &[Node], found: &Buffers) -> Result<()> {
        let stores = walk(earlier).flat_map(|node| node.kind.written().into_iter().map(move |view| (node, view)));
        let Some((node, view)) = stores.filter(|(_, view)| found.contains(&view.bounds.buffer)).last() else {
            return Ok(());
        };
        let message = format!(
            "this computes `{}` from what a gradient is by, but that takes in only the nodes above it in its own list",
            view.short_name()
        );
        Err(Diagnostic::unsupported(node.span, message)
            .note("move this node there, or hold its result constant with `stop_gradient`"))
    }

    pub fn require_variables_to_come_first(&self, earlier: &[Node], above: &[Node], gradient: &Gradient) -> Result<()> {
        let made = &written(above) - &written(earlier);
        let starts_as_zero =
            |view: &&View| matches!(self.graph.buffers[view.bounds.buffer].role, Role::Temp | Role::Output);
        buffers(gradient).filter(starts_as_zero).find(|view| made.contains(&view.bounds.buffer)).map_or(
            Ok(()),
            |view| {
                let message = format!(
                    "a gradient is by what a buffer holds before the nodes above it, but those compute `{}`",
                    view.name
                );
                Err(Diagnostic::input(self.graph.buffers[view.bounds.buffer].span, message))
            },
        )
    }
}
