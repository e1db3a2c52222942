//! Passes that take work out of a loop's body.

pub mod counters;
pub mod double_buffering;
pub mod invariants;

mod copy_kernels;
mod until;
