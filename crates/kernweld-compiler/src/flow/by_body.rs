//! Remembers what was worked out for a body, since a graph that repeats itself asks the same questions again.

use std::hash::Hash;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Body;

/// Results by the address of a body, and by a key. Each entry keeps its body, so that no other can take that address.
pub struct ByBody<Key, Found>(FxHashMap<(usize, Key), (Arc<Body>, Found)>);

impl<Key, Found> Default for ByBody<Key, Found> {
    fn default() -> Self {
        ByBody(FxHashMap::default())
    }
}

impl<Key: Hash + Eq, Found: Clone> ByBody<Key, Found> {
    /// It calls `find` only the first time that it is asked.
    pub fn recall(&mut self, body: &Arc<Body>, key: Key, find: impl FnOnce() -> Found) -> Found {
        self.0.entry((Arc::as_ptr(body).addr(), key)).or_insert_with(|| (Arc::clone(body), find())).1.clone()
    }
}
