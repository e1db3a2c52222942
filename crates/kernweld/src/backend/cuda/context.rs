//! The driver's context, and handles that free themselves.

use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::sys::{self, CUresult};
use cudarc::driver::{CudaContext, DriverError};

use crate::backend::Health;
use crate::{Error, ErrorKind, Result};

/// The device's primary context, which other CUDA libraries in the process share.
pub(super) struct Context {
    pub raw: Arc<CudaContext>,
    pub health: Health,
}

pub(super) fn describe(error: DriverError) -> String {
    error.error_string().map_or_else(|_| format!("{:?}", error.0), |text| text.to_string_lossy().into_owned())
}

pub(super) fn refused(error: DriverError) -> Error {
    let kind = if error.0 == CUresult::CUDA_ERROR_OUT_OF_MEMORY { ErrorKind::OutOfMemory } else { ErrorKind::Device };
    Error::new(kind, format!("CUDA failed: {}", describe(error)))
}

impl Context {
    /// Comes before any other call on this thread.
    pub fn enter(&self) -> Result<()> {
        self.health.check()?;
        self.raw.bind_to_thread().map_err(refused)
    }

    pub fn check(&self, code: CUresult) -> Result<()> {
        use CUresult::*;
        code.result().map_err(|error| match code {
            // The driver's manual says of each of these that the process has to start again.
            CUDA_ERROR_ILLEGAL_ADDRESS
            | CUDA_ERROR_LAUNCH_TIMEOUT
            | CUDA_ERROR_LAUNCH_FAILED
            | CUDA_ERROR_ASSERT
            | CUDA_ERROR_HARDWARE_STACK_ERROR
            | CUDA_ERROR_ILLEGAL_INSTRUCTION
            | CUDA_ERROR_MISALIGNED_ADDRESS
            | CUDA_ERROR_INVALID_ADDRESS_SPACE
            | CUDA_ERROR_INVALID_PC
            | CUDA_ERROR_ECC_UNCORRECTABLE
            | CUDA_ERROR_CONTEXT_IS_DESTROYED => self.health.lose(describe(error)),
            _ => refused(error),
        })
    }

    /// Takes charge of the handle that `create` makes.
    ///
    /// # Safety
    /// `create` fills in the handle if it succeeds, and `destroy` is the call that frees such a handle.
    pub unsafe fn own<T: Copy>(
        self: &Arc<Self>,
        create: impl FnOnce(*mut T) -> CUresult,
        destroy: unsafe fn(T) -> CUresult,
    ) -> Result<Owned<T>> {
        self.enter()?;
        let mut handle = std::mem::MaybeUninit::uninit();
        self.check(create(handle.as_mut_ptr()))?;
        // SAFETY: `create` has succeeded.
        Ok(Owned { handle: unsafe { handle.assume_init() }, destroy, context: Arc::clone(self) })
    }

    pub fn stream(self: &Arc<Self>) -> Result<Owned<sys::CUstream>> {
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: the two calls belong together.
        unsafe { self.own(|stream| sys::cuStreamCreate(stream, flags), sys::cuStreamDestroy_v2) }
    }

    pub fn timer(self: &Arc<Self>) -> Result<Owned<sys::CUevent>> {
        // SAFETY: the two calls belong together.
        unsafe { self.own(|event| sys::cuEventCreate(event, 0), sys::cuEventDestroy_v2) }
    }

    /// Between two events that have happened.
    pub fn elapsed(&self, before: sys::CUevent, after: sys::CUevent) -> Result<Duration> {
        let mut milliseconds = 0.0;
        // SAFETY: the pointer is to a live float, and the driver checks the events.
        self.check(unsafe { sys::cuEventElapsedTime_v2(&raw mut milliseconds, before, after) })?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // Releasing it would wait for an abandoned run.
        if self.health.check().is_err() {
            std::mem::forget(Arc::clone(&self.raw));
        }
    }
}

/// A handle of the driver's. It is leaked if the device is lost, since freeing it would wait for the device.
pub(super) struct Owned<T: Copy> {
    pub handle: T,
    destroy: unsafe fn(T) -> CUresult,
    pub context: Arc<Context>,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl<T: Copy> Send for Owned<T> {}
// SAFETY: as for `Send`. The only ones that are not safe for several threads at once are graphs, which one program owns.
unsafe impl<T: Copy> Sync for Owned<T> {}

impl<T: Copy> Drop for Owned<T> {
    fn drop(&mut self) {
        if self.context.enter().is_ok() {
            // SAFETY: this is the handle's only owner.
            unsafe { (self.destroy)(self.handle) };
        }
    }
}
