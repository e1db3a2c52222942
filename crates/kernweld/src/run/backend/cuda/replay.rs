//! One program's stream: its params go in, its graph is launched, and its times come out.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cudarc::driver::sys;
use kernweld_compiler::Arena;
use kernweld_compiler::plan::{Count, Loop, LoopId, Slot, Step};

use super::Kernels;
use super::blas::Blas;
use super::call::{Addresses, Call};
use super::cells::{self, Cells};
use super::context::{Owned, describe};
use super::graph::Graph;
use super::laps::Laps;
use super::memory::{OnDevice, Pinned};
use super::rounds::Known;
use crate::run::cache::Cache;
use crate::run::driver::memory::{Account, Lease, padded};
use crate::run::driver::{
    Alarm, Executable, GRACE, Lap, Memories, Mirror, Order, Patience, Purpose, Receipt, Stop, Stream, Visit,
};
use crate::{Error, Result};

/// Runs in the stream at once. It takes a few to hide the host's work on each.
const DEPTH: usize = 4;
/// The same, for runs that nobody waits for: as many as this much staging holds, within the driver's own queue.
const DETACHED_STAGING_BYTES: u64 = 256 << 10;
const MAX_DETACHED_DEPTH: usize = 1024;
/// A wait spins at first, as the driver's own would. After this long, the error of a sleep no longer shows.
const SPIN_TIME: Duration = Duration::from_millis(50);
const NAP: Duration = Duration::from_micros(200);
/// A graph has its arguments ready, which starts a kernel of 192 buffers 1.7 us sooner.
const MAX_DIRECT_BINDINGS: usize = 16;
/// Queries between two looks at the clock.
const QUERIES_PER_LOOK: u32 = 32;

pub(super) struct Replay {
    /// While a run with loops is in the stream. It comes first, since it points into the staging.
    watch: Option<(Mirror, Option<Alarm>)>,
    work: Option<Work>,
    /// The params that count loops, and the graph that is written out for some values of those.
    counts: Vec<Slot>,
    written_out: Option<(Vec<u64>, Graph)>,
    patience: Patience<Vec<u64>>,
    /// The addresses that were bound last.
    addresses: Addresses,
    /// If the plan has a matrix product, and cuBLAS can do it.
    blas: Option<Blas>,
    kernels: Arc<Kernels>,
    cells: Cells,
    block: Lease,
    /// A copy of the block for each run in the stream, so that none changes what another has yet to upload.
    staging: Lease,
    /// The params that the block holds.
    uploaded: Option<Vec<u64>>,
    /// The iterations of each loop in all the runs that have finished.
    tallies: Arena<LoopId, u64>,
    /// How many copies the staging has.
    copies: usize,
    /// For each run in the stream, around it; and those that are free again.
    timers: VecDeque<Timers>,
    spare_timers: Vec<Timers>,
    stream: Owned<sys::CUstream>,
    callers_stream: Option<Stream>,
    /// The one that the newest run went into.
    last_stream: usize,
    started: usize,
    laps: Option<Laps>,
}

type Timers = [Owned<sys::CUevent>; 2];

enum Work {
    /// One kernel, which takes other buffers at no cost.
    Direct(Call),
    Graph(Graph),
}

impl Replay {
    pub fn new(kernels: Arc<Kernels>, account: &Account) -> Result<Replay> {
        let (context, cells) = (&kernels.context, Cells::new(&kernels.plan));
        let copies = ((DETACHED_STAGING_BYTES / cells.bytes().max(1)) as usize).clamp(DEPTH, MAX_DETACHED_DEPTH);
        let block = account.take(Purpose::Storage, cells.bytes())?;
        block.clear(0..padded(cells.bytes()))?;
        let has_products = kernels.plan.launches().iter().any(|launch| launch.product.is_some());
        let count = |repeat: &Loop| match repeat.count {
            Count::Param(slot) if !repeat.follows_data() => Some(slot),
            _ => None,
        };
        let replay = Replay {
            tallies: kernels.plan.loops.table(0),
            watch: None,
            work: None,
            counts: kernels.plan.all_loops().into_iter().filter_map(count).collect(),
            written_out: None,
            patience: Patience::default(),
            addresses: Addresses::default(),
            blas: if has_products { Blas::new(context, account)? } else { None },
            block,
            staging: account.take(Purpose::Upload, copies as u64 * cells.bytes())?,
            uploaded: None,
            copies,
            timers: VecDeque::new(),
            spare_timers: Vec::new(),
            callers_stream: None,
            last_stream: 0,
            stream: context.stream()?,
            started: 0,
            laps: None,
            cells,
            kernels,
        };
        // SAFETY: the tallies are inside the staging, which nothing uses yet.
        unsafe { replay.staged(0, cells::TALLIES).write_bytes(0, replay.tallies.len()) };
        Ok(replay)
    }

    /// The stream that work goes into now.
    fn current(&self) -> sys::CUstream {
        self.callers_stream.map_or(self.stream.handle, |stream| std::ptr::with_exposed_provenance_mut(stream.handle))
    }

    fn is_detached(&self) -> bool {
        self.callers_stream.is_some_and(|stream| stream.is_detached)
    }

    fn on_device(&self, offset: u64) -> u64 {
        self.block.of_driver::<OnDevice>().address() + offset
    }

    /// In the copy for the run of this number.
    fn staged(&self, run: usize, offset: u64) -> *mut u64 {
        let offset = (run % self.copies) as u64 * self.cells.bytes() + offset;
        self.staging.of_driver::<Pinned>().at(offset).cast()
    }

    /// Puts the params in the stream, unless the block holds them.
    fn upload(&mut self, order: &Order<'_>) -> Result<()> {
        let values = self.cells.values(order.params);
        if self.uploaded.as_ref().is_some_and(|uploaded| values.clone().eq(uploaded.iter().copied())) {
            return Ok(());
        }
        let mut uploaded = self.uploaded.take().unwrap_or_default();
        uploaded.clear();
        uploaded.extend(values);
        let (from, to) = (self.staged(self.started, self.cells.start), self.on_device(self.cells.start));
        // SAFETY: the addresses are inside the block and this run's copy of it, which the last run to use has finished
        // with.
        self.kernels.context.check(unsafe {
            from.copy_from_nonoverlapping(uploaded.as_ptr(), uploaded.len());
            sys::cuMemcpyHtoDAsync_v2(to, from.cast(), 8 * uploaded.len(), self.current())
        })?;
        self.uploaded = Some(uploaded);
        Ok(())
    }

    fn graph(&self, known: Known<'_>) -> Result<Graph> {
        let blocks = [self.on_device(0), self.staged(0, 0).addr() as u64];
        let build =
            |blas| Graph::new(&self.kernels, blas, &self.cells, blocks, &self.addresses, known, self.stream.handle);
        match build(self.blas.as_ref()) {
            Err(error) if self.blas.is_some() => {
                tracing::warn!(%error, "cuBLAS does not go into this graph, so `matmul` runs as a tiled kernel");
                build(None)
            }
            outcome => outcome,
        }
    }

    /// A `WHILE` node costs some microseconds for each iteration. So counts that stay get a graph of their own, which has
    /// their loops written out as fixed ones are. Says whether this run has one.
    fn write_out(&mut self, params: &Arena<Slot, u64>) -> Result<bool> {
        if self.counts.is_empty() {
            return Ok(false);
        }
        let counts: Vec<u64> = self.counts.iter().map(|&slot| params[slot]).collect();
        let has_graph = self.written_out.as_ref().is_some_and(|(known, _)| *known == counts);
        if self.patience.runs_out(counts.clone()) && !has_graph {
            self.written_out = Some((counts, self.graph(Some(params))?));
            return Ok(true);
        }
        Ok(has_graph)
    }

    /// After a failure, part of the work may be in the stream.
    fn or_drain<T>(&self, outcome: Result<T>) -> Result<T> {
        // SAFETY: the stream is alive.
        outcome.inspect_err(|_| _ = unsafe { sys::cuStreamSynchronize(self.current()) })
    }

    fn enqueue(&mut self, order: &Order<'_>) -> Result<()> {
        let stream = self.current();
        if let Some([_, last]) = self.timers.back().filter(|_| stream.addr() != self.last_stream) {
            // SAFETY: both are alive. The runs share their params and temporaries, so they must not overlap.
            self.kernels.context.check(unsafe { sys::cuStreamWaitEvent(stream, last.handle, 0) })?;
        }
        self.last_stream = stream.addr();
        self.upload(order)?;
        if self.kernels.loop_control.is_some() {
            self.watch = None;
            self.watch(order.stop)?;
        }
        let graph = match (self.write_out(order.params)?, &self.work) {
            (true, _) => self.written_out.as_mut().map(|(_, graph)| graph),
            (false, None) => {
                self.work = Some(Work::Graph(self.graph(None)?));
                None
            }
            (false, Some(_)) => None,
        };
        let context = &self.kernels.context;
        let timers =
            self.spare_timers.pop().map_or_else(|| Ok([context.timer()?, context.timer()?]), Ok::<_, Error>)?;
        let [before, after] = timers.each_ref().map(|timer| timer.handle);
        // SAFETY: the job holds the memory that the work is bound to.
        unsafe {
            context.check(sys::cuEventRecord(before, stream))?;
            context.check(match (graph, &mut self.work) {
                (Some(graph), _) | (None, Some(Work::Graph(graph))) => graph.launch(stream),
                (None, Some(Work::Direct(call))) => call.launch(stream),
                (None, None) => unreachable!("the work has been made"),
            })?;
            context.check(sys::cuEventRecord(after, stream))?;
        }
        self.timers.push_back(timers);
        Ok(())
    }

    /// Lets the graph's loops see a timeout or a cancellation, with no call of the driver's. Another thread may hold the
    /// driver's lock while it waits for those loops.
    fn watch(&mut self, stop: &Stop) -> Result<()> {
        let address = self.staged(0, cells::HALT).expose_provenance();
        // SAFETY: the flag is inside the staging, which outlives the mirror, and is only written here.
        let write = move |value| unsafe { std::ptr::with_exposed_provenance_mut::<u64>(address).write_volatile(value) };
        write(0);
        if !self.is_detached() {
            self.watch = Some((stop.halt.mirror(move || write(1)), stop.set_alarm()?));
        }
        Ok(())
    }

    /// The driver's own wait could neither time out nor be cancelled.
    fn wait(&self, event: sys::CUevent, stop: &Stop) -> Result<()> {
        let (context, began, mut outcome) = (&self.kernels.context, Instant::now(), Ok(()));
        let (mut queries, mut is_long) = (0_u32, false);
        loop {
            // SAFETY: the event is alive.
            match unsafe { sys::cuEventQuery(event) } {
                sys::CUresult::CUDA_ERROR_NOT_READY => queries = queries.wrapping_add(1),
                // With any other answer the run may still be using its memory.
                code => break code.result().map_err(|error| context.health.lose(describe(error)))?,
            }
            if !is_long && !queries.is_multiple_of(QUERIES_PER_LOOK) {
                continue;
            }
            context.health.check()?;
            if stop.deadline.is_some_and(|deadline| deadline.elapsed() > GRACE) {
                return Err(context.health.abandon());
            }
            if stop.is_late() {
                outcome = stop.check();
            }
            is_long = began.elapsed() > SPIN_TIME;
            if is_long { std::thread::sleep(NAP) } else { std::thread::yield_now() }
        }
        if self.watch.is_some() && stop.halt.is_set() { stop.check() } else { outcome }
    }
}

impl Executable for Replay {
    fn depth(&self) -> usize {
        match &self.kernels.loop_control {
            _ if self.is_detached() => self.copies,
            // The halt flag is for one run at a time, and so are the tallies if each run is to know its own.
            Some(_) => 1,
            None => DEPTH,
        }
    }

    fn use_stream(&mut self, stream: Option<Stream>) {
        self.callers_stream = stream;
    }

    fn is_oldest_done(&self) -> bool {
        // SAFETY: the event is alive.
        let is_done =
            |[_, after]: &Timers| unsafe { sys::cuEventQuery(after.handle) } != sys::CUresult::CUDA_ERROR_NOT_READY;
        self.timers.front().is_some_and(is_done)
    }

    fn bind(&mut self, memories: &Memories) -> Result<()> {
        let _entered = self.kernels.context.enter()?;
        self.addresses = addresses_of(memories);
        if let Some((counts, mut graph)) = self.written_out.take().filter(|(_, it)| !it.is_outdated(&self.addresses)) {
            graph.bind(&self.addresses)?;
            self.written_out = Some((counts, graph));
        } else {
            self.patience = Patience::default();
        }
        let mut work = match (self.work.take(), &self.kernels.plan.steps[..]) {
            (Some(work), _) if !matches!(&work, Work::Graph(graph) if graph.is_outdated(&self.addresses)) => work,
            (None, [step @ Step::Launch(launch)])
                if self.blas.is_none() && launch.bindings.len() <= MAX_DIRECT_BINDINGS =>
            {
                Work::Direct(Call::of_launch(launch, self.on_device(self.cells.offset(step)), &self.kernels))
            }
            // The graph for any counts may never be needed.
            _ if !self.counts.is_empty() => return Ok(()),
            _ => Work::Graph(self.graph(None)?),
        };
        match &mut work {
            Work::Direct(call) => _ = call.bind(&self.addresses),
            Work::Graph(graph) => graph.bind(&self.addresses)?,
        }
        self.work = Some(work);
        Ok(())
    }

    fn start(&mut self, order: &Order<'_>) -> Result<()> {
        let _entered = self.kernels.context.enter()?;
        let enqueued = self.enqueue(order);
        self.or_drain(enqueued)?;
        self.started += 1;
        Ok(())
    }

    fn finish(&mut self, order: &Order<'_>) -> Result<Receipt> {
        let context = &self.kernels.context;
        let Some(timers) = self.timers.pop_front() else { unreachable!("a run has been started") };
        let [before, after] = timers.each_ref().map(|timer| timer.handle);
        self.spare_timers.push(timers);
        let _entered = context.enter()?;
        let waited = self.wait(after, order.stop);
        self.watch = None;
        let mut iterations = self.kernels.plan.loops.table(0);
        for id in iterations.ids().filter(|_| self.kernels.loop_control.is_some()) {
            // SAFETY: the tally is inside the staging. The device stores it whole.
            let tally = unsafe { self.staged(0, Cells::tally(id)).read_volatile() };
            iterations[id] = tally.wrapping_sub(std::mem::replace(&mut self.tallies[id], tally));
        }
        waited?;
        Ok(Receipt {
            device_time: Some(context.elapsed(before, after)?),
            iterations,
            command_buffers: 1,
            ..Receipt::default()
        })
    }

    fn time(&mut self, order: &Order<'_>, visits: &[Visit<'_>], cache: &Cache) -> Result<Option<Vec<Lap>>> {
        let _entered = self.kernels.context.enter()?;
        let mut laps = self.laps.take().map_or_else(|| Laps::new(&self.kernels.context, cache), Ok)?;
        let addresses = addresses_of(order.memories);
        let call = |visit: &Visit<'_>| {
            let mut call = Call::of_launch(visit.launch, self.on_device(self.cells.offset(visit.step)), &self.kernels);
            call.bind(&addresses);
            call
        };
        let mut calls: Vec<Call> = visits.iter().map(call).collect();
        let last = self.upload(order).and_then(|()| {
            let stream = self.current();
            laps.enqueue(visits.len(), stream, |number| {
                match self.blas.as_ref().and_then(|blas| Some((blas, blas.product_of(visits[number].launch)?))) {
                    // SAFETY: the order holds the memory until they have been waited for.
                    Some((blas, product)) => unsafe { blas.enqueue(product, &addresses, stream) },
                    // SAFETY: as above.
                    None => self.kernels.context.check(unsafe { calls[number].launch(stream) }),
                }
            })
        });
        self.wait(self.or_drain(last)?, order.stop)?;
        self.laps.insert(laps).collect(visits.len()).map(Some)
    }
}

fn addresses_of(memories: &Memories) -> Addresses {
    memories.items().iter().map(|memory| memory.block().of_driver::<OnDevice>().address()).collect()
}
