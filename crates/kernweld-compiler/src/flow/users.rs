//! Finds what an item depends on, among those before it.

use std::collections::BTreeSet;

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::Item;
use crate::analysis::{Use, UseList};
use crate::graph::BufferId;

/// How many earlier users of a buffer are searched for a conflict before one is assumed. It keeps passes linear.
const SEARCH_DEPTH: usize = 32;

/// Everything that something touches.
#[derive(Clone, Default)]
pub struct Uses {
    /// In order, each with the position of its list.
    buffers: SmallVec<[(BufferId, u32); 2]>,
    lists: Vec<UseList>,
}

impl Uses {
    pub fn of(item: &Item) -> Uses {
        let mut uses = Uses::default();
        match item {
            Item::Task(task) => {
                uses.lists.reserve_exact(task.footprints().count());
                task.uses().for_each(|(buffer, found)| uses.list(buffer).push(found));
            }
            _ => item.for_each_use(&mut |buffer, found| {
                uses.add(buffer, Use::of(found.bytes, found.reads, found.writes, found.span))
            }),
        }
        uses
    }

    fn search(&self, buffer: BufferId) -> Result<usize, usize> {
        self.buffers.binary_search_by_key(&buffer, |(known, _)| *known)
    }

    fn list(&mut self, buffer: BufferId) -> &mut UseList {
        let position = self.search(buffer).unwrap_or_else(|position| {
            self.buffers.insert(position, (buffer, self.lists.len() as u32));
            self.lists.push(UseList::new());
            position
        });
        &mut self.lists[self.buffers[position].1 as usize]
    }

    pub fn add(&mut self, buffer: BufferId, found: Use) {
        found.add_to(self.list(buffer));
    }

    pub fn on(&self, buffer: BufferId) -> &[Use] {
        self.search(buffer).map_or(&[], |position| &self.lists[self.buffers[position].1 as usize])
    }

    /// How many buffers it touches.
    pub fn count(&self) -> usize {
        self.buffers.len()
    }

    pub fn reads(&self, buffer: BufferId) -> bool {
        self.on(buffer).iter().any(|found| found.reads)
    }

    pub fn writes(&self, buffer: BufferId) -> bool {
        self.on(buffer).iter().any(|found| found.writes)
    }

    pub fn buffers(&self) -> impl Iterator<Item = BufferId> {
        self.buffers.iter().map(|(buffer, _)| *buffer)
    }

    /// The buffers that the two touch between them.
    pub fn count_with(&self, other: &Uses) -> usize {
        let (fewer, more) = if self.count() < other.count() { (self, other) } else { (other, self) };
        more.count() + fewer.buffers().filter(|buffer| more.search(*buffer).is_err()).count()
    }

    /// Each pair of one of its uses and one of `later`'s whose order matters.
    pub fn conflicts<'a>(&'a self, later: &'a Uses) -> impl Iterator<Item = (BufferId, &'a Use, &'a Use)> {
        let fewer = if self.count() < later.count() { self } else { later };
        let pairs = move |buffer| {
            self.on(buffer)
                .iter()
                .flat_map(move |first| later.on(buffer).iter().map(move |second| (buffer, first, second)))
        };
        fewer.buffers().flat_map(pairs).filter(|(_, first, second)| first.conflicts_with(second))
    }
}

/// Some positions for each buffer, in order.
#[derive(Default)]
struct Index(FxHashMap<BufferId, SmallVec<[u32; 4]>>);

impl Index {
    fn insert(&mut self, buffer: BufferId, position: usize) {
        let positions = self.0.entry(buffer).or_default();
        if let Err(place) = positions.binary_search(&(position as u32)) {
            positions.insert(place, position as u32);
        }
    }

    fn remove(&mut self, buffer: BufferId, position: usize) {
        if let Some(positions) = self.0.get_mut(&buffer)
            && let Ok(place) = positions.binary_search(&(position as u32))
        {
            positions.remove(place);
        }
    }

    fn starting_at(&self, buffer: BufferId, first: usize) -> impl DoubleEndedIterator<Item = usize> {
        let positions = self.0.get(&buffer).map_or(&[][..], |positions| positions);
        let earlier = positions.partition_point(|&position| (position as usize) < first);
        positions[earlier..].iter().map(|&position| position as usize)
    }
}

/// The positions in a block that touch each buffer.
#[derive(Default)]
pub struct Users {
    /// The uses of each item, by its position.
    pub uses: Vec<Uses>,
    all: Index,
    writers: Index,
    barriers: BTreeSet<usize>,
}

impl Users {
    pub fn with_capacity(items: usize) -> Users {
        let [all, writers] = [(); 2].map(|()| Index(FxHashMap::with_capacity_and_hasher(items, FxBuildHasher)));
        Users { uses: Vec::with_capacity(items), all, writers, barriers: BTreeSet::new() }
    }

    pub fn of(items: &[Item]) -> Users {
        let mut users = Users::with_capacity(items.len());
        items.iter().for_each(|item| users.push(Uses::of(item), item.holds_barrier()));
        users
    }

    pub fn push(&mut self, uses: Uses, is_barrier: bool) {
        self.barriers.extend(is_barrier.then_some(self.uses.len()));
        self.index(self.uses.len(), &uses);
        self.uses.push(uses);
    }

    /// Adds to what a position touches.
    pub fn extend(&mut self, position: usize, uses: Uses) {
        self.index(position, &uses);
        for buffer in uses.buffers() {
            uses.on(buffer).iter().for_each(|found| self.uses[position].add(buffer, found.clone()));
        }
    }

    /// Changes what a position touches.
    pub fn replace(&mut self, position: usize, uses: Uses) {
        for buffer in self.uses[position].buffers() {
            self.all.remove(buffer, position);
            self.writers.remove(buffer, position);
        }
        self.index(position, &uses);
        self.uses[position] = uses;
    }

    fn index(&mut self, position: usize, uses: &Uses) {
        for buffer in uses.buffers() {
            self.all.insert(buffer, position);
            if uses.writes(buffer) {
                self.writers.insert(buffer, position);
            }
        }
    }

    /// Those that touch a buffer, from a position on.
    pub fn touching(&self, buffer: BufferId, from: usize) -> impl DoubleEndedIterator<Item = usize> {
        self.all.starting_at(buffer, from)
    }

    pub fn writing(&self, buffer: BufferId, from: usize) -> impl DoubleEndedIterator<Item = usize> {
        self.writers.starting_at(buffer, from)
    }

    pub fn has_barrier(&self, between: std::ops::Range<usize>) -> bool {
        self.barriers.range(between).next().is_some()
    }

    /// Whether nothing after a position has to stay after it.
    pub fn can_move_to_end(&self, position: usize) -> bool {
        let own = &self.uses[position];
        let is_free = |buffer| {
            if own.writes(buffer) {
                self.touching(buffer, position + 1).next()
            } else {
                self.writing(buffer, position + 1).next()
            }
            .is_none()
        };
        own.buffers().all(is_free) && !self.has_barrier(position..self.uses.len())
    }

    /// The last position that has to stay before something with these uses.
    pub fn last_dependency(&self, later: &Uses) -> Option<usize> {
        let on_buffer = |buffer: BufferId| {
            let users = if later.writes(buffer) { &self.all } else { &self.writers };
            let conflicts = |position: usize| {
                self.uses[position].on(buffer).iter().any(|a| later.on(buffer).iter().any(|b| a.conflicts_with(b)))
            };
            let mut latest_first = users.starting_at(buffer, 0).rev().enumerate();
            latest_first
                .find(|&(depth, position)| depth >= SEARCH_DEPTH || conflicts(position))
                .map(|(_, position)| position)
        };
        later.buffers().filter_map(on_buffer).chain(self.barriers.last().copied()).max()
    }
}
