//! The values of numeric literals.

use fhex::FromHex;
use half::f16;

use crate::diagnostic::{Diagnostic, Result, Span};
use crate::front::common::scalar::Scalar;
use crate::front::wgsl::types::Component;
use crate::ir::eval::Bits;

const SUFFIXES: [(&str, Scalar); 7] = [
    ("li", Scalar::I64),
    ("lu", Scalar::U64),
    ("lf", Scalar::F64),
    ("i", Scalar::I32),
    ("u", Scalar::U32),
    ("f", Scalar::F32),
    ("h", Scalar::F16),
];

/// The type of a literal, and its bits as a register holds them.
pub fn number(text: &str, span: Span) -> Result<(Component, u64)> {
    let is_hex = text.starts_with("0x") || text.starts_with("0X");
    // In hexadecimal, `f` is a digit unless it follows an exponent.
    let may_be_float = !is_hex || text.contains(['p', 'P']);
    let mut suffixes = SUFFIXES.into_iter().filter(|(_, scalar)| may_be_float || !scalar.is_float());
    let suffixed = suffixes.find_map(|(suffix, scalar)| Some((text.strip_suffix(suffix)?, scalar.into())));
    let is_fraction = text.contains(if is_hex { ['.', 'p', 'P'] } else { ['.', 'e', 'E'] });
    let unsuffixed = if is_fraction { Component::AbstractFloat } else { Component::AbstractInt };
    let (digits, component): (_, Component) = suffixed.unwrap_or((text, unsuffixed));

    let malformed = || Diagnostic::input(span, format!("`{text}` is not a number"));
    if digits.contains('_') {
        return Err(malformed());
    }
    if !is_hex && !is_fraction && digits.len() > 1 && digits.starts_with('0') {
        return Err(malformed().note("a whole number has no leading zeros"));
    }
    let bits = if component.is_float() {
        let exact = if is_hex { f64::from_hex(digits) } else { digits.parse().ok() }.ok_or_else(malformed)?;
        let rounded = match component.held() {
            Scalar::F16 => f16::from_f64(exact).into(),
            // Rounding the digits twice could miss the nearest float.
            Scalar::F32 => digits.parse().unwrap_or(exact as f32).into(),
            _ => exact,
        };
        let bits = if component.held() == Scalar::F64 { rounded.raw() } else { (rounded as f32).raw() };
        (rounded.is_finite() && (!is_hex || rounded == exact)).then_some(bits)
    } else {
        let (digits, radix) = if is_hex { (&digits[2..], 16) } else { (digits, 10) };
        if digits.is_empty() || !digits.chars().all(|digit| digit.is_digit(radix)) {
            return Err(malformed());
        }
        u64::from_str_radix(digits, radix).ok().filter(|&value| component.holds(value.into()))
    };
    let unfit = || Diagnostic::input(span, format!("`{component}` cannot hold the number `{text}`"));
    Ok((component, bits.ok_or_else(unfit)?))
}
