//! What graph files and the builder share: a graph's names, values as they were written, WGSL kernels, and the binding
//! of their arguments.

mod arguments;
pub mod document;
pub mod expression;
mod fractions;
mod imports;
mod kernels;
mod layout;
mod names;
mod numbers;
pub mod samplers;
mod views;

use std::sync::Arc;

use kernweld_compiler::diagnostic::{Result, Span};
use kernweld_compiler::front::rust;
use kernweld_compiler::graph::{Argument, Function, Grid, Launch, Layout};

use crate::Graph;
use arguments::Binder;
use document::Table;
pub(crate) use fractions::Trace;
pub(crate) use kernels::{EntryPoint, Identity, Kernels, WgslSource, WgslText};
pub(crate) use names::{Constant, Meaning, Names, Size, require_name};
pub(crate) use numbers::{Expansion, natural, require_count};
pub(crate) use views::{MIP, indexed, mip_levels, reinterpreted, texture_of};

impl Graph {
    /// `span` is the place that names it.
    pub(crate) fn entry_point(&mut self, source: WgslSource, name: &str, span: Span) -> Result<Arc<EntryPoint>> {
        let sources = &mut Arc::make_mut(&mut self.inner).sources;
        Arc::make_mut(&mut self.scope).kernels.entry_point(source, name, span, sources)
    }

    /// The layout of an array of a WGSL type.
    pub(crate) fn array_of(&mut self, source: WgslSource, name: &str, span: Span) -> Result<Layout> {
        let sources = &mut Arc::make_mut(&mut self.inner).sources;
        Arc::make_mut(&mut self.scope).kernels.array_of(source, name, span, sources)
    }

    /// `span` is the launch that asks for it.
    pub(crate) fn import_rust(
        &mut self,
        identity: Identity,
        kernel: &rust::Kernel,
        shapes: &rust::Shapes,
        span: Span,
    ) -> Result<Arc<Function>> {
        let (is_library, sources) = (self.place.is_some(), &mut Arc::make_mut(&mut self.inner).sources);
        Arc::make_mut(&mut self.scope).kernels.once(identity, span, || {
            let mut function = rust::import(kernel, shapes, sources)?;
            if is_library {
                function.erase_spans();
            }
            Ok(function)
        })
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
        let mut binder = Binder { node, span, args, graph: self, open_length: None };
        let overrides = binder.overrides(entry_point)?;
        let (textures, mut views) = binder.textures(entry_point)?;
        let function = binder.graph.scope_mut().kernels.function(entry_point, &overrides, &textures, span)?;
        let mut launch =
            Launch { function: Arc::clone(&function), grid, arguments: Vec::new(), vouched: Default::default() };
        for (position, binding) in function.bindings.iter().enumerate() {
            if let Some(view) = views.remove(&binding.name) {
                launch.arguments.push(Argument::Buffer(view));
                continue;
            }
            launch.arguments.push(binder.argument(binding)?);
            binder.open_length.take().inspect(|&items| launch.fix_length(position, items));
            if let Argument::Buffer(view) = &launch.arguments[position] {
                binder.graph.check_layout(binding, view, span)?;
            }
        }
        Ok(launch)
    }
}
