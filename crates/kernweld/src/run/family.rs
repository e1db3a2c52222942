//! Compiling one traced function for one shape after another.

use super::program::Callable;
use super::resizer::Resizer;
use crate::{CompileOptions, CompiledGraph, Device, Graph, Result};

/// So many graphs of a family get kernels of their own, which are the fastest.
const EXACT_MEMBERS: usize = 2;
/// How many of its latest graphs show which constants of a new kernel follow the shapes.
const REMEMBERED_MEMBERS: usize = 8;

/// The graphs that one function has had for different shapes. The later ones share generic kernels.
#[derive(Default)]
pub struct Family {
    members: Vec<Graph>,
    resizer: Option<Resizer>,
}

impl std::fmt::Debug for Family {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Family").field("members", &self.members).finish_non_exhaustive()
    }
}

impl Family {
    /// Compiles one more graph.
    pub fn compile(&mut self, graph: &Graph, device: &Device, options: &CompileOptions) -> Result<Callable> {
        let compiled = if self.members.len() < EXACT_MEMBERS {
            device.compile_graph(graph, options)?
        } else {
            let resizer = self.resizer.get_or_insert_with(|| Resizer::new(graph, options));
            let compiled = resizer.compile_among(graph, device, self.members.iter().cloned());
            let (plan, code) = compiled.map_err(|error| error.in_graph(graph.name()))?;
            CompiledGraph::new(device.clone(), plan, code)
        };
        self.members.insert(0, graph.clone());
        self.members.truncate(REMEMBERED_MEMBERS);
        Callable::new(&compiled)
    }
}
