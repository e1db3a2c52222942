//! Programs by name, for many threads.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::DerefMut;
use std::sync::Arc;

use kernweld_compiler::diagnostic::{Diagnostic, Sources, Span};
use parking_lot::{Mutex, RwLock};

use crate::{CompiledGraph, Error, GraphReport, Program, RegistryReport, Result};

/// Named programs, with one report over them all. Clones share it, also between threads.
#[derive(Clone, Debug, Default)]
pub struct Registry(Arc<RwLock<BTreeMap<String, SharedProgram>>>);

/// A program that threads take turns with. It outlives its removal from the [`Registry`].
#[derive(Clone, Debug)]
pub struct SharedProgram {
    compiled: CompiledGraph,
    program: Arc<Mutex<Program>>,
}

impl SharedProgram {
    /// Waits until no other thread has it, so that a write, a run and a read belong together.
    pub fn lock(&self) -> impl DerefMut<Target = Program> + '_ {
        self.program.lock()
    }

    /// Its code and statistics, which need no lock.
    pub fn compiled(&self) -> &CompiledGraph {
        &self.compiled
    }
}

impl Registry {
    /// An empty one.
    pub fn new() -> Registry {
        Registry::default()
    }

    /// Adds a program under a name that is not taken.
    pub fn add(&self, name: &str, program: Program) -> Result<SharedProgram> {
        match self.0.write().entry(name.to_owned()) {
            Entry::Occupied(_) => Err(Error::input(format!("the registry already has a graph `{name}`"))),
            Entry::Vacant(entry) => {
                let compiled = program.compiled().clone();
                Ok(entry.insert(SharedProgram { compiled, program: Arc::new(Mutex::new(program)) }).clone())
            }
        }
    }

    /// The program of this name.
    pub fn get(&self, name: &str) -> Result<SharedProgram> {
        let programs = self.0.read();
        programs.get(name).cloned().ok_or_else(|| unknown(name, &programs))
    }

    /// The names, in order.
    pub fn list(&self) -> Vec<String> {
        self.0.read().keys().cloned().collect()
    }

    /// Adds a [duplicate](Program::duplicate) of a program, with statistics of its own. Nothing is compiled again.
    pub fn clone_graph(&self, name: &str, new_name: &str) -> Result<SharedProgram> {
        let original = self.get(name)?;
        let copy = original.lock().duplicate_as(original.compiled.renamed(new_name))?;
        self.add(new_name, copy)
    }

    /// Takes a program out.
    pub fn remove(&self, name: &str) -> Result<SharedProgram> {
        let mut programs = self.0.write();
        programs.remove(name).ok_or_else(|| unknown(name, &programs))
    }

    /// Runs a program once, and waits for it.
    pub fn run(&self, name: &str) -> Result<()> {
        self.get(name)?.lock().run()
    }

    /// Sets the counters of every graph back.
    pub fn reset_statistics(&self) {
        self.0.read().values().for_each(|shared| shared.compiled.monitor().reset());
    }

    /// Each graph's reports, and their totals. It does not wait for runs.
    pub fn report(&self) -> RegistryReport {
        let programs = self.0.read();
        let graph = |(name, shared): (&String, &SharedProgram)| GraphReport::new(name, &shared.compiled);
        // Programs of one compiled graph share their statistics, which count once.
        let mut monitors: Vec<_> =
            programs.values().map(|shared| shared.compiled.monitor().identity()).zip(0..).collect();
        monitors.sort_unstable();
        monitors.dedup_by_key(|(identity, _)| *identity);
        RegistryReport::new(programs.iter().map(graph).collect(), monitors.into_iter().map(|(_, index)| index))
    }
}

fn unknown(name: &str, programs: &BTreeMap<String, SharedProgram>) -> Error {
    let error = Diagnostic::input(Span::NONE, format!("the registry has no graph `{name}`"));
    Error::from_diagnostic(&error.suggest(name, programs.keys().map(String::as_str)), &Sources::default())
}
