//! Passes from flow to flow. Each keeps the graph's results, bit for bit, and can be switched off. [`crate::compile`]
//! has their order.
//!
//! | folder | does |
//! | --- | --- |
//! | `memory` | dead-store elimination, copy coalescing, and renaming of temporaries |
//! | `loops` | loop-invariant code motion, peeling, and double buffering |
//! | `fusion` | vertical, workgroup-level, map-reduce and horizontal fusion, and inlining |
//! | `overlapped_tiling` | stencil fusion and temporal blocking for GPUs |
//! | `bands` | the same for the CPU, by sliding windows and split tiling |
//!
//! `blocks` has the traversal that most of them use, and `stencils` what puts launches on one grid for tiles.
//! `second_buffers` lets a tile update in place.
//! `borders` completes the stores of a kernel that leaves a border out.

mod bands;
mod blocks;
mod borders;
mod fusion;
mod loops;
mod memory;
mod overlapped_tiling;
mod second_buffers;
mod stencils;

pub use bands::fuse_by_bands;
pub use borders::{store_copied_borders, store_zero_borders};
pub use fusion::boundaries::explain_boundaries;
pub use fusion::epilogue::fuse_epilogues;
pub use fusion::horizontal::fuse_horizontally;
pub use fusion::inlining::{Producers, inline_producers};
pub use fusion::map_reduce::fuse_map_reduce;
pub use fusion::merge::Memo;
pub use fusion::replication::replicate_producers;
pub use fusion::same_thread::{Joiners, fuse_same_thread};
pub use fusion::same_workgroup::fuse_same_workgroup;
pub use fusion::scratch::keep_temporaries_in_workgroups;
pub use fusion::siblings::fuse_siblings;
pub use loops::counters::double_buffer_counters;
pub use loops::double_buffering::double_buffer;
pub use loops::invariants::hoist_invariants;
pub use loops::last_iteration::peel_last_iterations;
pub use loops::scalar_expansion::expand_scalars;
pub use memory::capacity::cut_capacities;
pub use memory::copies::{explain_copies, remove_copies};
pub use memory::dead_stores::{Removable, remove_dead_stores};
pub use memory::live_lengths::{Lowered, cut_to_live_lengths};
pub use memory::padding::store_padding;
pub use memory::versions::split_versions;
pub use overlapped_tiling::{
    Groups, bring_reductions_to_stencils, has_reductions_in_loops, has_short_loops, tile_chains, tile_loops,
    unroll_short_loops,
};
