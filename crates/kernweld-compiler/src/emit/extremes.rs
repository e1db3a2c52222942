//! Works round a fault of NVIDIA's compilers, for CUDA and for Vulkan. From sm_90 on they fuse two integer minima or maxima
//! into one instruction of three operands, and lose the negation of an operand as they do:
//!
//! ```text
//! max(max(-a, b), c)    =>    max3(a, b, c)
//! ```
//!
//! So an emitter hides the operands behind an operation that changes no bit, and that the compiler cannot see through.

use crate::Arena;
use crate::ir::{Binary, Op, Type, Value};

/// Whether an operation's operands have to be hidden. A lone `min` or `max` with a constant is left alone, since the
/// compiler learns a range from it. So is one of two values that it will know, by `is_known`, once it has unrolled.
pub(super) fn hides_operands(
    op: Op,
    ty: Type,
    definitions: &Arena<Value, Option<Op>>,
    is_known: impl Fn(Value) -> bool,
) -> bool {
    let (Op::Binary(extreme @ (Binary::Min | Binary::Max), a, b), Type::I32 | Type::U32) = (op, ty) else {
        return false;
    };
    let operands = [definitions[a], definitions[b]];
    let is_chained = operands.iter().any(|it| matches!(*it, Some(Op::Binary(inner, ..)) if inner == extreme));
    let has_constant = operands.iter().any(|it| matches!(it, Some(Op::Const(_))));
    is_chained || !(has_constant || is_known(a) && is_known(b))
}
