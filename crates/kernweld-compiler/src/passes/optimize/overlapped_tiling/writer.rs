//! Writes what a GPU's thread does with its block of one plane: loads it, takes it through a stage, and stores it.
//!
//! Before a stage, a thread puts the cells that its neighbours read in workgroup memory. Each has an array of its own,
//! so that no two threads of a subgroup meet in one bank.

use std::collections::BTreeMap;
use std::ops::Range;

use super::chain::{Job, Need, Output, StencilStage};
use super::stencil::{Layout, Offset, Rule};
use super::tile::{BlockOffset, Cell, Tile};
use crate::ir::{
    Access, Binary, Builtin, Compare, Cursor, Emit, Fence, Memory, MemoryId, Op, StmtKind, Type, Unary, Value,
};

/// A thread's block of one field, by channel and place.
pub(super) type Plane = BTreeMap<(u32, BlockOffset), Value>;

/// Gives a slot's plane so far along z, if it matters.
type Source<'a, 'b> = &'a dyn Fn(usize, i32) -> Option<&'b Plane>;

pub(super) struct Writer<'a> {
    pub job: &'a Job<'a>,
    pub tile: Tile,
    /// By type, and by number among those of that type.
    arrays: BTreeMap<(Type, usize), MemoryId>,
    group: [Value; 2],
    local: [Value; 2],
    /// Whether the tile may reach past an edge.
    wraps: bool,
}

impl<'a> Writer<'a> {
    pub fn new(cursor: &mut Cursor<'_>, job: &'a Job<'a>, tile: Tile) -> Writer<'a> {
        let [group, local] = [Builtin::GroupId, Builtin::LocalId].map(|id| [0, 1].map(|axis| cursor.builtin(id(axis))));
        Writer { job, tile, arrays: BTreeMap::new(), group, local, wraps: true }
    }

    /// From here on it writes for tiles that lie in the interior. Gives the condition that this one does.
    pub fn enter_interior(&mut self, cursor: &mut Cursor<'_>) -> Value {
        let groups = [0, 1].map(|axis| {
            let (Range { start, end }, halo) = (self.job.interior(axis), self.tile.halo[axis]);
            let (size, middle) = (self.tile.size()[axis], self.tile.middle()[axis]);
            (self.group[axis], (start + halo).div_ceil(middle)..(end + halo + middle).saturating_sub(size) / middle)
        });
        self.wraps = false;
        cursor.all_within(groups)
    }

    fn layout(&self, slot: usize) -> Layout {
        self.job.chain.layouts[slot].unwrap_or_else(|| unreachable!("only fields are held"))
    }

    fn keys(&self, slot: usize) -> impl Iterator<Item = (u32, BlockOffset)> + use<> {
        let channels = self.layout(slot).channels;
        self.tile.places().flat_map(move |place| (0..channels).map(move |channel| (channel, place)))
    }

    pub fn zeros(&self, cursor: &mut Cursor<'_>, slot: usize) -> Plane {
        let zero = cursor.constant(self.layout(slot).ty, 0);
        self.keys(slot).map(|key| (key, zero)).collect()
    }

    pub fn load(&self, cursor: &mut Cursor<'_>, slot: usize, need: Need, z: Value) -> Plane {
        let load = |(channel, place)| {
            let position = self.position(cursor, place, z);
            let access = self.in_buffer(cursor, [slot, slot], channel, position);
            let guard = self.is_needed(cursor, need, position);
            ((channel, place), cursor.load(Access { guard, ..access }))
        };
        self.keys(slot).map(load).collect()
    }

    /// `guard` says whether this workgroup stores the plane at all.
    pub fn store(&self, cursor: &mut Cursor<'_>, output: Output, z: Value, guard: Option<Value>, plane: &Plane) {
        for (channel, place) in self.keys(output.slot) {
            let position = self.position(cursor, place, z);
            let access = self.in_buffer(cursor, [output.slot, output.to], channel, position);
            let conditions = [guard, self.is_needed(cursor, output.need, position)].into_iter().flatten();
            let is_own = self.is_own(cursor, place);
            let guard = Some(conditions.fold(is_own, |all, condition| cursor.binary(Binary::And, all, condition)));
            let value = cursor.op(access.ty, Op::Bitcast(plane[&(channel, place)]));
            cursor.store(Access { guard, ..access }, value);
        }
    }

    /// Gives the new plane of each slot that the stage writes.
    pub fn stage(
        &mut self,
        cursor: &mut Cursor<'_>,
        stage: &StencilStage,
        z: Value,
        source: Source<'_, '_>,
    ) -> Vec<(usize, Plane)> {
        let own = |cell: Cell| source(cell.slot, cell.z)?.get(&(cell.channel, cell.place)).copied();
        let borrowed = self.exchange(cursor, stage, &own);
        let mut variables = BTreeMap::new();
        for &(slot, _) in &stage.writes {
            for (channel, place) in self.keys(slot) {
                let cell = Cell { slot, channel, z: 0, place };
                let before = own(cell).unwrap_or_else(|| cursor.constant(self.layout(slot).ty, 0));
                variables.insert(cell, cursor.variable(before));
            }
        }
        for place in self.tile.places() {
            // A thread sees its own stores, and no other thread's.
            let held = |cursor: &mut Cursor<'_>, cell: Cell| match variables.get(&cell) {
                Some(&variable) if cell.place == place => cursor.load(variable),
                _ => own(cell).unwrap_or_else(|| borrowed[&cell]),
            };
            let kernel = &stage.stencil.sketch.kernel;
            let body =
                cursor.import(kernel, |kernel, binding| kernel.binding_memory(stage.slots[binding as usize] as u32));
            let (mut taps, position) = (stage.stencil.taps.iter(), self.position(cursor, place, z));
            let mut replace = |cursor: &mut Cursor<'_>, kind: StmtKind| {
                let Some(tap) = kind.access().and_then(|_| taps.next()?.as_ref()) else { return cursor.push(kind) };
                let cell = Cell { slot: stage.slots[tap.binding], channel: tap.channel, z: 0, place };
                match kind {
                    StmtKind::Store(access, value) => {
                        let value = cursor.op(variables[&cell].ty, Op::Bitcast(value));
                        cursor.store(Access { guard: access.guard, ..variables[&cell] }, value);
                    }
                    StmtKind::Let(result, Op::Load(access)) => {
                        let load = |cursor: &mut Cursor<'_>, [x, y, z]: Offset| {
                            let value = held(cursor, Cell { z, place: [place[0] + x, place[1] + y], ..cell });
                            cursor.op(access.ty, Op::Bitcast(value))
                        };
                        let value = match &tap.rule {
                            Some(rule) => follow(cursor, rule, position, &load),
                            None => cursor.constant(access.ty, 0),
                        };
                        let value = cursor.zero_unless(access.guard, value);
                        cursor.define(result, value);
                    }
                    _ => unreachable!("a stencil has only plain accesses"),
                }
            };
            let (body, ()) = cursor.nested(|cursor| cursor.rewrite(body, &mut replace));
            cursor.with_global_id(body, position);
        }
        let written = |&(slot, _): &(usize, Need)| {
            let value =
                |(channel, place)| ((channel, place), cursor.load(variables[&Cell { slot, channel, z: 0, place }]));
            (slot, self.keys(slot).map(value).collect())
        };
        stage.writes.iter().map(written).collect()
    }

    /// Gives the cells that a stage reads of other threads' blocks.
    fn exchange(
        &mut self,
        cursor: &mut Cursor<'_>,
        stage: &StencilStage,
        own: &dyn Fn(Cell) -> Option<Value>,
    ) -> BTreeMap<Cell, Value> {
        let [borrowed, lent] = self.tile.exchanges(stage).map(Vec::from_iter);
        lent.chunks(self.tile.batch).flat_map(|batch| self.lend(cursor, batch, &borrowed, own)).collect()
    }

    /// Gives those of the `borrowed` cells that are some thread's `lent` ones.
    fn lend(
        &mut self,
        cursor: &mut Cursor<'_>,
        lent: &[Cell],
        borrowed: &[Cell],
        own: &dyn Fn(Cell) -> Option<Value>,
    ) -> Vec<(Cell, Value)> {
        let [width, height] = self.tile.threads;
        let (thread, len) = (cursor.local_index([width, height, 1]), width * height);
        let (mut arrays, mut counts) = (BTreeMap::new(), BTreeMap::<Type, usize>::new());
        for &cell in lent {
            let ty = self.layout(cell.slot).ty;
            let number = *counts.entry(ty).and_modify(|count| *count += 1).or_default();
            let new = || cursor.kernel().memories.push(Memory::Workgroup { ty, len, zeroed: false });
            let access =
                Access { memory: *self.arrays.entry((ty, number)).or_insert_with(new), ty, index: thread, guard: None };
            let value = cursor.op(ty, Op::Bitcast(own(cell).unwrap_or_else(|| unreachable!("what is read is needed"))));
            cursor.store(access, value);
            arrays.insert(cell, access);
        }
        cursor.push(StmtKind::Barrier(Fence::Workgroup));
        // The arrays are taken to wrap around. What a thread at the tile's side gets from there is stale anyway.
        let load = |&cell: &Cell| {
            let ([x, y], theirs) = self.tile.owner(cell);
            let array = *arrays.get(&theirs)?;
            let owner = cursor.binary_u32(Binary::Add, thread, (x + y * width as i32).rem_euclid(len as i32) as u32);
            let index = cursor.binary_u32(Binary::Rem, owner, len);
            Some((cell, cursor.load(Access { index, ..array })))
        };
        let values = borrowed.iter().filter_map(load).collect();
        cursor.push(StmtKind::Barrier(Fence::Workgroup));
        values
    }

    /// The first place of the thread's block along an axis, plus the halo, in blocks of this many.
    fn corner(&self, cursor: &mut Cursor<'_>, axis: usize, unit: u32) -> Value {
        let [middle, block] = [self.tile.middle()[axis], self.tile.block[axis]].map(|extent| cursor.u32(extent / unit));
        let within = cursor.binary(Binary::Mul, self.local[axis], block);
        cursor.multiply_add(self.group[axis], middle, within)
    }

    /// How many elements along an axis never lie on both sides of an edge or of the halo.
    fn unit(&self, axis: usize) -> u32 {
        if axis == 0 && self.job.chain.size[0].is_multiple_of(self.tile.block[0]) { self.tile.block[0] } else { 1 }
    }

    /// Where in the grid a place is.
    fn position(&self, cursor: &mut Cursor<'_>, place: BlockOffset, z: Value) -> [Value; 3] {
        let [x, y] = [0, 1].map(|axis| {
            let (unit, extent) = (self.unit(axis) as i32, self.job.chain.size[axis] as i32);
            let (ahead, corner) = (place[axis] - self.tile.halo[axis] as i32, self.corner(cursor, axis, unit as u32));
            let mut whole = ahead.div_euclid(unit);
            whole = if self.wraps { whole.rem_euclid(extent / unit) } else { whole };
            let mut units = cursor.binary_u32(Binary::Add, corner, whole as u32);
            units = if self.wraps { cursor.binary_u32(Binary::Rem, units, (extent / unit) as u32) } else { units };
            let first = cursor.binary_u32(Binary::Mul, units, unit as u32);
            cursor.binary_u32(Binary::Add, first, ahead.rem_euclid(unit) as u32)
        });
        [x, y, z]
    }

    /// A cell of a field, in the binding `to`.
    fn in_buffer(&self, cursor: &mut Cursor<'_>, [slot, to]: [usize; 2], channel: u32, position: [Value; 3]) -> Access {
        let (Layout { ty, channels }, element) = (self.layout(slot), cursor.number_in(position, self.job.chain.size));
        let [channels, channel] = [channels, channel].map(|count| cursor.u32(count));
        let index = cursor.multiply_add(element, channels, channel);
        Access { memory: cursor.kernel().binding_memory(to as u32), ty, index, guard: None }
    }

    fn is_needed(&self, cursor: &mut Cursor<'_>, need: Need, position: [Value; 3]) -> Option<Value> {
        (need == Need::AtEdges).then(|| {
            let inside = cursor.all_within([0, 1, 2].map(|axis| (position[axis], self.job.interior(axis))));
            cursor.unary(Unary::Not, inside)
        })
    }

    /// Whether a place is in the tile's middle, and in the grid without wrapping.
    fn is_own(&self, cursor: &mut Cursor<'_>, place: BlockOffset) -> Value {
        let mut all = cursor.bool(true);
        for axis in 0..2 {
            let (unit, Tile { block, halo, .. }) = (self.unit(axis), self.tile);
            let ahead = (place[axis] - halo[axis] as i32).div_euclid(unit as i32) as u32;
            let in_tile = cursor.binary_u32(Binary::Mul, self.local[axis], block[axis] / unit);
            let starts = [in_tile, self.corner(cursor, axis, unit)];
            for (start, end) in starts.into_iter().zip([self.tile.middle()[axis], self.job.chain.size[axis]]) {
                // One before the start wraps around to past the end.
                let (at, end) = (cursor.binary_u32(Binary::Add, start, ahead), cursor.u32(end / unit));
                let inside = cursor.compare(Compare::Lt, at, end);
                all = cursor.binary(Binary::And, all, inside);
            }
        }
        all
    }
}

/// What `load` gives at the offset that a rule has for a position.
fn follow(
    cursor: &mut Cursor<'_>,
    rule: &Rule,
    position: [Value; 3],
    load: &dyn Fn(&mut Cursor<'_>, Offset) -> Value,
) -> Value {
    let (usual, axis, exceptions) = match rule {
        Rule::Always(offset) => return load(cursor, *offset),
        Rule::Mostly { usual, axis, exceptions } => (follow(cursor, usual, position, load), *axis, exceptions),
    };
    exceptions.iter().fold(usual, |otherwise, (at, rule)| {
        let (at, value) = (cursor.u32(*at), follow(cursor, rule, position, load));
        let is_there = cursor.compare(Compare::Eq, position[axis], at);
        cursor.select(is_there, value, otherwise)
    })
}
