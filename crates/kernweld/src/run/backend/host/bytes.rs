//! A block of the host's own memory.

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};

use memmap2::{MmapMut, MmapRaw};

use crate::run::driver::memory::Pool;
use crate::run::driver::{Block, Piece};
use crate::{Error, ErrorKind, Result};

pub(crate) const CACHE_LINE: usize = 64;
const PAGE: usize = 4096;
const HUGE_PAGE: usize = 2 << 20;
/// A smaller block would waste much of its pages, and comes from the heap.
const MIN_MAPPED_BYTES: usize = 16 * PAGE;

pub(crate) struct Bytes {
    bytes: NonNull<[u8]>,
    _owner: Owner,
}

#[expect(dead_code, reason = "each is kept until it is dropped")]
enum Owner {
    Heap(Vec<u8>),
    Pages(MmapRaw),
    Caller,
}

// SAFETY: it is plain memory, and tickets keep a writer apart from every other user.
unsafe impl Send for Bytes {}
// SAFETY: as for `Send`.
unsafe impl Sync for Bytes {}

impl Bytes {
    /// Zeroed, and starting on a cache line.
    pub fn allocate(len: u64) -> Result<Box<dyn Block>> {
        let too_much = || Error::new(ErrorKind::OutOfMemory, format!("the host has no room for {len} bytes"));
        let len = usize::try_from(len).map_err(|_| too_much())?;
        let (start, owner) = if len < MIN_MAPPED_BYTES { on_heap(len) } else { on_pages(len) }.ok_or_else(too_much)?;
        let bytes = NonNull::slice_from_raw_parts(NonNull::new(start).ok_or_else(too_much)?, len);
        Ok(Box::new(Bytes { bytes, _owner: owner }))
    }

    /// # Safety
    /// The memory outlives every use of the block, and is the block's to write if anything writes it.
    pub unsafe fn lent(bytes: NonNull<[u8]>) -> Bytes {
        Bytes { bytes, _owner: Owner::Caller }
    }

    pub fn all(&self) -> NonNull<[u8]> {
        self.bytes
    }
}

fn on_heap(len: usize) -> Option<(*mut u8, Owner)> {
    let mut bytes = bytemuck::try_zeroed_vec::<u8>(len + CACHE_LINE).ok()?;
    let start = bytes.as_mut_ptr().map_addr(|address| address.next_multiple_of(CACHE_LINE));
    Some((start, Owner::Heap(bytes)))
}

fn on_pages(len: usize) -> Option<(*mut u8, Owner)> {
    static MADE: AtomicUsize = AtomicUsize::new(0);
    // Kernels walk several buffers at one index. If they all started on a page, those cells would compete for one set
    // of each cache, and the processor would take a load from one for a load of its last store to another.
    // The lines near a page's start are left to the caller's own arrays, since `malloc` puts every large one there.
    let number = MADE.fetch_add(1, Ordering::Relaxed) % 32;
    let stagger = number * PAGE + (8 + (24 + 11 * number) % 48) * CACHE_LINE;
    let start = if len < HUGE_PAGE { stagger % PAGE } else { stagger };
    let pages = MmapRaw::from(MmapMut::map_anon(start.checked_add(len)?).ok()?);
    #[cfg(target_os = "linux")]
    if len >= HUGE_PAGE {
        _ = pages.advise(memmap2::Advice::HugePage);
    }
    Some((pages.as_mut_ptr().wrapping_add(start), Owner::Pages(pages)))
}

impl Block for Bytes {
    fn write(&self, start: u64, bytes: &[u8], _: &Pool) -> Result<()> {
        // SAFETY: nothing else is using the block.
        let all = unsafe { &mut *self.bytes.as_ptr() };
        all[start as usize..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn read(&self, start: u64, bytes: &mut [u8], _: &Pool) -> Result<()> {
        // SAFETY: nothing else is using the block.
        let all = unsafe { self.bytes.as_ref() };
        bytes.copy_from_slice(&all[start as usize..][..bytes.len()]);
        Ok(())
    }

    fn clear(&self, range: Range<u64>) -> Result<()> {
        // SAFETY: nothing else is using the block.
        let all = unsafe { &mut *self.bytes.as_ptr() };
        all[range.start as usize..range.end as usize].fill(0);
        Ok(())
    }

    fn copy_from(&self, source: &dyn Block, pieces: &[Piece], _: &Pool) -> Result<()> {
        // SAFETY: nothing else is using either block, and they are two.
        let (to, from) = unsafe { (&mut *self.bytes.as_ptr(), source.of_driver::<Bytes>().bytes.as_ref()) };
        for piece in pieces {
            let bytes = piece.bytes as usize;
            to[piece.to as usize..][..bytes].copy_from_slice(&from[piece.from as usize..][..bytes]);
        }
        Ok(())
    }

    fn identity(&self) -> u64 {
        self.bytes.addr().get() as u64
    }
}
