//! Halo exchange between the threads of a tile, through workgroup memory.
//!
//! A thread *lends* the cells at the edge of its block, and *borrows* its neighbours'. Each lent cell has a row of an
//! array to itself, so that no two threads of a subgroup meet in one bank. Two things keep barriers few:
//!
//! - One exchange serves all the following stages whose cells already exist. The three curls of an electric field need
//!   one between them.
//! - Each row has two halves, which exchanges use in turn. A thread that stores to one half has passed the barrier of
//!   the exchange in between, so all the others have finished loading from it.

use std::collections::{BTreeMap, BTreeSet};

use super::schedule::{Instance, PlaneId, Schedule};
use super::tile::{BlockOffset, Tile};
use crate::analysis::Bounds;
use crate::ir::{Access, Binary, Cursor, Emit, Fence, Memory, MemoryId, StmtKind, Type, Value};
use crate::passes::optimize::stencils::{Chain, Piece};

/// One value of a plane. Its place is counted from the corner of this thread's block, and may lie outside that.
pub(super) type Cell = (PlaneId, BlockOffset);

/// The cells that a piece's threads in a box read of their neighbours' blocks.
pub(super) fn borrowed_by(tile: Tile, instance: &Instance<'_>, piece: &Piece, threads: Bounds) -> BTreeSet<Cell> {
    // A chunk reader has its cells staged.
    let offsets: BTreeSet<_> = instance.stage.reads(piece, threads).filter(|_| piece.chunks.is_none()).collect();
    let read = offsets.into_iter().flat_map(|(component, [x, y, z])| {
        tile.places().map(move |place| (instance.sources[&(component, z)], [place[0] + x, place[1] + y]))
    });
    read.filter(|&(_, place)| tile.owner(place).0 != [0, 0]).collect()
}

/// The cells of its own that a thread has to lend, for all to borrow these.
pub(super) fn lent_for(tile: Tile, borrowed: &BTreeSet<Cell>) -> BTreeSet<Cell> {
    borrowed.iter().map(|&(plane, place)| (plane, tile.owner(place).1)).collect()
}

/// For each instance of a round, the cells that are borrowed just before it. Thin pieces have exchanges of their own,
/// which only the tiles that run them make.
pub(super) fn plan(tile: Tile, schedule: &Schedule<'_>, chain: &Chain, threads: Bounds) -> Vec<BTreeSet<Cell>> {
    let mut exchanges = vec![BTreeSet::new(); schedule.instances.len()];
    let mut latest: Option<usize> = None;
    for (number, instance) in schedule.instances.iter().enumerate() {
        let pieces = instance.stage.stencil.pieces.iter();
        let pieces = pieces.filter(|piece| piece.region.meets(threads) && !Tile::is_thin(piece, chain));
        let wanted: BTreeSet<Cell> = pieces.flat_map(|piece| borrowed_by(tile, instance, piece, threads)).collect();
        let can_join = |&at: &usize| {
            wanted.iter().all(|&(plane, _)| schedule.instances[at].comes_after(plane))
                && lent_for(tile, &(&wanted | &exchanges[at])).len() <= tile.batch
        };
        if !wanted.is_empty() {
            let at = *latest.insert(latest.filter(can_join).unwrap_or(number));
            exchanges[at].extend(wanted);
        }
    }
    exchanges
}

/// Writes the exchanges of one kernel.
pub(super) struct Exchanger {
    tile: Tile,
    /// Each type has one array, so that its rows are a constant apart.
    arrays: BTreeMap<Type, MemoryId>,
    /// A variable with the first index of the half whose turn it is.
    half: Access,
}

impl Exchanger {
    pub fn new(cursor: &mut Cursor<'_>, tile: Tile) -> Exchanger {
        let zero = cursor.u32(0);
        Exchanger { tile, arrays: BTreeMap::new(), half: cursor.variable(zero) }
    }

    /// Gives the value of each borrowed cell. `own` gives that of a cell in the thread's block.
    pub fn borrow(
        &mut self,
        cursor: &mut Cursor<'_>,
        borrowed: &BTreeSet<Cell>,
        own: impl Fn(Cell) -> Value,
    ) -> BTreeMap<Cell, Value> {
        let (tile, mut values) = (self.tile, BTreeMap::new());
        let [width, height] = tile.threads;
        let (thread, len) = (cursor.local_index([width, height, 1]), width * height);
        for batch in Vec::from_iter(lent_for(tile, borrowed)).chunks(tile.batch) {
            let half = cursor.load(self.half);
            let (mut rows, mut ends) = (BTreeMap::new(), BTreeMap::<Type, u32>::new());
            for &cell in batch {
                let ty = cursor.type_of(own(cell));
                let end = *ends.entry(ty).and_modify(|end| *end += tile.halves * len).or_insert(tile.halves * len);
                let start = cursor.binary_u32(Binary::Add, half, end - tile.halves * len);
                let row = Access { memory: self.array(cursor, ty, end), ty, index: start, guard: None };
                let index = cursor.binary(Binary::Add, start, thread);
                cursor.store(Access { index, ..row }, own(cell));
                rows.insert(cell, row);
            }
            cursor.push(StmtKind::Barrier(Fence::Workgroup));
            for &(plane, place) in borrowed {
                let ([x, y], theirs) = tile.owner(place);
                let Some(&row) = rows.get(&(plane, theirs)) else { continue };
                // The rows are taken to wrap around. What a thread at the tile's side gets from there is stale anyway.
                let ahead =
                    cursor.binary_u32(Binary::Add, thread, (x + y * width as i32).rem_euclid(len as i32) as u32);
                let owner = cursor.binary_u32(Binary::Rem, ahead, len);
                let index = cursor.binary(Binary::Add, row.index, owner);
                values.insert((plane, place), cursor.load(Access { index, ..row }));
            }
            if tile.halves == 1 {
                cursor.push(StmtKind::Barrier(Fence::Workgroup));
            } else {
                let len = cursor.u32(len);
                let other = cursor.binary(Binary::Sub, len, half);
                cursor.store(self.half, other);
            }
        }
        values
    }

    /// The array of a type, grown to at least so many cells.
    fn array(&mut self, cursor: &mut Cursor<'_>, ty: Type, cells: u32) -> MemoryId {
        let memories = &mut cursor.kernel().memories;
        let id =
            *self.arrays.entry(ty).or_insert_with(|| memories.push(Memory::Workgroup { ty, len: 0, zeroed: false }));
        if let Memory::Workgroup { len, .. } = &mut memories[id] {
            *len = cells.max(*len);
        }
        id
    }
}
