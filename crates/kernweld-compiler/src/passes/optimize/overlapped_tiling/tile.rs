//! The shapes that a tile may have. Each thread holds a block of each component in registers.

use std::collections::BTreeSet;
use std::ops::{Range, RangeInclusive};

use super::halo::Reads;
use super::job::Job;
use super::price::{Estimate, residency};
use super::schedule::Schedule;
use super::{Offer, exchange, staging};
use crate::analysis::{Bounds, Interval};
use crate::ir::Type;
use crate::passes::cost::Rates;
use crate::passes::optimize::stencils::{Chain, Piece};
use crate::target::{Limits, Machine, Target};

/// The most statements that one thread may have in the body of its loop.
const MAX_BLOCK_SIZE: usize = 3000;

/// The threads of a workgroup, and the elements of one thread.
type Shape = ([u32; 2], [u32; 2]);

const LINES: [Shape; 2] = [([256, 1], [4, 1]), ([256, 1], [1, 1])];
const PLANES: [Shape; 10] = [
    ([16, 16], [4, 4]),
    ([16, 16], [4, 2]),
    ([16, 16], [2, 2]),
    ([16, 16], [1, 1]),
    ([16, 32], [4, 1]),
    ([32, 8], [1, 8]),
    ([32, 8], [1, 4]),
    ([32, 8], [1, 2]),
    ([32, 8], [2, 2]),
    ([64, 4], [1, 8]),
];
/// A thread that streams holds many planes, so a wide tile needs more threads.
const DEEP: [Shape; 2] = [([32, 16], [1, 2]), ([32, 16], [1, 1])];

#[derive(Clone, Copy)]
pub(super) struct Tile {
    pub threads: [u32; 2],
    pub block: [u32; 2],
    pub steps: u32,
    /// The cells on each side that it loads and does not store, since they go stale.
    pub halo: [u32; 2],
    /// The planes that one workgroup stores.
    pub planes: u32,
    /// The most cells that a thread lends at once.
    pub batch: usize,
    /// It is 2 if [exchanges](super::exchange) use the halves of an array in turn, and otherwise 1.
    pub halves: u32,
    /// How many of its workgroups a multiprocessor is likely to hold.
    pub resident: u32,
    /// Whether that many fit only if the device's compiler is told to save registers.
    pub is_squeezed: bool,
}

/// A position from the corner of a thread's block.
pub(super) type BlockOffset = [i32; 2];

/// The tiles that fit the device and are wanted, for each of some numbers of iterations.
pub(super) fn offers(
    job: &Job,
    steps: RangeInclusive<u32>,
    is_wanted: impl Fn(Tile) -> bool,
    limits: &Limits,
    target: &Target,
) -> Vec<Offer> {
    let (chain, reads) = (&job.chain, [0, 1].map(|axis| Reads::new(job, axis)));
    let longest_chunk = chain.chunks().map(|(.., chunks)| chunks.len).max();
    if job.outputs.is_empty() && longest_chunk.is_none()
        || job.lengths().len() + usize::from(job.counter.is_some()) > limits.max_bindings as usize
    {
        return Vec::new();
    }
    // Only tiles at the edges run thin pieces, so their statements count for less.
    let statements = |piece: &Piece| match &piece.chunks {
        Some(chunks) => piece.sketch.kernel.size() / chunks.len as usize,
        None => piece.sketch.kernel.size() / if piece.region.meets(chain.interior) { 1 } else { 2 },
    };
    let statements: usize = chain.pieces().map(|(_, piece)| statements(piece)).sum();
    let mut offers = Vec::new();
    for steps in steps {
        let Some(schedule) = Schedule::new(job, steps) else { break };
        let statements = statements * schedule.instances.len() / chain.stages.len();
        let offer = |&(threads, block): &Shape| {
            let held = block[0] * block[1];
            let fits = (0..2).all(|axis| threads[axis] <= limits.max_workgroup_size[axis])
                && threads[0] * threads[1] <= limits.max_workgroup_threads;
            (fits && held as usize * statements <= MAX_BLOCK_SIZE).then_some(())?;
            // Whole blocks along x keep the accesses wide, and the middle has to be whole chunks.
            let halo = [
                reads[0].halo(threads[0] * block[0], block[0].max(longest_chunk.unwrap_or(0) / 2), steps)?,
                reads[1].halo(threads[1] * block[1], 1, steps)?,
            ];
            let tile =
                Tile { threads, block, steps, halo, planes: 1, batch: 0, halves: 1, resident: 1, is_squeezed: false };
            is_wanted(tile).then_some(())?;
            let mut tile = tile.with_room(job, &schedule, limits, target)?;
            (tile.resident, tile.is_squeezed) = residency(tile, job, &schedule)?;
            let (tile, work) = Estimate::of(tile, job, &schedule).cheapest(target);
            Some(Offer { tile, work, seconds: Rates::of(target).seconds(work) })
        };
        let before = offers.len();
        let shapes = if chain.size[1] == 1 { &LINES[..] } else { &PLANES };
        offers.extend(shapes.iter().chain(DEEP.iter().filter(|_| schedule.streams)).filter_map(offer));
        if offers.len() == before {
            break;
        }
    }
    offers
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

    /// The elements in one thread's block.
    pub fn elements(self) -> u32 {
        self.block[0] * self.block[1]
    }

    /// The size of the part that it stores, which is all but the halo.
    pub fn middle(self) -> [u32; 2] {
        [0, 1].map(|axis| self.size()[axis] - 2 * self.halo[axis])
    }

    pub fn groups(self, job: &Job) -> [u32; 3] {
        let [width, height] = self.middle();
        [0, 1, 2].map(|axis| job.chain.size[axis].div_ceil([width, height, self.planes][axis]))
    }

    pub fn places(self) -> impl Iterator<Item = BlockOffset> + Clone {
        let [width, height] = self.block.map(|extent| extent as i32);
        (0..height).flat_map(move |y| (0..width).map(move |x| [x, y]))
    }

    /// Whose block a place is in, from this thread, and where it is in that block.
    pub fn owner(self, place: BlockOffset) -> (BlockOffset, BlockOffset) {
        let parts = |divide: fn(i32, i32) -> i32| [0, 1].map(|axis| divide(place[axis], self.block[axis] as i32));
        (parts(i32::div_euclid), parts(i32::rem_euclid))
    }

    /// The share of the tiles that run the kernel's version without edges.
    pub fn interior_share(self, job: &Job) -> f64 {
        let along =
            |axis: usize| self.interior_groups(&job.chain, axis).len() as f64 / f64::from(self.groups(job)[axis]);
        if job.has_edges { along(0) * along(1) } else { 0.0 }
    }

    /// The tiles along an axis that lie in the interior.
    pub fn interior_groups(self, chain: &Chain, axis: usize) -> Range<u32> {
        let (Interval { lo, hi }, halo) = (chain.interior.0[axis], self.halo[axis]);
        let (size, middle) = (self.size()[axis], self.middle()[axis]);
        (lo as u32 + halo).div_ceil(middle)..(hi as u32 + 1 + halo + middle).saturating_sub(size) / middle
    }

    /// About what share of the tiles hold some of a piece's region.
    pub fn share_touching(self, piece: &Piece, chain: &Chain) -> f64 {
        let size = [self.size()[0], self.size()[1], 1];
        let along = |bounds: &Bounds, axis: usize| {
            ((bounds.0[axis].count() as f64 + f64::from(size[axis] - 1)) / f64::from(chain.size[axis])).min(1.0)
        };
        let shares = piece.region.boxes().iter().map(|bounds| (0..3).map(|axis| along(bounds, axis)).product::<f64>());
        if Tile::is_thin(piece, chain) { shares.sum::<f64>().min(1.0) } else { 1.0 }
    }

    /// Whether a piece lies in so few columns of the grid that the tiles which hold it may as well count as edges.
    pub fn is_rare(piece: &Piece, chain: &Chain) -> bool {
        // At most about this share of the tiles, whichever their shape.
        const SHARE: f64 = 0.1;
        const TILE: f64 = 32.0;
        let along = |bounds: &Bounds, axis: usize| {
            ((bounds.0[axis].count() as f64 + TILE) / f64::from(chain.size[axis])).min(1.0)
        };
        let shares = piece.region.boxes().iter().map(|bounds| along(bounds, 0) * along(bounds, 1));
        Tile::is_thin(piece, chain) && shares.sum::<f64>() <= SHARE
    }

    /// Whether a piece covers so little of the grid that most tiles can skip it, as a boundary kernel does.
    pub fn is_thin(piece: &Piece, chain: &Chain) -> bool {
        4 * piece.region.volume() < Bounds::of_size(chain.size).volume()
    }

    /// Settles how it lends cells, within the device's workgroup memory.
    fn with_room(self, job: &Job, schedule: &Schedule<'_>, limits: &Limits, target: &Target) -> Option<Tile> {
        // Graphics drivers leave a multiprocessor less workgroup memory than CUDA does, and a chain waits for memory, so
        // it needs many workgroups resident.
        let wanted = match target.machine {
            Machine::Wgpu if self.steps == 1 => 8 << 10,
            Machine::Wgpu => 24 << 10,
            Machine::Cuda | Machine::Host => 48 << 10,
        };
        let types: BTreeSet<Type> = job.chain.layouts.iter().flatten().map(|layout| layout.cell).collect();
        let array = types.iter().map(|ty| ty.size()).sum::<u64>() * u64::from(self.threads[0] * self.threads[1]);
        let left = u64::from(limits.max_workgroup_memory_bytes).checked_sub(staging::bytes(self, &job.chain))?;
        let arrays = (left.min(wanted) / array) as usize;
        let grid = Bounds::of_size(job.chain.size);
        let exchanges = exchange::plan(Tile { batch: arrays / 2, ..self }, schedule, &job.chain, grid);
        let sizes: Vec<usize> = exchanges.iter().map(|borrowed| exchange::lent_for(self, borrowed).len()).collect();
        let is_once = self.steps == 1 && !schedule.streams && sizes.iter().filter(|&&size| size > 0).count() <= 1;
        let is_scarce = arrays < 2 || target.machine == Machine::Wgpu && !schedule.streams;
        let halves = if is_scarce || is_once || sizes.iter().any(|&size| size > arrays / 2) { 1 } else { 2 };
        (arrays > 0).then_some(Tile { batch: arrays / halves, halves: halves as u32, ..self })
    }
}
