//! Calls of other graph files.
//!
//! The callee is read anew for each call, in a namespace of its own. There its sizes are numbers, its params stand for the
//! caller's formulas, and its inputs, outputs and states stand for the caller's views.

mod arguments;
mod builder;

use std::collections::{HashMap, HashSet};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use kernweld_compiler::Id;
use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::graph::{BufferId, Call, Formula, Node, NodeKind, Role, Slice, View, walk};

pub use builder::GraphCall;

use super::GraphFile;
use super::declarations::{Declaration, Declared};
use super::nodes::Loader;
use super::params::Params;
use crate::Graph;
use crate::describe::resolve::document::{self, Table, Value};
use arguments::Arguments;

/// The longest chain of calls.
const MAX_DEPTH: usize = 256;

/// The full name of each call so far, by its scope, its place and its sizes. A loop that is unrolled makes the same call
/// several times, and those share their states as they would in any other loop.
#[derive(Default)]
pub(super) struct Calls {
    names: HashMap<(String, Span, String), String>,
    /// What the set-up of each call works with, by its full name.
    setups: HashMap<String, HashSet<(Span, SetupOperand)>>,
}

/// What a caller may decide of a node in a callee's set-up.
#[derive(PartialEq, Eq, Hash)]
enum SetupOperand {
    Bytes(Slice),
    Number(Formula),
}

/// Each file is parsed once. `span` is the place that names it.
pub(super) fn open(graph: &mut Graph, path: &Path, span: Span) -> Result<GraphFile> {
    if let Some(known) = graph.scope.callees.get(path) {
        return Ok(GraphFile::of(path, Arc::clone(known)));
    }
    let file = document::read(path, "graph file", span, &mut graph.edit().sources)?;
    let callee = GraphFile::of(path, Arc::new(document::parse(&graph.inner.sources, file)?));
    callee.check_declarations()?;
    graph.scope_mut().callees.insert(path.into(), Arc::clone(&callee.root));
    Ok(callee)
}

impl Loader {
    /// The file that a `graph` key names. One that is being read keeps the path that it has, since recursion through `..`
    /// would make that longer with each call.
    pub(super) fn callee_path(&self, written: &str) -> PathBuf {
        let path = self.folder().join(written);
        if !Path::new(written).components().any(|part| part == Component::ParentDir) {
            return path;
        }
        let real_folder = |file: &Path| Path::new(".").join(file.parent()?).canonicalize().ok();
        let folder = real_folder(&path);
        let is_same = |file: &&PathBuf| file.file_name() == path.file_name() && real_folder(file) == folder;
        self.files.iter().rfind(is_same).filter(|_| folder.is_some()).cloned().unwrap_or(path)
    }

    pub(super) fn call(
        &mut self,
        graph: &mut Graph,
        path: &Path,
        args: Table<'_>,
        name: Option<&str>,
        span: Span,
    ) -> Result<()> {
        if self.files.len() > MAX_DEPTH {
            return Err(self.endless(path, span));
        }
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        self.files.push(path.into());
        let added = self.add_call(graph, path, args, name.unwrap_or(&stem), span);
        self.files.pop();
        added.map_err(|error| error.called_at(span))
    }

    fn endless(&self, path: &Path, span: Span) -> Diagnostic {
        let start = self.files.iter().rposition(|file| file == path).unwrap_or(self.files.len() - 2);
        let chain: Vec<_> =
            self.files[start..].iter().map(|it| &**it).chain([path]).map(|it| it.display().to_string()).collect();
        Diagnostic::input(
            span,
            format!("this call never ends: calls are nested more than {MAX_DEPTH} deep, which is the limit"),
        )
        .note(format!("the chain of calls is {} -> ...", chain.join(" -> ")))
        .note("a recursion needs a `when` on sizes alone, which ends it as the graph is loaded")
    }

    fn add_call(&mut self, graph: &mut Graph, path: &Path, args: Table<'_>, name: &str, span: Span) -> Result<()> {
        let mut callee = open(graph, path, span)?;
        let mut arguments = Arguments::read(graph, &mut callee, args, span)?;
        let sizes: Vec<_> =
            callee.settings.iter().map(|(size, setting)| format!("{size}={}", setting.values[0])).collect();
        let key = (graph.scope.scopes.qualify(""), span, sizes.join(" "));
        let full_name = self.calls.names.entry(key).or_insert_with(|| graph.scope_mut().scopes.new_name(name)).clone();
        arguments.set_aside(graph, &full_name, span)?;

        graph.scope_mut().scopes.enter(name, &full_name);
        let callers = std::mem::take(&mut graph.scope_mut().names);
        let call = self.load_callee(graph, &callee, &arguments, span);
        let warnings = arguments.left_out(&callee, &graph.scope.names, &callers, span);
        graph.scope_mut().names = callers;
        graph.scope_mut().scopes.leave();
        warnings.into_iter().for_each(|warning| graph.warn_once(warning));
        graph.push_node(Node { name: full_name, span, kind: NodeKind::Call(call?) });
        Ok(())
    }

    fn load_callee(
        &mut self,
        graph: &mut Graph,
        callee: &GraphFile,
        arguments: &Arguments,
        span: Span,
    ) -> Result<Call> {
        callee.load_names(graph)?;
        let params =
            Params::read(graph, callee.section("params").entries, |name| Some(arguments.params.get(name)?.0.clone()))?;
        params.bind(graph, |name| arguments.params.get(name)?.1)?;
        let (first_own, mut call) =
            (graph.inner.buffers.len(), Call { temporaries: Vec::new(), outputs: Vec::new(), body: Vec::new() });
        for declaration in callee.declarations() {
            let declaration = declaration?;
            let declared = declaration.work_out(graph, callee.folder())?;
            match arguments.buffers.iter().find(|given| given.name == declaration.name) {
                Some(given) => {
                    let view = given.fitted(&declaration, &declared, graph)?;
                    call.outputs.extend((declaration.role == Role::Output).then(|| view.clone()));
                    declaration.bind(view, declared.item.is_some(), graph);
                }
                None => call.temporaries.extend(callee.add_own(&declaration, declared, graph, span)?),
            }
        }
        if let Some(setup) = callee.table().get("setup") {
            self.load_setup(graph, setup, first_own, &call, span)?;
        }
        Ok(Call { body: self.block(graph, callee.table().get("nodes"), "nodes")?, ..call })
    }

    /// The buffers from `first_own` on are the callee's.
    fn load_setup(
        &mut self,
        graph: &mut Graph,
        setup: &Value,
        first_own: usize,
        call: &Call,
        span: Span,
    ) -> Result<()> {
        let (name, first_counter) = (graph.scope.scopes.qualify("set-up"), graph.inner.counters.len());
        let body = graph.setup_body(|graph| self.nodes(graph, setup, "setup"))?;
        walk(&body).try_for_each(|node| require_hoistable(node, first_own, first_counter, graph))?;
        let operands = setup_operands(&body, graph);
        // A later iteration of an unrolled loop shares the set-up of the first, so the counter must not change it.
        if let Some(first) = self.calls.setups.get(&name) {
            let changed = operands.difference(first).map(|&(span, _)| span).min_by_key(|span| span.range().start);
            return changed
                .map_or(Ok(()), |span| Err(unhoistable(span, "set-up depends on the caller's counter".into())));
        }
        self.calls.setups.insert(name.clone(), operands);
        let kind = NodeKind::Call(Call { temporaries: call.temporaries.clone(), outputs: Vec::new(), body });
        graph.hoist_setup(vec![Node { name, span, kind }], setup.span);
        Ok(())
    }
}

impl GraphFile {
    /// Adds a buffer that the call at `span` has no argument for, and gives it if it is a temporary.
    fn add_own(
        &self,
        declaration: &Declaration<'_>,
        mut declared: Declared,
        graph: &mut Graph,
        span: Span,
    ) -> Result<Option<BufferId>> {
        let (name, full_name) = (declaration.name, declared.buffer.name.clone());
        match declaration.role {
            Role::Temp | Role::Output => {
                declared.buffer.role = Role::Temp;
                return self.add_buffer(declaration, declared, graph).map(Some);
            }
            _ if declaration.file.is_some() || declaration.role == Role::Input && declaration.data.is_none() => {
                let why = if declaration.file.is_some() {
                    "has a `file`, which only the outermost graph can"
                } else {
                    "is an input"
                };
                return Err(Diagnostic::input(span, format!("this call has no argument for `{name}`"))
                    .label(declaration.span, format!("it {why}")));
            }
            _ => {}
        }
        match graph.scope.scopes.buffers_of_calls.get(&full_name) {
            Some(&known) => declaration.bind(graph.inner.whole(known), declared.item.is_some(), graph),
            None if graph.buffers().any(|buffer| buffer.name == full_name) => {
                return Err(Diagnostic::input(span, format!("`{full_name}` is the name of two buffers"))
                    .note("give this call a `name`"));
            }
            None => {
                let id = self.add_buffer(declaration, declared, graph)?;
                graph.scope_mut().scopes.buffers_of_calls.insert(full_name, id);
            }
        }
        Ok(None)
    }
}

/// A callee's set-up runs before all the caller's nodes: outside its loops, and when its temporaries and outputs hold
/// nothing. The buffers and the counters from the given ones on are the callee's.
fn require_hoistable(node: &Node, first_buffer: usize, first_counter: usize, graph: &Graph) -> Result<()> {
    let (buffers, formulas) = (&graph.inner.buffers, || node.kind.formulas());
    let is_lost = |id: &BufferId| id.index() < first_buffer && matches!(buffers[*id].role, Role::Temp | Role::Output);
    let message = if let Some(view) = node.kind.views().into_iter().find(|view| is_lost(&view.bounds.buffer)) {
        let (name, bound) = (&view.name, &buffers[view.bounds.buffer].name);
        format!("set-up uses `{name}`, but the call binds that to `{bound}`, which is zero when each run starts")
    } else if let Some(id) = formulas().flat_map(Formula::loads).map(|slice| slice.buffer).find(is_lost) {
        format!("set-up depends on the caller's `{}`, which is zero when each run starts", buffers[id].name)
    } else if let Some(id) = formulas().flat_map(Formula::counters).find(|id| id.index() < first_counter) {
        format!("set-up depends on the caller's counter `{}`", graph.inner.counters[id])
    } else {
        return Ok(());
    };
    Err(unhoistable(node.span, message))
}

fn unhoistable(span: Span, message: String) -> Diagnostic {
    Diagnostic::input(span, message).note("set-up runs once, before all the caller's nodes")
}

/// Temporaries and counters are left out, since each reading of the callee has new ones.
fn setup_operands(body: &[Node], graph: &Graph) -> HashSet<(Span, SetupOperand)> {
    let mut operands = HashSet::new();
    for Node { span, kind, .. } in walk(body) {
        let slices = kind.views().into_iter().map(View::footprint).chain(kind.formulas().flat_map(Formula::loads));
        let bytes =
            slices.filter(|slice| graph.inner.buffers[slice.buffer].role != Role::Temp).map(SetupOperand::Bytes);
        let numbers = kind.formulas().filter(|formula| !formula.needs_device()).cloned().map(SetupOperand::Number);
        operands.extend(bytes.chain(numbers).map(|operand| (*span, operand)));
    }
    operands
}
