//! Programs by name, for many threads.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use kernweld_compiler::diagnostic::{Diagnostic, Sources, Span};
use parking_lot::{Mutex, MutexGuard, RwLock};

use crate::{CompiledGraph, Error, GraphReport, Program, RegistryReport, Result};

/// Named programs, with one report over them all. Clones share it, also between threads.
///
/// ```
/// use kernweld::prelude::*;
///
/// let mut graph = Graph::new("count");
/// let count = graph.state::<u32>("count", 1);
/// graph.map(count, count, expr!(|count| count + 1));
///
/// let registry = kernweld::Registry::new();
/// registry.add("first", Device::open("reference")?.compile(&graph)?)?;
/// registry.run("first")?;
/// let second = registry.clone_graph("first", "second")?;
/// registry.run("second")?;
/// assert_eq!(second.lock().read(count)?, [2]);
/// assert_eq!(registry.report().aggregate.total_executions, 2);
/// # Ok::<(), kernweld::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Registry(Arc<RwLock<BTreeMap<String, SharedProgram>>>);

/// A program that threads take turns with. It outlives its removal from the [`Registry`].
#[derive(Clone, Debug)]
pub struct SharedProgram(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    /// The program's, as its last holder left it.
    compiled: RwLock<CompiledGraph>,
    program: Mutex<Program>,
}

struct Held<'a> {
    compiled: &'a RwLock<CompiledGraph>,
    program: MutexGuard<'a, Program>,
}

impl SharedProgram {
    /// Waits until no other thread has it, so that a write, a run and a read belong together.
    ///
    /// As with a mutex, a thread that holds it and locks it again waits for ever. [`Registry::run`] and
    /// [`Registry::clone_graph`] lock it too.
    pub fn lock(&self) -> impl DerefMut<Target = Program> + '_ {
        Held { compiled: &self.0.compiled, program: self.0.program.lock() }
    }

    /// Its code and statistics, with no wait for whoever has the program.
    pub fn compiled(&self) -> CompiledGraph {
        self.0.compiled.read().clone()
    }
}

impl Deref for Held<'_> {
    type Target = Program;

    fn deref(&self) -> &Program {
        &self.program
    }
}

impl DerefMut for Held<'_> {
    fn deref_mut(&mut self) -> &mut Program {
        &mut self.program
    }
}

impl Drop for Held<'_> {
    /// The holder may have tuned the program, or put another in its place.
    fn drop(&mut self) {
        let _earlier = std::mem::replace(&mut *self.compiled.write(), self.program.compiled().clone());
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
                let compiled = RwLock::new(program.compiled().clone());
                Ok(entry.insert(SharedProgram(Arc::new(Shared { compiled, program: Mutex::new(program) }))).clone())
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
        let copy = {
            let program = original.0.program.lock();
            program.duplicate_as(program.compiled().renamed(new_name))?
        };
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
        self.0.read().values().for_each(|shared| shared.compiled().monitor().reset());
    }

    /// Each graph's reports, and their totals. It does not wait for runs.
    pub fn report(&self) -> RegistryReport {
        let graphs: Vec<_> = self.0.read().iter().map(|(name, shared)| (name.clone(), shared.compiled())).collect();
        // Programs of one compiled graph share their statistics, which count once.
        let mut monitors: Vec<_> = graphs.iter().map(|(_, graph)| graph.monitor().identity()).zip(0..).collect();
        monitors.sort_unstable();
        monitors.dedup_by_key(|(identity, _)| *identity);
        let reports = graphs.iter().map(|(name, graph)| GraphReport::new(name, graph)).collect();
        RegistryReport::new(reports, monitors.into_iter().map(|(_, index)| index))
    }
}

fn unknown(name: &str, programs: &BTreeMap<String, SharedProgram>) -> Error {
    let error = Diagnostic::input(Span::NONE, format!("the registry has no graph `{name}`"));
    Error::from_diagnostic(&error.suggest(name, programs.keys().map(String::as_str)), &Sources::default())
}
