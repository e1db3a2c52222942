//! All the graphs of a registry.

use std::fmt;

use serde::Serialize;

use crate::units::ratio;
use crate::{CompiledGraph, GraphStatistics, OptimizationReport};

/// Each graph of a [`Registry`](crate::Registry), and their totals.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RegistryReport {
    /// In the order of their names.
    pub graphs: Vec<GraphReport>,
    /// The totals. A compiled graph that is there under several names counts once.
    pub aggregate: AggregateStatistics,
}

/// One graph of a [`RegistryReport`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct GraphReport {
    /// Its name in the registry.
    pub name: String,
    /// What compiling it did.
    pub optimization: OptimizationReport,
    /// Its runs so far.
    pub statistics: GraphStatistics,
}

/// Totals over several graphs. Collect it from their [`GraphStatistics`].
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct AggregateStatistics {
    /// In RFC 3339.
    pub generated_at: String,
    /// The graphs.
    pub total_graphs: usize,
    /// Those that have been run.
    pub graphs_with_executions: usize,
    /// The nodes of their plans.
    pub total_nodes: usize,
    /// All runs.
    pub total_executions: u64,
    /// Those that succeeded.
    pub total_successful_executions: u64,
    /// Those that failed.
    pub total_failed_executions: u64,
    /// From 0 to 100.
    pub overall_success_rate: Option<f64>,
    /// Device time.
    pub total_gpu_time_ms: f64,
    /// Device time of the mean successful run.
    pub average_execution_time_ms: Option<f64>,
    /// As [`GraphStatistics::total_memory_transferred`].
    pub total_memory_transferred: u64,
    /// As [`GraphStatistics::optimization_passes`].
    pub total_optimization_passes: u64,
}

impl GraphReport {
    pub(crate) fn new(name: &str, graph: &CompiledGraph) -> GraphReport {
        GraphReport { name: name.into(), optimization: graph.plan().report().clone(), statistics: graph.statistics() }
    }
}

impl RegistryReport {
    pub(crate) fn new(graphs: Vec<GraphReport>, counted: impl Iterator<Item = usize>) -> RegistryReport {
        RegistryReport { aggregate: counted.map(|index| &graphs[index].statistics).collect(), graphs }
    }
}

impl<'a> FromIterator<&'a GraphStatistics> for AggregateStatistics {
    fn from_iter<Graphs: IntoIterator<Item = &'a GraphStatistics>>(graphs: Graphs) -> AggregateStatistics {
        let mut all = AggregateStatistics { generated_at: jiff::Timestamp::now().to_string(), ..Default::default() };
        for graph in graphs {
            all.total_graphs += 1;
            all.graphs_with_executions += usize::from(graph.total_executions > 0);
            all.total_nodes += graph.node_count;
            all.total_executions += graph.total_executions;
            all.total_successful_executions += graph.successful_executions;
            all.total_failed_executions += graph.failed_executions;
            all.total_gpu_time_ms += graph.total_gpu_execution_time_ms;
            all.total_memory_transferred = all.total_memory_transferred.saturating_add(graph.total_memory_transferred);
            all.total_optimization_passes += graph.optimization_passes;
        }
        let successes = all.total_successful_executions as f64;
        all.overall_success_rate = ratio(100.0 * successes, all.total_executions as f64);
        all.average_execution_time_ms = ratio(all.total_gpu_time_ms, successes);
        all
    }
}

impl fmt::Display for AggregateStatistics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "in all    {} graphs, {} runs", self.total_graphs, self.total_executions)?;
        if self.total_failed_executions > 0 {
            write!(f, ", of which {} failed", self.total_failed_executions)?;
        }
        write!(f, "; {:.3} ms on the device", self.total_gpu_time_ms)
    }
}

impl fmt::Display for RegistryReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for GraphReport { name, optimization, statistics } in &self.graphs {
            writeln!(f, "graph     {name}\n{optimization}\n{statistics}\n")?;
        }
        self.aggregate.fmt(f)
    }
}
