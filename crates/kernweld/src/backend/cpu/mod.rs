//! The `cpu` device: kernels as vector C, built by the system's compiler and run on every core.

mod compiler;
mod pool;
#[cfg(test)]
mod tests;

use std::ffi::c_void;
use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kernweld_compiler::Arena;
use kernweld_compiler::emit::c::{self, Isa};
use kernweld_compiler::plan::{KernelId, Launch, Plan};
use kernweld_compiler::target::{Limits, Machine, Target};
use libloading::Library;
use rayon::prelude::*;

use super::host::{self, Allocation, Kernels, Memory};
use super::{Driver, Executable, Missing};
use crate::stack::with_deep_stack;
use crate::{Error, ErrorKind, Result};
use compiler::Compiler;
use pool::Pool;

/// Starting the C compiler takes about as long as compiling this many statements.
const STATEMENTS_PER_PROCESS: usize = 100;

/// Each statement may spill 256 bytes. A kernel with more than these does not run on the caller's own stack.
const MAX_STATEMENTS_ON_ANY_STACK: usize = 2048;

pub(crate) struct Cpu {
    compiler: Compiler,
    pool: Arc<Pool>,
}

pub(crate) fn open() -> std::result::Result<Cpu, Missing> {
    Ok(Cpu { compiler: Compiler::find(chosen_isa()?)?, pool: Arc::new(Pool::new(chosen_threads()?)) })
}

/// What `KERNWELD_CPU_ISA` names, or else the widest instruction set that this processor has.
pub(crate) fn chosen_isa() -> std::result::Result<Isa, Missing> {
    let name = setting("KERNWELD_CPU_ISA");
    available_isas().find(|isa| name.as_ref().is_none_or(|name| name == isa.name())).ok_or_else(|| {
        let names: Vec<_> = available_isas().map(Isa::name).collect();
        Missing::new(
            format!("KERNWELD_CPU_ISA is `{}`, which this processor does not have", name.unwrap_or_default()),
            format!("unset it, or set it to one of: {}", names.join(", ")),
        )
    })
}

fn chosen_threads() -> std::result::Result<usize, Missing> {
    let Some(text) = setting("KERNWELD_CPU_THREADS") else {
        return Ok(std::thread::available_parallelism().map_or(1, NonZero::get).min(pool::MAX_THREADS));
    };
    text.parse().ok().filter(|threads| (1..=pool::MAX_THREADS).contains(threads)).ok_or_else(|| {
        let cure = format!("unset it, or set it to a number from 1 to {}", pool::MAX_THREADS);
        Missing::new(format!("KERNWELD_CPU_THREADS is `{text}`"), cure)
    })
}

/// An environment variable. An empty one counts as unset.
fn setting(name: &str) -> Option<String> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(|value| value.to_string_lossy().into_owned())
}

fn available_isas() -> impl Iterator<Item = Isa> {
    #[cfg(target_arch = "x86_64")]
    macro_rules! has {
        ($($feature:tt)*) => { $(is_x86_feature_detected!($feature))&&* };
    }
    Isa::ALL.into_iter().filter(|isa| match isa {
        #[cfg(target_arch = "x86_64")]
        Isa::Avx512 => has!("avx512f" "avx512dq" "avx512bw" "avx512vl" "fma" "f16c"),
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2 => has!("avx2" "fma" "f16c"),
        Isa::Neon => cfg!(target_arch = "aarch64"),
        _ => *isa == Isa::Portable,
    })
}

impl Cpu {
    pub fn target(&self) -> Target {
        let (isa, threads) = (self.compiler.isa, self.pool.threads());
        let name = format!("{threads} thread{} with {} vectors", if threads == 1 { "" } else { "s" }, isa.name());
        Target {
            fma: isa.has_fma(),
            resident_threads: threads as u32 * Target::THREADS_PER_CORE,
            ..Target::new(name, Machine::Host, Limits::HOST)
        }
    }
}

impl Driver for Cpu {
    fn load(&self, plan: &Arc<Plan>) -> Result<Box<dyn Executable>> {
        let isa = self.compiler.isa;
        let units = self.translation_units(plan);
        let sources: Vec<String> =
            units.iter().map(|unit| c::source(unit.iter().map(|&id| (id, &plan.kernels[id])), isa)).collect();
        let failed = |cause| Error::new(ErrorKind::Compile, format!("cannot build the kernels for the CPU: {cause}"));
        let libraries: Vec<Library> =
            sources.par_iter().map(|source| self.compiler.build(source).map_err(failed)).collect::<Result<_>>()?;

        let mut kernels = Vec::new();
        for (unit, library) in units.iter().zip(&libraries) {
            for &id in unit {
                // SAFETY: the source defines this symbol as an `Entry`, and `Compiled` keeps its library loaded.
                let entry = unsafe { library.get::<*const Entry>(id.to_string().as_bytes()).map(|entry| **entry) };
                let (entry, kernel) = (entry.map_err(|error| failed(error.to_string()))?, &plan.kernels[id]);
                let needs_deep_stack = kernel.size() > MAX_STATEMENTS_ON_ANY_STACK;
                kernels.push((id, Kernel { entry, item_cost: c::item_cost(kernel, isa), needs_deep_stack }));
            }
        }
        kernels.sort_by_key(|(id, _)| *id);

        let bytes = kernels.iter().map(|(_, kernel)| kernel.entry.scratch_bytes).max().unwrap_or(0);
        let scratch =
            (0..self.pool.threads()).map(|_| Allocation::new(bytes)).collect::<Option<_>>().ok_or_else(|| {
                let message = format!("out of memory for private and workgroup arrays: each core needs {bytes} bytes");
                Error::new(ErrorKind::OutOfMemory, message)
            })?;
        let compiled = Compiled {
            plan: Arc::clone(plan),
            pool: Arc::clone(&self.pool),
            kernels: kernels.into_iter().map(|(_, kernel)| kernel).collect(),
            scratch,
            pointers: Vec::new(),
            _libraries: libraries,
        };
        host::load(plan, compiled)
    }
}

impl Cpu {
    /// Deals the kernels, largest first, to as many compiler processes as are worth starting.
    fn translation_units(&self, plan: &Plan) -> Vec<Vec<KernelId>> {
        let mut sizes: Vec<_> = plan.kernels.iter().map(|(id, kernel)| (kernel.size(), id)).collect();
        sizes.sort_by(|a, b| b.cmp(a));
        let worthwhile = 1 + sizes.iter().map(|(size, _)| size).sum::<usize>() / STATEMENTS_PER_PROCESS;
        let mut units = vec![(0, Vec::new()); worthwhile.min(sizes.len()).min(self.pool.threads())];
        for (size, id) in sizes {
            if let Some((total, unit)) = units.iter_mut().min_by_key(|(total, _)| *total) {
                *total += size;
                unit.push(id);
            }
        }
        units.into_iter().map(|(_, unit)| unit).collect()
    }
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
}

/// An address that only C follows.
#[repr(transparent)]
#[derive(Clone, Copy)]
struct Pointer(*const c_void);

// SAFETY: Rust never reads or writes through it, and kernels are written to be run by many threads at once.
unsafe impl Send for Pointer {}
// SAFETY: as for `Send`.
unsafe impl Sync for Pointer {}

struct Kernel {
    entry: Entry,
    item_cost: u64,
    needs_deep_stack: bool,
}

struct Compiled {
    plan: Arc<Plan>,
    pool: Arc<Pool>,
    kernels: Arena<KernelId, Kernel>,
    /// For each of the pool's threads.
    scratch: Vec<Allocation>,
    /// A launch's bindings and then the scratch memories. Kept, so that a launch allocates nothing.
    pointers: Vec<Pointer>,
    _libraries: Vec<Library>,
}

impl Kernels for Compiled {
    fn launch(
        &mut self,
        launch: &Launch,
        grid: [u32; 3],
        params: &[u64],
        memory: &mut Memory,
        stop: &AtomicBool,
    ) -> Result<()> {
        let start_of = |allocation: &mut Allocation| Pointer(allocation.bytes_mut().as_mut_ptr().cast());
        self.pointers.clear();
        self.pointers.extend(launch.bindings.iter().map(|&id| start_of(&mut memory[id])));
        self.pointers.extend(self.scratch.iter_mut().map(start_of));
        let (bindings, scratch) = self.pointers.split_at(launch.bindings.len());
        let arguments = Arguments {
            bindings: Pointer(bindings.as_ptr().cast()),
            params: Pointer(params.as_ptr().cast()),
            stop,
            grid,
        };

        let (kernel, items) = (&self.kernels[launch.kernel], c::items(&self.plan.kernels[launch.kernel], grid));
        let run = || {
            self.pool.run(items, kernel.item_cost, &|thread, chunk| {
                // SAFETY: the plan guards each access that it cannot prove to be inside its allocation, the memory is
                // borrowed until the pool returns, and no two threads have the same number.
                unsafe { (kernel.entry.run)(&arguments, chunk.start, chunk.end, scratch[thread]) };
                !stop.load(Ordering::Relaxed)
            });
            Ok(())
        };
        if kernel.needs_deep_stack { with_deep_stack(run) } else { run() }
    }
}
