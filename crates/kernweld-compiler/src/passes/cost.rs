//! The cost model. It only has to rank a launch against its alternatives, so its rates are round numbers.

use super::coarsening;
use crate::analysis::LANES_PER_CORE;
use crate::flow::{Body, Count, Item, ParamTable, Work};
use crate::target::{Machine, Target};

/// How many iterations a loop is assumed to have when its count is not fixed.
pub const TYPICAL_ITERATIONS: u32 = 16;

/// The shorter of the times for memory and arithmetic is never quite hidden behind the longer. This share is left.
const UNHIDDEN: f64 = 0.1;

/// The seconds that it takes to share a launch out among the CPU's cores and wait for them.
const WAKING_CORES: f64 = 5e-6;

/// The size of one core's own cache.
pub const CORE_CACHE_BYTES: u64 = 1 << 20;
/// The size of the cache that all cores share, and the most of it that one core can count on.
const SHARED_CACHE_BYTES: u64 = 48 << 20;
const MAX_SHARE_BYTES: u64 = 6 << 20;

/// What a device does in a second, and the seconds that it takes to start a launch.
pub struct Rates {
    pub launch: f64,
    bytes: f64,
    operations: f64,
    /// The operations that a single thread does in a second.
    serial_operations: f64,
    /// How many threads it takes to reach the first two rates.
    saturating_threads: f64,
    /// A launch that moves no more bytes than this finds them in a GPU's cache.
    cached_bytes: f64,
}

impl Rates {
    pub fn of(target: &Target) -> Rates {
        let threads = f64::from(target.resident_threads);
        if target.machine == Machine::Host {
            return Rates::of_cores(threads / f64::from(Target::THREADS_PER_CORE), target);
        }
        let launch = if target.machine == Machine::Cuda { 2.5e-6 } else { 4e-6 };
        Rates {
            launch,
            bytes: 1e7 * threads,
            operations: 1e8 * threads,
            serial_operations: 5e8,
            saturating_threads: threads / 8.0,
            cached_bytes: 64.0 * threads,
        }
    }

    fn of_cores(cores: f64, target: &Target) -> Rates {
        // The first are a Xeon's, whose cores each get little of its bandwidth, and the second an EPYC's with AVX2.
        let (bytes, operations) = if target.has_wide_vectors { (8e9, 5e10) } else { (16e9, 2.5e10) };
        Rates {
            launch: 1e-6,
            bytes: (bytes * cores).min(96e9),
            operations: operations * cores,
            serial_operations: 3e9,
            saturating_threads: if cores > 1.0 { cores * f64::from(Target::THREADS_PER_CORE) } else { LANES_PER_CORE },
            cached_bytes: 0.0,
        }
    }

    /// The seconds that one launch of this work takes.
    pub fn seconds(&self, work: Work) -> f64 {
        let (memory, arithmetic) = self.times(work);
        self.launch + memory.max(arithmetic) + UNHIDDEN * memory.min(arithmetic)
    }

    /// The work with as many operations as make a launch of it take these seconds, once it has started.
    pub fn taking(&self, seconds: f64, work: Work) -> Work {
        let (memory, each) = self.times(Work { operations: 1.0, ..work });
        let arithmetic = (seconds - UNHIDDEN * memory).min((seconds - memory) / UNHIDDEN);
        Work { operations: (arithmetic / each).max(1.0), ..work }
    }

    /// The seconds that memory takes, and those that arithmetic does. The two overlap.
    pub fn times(&self, Work { threads, operations, bytes, .. }: Work) -> (f64, f64) {
        let busy = (threads / self.saturating_threads).clamp(1e-6, 1.0);
        let arithmetic =
            (threads * operations / self.operations / busy).min(threads * operations / self.serial_operations);
        // The cache answers sooner, so fewer threads keep it busy. Even one thread has several loads in flight.
        let streaming = (if bytes <= self.cached_bytes { 3.0 * busy } else { busy }).clamp(1e-3, 1.0);
        (bytes / self.bytes / streaming, arithmetic.max(operations / self.serial_operations))
    }
}

/// The seconds that one launch takes.
pub fn seconds(body: &Body, target: &Target, params: &ParamTable) -> f64 {
    let work = work(body, target, params);
    match target.machine {
        Machine::Host => on_host(work, target),
        // Graphics drivers leave a multiprocessor little workgroup memory, so few such workgroups are resident.
        Machine::Wgpu if !body.is_tiled && body.kernel.workgroup_bytes() > 64 * u64::from(body.group_threads()) => {
            1.25 * Rates::of(target).seconds(work)
        }
        Machine::Cuda | Machine::Wgpu => Rates::of(target).seconds(work),
    }
}

/// The seconds that a copy of so many bytes takes.
pub fn copy_seconds(bytes: u64, target: &Target) -> f64 {
    Rates::of(target).seconds(Work {
        threads: bytes as f64 / 4.0,
        operations: 4.0,
        shuffles: 0.0,
        bytes: 2.0 * bytes as f64,
    })
}

/// The work of one launch, as it will be after coarsening and on this kind of device.
pub fn work(body: &Body, target: &Target, params: &ParamTable) -> Work {
    let work = Work { operations: coarsening::choose(body, target, params).operations, ..body.work };
    if target.machine == Machine::Host { on_cores(work, body.group_threads()) } else { work }
}

/// Rescales work for the CPU. A workgroup has a core to itself, so one that fills a vector keeps the core as busy as a
/// large workgroup would.
pub fn on_cores(work: Work, group_threads: u32) -> Work {
    let group = f64::from(group_threads);
    let scale = if group >= LANES_PER_CORE { (f64::from(Target::THREADS_PER_CORE) / group).max(1.0) } else { 1.0 };
    Work { threads: work.threads * scale, operations: work.operations / scale, ..work }
}

pub fn on_host(work: Work, target: &Target) -> f64 {
    // A short launch stays on the caller's core, whatever its grid.
    Rates::of_cores(1.0, target).seconds(work).min(Rates::of(target).seconds(work) + WAKING_CORES)
}

pub fn cores(target: &Target) -> u32 {
    (target.resident_threads / Target::THREADS_PER_CORE).max(1)
}

/// The cost of loading a byte again after a core has touched `held` others, as a fraction of the cost of loading it
/// from memory.
pub fn share_missed(held: u64, target: &Target) -> f64 {
    match held {
        ..=CORE_CACHE_BYTES => 0.1,
        _ if held <= MAX_SHARE_BYTES.min(SHARED_CACHE_BYTES / u64::from(cores(target))) => 0.5,
        _ => 1.0,
    }
}

/// The seconds that some items take, one after another.
pub fn total_seconds(items: &[Item], target: &Target, params: &ParamTable) -> f64 {
    let time = |item: &Item| match item {
        Item::Task(task) => seconds(&task.body, target, params),
        Item::Loop(repeat) => {
            let iterations = if let Count::Fixed(count) = repeat.count {
                count
            } else {
                (TYPICAL_ITERATIONS / repeat.unrolling).max(1)
            };
            f64::from(iterations) * total_seconds(&repeat.body, target, params)
        }
        Item::Barrier => 0.0,
    };
    items.iter().map(time).fold(0.0, |total, time| total + time)
}
