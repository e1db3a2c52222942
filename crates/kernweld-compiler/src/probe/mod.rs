//! Counts what a launch does, by following a sample of its threads through its kernel.
//!
//! The access analysis has to guess at a loop or a stride that follows a param. Here the params are known, so only
//! what follows data is in doubt.

mod strides;
mod thread;

pub use strides::{Pattern, Spread};

use crate::Arena;
use crate::diagnostic::Span;
use crate::flow::{Count, Sketch, Slot};
use crate::graph::BufferId;
use crate::ir::walk;
use crate::plan::{AllocationId, Plan, Subject};
use thread::{Follower, Tally};

/// The most threads of one launch that are followed, and the most statements in all of them.
const MAX_THREADS: u64 = 4096;
const MAX_STATEMENTS: u64 = 4_000_000;
/// Each thread that is watched for denormals loads all its data, so there are fewer.
const MAX_WATCHED_THREADS: u64 = 256;

/// What one launch does.
#[derive(Clone, Debug, Default)]
pub struct Counts {
    pub threads: f64,
    /// The distinct bytes that it reads, plus those that it writes.
    pub bytes: f64,
    /// An FMA is two, and `exp` or the like is one.
    pub float_operations: f64,
    /// All its statements, by the cost model's weights, in the time of an FMA.
    pub issue_slots: f64,
    /// Those of the slots that compute results. The others go to indices, tests, accesses and barriers.
    pub arithmetic_slots: f64,
    /// Whether the counts follow data, or come from a sample whose threads differ.
    pub is_estimate: bool,
    /// The accesses in which neighbouring threads are far apart.
    pub spreads: Vec<Spread>,
    /// The first atomic, if it has any.
    pub atomic: Option<Span>,
    /// As [`Subject::denormal_share`], where that was asked for.
    pub denormal_share: f64,
}

/// Gives the bits of the cell of so many bytes, at a byte of an allocation.
pub type Read<'a> = &'a mut dyn FnMut(AllocationId, u64, u64) -> u64;

struct Setting<'a> {
    plan: &'a Plan,
    params: &'a Arena<Slot, u64>,
    buffers: &'a [BufferId],
    read: Read<'a>,
}

impl Setting<'_> {
    fn cell(&mut self, buffer: BufferId, byte: u64, size: u64) -> Option<u64> {
        let home = self.plan.homes[buffer].filter(|&home| byte + size <= self.plan.allocations[home].bytes)?;
        Some((self.read)(home, byte, size))
    }

    fn grid(&mut self, sketch: &Sketch) -> [u32; 3] {
        let params = self.params;
        let mut stored = |buffer, index: u32| self.cell(buffer, 4 * u64::from(index), 4).unwrap_or(0) as u32;
        sketch.grid.map(|extent| extent.resolve(params, |word| stored(word.allocation, word.index)))
    }
}

/// The `number`th of a sequence of threads that spreads evenly over a grid, whatever its periods.
fn sample(number: u64, threads: [u64; 3]) -> [u64; 3] {
    const STEPS: [f64; 3] = [0.819_172_513_396_164, 0.671_043_606_703_789, 0.549_700_477_901_970];
    [0, 1, 2].map(|axis| ((0.5 + number as f64 * STEPS[axis]).fract() * threads[axis] as f64) as u64)
}

impl Subject {
    /// `read` is asked only for values that steer a branch, a loop or an index.
    pub fn count(&self, plan: &Plan, params: &Arena<Slot, u64>, read: Read<'_>) -> Counts {
        let setting = &mut Setting { plan, params, buffers: &self.buffers, read };
        let sketch = self.coarsened.as_deref().unwrap_or(&self.body.sketch);
        let mut follower = Follower::new(sketch, setting);
        let extents @ [width, height, depth] = follower.threads();
        let threads = width.saturating_mul(height).saturating_mul(depth);
        let (mut total, mut first, mut followed) = (Tally::new(self.buffers.len()), None, 0);
        let mut differ = false;
        while followed < threads.min(MAX_THREADS) && follower.statements < MAX_STATEMENTS {
            let in_order = [followed % width, followed / width % height, followed / width / height];
            let id = if threads <= MAX_THREADS { in_order } else { sample(followed, extents) };
            let tally = follower.follow(id, setting);
            total.add(&tally, 1.0);
            differ |= *first.get_or_insert_with(|| tally.clone()) != tally;
            followed += 1;
        }

        let scale = threads as f64 / followed.max(1) as f64;
        let distinct = self.body.footprints.iter().zip(&total.bytes).flat_map(|(footprint, moved)| {
            [false, true].map(|writes| footprint.bytes_touched(writes).min(scale * moved[usize::from(writes)]))
        });
        let mut atomic = None;
        walk(&sketch.kernel.body, &mut |stmt| atomic = atomic.or(stmt.kind.is_atomic().then_some(stmt.span)));
        let has_stored_grid = sketch.grid.iter().any(|extent| matches!(extent, Count::Stored(_)));
        Counts {
            threads: threads as f64,
            bytes: distinct.fold(0.0, |sum, bytes| sum + bytes).round(),
            float_operations: (scale * total.float_operations).round(),
            issue_slots: scale * total.issue_slots,
            arithmetic_slots: scale * total.arithmetic_slots,
            is_estimate: follower.has_guessed || self.is_optional || has_stored_grid || differ && followed < threads,
            spreads: strides::find(&self.body, setting),
            atomic,
            denormal_share: 0.0,
        }
    }

    /// The share of its float operations that have a denormal operand or result.
    pub fn denormal_share(&self, plan: &Plan, params: &Arena<Slot, u64>, read: Read<'_>) -> f64 {
        let setting = &mut Setting { plan, params, buffers: &self.buffers, read };
        let mut follower = Follower::new(&self.body.sketch, setting).watching_denormals();
        let extents = follower.threads();
        for number in 0..extents.into_iter().fold(1, u64::saturating_mul).min(MAX_WATCHED_THREADS) {
            if follower.statements < MAX_STATEMENTS {
                follower.follow(sample(number, extents), setting);
            }
        }
        follower.denormals.map_or(0.0, |[met, all]| met as f64 / all.max(1) as f64)
    }
}
