//! Passes from flow to flow. Each keeps the graph's meaning, bit for bit, and can be switched off.

mod bands;
mod blocks;
mod fusion;
mod loops;
mod memory;
mod overlapped_tiling;

pub use bands::fuse_by_bands;
pub use fusion::boundaries::explain_boundaries;
pub use fusion::horizontal::fuse_horizontally;
pub use fusion::inlining::{Producers, inline_producers};
pub use fusion::map_reduce::fuse_map_reduce;
pub use fusion::merge::Memo;
pub use fusion::same_thread::{Joiners, fuse_same_thread};
pub use fusion::same_workgroup::fuse_same_workgroup;
pub use fusion::scratch::keep_temporaries_in_workgroups;
pub use loops::counters::double_buffer_counters;
pub use loops::double_buffering::double_buffer;
pub use loops::invariants::hoist_invariants;
pub use memory::copies::remove_copies;
pub use memory::dead_stores::{Removable, remove_dead_stores};
pub use memory::versions::split_versions;
pub use overlapped_tiling::{tile_chains, tile_loops};
