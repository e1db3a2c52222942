//! What the `cpu` and `reference` devices share: memory on the host, and running one launch after another.

mod bytes;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use kernweld_compiler::Arena;
use kernweld_compiler::plan::{Launch, Loop, LoopId, Plan, Word};

pub(crate) use bytes::{Bytes, CACHE_LINE};

use crate::Result;
use crate::run::cache::Cache;
use crate::run::driver::{Executable, Lap, Memories, Order, Receipt, Visit, Walk};

/// One execution of a launch. Nothing else writes its memory meanwhile, nor reads what it writes.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub launch: &'a Launch,
    /// No extent is 0.
    pub grid: [u32; 3],
    pub params: &'a [u64],
    pub memories: &'a Memories,
    pub halt: &'a AtomicBool,
}

/// Runs the kernels of one plan.
pub(crate) trait Kernels: Send {
    /// Runs one launch to its end, or until `halt` is set.
    fn launch(&mut self, call: Call<'_>) -> Result<()>;

    /// How long the mean worker has been busy since the last call. The first call starts the count.
    fn take_busy_time(&mut self) -> Option<Duration> {
        None
    }
}

pub(crate) fn executable(plan: &Arc<Plan>, kernels: impl Kernels + 'static) -> Box<dyn Executable> {
    Box::new(Host { plan: Arc::clone(plan), kernels, launch_params: Vec::new() })
}

struct Host<K> {
    plan: Arc<Plan>,
    kernels: K,
    /// Kept, so that a launch allocates nothing.
    launch_params: Vec<u64>,
}

struct Running<'a, K> {
    plan: &'a Plan,
    kernels: &'a mut K,
    launch_params: &'a mut Vec<u64>,
    order: &'a Order<'a>,
    iterations: Arena<LoopId, u64>,
}

impl<K> Host<K> {
    fn running<'a>(&'a mut self, order: &'a Order<'a>) -> Running<'a, K> {
        let Host { plan, kernels, launch_params } = self;
        Running { plan, kernels, launch_params, order, iterations: plan.loops.table(0) }
    }
}

impl<K: Kernels> Executable for Host<K> {
    fn finish(&mut self, order: &Order<'_>) -> Result<Receipt> {
        let (mut running, _alarm) = (self.running(order), order.stop.set_alarm()?);
        running.steps(&running.plan.steps, 0, order.params)?;
        Ok(Receipt { iterations: running.iterations, command_buffers: 1, ..Receipt::default() })
    }

    fn time(&mut self, order: &Order<'_>, visits: &[Visit<'_>], _: &Cache) -> Result<Option<Vec<Lap>>> {
        let (mut running, _alarm) = (self.running(order), order.stop.set_alarm()?);
        running.kernels.take_busy_time();
        let lap = |&visit| {
            let started = Instant::now();
            running.launch(visit)?;
            Ok(Lap { time: started.elapsed(), busy: running.kernels.take_busy_time() })
        };
        visits.iter().map(lap).collect::<Result<_>>().map(Some)
    }
}

impl<K> Running<'_, K> {
    fn go_on(&self) -> Result<()> {
        if self.order.stop.halt.is_set() { self.order.stop.check() } else { Ok(()) }
    }
}

impl<'a, K: Kernels> Walk<'a> for Running<'_, K> {
    fn launch(&mut self, Visit { launch, grid, .. }: Visit<'a>) -> Result<()> {
        let Order { params, memories, stop } = *self.order;
        self.launch_params.clear();
        self.launch_params.extend(launch.params.iter().map(|&slot| params[slot]));
        let call = Call { launch, grid, params: self.launch_params, memories, halt: &stop.halt.flag };
        self.kernels.launch(call).and_then(|()| self.go_on()).map_err(|error| error.at_node(|| launch.name()))
    }

    fn read(&mut self, word: Word) -> Result<u32> {
        // SAFETY: no launch of this run is running, and nothing else writes its memory.
        let bytes = unsafe { self.order.memories[word.allocation].block().of_driver::<Bytes>().all().as_ref() };
        Ok(u32::from_le_bytes(bytes.as_chunks().0[word.index as usize]))
    }

    fn begin_iteration(&mut self, repeat: &Loop) -> Result<()> {
        self.iterations[repeat.id] += 1;
        self.go_on().map_err(|error| error.at_node(|| self.plan.loops[repeat.id].clone()))
    }
}
