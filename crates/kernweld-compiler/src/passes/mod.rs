//! The passes. A graph goes through `lower`, `optimize` and `legalize`, which share the rest. [`crate::compile`] calls them.

pub mod cost;
pub mod legalize;
pub mod lower;
pub mod optimize;

pub mod simplify;
mod tile;
pub mod transfers;
