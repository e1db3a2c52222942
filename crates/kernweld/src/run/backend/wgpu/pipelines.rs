//! A plan's kernels as wgpu pipelines. The graphics drivers keep caches of their own on disk.

use std::sync::Arc;

use kernweld_compiler::Arena;
use kernweld_compiler::emit::wgsl::{self, Features};
use kernweld_compiler::ir::{Kernel, StmtKind, any_stmt};
use kernweld_compiler::plan::{KernelId, Plan};

use super::gpu::Gpu;
use super::llvmpipe;
use super::replay::Guarded;
use crate::run::cache::{Cache, Key};
use crate::run::driver::memory::Account;
use crate::run::driver::{Code, Executable, Loaded, compile_groups, load_missing};
use crate::{ErrorKind, Result};

/// PCI vendors. Google's driver is SwiftShader.
const NVIDIA: u32 = 0x10de;
const GOOGLE: u32 = 0x1ae0;

pub(super) struct Pipelines {
    pub gpu: Gpu,
    pub plan: Arc<Plan>,
    pub of_kernels: Arena<KernelId, Arc<wgpu::ComputePipeline>>,
}

impl Pipelines {
    pub fn compile(gpu: &Gpu, plan: &Arc<Plan>, loaded: &mut Loaded, cache: &Cache) -> Result<Pipelines> {
        let compile = |ids: &[KernelId]| pipeline(gpu, &plan.kernels[ids[0]], cache);
        let of_kernels = load_missing(loaded, |missing| compile_groups(plan, missing, 1, compile))?;
        Ok(Pipelines { gpu: gpu.clone(), plan: Arc::clone(plan), of_kernels })
    }
}

impl Code for Pipelines {
    fn load(self: Arc<Self>, account: &Account) -> Result<Box<dyn Executable>> {
        Ok(Box::new(Guarded::new(self, account)?))
    }
}

fn pipeline(gpu: &Gpu, kernel: &Kernel, cache: &Cache) -> Result<Arc<wgpu::ComputePipeline>> {
    llvmpipe::check_nesting(gpu, kernel)?;
    let info = gpu.device.adapter_info();
    let features = Features {
        f16: gpu.features.contains(wgpu::Features::SHADER_F16),
        float_atomics: gpu.features.contains(wgpu::Features::SHADER_FLOAT32_ATOMIC),
        int64: gpu.features.contains(wgpu::Features::SHADER_INT64),
        // Direct3D promises it, and NVIDIA's instructions do it. Vulkan leaves it open.
        min_ignores_nan: info.backend == wgpu::Backend::Dx12 || info.vendor == NVIDIA,
        is_for_swiftshader: info.vendor == GOOGLE,
        is_for_nvidia: info.vendor == NVIDIA,
        is_for_naga: true,
        workgroup_bytes: gpu.device.limits().max_compute_workgroup_storage_size,
        loop_alarm: llvmpipe::alarm_binding(gpu, kernel),
    };
    let source = wgsl::source(kernel, features);
    let may_not_end = any_stmt(&kernel.body, &|kind| matches!(kind, StmtKind::Loop(repeat) if !repeat.finite));
    let checks = wgpu::ShaderRuntimeChecks {
        bounds_checks: false,
        force_loop_bounding: may_not_end,
        ..wgpu::ShaderRuntimeChecks::checked()
    };
    let create = || {
        let descriptor =
            wgpu::ShaderModuleDescriptor { label: None, source: wgpu::ShaderSource::Wgsl((&source).into()) };
        // SAFETY: each access has its own bounds check or was proved to need none, and loops keep wgpu's guard unless
        // all of them were proved to end.
        let module = unsafe { gpu.device.create_shader_module_trusted(descriptor, checks) };
        Ok(gpu.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &module,
            entry_point: Some("main"),
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: &[],
                zero_initialize_workgroup_memory: false,
            },
            cache: None,
        }))
    };
    let key = Key::new(&["wgsl", &format!("{checks:?}"), &source]);
    cache.in_memory(key, 1, || cache.compile(|| gpu.checked(ErrorKind::Compile, create)))
}
