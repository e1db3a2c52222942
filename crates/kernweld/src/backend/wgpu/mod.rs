//! Metal, Vulkan and DX12 through wgpu, with each adapter's own limits.

mod loaded;
mod recorder;

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use kernweld_compiler::emit::wgsl::Features;
use kernweld_compiler::plan::Plan;
use kernweld_compiler::target::{Limits, Machine, Target};

pub(crate) use recorder::LAUNCHES_PER_BATCH;

use super::{Driver, Executable, Missing, abandoned, timed_out};
use crate::device::Found;
use crate::{Backend, Error, ErrorKind, Result};

pub(crate) fn find(backend: Backend) -> std::result::Result<Vec<Found>, Missing> {
    let (backends, home, cure) = match backend {
        Backend::Metal => (wgpu::Backends::METAL, "Apple's systems", "update macOS"),
        Backend::Dx12 => (wgpu::Backends::DX12, "Windows", "install your GPU's driver"),
        _ => (
            wgpu::Backends::VULKAN,
            "Linux, Windows and Android",
            "install the Vulkan loader and your GPU's Vulkan driver (Mesa has a software one)",
        ),
    };
    if !wgpu::Instance::enabled_backend_features().contains(backends) {
        return Err(Missing::new(format!("it exists only on {home}"), "use another back end here"));
    }
    let descriptor = wgpu::InstanceDescriptor {
        backends,
        flags: wgpu::InstanceFlags::empty().with_env(),
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    };
    let mut adapters = pollster::block_on(wgpu::Instance::new(descriptor).enumerate_adapters(backends));
    if adapters.is_empty() {
        return Err(Missing::new("no driver offers a device", cure));
    }
    adapters.sort_by_key(|adapter| {
        use wgpu::DeviceType::*;
        [DiscreteGpu, IntegratedGpu, VirtualGpu, Other, Cpu]
            .iter()
            .position(|kind| *kind == adapter.get_info().device_type)
    });
    let found = |adapter: wgpu::Adapter| Found {
        target: Target::new(adapter.get_info().name, Machine::Wgpu, limits(&adapter)),
        software: adapter.get_info().device_type == wgpu::DeviceType::Cpu,
        open: Box::new(move || Ok(Arc::new(Gpu::open(&adapter)?) as Arc<dyn Driver>)),
    };
    Ok(adapters.into_iter().map(found).collect())
}

fn limits(adapter: &wgpu::Adapter) -> Limits {
    let (own, has) = (adapter.limits(), |feature| adapter.features().contains(feature));
    let mut limits = Limits::HOST;
    // The params take a binding.
    let slots = own
        .max_buffers_and_acceleration_structures_per_shader_stage
        .min(own.max_bindings_per_bind_group)
        .saturating_sub(1);
    limits.max_bindings = own.max_storage_buffers_per_shader_stage.min(slots).min(Limits::CUDA.max_bindings);
    limits.max_buffer_bytes = own.max_storage_buffer_binding_size.min(own.max_buffer_size) & !15;
    limits.max_workgroup_memory_bytes = own.max_compute_workgroup_storage_size;
    limits.max_workgroup_threads = own.max_compute_invocations_per_workgroup;
    limits.max_workgroup_size =
        [own.max_compute_workgroup_size_x, own.max_compute_workgroup_size_y, own.max_compute_workgroup_size_z];
    limits.max_workgroups = [own.max_compute_workgroups_per_dimension; 3];
    // The bits of an `f64` are only to be had as a `u64`.
    limits.f64 = has(wgpu::Features::SHADER_F64 | wgpu::Features::SHADER_INT64);
    limits.f64_functions = false;
    limits.int64 = has(wgpu::Features::SHADER_INT64);
    limits.int64_atomic_min_max = has(wgpu::Features::SHADER_INT64_ATOMIC_MIN_MAX);
    limits.int64_atomics = has(wgpu::Features::SHADER_INT64_ATOMIC_ALL_OPS);
    limits.subgroups = has(wgpu::Features::SUBGROUP);
    limits
}

#[derive(Clone)]
struct Gpu {
    device: wgpu::Device,
    queue: wgpu::Queue,
    /// Why the device is of no more use.
    lost: Arc<OnceLock<Error>>,
}

impl Gpu {
    fn open(adapter: &wgpu::Adapter) -> Result<Gpu> {
        use wgpu::Features as F;
        let wanted = F::SHADER_F16
            | F::SHADER_F64
            | F::SHADER_INT64
            | F::SHADER_INT64_ATOMIC_MIN_MAX
            | F::SHADER_INT64_ATOMIC_ALL_OPS
            | F::SHADER_FLOAT32_ATOMIC
            | F::SUBGROUP
            | F::SUBGROUP_BARRIER;
        let descriptor = wgpu::DeviceDescriptor {
            label: Some("kernweld"),
            required_features: adapter.features() & wanted,
            required_limits: adapter.limits(),
            ..wgpu::DeviceDescriptor::default()
        };
        let (device, queue) = pollster::block_on(adapter.request_device(&descriptor)).map_err(|error| {
            Error::new(ErrorKind::Device, format!("cannot open {}: {error}", adapter.get_info().name))
        })?;
        let lost: Arc<OnceLock<Error>> = Arc::default();
        let (on_loss, on_error) = (Arc::clone(&lost), Arc::clone(&lost));
        device.set_device_lost_callback(move |_, why| {
            _ = on_loss.set(Error::new(ErrorKind::Device, format!("the device was lost: {why}")))
        });
        // wgpu's own handler panics.
        device.on_uncaptured_error(Arc::new(move |error| {
            _ = on_error.set(Error::new(ErrorKind::Device, error.to_string()))
        }));
        Ok(Gpu { device, queue, lost })
    }

    fn features(&self) -> Features {
        let has = |feature| self.device.features().contains(feature);
        Features { f16: has(wgpu::Features::SHADER_F16), float_atomics: has(wgpu::Features::SHADER_FLOAT32_ATOMIC) }
    }

    fn check(&self) -> Result<()> {
        self.lost.get().map_or(Ok(()), |error| Err(error.clone()))
    }

    /// Runs wgpu calls, which report their errors on the side. A failure other than of memory is of this `kind`.
    fn checked<T>(&self, kind: ErrorKind, calls: impl FnOnce() -> Result<T>) -> Result<T> {
        self.check()?;
        use wgpu::ErrorFilter::*;
        let scopes = [(Validation, kind), (Internal, kind), (OutOfMemory, ErrorKind::OutOfMemory)]
            .map(|(filter, kind)| (self.device.push_error_scope(filter), kind));
        let outcome = calls();
        let errors: Vec<Error> = scopes
            .into_iter()
            .rev()
            .filter_map(|(scope, kind)| Some(Error::new(kind, pollster::block_on(scope.pop())?.to_string())))
            .collect();
        errors.into_iter().next().map_or(outcome, Err).and_then(|value| self.check().map(|()| value))
    }

    fn submit(&self, encoder: wgpu::CommandEncoder) -> Result<wgpu::SubmissionIndex> {
        self.queue
            .submit([encoder.finish()])
            .ok_or_else(|| Error::new(ErrorKind::Device, "the device refused its commands"))
    }

    fn wait(&self, submission: wgpu::SubmissionIndex, deadline: Option<Instant>) -> Result<()> {
        let timeout = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        match self.device.poll(wgpu::PollType::Wait { submission_index: Some(submission), timeout }) {
            Ok(_) => self.check(),
            Err(wgpu::PollError::Timeout) => Err(self.abandon()),
            Err(error) => Err(Error::new(ErrorKind::Device, error.to_string())),
        }
    }

    /// Gives up on a run that nothing can stop.
    fn abandon(&self) -> Error {
        _ = self.lost.set(abandoned());
        // Dropping the last handle to the queue would wait for the run.
        std::mem::forget(self.clone());
        timed_out()
    }

    /// Submits what is in the encoder, and then reads part of a buffer. The start is a multiple of 4.
    fn download(
        &self,
        mut encoder: wgpu::CommandEncoder,
        from: &wgpu::Buffer,
        start: u64,
        bytes: &mut [u8],
        deadline: Option<Instant>,
    ) -> Result<()> {
        let size = (bytes.len() as u64).next_multiple_of(wgpu::COPY_BUFFER_ALIGNMENT);
        let staging = self.buffer(size, wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST);
        encoder.copy_buffer_to_buffer(from, start, &staging, 0, size);
        let submission = self.submit(encoder)?;
        let (sender, mapped) = std::sync::mpsc::channel();
        staging.map_async(wgpu::MapMode::Read, .., move |outcome| _ = sender.send(outcome));
        self.wait(submission, deadline)?;
        let failed = |error: &dyn std::fmt::Display| {
            Error::new(ErrorKind::Device, format!("cannot read from the device: {error}"))
        };
        mapped.recv().map_err(|error| failed(&error))?.map_err(|error| failed(&error))?;
        bytes.copy_from_slice(&staging.get_mapped_range(..).map_err(|error| failed(&error))?[..bytes.len()]);
        Ok(())
    }

    fn buffer(&self, size: u64, usage: wgpu::BufferUsages) -> wgpu::Buffer {
        self.device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
    }

    fn encoder(&self) -> wgpu::CommandEncoder {
        self.device.create_command_encoder(&wgpu::CommandEncoderDescriptor::default())
    }
}

impl Driver for Gpu {
    fn load(&self, plan: &Arc<Plan>) -> Result<Box<dyn Executable>> {
        Ok(Box::new(Arc::new(loaded::Loaded::new(self, plan)?)))
    }
}
