//! Output files. Each is written beside its place, and none is moved there until all are complete.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use kernweld::{BufferInfo, Role};
use tempfile::{NamedTempFile, TempPath};

use super::{Attempt, Format, npy, picture, records};
use crate::failure::{Failure, Result};

/// A place that can be written.
pub struct Document {
    /// As the user wrote it.
    pub path: PathBuf,
    /// With links followed, so that a link stays one.
    pub target: PathBuf,
}

pub struct Output {
    pub buffer: String,
    pub file: Document,
    format: Format,
}

/// A complete file that is not yet in its place. Dropping it removes it.
pub struct Staged<'a> {
    document: &'a Document,
    file: TempPath,
    pub notes: Vec<String>,
}

fn complaint(path: &Path, cause: impl std::fmt::Display) -> String {
    format!("cannot write `{}`: {cause}", path.display())
}

impl Output {
    /// Finds out before the run whether the buffer can be written there.
    pub fn check(path: &Path, buffer: BufferInfo<'_>) -> Result<Output> {
        let format = || -> Attempt<Format> {
            if !matches!(buffer.role, Role::Output | Role::State) {
                let role = if buffer.role == Role::Input { "an input" } else { "a temp" };
                return Err(format!("`{}` is {role}, and `--out` takes an output or a state", buffer.name).into());
            }
            let format = Format::of(path)?;
            match format {
                Format::Npy => npy::check(buffer)?,
                Format::Picture(_) if !buffer.fields.is_empty() => return Err(records::needs_fields(buffer)),
                Format::Picture(format) => picture::check(format, buffer)?,
            }
            Ok(format)
        };
        let format = format().map_err(|cause| Failure::Input(complaint(path, cause)))?;
        Ok(Output { buffer: buffer.name.into(), file: Document::check(path)?, format })
    }

    pub fn stage(&self, buffer: BufferInfo<'_>, contents: &[u8]) -> Result<Staged<'_>> {
        self.file.stage_with(|writer| match self.format {
            Format::Npy => Ok(npy::write(writer, buffer, contents).map(|()| Vec::new())?),
            Format::Picture(format) => picture::write(writer, format, buffer, contents),
        })
    }
}

impl Document {
    pub fn check(path: &Path) -> Result<Document> {
        let document = resolve(path).map(|target| Document { path: path.into(), target });
        let checked = document.and_then(|document| document.temporary().map(|_| document));
        checked.map_err(|cause| Failure::Input(complaint(path, cause)))
    }

    pub fn stage(&self, text: &str) -> Result<Staged<'_>> {
        self.stage_with(|writer| Ok(writer.write_all(text.as_bytes()).map(|()| Vec::new())?))
    }

    fn temporary(&self) -> Attempt<NamedTempFile> {
        let folder = self.target.parent().unwrap_or(Path::new("."));
        // Made as any file is, since tempfile's own permissions would hide the output from other users.
        let file = tempfile::Builder::new().prefix(".kernweld").make_in(folder, |path| File::create_new(path))?;
        if let Ok(existing) = self.target.metadata() {
            file.as_file().set_permissions(existing.permissions())?;
        }
        Ok(file)
    }

    /// `write` gives its notes.
    fn stage_with(&self, write: impl FnOnce(&mut BufWriter<File>) -> Attempt<Vec<String>>) -> Result<Staged<'_>> {
        let stage = || -> Attempt<Staged<'_>> {
            let (file, path) = self.temporary()?.into_parts();
            let mut writer = BufWriter::new(file);
            let notes = write(&mut writer)?;
            writer.flush()?;
            Ok(Staged { document: self, file: path, notes })
        };
        stage().map_err(|cause| Failure::Run(complaint(&self.path, cause)))
    }
}

fn resolve(path: &Path) -> Attempt<PathBuf> {
    if !path.try_exists()? {
        let path = std::path::absolute(path)?;
        let folder = path.parent().unwrap_or(&path);
        let folder = folder.canonicalize().map_err(|error| format!("the folder `{}`: {error}", folder.display()))?;
        return Ok(folder.join(path.file_name().unwrap_or_default()));
    }
    if !path.is_file() {
        return Err("it is a directory or a device, not a regular file".into());
    }
    // A rename would replace a file that its owner has made read-only.
    File::options().write(true).open(path)?;
    Ok(fs::canonicalize(path)?)
}

pub fn commit(files: Vec<Staged<'_>>) -> Result<()> {
    files.into_iter().try_for_each(|Staged { document, file, .. }| {
        file.persist(&document.target).map_err(|error| Failure::Run(complaint(&document.path, error.error)))
    })
}
