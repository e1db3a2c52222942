//! kernweld inside an application that has a `wgpu` device of its own, and the other way round.
//!
//! The two share one queue. What the application submitted before a run starts comes before the run, and what it
//! submits after [`Run::wait_until_on_device`](crate::Run::wait_until_on_device) comes after it.

use std::sync::Arc;

/// The version of `wgpu` that these functions take. It changes only in a breaking release of kernweld.
pub use ::wgpu;
use kernweld_compiler::graph::{Texel, Texture};

use crate::run::backend::wgpu::textures::Direction;
use crate::run::backend::wgpu::{self as backend, Gpu, NEEDED_USAGES};
use crate::run::cache::Cache;
use crate::run::driver::memory::{Condition, Memory, padded};
use crate::{Backend, Buffer, BufferKey, Data, Device, DeviceInfo, DeviceOptions, Error, ErrorKind, Program, Result};

/// The features of an adapter that kernweld makes use of. It needs none of them.
pub fn useful_features(adapter: &wgpu::Adapter) -> wgpu::Features {
    adapter.features() & backend::useful_features(&adapter.get_info())
}

/// A kernweld device on the application's own. Plans keep within the limits and features that it was opened with.
pub fn adopt_device(device: &wgpu::Device, queue: &wgpu::Queue, options: &DeviceOptions) -> Result<Device> {
    let adapter = device.adapter_info();
    let kind = match adapter.backend {
        wgpu::Backend::Vulkan => Backend::Vulkan,
        wgpu::Backend::Metal => Backend::Metal,
        wgpu::Backend::Dx12 => Backend::Dx12,
        other => {
            let message = format!("kernweld runs on wgpu's Vulkan, Metal and DX12 back ends, and not on {other}");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
    };
    let info = DeviceInfo::new(kind, 0, backend::hardware(&adapter, &device.limits(), device.features()));
    Ok(Device::new(Arc::new(Gpu::adopt(device.clone(), queue.clone())), info, Cache::new(options), None))
}

/// The first `len` elements of the application's buffer, which has to be of the same `wgpu` device.
///
/// It needs the usages `STORAGE`, `COPY_SRC` and `COPY_DST`, and room for the elements rounded up to 16 bytes.
pub fn adopt_buffer<T: Data>(device: &Device, buffer: &wgpu::Buffer, len: usize) -> Result<Buffer<T>> {
    let (gpu, bytes) = (gpu_of(device.pool())?, (len as u64).saturating_mul(size_of::<T>() as u64));
    if !buffer.usage().contains(NEEDED_USAGES) {
        let lacking: Vec<_> = (NEEDED_USAGES - buffer.usage()).iter_names().map(|(name, _)| name).collect();
        return Err(Error::input(format!("the wgpu buffer lacks the usages {}", lacking.join(" | "))));
    }
    if bytes > buffer.size() || padded(bytes) > buffer.size() {
        let size = buffer.size();
        return Err(Error::input(format!("the wgpu buffer has {size} bytes, and needs {bytes} rounded up to 16")));
    }
    let block = backend::Buffer::adopt(gpu, buffer.clone())
        .map_err(|error| Error::new(error.kind(), format!("the device cannot use the wgpu buffer: {error}")))?;
    let lease = device.pool().adopt(Box::new(block));
    Ok(Buffer::new(Memory::new(lease, bytes, Condition::Good)))
}

/// The `wgpu` device and queue behind a device.
pub fn raw_device(device: &Device) -> Result<(wgpu::Device, wgpu::Queue)> {
    gpu_of(device.pool()).map(|gpu| (gpu.device.clone(), gpu.queue.clone()))
}

/// The `wgpu` buffer behind a buffer, once all that is queued on it is done. It may be longer, and ends in zeros.
///
/// One that kernweld made can be a storage, uniform, vertex, index or indirect buffer, and is never reused afterwards.
pub fn raw_buffer<T: Data>(buffer: &Buffer<T>) -> Result<wgpu::Buffer> {
    gpu_of(buffer.memory.pool())?;
    Ok(buffer.memory.export()?.of_driver::<backend::Buffer>().expose())
}

/// Sets an input or a state from the application's texture, on the device. It waits for the runs that are queued.
///
/// The two have the same size and format, but for sRGB, and `source` has the usage `COPY_SRC`. Each of the program's mip
/// levels is copied.
pub fn copy_from_texture(program: &mut Program, texture: impl BufferKey<u8>, source: &wgpu::Texture) -> Result<()> {
    copy_texture(program, texture, source, Direction::IntoBuffer)
}

/// Copies an output or a state to the application's texture, which has the usage `COPY_DST`. The rest is as for
/// [`copy_from_texture`]. What the application submits afterwards sees the copy.
pub fn copy_to_texture(program: &mut Program, texture: impl BufferKey<u8>, target: &wgpu::Texture) -> Result<()> {
    copy_texture(program, texture, target, Direction::IntoTexture)
}

fn copy_texture(
    program: &mut Program,
    key: impl BufferKey<u8>,
    theirs: &wgpu::Texture,
    direction: Direction,
) -> Result<()> {
    let (pool, writes) = (program.compiled().device().pool().clone(), direction == Direction::IntoBuffer);
    let gpu = gpu_of(&pool)?;
    let (usage, usage_name) =
        if writes { (wgpu::TextureUsages::COPY_SRC, "COPY_SRC") } else { (wgpu::TextureUsages::COPY_DST, "COPY_DST") };
    let misfit = |own: &Texture| {
        let size = [theirs.depth_or_array_layers(), theirs.height(), theirs.width()].map(u64::from);
        let (ones, extents) = size.split_at(3 - own.extents().len());
        let is_volume = theirs.dimension() == wgpu::TextureDimension::D3;
        let (problem, other) = match theirs.format() {
            // Our formats have the names of wgpu's.
            format if format!("{:?}", format.remove_srgb_suffix()) != format!("{:?}", own.format.linear()) => {
                (format!("is {:?}", own.format), format!("is {format:?}"))
            }
            _ if extents != own.extents() || ones.iter().any(|&extent| extent != 1) => {
                (format!("has the shape {:?}", own.extents()), format!("has {size:?}"))
            }
            _ if theirs.mip_level_count() < own.levels => {
                (format!("has {} mip levels", own.levels), format!("has {}", theirs.mip_level_count()))
            }
            _ if own.levels > 1 && size[0] > 1 && own.is_volume != is_volume => {
                let kind = |is_volume| if is_volume { "is a volume" } else { "is an array" }.to_owned();
                (kind(own.is_volume), kind(is_volume))
            }
            _ if !theirs.usage().contains(usage) => ("is copied".to_owned(), format!("lacks the usage {usage_name}")),
            _ => return None,
        };
        Some(format!("{problem}, but the wgpu texture {other}"))
    };
    program.copy_texture(key, writes, misfit, |own, block| {
        gpu.copy_texture(theirs, own, block.of_driver(), direction, &pool)
    })
}

fn gpu_of(pool: &crate::Pool) -> Result<&Gpu> {
    pool.driver_of().ok_or_else(|| Error::input("the device is not one of wgpu's"))
}
