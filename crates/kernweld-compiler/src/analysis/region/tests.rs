//! Holds the region analysis to the accesses that the interpreter makes, on seeded random kernels.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;

use fastrand::Rng;

use super::maps::Reach;
use super::{Bounds, Layout, Region, access_maps};
use crate::analysis::Interval;
use crate::flow::{Count, ParamTable, Sketch};
use crate::interpret;
use crate::ir::{Access, Binary, Builder, Builtin, Compare, Emit, Op, Type, Unary, Value};
use crate::passes::simplify::simplify;

/// What a thread notes if it does not make the access.
const NO_ACCESS: u32 = u32::MAX;

/// Writes a kernel in which each thread may load one cell of the array in binding 0, which holds its own indices, and
/// stores that to its own cell of binding 1.
struct Generator {
    random: Rng,
    builder: Builder,
    grid: [u32; 3],
    layout: Layout,
}

impl Generator {
    fn kernel(seed: u64) -> (Sketch, Layout) {
        let mut random = Rng::with_seed(seed);
        let grid = [random.u32(3..14), random.u32(1..9), if random.bool() { 1 } else { random.u32(1..5) }];
        let extents = grid.map(|extent| extent + random.u32(..3) * random.u32(..2));
        let [interleaved, planes] = [(); 2].map(|()| random.u32(1..4).min(random.u32(1..4)));
        let (origin, scale) = ([random.u32(..2), random.u32(..2), 0], 1 + u32::from(random.u8(..8) == 0));
        let layout = Layout { cell: Type::U32, interleaved, extents, planes, origin, scale };
        let mut generator = Generator { random, builder: Builder::new(None), grid, layout };
        generator.access();
        let lengths = vec![4 * layout.cells() as u64, grid.iter().fold(4, |bytes, &extent| bytes * u64::from(extent))];
        (Sketch { kernel: generator.builder.finish().unwrap(), grid: grid.map(Count::Fixed), lengths }, layout)
    }

    fn number(&mut self, ty: Type, number: i64) -> Value {
        self.builder.constant(ty, number as u64)
    }

    fn apply(&mut self, op: Binary, a: Value, number: i64) -> Value {
        let ty = self.builder.type_of(a);
        let b = self.number(ty, number);
        self.builder.binary(op, a, b)
    }

    /// A thread id or the param, moved a little.
    fn neighbour(&mut self, axis: usize) -> Value {
        let id = match self.random.u8(..24) {
            0 => self.builder.op(Type::U32, Op::Param(0)),
            1 => self.builder.builtin(Builtin::GlobalId(self.random.u8(..3))),
            _ => self.builder.builtin(Builtin::GlobalId(axis as u8)),
        };
        let id = self.builder.op(if self.random.bool() { Type::I32 } else { Type::U32 }, Op::Convert(id));
        let by = self.random.i64(-2..=2) * i64::from(self.random.bool());
        self.apply(Binary::Add, id, by)
    }

    fn condition(&mut self) -> Value {
        let axis = self.random.usize(..3);
        let (a, extent) = (self.neighbour(axis), i64::from(self.grid[axis]));
        let a = if self.random.u8(..8) == 0 { self.apply(Binary::Rem, a, 2) } else { a };
        let (ty, bound) = (self.builder.type_of(a), [0, 1, extent - 1, extent][self.random.usize(..4)]);
        let mut operands = [a, self.number(ty, bound)];
        operands.rotate_left(self.random.usize(..2));
        let op = [Compare::Lt, Compare::Le, Compare::Eq, Compare::Ne][self.random.usize(..4)];
        let first = self.builder.compare(op, operands[0], operands[1]);
        match self.random.u8(..6) {
            0 => self.builder.unary(Unary::Not, first),
            choice @ (1 | 2) => {
                let second = self.condition();
                self.builder.binary(if choice == 1 { Binary::And } else { Binary::Or }, first, second)
            }
            _ => first,
        }
    }

    /// A coordinate along an axis, under one of the usual edge rules or none.
    fn coordinate(&mut self, axis: usize) -> Value {
        let (at, extent) = (self.neighbour(axis), i64::from(self.layout.extents[axis]));
        let value = match self.random.u8(..12) {
            0 | 1 => {
                let low = self.apply(Binary::Max, at, 0);
                self.apply(Binary::Min, low, extent - 1)
            }
            2 => {
                let inner = if self.random.bool() { self.apply(Binary::Rem, at, extent) } else { at };
                let ahead = self.apply(Binary::Add, inner, extent);
                self.apply(Binary::Rem, ahead, extent)
            }
            3 => {
                let (magnitude, back) = (self.builder.unary(Unary::Abs, at), self.apply(Binary::Mul, at, -1));
                let mirrored = self.apply(Binary::Add, back, 2 * extent - 2);
                self.builder.binary(Binary::Min, magnitude, mirrored)
            }
            4 => {
                let (condition, other) = (self.condition(), self.apply(Binary::Add, at, 1));
                self.builder.select(condition, at, other)
            }
            5 => {
                let op = if self.random.bool() { Binary::Div } else { Binary::Mul };
                self.apply(op, at, 2)
            }
            6 => {
                let fixed = self.random.i64(0..extent);
                self.number(Type::U32, fixed)
            }
            _ => at,
        };
        self.builder.op(Type::U32, Op::Convert(value))
    }

    fn access(&mut self) {
        let (pitches, first) =
            (self.layout.pitches(), self.layout.first_cell(self.random.u32(..self.layout.channels())));
        let mut index = self.number(Type::U32, first);
        for axis in 0..3 {
            let coordinate = self.coordinate(axis);
            let scaled = self.apply(Binary::Mul, coordinate, pitches[axis + 1]);
            index = self.builder.binary(Binary::Add, index, scaled);
        }
        let branches = self.random.u8(..3);
        for _ in 0..branches {
            let condition = self.condition();
            self.builder.begin_if(condition);
            if self.random.bool() {
                self.builder.begin_else();
            }
        }
        let (cells, ids) = (self.number(Type::U32, self.layout.cells()), self.builder.ids(Builtin::GlobalId));
        let (guard, own) =
            (Some(self.builder.compare(Compare::Lt, index, cells)), self.builder.number_in(ids, self.grid));
        let [array, notes] = [0, 1].map(|binding| self.builder.kernel().binding_memory(binding));
        let loaded = self.builder.load(Access { memory: array, ty: Type::U32, index, guard });
        self.builder.store(Access { memory: notes, ty: Type::U32, index: own, guard }, loaded);
        (0..branches).for_each(|_| self.builder.end());
    }
}

/// A channel, and a position.
type Cell = (u32, [i128; 3]);

/// Each thread, with the cell that it loads.
fn accesses(sketch: &Sketch, layout: &Layout, param: u64) -> Vec<([i128; 3], Option<Cell>)> {
    let mut array: Vec<u8> = (0..layout.cells() as u32).flat_map(u32::to_le_bytes).collect();
    let (mut notes, grid) = (vec![0xff; sketch.lengths[1] as usize], sketch.fixed_grid().unwrap());
    let bindings = &mut [interpret::Bytes::Exclusive(&mut array), interpret::Bytes::Exclusive(&mut notes)];
    interpret::run(&sketch.kernel, grid, &[param], bindings, &AtomicBool::new(false)).unwrap();
    let locate = |index: u32| {
        let digit = |dimension: usize| i64::from(index) / layout.pitches()[dimension] % layout.dimensions()[dimension];
        let position = [0, 1, 2].map(|axis| layout.positions(axis, Interval::point(digit(axis + 1))).lo);
        (index != NO_ACCESS).then(|| (layout.channel(digit(4) as u32, digit(0) as u32), position))
    };
    let indices = notes.as_chunks().0.iter().map(|&bytes| locate(u32::from_le_bytes(bytes)));
    Bounds::of_size(grid).positions().zip(indices).collect()
}

fn holds(bounds: Bounds, position: [i128; 3]) -> bool {
    bounds.meets(Bounds(position.map(Interval::point)))
}

#[test]
fn maps_describe_every_access_and_promise_only_what_happens() {
    let (mut near, mut dense) = (0, 0);
    for seed in 0..4000 {
        let (mut sketch, layout) = Generator::kernel(seed);
        simplify(&mut sketch, &ParamTable::default());
        let maps = access_maps(&sketch.kernel, &sketch.sites(), &[Some(layout), None]);
        let reaches: Vec<Reach> = maps.into_iter().flatten().flat_map(|map| map.reaches).collect();
        let context = || format!("seed {seed}: {layout:?}\n{}\n{reaches:?}", sketch.kernel);
        for param in [0, 2] {
            let accesses = accesses(&sketch, &layout, param);
            for &(thread, access) in &accesses {
                let mut own = reaches.iter().filter(|reach| holds(reach.threads, thread));
                let Some((channel, position)) = access else { continue };
                let offset = [0, 1, 2].map(|axis| position[axis] - thread[axis]);
                let describes = |it: &Reach| {
                    it.channels.contains(&channel) && holds(it.cells, position) && holds(it.offsets, offset)
                };
                assert!(own.any(describes), "{thread:?} reads {position:?}, {}", context());
            }
            let touched: BTreeSet<_> = accesses.iter().filter_map(|(_, access)| *access).collect();
            for reach in reaches.iter().filter(|reach| reach.is_dense && layout.scale == 1) {
                assert!(reach.cells.positions().all(|at| touched.contains(&(reach.channels[0], at))), "{}", context());
            }
        }
        near += usize::from(!reaches.is_empty() && reaches.iter().all(|reach| reach.offsets.volume() <= 27));
        dense += usize::from(reaches.iter().any(|reach| reach.is_dense));
    }
    // Answers that say nothing would be sound too.
    assert!(near > 1200 && dense > 1200, "{near} are near, and {dense} dense");
}

#[test]
fn regions_behave_as_sets() {
    let mut random = Rng::with_seed(1);
    let points = |region: &Region| region.boxes().iter().flat_map(|it| it.positions()).collect::<BTreeSet<_>>();
    for _ in 0..300 {
        let [(a, first), (b, second)] = [(); 2].map(|()| {
            let mut any = |_| Bounds::by_axis(|_| Interval::new(random.i32(0..4), random.i32(1..6)));
            let boxes: Vec<Bounds> = (0..4).map(&mut any).collect();
            (
                boxes.iter().copied().collect::<Region>(),
                boxes.iter().flat_map(|it| it.positions()).collect::<BTreeSet<_>>(),
            )
        });
        for (region, set) in
            [(a.with(&b), &first | &second), (a.without(&b), &first - &second), (a.intersect(&b), &first & &second)]
        {
            assert_eq!((region.volume(), points(&region)), (set.len() as i128, set));
            assert!(region.clone().rounded().covers(&region));
        }
    }
}
