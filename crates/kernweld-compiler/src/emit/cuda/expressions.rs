//! Constants and operations, as CUDA spells them.

use crate::emit::spelling::{digits, operator, unsigned};
use crate::ir::{Binary, Subgroup, Type, Unary, Value};

pub(super) fn constant(ty: Type, bits: u64) -> String {
    match (ty, digits(ty, bits)) {
        (Type::F32, Some(digits)) => digits + "f",
        (Type::U32, Some(digits)) => digits + "u",
        (Type::U64, Some(digits)) => digits + "ull",
        (_, Some(digits)) => digits,
        (_, None) => format!("bits<{ty}>(({}){bits:#x})", unsigned(ty)),
    }
}

/// `value` as another type of the same size.
pub(super) fn reinterpret(value: impl std::fmt::Display, from: Type, to: Type) -> String {
    if from.is_float() == to.is_float() { value.to_string() } else { format!("bits<{to}>({value})") }
}

/// Signed arithmetic goes through unsigned, where it wraps.
pub(super) fn binary(op: Binary, ty: Type, a: impl std::fmt::Display, b: impl std::fmt::Display) -> String {
    let (bits, suffix) = (unsigned(ty), if ty == Type::F32 { "f" } else { "" });
    match (op, operator(op)) {
        (Binary::Pow | Binary::Atan2, _) => format!("{op}{suffix}(opaque({a}), opaque({b}))"),
        (Binary::Rem, _) if ty.is_float() => format!("fmod{suffix}({a}, {b})"),
        (_, None) if ty.is_float() => format!("float_{op}({a}, {b})"),
        (_, None) => format!("{op}({a}, {b})"),
        (_, Some(sign)) if !ty.is_integer() => format!("{a} {sign} {b}"),
        (Binary::Div | Binary::Rem, Some(sign)) => format!("{a} {sign} divisor({a}, {b})"),
        (Binary::Shl, _) => format!("({bits}){a} << ({b} & {})", 8 * ty.size() - 1),
        (Binary::Shr, _) => format!("{a} >> ({b} & {})", 8 * ty.size() - 1),
        (_, Some(sign)) if ty.is_signed() => format!("({bits}){a} {sign} ({bits}){b}"),
        (_, Some(sign)) => format!("{a} {sign} {b}"),
    }
}

pub(super) fn unary(op: Unary, ty: Type, a: Value) -> String {
    let (suffix, long) = (if ty == Type::F32 { "f" } else { "" }, if ty.size() == 8 { "ll" } else { "" });
    match op {
        Unary::Not => format!("{}{a}", if ty == Type::Bool { '!' } else { '~' }),
        Unary::Neg if ty.is_float() => format!("-{a}"),
        Unary::Neg => format!("0 - ({}){a}", unsigned(ty)),
        Unary::Abs if ty.is_float() => format!("fabs{suffix}({a})"),
        Unary::Abs if ty.is_signed() => format!("{a} < 0 ? 0 - ({}){a} : {a}", unsigned(ty)),
        Unary::Abs => a.to_string(),
        Unary::CountOnes => format!("__popc{long}({a})"),
        Unary::LeadingZeros => format!("__clz{long}({a})"),
        Unary::ReverseBits => format!("__brev{long}({a})"),
        Unary::ToHalf => format!("to_half({a})"),
        Unary::FromHalf => format!("from_half({a})"),
        Unary::ToBfloat => format!("to_bfloat({a})"),
        Unary::FromBfloat => format!("from_bfloat({a})"),
        Unary::Round => format!("rint{suffix}({a})"),
        Unary::InverseSqrt => format!("rsqrt{suffix}(opaque({a}))"),
        _ if op.is_exact() => format!("{op}{suffix}({a})"),
        _ => format!("{op}{suffix}(opaque({a}))"),
    }
}

pub(super) fn convert(a: Value, from: Type, to: Type) -> String {
    let integer = match to {
        _ if !from.is_float() || to.is_float() => return format!("({to}){a}"),
        Type::I32 => "int",
        Type::U32 => "uint",
        Type::I64 => "ll",
        _ => "ull",
    };
    format!("{a} == {a} ? __{}2{integer}_rz({a}) : 0", if from == Type::F32 { "float" } else { "double" })
}

pub(super) fn subgroup(op: Subgroup, ty: Type, a: Value) -> String {
    let lambda = |op| format!("[]({ty} a, {ty} b) -> {ty} {{ return {}; }}", binary(op, ty, "a", "b"));
    let scan =
        |op, inclusive| format!("scan(lanes, {a}, {inclusive}, ({ty}){}, {})", u8::from(op == Binary::Mul), lambda(op));
    match op {
        Subgroup::Ballot { word: 0 } => format!("__ballot_sync(lanes, {a})"),
        Subgroup::Ballot { .. } => "0".to_owned(),
        Subgroup::Reduce(Binary::Xor) if ty == Type::Bool => format!("__popc(__ballot_sync(lanes, {a})) & 1"),
        Subgroup::Reduce(op) if ty == Type::Bool => {
            format!("__{}_sync(lanes, {a})", if op == Binary::And { "all" } else { "any" })
        }
        Subgroup::Reduce(op) => format!("reduce(lanes, {a}, {})", lambda(op)),
        Subgroup::InclusiveScan(op) => scan(op, true),
        Subgroup::ExclusiveScan(op) => scan(op, false),
        Subgroup::First => format!("__shfl_sync(lanes, {a}, __ffs(lanes) - 1)"),
        Subgroup::Shuffle(lane) => format!("__shfl_sync(lanes, {a}, {lane} & 31)"),
    }
}
