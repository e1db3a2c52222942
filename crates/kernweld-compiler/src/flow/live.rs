//! Liveness: the bytes whose contents will be read before they are next overwritten.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Count, Flow, Item, Loop, Task};
use crate::analysis::{RangeSet, Use};
use crate::graph::{BufferId, Role};

#[derive(Clone, Default)]
pub struct Live(FxHashMap<BufferId, RangeSet>);

impl Live {
    /// What the caller may read after a run.
    pub fn at_end(flow: &Flow) -> Live {
        let visible = flow.buffers.iter().filter(|(_, buffer)| matches!(buffer.role, Role::Output | Role::State));
        Live(visible.map(|(id, buffer)| (id, std::iter::once(0..buffer.bytes()).collect())).collect())
    }

    /// What some items may read before they overwrite it.
    pub fn exposed_by(items: &[Item]) -> Live {
        let mut live = Live::default();
        items.iter().rev().for_each(|item| live.step_back(item));
        live
    }

    pub fn buffers(&self) -> impl Iterator<Item = BufferId> {
        self.0.keys().copied().filter(|&buffer| self.contains(buffer))
    }

    pub fn overlaps(&self, buffer: BufferId, bytes: &Range<u64>) -> bool {
        self.0.get(&buffer).is_some_and(|live| live.overlaps(bytes))
    }

    /// Whether any of a buffer is live.
    pub fn contains(&self, buffer: BufferId) -> bool {
        self.overlaps(buffer, &(0..u64::MAX))
    }

    /// The part that concerns the buffers that some items touch.
    pub fn restricted_to(&self, items: &[Item]) -> Live {
        let mut part = Live::default();
        for item in items {
            item.for_each_use(&mut |buffer, _| {
                _ = part.0.entry(buffer).or_insert_with(|| self.0.get(&buffer).cloned().unwrap_or_default())
            });
        }
        part
    }

    /// Goes from after an item to before it. A loop is taken to overwrite nothing.
    pub fn step_back(&mut self, item: &Item) {
        match item {
            Item::Task(task) => self.step_over(task),
            Item::Loop(repeat) => self.enter(repeat),
            Item::Barrier => {}
        }
    }

    pub fn step_over(&mut self, task: &Task) {
        for (buffer, footprint) in task.footprints() {
            if let Some(live) = self.0.get_mut(&buffer) {
                footprint.overwritten.ranges().for_each(|range| live.remove(range));
                // The table stays as small as what is live, however long the graph.
                if live.ranges().next().is_none() {
                    self.0.remove(&buffer);
                }
            }
        }
        for (buffer, footprint) in task.footprints() {
            footprint.exposed_reads().for_each(|bytes| self.0.entry(buffer).or_default().insert(bytes));
        }
        self.read(task.body.grid.iter().filter_map(|&extent| super::stored_read(extent, task.span())));
    }

    /// Goes from after a loop to before it. `through` goes from the end of its body to the start.
    pub fn step_through(&mut self, repeat: &mut Loop, through: impl FnOnce(&mut Vec<Item>, &mut Live)) {
        let skipped =
            if matches!(repeat.count, Count::Fixed(1..)) { Live::default() } else { self.restricted_to(&repeat.body) };
        self.enter(repeat);
        through(&mut repeat.body, self);
        self.join(&skipped);
        self.read(super::stored_read(repeat.count, repeat.span).into_iter());
    }

    /// Goes from after a loop to the end of any of its iterations.
    pub fn enter(&mut self, repeat: &Loop) {
        self.join(&Live::exposed_by(&repeat.body));
        self.read(repeat.control_reads());
    }

    fn read(&mut self, uses: impl Iterator<Item = (BufferId, Use)>) {
        uses.filter(|(_, found)| found.reads)
            .for_each(|(buffer, found)| self.0.entry(buffer).or_default().insert(found.bytes));
    }

    fn join(&mut self, other: &Live) {
        other.0.iter().for_each(|(buffer, bytes)| self.0.entry(*buffer).or_default().extend(bytes));
    }
}
