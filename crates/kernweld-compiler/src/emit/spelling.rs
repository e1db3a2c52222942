//! What several of the languages spell alike.

use crate::ir::eval::Bits;
use crate::ir::{Binary, Compare, Type, Value};

/// The digits of a constant, unless it has none that both languages read back exactly.
pub(super) fn digits(ty: Type, bits: u64) -> Option<String> {
    match ty {
        Type::Bool => Some(bool::from_raw(bits).to_string()),
        Type::I32 => Some(i32::from_raw(bits)).filter(|&number| number != i32::MIN).map(|number| number.to_string()),
        Type::I64 => Some(i64::from_raw(bits)).filter(|&number| number != i64::MIN).map(|number| number.to_string()),
        Type::F32 => Some(f32::from_raw(bits))
            .filter(|number| number.is_normal() || bits == 0)
            .map(|number| format!("{number:?}")),
        Type::F64 => Some(f64::from_raw(bits))
            .filter(|number| number.is_normal() || bits == 0)
            .map(|number| format!("{number:?}")),
        _ => Some(bits.to_string()),
    }
}

pub(super) fn operator(op: Binary) -> Option<&'static str> {
    Some(match op {
        Binary::Add => "+",
        Binary::Sub => "-",
        Binary::Mul => "*",
        Binary::Div => "/",
        Binary::Rem => "%",
        Binary::And => "&",
        Binary::Or => "|",
        Binary::Xor => "^",
        Binary::Shl => "<<",
        Binary::Shr => ">>",
        Binary::Min | Binary::Max | Binary::Pow | Binary::Atan2 | Binary::WithGradient => return None,
    })
}

pub(super) fn comparison(op: Compare, a: Value, b: Value) -> String {
    match op {
        Compare::Eq => format!("{a} == {b}"),
        // SPIR-V's `!=` is false for a NaN.
        Compare::Ne => format!("!({a} == {b})"),
        Compare::Lt => format!("{a} < {b}"),
        Compare::Le => format!("{a} <= {b}"),
    }
}

/// The unsigned type of the same size.
pub(super) fn unsigned(ty: Type) -> Type {
    [Type::U8, Type::U16, Type::U32, Type::U64][ty.size().ilog2() as usize]
}

pub(super) const AXES: [char; 4] = ['x', 'y', 'z', 'w'];
