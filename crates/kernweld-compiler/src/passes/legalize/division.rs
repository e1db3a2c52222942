//! Divides an `f32` by a constant whole number without a branch, and with the same bits.
//!
//! CUDA's exact division tests its operands and branches to a slow path, and loads are not moved across that branch. Box
//! filters and colour conversions divide by 9, 17 or 255, for which Markstein's correction step is enough:
//!
//! ```text
//! x / 17    =>    q = x * y                          y is 1 / 17, rounded
//!                 r = min(fma(q, 17, -x), MAX)
//!                 fma(r, -y, q)
//! ```
//!
//! Published proofs (Markstein 1990; Brisebarre, Muller and Raina 2004) leave out underflow. For an odd `d` below 2^20 this
//! one covers every `x`. Let `u` be the spacing of floats at `x / d`, which is 2^-149 among the denormals:
//!
//! 1. `q` is within `2u` of `x / d`. So `r = q * d - x` is a multiple of `u / 2` and of 2^-149 that is at most `2du`, which
//!    makes it a float.
//! 2. The last step therefore rounds `q - r * y`, which is within `2u * 2^-24` of `x / d`.
//! 3. `x` is a multiple of `u`, and `d` times a midpoint of two floats is an odd multiple of `u / 2`. So `x / d` is at
//!    least `u / 2d` from any midpoint, which is more than that error, and both round alike.
//!
//! The signs are placed so that a zero keeps its own. An infinite `x` makes `r` a NaN, which `min` replaces, so that the
//! result is `q`.
//!
//! With an even divisor, a denormal quotient can be a midpoint itself: `3 * 2^-149 / 6` is one. The error of `y` would
//! break that tie, so the last step becomes `fma(r * (y * 2^16), -2^-16, q)`. At a midpoint the product is a denormal,
//! and rounding it removes that error. Elsewhere the error is below `u * (2^-22 + 2^-17)`, so `d` has to be below 2^15.
//!
//! Other divisors keep their division. With a fraction, `r` can underflow. So it can where denormals are flushed, and
//! then nothing is replaced.

use crate::ir::eval::Bits;
use crate::ir::{Binary, Emit, Kernel, Op, StmtKind, Type, Unary};

const MAX_ODD_DIVISOR: f32 = 1_048_576.0;
const MAX_EVEN_DIVISOR: f32 = 32_768.0;
const SCALE: f32 = 65_536.0;
/// It is above any `r` of a finite `x`, and stays finite when it is scaled.
const MAX_EXCESS: f32 = (1_u128 << 108) as f32;

pub(super) fn divide_without_branches(kernel: &mut Kernel) {
    let definitions = kernel.definitions();
    kernel.rewrite(|cursor, kind| match kind {
        StmtKind::Let(result, Op::Binary(Binary::Div, x, by))
            if let (Type::F32, Some(Op::Const(bits))) = (cursor.type_of(by), definitions[by])
                && let divisor = f32::from_raw(bits)
                && let is_odd = divisor.abs() % 2.0 == 1.0
                && divisor.fract() == 0.0
                && (1.0..if is_odd { MAX_ODD_DIVISOR } else { MAX_EVEN_DIVISOR }).contains(&divisor.abs()) =>
        {
            let negated = cursor.unary(Unary::Neg, x);
            let (x, minus_x, d) = if divisor < 0.0 { (negated, x, -divisor) } else { (x, negated, divisor) };
            let constants = [d, 1.0 / d, 1.0 / d * SCALE, -1.0 / if is_odd { d } else { SCALE }, MAX_EXCESS];
            let [d, y, scaled_y, last_factor, most] = constants.map(|it| cursor.constant(Type::F32, it.raw()));
            let estimate = cursor.binary(Binary::Mul, x, y);
            let excess = cursor.op(Type::F32, Op::Fma(estimate, d, minus_x));
            let excess = cursor.binary(Binary::Min, excess, most);
            let excess = if is_odd { excess } else { cursor.binary(Binary::Mul, excess, scaled_y) };
            cursor.push(StmtKind::Let(result, Op::Fma(excess, last_factor, estimate)));
        }
        kind => cursor.push(kind),
    });
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;

    use super::*;
    use crate::interpret;
    use crate::ir::{Access, Builtin, any_stmt};

    /// A kernel that divides each cell in place, after the rewrite.
    fn dividing_by(divisor: f32) -> Kernel {
        let mut kernel = Kernel::new(None);
        let memory = kernel.binding_memory(0);
        kernel.rebuild(|cursor, _| {
            let cell = Access { memory, ty: Type::F32, index: cursor.builtin(Builtin::GlobalId(0)), guard: None };
            let (x, by) = (cursor.load(cell), cursor.constant(Type::F32, divisor.raw()));
            let quotient = cursor.binary(Binary::Div, x, by);
            cursor.store(cell, quotient);
        });
        divide_without_branches(&mut kernel);
        kernel
    }

    fn divides(kernel: &Kernel) -> bool {
        any_stmt(&kernel.body, &|kind| matches!(kind, StmtKind::Let(_, Op::Binary(Binary::Div, ..))))
    }

    #[test]
    fn a_whole_divisor_gives_the_rounded_quotient() {
        let mut random = fastrand::Rng::with_seed(0);
        let odd_and_even =
            |_| [random.i32(-(1 << 19)..1 << 19) * 2 + 1, random.i32(1..1 << 14) * 2].map(|it| it as f32);
        let others: Vec<f32> = (0..12).flat_map(odd_and_even).collect();
        for divisor in
            [-1.0, 2.0, 3.0, 6.0, 9.0, -12.0, -17.0, 82.0, 255.0, 32_766.0, 1_048_575.0].into_iter().chain(others)
        {
            let edges = [0.0, f32::from_bits(1), f32::MIN_POSITIVE, f32::MAX, f32::INFINITY, f32::NAN, divisor];
            // A third of the samples have a quotient that is denormal, or nearly so.
            let samples = (0..1000).flat_map(|_| [random.u32(..), random.u32(..), random.u32(..) >> random.u32(4..32)]);
            let midpoints = (0..200).map(|odd| (2 * odd + 1) * (divisor.abs() as u32 / 2));
            let dividends: Vec<f32> =
                samples.chain(midpoints).map(f32::from_bits).chain(edges).flat_map(|x| [x, -x]).collect();
            let (kernel, mut bytes) =
                (dividing_by(divisor), dividends.iter().flat_map(|x| x.to_le_bytes()).collect::<Vec<_>>());
            assert!(!divides(&kernel));
            let memories = &mut [interpret::Bytes::Exclusive(&mut bytes)];
            interpret::run(&kernel, [dividends.len() as u32, 1, 1], &[], memories, &AtomicBool::new(false)).unwrap();
            for (x, &found) in dividends.iter().zip(bytes.as_chunks().0) {
                let (found, expected) = (f32::from_le_bytes(found), x / divisor);
                assert!(found.raw() == expected.raw() || found.is_nan() && expected.is_nan(), "{x:e} / {divisor}");
            }
        }
    }

    #[test]
    fn other_divisors_keep_their_division() {
        for divisor in [0.0, 32_770.0, 0.1, 1.5, 1_048_577.0, f32::INFINITY, f32::NAN] {
            assert!(divides(&dividing_by(divisor)), "{divisor}");
        }
    }
}
