//! Random structured kernels with no races. `KERNWELD_RANDOM_KERNELS` sets how many each device gets.

use fastrand::Rng;
use kernweld_compiler::ir::{AtomicOp, Binary, Compare, Fence, Label, Op, StmtKind, Subgroup, Unary};

use super::*;

const INPUT_BYTES: u32 = 4096;
const PRIVATE_CELLS: u32 = 5;
const COUNTERS: u32 = 8;
/// Each thread owns a cell in each of this many planes of an output.
const PLANES: u32 = 4;
const CELLS: [Type; 6] = [Type::U32, Type::U32, Type::I32, Type::U8, Type::U16, Type::U64];

/// Values are `U32`s. The other types appear inside single expressions.
struct Generator {
    random: Rng,
    builder: Builder,
    input: MemoryId,
    /// With the type of its cells, and whether a thread's cells are side by side or a plane apart.
    outputs: Vec<(MemoryId, Type, bool)>,
    counters: MemoryId,
    private: MemoryId,
    tile: Option<MemoryId>,
    /// The thread's number in the launch, and how many there are.
    thread: (Value, u32),
    /// The visible values, and those of them that the whole workgroup agrees on.
    values: Vec<Value>,
    shared: Vec<Value>,
    variables: Vec<Access>,
    loops: Vec<Label>,
    converged: bool,
}

impl Generator {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn constant(&mut self) -> Value {
        let number = self.pick(&[0, 1, 1, 2, 3, 4, 5, 31, 40, 63, 64, 100, 0x7fff_ffe0, 0x8000_0000, !40, !0]);
        self.builder.u32(number)
    }

    fn shared_value(&mut self) -> Value {
        if self.random.bool() { self.constant() } else { self.pick(&self.shared.clone()) }
    }

    fn value(&mut self) -> Value {
        match self.random.u8(..8) {
            0 => self.shared_value(),
            1 => {
                let variable = self.pick(&self.variables.clone());
                self.builder.load(variable)
            }
            2 | 3 => self.values[self.values.len() - 1],
            _ => self.pick(&self.values.clone()),
        }
    }

    /// Operands of one random type. The second is often uniform, as a bound is.
    fn operands(&mut self) -> [Value; 2] {
        let ty = self.pick(&[Type::U32, Type::I32]);
        let mut operands = [self.value(), if self.random.bool() { self.shared_value() } else { self.value() }];
        if self.random.u8(..4) == 0 {
            operands.reverse();
        }
        operands.map(|operand| self.builder.op(ty, Op::Bitcast(operand)))
    }

    fn condition(&mut self) -> Value {
        let ([a, b], op) = (self.operands(), self.pick(&[Compare::Lt, Compare::Le, Compare::Eq, Compare::Ne]));
        self.builder.compare(op, a, b)
    }

    /// Index arithmetic as users write it, with its edges inside the grid.
    fn index(&mut self) -> Value {
        use Binary::*;
        let mut index = self.pick(&[self.values[0], self.values[0], self.thread.0]);
        for _ in 0..self.random.u8(..4) {
            let ty = self.pick(&[Type::U32, Type::I32]);
            let (op, number) = self.pick(&[
                (Add, 1),
                (Add, !0),
                (Add, !40),
                (Add, 0x7fff_ffe0),
                (Sub, 90),
                (Mul, 2),
                (Mul, 3),
                (Shl, 2),
                (Mul, !0),
                (Min, 70),
                (Max, 0),
                (Max, 37),
                (Rem, 67),
                (Div, 45),
                (And, 63),
                (Shr, 6),
                (Rem, 200),
            ]);
            let a = self.builder.op(ty, Op::Convert(index));
            let b = self.builder.constant(if matches!(op, Shl | Shr) { Type::U32 } else { ty }, number as u32 as u64);
            let result = self.builder.binary(op, a, b);
            index = self.builder.op(Type::U32, Op::Bitcast(result));
        }
        index
    }

    fn guarded(&mut self, memory: MemoryId, ty: Type, cells: u32) -> Access {
        let mut index = if self.random.bool() { self.index() } else { self.value() };
        if self.random.u8(..4) == 0 {
            return cell(memory, ty, self.builder.binary_u32(Binary::Rem, index, cells));
        }
        if cells < 100 {
            index = self.builder.binary_u32(Binary::Rem, index, cells + 2);
        }
        let length = self.builder.u32(cells);
        Access { memory, ty, index, guard: Some(self.builder.compare(Compare::Lt, index, length)) }
    }

    fn own_cell(&mut self) -> Access {
        let ((memory, ty, interleaved), plane) = (self.pick(&self.outputs.clone()), self.random.u32(..PLANES));
        let (stride, offset) =
            if interleaved { (2 + memory.index() as u32 % 3, plane % 2) } else { (1, plane * self.thread.1) };
        let first = self.builder.binary_u32(Binary::Mul, self.thread.0, stride);
        let index = self.builder.binary_u32(Binary::Add, first, offset);
        Access { memory, ty, index, guard: (self.random.u8(..4) == 0).then(|| self.condition()) }
    }

    fn expression(&mut self) -> Value {
        use Binary::*;
        let result = match self.random.u8(..13) {
            0 | 1 => {
                let ([a, b], op) = (self.operands(), self.pick(&[Add, Add, Sub, Mul, Div, Rem, Min, Max, And, Xor]));
                self.builder.binary(op, a, b)
            }
            2 => {
                let ([a, _], op) = (self.operands(), self.pick(&[Unary::Abs, Unary::Neg, Unary::Not]));
                self.builder.unary(op, a)
            }
            3 => {
                let (condition, [a, b]) = (self.condition(), self.operands());
                self.builder.select(condition, a, b)
            }
            4 => self.index(),
            5..=8 => {
                let ty = self.pick(&CELLS);
                let access = self.guarded(self.input, ty, INPUT_BYTES / ty.size() as u32);
                self.builder.load(access)
            }
            9 => {
                let access = self.own_cell();
                self.builder.load(access)
            }
            10 | 11 if self.tile.is_some() => self.subgroup_operation(),
            _ => {
                let access = self.guarded(self.private, Type::U32, PRIVATE_CELLS);
                self.builder.load(access)
            }
        };
        self.builder.op(Type::U32, Op::Convert(result))
    }

    fn subgroup_operation(&mut self) -> Value {
        use {Binary::*, Subgroup::*};
        let (value, lane, condition) = (self.value(), self.value(), self.condition());
        let (ty, op) = (self.pick(&[Type::U32, Type::I64, Type::F32]), self.pick(&[Add, Mul]));
        match self.pick(&[
            Ballot { word: 0 },
            Reduce(And),
            Reduce(Min),
            Reduce(op),
            InclusiveScan(op),
            ExclusiveScan(op),
            First,
            Shuffle(lane),
        ]) {
            op @ Ballot { .. } => self.builder.op(Type::U32, Op::Subgroup(op, condition)),
            op @ Reduce(And) => {
                let all = self.builder.op(Type::Bool, Op::Subgroup(op, condition));
                self.builder.select(all, value, lane)
            }
            op => {
                let operand = self.builder.op(ty, Op::Convert(value));
                self.builder.op(ty, Op::Subgroup(op, operand))
            }
        }
    }

    fn store(&mut self, access: Access, value: Value) {
        let value = self.builder.op(access.ty.register(), Op::Convert(value));
        self.builder.store(access, value);
    }

    /// Mixes a value into a variable, so that the results depend on it.
    fn observe(&mut self, value: Value) {
        let old = self.builder.load(self.variables[0]);
        let factor = self.builder.u32(31);
        let mixed = self.builder.multiply_add(old, factor, value);
        self.builder.store(self.variables[0], mixed);
    }

    fn statement(&mut self, depth: u32) {
        let value = self.value();
        match self.random.u8(..16) {
            0 | 1 if depth > 0 => self.branch(depth - 1),
            2 | 3 if depth > 0 => self.repeat(depth - 1),
            4 if !self.converged && !self.loops.is_empty() => {
                let (condition, label) = (self.condition(), self.pick(&self.loops.clone()));
                self.leave_if(condition, label);
            }
            4..=6 if let Some(tile) = self.tile.filter(|_| self.converged) => self.exchange(tile, value),
            5 | 7 => {
                let access = self.own_cell();
                self.store(access, value);
            }
            8 => {
                let access = self.guarded(self.private, Type::U32, PRIVATE_CELLS);
                self.store(access, value);
            }
            9 => {
                let access = self.guarded(self.counters, Type::U32, COUNTERS);
                self.builder.op(Type::U32, Op::Atomic(AtomicOp::Apply(Binary::Add), access, value));
            }
            10 => self.own_atomic(value),
            11 => {
                let variable = self.pick(&[self.variables[1], self.variables[2]]);
                let old = self.builder.load(variable);
                let step = self.shared_value();
                let next = if self.random.bool() { value } else { self.builder.binary(Binary::Add, old, step) };
                self.builder.store(variable, next);
            }
            _ => {
                let value = self.expression();
                self.observe(value);
                self.values.push(value);
            }
        }
    }

    fn own_atomic(&mut self, value: Value) {
        let access =
            if self.random.bool() { self.own_cell() } else { self.guarded(self.private, Type::U32, PRIVATE_CELLS) };
        if access.ty == access.ty.register() {
            let (value, expected) =
                (self.builder.op(access.ty, Op::Convert(value)), self.builder.constant(access.ty, 0));
            let op = self.pick(&[Binary::Add, Binary::Min, Binary::Max, Binary::And, Binary::Or, Binary::Xor]);
            let op = self.pick(&[
                Op::Atomic(AtomicOp::Apply(op), access, value),
                Op::Atomic(AtomicOp::Exchange, access, value),
                Op::CompareExchange { access, expected, value },
                Op::AtomicLoad(access),
            ]);
            let old = self.builder.op(access.ty, op);
            let old = self.builder.op(Type::U32, Op::Convert(old));
            self.observe(old);
        }
    }

    /// Each thread stores to workgroup memory, and loads what another stored.
    fn exchange(&mut self, tile: MemoryId, value: Value) {
        let size = self.builder.kernel().workgroup.unwrap();
        let own = self.builder.local_index(size);
        self.builder.store(cell(tile, Type::U32, own), value);
        self.builder.push(StmtKind::Barrier(Fence::Workgroup));
        let (other, first) =
            (self.guarded(tile, Type::U32, size.iter().product()), self.builder.cell(tile, Type::U32, 0));
        let (other, first) = (self.builder.load(other), self.builder.load(first));
        self.shared.push(self.builder.op(Type::U32, Op::Uniform(first)));
        self.builder.push(StmtKind::Barrier(Fence::Workgroup));
        self.observe(other);
        self.values.push(other);
    }

    fn leave_if(&mut self, condition: Value, label: Label) {
        self.builder.begin_if(condition);
        self.builder.exit(label);
        self.builder.end();
    }

    fn block(&mut self, depth: u32, converged: bool, counter: Option<Value>) {
        let outer = (self.values.len(), self.shared.len(), self.converged);
        self.converged &= converged;
        self.values.extend(counter);
        self.shared.extend(counter.filter(|_| self.converged));
        (0..self.random.u8(1..4)).for_each(|_| self.statement(depth));
        self.values.truncate(outer.0);
        self.shared.truncate(outer.1);
        self.converged = outer.2;
    }

    fn branch(&mut self, depth: u32) {
        let (converged, a, b) = (self.random.u8(..3) == 0, self.shared_value(), self.shared_value());
        let condition = if converged { self.builder.compare(Compare::Le, a, b) } else { self.condition() };
        self.builder.begin_if(condition);
        self.block(depth, converged, None);
        if self.random.bool() {
            self.builder.begin_else();
            self.block(depth, converged, None);
        }
        self.builder.end();
    }

    fn repeat(&mut self, depth: u32) {
        let converged = self.random.bool();
        let (iterations, zero) = (if converged { self.shared_value() } else { self.value() }, self.builder.u32(0));
        let (iterations, counter) = (self.builder.binary_u32(Binary::Rem, iterations, 5), self.builder.variable(zero));
        let label = self.builder.begin_loop();
        let iteration = self.builder.load(counter);
        let is_done = self.builder.compare(Compare::Le, iterations, iteration);
        self.leave_if(is_done, label);
        let next = self.builder.binary_u32(Binary::Add, iteration, 1);
        self.builder.store(counter, next);
        // Leaving a loop early would take some threads past its barriers.
        let may_leave = !(converged && self.converged);
        self.loops.extend(may_leave.then_some(label));
        self.block(depth, converged, Some(iteration));
        self.loops.retain(|&open| open != label);
        self.builder.end();
    }
}

fn case(seed: u64) -> Case {
    let mut random = Rng::with_seed(seed);
    let sizes =
        [[64, 1, 1], [32, 2, 1], [8, 8, 1], [4, 3, 3], [16, 2, 2], [50, 1, 1], [3, 5, 7], [1, 40, 1], [1, 1, 1]];
    let workgroup = random.choice(sizes).filter(|_| seed.is_multiple_of(2));
    let grid = [if workgroup.is_some() { 3 } else { random.u32(150..300) }, random.u32(1..4), random.u32(1..3)];
    let extent = [0, 1, 2].map(|axis| grid[axis] * workgroup.map_or(1, |size| size[axis]));
    let threads = extent.iter().product();

    let mut builder = Builder::new(workgroup);
    let [input, counters, digests, outputs @ ..] = bindings::<6>(&mut builder);
    let outputs = outputs.map(|memory| (memory, random.choice(CELLS).unwrap(), random.bool())).to_vec();
    let mut values = [0, 1, 2].map(|axis| builder.builtin(Builtin::GlobalId(axis))).to_vec();
    let [width, height] = [extent[0], extent[1]].map(|extent| builder.u32(extent));
    let row = builder.multiply_add(values[2], height, values[1]);
    let thread = builder.multiply_add(row, width, values[0]);
    let mut shared = vec![builder.op(Type::U32, Op::Param(0))];
    let tile = workgroup.map(|size| {
        use Builtin::*;
        values.extend([LocalId(0), LocalId(1), SubgroupLane, SubgroupId].map(|builtin| builder.builtin(builtin)));
        shared.extend([GroupId(0), GroupCount(1), SubgroupCount].map(|builtin| builder.builtin(builtin)));
        builder.kernel().memories.push(Memory::Workgroup { ty: Type::U32, len: size.iter().product(), zeroed: false })
    });
    let private = builder.kernel().memories.push(Memory::Private { ty: Type::U32, len: PRIVATE_CELLS });
    for index in 0..PRIVATE_CELLS {
        let access = builder.cell(private, Type::U32, index);
        builder.store(access, thread);
    }
    let variables = [thread, values[0], shared[0]].map(|initial| builder.variable(initial)).to_vec();

    let mut buffers = vec![(0..INPUT_BYTES).map(|_| random.u8(..)).collect(), vec![0; 4 * COUNTERS as usize]];
    buffers.push(vec![0; 4 * threads as usize]);
    buffers.extend(outputs.iter().map(|(_, ty, _)| vec![0; (PLANES * threads) as usize * ty.size() as usize]));
    let params = vec![random.u32(..200)];
    let (loops, thread) = (Vec::new(), (thread, threads));
    let mut generator = Generator {
        random,
        builder,
        input,
        outputs,
        counters,
        private,
        tile,
        thread,
        values,
        shared,
        variables,
        loops,
        converged: true,
    };
    (0..8).for_each(|_| generator.statement(3));
    for variable in [1, 2] {
        let value = generator.builder.load(generator.variables[variable]);
        generator.observe(value);
    }
    let Generator { mut builder, variables, .. } = generator;
    let digest = builder.load(variables[0]);
    builder.store(cell(digests, Type::U32, thread.0), digest);
    Case { kernel: builder.finish().unwrap(), grid, params, buffers }
}

#[test]
fn random_kernels_give_the_interpreters_results() {
    let count: u64 = setting("KERNWELD_RANDOM_KERNELS").map_or(8, |text| text.parse().unwrap());
    for (number, (device, cpu)) in (0..).zip(devices()) {
        let seeds = number * count..(number + 1) * count;
        let cases: Vec<Case> = seeds.clone().map(case).collect();
        for ((seed, found), expected) in seeds.zip(run(&cpu, &cases)).zip(run(&Reference, &cases)) {
            let differs = found.iter().zip(&expected).position(|(found, expected)| found != expected);
            assert!(differs.is_none(), "{device}: seed {seed} differs in binding {differs:?}\n{}", case(seed).kernel);
        }
    }
}
