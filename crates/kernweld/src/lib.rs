//! A compute-graph runtime: it fuses small kernels and runs them on CUDA, Metal, Vulkan, DX12 or CPU SIMD.

#![warn(missing_docs)]

mod backend;
mod device;
mod error;
mod graph;
mod graph_file;
mod plan;
mod program;
mod report;
mod stack;

pub use device::{Availability, Backend, Device, DeviceInfo};
pub use error::{Error, ErrorKind, Result};
pub use graph::{BoundByName, BufferInfo, Graph, NameKind};
pub use graph_file::GraphFile;
pub use kernweld_compiler::compile::Pass;
pub use kernweld_compiler::graph::{Element, Number, Role};
pub use kernweld_compiler::target::Limits;
pub use plan::{Language, Options, Plan};
pub use program::Program;
pub use report::{GraphAnalysis, GraphStatistics, OptimizationReport};
