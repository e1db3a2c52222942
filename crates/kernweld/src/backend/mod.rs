//! Drivers: each loads a plan onto one kind of device and runs it. They decide nothing.

pub(crate) mod cpu;
pub(crate) mod cuda;
pub(crate) mod host;
pub(crate) mod reference;
pub(crate) mod wgpu;

use std::sync::Arc;
use std::time::{Duration, Instant};

use kernweld_compiler::Arena;
use kernweld_compiler::plan::{AllocationId, Plan, Slot};

use crate::{Error, ErrorKind, Result};

/// An open device.
pub(crate) trait Driver: Send + Sync {
    /// Compiles the plan's kernels and makes its allocations.
    fn load(&self, plan: &Arc<Plan>) -> Result<Box<dyn Executable>>;
}

/// A plan on a device, with its memory.
pub(crate) trait Executable: Send {
    /// Sets a whole allocation.
    fn write(&mut self, allocation: AllocationId, bytes: &[u8]) -> Result<()>;

    /// Gets a whole allocation.
    fn read(&self, allocation: AllocationId, bytes: &mut [u8]) -> Result<()>;

    /// Runs the plan once and waits for it. Gives the time by the device's own clock, if it has one.
    fn run(&mut self, params: &Arena<Slot, u64>, deadline: Option<Instant>) -> Result<Option<Duration>>;
}

/// Why a back end cannot be used here.
#[derive(Clone, Debug)]
pub(crate) struct Missing {
    pub reason: String,
    pub cure: String,
}

impl Missing {
    pub fn new(reason: impl Into<String>, cure: impl Into<String>) -> Missing {
        Missing { reason: reason.into(), cure: cure.into() }
    }
}

pub(crate) fn timed_out() -> Error {
    Error::new(ErrorKind::Timeout, "the run timed out")
}

pub(crate) fn abandoned() -> Error {
    Error::new(ErrorKind::Device, "the device is lost: a run that timed out may still be using it")
}

pub(crate) fn out_of_memory(plan: &Plan, allocation: AllocationId) -> Error {
    let total: u64 = plan.allocations.items().iter().map(|allocation| allocation.bytes).sum();
    let allocation = &plan.allocations[allocation];
    let message =
        format!("out of memory for `{}`: it needs {} bytes, and the graph {total}", allocation.name, allocation.bytes);
    Error::new(ErrorKind::OutOfMemory, message)
}
