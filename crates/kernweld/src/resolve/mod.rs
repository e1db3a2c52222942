//! What graph files and the builder share: a graph's names, values as they were written, WGSL kernels, and the binding
//! of their arguments.

mod arguments;
pub mod document;
pub mod expression;
mod kernels;
mod layout;
mod names;

use std::sync::Arc;

use kernweld_compiler::diagnostic::{Result, Span};
use kernweld_compiler::graph::{Argument, Function, Grid, Launch};
use kernweld_compiler::rust;

use crate::Graph;
use arguments::Binder;
use document::Table;
pub(crate) use kernels::{EntryPoint, Identity, Kernels, WgslSource};
pub(crate) use names::{Meaning, Names, Size};

impl Graph {
    /// `span` is the place that names it.
    pub(crate) fn entry_point(&mut self, source: WgslSource, name: &str, span: Span) -> Result<Arc<EntryPoint>> {
        let sources = &mut Arc::make_mut(&mut self.inner).sources;
        Arc::make_mut(&mut self.scope).kernels.entry_point(source, name, span, sources)
    }

    /// `span` is the launch that asks for it.
    pub(crate) fn import_rust(
        &mut self,
        identity: Identity,
        kernel: &rust::Kernel,
        span: Span,
    ) -> Result<Arc<Function>> {
        let sources = &mut Arc::make_mut(&mut self.inner).sources;
        Arc::make_mut(&mut self.scope).kernels.once(identity, span, || rust::import(kernel, sources))
    }

    /// Gives an entry point its overrides and arguments. `node` names the launch, and `span` is its place.
    pub(crate) fn bind_wgsl(
        &mut self,
        entry_point: &EntryPoint,
        grid: Grid,
        args: Table<'_>,
        node: &str,
        span: Span,
    ) -> Result<Launch> {
        args.allow("argument", &entry_point.module.argument_names().collect::<Vec<_>>())?;
        let scope = Arc::make_mut(&mut self.scope);
        let mut binder = Binder {
            node,
            span,
            args,
            names: &mut scope.names,
            buffers: self.inner.buffers.items(),
            bound_by_name: &mut scope.bound_by_name,
        };
        let function = scope.kernels.function(entry_point, &binder.overrides(&entry_point.overrides)?, span)?;
        let arguments = function.bindings.iter().map(|binding| binder.argument(binding)).collect::<Result<Vec<_>>>()?;
        for (binding, argument) in function.bindings.iter().zip(&arguments) {
            if let Argument::Buffer(slice) = argument
                && let Some(item) = scope.items.get(&slice.buffer)
            {
                layout::check(binding, &self.inner.buffers[slice.buffer].name, item, span)?;
            }
        }
        Ok(Launch { function, grid, arguments, vouched: Default::default() })
    }
}
