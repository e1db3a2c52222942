//! Chooses, among the cells that a load may read, the one that it does read at a position.
//!
//! The choice is made one axis at a time, so that neighbouring taps and rows share their selects. For a clamp of
//! `(x - 1, y - 1)`:
//!
//! ```text
//! row(dy) = x == 0 ? cell(0, dy) : cell(-1, dy)
//! value   = y == 0 ? row(0) : row(-1)
//! ```
//!
//! Where data takes part in the choice, as in an upwind scheme, the index is compared with that of each cell instead.

use std::collections::BTreeSet;

use super::positions::Positions;
use crate::analysis::Interval;
use crate::ir::{Compare, Cursor, Emit, Value};
use crate::passes::optimize::stencils::Source;

pub(super) enum EdgeRule<'a> {
    Always(&'a Source),
    ByIndex(Vec<&'a Source>),
    Mostly { usual: Box<EdgeRule<'a>>, axis: usize, exceptions: Vec<(Interval, EdgeRule<'a>)> },
}

impl<'a> EdgeRule<'a> {
    /// `None` if there are no sources.
    pub fn of(sources: &[&'a Source]) -> Option<EdgeRule<'a>> {
        let competes = |a: &&Source| sources.iter().any(|b| !a.is_same_cell(b) && a.threads.meets(b.threads));
        if sources.iter().any(competes) {
            Some(EdgeRule::ByIndex(sources.to_vec()))
        } else {
            EdgeRule::within(sources, 3)
        }
    }

    /// The rule for sources whose threads differ along only the first `axes`.
    fn within(sources: &[&'a Source], axes: usize) -> Option<EdgeRule<'a>> {
        let first = sources.first()?;
        let Some(axis) = axes.checked_sub(1).filter(|_| sources.iter().any(|source| !source.is_same_cell(first)))
        else {
            return Some(EdgeRule::Always(first));
        };
        let cuts: BTreeSet<i128> =
            sources.iter().flat_map(|it| [it.threads.0[axis].lo, it.threads.0[axis].hi + 1]).collect();
        let segment = |(&start, &end): (&i128, &i128)| {
            let range = Interval::new(start, end - 1);
            let there: Vec<&Source> =
                sources.iter().copied().filter(|it| range.is_within(it.threads.0[axis])).collect();
            Some((range, EdgeRule::within(&there, axis)?))
        };
        let mut exceptions: Vec<_> = cuts.iter().zip(cuts.iter().skip(1)).filter_map(segment).collect();
        let longest = (0..exceptions.len()).max_by_key(|&at| exceptions[at].0.count())?;
        let (_, usual) = exceptions.remove(longest);
        exceptions.retain(|(_, rule)| !rule.is_same(&usual));
        Some(if exceptions.is_empty() { usual } else { EdgeRule::Mostly { usual: Box::new(usual), axis, exceptions } })
    }

    fn is_same(&self, other: &EdgeRule<'_>) -> bool {
        match (self, other) {
            (EdgeRule::Always(a), EdgeRule::Always(b)) => a.is_same_cell(b),
            (
                EdgeRule::Mostly { usual, axis, exceptions },
                EdgeRule::Mostly { usual: theirs, axis: along, exceptions: others },
            ) => {
                (axis, exceptions.len()) == (along, others.len())
                    && usual.is_same(theirs)
                    && exceptions.iter().zip(others).all(|(a, b)| a.0 == b.0 && a.1.is_same(&b.1))
            }
            _ => false,
        }
    }

    /// What `load` gives for the source that applies. `distance` emits the [`Source::distance`] of the actual index.
    pub fn emit(
        &self,
        cursor: &mut Cursor<'_>,
        position: [Value; 3],
        distance: &dyn Fn(&mut Cursor<'_>) -> Value,
        load: &dyn Fn(&mut Cursor<'_>, &Source) -> Value,
    ) -> Value {
        match self {
            EdgeRule::Always(source) => load(cursor, source),
            EdgeRule::ByIndex(sources) => sources[1..].iter().fold(load(cursor, sources[0]), |otherwise, source| {
                let (cells, value) = (cursor.u32(source.distance), load(cursor, source));
                // The cell before `(x, y)` in memory is `(x - 1, y)`, but at `x = 0` it is the last of the row before.
                let is_ambiguous =
                    sources.iter().any(|other| other.distance == source.distance && !other.is_same_cell(source));
                let is_there = is_ambiguous.then(|| Positions::is_in(cursor, position, &[source.threads]));
                let actual = distance(cursor);
                let is_at_distance = cursor.compare(Compare::Eq, actual, cells);
                let applies = cursor.and(is_there, is_at_distance);
                cursor.select(applies, value, otherwise)
            }),
            EdgeRule::Mostly { usual, axis, exceptions } => {
                exceptions.iter().fold(usual.emit(cursor, position, distance, load), |otherwise, (range, rule)| {
                    let (start, value) = (cursor.u32(range.lo as u32), rule.emit(cursor, position, distance, load));
                    let applies = match range.count() {
                        1 => cursor.compare(Compare::Eq, position[*axis], start),
                        _ => cursor.all_within([(position[*axis], range.lo as u32..range.hi as u32 + 1)]),
                    };
                    cursor.select(applies, value, otherwise)
                })
            }
        }
    }
}
