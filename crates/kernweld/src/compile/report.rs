//! What compiling one graph did.

use std::collections::HashSet;
use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use kernweld_compiler::compile::Compiled;
use kernweld_compiler::graph::{Graph, Node, NodeKind, Role, walk};
use kernweld_compiler::plan::{OriginKind, Plan};
use kernweld_compiler::target::{Limits, Machine, Target};
use serde::Serialize;

use super::LAUNCHES_PER_BATCH;
use crate::units::{bytes_text, milliseconds, ratio};

/// What compiling one graph did. Node counts take one iteration of a loop's body, and the loop itself not at all.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct OptimizationReport {
    /// The graph's name.
    pub graph_name: String,
    /// When optimizing began, in RFC 3339.
    pub start_time: String,
    /// When it ended, in RFC 3339.
    pub end_time: String,
    /// By a monotonic clock, without the device's own compiler.
    pub optimization_duration_ms: f64,
    /// False if a pass failed its own verification, and the graph runs without it.
    pub success: bool,
    /// What went wrong then.
    pub error_message: Option<String>,
    /// Launches, copies and fills, as written.
    pub original_node_count: usize,
    /// Launches, copies and fills as the device gets them, zeroing included.
    pub final_node_count: usize,
    /// Bytes in every buffer as declared.
    pub original_memory_footprint: u64,
    /// Bytes that the plan allocates.
    pub final_memory_footprint: u64,
    /// 1 - final / original.
    pub memory_reduction: Option<f64>,
    /// Launches saved by merging.
    pub kernel_fusions_applied: usize,
    /// Copies and fills merged or removed, and temporaries removed or sharing storage.
    pub memory_optimizations_applied: usize,
    /// Submissions saved against one for each node.
    pub command_buffer_optimizations_applied: usize,
    /// Fusions that were split to keep within Apple's limits, and on a GPU with unified memory, the buffers that the
    /// host reaches with no staging copy.
    pub apple_silicon_optimizations_applied: usize,
    /// The cost model's time before over its time after.
    pub estimated_performance_improvement: Option<f64>,
    /// A line for each decision, refusals and their reasons included.
    pub optimization_steps: Vec<String>,
    /// Of the graph as written.
    pub analysis_results: GraphAnalysis,
}

/// A graph as it was written.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct GraphAnalysis {
    /// Launches, copies and fills.
    pub node_count: usize,
    /// Bytes in every buffer as declared.
    pub estimated_memory_footprint: u64,
    /// The nodes on the longest chain of dependencies.
    pub critical_path_length: usize,
    /// The most nodes that could run at once, each as soon as it may.
    pub parallelism_opportunities: usize,
    /// The nodes that depend on another, and so might merge with it.
    pub fusion_opportunities: usize,
    /// The copies, fills and swaps that directly follow another.
    pub memory_coalescing_opportunities: usize,
    /// The nodes that could share a submission with the one before.
    pub command_buffer_batching_opportunities: usize,
    /// What a run takes by the cost model, which is good for ranking plans and not for predicting a device.
    pub estimated_execution_time_ms: f64,
}

/// A node that runs in several launches, as in a loop that is written out, counts where it is first seen.
fn launches_saved(plan: &Plan) -> usize {
    let mut seen = HashSet::new();
    let new_nodes = plan.launches().into_iter().map(|launch| {
        let nodes =
            launch.origins.iter().filter(|origin| matches!(origin.kind, OriginKind::Kernel | OriginKind::Transfer));
        nodes.filter(|origin| seen.insert((origin.span, &origin.name))).count()
    });
    new_nodes.map(|count| count.saturating_sub(1)).sum()
}

impl OptimizationReport {
    /// [`optimization_duration_ms`](Self::optimization_duration_ms), as a `Duration`.
    pub fn optimization_duration(&self) -> Duration {
        crate::units::duration(self.optimization_duration_ms)
    }

    pub(crate) fn new(
        graph: &Graph,
        target: &Target,
        maps_buffers: bool,
        Compiled { plan, log }: &Compiled,
        start: Timestamp,
        duration: Duration,
    ) -> OptimizationReport {
        let is_transfer =
            |node: &Node| matches!(node.kind, NodeKind::Copy { .. } | NodeKind::Fill { .. } | NodeKind::Swap(..));
        let nodes =
            walk(&graph.nodes).filter(|node| is_transfer(node) || matches!(node.kind, NodeKind::Launch(_))).count();
        let blocks = walk(&graph.nodes).flat_map(|node| node.kind.blocks()).chain([&graph.nodes]);
        let adjacent_transfers =
            blocks.flat_map(|block| block.windows(2)).filter(|pair| pair.iter().all(is_transfer)).count();
        let original_memory_footprint: u64 = graph.buffers.items().iter().map(|buffer| buffer.bytes()).sum();
        let final_memory_footprint: u64 = plan.allocations.items().iter().map(|allocation| allocation.bytes).sum();
        let final_node_count = plan.one_iteration().len();
        let submissions =
            if target.machine == Machine::Wgpu { final_node_count.div_ceil(LAUNCHES_PER_BATCH) } else { 1 };
        let splits = if target.limits.within(Limits::APPLE) == target.limits { log.splits } else { 0 };
        let unstaged = graph.buffers.items().iter().filter(|buffer| maps_buffers && buffer.role != Role::Temp).count();
        OptimizationReport {
            graph_name: graph.name.clone(),
            start_time: start.to_string(),
            end_time: start.saturating_add(duration).unwrap_or(start).to_string(),
            optimization_duration_ms: milliseconds(duration),
            success: log.failures.is_empty(),
            error_message: Some(log.failures.join("\n")).filter(|message| !message.is_empty()),
            original_node_count: nodes,
            final_node_count,
            original_memory_footprint,
            final_memory_footprint,
            memory_reduction: ratio(final_memory_footprint as f64, original_memory_footprint as f64)
                .map(|kept| 1.0 - kept),
            kernel_fusions_applied: launches_saved(plan),
            memory_optimizations_applied: log.memory_optimizations,
            command_buffer_optimizations_applied: nodes.saturating_sub(submissions),
            apple_silicon_optimizations_applied: splits + unstaged,
            estimated_performance_improvement: ratio(log.seconds[0], log.seconds[1]),
            optimization_steps: log.decisions.clone(),
            analysis_results: GraphAnalysis {
                node_count: nodes,
                estimated_memory_footprint: original_memory_footprint,
                critical_path_length: log.schedule.critical_path,
                parallelism_opportunities: log.schedule.width,
                fusion_opportunities: log.schedule.dependent_nodes,
                memory_coalescing_opportunities: adjacent_transfers,
                command_buffer_batching_opportunities: nodes.saturating_sub(1),
                estimated_execution_time_ms: log.seconds[0] * 1e3,
            },
        }
    }
}

/// The totals. `{:#}` adds each decision.
impl fmt::Display for OptimizationReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [before, after] = [self.original_memory_footprint, self.final_memory_footprint].map(bytes_text);
        writeln!(f, "launches  {} -> {}", self.original_node_count, self.final_node_count)?;
        write!(f, "memory    {before} -> {after}")?;
        if f.alternate() {
            self.optimization_steps.iter().try_for_each(|step| write!(f, "\n- {step}"))?;
        }
        Ok(())
    }
}
