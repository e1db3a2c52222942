//! The folders of the Python that has loaded kernweld, if one has. Its wheels may bring NVIDIA's libraries and a C compiler.

use std::path::PathBuf;

use parking_lot::Mutex;

static FOLDERS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Has the devices that are opened from now on look in these too.
pub fn search_packages(folders: Vec<PathBuf>) {
    *FOLDERS.lock() = folders;
}

#[cfg(any(feature = "cpu", feature = "cuda"))]
pub(crate) fn folders() -> Vec<PathBuf> {
    FOLDERS.lock().clone()
}
