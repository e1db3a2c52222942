//! Copies between the application's textures and ours, on the device.
//!
//! wgpu copies rows whose pitch is a multiple of 256 bytes, and ours have no padding. Rows of any other length go through
//! a padded buffer, and a small shader repacks them.

use kernweld_compiler::graph::Texture;
use wgpu::util::{BufferInitDescriptor, DeviceExt};

use super::{Buffer, Gpu};
use crate::run::driver::Purpose;
use crate::run::driver::memory::Pool;
use crate::{Error, ErrorKind, Result};

/// The threads of the shader's workgroup, and the most workgroups that it gets.
const THREADS: u64 = 256;
const MAX_WORKGROUPS: u64 = 1 << 15;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Direction {
    IntoBuffer,
    IntoTexture,
}

impl Gpu {
    /// Copies each level of `own`, which `theirs` has too. It does not wait.
    pub fn copy_texture(
        &self,
        theirs: &wgpu::Texture,
        own: &Texture,
        buffer: &Buffer,
        direction: Direction,
        pool: &Pool,
    ) -> Result<()> {
        let padded = |bytes: u64| bytes.next_multiple_of(wgpu::COPY_BYTES_PER_ROW_ALIGNMENT.into());
        // The rows of a level, and the bytes of each.
        let rows = |level| {
            let level = own.levels_from(level, 1);
            let row = level.extents()[level.extents().len() - 1] * own.format.texel_bytes();
            (level.bytes_before(1) / row, row)
        };
        let is_direct = |level| padded(rows(level).1) == rows(level).1;
        let most =
            (0..own.levels).filter(|&level| !is_direct(level)).map(|level| rows(level).0 * padded(rows(level).1)).max();
        if most.max(Some(own.bytes_before(own.levels))) > Some(i32::MAX as u64) {
            return Err(Error::new(ErrorKind::Unsupported, "textures of 2 GiB or more cannot be copied"));
        }
        // The queue is in order, so the pool may hand this on while the copy is still to come.
        let staging = most.map(|bytes| pool.take(Purpose::Results, bytes)).transpose()?;
        self.checked(ErrorKind::Input, || {
            let mut encoder = self.encoder();
            for level in 0..own.levels {
                let ((count, bytes), start) = (rows(level), own.bytes_before(level));
                let size = theirs.size().mip_level_size(level, theirs.dimension());
                let staging = staging.as_ref().filter(|_| !is_direct(level)).map(|lease| &Buffer::of(&**lease).raw);
                let layout = wgpu::TexelCopyBufferLayout {
                    offset: if staging.is_some() { 0 } else { start },
                    bytes_per_row: Some(padded(bytes) as u32),
                    rows_per_image: Some(size.height),
                };
                let in_buffer = wgpu::TexelCopyBufferInfo { buffer: staging.unwrap_or(&buffer.raw), layout };
                let in_texture = wgpu::TexelCopyTextureInfo { mip_level: level, ..theirs.as_image_copy() };
                if direction == Direction::IntoBuffer {
                    encoder.copy_texture_to_buffer(in_texture, in_buffer, size);
                }
                if let Some(staging) = staging {
                    let mut sides = [(staging, 0, padded(bytes)), (&buffer.raw, start, bytes)];
                    sides.rotate_left((direction == Direction::IntoTexture).into());
                    self.repack(&mut encoder, [count, bytes], sides);
                }
                if direction == Direction::IntoTexture {
                    encoder.copy_buffer_to_texture(in_buffer, in_texture, size);
                }
            }
            self.submit(encoder).map(drop)
        })
    }

    /// The source and the target are each a buffer, the first row's start, and a pitch.
    fn repack(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        [count, bytes]: [u64; 2],
        [source, target]: [(&wgpu::Buffer, u64, u64); 2],
    ) {
        let pipeline = self.repacker.get_or_init(|| {
            let module = &self.device.create_shader_module(wgpu::include_wgsl!("repack.wgsl"));
            self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: None,
                layout: None,
                module,
                entry_point: None,
                compilation_options: Default::default(),
                cache: None,
            })
        });
        let rows = [count, bytes, source.1, source.2, target.1, target.2].map(|number| number as u32);
        let (contents, usage) = (bytemuck::bytes_of(&rows), wgpu::BufferUsages::UNIFORM);
        let rows = self.device.create_buffer_init(&BufferInitDescriptor { label: None, contents, usage });
        // A pooled buffer may be longer than a binding can be.
        let used = |(buffer, start, pitch): (_, u64, u64)| {
            let size = wgpu::BufferSize::new((start + count * pitch).next_multiple_of(4));
            wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer, offset: 0, size })
        };
        let resources = [rows.as_entire_binding(), used(source), used(target)];
        let entries: Vec<_> =
            (0..).zip(resources).map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource }).collect();
        let layout = &pipeline.get_bind_group_layout(0);
        let group =
            self.device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries });
        let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor::default());
        pass.set_pipeline(pipeline);
        pass.set_bind_group(0, &group, &[]);
        pass.dispatch_workgroups((count * target.2).div_ceil(4 * THREADS).min(MAX_WORKGROUPS) as u32, 1, 1);
    }
}
