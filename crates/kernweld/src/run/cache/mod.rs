//! The compile cache: loaded kernels in memory, and native code on disk.

mod disk;
mod options;
mod statistics;

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::Result;
use disk::Disk;
pub use options::DeviceOptions;
pub use statistics::CacheStatistics;

/// A hash of everything that affects some code.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Key([u8; 32]);

impl Key {
    /// `parts` are the source, the compiler and its options.
    pub fn new(parts: &[&str]) -> Key {
        let mut hash = Sha256::new();
        for part in [env!("CARGO_PKG_VERSION"), std::env::consts::ARCH, std::env::consts::OS].iter().chain(parts) {
            hash.update((part.len() as u64).to_le_bytes());
            hash.update(part);
        }
        Key(hash.finalize().into())
    }
}

/// One for each device.
pub(crate) struct Cache {
    disk: Option<Disk>,
    max_kernels: usize,
    state: Mutex<State>,
    /// As JSON.
    measurements: Mutex<HashMap<Key, Vec<u8>>>,
}

struct State {
    /// Each with the number of kernels in it.
    loaded: LruCache<Key, (usize, Arc<Entry>)>,
    statistics: CacheStatistics,
}

/// Locked while it is compiled, so that threads that want the same code wait for one compiler.
type Entry = Mutex<Option<Arc<dyn Any + Send + Sync>>>;

impl Cache {
    pub fn new(options: &DeviceOptions) -> Cache {
        let directory = options.cache_directory.as_deref().filter(|_| options.max_cache_bytes > 0);
        Cache {
            disk: directory.map(|directory| Disk::new(directory, options.max_cache_bytes)),
            max_kernels: options.max_cached_kernels,
            measurements: Mutex::default(),
            state: Mutex::new(State { loaded: LruCache::unbounded(), statistics: CacheStatistics::default() }),
        }
    }

    /// What `make` gave for this key before, if that is still in memory.
    pub fn in_memory<T: Any + Send + Sync>(
        &self,
        key: Key,
        kernels: usize,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let mut state = self.state.lock();
        let State { loaded, statistics } = &mut *state;
        let (_, entry) = loaded.get_or_insert(key, || {
            statistics.cached_kernels += kernels;
            (kernels, Arc::default())
        });
        let (entry, _evicted) = (Arc::clone(entry), state.evict_to(self.max_kernels));
        drop(state);

        let mut code = entry.lock();
        if let Some(Ok(known)) = code.clone().map(Arc::downcast) {
            self.state.lock().statistics.memory_hits += 1;
            return Ok(known);
        }
        let made = Arc::new(make().inspect_err(|_| self.state.lock().forget(&key))?);
        *code = Some(made.clone());
        Ok(made)
    }

    /// Loads what `compile` gave for this key before, in any process. Whatever is wrong with that is only a miss.
    pub fn on_disk<T>(
        &self,
        key: Key,
        compile: impl FnOnce() -> Result<Vec<u8>>,
        load: impl Fn(&[u8]) -> Result<T>,
    ) -> Result<T> {
        if let Some(loaded) = self.stored(key, &load) {
            return Ok(loaded);
        }
        let code = self.compile(compile)?;
        let loaded = load(&code)?;
        if let Some(Err(error)) = self.disk.as_ref().map(|disk| disk.write(&key, &code)) {
            tracing::debug!(%error, "compiled kernels are not kept on disk");
        }
        Ok(loaded)
    }

    /// As [`Cache::on_disk`], with nothing to compile.
    pub fn stored<T>(&self, key: Key, load: impl Fn(&[u8]) -> Result<T>) -> Option<T> {
        let loaded = load(&self.disk.as_ref()?.read(&key)?).ok()?;
        self.state.lock().statistics.disk_hits += 1;
        Some(loaded)
    }

    /// Keeps a note for other processes, if there is a disk.
    #[cfg(feature = "cpu")]
    pub fn remember(&self, key: Key, note: &impl Serialize) {
        self.disk.iter().for_each(|disk| _ = disk.write(&key, &serde_json::to_vec(note).unwrap_or_default()));
    }

    #[cfg(feature = "cpu")]
    pub fn recall<T: DeserializeOwned>(&self, key: Key) -> Option<T> {
        serde_json::from_slice(&self.disk.as_ref()?.read(&key)?).ok()
    }

    /// What `measure` gave for this key before, in any process, unless that `is_stale`.
    pub fn measured<T: Serialize + DeserializeOwned>(
        &self,
        key: Key,
        is_stale: bool,
        measure: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        // One at a time, since two measurements would slow each other.
        let mut known = self.measurements.lock();
        let text = known.get(&key).cloned().or_else(|| self.disk.as_ref()?.read(&key)).filter(|_| !is_stale);
        if let Some(Ok(figures)) = text.as_deref().map(serde_json::from_slice) {
            return Ok(figures);
        }
        let figures = measure()?;
        let text = serde_json::to_vec(&figures).unwrap_or_default();
        self.disk.iter().for_each(|disk| _ = disk.write(&key, &text));
        known.insert(key, text);
        Ok(figures)
    }

    /// Counts one call of a compiler.
    pub fn compile<T>(&self, call: impl FnOnce() -> Result<T>) -> Result<T> {
        let outcome = tracing::debug_span!("compile_kernels").in_scope(call);
        let statistics = &mut self.state.lock().statistics;
        statistics.compiler_calls += 1;
        statistics.failed_compiles += u64::from(outcome.is_err());
        outcome
    }

    pub fn trim(&self) {
        let _evicted = self.state.lock().evict_to(0);
    }

    pub fn statistics(&self) -> CacheStatistics {
        self.state.lock().statistics.clone()
    }
}

impl State {
    fn forget(&mut self, key: &Key) {
        self.statistics.cached_kernels -= self.loaded.pop(key).map_or(0, |(kernels, _)| kernels);
    }

    /// Unloading may wait for the device, so the caller drops these once it has let go of the lock.
    fn evict_to(&mut self, kernels: usize) -> Vec<Arc<Entry>> {
        let mut evicted = Vec::new();
        while self.statistics.cached_kernels > kernels
            && let Some((_, (count, entry))) = self.loaded.pop_lru()
        {
            self.statistics.cached_kernels -= count;
            evicted.push(entry);
        }
        evicted
    }
}
