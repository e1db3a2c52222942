//! Runs a plan launch by launch, in its own order, and keeps the time of each.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kernweld_compiler::Arena;
use kernweld_compiler::plan::{Flag, Loop, Slot, Word};
use kernweld_compiler::probe::Counts;

use super::{ProfileOptions, counts};
use crate::run::driver::memory::{Promise, Ticket};
use crate::run::driver::{Executable, Lap, Order, Stop, Visit, Walk};
use crate::run::queue::Bindings;
use crate::units::milliseconds;
use crate::{CompiledGraph, Program, Result};

/// The most launches that a device gets at once, and the most seconds by the cost model, for a display's watchdog.
const BATCH: usize = 128;
const BATCH_SECONDS: f64 = 0.01;
const MAX_EVENTS: usize = 20_000;

/// One execution of a launch, in milliseconds. A run's launches are laid end to end.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Event {
    /// Among the profile's kernels.
    pub kernel: usize,
    pub start: f64,
    pub time: f64,
}

#[derive(Default)]
pub(super) struct Laps {
    pub runs: u32,
    /// For each launch of one iteration.
    pub of_launches: Vec<Samples>,
    pub timeline: Vec<Event>,
    /// Whether a GPU's own clock failed.
    pub is_by_host: bool,
}

#[derive(Clone, Default)]
pub(super) struct Samples {
    pub milliseconds: Vec<f64>,
    pub busy: Option<Duration>,
}

pub(super) struct Stopwatch {
    compiled: CompiledGraph,
    executable: Box<dyn Executable>,
    params: Arc<Arena<Slot, u64>>,
    bindings: Arc<Bindings>,
    timeout: Option<Duration>,
    stop: Stop,
    /// In one iteration, for each launch.
    positions: Vec<usize>,
    /// Keeps other threads from writing its inputs.
    _promise: Promise,
}

struct Running<'a> {
    stopwatch: &'a mut Stopwatch,
    laps: &'a mut Laps,
    batch: Vec<Visit<'a>>,
    seconds: f64,
    /// For each launch of one iteration, or empty if this run counts nothing.
    recounts: &'a mut [Recount],
}

struct Recount {
    counts: Counts,
    /// How many of its executions are to go by before it is counted again, if it is.
    to_wait: Option<usize>,
}

impl Stopwatch {
    /// The program has run, and shares no memory that it writes.
    pub fn new(program: &mut Program) -> Result<Stopwatch> {
        let (compiled, (params, bindings, timeout)) = (program.compiled().clone(), program.snapshot()?);
        let promise = Ticket::issue(None);
        bindings.enlist(&promise).iter().for_each(|earlier| earlier.wait_until_done());
        let mut executable = compiled.code().load(&compiled.account())?;
        executable.bind(&bindings.memories)?;
        let positions = compiled.plan().inner.positions_in_one_iteration();
        Ok(Stopwatch {
            compiled,
            executable,
            params,
            bindings,
            timeout,
            stop: Stop::default(),
            positions,
            _promise: promise,
        })
    }

    /// Whether denormals may slow its launches down. GPUs take them at full speed.
    fn minds_denormals(&self) -> bool {
        self.compiled.device().info().backend == crate::Backend::Cpu && !self.compiled.plan().options.flush_denormals
    }

    fn order(&self) -> Order<'_> {
        Order { params: &self.params, memories: &self.bindings.memories, stop: &self.stop }
    }

    pub fn measure(&mut self, options: &ProfileOptions) -> Result<Laps> {
        let mut laps = self.no_laps();
        let runs = options.warm_up(|| self.run(&mut laps, &mut []))?;
        self.repeat(runs)
    }

    /// For each launch of one iteration. By the end of a run a counter is past its last iteration, and a temporary's storage may
    /// hold another. So what follows data is counted in one more run, just before the launch's middle execution.
    pub fn count(&mut self, laps: &Laps) -> Result<Vec<Counts>> {
        let plan = &self.compiled.plan().inner;
        let recount = |(counts, samples): (Counts, &Samples)| {
            let middle = samples.milliseconds.len() / laps.runs as usize / 2;
            Recount { to_wait: (counts.is_estimate || self.minds_denormals()).then_some(middle), counts }
        };
        let at_the_end = counts::of(&plan.one_iteration(), plan, false, self.order())?;
        let mut recounts: Vec<Recount> = at_the_end.into_iter().zip(&laps.of_launches).map(recount).collect();
        if recounts.iter().any(|recount| recount.to_wait.is_some()) {
            self.run(&mut self.no_laps(), &mut recounts)?;
        }
        Ok(recounts.into_iter().map(|recount| recount.counts).collect())
    }

    fn no_laps(&self) -> Laps {
        Laps {
            of_launches: vec![Samples::default(); self.compiled.plan().inner.one_iteration().len()],
            ..Laps::default()
        }
    }

    /// It starts again if the device's clock fails on the way.
    pub fn repeat(&mut self, runs: u32) -> Result<Laps> {
        let mut laps = self.no_laps();
        loop {
            let was_by_host = laps.is_by_host;
            laps.of_launches.fill(Samples::default());
            (0..runs).try_for_each(|_| self.run(&mut laps, &mut []))?;
            if laps.is_by_host == was_by_host {
                return Ok(Laps { runs, ..laps });
            }
        }
    }

    fn run(&mut self, laps: &mut Laps, recounts: &mut [Recount]) -> Result<()> {
        let (plan, params) = (Arc::clone(&self.compiled.plan().inner), Arc::clone(&self.params));
        self.stop = Stop::default();
        self.stop.start_clock(Instant::now(), self.timeout);
        laps.timeline.clear();
        let mut running = Running { stopwatch: self, laps, batch: Vec::new(), seconds: 0.0, recounts };
        let outcome = running.steps(&plan.steps, 0, &params).and_then(|()| running.flush());
        outcome.map_err(|error| error.in_graph(self.compiled.name()))
    }
}

/// Whether a launch and the one before it count as one execution.
fn finishes_sample(visit: Visit<'_>, positions: &[usize]) -> bool {
    visit.launch.is_sequel() && positions[visit.number - 1] == positions[visit.number]
}

impl Running<'_> {
    fn recount(&mut self, visit: Visit<'_>) -> Result<()> {
        let kernel = self.stopwatch.positions[visit.number];
        let Some(recount) = self.recounts.get_mut(kernel) else { return Ok(()) };
        let to_wait = recount.to_wait.filter(|_| !finishes_sample(visit, &self.stopwatch.positions));
        let Some(to_wait) = to_wait else { return Ok(()) };
        recount.to_wait = to_wait.checked_sub(1);
        if to_wait == 0 {
            self.flush()?;
            let (stopwatch, started) = (&mut *self.stopwatch, Instant::now());
            let (plan, known) = (&stopwatch.compiled.plan().inner, &mut self.recounts[kernel].counts);
            let mut counts = counts::of(&[visit.launch], plan, stopwatch.minds_denormals(), stopwatch.order())?;
            *known = Counts { is_estimate: known.is_estimate, ..counts.remove(0) };
            // Counting is no part of the run's time.
            stopwatch.stop.deadline = stopwatch.stop.deadline.map(|deadline| deadline + started.elapsed());
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        if self.batch.is_empty() {
            return Ok(());
        }
        let Stopwatch { compiled, executable, params, bindings, stop, positions, .. } = &mut *self.stopwatch;
        let (order, started) = (Order { params, memories: &bindings.memories, stop }, Instant::now());
        let timed = executable.time(&order, &self.batch, compiled.device().cache())?;
        self.laps.is_by_host |= timed.is_none();
        let timed = timed.filter(|_| !self.laps.is_by_host);
        let by_host = || vec![Lap { time: started.elapsed(), busy: None }];
        for (Lap { time, busy }, visit) in timed.unwrap_or_else(by_host).into_iter().zip(self.batch.drain(..)) {
            let (kernel, time, timeline) = (positions[visit.number], milliseconds(time), &mut self.laps.timeline);
            let samples = &mut self.laps.of_launches[kernel];
            match samples.milliseconds.last_mut() {
                Some(begun) if finishes_sample(visit, positions) => *begun += time,
                _ => samples.milliseconds.push(time),
            }
            samples.busy = busy.map(|busy| busy + samples.busy.unwrap_or_default());
            if timeline.len() < MAX_EVENTS {
                timeline.push(Event {
                    kernel,
                    start: timeline.last().map_or(0.0, |last| last.start + last.time),
                    time,
                });
            }
        }
        self.seconds = 0.0;
        Ok(())
    }
}

impl<'a> Walk<'a> for Running<'a> {
    fn launch(&mut self, visit: Visit<'a>) -> Result<()> {
        self.recount(visit)?;
        self.batch.push(visit);
        self.seconds += visit.launch.seconds;
        let is_full = self.laps.is_by_host || self.batch.len() == BATCH || self.seconds >= BATCH_SECONDS;
        if is_full { self.flush() } else { Ok(()) }
    }

    fn read(&mut self, word: Word) -> Result<u32> {
        self.flush()?;
        let (memory, mut bytes) = (&self.stopwatch.bindings.memories[word.allocation], [0; 4]);
        memory.block().read(4 * u64::from(word.index), &mut bytes, memory.pool()).map(|()| u32::from_le_bytes(bytes))
    }

    fn end_loop(&mut self, repeat: &Loop) -> Result<()> {
        let Some(Word { allocation, index }) = repeat.flag.map(|flag| flag.word(Flag::ITERATIONS)) else {
            return Ok(());
        };
        self.flush()?;
        self.stopwatch.bindings.memories[allocation].block().clear(4 * u64::from(index)..4 * u64::from(index + 1))
    }

    fn begin_iteration(&mut self, repeat: &Loop) -> Result<()> {
        let name = || self.stopwatch.compiled.plan().inner.loops[repeat.id].clone();
        self.stopwatch.stop.check().map_err(|error| error.at_node(name))
    }
}
