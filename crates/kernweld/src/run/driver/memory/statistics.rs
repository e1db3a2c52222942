//! One device's memory pool.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

use crate::units::{bytes_text, ratio};

/// One device's memory pool. Bytes are those of whole blocks.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PoolStatistics {
    /// Requests that were met: hits and misses.
    pub total_allocations: u64,
    /// Blocks that came back.
    pub total_deallocations: u64,
    /// Requests that an idle block met.
    pub pool_hits: u64,
    /// Requests that went to the driver.
    pub pool_misses: u64,
    /// From 0 to 1.
    pub hit_rate: Option<f64>,
    /// Requests that the driver refused, even after a trim.
    pub failed_allocations: u64,
    /// Bytes handed out, in all.
    pub total_bytes_allocated: u64,
    /// Bytes handed back, in all.
    pub total_bytes_freed: u64,
    /// Their difference.
    pub bytes_in_use: u64,
    /// Idle bytes that are kept for reuse.
    pub total_bytes_in_pool: u64,
    /// The most that there have been.
    pub peak_bytes_in_pool: u64,
    /// The most that there may be.
    pub cap_bytes: u64,
    /// The share of the bytes handed out that were reused, from 0 to 100.
    pub memory_reuse_percentage: Option<f64>,
    /// The share of the bytes in use that is rounding, from 0 to 100. It is 0 when none are in use.
    pub fragmentation_percentage: f64,
    /// Misses while the idle bytes would have covered the request.
    pub fragmentation_events: u64,
    /// Over hits and misses. Zeroing comes later, if it is needed at all, and is not in it.
    pub average_allocation_time_nanoseconds: Option<f64>,
    /// Against the mean time of this pool's own misses, from 0 to 100.
    pub allocation_time_savings_percentage: Option<f64>,
    /// `hit_rate` times (100 - `fragmentation_percentage`).
    pub pool_efficiency_score: Option<f64>,
    /// For each size class that was used, smallest first.
    pub bucket_statistics: Vec<BucketStatistics>,
}

/// One size class of a pool.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct BucketStatistics {
    /// The bytes in each of its blocks.
    pub bucket_size: u64,
    /// Its idle blocks.
    pub cached_buffers: usize,
    /// Their bytes.
    pub bytes_in_bucket: u64,
    /// The requests that fell in it.
    pub total_allocations: u64,
}

#[derive(Default)]
pub(crate) struct PoolCounters {
    pub idle_bytes: u64,
    pub peak_idle_bytes: u64,
    pub failures: u64,
    pub fragmentation_events: u64,
    hits: Requests,
    misses: Requests,
    returns: u64,
    returned_bytes: u64,
    /// In the blocks that are in use.
    rounding_bytes: u64,
}

#[derive(Default)]
struct Requests {
    count: u64,
    bytes: u64,
    time: Duration,
}

impl PoolCounters {
    pub fn hand_out(&mut self, is_hit: bool, size: u64, requested: u64, time: Duration) {
        let requests = if is_hit { &mut self.hits } else { &mut self.misses };
        requests.count += 1;
        requests.bytes = requests.bytes.wrapping_add(size);
        requests.time += time;
        self.rounding_bytes += size - requested;
    }

    pub fn take_back(&mut self, size: u64, requested: u64) {
        self.returns += 1;
        self.returned_bytes = self.returned_bytes.wrapping_add(size);
        self.rounding_bytes -= size - requested;
    }
}

impl BucketStatistics {
    pub(crate) fn new(size: u64, idle: usize, requests: u64) -> BucketStatistics {
        let bytes_in_bucket = size * idle as u64;
        BucketStatistics { bucket_size: size, cached_buffers: idle, bytes_in_bucket, total_allocations: requests }
    }
}

impl PoolStatistics {
    pub(crate) fn new(counters: &PoolCounters, cap: u64, buckets: Vec<BucketStatistics>) -> PoolStatistics {
        let PoolCounters { hits, misses, .. } = counters;
        let (count, bytes) = (hits.count + misses.count, hits.bytes.wrapping_add(misses.bytes));
        let bytes_in_use = bytes.wrapping_sub(counters.returned_bytes);
        let hit_rate = ratio(hits.count as f64, count as f64);
        let fragmentation = ratio(100.0 * counters.rounding_bytes as f64, bytes_in_use as f64).unwrap_or(0.0);
        let mean = ratio((hits.time + misses.time).as_nanos() as f64, count as f64);
        let mean_miss = ratio(misses.time.as_nanos() as f64, misses.count as f64);
        PoolStatistics {
            total_allocations: count,
            total_deallocations: counters.returns,
            pool_hits: hits.count,
            pool_misses: misses.count,
            hit_rate,
            failed_allocations: counters.failures,
            total_bytes_allocated: bytes,
            total_bytes_freed: counters.returned_bytes,
            bytes_in_use,
            total_bytes_in_pool: counters.idle_bytes,
            peak_bytes_in_pool: counters.peak_idle_bytes,
            cap_bytes: cap,
            memory_reuse_percentage: ratio(100.0 * hits.bytes as f64, bytes as f64),
            fragmentation_percentage: fragmentation,
            fragmentation_events: counters.fragmentation_events,
            average_allocation_time_nanoseconds: mean,
            allocation_time_savings_percentage: mean
                .zip(mean_miss)
                .and_then(|(mean, miss)| ratio(100.0 * (miss - mean).max(0.0), miss)),
            pool_efficiency_score: hit_rate.map(|rate| rate * (100.0 - fragmentation)),
            bucket_statistics: buckets,
        }
    }
}

/// The totals. `{:#}` adds each size class.
impl fmt::Display for PoolStatistics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [used, idle, cap] = [self.bytes_in_use, self.total_bytes_in_pool, self.cap_bytes].map(bytes_text);
        let (hits, requests) = (self.pool_hits, self.total_allocations);
        write!(f, "pool      {used} in use, {idle} idle of at most {cap}; {hits} of {requests} allocations reused")?;
        let shown = if f.alternate() { &self.bucket_statistics[..] } else { &[] };
        shown.iter().try_for_each(|bucket| {
            let BucketStatistics { bucket_size, cached_buffers, total_allocations, .. } = bucket;
            write!(f, "\n{:>18}: {total_allocations} allocations, {cached_buffers} idle", bytes_text(*bucket_size))
        })
    }
}
