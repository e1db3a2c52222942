//! Compiling a graph to a plan for one kind of device, which need not be present.

pub(crate) mod isa;
mod pass;
mod plan;
mod report;
mod target;

pub use pass::Pass;
pub use plan::{CompileOptions, Language, Plan};
pub use report::{GraphAnalysis, OptimizationReport};
pub use target::{Availability, Backend, DeviceInfo};
pub(crate) use target::{Hardware, LAUNCHES_PER_BATCH, Missing, setting};
