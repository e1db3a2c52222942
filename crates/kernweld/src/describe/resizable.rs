//! Graphs that can be made again at other sizes.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use kernweld_compiler::diagnostic::{Diagnostic, Span};
use kernweld_compiler::graph::{BufferId, walk};

use crate::{Error, Graph, Result};

pub(crate) type Sizes = Vec<(String, usize)>;
type Build = dyn Fn(&Sizes) -> Result<Graph> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Resizable {
    sizes: Sizes,
    build: Arc<AssertUnwindSafe<Box<Build>>>,
    /// What the graph held when it was built. Building it again would lose whatever is added later.
    inventory: Inventory,
}

#[derive(Clone, PartialEq)]
struct Inventory {
    /// Of the nodes, buffers and params.
    counts: [usize; 3],
    contents: BTreeMap<BufferId, Arc<[u8]>>,
}

impl Graph {
    /// A graph whose programs can be [resized](crate::Program::resize), and what `build` returns, such as its handles.
    ///
    /// `build` is given the sizes, which are also [named](Graph::size) in the graph. It is called again for each resize,
    /// and with a few sizes that nobody asked for, to see what follows them. So it should not panic on any.
    ///
    /// ```
    /// use kernweld::prelude::*;
    ///
    /// let (graph, field) = Graph::resizable("counting", [("h", 2), ("w", 2)], |graph, [h, w]| {
    ///     let field = graph.state::<u32>("field", [h, w]);
    ///     graph.map(field, field, expr!(|field| field + 1));
    ///     field
    /// });
    ///
    /// let mut program = Device::open("reference")?.compile(&graph)?;
    /// program.run()?;
    /// program.resize(&[("w", 3)])?;
    /// program.run()?;
    /// assert_eq!(program.read(field)?, [2, 2, 1, 2, 2, 1]);
    /// # Ok::<(), kernweld::Error>(())
    /// ```
    pub fn resizable<const N: usize, T>(
        name: impl Into<String>,
        sizes: [(&str, usize); N],
        build: impl Fn(&mut Graph, [usize; N]) -> T + Send + Sync + 'static,
    ) -> (Graph, T) {
        let name = name.into();
        let build = move |sizes: &Sizes| {
            let mut graph = Graph::new(&name);
            sizes.iter().for_each(|(size, value)| graph.size(size, *value as u64));
            let returned = build(&mut graph, std::array::from_fn(|position| sizes[position].1));
            (graph, returned)
        };
        let sizes = sizes.map(|(size, value)| (size.to_owned(), value)).into();
        let (graph, returned) = build(&sizes);
        (graph.made_by(sizes, move |sizes| Ok(build(sizes).0)), returned)
    }

    /// The sizes that may change between runs, with their values now.
    pub fn resizable_sizes(&self) -> impl Iterator<Item = (&str, usize)> {
        self.scope.resizable.iter().flat_map(|resizable| &resizable.sizes).map(|(name, value)| (&**name, *value))
    }

    /// The same graph with some of its resizable sizes changed. No file is read again.
    pub fn resized(&self, sizes: &[(&str, usize)]) -> Result<Graph> {
        let resizable = self.require_resizable().map_err(|error| self.refusal(&error))?;
        let mut all = resizable.sizes.clone();
        for (position, &(name, value)) in sizes.iter().enumerate() {
            if sizes[..position].iter().any(|&(earlier, other)| earlier == name && other != value) {
                return Err(self.refusal(&Diagnostic::input(Span::NONE, format!("the size `{name}` is given twice"))));
            }
            let Some((_, own)) = all.iter_mut().find(|(own, _)| own == name) else {
                let known: Vec<_> = self.resizable_sizes().map(|(known, _)| format!("`{known}`")).collect();
                let message = format!("`{name}` is not a resizable size of the graph `{}`", self.name());
                let unknown = Diagnostic::input(Span::NONE, message).note(format!("those are {}", known.join(", ")));
                return Err(self.refusal(&unknown));
            };
            *own = value;
        }
        if all == resizable.sizes {
            return Ok(self.clone());
        }
        let mut graph = (resizable.build.0)(&all).map_err(|error| error.in_graph(self.name()))?;
        let inventory = graph.inventory();
        graph.scope_mut().resizable = Some(Resizable { sizes: all, build: Arc::clone(&resizable.build), inventory });
        Ok(graph)
    }

    /// Notes that `build` makes this graph from these sizes.
    pub(crate) fn made_by(
        mut self,
        sizes: Sizes,
        build: impl Fn(&Sizes) -> Result<Graph> + Send + Sync + 'static,
    ) -> Graph {
        let (build, inventory) = (Arc::new(AssertUnwindSafe(Box::new(build) as Box<Build>)), self.inventory());
        self.scope_mut().resizable = (!sizes.is_empty()).then_some(Resizable { sizes, build, inventory });
        self
    }

    pub(crate) fn is_resizable(&self) -> bool {
        self.require_resizable().is_ok()
    }

    fn require_resizable(&self) -> std::result::Result<&Resizable, Diagnostic> {
        let fault = |fault: &str| Diagnostic::input(Span::NONE, format!("the graph `{}` {fault}", self.name()));
        match &self.scope.resizable {
            Some(resizable) if resizable.inventory == self.inventory() => Ok(resizable),
            Some(_) => Err(fault("has been added to since it was made, and resizing would lose that")
                .note("build all of it in the closure of `Graph::resizable`")),
            None => Err(fault("has no resizable sizes")
                .note("a graph file lists them as `resizable = [\"w\", \"h\"]`, and Rust has `Graph::resizable`")),
        }
    }

    fn inventory(&self) -> Inventory {
        let counts = [walk(&self.inner.nodes).count(), self.inner.buffers.len(), self.inner.params.len()];
        Inventory { counts, contents: self.contents.clone() }
    }

    fn refusal(&self, error: &Diagnostic) -> Error {
        Error::from_diagnostic(error, &self.inner.sources).in_graph(self.name())
    }
}
