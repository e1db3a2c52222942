//! Input files. Each is opened for its shape first, and read once its buffer exists.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use kernweld::{BufferInfo, GraphFile};

use super::{Depth, Format, PIECE_BYTES, Sink, in_files, npy, picture, records, written_shape};
use crate::failure::{Failure, Result};

/// A file that has told the graph its shape, and waits for its buffer.
pub struct Input {
    pub path: PathBuf,
    pub shape: Vec<u64>,
    source: Source,
}

enum Source {
    Npy(npy::Array),
    Picture(picture::Picture),
}

impl Input {
    /// For a buffer that a graph file declares. The data's shape may set some of its sizes.
    pub fn open(path: &Path, buffer: &str, graph: &mut GraphFile) -> Result<Input> {
        let input = Input::open_as(path, buffer, &graph.data_shape(buffer)?, graph.texture_format(buffer).is_some())?;
        graph.expect_data(buffer, &input.shape, &path.display().to_string())?;
        Ok(input)
    }

    /// For a buffer of a graph that is already built.
    pub fn open_for(path: &Path, buffer: BufferInfo<'_>) -> Result<Input> {
        let input = Input::open_resizing(path, buffer, |_| false)?;
        input.require_shape(buffer).map(|()| input)
    }

    /// For a buffer that is to be resized to it. `is_open` says of each axis whether the file decides it.
    pub fn open_resizing(path: &Path, buffer: BufferInfo<'_>, is_open: impl Fn(usize) -> bool) -> Result<Input> {
        let axes = written_shape(in_files(buffer)).iter().enumerate();
        let wanted: Vec<_> = axes.map(|(axis, &extent)| (!is_open(axis)).then_some(extent)).collect();
        let input = Input::open_as(path, buffer.name, &wanted, buffer.texture.is_some())?;
        if input.shape.len() == wanted.len() { Ok(input) } else { input.require_shape(buffer).map(|()| input) }
    }

    fn open_as(path: &Path, buffer: &str, wanted: &[Option<u64>], is_texture: bool) -> Result<Input> {
        let source = Format::of(path).and_then(|format| match format {
            Format::Npy => npy::Array::open(path).map(Source::Npy),
            Format::Picture(format) => {
                picture::Picture::open(path, format, buffer, wanted, is_texture).map(Source::Picture)
            }
        });
        let source = source.map_err(|cause| Failure::reading(path, cause))?;
        let (Source::Npy(npy::Array { shape, .. }) | Source::Picture(picture::Picture { shape, .. })) = &source;
        // NumPy saves a lone number with no dimensions at all.
        let is_one = shape.iter().all(|&extent| extent == 1) && wanted.iter().flatten().all(|&extent| extent == 1);
        let mut shape =
            if is_one && (shape.is_empty() || wanted.is_empty()) { vec![1; wanted.len()] } else { shape.clone() };
        // An array of one channel is often saved without an axis for it.
        shape.extend((is_texture && shape.len() + 1 == wanted.len() && wanted.ends_with(&[Some(1)])).then_some(1));
        Ok(Input { path: path.to_owned(), shape, source })
    }

    pub fn require_shape(&self, buffer: BufferInfo<'_>) -> Result<()> {
        let (given, wanted) = (&self.shape, written_shape(in_files(buffer)));
        let cause = || format!("it has shape {given:?}, but the buffer `{}` has shape {wanted:?}", buffer.name);
        if given == wanted { Ok(()) } else { Err(Failure::reading(&self.path, cause().into())) }
    }

    /// If it is an image.
    pub fn depth(&self) -> Option<Depth> {
        if let Source::Picture(picture) = &self.source { Some(picture.depth()) } else { None }
    }

    /// On what of the file the buffer does not get.
    pub fn notes(&self, buffer: BufferInfo<'_>) -> Vec<String> {
        let Source::Picture(picture) = &self.source else { return Vec::new() };
        picture.losses(buffer).map(|loss| format!("`{}`: {loss}", self.path.display())).collect()
    }

    pub fn read(&self, buffer: BufferInfo<'_>, sink: &mut Sink<'_>) -> Result<()> {
        let outcome = match &self.source {
            Source::Npy(array) => array.read(&self.path, in_files(buffer), sink),
            Source::Picture(_) if !buffer.fields.is_empty() => Err(records::needs_fields(buffer)),
            Source::Picture(picture) => picture.read(buffer, sink),
        };
        outcome.map_err(|cause| Failure::reading(&self.path, cause))
    }

    /// The CRC-32 of the file.
    pub fn checksum(&self) -> Result<u32> {
        let sum = || {
            let (mut file, mut sum) =
                (BufReader::with_capacity(PIECE_BYTES, File::open(&self.path)?), crc32fast::Hasher::new());
            while let piece @ [_, ..] = file.fill_buf()? {
                sum.update(piece);
                let len = piece.len();
                file.consume(len);
            }
            Ok(sum.finalize())
        };
        sum().map_err(|cause| Failure::reading(&self.path, cause))
    }
}
