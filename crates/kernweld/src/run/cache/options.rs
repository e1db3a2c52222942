//! Settings that are fixed when a device is opened.

use std::path::PathBuf;

/// How to open a [`Device`](crate::Device).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceOptions {
    /// Where native code is kept between processes, if anywhere. The default is `KERNWELD_CACHE_DIR`, or else
    /// `kernweld` in the user's cache folder. If `KERNWELD_CACHE_DIR` is `off`, there is none.
    pub cache_directory: Option<PathBuf>,
    /// The most bytes to keep there. One group of kernels may take a sixteenth.
    pub max_cache_bytes: u64,
    /// The most kernels to keep loaded for graphs that may be compiled later.
    pub max_cached_kernels: usize,
}

impl Default for DeviceOptions {
    fn default() -> DeviceOptions {
        let cache_directory = match std::env::var_os("KERNWELD_CACHE_DIR").filter(|value| !value.is_empty()) {
            Some(value) => (value != "off").then(|| value.into()),
            None => dirs::cache_dir().map(|folder| folder.join("kernweld")),
        };
        DeviceOptions { cache_directory, max_cache_bytes: 512 << 20, max_cached_kernels: 512 }
    }
}
