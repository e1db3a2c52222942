//! NVIDIA GPUs through the CUDA driver and NVRTC, both loaded at run time. A plan becomes one CUDA graph.

mod graph;
mod nvrtc;

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};
use cudarc::driver::{CudaContext, CudaEvent, CudaSlice, CudaStream, DriverError, result};
use kernweld_compiler::Arena;
use kernweld_compiler::plan::{ALLOCATION_ALIGNMENT, AllocationId, Plan, Slot};
use kernweld_compiler::target::{Limits, Machine, Target};

use super::{Driver, Executable, Missing, abandoned, out_of_memory, timed_out};
use crate::device::Found;
use crate::{Error, ErrorKind, Result};
use graph::Graph;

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
        ..Target::new(result::device::get_name(device)?, Machine::Cuda, Limits::CUDA)
    };
    let open = move || {
        let context = CudaContext::new(ordinal as usize)?;
        // SAFETY: each executable uses its memory on its own stream alone, and waits for each call that it makes.
        unsafe { context.disable_event_tracking() };
        Ok(Arc::new(Cuda { context, lost: Arc::default() }) as Arc<dyn Driver>)
    };
    Ok(Found { target, software: false, open: Box::new(open) })
}

fn describe(error: DriverError) -> String {
    error.error_string().map_or_else(|_| format!("{:?}", error.0), |text| text.to_string_lossy().into_owned())
}

impl From<DriverError> for Error {
    fn from(error: DriverError) -> Error {
        let kind =
            if error.0 == sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY { ErrorKind::OutOfMemory } else { ErrorKind::Device };
        Error::new(kind, format!("CUDA failed: {}", describe(error)))
    }
}

struct Cuda {
    context: Arc<CudaContext>,
    /// Set when a run is abandoned. Nothing can stop it, so the device is of no more use.
    lost: Arc<AtomicBool>,
}

impl Driver for Cuda {
    fn load(&self, plan: &Arc<Plan>) -> Result<Box<dyn Executable>> {
        if self.lost.load(Ordering::Relaxed) {
            return Err(abandoned());
        }
        let stream = self.context.new_stream()?;
        let allocate = |(id, bytes): (AllocationId, u64)| {
            stream.alloc_zeros(bytes.max(1).next_multiple_of(ALLOCATION_ALIGNMENT) as usize).map_err(|error| {
                match Error::from(error) {
                    error if error.kind() == ErrorKind::OutOfMemory => out_of_memory(plan, id),
                    error => error,
                }
            })
        };
        let memory =
            plan.allocations.iter().map(|(id, allocation)| allocate((id, allocation.bytes))).collect::<Result<_>>()?;
        let graph = Graph::new(plan, &stream, &memory)?;
        let timer = || self.context.new_event(Some(sys::CUevent_flags::CU_EVENT_DEFAULT));
        let resources = Resources { graph, memory, started: timer()?, finished: timer()?, stream };
        resources.stream.synchronize()?;
        Ok(Box::new(Loaded { resources: ManuallyDrop::new(resources), lost: Arc::clone(&self.lost) }))
    }
}

type Memory = Arena<AllocationId, CudaSlice<u8>>;

struct Resources {
    graph: Graph,
    memory: Memory,
    started: CudaEvent,
    finished: CudaEvent,
    stream: Arc<CudaStream>,
}

struct Loaded {
    /// Leaked if the device is lost, since freeing waits for it.
    resources: ManuallyDrop<Resources>,
    lost: Arc<AtomicBool>,
}

impl Loaded {
    fn check(&self) -> Result<()> {
        if self.lost.load(Ordering::Relaxed) { Err(abandoned()) } else { Ok(()) }
    }
}

impl Executable for Loaded {
    fn write(&mut self, allocation: AllocationId, bytes: &[u8]) -> Result<()> {
        self.check()?;
        let Resources { stream, memory, .. } = &mut *self.resources;
        stream.memcpy_htod(bytes, &mut memory[allocation])?;
        Ok(stream.synchronize()?)
    }

    fn read(&self, allocation: AllocationId, bytes: &mut [u8]) -> Result<()> {
        self.check()?;
        let Resources { stream, memory, .. } = &*self.resources;
        stream.memcpy_dtoh(&memory[allocation].slice(..bytes.len()), bytes)?;
        Ok(stream.synchronize()?)
    }

    fn run(&mut self, params: &Arena<Slot, u64>, deadline: Option<Instant>) -> Result<Option<Duration>> {
        self.check()?;
        let Resources { graph, started, finished, stream, .. } = &mut *self.resources;
        graph.set_params(params, stream)?;
        started.record(stream)?;
        graph.launch(stream)?;
        finished.record(stream)?;
        if let Some(deadline) = deadline {
            // SAFETY: the event is alive.
            while unsafe { result::event::query(finished.cu_event()) }
                == Err(DriverError(sys::CUresult::CUDA_ERROR_NOT_READY))
            {
                if Instant::now() >= deadline {
                    self.lost.store(true, Ordering::Relaxed);
                    return Err(timed_out());
                }
                std::thread::yield_now();
            }
        }
        Ok(Some(Duration::from_secs_f32(started.elapsed_ms(finished)?.max(0.0) / 1e3)))
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        if self.check().is_ok() {
            // SAFETY: nothing uses them after this.
            unsafe { ManuallyDrop::drop(&mut self.resources) };
        }
    }
}
