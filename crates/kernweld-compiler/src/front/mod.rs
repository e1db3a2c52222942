//! The front ends, which turn a user's kernel into IR. They share `common`, so the same kernel gives the same IR in any
//! language.

mod common;
pub mod rust;
pub mod script;
pub mod wgsl;
