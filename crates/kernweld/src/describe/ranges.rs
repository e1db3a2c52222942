//! Ranges of items, as ranges of bytes.

use std::fmt;
use std::ops::{Bound, Range, RangeBounds};

use crate::{Data, Error, ErrorKind, Result};

/// A range that is not inside so many elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Outside {
    start: u64,
    end: u64,
    len: u64,
}

impl Outside {
    pub fn message(self, name: &str) -> String {
        let Outside { start, end, len } = self;
        format!("the range {start}..{end} is not inside {name}, which has {len} elements")
    }
}

/// Bytes that are no whole number of items.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Uneven {
    bytes: u64,
    item_size: u64,
}

impl Uneven {
    pub fn find(bytes: u64, item_size: u64) -> Option<Uneven> {
        (!bytes.is_multiple_of(item_size)).then_some(Uneven { bytes, item_size })
    }
}

/// It follows the buffer's name.
impl fmt::Display for Uneven {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "has {} bytes, which are no whole number of items of {}", self.bytes, self.item_size)
    }
}

/// [`within`], for the buffer `name`.
pub(crate) fn byte_range<T: Data>(range: impl RangeBounds<usize>, bytes: u64, name: &str) -> Result<Range<u64>> {
    within::<T>(range, bytes).map_err(|outside| Error::input(outside.message(name)))
}

/// Where a range of `T`s lies, in a buffer of so many bytes.
pub(crate) fn within<T: Data>(range: impl RangeBounds<usize>, bytes: u64) -> std::result::Result<Range<u64>, Outside> {
    let size = size_of::<T>() as u64;
    let len = bytes.checked_div(size).unwrap_or(0);
    let start = match range.start_bound() {
        Bound::Included(&start) => start as u64,
        Bound::Excluded(&before) => (before as u64).saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&last) => (last as u64).saturating_add(1),
        Bound::Excluded(&end) => end as u64,
        Bound::Unbounded => len,
    };
    if start > end || end > len { Err(Outside { start, end, len }) } else { Ok(start * size..end * size) }
}

/// Room on the host for a range of bytes.
pub(crate) fn zeroed<T: Data>(bytes: &Range<u64>, name: &str) -> Result<Vec<T>> {
    let len = (bytes.end - bytes.start).checked_div(size_of::<T>() as u64).unwrap_or(0);
    bytemuck::try_zeroed_vec(len as usize)
        .map_err(|()| Error::new(ErrorKind::OutOfMemory, format!("the host has no memory for a copy of {name}")))
}
