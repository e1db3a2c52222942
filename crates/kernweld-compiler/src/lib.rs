//! kernweld's compiler: a pure function from a [`graph::Graph`] and a [`target::Target`] to a [`plan::Plan`].
//!
//! It knows nothing of devices, files or threads. It is not a stable API: depend on `kernweld`.

#![forbid(unsafe_code)]

pub mod compile;
pub mod diagnostic;
pub mod emit;
pub mod graph;
pub mod inspect;
pub mod interpret;
pub mod ir;
pub mod plan;
pub mod probe;
pub mod rust;
pub mod target;
pub mod wgsl;

mod analysis;
mod arena;
mod flow;
mod front;
mod passes;

pub use arena::{Arena, Id};
