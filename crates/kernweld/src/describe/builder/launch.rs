//! A kernel with its arguments.

use kernweld_compiler::diagnostic::{Result, Span};
use kernweld_compiler::graph;

use super::rust::RustLaunch;
use crate::{Graph, WgslLaunch};

/// A kernel with its arguments, for [`Graph::launch`]. Calling a [`#[kernel]`](crate::kernel) function gives one.
#[derive(Clone, Debug)]
#[must_use = "a kernel runs only once it is given to `Graph::launch`"]
pub struct Launch(Kernel);

#[derive(Clone, Debug)]
enum Kernel {
    Rust(RustLaunch),
    Wgsl(WgslLaunch),
}

impl From<RustLaunch> for Launch {
    fn from(launch: RustLaunch) -> Launch {
        Launch(Kernel::Rust(launch))
    }
}

impl From<WgslLaunch> for Launch {
    fn from(launch: WgslLaunch) -> Launch {
        Launch(Kernel::Wgsl(launch))
    }
}

impl Launch {
    /// `domain` is the shape that the grid was made from, if any.
    pub(super) fn bind(
        self,
        graph: &mut Graph,
        grid: graph::Grid,
        domain: Option<Vec<u32>>,
        span: Span,
    ) -> Result<graph::Launch> {
        match self.0 {
            Kernel::Rust(launch) => launch.bind(graph, grid, domain, span),
            Kernel::Wgsl(launch) => graph.on_deep_stack(span, |graph| launch.bind(graph, grid, span)),
        }
    }
}
