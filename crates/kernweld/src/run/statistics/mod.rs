//! What runs have done. Every figure is counted or measured, unless its doc says that it comes from a model.

mod aggregate;
mod graph;
mod loops;
mod monitor;

pub use aggregate::{AggregateStatistics, GraphReport, RegistryReport};
pub use graph::{GraphStatistics, Timer};
pub use loops::LoopReport;
pub(crate) use monitor::FailedAt;
pub use monitor::Monitor;
