//! Loads native code, which the system will take only from a file.

use std::path::PathBuf;
use std::sync::Once;
use std::time::Duration;

use tempfile::TempDir;

use crate::run::interrupt::Scratch;
use crate::{Error, ErrorKind, Result};

/// Of the folders that libraries are loaded from.
const PREFIX: &str = "kernweld-loaded-";

const NAME: &str = "kernels";

/// No process takes so long from writing a library to loading it.
const AGE_OF_LEFTOVERS: Duration = Duration::from_secs(600);

pub(super) struct Library {
    pub symbols: libloading::Library,
    /// Windows deletes no DLL that is loaded, so there the folder stays until the field above is dropped.
    _folder: Option<TempDir>,
}

impl Library {
    /// The inner error is the loader's.
    pub fn load(code: &[u8]) -> Result<std::result::Result<Library, libloading::Error>> {
        static CLEAN_UP: Once = Once::new();
        if cfg!(windows) {
            CLEAN_UP.call_once(delete_leftovers);
        }
        let file = PrivateFile::new(PREFIX, std::env::consts::DLL_EXTENSION, code)?;
        // SAFETY: the library is built from kernweld's own source, which has no initializers.
        let symbols = unsafe { libloading::Library::new(&file.path) };
        // The folder goes before the rest of `file` tells an interruption that it has.
        let folder = cfg!(windows).then_some(file.folder);
        Ok(symbols.map(|symbols| Library { symbols, _folder: folder }))
    }
}

/// A process that is ended with its libraries loaded leaves their folders. Those of a live one cannot be deleted.
fn delete_leftovers() {
    for entry in std::env::temp_dir().read_dir().into_iter().flatten().flatten() {
        let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        if entry.file_name().to_string_lossy().starts_with(PREFIX) && age() > Some(AGE_OF_LEFTOVERS) {
            _ = std::fs::remove_file(entry.path().join(NAME).with_extension(std::env::consts::DLL_EXTENSION));
            _ = std::fs::remove_dir(entry.path());
        }
    }
}

/// A file in a folder of its own, where nobody else can swap it.
pub(super) struct PrivateFile {
    pub path: PathBuf,
    pub folder: TempDir,
    _scratch: Scratch,
}

impl PrivateFile {
    pub fn new(prefix: &str, extension: &str, contents: &[u8]) -> Result<PrivateFile> {
        let scratch = Scratch::begin()?;
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let unwritable =
            |error| Error::new(ErrorKind::Compile, format!("cannot write to the temporary directory: {error}"));
        let folder = builder.prefix(prefix).tempdir().map_err(unwritable)?;
        let path = folder.path().join(NAME).with_extension(extension);
        std::fs::write(&path, contents).map_err(unwritable)?;
        Ok(PrivateFile { path, folder, _scratch: scratch })
    }
}
