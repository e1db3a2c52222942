//! The memory pool: every allocation on a device is a lease from it.

use std::collections::VecDeque;
use std::ops::{Deref, Range};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Instant;

use kernweld_compiler::plan::ALLOCATION_ALIGNMENT;
use parking_lot::Mutex;

use super::statistics::{BucketStatistics, PoolCounters};
use crate::run::driver::{Block, Driver, Purpose};
use crate::{Error, ErrorKind, PoolStatistics, Result};

/// Size classes for each doubling. With four, a block is at most 25% larger than its request.
const STEPS: u64 = 4;
const DEFAULT_CAP: u64 = 1 << 30;
const PURPOSES: usize = Purpose::Timestamps as usize + 1;

/// Keeps a device's freed memory for reuse. Clones share it.
///
/// Memory comes back only when no queued run can touch it, and is zeroed before its next owner can see it.
#[derive(Clone)]
pub struct Pool(Arc<Shared>);

struct Shared {
    driver: Arc<dyn Driver>,
    /// The most bytes that the device allows in one block.
    largest: u64,
    state: Mutex<State>,
}

struct State {
    cap: u64,
    /// By size class.
    buckets: Vec<Bucket>,
    /// Counts the blocks that have come back, which orders them by age.
    clock: u64,
    counters: PoolCounters,
}

#[derive(Default)]
struct Bucket {
    size: u64,
    requests: u64,
    /// For each purpose, oldest first.
    idle: [VecDeque<(u64, Box<dyn Block>)>; PURPOSES],
}

/// A block that goes back to the pool when it is dropped.
pub(crate) struct Lease {
    block: Option<Box<dyn Block>>,
    pool: Pool,
    /// `None` for memory that the application owns.
    terms: Option<Terms>,
    /// Whether it may hold something other than zero.
    pub is_stale: bool,
    /// Someone else has its handle, so it is never reused.
    is_exported: AtomicBool,
}

struct Terms {
    purpose: Purpose,
    requested: u64,
    size: u64,
    usage: Option<Arc<Usage>>,
}

/// What one compiled graph has taken from the pool.
#[derive(Default)]
pub(crate) struct Usage {
    pub allocations: AtomicU64,
    pub bytes: AtomicU64,
    pub peak_bytes: AtomicU64,
}

/// The pool, as one compiled graph draws on it.
#[derive(Clone)]
pub(crate) struct Account {
    pub pool: Pool,
    pub usage: Arc<Usage>,
}

impl Account {
    pub fn take(&self, purpose: Purpose, bytes: u64) -> Result<Lease> {
        let mut lease = self.pool.take(purpose, bytes)?;
        if let Some(terms) = &mut lease.terms {
            self.usage.allocations.fetch_add(1, Relaxed);
            self.usage.peak_bytes.fetch_max(self.usage.bytes.fetch_add(terms.size, Relaxed) + terms.size, Relaxed);
            terms.usage = Some(Arc::clone(&self.usage));
        }
        Ok(lease)
    }
}

/// Up to a whole number of the units that allocations are aligned to, and at least one.
pub(crate) fn padded(bytes: u64) -> u64 {
    bytes.max(1).next_multiple_of(ALLOCATION_ALIGNMENT)
}

/// The number of the size class that holds so many bytes, and its size.
fn class_of(bytes: u64) -> (usize, u64) {
    let units = padded(bytes) / ALLOCATION_ALIGNMENT;
    let shift = ((units - 1) / STEPS).checked_ilog2().unwrap_or(0);
    let steps = units.div_ceil(1 << shift);
    ((u64::from(shift) * STEPS + steps - 1) as usize, (steps << shift) * ALLOCATION_ALIGNMENT)
}

impl Pool {
    pub(crate) fn new(driver: Arc<dyn Driver>, largest: u64) -> Pool {
        let state = State { cap: DEFAULT_CAP, buckets: Vec::new(), clock: 0, counters: PoolCounters::default() };
        Pool(Arc::new(Shared { driver, largest, state: Mutex::new(state) }))
    }

    /// Sets the most idle bytes that it keeps, which is 1 GiB at first. Past that, those idle longest are freed.
    pub fn set_cap(&self, bytes: u64) {
        self.0.state.lock().cap = bytes;
        self.shrink_to(bytes);
    }

    /// Frees every idle block.
    pub fn trim(&self) {
        self.shrink_to(0);
    }

    /// Allocates ahead, so that `count` buffers of so many bytes are then made without asking the driver.
    pub fn prewarm(&self, bytes: u64, count: usize) -> Result<()> {
        self.check_size(bytes)?;
        let (purpose, (class, size)) = (self.0.driver.pooled_as(Purpose::Storage), self.class_of(bytes));
        let mut state = self.0.state.lock();
        let (cap, present) = (state.cap, state.bucket(class, size).idle[purpose as usize].len());
        drop(state);
        if size.saturating_mul(count as u64) > cap {
            return Err(Error::input(format!("{count} blocks of {size} bytes are more than the pool's cap of {cap}")));
        }
        for _ in present..count {
            let block = self.0.driver.allocate(purpose, size)?;
            let _evicted = self.0.state.lock().keep(class, purpose, block);
        }
        Ok(())
    }

    /// Its counters, now.
    pub fn statistics(&self) -> PoolStatistics {
        let state = self.0.state.lock();
        let buckets = state.buckets.iter().filter(|bucket| bucket.size > 0).map(|bucket| {
            BucketStatistics::new(bucket.size, bucket.idle.iter().map(VecDeque::len).sum(), bucket.requests)
        });
        PoolStatistics::new(&state.counters, state.cap, buckets.collect())
    }

    /// How many blocks have come back so far.
    pub(crate) fn clock(&self) -> u64 {
        self.0.state.lock().clock
    }

    /// Frees the blocks that came back between two readings of the [clock](Pool::clock), and have been idle since.
    pub(crate) fn free_returned(&self, between: Range<u64>) {
        let (mut state, mut freed) = (self.0.state.lock(), Vec::new());
        let State { buckets, counters, .. } = &mut *state;
        for Bucket { size, idle, .. } in buckets {
            for idle in idle {
                let [first, end] = [between.start, between.end].map(|time| idle.partition_point(|it| it.0 <= time));
                counters.idle_bytes -= *size * (end - first) as u64;
                freed.extend(idle.drain(first..end));
            }
        }
        drop(state);
    }

    pub(crate) fn driver(&self) -> &Arc<dyn Driver> {
        &self.0.driver
    }

    /// The driver, if it is of this kind.
    pub(crate) fn driver_of<T: Driver>(&self) -> Option<&T> {
        (&*self.0.driver as &dyn std::any::Any).downcast_ref()
    }

    pub(crate) fn is(&self, other: &Pool) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn take(&self, purpose: Purpose, requested: u64) -> Result<Lease> {
        let started = Instant::now();
        self.check_size(requested)?;
        self.0.driver.check()?;
        let (purpose, (class, mut size)) = (self.0.driver.pooled_as(purpose), self.class_of(requested));
        let mut state = self.0.state.lock();
        let reused = state.bucket(class, size).idle[purpose as usize].pop_back();
        let is_hit = reused.is_some();
        let block = if let Some((_, block)) = reused {
            state.counters.idle_bytes -= size;
            block
        } else {
            // A block that could never be kept gains nothing from rounding.
            if size > state.cap {
                size = padded(requested);
            }
            let would_have_fit = state.counters.idle_bytes >= requested.max(1);
            drop(state);
            let allocated = self.allocate(purpose, size);
            state = self.0.state.lock();
            state.counters.failures += u64::from(allocated.is_err());
            state.counters.fragmentation_events += u64::from(would_have_fit && allocated.is_ok());
            allocated?
        };
        state.buckets[class].requests += 1;
        state.counters.hand_out(is_hit, size, requested, started.elapsed());
        drop(state);
        let (is_stale, terms) = (is_hit || !block.starts_zeroed(), Terms { purpose, requested, size, usage: None });
        Ok(Lease { block: Some(block), pool: self.clone(), terms: Some(terms), is_stale, is_exported: false.into() })
    }

    /// Wraps the application's own memory, which is neither counted nor kept.
    pub(crate) fn adopt(&self, block: Box<dyn Block>) -> Lease {
        Lease { block: Some(block), pool: self.clone(), terms: None, is_stale: false, is_exported: true.into() }
    }

    fn check_size(&self, bytes: u64) -> Result<()> {
        let largest = self.0.largest;
        if bytes <= largest {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Unsupported, format!("{bytes} bytes are past the device's {largest} in one buffer")))
    }

    fn class_of(&self, bytes: u64) -> (usize, u64) {
        let (class, size) = class_of(bytes);
        (class, size.min(self.0.largest))
    }

    fn allocate(&self, purpose: Purpose, size: u64) -> Result<Box<dyn Block>> {
        self.0.driver.allocate(purpose, size).or_else(|error| match error.kind() {
            ErrorKind::OutOfMemory => {
                self.trim();
                self.0.driver.allocate(purpose, size)
            }
            _ => Err(error),
        })
    }

    fn shrink_to(&self, bytes: u64) {
        let _evicted = self.0.state.lock().evict_to(bytes);
    }
}

impl State {
    fn bucket(&mut self, class: usize, size: u64) -> &mut Bucket {
        if self.buckets.len() <= class {
            self.buckets.resize_with(class + 1, Bucket::default);
        }
        self.buckets[class].size = size;
        &mut self.buckets[class]
    }

    /// Gives the blocks that have to go for it.
    fn keep(&mut self, class: usize, purpose: Purpose, block: Box<dyn Block>) -> Vec<Box<dyn Block>> {
        let size = self.buckets[class].size;
        let Some(room) = self.cap.checked_sub(size) else { return vec![block] };
        let evicted = self.evict_to(room);
        self.clock += 1;
        self.buckets[class].idle[purpose as usize].push_back((self.clock, block));
        self.counters.idle_bytes += size;
        self.counters.peak_idle_bytes = self.counters.peak_idle_bytes.max(self.counters.idle_bytes);
        evicted
    }

    /// Freeing may wait for the device, so the caller drops the blocks once it has let go of the lock.
    fn evict_to(&mut self, bytes: u64) -> Vec<Box<dyn Block>> {
        let mut evicted = Vec::new();
        while self.counters.idle_bytes > bytes {
            let queues =
                self.buckets.iter_mut().flat_map(|Bucket { size, idle, .. }| idle.iter_mut().zip([*size; PURPOSES]));
            let oldest =
                queues.filter_map(|(idle, size)| Some((idle.front()?.0, idle, size))).min_by_key(|found| found.0);
            let Some((_, idle, size)) = oldest else { break };
            evicted.extend(idle.pop_front().map(|(_, block)| block));
            self.counters.idle_bytes -= size;
        }
        evicted
    }
}

impl Lease {
    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    /// Keeps it from reuse. The first call gives the size of the block, which may be more than was asked for.
    pub fn export(&self) -> Option<u64> {
        self.terms.as_ref().filter(|_| !self.is_exported.swap(true, Relaxed)).map(|terms| terms.size)
    }
}

impl Deref for Lease {
    type Target = dyn Block;

    fn deref(&self) -> &dyn Block {
        self.block.as_deref().unwrap_or_else(|| unreachable!("only dropping takes the block"))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let (Some(block), Some(Terms { purpose, requested, size, usage })) = (self.block.take(), &self.terms) else {
            return;
        };
        usage.iter().for_each(|usage| _ = usage.bytes.fetch_sub(*size, Relaxed));
        let (class, class_size) = self.pool.class_of(*requested);
        let is_reusable = *size == class_size && !*self.is_exported.get_mut() && self.pool.0.driver.check().is_ok();
        let mut state = self.pool.0.state.lock();
        state.counters.take_back(*size, *requested);
        let _evicted = if is_reusable { state.keep(class, *purpose, block) } else { vec![block] };
        drop(state);
    }
}

impl std::fmt::Debug for Pool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.statistics().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn classes_are_in_order_and_waste_at_most_a_quarter() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut requests: Vec<u64> = (0..5000).chain((0..5000).map(|n| random.u64(..1 << (n % 40)))).collect();
        requests.sort_unstable();
        for pair in requests.windows(2) {
            let [(class, size), (next_class, next_size)] = [pair[0], pair[1]].map(class_of);
            assert!(pair[0] <= size && size <= padded(pair[0]).max(pair[0] + pair[0] / 4), "{} in {size}", pair[0]);
            assert_eq!(class.cmp(&next_class), size.cmp(&next_size), "{pair:?}");
        }
    }
}
