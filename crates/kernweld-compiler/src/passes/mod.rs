//! The passes. [`crate::compile`] has their order, and `Context::run` runs one.
//!
//! | folder | from | to |
//! | --- | --- | --- |
//! | `desugar`, `gradient` | graph | graph |
//! | `lower` | graph | flow |
//! | `optimize`, `counters` | flow | flow |
//! | `legalize` | flow | plan |
//!
//! They share `simplify` for kernels, `transfers` for copies, `coarsening`, and the `cost` model. Each pass's header
//! shows a small program before and after. In those, `i` is the thread's id, `g` its workgroup's, and `k` its place in
//! the workgroup.

pub mod cost;
pub mod counters;
pub mod desugar;
pub mod gradient;
pub mod legalize;
pub mod lower;
pub mod optimize;

mod coarsening;
mod context;
mod log;
mod pass;
mod recipe;
pub mod simplify;
pub mod transfers;

pub use context::Options;
pub(crate) use context::{Context, EFFORT, Tally, task_count};
pub(crate) use log::Opening;
pub use log::{Boundary, Choice, Log};
pub use pass::Pass;
pub use recipe::Recipe;
