//! The header of a `.npy` file. npyz parses it, once it is in the one form that npyz reads.

use std::fs::File;
use std::io::Read;

use npyz::{DType, NpyHeader};

use super::Attempt;

pub const IS_ARCHIVE: &str = "it is an archive of arrays, as `numpy.savez` writes: save one with `numpy.save`";

const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's own limit.
const MAX_BYTES: u64 = 10_000;
/// Each struct within another takes two. npyz's parser takes twice as long for each.
const MAX_NESTED_BRACKETS: usize = 12;

/// Gives the header and its length.
pub fn read(file: &File) -> Attempt<(NpyHeader, u64)> {
    let mut head = Vec::new();
    file.take(MAX_BYTES).read_to_end(&mut head)?;
    if head.starts_with(b"PK") {
        return Err(IS_ARCHIVE.into());
    }
    let invalid = |cause| format!("it is not a valid .npy file: {cause}");
    let (text, length) = text_of(&head).map_err(invalid)?;
    let text = plain_literal(&text).map_err(invalid)?;
    let version_3 = [MAGIC, &[3, 0], &(text.len() as u32).to_le_bytes(), text.as_bytes()].concat();
    match NpyHeader::from_reader(&version_3[..]) {
        Ok(header) => Ok((header, length as u64)),
        // A name with a title is a pair, at the start of its field's tuple.
        Err(_) if text.contains("(('") => {
            Err("its fields have titles, which are not supported: save it with names alone".into())
        }
        Err(error) => Err(invalid(error.into()).into()),
    }
}

/// npyz panics when it writes a far longer header.
pub fn require_room(dtype: &DType, shape: &[u64]) -> Attempt<()> {
    if format!("{}{shape:?}", dtype.descr()).len() as u64 > MAX_BYTES {
        return Err(format!("its fields and shape need a header of over {MAX_BYTES} bytes, which is the limit").into());
    }
    Ok(())
}

/// Gives the header's text, and where that ends.
fn text_of(head: &[u8]) -> Attempt<(String, usize)> {
    let (version, length, rest) = match *head.strip_prefix(MAGIC).ok_or("it does not start as one does")? {
        [1, 0, a, b, ref rest @ ..] => (1, u32::from_le_bytes([a, b, 0, 0]), rest),
        [version @ (2 | 3), 0, a, b, c, d, ref rest @ ..] => (version, u32::from_le_bytes([a, b, c, d]), rest),
        _ => return Err("it has no header of version 1.0, 2.0 or 3.0".into()),
    };
    let too_long = || format!("its header is truncated, or longer than {MAX_BYTES} bytes");
    let bytes = rest.get(..length as usize).ok_or_else(too_long)?;
    // The earlier versions are Latin-1.
    let text =
        if version == 3 { str::from_utf8(bytes)?.into() } else { bytes.iter().copied().map(char::from).collect() };
    Ok((text, head.len() - rest.len() + bytes.len()))
}

/// Spells each type in full, drops the `L` that Python 2 put after an integer, and refuses deep nesting.
fn plain_literal(text: &str) -> Attempt<String> {
    let (mut letters, mut plain, mut brackets) = (text.chars(), String::new(), Vec::new());
    while let Some(letter) = letters.next() {
        match letter {
            'L' if plain.ends_with(|c: char| c.is_ascii_digit()) => continue,
            '\'' | '"' => {
                let mut string = String::new();
                while let Some(next) = letters.next().filter(|&next| next != letter) {
                    string.push(next);
                    string.extend(if next == '\\' { letters.next() } else { None });
                }
                // A type is the value of `descr`, or follows the name in a field's tuple.
                let before = plain.trim_end();
                let is_type = before.ends_with(':') || before.ends_with(',') && brackets.last() == Some(&'(');
                plain.push(letter);
                plain += &if is_type { in_full(&string) } else { string };
            }
            '(' | '[' | '{' if brackets.len() == MAX_NESTED_BRACKETS => {
                return Err("its header is nested too deeply".into());
            }
            '(' | '[' | '{' => brackets.push(letter),
            ')' | ']' | '}' => _ = brackets.pop(),
            _ => {}
        }
        plain.push(letter);
    }
    Ok(plain)
}

/// NumPy writes a type as `<f4`, and reads whatever `numpy.dtype` takes, such as `=f4`, `f4`, `f` and `float32`.
fn in_full(dtype: &str) -> String {
    let name = dtype.strip_prefix(['<', '>', '=', '|']).unwrap_or(dtype);
    let by_bits = [("float", 'f'), ("int", 'i'), ("uint", 'u')].into_iter().find_map(|(word, kind)| {
        Some(format!("{kind}{}", name.strip_prefix(word)?.parse::<u8>().ok().filter(|bits| bits % 8 == 0)? / 8))
    });
    // A `long` of 4 bytes, as on Windows, shows as a file that is too short.
    let code = match name {
        "?" | "bool" => "b1",
        "b" => "i1",
        "B" => "u1",
        "h" => "i2",
        "H" => "u2",
        "i" => "i4",
        "I" => "u4",
        "q" | "l" | "int" => "i8",
        "Q" | "L" | "uint" => "u8",
        "e" | "half" => "f2",
        "f" | "single" => "f4",
        "d" | "double" | "float" => "f8",
        _ => by_bits.as_deref().unwrap_or(name),
    };
    match code.as_bytes() {
        [b'b' | b'i' | b'u', b'1'] | [b'V', ..] => format!("|{code}"),
        // With no order, it is that of the machine, and kernweld runs only on little-endian ones.
        [b'i' | b'u' | b'f', b'0'..=b'9', ..] => format!("{}{code}", if dtype.starts_with('>') { '>' } else { '<' }),
        _ => dtype.into(),
    }
}
