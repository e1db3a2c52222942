//! The passes. A graph goes through `desugar`, `lower`, `optimize` and `legalize`, which share the rest. [`crate::compile`] calls them.

pub mod cost;
pub mod counters;
pub mod desugar;
pub mod legalize;
pub mod lower;
pub mod optimize;

mod coarsening;
mod context;
mod log;
mod pass;
pub mod simplify;
pub mod transfers;

pub use context::Options;
pub(crate) use context::{Context, EFFORT, Tally, task_count};
pub(crate) use log::Opening;
pub use log::{Boundary, Choice, Log};
pub use pass::Pass;
