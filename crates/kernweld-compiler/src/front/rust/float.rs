//! The methods of floats, with Rust's meaning where WGSL's differs.

use super::Method as M;
use crate::front::common::scalar_value::ScalarValue;
use crate::ir::{Binary, Compare, Unary};

/// Gives `None` for a method that floats lack.
pub fn call<'k>(method: M, operands: &[ScalarValue<'k>]) -> Option<ScalarValue<'k>> {
    let x = operands[0];
    if method == M::to_bits {
        return Some(x.bitcast(x.scalar.unsigned()));
    }
    if x.scalar != x.scalar.wide() {
        let widened: Vec<_> = operands.iter().map(|operand| operand.retag(operand.scalar.wide())).collect();
        return call(method, &widened).map(|y| if y.scalar.is_float() { y.convert(x.scalar) } else { y });
    }
    Some(match (method, &operands[1..]) {
        (M::min, &[y]) => x.min(y),
        (M::max, &[y]) => x.max(y),
        // NaN stays.
        (M::clamp, &[low, high]) => x.lt(low).select(low, x.gt(high).select(high, x)),
        (M::signum, []) => is_nan(x).select(x, copysign(x.like(1), x)),
        (M::copysign, &[sign]) => copysign(x, sign),
        (M::round, []) => {
            let whole = x.unary(Unary::Trunc);
            x.like(0.5).compare(Compare::Le, abs(x - whole)).select(whole + copysign(x.like(1), x), whole)
        }
        (M::fract, []) => x - x.unary(Unary::Trunc),
        (M::recip, []) => x.like(1) / x,
        (M::mul_add, &[a, b]) => x.fma(a, b),
        (M::rem_euclid, &[y]) => {
            let rest = x.remainder(y);
            rest.lt(0).select(rest + abs(y), rest)
        }
        (M::div_euclid, &[y]) => {
            let whole = (x / y).unary(Unary::Trunc);
            x.remainder(y).lt(0).select(whole - copysign(x.like(1), y), whole)
        }
        (M::powi, &[n]) => powi(x, n),
        (M::powf, &[y]) => x.binary(Binary::Pow, y),
        (M::cbrt, []) => cbrt(x),
        (M::hypot, &[y]) => hypot(x, y),
        (M::atan2, &[y]) => x.binary(Binary::Atan2, y),
        (M::log, &[base]) => x.unary(Unary::Log) / base.unary(Unary::Log),
        (M::log10, []) => x.unary(Unary::Log2) * std::f64::consts::LOG10_2,
        (M::exp_m1, []) => {
            let half = (x * 0.5).unary(Unary::Tanh);
            abs(x).lt(0.5).select(half * 2.0 / (x.like(1) - half), x.unary(Unary::Exp) - 1.0)
        }
        (M::ln_1p, []) => abs(x).lt(0.5).select((x / (x + 2.0)).unary(Unary::Atanh) * 2.0, (x + 1.0).unary(Unary::Log)),
        (M::to_degrees, []) => x * 1_f64.to_degrees(),
        (M::to_radians, []) => x * 1_f64.to_radians(),
        (M::is_nan, []) => is_nan(x),
        (M::is_infinite, []) => magnitude(x).eq(infinity(x)),
        (M::is_finite, []) => magnitude(x).lt(infinity(x)),
        (M::is_sign_negative, []) => !sign(x).eq(0),
        (M::is_sign_positive, []) => sign(x).eq(0),
        (_, []) => x.unary(instruction(method)?),
        _ => return None,
    })
}

fn instruction(method: M) -> Option<Unary> {
    Some(match method {
        M::abs => Unary::Abs,
        M::floor => Unary::Floor,
        M::ceil => Unary::Ceil,
        M::round_ties_even => Unary::Round,
        M::trunc => Unary::Trunc,
        M::sqrt => Unary::Sqrt,
        M::exp => Unary::Exp,
        M::exp2 => Unary::Exp2,
        M::ln => Unary::Log,
        M::log2 => Unary::Log2,
        M::sin => Unary::Sin,
        M::cos => Unary::Cos,
        M::tan => Unary::Tan,
        M::asin => Unary::Asin,
        M::acos => Unary::Acos,
        M::atan => Unary::Atan,
        M::sinh => Unary::Sinh,
        M::cosh => Unary::Cosh,
        M::tanh => Unary::Tanh,
        M::asinh => Unary::Asinh,
        M::acosh => Unary::Acosh,
        M::atanh => Unary::Atanh,
        _ => return None,
    })
}

fn abs(x: ScalarValue<'_>) -> ScalarValue<'_> {
    x.unary(Unary::Abs)
}

// These go by bits, since graphics drivers may take it that no float is NaN or infinite.

fn sign(x: ScalarValue<'_>) -> ScalarValue<'_> {
    x.bitcast(x.scalar.unsigned()) & (1_u64 << (x.scalar.width() - 1))
}

fn magnitude(x: ScalarValue<'_>) -> ScalarValue<'_> {
    x.bitcast(x.scalar.unsigned()) & (u64::MAX >> (65 - x.scalar.width()))
}

fn infinity(x: ScalarValue<'_>) -> ScalarValue<'_> {
    magnitude(x.like(f64::INFINITY))
}

fn is_nan(x: ScalarValue<'_>) -> ScalarValue<'_> {
    magnitude(x).gt(infinity(x))
}

fn copysign<'k>(x: ScalarValue<'k>, from: ScalarValue<'k>) -> ScalarValue<'k> {
    (magnitude(x) | sign(from)).bitcast(x.scalar).binary(Binary::WithGradient, sign(x).eq(sign(from)).select(x, -x))
}

/// A known exponent is multiplied out by squaring, as Rust does.
fn powi<'k>(x: ScalarValue<'k>, exponent: ScalarValue<'k>) -> ScalarValue<'k> {
    let Some(exponent) = exponent.known_bits().map(|bits| bits as i32) else {
        return x.binary(Binary::Pow, exponent.convert(x.scalar));
    };
    let (mut product, mut square, mut rest) = (None, x, exponent.unsigned_abs());
    while rest > 0 {
        if rest % 2 == 1 {
            product = Some(product.map_or(square, |product| product * square));
        }
        rest /= 2;
        square = if rest > 0 { square * square } else { square };
    }
    let product = product.unwrap_or(x.like(1));
    if exponent < 0 { x.like(1) / product } else { product }
}

/// A step of Newton's method takes out the error of the exponent, which is not quite a third.
fn cbrt(x: ScalarValue<'_>) -> ScalarValue<'_> {
    let guess = abs(x).binary(Binary::Pow, 1.0 / 3.0);
    let root = guess + (abs(x) / (guess * guess) - guess) / 3.0;
    // At zero the slope is infinite, and at infinity it is zero.
    let own = x.binary(Binary::WithGradient, x / abs(x).binary(Binary::WithGradient, 0.0));
    (magnitude(x).eq(0) | !magnitude(x).lt(infinity(x))).select(own, copysign(root, x))
}

/// No square overflows or vanishes.
fn hypot<'k>(x: ScalarValue<'k>, y: ScalarValue<'k>) -> ScalarValue<'k> {
    let (x, y) = (abs(x), abs(y));
    let (short, long) = (x.lt(y).select(x, y), x.lt(y).select(y, x));
    let ratio = short / long;
    let length = short.eq(0).select(long, long * (ratio * ratio + 1.0).unary(Unary::Sqrt));
    let [x_is_infinite, y_is_infinite] = [x, y].map(|side| magnitude(side).eq(infinity(side)));
    x_is_infinite.select(x, y_is_infinite.select(y, length))
}
