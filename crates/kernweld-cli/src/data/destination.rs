//! The places of output files. Each file is written beside its place, and moved there once it is complete.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use kernweld::Graph;

use super::Attempt;
use crate::failure::{Failure, Result};

/// The files that are not yet in their places. Whoever makes or moves one holds the lock meanwhile.
static TEMPORARIES: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

fn temporaries() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    TEMPORARIES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes them all, for a process that is about to end. Any thread that then makes or moves one waits forever.
pub fn abandon_temporaries() {
    let paths = temporaries();
    paths.iter().for_each(|path| _ = fs::remove_file(path));
    std::mem::forget(paths);
}

pub(super) fn complaint(path: &Path, cause: impl Display) -> String {
    format!("cannot write `{}`: {cause}", path.display())
}

/// The files that no output may replace, each with what it is.
#[derive(Default)]
pub struct Protected(Vec<(PathBuf, &'static str)>);

impl Protected {
    pub fn add_sources(&mut self, graph: &Graph) {
        let kinds = ["graph"].into_iter().chain(std::iter::repeat("kernel"));
        graph.source_files().zip(kinds).for_each(|(path, kind)| self.add(path, kind));
    }

    pub fn add(&mut self, path: &Path, kind: &'static str) {
        // Comparing opens a file, which on a pipe would wait.
        self.0.extend(path.is_file().then(|| (path.into(), kind)));
    }

    /// Finds a file's place. Its folder has to exist, unless it `makes_folders`.
    pub fn document(&self, path: &Path, makes_folders: bool) -> Result<Document> {
        let find = || -> Attempt<PathBuf> {
            if !path.try_exists()? {
                return resolve_new(&std::path::absolute(path)?, makes_folders);
            }
            if !path.is_file() {
                return Err("it is a directory or a device, not a regular file".into());
            }
            let is_same = |(other, _): &&(PathBuf, _)| same_file::is_same_file(path, other).unwrap_or(false);
            if let Some((other, kind)) = self.0.iter().find(is_same) {
                return Err(format!("it is the {kind} file `{}`, which would be lost", other.display()).into());
            }
            // A rename would replace a file that its owner has made read-only.
            File::options().write(true).open(path)?;
            Ok(fs::canonicalize(path)?)
        };
        let target = find().map_err(|cause| Failure::Input(complaint(path, cause)))?;
        Ok(Document { path: path.into(), target })
    }
}

/// An absolute path that does not exist, with its links followed. It may be a link to a file that is yet to be made.
fn resolve_new(path: &Path, makes_folders: bool) -> Attempt<PathBuf> {
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return Err("it names no file".into()) };
    if let Ok(target) = path.read_link() {
        return resolve_new(&folder.join(target), makes_folders);
    }
    let folder = match folder.canonicalize() {
        Err(error) if makes_folders && error.kind() == std::io::ErrorKind::NotFound => resolve_new(folder, true)?,
        found => found.map_err(|error| format!("the folder `{}`: {error}", folder.display()))?,
    };
    Ok(folder.join(name))
}

/// A place for a file.
#[derive(Clone)]
pub struct Document {
    /// As the user wrote it.
    pub path: PathBuf,
    /// With links followed, so that a link stays one.
    pub target: PathBuf,
}

/// A file that is not yet in its place. Dropping it removes it.
pub struct Staged {
    document: Document,
    temporary: PathBuf,
}

impl Document {
    /// Finds out before the run whether a file can be made there, or else a folder for it.
    pub fn require_writable(&self) -> Result<()> {
        let folder = self.target.ancestors().skip(1).find(|folder| folder.exists()).unwrap_or(Path::new("."));
        self.temporary(folder).map(drop).map_err(|cause| Failure::Input(complaint(&self.path, cause)))
    }

    pub fn stage_text(&self, text: &str) -> Result<Staged> {
        self.stage(|writer| Ok(writer.write_all(text.as_bytes())?))
    }

    pub(super) fn stage(&self, write: impl FnOnce(&mut BufWriter<File>) -> Attempt<()>) -> Result<Staged> {
        let stage = || -> Attempt<Staged> {
            let folder = self.target.parent().unwrap_or(Path::new("."));
            fs::create_dir_all(folder)?;
            let (file, staged) = self.temporary(folder)?;
            let mut writer = BufWriter::new(file);
            write(&mut writer)?;
            writer.flush()?;
            if let Ok(existing) = self.target.metadata() {
                writer.get_ref().set_permissions(existing.permissions())?;
            }
            Ok(staged)
        };
        stage().map_err(|cause| Failure::Run(complaint(&self.path, cause)))
    }

    fn temporary(&self, folder: &Path) -> Attempt<(File, Staged)> {
        let mut paths = temporaries();
        // Made as any file is, since tempfile's own permissions would hide the output from other users.
        let file = tempfile::Builder::new().prefix(".kernweld").make_in(folder, |path| File::create_new(path))?;
        let (file, temporary) = file.keep()?;
        paths.insert(temporary.clone());
        Ok((file, Staged { document: self.clone(), temporary }))
    }
}

impl Staged {
    /// Waits until its contents are on the disk.
    pub fn sync(&self) -> Result<()> {
        let synced = File::options().write(true).open(&self.temporary).and_then(|file| file.sync_data());
        synced.map_err(|cause| Failure::Run(complaint(&self.document.path, cause)))
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        let mut paths = temporaries();
        if paths.remove(&self.temporary) {
            _ = fs::remove_file(&self.temporary);
        }
    }
}

/// Moves files to their places. A signal does not come between two of them.
pub fn commit(files: &[Staged]) -> Result<()> {
    let mut paths = temporaries();
    files.iter().try_for_each(|Staged { document, temporary }| {
        fs::rename(temporary, &document.target).map_err(|error| Failure::Run(complaint(&document.path, error)))?;
        paths.remove(temporary);
        Ok(())
    })
}
