//! Follows one thread. It computes only the values that steer it, and counts the rest.

use rustc_hash::FxHashMap;

use super::Setting;
use crate::analysis::operations;
use crate::flow::{Sketch, Slot};
use crate::interpret::{SUBGROUP_SIZE, floats};
use crate::ir::{
    Access, Binary, Builtin, Compare, Fence, Kernel, Loop, Memory, Op, Stmt, StmtKind, Type, Unary, Value, any_stmt,
    eval, steering_values,
};
use crate::{Arena, Id};

/// A loop that has closed in on its bound at an even pace for this many iterations is taken to go on so.
const WATCHED_ITERATIONS: u32 = 12;
/// Past this, a thread is cut short.
const MAX_STATEMENTS: u64 = 1_000_000;

#[derive(Clone, PartialEq)]
pub(super) struct Tally {
    pub float_operations: f64,
    pub issue_slots: f64,
    pub arithmetic_slots: f64,
    /// For each binding, those read and those written.
    pub bytes: Vec<[f64; 2]>,
}

impl Tally {
    pub fn new(bindings: usize) -> Tally {
        Tally { float_operations: 0.0, issue_slots: 0.0, arithmetic_slots: 0.0, bytes: vec![[0.0; 2]; bindings] }
    }

    pub fn add(&mut self, other: &Tally, times: f64) {
        self.float_operations += times * other.float_operations;
        self.issue_slots += times * other.issue_slots;
        self.arithmetic_slots += times * other.arithmetic_slots;
        let pairs = self.bytes.as_flattened_mut().iter_mut().zip(other.bytes.as_flattened());
        pairs.for_each(|(bytes, more)| *bytes += times * more);
    }
}

pub(super) struct Follower<'a> {
    kernel: &'a Kernel,
    grid: [u32; 3],
    steers: Arena<Value, bool>,
    /// `None` for one that cannot be known.
    values: Arena<Value, Option<u64>>,
    id: [u64; 3],
    tally: Tally,
    /// The cell that the last thread first reached in each access to a binding, by the statement's address.
    pub first_cells: FxHashMap<usize, u64>,
    /// The statements that all threads have run so far.
    pub statements: u64,
    last_statement: u64,
    pub has_guessed: bool,
    /// If it computes every value: the float operations that met a denormal, and all of them.
    pub denormals: Option<[u64; 2]>,
}

impl<'a> Follower<'a> {
    pub fn new(sketch: &'a Sketch, setting: &mut Setting<'_>) -> Follower<'a> {
        Follower {
            kernel: &sketch.kernel,
            grid: setting.grid(sketch),
            steers: steering_values(&sketch.kernel, |memory| matches!(memory, Memory::Binding(_))),
            values: sketch.kernel.types.table(None),
            id: [0; 3],
            tally: Tally::new(setting.buffers.len()),
            first_cells: FxHashMap::default(),
            statements: 0,
            last_statement: 0,
            has_guessed: false,
            denormals: None,
        }
    }

    /// It computes every value, and takes each loop to its end.
    pub fn watching_denormals(self) -> Follower<'a> {
        Follower { steers: self.kernel.types.table(true), denormals: Some([0; 2]), ..self }
    }

    fn watch(&mut self, result: Value, op: Op) {
        let (Some([met, all]), true) = (&mut self.denormals, floats::computes(op)) else { return };
        let (mut has_float, mut has_denormal) = (false, false);
        let mut look_at = |value: Value| {
            let ty = self.kernel.types[value];
            has_float |= ty.is_float();
            has_denormal |= self.values[value].is_some_and(|bits| floats::is_denormal(ty, bits));
        };
        look_at(result);
        op.for_each_operand(look_at);
        *met += u64::from(has_denormal);
        *all += u64::from(has_float);
    }

    fn group_size(&self) -> [u64; 3] {
        self.kernel.workgroup.unwrap_or([1; 3]).map(u64::from)
    }

    /// Along each axis.
    pub fn threads(&self) -> [u64; 3] {
        [0, 1, 2].map(|axis| u64::from(self.grid[axis]) * self.group_size()[axis])
    }

    pub fn follow(&mut self, id: [u64; 3], setting: &mut Setting<'_>) -> Tally {
        (self.id, self.last_statement) = (id, self.statements + MAX_STATEMENTS);
        self.first_cells.clear();
        self.block(&self.kernel.body, setting);
        std::mem::replace(&mut self.tally, Tally::new(setting.buffers.len()))
    }

    /// What cannot be known is taken to hold.
    fn holds(&mut self, condition: Value) -> bool {
        self.has_guessed |= self.values[condition].is_none();
        self.values[condition] != Some(0)
    }

    fn block(&mut self, block: &[Stmt], setting: &mut Setting<'_>) {
        self.statements += block.len() as u64;
        for stmt in block {
            self.tally.issue_slots += operations(&stmt.kind, self.kernel);
            let happens = stmt.kind.access().is_none_or(|access| self.access(stmt, access));
            match &stmt.kind {
                StmtKind::Let(value, op) => {
                    self.tally.float_operations += float_operations(*op, self.kernel.types[*value]);
                    let ty = self.kernel.types[*value];
                    if op.is_arithmetic() && (ty.is_float() || ty.is_integer() && !self.steers[*value]) {
                        self.tally.arithmetic_slots += operations(&stmt.kind, self.kernel);
                    }
                    if self.steers[*value] {
                        self.values[*value] = if happens { self.evaluate(*value, *op, setting) } else { Some(0) };
                        self.watch(*value, *op);
                    }
                }
                StmtKind::If(branch) => {
                    let holds = self.holds(branch.condition);
                    self.block(if holds { &branch.then } else { &branch.otherwise }, setting);
                    for merge in &branch.merges {
                        self.values[merge.result] = self.values[if holds { merge.then } else { merge.otherwise }];
                    }
                }
                StmtKind::Loop(repeat) => self.repeat(repeat, setting),
                _ => {}
            }
        }
    }

    /// Says whether it happens.
    fn access(&mut self, stmt: &Stmt, access: Access) -> bool {
        let happens = access.guard.is_none_or(|guard| self.holds(guard));
        if let (true, Memory::Binding(slot)) = (happens, self.kernel.memories[access.memory]) {
            let (bytes, size) = (&mut self.tally.bytes[slot as usize], access.ty.size() as f64);
            bytes[0] += if stmt.kind.reads() { size } else { 0.0 };
            bytes[1] += if stmt.kind.writes() { size } else { 0.0 };
            if let Some(cell) = self.values[access.index] {
                self.first_cells.entry(std::ptr::from_ref(stmt).addr()).or_insert(cell);
            }
        }
        happens
    }

    fn repeat(&mut self, repeat: &Loop, setting: &mut Setting<'_>) {
        repeat.carried.iter().for_each(|carry| self.values[carry.result] = self.values[carry.initial]);
        let (mut gaps, mut even_iterations) = ([None; 2], 0);
        let mut before_even_iterations = self.tally.clone();
        let (mut dearest, mut is_warming_up) = (0.0, false);
        let is_staged = any_stmt(&repeat.body, &|kind| matches!(kind, StmtKind::Barrier(Fence::Storage)));
        loop {
            repeat.carried.iter().for_each(|carry| self.values[carry.current] = self.values[carry.result]);
            self.block(&repeat.test, setting);
            if self.values[repeat.condition] == Some(0) {
                return;
            }
            let gap = self.gap(repeat);
            let closed = |[earlier, later]: [Option<i128>; 2]| Some(earlier? - later?).filter(|&step| step > 0);
            let step = closed([gaps[1], gap]).filter(|&step| Some(step) == closed(gaps) && !is_warming_up);
            gaps = [gaps[1], gap];
            even_iterations = if step.is_some() { even_iterations + 1 } else { 0 };
            match (gap, step) {
                (Some(gap), Some(step)) if even_iterations == WATCHED_ITERATIONS && self.denormals.is_none() => {
                    let mut watched = self.tally.clone();
                    watched.add(&before_even_iterations, -1.0);
                    self.tally.add(&watched, ((gap + step - 1) / step) as f64 / f64::from(WATCHED_ITERATIONS));
                    self.has_guessed |= any_stmt(&repeat.body, &|kind| kind.blocks().next().is_some());
                    break;
                }
                (_, None) => before_even_iterations.clone_from(&self.tally),
                _ => {}
            }
            let before = self.tally.issue_slots;
            self.block(&repeat.body, setting);
            // The stages of a band start one after another.
            let slots = self.tally.issue_slots - before;
            (is_warming_up, dearest) = (is_staged && slots > 1.01 * dearest, slots.max(dearest));
            if self.values[repeat.condition].is_none() || self.statements > self.last_statement {
                self.has_guessed = true;
                break;
            }
            repeat.carried.iter().for_each(|carry| self.values[carry.result] = self.values[carry.next]);
        }
        repeat.carried.iter().for_each(|carry| self.values[carry.result] = None);
    }

    /// How far a loop whose test is one comparison of integers is from its end.
    fn gap(&self, repeat: &Loop) -> Option<i128> {
        let (op, low, high) = repeat.test.iter().rev().find_map(|stmt| match stmt.kind {
            StmtKind::Let(test, Op::Compare(op, low, high)) if test == repeat.condition => Some((op, low, high)),
            _ => None,
        })?;
        let integer = |value: Value| match self.kernel.types[value] {
            Type::U32 | Type::U64 => self.values[value].map(i128::from),
            Type::I32 => self.values[value].map(|bits| (bits as i32).into()),
            Type::I64 => self.values[value].map(|bits| (bits as i64).into()),
            _ => None,
        };
        Some((integer(high)? - integer(low)?).abs() + i128::from(op == Compare::Le))
    }

    fn evaluate(&mut self, value: Value, op: Op, setting: &mut Setting<'_>) -> Option<u64> {
        let (types, values) = (&self.kernel.types, &self.values);
        match op {
            Op::Const(bits) => Some(bits),
            Op::Param(slot) => Some(setting.params[Slot::new(slot as usize)]),
            Op::Builtin(builtin) => Some(self.builtin(builtin)),
            Op::Uniform(operand) => values[operand],
            Op::Load(access) => {
                self.has_guessed = true;
                let Memory::Binding(slot) = self.kernel.memories[access.memory] else { return None };
                let size = access.ty.size();
                setting.cell(setting.buffers[slot as usize], values[access.index]? * size, size)
            }
            _ if op.is_arithmetic() => {
                let mut is_known = true;
                op.for_each_operand(|operand| is_known &= values[operand].is_some());
                let operand = |operand: Value| (types[operand], values[operand].as_ref().unwrap_or(&0));
                is_known.then(|| eval::scalar(op, types[value], operand))
            }
            _ => {
                self.has_guessed = true;
                None
            }
        }
    }

    fn builtin(&self, builtin: Builtin) -> u64 {
        let (size, width) = (self.group_size(), u64::from(SUBGROUP_SIZE));
        let [x, y, z] = [0, 1, 2].map(|axis| self.id[axis] % size[axis]);
        let lane = x + size[0] * (y + size[1] * z);
        match builtin {
            Builtin::GlobalId(axis) => self.id[usize::from(axis)] & Type::U32.mask(),
            Builtin::LocalId(axis) => [x, y, z][usize::from(axis)],
            Builtin::GroupId(axis) => self.id[usize::from(axis)] / size[usize::from(axis)],
            Builtin::GroupCount(axis) => self.grid[usize::from(axis)].into(),
            Builtin::SubgroupLane => lane % width,
            Builtin::SubgroupId => lane / width,
            Builtin::SubgroupSize => width,
            Builtin::SubgroupCount => size.iter().product::<u64>().div_ceil(width),
        }
    }
}

fn float_operations(op: Op, ty: Type) -> f64 {
    match op {
        Op::Unary(Unary::Neg | Unary::Abs | Unary::FromHalf | Unary::FromBfloat, _) => 0.0,
        Op::Fma(..) => 2.0,
        Op::Unary(..) | Op::Binary(..) | Op::Subgroup(crate::ir::Subgroup::Reduce(Binary::Add | Binary::Mul), _) => {
            ty.is_float().into()
        }
        _ => 0.0,
    }
}
