//! One program's stream: its params go in, its graph is launched, and its times come out.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cudarc::driver::sys;
use kernweld_compiler::plan::Step;

use super::Kernels;
use super::call::{Addresses, Call};
use super::cells::{self, Cells};
use super::context::Owned;
use super::graph::Graph;
use super::memory::{OnDevice, Pinned, TRANSFERS, wait_for_transfers};
use crate::Result;
use crate::backend::{Executable, GRACE, Memories, Order, Purpose, Receipt};
use crate::memory::{Account, Lease, padded};
use crate::run::Stop;

/// Runs in the stream at once. It takes a few to hide the host's work on each.
const DEPTH: usize = 4;
/// A wait spins at first, as the driver's own would. After this long, the error of a sleep no longer shows.
const SPIN_TIME: Duration = Duration::from_millis(50);
const NAP: Duration = Duration::from_micros(200);
/// Queries between two looks at the clock.
const QUERIES_PER_LOOK: u32 = 32;

pub(super) struct Replay {
    work: Option<Work>,
    kernels: Arc<Kernels>,
    cells: Cells,
    block: Lease,
    /// A copy of the block for each run in the stream, so that none changes what another has yet to upload.
    staging: Lease,
    /// The params that the block holds.
    uploaded: Option<Vec<u64>>,
    /// For each run in the stream, around it.
    timers: Vec<[Owned<sys::CUevent>; 2]>,
    stream: Owned<sys::CUstream>,
    started: usize,
    finished: usize,
}

enum Work {
    /// A graph of one kernel costs more to launch than the kernel does.
    Direct(Call),
    Graph(Graph),
}

impl Replay {
    pub fn new(kernels: Arc<Kernels>, account: &Account) -> Result<Replay> {
        let (context, cells) = (&kernels.context, Cells::new(&kernels.plan));
        // The halt flag and the tallies are for one run at a time.
        let depth = if kernels.loop_control.is_some() { 1 } else { DEPTH };
        let block = account.take(Purpose::Storage, cells.bytes())?;
        block.clear(0..padded(cells.bytes()))?;
        Ok(Replay {
            work: None,
            block,
            staging: account.take(Purpose::Upload, depth as u64 * cells.bytes())?,
            uploaded: None,
            timers: (0..depth).map(|_| Ok([context.timer()?, context.timer()?])).collect::<Result<_>>()?,
            stream: context.stream()?,
            started: 0,
            finished: 0,
            cells,
            kernels,
        })
    }

    fn on_device(&self, offset: u64) -> u64 {
        self.block.of_driver::<OnDevice>().address() + offset
    }

    /// In the copy for the run of this number.
    fn staged(&self, run: usize, offset: u64) -> *mut u64 {
        let offset = (run % self.timers.len()) as u64 * self.cells.bytes() + offset;
        self.staging.of_driver::<Pinned>().at(offset).cast()
    }

    fn enqueue(&mut self, order: &Order<'_>) -> Result<()> {
        let (context, stream, values) = (&self.kernels.context, self.stream.handle, self.cells.values(order.params));
        let [before, after] = self.timers[self.started % self.timers.len()].each_ref().map(|timer| timer.handle);
        let (tallies, loops) = (self.on_device(cells::TALLIES), self.kernels.plan.loops.len());
        let (staged_tallies, counts_passes) = (self.staged(self.started, cells::TALLIES), self.kernels.counts_passes);
        // SAFETY: the addresses are inside the block and this run's copy of it, which the last run to use has finished
        // with. The job holds the memory that the work is bound to.
        unsafe {
            if self.uploaded.as_ref().is_none_or(|uploaded| !values.clone().eq(uploaded.iter().copied())) {
                let mut uploaded = self.uploaded.take().unwrap_or_default();
                uploaded.clear();
                uploaded.extend(values);
                let (from, to) = (self.staged(self.started, self.cells.start), self.on_device(self.cells.start));
                from.copy_from_nonoverlapping(uploaded.as_ptr(), uploaded.len());
                context.check(sys::cuMemcpyHtoDAsync_v2(to, from.cast(), 8 * uploaded.len(), stream))?;
                self.uploaded = Some(uploaded);
            }
            if counts_passes {
                context.check(sys::cuMemsetD32Async(tallies, 0, 2 * loops, stream))?;
            }
            context.check(sys::cuEventRecord(before, stream))?;
            context.check(match &mut self.work {
                Some(Work::Direct(call)) => call.launch(stream),
                Some(Work::Graph(graph)) => graph.launch(stream),
                None => unreachable!("binding makes the work"),
            })?;
            if counts_passes {
                context.check(sys::cuMemcpyDtoHAsync_v2(staged_tallies.cast(), tallies, 8 * loops, stream))?;
            }
            context.check(sys::cuEventRecord(after, stream))
        }
    }

    fn set_halt(&self, value: u32) -> Result<()> {
        let context = &self.kernels.context;
        // SAFETY: the flag is inside the block.
        context.check(unsafe {
            sys::cuMemcpyHtoDAsync_v2(self.on_device(cells::HALT), (&raw const value).cast(), 4, TRANSFERS)
        })?;
        wait_for_transfers(context)
    }

    /// The driver's own wait could neither time out nor be cancelled.
    fn wait(&self, event: sys::CUevent, stop: &Stop) -> Result<()> {
        let (context, began, mut halted) = (&self.kernels.context, Instant::now(), Ok(()));
        let (mut queries, mut is_long) = (0_u32, false);
        loop {
            // SAFETY: the event is alive.
            match unsafe { sys::cuEventQuery(event) } {
                sys::CUresult::CUDA_ERROR_NOT_READY => queries = queries.wrapping_add(1),
                code => break context.check(code)?,
            }
            if !is_long && !queries.is_multiple_of(QUERIES_PER_LOOK) {
                continue;
            }
            context.health.check()?;
            if stop.deadline.is_some_and(|deadline| deadline.elapsed() > GRACE) {
                return Err(context.health.abandon());
            }
            if halted.is_ok() && (stop.is_late() || self.kernels.loop_control.is_some()) {
                halted = stop.check();
                if halted.is_err() && self.kernels.loop_control.is_some() {
                    self.set_halt(1)?;
                }
            }
            is_long = began.elapsed() > SPIN_TIME;
            if is_long { std::thread::sleep(NAP) } else { std::thread::yield_now() }
        }
        halted.or_else(|error| self.set_halt(0).and(Err(error)))
    }
}

impl Executable for Replay {
    fn depth(&self) -> usize {
        self.timers.len()
    }

    fn bind(&mut self, memories: &Memories) -> Result<()> {
        self.kernels.context.enter()?;
        let addresses: Addresses =
            memories.items().iter().map(|memory| memory.block().of_driver::<OnDevice>().address()).collect();
        let mut work = match (self.work.take(), &self.kernels.plan.steps[..]) {
            (Some(work), _) => work,
            (None, [step @ Step::Launch(launch)]) => {
                Work::Direct(Call::of_launch(launch, self.on_device(self.cells.offset(step)), &self.kernels))
            }
            (None, _) => {
                Work::Graph(Graph::new(&self.kernels, &self.cells, self.on_device(0), &addresses, self.stream.handle)?)
            }
        };
        match &mut work {
            Work::Direct(call) => _ = call.bind(&addresses),
            Work::Graph(graph) => graph.bind(&addresses)?,
        }
        self.work = Some(work);
        Ok(())
    }

    fn start(&mut self, order: &Order<'_>) -> Result<()> {
        self.kernels.context.enter()?;
        self.enqueue(order).inspect_err(|_| {
            // SAFETY: the stream is alive. Part of the run may be in it.
            unsafe { sys::cuStreamSynchronize(self.stream.handle) };
        })?;
        self.started += 1;
        Ok(())
    }

    fn finish(&mut self, order: &Order<'_>) -> Result<Receipt> {
        let (context, run) = (&self.kernels.context, self.finished);
        self.finished += 1;
        let [before, after] = self.timers[run % self.timers.len()].each_ref().map(|timer| timer.handle);
        context.enter()?;
        self.wait(after, order.stop)?;
        let (mut milliseconds, mut passes) = (0.0, self.kernels.plan.loops.table(0));
        // SAFETY: both events have happened, and so has the copy of the tallies.
        unsafe {
            context.check(sys::cuEventElapsedTime_v2(&raw mut milliseconds, before, after))?;
            if self.kernels.counts_passes {
                self.staged(run, cells::TALLIES).copy_to_nonoverlapping(passes.items_mut().as_mut_ptr(), passes.len());
            }
        }
        let device_time = Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).ok();
        Ok(Receipt { device_time, passes, command_buffers: 1, ..Receipt::default() })
    }
}
