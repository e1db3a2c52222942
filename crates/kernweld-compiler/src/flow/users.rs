//! Finds what an item depends on, among those before it.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::Item;
use crate::analysis::Use;
use crate::graph::BufferId;

/// How many earlier users of a buffer are searched for a conflict before one is assumed. It keeps passes linear.
const SEARCH_DEPTH: usize = 32;

/// Everything that something touches.
#[derive(Clone, Default)]
pub struct Uses(pub BTreeMap<BufferId, Vec<Use>>);

impl Uses {
    pub fn of(item: &Item) -> Uses {
        let mut uses = Uses::default();
        match item {
            Item::Task(task) => task.uses().for_each(|(buffer, found)| uses.0.entry(buffer).or_default().push(found)),
            _ => item
                .for_each_use(&mut |buffer, found| uses.add(buffer, Use { owner: None, group_owner: None, ..found })),
        }
        uses
    }

    pub fn add(&mut self, buffer: BufferId, found: Use) {
        found.add_to(self.0.entry(buffer).or_default());
    }

    pub fn on(&self, buffer: BufferId) -> &[Use] {
        self.0.get(&buffer).map_or(&[], |uses| uses)
    }

    pub fn reads(&self, buffer: BufferId) -> bool {
        self.on(buffer).iter().any(|found| found.reads)
    }

    pub fn writes(&self, buffer: BufferId) -> bool {
        self.on(buffer).iter().any(|found| found.writes)
    }

    pub fn buffers(&self) -> impl Iterator<Item = BufferId> {
        self.0.keys().copied()
    }

    /// The buffers that the two touch between them.
    pub fn count_with(&self, other: &Uses) -> usize {
        let (fewer, more) = if self.0.len() < other.0.len() { (self, other) } else { (other, self) };
        more.0.len() + fewer.buffers().filter(|buffer| !more.0.contains_key(buffer)).count()
    }

    /// Each pair of one of its uses and one of `later`'s whose order matters.
    pub fn conflicts<'a>(&'a self, later: &'a Uses) -> impl Iterator<Item = (BufferId, &'a Use, &'a Use)> {
        let fewer = if self.0.len() < later.0.len() { self } else { later };
        let pairs = move |buffer| {
            self.on(buffer)
                .iter()
                .flat_map(move |first| later.on(buffer).iter().map(move |second| (buffer, first, second)))
        };
        fewer.buffers().flat_map(pairs).filter(|(_, first, second)| first.conflicts_with(second))
    }
}

/// The positions in a block that touch each buffer.
#[derive(Default)]
pub struct Users {
    /// By position.
    pub uses: Vec<Uses>,
    all: FxHashMap<BufferId, BTreeSet<usize>>,
    writers: FxHashMap<BufferId, BTreeSet<usize>>,
    barriers: BTreeSet<usize>,
}

impl Users {
    pub fn of(items: &[Item]) -> Users {
        let mut users = Users::default();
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
        for (buffer, uses) in uses.0 {
            uses.into_iter().for_each(|found| self.uses[position].add(buffer, found));
        }
    }

    /// Changes what a position touches.
    pub fn replace(&mut self, position: usize, uses: Uses) {
        for buffer in self.uses[position].buffers() {
            [&mut self.all, &mut self.writers]
                .into_iter()
                .filter_map(|index| index.get_mut(&buffer))
                .for_each(|users| _ = users.remove(&position));
        }
        self.index(position, &uses);
        self.uses[position] = uses;
    }

    fn index(&mut self, position: usize, uses: &Uses) {
        for buffer in uses.buffers() {
            self.all.entry(buffer).or_default().insert(position);
            if uses.writes(buffer) {
                self.writers.entry(buffer).or_default().insert(position);
            }
        }
    }

    /// Those that touch a buffer, from a position on.
    pub fn touching(&self, buffer: BufferId, from: usize) -> impl DoubleEndedIterator<Item = usize> {
        self.all.get(&buffer).into_iter().flat_map(move |users| users.range(from..).copied())
    }

    pub fn writing(&self, buffer: BufferId, from: usize) -> impl DoubleEndedIterator<Item = usize> {
        self.writers.get(&buffer).into_iter().flat_map(move |users| users.range(from..).copied())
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
            let mut latest_first = users.get(&buffer)?.iter().rev().enumerate();
            latest_first
                .find(|&(depth, &position)| depth >= SEARCH_DEPTH || conflicts(position))
                .map(|(_, &position)| position)
        };
        later.buffers().filter_map(on_buffer).chain(self.barriers.last().copied()).max()
    }
}
