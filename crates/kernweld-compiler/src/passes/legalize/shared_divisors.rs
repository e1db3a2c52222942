//! Divides an `f32` by a number that all threads share, such as a grid's spacing, with the same bits in fewer steps.
//!
//! CUDA's exact division works out a reciprocal each time, and calls a slow routine if the dividend is zero, as most of a
//! quiet field is. With `y = 1 / d` rounded once, one correction gives the rounded quotient (Brisebarre, Muller and Raina
//! 2004), as long as nothing underflows or overflows:
//!
//! ```text
//! x / d    =>    q = x * y
//!                if 2^-40 <= d <= 2^40, and x = 0 or 2^-60 <= |x| <= 2^60:   fma(fma(q, d, -x), -y, q)
//!                else:                                                        x / d
//! ```
//!
//! Within those bounds `q` is a normal float, and `q * d - x` is a multiple of 2^-108, so nothing underflows.

use crate::ir::eval::Bits;
use crate::ir::{Binary, Block, Compare, Cursor, Emit, If, Kernel, Merge, Op, StmtKind, Type, Unary, Value, walk};

const MAX_DIVISOR: f32 = (1_u64 << 40) as f32;
const MAX_DIVIDEND: f32 = (1_u64 << 60) as f32;

/// It has to follow the simplifier, which would turn its branch into a `select`.
pub(super) fn divide_by_reciprocals(kernel: &mut Kernel) {
    let mut is_shared = kernel.types.table(false);
    walk(&kernel.body, &mut |stmt| {
        if let StmtKind::Let(value, op) = stmt.kind {
            let mut all = op.is_pure() && !matches!(op, Op::Builtin(_));
            op.for_each_operand(|operand| all &= is_shared[operand]);
            is_shared[value] = all;
        }
    });
    let is_wanted = |x: Value, d: Value| is_shared[d] && !is_shared[x];
    kernel.rebuild(|cursor, body| block(cursor, body, &is_wanted));
}

fn block(cursor: &mut Cursor<'_>, body: Block, is_wanted: &impl Fn(Value, Value) -> bool) {
    for mut stmt in body {
        cursor.span = stmt.span;
        match &mut stmt.kind {
            &mut StmtKind::Let(result, Op::Binary(Binary::Div, x, d))
                if cursor.type_of(x) == Type::F32 && is_wanted(x, d) =>
            {
                divide(cursor, result, x, d);
                continue;
            }
            // A loop's test has no room for a branch.
            StmtKind::Loop(repeat) => {
                repeat.body = cursor.nested(|cursor| block(cursor, std::mem::take(&mut repeat.body), is_wanted)).0;
            }
            other => cursor.rebuild_blocks(other, |cursor, inner| block(cursor, inner, is_wanted)),
        }
        cursor.append([stmt]);
    }
}

fn divide(cursor: &mut Cursor<'_>, result: Value, x: Value, d: Value) {
    let constants = [1.0, -1.0, 1.0 / MAX_DIVISOR, MAX_DIVISOR, MAX_DIVIDEND];
    let [one, minus_one, least_d, most_d, most_x] = constants.map(|it| cursor.constant(Type::F32, it.raw()));
    // NVRTC computes what follows from `d` alone only once. With an unusual `d`, every `x` is too large.
    let y = cursor.binary(Binary::Div, one, d);
    let (is_large_enough, is_small_enough) =
        (cursor.compare(Compare::Le, least_d, d), cursor.compare(Compare::Le, d, most_d));
    let is_usual = cursor.binary(Binary::And, is_large_enough, is_small_enough);
    let most_x = cursor.select(is_usual, most_x, minus_one);

    let (estimate, minus_x, minus_y) =
        (cursor.binary(Binary::Mul, x, y), cursor.unary(Unary::Neg, x), cursor.unary(Unary::Neg, y));
    let excess = cursor.op(Type::F32, Op::Fma(estimate, d, minus_x));
    let quick = cursor.op(Type::F32, Op::Fma(excess, minus_y, estimate));

    // Doubling the bits drops the sign, and a zero then wraps around to the top.
    let bits = cursor.op(Type::U32, Op::Bitcast(x));
    let doubled = cursor.binary(Binary::Add, bits, bits);
    let (key, least_key) =
        (cursor.binary_u32(Binary::Sub, doubled, 1), cursor.u32(2 * (1.0 / MAX_DIVIDEND).to_bits() - 1));
    let magnitude = cursor.unary(Unary::Abs, x);
    let (is_tiny, is_huge) =
        (cursor.compare(Compare::Lt, key, least_key), cursor.compare(Compare::Lt, most_x, magnitude));
    let condition = cursor.binary(Binary::Or, is_tiny, is_huge);
    let (then, exact) = cursor.nested(|cursor| cursor.binary(Binary::Div, x, d));
    let merges = vec![Merge { result, then: exact, otherwise: quick }];
    cursor.push(StmtKind::If(If { condition, then, otherwise: Block::new(), merges }));
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;

    use super::*;
    use crate::interpret;
    use crate::ir::{Access, Builtin};

    #[test]
    fn the_quotient_is_rounded_as_a_division_rounds_it() {
        let mut kernel = Kernel::new(None);
        let memory = kernel.binding_memory(0);
        kernel.rebuild(|cursor, _| {
            let cell = Access { memory, ty: Type::F32, index: cursor.builtin(Builtin::GlobalId(0)), guard: None };
            let (x, by) = (cursor.load(cell), cursor.op(Type::F32, Op::Param(0)));
            let quotient = cursor.binary(Binary::Div, x, by);
            cursor.store(cell, quotient);
        });
        divide_by_reciprocals(&mut kernel);
        assert!(kernel.body.iter().any(|stmt| matches!(stmt.kind, StmtKind::If(_))));

        let mut random = fastrand::Rng::with_seed(0);
        let edges = [
            0.0,
            f32::from_bits(1),
            f32::MIN_POSITIVE,
            2.0_f32.next_down(),
            MAX_DIVISOR,
            f32::MAX,
            f32::INFINITY,
            f32::NAN,
        ];
        let edges = edges.into_iter().flat_map(|x| [x, -x, 1.0 / x]);
        let divisors: Vec<f32> =
            (0..200).map(|_| f32::from_bits(random.u32(0x2800_0000..0x5800_0000))).chain(edges.clone()).collect();
        for divisor in divisors {
            // The product with a midpoint of two floats has a quotient that is hard to round.
            let mut sample = |_| {
                let any = f32::from_bits(random.u32(..));
                [any, ((f64::from(any) + f64::from(any.next_up())) / 2.0 * f64::from(divisor)) as f32]
            };
            let dividends: Vec<f32> = (0..300).flat_map(&mut sample).chain(edges.clone()).collect();
            let mut bytes: Vec<u8> = dividends.iter().flat_map(|x| x.to_le_bytes()).collect();
            let (grid, memories) = ([dividends.len() as u32, 1, 1], &mut [interpret::Bytes::Exclusive(&mut bytes)]);
            interpret::run(&kernel, grid, &[divisor.raw()], memories, &AtomicBool::new(false)).unwrap();
            for (x, &found) in dividends.iter().zip(bytes.as_chunks().0) {
                let (found, expected) = (f32::from_le_bytes(found), x / divisor);
                assert!(found.raw() == expected.raw() || found.is_nan() && expected.is_nan(), "{x:e} / {divisor:e}");
            }
        }
    }
}
