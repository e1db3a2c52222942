//! Constants and operations, as WGSL spells them.

use std::fmt::Display;

use crate::emit::spelling::{AXES, digits, operator};
use crate::ir::{Binary, Subgroup, Type, Unary, Value};

pub(super) fn reinterpret(value: impl Display, from: Type, to: Type) -> String {
    if from == to { value.to_string() } else { format!("bitcast<{to}>({value})") }
}

/// The low and high words of a 64-bit value. naga has no `bitcast` for that.
pub(super) fn split(value: impl Display, ty: Type) -> [String; 2] {
    let bits = reinterpret(value, ty, Type::U64);
    [format!("u32({bits})"), format!("u32({bits} >> 32u)")]
}

pub(super) fn join([low, high]: [String; 2], ty: Type) -> String {
    reinterpret(format!("(u64({low}) | (u64({high}) << 32u))"), Type::U64, ty)
}

pub(super) fn constant(ty: Type, bits: u64) -> String {
    let suffix = match ty {
        Type::Bool => "",
        Type::I32 => "i",
        Type::I64 => "li",
        Type::U64 => "lu",
        Type::F32 => "f",
        Type::F64 => "lf",
        _ => "u",
    };
    match digits(ty, bits) {
        // Its shortest digits are a little more than it, which WGSL takes for an overflow.
        Some(_) if ty == Type::F32 && f32::from_bits(bits as u32).abs() == f32::MAX => {
            format!("{:e}f", f64::from(f32::from_bits(bits as u32)))
        }
        Some(digits) => digits + suffix,
        None if ty.size() == 8 => format!("bitcast<{ty}>({bits:#x}lu)"),
        None if ty == Type::F32 && !f32::from_bits(bits as u32).is_finite() => format!("f32_from_bits({bits:#x}u)"),
        None => format!("bitcast<{ty}>({bits:#x}u)"),
    }
}

pub(super) fn binary(op: Binary, ty: Type, a: impl Display, b: impl Display) -> String {
    match (op, operator(op)) {
        (Binary::Xor, _) if ty == Type::Bool => format!("{a} != {b}"),
        (Binary::Rem, _) if ty.is_float() => format!("remainder_{ty}({a}, {b})"),
        (Binary::Shl | Binary::Shr, Some(sign)) => format!("{a} {sign} ({b} & {}u)", 8 * ty.size() - 1),
        (_, Some(sign)) => format!("{a} {sign} {b}"),
        (_, None) => format!("{op}({a}, {b})"),
    }
}

pub(super) fn unary(op: Unary, ty: Type, a: Value) -> String {
    // Vulkan counts and reverses only 32 bits at a time.
    let [low, high] = split(a, ty);
    match (op, ty.size()) {
        (Unary::Not, _) => format!("{}{a}", if ty == Type::Bool { '!' } else { '~' }),
        (Unary::Neg, _) if ty.is_float() => format!("-{a}"),
        (Unary::Neg, _) => format!("{} - {a}", constant(ty, 0)),
        (Unary::CountOnes, 8) => format!("{ty}(countOneBits({low}) + countOneBits({high}))"),
        (Unary::LeadingZeros, 8) => {
            format!("{ty}(select(countLeadingZeros({high}), 32u + countLeadingZeros({low}), {high} == 0u))")
        }
        (Unary::ReverseBits, 8) => join([high, low].map(|half| format!("reverseBits({half})")), ty),
        (Unary::CountOnes, _) => format!("countOneBits({a})"),
        (Unary::LeadingZeros, _) => format!("countLeadingZeros({a})"),
        (Unary::ReverseBits, _) => format!("reverseBits({a})"),
        (Unary::ToHalf, _) => format!("to_half({a})"),
        (Unary::FromHalf, _) => format!("from_half({a})"),
        (Unary::ToBfloat, _) => format!("to_bfloat({a})"),
        (Unary::FromBfloat, _) => format!("from_bfloat({a})"),
        (Unary::Round | Unary::Trunc, 8) => format!("{op}_f64({a})"),
        (Unary::InverseSqrt, _) => format!("inverseSqrt({a})"),
        _ => format!("{op}({a})"),
    }
}

/// WGSL stops at the last integer that the float type holds, and leaves NaN open.
pub(super) fn convert(a: Value, from: Type, to: Type) -> String {
    if from.is_integer() && to.is_integer() && from.size() < to.size() {
        // naga's SPIR-V extends by the sign of the wider type. Mesa 22.3 compares a plain sign extension wrongly with a
        // constant, so the shifts extend it again.
        return match from.is_signed() {
            true => reinterpret(format!("((i64({a}) << 32u) >> 32u)"), Type::I64, to),
            false => reinterpret(format!("u64({a})"), Type::U64, to),
        };
    }
    if !from.is_float() || to.is_float() {
        return format!("{to}({a})");
    }
    let largest = to.mask() >> u8::from(to.is_signed());
    let limit = format!("{from}({:?})", largest as f64 + 1.0);
    let [largest, zero] = [largest, 0].map(|bits| constant(to, bits));
    format!("select(select({to}({a}), {largest}, {a} >= {limit}), {zero}, is_nan_{from}({a}))")
}

pub(super) fn subgroup(op: Subgroup, ty: Type, a: Value) -> String {
    match op {
        Subgroup::Ballot { word } => format!("subgroupBallot({a}).{}", AXES[usize::from(word)]),
        Subgroup::Reduce(Binary::Xor) if ty == Type::Bool => format!("subgroupXor(u32({a})) == 1u"),
        Subgroup::Reduce(op) if ty == Type::Bool => {
            format!("subgroup{}({a})", if op == Binary::And { "All" } else { "Any" })
        }
        Subgroup::Reduce(op) => format!("subgroup{op:?}({a})"),
        Subgroup::InclusiveScan(op) => format!("subgroupInclusive{op:?}({a})"),
        Subgroup::ExclusiveScan(op) => format!("subgroupExclusive{op:?}({a})"),
        Subgroup::First => format!("subgroupBroadcastFirst({a})"),
        Subgroup::Shuffle(lane) => format!("subgroupShuffle({a}, {lane})"),
    }
}
