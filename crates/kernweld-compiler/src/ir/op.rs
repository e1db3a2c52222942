//! Types and operations. [`super::eval`] is the definition of what each pure operation computes.

use super::{MemoryId, Value};

/// The type of a value, or of a cell of memory.
///
/// There is no 16-bit arithmetic. Front ends hold an `f16` in an `F32` and round after each operation, which gives
/// the same results, and hold a 16-bit integer in 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Type {
    /// As a cell, only in a [`super::Emit::variable`].
    Bool,
    /// Only a cell: a load gives a `U32`, and a store takes the low bits of one.
    U8,
    /// Only a cell, like `U8`.
    U16,
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
}

impl Type {
    pub fn size(self) -> u64 {
        match self {
            Type::U8 => 1,
            Type::U16 => 2,
            Type::Bool | Type::I32 | Type::U32 | Type::F32 => 4,
            Type::I64 | Type::U64 | Type::F64 => 8,
        }
    }

    /// The type of the values that a cell of this type gives and takes.
    pub fn register(self) -> Type {
        if matches!(self, Type::U8 | Type::U16) { Type::U32 } else { self }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Type::F32 | Type::F64)
    }

    pub fn is_integer(self) -> bool {
        !self.is_float() && self != Type::Bool
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Type::I32 | Type::I64)
    }

    /// All the bits that a value of this type has.
    pub fn mask(self) -> u64 {
        if self == Type::Bool { 1 } else { u64::MAX >> (64 - 8 * self.size()) }
    }
}

/// One cell of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub memory: MemoryId,
    pub ty: Type,
    /// A `U32` that counts cells of `ty`: the byte address is `index * ty.size()`, computed without overflow.
    pub index: Value,
    /// The bounds check. When it is false a load gives zero, a store is dropped, and `index` may be anything;
    /// otherwise the cell is inside the memory.
    pub guard: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// Bits, zero-extended.
    Const(u64),
    /// A scalar that the host supplies. In a plan it indexes the launch's `params`; before, the graph's table.
    Param(u32),
    Builtin(Builtin),
    /// How many whole elements of `stride` bytes a binding holds after its first `offset`. Binding removes it.
    Length {
        memory: MemoryId,
        offset: u32,
        stride: u32,
    },
    Unary(Unary, Value),
    /// Both operands have the result's type, except that a shift count is a `U32`.
    Binary(Binary, Value, Value),
    Compare(Compare, Value, Value),
    /// `a * b + c`, rounded once.
    Fma(Value, Value, Value),
    /// `if condition { first } else { second }`
    Select(Value, Value, Value),
    /// Rust's `as`, between numbers: floats saturate to integers, and NaN gives 0.
    Convert(Value),
    /// The same bits in a type of the same size. To the operand's own type, it is a plain copy.
    Bitcast(Value),
    /// The operand, which the kernel promises is the same throughout the workgroup.
    Uniform(Value),
    Load(Access),
    AtomicLoad(Access),
    /// Relaxed. Gives the cell's old value.
    Atomic(AtomicOp, Access, Value),
    /// Never fails spuriously. Gives the cell's old value.
    CompareExchange {
        access: Access,
        expected: Value,
        value: Value,
    },
    /// Among the threads of the subgroup that run this statement together.
    Subgroup(Subgroup, Value),
}

/// Every one is a `U32`. Axes are 0, 1 and 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Deserialize)]
pub enum Builtin {
    GlobalId(u8),
    LocalId(u8),
    GroupId(u8),
    GroupCount(u8),
    SubgroupLane,
    SubgroupSize,
    SubgroupId,
    SubgroupCount,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Deserialize)]
pub enum Unary {
    /// Wraps on integers.
    Neg,
    /// Logical on `Bool`, bitwise on integers.
    Not,
    /// Wraps on integers.
    Abs,
    CountOnes,
    LeadingZeros,
    ReverseBits,
    /// `F32` to the bits of the nearest `f16`, ties to even, in a `U32`.
    ToHalf,
    /// The `f16` in the low bits of a `U32`, as an `F32`.
    FromHalf,
    /// As `ToHalf`, for a `bf16`. A NaN keeps its leading bits, and becomes quiet.
    ToBfloat,
    /// As `FromHalf`, for a `bf16`.
    FromBfloat,
    Floor,
    Ceil,
    /// Ties go to even.
    Round,
    Trunc,
    Sqrt,
    InverseSqrt,
    Exp,
    Exp2,
    Log,
    Log2,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Deserialize)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    /// On integers, `x / 0` and `MIN / -1` are `x`.
    Div,
    /// It has the sign of `x`. On integers, `x % 0` and `MIN % -1` are 0. On floats it is C's `fmod`, which is exact.
    Rem,
    /// Ignores a NaN operand. Which of two zeros it gives is the device's choice.
    Min,
    Max,
    And,
    Or,
    Xor,
    /// The count wraps at the type's width.
    Shl,
    /// Arithmetic on signed types.
    Shr,
    /// As C's `pow`.
    Pow,
    Atan2,
    /// The first operand, but with the derivative of the second. Lowering removes it.
    WithGradient,
}

/// With a NaN operand, only `Ne` holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Deserialize)]
pub enum Compare {
    Eq,
    Ne,
    Lt,
    Le,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Deserialize)]
pub enum AtomicOp {
    /// `Add`, `Min`, `Max`, `And`, `Or` or `Xor`. Floats have only `Add`.
    Apply(Binary),
    Exchange,
}

/// A combining operation is `Add`, `Mul`, `Min`, `Max`, `And`, `Or` or `Xor`; a scan's is `Add` or `Mul`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subgroup {
    /// One of the four 32-bit words of the mask of threads whose operand is true.
    Ballot {
        word: u8,
    },
    /// Also `And` and `Or` of `Bool`s.
    Reduce(Binary),
    InclusiveScan(Binary),
    ExclusiveScan(Binary),
    /// The operand of the first running thread.
    First,
    /// The operand of the thread in this lane; unspecified if none runs there.
    Shuffle(Value),
}

impl Unary {
    /// Whether every device gives the same bits.
    pub fn is_exact(self) -> bool {
        use Unary::*;
        matches!(
            self,
            Neg | Not
                | Abs
                | CountOnes
                | LeadingZeros
                | ReverseBits
                | ToHalf
                | FromHalf
                | ToBfloat
                | FromBfloat
                | Floor
                | Ceil
                | Round
                | Trunc
                | Sqrt
        )
    }
}

impl Binary {
    /// Whether every device gives the same bits.
    pub fn is_exact(self) -> bool {
        !matches!(self, Binary::Pow | Binary::Atan2)
    }
}

impl Access {
    fn operands_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        std::iter::once(&mut self.index).chain(&mut self.guard)
    }

    pub(super) fn for_each_operand_mut(&mut self, visit: &mut impl FnMut(&mut Value)) {
        self.operands_mut().for_each(visit);
    }
}

impl Op {
    /// Whether the result depends on nothing but the operands and the thread.
    pub fn is_pure(&self) -> bool {
        self.access().is_none() && !matches!(self, Op::Subgroup(..) | Op::Uniform(_))
    }

    /// Whether it computes its result from its operands alone.
    pub fn is_arithmetic(&self) -> bool {
        use Op::*;
        matches!(self, Unary(..) | Binary(..) | Compare(..) | Fma(..) | Select(..) | Convert(_) | Bitcast(_))
    }

    /// Whether every device gives the same bits.
    pub fn is_exact(&self) -> bool {
        match self {
            Op::Unary(op, _) => op.is_exact(),
            Op::Binary(op, ..) => op.is_exact(),
            _ => true,
        }
    }

    pub fn access(&self) -> Option<Access> {
        let mut op = *self;
        op.access_mut().copied()
    }

    pub fn access_mut(&mut self) -> Option<&mut Access> {
        match self {
            Op::Load(access)
            | Op::AtomicLoad(access)
            | Op::Atomic(_, access, _)
            | Op::CompareExchange { access, .. } => Some(access),
            _ => None,
        }
    }

    pub fn for_each_operand(mut self, mut visit: impl FnMut(Value)) {
        self.for_each_operand_mut(|value| visit(*value));
    }

    pub fn for_each_operand_mut(&mut self, mut visit: impl FnMut(&mut Value)) {
        if let Some(access) = self.access_mut() {
            access.for_each_operand_mut(&mut visit);
        }
        match self {
            Op::Const(_) | Op::Param(_) | Op::Builtin(_) | Op::Length { .. } | Op::Load(_) | Op::AtomicLoad(_) => {}
            Op::Binary(_, a, b)
            | Op::Compare(_, a, b)
            | Op::CompareExchange { expected: a, value: b, .. }
            | Op::Subgroup(Subgroup::Shuffle(b), a) => [a, b].into_iter().for_each(visit),
            Op::Unary(_, a)
            | Op::Convert(a)
            | Op::Bitcast(a)
            | Op::Uniform(a)
            | Op::Atomic(_, _, a)
            | Op::Subgroup(_, a) => visit(a),
            Op::Fma(a, b, c) | Op::Select(a, b, c) => [a, b, c].into_iter().for_each(visit),
        }
    }
}
