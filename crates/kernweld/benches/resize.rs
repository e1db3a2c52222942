//! What resizing and lengths in params cost: `cargo bench -p kernweld --bench resize -- DEVICE [SIZES [LEAST MOST]]`.
//!
//! It takes `examples/harris` through 1,000 random sizes, with sides from 16 to 2,048, and then runs a 64 x 64 image in
//! buffers for 4K. It needs no file, and fails if a target is missed.

use std::process::ExitCode;
use std::time::Instant;

use kernweld::{Device, DeviceOptions, Graph, GraphFile, Program, Result};

const HARRIS: &str = include_str!("../../../examples/harris/graph.toml");
const KERNELS: &str = include_str!("../../../examples/harris/kernels.wgsl");

/// How many of the sizes are also given a fixed plan. Each takes a call of the compiler.
const COMPARED: usize = 8;
/// How long two programs are timed for, in milliseconds, and in how few and how many runs.
const TIMING_MS: f64 = 250.0;
const RUNS: [usize; 2] = [5, 1000];

/// Six of the example's kernels, with the image's size in params.
const PIPELINE: &str = r#"
sizes = { pixels = 4096 }
params = { w = 64, h = 64 }
nodes = [
    { kernel = "kernels.wgsl:to_gray", threads = ["w", "h"], args = { src = "image", dst = "gray" } },
    { kernel = "kernels.wgsl:box_sum", threads = ["w", "h"], args = { src = "gray", dst = "smooth" } },
    { kernel = "kernels.wgsl:sobel_x", threads = ["w", "h"], args = { src = "smooth", dst = "ix" } },
    { kernel = "kernels.wgsl:sobel_y", threads = ["w", "h"], args = { src = "smooth", dst = "iy" } },
    { kernel = "kernels.wgsl:multiply", threads = ["w * h"], args = { src = "ix", other = "iy", dst = "ixy" } },
    { kernel = "kernels.wgsl:box_sum", threads = ["w", "h"], args = { src = "ixy", dst = "response" } },
]

[buffers]
image = { type = "f32", shape = ["pixels", 3], role = "input" }
response = { type = "f32", shape = ["pixels"], role = "output" }
gray = { type = "f32", shape = ["pixels"] }
smooth = { type = "f32", shape = ["pixels"] }
ix = { type = "f32", shape = ["pixels"] }
iy = { type = "f32", shape = ["pixels"] }
ixy = { type = "f32", shape = ["pixels"] }
"#;

fn load(text: &str, sizes: &[(&str, usize)]) -> Result<Graph> {
    let folder = tempfile::tempdir().expect("a temporary folder");
    for (name, text) in [("kernels.wgsl", KERNELS), ("graph.toml", text)] {
        std::fs::write(folder.path().join(name), text).expect("a temporary file");
    }
    let mut file = GraphFile::open(folder.path().join("graph.toml"))?;
    sizes.iter().try_for_each(|&(name, value)| file.set(name, value as u64))?;
    file.build()
}

fn milliseconds(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let started = Instant::now();
    work().map(|()| 1e3 * started.elapsed().as_secs_f64())
}

fn quantile(times: &mut [f64], share: f64) -> f64 {
    times.sort_by(f64::total_cmp);
    times.get(((times.len().max(1) - 1) as f64 * share).round() as usize).copied().unwrap_or(f64::NAN)
}

/// The median time of a run of each. They take turns, so that a busy spell of the machine slows both.
fn race(mut programs: [&mut Program; 2]) -> Result<[f64; 2]> {
    let (mut times, mut spent) = ([Vec::new(), Vec::new()], 0.0);
    programs.iter_mut().try_for_each(|program| program.run())?;
    while times[0].len() < RUNS[0] || spent < TIMING_MS && times[0].len() < RUNS[1] {
        for (program, times) in programs.iter_mut().zip(&mut times) {
            let time = milliseconds(|| program.run())?;
            times.push(time);
            spent += time;
        }
    }
    Ok(times.map(|mut times| quantile(&mut times, 0.5)))
}

fn resizing(name: &str, count: usize, [least, most]: [usize; 2], pixels: &[f32]) -> Result<bool> {
    // Code from the disk would hide calls of the compiler.
    let mut options = DeviceOptions::default();
    options.cache_directory = None;
    let (device, other) = (Device::open_with(name, &options)?, Device::open(name)?);
    println!("harris on {}, at {count} sizes with sides from {least} to {most}", device.info().name);

    let resizable = load(&format!("resizable = ['w', 'h']\n{HARRIS}"), &[])?;
    let (mut random, mut program) = (fastrand::Rng::with_seed(1), device.compile(&resizable)?);
    program.allocate()?;
    let (mut plain, mut compiling, mut ratios, mut largest, mut held) = (Vec::new(), Vec::new(), Vec::new(), 0, 0);
    for number in 0..count {
        let sizes @ [(_, w), (_, h)] = ["w", "h"].map(|size| (size, random.usize(least..=most)));
        let calls = device.cache_statistics().compiler_calls;
        let time = milliseconds(|| program.resize(&sizes))?;
        if device.cache_statistics().compiler_calls == calls { &mut plain } else { &mut compiling }.push(time);
        program.write("image", &pixels[..3 * w * h])?;
        program.run()?;
        let pool = device.pool().statistics();
        held = held.max(pool.bytes_in_use + pool.total_bytes_in_pool);
        largest = largest.max(program.plan().report().final_memory_footprint);

        if (number + 1) % count.div_ceil(COMPARED) == 0 {
            let mut fixed = other.compile(&load(HARRIS, &sizes)?)?;
            fixed.write("image", &pixels[..3 * w * h])?;
            let [resized, fixed] = race([&mut program, &mut fixed])?;
            println!("  {w:>5} x {h:<5} {resized:.4} ms, and {fixed:.4} ms with a fixed plan");
            ratios.push(resized / fixed);
        }
    }

    let calls = device.cache_statistics().compiler_calls;
    let [median, usual, longest] = [0.5, 0.95, 1.0].map(|share| quantile(&mut plain, share));
    let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
    let [held, largest] = [held, largest].map(|bytes| bytes as f64 / 1e6);
    println!("compiler calls  {calls} (at most 12)");
    println!("resize          median {median:.1} ms (under 20), 95% within {usual:.1} ms, longest {longest:.1} ms");
    println!("                {} more compiled, in up to {:.0} ms", compiling.len(), quantile(&mut compiling, 1.0));
    println!("run             {mean:.3} times a fixed plan (at most 1.15), at worst {:.3}", quantile(&mut ratios, 1.0));
    println!("memory          at most {held:.0} MB held, and the largest plan needs {largest:.0} MB");
    Ok(calls <= 12 && median < 20.0 && mean <= 1.15)
}

fn lengths_in_params(name: &str, pixels: &[f32]) -> Result<bool> {
    let device = Device::open(name)?;
    let start = |capacity: usize| {
        let mut program = device.compile(&load(PIPELINE, &[("pixels", capacity)])?)?;
        program.write_range("image", 0, &pixels[..3 * 64 * 64]).map(|()| program)
    };
    let mut program = start(3840 * 2160)?;
    let [roomy, exact] = race([&mut program, &mut start(64 * 64)?])?;
    let ratio = roomy / exact;
    println!("64 x 64 in 4K   {roomy:.4} ms, {ratio:.2} times the {exact:.4} ms of exact buffers (at most 2)");
    let changed = |run: u32| milliseconds(|| program.set("w", 63 + run % 2).and_then(|()| program.run()));
    let mut times = (0..50).map(changed).collect::<Result<Vec<_>>>()?;
    println!("                {:.4} ms if its width changes in every run", quantile(&mut times, 0.5));
    Ok(ratio <= 2.0)
}

fn main() -> Result<ExitCode> {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let number = |position: usize, usual: usize| arguments.get(position).map_or(Some(usual), |text| text.parse().ok());
    let (Some(count), Some(least), Some(most)) = (number(1, 1000), number(2, 16), number(3, 2048)) else {
        eprintln!("the arguments are DEVICE [SIZES [LEAST MOST]]");
        return Ok(ExitCode::FAILURE);
    };
    let (device, mut random) = (arguments.first().map_or("auto", String::as_str), fastrand::Rng::with_seed(0));
    let pixels: Vec<f32> = (0..3 * most.max(64).pow(2)).map(|_| random.f32()).collect();
    let resizes = count == 0 || resizing(device, count, [least.min(most), most], &pixels)?;
    Ok(if lengths_in_params(device, &pixels)? && resizes { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
