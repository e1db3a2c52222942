//! Runs, from the call to the result: each program has a queue of them.

mod handle;
mod run_queue;
mod runner;

pub use handle::Run;
pub(crate) use run_queue::RunQueue;
pub(crate) use runner::{Bindings, Job, Runner, Setup};
