//! Runs, from the call to the result: their order, their queue, and stopping them.

mod handle;
mod lane;
mod runner;
mod stop;
mod ticket;

pub use handle::Run;
pub(crate) use lane::Lane;
pub(crate) use runner::{Bindings, Job, Runner, Setup};
pub(crate) use stop::{Alarm, Halt, Mirror, Stop};
pub(crate) use ticket::{Ticket, Turn, Users, enlist};
