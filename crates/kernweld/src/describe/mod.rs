//! Describing a graph: the kernel language, the builder, graph files and the library's operations.
//!
//! | module | holds |
//! | --- | --- |
//! | `graph` | [`Graph`](crate::Graph), and what can be asked of one |
//! | `builder` | the methods of `Graph` that add to it, and the handles that they give |
//! | `graph_file` | the loading of graph files, and calls of them |
//! | `trace` | the reading of graphs that another language has recorded |
//! | `resolve` | what those share: names, values, WGSL kernels and the binding of their arguments |
//! | `resizable` | making a graph again at other sizes |
//! | `ops` | the library's operations: their methods of `Graph`, and their expansion into launches |
//! | `lang` | the types, traits and functions that Rust kernels use |
//! | `expansion` | what the macros expand to |
//! | `fields` | the members of the structs in a buffer |
//! | `ranges` | ranges of items, as ranges of bytes |
//! | `image_range` | which of a buffer's values are black and white |
//!
//! The `impl Graph` blocks are spread over `graph`, `builder`, `graph_file`, `resolve`, `resizable` and `ops`, each
//! beside its topic.

pub(crate) mod builder;
pub mod expansion;
pub(crate) mod fields;
pub(crate) mod graph;
pub(crate) mod graph_file;
pub(crate) mod image_range;
pub(crate) mod lang;
pub(crate) mod ops;
pub(crate) mod ranges;
pub(crate) mod resizable;
pub(crate) mod resolve;
pub(crate) mod trace;
