//! A plan's kernels as loaded native code, and launching them.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use kernweld_compiler::Arena;
use kernweld_compiler::emit::c;
use kernweld_compiler::plan::{KernelId, Plan};

use super::Cpu;
use super::library::Library;
use super::product::multiply;
use super::workers::Workers;
use crate::run::backend::host::{self, Bytes, Call, Kernels};
use crate::run::cache::Cache;
use crate::run::driver::memory::{Account, Lease, padded};
use crate::run::driver::{Block, Code, Executable, Loaded, Purpose, load_missing, name_nodes};
use crate::stack::{together, with_deep_stack};
use crate::{Error, ErrorKind, Result};

/// Starting the C compiler takes about as long as compiling this many statements.
const STATEMENTS_PER_PROCESS: usize = 100;
/// A resizable graph compiles between its runs, beside an application that needs the other cores.
const STATEMENTS_PER_PROCESS_IF_RESIZABLE: usize = 5000;

/// Each statement may spill 256 bytes. A kernel with more than these does not run on the caller's own stack.
const MAX_STATEMENTS_ON_ANY_STACK: usize = 2048;

/// A launch that moves this much pushes its first outputs out of the cache before the next launch can read them. Its
/// items show whether a grid that follows params is really that large.
const MIN_STREAMED_BYTES: f64 = 64e6;
const MIN_STREAMED_ITEMS: u64 = 1 << 15;

/// About what one core's own cache holds.
const MAX_BYTES_ON_ONE_CORE: u64 = 2 << 20;
/// A launch with no more takes longer to fetch its data from another core's cache than to compute.
const MAX_INSTRUCTIONS_PER_BYTE: f64 = 2.0;

pub(super) struct Native {
    /// Whether all its memory fits one core's cache, and its launches would each share that out in another way.
    is_best_on_one_core: bool,
    plan: Arc<Plan>,
    workers: Arc<Workers>,
    kernels: Arena<KernelId, Kernel>,
}

#[derive(Clone)]
struct Kernel {
    entry: Entry,
    item_cost: u64,
    needs_deep_stack: bool,
    _library: Arc<Library>,
}

/// `Entry` of the prelude's `launch.h`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Entry {
    run: unsafe extern "C" fn(&Arguments<'_>, begin: u64, end: u64, scratch: Pointer),
    scratch_bytes: u64,
}

/// `Launch` of the prelude's `launch.h`.
#[repr(C)]
struct Arguments<'a> {
    bindings: Pointer,
    params: Pointer,
    stop: &'a AtomicBool,
    grid: [u32; 3],
    streams: u32,
    flushes_denormals: u32,
}

/// An address that only C follows.
#[repr(transparent)]
#[derive(Clone, Copy)]
struct Pointer(*const c_void);

// SAFETY: Rust never reads or writes through it, and kernels are written to be run by many threads at once.
unsafe impl Send for Pointer {}
// SAFETY: as for `Send`.
unsafe impl Sync for Pointer {}

impl Pointer {
    fn to(block: &dyn Block) -> Pointer {
        Pointer(block.of_driver::<Bytes>().all().as_ptr().cast())
    }
}

impl Native {
    pub fn compile(cpu: &Cpu, plan: &Arc<Plan>, loaded: &mut Loaded, cache: &Cache) -> Result<Native> {
        let kernels = load_missing(loaded, |missing| compile_kernels(cpu, plan, missing, cache))?;
        let is_small =
            plan.allocations.items().iter().map(|allocation| allocation.bytes).sum::<u64>() <= MAX_BYTES_ON_ONE_CORE;
        let is_best_on_one_core = is_small && plan.kernels.items().iter().any(c::strides_by_grid);
        Ok(Native { is_best_on_one_core, plan: Arc::clone(plan), workers: Arc::clone(&cpu.workers), kernels })
    }
}

/// The ids are in order, and so is the result.
fn compile_kernels(
    Cpu { compiler, workers }: &Cpu,
    plan: &Plan,
    ids: &[KernelId],
    cache: &Cache,
) -> Result<Vec<Kernel>> {
    let units = translation_units(plan, ids, workers.threads());
    let sources: Vec<String> =
        units.iter().map(|unit| c::source(unit.iter().map(|&id| (id, &plan.kernels[id])), compiler.isa)).collect();
    let build = |(unit, source): (&Vec<KernelId>, &String)| {
        (cache.in_memory(compiler.key(source), unit.len(), || compiler.build(source, cache)))
            .map_err(|error| error.at_node(|| name_nodes(plan, |launch| unit.contains(&launch.kernel))))
    };
    // There is at most one unit for each core, and rayon's pool has no threads in a process that was forked.
    let built: Vec<OnceLock<Result<Arc<Library>>>> = units.iter().map(|_| OnceLock::new()).collect();
    together(units.len(), &|at| _ = built[at].set(build((&units[at], &sources[at]))));
    let libraries: Vec<Arc<Library>> = built.into_iter().filter_map(OnceLock::into_inner).collect::<Result<_>>()?;

    let mut kernels = Vec::new();
    for (unit, library) in units.iter().zip(&libraries) {
        for &id in unit {
            // SAFETY: the source defines this symbol as an `Entry`, and `Kernel` keeps its library loaded.
            let entry = unsafe { library.symbols.get::<*const Entry>(id.to_string().as_bytes()).map(|entry| **entry) };
            let entry = entry.map_err(|error| Error::new(ErrorKind::Compile, error.to_string()))?;
            let kernel = &plan.kernels[id];
            let (item_cost, _library) = (c::item_cost(kernel, compiler.isa), Arc::clone(library));
            let needs_deep_stack = kernel.size() > MAX_STATEMENTS_ON_ANY_STACK;
            kernels.push((id, Kernel { entry, item_cost, needs_deep_stack, _library }));
        }
    }
    kernels.sort_by_key(|(id, _)| *id);
    Ok(kernels.into_iter().map(|(_, kernel)| kernel).collect())
}

/// Deals the kernels, largest first, to as many compiler processes as are worth starting.
fn translation_units(plan: &Plan, ids: &[KernelId], cores: usize) -> Vec<Vec<KernelId>> {
    let mut sizes: Vec<_> = ids.iter().map(|&id| (plan.kernels[id].size(), id)).collect();
    sizes.sort_by(|a, b| b.cmp(a));
    let each = if plan.params.is_resizable { STATEMENTS_PER_PROCESS_IF_RESIZABLE } else { STATEMENTS_PER_PROCESS };
    let worthwhile = 1 + sizes.iter().map(|(size, _)| size).sum::<usize>() / each;
    let mut units = vec![(0, Vec::new()); worthwhile.min(sizes.len()).min(cores)];
    for (size, id) in sizes {
        if let Some((total, unit)) = units.iter_mut().min_by_key(|(total, _)| *total) {
            *total += size;
            unit.push(id);
        }
    }
    units.into_iter().map(|(_, unit)| unit).collect()
}

impl Code for Native {
    fn load(self: Arc<Self>, account: &Account) -> Result<Box<dyn Executable>> {
        let bytes = self.kernels.items().iter().map(|kernel| kernel.entry.scratch_bytes).max().unwrap_or(0);
        let take = |_| {
            let lease = account.take(Purpose::Storage, bytes).map_err(|error| {
                Error::new(error.kind(), format!("{error}, for the private and workgroup arrays of one core"))
            })?;
            lease.clear(0..if lease.is_stale { padded(bytes) } else { 0 }).map(|()| lease)
        };
        let scratch = (0..if bytes == 0 { 0 } else { self.workers.threads() }).map(take).collect::<Result<_>>()?;
        Ok(host::executable(
            &Arc::clone(&self.plan),
            Launcher { code: self, scratch, bindings: Vec::new(), busy: None },
        ))
    }
}

struct Launcher {
    code: Arc<Native>,
    /// For each worker, unless no kernel needs any.
    scratch: Vec<Lease>,
    /// Kept, so that a launch allocates nothing.
    bindings: Vec<Pointer>,
    /// The nanoseconds that workers have spent in kernels, once somebody has asked.
    busy: Option<AtomicU64>,
}

impl Kernels for Launcher {
    fn launch(&mut self, Call { launch, grid, params, memories, halt }: Call<'_>) -> Result<()> {
        let meter = |work: &dyn Fn()| {
            let meter = self.busy.as_ref().map(|busy| (busy, Instant::now()));
            work();
            meter.map(|(busy, started)| busy.fetch_add(started.elapsed().as_nanos() as u64, Ordering::Relaxed));
        };
        if let Some(product) = &launch.product {
            multiply(product, memories, &self.code.workers, halt, meter);
            return Ok(());
        }
        self.bindings.clear();
        self.bindings.extend(launch.bindings.iter().map(|&id| Pointer::to(memories[id].block())));
        let [bindings, params] = [self.bindings.as_ptr().cast(), params.as_ptr().cast()].map(Pointer);
        let (Native { plan, workers, kernels, .. }, scratch) = (&*self.code, &self.scratch);
        let (kernel, items) = (&kernels[launch.kernel], c::items(&plan.kernels[launch.kernel], grid));
        let streams = launch.traffic.most >= MIN_STREAMED_BYTES && items >= MIN_STREAMED_ITEMS;
        let [streams, flushes_denormals] = [streams, plan.floats.flushes_denormals].map(u32::from);
        let arguments = Arguments { bindings, params, stop: halt, grid, streams, flushes_denormals };
        let is_light = items as f64 * kernel.item_cost as f64 <= MAX_INSTRUCTIONS_PER_BYTE * launch.traffic.most;
        let threads = if self.code.is_best_on_one_core && is_light { 1 } else { workers.threads() };
        let run = || {
            workers.run_on(threads, items, kernel.item_cost, &|thread, chunk| {
                let scratch = scratch.get(thread).map_or(Pointer(std::ptr::null()), |lease| Pointer::to(&**lease));
                // SAFETY: the plan guards each access that it cannot prove to be inside its allocation, the memory is
                // borrowed until the workers return, and no two threads have the same number.
                meter(&|| unsafe { (kernel.entry.run)(&arguments, chunk.start, chunk.end, scratch) });
                !halt.load(Ordering::Relaxed)
            });
            Ok(())
        };
        if kernel.needs_deep_stack { with_deep_stack(run) } else { run() }
    }

    fn take_busy_time(&mut self) -> Option<Duration> {
        let busy = self.busy.replace(AtomicU64::new(0))?.into_inner();
        Some(Duration::from_nanos(busy / self.code.workers.threads() as u64))
    }
}
