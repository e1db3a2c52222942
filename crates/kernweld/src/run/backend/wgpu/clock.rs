//! The device's timestamps. All programs share one query set: Metal allows 32, and wgpu loses the device at the next.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

const PAIRS: u32 = wgpu::QUERY_SET_MAX_QUERIES / 2;

pub(super) struct Clock {
    queries: wgpu::QuerySet,
    nanoseconds_per_tick: f64,
    /// The first query of each pair that nobody has.
    free: Mutex<Vec<u32>>,
    /// The end that each pair gave when it was last read.
    latest: Vec<AtomicU64>,
}

/// Two queries, for a start and an end.
pub(super) struct Stopwatch {
    clock: Arc<Clock>,
    start: u32,
}

impl Clock {
    pub fn new(device: &wgpu::Device, queue: &wgpu::Queue) -> Arc<Clock> {
        let descriptor = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: 2 * PAIRS };
        Arc::new(Clock {
            queries: device.create_query_set(&descriptor),
            nanoseconds_per_tick: queue.get_timestamp_period().into(),
            free: Mutex::new((0..PAIRS).map(|pair| 2 * pair).collect()),
            latest: (0..PAIRS).map(|_| AtomicU64::new(0)).collect(),
        })
    }

    /// Whoever gets none is timed by the host.
    pub fn stopwatch(self: &Arc<Self>) -> Option<Stopwatch> {
        Some(Stopwatch { start: self.free.lock().pop()?, clock: Arc::clone(self) })
    }
}

impl Stopwatch {
    /// Apple's GPUs take timestamps only where a pass starts or ends.
    pub fn around_pass(&self, starts: bool) -> wgpu::ComputePassTimestampWrites<'_> {
        wgpu::ComputePassTimestampWrites {
            query_set: &self.clock.queries,
            beginning_of_pass_write_index: starts.then_some(self.start),
            end_of_pass_write_index: Some(self.start + 1),
        }
    }

    pub fn resolve(&self, encoder: &mut wgpu::CommandEncoder, to: &wgpu::Buffer, offset: u64) {
        encoder.resolve_query_set(&self.clock.queries, self.start..self.start + 2, to, offset);
    }

    /// Some drivers give zeros, or what the queries held before.
    pub fn elapsed(&self, ticks: Range<u64>) -> Option<Duration> {
        let ticks = (ticks.start > 0 && !ticks.is_empty()).then_some(ticks)?;
        let before = self.clock.latest[self.start as usize / 2].swap(ticks.end, Ordering::Relaxed);
        let ticks = (ticks.start >= before).then_some(ticks.end - ticks.start)?;
        Duration::try_from_secs_f64(ticks as f64 * self.clock.nanoseconds_per_tick / 1e9).ok()
    }
}

impl Drop for Stopwatch {
    fn drop(&mut self) {
        self.clock.free.lock().push(self.start);
    }
}
