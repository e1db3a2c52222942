//! Adding nodes.

use kernweld_compiler::diagnostic::{Result, Span};
use kernweld_compiler::graph::{CounterId, Loop, Node, NodeKind, Scalar, Slice};

use super::handles::{Counter, Stamp};
use crate::describe::resolve::Plain;
use crate::{BufferRef, Count, Data, Graph, Grid, Launch, NameKind, Number};

/// The node that was just added to a graph.
#[derive(Debug)]
pub struct NodeRef<'g> {
    graph: &'g mut Graph,
    /// How many nodes, and arguments bound by name, came before it.
    nodes: usize,
    bound_by_name: usize,
}

impl NodeRef<'_> {
    /// Gives it the name that reports and errors use.
    pub fn name(self, name: &str) {
        let nodes = self.graph.edit().nodes.get_mut(self.nodes..).unwrap_or_default();
        nodes.iter_mut().for_each(|node| node.name = name.into());
        if nodes.last().is_none_or(|node| matches!(node.kind, NodeKind::Loop(_))) {
            return;
        }
        let bound = self.graph.scope_mut().bound_by_name.iter_mut().skip(self.bound_by_name);
        bound.for_each(|bound| bound.node = name.into());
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
        self.node(|graph, span| Ok(NodeKind::Copy { from: graph.slice_of(from, span)?, to: graph.slice_of(to, span)? }))
    }

    /// Exchanges the contents of two buffers or ranges of one length.
    #[track_caller]
    pub fn swap<T: Data>(&mut self, a: BufferRef<T>, b: BufferRef<T>) -> NodeRef<'_> {
        self.node(|graph, span| Ok(NodeKind::Swap(graph.slice_of(a, span)?, graph.slice_of(b, span)?)))
    }

    /// Nothing is fused or moved across this point.
    #[track_caller]
    pub fn barrier(&mut self) -> NodeRef<'_> {
        self.node(|_, _| Ok(NodeKind::Barrier))
    }

    /// Runs the nodes that `body` adds `count` times. `body` is called once, and given the number of the pass.
    /// Nothing is cleared between passes.
    #[track_caller]
    pub fn repeat(&mut self, count: impl Into<Count>, body: impl FnOnce(&mut Graph, Counter)) -> NodeRef<'_> {
        self.repeat_with(count.into(), None, body)
    }

    /// As [`Graph::repeat`], but the loop also ends after the first pass that leaves element 0 of `done` non-zero.
    ///
    /// ```
    /// use kernweld::prelude::*;
    ///
    /// let mut graph = Graph::new("first power of 3 past 100");
    /// let (power, done) = (graph.output::<u32>("power", 1), graph.temp::<u32>(1));
    /// graph.fill(power, 1);
    /// graph.repeat_until(20, done, |graph, _| {
    ///     graph.map(power, power, expr!(|power| 3 * power));
    ///     graph.map(power, done, expr!(|power| u32::from(power > 100)));
    /// });
    ///
    /// let mut program = Device::open("reference")?.compile(&graph)?;
    /// program.run()?;
    /// assert_eq!(program.read(power)?, [243]);
    /// # Ok::<(), kernweld::Error>(())
    /// ```
    #[track_caller]
    pub fn repeat_until(
        &mut self,
        count: impl Into<Count>,
        done: BufferRef<u32>,
        body: impl FnOnce(&mut Graph, Counter),
    ) -> NodeRef<'_> {
        self.repeat_with(count.into(), Some(done), body)
    }

    #[track_caller]
    fn repeat_with(
        &mut self,
        count: Count,
        done: Option<BufferRef<u32>>,
        body: impl FnOnce(&mut Graph, Counter),
    ) -> NodeRef<'_> {
        self.node(|graph, span| {
            let head = count
                .resolve(graph, "the count of a loop", span)
                .and_then(|count| Ok((count, done.map(|done| graph.slice_of(done, span)).transpose()?)));
            // The body is called in any case, since the caller may count on what else it does.
            head.as_ref().err().cloned().into_iter().for_each(|error| graph.blame(error));
            let (counter, stamp) = graph.add_counter("pass");
            let (body, ()) = graph.nested(|graph| body(graph, Counter(stamp)));
            head.map(|(count, until)| {
                NodeKind::Loop(Loop { count, until, counter: Some(counter), is_setup: false, body })
            })
        })
    }

    #[track_caller]
    pub(crate) fn node(&mut self, make: impl FnOnce(&mut Graph, Span) -> Result<NodeKind>) -> NodeRef<'_> {
        self.nodes_from(|graph, span| make(graph, span).and_then(|kind| graph.add_node(kind, None, span)))
    }

    #[track_caller]
    pub(super) fn nodes_from(&mut self, add: impl FnOnce(&mut Graph, Span) -> Result<()>) -> NodeRef<'_> {
        let (nodes, bound_by_name) = (self.inner.nodes.len(), self.scope.bound_by_name.len());
        self.step(add);
        NodeRef { graph: self, nodes, bound_by_name }
    }

    /// With no name, it gets one from what it does.
    pub(crate) fn add_node(&mut self, kind: NodeKind, name: Option<&str>, span: Span) -> Result<()> {
        let name = name.map_or_else(|| self.name_for(&kind), str::to_owned);
        Plain { graph: self, name: &name, span }.add(kind)
    }

    pub(crate) fn add_fill(&mut self, to: Slice, value: Scalar, name: Option<&str>, span: Span) -> Result<()> {
        if let Scalar::Fixed(value) = value {
            return self.add_node(NodeKind::Fill { to, value }, name, span);
        }
        let name = name.map_or_else(|| self.name_for(&NodeKind::Fill { to, value: Number::Int(0) }), str::to_owned);
        let to = self.view(to, span)?;
        Plain { graph: self, name: &name, span }.fill(&to, value)
    }

    fn name_for(&self, kind: &NodeKind) -> String {
        let of = |slice: &Slice| &self.inner.buffers[slice.buffer].name;
        match kind {
            NodeKind::Launch(launch) => launch.function.name.clone(),
            NodeKind::Copy { from, to } => format!("copy {} to {}", of(from), of(to)),
            NodeKind::Fill { to, .. } => format!("fill {}", of(to)),
            NodeKind::Swap(a, b) => format!("swap {} and {}", of(a), of(b)),
            NodeKind::Barrier => "barrier".into(),
            NodeKind::Loop(_) => "loop".into(),
            NodeKind::Operation(operation) => operation.name().into(),
        }
    }

    pub(crate) fn add_counter(&mut self, name: &str) -> (CounterId, Stamp) {
        let id = self.edit().counters.push(name.into());
        (id, self.scope_mut().stamps.issue(NameKind::Counter))
    }

    /// Collects the nodes that `add` adds, for the body of a loop.
    pub(crate) fn nested<T>(&mut self, add: impl FnOnce(&mut Graph) -> T) -> (Vec<Node>, T) {
        let outer = std::mem::take(&mut self.edit().nodes);
        self.scope_mut().nesting += 1;
        let result = add(self);
        // `add` may have put another graph in this one's place.
        self.scope_mut().nesting = self.scope.nesting.saturating_sub(1);
        (std::mem::replace(&mut self.edit().nodes, outer), result)
    }
}
