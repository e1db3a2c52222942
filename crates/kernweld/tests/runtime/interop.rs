//! Sharing a device with an application.

use kernweld::interop::cuda;
use kernweld::interop::wgpu::{self as interop, wgpu};
use kernweld::{Device, DeviceOptions, ErrorKind, Timer};

use crate::{HOST, Outcome, WGPU, assert_fails, cases, graphs};

cases![
    the_applications_device_and_buffers on WGPU,
    a_buffer_that_was_handed_out_is_never_reused on WGPU,
    a_destroyed_device_is_lost on WGPU,
    foreign_and_destroyed_buffers_are_errors on WGPU,
    unified_memory_needs_no_staging on WGPU,
    large_buffers_start_on_a_cache_line on &["vulkan"],
    cuda_pointers on &["cuda"],
    the_callers_cuda_context_stays_current on &["cuda"],
    other_devices_have_neither on HOST,
];

/// With wgpu's default limits and no features, so transfers are staged and the host times runs.
fn application_device(like: &Device) -> (wgpu::Device, wgpu::Queue, Device) {
    let backends = interop::raw_device(like).unwrap().0.adapter_info().backend.into();
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        backends,
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let adapter = pollster::block_on(instance.request_adapter(&Default::default())).unwrap();
    let (device, queue) = pollster::block_on(adapter.request_device(&Default::default())).unwrap();
    let adopted = interop::adopt_device(&device, &queue, &DeviceOptions::default()).unwrap();
    (device, queue, adopted)
}

pub fn create(device: &wgpu::Device, size: u64, usage: wgpu::BufferUsages) -> wgpu::Buffer {
    device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
}

pub fn download(device: &wgpu::Device, queue: &wgpu::Queue, buffer: &wgpu::Buffer) -> Vec<u32> {
    let staging = create(device, buffer.size(), wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST);
    let mut encoder = device.create_command_encoder(&Default::default());
    encoder.copy_buffer_to_buffer(buffer, 0, &staging, 0, None);
    queue.submit([encoder.finish()]);
    staging.map_async(wgpu::MapMode::Read, .., Result::unwrap);
    device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
    bytemuck::pod_collect_to_vec(&staging.get_mapped_range(..).unwrap())
}

fn the_applications_device_and_buffers(like: &Device) -> Outcome {
    let (raw, queue, device) = application_device(like);
    let usages = wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_SRC | wgpu::BufferUsages::COPY_DST;
    let [x, y] = [(); 2].map(|()| create(&raw, 32, usages));
    let mut program = device.compile(&graphs::affine(6))?;
    program.bind("x", &interop::adopt_buffer::<u32>(&device, &x, 6)?)?;
    program.bind("y", &interop::adopt_buffer::<u32>(&device, &y, 6)?)?;
    queue.write_buffer(&x, 0, bytemuck::cast_slice(&[1_u32, 2, 3, 4, 5, 6]));
    queue.write_buffer(&y, 0, bytemuck::cast_slice(&[99_u32; 8]));
    let run = program.submit()?;
    run.wait_until_on_device();
    assert_eq!(download(&raw, &queue, &y), [3, 5, 7, 9, 11, 13, 99, 99]);
    run.wait()?;
    assert_eq!(program.statistics().timer, Some(Timer::Host));

    program.bind("y", &interop::adopt_buffer::<u32>(&device, &x, 6)?)?;
    assert_fails(program.run(), ErrorKind::Input, "bound to one buffer");
    assert_fails(interop::adopt_buffer::<u32>(&device, &x, 9), ErrorKind::Input, "has 32 bytes");
    let storage_only = create(&raw, 32, wgpu::BufferUsages::STORAGE);
    assert_fails(
        interop::adopt_buffer::<u32>(&device, &storage_only, 6),
        ErrorKind::Input,
        "usages COPY_SRC | COPY_DST",
    );
    assert!(!device.info().unified_memory);
    crate::buffers::CASES
        .iter()
        .filter(|(_, devices, _)| devices.contains(&"vulkan"))
        .try_for_each(|(.., case)| case(&device))
}

fn a_buffer_that_was_handed_out_is_never_reused(device: &Device) -> Outcome {
    drop(device.buffer_from(&[u32::MAX; 256])?);
    let buffer = device.buffer_from(&[7_u32; 231])?;
    let ((raw, queue), handed_out) = (interop::raw_device(device)?, interop::raw_buffer(&buffer)?);
    drop(buffer);
    let _next = device.buffer_from(&[8_u32; 256])?;
    assert_eq!(download(&raw, &queue, &handed_out), [&[7; 231][..], &[0; 25]].concat());
    Ok(())
}

fn a_destroyed_device_is_lost(own: &Device) -> Outcome {
    for device in [&application_device(own).2, own] {
        let mut program = device.compile(&graphs::affine(4))?;
        program.write("x", &[1_u32; 4])?;
        program.run()?;
        interop::raw_device(device)?.0.destroy();
        assert!(!assert_fails(program.run(), ErrorKind::DeviceLost, "in `affine`, at `affine`").is_retryable());
        assert_fails(program.read::<u32>("y"), ErrorKind::DeviceLost, "the device is lost");
    }
    Ok(())
}

fn large_buffers_start_on_a_cache_line(device: &Device) -> Outcome {
    let _buffers = [1, 10 << 20, 1, 10 << 20].map(|len| device.buffer::<u8>(len).unwrap());
    let report = interop::raw_device(device)?.0.generate_allocator_report().unwrap();
    let large = report.allocations.iter().filter(|allocation| allocation.size >= 10 << 20);
    assert_eq!(Vec::from_iter(large.map(|allocation| allocation.offset % 128)), [0, 0]);
    Ok(())
}

fn unified_memory_needs_no_staging(device: &Device) -> Outcome {
    assert_eq!(device.buffer_from(&[1_u8, 2, 3])?.read(..)?, [1, 2, 3]);
    assert_eq!(device.pool().statistics().total_allocations == 1, device.info().unified_memory);
    assert!(device.info().unified_memory || !device.info().software);
    Ok(())
}

fn cuda_pointers(device: &Device) -> Outcome {
    let mut program = device.compile(&graphs::affine(4))?;
    let [x, y] = ["x", "y"].map(|name| cuda::device_pointer(&program.buffer::<u32>(name).unwrap()).unwrap());
    let (context, mut found) = (cudarc::driver::CudaContext::new(0)?, [0_u32; 4]);
    // SAFETY: each buffer has four words, and no run is queued.
    unsafe {
        cudarc::driver::result::memcpy_htod_sync(x, &[1_u32, 2, 3, 4])?;
        context.default_stream().synchronize()?;
        program.run()?;
        cudarc::driver::result::memcpy_dtoh_sync(&mut found, y)?;
    }
    assert_eq!(found, [3, 5, 7, 9]);
    Ok(())
}

fn the_callers_cuda_context_stays_current(_: &Device) -> Outcome {
    use cudarc::driver::result::ctx::get_current;
    let work = || -> Outcome {
        let before = get_current()?;
        let mut program = Device::open("cuda")?.compile(&graphs::affine(4))?;
        program.write("x", &[1_u32, 2, 3, 4])?;
        program.run()?;
        assert_eq!((program.read::<u32>("y")?, get_current()?), (vec![3, 5, 7, 9], before));
        drop(program);
        assert_eq!(get_current()?, before);
        Ok(())
    };
    work()?;
    let _own = cudarc::driver::CudaContext::new_non_primary(0, 0)?;
    work()
}

fn other_devices_have_neither(device: &Device) -> Outcome {
    let buffer = device.buffer::<f32>(4)?;
    assert_fails(cuda::device_pointer(&buffer), ErrorKind::Input, "not on a CUDA device");
    assert_fails(interop::raw_buffer(&buffer), ErrorKind::Input, "not one of wgpu's");
    Ok(())
}

fn foreign_and_destroyed_buffers_are_errors(like: &Device) -> Outcome {
    let ((raw, _, device), (other, ..)) = (application_device(like), application_device(like));
    let usages = wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_SRC | wgpu::BufferUsages::COPY_DST;
    let (foreign, own) = (create(&other, 32, usages), create(&raw, 32, usages));
    assert_fails(interop::adopt_buffer::<u32>(&device, &foreign, 6), ErrorKind::Input, "cannot use the wgpu buffer");

    let (mut program, adopted) = (device.compile(&graphs::affine(6))?, interop::adopt_buffer::<u32>(&device, &own, 6)?);
    program.bind("x", &adopted)?;
    program.run()?;
    own.destroy();
    assert_fails(program.run(), ErrorKind::Device, "destroyed");
    assert_fails(adopted.read(..), ErrorKind::Device, "destroyed");
    assert_eq!(device.buffer_from(&[7_u32])?.read(..)?, [7]);
    Ok(())
}
