//! The functions that generated WGSL calls. A module gets only those that it reaches.

use std::sync::LazyLock;

use crate::emit::spelling::unsigned;
use crate::ir::Type;

/// Each with its name and a bracket, as a call starts. A function calls only those before it.
static FUNCTIONS: LazyLock<Vec<(String, String)>> = LazyLock::new(|| {
    let files = [include_str!("functions.wgsl"), include_str!("pairs.wgsl")].map(str::to_owned);
    let text = [files, [Type::F32, Type::F64].map(remainder)].concat().concat();
    let named = |function: &str| {
        let head = function.lines().find_map(|line| line.strip_prefix("fn "))?;
        Some((head[..=head.find('(')?].to_owned(), format!("\n{}", function.trim_start())))
    };
    text.split_inclusive("\n}\n").filter_map(named).collect()
});

fn remainder(ty: Type) -> String {
    let fraction = if ty == Type::F32 { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS } - 1;
    include_str!("remainder.wgsl")
        .replace("FLOAT", &ty.to_string())
        .replace("WORD", &unsigned(ty).to_string())
        .replace("WIDTH", &(8 * ty.size()).to_string())
        .replace("DIGITS", &fraction.to_string())
}

/// The source of those that `code` calls, directly or not.
pub(super) fn called_by(code: &str) -> String {
    FUNCTIONS.iter().rev().fold(String::new(), |later, (call, source)| {
        if code.contains(call) || later.contains(call) { source.clone() + &later } else { later }
    })
}
