//! Types and constants, as the prelude spells them.

use crate::emit::spelling::unsigned;
use crate::ir::Type;

pub(super) fn type_name(ty: Type) -> String {
    if ty == Type::Bool { "truth".into() } else { ty.to_string() }
}

/// Rust prints the shortest decimal that reads back as the same float.
pub(super) fn literal(ty: Type, bits: u64) -> String {
    let (single, double) = (f32::from_bits(bits as u32), f64::from_bits(bits));
    let text = match ty {
        Type::F32 if single.is_finite() => format!("{single:?}f"),
        Type::F64 if double.is_finite() => format!("{double:?}"),
        Type::F32 | Type::F64 => format!("BITCAST({}, {}, {bits:#x})", type_name(ty), unsigned(ty)),
        Type::Bool | Type::I32 if bits >> 31 == 0 => format!("{bits}"),
        Type::I32 | Type::I64 => format!("(({}){bits:#x})", type_name(ty)),
        Type::U64 => format!("{bits}ull"),
        _ => format!("{bits}u"),
    };
    if text.starts_with('-') { format!("({text})") } else { text }
}

/// A vector of some type as plain words, which is how memory holds it.
pub(super) fn to_words(ty: Type, vector: &str) -> String {
    match ty {
        Type::Bool => format!("(vu32)words_from_mask({vector})"),
        _ => format!("(v{}){vector}", unsigned(ty)),
    }
}

pub(super) fn from_words(ty: Type, words: &str) -> String {
    match ty {
        Type::Bool => format!("mask_from_words((vi32){words})"),
        _ => format!("(v{}){words}", type_name(ty)),
    }
}
