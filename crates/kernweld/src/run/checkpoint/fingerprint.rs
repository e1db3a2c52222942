//! What tells one graph from another, for a checkpoint.
//!
//! A graph file is hashed as its user wrote it, less what cannot change a result, so the hash holds in every release.
//! Rust code has no text at run time. Its nodes are hashed as kernweld holds them, which only one release can repeat.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use kernweld_compiler::graph::{Argument, Field, Function, Loop, Node, NodeKind};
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
            file: source.map(|source| FileHasher { graph, source, hash: Hash::default() }.finish()),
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
struct Hash(Sha256);

impl Hash {
    /// Its length comes first, so that no two lists of parts are alike.
    fn add(&mut self, part: impl AsRef<[u8]>) {
        self.0.update((part.as_ref().len() as u64).to_le_bytes());
        self.0.update(part);
    }

    fn finish(self) -> String {
        self.0.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

struct FileHasher<'a> {
    graph: &'a Graph,
    source: &'a Source,
    hash: Hash,
}

impl FileHasher<'_> {
    fn finish(mut self) -> String {
        let root = self.source.root.table("").unwrap_or(Table::EMPTY);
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
        self.hash.finish()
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
                ("body", _) => self.nodes(value),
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
            let file = graph.scope.kernels.file_at(&self.source.path.parent()?.join::<&str>(file))?;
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
    let mut hash = Hash::default();
    for (id, buffer) in graph.inner.buffers.iter() {
        hash.add(format!("{} {} {:?}", buffer.role, buffer.element, buffer.shape));
        graph.contents.get(&id).filter(|_| buffer.role == Role::Input).into_iter().for_each(|bytes| hash.add(bytes));
    }
    graph.scope.derived.formulas().for_each(|formula| hash.add(format!("{formula:?}")));
    hash_nodes(&graph.inner.nodes, &mut hash, &mut HashMap::new());
    hash.finish()
}

/// It leaves out names and places. `kernels` has the hash of each kernel that was seen.
fn hash_nodes(nodes: &[Node], hash: &mut Hash, kernels: &mut HashMap<*const Function, String>) {
    for node in nodes {
        match &node.kind {
            NodeKind::Launch(launch) => {
                hash.add(kernels.entry(Arc::as_ptr(&launch.function)).or_insert_with(|| {
                    let mut own = Hash::default();
                    own.add(launch.function.kernel.to_string());
                    own.finish()
                }));
                hash.add(format!("{:?}", launch.grid));
                for argument in &launch.arguments {
                    match argument {
                        Argument::Buffer(slice) => hash.add(format!("{slice:?}")),
                        Argument::Values(fields) => fields
                            .iter()
                            .for_each(|Field { offset, value, .. }| hash.add(format!("{offset} {value:?}"))),
                    }
                }
            }
            NodeKind::Loop(Loop { count, until, is_setup, body, .. }) => {
                hash.add(format!("{count:?} {until:?} {is_setup} {}", body.len()));
                hash_nodes(body, hash, kernels);
            }
            other => hash.add(format!("{other:?}")),
        }
    }
}
