//! The contents of buffers, from and to files. In memory they are always little-endian and row-major.

mod encoding;
mod npy;
mod npy_header;
mod output;
mod picture;
pub mod random;
mod records;

use std::error::Error;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use clap_lex::OsStrExt;
use image::ImageFormat;
use kernweld::{BufferInfo, GraphFile};

pub use output::{Document, Output, Staged, commit};

use crate::failure::{Failure, Result};

/// A result whose error is a cause, to be put after the name of a file.
type Attempt<T> = std::result::Result<T, Box<dyn Error>>;

const RUN: &str = "{run";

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

/// Whether it stands for a file for each run.
pub fn is_series(path: &Path) -> bool {
    for_run(path, 0) != path
}

/// Puts the run's number in place of each `{run}`, and with four digits or more in place of each `{run:04}`.
pub fn for_run(path: &Path, run: u64) -> PathBuf {
    let replace = |text: &OsStr, mark: String, digits: usize| {
        text.split(&mark).collect::<Vec<_>>().join(OsStr::new(&format!("{run:0digits$}")))
    };
    let padded = |text: OsString, digits| replace(&text, format!("{RUN}:0{digits}}}"), digits);
    (1..=9).fold(replace(path.as_os_str(), format!("{RUN}}}"), 1), padded).into()
}

/// As its graph file has it, where a struct is one item.
pub fn written_shape<'a>(buffer: BufferInfo<'a>) -> &'a [u64] {
    &buffer.shape[..buffer.shape.len() - usize::from(!buffer.fields.is_empty())]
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
            Format::Picture(format) => picture::Picture::open(path, format, buffer, &wanted).map(Source::Picture),
        });
        let source = source.map_err(|cause| Failure::reading(path, cause))?;
        let input = Input { path: path.to_owned(), source };
        graph.expect_data(buffer, input.shape(), &path.display().to_string())?;
        Ok(input)
    }

    fn shape(&self) -> &[u64] {
        match &self.source {
            Source::Npy(array) => &array.shape,
            Source::Picture(picture) => &picture.shape,
        }
    }

    pub fn require_shape(&self, buffer: BufferInfo<'_>) -> Result<()> {
        let (given, wanted) = (self.shape(), written_shape(buffer));
        let cause = || format!("it has shape {given:?}, but the buffer `{}` has shape {wanted:?}", buffer.name);
        if given == wanted { Ok(()) } else { Err(Failure::reading(&self.path, cause())) }
    }

    pub fn read(self, buffer: BufferInfo<'_>) -> Result<Vec<u8>> {
        let bytes = match self.source {
            Source::Npy(array) => array.read(&self.path, buffer),
            Source::Picture(_) if !buffer.fields.is_empty() => Err(records::needs_fields(buffer)),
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
