//! Takes one program's runs through its driver, in order, and keeps the books on each.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use kernweld_compiler::Arena;
use kernweld_compiler::graph::BufferId;
use kernweld_compiler::plan::Slot;

use crate::run::compiled::Visible;
use crate::run::driver::memory::{Condition, Memory, Promise, Ticket, enlist};
use crate::run::driver::{Executable, Memories, Order, Stop, Stream, name_nodes};
use crate::run::statistics::FailedAt;
use crate::{CompiledGraph, Error, ErrorKind, Result, Role};

/// The memory that runs use, until a buffer is bound anew.
pub(crate) struct Bindings {
    pub memories: Memories,
    /// The buffers whose memory others can reach.
    pub shared: Vec<Visible>,
}

/// A run, with the values that it was given.
pub(crate) struct Job {
    pub params: Arc<Arena<Slot, u64>>,
    pub setup: Option<Setup>,
    pub bindings: Arc<Bindings>,
    pub timeout: Option<Duration>,
    pub stream: Option<Stream>,
    /// What other programs and the host do first to its memory.
    pub after: Vec<Arc<Ticket>>,
    pub promise: Promise,
}

/// Each run that is asked for before the set-up is done can do it, since those ahead of it may fail.
pub(crate) struct Setup {
    pub is_done: Arc<AtomicBool>,
    pub params_without: Arc<Arena<Slot, u64>>,
}

struct Started {
    job: Job,
    stop: Stop,
    at: Instant,
}

pub(crate) struct Runner {
    graph: CompiledGraph,
    executable: Box<dyn Executable>,
    bound: Weak<Bindings>,
    in_flight: VecDeque<Started>,
    /// A queued run's wall time starts no earlier than this.
    last_end: Instant,
    /// The outputs that a run zeroes only in part, each with the slot that says how far, and the end of the bytes that
    /// may not be zero.
    dirty: Vec<(BufferId, Slot, u64)>,
}

impl Bindings {
    /// Queues a ticket on the shared memory. Gives the tickets that have to be done first.
    pub fn enlist(&self, promise: &Promise) -> Vec<Arc<Ticket>> {
        enlist(promise.ticket(), self.shared.iter().map(|used| (&*self.memories[used.home], used.role != Role::Input)))
    }
}

impl Job {
    fn order<'a>(&'a self, stop: &'a Stop) -> Order<'a> {
        Order { params: &self.params, memories: &self.bindings.memories, stop }
    }

    /// Its memory is free for others by the time that they hear.
    fn complete(self, outcome: Result<()>) {
        if let (Some(setup), Ok(())) = (&self.setup, &outcome) {
            setup.is_done.store(true, Relaxed);
        }
        drop(self.bindings);
        self.promise.complete(outcome);
    }
}

/// A panic in a driver or its libraries would otherwise take the queue's thread with it.
fn without_panic<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|_| Err(Error::new(ErrorKind::Bug, "the driver crashed")))
}

impl Runner {
    pub fn new(graph: CompiledGraph, executable: Box<dyn Executable>) -> Runner {
        let dirty = graph.plan().inner.params.live_outputs().map(|(buffer, slot)| (buffer, slot, u64::MAX)).collect();
        Runner { graph, executable, bound: Weak::new(), in_flight: VecDeque::new(), last_end: Instant::now(), dirty }
    }

    pub fn is_idle(&self) -> bool {
        self.in_flight.is_empty()
    }

    /// May return before the run has ended.
    pub fn start(&mut self, mut job: Job) {
        let _span = tracing::debug_span!("run", graph = self.graph.name()).entered();
        // Whoever it waits for may be waiting for our earlier runs, and a timeout should not count their time.
        if job.timeout.is_some() || !job.after.is_empty() {
            self.finish_all();
            job.after.iter().for_each(|earlier| earlier.wait_until_done());
        }
        if let Some(Setup { is_done, params_without }) = &job.setup {
            if !is_done.load(Relaxed) {
                self.finish_all();
            }
            if is_done.load(Relaxed) {
                job.params = Arc::clone(params_without);
            }
        }
        let mut stop = Stop { halt: Arc::clone(&job.promise.ticket().halt), deadline: None };
        self.executable.use_stream(job.stream);
        if let Err(error) = stop.check().and_then(|()| self.admit(&job)) {
            self.finish_all();
            return self.fail(job, FailedAt::Before, error);
        }
        self.zero_what_is_dirty(&mut job);
        // Nobody looks before the ticket is done, except the runs that follow in this queue.
        self.mark(&job, &[Role::Output], Condition::Good);
        let at = Instant::now();
        stop.start_clock(at, job.timeout);
        if let Err(error) = without_panic(|| self.executable.start(&job.order(&stop))) {
            self.finish_all();
            return self.fail(job, FailedAt::Recording, error);
        }
        job.promise.reach_device();
        let is_alone = job.timeout.is_some();
        self.in_flight.push_back(Started { job, stop, at });
        if is_alone || self.in_flight.len() >= self.executable.depth() {
            self.finish_oldest();
        }
    }

    /// Finishes the runs that the device is done with.
    pub fn reap(&mut self) {
        while !self.is_idle() && self.executable.is_oldest_done() {
            self.finish_oldest();
        }
    }

    pub fn finish_all(&mut self) {
        while !self.is_idle() {
            self.finish_oldest();
        }
    }

    pub fn finish_oldest(&mut self) {
        let Some(Started { job, stop, at }) = self.in_flight.pop_front() else { return };
        match without_panic(|| self.executable.finish(&job.order(&stop))) {
            Ok(receipt) => {
                let begun = at.max(std::mem::replace(&mut self.last_end, Instant::now()));
                let activity = self.graph.plan().inner.activity(&job.params, &receipt.iterations);
                self.graph.monitor().record_run(self.last_end - begun, &receipt, activity);
                job.complete(Ok(()));
            }
            Err(error) => {
                // The runs behind it started from what it left.
                let followers: Vec<Started> = self.in_flight.drain(..).collect();
                for Started { job, stop, .. } in &followers {
                    _ = without_panic(|| self.executable.finish(&job.order(stop)));
                }
                let jobs = std::iter::once(job).chain(followers.into_iter().map(|started| started.job));
                jobs.for_each(|job| self.fail(job, FailedAt::Running, error.clone()));
            }
        }
    }

    fn visible<'a>(&'a self, job: &'a Job, roles: &'a [Role]) -> impl Iterator<Item = (&'a Visible, &'a Memory)> {
        let chosen = self.graph.visible().iter().filter(|visible| roles.contains(&visible.role));
        chosen.map(|visible| (visible, &*job.bindings.memories[visible.home]))
    }

    fn admit(&mut self, job: &Job) -> Result<()> {
        self.graph.device().pool().driver().check()?;
        let mut read = self.visible(job, &[Role::Input, Role::State]);
        if let Some((visible, memory)) = read.find(|(_, memory)| memory.condition() != Condition::Good) {
            let name = &self.graph.graph().inner.buffers[visible.buffer].name;
            return match memory.condition() {
                Condition::Empty => Err(Error::input(format!("`{name}` has no contents: write it, or bind a buffer"))),
                spoiled => spoiled.require_good(&format!("`{name}`")),
            };
        }
        drop(read);
        if self.bound.as_ptr() != Arc::as_ptr(&job.bindings) {
            self.bound = Weak::new();
            self.forget_what_is_clean();
            job.bindings.memories.items().iter().try_for_each(|memory| memory.scrub())?;
            // The plan for other lengths may have written more of the outputs.
            if !self.graph.graph().inner.held.is_empty() {
                let mut outputs = self.visible(job, &[Role::Output]);
                outputs.try_for_each(|(&visible, memory)| self.graph.zero_unwritten(visible, memory))?;
            }
            without_panic(|| self.executable.bind(&job.bindings.memories))?;
            self.bound = Arc::downgrade(&job.bindings);
        }
        let Bindings { memories, shared } = &*job.bindings;
        shared.iter().try_for_each(|&visible| self.graph.zero_unwritten(visible, &memories[visible.home]))
    }

    /// Has a run zero its outputs as far as the one before it wrote them, or all of one that others can write.
    fn zero_what_is_dirty(&mut self, job: &mut Job) {
        let mut further = Vec::new();
        for (buffer, slot, dirty) in &mut self.dirty {
            let is_shared = job.bindings.shared.iter().any(|visible| visible.buffer == *buffer);
            let before = std::mem::replace(dirty, if is_shared { u64::MAX } else { job.params[*slot] });
            further.extend((before > job.params[*slot]).then_some((*slot, before)));
        }
        if !further.is_empty() {
            job.params = Arc::new(self.graph.plan().inner.params.raised(&job.params, &further));
        }
    }

    fn forget_what_is_clean(&mut self) {
        self.dirty.iter_mut().for_each(|(.., dirty)| *dirty = u64::MAX);
    }

    fn mark(&self, job: &Job, roles: &[Role], condition: Condition) {
        self.visible(job, roles).for_each(|(_, memory)| memory.set_condition(condition));
    }

    fn fail(&mut self, job: Job, stage: FailedAt, mut error: Error) {
        self.forget_what_is_clean();
        // A run that never began has left its state whole. Its outputs are still not its own.
        let spoiled = if stage == FailedAt::Before { &[Role::Output][..] } else { &[Role::Output, Role::State] };
        self.mark(&job, spoiled, Condition::Spoiled);
        if !matches!(error.kind(), ErrorKind::Input | ErrorKind::NoResult) {
            error = error.at_node(|| name_nodes(&self.graph.plan().inner, |_| true));
        }
        job.complete(Err(self.graph.failed_run(stage, error)));
    }
}
