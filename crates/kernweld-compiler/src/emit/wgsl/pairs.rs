//! 64-bit integers for a device that has none: each is a `vec2u`, with its low word first.

use super::expressions::reinterpret;
use crate::emit::spelling::operator;
use crate::ir::{Binary, Compare, Kernel, Op, StmtKind, Type, Unary, Value, any_stmt};

pub(super) fn is_long(ty: Type) -> bool {
    matches!(ty, Type::I64 | Type::U64)
}

/// Whether it does what pairs cannot. The limits allow that only on a device that has 64-bit integers.
pub(super) fn needs_native(kernel: &Kernel) -> bool {
    kernel.types.items().contains(&Type::F64)
        || any_stmt(&kernel.body, &|kind| match *kind {
            StmtKind::Let(value, op) => {
                is_long(kernel.types[value]) && (kind.is_atomic() || matches!(op, Op::Subgroup(..)))
            }
            _ => false,
        })
}

/// `None` for an operation that has no pair, or is spelled the same with one.
pub(super) fn expression(op: Op, ty: Type, type_of: impl Fn(Value) -> Type) -> Option<String> {
    Some(match op {
        Op::Compare(op, a, b) if is_long(type_of(a)) => match op {
            Compare::Eq => format!("all({a} == {b})"),
            Compare::Ne => format!("any({a} != {b})"),
            Compare::Lt => format!("less_{}({a}, {b})", type_of(a)),
            Compare::Le => format!("!less_{}({b}, {a})", type_of(a)),
        },
        Op::Convert(a) => match (type_of(a), ty) {
            (from, to) if is_long(from) && is_long(to) => a.to_string(),
            (from, to) if !is_long(from) && !is_long(to) => return None,
            (from, to) if from.is_float() || to.is_float() => format!("{to}_from_{from}({a})"),
            (from, to) if is_long(from) => reinterpret(format!("{a}.x"), Type::U32, to),
            (Type::I32, _) => format!("vec2u(vec2i({a}, {a} >> 31u))"),
            _ => format!("vec2u(u32({a}), 0u)"),
        },
        _ if !is_long(ty) => return None,
        Op::Const(bits) => format!("vec2u({}u, {}u)", bits as u32, bits >> 32),
        Op::Bitcast(a) => a.to_string(),
        Op::Unary(Unary::Neg, a) => format!("sub_64(vec2u(), {a})"),
        Op::Unary(Unary::Abs, a) if ty.is_signed() => format!("abs_i64({a})"),
        Op::Unary(Unary::CountOnes, a) => format!("vec2u(countOneBits({a}.x) + countOneBits({a}.y), 0u)"),
        Op::Unary(Unary::LeadingZeros, a) => format!("vec2u(leading_zeros_64({a}), 0u)"),
        Op::Unary(Unary::ReverseBits, a) => format!("reverseBits({a}.yx)"),
        Op::Binary(op, a, b) => match op {
            Binary::Add | Binary::Sub | Binary::Mul | Binary::Shl => format!("{op}_64({a}, {b})"),
            Binary::Shr => format!("shr_{ty}({a}, {b})"),
            Binary::Div => format!("divide_{ty}({a}, {b}).xy"),
            Binary::Rem => format!("divide_{ty}({a}, {b}).zw"),
            Binary::Min => format!("select({b}, {a}, less_{ty}({a}, {b}))"),
            Binary::Max => format!("select({a}, {b}, less_{ty}({a}, {b}))"),
            _ => format!("{a} {} {b}", operator(op)?),
        },
        _ => return None,
    })
}
