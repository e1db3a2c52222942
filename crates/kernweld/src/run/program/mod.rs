//! A compiled graph with its buffers and params.

mod buffers;
mod callable;
mod checkpointer;
mod copies;
mod lengths;
mod loops;
mod resize;
mod resume;
mod setup;
mod shifted;
mod slices;
mod textures;

use std::collections::{BTreeSet, HashMap};
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use kernweld_compiler::diagnostic::{Diagnostic, Span};
use kernweld_compiler::graph::ParamId;
use kernweld_compiler::plan::{AllocationId, Slot};
use kernweld_compiler::{Arena, Id};

pub use callable::{Callable, Given};
pub use checkpointer::Checkpointer;
pub(crate) use copies::{Contents, Start};
pub use slices::Slices;

use crate::describe::builder::{Key, Private};
use crate::run::compiled::Visible;
use crate::run::driver::memory::{Memory, Promise};
use crate::run::driver::{Memories, Patience, Stream};
use crate::run::queue::{Bindings, Job, RunQueue, Runner, Setup};
use crate::run::statistics::FailedAt;
use crate::{
    CompiledGraph, Error, Graph, GraphStatistics, Monitor, Number, ParamKey, ParamValue, Plan, Result, Role, Run,
};

/// A graph on a device, ready to run again and again.
///
/// Its memory is allocated when it is first written or run, so a buffer that is [bound](Program::bind) before then
/// replaces nothing. Later runs allocate none, unless new lengths in its params give it another plan.
///
/// ```
/// use kernweld::prelude::*;
///
/// let mut graph = Graph::new("steps");
/// let (x, step) = (graph.state::<f32>("x", 2), graph.param("step", 1.0_f32));
/// graph.map(x, x, expr!(|x| x + step));
///
/// let device = Device::open("reference")?;
/// let (mut program, buffer) = (device.compile(&graph)?, device.buffer_from(&[10.0, 20.0])?);
/// program.bind(x, &buffer)?;
/// program.run()?;
/// program.set(step, 0.5)?;
/// let queued = program.submit()?;
/// queued.wait()?;
/// assert_eq!(buffer.read(..)?, [11.5, 21.5]);
///
/// let mut own = [0.0, 1.0];
/// program.run_on(Slices::new().output(x, &mut own))?;
/// assert_eq!((own, program.statistics().total_executions), ([0.5, 1.5], 3));
/// # Ok::<(), kernweld::Error>(())
/// ```
pub struct Program {
    compiled: CompiledGraph,
    values: Arena<ParamId, Number>,
    was_set: Arena<ParamId, bool>,
    /// What follows from `values`, until one changes.
    slots: Option<Arc<Arena<Slot, u64>>>,
    /// Whether the graph has a set-up, and `slots` are for a run that does it.
    is_first_run: bool,
    /// Set by the run that does the set-up, which may be in the queue.
    is_set_up: Arc<AtomicBool>,
    /// Until a run is started, the states that the caller wrote and that the set-up is not yet known to keep.
    given: Option<BTreeSet<String>>,
    /// The runs so far, with those before the checkpoint that it resumed from.
    runs: u64,
    backings: Arena<AllocationId, Option<Backing>>,
    /// What follows from `backings`, until one changes.
    bindings: Option<Arc<Bindings>>,
    timeout: Option<Duration>,
    stream: Option<Stream>,
    run_queue: Option<RunQueue>,
    /// Whether its kernels print, and its device shows that.
    prints: bool,
    /// When the blocks of its last sizes went back to the pool, by that one's clock.
    left_in_pool: Range<u64>,
    /// For the lengths in its params.
    patience: Patience<Vec<Number>>,
}

#[derive(Clone)]
struct Backing {
    memory: Arc<Memory>,
    /// Whether a [`crate::Buffer`] was made of it. Only then do runs have to take turns with others.
    is_shared: bool,
}

impl Program {
    pub(crate) fn new(compiled: CompiledGraph) -> Result<Program> {
        let mut program = Program::without_contents(compiled.clone());
        for visible in compiled.visible() {
            if let Some(bytes) = compiled.graph().contents.get(&visible.buffer) {
                program.write_at(*visible, 0, bytes)?;
            }
        }
        Ok(program)
    }

    fn without_contents(compiled: CompiledGraph) -> Program {
        Program {
            values: compiled.graph().inner.defaults(),
            was_set: compiled.graph().inner.params.table(false),
            slots: None,
            is_first_run: compiled.graph().has_setup(),
            is_set_up: Arc::default(),
            given: Some(BTreeSet::new()),
            runs: 0,
            backings: compiled.plan().inner.allocations.table(None),
            bindings: None,
            timeout: None,
            stream: None,
            run_queue: None,
            prints: compiled.prints(),
            left_in_pool: 0..0,
            patience: Patience::default(),
            compiled,
        }
    }

    /// Sets a param for the runs that follow. Nothing is compiled again.
    pub fn set<T: ParamValue>(&mut self, param: impl ParamKey<T>, value: T) -> Result<()> {
        let graph = self.compiled.graph();
        let (ty, mut numbers) = value.numbers(Private);
        let first = match param.key() {
            Key::Handle(stamp) if let Some(first) = self.compiled.resized_from() => {
                first.param_id(stamp, Span::NONE).and_then(|id| self.param_since(first, id, numbers.len()))
            }
            Key::Handle(stamp) => graph.param_id(stamp, Span::NONE),
            Key::Name(name) => graph.param_named(name, &ty, Span::NONE),
        };
        let first = first.map_err(|error| self.error(&error))?.index();
        for (id, value) in (first..).map(ParamId::new).zip(&mut numbers) {
            let declared = &graph.inner.params[id];
            let refuse =
                |fault| self.error(&Diagnostic::input(declared.span, format!("the param `{}` {fault}", declared.name)));
            *value = match (declared.default, *value) {
                _ if graph.inner.is_derived(id) => {
                    return Err(refuse("follows others, and cannot be set".into()));
                }
                (Number::Float(_), value) => Number::Float(value.to_f64()),
                (Number::Int(_), value @ Number::Int(_)) => value,
                (_, value) => return Err(refuse(format!("is an integer, and {value} is not"))),
            };
        }
        self.values.items_mut()[first..][..numbers.len()].copy_from_slice(&numbers);
        self.was_set.items_mut()[first..][..numbers.len()].fill(true);
        self.slots = None;
        Ok(())
    }

    /// Gives up on each later run that takes longer than this, from when it starts on the device.
    ///
    /// The CPU stops anywhere, and a GPU between the iterations of a graph's loop. A GPU whose kernel does not end is lost.
    pub fn set_timeout(&mut self, timeout: Option<Duration>) {
        self.timeout = timeout;
    }

    /// Runs the graph once, after any runs that are queued, and waits for it.
    pub fn run(&mut self) -> Result<()> {
        let (run_queue, job) = self.next_job()?;
        run_queue.run(job).map(|()| self.count_run())
    }

    /// Queues a run with the params and buffers as they are now, and returns without waiting, unless 4,096 are queued.
    pub fn submit(&mut self) -> Result<Run> {
        let (run_queue, job) = self.next_job()?;
        let ticket = run_queue.submit(job).map_err(|error| self.compiled.failed_run(FailedAt::Before, error))?;
        self.count_run();
        Ok(Run(ticket))
    }

    /// Allocates now what the first run would, so that a lack of memory shows early. If the lengths in its params
    /// can have a plan of their own, it takes that now.
    pub fn allocate(&mut self) -> Result<()> {
        // Params that do not fit are for a run to refuse.
        _ = self.take_plan_for_lengths();
        self.prepare().map(drop).map_err(|error| self.compiled.failed(error))
    }

    /// The code that it runs, from which other threads can make programs of their own.
    pub fn compiled(&self) -> &CompiledGraph {
        &self.compiled
    }

    /// Its graph, at the sizes that it has now.
    pub fn graph(&self) -> &Graph {
        let Plan { written, .. } = self.compiled.held_plans().map_or(self.plan(), |plans| plans.general.plan());
        written
    }

    /// What the graph became. Where lengths are params, it may be the plan for those of the last run alone.
    pub fn plan(&self) -> &Plan {
        self.compiled.plan()
    }

    /// The runs of its compiled graph so far.
    pub fn statistics(&self) -> GraphStatistics {
        self.compiled.statistics()
    }

    /// What keeps those statistics. Clone it to watch from another thread.
    pub fn monitor(&self) -> &Monitor {
        self.compiled.monitor()
    }

    fn drain(&self) {
        self.run_queue.iter().for_each(RunQueue::drain);
    }

    fn error(&self, diagnostic: &Diagnostic) -> Error {
        Error::from_diagnostic(diagnostic, &self.compiled.graph().inner.sources).in_graph(self.compiled.name())
    }

    fn next_job(&mut self) -> Result<(&mut RunQueue, impl FnOnce(Promise) -> Job + use<>)> {
        let kept = self.follow_lengths().and_then(|()| self.require_setup_to_keep_given());
        let printed = kept.and_then(|()| if self.prints { self.print(&mut to_stderr) } else { Ok(()) });
        let prepared = printed.and_then(|()| Ok((self.slots()?, self.setup()?, self.prepare()?)));
        let (params, setup, bindings) = prepared.map_err(|error| self.compiled.failed_run(FailedAt::Before, error))?;
        self.given = None;
        let (timeout, stream) = (self.timeout, self.stream);
        let job = move |promise: Promise| Job {
            after: bindings.enlist(&promise),
            params,
            setup,
            bindings,
            timeout,
            stream,
            promise,
        };
        Ok((self.run_queue.as_mut().unwrap_or_else(|| unreachable!("preparing makes the queue")), job))
    }

    fn count_run(&mut self) {
        self.runs = self.runs.saturating_add(1);
        if self.compiled.graph().count_run(&mut self.values) {
            self.slots = None;
        }
    }

    /// It also brings `values` up to date.
    fn slots(&mut self) -> Result<Arc<Arena<Slot, u64>>> {
        if self.is_first_run && self.is_set_up.load(Ordering::Relaxed) {
            (self.is_first_run, self.slots) = (false, None);
        }
        if let Some(slots) = &self.slots {
            return Ok(Arc::clone(slots));
        }
        self.compiled.graph().inner.derive_params(&mut self.values).map_err(|error| self.error(&error))?;
        self.leave_plan_for_other_lengths()?;
        let slots = self.slots_for(self.is_first_run)?;
        Ok(Arc::clone(self.slots.insert(slots)))
    }

    fn slots_for(&self, is_first_run: bool) -> Result<Arc<Arena<Slot, u64>>> {
        let slots = self.plan().inner.params.evaluate(&self.compiled.graph().inner, &self.values, is_first_run);
        slots.map(Arc::new).map_err(|error| self.error(&error))
    }

    /// If the slots have the set-up run.
    fn setup(&self) -> Result<Option<Setup>> {
        let setup = || Ok(Setup { is_done: Arc::clone(&self.is_set_up), params_without: self.slots_for(false)? });
        self.is_first_run.then(setup).transpose()
    }

    fn prepare(&mut self) -> Result<Arc<Bindings>> {
        if let Some(bindings) = &self.bindings {
            return Ok(Arc::clone(bindings));
        }
        let memories: Memories =
            self.backings.ids().map(|home| Ok(Arc::clone(&self.backing(home)?.memory))).collect::<Result<_>>()?;
        let is_shared =
            |visible: &&Visible| self.backings[visible.home].as_ref().is_some_and(|backing| backing.is_shared);
        let shared: Vec<Visible> = self.compiled.visible().iter().filter(is_shared).copied().collect();
        self.refuse_overlap(&shared, &memories)?;
        if self.run_queue.is_none() {
            let executable = self.compiled.code().load(&self.compiled.account())?;
            self.run_queue = Some(RunQueue::new(Runner::new(self.compiled.clone(), executable)));
        }
        Ok(Arc::clone(self.bindings.insert(Arc::new(Bindings { memories, shared }))))
    }

    /// The optimizer took the graph's buffers to be apart.
    fn refuse_overlap(&self, shared: &[Visible], memories: &Memories) -> Result<()> {
        let mut seen = HashMap::new();
        for second in shared.iter().filter(|visible| memories[visible.home].bytes() > 0) {
            if let Some(first) = seen.insert(memories[second.home].block().identity(), second)
                && (first.role, second.role) != (Role::Input, Role::Input)
            {
                let [first, second] = [first, second].map(|visible| &self.declared(*visible).name);
                let message = format!("`{first}` and `{second}` are bound to one buffer, which only inputs may be");
                return Err(Error::input(message));
            }
        }
        Ok(())
    }
}

impl std::fmt::Debug for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Program").field("graph", &self.compiled.name()).finish_non_exhaustive()
    }
}

/// Where a kernel's prints go.
pub(crate) fn to_stderr(line: &str) {
    _ = writeln!(std::io::stderr(), "{line}");
}
