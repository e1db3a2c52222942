//! kernweld's memory for other CUDA code. It lives in the device's primary context, as that of the CUDA runtime does.

use crate::run::backend::cuda::{Cuda, OnDevice};
use crate::{Buffer, Data, Error, Result};

/// The `CUdeviceptr` of a buffer, once all that is queued on the buffer is done.
///
/// It is good for as long as the buffer, or a program that it is bound to, lives. kernweld does not see work on other
/// streams: wait for that before a run, a read or a write uses the buffer, and for runs before that work does.
pub fn device_pointer<T: Data>(buffer: &Buffer<T>) -> Result<u64> {
    buffer.memory.pool().driver_of::<Cuda>().ok_or_else(|| Error::input("the buffer is not on a CUDA device"))?;
    Ok(buffer.memory.export()?.of_driver::<OnDevice>().address())
}
