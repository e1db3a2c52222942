//! Input files. Each is opened for its shape first, and read once the graph is built.

use std::path::{Path, PathBuf};

use kernweld::{BufferInfo, GraphFile};

use super::{Format, npy, picture, records, written_shape};
use crate::failure::{Failure, Result};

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
