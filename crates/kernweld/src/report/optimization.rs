//! What compiling one graph did.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use kernweld_compiler::compile::Compiled;
use kernweld_compiler::graph::{Graph, Node, NodeKind};
use serde::Serialize;

use super::{bytes_text, milliseconds, ratio};

/// What compiling one graph did. Node counts take a loop's body once, and the loop itself not at all.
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
    /// A line for each decision, refusals and their reasons included.
    pub optimization_steps: Vec<String>,
}

fn node_count(nodes: &[Node]) -> usize {
    let count = |node: &Node| match &node.kind {
        NodeKind::Loop(repeat) => node_count(&repeat.body),
        NodeKind::Barrier => 0,
        _ => 1,
    };
    nodes.iter().map(count).sum()
}

impl OptimizationReport {
    pub(crate) fn new(
        graph: &Graph,
        Compiled { plan, log }: &Compiled,
        start: Timestamp,
        duration: Duration,
    ) -> OptimizationReport {
        let original_memory_footprint: u64 = graph.buffers.items().iter().map(|buffer| buffer.bytes()).sum();
        let final_memory_footprint: u64 = plan.allocations.items().iter().map(|allocation| allocation.bytes).sum();
        OptimizationReport {
            graph_name: graph.name.clone(),
            start_time: start.to_string(),
            end_time: start.saturating_add(duration).unwrap_or(start).to_string(),
            optimization_duration_ms: milliseconds(duration),
            success: true,
            error_message: None,
            original_node_count: node_count(&graph.nodes),
            final_node_count: plan.launches().len(),
            original_memory_footprint,
            final_memory_footprint,
            memory_reduction: ratio(final_memory_footprint as f64, original_memory_footprint as f64)
                .map(|kept| 1.0 - kept),
            kernel_fusions_applied: log.fusions,
            memory_optimizations_applied: log.memory_optimizations,
            optimization_steps: log.decisions.clone(),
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
