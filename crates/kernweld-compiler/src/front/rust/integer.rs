//! The methods of integers. Those that indices use are written with `min` and `max`, which the analysis reads.

use super::{Method as M, Scalar};
use crate::front::common::bits::{count_ones, leading_zeros, reverse_bits, trailing_zeros};
use crate::front::common::scalar_value::ScalarValue;
use crate::ir::{Binary, Unary};

/// Gives `None` for a method that integers lack.
pub(super) fn call<'k>(method: M, operands: &[ScalarValue<'k>]) -> Option<ScalarValue<'k>> {
    let x = operands[0];
    let (unsigned, width, (lowest, highest)) = (x.scalar.unsigned(), x.scalar.width(), x.limits());
    let count = |bits: ScalarValue<'k>| bits.convert(Scalar::U32);
    // An overflow goes past the end that the first operand is nearer to.
    let saturated = |overflows: ScalarValue<'k>, wrapped| overflows.select(x.lt(0).select(lowest, highest), wrapped);
    Some(match (method, &operands[1..]) {
        (M::min, &[y]) => x.min(y),
        (M::max, &[y]) => x.max(y),
        (M::clamp, &[low, high]) => x.clamp(low, high),
        (M::abs | M::wrapping_abs, []) => x.unary(Unary::Abs),
        (M::unsigned_abs, []) => x.unary(Unary::Abs).convert(unsigned),
        (M::abs_diff, &[y]) => (x.max(y) - x.min(y)).convert(unsigned),
        (M::signum, []) => x.clamp(-x.like(1), 1),
        (M::is_positive, []) => x.gt(0),
        (M::is_negative, []) => x.lt(0),
        (M::cast_unsigned, []) => x.convert(unsigned),
        (M::cast_signed, []) => x.convert(*Scalar::ALL.iter().find(|to| to.is_signed() && to.width() == width)?),

        (M::wrapping_add | M::wrapping_add_signed, &[y]) => x + y.convert(x.scalar),
        (M::wrapping_sub, &[y]) => x - y,
        (M::wrapping_mul, &[y]) => x * y,
        (M::wrapping_div, &[y]) => x / y,
        (M::wrapping_rem, &[y]) => x.binary(Binary::Rem, y),
        (M::wrapping_neg, []) => -x,
        (M::wrapping_shl, &[y]) => x << y,
        (M::wrapping_shr, &[y]) => x >> y,
        (M::pow | M::wrapping_pow, &[exponent]) => pow(x, exponent),

        (M::saturating_add, &[y]) if x.scalar.is_signed() => saturated(sum_overflows(x, y), x + y),
        (M::saturating_sub, &[y]) if x.scalar.is_signed() => saturated(difference_overflows(x, y), x - y),
        (M::saturating_add, &[y]) => x.min(highest - y) + y,
        (M::saturating_sub, &[y]) => x.max(y) - y,
        (M::saturating_add_signed, &[y]) => {
            let (down, up) = ((-y.min(0)).convert(x.scalar), y.max(0).convert(x.scalar));
            x.clamp(down, highest - up) + y.convert(x.scalar)
        }

        (M::div_ceil, &[y]) => div_ceil(x, y),
        (M::next_multiple_of, &[y]) => div_ceil(x, y) * y,
        (M::is_multiple_of, &[y]) => y.eq(0).select(x, x.binary(Binary::Rem, y)).eq(0),
        (M::div_euclid, &[y]) if !x.scalar.is_signed() => x / y,
        (M::rem_euclid, &[y]) if !x.scalar.is_signed() => x.binary(Binary::Rem, y),
        (M::div_euclid, &[y]) => x.binary(Binary::Rem, y).lt(0).select(x / y - y.clamp(-y.like(1), 1), x / y),
        (M::rem_euclid, &[y]) => {
            let rest = x.binary(Binary::Rem, y);
            rest.lt(0).select(rest + y.unary(Unary::Abs), rest)
        }

        (M::count_ones, []) => count(count_ones(x)),
        (M::count_zeros, []) => count(count_ones(!x)),
        (M::leading_zeros, []) => count(leading_zeros(x)),
        (M::leading_ones, []) => count(leading_zeros(!x)),
        (M::trailing_zeros, []) => count(trailing_zeros(x)),
        (M::trailing_ones, []) => count(trailing_zeros(!x)),
        (M::reverse_bits, []) => reverse_bits(x),
        (M::rotate_left, &[by]) => rotate_left(x, by),
        (M::rotate_right, &[by]) => rotate_left(x, -by),
        (M::swap_bytes, []) => {
            let byte = |n: u64| (x.convert(unsigned) >> (8 * n) & 0xFF) << (width - 8 - 8 * n);
            (1..width / 8).fold(byte(0), |bytes, n| bytes | byte(n)).convert(x.scalar)
        }
        (M::ilog2, []) => count(x.like(width - 1) - leading_zeros(x | 1)),
        (M::is_power_of_two, []) => count_ones(x).eq(1),
        (M::next_power_of_two, []) => x.gt(1).select((highest >> leading_zeros(x - 1)) + 1, 1),
        _ => return None,
    })
}

/// Of unsigned integers.
pub(super) fn div_ceil<'k>(x: ScalarValue<'k>, y: ScalarValue<'k>) -> ScalarValue<'k> {
    x / y + x.binary(Binary::Rem, y).min(1)
}

pub(super) fn sum_overflows<'k>(x: ScalarValue<'k>, y: ScalarValue<'k>) -> ScalarValue<'k> {
    if x.scalar.is_signed() { (x + y).lt(x) ^ y.lt(0) } else { (x + y).lt(x) }
}

pub(super) fn difference_overflows<'k>(x: ScalarValue<'k>, y: ScalarValue<'k>) -> ScalarValue<'k> {
    if x.scalar.is_signed() { (x - y).gt(x) ^ y.lt(0) } else { x.lt(y) }
}

/// Shift counts wrap, so `-by` is the rest of the width.
fn rotate_left<'k>(x: ScalarValue<'k>, by: ScalarValue<'k>) -> ScalarValue<'k> {
    let bits = x.convert(x.scalar.unsigned());
    (bits << by | bits >> -by).convert(x.scalar)
}

fn pow<'k>(x: ScalarValue<'k>, exponent: ScalarValue<'k>) -> ScalarValue<'k> {
    let bits = exponent.known_bits().map_or(32, |known| u64::BITS - known.leading_zeros());
    let multiply = |(product, square): (ScalarValue<'k>, ScalarValue<'k>), bit: u32| {
        let product = match (exponent >> u64::from(bit) & 1).eq(1) {
            is_set if is_set.known_bits() == Some(0) => product,
            is_set if is_set.known_bits() == Some(1) => product * square,
            is_set => product * is_set.select(square, 1),
        };
        (product, square * square)
    };
    (0..bits).fold((x.like(1), x), multiply).0
}
