//! Adding nodes.

use kernweld_compiler::diagnostic::{Result, Span};
use kernweld_compiler::graph::{Node, NodeKind};

use crate::{BufferRef, Data, Graph, Grid, Launch};

/// The node that was just added to a graph.
#[derive(Debug)]
pub struct NodeRef<'g> {
    graph: &'g mut Graph,
    /// False after a mistake.
    is_added: bool,
    /// How many arguments were bound by name before it.
    bound_by_name: usize,
}

impl NodeRef<'_> {
    /// Gives it the name that reports and errors use.
    pub fn name(self, name: &str) {
        let name = self.graph.scope.scopes.qualify(name);
        let Some(node) = self.graph.edit().nodes.last_mut().filter(|_| self.is_added) else { return };
        node.name.clone_from(&name);
        if node.kind.blocks().is_empty() {
            let bound = self.graph.scope_mut().bound_by_name.iter_mut().skip(self.bound_by_name);
            bound.for_each(|bound| bound.node.clone_from(&name));
        }
    }
}

impl Graph {
    /// Runs a kernel on a grid of threads: `n`, `[w, h]`, a [`Param`](crate::Param), or any other [`Grid`].
    #[track_caller]
    pub fn launch(&mut self, grid: impl Into<Grid>, kernel: impl Into<Launch>) -> NodeRef<'_> {
        let (grid, kernel) = (grid.into(), kernel.into());
        self.node(|graph, span| {
            let grid = grid.resolve(graph, span)?;
            kernel.bind(graph, grid, None, span).map(NodeKind::Launch)
        })
    }

    /// Copies between buffers or ranges of one length. They may overlap, as with `memmove`.
    #[track_caller]
    pub fn copy<T: Data>(&mut self, from: BufferRef<T>, to: BufferRef<T>) -> NodeRef<'_> {
        self.node(|graph, span| Ok(NodeKind::Copy { from: graph.view_for(from, span)?, to: graph.view_for(to, span)? }))
    }

    /// Exchanges the contents of two buffers or ranges of one length.
    #[track_caller]
    pub fn swap<T: Data>(&mut self, a: BufferRef<T>, b: BufferRef<T>) -> NodeRef<'_> {
        self.node(|graph, span| Ok(NodeKind::Swap(graph.view_for(a, span)?, graph.view_for(b, span)?)))
    }

    /// Nothing is fused or moved across this point.
    #[track_caller]
    pub fn barrier(&mut self) -> NodeRef<'_> {
        self.node(|_, _| Ok(NodeKind::Barrier))
    }

    #[track_caller]
    pub(crate) fn node(&mut self, make: impl FnOnce(&mut Graph, Span) -> Result<NodeKind>) -> NodeRef<'_> {
        self.named_node(|graph, span| Ok((make(graph, span)?, None)))
    }

    #[track_caller]
    pub(super) fn named_node(
        &mut self,
        make: impl FnOnce(&mut Graph, Span) -> Result<(NodeKind, Option<String>)>,
    ) -> NodeRef<'_> {
        let bound_by_name = self.scope.bound_by_name.len();
        let added =
            self.step(|graph, span| make(graph, span).map(|(kind, name)| graph.add_node(kind, name.as_deref(), span)));
        NodeRef { is_added: added.is_some(), graph: self, bound_by_name }
    }

    /// With no name, it gets one from what it does.
    pub(crate) fn add_node(&mut self, kind: NodeKind, name: Option<&str>, span: Span) {
        let name = self.scope.scopes.qualify(&name.map_or_else(|| name_for(&kind), str::to_owned));
        self.push_node(Node { name, span, kind });
    }

    pub(crate) fn push_node(&mut self, node: Node) {
        self.place_hoisted();
        self.edit().nodes.push(node);
    }

    /// Collects the nodes that `add` adds, for the body of another.
    pub(crate) fn nested<T>(&mut self, add: impl FnOnce(&mut Graph) -> T) -> (Vec<Node>, T) {
        let outer = std::mem::take(&mut self.edit().nodes);
        self.scope_mut().nesting += 1;
        let result = add(self);
        // `add` may have put another graph in this one's place.
        self.scope_mut().nesting = self.scope.nesting.saturating_sub(1);
        (std::mem::replace(&mut self.edit().nodes, outer), result)
    }
}

fn name_for(kind: &NodeKind) -> String {
    match kind {
        NodeKind::Launch(launch) => launch.function.name.clone(),
        NodeKind::Copy { from, to } => format!("copy {} to {}", from.short_name(), to.short_name()),
        NodeKind::Fill { to, .. } => format!("fill {}", to.short_name()),
        NodeKind::Swap(a, b) => format!("swap {} and {}", a.short_name(), b.short_name()),
        NodeKind::Barrier => "barrier".into(),
        NodeKind::Gradient(_) => "gradient".into(),
        NodeKind::Loop(_) => "loop".into(),
        NodeKind::Branch(_) => "branch".into(),
        NodeKind::Call(_) => "call".into(),
        NodeKind::Setup(_) => "set-up".into(),
        NodeKind::Operation(operation) => operation.name().into(),
    }
}
