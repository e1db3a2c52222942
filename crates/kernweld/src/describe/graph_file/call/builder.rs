//! Calling a graph file from Rust.

use std::path::{Path, PathBuf};

use crate::describe::builder::table;
use crate::describe::graph_file::nodes::Loader;
use crate::describe::resolve::document::Table;
use crate::{Graph, WgslValue};

/// A graph file with its arguments, for [`Graph::call`].
///
/// ```no_run
/// use kernweld::GraphCall;
/// use kernweld::prelude::*;
///
/// let mut graph = Graph::new("corners of each frame");
/// let (frames, responses) = (graph.input::<f32>("frames", [8, 480, 640, 3]), graph.output::<f32>("responses", [8, 480, 640]));
/// graph.repeat(8, |graph, t| {
///     let harris = GraphCall::new("examples/harris/graph.toml").arg("k", 0.05);
///     graph.call(harris.arg("image", graph.view(frames, t)).arg("response", graph.view(responses, t)));
/// });
/// # graph.validate().unwrap();
/// ```
#[derive(Clone, Debug)]
#[must_use = "a graph is called only once this is given to `Graph::call`"]
pub struct GraphCall {
    path: PathBuf,
    name: Option<String>,
    args: Vec<(String, WgslValue)>,
}

impl GraphCall {
    /// With no arguments yet.
    pub fn new(path: impl Into<PathBuf>) -> GraphCall {
        GraphCall { path: path.into(), name: None, args: Vec::new() }
    }

    /// Binds an input, an output or a state, or sets a size or a param.
    pub fn arg(mut self, name: &str, value: impl Into<WgslValue>) -> GraphCall {
        self.args.push((name.into(), value.into()));
        self
    }

    /// The prefix of its nodes and its own states. The default is the file's stem.
    pub fn name(self, name: &str) -> GraphCall {
        GraphCall { name: Some(name.into()), ..self }
    }
}

impl Graph {
    /// Runs the nodes of a graph file here. A state that is left out belongs to this call, and the file's temporaries and
    /// outputs start each call as zero.
    #[track_caller]
    pub fn call(&mut self, GraphCall { path, name, args }: GraphCall) {
        self.step(|graph, span| {
            graph.on_deep_stack(span, |graph| {
                let entries = table(args, graph, span)?;
                Loader::new(Path::new("")).call(graph, &path, Table { entries: &entries, span }, name.as_deref(), span)
            })
        });
    }
}
