//! The interpreter's departures from IEEE arithmetic: flushing denormals, and perturbing results.
//!
//! Perturbing shows how much of a result is rounding error, as in Vignes's CESTAC method. Each result that had to be
//! rounded moves by one or two units in the last place. Exact results stay, so whole numbers in floats still count and
//! index as they did.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use crate::ir::eval::{self, Bits};
use crate::ir::{Binary, Op, Subgroup, Type, Unary, Value};
use crate::plan::FloatMode;

/// [`eval::columns`], in a mode.
pub(super) fn evaluate<'a>(
    mode: FloatMode,
    op: Op,
    ty: Type,
    operand: impl Fn(Value) -> (Type, &'a [u64]),
    out: &mut [u64],
) {
    if !mode.flushes_denormals || !computes(op) {
        return eval::columns(op, ty, operand, out);
    }
    let mut flushed = Vec::new();
    op.for_each_operand(|value| {
        let (ty, column) = operand(value);
        flushed.push((value, column.iter().map(|&bits| flush(ty, bits)).collect::<Vec<_>>()));
    });
    let column = |value| flushed.iter().find(|(known, _)| *known == value).map_or(&[][..], |(_, column)| column);
    eval::columns(op, ty, |value| (operand(value).0, column(value)), out);
    out.iter_mut().for_each(|bits| *bits = flush(ty, *bits));
}

/// Whether it does arithmetic on its operands' values, and does not just move their bits.
pub(crate) fn computes(op: Op) -> bool {
    op.is_arithmetic() && !matches!(op, Op::Select(..) | Op::Bitcast(_) | Op::Unary(Unary::Neg | Unary::Abs, _))
}

pub(crate) fn is_denormal(ty: Type, bits: u64) -> bool {
    ty == Type::F32 && f32::from_raw(bits).is_subnormal() || ty == Type::F64 && f64::from_raw(bits).is_subnormal()
}

fn flush(ty: Type, bits: u64) -> u64 {
    if is_denormal(ty, bits) { bits & !(ty.mask() >> 1) } else { bits }
}

/// Moves the results in `out` that were rounded. Ways `2 * n` and `2 * n + 1` move each in opposite directions.
pub(super) fn perturb<'a>(way: u32, op: Op, ty: Type, column: impl Fn(Value) -> &'a [u64], out: &mut [u64]) {
    let wide = |bits| if ty == Type::F32 { f32::from_raw(bits).into() } else { f64::from_raw(bits) };
    for (lane, bits) in out.iter_mut().enumerate() {
        if was_rounded(op, |value| wide(column(value)[lane]), wide(*bits)) {
            // Equal results move alike, as they would on a device. The low bits are left out, so that a result which
            // earlier steps have moved a little keeps its direction.
            let random = FxBuildHasher.hash_one((*bits >> 8, way / 2)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 62;
            let step = [-2, -1, 1, 2][random as usize] * if way.is_multiple_of(2) { 1 } else { -1 };
            let moved = bits.wrapping_add_signed(step) & ty.mask();
            *bits = if wide(moved).is_finite() { moved } else { *bits };
        }
    }
}

fn was_rounded(op: Op, operand: impl Fn(Value) -> f64, result: f64) -> bool {
    // Subtracting the larger term from a sum is exact.
    let is_sum = |a: f64, b: f64| result - a == b && result - b == a;
    let is_product = |a: f64, b: f64, product: f64| a.mul_add(b, -product) == 0.0;
    let is_exact = match op {
        Op::Binary(Binary::Add, a, b) => is_sum(operand(a), operand(b)),
        Op::Binary(Binary::Sub, a, b) => is_sum(operand(a), -operand(b)),
        Op::Binary(Binary::Mul, a, b) => is_product(operand(a), operand(b), result),
        Op::Binary(Binary::Div, a, b) => is_product(result, operand(b), operand(a)),
        Op::Unary(Unary::Sqrt, a) => is_product(result, result, operand(a)),
        Op::Fma(a, b, c) => {
            let [a, b, c] = [a, b, c].map(operand);
            is_product(a, b, a * b) && is_sum(a * b, c)
        }
        Op::Subgroup(
            Subgroup::Reduce(Binary::Add | Binary::Mul) | Subgroup::InclusiveScan(_) | Subgroup::ExclusiveScan(_),
            _,
        ) => result.fract() == 0.0,
        _ => op.is_exact() || result.fract() == 0.0,
    };
    !is_exact && result.is_finite() && result != 0.0
}
