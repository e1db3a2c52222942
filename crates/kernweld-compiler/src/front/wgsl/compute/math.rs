//! The numeric built-in functions, by the formulas of the WGSL specification.

use crate::front::common::item::Item;
use crate::front::common::scalar::Scalar;
use crate::front::common::scalar_value::ScalarValue;
use crate::ir::{Binary, Compare, Unary};

#[derive(Clone, Copy, PartialEq)]
pub enum Math {
    Unary(Unary),
    Binary(Binary),
    All,
    Any,
    Select,
    Clamp,
    Saturate,
    StopGradient,
    Radians,
    Degrees,
    Fract,
    Sign,
    Fma,
    Mix,
    Step,
    SmoothStep,
    QuantizeToF16,
    Ldexp,
    Modf,
    Frexp,
}

impl Math {
    pub(super) fn apply<'k>(self, arguments: &[Item<'k>]) -> Item<'k> {
        let each = |f: &dyn Fn(&[ScalarValue<'k>]) -> ScalarValue<'k>| Item::zip(arguments, &f);
        let lanes = arguments[0].lanes();
        match self {
            Math::Unary(op) => each(&|x| x[0].unary(op)),
            Math::Binary(op) => each(&|x| x[0].binary(op, x[1])),
            Math::All => lanes[1..].iter().fold(lanes[0], |all, &lane| all & lane).into(),
            Math::Any => lanes[1..].iter().fold(lanes[0], |any, &lane| any | lane).into(),
            Math::Select => each(&|x| x[2].select(x[1], x[0])),
            Math::Clamp => each(&|x| x[0].clamp(x[1], x[2])),
            Math::StopGradient => each(&|x| x[0].binary(Binary::WithGradient, x[0].like(0.0))),
            Math::Saturate => each(&|x| x[0].clamp(0.0, 1.0)),
            Math::Radians => each(&|x| x[0] * 1_f64.to_radians()),
            Math::Degrees => each(&|x| x[0] * 1_f64.to_degrees()),
            Math::Fract => each(&|x| x[0] - x[0].unary(Unary::Floor)),
            Math::Sign => each(&|x| sign(x[0])),
            Math::Fma => each(&|x| x[0].fma(x[1], x[2])),
            Math::Mix => each(&|x| x[0] * (x[2].like(1.0) - x[2]) + x[1] * x[2]),
            Math::Step => each(&|x| x[0].compare(Compare::Le, x[1]).convert(x[0].scalar)),
            Math::SmoothStep => each(&|x| smoothstep(x[0], x[1], x[2])),
            Math::QuantizeToF16 => each(&|x| x[0].convert(Scalar::F16).convert(Scalar::F32)),
            Math::Ldexp => each(&|x| ldexp(x[0], x[1])),
            Math::Modf => pair(&arguments[0], modf),
            Math::Frexp => pair(&arguments[0], frexp),
        }
    }
}

/// A struct of two members, each shaped like the argument.
fn pair<'k>(argument: &Item<'k>, split: fn(ScalarValue<'k>) -> (ScalarValue<'k>, ScalarValue<'k>)) -> Item<'k> {
    let (first, second) = argument.lanes().into_iter().map(split).unzip();
    [first, second].into_iter().map(Item::from_lanes).collect()
}

/// Zero and NaN give themselves.
fn sign(x: ScalarValue<'_>) -> ScalarValue<'_> {
    x.gt(0).select(x.like(1), x.lt(0).select(-x.like(1), x))
}

fn smoothstep<'k>(low: ScalarValue<'k>, high: ScalarValue<'k>, x: ScalarValue<'k>) -> ScalarValue<'k> {
    let t = ((x - low) / (high - low)).clamp(0.0, 1.0);
    t * t * (t.like(3.0) - t * 2.0)
}

fn modf(x: ScalarValue<'_>) -> (ScalarValue<'_>, ScalarValue<'_>) {
    let whole = x.unary(Unary::Trunc);
    (x - whole, whole)
}

/// The exponent of the largest finite numbers, which is also the bias of the exponent field.
fn bias(float: Scalar) -> u64 {
    (1 << (float.width() - float.precision() - 1)) - 1
}

/// 2 to an `i32` exponent in the normal range.
fn power_of_two(exponent: ScalarValue<'_>, float: Scalar) -> ScalarValue<'_> {
    ((exponent + bias(float)).convert(float.unsigned()) << (float.precision() - 1)).bitcast(float)
}

/// Three factors span the whole range. A step down stops short by the precision, so that only the last one rounds.
fn ldexp<'k>(mut x: ScalarValue<'k>, mut exponent: ScalarValue<'k>) -> ScalarValue<'k> {
    let float = x.scalar;
    let (lowest, highest) = (-exponent.like(bias(float) - 1), exponent.like(bias(float)));
    for _ in 0..2 {
        let step = exponent.gt(highest).select(highest, exponent.lt(lowest).select(lowest + float.precision(), 0));
        x = x * power_of_two(step, float);
        exponent = exponent - step;
    }
    x * power_of_two(exponent.clamp(lowest, highest), float)
}

/// Zero, infinity and NaN give themselves and an exponent of 0. That of an `f64` is an `i64`, as in wgpu.
fn frexp<'k>(x: ScalarValue<'k>) -> (ScalarValue<'k>, ScalarValue<'k>) {
    let (float, shift) = (x.scalar, x.scalar.precision() - 1);
    let (half, ones) = (bias(float) - 1, 2 * bias(float) + 1);
    let field = |bits: ScalarValue<'k>| ((bits >> shift) & ones).convert(Scalar::I32);

    let is_subnormal = field(x.bitcast(float.unsigned())).eq(0);
    let bits = is_subnormal.select(x * (1_u64 << shift), x).bitcast(float.unsigned());
    let biased = field(bits);
    let fraction = ((bits & !(ones << shift)) | (half << shift)).bitcast(float);
    let exponent = biased - is_subnormal.select(biased.like(half + shift), half);
    let is_ordinary = biased.gt(0) & biased.lt(ones);
    let as_wide = if float == Scalar::F64 { Scalar::I64 } else { Scalar::I32 };
    (is_ordinary.select(fraction, x), is_ordinary.select(exponent, 0).convert(as_wide))
}
