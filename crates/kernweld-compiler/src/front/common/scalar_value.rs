//! One scalar, and its arithmetic.
//!
//! Operations on known values are computed on the spot. That evaluates overrides, and it means that a constant needs
//! no statement until it is used, so it is visible in every region.

use super::code::Code;
use super::scalar::Scalar;
use crate::Id;
use crate::graph::Number;
use crate::ir::eval::{self, Bits};
use crate::ir::{Binary, Compare, Emit, Op, Type, Unary, Value};

#[derive(Clone, Copy)]
pub struct ScalarValue<'k> {
    pub code: &'k Code,
    pub scalar: Scalar,
    held: Held,
}

/// In the scalar's [register](Scalar::register) type.
#[derive(Clone, Copy)]
enum Held {
    Known(u64),
    Computed(Value),
}

/// The other operand of an operation: a lane, or a literal that takes the first operand's type.
pub trait Operand<'k> {
    fn beside(self, first: ScalarValue<'k>) -> ScalarValue<'k>;
}

impl<'k> Operand<'k> for ScalarValue<'k> {
    fn beside(self, _: ScalarValue<'k>) -> ScalarValue<'k> {
        self
    }
}

impl<'k> Operand<'k> for u64 {
    fn beside(self, first: ScalarValue<'k>) -> ScalarValue<'k> {
        ScalarValue::known(first.code, Scalar::U64, self).convert(first.scalar)
    }
}

impl<'k> Operand<'k> for f64 {
    fn beside(self, first: ScalarValue<'k>) -> ScalarValue<'k> {
        ScalarValue::known(first.code, Scalar::F64, self.raw()).convert(first.scalar)
    }
}

impl<'k> ScalarValue<'k> {
    pub fn known(code: &'k Code, scalar: Scalar, bits: u64) -> Self {
        ScalarValue { code, scalar, held: Held::Known(bits) }
    }

    pub fn computed(code: &'k Code, scalar: Scalar, value: Value) -> Self {
        ScalarValue { code, scalar, held: Held::Computed(value) }
    }

    /// `number`, if the type can hold it.
    pub fn from_number(code: &'k Code, scalar: Scalar, number: Number) -> Option<Self> {
        let bits = scalar.element().encode(number)?;
        match scalar {
            Scalar::Bool => (bits <= 1).then(|| code.bool(bits == 1)),
            _ => Some(ScalarValue::known(code, scalar.unsigned(), bits).bitcast(scalar)),
        }
    }

    /// A literal of this lane's type.
    pub fn like(self, literal: impl Operand<'k>) -> Self {
        literal.beside(self)
    }

    pub fn known_bits(self) -> Option<u64> {
        match self.held {
            Held::Known(bits) => Some(bits),
            Held::Computed(_) => None,
        }
    }

    pub fn value(self) -> Value {
        match self.held {
            Held::Known(bits) => self.code.builder().constant(self.scalar.register(), bits),
            Held::Computed(value) => value,
        }
    }

    /// The same register, read as another type that it holds.
    pub fn retag(self, scalar: Scalar) -> Self {
        debug_assert_eq!(self.scalar.register(), scalar.register());
        ScalarValue { scalar, ..self }
    }

    /// One arithmetic operation of the IR, as it is.
    pub fn apply<const N: usize>(scalar: Scalar, operands: [Self; N], op: impl Fn([Value; N]) -> Op) -> Self {
        let code = operands[0].code;
        if operands.iter().any(|operand| operand.known_bits().is_none()) {
            return code.op(scalar, op(operands.map(ScalarValue::value)));
        }
        let bits = operands.map(|operand| operand.known_bits().unwrap_or_default());
        let operand = |value: Value| (operands[value.index()].scalar.register(), &bits[value.index()]);
        ScalarValue::known(code, scalar, eval::scalar(op(std::array::from_fn(Value::new)), scalar.register(), operand))
    }

    /// Brings the result of an operation on registers back into a narrower type.
    pub fn narrowed(self) -> Self {
        let wide = self.retag(self.scalar.wide());
        match self.scalar {
            Scalar::U8 => (wide & 0xFF).retag(Scalar::U8),
            Scalar::U16 => (wide & 0xFFFF).retag(Scalar::U16),
            Scalar::I8 => (wide << 24 >> 24).retag(Scalar::I8),
            Scalar::I16 => (wide << 16 >> 16).retag(Scalar::I16),
            Scalar::F16 | Scalar::BF16 => self.bitcast(Scalar::U16).bitcast(self.scalar),
            _ => self,
        }
    }

    pub fn unary(self, op: Unary) -> Self {
        let result = ScalarValue::apply(self.scalar, [self], |[a]| Op::Unary(op, a));
        let keeps_magnitude = self.scalar.is_float() && matches!(op, Unary::Neg | Unary::Abs);
        if keeps_magnitude { result } else { result.narrowed() }
    }

    pub fn binary(self, op: Binary, other: impl Operand<'k>) -> Self {
        let other = if matches!(op, Binary::Shl | Binary::Shr) {
            let count = other.beside(self.code.u32(0)).convert(Scalar::U32);
            if self.scalar.width() < 32 { count & (self.scalar.width() - 1) } else { count }
        } else {
            other.beside(self)
        };
        let result = ScalarValue::apply(self.scalar, [self, other], |[a, b]| Op::Binary(op, a, b));
        match op {
            Binary::Min | Binary::Max | Binary::And | Binary::Or | Binary::Xor | Binary::Shr | Binary::Rem => result,
            Binary::WithGradient => result,
            _ => result.narrowed(),
        }
    }

    pub fn compare(self, op: Compare, other: impl Operand<'k>) -> Self {
        ScalarValue::apply(Scalar::Bool, [self, other.beside(self)], |[a, b]| Op::Compare(op, a, b))
    }

    pub fn eq(self, other: impl Operand<'k>) -> Self {
        self.compare(Compare::Eq, other)
    }

    pub fn lt(self, other: impl Operand<'k>) -> Self {
        self.compare(Compare::Lt, other)
    }

    pub fn gt(self, other: impl Operand<'k>) -> Self {
        other.beside(self).lt(self)
    }

    /// `if self { then } else { otherwise }`
    pub fn select(self, then: Self, otherwise: impl Operand<'k>) -> Self {
        ScalarValue::apply(then.scalar, [self, then, otherwise.beside(then)], |[condition, a, b]| {
            Op::Select(condition, a, b)
        })
    }

    pub fn min(self, other: impl Operand<'k>) -> Self {
        self.binary(Binary::Min, other)
    }

    pub fn max(self, other: impl Operand<'k>) -> Self {
        self.binary(Binary::Max, other)
    }

    pub fn clamp(self, low: impl Operand<'k>, high: impl Operand<'k>) -> Self {
        self.max(low).min(high)
    }

    /// `self * factor + addend`, rounded once.
    pub fn fma(self, factor: Self, addend: Self) -> Self {
        ScalarValue::apply(self.scalar, [self, factor, addend], |[a, b, c]| Op::Fma(a, b, c))
    }

    /// `%`, which on floats is C's `fmod`.
    pub fn remainder(self, divisor: Self) -> Self {
        self.binary(Binary::Rem, divisor)
    }

    /// As a cell of this type holds it.
    pub fn to_cell(self, cell: Type) -> Self {
        match (self.scalar, cell) {
            (Scalar::Bool, Type::U32) => self.convert(Scalar::U32),
            (_, Type::U8 | Type::U16) => self.bitcast(self.scalar.unsigned()),
            _ => self,
        }
    }

    /// Loads a scalar from a cell that [`ScalarValue::to_cell`] filled.
    pub fn from_cell(code: &'k Code, scalar: Scalar, cell: Type, load: Op) -> Self {
        match (scalar, cell) {
            (Scalar::Bool, Type::U32) => code.op(Scalar::U32, load).convert(Scalar::Bool),
            (_, Type::U8 | Type::U16) => code.op(scalar.unsigned(), load).bitcast(scalar),
            _ => code.op(scalar, load),
        }
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident),*) => {$(
        impl<'k, Other: Operand<'k>> std::ops::$trait<Other> for ScalarValue<'k> {
            type Output = Self;
            fn $method(self, other: Other) -> Self {
                self.binary(Binary::$op, other)
            }
        }
    )*};
}

operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Shl shl Shl, Shr shr Shr);
operators!(BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);

impl std::ops::Neg for ScalarValue<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.unary(Unary::Neg)
    }
}

impl std::ops::Not for ScalarValue<'_> {
    type Output = Self;
    fn not(self) -> Self {
        self.unary(Unary::Not)
    }
}
