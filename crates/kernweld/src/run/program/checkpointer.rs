//! Writes checkpoints so that a crash at any moment leaves the old one or the new one.
//!
//! The states go to a new folder of their own, and are synced. One rename then replaces the manifest, which names that
//! folder. Only after that are the old states deleted.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::run::checkpoint::fingerprint::{self, Code};
use crate::run::checkpoint::folder::{Lock, sync_folder};
use crate::run::checkpoint::manifest::{self, Fault, Manifest, State, generation_of, states_folder};
use crate::run::checkpoint::state_file;
use crate::{Error, ErrorKind, Program, Result, Role};

/// The manifest, while it is still in the folder of its states.
const DRAFT: &str = "manifest.draft";

/// Keeps a program's checkpoint in a folder, which may hold other files too. [`Program::save`] uses one for one call.
///
/// A run that is cancelled or fails leaves its states half finished. To be able to stop within a long run and keep the
/// runs before it, [`stage`](Checkpointer::stage) before the run and [`commit`](Checkpointer::commit) if it ends early.
#[derive(Debug)]
pub struct Checkpointer {
    folder: PathBuf,
    _lock: Lock,
    committed: Option<Manifest>,
    staged: Option<Manifest>,
    /// Whether the manifest is damaged. The states beside it may then still be of use, until they are replaced.
    is_damaged: bool,
    /// The names that checkpoints here have given their files. No other file is ever deleted.
    own_files: BTreeSet<String>,
    notes: BTreeMap<String, String>,
}

impl Checkpointer {
    /// Makes the folder if need be. It refuses one that cannot be written, one whose checkpoint has a newer format, and
    /// one that another `Checkpointer` has open.
    pub fn open(folder: impl AsRef<Path>) -> Result<Checkpointer> {
        let folder = folder.as_ref();
        let refusal = |cause: &dyn Display| Error::input(complaint(folder, cause));
        if folder.exists() && !folder.is_dir() {
            return Err(refusal(&"it is a file, and a checkpoint is a folder"));
        }
        fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder)).map_err(|error| refusal(&error))?;
        let lock = Lock::take(folder).map_err(|error| refusal(&error))?;
        let lock = lock.ok_or_else(|| refusal(&"another program is keeping its checkpoint there"))?;
        let (committed, is_damaged) = match Manifest::read(folder) {
            Ok(manifest) => (Some(manifest), false),
            Err(Fault::Missing) => (None, false),
            Err(Fault::Damaged(_)) => (None, true),
            Err(fault) => return Err(refusal(&fault)),
        };
        let states = committed.iter().flat_map(|manifest| &manifest.states);
        let own_files = states.map(|state| state.file.clone()).chain([DRAFT.into()]).collect();
        let notes = BTreeMap::new();
        Ok(Checkpointer { folder: folder.into(), _lock: lock, committed, staged: None, is_damaged, own_files, notes })
    }

    /// Has each later checkpoint keep something of the application's own, for [`Checkpoint::notes`](crate::Checkpoint::notes).
    pub fn set_note(&mut self, key: impl Into<String>, value: impl Into<String>) {
        self.notes.insert(key.into(), value.into());
    }

    /// The number of the run that the folder's checkpoint would go on with, if it has one.
    pub fn next_run(&self) -> Option<u64> {
        self.committed.as_ref().map(|manifest| manifest.next_run)
    }

    /// Replaces the folder's checkpoint with one of the program as it is now. It waits for the runs that are queued.
    pub fn save(&mut self, program: &Program) -> Result<()> {
        self.stage(program).and_then(|()| self.commit())
    }

    /// Writes a checkpoint that does not count until it is committed. That is quicker than saving, since it does not wait
    /// for the disk. It replaces any that was staged before, and is deleted if this is dropped.
    pub fn stage(&mut self, program: &Program) -> Result<()> {
        let mut manifest = self.describe(program)?;
        // States that a failed run spoiled must not cost the checkpoint that was staged before it.
        manifest.states.iter().try_for_each(|state| program.read_bytes_at(&state.name, 0, &mut []))?;
        self.own_files.extend(manifest.states.iter().map(|state| state.file.clone()));
        self.discard();
        if !self.is_damaged {
            self.delete_stale();
        }
        let failed = |error| failure(&self.folder, error);
        let newest = self.generations().map_err(failed)?.into_iter().max().unwrap_or(0);
        let committed = self.committed.as_ref().and_then(|manifest| generation_of(&manifest.folder));
        manifest.folder = states_folder(newest.max(committed.unwrap_or(0)).wrapping_add(1));
        let folder = self.folder.join(&manifest.folder);
        fs::create_dir(&folder).map_err(failed)?;
        let written = manifest.states.iter_mut().try_for_each(|state| {
            let (mut file, mut checksum) =
                (File::create_new(folder.join(&state.file)).map_err(failed)?, crc32fast::Hasher::new());
            let mut write = |bytes: &[u8]| {
                checksum.update(bytes);
                file.write_all(bytes).map_err(failed)
            };
            write(&state_file::header(state))?;
            program.stream_state(&state.name, write)?;
            state.crc32 = checksum.finalize();
            Ok(())
        });
        self.staged = Some(manifest);
        written.inspect_err(|_| self.discard())
    }

    /// Makes what was staged the folder's checkpoint, and waits until that is on the disk. It needs no device. With
    /// nothing staged, it does nothing.
    pub fn commit(&mut self) -> Result<()> {
        let Some(manifest) = &self.staged else { return Ok(()) };
        let folder = self.folder.join(&manifest.folder);
        let replace = || {
            fs::write(folder.join(DRAFT), manifest.sealed_text())?;
            for name in manifest.states.iter().map(|state| &*state.file).chain([DRAFT]) {
                File::options().write(true).open(folder.join(name))?.sync_all()?;
            }
            sync_folder(&folder)?;
            sync_folder(&self.folder)?;
            fs::rename(folder.join(DRAFT), self.folder.join(manifest::FILE))
        };
        replace().map_err(|error| failure(&self.folder, error))?;
        (self.committed, self.is_damaged) = (self.staged.take(), false);
        // The old states must outlast the old manifest.
        sync_folder(&self.folder).map_err(|error| failure(&self.folder, error))?;
        self.delete_stale();
        Ok(())
    }

    /// All but the folder and the checksums.
    fn describe(&self, program: &Program) -> Result<Manifest> {
        let (graph, mut taken) = (&program.plan().written, HashSet::new());
        let states =
            graph.buffers().filter(|buffer| buffer.role == Role::State).enumerate().map(|(position, state)| State {
                name: state.name.into(),
                element: state.element.to_string(),
                shape: state.shape.into(),
                file: state_file::file_name(state.name, position, &mut taken),
                crc32: 0,
            });
        let settings = graph.scope.source.iter().flat_map(|source| &source.settings);
        Ok(Manifest {
            version: manifest::VERSION,
            graph: graph.name().into(),
            is_set_up: program.has_done_setup(),
            next_run: program.next_run(),
            folder: String::new(),
            states: states.collect(),
            code: Code::of(graph)?,
            sizes: fingerprint::sizes(graph),
            settings: settings
                .map(|(name, values)| (name.clone(), values.iter().map(ToString::to_string).collect()))
                .collect(),
            params: program.params_that_were_set().map(|(name, value)| (name, value.to_string())).collect(),
            notes: self.notes.clone(),
            crc32: 0,
        })
    }

    fn generations(&self) -> io::Result<Vec<u64>> {
        let names = fs::read_dir(&self.folder)?.flatten().map(|entry| entry.file_name());
        Ok(names.filter_map(|name| generation_of(name.to_str()?)).collect())
    }

    /// Deletes the states of earlier checkpoints, and of those that a crash left unfinished.
    fn delete_stale(&self) {
        let kept = self.committed.as_ref().map(|manifest| &manifest.folder);
        let folders = self.generations().unwrap_or_default().into_iter().map(states_folder);
        folders.filter(|folder| Some(folder) != kept).for_each(|folder| self.delete(&folder));
    }

    fn discard(&mut self) {
        self.staged.take().iter().for_each(|manifest| self.delete(&manifest.folder));
    }

    /// A folder stays if the user has put a file of their own in it. What cannot be deleted is only in the way.
    fn delete(&self, folder: &str) {
        let folder = self.folder.join(folder);
        if !folder.is_symlink() {
            self.own_files.iter().for_each(|name| _ = fs::remove_file(folder.join(name)));
            _ = fs::remove_dir(folder);
        }
    }
}

impl Drop for Checkpointer {
    fn drop(&mut self) {
        self.discard();
    }
}

fn complaint(folder: &Path, cause: impl Display) -> String {
    format!("cannot write the checkpoint `{}`: {cause}", folder.display())
}

fn failure(folder: &Path, error: io::Error) -> Error {
    Error::new(ErrorKind::Io, complaint(folder, error))
}
