//! A graph that is ready to compile.

use std::collections::BTreeMap;
use std::sync::Arc;

use kernweld_compiler::graph::{self, BufferId};

/// Buffers, params, and the nodes that work on them. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Graph {
    /// Already validated.
    pub(crate) inner: Arc<graph::Graph>,
    /// What some inputs and states start with, as little-endian bytes of the whole buffer.
    pub(crate) contents: BTreeMap<BufferId, Arc<[u8]>>,
}
