//! The numeric built-in functions, by the formulas of the WGSL specification.

use naga::MathFunction as F;

use super::{bits, linear};
use crate::front::item::Item;
use crate::front::lane::Lane;
use crate::front::scalar::Scalar;
use crate::ir::{Binary, Compare, Unary};

/// Gives `None` for a function that WGSL does not have.
pub(super) fn call<'k>(function: F, arguments: &[Item<'k>]) -> Option<Item<'k>> {
    if arguments[0].lanes()[0].scalar == Scalar::F16 {
        // One rounding at the end is cheaper than one for each step of a formula, and `length` does not overflow.
        let widened: Vec<_> = arguments.iter().map(|argument| argument.map(&|x| x.retag(x.scalar.wide()))).collect();
        let narrow = |x: Lane<'k>| x.convert(if x.scalar.is_float() { Scalar::F16 } else { Scalar::I16 });
        return call(function, &widened).map(|result| result.map(&narrow));
    }
    let each = |f: &dyn Fn(&[Lane<'k>]) -> Lane<'k>| Item::zip(arguments, &f);
    if let Some(op) = instruction(function) {
        return Some(each(&|x| x[0].unary(op)));
    }
    Some(match function {
        F::Min => each(&|x| x[0].min(x[1])),
        F::Max => each(&|x| x[0].max(x[1])),
        F::Pow => each(&|x| x[0].binary(Binary::Pow, x[1])),
        F::Atan2 => each(&|x| x[0].binary(Binary::Atan2, x[1])),
        F::Clamp => each(&|x| x[0].clamp(x[1], x[2])),
        F::Saturate => each(&|x| x[0].clamp(0.0, 1.0)),
        F::Radians => each(&|x| x[0] * 1_f64.to_radians()),
        F::Degrees => each(&|x| x[0] * 1_f64.to_degrees()),
        F::Fract => each(&|x| x[0] - x[0].unary(Unary::Floor)),
        F::Sign => each(&|x| sign(x[0])),
        F::Fma => each(&|x| x[0].fma(x[1], x[2])),
        F::Mix => each(&|x| x[0] * (x[2].like(1.0) - x[2]) + x[1] * x[2]),
        F::Step => each(&|x| x[0].compare(Compare::Le, x[1]).convert(x[0].scalar)),
        F::SmoothStep => each(&|x| smoothstep(x[0], x[1], x[2])),
        F::QuantizeToF16 => each(&|x| x[0].convert(Scalar::F16).convert(Scalar::F32)),
        F::Ldexp => each(&|x| ldexp(x[0], x[1])),
        F::Modf => pair(&arguments[0], modf),
        F::Frexp => pair(&arguments[0], frexp),
        _ => return linear::call(function, arguments).or_else(|| bits::call(function, arguments)),
    })
}

fn instruction(function: F) -> Option<Unary> {
    Some(match function {
        F::Abs => Unary::Abs,
        F::Floor => Unary::Floor,
        F::Ceil => Unary::Ceil,
        F::Round => Unary::Round,
        F::Trunc => Unary::Trunc,
        F::Sqrt => Unary::Sqrt,
        F::InverseSqrt => Unary::InverseSqrt,
        F::Exp => Unary::Exp,
        F::Exp2 => Unary::Exp2,
        F::Log => Unary::Log,
        F::Log2 => Unary::Log2,
        F::Sin => Unary::Sin,
        F::Cos => Unary::Cos,
        F::Tan => Unary::Tan,
        F::Asin => Unary::Asin,
        F::Acos => Unary::Acos,
        F::Atan => Unary::Atan,
        F::Sinh => Unary::Sinh,
        F::Cosh => Unary::Cosh,
        F::Tanh => Unary::Tanh,
        F::Asinh => Unary::Asinh,
        F::Acosh => Unary::Acosh,
        F::Atanh => Unary::Atanh,
        _ => return None,
    })
}

/// A struct of two members, each shaped like the argument.
fn pair<'k>(argument: &Item<'k>, split: fn(Lane<'k>) -> (Lane<'k>, Lane<'k>)) -> Item<'k> {
    let (first, second) = argument.lanes().into_iter().map(split).unzip();
    [first, second].into_iter().map(Item::from_lanes).collect()
}

/// Zero and NaN give themselves.
fn sign(x: Lane<'_>) -> Lane<'_> {
    x.gt(0).select(x.like(1), x.lt(0).select(-x.like(1), x))
}

fn smoothstep<'k>(low: Lane<'k>, high: Lane<'k>, x: Lane<'k>) -> Lane<'k> {
    let t = ((x - low) / (high - low)).clamp(0.0, 1.0);
    t * t * (t.like(3.0) - t * 2.0)
}

fn modf(x: Lane<'_>) -> (Lane<'_>, Lane<'_>) {
    let whole = x.unary(Unary::Trunc);
    (x - whole, whole)
}

/// The exponent of the largest finite numbers, which is also the bias of the exponent field.
fn bias(float: Scalar) -> u64 {
    (1 << (float.width() - float.precision() - 1)) - 1
}

/// 2 to an `i32` exponent in the normal range.
fn power_of_two(exponent: Lane<'_>, float: Scalar) -> Lane<'_> {
    ((exponent + bias(float)).convert(float.unsigned()) << (float.precision() - 1)).bitcast(float)
}

/// Three factors span the whole range. A step down stops short by the precision, so that only the last one rounds.
fn ldexp<'k>(mut x: Lane<'k>, mut exponent: Lane<'k>) -> Lane<'k> {
    let float = x.scalar;
    let (lowest, highest) = (-exponent.like(bias(float) - 1), exponent.like(bias(float)));
    for _ in 0..2 {
        let step = exponent.gt(highest).select(highest, exponent.lt(lowest).select(lowest + float.precision(), 0));
        x = x * power_of_two(step, float);
        exponent = exponent - step;
    }
    x * power_of_two(exponent.clamp(lowest, highest), float)
}

/// Zero, infinity and NaN give themselves and an exponent of 0. In naga the exponent is as wide as the float.
fn frexp<'k>(x: Lane<'k>) -> (Lane<'k>, Lane<'k>) {
    let (float, shift) = (x.scalar, x.scalar.precision() - 1);
    let (half, ones) = (bias(float) - 1, 2 * bias(float) + 1);
    let field = |bits: Lane<'k>| ((bits >> shift) & ones).convert(Scalar::I32);

    let is_subnormal = field(x.bitcast(float.unsigned())).eq(0);
    let bits = is_subnormal.select(x * (1_u64 << shift), x).bitcast(float.unsigned());
    let biased = field(bits);
    let fraction = ((bits & !(ones << shift)) | (half << shift)).bitcast(float);
    let exponent = biased - is_subnormal.select(biased.like(half + shift), half);
    let is_ordinary = biased.gt(0) & biased.lt(ones);
    let as_wide = if float == Scalar::F64 { Scalar::I64 } else { Scalar::I32 };
    (is_ordinary.select(fraction, x), is_ordinary.select(exponent, 0).convert(as_wide))
}
