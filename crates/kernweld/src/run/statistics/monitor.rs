//! The counters behind [`GraphStatistics`].

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use jiff::Timestamp;
use kernweld_compiler::graph::{NodeKind, walk};
use kernweld_compiler::plan::{Activity, Launch, OriginKind, Schedule};
use parking_lot::Mutex;

use crate::compile::LAUNCHES_PER_BATCH;
use crate::run::driver::Receipt;
use crate::run::driver::memory::Usage;
use crate::units::{milliseconds, ratio};
use crate::{Error, ErrorKind, GraphStatistics, Plan, Timer};

const MAX_ERROR_KINDS: usize = 32;
const MAX_ERROR_CHARACTERS: usize = 200;

/// Keeps one compiled graph's statistics. Clones share them, and no call waits for a run.
#[derive(Clone)]
pub struct Monitor(Arc<Shared>);

struct Shared {
    name: String,
    /// With all that is known when the graph is compiled, or resized.
    initial: Mutex<GraphStatistics>,
    usage: Arc<Usage>,
    counters: Mutex<Counters>,
}

/// How far a run got before it failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FailedAt {
    Before,
    Recording,
    Running,
}

#[derive(Default)]
struct Counters {
    last_updated: Option<Timestamp>,
    last_run: Option<Timestamp>,
    last_success: Option<Timestamp>,
    successes: u64,
    failures: u64,
    used_host_clock: bool,
    device_time: Duration,
    overhead: Duration,
    /// The least, the most and the latest.
    times: Option<[Duration; 3]>,
    activity: Activity,
    peak_bandwidth: Option<f64>,
    command_buffers: u64,
    compute_encoders: u64,
    blit_encoders: u64,
    batched_launches: Option<u64>,
    /// Passes, fusions, coalescings and batchings that the user recorded.
    optimizations: [u64; 4],
    node_failures: u64,
    allocation_failures: u64,
    recording_failures: u64,
    timeouts: u64,
    cancellations: u64,
    errors: BTreeMap<String, u64>,
    /// From the last profile: the speed-up, and the larger of the shares of the device's two ceilings.
    speedup: Option<f64>,
    peak_share: Option<f64>,
}

impl Monitor {
    pub(crate) fn new(name: &str, plan: &Plan) -> Monitor {
        let initial = Mutex::new(Monitor::initial(name, Timestamp::now().to_string(), plan));
        Monitor(Arc::new(Shared { name: name.into(), initial, usage: Arc::default(), counters: Mutex::default() }))
    }

    /// Goes on counting for another plan of its graph.
    pub(crate) fn describe(&self, plan: &Plan) {
        let initial = &mut *self.0.initial.lock();
        *initial = Monitor::initial(self.name(), std::mem::take(&mut initial.created_at), plan);
    }

    fn initial(name: &str, created_at: String, plan: &Plan) -> GraphStatistics {
        let (report, launches) = (plan.report(), plan.inner.one_iteration());
        let computes = |launch: &&&Launch| launch.origins.iter().any(|origin| origin.kind == OriginKind::Kernel);
        let kernels = launches.iter().filter(computes).count();
        let schedule = Schedule::of(launches.iter().map(|launch| &launch.touches[..]));
        GraphStatistics {
            name: name.to_owned(),
            created_at,
            node_count: launches.len(),
            kernel_node_count: kernels,
            memory_operation_node_count: launches.len() - kernels,
            barrier_node_count: walk(&plan.graph.inner.nodes)
                .filter(|node| matches!(node.kind, NodeKind::Barrier))
                .count(),
            critical_path_length: schedule.critical_path,
            execution_levels: schedule.critical_path,
            parallelism_opportunities: schedule.width,
            parallelization_effectiveness: ratio(launches.len() as f64, schedule.critical_path as f64),
            estimated_memory_footprint: report.final_memory_footprint,
            optimization_passes: plan.options.optimize.into(),
            kernel_fusions_applied: report.kernel_fusions_applied as u64,
            memory_coalescings_applied: report.memory_optimizations_applied as u64,
            command_buffer_batchings_applied: report.command_buffer_optimizations_applied as u64,
            memory_reduction_factor: ratio(
                report.original_memory_footprint as f64,
                report.final_memory_footprint as f64,
            ),
            ..GraphStatistics::default()
        }
    }

    /// The statistics, now.
    pub fn snapshot(&self) -> GraphStatistics {
        let initial = self.0.initial.lock().clone();
        let (usage, counters) = (&self.0.usage, self.0.counters.lock());
        let (runs, total) = (counters.successes as f64, counters.successes + counters.failures);
        let [device, overhead] = [counters.device_time, counters.overhead].map(milliseconds);
        let [least, most, latest] = [0, 1, 2].map(|which| counters.times.map(|times| milliseconds(times[which])));
        let Activity { launches, bytes } = counters.activity;
        let [passes, fusions, coalescings, batchings] = counters.optimizations;
        let batch_room = counters.command_buffers as f64 * LAUNCHES_PER_BATCH as f64;
        GraphStatistics {
            last_updated: counters.last_updated.map_or_else(|| initial.created_at.clone(), |time| time.to_string()),
            last_executed_at: counters.last_run.map(|time| time.to_string()),
            last_successful_execution_at: counters.last_success.map(|time| time.to_string()),
            total_executions: total,
            successful_executions: counters.successes,
            failed_executions: counters.failures,
            success_rate: ratio(100.0 * runs, total as f64),
            timer: counters.times.map(|_| if counters.used_host_clock { Timer::Host } else { Timer::Device }),
            total_gpu_execution_time_ms: device,
            average_gpu_execution_time_ms: ratio(device, runs),
            min_gpu_execution_time_ms: least,
            max_gpu_execution_time_ms: most,
            last_execution_time_ms: latest,
            total_cpu_overhead_time_ms: overhead,
            average_cpu_overhead_time_ms: ratio(overhead, runs),
            efficiency_ratio: ratio(device, device + overhead),
            throughput_executions_per_sec: ratio(1e3 * runs, device + overhead),
            average_performance_ops_per_sec: ratio(1e3 * launches, device),
            total_memory_transferred: bytes.round() as u64,
            average_memory_transferred: ratio(bytes, runs),
            average_memory_bandwidth_gbps: ratio(bytes / 1e6, device),
            peak_memory_bandwidth_gbps: counters.peak_bandwidth,
            peak_memory_usage: usage.peak_bytes.load(Relaxed),
            total_memory_allocations: usage.allocations.load(Relaxed),
            total_command_buffers: counters.command_buffers,
            average_command_buffers_per_execution: ratio(counters.command_buffers as f64, runs),
            total_compute_encoders: counters.compute_encoders,
            total_blit_encoders: counters.blit_encoders,
            average_command_buffer_utilization: (counters.batched_launches)
                .and_then(|launches| ratio(100.0 * launches as f64, batch_room)),
            resource_utilization_score: (counters.peak_share)
                .and_then(|share| ratio(100.0 * share * device, device + overhead)),
            optimization_speedup: counters.speedup,
            optimization_passes: initial.optimization_passes + passes,
            kernel_fusions_applied: initial.kernel_fusions_applied + fusions,
            memory_coalescings_applied: initial.memory_coalescings_applied + coalescings,
            command_buffer_batchings_applied: initial.command_buffer_batchings_applied + batchings,
            node_execution_failures: counters.node_failures,
            memory_allocation_failures: counters.allocation_failures,
            command_buffer_creation_failures: counters.recording_failures,
            timeout_occurrences: counters.timeouts,
            cancellations: counters.cancellations,
            error_frequency: counters.errors.clone(),
            most_common_error: counters.errors.iter().max_by_key(|(_, count)| **count).map(|(error, _)| error.clone()),
            ..initial
        }
    }

    /// Forgets every run, error and allocation. What compiling and profiling found stays.
    pub fn reset(&self) {
        let usage = &self.0.usage;
        self.forget_runs();
        usage.allocations.store(0, Relaxed);
        usage.peak_bytes.store(usage.bytes.load(Relaxed), Relaxed);
    }

    /// Counts a successful run that the application made and timed itself.
    pub fn record_execution(&self, device_time: Duration, wall_time: Duration, bytes_transferred: u64) {
        let activity = Activity { launches: self.0.initial.lock().node_count as f64, bytes: bytes_transferred as f64 };
        self.record_run(wall_time, &Receipt { device_time: Some(device_time), ..Receipt::default() }, activity);
    }

    /// Counts an optimization that the application made itself.
    pub fn record_optimization(&self, fusions: u32, memory_coalescings: u32, batchings: u32) {
        let mut counters = self.0.counters.lock();
        counters.last_updated = Some(Timestamp::now());
        let added = [1, fusions, memory_coalescings, batchings];
        counters.optimizations.iter_mut().zip(added).for_each(|(total, added)| *total += u64::from(added));
    }

    /// Counts an error of the application's own. It is no failed run.
    pub fn record_error(&self, kind: ErrorKind, message: &str) {
        self.record_failure(None, &Error::new(kind, message));
    }

    pub(crate) fn forget_runs(&self) {
        let counters = &mut *self.0.counters.lock();
        let Counters { speedup, peak_share, .. } = *counters;
        *counters = Counters { last_updated: Some(Timestamp::now()), speedup, peak_share, ..Counters::default() };
    }

    pub(crate) fn record_profile(&self, speedup: Option<f64>, peak_share: Option<f64>) {
        let counters = &mut *self.0.counters.lock();
        (counters.last_updated, counters.speedup, counters.peak_share) = (Some(Timestamp::now()), speedup, peak_share);
    }

    /// The device time of the latest run.
    pub(crate) fn last_time(&self) -> Duration {
        self.0.counters.lock().times.map_or(Duration::ZERO, |[.., latest]| latest)
    }

    pub(crate) fn record_run(&self, wall: Duration, receipt: &Receipt, activity: Activity) {
        let (time, now) = (receipt.device_time.unwrap_or(wall), Some(Timestamp::now()));
        let bandwidth = ratio(activity.bytes, time.as_nanos() as f64);
        let counters = &mut *self.0.counters.lock();
        (counters.last_updated, counters.last_run, counters.last_success) = (now, now, now);
        counters.successes += 1;
        counters.used_host_clock |= receipt.device_time.is_none();
        counters.device_time = counters.device_time.saturating_add(time);
        counters.overhead = counters.overhead.saturating_add(wall.saturating_sub(time));
        counters.times =
            Some(counters.times.map_or([time; 3], |[least, most, _]| [least.min(time), most.max(time), time]));
        counters.activity.launches += activity.launches;
        counters.activity.bytes += activity.bytes;
        counters.peak_bandwidth = counters.peak_bandwidth.into_iter().chain(bandwidth).reduce(f64::max);
        counters.command_buffers += receipt.command_buffers;
        counters.compute_encoders += receipt.compute_encoders;
        counters.blit_encoders += receipt.blit_encoders;
        counters.batched_launches =
            counters.batched_launches.into_iter().chain(receipt.batched_launches).reduce(|a, b| a + b);
    }

    /// With a stage, it is a run that failed.
    pub(crate) fn record_failure(&self, stage: Option<FailedAt>, error: &Error) {
        let counters = &mut *self.0.counters.lock();
        counters.last_updated = Some(Timestamp::now());
        if stage.is_some() {
            counters.failures += 1;
            counters.last_run = counters.last_updated;
        }
        match (error.kind(), stage) {
            (ErrorKind::OutOfMemory, _) => counters.allocation_failures += 1,
            (ErrorKind::Timeout, _) => counters.timeouts += 1,
            (ErrorKind::Cancelled, _) => counters.cancellations += 1,
            (ErrorKind::Input | ErrorKind::Unsupported | ErrorKind::NoResult, _) | (_, None) => {}
            (_, Some(FailedAt::Running)) => counters.node_failures += 1,
            (_, Some(FailedAt::Before | FailedAt::Recording)) => counters.recording_failures += 1,
        }
        let message: String = error.headline().chars().take(MAX_ERROR_CHARACTERS).collect();
        let has_room = counters.errors.len() < MAX_ERROR_KINDS || counters.errors.contains_key(&message);
        *counters.errors.entry(if has_room { message } else { "other".to_owned() }).or_default() += 1;
    }

    pub(crate) fn name(&self) -> &str {
        &self.0.name
    }

    pub(crate) fn usage(&self) -> Arc<Usage> {
        Arc::clone(&self.0.usage)
    }

    pub(crate) fn identity(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

impl std::fmt::Debug for Monitor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.snapshot().fmt(f)
    }
}
