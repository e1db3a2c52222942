//! Which launches have to wait for which.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{AllocationId, Step};
use crate::analysis::{Use, overlap};
use crate::graph::BufferId;

/// Past this many separate writes to one allocation, the next counts as a write to all of it. It keeps this linear.
const MAX_TRACKED_WRITES: usize = 64;

/// Bytes that a step may read, or may write.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Touch {
    /// What the allocation holds at the time.
    pub buffer: BufferId,
    pub allocation: AllocationId,
    pub bytes: Range<u64>,
    pub writes: bool,
}

impl Touch {
    pub(crate) fn of(
        uses: impl Iterator<Item = (BufferId, Use)>,
        home: impl Fn(BufferId) -> AllocationId,
    ) -> Vec<Touch> {
        let mut touches = Vec::new();
        for (buffer, found) in uses {
            let kinds = [found.reads.then_some(false), found.writes.then_some(true)].into_iter().flatten();
            touches.extend(kinds.map(|writes| Touch {
                buffer,
                allocation: home(buffer),
                bytes: found.bytes.clone(),
                writes,
            }));
        }
        touches
    }
}

impl Step {
    /// Everything that it touches, in any iteration.
    pub fn touches(&self) -> Vec<Touch> {
        match self {
            Step::Launch(launch) => launch.touches.clone(),
            Step::Loop(repeat) => {
                repeat.controls.iter().cloned().chain(repeat.body.iter().flat_map(Step::touches)).collect()
            }
        }
    }
}

/// The shape of a graph of nodes, where each runs as soon as it may.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Schedule {
    /// The nodes on the longest chain of dependencies, which is also the number of levels.
    pub critical_path: usize,
    /// The nodes on the widest level.
    pub width: usize,
    /// The nodes that depend on another.
    pub dependent_nodes: usize,
}

impl Schedule {
    pub fn of<'a>(nodes: impl IntoIterator<Item = &'a [Touch]>) -> Schedule {
        let (mut hazards, mut levels, mut widths) = (Hazards::default(), Vec::<usize>::new(), Vec::new());
        for touches in nodes {
            let level = hazards.add(touches).into_iter().map(|earlier| levels[earlier] + 1).max().unwrap_or(0);
            widths.resize(widths.len().max(level + 1), 0);
            widths[level] += 1;
            levels.push(level);
        }
        Schedule {
            critical_path: widths.len(),
            width: widths.iter().copied().max().unwrap_or(0),
            dependent_nodes: widths.iter().skip(1).sum(),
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
