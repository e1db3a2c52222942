//! Native code in files. Whoever can write one can run code as the user, so only the user's own private files count.
//!
//! A file is its code and then a hash of its key and that code. It appears by a rename, so processes need no lock.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use super::Key;
use crate::run::interrupt::Scratch;

/// Each folder keeps within its share of the bound, so a write has few files to look at.
const FOLDERS: u8 = 16;

pub(super) struct Disk {
    root: PathBuf,
    bytes_per_folder: u64,
}

impl Disk {
    pub fn new(directory: &Path, max_bytes: u64) -> Disk {
        Disk { root: directory.join("kernels"), bytes_per_folder: max_bytes / u64::from(FOLDERS) }
    }

    pub fn read(&self, key: &Key) -> Option<Vec<u8>> {
        let (folder, path) = self.place(key);
        require_private(&fs::symlink_metadata(folder).ok()?).ok()?;
        let mut file = File::open(path).ok()?;
        // Of the open file, which nobody can swap.
        let metadata = file.metadata().ok().filter(|metadata| metadata.len() <= self.bytes_per_folder)?;
        require_private(&metadata).ok()?;
        let mut code = Vec::new();
        file.read_to_end(&mut code).ok()?;
        let seal = code.split_off(code.len().checked_sub(32)?);
        _ = file.set_modified(SystemTime::now());
        (seal == seal_of(key, &code)).then_some(code)
    }

    pub fn write(&self, key: &Key, code: &[u8]) -> io::Result<()> {
        let (folder, path) = self.place(key);
        let contents = [code, &seal_of(key, code)].concat();
        let room = self.bytes_per_folder.checked_sub(contents.len() as u64).ok_or(io::ErrorKind::FileTooLarge)?;
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&folder)?;
        require_private(&fs::symlink_metadata(&folder)?)?;
        evict_to(&folder, room)?;
        let _scratch = Scratch::begin().map_err(io::Error::other)?;
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(&contents)?;
        Ok(file.persist(path).map(drop)?)
    }

    fn place(&self, key: &Key) -> (PathBuf, PathBuf) {
        let folder = self.root.join(format!("{:x}", key.0[0] % FOLDERS));
        let path = folder.join(key.0.map(|byte| format!("{byte:02x}")).concat());
        (folder, path)
    }
}

fn seal_of(key: &Key, code: &[u8]) -> [u8; 32] {
    Sha256::new().chain_update(key.0).chain_update(code).finalize().into()
}

/// Removes the files that were used longest ago. What a crashed process left half written goes the same way.
fn evict_to(folder: &Path, bytes: u64) -> io::Result<()> {
    let describe = |entry: io::Result<fs::DirEntry>| {
        let entry = entry.ok()?;
        let metadata = entry.metadata().ok()?;
        Some((metadata.modified().ok()?, metadata.len(), entry.path()))
    };
    let mut files: Vec<_> = fs::read_dir(folder)?.filter_map(describe).collect();
    files.sort_unstable();
    let mut kept = 0_u64;
    for (_, len, path) in files.into_iter().rev() {
        kept = kept.saturating_add(len);
        if kept > bytes {
            _ = fs::remove_file(path);
        }
    }
    Ok(())
}

#[cfg(unix)]
fn require_private(metadata: &Metadata) -> io::Result<()> {
    use std::os::unix::fs::MetadataExt;
    let is_private = metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o022 == 0;
    is_private.then_some(()).ok_or_else(|| io::Error::other("someone else could write to the cache"))
}

/// The user's own folders are private by their access lists.
#[cfg(not(unix))]
fn require_private(_: &Metadata) -> io::Result<()> {
    Ok(())
}
