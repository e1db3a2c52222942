//! Typed device buffers that outlive any graph.

use std::marker::PhantomData;
use std::ops::RangeBounds;
use std::sync::Arc;

use super::{BufferSlice, Memory};
use crate::describe::ranges::{byte_range, zeroed};
use crate::{Data, Result};

const NAME: &str = "the buffer";

/// An array on a device. Clones share it, and so do the programs that it is [bound](crate::Program::bind) to.
///
/// Reads, writes and runs that use it take effect in the order in which they were called, from whichever thread.
///
/// ```
/// use kernweld::prelude::*;
///
/// let mut graph = Graph::new("doubled");
/// let (x, y) = (graph.input::<u32>("x", 2), graph.output::<u32>("y", 2));
/// graph.map(x, y, expr!(|x| 2 * x));
///
/// let device = Device::open("reference")?;
/// let (mut first, mut second) = (device.compile(&graph)?, device.compile(&graph)?);
/// first.bind(x, &device.buffer_from(&[1, 2])?)?;
/// second.bind(x, &first.buffer(y)?)?;
/// first.submit()?;
/// second.submit()?; // It starts once `first` has written its input.
/// assert_eq!(second.read(y)?, [4, 8]);
/// # Ok::<(), kernweld::Error>(())
/// ```
#[derive(Clone)]
pub struct Buffer<T> {
    pub(crate) memory: Arc<Memory>,
    element: PhantomData<T>,
}

impl<T: Data> Buffer<T> {
    pub(crate) fn new(memory: Arc<Memory>) -> Buffer<T> {
        Buffer { memory, element: PhantomData }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.memory.bytes().checked_div(size_of::<T>() as u64).unwrap_or(0) as usize
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Sets the elements from `start` on. A buffer that a failed run spoiled is good again once all of it is written.
    pub fn write(&self, start: usize, data: &[T]) -> Result<()> {
        let range = byte_range::<T>(start..start.saturating_add(data.len()), self.memory.bytes(), NAME)?;
        self.memory.write(range.start, bytemuck::cast_slice(data))
    }

    /// Gets a range of the elements; `..` is all of them.
    pub fn read(&self, range: impl RangeBounds<usize>) -> Result<Vec<T>> {
        let range = byte_range::<T>(range, self.memory.bytes(), NAME)?;
        let mut data = zeroed(&range, NAME)?;
        self.memory.read(NAME, range.start, bytemuck::cast_slice_mut(&mut data))?;
        Ok(data)
    }

    /// Fills `data` with the elements from `start` on.
    pub fn read_into(&self, start: usize, data: &mut [T]) -> Result<()> {
        let range = byte_range::<T>(start..start.saturating_add(data.len()), self.memory.bytes(), NAME)?;
        self.memory.read(NAME, range.start, bytemuck::cast_slice_mut(data))
    }

    /// A range of it, to read, write or copy.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<BufferSlice<T>> {
        BufferSlice::from(self).part(range, NAME)
    }

    /// Sets all its elements from a buffer or a slice of the same length and device. The copy stays on the device.
    pub fn copy_from(&self, source: impl Into<BufferSlice<T>>) -> Result<()> {
        BufferSlice::from(self).copy_from(source)
    }

    /// A new buffer with the same contents, copied on the device.
    pub fn duplicate(&self) -> Result<Buffer<T>> {
        self.memory.duplicate(|purpose, bytes| self.memory.pool().take(purpose, bytes)).map(Buffer::new)
    }
}

impl<T: Data> std::fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Buffer<{}> of {}", std::any::type_name::<T>(), self.len())
    }
}
