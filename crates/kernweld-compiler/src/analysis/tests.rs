//! Properties of the index algebra, checked on seeded random kernels against the interpreter.

use std::sync::atomic::AtomicBool;

use fastrand::Rng;

use super::interval::WRAP;
use super::{Form, Interval, RangeSet};
use crate::flow::{Count, ParamTable, Sketch};
use crate::ir::eval::Bits;
use crate::ir::{Access, Binary, Builder, Builtin, Compare, Emit, Memory, Op, Type, Unary, Value, verify};
use crate::passes::simplify::simplify;
use crate::{Id, interpret};

/// Results that each thread stores.
const SLOTS: u32 = 8;

/// Writes the arithmetic that indices are made of, under the conditions that guard them, with some that wraps.
struct Generator {
    random: Rng,
    builder: Builder,
    grid: [u32; 2],
    /// The `U32`s in scope.
    values: Vec<Value>,
    /// The first of this thread's results.
    results: Access,
    has_floats: bool,
}

impl Generator {
    fn kernel(seed: u64, has_floats: bool) -> Sketch {
        let mut random = Rng::with_seed(seed);
        let (grid, mut builder) = ([random.u32(1..24), random.u32(1..6)], Builder::new(None));
        let memory = builder.kernel().memories.push(Memory::Binding(0));
        let ([x, y], width) = ([0, 1].map(|axis| builder.builtin(Builtin::GlobalId(axis))), builder.u32(grid[0]));
        let number = builder.multiply_add(y, width, x);
        let results =
            Access { memory, ty: Type::U32, index: builder.binary_u32(Binary::Mul, number, SLOTS), guard: None };
        let values = vec![builder.op(Type::U32, Op::Param(0)), x, y, number];
        let mut generator = Generator { random, builder, grid, values, results, has_floats };
        generator.block(2);
        let lengths = vec![u64::from(4 * SLOTS * grid[0] * grid[1])];
        Sketch { kernel: generator.builder.finish().unwrap(), grid: [grid[0], grid[1], 1].map(Count::Fixed), lengths }
    }

    fn value(&mut self) -> Value {
        let recent = self.random.usize(..self.values.len()).max(self.random.usize(..self.values.len()));
        self.values[recent]
    }

    fn operand(&mut self) -> Value {
        let [width, height] = self.grid;
        let constants = [
            0,
            1,
            1,
            2,
            3,
            4,
            7,
            8,
            width,
            width,
            width - 1,
            width * height,
            2 * width,
            u32::MAX,
            1 << 31,
            i32::MAX as u32,
        ];
        if self.random.u8(..3) == 0 {
            self.value()
        } else {
            self.builder.u32(constants[self.random.usize(..constants.len())])
        }
    }

    fn operands(&mut self) -> [Value; 2] {
        let ty = if self.random.u8(..3) == 0 { Type::I32 } else { Type::U32 };
        let mut pair = [self.value(), self.operand()].map(|value| self.builder.op(ty, Op::Convert(value)));
        pair.rotate_left(usize::from(self.random.u8(..5) == 0));
        pair
    }

    /// Arithmetic on coordinates, much of it exact, and some of it just past where it rounds or saturates.
    fn float(&mut self, ty: Type, depth: u32) -> Value {
        use {Binary::*, Unary::*};
        let operand = |this: &mut Self| this.float(ty, depth - 1);
        match self.random.u8(..if depth > 0 { 12 } else { 3 }) {
            0 => {
                let small = [0.0, 1.0, 2.0, 3.0, 0.5, 0.25, 1.5, 7.0, 2048.0];
                let hard = [0.1, 1e-40, 1e30, 4097.0, 16777215.0, 16777216.0, 2147483648.0, f64::INFINITY, f64::NAN];
                let number = if self.random.u8(..4) == 0 { hard } else { small }[self.random.usize(..small.len())];
                let number: f64 = if self.random.u8(..4) == 0 { -number } else { number };
                self.builder.constant(ty, if ty == Type::F32 { (number as f32).raw() } else { number.raw() })
            }
            1 | 2 => {
                let [integer, _] = self.operands();
                self.builder.op(ty, Op::Convert(integer))
            }
            3 | 4 => {
                let a = operand(self);
                self.builder.unary([Neg, Abs, Floor, Ceil, Trunc, Round][self.random.usize(..6)], a)
            }
            5 => {
                let [a, b, c] = [(); 3].map(|()| operand(self));
                self.builder.op(ty, Op::Fma(a, b, c))
            }
            6 => {
                let [a, b, c] = [(); 3].map(|()| operand(self));
                let condition = self.builder.compare(Compare::Lt, a, c);
                self.builder.select(condition, a, b)
            }
            7 => {
                let other = self.float(if ty == Type::F32 { Type::F64 } else { Type::F32 }, depth - 1);
                self.builder.op(ty, Op::Convert(other))
            }
            _ => {
                let [a, b] = [(); 2].map(|()| operand(self));
                self.builder.binary([Add, Add, Sub, Mul, Mul, Div, Rem, Min, Max][self.random.usize(..9)], a, b)
            }
        }
    }

    fn condition(&mut self) -> Value {
        let [a, b] = if self.has_floats && self.random.bool() {
            [2, 1].map(|depth| self.float(Type::F32, depth))
        } else {
            self.operands()
        };
        let ops = [Compare::Lt, Compare::Lt, Compare::Le, Compare::Eq, Compare::Ne];
        let first = self.builder.compare(ops[self.random.usize(..ops.len())], a, b);
        match self.random.u8(..6) {
            0 => self.builder.unary(Unary::Not, first),
            choice @ (1 | 2) => {
                let second = self.condition();
                self.builder.binary(if choice == 1 { Binary::And } else { Binary::Or }, first, second)
            }
            _ => first,
        }
    }

    fn arithmetic(&mut self) -> Value {
        use Binary::*;
        if self.has_floats && self.random.bool() {
            let float = self.float(Type::F32, 3);
            let ty = [Type::U32, Type::I32, Type::U64, Type::I64][self.random.usize(..4)];
            let integer = self.builder.op(ty, Op::Convert(float));
            return self.builder.op(Type::U32, Op::Convert(integer));
        }
        let ([a, b], ops) =
            (self.operands(), [Add, Add, Add, Sub, Sub, Mul, Mul, Div, Div, Rem, Rem, Min, Max, And, Or, Xor]);
        let result = match self.random.u8(..12) {
            0 => {
                let condition = self.condition();
                self.builder.select(condition, a, b)
            }
            1 => self.builder.unary(if self.random.bool() { Unary::Abs } else { Unary::Neg }, a),
            2 => self.builder.binary_u32(if self.random.bool() { Shl } else { Shr }, a, self.random.u32(..34)),
            3 => {
                let (quotient, remainder) = (self.builder.binary(Div, a, b), self.builder.binary(Rem, a, b));
                self.builder.multiply_add(quotient, b, remainder)
            }
            _ => self.builder.binary(ops[self.random.usize(..ops.len())], a, b),
        };
        self.builder.op(Type::U32, Op::Convert(result))
    }

    /// Adds the newest value to one of the thread's results.
    fn record(&mut self) {
        let index = self.builder.binary_u32(Binary::Add, self.results.index, self.random.u32(..SLOTS));
        let (cell, value) = (Access { index, ..self.results }, self.values[self.values.len() - 1]);
        let old = self.builder.load(cell);
        let sum = self.builder.binary(Binary::Add, old, value);
        self.builder.store(cell, sum);
    }

    fn block(&mut self, depth: u32) {
        let outer = self.values.len();
        for _ in 0..self.random.u8(2..7) {
            match self.random.u8(..if depth > 0 { 9 } else { 6 }) {
                6 | 7 => {
                    let condition = self.condition();
                    self.builder.begin_if(condition);
                    self.block(depth - 1);
                    self.builder.begin_else();
                    self.block(depth - 1);
                    self.builder.end();
                }
                8 => self.counted_loop(depth - 1),
                _ => {
                    let value = self.arithmetic();
                    self.values.push(value);
                    self.record();
                }
            }
        }
        self.values.truncate(outer);
    }

    fn counted_loop(&mut self, depth: u32) {
        let start = self.operand();
        let start = self.builder.binary_u32(Binary::Rem, start, 9);
        let (counter, end) = (self.builder.variable(start), self.builder.u32(self.random.u32(..12)));
        let label = self.builder.begin_loop();
        let current = self.builder.load(counter);
        let is_done = self.builder.compare(Compare::Le, end, current);
        self.builder.begin_if(is_done);
        self.builder.exit(label);
        self.builder.end();
        self.values.push(current);
        self.block(depth);
        self.values.pop();
        let next = self.builder.binary_u32(Binary::Add, current, self.random.u32(1..5));
        self.builder.store(counter, next);
        self.builder.end();
    }
}

fn run(sketch: &Sketch, param: u32, fill: u8) -> Vec<u8> {
    let mut bytes = vec![fill; sketch.lengths[0] as usize];
    let grid = sketch.grid.map(|extent| extent.fixed().unwrap());
    interpret::run(
        &sketch.kernel,
        grid,
        &[param.into()],
        &mut [interpret::Bytes::Exclusive(&mut bytes)],
        &AtomicBool::new(false),
    )
    .unwrap();
    bytes
}

#[test]
fn simplifying_keeps_every_result() {
    let mut removed = 0;
    for (seed, has_floats) in (0..3000).flat_map(|seed| [(seed, false), (seed, true)]) {
        let original = Generator::kernel(seed, has_floats);
        let mut simplified = original.clone();
        simplify(&mut simplified, &ParamTable::default());
        verify(&simplified.kernel).unwrap();
        for param in [0, 5, 1 << 31, u32::MAX] {
            assert!(
                run(&original, param, 0) == run(&simplified, param, 0),
                "seed {seed}, param {param}:\n{}\n{}",
                original.kernel,
                simplified.kernel
            );
        }
        removed += usize::from(simplified.kernel.size() < original.kernel.size());
    }
    assert!(removed > 4000);
}

/// A kernel that marks the cell at a random index, under random conditions.
fn marker(seed: u64) -> Sketch {
    let mut random = Rng::with_seed(seed);
    let (grid, mut builder) = ([random.u32(1..12), random.u32(1..5)], Builder::new(None));
    let memory = builder.kernel().memories.push(Memory::Binding(0));
    let [x, y] = [0, 1].map(|axis| builder.builtin(Builtin::GlobalId(axis)));
    let results = Access { memory, ty: Type::U32, index: x, guard: None };
    let mut generator = Generator { random, builder, grid, values: vec![y, x], results, has_floats: false };
    let condition = if generator.random.bool() { generator.condition() } else { generator.builder.bool(true) };
    generator.builder.begin_if(condition);
    for _ in 0..generator.random.u8(1..3) {
        let pitch = generator.operand();
        let mut index = generator.builder.multiply_add(y, pitch, x);
        if generator.random.u8(..4) == 0 {
            // The digits of `x` go to other places, as in a transpose.
            let radix = generator.random.u32(2..5);
            let [high, low] = [Binary::Div, Binary::Rem].map(|op| {
                let by = radix + u32::from(generator.random.u8(..8) == 0);
                generator.builder.binary_u32(op, x, by)
            });
            let (step, rest) =
                (generator.builder.u32(generator.random.u32(1..5)), [high, index][generator.random.usize(..2)]);
            index = generator.builder.multiply_add(low, step, rest);
        }
        for _ in 0..generator.random.u8(..3) {
            generator.values.push(index);
            index = generator.arithmetic();
        }
        let (len, mark) = (generator.builder.u32(64), generator.builder.u32(u32::MAX));
        let guard = Some(generator.builder.compare(Compare::Lt, index, len));
        generator.builder.store(Access { index, guard, ..results }, mark);
    }
    generator.builder.end();
    Sketch {
        kernel: generator.builder.finish().unwrap(),
        grid: [grid[0], grid[1], 1].map(Count::Fixed),
        lengths: vec![256],
    }
}

#[test]
fn a_footprint_holds_every_store_and_overwrites_no_more() {
    let mut proved = 0;
    for seed in 0..6000 {
        let mut sketch = marker(seed);
        let stored = run(&sketch, 0, 0);
        simplify(&mut sketch, &ParamTable::default());
        let footprint = &sketch.analyze().footprints[0];
        for (byte, mark) in (0..).zip(stored) {
            assert!(
                mark == 0 || footprint.uses.iter().any(|found| found.bytes.contains(&byte)),
                "seed {seed} stores to {byte}"
            );
            assert!(mark != 0 || !footprint.overwritten.covers(byte..byte + 1), "seed {seed} does not store to {byte}");
        }
        proved += usize::from(footprint.overwritten.overlaps(&(0..256)));
    }
    assert!(proved > 500, "{proved}");
}

#[test]
fn a_thread_stores_only_to_what_it_is_said_to_own() {
    let mut proved = 0;
    for seed in 0..6000 {
        let mut sketch = marker(seed);
        simplify(&mut sketch, &ParamTable::default());
        let (body, [width, height, _]) = (sketch.clone().analyze(), sketch.grid.map(|extent| extent.fixed().unwrap()));
        let Some(owners) = body.footprints[0].uses.iter().map(|found| found.owner.clone()).collect::<Option<Vec<_>>>()
        else {
            continue;
        };
        let thread = Rng::with_seed(seed).u32(..width * height);
        sketch.grid = [Count::Fixed(1); 3];
        sketch.kernel.rebuild(|cursor, body| {
            let id = [thread % width, thread / width, 0].map(|coordinate| cursor.u32(coordinate));
            cursor.with_global_id(body, id);
        });
        for (byte, _) in (0..).zip(run(&sketch, 0, 0)).filter(|(_, mark)| *mark != 0) {
            let owns = |stride: Option<i64>, offsets: &std::ops::Range<i64>| match stride {
                Some(stride) => offsets.contains(&(byte - stride * i64::from(thread))),
                None => thread == 0 && offsets.contains(&byte),
            };
            assert!(
                owners.iter().any(|owner| owns(owner.stride, &owner.offsets)),
                "seed {seed}: thread {thread} stores to {byte}"
            );
            proved += 1;
        }
    }
    assert!(proved > 2000, "{proved}");
}

#[test]
fn forms_add_and_multiply_as_their_values_do() {
    let mut random = Rng::with_seed(0);
    for _ in 0..2000 {
        let atoms = [(); 3].map(|()| i128::from(random.i32(..)));
        let value = |form: &Form| {
            let term = |&(monomial, coefficient): &(super::Monomial, i64)| {
                monomial.factors().fold(i128::from(coefficient), |product, atom| product * atoms[atom.index()] % WRAP)
            };
            (form.terms().iter().map(term).sum::<i128>() + i128::from(form.constant)).rem_euclid(WRAP)
        };
        let [a, b] = [(); 2].map(|()| {
            (0..3)
                .fold(Form::constant(random.i32(..).into()), |form, atom| {
                    form.plus(random.i64(-2..3), &Form::term(Value::new(atom), random.i32(..).into()))
                })
                .reduced()
                .unwrap()
        });
        assert_eq!(value(&a.plus(-3, &b)), (value(&a) - 3 * value(&b)).rem_euclid(WRAP));
        assert_eq!(value(&a.times(&b).unwrap()), value(&a) * value(&b) % WRAP);
        let (high, low) = a.split(2);
        assert_eq!(low.plus(2, &high), a);
    }
}

#[test]
fn an_interval_holds_what_its_members_wrap_to() {
    let mut random = Rng::with_seed(0);
    for _ in 0..5000 {
        let lo = random.i128(-3..4) * (WRAP / 2) + random.i128(-20..20);
        let (interval, member) = (Interval::new(lo, lo + 15), lo + random.i128(0..16));
        assert!(Interval::point(member as u32).is_within(interval.wrapped(Type::U32)));
        assert!(Interval::point(member as i32).is_within(interval.wrapped(Type::I32)));
    }
}

#[test]
fn a_range_set_is_a_set_of_bytes() {
    let mut random = Rng::with_seed(0);
    let (mut set, mut bits) = (RangeSet::default(), 0_u64);
    for _ in 0..5000 {
        let start = random.u64(..50);
        let range = start..start + random.u64(..12);
        let mask = range.clone().fold(0, |mask, bit| mask | 1 << bit);
        assert_eq!((set.overlaps(&range), set.covers(range.clone())), (bits & mask != 0, bits & mask == mask));
        if random.bool() {
            set.insert(range);
            bits |= mask;
        } else {
            set.remove(range);
            bits &= !mask;
        }
    }
}
