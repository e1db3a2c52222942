//! One compiled graph over its runs.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::Serialize;

use crate::units::{bytes_text, duration};

/// The clock behind a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Timer {
    /// A GPU's own.
    Device,
    /// The host's, which the CPU device uses too.
    Host,
}

impl fmt::Display for Timer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// One compiled graph over its runs. Totals, means and extremes cover the successful ones. Instants are in RFC 3339.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct GraphStatistics {
    /// The graph's name.
    pub name: String,
    /// When it was compiled.
    pub created_at: String,
    /// When anything was last recorded or reset.
    pub last_updated: String,
    /// When its last run ended.
    pub last_executed_at: Option<String>,
    /// When its last successful run ended.
    pub last_successful_execution_at: Option<String>,

    /// The plan's launches, with each loop's body taken once.
    pub node_count: usize,
    /// Those that run a kernel of the user's.
    pub kernel_node_count: usize,
    /// Those that only copy, fill or swap.
    pub memory_operation_node_count: usize,
    /// The graph's `barrier` nodes. They only bind the optimizer, and are not among the launches.
    pub barrier_node_count: usize,
    /// The launches on the longest chain of dependencies.
    pub critical_path_length: usize,
    /// The levels that the launches fall into when each runs as soon as it may.
    pub execution_levels: usize,
    /// The launches on the widest level.
    pub parallelism_opportunities: usize,
    /// Launches over the critical path.
    pub parallelization_effectiveness: Option<f64>,

    /// All runs.
    pub total_executions: u64,
    /// Those that succeeded.
    pub successful_executions: u64,
    /// Those that failed, were refused or were cancelled.
    pub failed_executions: u64,
    /// From 0 to 100.
    pub success_rate: Option<f64>,

    /// The clock behind the device times. It is the host's if any run had no other.
    pub timer: Option<Timer>,
    /// Device time.
    pub total_gpu_execution_time_ms: f64,
    /// Device time of the mean run.
    pub average_gpu_execution_time_ms: Option<f64>,
    /// Device time of the fastest run.
    pub min_gpu_execution_time_ms: Option<f64>,
    /// Device time of the slowest run.
    pub max_gpu_execution_time_ms: Option<f64>,
    /// Device time of the latest run.
    pub last_execution_time_ms: Option<f64>,
    /// Wall time less device time. A queued run's wall time starts when the run before it ends.
    pub total_cpu_overhead_time_ms: f64,
    /// The same, of the mean run.
    pub average_cpu_overhead_time_ms: Option<f64>,
    /// Device time over wall time.
    pub efficiency_ratio: Option<f64>,
    /// By wall time.
    pub throughput_executions_per_sec: Option<f64>,
    /// Launches, each iteration of a loop counted, for each second of device time.
    pub average_performance_ops_per_sec: Option<f64>,

    /// The distinct bytes that each launch reads, plus those that it writes, over the iterations that ran. They are worked
    /// out from the kernels' code, and are an upper bound where indices or branches follow data.
    pub total_memory_transferred: u64,
    /// The same, of the mean run.
    pub average_memory_transferred: Option<f64>,
    /// Those bytes over device time.
    pub average_memory_bandwidth_gbps: Option<f64>,
    /// The same, of the best run.
    pub peak_memory_bandwidth_gbps: Option<f64>,
    /// The bytes that the plan allocates for one program.
    pub estimated_memory_footprint: u64,
    /// The most bytes that its programs have held of the pool at once, rounding included.
    pub peak_memory_usage: u64,
    /// The blocks that they have taken from the pool.
    pub total_memory_allocations: u64,

    /// wgpu's command buffers. A run on CUDA or the CPU is one.
    pub total_command_buffers: u64,
    /// The same, of the mean run.
    pub average_command_buffers_per_execution: Option<f64>,
    /// wgpu's compute passes. Other back ends use none.
    pub total_compute_encoders: u64,
    /// Stretches of copies between wgpu's passes: params going in, and flags and times coming out.
    pub total_blit_encoders: u64,
    /// Launches in a command buffer over the most that it may hold, from 0 to 100. Only wgpu has such a limit.
    pub average_command_buffer_utilization: Option<f64>,
    /// `efficiency_ratio` times the larger of the shares of peak bandwidth and peak arithmetic, from 0 to 100. It is
    /// `None` until the graph has been [profiled](crate::Program::profile).
    pub resource_utilization_score: Option<f64>,

    /// How often the graph was optimized: once, unless that was switched off, and each time that the user recorded.
    pub optimization_passes: u64,
    /// Launches saved by merging.
    pub kernel_fusions_applied: u64,
    /// Copies and fills merged or removed, and temporaries removed or sharing storage.
    pub memory_coalescings_applied: u64,
    /// Submissions saved against one for each node.
    pub command_buffer_batchings_applied: u64,
    /// The unoptimized plan's time over this one's. It is `None` until the graph has been profiled.
    pub optimization_speedup: Option<f64>,
    /// The bytes declared over the bytes allocated.
    pub memory_reduction_factor: Option<f64>,

    /// Runs that failed on the device, other than by a timeout or a cancellation.
    pub node_execution_failures: u64,
    /// Calls that ran out of memory.
    pub memory_allocation_failures: u64,
    /// Runs that the device would not take.
    pub command_buffer_creation_failures: u64,
    /// Runs that timed out.
    pub timeout_occurrences: u64,
    /// Runs that were cancelled.
    pub cancellations: u64,
    /// How often each message was seen. Past 32 kinds, new ones count as `other`.
    pub error_frequency: BTreeMap<String, u64>,
    /// The one that was seen most.
    pub most_common_error: Option<String>,
}

impl GraphStatistics {
    /// [`total_gpu_execution_time_ms`](Self::total_gpu_execution_time_ms), as a `Duration`.
    pub fn total_gpu_execution_time(&self) -> Duration {
        duration(self.total_gpu_execution_time_ms)
    }

    /// [`average_gpu_execution_time_ms`](Self::average_gpu_execution_time_ms), as a `Duration`.
    pub fn average_gpu_execution_time(&self) -> Option<Duration> {
        self.average_gpu_execution_time_ms.map(duration)
    }

    /// [`last_execution_time_ms`](Self::last_execution_time_ms), as a `Duration`.
    pub fn last_execution_time(&self) -> Option<Duration> {
        self.last_execution_time_ms.map(duration)
    }
}

impl fmt::Display for GraphStatistics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "runs      {}", self.total_executions)?;
        if self.failed_executions > 0 {
            write!(f, ", of which {} failed", self.failed_executions)?;
        }
        if let (Some(mean), Some(least), Some(overhead)) =
            (self.average_gpu_execution_time_ms, self.min_gpu_execution_time_ms, self.average_cpu_overhead_time_ms)
        {
            write!(f, "\ntime      {mean:.3} ms a run (fastest {least:.3} ms)")?;
            if self.timer == Some(Timer::Device) {
                write!(f, ", and {overhead:.3} ms on the host")?;
            }
        }
        if let (Some(bytes), Some(rate)) = (self.average_memory_transferred, self.average_memory_bandwidth_gbps) {
            write!(f, "\ntraffic   {} a run, at {rate:.1} GB/s", bytes_text(bytes as u64))?;
        }
        self.error_frequency.iter().try_for_each(|(error, count)| write!(f, "\nerror     {count} x {error}"))
    }
}
