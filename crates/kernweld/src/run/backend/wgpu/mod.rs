//! Metal, Vulkan and DX12 through wgpu, with each adapter's own limits.

mod clock;
mod gpu;
mod laps;
mod llvmpipe;
mod memory;
mod pipelines;
mod recorder;
mod replay;
mod seal;
mod slip;
pub(crate) mod textures;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use kernweld_compiler::plan::Plan;
use kernweld_compiler::target::{self, Limits, Machine, Target};
use parking_lot::Mutex;

pub(crate) use gpu::{Gpu, useful_features};
pub(crate) use memory::{Buffer, NEEDED_USAGES};

use crate::compile::{Hardware, Missing};
use crate::run::cache::Cache;
use crate::run::driver::{Block, Code, Driver, Found, Loaded, Purpose};
use crate::{Backend, Result};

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
    let mut adapters = pollster::block_on(instance(backends).enumerate_adapters(backends));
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
        hardware: hardware(&adapter.get_info(), &adapter.limits(), adapter.features()),
        open: Box::new(move || Ok(Arc::new(Gpu::open(&adapter)?) as Arc<dyn Driver>)),
    };
    Ok(adapters.into_iter().map(found).collect())
}

/// One for the life of the process. NVIDIA's driver fails after some tens have been made and dropped.
fn instance(backends: wgpu::Backends) -> wgpu::Instance {
    static MADE: LazyLock<Mutex<HashMap<wgpu::Backends, wgpu::Instance>>> = LazyLock::new(Mutex::default);
    let flags = wgpu::InstanceFlags::empty().with_env();
    let descriptor =
        wgpu::InstanceDescriptor { backends, flags, ..wgpu::InstanceDescriptor::new_without_display_handle() };
    MADE.lock().entry(backends).or_insert_with(|| wgpu::Instance::new(descriptor)).clone()
}

pub(crate) fn hardware(info: &wgpu::AdapterInfo, own: &wgpu::Limits, features: wgpu::Features) -> Hardware {
    let mut limits = limits(own, features);
    // wgpu does not say so, and naga passes them on to a language that has none.
    limits.subgroups_64 &= info.backend != wgpu::Backend::Metal;
    // The alarm takes a binding.
    limits.max_bindings = limits.max_bindings.saturating_sub(llvmpipe::is_driver_of(info).into());
    Hardware {
        target: Target::new(&info.name, Machine::Wgpu, limits),
        software: info.device_type == wgpu::DeviceType::Cpu,
        unified_memory: (features & useful_features(info)).contains(wgpu::Features::MAPPABLE_PRIMARY_BUFFERS),
        obstacle: None,
    }
}

fn limits(own: &wgpu::Limits, features: wgpu::Features) -> Limits {
    let has = |feature| features.contains(feature);
    let mut limits = target::HOST;
    // The params take a binding.
    let slots = own
        .max_buffers_and_acceleration_structures_per_shader_stage
        .min(own.max_bindings_per_bind_group)
        .saturating_sub(1);
    limits.max_bindings = own.max_storage_buffers_per_shader_stage.min(slots).min(target::CUDA.max_bindings);
    limits.max_buffer_bytes = own.max_storage_buffer_binding_size.min(own.max_buffer_size) & !15;
    limits.max_workgroup_memory_bytes = own.max_compute_workgroup_storage_size;
    limits.max_workgroup_threads = own.max_compute_invocations_per_workgroup;
    limits.max_workgroup_size =
        [own.max_compute_workgroup_size_x, own.max_compute_workgroup_size_y, own.max_compute_workgroup_size_z];
    limits.max_workgroups = [own.max_compute_workgroups_per_dimension; 3];
    // The bits of an `f64` are only to be had as a `u64`.
    limits.f64 = has(wgpu::Features::SHADER_F64 | wgpu::Features::SHADER_INT64);
    limits.f64_functions = false;
    limits.int64_atomic_min_max = has(wgpu::Features::SHADER_INT64 | wgpu::Features::SHADER_INT64_ATOMIC_MIN_MAX);
    limits.int64_atomics = has(wgpu::Features::SHADER_INT64 | wgpu::Features::SHADER_INT64_ATOMIC_ALL_OPS);
    limits.subgroups = has(wgpu::Features::SUBGROUP);
    limits.subgroups_64 = has(wgpu::Features::SUBGROUP | wgpu::Features::SHADER_INT64);
    limits.subgroup_barriers = has(wgpu::Features::SUBGROUP | wgpu::Features::SUBGROUP_BARRIER);
    limits
}

impl Driver for Gpu {
    fn allocate(&self, purpose: Purpose, bytes: u64) -> Result<Box<dyn Block>> {
        Ok(Box::new(Buffer::allocate(self, purpose, bytes)?))
    }

    fn pooled_as(&self, purpose: Purpose) -> Purpose {
        if purpose == Purpose::Results && !self.is_unified() { Purpose::Storage } else { purpose }
    }

    fn compile(&self, plan: &Arc<Plan>, loaded: &mut Loaded, cache: &Cache) -> Result<Arc<dyn Code>> {
        Ok(Arc::new(pipelines::Pipelines::compile(self, plan, loaded, cache)?))
    }

    fn check(&self) -> Result<()> {
        self.health.check()
    }
}
