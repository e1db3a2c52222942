//! What the WGSL and Rust front ends share: typed values taken apart into scalars, and the places that hold them.
//! The same source in either language therefore gives the same IR.

pub mod bits;
pub mod code;
pub mod collective;
pub mod convert;
pub mod edge;
pub mod geometry;
pub mod item;
pub mod place;
pub mod scalar;
pub mod scalar_value;
mod table;
pub mod texture;
pub mod types;
