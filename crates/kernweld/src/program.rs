//! A compiled graph with its buffers and params.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use kernweld_compiler::Arena;
use kernweld_compiler::diagnostic::{Diagnostic, Span};
use kernweld_compiler::graph::{Buffer, BufferId, ParamId};
use kernweld_compiler::plan::{AllocationId, Slot};

use crate::backend::Executable;
use crate::{Error, ErrorKind, GraphStatistics, Number, Plan, Result, Role};

/// A graph on a device, ready to run again and again.
pub struct Program {
    plan: Plan,
    executable: Box<dyn Executable>,
    values: Arena<ParamId, Number>,
    /// What follows from `values`, until one changes.
    slots: Option<Arena<Slot, u64>>,
    /// The buffers that hold nothing that can be used: inputs not yet set, outputs not yet computed, and whatever a
    /// failed run may have left half written.
    invalid: BTreeSet<BufferId>,
    timeout: Option<Duration>,
    statistics: GraphStatistics,
}

impl Program {
    pub(crate) fn new(plan: Plan, executable: Box<dyn Executable>) -> Result<Program> {
        let graph = plan.graph.clone();
        let starts_invalid = |buffer: &Buffer| match buffer.role {
            Role::Input => buffer.bytes() > 0,
            role => role == Role::Output,
        };
        let mut program = Program {
            executable,
            values: graph.inner.params.items().iter().map(|param| param.default).collect(),
            slots: None,
            invalid: graph
                .inner
                .buffers
                .iter()
                .filter(|(_, buffer)| starts_invalid(buffer))
                .map(|(id, _)| id)
                .collect(),
            timeout: None,
            statistics: GraphStatistics::new(&graph.inner.name, &plan.inner),
            plan,
        };
        graph.contents.iter().try_for_each(|(&buffer, bytes)| program.fill(buffer, bytes))?;
        Ok(program)
    }

    /// Sets all of an input or state, from little-endian bytes.
    pub fn write_bytes(&mut self, buffer: &str, bytes: &[u8]) -> Result<()> {
        let id = self.find(buffer, [Role::Input, Role::State], "set")?;
        self.fill(id, bytes)
    }

    /// Gets all of an output or state, as little-endian bytes.
    pub fn read_bytes(&self, buffer: &str) -> Result<Vec<u8>> {
        let id = self.find(buffer, [Role::Output, Role::State], "read")?;
        if self.invalid.contains(&id) {
            return Err(Error::new(
                ErrorKind::Input,
                format!("`{buffer}` holds no result: the graph has not run, or its last run failed"),
            ));
        }
        let len = self.buffers()[id].bytes() as usize;
        let mut bytes = bytemuck::try_zeroed_vec(len)
            .map_err(|()| Error::new(ErrorKind::OutOfMemory, format!("out of memory for a copy of `{buffer}`")))?;
        self.executable.read(self.home(id), &mut bytes)?;
        Ok(bytes)
    }

    /// Sets a param for the runs that follow. Nothing is compiled again.
    pub fn set(&mut self, param: &str, value: impl Into<Number>) -> Result<()> {
        let params = &self.plan.graph.inner.params;
        let Some((id, declared)) = params.iter().find(|(_, known)| known.name == param) else {
            let unknown = Diagnostic::input(Span::NONE, format!("there is no param `{param}`"));
            return Err(self.error(&unknown.suggest(param, params.items().iter().map(|known| known.name.as_str()))));
        };
        self.values[id] = match (declared.default, value.into()) {
            (Number::Float(_), value) => Number::Float(value.to_f64()),
            (Number::Int(_), value @ Number::Int(_)) => value,
            (_, value) => {
                return Err(self.error(&Diagnostic::input(
                    declared.span,
                    format!("the param `{param}` is an integer, and {value} is not"),
                )));
            }
        };
        self.slots = None;
        Ok(())
    }

    /// Gives up on each later run that takes longer than this. A GPU cannot be interrupted, so it is lost then.
    pub fn set_timeout(&mut self, timeout: Option<Duration>) {
        self.timeout = timeout;
    }

    /// Runs the graph once, and waits for it.
    pub fn run(&mut self) -> Result<()> {
        let graph = &self.plan.graph.inner;
        if let Some(buffer) =
            self.invalid.iter().map(|&id| &graph.buffers[id]).find(|buffer| buffer.role != Role::Output)
        {
            let problem = if buffer.role == Role::Input {
                "is an input, and has no contents"
            } else {
                "is a state that a failed run left unfinished"
            };
            return Err(self.error(&Diagnostic::input(buffer.span, format!("`{}` {problem}", buffer.name))));
        }
        let slots = match self.slots.take() {
            Some(slots) => slots,
            None => self.plan.inner.params.evaluate(&graph.params, &self.values).map_err(|error| self.error(&error))?,
        };
        let started = Instant::now();
        let outcome = self.executable.run(&slots, self.timeout.and_then(|timeout| started.checked_add(timeout)));
        self.slots = Some(slots);
        match outcome {
            Ok(device_time) => {
                self.statistics.record_success(started.elapsed(), device_time);
                self.invalid.clear();
                Ok(())
            }
            Err(error) => {
                self.statistics.record_failure();
                self.invalid.extend(
                    graph
                        .buffers
                        .iter()
                        .filter(|(_, buffer)| matches!(buffer.role, Role::Output | Role::State))
                        .map(|(id, _)| id),
                );
                Err(Error::new(error.kind(), format!("running `{}`: {error}", graph.name)))
            }
        }
    }

    /// What the graph became.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Its runs so far.
    pub fn statistics(&self) -> GraphStatistics {
        self.statistics.clone()
    }

    fn buffers(&self) -> &Arena<BufferId, Buffer> {
        &self.plan.graph.inner.buffers
    }

    fn home(&self, buffer: BufferId) -> AllocationId {
        self.plan.inner.homes[buffer].unwrap_or_else(|| unreachable!("only a temporary can have no storage"))
    }

    fn error(&self, diagnostic: &Diagnostic) -> Error {
        Error::from_diagnostic(diagnostic, &self.plan.graph.inner.sources)
    }

    fn find(&self, name: &str, roles: [Role; 2], verb: &str) -> Result<BufferId> {
        let lower = |role: Role| format!("{role:?}").to_lowercase();
        Err(self.error(&match self.buffers().iter().find(|(_, buffer)| buffer.name == name) {
            Some((id, buffer)) if roles.contains(&buffer.role) => return Ok(id),
            Some((_, buffer)) => {
                let ([first, second], role) = (roles.map(lower), lower(buffer.role));
                Diagnostic::input(
                    buffer.span,
                    format!("`{name}` has the role `{role}`, and only an {first} or a {second} can be {verb}"),
                )
            }
            None => Diagnostic::input(Span::NONE, format!("there is no buffer `{name}`"))
                .suggest(name, self.buffers().items().iter().map(|buffer| buffer.name.as_str())),
        }))
    }

    fn fill(&mut self, id: BufferId, bytes: &[u8]) -> Result<()> {
        let buffer = &self.buffers()[id];
        if bytes.len() as u64 != buffer.bytes() {
            let message = format!("`{}` takes {} bytes, and was given {}", buffer.name, buffer.bytes(), bytes.len());
            return Err(self.error(&Diagnostic::input(buffer.span, message)));
        }
        self.executable.write(self.home(id), bytes)?;
        self.invalid.remove(&id);
        Ok(())
    }
}

impl std::fmt::Debug for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Program").field("graph", &self.plan.graph.inner.name).finish_non_exhaustive()
    }
}
