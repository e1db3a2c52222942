//! A graph, and what can be asked of it.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kernweld_compiler::diagnostic::{Diagnostic, Span};
use kernweld_compiler::graph::{self, BufferId, Node, ParamId, TextureFormat};

use crate::describe::builder::{Scopes, Stamps, Views};
use crate::describe::resizable::Resizable;
use crate::describe::resolve::document::Value;
use crate::describe::resolve::{Kernels, Meaning, Names};
use crate::{Element, Error, Field, GraphFile, ImageRange, Number, Result, Role};

/// Buffers, params, and the nodes that work on them. It means those nodes, run one after another. It is cheap to clone.
///
/// It is [built](Graph::new) in Rust, [loaded](Graph::load) from a file, or loaded and then added to. The methods that
/// add to it give handles, and no `Result`s: the first mistake is kept, with its file and line, and compiling returns it.
///
/// ```
/// use kernweld::prelude::*;
///
/// let mut graph = Graph::new("powers");
/// let (value, passes) = (graph.output::<u32>("value", 1), graph.param("passes", 10_u32));
/// graph.fill(value, 1);
/// graph.repeat(passes, |graph, _| {
///     graph.map(value, value, expr!(|value| 2 * value));
/// });
///
/// let mut program = Device::open("reference")?.compile(&graph)?;
/// program.run()?;
/// assert_eq!(program.read(value)?, [1024]);
/// # Ok::<(), kernweld::Error>(())
/// ```
#[derive(Clone)]
pub struct Graph {
    pub(crate) inner: Arc<graph::Graph>,
    /// What some inputs and states start with, as little-endian bytes of the whole buffer.
    pub(crate) contents: BTreeMap<BufferId, Arc<[u8]>>,
    pub(crate) scope: Arc<Scope>,
    pub(crate) views: Views,
    pub(crate) mistake: Option<Arc<Diagnostic>>,
    /// While a library operation uses the builder, the place of the user's call.
    pub(crate) place: Option<Span>,
}

/// What later nodes can refer to.
#[derive(Clone, Default)]
pub(crate) struct Scope {
    pub names: Names<'static>,
    pub stamps: Stamps,
    pub kernels: Kernels,
    /// Of the buffers that a file declares with a struct.
    pub fields: BTreeMap<BufferId, Vec<Field>>,
    pub ranges: BTreeMap<BufferId, ImageRange>,
    /// If it was loaded from a file.
    pub source: Option<Source>,
    /// Each graph file that it calls.
    pub callees: HashMap<PathBuf, Arc<Value>>,
    pub scopes: Scopes,
    pub run_number: Option<ParamId>,
    /// The set-up of the graphs that it calls, until that can go before the outermost nodes.
    pub hoisted: Vec<Node>,
    /// How many bodies are being added to.
    pub nesting: usize,
    /// The nesting of the innermost set-up that is being added to, or else 0.
    pub setup_nesting: usize,
    pub bound_by_name: Vec<BoundByName>,
    pub resizable: Option<Resizable>,
}

/// The graph file that a graph was built from.
#[derive(Clone)]
pub(crate) struct Source {
    pub path: PathBuf,
    pub root: Arc<Value>,
    /// The sizes and params that the caller set, by name or by the shape of some data.
    pub settings: BTreeMap<String, Vec<Number>>,
    /// How many of the graph's outermost nodes it gave.
    pub nodes: usize,
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let buffers: Vec<_> = self.buffers().collect();
        f.debug_struct("Graph").field("name", &self.name()).field("buffers", &buffers).finish_non_exhaustive()
    }
}

/// One of a [`Graph`]'s buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BufferInfo<'a> {
    /// Its name in the graph.
    pub name: &'a str,
    /// The type of its elements.
    pub element: Element,
    /// Row-major dimensions.
    pub shape: &'a [u64],
    /// Who sees it, and what it holds when a run starts.
    pub role: Role,
    /// Whether the graph itself says what it starts with.
    pub has_contents: bool,
    /// The members of its struct, if a graph file gave it one as its type. Its last dimension then runs through one struct.
    pub fields: &'a [Field],
    /// The values that are black and white in an image, if it was given any.
    pub range: Option<ImageRange>,
    /// If it is a texture.
    pub texture: Option<TextureInfo<'a>>,
}

/// What makes a buffer a texture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TextureInfo<'a> {
    /// How it holds its texels.
    pub format: TextureFormat,
    /// That of its first level, with the elements of a texel as the last axis. With one level, it is the buffer's.
    pub shape: &'a [u64],
    /// How many mip levels follow each other in the buffer.
    pub levels: u32,
}

/// One number of a [`Graph`]'s params.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct ParamInfo<'a> {
    /// Its name in the graph, such as `dt`, `gravity[1]` or `air.drag`.
    pub name: &'a str,
    /// What it is in each new program.
    pub default: Number,
    /// Whether it follows other params, and so cannot be set.
    pub is_derived: bool,
}

/// An argument that a launch left out, and that took the buffer, size or param of its own name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BoundByName {
    /// The launch's name.
    pub node: String,
    /// A binding, an override, or `binding.member`.
    pub argument: String,
    /// What it took.
    pub source: NameKind,
}

/// What a name in a graph stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum NameKind {
    /// An array on the device.
    Buffer,
    /// A constant, fixed when the graph is compiled.
    Size,
    /// A number that may change between runs.
    Param,
    /// The number of a loop's iteration.
    Counter,
}

impl fmt::Display for NameKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl Graph {
    /// Reads a graph file and its kernels. [`GraphFile`] can change its sizes first.
    ///
    /// This crate reads no data files, so a buffer with a `file` key is an error here.
    pub fn load(path: impl AsRef<Path>) -> Result<Graph> {
        GraphFile::open(path)?.build()
    }

    /// What reports call it.
    pub fn name(&self) -> &str {
        &self.inner.name
    }

    /// Its buffers, in the order declared.
    pub fn buffers(&self) -> impl Iterator<Item = BufferInfo<'_>> {
        self.inner.buffers.iter().map(|(id, buffer)| BufferInfo {
            name: &buffer.name,
            element: buffer.element,
            shape: &buffer.shape,
            role: buffer.role,
            has_contents: self.contents.contains_key(&id),
            fields: self.scope.fields.get(&id).map_or(&[], Vec::as_slice),
            range: self.scope.ranges.get(&id).copied(),
            texture: self.inner.textures.get(&id).map(|it| TextureInfo {
                format: it.format,
                shape: &it.shape,
                levels: it.levels,
            }),
        })
    }

    /// The buffer of this name.
    pub fn buffer(&self, name: &str) -> Result<BufferInfo<'_>> {
        let found = self.buffers().find(|buffer| buffer.name == name);
        found
            .ok_or_else(|| Error::from_diagnostic(&self.lacks(NameKind::Buffer, name, Span::NONE), &self.inner.sources))
    }

    /// Its params that have names, number by number, in the order declared.
    pub fn params(&self) -> impl Iterator<Item = ParamInfo<'_>> {
        let names = &self.scope.names;
        self.inner.params.iter().filter_map(|(id, &graph::Param { ref name, default, .. })| {
            let is_named = matches!(names.get(name), Some(Meaning::Param(named)) if named == id);
            is_named.then(|| ParamInfo { name, default, is_derived: self.inner.is_derived(id) })
        })
    }

    /// The graph files and the kernel files that it was read from.
    pub fn source_files(&self) -> impl Iterator<Item = &Path> {
        self.scope
            .source
            .iter()
            .map(|source| &*source.path)
            .chain(self.scope.callees.keys().map(PathBuf::as_path))
            .chain(self.scope.kernels.paths())
    }

    /// The arguments that were left out and found by their names, in the order of the nodes.
    pub fn bound_by_name(&self) -> &[BoundByName] {
        &self.scope.bound_by_name
    }

    pub(crate) fn note_bound_by_name(&mut self, node: &str, argument: &str, source: NameKind) {
        let node = self.scope.scopes.qualify(node);
        self.scope_mut().bound_by_name.push(BoundByName { node, argument: argument.into(), source });
    }
}

impl BufferInfo<'_> {
    /// The product of its dimensions.
    pub fn elements(&self) -> u64 {
        if self.shape.contains(&0) { 0 } else { self.shape.iter().product() }
    }
}
