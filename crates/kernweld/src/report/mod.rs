//! The reports. Every figure is counted or measured, unless its doc says that it comes from a model.

mod aggregate;
mod monitor;
mod optimization;
mod pool;
mod statistics;

use std::time::Duration;

use kernweld_compiler::graph::{Node, NodeKind};

pub use aggregate::{AggregateStatistics, GraphReport, RegistryReport};
pub use monitor::Monitor;
pub(crate) use monitor::Stage;
pub use optimization::{GraphAnalysis, OptimizationReport};
pub(crate) use pool::PoolCounters;
pub use pool::{BucketStatistics, CacheStatistics, PoolStatistics};
pub use statistics::GraphStatistics;

fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

/// `part / whole`, or `None` where that is not a number.
fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}

/// A size in the unit that suits it, in powers of 1000.
fn bytes_text(bytes: u64) -> String {
    match bytes.checked_ilog10().unwrap_or(0) / 3 {
        0 => format!("{bytes} B"),
        power => {
            let power = power.min(4) as usize;
            format!("{:.1} {}", bytes as f64 / 1000_f64.powi(power as i32), ["kB", "MB", "GB", "TB"][power - 1])
        }
    }
}

/// Sums something over the top level and each loop's body.
fn over_blocks(nodes: &[Node], count: &impl Fn(&[Node]) -> usize) -> usize {
    let inner =
        |node: &Node| if let NodeKind::Loop(repeat) = &node.kind { over_blocks(&repeat.body, count) } else { 0 };
    count(nodes) + nodes.iter().map(inner).sum::<usize>()
}
