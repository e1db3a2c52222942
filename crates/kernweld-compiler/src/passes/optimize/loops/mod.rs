//! Passes that take work out of a loop's body.

pub mod alternate;
pub mod counters;
pub mod invariants;

mod copy_kernels;
mod turns;
