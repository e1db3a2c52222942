//! Built-in functions that graphics drivers get wrong for some operands. Each becomes a function of `functions.wgsl`,
//! unless its operand is sure to be harmless.

use super::Features;
use crate::Arena;
use crate::ir::{Binary, Kernel, Op, StmtKind, Type, Unary, Value, walk};

/// What a float may be.
#[derive(Clone, Copy)]
struct Bounds {
    low: f64,
    high: f64,
    may_be_nan: bool,
}

const ANY: Bounds = Bounds { low: f64::NEG_INFINITY, high: f64::INFINITY, may_be_nan: true };

impl Bounds {
    fn between(low: f64, high: f64) -> Bounds {
        Bounds { low, high, may_be_nan: false }
    }

    fn or(self, other: Bounds) -> Bounds {
        let may_be_nan = self.may_be_nan || other.may_be_nan;
        Bounds { low: self.low.min(other.low), high: self.high.max(other.high), may_be_nan }
    }

    fn abs(self) -> Bounds {
        Bounds { low: self.low.max(-self.high).max(0.0), high: self.high.max(-self.low), ..self }
    }

    fn is_within(self, low: f64, high: f64) -> bool {
        !self.may_be_nan && low <= self.low && self.high <= high
    }

    /// For an operation whose extremes are at the corners. It leaves room for rounding, and for flushing to zero.
    fn corners(self, other: Bounds, apply: fn(f64, f64) -> f64) -> Bounds {
        let ends = [self.low, self.high].map(|a| [other.low, other.high].map(|b| apply(a, b))).concat();
        let is_tame = !self.may_be_nan && !other.may_be_nan && ends.iter().all(|end| end.abs() < 1e38);
        let widened = |end: f64| Bounds::between(end - end.abs() * 1e-6 - 1e-37, end + end.abs() * 1e-6 + 1e-37);
        ends.into_iter().map(widened).reduce(Bounds::or).filter(|_| is_tame).unwrap_or(ANY)
    }

    /// A NaN gives way to the other operand.
    fn extreme(self, other: Bounds, pick: fn(f64, f64) -> f64) -> Bounds {
        let mut both = Bounds::between(pick(self.low, other.low), pick(self.high, other.high));
        both = if self.may_be_nan { both.or(other) } else { both };
        both = if other.may_be_nan { both.or(self) } else { both };
        Bounds { may_be_nan: self.may_be_nan && other.may_be_nan, ..both }
    }
}

pub(super) struct Math {
    bounds: Arena<Value, Bounds>,
    features: Features,
}

impl Math {
    pub fn new(kernel: &Kernel, features: Features) -> Math {
        let mut bounds = kernel.types.table(ANY);
        walk(&kernel.body, &mut |stmt| match stmt.kind {
            StmtKind::Let(value, op) if kernel.types[value] == Type::F32 => {
                bounds[value] = bounds_of(op, kernel, &bounds)
            }
            _ => {}
        });
        Math { bounds, features }
    }

    /// `None` if the driver's own will do.
    pub fn expression(&self, op: Op, ty: Type, type_of: impl Fn(Value) -> Type) -> Option<String> {
        let is_for_swiftshader = self.features.is_for_swiftshader;
        match op {
            Op::Binary(op @ (Binary::Min | Binary::Max), a, b) if ty.is_float() && !self.features.min_ignores_nan => {
                let number = |own: Value, other: Value| match self.bounds[own].may_be_nan {
                    true => format!("select({own}, {other}, is_nan_{ty}({own}))"),
                    false => own.to_string(),
                };
                Some(format!("{op}({}, {})", number(a, b), number(b, a)))
            }
            _ if ty != Type::F32 => None,
            Op::Convert(a) if type_of(a) == Type::U32 && is_for_swiftshader => Some(format!("f32_from_u32({a})")),
            Op::Binary(Binary::Pow, a, b)
                if self.bounds[a].is_within(1e-37, 1e38) && self.bounds[b].is_within(-1e38, 1e38) =>
            {
                None
            }
            Op::Binary(op @ (Binary::Pow | Binary::Atan2), a, b) => Some(format!("{op}_f32({a}, {b})")),
            Op::Unary(op, a) => {
                let size = self.bounds[a].abs();
                let is_harmless = match op {
                    Unary::Tanh => size.is_within(0.125, 10.0),
                    Unary::Sinh => size.is_within(0.25, 88.0),
                    Unary::Cosh => size.is_within(0.0, 88.0),
                    Unary::Asinh => self.bounds[a].is_within(0.125, 1e18),
                    Unary::Acosh => self.bounds[a].is_within(1.125, 1e18),
                    Unary::Atanh => size.is_within(0.125, 0.999),
                    Unary::Exp | Unary::Exp2 if is_for_swiftshader => !size.may_be_nan,
                    Unary::Log | Unary::Log2 if is_for_swiftshader => self.bounds[a].is_within(1e-37, 1e38),
                    Unary::Atan => !size.may_be_nan,
                    Unary::Asin | Unary::Acos => false,
                    _ => true,
                };
                (!is_harmless).then(|| format!("{op}_f32({a})"))
            }
            _ => None,
        }
    }
}

fn bounds_of(op: Op, kernel: &Kernel, bounds: &Arena<Value, Bounds>) -> Bounds {
    let product = |a: Value, b: Value| bounds[a].corners(bounds[b], |a, b| a * b);
    match op {
        Op::Const(bits) if !f32::from_bits(bits as u32).is_nan() => {
            let number = f32::from_bits(bits as u32).into();
            Bounds::between(number, number)
        }
        Op::Convert(a) if kernel.types[a].is_integer() => {
            let most = kernel.types[a].mask() as f64 + 1.0;
            Bounds::between(if kernel.types[a].is_signed() { -most } else { 0.0 }, most)
        }
        Op::Unary(Unary::Abs, a) => bounds[a].abs(),
        Op::Unary(Unary::Neg, a) => Bounds { low: -bounds[a].high, high: -bounds[a].low, ..bounds[a] },
        Op::Select(_, a, b) => bounds[a].or(bounds[b]),
        Op::Binary(Binary::Add, a, b) => bounds[a].corners(bounds[b], |a, b| a + b),
        Op::Binary(Binary::Sub, a, b) => bounds[a].corners(bounds[b], |a, b| a - b),
        Op::Binary(Binary::Mul, a, b) => product(a, b),
        Op::Fma(a, b, c) => product(a, b).corners(bounds[c], |a, b| a + b),
        Op::Binary(Binary::Min, a, b) => bounds[a].extreme(bounds[b], f64::min),
        Op::Binary(Binary::Max, a, b) => bounds[a].extreme(bounds[b], f64::max),
        _ => ANY,
    }
}
