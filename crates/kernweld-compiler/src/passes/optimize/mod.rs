//! Passes from flow to flow. Each keeps the graph's meaning, bit for bit, and can be switched off.

mod alternate;
mod blocks;
mod boundaries;
mod copies;
mod copy_kernels;
mod counters;
mod dead_stores;
mod forward;
mod group;
mod invariants;
mod merge;
mod passes_by_tile;
mod reader;
mod same_thread;
mod same_workgroup;
mod side_by_side;
mod spread;
mod turns;
mod versions;
mod visitor;
mod weld;

pub use alternate::alternate_buffers;
pub use boundaries::explain_boundaries;
pub use copies::remove_copies;
pub use counters::alternate_counters;
pub use dead_stores::{Removable, remove_dead_stores};
pub use invariants::hoist_invariants;
pub use merge::Memo;
pub use passes_by_tile::fuse_passes_by_tile;
pub use reader::{Producers, fuse_into_readers};
pub use same_thread::{Joiners, fuse_same_thread};
pub use same_workgroup::fuse_same_workgroup;
pub use side_by_side::fuse_side_by_side;
pub use versions::split_versions;
pub use visitor::fuse_into_visitors;
