//! Graph files. What is particular to TOML is checked here, and the rules of a graph by `graph::validate`.

mod call;
mod declarations;
mod gradient;
mod load;
mod nodes;
mod operations;
mod params;
mod resizable;
mod settings;
mod templates;
mod unrolling;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kernweld_compiler::diagnostic::{self, Diagnostic, Sources, Span};

use crate::describe::builder::require_settable;
use crate::describe::resolve::Names;
use crate::describe::resolve::document::{self, Table, Value};
use crate::stack::with_deep_stack;
use crate::{Error, Graph, ImageRange, NameKind, Number, Result};
pub use call::GraphCall;
use declarations::Declaration;
use load::DataSource;
use settings::{Setting, Settings};

/// A graph file whose sizes and params can still be changed.
///
/// ```no_run
/// let mut file = kernweld::GraphFile::open("examples/nbody/graph.toml")?;
/// file.set("n", 4096)?;
/// file.set("dt", 0.01)?;
/// let graph = file.build()?;
/// # Ok::<(), kernweld::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct GraphFile {
    path: PathBuf,
    sources: Sources,
    root: Arc<Value>,
    settings: Settings,
    /// The shape and source of the data that the caller has for a buffer.
    expected: BTreeMap<String, (Vec<u64>, DataSource)>,
    ranges: BTreeMap<String, ImageRange>,
    /// Whether the sizes have changed since that data was expected.
    is_resized: bool,
}

impl GraphFile {
    /// Reads the TOML. Its kernels are read by [`GraphFile::build`].
    pub fn open(path: impl AsRef<Path>) -> Result<GraphFile> {
        let (path, mut sources) = (path.as_ref(), Sources::default());
        let root = with_deep_stack(|| {
            let file = document::read(path, "graph file", Span::NONE, &mut sources);
            let root = file.and_then(|file| document::parse(&sources, file));
            root.map_err(|error| Error::from_diagnostic(&error, &sources))
        })?;
        let file = GraphFile { sources, ..GraphFile::of(path, Arc::new(root)) };
        file.check_declarations().map_err(|error| file.render(&error))?;
        Ok(file)
    }

    fn of(path: &Path, root: Arc<Value>) -> GraphFile {
        let (sources, settings) = (Sources::default(), Settings::new());
        let (expected, ranges) = (BTreeMap::new(), BTreeMap::new());
        GraphFile { path: path.to_owned(), sources, root, settings, expected, ranges, is_resized: false }
    }

    /// What a name stands for, if the file declares it.
    pub fn kind_of(&self, name: &str) -> Option<NameKind> {
        [("sizes", NameKind::Size), ("params", NameKind::Param), ("buffers", NameKind::Buffer)]
            .into_iter()
            .find_map(|(section, kind)| self.section(section).get(name).map(|_| kind))
    }

    /// Sets a size, or the default of a param. Only a float takes a float. A param that followed others no longer does.
    pub fn set(&mut self, name: &str, value: impl Into<Number>) -> Result<()> {
        self.set_list(name, [value])
    }

    /// Sets the items of a param that is a list. A flat list of numbers may change its length.
    pub fn set_list(&mut self, name: &str, values: impl IntoIterator<Item = impl Into<Number>>) -> Result<()> {
        let values = values.into_iter().map(Into::into).collect();
        self.settle(name, Setting { values, source: None }).map_err(|error| self.render(&error))
    }

    /// Replaces a buffer's `range`.
    pub fn set_range(&mut self, buffer: &str, range: impl Into<ImageRange>) -> Result<()> {
        let range = range.into();
        self.declaration(buffer).map_err(|error| self.render(&error))?;
        range.fault(buffer).map_or(Ok(()), |fault| Err(Error::input(fault)))?;
        self.ranges.insert(buffer.to_owned(), range);
        Ok(())
    }

    /// A setting that does not fit is left out. It is of another graph, which `Checkpoint::check` says best.
    pub(crate) fn set_unless_set(&mut self, name: &str, values: impl IntoIterator<Item = Number>) {
        if !self.settings.contains_key(name) {
            _ = self.set_list(name, values);
        }
    }

    /// Expects data from a checkpoint for each buffer that has a `file`, is not yet expected, and has a `shape_of`.
    pub(crate) fn expect_in_place_of_files<'a>(&mut self, shape_of: impl Fn(&str) -> Option<&'a [u64]>) {
        let with_files = self.declarations().flatten().filter(|buffer| buffer.file.is_some());
        let shapes = with_files.filter_map(|declaration @ Declaration { name, shape, .. }| {
            let kept = shape_of(name)?.iter().copied().take(if declaration.holds_structs() {
                shape.len()
            } else {
                usize::MAX
            });
            Some((name.to_owned(), (kept.collect(), DataSource::Checkpoint)))
        });
        for (name, shape) in shapes.collect::<Vec<_>>() {
            self.expected.entry(name).or_insert(shape);
        }
    }

    /// Each buffer that has a `file` key, and the path that it names.
    ///
    /// This crate reads no data files. The caller reads each, and tells [`GraphFile::expect_data`] its shape.
    pub fn data_files(&self) -> impl Iterator<Item = (&str, PathBuf)> {
        self.declarations().flatten().filter_map(|buffer| Some((buffer.name, self.folder().join(buffer.file?.0))))
    }

    /// The shape that data for a buffer must have, with `None` for each dimension that the data would decide.
    pub fn data_shape(&self, buffer: &str) -> Result<Vec<Option<u64>>> {
        let shape = || {
            let (declaration, mut names) = (self.declaration(buffer)?, self.names()?);
            let is_open = |dimension| self.lone_size(dimension).is_some_and(|size| !self.settings.contains_key(size));
            let fixed =
                |dimension| (!is_open(dimension)).then(|| declaration.extent(dimension, &mut names)).transpose();
            let texel = declaration.texel_elements().map(|elements| Ok(Some(elements)));
            declaration.shape.iter().map(fixed).chain(texel).collect::<diagnostic::Result<_>>()
        };
        with_deep_stack(|| shape().map_err(|error| self.render(&error)))
    }

    /// A buffer's `format`, if it is a texture. Its data then has the elements of a texel as one more axis.
    pub fn texture_format(&self, buffer: &str) -> Option<crate::texture::TextureFormat> {
        self.declaration(buffer).ok()?.format()
    }

    /// Promises that the caller will write data of this shape to an input or a state before the first run, in place
    /// of its `data` or `file`. Messages call the data `source`.
    ///
    /// The shape sets each size that stands alone as one of the buffer's dimensions. It is an error if that size has
    /// been set to something else.
    pub fn expect_data(&mut self, buffer: &str, shape: &[u64], source: &str) -> Result<()> {
        let is_settable = self.declaration(buffer).and_then(|it| require_settable(buffer, it.role, it.span));
        is_settable.and_then(|()| self.settle_shape(buffer, shape, source)).map_err(|error| self.render(&error))?;
        self.expected.insert(buffer.to_owned(), (shape.to_vec(), DataSource::Caller(source.to_owned())));
        Ok(())
    }

    /// Works out the sizes, reads the kernels and checks the graph.
    pub fn build(&self) -> Result<Graph> {
        let mut blank = Graph::new("");
        blank.edit().sources = self.sources.clone();
        self.make_resizable(self.build_on(blank)?)
    }

    fn build_on(&self, mut graph: Graph) -> Result<Graph> {
        with_deep_stack(|| {
            self.load(&mut graph).map_err(|error| Error::from_diagnostic(&error, &graph.inner.sources))?;
            graph.validate().map(|()| graph)
        })
    }

    fn render(&self, error: &Diagnostic) -> Error {
        Error::from_diagnostic(error, &self.sources)
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    fn table(&self) -> Table<'_> {
        self.root.table("").unwrap_or(Table::EMPTY)
    }

    fn names(&self) -> diagnostic::Result<Names<'_>> {
        Names::new(self.table(), |name| self.settings.get(name).and_then(|setting| setting.values.first().copied()))
    }

    /// `open` has checked that each is a table.
    fn section(&self, name: &str) -> Table<'_> {
        self.table().table(name).unwrap_or(Table::EMPTY)
    }

    fn declarations(&self) -> impl Iterator<Item = diagnostic::Result<Declaration<'_>>> {
        self.section("buffers").entries.iter().map(Declaration::new)
    }

    fn declaration(&self, name: &str) -> diagnostic::Result<Declaration<'_>> {
        let found = self.section("buffers").entries.iter().find(|entry| entry.key == name);
        found.map_or_else(|| Err(self.lacks("buffer", name, &["buffers"])), Declaration::new)
    }

    fn lacks(&self, what: &str, name: &str, sections: &[&str]) -> Diagnostic {
        let known = sections.iter().flat_map(|section| self.section(section).entries).map(|entry| &*entry.key);
        Diagnostic::input(Span::NONE, format!("`{}` has no {what} `{name}`", self.path.display())).suggest(name, known)
    }

    fn check_declarations(&self) -> diagnostic::Result<()> {
        let root = self.table();
        if root.entries.is_empty() {
            return Err(Diagnostic::input(Span::NONE, format!("the graph file `{}` is empty", self.path.display()))
                .note("a graph that is meant to do nothing says `nodes = []`"));
        }
        root.allow("key", &["name", "resizable", "sizes", "params", "buffers", "counter", "setup", "nodes"])?;
        self.names()?;
        self.listed_sizes()?;
        self.declarations().try_for_each(|declaration| declaration.map(drop))
    }
}
