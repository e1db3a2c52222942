//! wgpu buffers as blocks. The host maps them where memory is unified, and else goes through staging buffers.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use wgpu::{BufferUsages as Usages, MapMode};

use super::gpu::{Gpu, unmappable};
use crate::describe::ranges::zeroed;
use crate::run::driver::memory::Pool;
use crate::run::driver::{Block, Piece, Purpose};
use crate::{ErrorKind, Result};

/// Staged transfers go in pieces of this many bytes, which bounds their memory.
const PIECE: usize = 64 << 20;

/// What kernweld needs of any buffer that a kernel uses.
pub(crate) const NEEDED_USAGES: Usages = Usages::STORAGE.union(Usages::COPY_SRC).union(Usages::COPY_DST);

pub(crate) struct Buffer {
    pub raw: wgpu::Buffer,
    gpu: Gpu,
    /// The application may submit work on it at any time, which fails while it is mapped.
    is_exposed: AtomicBool,
}

impl Buffer {
    pub(super) fn allocate(gpu: &Gpu, purpose: Purpose, size: u64) -> Result<Buffer> {
        let general = NEEDED_USAGES | Usages::UNIFORM | Usages::VERTEX | Usages::INDEX | Usages::INDIRECT;
        let mapped = |usages| if gpu.is_unified() { usages } else { Usages::empty() };
        let usage = match purpose {
            Purpose::Storage => general | mapped(Usages::MAP_READ | Usages::MAP_WRITE),
            // On Metal, wgpu makes a buffer that the host may write write-combined, and so slow to read.
            Purpose::Results => general | mapped(Usages::MAP_READ),
            Purpose::Upload => Usages::MAP_WRITE | Usages::COPY_SRC,
            Purpose::Download => Usages::MAP_READ | Usages::COPY_DST,
            Purpose::Timestamps => Usages::QUERY_RESOLVE | Usages::COPY_SRC,
        };
        let descriptor = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
        let raw = gpu.checked(ErrorKind::Device, || Ok(gpu.device.create_buffer(&descriptor)))?;
        Ok(Buffer { raw, gpu: gpu.clone(), is_exposed: false.into() })
    }

    /// Fails if it is of another device. A buffer does not say which it is of, so wgpu is given a command that names it.
    pub fn adopt(gpu: &Gpu, raw: wgpu::Buffer) -> Result<Buffer> {
        gpu.checked(ErrorKind::Input, || {
            let mut never_submitted = gpu.encoder();
            never_submitted.clear_buffer(&raw, 0, Some(0));
            never_submitted.finish();
            Ok(())
        })?;
        Ok(Buffer { raw, gpu: gpu.clone(), is_exposed: true.into() })
    }

    pub fn expose(&self) -> wgpu::Buffer {
        self.is_exposed.store(true, Ordering::Relaxed);
        self.raw.clone()
    }

    pub(super) fn of(block: &dyn Block) -> &Buffer {
        block.of_driver()
    }

    fn allows(&self, mapping: Usages) -> bool {
        self.raw.usage().contains(mapping) && !self.is_exposed.load(Ordering::Relaxed)
    }

    /// Gives `visit` the mapped range, which has whole words and holds these bytes.
    fn mapped(
        &self,
        mode: MapMode,
        start: u64,
        len: usize,
        visit: impl FnOnce(Range<u64>) -> Result<()>,
    ) -> Result<()> {
        let range = start / wgpu::MAP_ALIGNMENT * wgpu::MAP_ALIGNMENT..(start + len as u64).next_multiple_of(4);
        self.gpu.map(&self.raw, mode, range.clone())?;
        let outcome = visit(range);
        self.raw.unmap();
        outcome
    }

    pub(super) fn write_mapped(&self, start: u64, bytes: &[u8]) -> Result<()> {
        self.mapped(MapMode::Write, start, bytes.len(), |range| {
            let skipped = (start - range.start) as usize;
            let mut view = self.raw.get_mapped_range_mut(range).map_err(unmappable)?;
            view.slice(skipped..skipped + bytes.len()).copy_from_slice(bytes);
            Ok(())
        })
    }

    pub(super) fn read_mapped(&self, start: u64, bytes: &mut [u8]) -> Result<()> {
        self.mapped(MapMode::Read, start, bytes.len(), |range| {
            let skipped = (start - range.start) as usize;
            bytes.copy_from_slice(&self.raw.get_mapped_range(range).map_err(unmappable)?[skipped..][..bytes.len()]);
            Ok(())
        })
    }

    /// The GPU copies whole words only.
    fn copy(&self, start: u64, to: &Buffer, to_start: u64, len: u64) -> Result<wgpu::SubmissionIndex> {
        let mut encoder = self.gpu.encoder();
        encoder.copy_buffer_to_buffer(&self.raw, start, &to.raw, to_start, len);
        self.gpu.submit(encoder)
    }

    fn write_staged(&self, start: u64, bytes: &[u8], pool: &Pool) -> Result<()> {
        let (first, end) = (start & !3, start + bytes.len() as u64);
        let words = end.next_multiple_of(4) - first;
        let staging = pool.take(Purpose::Upload, words)?;
        let staging = Buffer::of(&*staging);
        // A word that is only partly written keeps its other bytes.
        for edge in [start, end].into_iter().filter(|edge| edge % 4 != 0) {
            let mut word = [0; 4];
            self.read(edge & !3, &mut word, pool)?;
            staging.write_mapped((edge & !3) - first, &word)?;
        }
        staging.write_mapped(start - first, bytes)?;
        self.gpu.wait(Some(staging.copy(0, self, first, words)?), None)
    }

    fn read_staged(&self, start: u64, bytes: &mut [u8], pool: &Pool) -> Result<()> {
        let first = start & !3;
        let words = (start + bytes.len() as u64).next_multiple_of(4) - first;
        let staging = pool.take(Purpose::Download, words)?;
        let staging = Buffer::of(&*staging);
        self.gpu.wait(Some(self.copy(first, staging, 0, words)?), None)?;
        staging.read_mapped(start - first, bytes)
    }

    /// For pieces that are not whole words. Each transfer waits for the GPU, so all that they span goes at once.
    fn copy_through_host(&self, source: &dyn Block, pieces: &[Piece], pool: &Pool) -> Result<()> {
        let fetch = |block: &dyn Block, start_of: fn(&Piece) -> u64| {
            let start = pieces.iter().map(start_of).min().unwrap_or(0);
            let end = pieces.iter().map(|piece| start_of(piece) + piece.bytes).max().unwrap_or(0);
            let mut bytes = zeroed::<u8>(&(start..end), "a buffer")?;
            block.read(start, &mut bytes, pool).map(|()| (start, bytes))
        };
        let ((from, old), (to, mut new)) = (fetch(source, |piece| piece.from)?, fetch(self, |piece| piece.to)?);
        for piece in pieces {
            let bytes = piece.bytes as usize;
            new[(piece.to - to) as usize..][..bytes].copy_from_slice(&old[(piece.from - from) as usize..][..bytes]);
        }
        self.write(to, &new, pool)
    }

    fn pieces(start: u64) -> impl Iterator<Item = u64> {
        (start..).step_by(PIECE)
    }
}

impl Block for Buffer {
    fn write(&self, start: u64, bytes: &[u8], pool: &Pool) -> Result<()> {
        let is_direct = self.allows(Usages::MAP_WRITE);
        let write = |(start, piece)| {
            if is_direct { self.write_mapped(start, piece) } else { self.write_staged(start, piece, pool) }
        };
        self.gpu.checked(ErrorKind::Device, || Buffer::pieces(start).zip(bytes.chunks(PIECE)).try_for_each(write))
    }

    fn read(&self, start: u64, bytes: &mut [u8], pool: &Pool) -> Result<()> {
        let is_direct = self.allows(Usages::MAP_READ);
        let read = |(start, piece)| {
            if is_direct { self.read_mapped(start, piece) } else { self.read_staged(start, piece, pool) }
        };
        self.gpu.checked(ErrorKind::Device, || Buffer::pieces(start).zip(bytes.chunks_mut(PIECE)).try_for_each(read))
    }

    fn clear(&self, range: Range<u64>) -> Result<()> {
        self.gpu.checked(ErrorKind::Device, || {
            let mut encoder = self.gpu.encoder();
            encoder.clear_buffer(&self.raw, range.start, Some(range.end - range.start));
            self.gpu.submit(encoder).map(drop)
        })
    }

    fn copy_from(&self, source: &dyn Block, pieces: &[Piece], pool: &Pool) -> Result<()> {
        if pieces.iter().any(|piece| !(piece.from | piece.to | piece.bytes).is_multiple_of(4)) {
            return self.copy_through_host(source, pieces, pool);
        }
        self.gpu.checked(ErrorKind::Device, || {
            let mut encoder = self.gpu.encoder();
            for &Piece { from, to, bytes } in pieces {
                encoder.copy_buffer_to_buffer(&Buffer::of(source).raw, from, &self.raw, to, bytes);
            }
            self.gpu.submit(encoder).map(drop)
        })
    }

    fn identity(&self) -> u64 {
        BuildHasherDefault::<DefaultHasher>::default().hash_one(&self.raw)
    }
}
