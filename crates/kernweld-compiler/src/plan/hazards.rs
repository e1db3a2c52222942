//! Which launches have to wait for which.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{AllocationId, Count, Step};
use crate::analysis::overlap;

/// Past this many separate writes to one allocation, the next counts as a write to all of it. It keeps this linear.
const MAX_TRACKED_WRITES: usize = 64;

/// Bytes that a step may read, or may write.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Touch {
    pub allocation: AllocationId,
    pub bytes: Range<u64>,
    pub writes: bool,
}

impl Step {
    /// Everything that it touches, in any pass.
    pub fn touches(&self) -> Vec<Touch> {
        match self {
            Step::Launch(launch) => launch.touches.clone(),
            Step::Loop(repeat) => {
                let count = if let Count::Stored(word) = repeat.count { Some(word) } else { None };
                let controls = count.into_iter().chain(repeat.until).map(|word| {
                    let start = 4 * u64::from(word.index);
                    Touch { allocation: word.allocation, bytes: start..start + 4, writes: false }
                });
                controls.chain(repeat.body.iter().flat_map(Step::touches)).collect()
            }
        }
    }
}

/// Takes nodes in order, and says which earlier ones each depends on.
#[derive(Default)]
pub struct Hazards {
    histories: FxHashMap<AllocationId, History>,
    nodes: usize,
}

/// The accesses that no later write has covered, each with its node.
#[derive(Default)]
struct History {
    writes: Vec<(usize, Range<u64>)>,
    reads: Vec<(usize, Range<u64>)>,
}

impl Hazards {
    /// Adds the next node. Nodes are numbered from 0.
    pub fn add(&mut self, touches: &[Touch]) -> Vec<usize> {
        let node = self.nodes;
        self.nodes += 1;
        let mut dependencies = Vec::new();
        for touch in touches {
            let History { writes, reads } = self.histories.entry(touch.allocation).or_default();
            let bytes =
                if touch.writes && writes.len() >= MAX_TRACKED_WRITES { 0..u64::MAX } else { touch.bytes.clone() };
            let earlier = writes.iter().chain(if touch.writes { &reads[..] } else { &[] });
            dependencies.extend(
                earlier.filter(|(other, range)| *other != node && overlap(range, &bytes)).map(|(other, _)| *other),
            );
            if touch.writes {
                let is_exposed = |(_, range): &(usize, Range<u64>)| range.start < bytes.start || bytes.end < range.end;
                writes.retain(is_exposed);
                reads.retain(is_exposed);
            }
            if touch.writes { writes } else { reads }.push((node, bytes));
        }
        dependencies.sort_unstable();
        dependencies.dedup();
        dependencies
    }
}
