//! Describing a graph: the kernel language, the builder, graph files and the library's operations.

pub(crate) mod builder;
pub mod expansion;
pub(crate) mod fields;
pub(crate) mod graph;
pub(crate) mod graph_file;
pub(crate) mod image_range;
pub(crate) mod lang;
pub(crate) mod ops;
pub(crate) mod ranges;
pub(crate) mod resolve;
