//! The cost model. It only has to rank a launch against its alternatives, so its rates are round numbers.

use super::tile;
use crate::flow::{Body, Item, Work};
use crate::plan::{Count, ParamTable};
use crate::target::{Machine, Target};

/// What a loop is taken to run when its count is not fixed.
const TYPICAL_PASSES: u32 = 16;

/// What a device does in a second, and the seconds that it takes to start a launch.
pub struct Rates {
    pub launch: f64,
    bytes: f64,
    operations: f64,
    /// By one thread alone.
    serial_operations: f64,
    /// How many threads it takes to reach the first two rates.
    saturating_threads: f64,
}

impl Rates {
    pub fn of(target: &Target) -> Rates {
        let threads = f64::from(target.resident_threads);
        if target.machine == Machine::Host {
            let cores = threads / f64::from(Target::THREADS_PER_CORE);
            let (bytes, operations) = (8e9 * cores.min(12.0), 5e10 * cores);
            return Rates { launch: 1e-6, bytes, operations, serial_operations: 3e9, saturating_threads: threads };
        }
        let launch = if target.machine == Machine::Cuda { 2.5e-6 } else { 4e-6 };
        Rates {
            launch,
            bytes: 1e7 * threads,
            operations: 1e8 * threads,
            serial_operations: 5e8,
            saturating_threads: threads / 8.0,
        }
    }

    /// The seconds that memory takes, and those that arithmetic does. The two overlap.
    pub fn times(&self, Work { threads, operations, bytes }: Work) -> (f64, f64) {
        let busy = (threads / self.saturating_threads).clamp(1e-6, 1.0);
        let arithmetic =
            (threads * operations / self.operations / busy).min(threads * operations / self.serial_operations);
        // Even one thread has several loads in flight.
        (bytes / self.bytes / busy.max(1e-3), arithmetic.max(operations / self.serial_operations))
    }
}

/// The seconds that one launch takes.
pub fn seconds(body: &Body, target: &Target, params: &ParamTable) -> f64 {
    let rates = Rates::of(target);
    let (memory, arithmetic) =
        rates.times(Work { operations: tile::choose(body, target, params).operations, ..body.work });
    // The shorter one is never quite hidden.
    rates.launch + memory.max(arithmetic) + 0.1 * memory.min(arithmetic)
}

/// The seconds that some items take, one after another.
pub fn total_seconds(items: &[Item], target: &Target, params: &ParamTable) -> f64 {
    let time = |item: &Item| match item {
        Item::Task(task) => seconds(&task.body, target, params),
        Item::Loop(repeat) => {
            let passes =
                if let Count::Fixed(count) = repeat.count { count } else { (TYPICAL_PASSES / repeat.passes).max(1) };
            f64::from(passes) * total_seconds(&repeat.body, target, params)
        }
        Item::Barrier => 0.0,
    };
    items.iter().map(time).fold(0.0, |total, time| total + time)
}
