//! Sharing a device and its memory with other libraries.

pub mod cuda;
pub mod wgpu;
