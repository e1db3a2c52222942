//! Passes that move less data, or remove the false dependencies that come from reusing a buffer.

pub mod capacity;
pub mod copies;
pub mod dead_stores;
pub mod live_lengths;
pub mod padding;
pub mod versions;
