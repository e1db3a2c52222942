//! What tells one graph from another, for a checkpoint.
//!
//! A graph file is hashed as its user wrote it, less what cannot change a result, so the hash holds in every release.
//! Rust code has no text at run time. Its nodes are hashed as kernweld holds them, which only one release can repeat.

use std::collections::{BTreeMap, HashMap};
use std::hash::{Hash, Hasher};
use std::mem::discriminant;
use std::path::Path;
use std::sync::Arc;

use kernweld_compiler::graph::{Function, Launch, NodeKind, Operation, Variable, walk};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::describe::graph::Source;
use crate::describe::resolve::document::{Entry, Kind, Table, Value};
use crate::describe::resolve::{Meaning, Size};
use crate::stack::with_deep_stack;
use crate::{Graph, NameKind, Result, Role};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Code {
    /// Of the graph file and its kernel files.
    file: Option<String>,
    /// Of all the nodes, if Rust added any.
    rust: Option<String>,
    release: String,
}

impl Code {
    pub fn of(graph: &Graph) -> Result<Code> {
        let source = graph.scope.source.as_ref();
        let is_built = source.is_none_or(|source| source.nodes != graph.inner.nodes.len());
        Ok(Code {
            file: source.map(|source| {
                FileHasher { graph, files: Vec::new(), called: Vec::new(), hash: Digester::default() }.finish(source)
            }),
            rust: is_built.then(|| with_deep_stack(|| Ok(hash_built(graph)))).transpose()?,
            release: env!("CARGO_PKG_VERSION").into(),
        })
    }

    pub fn matches(&self, other: &Code) -> bool {
        let is_comparable = self.release == other.release || self.rust.is_none() || other.rust.is_none();
        self.file == other.file && (self.rust == other.rust || !is_comparable)
    }
}

pub(crate) fn sizes(graph: &Graph) -> BTreeMap<String, String> {
    let names = &graph.scope.names;
    let size = |name: &str| match names.get(name)? {
        Meaning::Size(Size::Known(constant)) => Some((name.to_owned(), constant.number().to_string())),
        _ => None,
    };
    names.of(&[NameKind::Size]).filter_map(size).collect()
}

#[derive(Default)]
struct Digester(Sha256);

impl Digester {
    /// Its length comes first, so that no two lists of parts are alike.
    fn add(&mut self, part: impl AsRef<[u8]>) {
        self.0.update((part.as_ref().len() as u64).to_le_bytes());
        self.0.update(part);
    }

    fn hex(self) -> String {
        self.0.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

impl Hasher for Digester {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        u64::from_le_bytes(self.0.clone().finalize().as_chunks().0[0])
    }
}

struct FileHasher<'a> {
    graph: &'a Graph,
    /// The file that is being hashed, after those that call it.
    files: Vec<&'a Path>,
    /// Each file counts once, however often it is called.
    called: Vec<&'a Path>,
    hash: Digester,
}

impl<'a> FileHasher<'a> {
    fn finish(mut self, source: &'a Source) -> String {
        self.file(&source.path, &source.root);
        for &module in self.graph.scope.kernels.imported() {
            self.hash.add(without_comments(&self.graph.inner.sources.text(module)));
        }
        self.hash.hex()
    }

    /// The sizes and params of a graph that is called are fixed, so they count too.
    fn callee(&mut self, value: &Value) {
        let path = self.folder().join(value.text("").unwrap_or_default());
        let Some((path, root)) = self.graph.scope.callees.get_key_value(&path) else { return };
        let position = self.called.iter().position(|known| known == path);
        self.hash.add(position.unwrap_or(self.called.len()).to_string());
        if position.is_none() {
            self.called.push(path);
            let table = root.table("").unwrap_or(Table::EMPTY);
            ["sizes", "params"].into_iter().filter_map(|key| table.get(key)).for_each(|section| self.value(section));
            self.file(path, root);
        }
    }

    fn folder(&self) -> &'a Path {
        self.files.last().and_then(|file| file.parent()).unwrap_or(Path::new(""))
    }

    fn file(&mut self, path: &'a Path, root: &Value) {
        self.files.push(path);
        let root = root.table("").unwrap_or(Table::EMPTY);
        let section = |name| root.table(name).unwrap_or(Table::EMPTY).entries;
        for key in ["counter", "setup", "nodes"] {
            self.hash.add(key);
            root.get(key).into_iter().for_each(|value| self.nodes(value));
        }
        // A param's number may change between runs, and the formula of one that follows others may not.
        for param in sorted(section("params")).into_iter().filter(|param| has_text(&param.value)) {
            self.hash.add(&param.key);
            self.value(&param.value);
        }
        for buffer in sorted(section("buffers")) {
            self.hash.add(&buffer.key);
            let keys = buffer.value.table("").unwrap_or(Table::EMPTY).entries;
            self.table(keys, &["range", "file"]);
        }
        self.files.pop();
    }

    fn nodes(&mut self, value: &Value) {
        let Kind::List(nodes) = &value.kind else { return self.value(value) };
        self.hash.add(format!("{} nodes", nodes.len()));
        nodes.iter().for_each(|node| self.table(node.table("").unwrap_or(Table::EMPTY).entries, &["name"]));
    }

    /// A node or a buffer.
    fn table(&mut self, entries: &[Entry], ignored: &[&str]) {
        for Entry { key, value, .. } in sorted(entries).into_iter().filter(|entry| !ignored.contains(&&*entry.key)) {
            self.hash.add(key);
            match (&**key, &value.kind) {
                ("body" | "otherwise", _) => self.nodes(value),
                ("graph", _) => self.callee(value),
                ("kernel" | "type", Kind::List(files)) => files.iter().for_each(|file| self.reference(file)),
                ("kernel" | "type", _) => self.reference(value),
                _ => self.value(value),
            }
        }
        self.hash.add("}");
    }

    /// `FILE` or `FILE:NAME`, with the file's code in place of its path.
    fn reference(&mut self, value: &Value) {
        let (text, graph) = (value.text("").unwrap_or_default(), self.graph);
        let read = |(file, name)| {
            let file = graph.scope.kernels.file_at(&self.folder().join::<&str>(file))?;
            Some((graph.inner.sources.text(file), name))
        };
        let (code, name) =
            text.rsplit_once(':').and_then(read).or_else(|| read((text, ""))).unwrap_or(("".into(), text));
        self.hash.add(without_comments(&code));
        self.hash.add(name);
    }

    fn value(&mut self, value: &Value) {
        match &value.kind {
            Kind::Text(text) => self.hash.add(format!("'{}", squeezed(text))),
            Kind::Number(number) => self.hash.add(number.to_string()),
            Kind::Bool(truth) => self.hash.add(truth.to_string()),
            Kind::List(items) => {
                self.hash.add(format!("{} items", items.len()));
                items.iter().for_each(|item| self.value(item));
            }
            Kind::Table(entries) => {
                self.hash.add(format!("{} keys", entries.len()));
                for entry in sorted(entries) {
                    self.hash.add(&entry.key);
                    self.value(&entry.value);
                }
            }
            _ => self.hash.add("other"),
        }
    }
}

fn sorted(entries: &[Entry]) -> Vec<&Entry> {
    let mut sorted: Vec<_> = entries.iter().collect();
    sorted.sort_by_key(|entry| &entry.key);
    sorted
}

fn has_text(value: &Value) -> bool {
    if let Kind::List(items) = &value.kind { items.iter().any(has_text) } else { matches!(value.kind, Kind::Text(_)) }
}

/// WGSL with no comments, which may be nested, and no needless spaces.
fn without_comments(mut text: &str) -> String {
    let (mut code, mut depth) = (String::new(), 0_usize);
    while let Some(letter) = text.chars().next() {
        let (kept, len) = if text.starts_with("/*") {
            depth += 1;
            (' ', 2)
        } else if depth > 0 && text.starts_with("*/") {
            depth -= 1;
            (' ', 2)
        } else if depth == 0 && text.starts_with("//") {
            (' ', text.find('\n').unwrap_or(text.len()))
        } else {
            (if depth == 0 { letter } else { ' ' }, letter.len_utf8())
        };
        code.push(kept);
        text = &text[len..];
    }
    squeezed(&code)
}

/// Keeps a space only between two words.
fn squeezed(text: &str) -> String {
    let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    text.split_whitespace().fold(String::new(), |joined, part| {
        let gap = if joined.ends_with(is_word) && part.starts_with(is_word) { " " } else { "" };
        joined + gap + part
    })
}

fn hash_built(graph: &Graph) -> String {
    let mut hash = Digester::default();
    for (id, buffer) in graph.inner.buffers.iter() {
        (buffer.role, buffer.element, &buffer.shape).hash(&mut hash);
        graph.contents.get(&id).filter(|_| buffer.role == Role::Input).hash(&mut hash);
    }
    graph.inner.derived.hash(&mut hash);
    let mut kernels = HashMap::new();
    walk(&graph.inner.nodes).for_each(|node| hash_node(&node.kind, &mut hash, &mut kernels));
    hash.hex()
}

/// It leaves out names, places, and the nodes within. `kernels` has the hash of each kernel that was seen.
fn hash_node(node: &NodeKind, hash: &mut Digester, kernels: &mut HashMap<*const Function, String>) {
    (discriminant(node), node.counts(), node.values()).hash(hash);
    node.blocks().iter().for_each(|block| block.len().hash(hash));
    node.views().iter().for_each(|view| (view.bounds, view.element, view.shape(), &view.motion).hash(hash));
    match node {
        NodeKind::Launch(Launch { function, grid, .. }) => {
            let kernel = kernels.entry(Arc::as_ptr(function)).or_insert_with(|| {
                let mut own = Digester::default();
                own.add(function.kernel.to_string());
                own.hex()
            });
            (kernel, discriminant(grid)).hash(hash);
        }
        NodeKind::Operation(operation) => {
            let option = match **operation {
                Operation::Reduce { axis, .. } => axis,
                Operation::Matmul { transposed: [a, b], .. } if a || b => Some(i128::from(a) + 2 * i128::from(b)),
                Operation::Scan { exclusive: flag, .. } | Operation::Random { normal: flag, .. } => Some(flag.into()),
                _ => None,
            };
            (operation.name(), option).hash(hash);
        }
        NodeKind::Gradient(gradient) => {
            gradient.of.iter().for_each(|(_, weights)| weights.is_some().hash(hash));
            gradient
                .by
                .iter()
                .for_each(|(by, _)| if let Variable::Param(id) = by { Some(id) } else { None }.hash(hash));
        }
        _ => {}
    }
}
