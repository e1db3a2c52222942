//! One compiled graph over its runs.

use std::fmt;
use std::time::Duration;

use kernweld_compiler::plan::{Launch, OriginKind, Plan, Schedule};
use serde::Serialize;

use super::{milliseconds, ratio};

/// One compiled graph over its runs. Totals, means and extremes cover the successful ones.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct GraphStatistics {
    /// The graph's name.
    pub name: String,
    /// The plan's launches, with each loop's body taken once.
    pub node_count: usize,
    /// Those that run a kernel of the user's.
    pub kernel_node_count: usize,
    /// Those that only copy, fill or swap.
    pub memory_operation_node_count: usize,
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
    /// Those that failed.
    pub failed_executions: u64,
    /// From 0 to 100.
    pub success_rate: Option<f64>,
    /// The clock behind the device times: `device`, or `host` where the device has none.
    pub timer: Option<&'static str>,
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
    /// Wall time less device time.
    pub total_cpu_overhead_time_ms: f64,
    /// The same, of the mean run.
    pub average_cpu_overhead_time_ms: Option<f64>,
    /// Device time over wall time.
    pub efficiency_ratio: Option<f64>,
    /// By wall time.
    pub throughput_executions_per_sec: Option<f64>,
}

impl GraphStatistics {
    pub(crate) fn new(name: &str, plan: &Plan) -> GraphStatistics {
        let computes = |launch: &Launch| launch.origins.iter().any(|origin| origin.kind == OriginKind::Kernel);
        let schedule = Schedule::of(plan.one_pass().into_iter().map(|launch| &launch.touches[..]));
        let node_count = plan.one_pass().len();
        let kernels = plan.one_pass().into_iter().filter(|launch| computes(launch)).count();
        GraphStatistics {
            name: name.to_owned(),
            node_count,
            critical_path_length: schedule.critical_path,
            execution_levels: schedule.critical_path,
            parallelism_opportunities: schedule.width,
            parallelization_effectiveness: ratio(node_count as f64, schedule.critical_path as f64),
            kernel_node_count: kernels,
            memory_operation_node_count: node_count - kernels,
            ..GraphStatistics::default()
        }
    }

    pub(crate) fn record_success(&mut self, wall: Duration, device: Option<Duration>) {
        let time = milliseconds(device.unwrap_or(wall));
        self.successful_executions += 1;
        self.timer = Some(if device.is_some() { "device" } else { "host" });
        self.total_gpu_execution_time_ms += time;
        self.total_cpu_overhead_time_ms += (milliseconds(wall) - time).max(0.0);
        self.min_gpu_execution_time_ms = Some(self.min_gpu_execution_time_ms.map_or(time, |least| least.min(time)));
        self.max_gpu_execution_time_ms = Some(self.max_gpu_execution_time_ms.map_or(time, |most| most.max(time)));
        self.last_execution_time_ms = Some(time);
        self.derive();
    }

    pub(crate) fn record_failure(&mut self) {
        self.failed_executions += 1;
        self.derive();
    }

    fn derive(&mut self) {
        let (runs, wall) =
            (self.successful_executions as f64, self.total_gpu_execution_time_ms + self.total_cpu_overhead_time_ms);
        self.total_executions = self.successful_executions + self.failed_executions;
        self.success_rate = ratio(100.0 * runs, self.total_executions as f64);
        self.average_gpu_execution_time_ms = ratio(self.total_gpu_execution_time_ms, runs);
        self.average_cpu_overhead_time_ms = ratio(self.total_cpu_overhead_time_ms, runs);
        self.efficiency_ratio = ratio(self.total_gpu_execution_time_ms, wall);
        self.throughput_executions_per_sec = ratio(1e3 * runs, wall);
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
            write!(f, "\ntime      {mean:.3} ms a run (fastest {least:.3} ms), and {overhead:.3} ms on the host")?;
        }
        Ok(())
    }
}
