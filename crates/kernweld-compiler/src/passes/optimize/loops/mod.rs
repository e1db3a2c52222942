//! Passes that take work out of a loop's body: invariant launches, scalar recurrences, stores that the next iteration
//! overwrites, copies back, and the launch that advances a counter.

pub mod copy_kernels;
pub mod counters;
pub mod double_buffering;
pub mod invariants;
pub mod last_iteration;
pub mod scalar_expansion;

mod until;
