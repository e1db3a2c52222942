//! Running a plan: devices and their drivers, memory, programs, and what is kept between runs.

pub(crate) mod backend;
pub(crate) mod cache;
pub(crate) mod checkpoint;
pub(crate) mod compiled;
pub(crate) mod device;
pub(crate) mod driver;
pub(crate) mod family;
pub mod interop;
pub(crate) mod interrupt;
pub(crate) mod lengths;
pub(crate) mod packages;
pub(crate) mod program;
pub(crate) mod queue;
pub(crate) mod registry;
pub(crate) mod resizer;
pub(crate) mod statistics;
