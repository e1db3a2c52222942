//! What differs from one run to the next: the set-up, and the run's number. Each is a param that the program moves on.

use std::collections::BTreeSet;

use kernweld_compiler::Arena;
use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::graph::{self, Count, Loop, Node, NodeKind, ParamId, Slice};

use crate::{Graph, Number, Param, Role};

#[derive(Clone, Copy, Default)]
pub(crate) struct Runs {
    pub number: Option<ParamId>,
    /// 1 until a run has succeeded, and then 0.
    is_first: Option<ParamId>,
    /// How many of the graph's first nodes are set-up.
    setups: usize,
}

impl Runs {
    /// Says whether a value changed.
    pub fn end_setup(self, values: &mut Arena<ParamId, Number>) -> bool {
        self.is_first.is_some_and(|param| std::mem::replace(&mut values[param], Number::Int(0)) != Number::Int(0))
    }

    pub fn is_before_setup(self, values: &Arena<ParamId, Number>) -> bool {
        self.is_first.is_some_and(|param| values[param] != Number::Int(0))
    }

    /// Sets the run's number, and makes the set-up due until the program says that it is done.
    pub fn resume(self, values: &mut Arena<ParamId, Number>, next_run: u64) {
        self.number.into_iter().for_each(|param| values[param] = next_run.into());
        self.is_first.into_iter().for_each(|param| values[param] = Number::Int(1));
    }

    /// Says whether a value changed.
    pub fn count_run(self, values: &mut Arena<ParamId, Number>) -> bool {
        if let Some(Number::Int(number)) = self.number.map(|param| &mut values[param]) {
            *number = number.saturating_add(1);
        }
        self.number.is_some()
    }
}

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
        let new = graph::Param { name: name.into(), default: Number::Int(0), span, is_expression: false };
        let param = self.scope.runs.number.unwrap_or_else(|| self.add_param(new));
        *self.scope_mut().runs.number.insert(param)
    }

    /// Set-up is a loop of one pass in the first run, and of none in the others.
    pub(crate) fn add_setup(&mut self, span: Span, add: impl FnOnce(&mut Graph) -> Result<()>) -> Result<()> {
        let (mut body, added) = self.nested(add);
        added?;
        if self.scope.nesting > 0 {
            return Err(Diagnostic::input(span, "set-up cannot be inside a loop or other set-up"));
        }
        let warnings = lost_work(&self.inner, &body);
        self.edit().warnings.extend(warnings);
        let used: BTreeSet<_> = body.iter().flat_map(|node| node.kind.slices()).map(|slice| slice.buffer).collect();
        for (id, buffer) in used.into_iter().map(|id| (id, &self.inner.buffers[id])) {
            if matches!(buffer.role, Role::Temp | Role::Output) {
                let kind =
                    NodeKind::Fill { to: Slice { buffer: id, start: 0, len: buffer.bytes() }, value: Number::Int(0) };
                body.push(Node { name: format!("zero {}", buffer.name), span, kind });
            }
        }
        let new = graph::Param { name: "is the first run".into(), default: Number::Int(1), span, is_expression: false };
        let is_first = self.scope.runs.is_first.unwrap_or_else(|| self.add_param(new));
        let kind =
            NodeKind::Loop(Loop { count: Count::Param(is_first), until: None, counter: None, is_setup: true, body });
        let Runs { number, setups, .. } = self.scope.runs;
        let nodes = &mut self.edit().nodes;
        // `add` may have put another graph in this one's place.
        nodes.insert(setups.min(nodes.len()), Node { name: "set-up".into(), span, kind });
        self.scope_mut().runs = Runs { number, is_first: Some(is_first), setups: setups + 1 };
        Ok(())
    }
}

/// A warning for each node of a set-up that has no state, and shares no temp or output with a later one.
fn lost_work(graph: &graph::Graph, body: &[Node]) -> Vec<Diagnostic> {
    let (mut used_later, mut warnings) = (BTreeSet::new(), Vec::new());
    for node in body.iter().rev() {
        let buffers = node.kind.slices().into_iter().map(|slice| slice.buffer);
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
