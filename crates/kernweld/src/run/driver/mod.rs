//! What each back end implements. A driver gives out its device's memory, compiles plans and runs them, and decides nothing.

pub(crate) mod memory;
mod patience;
mod stop;
mod walk;

use std::any::Any;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use kernweld_compiler::Arena;
use kernweld_compiler::plan::{AllocationId, KernelId, Launch, LoopId, Origin, Plan, Slot};

pub(crate) use patience::Patience;
pub(crate) use stop::{Alarm, Halt, Mirror, Stop};
pub(crate) use walk::{Visit, Walk};

use crate::compile::Hardware;
use crate::run::cache::Cache;
use crate::run::driver::memory::{Account, Memory, Pool};
use crate::{Error, ErrorKind, Result};

/// How long past its deadline a GPU has to end a run, before the run is abandoned.
pub(crate) const GRACE: Duration = Duration::from_millis(500);

/// A device that a back end has found and not yet opened.
pub(crate) struct Found {
    pub hardware: Hardware,
    pub open: Box<dyn FnOnce() -> Result<Arc<dyn Driver>>>,
}

/// An open device.
pub(crate) trait Driver: Any + Send + Sync {
    /// `bytes` is a positive multiple of 16.
    fn allocate(&self, purpose: Purpose, bytes: u64) -> Result<Box<dyn Block>>;

    /// A block for memory that the caller keeps, if kernels can use such an address.
    ///
    /// # Safety
    /// The memory is the device's, and outlives every use of the block.
    unsafe fn borrow(&self, _address: usize) -> Option<Box<dyn Block>> {
        None
    }

    /// The purpose whose blocks serve this one as well.
    fn pooled_as(&self, _purpose: Purpose) -> Purpose {
        Purpose::Storage
    }

    /// Compiles the kernels that are not yet `loaded`, and adds them to that.
    fn compile(&self, plan: &Arc<Plan>, loaded: &mut Loaded, cache: &Cache) -> Result<Arc<dyn Code>>;

    /// Fails once the device is lost.
    fn check(&self) -> Result<()> {
        Ok(())
    }
}

/// One kernel as its driver holds it, which another plan that has the same kernel can use.
pub(crate) type LoadedKernel = Arc<dyn Any + Send + Sync>;
pub(crate) type Loaded = Arena<KernelId, Option<LoadedKernel>>;

/// Gives all of a plan's kernels. `compile` is given those that are not yet loaded, and gives them in that order.
#[cfg(any(feature = "cpu", feature = "cuda", feature = "wgpu"))]
pub(crate) fn load_missing<T: Any + Clone + Send + Sync>(
    loaded: &mut Loaded,
    compile: impl FnOnce(&[KernelId]) -> Result<Vec<T>>,
) -> Result<Arena<KernelId, T>> {
    let own = |kernel: &Option<LoadedKernel>| kernel.as_ref()?.downcast_ref::<T>().cloned();
    let missing: Vec<KernelId> = loaded.ids().filter(|&id| own(&loaded[id]).is_none()).collect();
    if !missing.is_empty() {
        missing.iter().zip(compile(&missing)?).for_each(|(&id, kernel)| loaded[id] = Some(Arc::new(kernel)));
    }
    let all = loaded.items().iter().map(own).collect::<Option<_>>();
    all.ok_or_else(|| Error::new(ErrorKind::Bug, "a kernel was not compiled; this is a bug in kernweld"))
}

/// What a block is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Kernels use it, and the host reads and writes it.
    Storage,
    /// Kernels use it, and the host at most reads it.
    Results,
    /// Staging for the host's writes.
    Upload,
    /// Staging for the host's reads.
    Download,
    /// wgpu resolves queries into it.
    Timestamps,
}

/// One allocation, which is freed when dropped. The caller sees to it that a range is inside, and that nothing else
/// is using the block. What a call has done is seen by whatever starts after it.
pub(crate) trait Block: Any + Send + Sync {
    /// Whether it is zero when it is new.
    fn starts_zeroed(&self) -> bool {
        true
    }

    fn write(&self, start: u64, bytes: &[u8], pool: &Pool) -> Result<()>;

    fn read(&self, start: u64, bytes: &mut [u8], pool: &Pool) -> Result<()>;

    /// The ends are multiples of 4.
    fn clear(&self, range: Range<u64>) -> Result<()>;

    /// Copies from another block of the same device.
    fn copy_from(&self, source: &dyn Block, pieces: &[Piece], pool: &Pool) -> Result<()>;

    /// Equal for two blocks only if they are the same memory.
    fn identity(&self) -> u64;
}

/// Some bytes to copy, with where they start in each block.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Piece {
    pub from: u64,
    pub to: u64,
    pub bytes: u64,
}

impl dyn Block {
    pub fn of_driver<T: Block>(&self) -> &T {
        (self as &dyn Any).downcast_ref().unwrap_or_else(|| unreachable!("a driver is given only its own blocks"))
    }
}

/// A plan's compiled kernels, which its programs share.
pub(crate) trait Code: Send + Sync {
    fn load(self: Arc<Self>, account: &Account) -> Result<Box<dyn Executable>>;

    /// If the device can say.
    fn residency(&self, _launch: &Launch) -> Option<Residency> {
        None
    }
}

/// How much of a GPU one launch fills.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Residency {
    /// The share of the warps that the GPU could hold.
    pub occupancy: f64,
    /// The same, if the grid were large.
    pub most_occupancy: f64,
    /// Of one thread.
    pub registers: u32,
    /// What one thread keeps in memory for lack of registers.
    pub local_bytes: u32,
}

/// The memory for each allocation of a plan.
pub(crate) type Memories = Arena<AllocationId, Arc<Memory>>;

/// One run.
pub(crate) struct Order<'a> {
    pub params: &'a Arc<Arena<Slot, u64>>,
    /// As last given to [`Executable::bind`].
    pub memories: &'a Memories,
    pub stop: &'a Stop,
}

/// A CUDA stream of the caller's.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Stream {
    pub handle: usize,
    /// Whether nobody waits for its runs. They can then be neither cancelled nor timed out.
    pub is_detached: bool,
}

/// What one program needs to run a plan. When a run fails, the device has either stopped using its memory or is lost.
pub(crate) trait Executable: Send {
    /// How many runs may be started and not finished.
    fn depth(&self) -> usize {
        1
    }

    /// Points the runs that are started from now on at this memory.
    fn bind(&mut self, _memories: &Memories) -> Result<()> {
        Ok(())
    }

    /// Puts the runs that are started from now on in a stream of the caller's, or else in its own. Only CUDA has those.
    fn use_stream(&mut self, _stream: Option<Stream>) {}

    /// Whether [`finish`](Executable::finish) would not have to wait.
    fn is_oldest_done(&self) -> bool {
        false
    }

    /// Puts a run in the device's queue, if it has one.
    fn start(&mut self, _order: &Order<'_>) -> Result<()> {
        Ok(())
    }

    /// Waits for the oldest run that was started.
    fn finish(&mut self, order: &Order<'_>) -> Result<Receipt>;

    /// Runs some launches one after another and waits for them, while no run is started. It gives the time of each,
    /// unless the device's clock fails it.
    fn time(&mut self, order: &Order<'_>, visits: &[Visit<'_>], cache: &Cache) -> Result<Option<Vec<Lap>>>;
}

/// What one execution of a launch took.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lap {
    pub time: Duration,
    /// How long the mean worker was busy, on the CPU.
    pub busy: Option<Duration>,
}

/// What a driver counted and measured of one run.
#[derive(Debug, Default)]
pub(crate) struct Receipt {
    /// By the device's own clock, if it has one.
    pub device_time: Option<Duration>,
    /// How often each loop's body ran. It may be left at zero for a loop that does not follow data.
    pub iterations: Arena<LoopId, u64>,
    pub command_buffers: u64,
    pub compute_encoders: u64,
    pub blit_encoders: u64,
    /// The launches in its command buffers, where those have a limit.
    pub batched_launches: Option<u64>,
}

/// Why a GPU is of no more use, once it is.
#[derive(Default)]
pub(crate) struct Health(OnceLock<Error>);

impl Health {
    pub fn check(&self) -> Result<()> {
        self.0.get().map_or(Ok(()), |error| Err(error.clone()))
    }

    pub fn lose(&self, why: impl std::fmt::Display) -> Error {
        self.0.get_or_init(|| Error::new(ErrorKind::DeviceLost, format!("the device is lost: {why}"))).clone()
    }

    /// Gives up on a run that nothing can stop.
    pub fn abandon(&self) -> Error {
        self.lose("a run that timed out may still be using it");
        Error::new(ErrorKind::Timeout, "the run timed out and cannot be stopped, so the device is lost").losing_device()
    }
}

/// Runs a device's compiler on some kernels in groups, on all cores. Its error or panic leads to the group's nodes.
#[cfg(any(test, feature = "cuda", feature = "wgpu"))]
pub(crate) fn compile_groups<T: Send>(
    plan: &Plan,
    kernels: &[KernelId],
    group_size: usize,
    compile: impl Fn(&[KernelId]) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    use rayon::prelude::*;
    let compile_group = |group: &[_]| {
        crate::stack::with_deep_stack(|| compile(group)).map_err(|error| {
            let is_meant = |launch: &Launch| group.contains(&launch.kernel);
            let first = plan.one_iteration().into_iter().find(|launch| is_meant(launch));
            let span = first.and_then(|launch| Some(launch.origins.first()?.span));
            error.at_node(|| name_nodes(plan, is_meant)).at_span(span)
        })
    };
    kernels.par_chunks(group_size).map(compile_group).collect()
}

/// One name for the nodes of the launches that `is_meant`.
pub(crate) fn name_nodes(plan: &Plan, is_meant: impl Fn(&Launch) -> bool) -> String {
    let launches = plan.one_iteration().into_iter().filter(|launch| is_meant(launch));
    Origin::join(&launches.flat_map(|launch| launch.origins.iter().cloned()).collect::<Vec<_>>())
}
