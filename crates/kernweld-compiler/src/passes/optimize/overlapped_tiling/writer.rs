//! Writes what a thread does with its block of one plane: loads it, takes it through the stages, and stores it.

use std::collections::BTreeMap;

use super::edge_rule::EdgeRule;
use super::exchange::{self, Cell, Exchanger};
use super::job::Job;
use super::positions::Positions;
use super::schedule::{Instance, PlaneId, Schedule};
use super::staging::{Stager, staged_by};
use super::tile::{BlockOffset, Tile};
use crate::Id;
use crate::analysis::Region;
use crate::ir::{Access, Binary, Cursor, Emit, Op, StmtKind, Type, Value};
use crate::passes::optimize::stencils::{Offset, Piece, Source, Stage};

/// A thread's block of one component.
pub(super) type Plane = BTreeMap<BlockOffset, Value>;

/// Which plane the threads work on, and in which of the launch's iterations.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub z: Value,
    /// Whether this workgroup stores that plane.
    pub is_own_plane: Option<Value>,
    pub step: Value,
}

pub(super) struct Writer<'a> {
    pub job: &'a Job,
    pub tile: Tile,
    pub positions: Positions<'a>,
    /// Whether the tiles in the interior get a version of their own.
    pub has_interior: bool,
    exchanger: Exchanger,
    stager: Stager,
}

impl<'a> Writer<'a> {
    pub fn new(cursor: &mut Cursor<'_>, job: &'a Job, tile: Tile, has_interior: bool) -> Writer<'a> {
        Writer {
            job,
            tile,
            positions: Positions::new(cursor, &job.chain, tile),
            has_interior,
            exchanger: Exchanger::new(cursor, tile),
            stager: Stager::new(cursor, tile, &job.chain),
        }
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

    /// Loads the job's inputs. `is_own_plane` says whether this workgroup stores the plane.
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

    /// Asks for the job's inputs so many planes past `z`, which a later round loads.
    pub fn prefetch(&self, cursor: &mut Cursor<'_>, z: Value, planes: u32) {
        for (component, region) in self.job.inputs() {
            let (layout, slot) = (self.job.chain.layout_of(component), self.job.chain.components[component].0);
            let exists = cursor.all_within([(z, 0..(layout.origin[2] + layout.extents[2]).saturating_sub(planes))]);
            for place in self.tile.places().filter(|place| place[0] == 0) {
                let now = self.in_buffer(cursor, component, slot, region, place, z);
                let index =
                    cursor.binary_u32(Binary::Add, now.index, (layout.pitches()[3] as u32).wrapping_mul(planes));
                let guard = Some(cursor.and(now.guard, exists));
                cursor.push(StmtKind::Prefetch(Access { index, guard, ..now }));
            }
        }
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

    /// Runs the instances of a round, and adds their results to the planes that it starts with.
    pub fn round(
        &mut self,
        cursor: &mut Cursor<'_>,
        schedule: &Schedule<'_>,
        planes: &mut BTreeMap<PlaneId, Plane>,
        moment: impl Fn(&mut Cursor<'_>, &Instance<'_>) -> Moment,
    ) {
        let exchanges = exchange::plan(self.tile, schedule, &self.job.chain, self.positions.reachable);
        let mut borrowed = BTreeMap::new();
        for (instance, wanted) in schedule.instances.iter().zip(exchanges) {
            borrowed.extend(self.exchanger.borrow(cursor, &wanted, |(plane, place)| planes[&plane][&place]));
            let at = moment(cursor, instance);
            let results = self.stage(cursor, instance, at, planes, &borrowed);
            planes.extend((instance.first_result..).map(|version| PlaneId { version, age: 0 }).zip(results));
        }
    }

    /// Gives the new plane of each component that the stage writes.
    fn stage(
        &mut self,
        cursor: &mut Cursor<'_>,
        instance: &Instance<'_>,
        at: Moment,
        planes: &BTreeMap<PlaneId, Plane>,
        borrowed: &BTreeMap<Cell, Value>,
    ) -> Vec<Plane> {
        let (stage, threads, mut results) = (instance.stage, self.positions.reachable, BTreeMap::new());
        for &component in &stage.writes {
            let old = instance.sources.get(&(component, 0)).map(|plane| planes[plane].clone());
            for (place, value) in old.unwrap_or_else(|| self.zeros(cursor, component)) {
                results.insert((component, place), cursor.variable(value));
            }
        }
        for piece in &stage.stencil.pieces {
            if !self.positions.may_run(piece) {
                continue;
            }
            if let Some(chunks) = &piece.chunks {
                let plane = |own: usize| (own, (self.type_of(own), &planes[&instance.sources[&(own, 0)]]));
                let staged = staged_by(stage, piece).into_iter().map(plane).collect();
                self.stager.read_chunks(cursor, (stage, piece, chunks), &staged, at, |cursor, kind| {
                    self.push(cursor, kind, at)
                });
                continue;
            }
            // A thin piece runs only in the tiles that touch it. All threads of a workgroup agree on that.
            let is_thin = Tile::is_thin(piece, &self.job.chain);
            let runs =
                if is_thin { self.positions.touches(cursor, &piece.region, Some(at.z)) } else { cursor.bool(true) };
            cursor.when(runs, |cursor| {
                let mut wanted = exchange::borrowed_by(self.tile, instance, piece, threads);
                wanted.retain(|cell| !borrowed.contains_key(cell));
                let its_own = self.exchanger.borrow(cursor, &wanted, |(plane, place)| planes[&plane][&place]);
                for place in self.tile.places() {
                    // A thread sees its own stores, and no other thread's.
                    let held = |cursor: &mut Cursor<'_>, component: usize, [x, y, z]: Offset| {
                        let result = results.get(&(component, place));
                        if let Some(&result) = result.filter(|_| [x, y, z] == [0; 3] && stage.stencil.sees_own_stores())
                        {
                            return cursor.load(result);
                        }
                        let cell = (instance.sources[&(component, z)], [place[0] + x, place[1] + y]);
                        *planes[&cell.0].get(&cell.1).or(borrowed.get(&cell)).unwrap_or_else(|| &its_own[&cell])
                    };
                    self.element(cursor, (stage, piece), place, at, &held, &results);
                }
            });
        }
        let written =
            |&component: &usize| self.tile.places().map(|it| (it, cursor.load(results[&(component, it)]))).collect();
        stage.writes.iter().map(written).collect()
    }

    /// Emits a statement of a piece. The loop's counter has come to count launches, so the iteration is worked out from it.
    fn push(&self, cursor: &mut Cursor<'_>, kind: StmtKind, at: Moment) {
        match kind {
            StmtKind::Let(result, op @ Op::Param(slot))
                if self.job.counter.is_some_and(|counter| counter.index() == slot as usize) =>
            {
                let (launch, steps) = (cursor.op(Type::U32, op), cursor.u32(self.tile.steps));
                let iteration = cursor.multiply_add(launch, steps, at.step);
                cursor.define(result, iteration);
            }
            kind => cursor.push(kind),
        }
    }

    /// A piece's kernel at one place, with what the thread holds in place of its fields.
    fn element(
        &self,
        cursor: &mut Cursor<'_>,
        (stage, piece): (&Stage, &Piece),
        place: BlockOffset,
        at: Moment,
        held: &dyn Fn(&mut Cursor<'_>, usize, Offset) -> Value,
        results: &BTreeMap<(usize, BlockOffset), Access>,
    ) {
        let body = cursor.import(&piece.sketch.kernel, |kernel, binding| {
            kernel.binding_memory(stage.slots[binding as usize] as u32)
        });
        let (mut taps, position) = (piece.taps.iter(), self.positions.of(cursor, place, at.z));
        let mut replace = |cursor: &mut Cursor<'_>, mut kind: StmtKind| {
            let tap = kind.access().and_then(|_| taps.next()?.as_ref());
            let Some((tap, first)) = tap.and_then(|tap| Some((tap, stage.field_of(tap)?))) else {
                let writes = kind.writes();
                if let Some(sink) =
                    kind.access_mut().filter(|it| writes && cursor.kernel().binding_of(it.memory).is_some())
                {
                    sink.guard = Some(self.if_own(cursor, sink.guard, place, at.is_own_plane));
                }
                return self.push(cursor, kind, at);
            };
            let sources: Vec<&Source> =
                tap.sources.iter().flatten().filter(|it| it.threads.meets(self.positions.reachable)).collect();
            let component = |source: &Source| first + source.channel as usize;
            match kind {
                StmtKind::Store(access, value) => {
                    let Some(&result) = sources.first().map(|own| &results[&(component(own), place)]) else { return };
                    let value = cursor.op(result.ty, Op::Bitcast(value));
                    cursor.store(Access { guard: access.guard, ..result }, value);
                }
                StmtKind::Let(result, Op::Load(access)) => {
                    let load = |cursor: &mut Cursor<'_>, source: &Source| {
                        let value = held(cursor, component(source), source.offset);
                        cursor.op(access.ty, Op::Bitcast(value))
                    };
                    let distance = |cursor: &mut Cursor<'_>| {
                        let (own, _) = Positions::element(cursor, &self.job.chain.layout_of(first), position);
                        cursor.binary(Binary::Sub, access.index, own)
                    };
                    let value = match EdgeRule::of(&sources) {
                        Some(rule) => rule.emit(cursor, position, &distance, &load),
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
}
