//! **Internal to `kernweld`, with no promise of stability.** Any item may change in any release, so depend on `kernweld`.
//!
//! The compiler is a pure function from a [`graph::Graph`] and a [`target::Target`] to a [`plan::Plan`]. It knows nothing
//! of devices, files or threads.

#![forbid(unsafe_code)]
// Its docs are for those who work on it, with `--document-private-items`.
#![allow(rustdoc::private_intra_doc_links)]

pub mod compile;
pub mod diagnostic;
pub mod emit;
pub mod front;
pub mod graph;
pub mod inspect;
pub mod interpret;
pub mod ir;
pub mod plan;
pub mod probe;
pub mod target;

mod analysis;
mod arena;
mod flow;
mod passes;

pub use arena::{Arena, Id};
