//! Runs a [chunk reader](crate::passes::optimize::stencils::Chunks) on what a tile has computed.
//!
//! A chunk's cells are in the registers of several threads. So the tile's middle goes through workgroup memory, and then
//! each thread of the workgroup runs the reader's thread for one chunk:
//!
//! ```text
//! staged[x % len][y][x / len] = u[y, x]        for each cell of the thread's block
//! barrier
//! partial[y, c] = staged[0][y][c] + ... + staged[len - 1][y][c]
//! ```

use std::collections::{BTreeMap, BTreeSet};

use super::tile::Tile;
use super::writer::{Moment, Plane};
use crate::ir::{Access, Binary, Builtin, Cursor, Emit, Fence, Memory, MemoryId, Op, StmtKind, Type, Value};
use crate::passes::optimize::stencils::{Chain, Chunks, Piece, Stage};

/// The banks of workgroup memory.
const BANKS: u32 = 32;

/// The components that a chunk reader takes from the tile.
pub(super) fn staged_by(stage: &Stage, piece: &Piece) -> BTreeSet<usize> {
    stage.taps(piece).map(|(component, _)| component).collect()
}

/// The arrays of a kernel, each by its type and its number among a reader's, with their cells.
fn arrays(tile: Tile, chain: &Chain) -> BTreeMap<(Type, usize), u32> {
    let mut arrays = BTreeMap::new();
    for (stage, piece, chunks) in chain.chunks() {
        for (number, component) in staged_by(stage, piece).into_iter().enumerate() {
            let cells = arrays.entry((chain.layout_of(component).cell, number)).or_default();
            *cells = (chunks.len * pitch(tile, chunks)).max(*cells);
        }
    }
    arrays
}

/// The workgroup memory that it takes.
pub(super) fn bytes(tile: Tile, chain: &Chain) -> u64 {
    arrays(tile, chain).into_iter().map(|((ty, _), cells)| (u64::from(cells) * ty.size()).next_multiple_of(16)).sum()
}

/// The cells from one cell of a chunk to the next. The padding spreads a row's stores over the banks.
fn pitch(tile: Tile, chunks: &Chunks) -> u32 {
    let [width, height] = tile.middle();
    (width / chunks.len * height).next_multiple_of(BANKS) + BANKS / chunks.len
}

pub(super) struct Stager {
    tile: Tile,
    arrays: BTreeMap<(Type, usize), MemoryId>,
}

impl Stager {
    pub fn new(cursor: &mut Cursor<'_>, tile: Tile, chain: &Chain) -> Stager {
        let mut array = |ty, len| cursor.kernel().memories.push(Memory::Workgroup { ty, len, zeroed: false });
        Stager { tile, arrays: arrays(tile, chain).into_iter().map(|(key, len)| (key, array(key.0, len))).collect() }
    }

    /// `planes` has each staged component, with its type. `other` emits each statement that is no load of one.
    pub fn read_chunks(
        &self,
        cursor: &mut Cursor<'_>,
        (stage, piece, chunks): (&Stage, &Piece, &Chunks),
        planes: &BTreeMap<usize, (Type, &Plane)>,
        at: Moment,
        other: impl Fn(&mut Cursor<'_>, StmtKind),
    ) {
        let array = |(number, (&component, &(ty, _))): (usize, (&usize, &(Type, &Plane)))| {
            (component, (self.arrays[&(ty, number)], ty))
        };
        let arrays: BTreeMap<usize, (MemoryId, Type)> = planes.iter().enumerate().map(array).collect();
        // An earlier reader, or this one in an earlier round, may still be loading.
        cursor.push(StmtKind::Barrier(Fence::Workgroup));
        for (component, &(_, plane)) in planes {
            self.stage(cursor, chunks, arrays[component], plane);
        }
        cursor.push(StmtKind::Barrier(Fence::Workgroup));

        let ([width, height], [across, down]) = (self.tile.middle(), self.tile.threads);
        let thread = cursor.local_index([across, down, 1]);
        for first in (0..width / chunks.len * height).step_by((across * down) as usize) {
            let chunk = cursor.binary_u32(Binary::Add, thread, first);
            let (exists, ids) = self.thread_of(cursor, (piece, chunks), chunk, at);
            let body = cursor.import(&piece.sketch.kernel, |kernel, binding| {
                kernel.binding_memory(stage.slots[binding as usize] as u32)
            });
            let mut accesses = piece.taps.iter().zip(&chunks.cells);
            let mut replace = |cursor: &mut Cursor<'_>, kind: StmtKind| {
                let staged = kind.access().and_then(|_| accesses.next());
                let staged = staged.and_then(|(tap, &cell)| stage.field_of(tap.as_ref()?).zip(cell));
                let (Some((component, cell)), &StmtKind::Let(result, Op::Load(access))) = (staged, &kind) else {
                    return other(cursor, kind);
                };
                let (memory, ty) = arrays[&component];
                let index = cursor.binary_u32(Binary::Add, chunk, cell * pitch(self.tile, chunks));
                let value = cursor.load(Access { memory, ty, index, guard: access.guard });
                cursor.define(result, value);
            };
            let (body, ()) = cursor.nested(|cursor| cursor.rewrite(body, &mut replace));
            cursor.when(exists, |cursor| cursor.with_global_id(body, ids));
        }
    }

    /// Stores the cells of a thread's block that are in the tile's chunks.
    fn stage(&self, cursor: &mut Cursor<'_>, chunks: &Chunks, (memory, ty): (MemoryId, Type), plane: &Plane) {
        let (Tile { block, halo, .. }, [width, height]) = (self.tile, self.tile.middle());
        for (place, &value) in plane {
            // A cell before the first chunk wraps around to past the last.
            let [x, y] = [(0, halo[0] + chunks.shift()), (1, halo[1])].map(|(axis, before)| {
                let local = cursor.builtin(Builtin::LocalId(axis as u8));
                let corner = cursor.binary_u32(Binary::Mul, local, block[axis]);
                cursor.binary_u32(Binary::Add, corner, (place[axis] as u32).wrapping_sub(before))
            });
            let guard = Some(cursor.all_within([(x, 0..width), (y, 0..height)]));
            let [column, cell] = [Binary::Div, Binary::Rem].map(|op| cursor.binary_u32(op, x, chunks.len));
            let [across, pitch] = [width / chunks.len, pitch(self.tile, chunks)].map(|count| cursor.u32(count));
            let chunk = cursor.multiply_add(y, across, column);
            let index = cursor.multiply_add(cell, pitch, chunk);
            let value = cursor.op(ty, Op::Bitcast(value));
            cursor.store(Access { memory, ty, index, guard }, value);
        }
    }

    /// Whether the array has the tile's chunk of this number, and the id of the reader's thread that takes it.
    fn thread_of(
        &self,
        cursor: &mut Cursor<'_>,
        (piece, chunks): (&Piece, &Chunks),
        chunk: Value,
        at: Moment,
    ) -> (Value, [Value; 3]) {
        let ([width, height], layout) = (self.tile.middle(), chunks.layout);
        let across = width / chunks.len;
        let [x, y] = [(0, Binary::Rem, across), (1, Binary::Div, height)].map(|(axis, op, count)| {
            let (group, count) = (cursor.builtin(Builtin::GroupId(axis)), cursor.u32(count));
            let within = cursor.binary_u32(op, chunk, across);
            cursor.multiply_add(group, count, within)
        });
        let (origin, extents) = (layout.origin, [chunks.in_row(), layout.extents[1], layout.extents[2]]);
        let coordinates = [(x, origin[0] / chunks.len), (y, origin[1]), (at.z, origin[2])]
            .map(|(position, origin)| cursor.binary_u32(Binary::Sub, position, origin));
        let ranges = (0..3).map(|axis| (coordinates[axis], 0..extents[axis]));
        let inside = cursor.all_within(ranges.chain([(chunk, 0..across * height)]));

        let [columns, rows, _] = piece.sketch.fixed_grid().unwrap_or([1; 3]);
        let number = cursor.number_in(coordinates, extents);
        let row = cursor.binary_u32(Binary::Div, number, columns);
        let ids = [(Binary::Rem, number, columns), (Binary::Rem, row, rows), (Binary::Div, row, rows)];
        (cursor.and(at.is_own_plane, inside), ids.map(|(op, number, extent)| cursor.binary_u32(op, number, extent)))
    }
}
