//! How each value differs between the threads of a gang, and how early it can be computed.

use super::facts::Facts;
use super::fission::is_collective;
use super::ids::Digit;
use super::runs::{self, Assumption};
use crate::Arena;
use crate::ir::{Binary, Builtin, Op, Stmt, StmtKind, Subgroup, Type, Unary, Value};

/// Each load that is done before the threads start stays live throughout, and gcc's register allocator takes time that
/// is quadratic in such values.
const MAX_HOISTED_LOADS: usize = 256;

/// It describes the threads that reach the value's definition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    /// The same throughout the workgroup.
    Shared,
    /// The same throughout the gang.
    Uniform,
    /// A 32-bit integer that grows by this much, wrapping, from each thread to the next. C holds the first thread's.
    Linear(u32),
    Varying,
}

/// When a value is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Level {
    /// Before any thread starts.
    Launch,
    /// Before a [run](runs) starts.
    Run,
    /// Where its statement stands.
    InPlace,
}

/// Which threads make a gang.
#[derive(Clone, Copy)]
pub(super) enum Gang {
    /// Neighbours along x, of a free kernel.
    Anywhere,
    /// Neighbours along x, of a free kernel, that lie within one run.
    InRun,
    /// This many neighbours by local index.
    InWorkgroup { size: [u32; 3], threads: u32 },
}

impl Shape {
    pub fn is_uniform(self) -> bool {
        matches!(self, Shape::Shared | Shape::Uniform)
    }

    fn stride(self) -> Option<u32> {
        match self {
            Shape::Shared | Shape::Uniform => Some(0),
            Shape::Linear(stride) => Some(stride),
            Shape::Varying => None,
        }
    }

    fn with_stride(stride: u32) -> Shape {
        if stride == 0 { Shape::Uniform } else { Shape::Linear(stride) }
    }

    /// The most precise shape that holds both.
    fn join(self, other: Shape) -> Shape {
        match (self, other) {
            _ if self == other => self,
            _ if self.is_uniform() && other.is_uniform() => Shape::Uniform,
            _ => Shape::Varying,
        }
    }

    /// The shape of a choice among values of this shape.
    fn chosen_by(self, condition: Shape) -> Shape {
        if matches!(self, Shape::Linear(_)) && condition.is_uniform() { self } else { self.join(condition) }
    }
}

pub(super) struct Shapes<'a> {
    pub facts: &'a Facts<'a>,
    pub gang: Gang,
    pub levels: Arena<Value, Level>,
    /// What must hold of a run for a value to have its shape.
    pub assumptions: Arena<Value, Option<Assumption>>,
    /// Whether a value depends on what each thread has loaded, so that no processor can predict a branch on it.
    pub follows_data: Arena<Value, bool>,
    shapes: Arena<Value, Option<Shape>>,
    widened: bool,
    hoisted_loads: usize,
}

impl std::ops::Index<Value> for Shapes<'_> {
    type Output = Shape;

    fn index(&self, value: Value) -> &Shape {
        self.shapes[value].as_ref().unwrap_or(&Shape::Varying)
    }
}

impl<'a> Shapes<'a> {
    /// A loop's variables start with the shapes of their initial values, and widen until nothing changes.
    pub fn of(facts: &'a Facts<'a>, gang: Gang) -> Shapes<'a> {
        let mut shapes = Shapes::all(None, facts, gang);
        while std::mem::take(&mut shapes.widened) {
            shapes.hoisted_loads = 0;
            shapes.block(&facts.kernel.body, true);
        }
        shapes
    }

    /// The shapes for scalar code, which runs [one thread](super::one_by_one) and hoists nothing.
    pub fn of_one_thread(facts: &'a Facts<'a>) -> Shapes<'a> {
        Shapes::all(Some(Shape::Uniform), facts, Gang::Anywhere)
    }

    fn all(shape: Option<Shape>, facts: &'a Facts<'a>, gang: Gang) -> Shapes<'a> {
        let types = &facts.kernel.types;
        let (levels, assumptions, follows_data) = (types.table(Level::InPlace), types.table(None), types.table(false));
        Shapes {
            facts,
            gang,
            levels,
            assumptions,
            follows_data,
            shapes: types.table(shape),
            widened: true,
            hoisted_loads: 0,
        }
    }

    /// Whether a condition is known before a run starts, and holds for all of it.
    pub fn is_settled(&self, condition: Value) -> bool {
        self.levels[condition] <= Level::Run
    }

    fn block(&mut self, block: &[Stmt], unconditional: bool) {
        for stmt in block {
            // Only a statement that the gangs run in step can give them all one variable.
            let scope = || if is_collective(&stmt.kind) { Shape::Shared } else { Shape::Uniform };
            match &stmt.kind {
                StmtKind::Let(value, op) => self.operation(*value, *op, unconditional),
                StmtKind::If(branch) => {
                    stmt.kind.blocks().for_each(|inner| self.block(inner, false));
                    let condition = self[branch.condition].join(scope());
                    for merge in &branch.merges {
                        let sources = [branch.condition, merge.then, merge.otherwise];
                        self.follows_data[merge.result] = sources.iter().any(|&source| self.follows_data[source]);
                        self.shapes[merge.result] =
                            Some(self[merge.then].join(self[merge.otherwise]).chosen_by(condition));
                    }
                }
                StmtKind::Loop(repeat) => {
                    let scope = scope();
                    for carry in &repeat.carried {
                        self.widen(carry.current, self[carry.initial].chosen_by(scope));
                    }
                    stmt.kind.blocks().for_each(|inner| self.block(inner, false));
                    for carry in &repeat.carried {
                        self.widen(carry.current, self[carry.next]);
                        self.shapes[carry.result] = Some(self[carry.current].chosen_by(self[repeat.condition]));
                    }
                }
                _ => {}
            }
        }
    }

    fn widen(&mut self, value: Value, shape: Shape) {
        let old = self.shapes[value];
        self.shapes[value] = Some(old.map_or(shape, |old| old.join(shape)));
        self.widened |= old.is_some() && old != self.shapes[value];
    }

    fn operation(&mut self, value: Value, op: Op, unconditional: bool) {
        let mut level = match op {
            Op::Builtin(Builtin::GlobalId(_)) if matches!(self.gang, Gang::InRun) => Level::Run,
            Op::Builtin(Builtin::GroupCount(_) | Builtin::SubgroupSize | Builtin::SubgroupCount) => Level::Launch,
            Op::Builtin(_) => Level::InPlace,
            Op::Load(access) if unconditional && self.facts.is_read_only(access.memory) => Level::Launch,
            _ if op.is_pure() => Level::Launch,
            _ => Level::InPlace,
        };
        op.for_each_operand(|operand| level = level.max(self.levels[operand]));
        if level == Level::Launch && op.access().is_some() {
            self.hoisted_loads += 1;
            level = if self.hoisted_loads > MAX_HOISTED_LOADS { Level::InPlace } else { level };
        }
        let mut shape = self.transfer(op, self.facts.kernel.types[value]);
        if (level, shape) == (Level::Run, Shape::Varying) {
            match runs::assume(self, value, op) {
                Some((assumed, assumption)) => (shape, self.assumptions[value]) = (assumed, Some(assumption)),
                None => level = Level::InPlace,
            }
        }
        let mut follows_data = op.access().is_some() && shape == Shape::Varying;
        op.for_each_operand(|operand| follows_data |= self.follows_data[operand]);
        (self.shapes[value], self.levels[value], self.follows_data[value]) = (Some(shape), level, follows_data);
    }

    fn transfer(&self, op: Op, ty: Type) -> Shape {
        let mut operands = Shape::Shared;
        op.for_each_operand(|operand| operands = operands.join(self[operand]));
        match op {
            Op::Builtin(builtin) => self.builtin(builtin),
            Op::Load(access) if self.facts.is_private(access.memory) || !operands.is_uniform() => Shape::Varying,
            Op::Load(access) if self.facts.is_read_only(access.memory) => operands,
            // Gangs run one after another, so two of them may see different contents.
            Op::Load(_) | Op::Subgroup(Subgroup::Ballot { .. } | Subgroup::Reduce(_) | Subgroup::First, _) => {
                Shape::Uniform
            }
            Op::Uniform(operand) => self[operand],
            _ if !op.is_pure() => Shape::Varying,
            _ if operands.is_uniform() => operands,
            Op::Select(condition, a, b) => self[a].join(self[b]).chosen_by(self[condition]),
            _ if matches!(ty, Type::I32 | Type::U32) => self.stride(op).map_or(Shape::Varying, Shape::with_stride),
            _ => Shape::Varying,
        }
    }

    fn stride(&self, op: Op) -> Option<u32> {
        let stride = |value| self[value].stride();
        let constant = |value| self.facts.constant(value).map(|bits| bits as u32);
        let scaled = |a, b| Some(stride(a)?.wrapping_mul(constant(b)?));
        match op {
            Op::Convert(a) | Op::Bitcast(a) => stride(a),
            Op::Unary(Unary::Neg | Unary::Not, a) => Some(stride(a)?.wrapping_neg()),
            Op::Binary(Binary::Add, a, b) => Some(stride(a)?.wrapping_add(stride(b)?)),
            Op::Binary(Binary::Sub, a, b) => Some(stride(a)?.wrapping_sub(stride(b)?)),
            Op::Binary(Binary::Mul, a, b) => scaled(a, b).or_else(|| scaled(b, a)),
            Op::Binary(Binary::Shl, a, b) => Some(stride(a)?.wrapping_shl(constant(b)?)),
            _ => None,
        }
    }

    fn builtin(&self, builtin: Builtin) -> Shape {
        match self.gang {
            Gang::InWorkgroup { size, threads } => {
                Digit::of(builtin, size).map_or(Shape::Shared, |digit| digit.shape(size, threads))
            }
            _ if builtin == Builtin::GlobalId(0) => Shape::Linear(1),
            _ => Shape::Uniform,
        }
    }
}
