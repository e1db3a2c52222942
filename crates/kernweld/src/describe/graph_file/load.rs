//! Makes the graph, section by section.

use std::sync::Arc;

use kernweld_compiler::diagnostic::{Diagnostic, Result};
use kernweld_compiler::graph::{BufferId, Formula, Layout};

use super::GraphFile;
use super::declarations::{self, Declaration, Declared};
use super::nodes::{Loader, counter_name};
use super::params::Params;
use crate::describe::graph::Source;
use crate::describe::resolve::Meaning;
use crate::{Field, Graph};

/// Where the data that is expected for a buffer comes from.
#[derive(Clone, Debug)]
pub(super) enum DataSource {
    /// By the caller's name for it.
    Caller(String),
    Checkpoint,
}

impl GraphFile {
    pub(super) fn load(&self, graph: &mut Graph) -> Result<()> {
        let root = self.table();
        graph.edit().name = match root.get("name") {
            Some(name) => name.label()?,
            None => self.path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
        };
        self.load_names(graph)?;
        let setting = |name: &str| Some(self.settings.get(name)?.values.iter().copied().map(Formula::number).collect());
        Params::read(graph, self.section("params").entries, setting)?.declare(graph)?;
        for declaration in self.declarations() {
            let declaration = declaration?;
            let declared = declaration.work_out(graph, self.folder())?;
            self.add_buffer(&declaration, declared, graph)?;
        }
        let mut loader = Loader::new(&self.path);
        if let Some(setup) = root.get("setup") {
            graph.add_setup(setup.span, |graph| loader.nodes(graph, setup, "setup"))?;
        }
        root.get("nodes").map_or(Ok(()), |nodes| loader.nodes(graph, nodes, "nodes"))?;
        graph.scope_mut().source = Some(Source {
            path: self.path.clone(),
            root: Arc::clone(&self.root),
            settings: self.settings.iter().map(|(name, setting)| (name.clone(), setting.values.clone())).collect(),
            nodes: graph.inner.nodes.len(),
        });
        Ok(())
    }

    /// Gives the graph this file's namespace, with its sizes and its `counter`.
    pub(super) fn load_names(&self, graph: &mut Graph) -> Result<()> {
        graph.scope_mut().names = self.names()?.settled()?;
        let Some(counter) = self.table().get("counter") else { return Ok(()) };
        let name = counter_name(counter)?;
        let param = graph.run_param(name, counter.span);
        graph.scope_mut().names.declare(name, counter.span, Meaning::Param(param))
    }

    /// Adds a buffer with its contents, and gives its name its meaning.
    pub(super) fn add_buffer(
        &self,
        declaration: &Declaration<'_>,
        declared: Declared,
        graph: &mut Graph,
    ) -> Result<BufferId> {
        let (shape, holds_structs) = (declared.item_shape().to_vec(), declared.item.is_some());
        let id = graph.add_buffer(declared.buffer)?;
        graph.edit().textures.extend(declared.texture.map(|texture| (id, texture)));
        if let Some(item @ Layout::Struct { members, .. }) = &declared.item {
            graph.scope_mut().fields.insert(id, members.iter().map(Field::of).collect());
            graph.edit().items.insert(id, Arc::new(item.clone()));
        }
        let contents = self.contents(declaration, graph, id, &shape)?;
        graph.contents.extend(contents.map(|bytes| (id, bytes)));
        let given = self.ranges.get(declaration.name).map(|&range| (range, declaration.span));
        for (range, span) in declaration.range(&mut graph.scope_mut().names)?.into_iter().chain(given) {
            graph.add_range(id, range, span)?;
        }
        declaration.bind(graph.inner.whole(id), holds_structs, graph);
        Ok(id)
    }

    fn contents(
        &self,
        declaration: &Declaration<'_>,
        graph: &mut Graph,
        id: BufferId,
        shape: &[u64],
    ) -> Result<Option<Arc<[u8]>>> {
        let Declaration { name, span, .. } = declaration;
        match (self.expected.get(*name), declaration.file) {
            (Some((given, _)), _) if given == shape || *given == graph.inner.buffers[id].shape => Ok(None),
            (Some(_), _) if self.is_resized => Ok(None),
            // A checkpoint is compared at its own sizes when it is resumed.
            (Some((_, DataSource::Checkpoint)), _) if self.table().get("resizable").is_some() => Ok(None),
            (Some((given, source)), _) => {
                let source = match source {
                    DataSource::Caller(name) => format!("`{name}`"),
                    DataSource::Checkpoint => "the checkpoint".to_owned(),
                };
                let message = format!("{source} has shape {given:?}, but the buffer `{name}` has shape {shape:?}");
                Err(Diagnostic::input(*span, message))
            }
            (None, Some((path, span))) => {
                Err(Diagnostic::unsupported(span, format!("`{path}` has not been read for the buffer `{name}`"))
                    .note("the `kernweld` command reads data files, and the library does not")
                    .note("read it, call `GraphFile::expect_data` with its shape, and write it to the program"))
            }
            (None, None) => declaration.data.map(|data| declarations::contents(data, graph, id, shape)).transpose(),
        }
    }
}
