//! One state as a `.npy` file: little-endian, in C order, and in the buffer's own type and layout.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};

use super::{Checkpoint, State};
use crate::run::driver::memory::PIECE_BYTES;
use crate::{Error, Result};

/// Windows takes these for devices, whatever their extension. So it does with `com` or `lpt` and a digit.
const DEVICE_NAMES: [&str; 4] = ["aux", "con", "nul", "prn"];

/// A state's own name if every file system can hold it, and otherwise its position. `taken` has the earlier names.
pub(crate) fn file_name(state: &str, position: usize, taken: &mut HashSet<String>) -> String {
    let folded = state.to_ascii_lowercase();
    let is_device = DEVICE_NAMES.contains(&&*folded)
        || matches!(folded.as_bytes(), [b'c', b'o', b'm', b'0'..=b'9'] | [b'l', b'p', b't', b'0'..=b'9']);
    let is_plain = (1..=100).contains(&state.len()) && state.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_plain && !is_device && taken.insert(folded) {
        format!("{state}.npy")
    } else {
        format!("state-{position}.npy")
    }
}

/// NumPy's letter for a type such as `f32`, and its size in bytes.
fn kind_and_size(element: &str) -> (char, u64) {
    if element == "bf16" {
        // NumPy has no such type, and saves the `bfloat16` of `ml_dtypes` as two raw bytes.
        return ('V', 2);
    }
    let bits: u64 = element.get(1..).and_then(|bits| bits.parse().ok()).unwrap_or(0);
    (element.chars().next().unwrap_or('u'), bits / 8)
}

/// It follows from the type and shape alone, so a reader knows where each element lies with no parsing.
pub(crate) fn header(State { element, shape, .. }: &State) -> Vec<u8> {
    let (kind, size) = kind_and_size(element);
    let (order, extents) = (if size == 1 { '|' } else { '<' }, shape.iter().map(|extent| format!("{extent}, ")));
    let extents: String = extents.collect();
    let text = format!("{{'descr': '{order}{kind}{size}', 'fortran_order': False, 'shape': ({extents}), }}");
    // Version 1.0 has two bytes for the length, and 2.0 four. NumPy starts the data at a multiple of 64.
    let (version, width) = if text.len() < 65_000 { (1, 2) } else { (2, 4) };
    let len = (8 + width + text.len() + 1).next_multiple_of(64) - 8 - width;
    let padding = " ".repeat(len - text.len() - 1);
    [b"\x93NUMPY", &[version, 0][..], &len.to_le_bytes()[..width], text.as_bytes(), padding.as_bytes(), b"\n"].concat()
}

/// Reads a state's data in pieces. The last call checks the whole file.
pub(crate) struct StateReader<'a> {
    checkpoint: &'a Checkpoint,
    state: &'a State,
    file: File,
    left: u64,
    checksum: crc32fast::Hasher,
    piece: Vec<u8>,
}

impl<'a> StateReader<'a> {
    pub fn open(checkpoint: &'a Checkpoint, state: &'a State) -> Result<StateReader<'a>> {
        let failed = |error| unreadable(checkpoint, state, error);
        let mut file =
            File::open(checkpoint.folder.join(&checkpoint.manifest.folder).join(&state.file)).map_err(failed)?;
        let left =
            state.shape.iter().fold(kind_and_size(&state.element).1, |bytes, &extent| bytes.saturating_mul(extent));
        let (mut head, mut checksum) = (header(state), crc32fast::Hasher::new());
        let (found, wanted) = (file.metadata().map_err(failed)?.len(), left.saturating_add(head.len() as u64));
        if found != wanted {
            return Err(damaged(checkpoint, state, &format!("has {found} bytes, and should have {wanted}")));
        }
        file.read_exact(&mut head).map_err(failed)?;
        checksum.update(&head);
        Ok(StateReader { checkpoint, state, file, left, checksum, piece: Vec::new() })
    }

    pub fn next_piece(&mut self) -> Result<Option<&[u8]>> {
        if self.left == 0 {
            let is_whole = self.checksum.clone().finalize() == self.state.crc32;
            return if is_whole {
                Ok(None)
            } else {
                Err(damaged(self.checkpoint, self.state, "does not match its checksum"))
            };
        }
        self.piece.resize(self.left.min(PIECE_BYTES) as usize, 0);
        self.file.read_exact(&mut self.piece).map_err(|error| unreadable(self.checkpoint, self.state, error))?;
        self.checksum.update(&self.piece);
        self.left -= self.piece.len() as u64;
        Ok(Some(&self.piece))
    }
}

fn damaged(checkpoint: &Checkpoint, state: &State, why: &str) -> Error {
    checkpoint.refusal(format!("it is damaged: `{}/{}` {why}", checkpoint.manifest.folder, state.file))
}

fn unreadable(checkpoint: &Checkpoint, state: &State, error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::NotFound => damaged(checkpoint, state, "is missing"),
        _ => checkpoint.refusal(format!("`{}/{}` cannot be read: {error}", checkpoint.manifest.folder, state.file)),
    }
}
