//! The contents of buffers, from and to files. In memory they are always little-endian and row-major.

mod encoding;
mod input;
mod levels;
mod npy;
mod npy_header;
mod output;
mod picture;
pub mod random;
mod records;
mod series;

use std::error::Error;
use std::path::Path;

use image::ImageFormat;
use kernweld::BufferInfo;

pub use input::Input;
pub use output::{Document, Output, Staged, commit};
use series::RUN;
pub use series::{for_run, is_series};

/// A result whose error is a cause, to be put after the name of a file.
type Attempt<T> = std::result::Result<T, Box<dyn Error>>;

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

/// As its graph file has it, where a struct is one item.
pub fn written_shape<'a>(buffer: BufferInfo<'a>) -> &'a [u64] {
    &buffer.shape[..buffer.shape.len() - usize::from(!buffer.fields.is_empty())]
}

/// Room for a buffer's contents, or an error in place of an abort.
fn allocate(buffer: BufferInfo<'_>) -> Attempt<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(usize::try_from(buffer.elements() * buffer.element.size())?)?;
    Ok(bytes)
}
