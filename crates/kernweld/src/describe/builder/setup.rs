//! What differs from one run to the next: the set-up, and the run's number.

use std::collections::BTreeSet;

use kernweld_compiler::Arena;
use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::graph::{self, Node, NodeKind, ParamId, walk};

use crate::{Graph, Number, Param, Role};

impl Graph {
    /// The nodes that `add` adds run once in each program, before its first run. Only what they leave in states lasts.
    ///
    /// If that run is refused or fails, they run before the next one. They work on the memory that the states have in that
    /// run, which may be [bound](crate::Program::bind) or [lent](crate::Program::run_on).
    #[track_caller]
    pub fn setup(&mut self, add: impl FnOnce(&mut Graph)) {
        self.step(|graph, span| {
            graph.add_setup(span, |graph| {
                add(graph);
                Ok(())
            })
        });
    }

    /// The number of the run, from 0. Setting it says what the next run's is.
    ///
    /// It goes up when [`run`](crate::Program::run) succeeds, and when [`submit`](crate::Program::submit) queues a run.
    #[track_caller]
    pub fn run_number(&mut self) -> Param<u32> {
        let found = self.step(|graph, span| {
            let param = graph.run_param("run", span);
            Ok(graph.param_handle(param))
        });
        found.unwrap_or(Param::NONE)
    }

    pub(crate) fn run_param(&mut self, name: &str, span: Span) -> ParamId {
        let new = graph::Param { name: name.into(), default: Number::Int(0), span };
        let param = self.scope.run_number.unwrap_or_else(|| self.add_param(new));
        *self.scope_mut().run_number.insert(param)
    }

    /// Moves the run's number on, and says whether the graph has one.
    pub(crate) fn count_run(&self, values: &mut Arena<ParamId, Number>) -> bool {
        if let Some(Number::Int(number)) = self.scope.run_number.map(|param| &mut values[param]) {
            *number = number.saturating_add(1);
        }
        self.scope.run_number.is_some()
    }

    pub(crate) fn has_setup(&self) -> bool {
        matches!(self.inner.nodes.first(), Some(Node { kind: NodeKind::Setup(_), .. }))
    }

    pub(crate) fn add_setup(&mut self, span: Span, add: impl FnOnce(&mut Graph) -> Result<()>) -> Result<()> {
        let body = self.setup_body(add)?;
        if self.scope.nesting > 0 {
            return Err(Diagnostic::input(span, "set-up cannot be inside a loop, a branch or other set-up"));
        }
        self.hoist_setup(body, span);
        Ok(())
    }

    /// Collects the nodes of a set-up. The set-up of a graph that they call goes among them, so that it follows the
    /// earlier ones.
    pub(crate) fn setup_body(&mut self, add: impl FnOnce(&mut Graph) -> Result<()>) -> Result<Vec<Node>> {
        let scope = self.scope_mut();
        let outer =
            (std::mem::take(&mut scope.hoisted), std::mem::replace(&mut scope.setup_nesting, scope.nesting + 1));
        let (body, added) = self.nested(add);
        let scope = self.scope_mut();
        (scope.hoisted, scope.setup_nesting) = outer;
        added.map(|()| body)
    }

    /// Puts nodes after the set-up that there is, and before all others.
    pub(crate) fn hoist_setup(&mut self, body: Vec<Node>, span: Span) {
        let warnings = lost_work(&self.inner, &body);
        self.edit().warnings.extend(warnings);
        self.scope_mut().hoisted.push(Node { name: "set-up".into(), span, kind: NodeKind::Setup(body) });
        self.place_hoisted();
    }

    pub(super) fn place_hoisted(&mut self) {
        if self.scope.nesting != self.scope.setup_nesting || self.scope.hoisted.is_empty() {
            return;
        }
        let is_in_setup = self.scope.nesting > 0;
        let (mut hoisted, nodes) = (std::mem::take(&mut self.scope_mut().hoisted), &mut self.edit().nodes);
        if is_in_setup {
            nodes.extend(hoisted.iter_mut().flat_map(|setup| setup.kind.blocks_mut()).flat_map(std::mem::take));
        } else {
            let end = nodes.iter().take_while(|node| matches!(node.kind, NodeKind::Setup(_))).count();
            nodes.splice(end..end, hoisted);
        }
    }
}

/// A warning for each node of a set-up that has no state, and shares no temp or output with a later one.
fn lost_work(graph: &graph::Graph, body: &[Node]) -> Vec<Diagnostic> {
    let (mut used_later, mut warnings) = (BTreeSet::new(), Vec::new());
    for node in body.iter().rev() {
        let within = || walk(std::slice::from_ref(node));
        let loads = within().flat_map(|node| node.kind.formulas()).flat_map(|formula| formula.loads());
        let buffers =
            loads.chain(within().flat_map(|node| node.kind.views()).map(|view| view.bounds)).map(|slice| slice.buffer);
        let writable: Vec<_> = buffers.filter(|&id| graph.buffers[id].role != Role::Input).collect();
        let lasts = writable.iter().any(|id| graph.buffers[*id].role == Role::State || used_later.contains(id));
        if let Some(graph::Buffer { name, .. }) = writable.last().filter(|_| !lasts).map(|&id| &graph.buffers[id]) {
            let message =
                format!("`{}` has no effect in set-up, since `{name}` is zero when each run starts", node.name);
            warnings.push(Diagnostic::input(node.span, message).note("only a `state` keeps what set-up leaves in it"));
        }
        used_later.extend(writable);
    }
    warnings.reverse();
    warnings
}
