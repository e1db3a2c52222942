//! A compute-graph runtime: it fuses small kernels and runs them on CUDA, Metal, Vulkan, DX12 or CPU SIMD.

#![warn(missing_docs)]

mod backend;
mod builder;
mod cache;
mod compiled;
mod device;
mod error;
mod graph;
mod graph_file;
pub mod interop;
mod memory;
mod plan;
pub mod prelude;
mod program;
mod registry;
mod report;
mod resolve;
mod run;
mod stack;

pub use builder::{
    BufferKey, BufferRef, Count, Counter, Grid, Integer, Launch, NodeRef, Param, ParamKey, Shape, Wgsl, WgslLaunch,
    WgslValue,
};
pub use compiled::CompiledGraph;
pub use device::{Availability, Backend, Device, DeviceInfo, DeviceOptions};
pub use error::{Error, ErrorKind, Result};
pub use graph::{BoundByName, BufferInfo, Graph, NameKind};
pub use graph_file::GraphFile;
pub use kernweld_compiler::compile::Pass;
pub use kernweld_compiler::graph::{Element, Number, Role};
pub use kernweld_compiler::target::Limits;
pub use memory::{Buffer, Data, Pool};
pub use plan::{Language, Options, Plan};
pub use program::{Program, Slices};
pub use registry::{Registry, SharedProgram};
pub use report::{
    AggregateStatistics, BucketStatistics, CacheStatistics, GraphAnalysis, GraphReport, GraphStatistics, Monitor,
    OptimizationReport, PoolStatistics, RegistryReport,
};
pub use run::Run;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust-graphs.md")]
struct RustGraphsPage;
