//! wgpu takes a command buffer that Metal has aborted for one that finished, and gives each pass a command buffer of
//! its own. So each pass ends with a dispatch that counts it, and a run whose count falls short has failed.

use std::cell::Cell;

use super::gpu::Gpu;
use super::memory::Buffer;
use crate::run::driver::Purpose;
use crate::run::driver::memory::{Account, Lease};
use crate::{Error, ErrorKind, Result};

const KERNEL: &str = "@group(0) @binding(0) var<storage, read_write> count: u32;
@compute @workgroup_size(1) fn main() { count++; }";

pub(super) struct Seal {
    pipeline: wgpu::ComputePipeline,
    bind_group: wgpu::BindGroup,
    count: Lease,
    /// What the count is once all that was submitted is done.
    due: Cell<u32>,
}

impl Seal {
    /// `first` is what the place that it is fetched to holds now, so that a fetch which was dropped shows too.
    pub fn new(gpu: &Gpu, first: u32, account: &Account) -> Result<Seal> {
        let count = account.take(Purpose::Storage, 4)?;
        count.write(0, &first.to_le_bytes(), count.pool())?;
        gpu.checked(ErrorKind::Device, || {
            let pipeline = gpu.sealer.get_or_init(|| pipeline(&gpu.device)).clone();
            let bind_group = gpu.device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: None,
                layout: &pipeline.get_bind_group_layout(0),
                entries: &[wgpu::BindGroupEntry { binding: 0, resource: Buffer::of(&*count).raw.as_entire_binding() }],
            });
            Ok(Seal { pipeline, bind_group, count, due: first.into() })
        })
    }

    /// A pass's last command.
    pub fn stamp(&self, pass: &mut wgpu::ComputePass<'_>) {
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.bind_group, &[]);
        pass.dispatch_workgroups(1, 1, 1);
    }

    /// So many more passes are in the queue.
    pub fn expect(&self, passes: u32) {
        self.due.set(self.due.get().wrapping_add(passes));
    }

    pub fn fetch(&self, encoder: &mut wgpu::CommandEncoder, to: &wgpu::Buffer, offset: u64) {
        encoder.copy_buffer_to_buffer(&Buffer::of(&*self.count).raw, 0, to, offset, 4);
    }

    pub fn check(&self, fetched: u32) -> Result<()> {
        if fetched == self.due.get() {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Device, "it dropped a run's commands, for lack of memory or of time"))
    }
}

fn pipeline(device: &wgpu::Device) -> wgpu::ComputePipeline {
    let source = wgpu::ShaderSource::Wgsl(KERNEL.into());
    device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
        entry_point: None,
        compilation_options: wgpu::PipelineCompilationOptions::default(),
        cache: None,
    })
}
