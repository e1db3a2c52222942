//! Passes from flow to flow. Each keeps the graph's meaning, bit for bit, and can be switched off.

mod dead_stores;
mod forward;
mod fuse;
mod group;
mod weld;

pub use dead_stores::{Removable, remove_dead_stores};
pub use fuse::fuse;
