//! The shapes that a tile may have, and what each costs. Each thread holds a block of each component in registers.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Range, RangeInclusive};

use super::Offer;
use super::halo::Reads;
use super::job::Job;
use super::streaming::Streaming;
use crate::analysis::{ACCESS_OPERATIONS, Bounds, Interval};
use crate::flow::Work;
use crate::ir::Type;
use crate::passes::cost::Rates;
use crate::passes::optimize::stencils::{Chain, Piece, Stage};
use crate::target::{Limits, Machine, Target};

/// The most values that one thread holds of a plane. It needs about three registers for each.
const MAX_HELD: u32 = 40;
/// The same for all the planes of a tile that streams, which need one each.
const MAX_HELD_STREAMING: u32 = 96;
/// In statements, of what one thread does in the body of its loop.
const MAX_BLOCK_SIZE: usize = 3000;

/// The threads of a workgroup, and the elements of one thread.
type Shape = ([u32; 2], [u32; 2]);

const LINES: [Shape; 2] = [([256, 1], [4, 1]), ([256, 1], [1, 1])];
const PLANES: [Shape; 16] = [
    ([32, 8], [1, 1]),
    ([32, 16], [1, 1]),
    ([32, 8], [1, 2]),
    ([32, 16], [1, 2]),
    ([32, 8], [4, 2]),
    ([32, 8], [4, 4]),
    ([16, 16], [4, 4]),
    ([16, 16], [4, 2]),
    ([16, 16], [2, 2]),
    ([16, 16], [1, 1]),
    ([16, 32], [4, 1]),
    ([32, 8], [1, 8]),
    ([32, 8], [1, 4]),
    ([32, 16], [2, 2]),
    ([32, 8], [2, 2]),
    ([64, 4], [1, 8]),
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
    pub component: usize,
    pub z: i32,
    pub place: BlockOffset,
}

/// The tiles that fit the device, for each of some numbers of iterations.
pub(super) fn offers(job: &Job<'_>, steps: RangeInclusive<u32>, limits: &Limits, target: &Target) -> Vec<Offer> {
    let (chain, streams, reads) = (job.chain, job.streams(), [0, 1].map(|axis| Reads::new(job, axis)));
    if job.outputs.is_empty() || job.lengths().len() + usize::from(job.counter.is_some()) > limits.max_bindings as usize
    {
        return Vec::new();
    }
    // Only tiles at the edges run thin pieces, so their statements count for less.
    let statements =
        |piece: &Piece| piece.sketch.kernel.size() / if piece.region.meets(chain.interior) { 1 } else { 2 };
    let statements: usize = chain.pieces().map(|(_, piece)| statements(piece)).sum();
    let mut offers = Vec::new();
    for steps in steps {
        let streaming = streams.then(|| Streaming::new(job, steps));
        let (most_held, statements) = match &streaming {
            None => (MAX_HELD / job.held(), statements),
            Some(Some(streaming)) => (MAX_HELD_STREAMING / streaming.held(job), statements * steps as usize),
            Some(None) => break,
        };
        // A chain waits for memory, so it needs many workgroups resident. Graphics drivers give those less memory than CUDA.
        let batch = if target.machine == Machine::Wgpu && steps == 1 { 8 } else { usize::MAX };
        let offer = |&(threads, block): &Shape| {
            let held = block[0] * block[1];
            let fits = (0..2).all(|axis| threads[axis] <= limits.max_workgroup_size[axis])
                && threads[0] * threads[1] <= limits.max_workgroup_threads;
            (fits && held <= most_held && held as usize * statements <= MAX_BLOCK_SIZE).then_some(())?;
            // Whole blocks along x keep the accesses wide.
            let halo = [
                reads[0].halo(threads[0] * block[0], block[0], steps)?,
                reads[1].halo(threads[1] * block[1], 1, steps)?,
            ];
            let mut tile = Tile { threads, block, steps, halo, planes: 1, batch };
            (tile.workgroup_bytes(chain) <= limits.max_workgroup_memory_bytes.into()).then_some(())?;
            let streaming = streaming.as_ref().and_then(Option::as_ref);
            tile.planes = streaming.map_or(1, |streaming| tile.best_planes(job, streaming, target));
            let work = tile.work(job, streaming);
            Some(Offer { tile, work, seconds: Rates::of(target).seconds(work) })
        };
        let before = offers.len();
        offers.extend(if chain.size[1] == 1 { &LINES[..] } else { &PLANES }.iter().filter_map(offer));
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

    /// The positions that a tile in the interior may hold. It goes through all the planes.
    pub fn interior(chain: &Chain) -> Bounds {
        Bounds([chain.interior.0[0], chain.interior.0[1], Bounds::of_size(chain.size).0[2]])
    }

    /// The tiles along an axis that lie in the interior.
    pub fn interior_groups(self, chain: &Chain, axis: usize) -> Range<u32> {
        let (Interval { lo, hi }, halo) = (chain.interior.0[axis], self.halo[axis]);
        let (size, middle) = (self.size()[axis], self.middle()[axis]);
        (lo as u32 + halo).div_ceil(middle)..(hi as u32 + 1 + halo + middle).saturating_sub(size) / middle
    }

    /// About what share of the tiles hold some of a piece's region.
    fn share_touching(self, piece: &Piece, chain: &Chain) -> f64 {
        let size = [self.size()[0], self.size()[1], 1];
        let along = |bounds: &Bounds, axis: usize| {
            ((bounds.0[axis].count() as f64 + f64::from(size[axis] - 1)) / f64::from(chain.size[axis])).min(1.0)
        };
        let shares = piece.region.boxes().iter().map(|bounds| (0..3).map(|axis| along(bounds, axis)).product::<f64>());
        if Tile::is_thin(piece, chain) { shares.sum::<f64>().min(1.0) } else { 1.0 }
    }

    pub fn is_thin(piece: &Piece, chain: &Chain) -> bool {
        4 * piece.region.volume() < Bounds::of_size(chain.size).volume()
    }

    /// For a piece's threads in a box, the cells that a thread reads of its neighbours', and those that they read of its own.
    pub fn exchanges(self, stage: &Stage, piece: &Piece, threads: Bounds) -> [BTreeSet<Cell>; 2] {
        let offsets: BTreeSet<_> = stage.reads(piece, threads).filter(|(_, [x, y, _])| [*x, *y] != [0, 0]).collect();
        let read = offsets.into_iter().flat_map(|(component, [x, y, z])| {
            self.places().map(move |place| Cell { component, z, place: [place[0] + x, place[1] + y] })
        });
        let borrowed: BTreeSet<Cell> = read.filter(|&cell| self.owner(cell).0 != [0, 0]).collect();
        let lent = borrowed.iter().map(|&cell| self.owner(cell).1).collect();
        [borrowed, lent]
    }

    /// A tile that streams is cut along z to fill the device. Each part has to run up first, and a last wave of workgroups that is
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
    fn workgroup_bytes(self, chain: &Chain) -> u64 {
        let mut arrays = BTreeMap::<Type, usize>::new();
        for (stage, piece) in chain.pieces() {
            let [_, lent] = self.exchanges(stage, piece, Bounds::of_size(chain.size));
            let types: Vec<Type> = lent.iter().map(|cell| chain.layout_of(cell.component).cell).collect();
            for ty in &types {
                let most = arrays.entry(*ty).or_default();
                *most = types.iter().filter(|&other| other == ty).count().min(self.batch).max(*most);
            }
        }
        arrays.iter().map(|(ty, &count)| count as u64 * ty.size() * u64::from(self.threads[0] * self.threads[1])).sum()
    }

    fn work(self, job: &Job<'_>, streaming: Option<&Streaming>) -> Work {
        // A multiprocessor has a quarter as many lanes for workgroup memory as for arithmetic, and the two overlap.
        const EXCHANGE: f64 = 3.0;
        const BARRIERS: f64 = 16.0;
        const ACCESS: f64 = 3.0;
        // What each further element of a block adds to the traffic, if its accesses cannot be wide.
        const NARROW: f64 = 0.15;
        // The registers of a multiprocessor hold only one of the largest workgroups, and it idles at each barrier.
        const ALONE: f64 = 1.25;
        // What starting a thread costs. It counts where all the stages are thin, and most tiles have nothing to do.
        const LEAST: f64 = 100.0;
        let (chain, interior) = (job.chain, Tile::interior(job.chain));
        let threads = self.groups(job).into_iter().chain(self.threads).map(f64::from).product();
        let held = f64::from(self.block[0] * self.block[1]);
        let piece = |(stage, piece): (&Stage, &Piece)| {
            let threads = if piece.region.meets(interior) { interior } else { Bounds::of_size(chain.size) };
            let exchanges = self.exchanges(stage, piece, threads).iter().map(BTreeSet::len).sum::<usize>() as f64;
            let from_memory = (piece.taps.len() - stage.taps(piece).count()) as f64;
            let each = piece.operations + ACCESS_OPERATIONS * from_memory;
            (held * each + EXCHANGE * exchanges + BARRIERS * exchanges.min(1.0)) * self.share_touching(piece, chain)
        };
        let accesses = held * job.moved().map(|(_, share)| share).sum::<f64>();
        let mut operations = f64::from(self.steps) * chain.pieces().map(piece).sum::<f64>() + ACCESS * accesses;
        if let Some(streaming) = streaming {
            // Each round moves what it holds up by a plane.
            operations =
                (operations + held * f64::from(streaming.held(job))) * f64::from(streaming.rounds(self.planes));
        }
        let is_alone = streaming.is_none() && self.threads[0] * self.threads[1] > 256;
        operations *= if is_alone { ALONE } else { 1.0 };
        let is_idle = chain.pieces().all(|(_, piece)| Tile::is_thin(piece, chain));
        operations = if is_idle { operations.max(LEAST) } else { operations };
        let bytes = |(component, share): (usize, f64)| {
            let layout = chain.layout_of(component);
            let is_aligned = [layout.extents[0], layout.origin[0]].iter().all(|it| it.is_multiple_of(self.block[0]));
            let narrow = if is_aligned { 0.0 } else { NARROW * f64::from(self.block[0] - 1) };
            (1.0 + narrow) * share * Bounds::of_size(chain.size).volume() as f64 * layout.cell.size() as f64
        };
        Work { threads, operations, shuffles: 0.0, bytes: job.other_bytes() + job.moved().map(bytes).sum::<f64>() }
    }
}
