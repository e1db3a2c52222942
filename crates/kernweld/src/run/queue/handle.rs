//! The handle of a queued run.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use crate::Result;
use crate::run::driver::memory::Ticket;

/// A run that was [submitted](crate::Program::submit). Wait for it, or `.await` it under any executor.
///
/// Dropping the handle does not stop the run. A failure then shows in the statistics, and when its outputs are read.
pub struct Run(pub(crate) Arc<Ticket>);

impl Run {
    /// Blocks until the run has ended, and says how.
    pub fn wait(&self) -> Result<()> {
        self.0.wait()
    }

    /// Whether it has ended, well or not.
    pub fn is_finished(&self) -> bool {
        self.0.is_done()
    }

    /// Blocks until all of the run is in the GPU's own queue, or has failed. What an application then submits to an
    /// adopted `wgpu::Queue` comes after it.
    pub fn wait_until_on_device(&self) {
        self.0.wait_until_on_device();
    }

    /// Asks the run to stop, and returns at once. A GPU stops only between the iterations of a graph's loop, so a run that
    /// is already there may still succeed.
    pub fn cancel(&self) {
        self.0.halt.set();
    }
}

impl Future for Run {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        self.0.poll(context.waker())
    }
}

impl std::fmt::Debug for Run {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Run").field("is_finished", &self.is_finished()).finish()
    }
}
