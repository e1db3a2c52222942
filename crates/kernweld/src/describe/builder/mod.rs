//! Building a [`Graph`] in Rust. What is particular to handles is checked here, and the rules of a graph by
//! `graph::validate`.
//!
//! Everything that is added goes through [`Graph::step`], which keeps the first mistake for `compile` to return.
//!
//! | file | methods of `Graph` |
//! | --- | --- |
//! | `buffers` | `input`, `output`, `state`, `temp`, `size`, and their like |
//! | `textures` | `texture`, `mip_levels`, `layer`, and their like |
//! | `params` | `param`, `find_param` |
//! | `views` | `view`, `range`, `reinterpret` |
//! | `formulas` | `min`, `max`, `pow`, `derive`, and the other arithmetic on params and counters |
//! | `nodes` | `launch`, `copy`, `swap`, `barrier` |
//! | `shapes` | `launch_over`, `shape` |
//! | `elementwise` | `fill`, `map`, `zip` |
//! | `control` | `repeat`, `repeat_until`, `when`, `when_else` |
//! | `setup` | `setup`, `run_number` |
//! | `scopes` | `scope` |
//!
//! The other files have the types of their arguments: `handles` for buffers, params and counters, `counts` for shapes
//! and grids, and `launch`, `rust` and `wgsl` for a kernel with its arguments.

mod buffers;
mod control;
mod counts;
mod elementwise;
mod formulas;
mod gradient;
pub(super) mod handles;
mod launch;
mod nodes;
mod params;
mod rust;
mod scopes;
mod setup;
mod shapes;
mod textures;
mod views;
mod wgsl;

use std::panic::Location;
use std::sync::Arc;

use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::{compile, graph};

use crate::NameKind;

pub(crate) use buffers::require_settable;
pub use counts::{Count, Countable, Grid, Shape};
pub use elementwise::{Expr, binary, unary};
pub use formulas::Formula;
pub use gradient::Gradient;
pub use handles::{BufferKey, BufferRef, Counter, Param, ParamKey};
pub(crate) use handles::{Key, Stamps, Window};
pub use launch::Launch;
pub use nodes::NodeRef;
pub use params::ParamValue;
pub use rust::{Arg, Given, buffer, launch};
pub(crate) use scopes::Scopes;
pub use shapes::Domain;
pub use textures::{Mips, TextureRef};
pub use views::Indices;
pub(crate) use views::Views;
pub(crate) use wgsl::table;
pub use wgsl::{Wgsl, WgslLaunch, WgslValue};

use crate::describe::graph::Scope;
use crate::stack::with_deep_stack;
use crate::{Error, ErrorKind, Graph};

/// No other crate can name it, and so none can implement a trait whose method takes it.
#[derive(Debug)]
pub struct Private;

impl Graph {
    /// A graph with nothing in it. Reports call it `name`.
    pub fn new(name: impl Into<String>) -> Graph {
        Graph {
            inner: Arc::new(graph::Graph { name: name.into(), ..graph::Graph::default() }),
            contents: Default::default(),
            scope: Arc::default(),
            views: Views::default(),
            mistake: None,
            place: None,
        }
    }

    /// Gives the first mistake that was made in building it, as compiling it would.
    pub fn validate(&self) -> crate::Result<()> {
        self.desugared().map(drop)
    }

    /// The graph as the compiler takes it, if it is valid.
    pub(crate) fn desugared(&self) -> crate::Result<Graph> {
        let mut graph = self.clone();
        let checked = with_deep_stack(|| {
            let built = self.mistake.as_deref().cloned().map_or(Ok(()), Err);
            Ok(built.and_then(|()| compile::desugar(graph.edit())).and_then(|()| graph::validate(&graph.inner)))
        });
        checked?.map_err(|error| Error::from_diagnostic(&error, &self.inner.sources))?;
        Ok(graph.with_handles_since(self))
    }

    /// Operations are expanded through handles, also to the buffers that a pass has added.
    pub(crate) fn with_handles_since(mut self, before: &Graph) -> Graph {
        for _ in before.inner.buffers.len()..self.inner.buffers.len() {
            self.scope_mut().stamps.issue(NameKind::Buffer);
        }
        self
    }

    pub(crate) fn edit(&mut self) -> &mut graph::Graph {
        Arc::make_mut(&mut self.inner)
    }

    pub(crate) fn scope_mut(&mut self) -> &mut Scope {
        Arc::make_mut(&mut self.scope)
    }

    /// Runs `work` for one call of a builder method, with the span of the user's line. Its error is kept, if it is the
    /// first.
    #[track_caller]
    pub(crate) fn step<T>(&mut self, work: impl FnOnce(&mut Graph, Span) -> Result<T>) -> Option<T> {
        let span = self.span_of(Location::caller());
        work(self, span).map_err(|error| self.blame(error)).ok()
    }

    /// Has `work` use the builder on behalf of whoever wrote `span`, and gives its first mistake.
    pub(crate) fn on_behalf<T>(&mut self, span: Span, work: impl FnOnce(&mut Graph) -> Result<T>) -> Result<T> {
        let (outer, earlier) = (self.place.replace(span), self.mistake.take());
        let outcome = work(self);
        self.place = outer;
        std::mem::replace(&mut self.mistake, earlier).map_or(outcome, |mistake| Err(Arc::unwrap_or_clone(mistake)))
    }

    /// Runs a front end, which may recurse deeply.
    pub(crate) fn on_deep_stack<T: Send>(
        &mut self,
        span: Span,
        work: impl FnOnce(&mut Graph) -> Result<T> + Send,
    ) -> Result<T> {
        with_deep_stack(|| Ok(work(self))).unwrap_or_else(|error| match error.kind() {
            ErrorKind::Bug => Err(Diagnostic::bug(span, "the compiler crashed")),
            _ => Err(Diagnostic::unsupported(span, error.to_string())),
        })
    }

    fn span_of(&mut self, location: &Location<'_>) -> Span {
        self.place.unwrap_or_else(|| self.edit().sources.point(location.file(), location.line(), location.column()))
    }

    fn blame(&mut self, error: Diagnostic) {
        if self.mistake.is_none() {
            self.mistake = Some(Arc::new(error));
        }
    }
}
