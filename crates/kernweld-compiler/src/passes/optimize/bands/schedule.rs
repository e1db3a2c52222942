//! When each launch does which row, and what that costs.
//!
//! The rows are taken to wrap around, which does no harm where they do not. A band's workgroup takes *steps*, and in
//! each step each launch does one row: far enough behind the launches before it that their part is done.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::rows::{RowFootprint, RowLayout, Rows};
use crate::analysis::{Footprint, Interval};
use crate::flow::{Task, Work};
use crate::graph::BufferId;
use crate::ir::Type;
use crate::passes::cost::{self, CORE_CACHE_BYTES};
use crate::target::Target;

/// In a band's workgroup. The CPU shares out a row as it likes, so this matters only to the interpreter.
pub const THREADS: u32 = 64;
const CACHE_LINE: u64 = 64;
/// What starting a row of a launch costs, in operations of one thread.
const ROW_OPERATIONS: f64 = 2000.0;

/// One of the launches.
#[derive(Clone)]
pub struct BandStage<'a> {
    pub task: &'a Task,
    pub rows: Arc<Rows>,
}

/// What one stage does to a buffer.
#[derive(Clone, Copy)]
struct Visit<'a> {
    stage: usize,
    footprint: &'a Footprint,
    bytes: u64,
    row_footprint: Option<RowFootprint>,
}

/// Two stages whose order matters: a row of the later one meets these rows of the earlier one, counted from its own.
struct Conflict {
    buffer: BufferId,
    earlier: usize,
    later: usize,
    rows: Interval,
}

/// Stages that keep to nearby rows of each buffer that their order matters for.
pub struct Chain<'a> {
    pub stages: &'a [BandStage<'a>],
    pub height: u32,
    pub layers: u32,
    visits: BTreeMap<BufferId, Vec<Visit<'a>>>,
    /// In the order of their later stages.
    conflicts: Vec<Conflict>,
}

pub struct Schedule {
    pub bands: u32,
    /// For each stage.
    pub timings: Vec<Timing>,
    /// The steps before every stage has started.
    pub warm_up: u32,
    /// With none, the stages leave seams between the bands. With any, the bands overlap.
    pub windows: BTreeMap<BufferId, SlidingWindow>,
    /// The buffers that the last stage stores to a second buffer, since other bands still have to read them.
    pub doubled: Vec<BufferId>,
    pub streams: Vec<Stream>,
    /// Of the launch over the bands, and of the one over the seams.
    pub work: Vec<Work>,
}

#[derive(Clone, Copy)]
pub struct Timing {
    /// `row = band_start + step + lead`
    pub lead: i64,
    pub first_step: u32,
}

/// A plane of a buffer that the steps go through row by row.
#[derive(Clone, Copy)]
pub struct Stream {
    pub buffer: BufferId,
    pub bytes: u64,
    pub layout: RowLayout,
    pub plane: u32,
    /// As [`Timing::lead`], of the row that the next step is the first to touch.
    pub lead: i64,
}

/// The last few rows of a temporary. Row `y` is row `y % rows` of it.
#[derive(Clone, Copy)]
pub struct SlidingWindow {
    pub ty: Type,
    pub rows: u32,
    /// The cells in a row of the temporary, and in one of the window.
    pub pitch: u32,
    pub padded: u32,
}

impl<'a> Chain<'a> {
    pub fn of(stages: &'a [BandStage<'a>]) -> Option<Chain<'a>> {
        let height = stages.iter().map(|stage| stage.rows.rows.end).max()?;
        let layers = stages[0].rows.sketch.grid[2].fixed()?;
        let (mut visits, mut conflicts) = (BTreeMap::<BufferId, Vec<Visit<'a>>>::new(), Vec::new());
        for (stage, BandStage { task, rows }) in stages.iter().enumerate() {
            for (slot, footprint) in task.body.footprints.iter().enumerate().filter(|(_, own)| !own.uses.is_empty()) {
                let (buffer, bytes) = (task.buffers[slot], task.body.lengths[slot]);
                let row_footprint = rows.row_footprints[slot].filter(|own| !own.wraps || own.layout.height == height);
                let visits = visits.entry(buffer).or_default();
                for earlier in visits.iter().filter(|earlier| earlier.footprint.writes() || footprint.writes()) {
                    let (theirs, own) =
                        earlier.row_footprint.zip(row_footprint).filter(|(a, b)| a.layout == b.layout)?;
                    conflicts.push(Conflict {
                        buffer,
                        earlier: earlier.stage,
                        later: stage,
                        rows: own.rows - theirs.rows,
                    });
                }
                visits.push(Visit { stage, footprint, bytes, row_footprint });
            }
        }
        Some(Chain { stages, height, layers, visits, conflicts })
    }

    /// Each stage keeps further from the ends of its band than those before it, and a second launch fills the seams.
    /// No row is computed twice, so the stages may do anything to their buffers.
    pub fn split_tiling(&self, target: &Target) -> Option<Schedule> {
        (!self.conflicts.is_empty()).then_some(())?;
        let mut needs = vec![Interval::point(0); self.stages.len()];
        for &Conflict { earlier, later, rows, .. } in &self.conflicts {
            needs[later] = needs[later].hull(needs[earlier] + rows);
        }
        let timing = |need: &Interval| Timing { lead: -need.hi as i64, first_step: need.count() as u32 - 1 };
        let seam = needs.iter().copied().reduce(Interval::hull)?.count() as u32 - 1;
        self.schedule(needs.iter().map(timing).collect(), seam, (BTreeMap::new(), Vec::new()), target)
    }

    /// Temporaries become windows, and each band computes the rows of them that it needs from its neighbours.
    pub fn sliding_window(&self, is_live_after: impl Fn(BufferId) -> bool, target: &Target) -> Option<Schedule> {
        let has_window = |buffer: BufferId| !is_live_after(buffer) && self.fits_window(&self.visits[&buffer]);
        let crosses_rows =
            |buffer| self.conflicts.iter().any(|it| it.buffer == buffer && it.rows != Interval::point(0));
        let is_doubled =
            |&buffer: &BufferId| !has_window(buffer) && crosses_rows(buffer) && self.may_double(&self.visits[&buffer]);
        let doubled: Vec<BufferId> = self.visits.keys().copied().filter(is_doubled).collect();
        let mut needs = vec![Interval::point(0); self.stages.len()];
        for &Conflict { buffer, earlier, later, rows } in
            self.conflicts.iter().rev().filter(|it| !doubled.contains(&it.buffer))
        {
            (has_window(buffer) || rows == Interval::point(0)).then_some(())?;
            needs[earlier] = needs[earlier].hull(needs[later] + rows);
        }
        let extra = |stage: usize| needs[stage].count() as u32 - 1;
        let overlap = (0..needs.len()).map(extra).max()?;
        let timing = |stage: usize| Timing {
            lead: needs[stage].hi as i64 - i64::from(overlap),
            first_step: overlap - extra(stage),
        };
        let mut windows = BTreeMap::new();
        for (&buffer, visits) in &self.visits {
            if has_window(buffer) {
                let touched =
                    |visit: &Visit<'_>| Some(visit.row_footprint?.rows + Interval::point(needs[visit.stage].hi));
                let rows = visits.iter().filter_map(touched).reduce(Interval::hull)?.count() as u32;
                windows.insert(buffer, SlidingWindow::new(visits[0].row_footprint?, rows, self.height)?);
            } else if visits.iter().any(|visit| visit.footprint.writes()) && !doubled.contains(&buffer) {
                visits.iter().all(|visit| extra(visit.stage) == 0).then_some(())?;
            }
        }
        (!windows.is_empty()).then_some(())?;
        self.schedule((0..needs.len()).map(timing).collect(), overlap, (windows, doubled), target)
    }

    /// Whether only the last stage writes a buffer, and all of it, without reading its own stores.
    fn may_double(&self, visits: &[Visit<'_>]) -> bool {
        let [earlier @ .., Visit { stage, footprint, bytes, .. }] = visits else { return false };
        stage + 1 == self.stages.len()
            && footprint.overwritten.covers(0..*bytes)
            && !footprint.reads_back
            && earlier.iter().all(|visit| !visit.footprint.writes())
    }

    /// Whether the first stage to touch a buffer writes all that the others read, and no other writes.
    fn fits_window(&self, visits: &[Visit<'_>]) -> bool {
        let [Visit { footprint, row_footprint: Some(row_footprint), .. }, readers @ ..] = visits else {
            return false;
        };
        let is_served = |reader: &Visit<'_>| {
            let uses = &reader.footprint.uses;
            uses.iter().all(|found| !found.writes && footprint.overwritten.covers(found.bytes.clone()))
                && reader.row_footprint.is_some_and(|own| own.ty == row_footprint.ty)
        };
        footprint.uses.iter().all(|found| !found.reads)
            && row_footprint.ty.is_some()
            && row_footprint.rows.count() == 1
            && row_footprint.layout.planes == 1
            && row_footprint.layout.height <= self.height
            && !readers.is_empty()
            && readers.iter().all(is_served)
    }

    /// `edge` is the rows of a seam, or those by which bands overlap.
    fn schedule(
        &self,
        timings: Vec<Timing>,
        edge: u32,
        (windows, doubled): (BTreeMap<BufferId, SlidingWindow>, Vec<BufferId>),
        target: &Target,
    ) -> Option<Schedule> {
        // More bands than cores let a core that is held up do less, as long as their edges stay a small part.
        let (cores, most) = (cost::cores(target), self.height / edge.max(1));
        let bands =
            (cores * ((most / 16).saturating_mul(self.layers) / cores).clamp(1, 8)).div_ceil(self.layers).min(most);
        let window_bytes: u64 = windows.values().map(SlidingWindow::bytes).sum();
        (bands > 0 && window_bytes <= target.limits.max_workgroup_memory_bytes.into()).then_some(())?;

        let (mut streams, mut held, mut from_memory) = (Vec::new(), window_bytes, 0.0);
        for (&buffer, visits) in self.visits.iter().filter(|(buffer, _)| !windows.contains_key(buffer)) {
            let moved = |writes| visits.iter().map(|visit| visit.footprint.bytes_touched(writes)).fold(0.0, f64::max);
            // A store to a line that is not in the cache has to fetch it first.
            from_memory += moved(false) + moved(true) * if doubled.contains(&buffer) { 2.0 } else { 1.0 };
            let touched =
                |visit: &Visit<'_>| Some(visit.row_footprint?.rows + Interval::point(timings[visit.stage].lead));
            let Some(rows) = visits.iter().filter_map(touched).reduce(Interval::hull) else { continue };
            let layout = visits.iter().find_map(|visit| visit.row_footprint)?.layout;
            let stream = |plane| Stream { buffer, bytes: visits[0].bytes, layout, plane, lead: rows.hi as i64 + 1 };
            streams.extend((0..layout.planes).map(stream));
            held += layout.pitch * u64::from(layout.planes) * rows.count() as u64;
        }
        let as_written: f64 = self.stages.iter().map(|stage| stage.task.body.work.bytes).sum();
        let bytes = from_memory.min(as_written);
        let bytes = bytes + (as_written - bytes) * cost::share_missed(held);

        let of_stage = |BandStage { rows, .. }: &BandStage<'_>| {
            rows.rows.len() as f64 * f64::from(self.layers) * (f64::from(rows.width) * rows.operations + ROW_OPERATIONS)
        };
        let (threads, operations) =
            (f64::from(bands * THREADS) * f64::from(self.layers), self.stages.iter().map(of_stage).sum::<f64>());
        let part = |of_operations: f64, of_bytes: f64| Work {
            threads,
            operations: of_operations * operations / threads,
            shuffles: 0.0,
            bytes: of_bytes * bytes,
        };
        let edges = f64::from(bands * edge) / f64::from(self.height);
        let work = if windows.is_empty() {
            [part(1.0 - edges / 2.0, 1.0)].into_iter().chain((edge > 0).then(|| part(edges / 2.0, edges))).collect()
        } else {
            vec![part(1.0 + edges / 2.0, 1.0 + edges / 2.0)]
        };
        let warm_up = timings.iter().map(|timing| timing.first_step).max()?;
        Some(Schedule { bands, timings, warm_up, windows, doubled, streams, work })
    }

    /// Whether all of its buffers stay in the cores' caches anyway.
    pub fn is_cached(&self, target: &Target) -> bool {
        self.visits.values().map(|visits| visits[0].bytes).sum::<u64>()
            <= CORE_CACHE_BYTES * u64::from(cost::cores(target))
    }
}

impl Schedule {
    pub fn seconds(&self, target: &Target) -> f64 {
        self.work.iter().map(|&work| cost::on_host(cost::on_cores(work, THREADS), target)).sum()
    }
}

impl SlidingWindow {
    /// With room for any `rows` in a row, also where the last of `height` comes before the first.
    fn new(row_footprint: RowFootprint, rows: u32, height: u32) -> Option<SlidingWindow> {
        let rows = (rows.min(height)..=height).find(|&room| height.is_multiple_of(room) || height % room >= rows)?;
        // Rows that are a multiple of a page apart would compete for the same places in the cache.
        let (ty, lines) = (row_footprint.ty?, row_footprint.layout.pitch.div_ceil(CACHE_LINE) | 1);
        let [pitch, padded] = [row_footprint.layout.pitch, lines * CACHE_LINE].map(|bytes| (bytes / ty.size()) as u32);
        Some(SlidingWindow { ty, rows, pitch, padded })
    }

    fn bytes(&self) -> u64 {
        u64::from(self.rows) * u64::from(self.padded) * self.ty.size()
    }
}
