//! A compute-graph runtime: it fuses small kernels and runs them on CUDA, Metal, Vulkan, DX12 or CPU SIMD.

#![warn(missing_docs)]

mod backend;
mod error;
mod graph;
mod stack;

pub use error::{Error, ErrorKind, Result};
pub use graph::Graph;
pub use kernweld_compiler::graph::{Element, Number, Role};
pub use kernweld_compiler::target::Limits;
