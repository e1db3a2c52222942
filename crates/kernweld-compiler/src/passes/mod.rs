//! The passes, in the order that a graph goes through them. [`crate::compile`] calls them.

pub mod legalize;
pub mod lower;
pub mod optimize;

mod simplify;
