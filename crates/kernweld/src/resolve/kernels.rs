//! The kernels of one graph. Each WGSL text is parsed once, and each entry point imported once for each set of
//! overrides, so that launches share their bodies.

use std::any::TypeId;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use kernweld_compiler::diagnostic::{Result, Sources, Span};
use kernweld_compiler::graph::Function;
use kernweld_compiler::ir::MAX_STATEMENTS;
use kernweld_compiler::wgsl::{Entry, Module, Overrides};

use super::document::{self, unsupported};

/// Of all the distinct kernels of one graph together.
const MAX_GRAPH_STATEMENTS: usize = 10 * MAX_STATEMENTS;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum WgslSource {
    File(PathBuf),
    Text { name: String, text: Arc<str> },
}

pub(crate) struct EntryPoint {
    pub name: String,
    pub module: Arc<Module>,
    /// The names of the overrides that it reaches.
    pub overrides: Vec<String>,
    entry: Entry,
    /// Among the graph's entry points.
    number: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Identity {
    /// The type of what described it, and for an `expr!` its constants, which may be variables of the host.
    Rust(TypeId, String),
    /// An entry point's number, and the `NAME=VALUE` of each override.
    Wgsl(usize, Vec<String>),
}

#[derive(Clone, Default)]
pub(crate) struct Kernels {
    modules: HashMap<WgslSource, Arc<Module>>,
    entry_points: HashMap<(WgslSource, String), Arc<EntryPoint>>,
    functions: HashMap<Identity, Arc<Function>>,
    statements: usize,
}

impl Kernels {
    /// `span` is the place that names it.
    pub fn entry_point(
        &mut self,
        source: WgslSource,
        name: &str,
        span: Span,
        sources: &mut Sources,
    ) -> Result<Arc<EntryPoint>> {
        let key = (source, name.to_owned());
        if let Some(known) = self.entry_points.get(&key) {
            return Ok(known.clone());
        }
        let module = self.module(&key.0, span, sources)?;
        let entry = module.entry(name, span)?;
        let overrides = module.overrides(entry).into_iter().map(str::to_owned).collect();
        let number = self.entry_points.len();
        let found = Arc::new(EntryPoint { name: name.into(), module, overrides, entry, number });
        self.entry_points.insert(key, found.clone());
        Ok(found)
    }

    fn module(&mut self, source: &WgslSource, span: Span, sources: &mut Sources) -> Result<Arc<Module>> {
        if !self.modules.contains_key(source) {
            let file = match source {
                WgslSource::File(path) => document::read(path, "kernel file", span, sources)?,
                WgslSource::Text { name, text } => sources.add(name, text),
            };
            self.modules.insert(source.clone(), Arc::new(Module::parse(sources, file)?));
        }
        Ok(self.modules[source].clone())
    }

    /// `span` is the launch that asks for it.
    pub fn function(&mut self, entry_point: &EntryPoint, overrides: &Overrides, span: Span) -> Result<Arc<Function>> {
        let values = overrides.iter().map(|(name, (number, _))| format!("{name}={number}"));
        let identity = Identity::Wgsl(entry_point.number, values.collect());
        self.once(identity, span, || entry_point.module.import(entry_point.entry, overrides))
    }

    pub fn known(&self, identity: &Identity) -> Option<Arc<Function>> {
        self.functions.get(identity).cloned()
    }

    pub(super) fn once(
        &mut self,
        identity: Identity,
        span: Span,
        make: impl FnOnce() -> Result<Function>,
    ) -> Result<Arc<Function>> {
        if let Some(known) = self.known(&identity) {
            return Ok(known);
        }
        let function = Arc::new(make().map_err(|error| error.label(span, "in this launch"))?);
        self.statements += function.kernel.size();
        if self.statements > MAX_GRAPH_STATEMENTS {
            return Err(unsupported(
                span,
                &format!("graphs whose kernels have over {MAX_GRAPH_STATEMENTS} operations"),
            ));
        }
        self.functions.insert(identity, function.clone());
        Ok(function)
    }
}
