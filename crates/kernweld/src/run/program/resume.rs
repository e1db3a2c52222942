//! Saving a program to a checkpoint, and going on from one.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kernweld_compiler::graph::ParamId;

use super::Program;
use super::buffers::{READ, WRITE};
use crate::describe::builder::Key;
use crate::describe::resolve::Meaning;
use crate::run::checkpoint::{State, StateReader, number_of};
use crate::run::driver::memory::Condition;
use crate::{Checkpoint, Checkpointer, Number, Result};

impl Program {
    /// The number of its next run, from 0. It is the graph's [run number](crate::Graph::run_number), if that has one.
    pub fn next_run(&self) -> u64 {
        match self.compiled.graph().scope.run_number.map(|param| self.values[param]) {
            Some(Number::Int(number)) => number as u64,
            _ => self.runs,
        }
    }

    /// Keeps its states, its run number, the params that were set, and whether its set-up is done. A checkpoint that is
    /// in the folder is replaced whole or not at all. It waits for the runs that are queued.
    ///
    /// States that a failed run spoiled are refused. A [`Checkpointer`] can keep those from before such a run.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<()> {
        Checkpointer::open(folder)?.save(self)
    }

    /// Goes on from a checkpoint of [the same graph](Checkpoint::check), so that later runs give the bits of a program
    /// that never stopped. Inputs are not in a checkpoint, and stay as they are. A resizable program is
    /// first [resized](Program::resize) to the sizes that it had then.
    ///
    /// A param gets the value that it had been set to, unless this graph's [`GraphFile`](crate::GraphFile) set it.
    pub fn resume(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        checkpoint.check(self.graph())?;
        if let Some(graph) = checkpoint.at_its_sizes(self.graph())? {
            self.resize(&graph.resizable_sizes().collect::<Vec<_>>())?;
        }
        let (graph, manifest) = (self.graph().clone(), &checkpoint.manifest);
        let loaded = manifest.states.iter().try_for_each(|state| self.load_state(checkpoint, state));
        // If the files have changed since they were checked, the states are a mixture of two runs.
        let condition = if loaded.is_ok() { Condition::Good } else { Condition::Spoiled };
        for state in &manifest.states {
            let (visible, _) = self.find(Key::Name(&state.name), WRITE)?;
            self.backings[visible.home].iter().for_each(|backing| backing.memory.set_condition(condition));
        }
        loaded?;

        self.drain();
        for (name, id) in self.settable_params() {
            let kept = manifest.params.get(&name).and_then(|text| number_of(text));
            match (self.values[id], kept.filter(|_| !self.has_setting(&name))) {
                (Number::Float(_), Some(kept)) => self.values[id] = Number::Float(kept.to_f64()),
                (Number::Int(_), Some(kept @ Number::Int(_))) => self.values[id] = kept,
                _ => {}
            }
        }
        graph.scope.run_number.into_iter().for_each(|param| self.values[param] = manifest.next_run.into());
        self.is_first_run = graph.has_setup();
        (self.runs, self.slots, self.given) = (manifest.next_run, None, None);
        self.is_set_up = Arc::new(AtomicBool::new(manifest.is_set_up));
        Ok(())
    }

    fn load_state(&mut self, checkpoint: &Checkpoint, state: &State) -> Result<()> {
        let (visible, _) = self.find(Key::Name(&state.name), WRITE)?;
        let (mut reader, mut start) = (StateReader::open(checkpoint, state)?, 0);
        while let Some(piece) = reader.next_piece()? {
            self.write_at(visible, start, piece)?;
            start += piece.len() as u64;
        }
        Ok(())
    }

    pub(crate) fn stream_state(&self, name: &str, visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.for_each_piece(self.find(Key::Name(name), READ)?.0, visit)
    }

    /// It waits for the runs that are queued.
    pub(crate) fn has_done_setup(&self) -> bool {
        self.drain();
        self.is_set_up.load(Ordering::Relaxed) || !self.is_first_run
    }

    pub(crate) fn params_that_were_set(&self) -> impl Iterator<Item = (String, Number)> {
        let params = &self.compiled.graph().inner.params;
        let was_set = |(name, id): &(String, ParamId)| {
            self.has_setting(name) || self.values[*id].to_string() != params[*id].default.to_string()
        };
        self.settable_params().into_iter().filter(was_set).map(|(name, id)| (name, self.values[id]))
    }

    /// Those with names, but for the run number.
    fn settable_params(&self) -> Vec<(String, ParamId)> {
        let graph = &self.plan().written;
        let with_id = |name: &str| match graph.scope.names.get(name)? {
            Meaning::Param(id) if Some(id) != graph.scope.run_number => Some((name.to_owned(), id)),
            _ => None,
        };
        graph.params().filter(|param| !param.is_derived).filter_map(|param| with_id(param.name)).collect()
    }

    /// Whether the graph file was given a value for this param, or for the list that it is in.
    fn has_setting(&self, param: &str) -> bool {
        let list = param.split_once('[').filter(|_| param.ends_with(']')).map_or(param, |(list, _)| list);
        self.compiled.graph().scope.source.as_ref().is_some_and(|source| source.settings.contains_key(list))
    }
}
