//! What a kernel prints. Only a front end's kernel has this: binding drops it, so no pass or device sees any.

use super::{Access, Emit, Memory, Type, Value};

/// Wider than any number, and within what Rust's formatting takes.
const MAX_DIGITS: usize = 400;

/// Part of a line: some text, and then a value if it has a style.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Piece {
    pub text: String,
    pub style: Option<Style>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Deserialize)]
pub struct Style {
    pub notation: Notation,
    pub width: usize,
    pub pads_with_zeros: bool,
    pub precision: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Deserialize)]
pub enum Notation {
    #[default]
    Plain,
    /// A whole float keeps its `.0`.
    Debug,
    Exponent,
    Hex,
    UpperHex,
    Octal,
    Binary,
}

/// Emits one line: each value after its text, and then `end`.
pub fn print_line(emit: &mut impl Emit, values: Vec<(String, Style, Value)>, end: String) {
    let last = (Piece { text: end, style: None }, emit.u32(0));
    let pieces = values.into_iter().map(|(text, style, value)| (Piece { text, style: Some(style) }, value));
    for (piece, value) in pieces.chain([last]) {
        let kernel = emit.kernel();
        let memory = kernel.memories.push(Memory::Printer(kernel.pieces.len() as u32));
        kernel.pieces.push(piece);
        let access = Access { memory, ty: emit.type_of(value), index: emit.u32(0), guard: None };
        emit.store(access, value);
    }
}

impl Style {
    pub fn show(self, ty: Type, bits: u64) -> String {
        let precision = self.precision.map(|digits| digits.min(MAX_DIGITS));
        macro_rules! float {
            ($value:expr) => {
                match (self.notation, precision) {
                    (Notation::Exponent, Some(digits)) => format!("{:.digits$e}", $value),
                    (Notation::Exponent, None) => format!("{:e}", $value),
                    (_, Some(digits)) => format!("{:.digits$}", $value),
                    (Notation::Debug, None) => format!("{:?}", $value),
                    (_, None) => format!("{}", $value),
                }
            };
        }
        let text = match (ty, self.notation) {
            (Type::F32, _) => float!(f32::from_bits(bits as u32)),
            (Type::F64, _) => float!(f64::from_bits(bits)),
            (Type::Bool, _) => (bits != 0).to_string(),
            (_, Notation::Hex) => format!("{bits:x}"),
            (_, Notation::UpperHex) => format!("{bits:X}"),
            (_, Notation::Octal) => format!("{bits:o}"),
            (_, Notation::Binary) => format!("{bits:b}"),
            (Type::I32, _) => (bits as i32).to_string(),
            (Type::I64, _) => (bits as i64).to_string(),
            _ => bits.to_string(),
        };
        let (width, digits) = (self.width.min(MAX_DIGITS), text.trim_start_matches('-'));
        let sign = &text[..text.len() - digits.len()];
        if self.pads_with_zeros {
            format!("{sign}{digits:0>0$}", width.saturating_sub(sign.len()))
        } else {
            format!("{text:>width$}")
        }
    }
}
