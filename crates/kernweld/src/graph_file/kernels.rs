//! The kernel files of one graph. Each is parsed once, and each entry point imported once for each set of overrides.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use kernweld_compiler::diagnostic::{Result, Sources, Span};
use kernweld_compiler::graph::Function;
use kernweld_compiler::ir::MAX_STATEMENTS;
use kernweld_compiler::wgsl::{Entry, Module, Overrides};

use super::document::{self, Kind, Value, unsupported};

/// Of all the distinct kernels of one graph together.
const MAX_GRAPH_STATEMENTS: usize = 10 * MAX_STATEMENTS;

pub(super) struct EntryPoint {
    pub name: String,
    pub module: Rc<Module>,
    /// The names of the overrides that it reaches.
    pub overrides: Vec<String>,
    entry: Entry,
    reference: String,
}

#[derive(Default)]
pub(super) struct Kernels {
    modules: HashMap<PathBuf, Rc<Module>>,
    /// By their `FILE:ENTRY`.
    entry_points: HashMap<String, Rc<EntryPoint>>,
    /// By their `FILE:ENTRY`, and the `NAME=VALUE` of each override.
    functions: HashMap<(String, Vec<String>), Arc<Function>>,
    statements: usize,
}

impl Kernels {
    /// Finds what a `kernel` key names, relative to `folder`.
    pub fn entry_point(&mut self, value: &Value, folder: &Path, sources: &mut Sources) -> Result<Rc<EntryPoint>> {
        if matches!(value.kind, Kind::List(_)) {
            return Err(unsupported(value.span, "kernels that are joined from several files"));
        }
        let reference = value.text("`kernel`")?;
        if let Some(known) = self.entry_points.get(reference) {
            return Ok(known.clone());
        }
        let (file, name) = (reference.rsplit_once(':').filter(|(file, name)| !file.is_empty() && !name.is_empty()))
            .ok_or_else(|| value.error(format!("the kernel `{reference}` is not of the form `FILE:ENTRY`")))?;
        let module = self.module(folder.join(file), value.span, sources)?;
        let entry = module.entry(name, value.span)?;
        let overrides = module.overrides(entry).into_iter().map(str::to_owned).collect();
        let found = Rc::new(EntryPoint { name: name.into(), module, overrides, entry, reference: reference.into() });
        self.entry_points.insert(reference.into(), found.clone());
        Ok(found)
    }

    fn module(&mut self, path: PathBuf, span: Span, sources: &mut Sources) -> Result<Rc<Module>> {
        if !self.modules.contains_key(&path) {
            let file = document::read(&path, "kernel file", span, sources)?;
            self.modules.insert(path.clone(), Rc::new(Module::parse(sources, file)?));
        }
        Ok(self.modules[&path].clone())
    }

    /// `span` is the launch that asks for it.
    pub fn function(&mut self, entry_point: &EntryPoint, overrides: &Overrides, span: Span) -> Result<Arc<Function>> {
        let values = overrides.iter().map(|(name, (number, _))| format!("{name}={number}"));
        let key = (entry_point.reference.clone(), values.collect());
        if let Some(known) = self.functions.get(&key) {
            return Ok(known.clone());
        }
        let function = entry_point.module.import(entry_point.entry, overrides);
        let function = Arc::new(function.map_err(|error| error.label(span, "in this launch"))?);
        self.statements += function.kernel.size();
        if self.statements > MAX_GRAPH_STATEMENTS {
            return Err(unsupported(
                span,
                &format!("graphs whose kernels have over {MAX_GRAPH_STATEMENTS} operations"),
            ));
        }
        self.functions.insert(key, function.clone());
        Ok(function)
    }
}
