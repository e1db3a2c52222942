//! Passes that move less data, or untie launches that only share a buffer.

pub mod copies;
pub mod dead_stores;
pub mod versions;
