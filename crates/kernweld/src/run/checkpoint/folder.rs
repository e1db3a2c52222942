//! Locking a folder and putting its names on the disk, which each system does in its own way.

use std::fs::File;
use std::io;
use std::path::Path;

/// Keeps other writers out of a folder until it is dropped, or the process ends in any way.
#[derive(Debug)]
pub(crate) struct Lock(File);

impl Lock {
    /// `None` if another has it.
    #[cfg(not(windows))]
    pub fn take(folder: &Path) -> io::Result<Option<Lock>> {
        let handle = File::open(folder)?;
        // Some network file systems have no locks, and that is no reason to keep no checkpoint.
        let is_taken = matches!(handle.try_lock(), Err(std::fs::TryLockError::WouldBlock));
        Ok((!is_taken).then(|| Lock(handle)))
    }

    /// Windows cannot lock a folder. This is a file in it that nobody else may open, and that goes when it is closed.
    #[cfg(windows)]
    pub fn take(folder: &Path) -> io::Result<Option<Lock>> {
        use std::os::windows::fs::OpenOptionsExt;
        const FILE_FLAG_DELETE_ON_CLOSE: u32 = 0x0400_0000;
        const ERROR_SHARING_VIOLATION: i32 = 32;
        let mut options = File::options();
        options.write(true).create(true).share_mode(0).custom_flags(FILE_FLAG_DELETE_ON_CLOSE);
        match options.open(folder.join("kernweld-checkpoint.lock")) {
            Err(error) if error.raw_os_error() == Some(ERROR_SHARING_VIOLATION) => Ok(None),
            opened => opened.map(|file| Some(Lock(file))),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing would not do, if another thread has just forked.
        _ = self.0.unlock();
    }
}

/// Some file systems refuse it, which is no error.
#[cfg(not(windows))]
pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    match File::open(folder)?.sync_all() {
        Err(error) if matches!(error.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported) => Ok(()),
        outcome => outcome,
    }
}

/// NTFS does it. Other file systems refuse it with errors of many kinds, so none counts.
#[cfg(windows)]
pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    use std::os::windows::fs::OpenOptionsExt;
    const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x0200_0000;
    let opened = File::options().write(true).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(folder);
    _ = opened.and_then(|handle| handle.sync_all());
    Ok(())
}
