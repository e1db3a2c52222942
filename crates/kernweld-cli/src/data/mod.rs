//! The contents of buffers, from and to files. They move in pieces, which are little-endian and row-major.

mod destination;
mod encoding;
mod fortran;
mod input;
mod levels;
mod npy;
mod npy_header;
mod output;
mod picture;
pub mod random;
mod raster;
mod records;
mod series;
mod tiff_file;

use std::error::Error;
use std::path::Path;

use image::ImageFormat;
use kernweld::{BufferInfo, Program};

pub use destination::{Document, Protected, Staged, abandon_temporaries, commit};
pub use input::Input;
pub use output::{Output, Pending};
pub use raster::Depth;
use series::RUN;
pub use series::{for_run, is_series};

/// About how much of a file or a buffer is in memory at a time.
const PIECE_BYTES: usize = 1 << 20;

/// A result whose error is a cause, to be put after the name of a file.
type Attempt<T> = std::result::Result<T, Box<dyn Error>>;

/// Takes a piece of a buffer's contents, and where that starts.
pub type Sink<'a> = dyn FnMut(u64, &[u8]) -> kernweld::Result<()> + 'a;

#[derive(Clone, Copy)]
enum Format {
    Npy,
    Picture(ImageFormat),
}

impl Format {
    fn of(path: &Path) -> Attempt<Format> {
        if path.to_string_lossy().contains(&format!("{RUN}:")) {
            return Err("a run's number is `{run}`, or with up to nine digits `{run:04}`".into());
        }
        let extension = path.extension().unwrap_or_default();
        match ImageFormat::from_extension(extension) {
            Some(format) if format.reading_enabled() => Ok(Format::Picture(format)),
            _ if extension.eq_ignore_ascii_case("npy") => Ok(Format::Npy),
            _ if extension.eq_ignore_ascii_case("npz") => Err(npy_header::IS_ARCHIVE.into()),
            _ => Err("its extension is not one of npy, png, jpg, bmp, tiff, pgm and ppm".into()),
        }
    }
}

/// What of a buffer a file holds, which of a texture is its first level.
pub fn in_files(mut buffer: BufferInfo<'_>) -> BufferInfo<'_> {
    buffer.shape = buffer.texture.map_or(buffer.shape, |texture| texture.shape);
    buffer
}

/// As its graph file has it, where a struct is one item.
pub fn written_shape<'a>(buffer: BufferInfo<'a>) -> &'a [u64] {
    &buffer.shape[..buffer.shape.len() - usize::from(!buffer.fields.is_empty())]
}

/// Of one struct, or else of one element.
fn item_bytes(buffer: BufferInfo<'_>) -> usize {
    buffer.shape[written_shape(buffer).len()..].iter().fold(buffer.element.size(), |bytes, extent| bytes * extent)
        as usize
}

/// Reads all of a buffer, in pieces that each hold whole units of so many bytes.
fn for_each_piece(
    program: &Program,
    buffer: BufferInfo<'_>,
    unit: usize,
    mut visit: impl FnMut(&[u8]) -> Attempt<()>,
) -> Attempt<()> {
    let (len, step, mut piece) =
        (buffer.elements() * buffer.element.size(), PIECE_BYTES.next_multiple_of(unit), Vec::new());
    (0..len).step_by(step).try_for_each(|start| {
        piece.resize((len - start).min(step as u64) as usize, 0);
        program.read_bytes_at(buffer.name, start, &mut piece)?;
        visit(&piece)
    })
}
