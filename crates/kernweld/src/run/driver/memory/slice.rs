//! Ranges of buffers, and copies between them on the device.

use std::marker::PhantomData;
use std::ops::{Range, RangeBounds};
use std::sync::Arc;

use super::{Buffer, Condition, Memory};
use crate::describe::ranges::{byte_range, zeroed};
use crate::run::driver::{Piece, Purpose};
use crate::{Data, Error, Result};

const NAME: &str = "the slice";

/// A range of a [`Buffer`], which it keeps alive. Making one copies nothing.
///
/// ```
/// let device = kernweld::Device::auto()?;
/// let (old, new) = (device.buffer_from(&[1_u32, 2, 3, 4])?, device.buffer::<u32>(5)?);
/// new.slice(3..)?.copy_from(old.slice(1..3)?)?;
/// assert_eq!(new.read(..)?, [0, 0, 0, 2, 3]);
/// # Ok::<(), kernweld::Error>(())
/// ```
#[derive(Clone)]
pub struct BufferSlice<T> {
    memory: Arc<Memory>,
    bytes: Range<u64>,
    element: PhantomData<T>,
}

impl<T: Data> From<&Buffer<T>> for BufferSlice<T> {
    fn from(buffer: &Buffer<T>) -> BufferSlice<T> {
        BufferSlice { memory: Arc::clone(&buffer.memory), bytes: 0..buffer.memory.bytes(), element: PhantomData }
    }
}

impl<T: Data> From<&BufferSlice<T>> for BufferSlice<T> {
    fn from(slice: &BufferSlice<T>) -> BufferSlice<T> {
        slice.clone()
    }
}

impl<T: Data> BufferSlice<T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.byte_count().checked_div(size_of::<T>() as u64).unwrap_or(0) as usize
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A range of it, counted from its own start.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<BufferSlice<T>> {
        self.part(range, NAME)
    }

    /// Gets its elements.
    pub fn read(&self) -> Result<Vec<T>> {
        let mut data = zeroed(&self.bytes, NAME)?;
        self.memory.read(NAME, self.bytes.start, bytemuck::cast_slice_mut(&mut data)).map(|()| data)
    }

    /// Sets all its elements.
    pub fn write(&self, data: &[T]) -> Result<()> {
        self.require_len(data.len())?;
        self.memory.write(self.bytes.start, bytemuck::cast_slice(data))
    }

    /// Sets all its elements from a slice or a buffer of the same length and device. The two may overlap.
    pub fn copy_from(&self, source: impl Into<BufferSlice<T>>) -> Result<()> {
        let source = source.into();
        self.require_len(source.len())?;
        if !source.memory.pool().is(self.memory.pool()) {
            return Err(Error::input("the source of this copy is on another device"));
        }
        let piece = Piece { from: source.bytes.start, to: self.bytes.start, bytes: self.byte_count() };
        self.memory.copy_from(&source.memory, &[piece])
    }

    /// A new buffer with its elements, copied on the device.
    pub fn to_buffer(&self) -> Result<Buffer<T>> {
        let lease = self.memory.pool().take(Purpose::Storage, self.byte_count())?;
        let buffer = Buffer::new(Memory::new(lease, self.byte_count(), Condition::Good));
        buffer.copy_from(self).map(|()| buffer)
    }

    /// `name` is what messages call the whole.
    pub(super) fn part(&self, range: impl RangeBounds<usize>, name: &str) -> Result<BufferSlice<T>> {
        let Range { start, end } = byte_range::<T>(range, self.byte_count(), name)?;
        Ok(BufferSlice { bytes: self.bytes.start + start..self.bytes.start + end, ..self.clone() })
    }

    fn byte_count(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }

    fn require_len(&self, given: usize) -> Result<()> {
        let fault = || Error::input(format!("the destination has {} elements, and was given {given}", self.len()));
        if given == self.len() { Ok(()) } else { Err(fault()) }
    }
}

impl<T: Data> std::fmt::Debug for BufferSlice<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "BufferSlice<{}> of {}", std::any::type_name::<T>(), self.len())
    }
}
