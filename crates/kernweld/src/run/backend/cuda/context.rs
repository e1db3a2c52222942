//! The driver's context, and handles that free themselves.

use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::sys::{self, CUresult};
use cudarc::driver::{DriverError, result};

use super::Version;
use super::nvrtc::Nvrtc;
use crate::run::driver::Health;
use crate::{Error, ErrorKind, Result};

/// The device's primary context, which other CUDA libraries in the process share.
pub(super) struct Context {
    pub handle: sys::CUcontext,
    pub device: sys::CUdevice,
    pub capability: Version,
    /// The newest CUDA that the driver is for.
    pub driver: Version,
    pub nvrtc: Nvrtc,
    pub health: Health,
    elapsed_time: ElapsedTime,
}

// SAFETY: a context may be current on any number of threads.
unsafe impl Send for Context {}
// SAFETY: as for `Send`.
unsafe impl Sync for Context {}

type ElapsedTime = unsafe extern "C" fn(*mut f32, sys::CUevent, sys::CUevent) -> CUresult;

/// While it lives, the context is current on this thread. Afterwards, whichever was current before is again.
#[must_use]
pub(super) struct Entered {
    is_pushed: bool,
    _stays_on_its_thread: PhantomData<*const ()>,
}

impl Drop for Entered {
    fn drop(&mut self) {
        if self.is_pushed {
            // SAFETY: the pointer is to a live handle, and the context on top of this thread's stack is ours.
            unsafe { sys::cuCtxPopCurrent_v2(&mut null_mut()) };
        }
    }
}

pub(super) fn describe(error: DriverError) -> String {
    error.error_string().map_or_else(|_| format!("{:?}", error.0), |text| text.to_string_lossy().into_owned())
}

pub(super) fn refused(error: DriverError) -> Error {
    let kind = if error.0 == CUresult::CUDA_ERROR_OUT_OF_MEMORY { ErrorKind::OutOfMemory } else { ErrorKind::Device };
    Error::new(kind, format!("CUDA failed: {}", describe(error)))
}

impl Context {
    pub fn new(device: sys::CUdevice, capability: Version, driver: Version, nvrtc: Nvrtc) -> Result<Context> {
        // The second version came with CUDA 12.8, and cudarc's bindings for CUDA 13 leave out the first.
        // SAFETY: both have this signature, and cudarc never unloads the driver.
        let look_up = |name: &str| unsafe { sys::culib().get::<ElapsedTime>(name).ok().map(|function| *function) };
        let elapsed_time = (look_up("cuEventElapsedTime_v2").or_else(|| look_up("cuEventElapsedTime")))
            .ok_or_else(|| Error::new(ErrorKind::Device, "the CUDA driver has no `cuEventElapsedTime`"))?;
        // SAFETY: the driver has given this device, and `drop` releases its context.
        let handle = unsafe { result::primary_ctx::retain(device) }.map_err(refused)?;
        Ok(Context { handle, device, capability, driver, nvrtc, health: Health::default(), elapsed_time })
    }

    /// Every other call of the driver's is made while what this gives is held.
    pub fn enter(&self) -> Result<Entered> {
        self.health.check()?;
        let is_pushed = result::ctx::get_current().map_err(refused)? != Some(self.handle);
        if is_pushed {
            // SAFETY: the context is retained.
            self.check(unsafe { sys::cuCtxPushCurrent_v2(self.handle) })?;
        }
        Ok(Entered { is_pushed, _stays_on_its_thread: PhantomData })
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
        let _entered = self.enter()?;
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
        self.check(unsafe { (self.elapsed_time)(&raw mut milliseconds, before, after) })?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // Releasing it would wait for an abandoned run.
        if self.health.check().is_ok() {
            // SAFETY: `new` has retained it, and every handle that was made in it is gone.
            _ = unsafe { result::primary_ctx::release(self.device) };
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

impl<T: Copy> Owned<T> {
    /// One that somebody else destroys.
    pub fn borrowed(context: &Arc<Context>, handle: T) -> Owned<T> {
        Owned { handle, destroy: |_| CUresult::CUDA_SUCCESS, context: Arc::clone(context) }
    }
}

impl<T: Copy> Drop for Owned<T> {
    fn drop(&mut self) {
        if let Ok(_entered) = self.context.enter() {
            // SAFETY: this is the handle's only owner.
            unsafe { (self.destroy)(self.handle) };
        }
    }
}
