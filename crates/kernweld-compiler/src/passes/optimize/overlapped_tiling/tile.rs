//! The shapes that a GPU's tile may have, and what each costs. Each thread holds a block of each field in registers.

use std::collections::{BTreeMap, BTreeSet};

use super::Offer;
use super::chain::{Job, StencilStage};
use super::streaming::Streaming;
use crate::flow::Work;
use crate::ir::Type;
use crate::passes::cost::Rates;
use crate::target::{Limits, Machine, Target};

/// The most values that one thread holds of a plane. It needs about three registers for each.
const MAX_HELD: u32 = 32;
/// The same for all the planes of a sweep, which need one each.
const MAX_HELD_STREAMING: u32 = 96;
/// In statements, of what one thread does in the body of its loop.
const MAX_BLOCK_SIZE: usize = 3000;

/// The threads of a workgroup, and the elements of one thread.
type Shape = ([u32; 2], [u32; 2]);

const LINES: [Shape; 2] = [([256, 1], [4, 1]), ([256, 1], [1, 1])];
const PLANES: [Shape; 8] = [
    ([16, 16], [4, 4]),
    ([16, 16], [4, 2]),
    ([16, 16], [2, 2]),
    ([16, 16], [1, 1]),
    ([16, 32], [4, 1]),
    ([32, 8], [1, 8]),
    ([32, 8], [1, 4]),
    ([32, 16], [2, 2]),
];

#[derive(Clone, Copy)]
pub(super) struct Tile {
    pub threads: [u32; 2],
    pub block: [u32; 2],
    pub steps: u32,
    /// How far in from each side it goes stale.
    pub halo: [u32; 2],
    /// The planes that one workgroup stores.
    pub planes: u32,
    /// The most cells that a thread lends at once.
    pub batch: usize,
}

/// A position from the corner of a thread's block.
pub(super) type BlockOffset = [i32; 2];

/// One value of a field, as a stage sees it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Cell {
    pub slot: usize,
    pub channel: u32,
    pub z: i32,
    pub place: BlockOffset,
}

/// Those that fit the device.
pub(super) fn offers(job: &Job<'_>, steps: u32, limits: &Limits, target: &Target) -> Vec<Offer> {
    let (size, halo) = (job.chain.size, job.halo(steps));
    let Some(streaming) = Streaming::new(job, steps).filter(|_| halo[2].iter().all(|&halo| halo <= size[2])) else {
        return Vec::new();
    };
    let statements: usize = job.stages().map(|(stage, _)| stage.stencil.sketch.kernel.size()).sum();
    let (most_held, statements) = match size[2] {
        1 => (MAX_HELD / job.channels(), statements),
        _ => (MAX_HELD_STREAMING / streaming.channels(job), statements * steps as usize),
    };
    // A chain waits for memory, so it needs many workgroups resident. Graphics drivers give those less memory than CUDA.
    let batch = if target.machine == Machine::Wgpu && steps == 1 { 8 } else { usize::MAX };
    let offer = |&(threads, block): &Shape| {
        let [x, y] = [0, 1].map(|axis| halo[axis][0].max(halo[axis][1]));
        // Whole blocks along x keep the accesses wide.
        let mut tile = Tile { threads, block, steps, halo: [x.next_multiple_of(block[0]), y], planes: 1, batch };
        let held = block[0] * block[1];
        let fits = (0..2).all(|axis| {
            4 * tile.halo[axis] <= tile.size()[axis]
                && tile.halo[axis] <= size[axis]
                && threads[axis] <= limits.max_workgroup_size[axis]
        });
        (fits && held <= most_held && held as usize * statements <= MAX_BLOCK_SIZE).then_some(())?;
        (threads[0] * threads[1] <= limits.max_workgroup_threads
            && tile.workgroup_bytes(job) <= limits.max_workgroup_memory_bytes.into())
        .then_some(())?;
        tile.planes = tile.best_planes(job, &streaming, target);
        let work = tile.work(job, &streaming);
        Some(Offer { tile, work, seconds: Rates::of(target).seconds(work) })
    };
    if size[1] == 1 { &LINES[..] } else { &PLANES }.iter().filter_map(offer).collect()
}

impl std::fmt::Display for Tile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let ([width, height], [along, down]) = (self.size(), self.block);
        write!(f, "a tile of {width} x {height} in blocks of {along} x {down}")
    }
}

impl Tile {
    pub fn size(self) -> [u32; 2] {
        [0, 1].map(|axis| self.threads[axis] * self.block[axis])
    }

    /// What is stored of it.
    pub fn middle(self) -> [u32; 2] {
        [0, 1].map(|axis| self.size()[axis] - 2 * self.halo[axis])
    }

    pub fn groups(self, job: &Job<'_>) -> [u32; 3] {
        let [width, height] = self.middle();
        [0, 1, 2].map(|axis| job.chain.size[axis].div_ceil([width, height, self.planes][axis]))
    }

    pub fn places(self) -> impl Iterator<Item = BlockOffset> + Clone {
        let [width, height] = self.block.map(|extent| extent as i32);
        (0..height).flat_map(move |y| (0..width).map(move |x| [x, y]))
    }

    /// Whose block a cell is in, from this thread, and that thread's name for it.
    pub fn owner(self, cell: Cell) -> (BlockOffset, Cell) {
        let parts = |divide: fn(i32, i32) -> i32| [0, 1].map(|axis| divide(cell.place[axis], self.block[axis] as i32));
        (parts(i32::div_euclid), Cell { place: parts(i32::rem_euclid), ..cell })
    }

    /// The cells that a thread reads of its neighbours', and those that they read of its own.
    pub fn exchanges(self, stage: &StencilStage) -> [BTreeSet<Cell>; 2] {
        let read = stage.reads().flat_map(|(slot, channel, [x, y, z])| {
            self.places().map(move |place| Cell { slot, channel, z, place: [place[0] + x, place[1] + y] })
        });
        let borrowed: BTreeSet<Cell> = read.filter(|&cell| self.owner(cell).0 != [0, 0]).collect();
        let lent = borrowed.iter().map(|&cell| self.owner(cell).1).collect();
        [borrowed, lent]
    }

    /// A sweep is cut along z to fill the device. Each part has to run up first, and a last wave of workgroups that is
    /// nearly empty takes as long as a full one.
    fn best_planes(self, job: &Job<'_>, streaming: &Streaming, target: &Target) -> u32 {
        const MAX_PARTS: u32 = 32;
        // With their registers, a quarter of the usual threads are resident.
        let in_wave = u64::from(target.resident_threads / 4 / (self.threads[0] * self.threads[1])).max(1);
        let rounds = |&planes: &u32| {
            let groups: u64 = Tile { planes, ..self }.groups(job).map(u64::from).iter().product();
            groups.div_ceil(in_wave) * u64::from(streaming.rounds(planes))
        };
        (1..=MAX_PARTS).map(|parts| job.chain.size[2].div_ceil(parts)).min_by_key(rounds).unwrap_or(1)
    }

    /// Stages take turns with the same arrays.
    fn workgroup_bytes(self, job: &Job<'_>) -> u64 {
        let mut arrays = BTreeMap::<Type, usize>::new();
        for (stage, _) in job.stages() {
            let [_, lent] = self.exchanges(stage);
            let types: Vec<Type> = lent.iter().filter_map(|cell| Some(job.chain.layouts[cell.slot]?.ty)).collect();
            for ty in &types {
                let most = arrays.entry(*ty).or_default();
                *most = types.iter().filter(|&other| other == ty).count().min(self.batch).max(*most);
            }
        }
        arrays.iter().map(|(ty, &count)| count as u64 * ty.size() * u64::from(self.threads[0] * self.threads[1])).sum()
    }

    fn work(self, job: &Job<'_>, streaming: &Streaming) -> Work {
        // A multiprocessor has a quarter as many lanes for workgroup memory as for arithmetic, and the two overlap.
        const EXCHANGE: f64 = 3.0;
        const BARRIERS: f64 = 16.0;
        const ACCESS: f64 = 3.0;
        let threads = self.groups(job).into_iter().chain(self.threads).map(f64::from).product();
        let held = f64::from(self.block[0] * self.block[1]);
        let stage = |(stage, _): (&StencilStage, _)| {
            let exchanges = self.exchanges(stage).iter().map(BTreeSet::len).sum::<usize>() as f64;
            held * stage.stencil.operations + EXCHANGE * exchanges + BARRIERS * exchanges.min(1.0)
        };
        let moved = job.inputs().map(|(slot, _)| slot).chain(job.outputs.iter().map(|output| output.slot));
        let accesses = held * f64::from(moved.map(|slot| job.chain.channels(slot)).sum::<u32>());
        let mut operations = f64::from(self.steps) * job.stages().map(stage).sum::<f64>() + ACCESS * accesses;
        if job.chain.size[2] > 1 {
            // Each round moves what it holds up by a plane.
            operations =
                (operations + held * f64::from(streaming.channels(job))) * f64::from(streaming.rounds(self.planes));
        }
        Work { threads, operations, shuffles: 0.0, bytes: job.bytes() }
    }
}
