//! Device memory: the pool, what is known of an allocation's contents, and the buffers that users hold.

mod buffer;
mod pool;
mod slice;
mod statistics;
mod ticket;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use kernweld_compiler::plan::ALLOCATION_ALIGNMENT;
use parking_lot::Mutex;

pub use buffer::Buffer;
pub use pool::Pool;
pub(crate) use pool::{Account, Lease, Usage, padded};
pub use slice::BufferSlice;
pub use statistics::{BucketStatistics, PoolStatistics};
pub(crate) use ticket::{Promise, Ticket, Users, enlist};

use crate::run::driver::{Block, Piece, Purpose};
use crate::{Error, ErrorKind, Result};

/// How much of a buffer goes to or from a file at a time.
pub(crate) const PIECE_BYTES: u64 = 1 << 20;

/// What an allocation's contents are worth.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Condition {
    Good,
    /// An input that was never written, or an output that was never computed.
    Empty,
    /// A run or a write failed on it.
    Spoiled,
}

/// An allocation that programs and users may share. Whatever is queued on it holds it, and so keeps it from the pool.
pub(crate) struct Memory {
    lease: Lease,
    bytes: u64,
    /// Zeroing waits for the first use, since that often overwrites it all.
    needs_zeroing: Mutex<bool>,
    condition: AtomicU8,
    pub users: Mutex<Users>,
}

impl Memory {
    pub fn new(lease: Lease, bytes: u64, condition: Condition) -> Arc<Memory> {
        let (needs_zeroing, condition) = (Mutex::new(lease.is_stale), AtomicU8::new(condition as u8));
        Arc::new(Memory { lease, bytes, needs_zeroing, condition, users: Mutex::default() })
    }

    pub fn block(&self) -> &dyn Block {
        &*self.lease
    }

    pub fn pool(&self) -> &Pool {
        self.lease.pool()
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn condition(&self) -> Condition {
        [Condition::Good, Condition::Empty, Condition::Spoiled][usize::from(self.condition.load(Relaxed))]
    }

    pub fn set_condition(&self, condition: Condition) {
        self.condition.store(condition as u8, Relaxed);
    }

    /// Removes what the last owner left. It comes before every use.
    pub fn scrub(&self) -> Result<()> {
        let mut needs_zeroing = self.needs_zeroing.lock();
        if *needs_zeroing {
            self.lease.clear(0..padded(self.bytes))?;
            *needs_zeroing = false;
        }
        Ok(())
    }

    /// The caller sees to it that nothing else is using the range.
    pub fn zero(&self, range: Range<u64>) -> Result<()> {
        let first = range.start.next_multiple_of(ALLOCATION_ALIGNMENT).min(range.end);
        let last = (range.end - range.end % ALLOCATION_ALIGNMENT).max(first);
        for edge in [range.start..first, last..range.end].into_iter().filter(|edge| !edge.is_empty()) {
            let zeros = [0; ALLOCATION_ALIGNMENT as usize];
            self.lease.write(edge.start, &zeros[..(edge.end - edge.start) as usize], self.pool())?;
        }
        if first < last { self.lease.clear(first..last) } else { Ok(()) }
    }

    pub fn write(&self, start: u64, bytes: &[u8]) -> Result<()> {
        self.in_order(|| self.overwrite(bytes.len() as u64, || self.lease.write(start, bytes, self.pool())))
    }

    /// Copies on the device. The source may be this memory too. No two pieces go to the same bytes.
    pub fn copy_from(&self, source: &Memory, pieces: &[Piece]) -> Result<()> {
        let (pool, bytes) = (self.pool(), pieces.iter().map(|piece| piece.bytes).sum());
        self.in_order_with(Some(source).filter(|&source| !std::ptr::eq(source, self)), || {
            source.condition().require_good("the source of this copy")?;
            source.scrub()?;
            if bytes == 0 {
                return Ok(());
            }
            if source.block().identity() != self.block().identity() {
                return self.overwrite(bytes, || self.lease.copy_from(source.block(), pieces, pool));
            }
            // No device copies within one block if the ranges overlap, and wgpu never does.
            pieces.iter().try_for_each(|&piece| {
                let aside = pool.take(Purpose::Storage, piece.bytes)?;
                aside.copy_from(source.block(), &[Piece { to: 0, ..piece }], pool)?;
                self.overwrite(piece.bytes, || self.lease.copy_from(&*aside, &[Piece { from: 0, ..piece }], pool))
            })
        })
    }

    /// Keeps the books on a write of so many bytes.
    fn overwrite(&self, bytes: u64, write: impl FnOnce() -> Result<()>) -> Result<()> {
        let is_whole = bytes == self.bytes;
        if !is_whole {
            self.scrub()?;
        }
        let written = write();
        let is_good = written.is_ok() && (is_whole || self.condition() != Condition::Spoiled);
        self.set_condition(if is_good { Condition::Good } else { Condition::Spoiled });
        *self.needs_zeroing.lock() &= written.is_err();
        written
    }

    /// `name` is what messages call it.
    pub fn read(&self, name: &str, start: u64, bytes: &mut [u8]) -> Result<()> {
        self.in_order(|| {
            self.condition().require_good(name)?;
            self.scrub()?;
            self.lease.read(start, bytes, self.pool())
        })
    }

    /// Has the driver read all of it, or write all of it. A write that fails must have changed nothing.
    pub fn on_device(&self, name: &str, writes: bool, work: impl FnOnce(&dyn Block) -> Result<()>) -> Result<()> {
        self.in_order(|| {
            if !writes {
                self.condition().require_good(name)?;
            }
            self.scrub()?;
            work(self.block()).map(|()| self.set_condition(Condition::Good))
        })
    }

    /// A copy, in the same condition.
    pub fn duplicate(&self, take: impl FnOnce(Purpose, u64) -> Result<Lease>) -> Result<Arc<Memory>> {
        let mut lease = take(Purpose::Storage, self.bytes)?;
        self.in_order(|| {
            self.scrub()?;
            lease.copy_from(self.block(), &[Piece { from: 0, to: 0, bytes: padded(self.bytes) }], self.pool())?;
            lease.is_stale = false;
            Ok(Memory::new(lease, self.bytes, self.condition()))
        })
    }

    /// Readies it for code that kernweld cannot see, which may read the whole block and may write it.
    pub fn export(&self) -> Result<&dyn Block> {
        self.in_order(|| {
            if self.condition() == Condition::Empty {
                self.set_condition(Condition::Good);
            }
            self.condition().require_good("the buffer")?;
            self.scrub()?;
            if let Some(size) = self.lease.export() {
                self.zero(self.bytes..size)?;
            }
            Ok(self.block())
        })
    }

    /// Waits for all that is queued on it, and keeps later work waiting until `work` is done.
    fn in_order<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.in_order_with(None, work)
    }

    /// The same, for work that also reads other memory.
    fn in_order_with<T>(&self, read: Option<&Memory>, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let (promise, uses) = (Ticket::issue(None), [(self, true)].into_iter().chain(read.map(|read| (read, false))));
        enlist(promise.ticket(), uses).iter().for_each(|earlier| earlier.wait_until_done());
        let outcome = self.pool().driver().check().and_then(|()| work());
        promise.complete(Ok(()));
        outcome
    }
}

impl Condition {
    pub fn require_good(self, name: &str) -> Result<()> {
        let why = match self {
            Condition::Good => return Ok(()),
            Condition::Empty => "nothing has written it, and no run has computed it",
            Condition::Spoiled => "the last run or write that used it failed",
        };
        Err(Error::new(ErrorKind::NoResult, format!("{name} holds no result: {why}")))
    }
}
