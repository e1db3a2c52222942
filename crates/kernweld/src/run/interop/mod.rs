//! Sharing a device and its memory with other libraries. Each module comes with the cargo feature of its name.
//!
//! Only here does a type of a GPU library appear. `wgpu` takes those of wgpu 31, and a move to another major version of
//! wgpu is a breaking release of kernweld. `cuda` gives plain addresses, which suit any version of any CUDA library.

#[cfg(feature = "cuda")]
pub mod cuda;
#[cfg(feature = "wgpu")]
pub mod wgpu;
