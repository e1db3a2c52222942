//! Which bytes are certain to be stored to, so that what they held before does not matter.

use rustc_hash::FxHashMap;

use super::{Interval, RangeSet, Site, Sites, bytes_of};
use crate::ir::{Binary, Builtin, MemoryId, Op, Type, Value};

impl Sites {
    /// The bytes of a binding that every launch stores to.
    pub fn overwritten(&self, memory: MemoryId) -> RangeSet {
        if !self.domain.grid.iter().all(|extent| extent.is_some_and(|extent| extent > 0)) {
            return RangeSet::default();
        }
        self.covered(
            self.sites.iter().filter(|site| site.access.memory == memory && site.opaque_conditions == 0),
            false,
        )
    }

    /// Whether each read of a workgroup memory comes after a barrier that follows stores to all that it can reach.
    pub fn is_set_before_read(&self, memory: MemoryId, len: u32) -> bool {
        let sites = || self.sites.iter().filter(|site| site.access.memory == memory);
        let mut stored: Vec<Vec<&Site>> = vec![Vec::new(); self.segments.len()];
        sites()
            .filter(|site| site.opaque_conditions == self.segments[site.segment].opaque_conditions)
            .for_each(|site| stored[site.segment].push(site));
        let mut published: Vec<RangeSet> = Vec::new();
        for segment in &self.segments {
            let mut known = RangeSet::default();
            if let Some(earlier) = segment.after {
                known = self.covered(stored[earlier].iter().copied(), true);
                known.extend(&published[earlier]);
            }
            published.push(known);
        }
        sites().filter(|site| site.reads).all(|site| {
            published[site.segment]
                .covers(bytes_of(site.cells.intersect(Interval::new(0, i128::from(len) - 1)), site.access.ty))
        })
    }

    /// The bytes that these sites store to between them, in every workgroup if `per_group`.
    fn covered<'a>(&self, sites: impl Iterator<Item = &'a Site>, per_group: bool) -> RangeSet {
        // Stores that move alike, such as the lanes of a vector, may only be dense together.
        let mut patterns: FxHashMap<(Type, Vec<(i128, i128)>), RangeSet> = FxHashMap::default();
        for site in sites.filter(|site| site.writes && !site.reads) {
            let cells = site.evaluate(&site.index);
            if let Some(steps) = self.steps(site, per_group).filter(|_| cells.is_within(Interval::of(Type::U32))) {
                let mut add = |steps, start: i128| {
                    patterns.entry((site.access.ty, steps)).or_default().insert(start as u64..start as u64 + 1)
                };
                // The last thread may store only some of its cells, so the others must also be matched without it.
                if let [(stride @ 2.., count)] = steps[..] {
                    add(vec![(stride, count - 1)], cells.lo);
                    add(Vec::new(), cells.hi);
                }
                add(steps, cells.lo);
            }
        }
        let mut covered = RangeSet::default();
        for ((ty, steps), starts) in patterns {
            // Each step stretches the runs that are as long as its stride, and those may then meet. Starts of 0 and 32
            // under a step of (1, 32) become one run of 64, which a step of (64, n) stretches in turn.
            let runs = steps.iter().fold(starts, |runs, &(stride, count)| {
                let dense = runs.ranges().filter(|run| stride <= (run.end - run.start).into());
                dense.map(|run| run.start..run.end + (stride * (count - 1)) as u64).collect()
            });
            runs.ranges().for_each(|run| covered.insert(bytes_of(Interval::new(run.start, run.end - 1), ty)));
        }
        covered
    }

    /// The stride and the number of values of each id and counter in an index, finest first.
    fn steps(&self, site: &Site, per_group: bool) -> Option<Vec<(i128, i128)>> {
        let matters = |builtin| {
            self.id(builtin).is_some_and(|id| site.index.atoms().any(|atom| self.source(atom).0 == id))
                || self.id_range(site, builtin) != self.domain.range(builtin)
        };
        for axis in 0..3 {
            let [global, local, group] =
                [Builtin::GlobalId, Builtin::LocalId, Builtin::GroupId].map(|id| matters(id(axis)));
            // The global id is tied to the other two, so their ranges would not combine freely.
            if global && (local || group) || per_group && (global || group) {
                return None;
            }
        }
        if site.ranges.iter().any(|(_, range)| range.is_empty()) {
            return None;
        }
        let mut steps = Vec::new();
        for &(monomial, coefficient) in site.index.terms() {
            let atom = monomial.as_atom().filter(|&atom| self.varies_freely(site, atom))?;
            steps.push((i128::from(coefficient).abs(), site.range(atom).count()));
        }
        steps.retain(|&(_, count)| count > 1);
        steps.sort_unstable();
        Some(steps)
    }

    /// `(whole, Some(radix))` for a quotient or a remainder by a constant, and otherwise the atom itself.
    fn source(&self, atom: Value) -> (Value, Option<i128>) {
        match self.facts.op(atom) {
            Some(Op::Binary(Binary::Div | Binary::Rem, whole, by))
                if let (Type::U32, Some(radix @ 1..)) = (self.facts.ty(atom), self.facts.constant(by)) =>
            {
                (whole, Some(radix.into()))
            }
            _ => (atom, None),
        }
    }

    /// Whether an atom of an index takes each value in its range, whatever the other atoms are. An id or a counter does.
    /// So do the digits of one that runs through whole multiples of the radix: for `k` in `0..64`, `k / 32` and `k % 32`
    /// take all 2 x 32 pairs.
    fn varies_freely(&self, site: &Site, atom: Value) -> bool {
        let (whole, radix) = self.source(atom);
        if !site.counters.contains(&whole) && !self.ids.iter().any(|&(_, id)| id == whole) {
            return false;
        }
        let Some(radix) = radix else { return true };
        let Interval { lo, hi } = site.range(whole);
        let is_quotient = |digit| matches!(self.facts.op(digit), Some(Op::Binary(Binary::Div, ..)));
        let digits =
            if is_quotient(atom) { Interval::new(lo / radix, hi / radix) } else { Interval::new(0, radix - 1) };
        let is_independent = |other: Value| {
            let (source, other_radix) = self.source(other);
            other == atom || source != whole || other_radix == Some(radix) && is_quotient(other) != is_quotient(atom)
        };
        lo % radix == 0 && (hi + 1) % radix == 0 && site.range(atom) == digits && site.index.atoms().all(is_independent)
    }
}
