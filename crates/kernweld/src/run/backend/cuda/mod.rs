//! NVIDIA GPUs through the CUDA driver and NVRTC, both loaded at run time. A plan becomes one CUDA graph.

mod blas;
mod call;
mod cells;
mod context;
mod graph;
mod laps;
mod libraries;
mod memory;
mod modules;
mod nodes;
mod nvrtc;
mod replay;
mod residency;
mod rounds;

use std::fmt;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use cudarc::driver::{DriverError, result};
use kernweld_compiler::Arena;
use kernweld_compiler::plan::{KernelId, Launch, Plan};
use kernweld_compiler::target::{self, Machine, Target};

pub(crate) use memory::OnDevice;

use crate::compile::{Hardware, Missing};
use crate::run::cache::Cache;
use crate::run::driver::memory::Account;
use crate::run::driver::{Block, Code, Driver, Executable, Found, Loaded, Purpose, Residency};
use crate::{Error, ErrorKind, Result};
use context::{Context, describe};
use modules::Function;
use nvrtc::Nvrtc;

/// Of CUDA, or of a GPU's compute capability.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Version(i32, i32);

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

/// The first with every call that is made here. Driver 550 is for it.
const OLDEST_CUDA: Version = Version(12, 4);

pub(crate) fn find(cache: &Cache) -> std::result::Result<Vec<Found>, Missing> {
    let install = "install NVIDIA's driver, release 550 or later";
    let no_driver =
        || Missing::new("the CUDA driver is not installed", format!("{install}, if there is an NVIDIA GPU"));
    // SAFETY: this only tries to load the driver's library. cudarc panics on any other call if that is missing.
    if !unsafe { sys::is_culib_present() } {
        return Err(no_driver());
    }
    let failed = |error: DriverError| {
        let cure = "check that `nvidia-smi` lists a GPU; after an update of the driver, restart the machine";
        Missing::new(format!("the CUDA driver does not start: {}", describe(error)), cure).despite_a_gpu()
    };
    let count = match result::init().and_then(|()| result::device::get_count()) {
        // A toolkit has such a library, to link against.
        Err(DriverError(CUresult::CUDA_ERROR_STUB_LIBRARY)) => return Err(no_driver()),
        Ok(0) | Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE)) => {
            return Err(Missing::new("the CUDA driver sees no GPU", "check `nvidia-smi` and CUDA_VISIBLE_DEVICES"));
        }
        count => count.map_err(failed)?,
    };
    let mut number = 0;
    // SAFETY: the pointer is to a live integer.
    unsafe { sys::cuDriverGetVersion(&raw mut number) }.result().map_err(failed)?;
    let driver = Version(number / 1000, number % 1000 / 10);
    if driver < OLDEST_CUDA {
        let reason = format!("the driver is for CUDA {driver}, and {OLDEST_CUDA} is needed");
        return Err(Missing::new(reason, install).despite_a_gpu());
    }
    let gpus = (0..count).map(|ordinal| Gpu::new(ordinal, driver, cache).map_err(failed));
    let gpus = gpus.collect::<std::result::Result<Vec<_>, _>>()?;
    match &gpus[0].nvrtc {
        Err(missing) if gpus.iter().all(|gpu| gpu.nvrtc.is_err()) => Err(missing.clone().despite_a_gpu()),
        // One that cannot be used keeps its place, so that `cuda:N` counts as CUDA does.
        _ => Ok(gpus.into_iter().map(|gpu| gpu.found(driver)).collect()),
    }
}

fn attribute(device: sys::CUdevice, attribute: Attribute) -> std::result::Result<i32, DriverError> {
    // SAFETY: the driver checks the device.
    unsafe { result::device::get_attribute(device, attribute) }
}

struct Gpu {
    device: sys::CUdevice,
    target: Target,
    capability: Version,
    nvrtc: std::result::Result<Nvrtc, Missing>,
}

impl Gpu {
    fn new(ordinal: i32, driver: Version, cache: &Cache) -> std::result::Result<Gpu, DriverError> {
        let device = result::device::get(ordinal)?;
        let (name, attribute) = (result::device::get_name(device)?, |which| attribute(device, which));
        let capability = Version(
            attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        );
        let threads = attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?
            * attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?;
        let nvrtc = Nvrtc::find(driver, capability, cache)
            .map_err(|missing| Missing { reason: format!("the GPU is {name}, but {}", missing.reason), ..missing });
        let target = Target { resident_threads: threads as u32, ..Target::new(name, Machine::Cuda, target::CUDA) };
        Ok(Gpu { device, target, capability, nvrtc })
    }

    fn found(self, driver: Version) -> Found {
        let Gpu { device, target, capability, nvrtc } = self;
        let obstacle = nvrtc.as_ref().err().map(Missing::to_string);
        let open = move || {
            let nvrtc = nvrtc.map_err(|missing| Error::new(ErrorKind::Unavailable, missing.to_string()))?;
            let context = Arc::new(Context::new(device, capability, driver, nvrtc)?);
            load_probe(&context).map(|()| Arc::new(Cuda(context)) as Arc<dyn Driver>)
        };
        Found { hardware: Hardware { target, software: false, unified_memory: false, obstacle }, open: Box::new(open) }
    }
}

/// Fails if no kernel could run, while `auto` can still take another device.
fn load_probe(context: &Arc<Context>) -> Result<()> {
    let Context { nvrtc, driver, capability, .. } = &**context;
    modules::load_cubin(&nvrtc.probe, context).map(drop).map_err(|error| {
        if error.kind() == ErrorKind::OutOfMemory {
            return error;
        }
        let cure = nvrtc::cure(*driver, *capability);
        let message =
            format!("{nvrtc} makes no kernel that loads ({error}); {cure}, or name another in KERNWELD_NVRTC");
        Error::new(ErrorKind::Unavailable, message)
    })
}

pub(crate) struct Cuda(Arc<Context>);

impl Driver for Cuda {
    fn allocate(&self, purpose: Purpose, bytes: u64) -> Result<Box<dyn Block>> {
        memory::allocate(&self.0, purpose, bytes)
    }

    unsafe fn borrow(&self, address: usize) -> Option<Box<dyn Block>> {
        Some(Box::new(OnDevice::borrowed(&self.0, address as u64)))
    }

    fn pooled_as(&self, purpose: Purpose) -> Purpose {
        if matches!(purpose, Purpose::Upload | Purpose::Download) { Purpose::Upload } else { Purpose::Storage }
    }

    fn compile(&self, plan: &Arc<Plan>, loaded: &mut Loaded, cache: &Cache) -> Result<Arc<dyn Code>> {
        let load_control =
            || modules::load(include_str!("loop_control.cu"), &["loop_control".into()], false, &self.0, cache);
        let can_overlap = self.0.capability >= Version(9, 0);
        Ok(Arc::new(Kernels {
            starts_early: plan.kernels.items().iter().map(|kernel| can_overlap && kernel.starts_early()).collect(),
            functions: modules::load_kernels(plan, loaded, &self.0, cache)?,
            loop_control: if rounds::has_while_nodes(&plan.steps, None) { load_control()?.pop() } else { None },
            context: Arc::clone(&self.0),
            plan: Arc::clone(plan),
        }))
    }

    fn check(&self) -> Result<()> {
        self.0.health.check()
    }
}

struct Kernels {
    context: Arc<Context>,
    plan: Arc<Plan>,
    functions: Arena<KernelId, Function>,
    /// Whether each kernel waits for the launch before it by itself.
    starts_early: Arena<KernelId, bool>,
    /// If the plan has a loop that is not written out.
    loop_control: Option<Function>,
}

impl Code for Kernels {
    fn load(self: Arc<Self>, account: &Account) -> Result<Box<dyn Executable>> {
        Ok(Box::new(replay::Replay::new(self, account)?))
    }

    fn residency(&self, launch: &Launch) -> Option<Residency> {
        // cuBLAS does not say what its kernels take.
        residency::of(self, launch).ok().filter(|_| launch.product.is_none())
    }
}
