//! Writes the kernel that takes a tile through several passes.
//!
//! Each thread holds a block of each field. In each pass it puts the cells that its neighbours read in workgroup memory,
//! in an array for each cell of the block, so that no two threads of a subgroup meet in one bank.

use std::collections::{BTreeMap, BTreeSet};

use super::stencil::{Field, Offset, Stencil, Tap, is_inside};
use crate::flow::{Sketch, Work};
use crate::ir::{
    Access, Binary, Builtin, Compare, Cursor, Emit, Fence, If, Kernel, Memory, MemoryId, Op, StmtKind, Value,
};
use crate::passes::simplify::simplify;
use crate::plan::{Count, ParamTable};

#[derive(Clone, Copy)]
pub(super) struct Tile {
    pub threads: [u32; 2],
    /// The elements of one thread.
    pub block: [u32; 2],
    pub steps: u32,
    /// How far in from each side the tile goes stale.
    rim: [u32; 2],
}

/// A field, and a position from the corner of a thread's block.
type Cell = (usize, Offset);

impl Tile {
    /// Unless too little of it would be left.
    pub fn new(stencil: &Stencil<'_>, threads: [u32; 2], block: [u32; 2], steps: u32) -> Option<Tile> {
        let radius =
            |axis: usize| stencil.reach().iter().map(|(_, offset)| offset[axis].unsigned_abs()).max().unwrap_or(0);
        // Whole blocks along x keep the accesses wide.
        let tile =
            Tile { threads, block, steps, rim: [(steps * radius(0)).next_multiple_of(block[0]), steps * radius(1)] };
        (0..2)
            .all(|axis| 4 * tile.rim[axis] <= tile.size()[axis] && tile.rim[axis] <= stencil.size[axis])
            .then_some(tile)
    }

    pub fn size(self) -> [u32; 2] {
        [0, 1].map(|axis| self.threads[axis] * self.block[axis])
    }

    /// What is stored of it.
    fn middle(self) -> [u32; 2] {
        [0, 1].map(|axis| self.size()[axis] - 2 * self.rim[axis])
    }

    fn groups(self, stencil: &Stencil<'_>) -> [u32; 2] {
        [0, 1].map(|axis| stencil.size[axis].div_ceil(self.middle()[axis]))
    }

    fn positions(self) -> impl Iterator<Item = Offset> + Clone {
        let [width, height] = self.block.map(|extent| extent as i32);
        (0..height).flat_map(move |y| (0..width).map(move |x| [x, y]))
    }

    /// Whose block a position is in, from this thread, and where in that block.
    fn owner(self, position: Offset) -> (Offset, Offset) {
        let parts = |divide: fn(i32, i32) -> i32| [0, 1].map(|axis| divide(position[axis], self.block[axis] as i32));
        (parts(i32::div_euclid), parts(i32::rem_euclid))
    }

    /// The cells that a thread reads of its neighbours', and those that they read of its own.
    fn exchanges(self, stencil: &Stencil<'_>) -> [BTreeSet<Cell>; 2] {
        let read = stencil
            .reach()
            .into_iter()
            .flat_map(|(field, offset)| self.positions().map(move |position| (field, moved(position, offset))));
        let borrowed: BTreeSet<Cell> = read.filter(|&(_, position)| self.owner(position).0 != [0, 0]).collect();
        let lent = borrowed.iter().map(|&(field, position)| (field, self.owner(position).1)).collect();
        [borrowed, lent]
    }

    pub fn workgroup_bytes(self, stencil: &Stencil<'_>) -> u64 {
        let [_, lent] = self.exchanges(stencil);
        lent.iter()
            .map(|&(field, _)| stencil.fields[field].ty.size() * u64::from(self.threads[0] * self.threads[1]))
            .sum()
    }

    pub fn work(self, stencil: &Stencil<'_>) -> Work {
        // A multiprocessor has a quarter as many lanes for workgroup memory as for arithmetic, and the two overlap.
        const EXCHANGE: f64 = 3.0;
        const BARRIERS: f64 = 16.0;
        const LOAD_AND_STORE: f64 = 6.0;
        let product = |pair: [u32; 2]| f64::from(pair[0]) * f64::from(pair[1]);
        let (threads, held) = (product(self.groups(stencil)) * product(self.threads), product(self.block));
        let exchanges = self.exchanges(stencil).iter().map(BTreeSet::len).sum::<usize>() as f64;
        let pass = held * stencil.operations + EXCHANGE * exchanges + BARRIERS;
        Work {
            threads,
            operations: f64::from(self.steps) * pass + LOAD_AND_STORE * held * stencil.fields.len() as f64,
            shuffles: 0.0,
            bytes: stencil.body.work.bytes,
        }
    }
}

fn moved(position: Offset, by: Offset) -> Offset {
    [position[0] + by[0], position[1] + by[1]]
}

pub(super) fn build(stencil: &Stencil<'_>, tile: Tile, params: &ParamTable) -> Sketch {
    let ([width, height], [across, down]) = (tile.threads, tile.groups(stencil));
    let mut kernel = Kernel::new(Some([width, height, 1]));
    let [borrowed, lent] = tile.exchanges(stencil);
    let mut array = |field: usize| {
        kernel.memories.push(Memory::Workgroup { ty: stencil.fields[field].ty, len: width * height, zeroed: false })
    };
    let arrays = lent.into_iter().map(|cell| (cell, array(cell.0))).collect();
    kernel.rebuild(|cursor, _| {
        cursor.span = stencil
            .body
            .footprints
            .iter()
            .flat_map(|footprint| &footprint.uses)
            .next()
            .map_or(cursor.span, |found| found.span);
        let [group, local] = [Builtin::GroupId, Builtin::LocalId].map(|id| [0, 1].map(|axis| cursor.builtin(id(axis))));
        let mut writer = Writer { stencil, tile, borrowed, arrays, group, local, wraps: true };
        let (otherwise, ()) = cursor.nested(|cursor| writer.tile(cursor));
        if !stencil.has_edges {
            return cursor.append(otherwise);
        }
        // In the interior, the simplifier drops each test of an edge.
        let starts = [0, 1].map(|axis| cursor.binary_u32(Binary::Mul, group[axis], tile.middle()[axis]));
        let first = [0, 1].map(|axis| {
            let start = cursor.binary_u32(Binary::Max, starts[axis], tile.rim[axis]);
            cursor.binary_u32(Binary::Sub, start, tile.rim[axis])
        });
        let last =
            [0, 1].map(|axis| cursor.binary_u32(Binary::Add, starts[axis], tile.size()[axis] - tile.rim[axis] - 1));
        let condition = is_inside(cursor, first, last, stencil.size);
        writer.wraps = false;
        let (then, ()) = cursor.nested(|cursor| writer.tile(cursor));
        cursor.push(StmtKind::If(If { condition, then, otherwise, merges: Vec::new() }));
    });
    let mut sketch =
        Sketch { kernel, grid: [across, down, 1].map(Count::Fixed), lengths: stencil.body.lengths.clone() };
    simplify(&mut sketch, params);
    sketch
}

struct Writer<'a> {
    stencil: &'a Stencil<'a>,
    tile: Tile,
    borrowed: BTreeSet<Cell>,
    arrays: BTreeMap<Cell, MemoryId>,
    group: [Value; 2],
    local: [Value; 2],
    /// Whether the tile may reach past an edge.
    wraps: bool,
}

impl Writer<'_> {
    /// The first position of the thread's block along an axis, plus the rim, in blocks of this many.
    fn corner(&self, cursor: &mut Cursor<'_>, axis: usize, unit: u32) -> Value {
        let [middle, block] = [self.tile.middle()[axis], self.tile.block[axis]].map(|extent| cursor.u32(extent / unit));
        let within = cursor.binary(Binary::Mul, self.local[axis], block);
        cursor.multiply_add(self.group[axis], middle, within)
    }

    /// How many elements along an axis never lie on both sides of an edge or of the rim.
    fn unit(&self, axis: usize) -> u32 {
        if axis == 0 && self.stencil.size[0].is_multiple_of(self.tile.block[0]) { self.tile.block[0] } else { 1 }
    }

    /// Where in the grid a position is.
    fn coordinates(&self, cursor: &mut Cursor<'_>, position: Offset) -> [Value; 2] {
        [0, 1].map(|axis| {
            let (unit, extent) = (self.unit(axis) as i32, self.stencil.size[axis] as i32);
            let (ahead, corner) = (position[axis] - self.tile.rim[axis] as i32, self.corner(cursor, axis, unit as u32));
            let mut whole = ahead.div_euclid(unit);
            whole = if self.wraps { whole.rem_euclid(extent / unit) } else { whole };
            let mut units = cursor.binary_u32(Binary::Add, corner, whole as u32);
            units = if self.wraps { cursor.binary_u32(Binary::Rem, units, (extent / unit) as u32) } else { units };
            let first = cursor.binary_u32(Binary::Mul, units, unit as u32);
            cursor.binary_u32(Binary::Add, first, ahead.rem_euclid(unit) as u32)
        })
    }

    fn in_buffer(&self, cursor: &mut Cursor<'_>, slot: u32, (field, position): Cell) -> Access {
        let (Field { ty, channel, channels, .. }, [x, y]) =
            (self.stencil.fields[field], self.coordinates(cursor, position));
        let [width, channels, channel] = [self.stencil.size[0], channels, channel].map(|number| cursor.u32(number));
        let element = cursor.multiply_add(y, width, x);
        let index = cursor.multiply_add(element, channels, channel);
        Access { memory: cursor.kernel().binding_memory(slot), ty, index, guard: None }
    }

    /// The array is taken to wrap around. What a thread at the tile's side gets from there is stale anyway.
    fn in_workgroup(&self, cursor: &mut Cursor<'_>, (field, position): Cell) -> Access {
        let (([x, y], own), [width, height]) = (self.tile.owner(position), self.tile.threads);
        let thread = cursor.local_index([width, height, 1]);
        let owner =
            cursor.binary_u32(Binary::Add, thread, (x + y * width as i32).rem_euclid((width * height) as i32) as u32);
        let index = cursor.binary_u32(Binary::Rem, owner, width * height);
        Access { memory: self.arrays[&(field, own)], ty: self.stencil.fields[field].ty, index, guard: None }
    }

    fn tile(&self, cursor: &mut Cursor<'_>) {
        let fields = &self.stencil.fields;
        let cells = self.tile.positions().flat_map(|position| (0..fields.len()).map(move |field| (field, position)));
        let mut hold = |cell: Cell| {
            let access = self.in_buffer(cursor, fields[cell.0].from, cell);
            let loaded = cursor.load(access);
            (cell, cursor.variable(loaded))
        };
        let held: BTreeMap<Cell, Access> = cells.clone().map(&mut hold).collect();
        let [zero, steps] = [0, self.tile.steps].map(|number| cursor.u32(number));
        cursor.count_from(zero, steps, 1, |cursor, _| self.pass(cursor, &held));
        for cell in cells {
            let (access, value) = (self.in_buffer(cursor, fields[cell.0].to, cell), cursor.load(held[&cell]));
            let guard = Some(self.is_stored(cursor, cell.1));
            cursor.store(Access { guard, ..access }, value);
        }
    }

    /// Whether a position is in the tile's middle, and in the grid without wrapping.
    fn is_stored(&self, cursor: &mut Cursor<'_>, position: Offset) -> Value {
        let mut all = cursor.bool(true);
        for axis in 0..2 {
            let (unit, Tile { block, rim, .. }) = (self.unit(axis), self.tile);
            let ahead = (position[axis] - rim[axis] as i32).div_euclid(unit as i32) as u32;
            let in_tile = cursor.binary_u32(Binary::Mul, self.local[axis], block[axis] / unit);
            let starts = [in_tile, self.corner(cursor, axis, unit)];
            for (start, end) in starts.into_iter().zip([self.tile.middle()[axis], self.stencil.size[axis]]) {
                // One before the start wraps around to past the end.
                let (at, end) = (cursor.binary_u32(Binary::Add, start, ahead), cursor.u32(end / unit));
                let inside = cursor.compare(Compare::Lt, at, end);
                all = cursor.binary(Binary::And, all, inside);
            }
        }
        all
    }

    fn pass(&self, cursor: &mut Cursor<'_>, held: &BTreeMap<Cell, Access>) {
        let mut old: BTreeMap<Cell, Value> =
            held.iter().map(|(&cell, &variable)| (cell, cursor.load(variable))).collect();
        for &cell in self.arrays.keys() {
            let access = self.in_workgroup(cursor, cell);
            cursor.store(access, old[&cell]);
        }
        cursor.push(StmtKind::Barrier(Fence::Workgroup));
        for &cell in &self.borrowed {
            let access = self.in_workgroup(cursor, cell);
            old.insert(cell, cursor.load(access));
        }
        cursor.push(StmtKind::Barrier(Fence::Workgroup));

        for position in self.tile.positions() {
            let (body, mut taps) =
                (cursor.import(&self.stencil.body.kernel, Kernel::binding_memory), self.stencil.taps.iter());
            let (body, ()) = cursor.nested(|cursor| {
                cursor.rewrite(
                    body,
                    &mut |cursor, kind| match (kind.access().and_then(|_| taps.next()?.as_ref()), kind) {
                        (Some(tap), StmtKind::Let(result, Op::Load(access))) => {
                            let value = self.tap(cursor, tap, position, access, &old);
                            cursor.define(result, value);
                        }
                        (Some(tap), StmtKind::Store(access, value)) => {
                            let variable = held[&(tap.field, position)];
                            let value = cursor.op(variable.ty, Op::Bitcast(value));
                            cursor.store(Access { guard: access.guard, ..variable }, value);
                        }
                        (_, kind) => cursor.push(kind),
                    },
                );
            });
            let ([x, y], z) = (self.coordinates(cursor, position), cursor.u32(0));
            cursor.with_global_id(body, [x, y, z]);
        }
    }

    /// What a load would give: the cell at whichever of its offsets has its index.
    fn tap(
        &self,
        cursor: &mut Cursor<'_>,
        tap: &Tap,
        position: Offset,
        load: Access,
        old: &BTreeMap<Cell, Value>,
    ) -> Value {
        let mut cells = tap.offsets.iter().map(|&offset| (tap.field, moved(position, offset)));
        let Some(first) = cells.next() else { return cursor.constant(load.ty, 0) };
        let value = cells.fold(old[&first], |otherwise, cell| {
            let index = self.in_buffer(cursor, self.stencil.fields[tap.field].from, cell).index;
            let is_meant = cursor.compare(Compare::Eq, load.index, index);
            cursor.select(is_meant, old[&cell], otherwise)
        });
        let value = cursor.op(load.ty, Op::Bitcast(value));
        cursor.zero_unless(load.guard, value)
    }
}
