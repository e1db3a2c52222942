//! Buffers on their way to files.

use std::io::Write;
use std::path::{Path, PathBuf};

use kernweld::{BufferInfo, Program, Role};

use super::destination::complaint;
use super::levels::nan_note;
use super::picture::{self, Drawing};
use super::{Attempt, Depth, Document, Format, Staged, for_run, in_files, npy, records};
use crate::failure::{Failure, Result};

/// A larger `.npy` goes straight to its file, since a copy in memory would count.
const MAX_COPIED_BYTES: u64 = 4 << 20;

/// One `--out`.
pub struct Output {
    pub buffer: String,
    /// It may have `{run}` in it.
    pub path: PathBuf,
    format: Format,
}

/// What is left of writing a file, once its buffer is free to change.
pub type Pending = Box<dyn FnOnce() -> Result<Staged> + Send>;

impl Output {
    /// Finds out before the run whether the buffer can be written in this format.
    pub fn check(path: &Path, buffer: BufferInfo<'_>) -> Result<Output> {
        let buffer = in_files(buffer);
        let format = || -> Attempt<Format> {
            if !matches!(buffer.role, Role::Output | Role::State) {
                let role = if buffer.role == Role::Input { "an input" } else { "a temp" };
                return Err(format!("`{}` is {role}, and `--out` takes an output or a state", buffer.name).into());
            }
            let format = Format::of(&for_run(path, 0))?;
            match format {
                Format::Npy => npy::check(buffer)?,
                Format::Picture(_) if !buffer.fields.is_empty() => return Err(records::needs_fields(buffer)),
                Format::Picture(format) => picture::check(format, buffer)?,
            }
            Ok(format)
        };
        let format = format().map_err(|cause| Failure::Input(complaint(path, cause)))?;
        Ok(Output { buffer: buffer.name.into(), path: path.into(), format })
    }

    /// Takes the buffer's contents as they are now. An image is as deep as `depth`. Also gives notes on the contents.
    pub fn take(
        &self,
        program: &Program,
        buffer: BufferInfo<'_>,
        depth: Depth,
        file: Document,
    ) -> Result<(Pending, Vec<String>)> {
        let (path, buffer) = (file.path.clone(), in_files(buffer));
        let failed = |cause| Failure::Run(complaint(&path, cause));
        let (mut nans, mut notes) = (0, Vec::new());
        let pending: Pending = match self.format {
            Format::Picture(format) => {
                let drawing;
                (drawing, notes) = Drawing::of(program, buffer, format, depth).map_err(failed)?;
                Box::new(move || file.stage(|writer| drawing.encode(writer)))
            }
            Format::Npy if buffer.elements() * buffer.element.size() <= MAX_COPIED_BYTES => {
                let mut bytes = Vec::new();
                nans = npy::write(&mut bytes, program, buffer).map_err(failed)?;
                Box::new(move || file.stage(|writer| Ok(writer.write_all(&bytes)?)))
            }
            Format::Npy => {
                let staged = file.stage(|writer| npy::write(writer, program, buffer).map(|count| nans = count))?;
                Box::new(move || Ok(staged))
            }
        };
        notes.extend(nan_note(buffer, nans, ""));
        Ok((pending, notes.into_iter().map(|note| format!("`{}`: {note}", path.display())).collect()))
    }
}
