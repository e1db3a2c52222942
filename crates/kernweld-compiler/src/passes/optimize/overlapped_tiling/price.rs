//! What a tile costs.
//!
//! Three things bound it, and its time is a smooth maximum of them: the instructions that all threads issue, the bytes
//! that they move, and the latency of one workgroup times the waves of workgroups that the registers allow.
//!
//! The constants were fitted to 370 timings of 12 programs on an H200. They predict a tile's time to within about 15%.

use std::collections::BTreeSet;

use super::exchange::{self, Cell, borrowed_by, lent_for};
use super::job::Job;
use super::schedule::Schedule;
use super::staging::staged_by;
use super::tile::Tile;
use crate::analysis::{ACCESS_OPERATIONS, Bounds};
use crate::flow::Work;
use crate::passes::cost::Rates;
use crate::target::{Machine, Target};

// One multiprocessor has this many registers and threads.
const REGISTERS: f64 = 65536.0;
const THREADS: f64 = 2048.0;
/// The most registers that a thread can have.
const MAX_REGISTERS: f64 = 255.0;
/// A kernel that wants up to this many times the registers that it gets still spills little.
const SQUEEZE: f64 = 1.2;

// In instructions: a load or store of workgroup memory, a barrier, an access to a field that is wide and one that is
// not, the start of a thread, and the indices of one round of streaming.
const EXCHANGE: f64 = 2.0;
const BARRIER: f64 = 9.0;
const WIDE_ACCESS: f64 = 0.5;
const ACCESS: f64 = 5.0;
const START: f64 = 30.0;
const ROUND: f64 = 40.0;
/// What a tile at an edge adds, as a share of one in the interior. It is also the last to finish.
const EDGE: f64 = 1.5;
/// The share of the device's rate of operations at which instructions issue.
const ISSUE: f64 = 0.8;
/// A multiprocessor has a quarter as many lanes for workgroup memory as for arithmetic.
const EXCHANGE_ALONE: f64 = 4.0;
/// What workgroups of more than 256 threads add in two dimensions. Fewer of them hide each other's barriers.
const LARGE_GROUP: f64 = 0.12;

/// What each further element of a block adds to the traffic, if its accesses cannot be wide.
const NARROW: f64 = 0.2;
/// What narrow accesses add to a field that is updated in place. A cache is slow to change part of a sector.
const NARROW_IN_PLACE: f64 = 5.0;
/// The cells that are wasted at the ends of each row of a tile, in sectors that it shares with its neighbours. Tiles
/// that stream drift apart, so the cache makes up for less of that.
const ROW_ENDS: [f64; 2] = [5.0, 19.0];

// In seconds: a workgroup's wait for its first loads, an instruction of one thread, and the branch of an exact division.
const LOAD_LATENCY: f64 = 1.4e-6;
const INSTRUCTION_LATENCY: f64 = 2.1e-9;
const BRANCH_LATENCY: f64 = 3.2e-8;
/// The waves that it takes to fill the device and to drain it. The last tiles to finish are slow ones, at the edges.
const TAIL: f64 = 1.25;
/// The estimates for other launches take the greater of two times, and come out about this much too short.
const HOPEFULNESS: f64 = 0.9;
/// The norm that joins the three times.
const SMOOTHNESS: f64 = 2.7;

/// A tile, and what one of its threads does in one round.
pub(super) struct Estimate<'a> {
    tile: Tile,
    job: &'a Job,
    schedule: &'a Schedule<'a>,
    instructions: f64,
    /// How many of the instructions load or store workgroup memory.
    exchanged: f64,
    /// Its exact divisions and roots.
    branches: f64,
}

impl<'a> Estimate<'a> {
    pub fn of(tile: Tile, job: &'a Job, schedule: &'a Schedule<'a>) -> Estimate<'a> {
        let (chain, block) = (&job.chain, f64::from(tile.elements()));
        let (mut instructions, mut exchanged, mut branches, mut barriers) = (0.0, 0.0, 0.0, 0.0);
        let mut exchange = |borrowed: &BTreeSet<Cell>, share: f64| {
            let lent = lent_for(tile, borrowed).len();
            exchanged += share * (borrowed.len() + lent) as f64;
            barriers += share * (lent.div_ceil(tile.batch) * if tile.halves == 1 { 2 } else { 1 }) as f64;
        };
        exchange::plan(tile, schedule, chain, job.interior()).iter().for_each(|borrowed| exchange(borrowed, 1.0));
        for instance in &schedule.instances {
            for piece in &instance.stage.stencil.pieces {
                let share = tile.share_touching(piece, chain);
                if Tile::is_thin(piece, chain) {
                    exchange(&borrowed_by(tile, instance, piece, Bounds::of_size(chain.size)), share);
                }
                let mut from_memory = (piece.taps.len() - instance.stage.taps(piece).count()) as f64;
                if let Some(chunks) = &piece.chunks {
                    from_memory /= f64::from(chunks.len);
                    instructions += 2.0 * (BARRIER + EXCHANGE * block * staged_by(instance.stage, piece).len() as f64);
                }
                instructions += share * block * (piece.arithmetic.operations + ACCESS_OPERATIONS * from_memory);
                branches += share * block * piece.arithmetic.branches;
            }
        }
        instructions += EXCHANGE * exchanged + BARRIER * barriers;
        Estimate { tile, job, schedule, instructions, exchanged, branches }
    }

    /// The tile with its depth settled, and work that takes as long as it does. A tile that streams is cut along z to
    /// fill the device, but each part has to run up first.
    pub fn cheapest(&self, target: &Target) -> (Tile, Work) {
        const MAX_PARTS: u32 = 32;
        let parts = 1..=if self.schedule.streams { MAX_PARTS } else { 0 };
        let tiles = parts.map(|parts| Tile { planes: self.job.chain.size[2].div_ceil(parts), ..self.tile });
        let rounds = |&tile: &Tile| (self.waves(tile, target) + TAIL) * self.rounds(tile);
        let tile = tiles.min_by(|a, b| rounds(a).total_cmp(&rounds(b))).unwrap_or(self.tile);
        (tile, self.work(tile, target))
    }

    fn rounds(&self, tile: Tile) -> f64 {
        f64::from(if self.schedule.streams { self.schedule.rounds(tile.planes) } else { tile.steps })
    }

    fn waves(&self, tile: Tile, target: &Target) -> f64 {
        let groups: f64 = tile.groups(self.job).map(f64::from).iter().product();
        groups / (f64::from(target.resident_threads) / THREADS * f64::from(tile.resident)).max(1.0)
    }

    fn work(&self, tile: Tile, target: &Target) -> Work {
        let (job, streams, block) = (self.job, self.schedule.streams, f64::from(tile.elements()));
        let (mut accesses, mut bytes, mut traffic) = (0.0, job.other_bytes(), job.other_bytes());
        for (component, share) in job.moved() {
            let layout = job.chain.layout_of(component);
            let is_aligned = [layout.extents[0], layout.origin[0]].iter().all(|it| it.is_multiple_of(tile.block[0]));
            let is_wide = is_aligned && tile.block[0] == 4;
            accesses += block * share * if is_wide { WIDE_ACCESS } else { ACCESS };
            let moved = share * Bounds::of_size(job.chain.size).volume() as f64 * layout.cell.size() as f64;
            // A cell of 16 bytes takes an access of its own.
            let is_joined = is_aligned && layout.cell.size() < 16;
            let narrow = if is_joined { 0.0 } else { NARROW * f64::from(tile.block[0] - 1) };
            let is_in_place = !is_wide && tile.block[0] > 1 && job.is_in_place(component);
            let narrow = if is_in_place { NARROW_IN_PLACE } else { narrow };
            bytes += moved;
            traffic += moved * (1.0 + narrow + ROW_ENDS[usize::from(streams)] / f64::from(tile.middle()[0]));
        }
        let rounds = self.rounds(tile);
        let in_loop = match streams {
            // Each round moves what it holds up by a plane.
            true => rounds * (self.instructions + accesses + ROUND + block * f64::from(self.schedule.history())),
            false => rounds * self.instructions + accesses,
        };
        let at_edges = if job.has_edges { 1.0 - tile.interior_share(job) } else { 0.0 };
        let instructions = (START + in_loop) * (1.0 + EDGE * at_edges);

        let threads = tile.groups(job).into_iter().chain(tile.threads).map(f64::from).product();
        let (rates, work) = (Rates::of(target), Work { threads, operations: instructions, shuffles: 0.0, bytes });
        let operations = instructions.max(EXCHANGE_ALONE * rounds * self.exchanged);
        let (memory, issue) = rates.times(Work { operations, bytes: traffic, ..work });
        // Graphics drivers divide without a branch.
        let branches = if target.machine == Machine::Cuda { rounds * self.branches } else { 0.0 };
        let latency = LOAD_LATENCY + INSTRUCTION_LATENCY * instructions + BRANCH_LATENCY * branches;
        let times = [memory, issue / ISSUE, (self.waves(tile, target) + TAIL) * latency];
        let seconds = times.iter().map(|time| time.powf(SMOOTHNESS)).sum::<f64>().powf(1.0 / SMOOTHNESS);
        let is_large = !streams && tile.threads[0] * tile.threads[1] > 256;
        rates.taking(HOPEFULNESS * seconds * if is_large { 1.0 + LARGE_GROUP } else { 1.0 }, work)
    }
}

/// How many workgroups of a tile a multiprocessor holds, and whether the compiler has to save registers for that.
/// `None` if even one would spill.
pub(super) fn residency(tile: Tile, job: &Job, schedule: &Schedule<'_>) -> Option<(u32, bool)> {
    // This is within about 15% of what ptxas takes.
    let each = 0.5 * job.inputs().count() as f64 + f64::from(job.held()) + 1.35 * f64::from(schedule.history());
    let (wanted, threads) = (22.0 + f64::from(tile.elements()) * each, f64::from(tile.threads[0] * tile.threads[1]));
    let fit = REGISTERS / threads / wanted;
    (wanted <= MAX_REGISTERS && fit * SQUEEZE >= 1.0).then_some(())?;
    // With a single workgroup, a multiprocessor idles at each barrier.
    let is_squeezed = (2.0 / SQUEEZE..2.0 * SQUEEZE).contains(&fit);
    Some((if is_squeezed { 2 } else { fit.clamp(1.0, THREADS / threads) as u32 }, is_squeezed))
}
