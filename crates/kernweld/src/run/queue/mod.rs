//! Runs, from the call to the result: each program has a queue of them.

mod handle;
mod lane;
mod runner;

pub use handle::Run;
pub(crate) use lane::Lane;
pub(crate) use runner::{Bindings, Job, Runner, Setup};
