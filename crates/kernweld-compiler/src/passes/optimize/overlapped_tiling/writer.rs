//! Writes what a thread does with its block of one plane: loads it, takes it through a stage, and stores it.
//!
//! Before a piece of a stage, a thread puts the cells that its neighbours read in workgroup memory. Each has an array of
//! its own, so that no two threads of a subgroup meet in one bank.

use std::collections::BTreeMap;

use super::edge_rule::EdgeRule;
use super::job::Job;
use super::positions::Positions;
use super::tile::{BlockOffset, Cell, Tile};
use crate::Id;
use crate::analysis::Region;
use crate::ir::{Access, Binary, Cursor, Emit, Fence, Memory, MemoryId, Op, StmtKind, Type, Value};
use crate::passes::optimize::stencils::{Piece, Source, Stage};

/// A thread's block of one component.
pub(super) type Plane = BTreeMap<BlockOffset, Value>;

/// Gives a component's plane at an offset along z, unless nothing of it is needed.
type Planes<'a, 'b> = &'a dyn Fn(usize, i32) -> Option<&'b Plane>;

/// Which plane the threads work on, and in which of the launch's iterations.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub z: Value,
    /// Whether this workgroup stores that plane.
    pub is_own_plane: Option<Value>,
    pub step: Value,
}

pub(super) struct Writer<'a> {
    pub job: &'a Job<'a>,
    pub tile: Tile,
    pub positions: Positions<'a>,
    /// By type, and by number among those of that type.
    arrays: BTreeMap<(Type, usize), MemoryId>,
}

impl<'a> Writer<'a> {
    pub fn new(cursor: &mut Cursor<'_>, job: &'a Job<'a>, tile: Tile) -> Writer<'a> {
        Writer { job, tile, positions: Positions::new(cursor, job.chain, tile), arrays: BTreeMap::new() }
    }

    fn type_of(&self, component: usize) -> Type {
        self.job.chain.layout_of(component).cell
    }

    pub fn zeros(&self, cursor: &mut Cursor<'_>, component: usize) -> Plane {
        let zero = cursor.constant(self.type_of(component), 0);
        self.tile.places().map(|place| (place, zero)).collect()
    }

    /// The cells of some components in the order of memory, so that neighbours can become one wide access.
    fn in_order(&self, components: &[usize]) -> Vec<(usize, BlockOffset)> {
        let fields = components.chunk_by(|&a, &b| self.job.chain.components[a].0 == self.job.chain.components[b].0);
        fields
            .flat_map(|field| self.tile.places().flat_map(move |place| field.iter().map(move |&own| (own, place))))
            .collect()
    }

    /// The job's inputs. `is_own_plane` says whether this workgroup stores the plane.
    pub fn load(&self, cursor: &mut Cursor<'_>, z: Value, is_own_plane: Option<Value>) -> BTreeMap<usize, Plane> {
        let mut planes = BTreeMap::<usize, Plane>::new();
        for (component, place) in self.in_order(&self.job.inputs().map(|(component, _)| component).collect::<Vec<_>>())
        {
            let (slot, region) = (self.job.chain.components[component].0, &self.job.needs[0][component]);
            let mut access = self.in_buffer(cursor, component, slot, region, place, z);
            if !self.job.spreads[component] {
                access.guard = Some(self.if_own(cursor, access.guard, place, is_own_plane));
            }
            planes.entry(component).or_default().insert(place, cursor.load(access));
        }
        planes
    }

    /// Stores some of the job's outputs.
    pub fn store(
        &self,
        cursor: &mut Cursor<'_>,
        planes: &BTreeMap<usize, Plane>,
        z: Value,
        is_own_plane: Option<Value>,
    ) {
        for (component, place) in self.in_order(&planes.keys().copied().collect::<Vec<_>>()) {
            let Some(output) = self.job.outputs.iter().find(|output| output.component == component) else { continue };
            let access = self.in_buffer(cursor, component, output.to, &output.region, place, z);
            let guard = Some(self.if_own(cursor, access.guard, place, is_own_plane));
            let value = cursor.op(access.ty, Op::Bitcast(planes[&component][&place]));
            cursor.store(Access { guard, ..access }, value);
        }
    }

    fn if_own(&self, cursor: &mut Cursor<'_>, guard: Option<Value>, place: BlockOffset, plane: Option<Value>) -> Value {
        let is_own = self.positions.is_own(cursor, place);
        let is_own = cursor.and(plane, is_own);
        cursor.and(guard, is_own)
    }

    /// A component's cell in some binding, guarded by a region.
    fn in_buffer(
        &self,
        cursor: &mut Cursor<'_>,
        component: usize,
        binding: usize,
        region: &Region,
        place: BlockOffset,
        z: Value,
    ) -> Access {
        let (layout, position) = (self.job.chain.layout_of(component), self.positions.of(cursor, place, z));
        let (first, exists) = Positions::element(cursor, &layout, position);
        let index =
            cursor.binary_u32(Binary::Add, first, layout.first_cell(self.job.chain.components[component].1) as u32);
        let inside = Positions::is_in(cursor, position, region.boxes());
        let guard = Some(cursor.binary(Binary::And, inside, exists));
        Access { memory: cursor.kernel().binding_memory(binding as u32), ty: layout.cell, index, guard }
    }

    /// Gives the new plane of each component that the stage writes.
    pub fn stage(
        &mut self,
        cursor: &mut Cursor<'_>,
        stage: &Stage,
        at: Moment,
        planes: Planes<'_, '_>,
    ) -> Vec<(usize, Plane)> {
        let old = |cell: Cell| planes(cell.component, cell.z)?.get(&cell.place).copied();
        let mut results = BTreeMap::new();
        for (&component, place) in stage.writes.iter().flat_map(|own| self.tile.places().map(move |place| (own, place)))
        {
            let cell = Cell { component, z: 0, place };
            let before = old(cell).unwrap_or_else(|| cursor.constant(self.type_of(component), 0));
            let before = cursor.op(self.type_of(component), Op::Bitcast(before));
            results.insert(cell, cursor.variable(before));
        }
        let threads = self.positions.reachable;
        for piece in stage.stencil.pieces.iter().filter(|piece| piece.region.meets(threads)) {
            // A thin piece runs only in the tiles that touch it. All threads of a workgroup agree on that.
            let runs = match Tile::is_thin(piece, self.job.chain) {
                true => self.positions.touches(cursor, &piece.region, at.z),
                false => cursor.bool(true),
            };
            cursor.when(runs, |cursor| {
                let [borrowed, lent] = self.tile.exchanges(stage, piece, threads).map(Vec::from_iter);
                let batches = lent.chunks(self.tile.batch);
                let borrowed: BTreeMap<Cell, Value> =
                    batches.flat_map(|lent| self.lend(cursor, lent, &borrowed, &old)).collect();
                for place in self.tile.places() {
                    // A thread sees its own stores, and no other thread's.
                    let held = |cursor: &mut Cursor<'_>, cell: Cell| match results.get(&cell) {
                        Some(&result) if cell.place == place && stage.stencil.sees_own_stores() => cursor.load(result),
                        _ => old(cell).unwrap_or_else(|| borrowed[&cell]),
                    };
                    self.element(cursor, (stage, piece), place, at, &held, &results);
                }
            });
        }
        let written = |&component: &usize| {
            let value = |place| (place, cursor.load(results[&Cell { component, z: 0, place }]));
            (component, self.tile.places().map(value).collect())
        };
        stage.writes.iter().map(written).collect()
    }

    /// A piece's kernel at one place, with what the thread holds in place of its fields.
    fn element(
        &self,
        cursor: &mut Cursor<'_>,
        (stage, piece): (&Stage, &Piece),
        place: BlockOffset,
        at: Moment,
        held: &dyn Fn(&mut Cursor<'_>, Cell) -> Value,
        results: &BTreeMap<Cell, Access>,
    ) {
        let body = cursor.import(&piece.sketch.kernel, |kernel, binding| {
            kernel.binding_memory(stage.slots[binding as usize] as u32)
        });
        let (mut taps, position) = (piece.taps.iter(), self.positions.of(cursor, place, at.z));
        let mut replace = |cursor: &mut Cursor<'_>, mut kind: StmtKind| {
            if let StmtKind::Let(result, op @ Op::Param(slot)) = kind
                && self.job.counter.is_some_and(|counter| counter.index() == slot as usize)
            {
                let (launch, steps) = (cursor.op(Type::U32, op), cursor.u32(self.tile.steps));
                let iteration = cursor.multiply_add(launch, steps, at.step);
                return cursor.define(result, iteration);
            }
            let tap = kind.access().and_then(|_| taps.next()?.as_ref());
            let Some((tap, first)) = tap.and_then(|tap| Some((tap, stage.field_of(tap)?))) else {
                let writes = kind.writes();
                if let Some(sink) =
                    kind.access_mut().filter(|it| writes && cursor.kernel().binding_of(it.memory).is_some())
                {
                    sink.guard = Some(self.if_own(cursor, sink.guard, place, at.is_own_plane));
                }
                return cursor.push(kind);
            };
            let sources: Vec<&Source> =
                tap.sources.iter().flatten().filter(|it| it.threads.meets(self.positions.reachable)).collect();
            let cell = |&Source { channel, offset: [x, y, z], .. }: &Source| Cell {
                component: first + channel as usize,
                z,
                place: [place[0] + x, place[1] + y],
            };
            match kind {
                StmtKind::Store(access, value) => {
                    let Some(&result) = sources.first().map(|own| &results[&cell(own)]) else { return };
                    let value = cursor.op(result.ty, Op::Bitcast(value));
                    cursor.store(Access { guard: access.guard, ..result }, value);
                }
                StmtKind::Let(result, Op::Load(access)) => {
                    let load = |cursor: &mut Cursor<'_>, source: &Source| {
                        let value = held(cursor, cell(source));
                        cursor.op(access.ty, Op::Bitcast(value))
                    };
                    let (own, _) = Positions::element(cursor, &self.job.chain.layout_of(first), position);
                    let distance = cursor.binary(Binary::Sub, access.index, own);
                    let value = match EdgeRule::of(&sources) {
                        Some(rule) => rule.emit(cursor, position, distance, &load),
                        None => cursor.constant(access.ty, 0),
                    };
                    let value = cursor.zero_unless(access.guard, value);
                    cursor.define(result, value);
                }
                _ => unreachable!("a stencil has only loads and stores"),
            }
        };
        let (body, ()) = cursor.nested(|cursor| cursor.rewrite(body, &mut replace));
        cursor.with_global_id(body, position);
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
            let ty = self.type_of(cell.component);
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
}
