//! Programs that start where another is now.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kernweld_compiler::Arena;
use kernweld_compiler::graph::{BufferId, ParamId};
use kernweld_compiler::plan::Slot;

use super::{Backing, Program};
use crate::run::compiled::Visible;
use crate::run::queue::Bindings;
use crate::{CompiledGraph, Number, Result, Role};

type Snapshot = (Arc<Arena<Slot, u64>>, Arc<Bindings>, Option<Duration>);

/// The bytes of some of a graph's buffers.
pub(crate) type Contents = BTreeMap<BufferId, Vec<u8>>;

/// All that a program's next run depends on, on the host.
#[derive(Clone)]
pub(crate) struct Start {
    pub values: Arena<ParamId, Number>,
    pub is_first_run: bool,
    /// Of the inputs and states.
    pub contents: Contents,
    pub timeout: Option<Duration>,
}

impl Program {
    /// A program with the same code, statistics and params, and a copy of each buffer. Inputs that are
    /// [`Buffer`](crate::Buffer)s stay shared.
    pub fn duplicate(&self) -> Result<Program> {
        self.duplicate_as(self.compiled.clone())
    }

    pub(crate) fn duplicate_as(&self, compiled: CompiledGraph) -> Result<Program> {
        self.copy_as(compiled, |visible, backing| {
            (backing.is_shared && visible.role == Role::Input).then_some(Some(backing.clone()))
        })
    }

    /// For any plan with the same buffers on the same device. It reads this program's own inputs, so it must not outlive
    /// the caller's hold on this one.
    pub(super) fn stand_in(&self, compiled: CompiledGraph) -> Result<Program> {
        let copy = self.copy_as(compiled, |visible, backing| match visible.role {
            Role::Input => Some(Some(backing.clone())),
            Role::Output => Some(None),
            _ => None,
        })?;
        Ok(Program { prints: false, given: None, ..copy })
    }

    /// A [stand-in](Program::stand_in) that is past its set-up.
    pub(crate) fn understudy(&mut self, compiled: CompiledGraph) -> Result<Program> {
        let mut copy = self.stand_in(compiled.clone())?;
        if copy.is_first_run {
            copy.run()?;
        }
        Ok(copy)
    }

    /// Goes on with another plan of the same graph on the same device.
    pub(crate) fn switch_to(&mut self, compiled: CompiledGraph) -> Result<()> {
        let compiled = compiled.with_resizer(self.compiled.resizer().cloned());
        let compiled = compiled.with_held_plans(self.compiled.held_plans().cloned());
        let mut next = self.copy_as(compiled, |_, backing| Some(Some(backing.clone())))?;
        self.carry_outcomes(&mut next);
        *self = Program { prints: self.prints, stream: self.stream, patience: self.patience.clone(), ..next };
        Ok(())
    }

    /// Each buffer is copied, unless `instead` has something else for it.
    fn copy_as(
        &self,
        compiled: CompiledGraph,
        instead: impl Fn(Visible, &Backing) -> Option<Option<Backing>>,
    ) -> Result<Program> {
        self.drain();
        let (mut copy, account) = (Program::without_contents(compiled.clone()), compiled.account());
        (copy.values, copy.timeout, copy.runs) = (self.values.clone(), self.timeout, self.runs);
        copy.given.clone_from(&self.given);
        copy.was_set.clone_from(&self.was_set);
        copy.is_first_run &= !self.has_done_setup();
        for (&own, theirs) in self.compiled.visible().iter().zip(compiled.visible()) {
            let Some(backing) = &self.backings[own.home] else { continue };
            let duplicate = || {
                let memory = backing.memory.duplicate(|purpose, bytes| account.take(purpose, bytes))?;
                // Runs do this only for memory that is shared, which the original may be.
                compiled.zero_unwritten(*theirs, &memory)?;
                Ok(Some(Backing { memory, is_shared: false }))
            };
            let backing = instead(own, backing).map_or_else(duplicate, Ok);
            copy.backings[theirs.home] = backing.map_err(|error| self.compiled.failed(error))?;
        }
        Ok(copy)
    }

    /// What its next run would start from.
    pub(crate) fn start(&mut self) -> Result<Start> {
        self.drain();
        self.slots()?;
        Ok(Start {
            values: self.values.clone(),
            is_first_run: self.is_first_run,
            contents: self.contents(&[Role::Input, Role::State])?,
            timeout: self.timeout,
        })
    }

    /// It prints nothing.
    pub(crate) fn started(compiled: CompiledGraph, start: &Start) -> Result<Program> {
        let mut program = Program::without_contents(compiled.clone());
        (program.values, program.timeout, program.prints) = (start.values.clone(), start.timeout, false);
        program.is_first_run &= start.is_first_run;
        for visible in compiled.visible() {
            start.contents.get(&visible.buffer).map_or(Ok(()), |bytes| program.write_at(*visible, 0, bytes))?;
        }
        Ok(program)
    }

    pub(crate) fn contents(&self, roles: &[Role]) -> Result<Contents> {
        let chosen = self.compiled.visible().iter().filter(|visible| roles.contains(&visible.role));
        chosen.map(|&visible| Ok((visible.buffer, self.read_at(visible, 0..self.declared(visible).bytes())?))).collect()
    }

    /// Its params, memory and timeout, as a run would get them.
    pub(crate) fn snapshot(&mut self) -> Result<Snapshot> {
        Ok((self.slots()?, self.prepare()?, self.timeout))
    }
}
