//! Passes from flow to flow. Each keeps the graph's meaning, bit for bit, and can be switched off.

mod bands;
mod blocks;
mod by_tile;
mod fusion;
mod loops;
mod memory;

pub use bands::fuse_by_bands;
pub use by_tile::{fuse_chains_by_tile, fuse_passes_by_tile};
pub use fusion::boundaries::explain_boundaries;
pub use fusion::merge::Memo;
pub use fusion::reader::{Producers, fuse_into_readers};
pub use fusion::same_thread::{Joiners, fuse_same_thread};
pub use fusion::same_workgroup::fuse_same_workgroup;
pub use fusion::scratch::keep_temporaries_in_workgroups;
pub use fusion::side_by_side::fuse_side_by_side;
pub use fusion::visitor::fuse_into_visitors;
pub use loops::alternate::alternate_buffers;
pub use loops::counters::alternate_counters;
pub use loops::invariants::hoist_invariants;
pub use memory::copies::remove_copies;
pub use memory::dead_stores::{Removable, remove_dead_stores};
pub use memory::versions::split_versions;
