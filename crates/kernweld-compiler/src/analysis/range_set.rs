//! Sets of bytes.

use std::ops::Range;

use smallvec::SmallVec;

/// Ranges in order, none of them empty and no two touching.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RangeSet(SmallVec<[Range<u64>; 1]>);

pub fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

impl RangeSet {
    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().cloned()
    }

    /// The positions of the ranges that overlap or touch `range`.
    fn near(&self, range: &Range<u64>) -> Range<usize> {
        self.0.partition_point(|own| own.end < range.start)..self.0.partition_point(|own| own.start <= range.end)
    }

    pub fn insert(&mut self, range: Range<u64>) {
        if !range.is_empty() {
            let near = self.near(&range);
            let joined =
                self.0[near.clone()].iter().fold(range, |all, own| all.start.min(own.start)..all.end.max(own.end));
            self.replace(near, [joined]);
        }
    }

    pub fn extend(&mut self, other: &RangeSet) {
        other.ranges().for_each(|range| self.insert(range));
    }

    pub fn remove(&mut self, range: Range<u64>) {
        if !range.is_empty() {
            let near = self.near(&range);
            if let Some((first, last)) = self.0[near.clone()].first().zip(self.0[near.clone()].last()) {
                self.replace(near, [first.start..range.start, range.end..last.end]);
            }
        }
    }

    /// Puts those of `new` that are not empty in the place of some ranges.
    fn replace<const N: usize>(&mut self, positions: Range<usize>, new: [Range<u64>; N]) {
        self.0.drain(positions.clone());
        new.into_iter().rev().filter(|range| !range.is_empty()).for_each(|range| self.0.insert(positions.start, range));
    }

    /// The smallest range that holds all of its bytes within `range`, if it has any there.
    pub fn hull_within(&self, range: &Range<u64>) -> Option<Range<u64>> {
        if range.is_empty() {
            return None;
        }
        let mut inside = self.0[self.near(range)].iter().filter(|own| overlap(own, range));
        let first = inside.next()?;
        Some(first.start.max(range.start)..inside.next_back().unwrap_or(first).end.min(range.end))
    }

    pub fn overlaps(&self, range: &Range<u64>) -> bool {
        self.hull_within(range).is_some()
    }

    pub fn covers(&self, range: Range<u64>) -> bool {
        range.is_empty() || self.0[self.near(&range)].iter().any(|own| own.start <= range.start && range.end <= own.end)
    }
}

impl FromIterator<Range<u64>> for RangeSet {
    fn from_iter<Ranges: IntoIterator<Item = Range<u64>>>(ranges: Ranges) -> RangeSet {
        let mut set = RangeSet::default();
        ranges.into_iter().for_each(|range| set.insert(range));
        set
    }
}
