//! When each launch does which row, and what that costs.
//!
//! The rows are taken to wrap around, which does no harm where they do not. A band's workgroup takes *steps*, and in
//! each step each launch does one row: far enough behind the launches before it that their part is done.

use std::collections::BTreeMap;

use super::chain::{BandStage, Chain, Conflict, Visit};
use super::prefetch::Stream;
use super::storage::{Folding, SlidingWindow, Storage};
use crate::analysis::Interval;
use crate::flow::Work;
use crate::graph::BufferId;
use crate::passes::cost;
use crate::target::Target;

/// The threads in a band's workgroup. The CPU shares out a row as it likes, so this matters only to the interpreter.
pub const THREADS: u32 = 64;
/// What starting a row of a launch costs, in operations of one thread.
const ROW_OPERATIONS: f64 = 2000.0;

pub struct Schedule {
    pub bands: u32,
    /// The rows of each band but the last, which takes the rest.
    pub band_rows: u32,
    /// Whether the bands overlap. Otherwise the stages leave seams between them.
    pub overlaps: bool,
    /// Each stage has one.
    pub timings: Vec<Timing>,
    /// The steps before every stage has started.
    pub warm_up: u32,
    /// The temporaries of which only the last rows are kept.
    pub storage: BTreeMap<BufferId, Storage>,
    pub streams: Vec<Stream>,
    /// The work of the launch over the bands, and then that of the one over the seams, if there is one.
    pub work: Vec<Work>,
}

#[derive(Clone, Copy)]
pub struct Timing {
    /// `row = band_start + step + lead`
    pub lead: i64,
    pub first_step: u32,
}

impl Chain<'_> {
    /// Each stage keeps further from the ends of its band than those before it, and a second launch fills the seams.
    /// No row is computed twice, so the stages may do anything to their buffers.
    pub fn split_tiling(&self, is_live_after: impl Fn(BufferId) -> bool, target: &Target) -> Option<Schedule> {
        let mut needs = vec![Interval::point(0); self.stages.len()];
        for &Conflict { earlier, later, rows, .. } in &self.conflicts {
            needs[later] = needs[later].hull(needs[earlier] + rows);
        }
        let timing = |need: &Interval| Timing { lead: -need.hi as i64, first_step: need.count() as u32 - 1 };
        let seam = needs.iter().copied().reduce(Interval::hull)?.count() as u32 - 1;
        let mut schedule = self.cut(needs.iter().map(timing).collect(), seam, target)?;
        let folding = |(&buffer, visits): (&BufferId, &Vec<Visit<'_>>)| {
            let (first, touched) = (visits[0].row_footprint?, schedule.touched(visits)?);
            let is_alike = |visit: &Visit<'_>| {
                visit.row_footprint.is_some_and(|own| (own.layout, own.ty) == (first.layout, first.ty))
            };
            (!is_live_after(buffer) && visits.iter().all(is_alike)).then(|| self.overwritten_before_read(buffer))??;
            let folding = Folding::new(first.layout, first.ty?, touched, seam.max(1), schedule.band_rows, self.height)?;
            Some((buffer, Storage::Folded(folding)))
        };
        schedule.storage = self.visits.iter().filter_map(folding).collect();
        Some(self.priced(schedule, seam, target))
    }

    /// Temporaries become windows, and each band computes the rows of them that it needs from its neighbours.
    pub fn sliding_window(&self, is_live_after: impl Fn(BufferId) -> bool, target: &Target) -> Option<Schedule> {
        let has_window = |buffer: BufferId| !is_live_after(buffer) && self.fits_window(buffer);
        let windowed: Vec<BufferId> = self.visits.keys().copied().filter(|&buffer| has_window(buffer)).collect();
        (!windowed.is_empty()).then_some(())?;
        let mut needs = vec![Interval::point(0); self.stages.len()];
        for &Conflict { buffer, earlier, later, rows } in self.conflicts.iter().rev() {
            (windowed.contains(&buffer) || rows == Interval::point(0)).then_some(())?;
            needs[earlier] = needs[earlier].hull(needs[later] + rows);
        }
        let extra = |stage: usize| needs[stage].count() as u32 - 1;
        let overlap = (0..needs.len()).map(extra).max()?;
        let timing = |stage: usize| Timing {
            lead: needs[stage].hi as i64 - i64::from(overlap),
            first_step: overlap - extra(stage),
        };
        let mut schedule = self.cut((0..needs.len()).map(timing).collect(), overlap, target)?;
        let mut bytes = 0;
        for (&buffer, visits) in &self.visits {
            if windowed.contains(&buffer) {
                let rows = schedule.touched(visits)?.count() as u32;
                let window = SlidingWindow::new(visits[0].row_footprint?, rows, self.height)?;
                bytes += window.bytes();
                schedule.storage.insert(buffer, Storage::Window(window));
            } else if visits.iter().any(|visit| visit.footprint.writes()) {
                visits.iter().all(|visit| extra(visit.stage) == 0).then_some(())?;
            }
        }
        (bytes <= target.limits.max_workgroup_memory_bytes.into())
            .then(|| self.priced(Schedule { overlaps: true, ..schedule }, overlap, target))
    }

    /// Whether the first stage to touch a buffer writes all that the others read, and no other writes.
    fn fits_window(&self, buffer: BufferId) -> bool {
        let [Visit { row_footprint: Some(stored), .. }, readers @ ..] = &self.visits[&buffer][..] else { return false };
        let is_served = |reader: &Visit<'_>| {
            !reader.footprint.writes()
                && reader.row_footprint.is_some_and(|own| (own.layout, own.ty) == (stored.layout, stored.ty))
        };
        stored.ty.is_some()
            && (stored.layout.planes, stored.layout.scale) == (1, 1)
            && stored.layout.height <= self.height
            && !readers.is_empty()
            && readers.iter().all(is_served)
            && self.overwritten_before_read(buffer).is_some()
    }

    /// Cuts the rows into bands. `edge` is the rows of a seam, or those by which bands overlap.
    fn cut(&self, timings: Vec<Timing>, edge: u32, target: &Target) -> Option<Schedule> {
        // More bands than cores let a core that is held up do less, as long as their edges stay a small part.
        let (cores, most) = (cost::cores(target), Some(self.height / edge.max(1)).filter(|&most| most > 0)?);
        let workgroups = cores * ((most / 24).saturating_mul(self.layers) / cores).clamp(1, 8);
        // One workgroup too many would take a turn of its own, while the other cores wait.
        let wanted = (workgroups / self.layers).clamp(1, most);
        // A band has whole rows of each buffer, and the last has room for an edge too.
        let visits = self.visits.values().flatten();
        let scale = visits.filter_map(|visit| Some(visit.row_footprint?.layout.scale)).max().unwrap_or(1);
        let band_rows = self.height.div_ceil(wanted).next_multiple_of(scale);
        Some(Schedule {
            bands: (self.height - edge.max(1)) / band_rows + 1,
            band_rows,
            overlaps: false,
            warm_up: timings.iter().map(|timing| timing.first_step).max()?,
            timings,
            storage: BTreeMap::new(),
            streams: Vec::new(),
            work: Vec::new(),
        })
    }

    /// Fills in a schedule's streams and its work.
    fn priced(&self, mut schedule: Schedule, edge: u32, target: &Target) -> Schedule {
        let (mut held, mut from_memory) = (0, 0.0);
        for (&buffer, visits) in &self.visits {
            let moved = |writes| visits.iter().map(|visit| visit.footprint.bytes_touched(writes)).fold(0.0, f64::max);
            let bytes = moved(false) + moved(true);
            let storage = schedule.storage.get(&buffer);
            from_memory += match storage {
                Some(Storage::Window(_)) => 0.0,
                Some(Storage::Folded(folding)) => folding.share_used() * bytes,
                None => bytes,
            };
            let (Some(rows), Some(found)) = (schedule.touched(visits), visits.iter().find_map(|it| it.row_footprint))
            else {
                continue;
            };
            let layout = found.layout;
            held += layout.pitch * u64::from(layout.planes) * (rows.count() as u64).div_ceil(layout.scale.into());
            if storage.is_none() && visits.iter().any(|visit| self.stages[visit.stage].is_broad()) {
                let stream = |plane| Stream { buffer, layout, plane, lead: rows.hi as i64 + i64::from(layout.scale) };
                schedule.streams.extend((0..layout.planes).map(stream));
            }
        }
        let as_written: f64 = self.stages.iter().map(|stage| stage.task.body.work.bytes).sum();
        let bytes = from_memory.min(as_written);
        let bytes = bytes + (as_written - bytes) * cost::share_missed(held, target);

        let of_stage = |BandStage { rows, .. }: &BandStage| {
            rows.duty(self.height) * f64::from(rows.lines) * (f64::from(rows.width) * rows.operations + ROW_OPERATIONS)
        };
        let threads = f64::from(schedule.bands * THREADS) * f64::from(self.layers);
        let operations =
            f64::from(self.height) * f64::from(self.layers) * self.stages.iter().map(of_stage).sum::<f64>();
        let part = |of_operations: f64, of_bytes: f64| Work {
            threads,
            operations: of_operations * operations / threads,
            shuffles: 0.0,
            bytes: of_bytes * bytes,
        };
        let edges = f64::from(schedule.bands * edge) / f64::from(self.height);
        schedule.work = if schedule.overlaps {
            vec![part(1.0 + edges / 2.0, 1.0 + edges / 2.0)]
        } else {
            [part(1.0 - edges / 2.0, 1.0)].into_iter().chain((edge > 0).then(|| part(edges / 2.0, edges))).collect()
        };
        schedule
    }
}

impl Schedule {
    pub fn seconds(&self, target: &Target) -> f64 {
        self.work.iter().map(|&work| cost::on_host(cost::on_cores(work, THREADS), target)).sum()
    }

    /// The rows of a buffer that a step may touch, counted from its front.
    fn touched(&self, visits: &[Visit<'_>]) -> Option<Interval> {
        let rows =
            |visit: &Visit<'_>| Some(visit.row_footprint?.rows + Interval::point(self.timings[visit.stage].lead));
        visits.iter().filter_map(rows).reduce(Interval::hull)
    }
}
