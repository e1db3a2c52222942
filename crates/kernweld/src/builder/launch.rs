//! A kernel with its arguments.

use kernweld_compiler::diagnostic::{Result, Span};
use kernweld_compiler::graph;

use crate::{Graph, WgslLaunch};

/// A kernel with its arguments, for [`Graph::launch`].
#[derive(Clone, Debug)]
#[must_use = "a kernel runs only once it is given to `Graph::launch`"]
pub struct Launch(Kernel);

#[derive(Clone, Debug)]
enum Kernel {
    Wgsl(WgslLaunch),
}

impl From<WgslLaunch> for Launch {
    fn from(launch: WgslLaunch) -> Launch {
        Launch(Kernel::Wgsl(launch))
    }
}

impl Launch {
    pub(super) fn bind(self, graph: &mut Graph, grid: graph::Grid, span: Span) -> Result<graph::Launch> {
        match self.0 {
            Kernel::Wgsl(launch) => graph.on_deep_stack(span, |graph| launch.bind(graph, grid, span)),
        }
    }
}
