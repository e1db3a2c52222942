//! A wgpu device and its queue, with errors as results.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

use wgpu::Features as F;

use super::clock::{Clock, Stopwatch};
use crate::run::driver::{GRACE, Health};
use crate::{Error, ErrorKind, Result};

/// A thread that sleeps in the driver's wait wakes late. After this long, that no longer shows.
const SPIN_TIME: Duration = Duration::from_millis(5);

/// wgpu packs buffers into blocks of this size, and gives a larger buffer a block of its own. In a shared block, one may start
/// in the middle of a cache line, and then each subgroup's access touches a line more.
const BLOCK_BYTES: u64 = 8 << 20;

/// What kernweld makes use of, if the device has it.
pub(crate) fn useful_features(info: &wgpu::AdapterInfo) -> F {
    let always = F::SHADER_F16
        | F::SHADER_F64
        | F::SHADER_INT64
        | F::SHADER_INT64_ATOMIC_MIN_MAX
        | F::SHADER_INT64_ATOMIC_ALL_OPS
        | F::SHADER_FLOAT32_ATOMIC
        | F::SUBGROUP
        | F::SUBGROUP_BARRIER
        | F::TIMESTAMP_QUERY;
    // A discrete GPU would reach mappable buffers over its bus. DX12 would put them in heaps that are meant for
    // staging, and write-combined if the host may write.
    let is_unified = matches!(info.device_type, wgpu::DeviceType::IntegratedGpu | wgpu::DeviceType::Cpu)
        && info.backend != wgpu::Backend::Dx12;
    if is_unified { always | F::MAPPABLE_PRIMARY_BUFFERS } else { always }
}

#[derive(Clone)]
pub(crate) struct Gpu {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    /// The useful ones that the device was opened with.
    pub features: F,
    pub(super) is_llvmpipe: bool,
    /// Its runs need a [seal](super::seal), and its timestamps can be resolved only once their pass is done.
    pub(super) is_metal: bool,
    pub(super) sealer: Arc<OnceLock<wgpu::ComputePipeline>>,
    pub(super) repacker: Arc<OnceLock<wgpu::ComputePipeline>>,
    pub(super) health: Arc<Health>,
    clock: Option<Arc<Clock>>,
    /// Whether a wait may keep a core busy. A software device needs them all.
    spins: bool,
}

impl Gpu {
    pub(super) fn open(adapter: &wgpu::Adapter) -> Result<Gpu> {
        let descriptor = wgpu::DeviceDescriptor {
            label: Some("kernweld"),
            required_features: adapter.features() & useful_features(&adapter.get_info()),
            required_limits: adapter.limits(),
            memory_hints: wgpu::MemoryHints::Manual { suballocated_device_memory_block_size: BLOCK_BYTES..BLOCK_BYTES },
            ..wgpu::DeviceDescriptor::default()
        };
        let (device, queue) = pollster::block_on(adapter.request_device(&descriptor)).map_err(|error| {
            Error::new(ErrorKind::Device, format!("cannot open {}: {error}", adapter.get_info().name))
        })?;
        let gpu = Gpu::adopt(device, queue);
        let [on_loss, on_error] = [(); 2].map(|()| Arc::clone(&gpu.health));
        gpu.device.set_device_lost_callback(move |_, why| _ = on_loss.lose(why));
        // wgpu's own handler panics.
        gpu.device.on_uncaptured_error(Arc::new(move |error| _ = on_error.lose(error)));
        Ok(gpu)
    }

    /// The application's callbacks stay. A loss shows when a buffer cannot be mapped, as one is after each run.
    pub fn adopt(device: wgpu::Device, queue: wgpu::Queue) -> Gpu {
        let info = device.adapter_info();
        let gpu = Gpu {
            features: device.features() & useful_features(&info),
            device,
            queue,
            is_llvmpipe: super::llvmpipe::is_driver_of(&info),
            is_metal: info.backend == wgpu::Backend::Metal,
            sealer: Arc::default(),
            repacker: Arc::default(),
            health: Arc::default(),
            clock: None,
            spins: info.device_type != wgpu::DeviceType::Cpu,
        };
        let clock = || gpu.checked(ErrorKind::Device, || Ok(Clock::new(&gpu.device, &gpu.queue))).ok();
        Gpu { clock: gpu.features.contains(F::TIMESTAMP_QUERY).then(clock).flatten(), ..gpu }
    }

    pub(super) fn stopwatch(&self) -> Option<Stopwatch> {
        self.clock.as_ref()?.stopwatch()
    }

    /// Runs wgpu calls, which report their errors on the side. A failure other than of memory is of this `kind`.
    pub(super) fn checked<T>(&self, kind: ErrorKind, calls: impl FnOnce() -> Result<T>) -> Result<T> {
        self.health.check()?;
        use wgpu::ErrorFilter::*;
        let scopes = [(Validation, kind), (Internal, kind), (OutOfMemory, ErrorKind::OutOfMemory)]
            .map(|(filter, kind)| (self.device.push_error_scope(filter), kind));
        let outcome = calls();
        let errors: Vec<Error> = scopes
            .into_iter()
            .rev()
            .filter_map(|(scope, kind)| Some(Error::new(kind, pollster::block_on(scope.pop())?.to_string())))
            .collect();
        match (outcome, errors.into_iter().next()) {
            (Err(error), _) if error.kind() == ErrorKind::Timeout => Err(error),
            (_, Some(error)) => self.health.check().and(Err(error)),
            // wgpu reports nothing of a device that is lost, and its calls just fail.
            (Err(error), None) if error.kind() == ErrorKind::Device => Err(self.health.lose(error)),
            (outcome, None) => self.health.check().and(outcome),
        }
    }

    pub(super) fn encoder(&self) -> wgpu::CommandEncoder {
        self.device.create_command_encoder(&wgpu::CommandEncoderDescriptor::default())
    }

    pub(super) fn submit(&self, encoder: wgpu::CommandEncoder) -> Result<wgpu::SubmissionIndex> {
        self.queue.submit([encoder.finish()]).ok_or_else(|| Error::new(ErrorKind::Device, "it refused its commands"))
    }

    /// With a run's deadline, the device is abandoned if it is still busy some time after that.
    pub(super) fn wait(&self, submission: Option<wgpu::SubmissionIndex>, deadline: Option<Instant>) -> Result<()> {
        let (began, at_once) = (Instant::now(), Some(Duration::ZERO));
        while self.spins && began.elapsed() < SPIN_TIME {
            if self.poll(wgpu::PollType::Wait { submission_index: submission.clone(), timeout: at_once })? {
                return Ok(());
            }
        }
        let timeout = deadline.map(|deadline| (deadline + GRACE).saturating_duration_since(Instant::now()));
        let is_done = self.poll(wgpu::PollType::Wait { submission_index: submission, timeout })?;
        if is_done { Ok(()) } else { Err(self.abandon()) }
    }

    /// Returns whether it was in time.
    fn poll(&self, how: wgpu::PollType) -> Result<bool> {
        // wgpu panics if the device is lost while it is polled.
        match catch_unwind(AssertUnwindSafe(|| self.device.poll(how))) {
            Ok(Ok(_)) => self.health.check().map(|()| true),
            Ok(Err(wgpu::PollError::Timeout)) => Ok(false),
            Ok(Err(error)) => Err(Error::new(ErrorKind::Device, error.to_string())),
            Err(_) => Err(self.health.lose("it failed while it was waited for")),
        }
    }

    pub(super) fn abandon(&self) -> Error {
        // Dropping the last handle to the queue would wait for the run.
        std::mem::forget(self.clone());
        self.health.abandon()
    }

    /// Waits for the queue only if the buffer is in use.
    pub(super) fn map(&self, buffer: &wgpu::Buffer, mode: wgpu::MapMode, range: std::ops::Range<u64>) -> Result<()> {
        let (sender, mapped) = mpsc::channel();
        buffer.map_async(mode, range, move |outcome| _ = sender.send(outcome));
        self.poll(wgpu::PollType::Poll)?;
        let outcome = mapped.try_recv().or_else(|_| {
            self.wait(None, None)?;
            mapped.recv().map_err(unmappable)
        });
        outcome?.map_err(unmappable)
    }

    pub fn is_unified(&self) -> bool {
        self.features.contains(F::MAPPABLE_PRIMARY_BUFFERS)
    }
}

pub(super) fn unmappable(error: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Device, format!("a buffer cannot be mapped: {error}"))
}
