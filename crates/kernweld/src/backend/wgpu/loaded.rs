//! A plan's buffers, pipelines and bind groups on a wgpu device.

use std::num::NonZeroU64;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use kernweld_compiler::ir::{Kernel, StmtKind, any_stmt};
use kernweld_compiler::plan::{ALLOCATION_ALIGNMENT, AllocationId, KernelId, Launch, Plan, Slot};
use kernweld_compiler::{Arena, emit};
use wgpu::BufferUsages;

use super::Gpu;
use super::recorder::Recorder;
use crate::backend::{Executable, out_of_memory};
use crate::stack::map_with_deep_stacks;
use crate::{Error, ErrorKind, Result};

/// Transfers go in pieces of this many bytes, which bounds the staging memory.
const TRANSFER_BYTES: usize = 64 << 20;
/// How long past its deadline a run has to give up by itself.
const GRACE: Duration = Duration::from_millis(500);

pub(super) struct Loaded {
    pub gpu: Gpu,
    pub plan: Arc<Plan>,
    pub buffers: Arena<AllocationId, wgpu::Buffer>,
    pub pipelines: Arena<KernelId, wgpu::ComputePipeline>,
    /// For each of the plan's launches; `None` for one that binds nothing.
    pub bind_groups: Vec<Option<wgpu::BindGroup>>,
    /// Each launch's params, at an offset of its own.
    block: wgpu::Buffer,
    cells: Vec<Option<Slot>>,
    /// What the block holds.
    values: Mutex<Vec<u64>>,
}

impl Loaded {
    pub fn new(gpu: &Gpu, plan: &Arc<Plan>) -> Result<Loaded> {
        let allocate = |id: AllocationId| {
            let size = plan.allocations[id].bytes.max(1).next_multiple_of(ALLOCATION_ALIGNMENT);
            let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
            let buffer = gpu.checked(ErrorKind::Device, || Ok(gpu.buffer(size, usage)));
            buffer.map_err(|error| if error.kind() == ErrorKind::OutOfMemory { out_of_memory(plan, id) } else { error })
        };
        let buffers: Arena<AllocationId, _> = plan.allocations.ids().map(allocate).collect::<Result<_>>()?;
        let pipelines = map_with_deep_stacks(plan.kernels.items(), |kernel| pipeline(gpu, kernel))?;
        let pipelines: Arena<KernelId, _> = pipelines.into_iter().collect();

        let alignment = (gpu.device.limits().min_uniform_buffer_offset_alignment as usize).max(16) / 8;
        let (launches, mut cells, mut offsets) = (plan.launches(), Vec::new(), Vec::new());
        for launch in &launches {
            offsets.push(8 * cells.len() as u64);
            cells.extend(launch.params.iter().copied().map(Some));
            cells.resize(cells.len().next_multiple_of(alignment), None);
        }
        gpu.checked(ErrorKind::Device, || {
            let block = gpu.buffer(8 * cells.len() as u64, BufferUsages::UNIFORM | BufferUsages::COPY_DST);
            let bind_group = |(launch, offset): (&Launch, u64)| {
                let params = NonZeroU64::new((8 * launch.params.len() as u64).next_multiple_of(16)).map(|size| {
                    (0, wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer: &block, offset, size: Some(size) }))
                });
                let own = (1..).zip(launch.bindings.iter().map(|&allocation| buffers[allocation].as_entire_binding()));
                let entries: Vec<_> = params
                    .into_iter()
                    .chain(own)
                    .map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource })
                    .collect();
                (!entries.is_empty()).then(|| {
                    let layout = pipelines[launch.kernel].get_bind_group_layout(0);
                    gpu.device.create_bind_group(&wgpu::BindGroupDescriptor {
                        label: None,
                        layout: &layout,
                        entries: &entries,
                    })
                })
            };
            let bind_groups = launches.iter().copied().zip(offsets).map(bind_group).collect();
            Ok(Loaded {
                gpu: gpu.clone(),
                plan: Arc::clone(plan),
                buffers,
                pipelines,
                bind_groups,
                block,
                cells,
                values: Mutex::default(),
            })
        })
    }

    fn record_and_wait(&self, params: &Arena<Slot, u64>, deadline: Option<Instant>) -> Result<()> {
        let values: Vec<u64> = self.cells.iter().map(|cell| cell.map_or(0, |slot| params[slot])).collect();
        let mut held = self.values.lock().unwrap_or_else(PoisonError::into_inner);
        let uploaded = std::mem::take(&mut *held);
        self.gpu.checked(ErrorKind::Device, || {
            if values != uploaded {
                self.gpu.queue.write_buffer(&self.block, 0, bytemuck::cast_slice(&values));
            }
            Recorder::run(self, params, deadline)
        })?;
        *held = values;
        Ok(())
    }
}

fn pipeline(gpu: &Gpu, kernel: &Kernel) -> Result<wgpu::ComputePipeline> {
    let source = wgpu::ShaderSource::Wgsl(emit::wgsl::source(kernel, gpu.features()).into());
    let may_not_end = any_stmt(&kernel.body, &|kind| matches!(kind, StmtKind::Loop(repeat) if !repeat.finite));
    let checks = wgpu::ShaderRuntimeChecks {
        bounds_checks: false,
        force_loop_bounding: may_not_end,
        ..wgpu::ShaderRuntimeChecks::checked()
    };
    gpu.checked(ErrorKind::Compile, || {
        // SAFETY: each access has its own bounds check or was proved to need none, and loops keep wgpu's guard unless
        // all of them were proved to end.
        let module = unsafe {
            gpu.device.create_shader_module_trusted(wgpu::ShaderModuleDescriptor { label: None, source }, checks)
        };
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
    })
}

impl Executable for Arc<Loaded> {
    fn write(&mut self, allocation: AllocationId, bytes: &[u8]) -> Result<()> {
        let (gpu, buffer) = (&self.gpu, &self.buffers[allocation]);
        // wgpu copies whole words only.
        let (words, rest) = bytes.split_at(bytes.len() & !3);
        let last: Vec<u8> = rest.iter().copied().chain([0; 4]).take(rest.len().next_multiple_of(4)).collect();
        gpu.checked(ErrorKind::Device, || {
            let mut offset = 0;
            words.chunks(TRANSFER_BYTES).chain(last.chunks(4)).try_for_each(|piece| {
                gpu.queue.write_buffer(buffer, offset, piece);
                offset += piece.len() as u64;
                gpu.wait(gpu.submit(gpu.encoder())?, None)
            })
        })
    }

    fn read(&self, allocation: AllocationId, bytes: &mut [u8]) -> Result<()> {
        let mut pieces = bytes.chunks_mut(TRANSFER_BYTES).zip((0..).step_by(TRANSFER_BYTES));
        self.gpu.checked(ErrorKind::Device, || {
            pieces.try_for_each(|(piece, start)| {
                self.gpu.download(self.gpu.encoder(), &self.buffers[allocation], start, piece, None)
            })
        })
    }

    fn run(&mut self, params: &Arena<Slot, u64>, deadline: Option<Instant>) -> Result<Option<Duration>> {
        let Some(deadline) = deadline else { return self.record_and_wait(params, None).map(|()| None) };
        // A driver may block in a submission until the work is done, as Mesa's software one does.
        let (loaded, params, (sender, outcome)) = (Arc::clone(self), params.clone(), mpsc::channel());
        std::thread::Builder::new()
            .spawn(move || {
                let result = loaded.record_and_wait(&params, Some(deadline));
                drop(loaded);
                _ = sender.send(result);
            })
            .map_err(|error| Error::new(ErrorKind::OutOfMemory, format!("cannot start the run's thread: {error}")))?;
        match outcome.recv_timeout(deadline.saturating_duration_since(Instant::now()).saturating_add(GRACE)) {
            Ok(result) => result.map(|()| None),
            Err(RecvTimeoutError::Timeout) => Err(self.gpu.abandon()),
            Err(RecvTimeoutError::Disconnected) => Err(Error::new(ErrorKind::Bug, "the run's thread crashed")),
        }
    }
}
