//! Floating-point contraction: a multiply, and the add that is its only use, become a fused multiply-add.
//!
//! ```text
//! y[i] = a * x[i] + b    =>    y[i] = fma(a, x[i], b)
//! ```
//!
//! This changes rounding, so it happens once, inside each source kernel. The devices' compilers are told not to do it:
//! after fusion they would find pairs that the unfused graph does not have.

use crate::ir::{Binary, Emit, Kernel, Op, StmtKind, Unary, Value, walk};
use crate::passes::simplify::remove_dead_code;

pub(super) fn contract(kernel: &mut Kernel) {
    remove_dead_code(kernel);
    let definitions = kernel.definitions();
    let mut uses = kernel.types.table(0_u32);
    walk(&kernel.body, &mut |stmt| stmt.kind.for_each_operand(|operand| uses[operand] += 1));
    let product = |value: Value| match definitions[value] {
        Some(Op::Binary(Binary::Mul, a, b)) if uses[value] == 1 => Some((a, b)),
        _ => None,
    };
    kernel.rewrite(|cursor, kind| match kind {
        StmtKind::Let(result, Op::Binary(op @ (Binary::Add | Binary::Sub), left, right))
            if cursor.type_of(result).is_float() =>
        {
            let mut signed = |value| if op == Binary::Sub { cursor.unary(Unary::Neg, value) } else { value };
            let fused = match (product(left), product(right)) {
                (_, Some((a, b))) => Op::Fma(signed(a), b, left),
                (Some((a, b)), None) => Op::Fma(a, b, signed(right)),
                (None, None) => Op::Binary(op, left, right),
            };
            cursor.push(StmtKind::Let(result, fused));
        }
        kind => cursor.push(kind),
    });
}
