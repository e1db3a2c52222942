//! One device's compile cache.

use std::fmt;

use serde::Serialize;

/// One device's compile cache. Kernels are compiled and cached in groups, and hits and calls count those.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct CacheStatistics {
    /// Groups that were still loaded.
    pub memory_hits: u64,
    /// Groups that were read from disk.
    pub disk_hits: u64,
    /// Calls of the C compiler, of NVRTC, or of a graphics driver's compiler.
    pub compiler_calls: u64,
    /// Those that failed.
    pub failed_compiles: u64,
    /// The kernels that the cache keeps loaded.
    pub cached_kernels: usize,
}

impl fmt::Display for CacheStatistics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let CacheStatistics { memory_hits, disk_hits, compiler_calls, .. } = self;
        write!(f, "cache     {compiler_calls} compiler calls, {disk_hits} hits on disk, {memory_hits} in memory")
    }
}
