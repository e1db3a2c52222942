//! The contents of buffers, from and to files. In memory they are always little-endian and row-major.

mod encoding;
mod npy;
mod output;
mod picture;
pub mod random;

use std::error::Error;
use std::path::{Path, PathBuf};

use image::ImageFormat;
use kernweld::{BufferInfo, GraphFile};

pub use output::{Document, Output, commit};

use crate::failure::{Failure, Result};

/// A result whose error is a cause, to be put after the name of a file.
type Attempt<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(Clone, Copy)]
enum Format {
    Npy,
    Picture(ImageFormat),
}

impl Format {
    fn of(path: &Path) -> Attempt<Format> {
        if path.to_string_lossy().contains("{run}") {
            return Err("`{run}` in a path is not supported".into());
        }
        let extension = path.extension().unwrap_or_default();
        match ImageFormat::from_extension(extension) {
            Some(format) if format.reading_enabled() => Ok(Format::Picture(format)),
            _ if extension.eq_ignore_ascii_case("npy") => Ok(Format::Npy),
            _ => Err("its extension is not one of npy, png, jpg, bmp, tiff, pgm and ppm".into()),
        }
    }
}

/// A file that has told the graph its shape, and waits for its buffer's type.
pub struct Input {
    path: PathBuf,
    source: Source,
}

enum Source {
    Npy(npy::Array),
    Picture(picture::Picture),
}

impl Input {
    pub fn open(path: &Path, buffer: &str, graph: &mut GraphFile) -> Result<Input> {
        let wanted = graph.data_shape(buffer)?;
        let source = Format::of(path).and_then(|format| match format {
            Format::Npy => npy::Array::open(path).map(Source::Npy),
            Format::Picture(_) => picture::Picture::open(path, buffer, &wanted).map(Source::Picture),
        });
        let source = source.map_err(|cause| Failure::reading(path, cause))?;
        let shape = match &source {
            Source::Npy(array) => &array.shape,
            Source::Picture(picture) => &picture.shape,
        };
        graph.expect_data(buffer, shape, &path.display().to_string())?;
        Ok(Input { path: path.to_owned(), source })
    }

    pub fn read(self, buffer: BufferInfo<'_>) -> Result<Vec<u8>> {
        let bytes = match self.source {
            Source::Npy(array) => array.read(&self.path, buffer),
            Source::Picture(picture) => picture.read(buffer),
        };
        bytes.map_err(|cause| Failure::reading(&self.path, cause))
    }
}

/// Room for a buffer's contents, or an error in place of an abort.
fn allocate(buffer: BufferInfo<'_>) -> Attempt<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(usize::try_from(buffer.elements() * buffer.element.size())?)?;
    Ok(bytes)
}
