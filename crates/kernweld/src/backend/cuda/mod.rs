//! NVIDIA GPUs through the CUDA driver and NVRTC, both loaded at run time. A plan becomes one CUDA graph.

mod blas;
mod call;
mod cells;
mod context;
mod graph;
mod laps;
mod memory;
mod nodes;
mod nvrtc;
mod replay;
mod residency;
mod rounds;

use std::sync::Arc;

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};
use cudarc::driver::{CudaContext, DriverError, result};
use kernweld_compiler::plan::{KernelId, Launch, Plan};
use kernweld_compiler::target::{self, Machine, Target};
use kernweld_compiler::{Arena, emit};

pub(crate) use memory::OnDevice;

use super::{Block, Code, Driver, Executable, Health, Missing, Purpose, Residency};
use crate::Result;
use crate::cache::Cache;
use crate::device::{Found, Hardware};
use crate::memory::Account;
use context::{Context, describe, refused};
use nvrtc::Function;

/// CUDA 12.8, as `cuDriverGetVersion` spells it: the first with every call that is made here.
const OLDEST_DRIVER: i32 = 12080;

pub(crate) fn find() -> std::result::Result<Vec<Found>, Missing> {
    let install = "install NVIDIA's driver, release 570 or later, if this machine has an NVIDIA GPU";
    // SAFETY: this only tries to load the driver's library. cudarc panics on any other call if that is missing.
    if !unsafe { sys::is_culib_present() } {
        return Err(Missing::new("the CUDA driver library is not installed", install));
    }
    let failed = |error: DriverError| {
        Missing::new(
            format!("the CUDA driver does not start: {}", describe(error)),
            "check that `nvidia-smi` lists a GPU",
        )
    };
    let mut version = 0;
    // SAFETY: the pointer is to a live integer.
    unsafe { sys::cuDriverGetVersion(&raw mut version) }.result().map_err(failed)?;
    if version < OLDEST_DRIVER {
        return Err(Missing::new(
            format!("the driver is for CUDA {}.{}, and 12.8 is needed", version / 1000, version % 1000 / 10),
            install,
        ));
    }
    let count = CudaContext::device_count().map_err(failed)?;
    if count == 0 {
        return Err(Missing::new("the CUDA driver sees no GPU", "check CUDA_VISIBLE_DEVICES"));
    }
    nvrtc::check(version / 1000)?;
    (0..count).map(|ordinal| describe_device(ordinal).map_err(failed)).collect()
}

fn describe_device(ordinal: i32) -> std::result::Result<Found, DriverError> {
    let device = result::device::get(ordinal)?;
    // SAFETY: the driver has just given this device.
    let attribute = |attribute| unsafe { result::device::get_attribute(device, attribute) };
    let threads = attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?
        * attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?;
    let target = Target {
        resident_threads: threads as u32,
        ..Target::new(result::device::get_name(device)?, Machine::Cuda, target::CUDA)
    };
    let open = move || {
        let context = Context { raw: CudaContext::new(ordinal as usize).map_err(refused)?, health: Health::default() };
        Ok(Arc::new(Cuda(Arc::new(context))) as Arc<dyn Driver>)
    };
    Ok(Found { hardware: Hardware { target, software: false, unified_memory: false }, open: Box::new(open) })
}

pub(crate) struct Cuda(Arc<Context>);

impl Driver for Cuda {
    fn allocate(&self, purpose: Purpose, bytes: u64) -> Result<Box<dyn Block>> {
        memory::allocate(&self.0, purpose, bytes)
    }

    fn pooled_as(&self, purpose: Purpose) -> Purpose {
        if matches!(purpose, Purpose::Upload | Purpose::Download) { Purpose::Upload } else { Purpose::Storage }
    }

    fn compile(&self, plan: &Arc<Plan>, cache: &Cache) -> Result<Arc<dyn Code>> {
        let load_control =
            || nvrtc::load(include_str!("loop_control.cu"), &["loop_control".into()], false, &self.0, cache);
        self.0.enter()?;
        let mut starts_early = emit::cuda::early_starters(plan);
        if self.0.raw.compute_capability().map_err(refused)?.0 < 9 {
            starts_early.items_mut().fill(false);
        }
        Ok(Arc::new(Kernels {
            starts_early,
            functions: nvrtc::load_kernels(plan, &self.0, cache)?,
            loop_control: if rounds::has_while_nodes(&plan.steps) { load_control()?.pop() } else { None },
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
