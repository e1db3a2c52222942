//! What the runtime costs, and that it stays bounded: `cargo bench -p kernweld --bench runtime -- DEVICE [PART]`.

#[allow(dead_code)]
#[path = "../tests/runtime/graphs.rs"]
mod graphs;

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use cudarc::driver::{CudaContext, sys};
use kernweld::{Backend, Device, DeviceOptions, Registry};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;
type Part = fn(&Device) -> Outcome;

const PARTS: [(&str, Part); 6] = [
    ("replay", replay),
    ("pool", pool),
    ("transfers", transfers),
    ("passes", passes),
    ("threads", threads),
    ("growth", growth),
];

fn main() -> Outcome {
    let words: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let mut options = DeviceOptions::default();
    options.cache_directory = None;
    for (name, part) in
        PARTS.into_iter().filter(|(name, _)| words.len() < 2 || words[1..].iter().any(|word| word == name))
    {
        let device = Device::open_with(words.first().map_or("auto", String::as_str), &options)?;
        println!("{name}, on {}: {}", device.info().backend, device.info().name);
        part(&device)?;
    }
    Ok(())
}

/// The median, over 15 batches, of the nanoseconds that one call takes.
fn nanoseconds(calls: u32, mut call: impl FnMut()) -> f64 {
    let mut batch = |_| {
        let started = Instant::now();
        (0..calls).for_each(|_| call());
        started.elapsed().as_nanos() as f64 / f64::from(calls)
    };
    let mut times: Vec<f64> = (0..15).map(&mut batch).collect();
    times.sort_by(f64::total_cmp);
    times[7]
}

/// On Linux.
fn resident_megabytes() -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kilobytes =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse::<f64>().ok());
    kilobytes.map_or("?".into(), |kilobytes| format!("{:.1}", kilobytes * 1024.0 / 1e6))
}

fn replay(device: &Device) -> Outcome {
    let mut program = device.compile(&graphs::affine(256))?;
    program.write("x", &[1_u32; 256])?;
    program.run()?;
    let before = device.pool().statistics().total_allocations;
    let plain = nanoseconds(1000, || program.run().unwrap());
    println!("  run and wait            {:8.2} us", plain / 1e3);
    if device.info().backend == Backend::Cuda {
        let bare = bare_cuda_launch()?;
        println!("  bare launch and wait    {:8.2} us, so {:.2}x", bare / 1e3, plain / bare);
    }
    let mut a = 0_u32;
    let changing = nanoseconds(1000, || {
        a += 1;
        program.set("a", a).and_then(|()| program.run()).unwrap();
    });
    println!("  with a new param        {:8.2} us", changing / 1e3);
    let queued = nanoseconds(1, || (0..1000).map(|_| program.submit().unwrap()).last().unwrap().wait().unwrap());
    println!("  queued, 1,000 at a time {:8.2} us", queued / 1e6);
    println!("  allocations meanwhile   {:8}", device.pool().statistics().total_allocations - before);
    Ok(())
}

/// `cuLaunchKernel` of the same work, and `cuStreamSynchronize`.
fn bare_cuda_launch() -> Outcome<f64> {
    let context = CudaContext::new(0)?;
    let source = r#"extern "C" __global__ void affine(unsigned* y) { y[threadIdx.x] = 2 * y[threadIdx.x] + 1; }"#;
    let (major, minor) = context.compute_capability()?;
    let (stream, source) = (context.new_stream()?, std::ffi::CString::new(source)?);
    // SAFETY: each handle is used after the call that makes it, and the kernel's one argument has 256 words.
    unsafe {
        use cudarc::nvrtc::{result, sys as nvrtc};
        let (program, mut size) = (result::create_program(&source, None)?, 0);
        result::compile_program(program, &[format!("--gpu-architecture=sm_{major}{minor}")])?;
        nvrtc::nvrtcGetCUBINSize(program, &raw mut size).result()?;
        let mut cubin = vec![0_u8; size];
        nvrtc::nvrtcGetCUBIN(program, cubin.as_mut_ptr().cast()).result()?;
        let function = context.load_module(cudarc::nvrtc::Ptx::from_binary(cubin))?.load_function("affine")?;
        let mut y = cudarc::driver::result::malloc_sync(1024)?;
        let (mut arguments, stream) = ([(&raw mut y).cast()], stream.cu_stream());
        Ok(nanoseconds(1000, || {
            sys::cuLaunchKernel(
                function.cu_function(),
                1,
                1,
                1,
                256,
                1,
                1,
                0,
                stream,
                arguments.as_mut_ptr(),
                std::ptr::null_mut(),
            );
            sys::cuStreamSynchronize(stream).result().unwrap();
        }))
    }
}

fn pool(device: &Device) -> Outcome {
    const BUFFERS: usize = 200;
    device.pool().prewarm(1 << 20, BUFFERS)?;
    let (mut held, mut times) = (Vec::with_capacity(BUFFERS), Vec::new());
    for _ in 0..501 {
        let started = Instant::now();
        held.extend((0..BUFFERS).map(|_| device.buffer::<u8>(1 << 20).unwrap()));
        times.push(started.elapsed().as_nanos() as f64 / BUFFERS as f64);
        held.clear();
    }
    times.sort_by(f64::total_cmp);
    println!("  a buffer from a hit     {:8.0} ns", times[250]);
    println!(
        "  and handing it back     {:8.0} ns in all",
        nanoseconds(10_000, || drop(black_box(device.buffer::<u8>(1 << 20))))
    );
    device.pool().set_cap(0);
    println!("  both, with no pool      {:8.0} ns", nanoseconds(20, || drop(black_box(device.buffer::<u8>(1 << 20)))));
    Ok(())
}

fn transfers(device: &Device) -> Outcome {
    let mut data = vec![1_u8; 120 << 20];
    let (buffer, bytes) = (device.buffer_from(&data)?, data.len() as f64);
    println!("  write                   {:8.1} GB/s", bytes / nanoseconds(1, || buffer.write(0, &data).unwrap()));
    println!(
        "  read                    {:8.1} GB/s",
        bytes / nanoseconds(1, || buffer.read_into(0, &mut data).unwrap())
    );
    Ok(())
}

fn passes(device: &Device) -> Outcome {
    let mut program = device.compile(&graphs::until())?;
    for goal in [10_u32, 10_000, 1_000_000] {
        program.set("goal", goal)?;
        let started = Instant::now();
        program.run()?;
        let (each, pool) =
            (started.elapsed().as_secs_f64() * 1e6 / f64::from(goal), device.pool().statistics().bytes_in_use);
        assert_eq!(program.read::<u32>("count")?, [goal]);
        println!(
            "  {goal:7} passes: {each:7.2} us each, {pool} bytes of the pool, {} MB resident",
            resident_megabytes()
        );
    }
    Ok(())
}

/// Eight threads make 100,000 runs: of programs of their own with fresh buffers, and of one in a registry.
fn threads(device: &Device) -> Outcome {
    const RUNS_PER_ROUND: u32 = 2500;
    let (own, registry) = (device.compile(&graphs::affine(500))?.compiled().clone(), Registry::new());
    let (x, shared) =
        (device.buffer_from(&[3_u32; 500])?, registry.add("sum", device.compile(&graphs::accumulate(500, "1"))?)?);
    shared.lock().bind("x", &x)?;
    let work = || -> kernweld::Result<()> {
        let mut program = own.program()?;
        program.bind("x", &x)?;
        for a in 0..RUNS_PER_ROUND / 2 {
            let y = device.buffer::<u32>(500)?;
            program.set("a", a).and_then(|()| program.bind("y", &y))?;
            if a % 2 == 0 {
                program.run()?
            } else {
                drop(program.submit()?)
            };
            registry.run("sum")?;
            assert_eq!(y.read(..)?, [3 * a + 1; 500]);
        }
        Ok(())
    };
    let started = Instant::now();
    for round in 1..=5 {
        std::thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(|| work().unwrap())));
        let runs = u64::from(round * 8 * RUNS_PER_ROUND);
        assert_eq!(shared.lock().read::<u32>("count")?, [3 * runs as u32 / 2; 500]);
        assert_eq!(
            [own.statistics(), shared.compiled().statistics()].map(|found| found.successful_executions),
            [runs / 2; 2]
        );
        let (pool, seconds) = (device.pool().statistics(), started.elapsed().as_secs_f64());
        let held = pool.total_allocations - pool.total_deallocations;
        println!(
            "  {runs:6} runs right in {seconds:4.1} s: {held} blocks in use, {} MB resident",
            resident_megabytes()
        );
    }
    Ok(())
}

/// 2,000 graphs, each larger than the last, under a cap of 256 MB.
fn growth(device: &Device) -> Outcome {
    let show = |when: &str| {
        let (pool, kernels) = (device.pool().statistics(), device.cache_statistics().cached_kernels);
        let (idle, used) = (pool.total_bytes_in_pool as f64 / 1e6, pool.bytes_in_use);
        println!(
            "  {when:>7}: {idle:5.1} MB idle, {used} bytes in use, {kernels} kernels, {} MB resident",
            resident_megabytes()
        );
    };
    device.pool().set_cap(256_000_000);
    show("before");
    for number in 1..=2000 {
        let n = 5003 * number;
        let mut program = device.compile(&graphs::affine(n))?;
        program.write_range("x", n - 1, &[20_u32])?;
        program.run()?;
        assert_eq!(program.read_range::<u32>("y", n - 2..)?, [1, 41]);
        drop(program);
        if number % 250 == 0 {
            show(&number.to_string());
        }
    }
    device.trim();
    show("trimmed");
    Ok(())
}
