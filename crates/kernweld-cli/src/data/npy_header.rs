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

/// Drops the `L` that Python 2 put after an integer, and refuses deep nesting.
fn plain_literal(text: &str) -> Attempt<String> {
    let (mut letters, mut plain, mut depth, mut quote) = (text.chars(), String::new(), 0_usize, None);
    while let Some(letter) = letters.next() {
        if quote.is_none() && letter == 'L' && plain.ends_with(|c: char| c.is_ascii_digit()) {
            continue;
        }
        plain.push(letter);
        match (quote, letter) {
            (Some(_), '\\') => plain.extend(letters.next()),
            (Some(opening), _) => quote = quote.filter(|_| letter != opening),
            (None, '\'' | '"') => quote = Some(letter),
            (None, '(' | '[' | '{') if depth == MAX_NESTED_BRACKETS => {
                return Err("its header is nested too deeply".into());
            }
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Ok(plain)
}
