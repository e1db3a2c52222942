//! The dependences between the stages of a band, as distances in rows.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use super::refusal::Refusal;
use super::rows::{MAX_HALO, RowFootprint, Rows};
use crate::analysis::{Footprint, Interval, RangeSet};
use crate::flow::Task;
use crate::graph::BufferId;

/// A launch, or one of its [pieces](super::fission).
#[derive(Clone)]
pub struct BandStage {
    pub task: Rc<Task>,
    pub rows: Arc<Rows>,
    /// The launch's position among those that were offered.
    pub launch: usize,
    /// Its iteration of a loop, counted from the first that the chain takes.
    pub iteration: u32,
}

impl BandStage {
    /// Whether it has many rows of many threads, as a boundary kernel does not.
    pub fn is_broad(&self) -> bool {
        self.rows.rows.len() > 1 && self.rows.width >= 16
    }
}

/// What one stage does to a buffer.
#[derive(Clone, Copy)]
pub struct Visit<'a> {
    pub stage: usize,
    pub footprint: &'a Footprint,
    pub bytes: u64,
    pub row_footprint: Option<&'a RowFootprint>,
}

/// Two stages whose order matters: a row of the later one meets these rows of the earlier one, counted from its own.
#[derive(Clone, Copy)]
pub struct Conflict {
    pub buffer: BufferId,
    pub earlier: usize,
    pub later: usize,
    pub rows: Interval,
}

/// Stages that keep to nearby rows of each buffer that their order matters for.
pub struct Chain<'a> {
    pub stages: &'a [BandStage],
    pub height: u32,
    pub layers: u32,
    pub visits: BTreeMap<BufferId, Vec<Visit<'a>>>,
    /// They are sorted by their later stages.
    pub conflicts: Vec<Conflict>,
}

impl<'a> Chain<'a> {
    /// There must be a stage.
    pub fn of(stages: &'a [BandStage]) -> Result<Chain<'a>, Refusal> {
        let mut visits = BTreeMap::<BufferId, Vec<Visit<'a>>>::new();
        for (stage, BandStage { task, rows, .. }) in stages.iter().enumerate() {
            for (slot, footprint) in task.body.footprints.iter().enumerate().filter(|(_, own)| !own.uses.is_empty()) {
                let (bytes, row_footprint) = (task.body.lengths[slot], rows.row_footprints[slot].as_ref());
                visits.entry(task.buffers[slot]).or_default().push(Visit { stage, footprint, bytes, row_footprint });
            }
        }
        // The rows wrap around where those of a field with periodic edges do.
        let period = |visit: &Visit<'_>| {
            visit.row_footprint.filter(|own| own.wraps).map(|own| own.layout.height * own.layout.scale)
        };
        let fields = visits.values().filter(|visits| visits.iter().any(|visit| visit.footprint.writes()));
        let ends = stages.iter().map(|stage| stage.rows.rows.end);
        let height = ends.chain(fields.flatten().filter_map(period)).max().unwrap_or(1);
        for visit in visits.values_mut().flatten().filter(|visit| period(visit).is_some_and(|rows| rows != height)) {
            visit.row_footprint = None;
        }

        let layers = stages[0].rows.layers;
        let (mut chain, mut conflicts) = (Chain { stages, height, layers, visits, conflicts: Vec::new() }, Vec::new());
        for (&buffer, visits) in &chain.visits {
            for (position, later) in visits.iter().enumerate() {
                for earlier in &visits[..position] {
                    let conflict = |rows| Conflict { buffer, earlier: earlier.stage, later: later.stage, rows };
                    conflicts.extend(chain.distances(buffer, earlier, later)?.map(conflict));
                }
            }
        }
        conflicts.sort_by_key(|conflict| conflict.later);
        chain.conflicts = conflicts;
        Ok(chain)
    }

    /// The rows of a [`Conflict`], if there is one.
    fn distances(&self, buffer: BufferId, earlier: &Visit<'_>, later: &Visit<'_>) -> Result<Option<Interval>, Refusal> {
        if !earlier.footprint.uses.iter().any(|a| later.footprint.uses.iter().any(|b| a.conflicts_with(b))) {
            return Ok(None);
        }
        let [first, second] = [earlier, later].map(|visit| &self.stages[visit.stage]);
        let (Some(theirs), Some(own)) = (earlier.row_footprint, later.row_footprint) else {
            // Two single rows keep their distance, whatever they touch. So a receiver may record at each iteration.
            let distance = i64::from(first.rows.rows.start) - i64::from(second.rows.rows.start);
            let is_near = [first, second].iter().all(|stage| stage.rows.rows.len() == 1) && distance.abs() <= MAX_HALO;
            let culprit = if earlier.row_footprint.is_none() { first } else { second };
            return match is_near && self.layers == 1 {
                true => Ok(Some(Interval::point(distance))),
                false => Err(Refusal::Far(culprit.task.name(), buffer)),
            };
        };
        if theirs.layout != own.layout {
            return Err(Refusal::Pitches(buffer));
        }
        let pairs = theirs.taps.iter().flat_map(|a| own.taps.iter().map(move |b| (a, b)));
        let meeting = pairs.filter(|(a, b)| (a.stores || b.stores) && !a.rows.intersect(b.rows).is_empty());
        Ok(meeting.map(|(a, b)| b.offsets - a.offsets).reduce(Interval::hull))
    }

    /// What the stages overwrite of a buffer, if they read nothing else of it.
    pub fn overwritten_before_read(&self, buffer: BufferId) -> Option<RangeSet> {
        self.visits[&buffer].iter().try_fold(RangeSet::default(), |mut stored, Visit { footprint, .. }| {
            footprint.uses.iter().all(|found| !found.reads || stored.covers(found.bytes.clone())).then_some(())?;
            stored.extend(&footprint.overwritten);
            Some(stored)
        })
    }

    /// The bytes of all its buffers.
    pub fn bytes(&self) -> u64 {
        self.visits.values().map(|visits| visits[0].bytes).sum()
    }
}
