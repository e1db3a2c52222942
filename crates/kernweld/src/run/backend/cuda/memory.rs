//! Blocks of the GPU's memory, and the pinned memory that transfers go through.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::Arc;

use cudarc::driver::sys;
use rayon::prelude::*;

use super::context::{Context, Owned};
use crate::Result;
use crate::run::driver::memory::Pool;
use crate::run::driver::{Block, Piece, Purpose};

/// Transfers go in pieces of this many bytes. The host copies one while the GPU copies another.
const PIECE: usize = 16 << 20;
/// One core copies more slowly than the bus does, so each takes this many bytes at a time.
const BYTES_PER_CORE: usize = 1 << 20;

/// `CU_STREAM_PER_THREAD`: transfers of different threads do not wait for each other.
const TRANSFERS: sys::CUstream = std::ptr::without_provenance_mut(2);

pub(crate) struct OnDevice(Owned<sys::CUdeviceptr>);

pub(super) struct Pinned(Owned<*mut c_void>);

pub(super) fn allocate(context: &Arc<Context>, purpose: Purpose, bytes: u64) -> Result<Box<dyn Block>> {
    let bytes = bytes as usize;
    // SAFETY: each pair of calls belongs together.
    Ok(unsafe {
        if purpose == Purpose::Upload {
            Box::new(Pinned(context.own(|host| sys::cuMemHostAlloc(host, bytes, 0), sys::cuMemFreeHost)?))
        } else {
            Box::new(OnDevice(context.own(|device| sys::cuMemAlloc_v2(device, bytes), sys::cuMemFree_v2)?))
        }
    })
}

fn wait_for_transfers(context: &Context) -> Result<()> {
    // SAFETY: every thread has this stream.
    context.check(unsafe { sys::cuStreamSynchronize(TRANSFERS) })
}

fn copy(to: &mut [u8], from: &[u8]) {
    if from.len() <= BYTES_PER_CORE {
        return to.copy_from_slice(from);
    }
    to.par_chunks_mut(BYTES_PER_CORE)
        .zip(from.par_chunks(BYTES_PER_CORE))
        .for_each(|(to, from)| to.copy_from_slice(from));
}

impl OnDevice {
    pub(super) fn borrowed(context: &Arc<Context>, address: u64) -> OnDevice {
        OnDevice(Owned::borrowed(context, address))
    }

    pub fn address(&self) -> u64 {
        self.0.handle
    }
}

impl Pinned {
    pub fn at(&self, offset: u64) -> *mut c_void {
        self.0.handle.wrapping_byte_add(offset as usize)
    }
}

/// Where in its staging a piece of a transfer goes. They take the two halves in turn.
fn half(piece: usize) -> u64 {
    (piece % 2 * PIECE) as u64
}

impl Block for OnDevice {
    fn starts_zeroed(&self) -> bool {
        false
    }

    fn write(&self, start: u64, bytes: &[u8], pool: &Pool) -> Result<()> {
        let (context, staging) = (&self.0.context, pool.take(Purpose::Upload, bytes.len().min(2 * PIECE) as u64)?);
        let _entered = context.enter()?;
        for (number, piece) in bytes.chunks(PIECE).enumerate() {
            staging.write(half(number), piece, pool)?;
            wait_for_transfers(context)?;
            let (from, to) =
                (staging.of_driver::<Pinned>().at(half(number)), self.address() + start + (number * PIECE) as u64);
            // SAFETY: the half holds the piece, and is not written again until this copy has been waited for.
            context.check(unsafe { sys::cuMemcpyHtoDAsync_v2(to, from, piece.len(), TRANSFERS) })?;
        }
        wait_for_transfers(context)
    }

    fn read(&self, start: u64, bytes: &mut [u8], pool: &Pool) -> Result<()> {
        let (context, len) = (&self.0.context, bytes.len());
        let staging = pool.take(Purpose::Download, len.min(2 * PIECE) as u64)?;
        let fetch = |number: usize| {
            let Some(left) = len.checked_sub(number * PIECE).filter(|&left| left > 0) else { return Ok(()) };
            let (to, from) =
                (staging.of_driver::<Pinned>().at(half(number)), self.address() + start + (number * PIECE) as u64);
            // SAFETY: the half holds the piece, and the host has copied out the one before.
            context.check(unsafe { sys::cuMemcpyDtoHAsync_v2(to, from, left.min(PIECE), TRANSFERS) })
        };
        let _entered = context.enter()?;
        fetch(0)?;
        for (number, piece) in bytes.chunks_mut(PIECE).enumerate() {
            wait_for_transfers(context)?;
            fetch(number + 1)?;
            staging.read(half(number), piece, pool)?;
        }
        Ok(())
    }

    fn clear(&self, range: Range<u64>) -> Result<()> {
        let (context, words) = (&self.0.context, (range.end - range.start) as usize / 4);
        let _entered = context.enter()?;
        // SAFETY: the range is inside the block.
        context.check(unsafe { sys::cuMemsetD32Async(self.address() + range.start, 0, words, TRANSFERS) })?;
        wait_for_transfers(context)
    }

    fn copy_from(&self, source: &dyn Block, pieces: &[Piece], _: &Pool) -> Result<()> {
        let (context, from) = (&self.0.context, source.of_driver::<OnDevice>().address());
        let _entered = context.enter()?;
        let started = pieces.iter().try_for_each(|piece| {
            let (to, from) = (self.address() + piece.to, from + piece.from);
            // SAFETY: the piece is inside both blocks.
            context.check(unsafe { sys::cuMemcpyDtoDAsync_v2(to, from, piece.bytes as usize, TRANSFERS) })
        });
        started.and(wait_for_transfers(context))
    }

    fn identity(&self) -> u64 {
        self.address()
    }
}

impl Block for Pinned {
    fn write(&self, start: u64, bytes: &[u8], _: &Pool) -> Result<()> {
        // SAFETY: the range is inside the block, and nothing else is using that range.
        copy(unsafe { std::slice::from_raw_parts_mut(self.at(start).cast(), bytes.len()) }, bytes);
        Ok(())
    }

    fn read(&self, start: u64, bytes: &mut [u8], _: &Pool) -> Result<()> {
        // SAFETY: as for `write`.
        copy(bytes, unsafe { std::slice::from_raw_parts(self.at(start).cast(), bytes.len()) });
        Ok(())
    }

    fn clear(&self, _: Range<u64>) -> Result<()> {
        unreachable!("staging is written before it is read")
    }

    fn copy_from(&self, _: &dyn Block, _: &[Piece], _: &Pool) -> Result<()> {
        unreachable!("staging is never duplicated")
    }

    fn identity(&self) -> u64 {
        self.at(0).addr() as u64
    }
}
