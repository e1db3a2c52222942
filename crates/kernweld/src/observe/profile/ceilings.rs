//! The most that a device does, measured by the same means as the user's kernels.

use std::time::Duration;

use kernweld_compiler::target::Machine;

use super::laps::Stopwatch;
use super::launch;
use crate::run::cache::Key;
use crate::units::{milliseconds, ratio};
use crate::{Backend, Ceilings, Device, ErrorKind, Graph, KernelProfile, Program, Result, Wgsl};

const KERNELS: &str = include_str!("ceilings.wgsl");
/// Of one thread in one pass of `multiply_add`.
const FLOAT_OPERATIONS: f64 = 2.0 * 12.0 * 8.0;
/// The arithmetic is made to take this long, so that the launch is nothing beside it.
const LONG_ENOUGH: Duration = Duration::from_millis(2);
/// Mesa's software driver ends a loop after 65,535.
const MAX_ITERATIONS: u32 = 1 << 12;

pub(super) fn of(device: &Device, is_stale: bool) -> Result<Ceilings> {
    let key = Key::new(&["ceilings", KERNELS, &device.info().backend.to_string(), &device.info().name]);
    let figures = || measure(device).map(|found| [found.memory_gbps, found.compute_gflops, found.launch_time_ms]);
    let [memory_gbps, compute_gflops, launch_time_ms] = device.cache().measured(key, is_stale, figures)?;
    Ok(Ceilings { memory_gbps, compute_gflops, launch_time_ms })
}

fn measure(device: &Device) -> Result<Ceilings> {
    let (info, is_slow) = (device.info(), device.info().backend == Backend::Reference);
    let is_on_host = info.software || info.target.machine == Machine::Host;
    // Several times the largest cache.
    let bytes: u64 = if is_slow {
        1 << 20
    } else if is_on_host {
        256 << 20
    } else {
        512 << 20
    };
    let mut len = (bytes.min(info.limits.max_buffer_bytes) / 4) as u32 & !255;
    let memory_gbps = loop {
        match bandwidth(device, len) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory && len > 1 << 20 => len /= 4,
            outcome => break outcome?,
        }
    };

    let threads = if is_slow {
        256
    } else if is_on_host {
        1 << 16
    } else {
        1 << 21
    };
    let (mut program, mut passes) = (one_launch(device, "multiply_add", threads, false)?, 4_u32);
    let least = loop {
        program.set("passes", passes)?;
        let least = times(&mut program, 10)?[0];
        if least >= milliseconds(LONG_ENOUGH) && passes >= 64 || passes >= MAX_ITERATIONS {
            break least;
        }
        passes *= 4;
    };
    let compute_gflops = ratio(FLOAT_OPERATIONS * f64::from(passes) * f64::from(threads) / 1e6, least).unwrap_or(0.0);
    let empty = times(&mut one_launch(device, "scale", 1, false)?, 100)?;
    Ok(Ceilings { memory_gbps, compute_gflops, launch_time_ms: launch::percentile(&empty, 50).unwrap_or(0.0) })
}

/// A CPU reads a line before it overwrites it, so there an update in place moves more useful bytes than a copy does.
fn bandwidth(device: &Device, len: u32) -> Result<f64> {
    let least = |in_place| Ok::<_, crate::Error>(times(&mut one_launch(device, "scale", len, in_place)?, 6)?[0]);
    let least = least(false)?.min(least(true)?);
    Ok(ratio(8.0 * f64::from(len) / 1e6, least).unwrap_or(0.0))
}

fn one_launch(device: &Device, entry: &str, len: u32, in_place: bool) -> Result<Program> {
    let mut graph = Graph::new("ceilings");
    let [src, dst] = ["src", "dst"].map(|name| graph.state::<f32>(name, len));
    graph.param("passes", 1_u32);
    // Pages that were never written are all one page of zeros, which is always in the cache.
    graph.fill(src, 0.25);
    graph.barrier();
    graph.launch(len, Wgsl::new("ceilings.wgsl", KERNELS).entry(entry).arg("src", if in_place { dst } else { src }));
    device.compile(&graph)
}

/// Of the last launch, sorted, in milliseconds.
fn times(program: &mut Program, runs: u32) -> Result<Vec<f64>> {
    program.run()?;
    let laps = Stopwatch::new(program)?.repeat(runs)?;
    let mut times = laps.of_launches.into_iter().next_back().unwrap_or_default().milliseconds;
    times.sort_by(f64::total_cmp);
    Ok(times)
}

impl Ceilings {
    /// The larger of the shares of the two ceilings, for a run of these launches that takes so many milliseconds.
    pub(super) fn share_of(&self, kernels: &[KernelProfile], time: f64) -> Option<f64> {
        let share = |amount: fn(&KernelProfile) -> u64, ceiling: f64| {
            let in_run: f64 = kernels.iter().map(|kernel| amount(kernel) as f64 * kernel.launches_per_run).sum();
            ratio(in_run / 1e6, ceiling * time)
        };
        let memory = share(|kernel| kernel.bytes, self.memory_gbps)?;
        Some(memory.max(share(|kernel| kernel.float_operations, self.compute_gflops)?).clamp(0.0, 1.0))
    }
}
