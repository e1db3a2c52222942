#![forbid(unsafe_code)]
#![deny(missing_docs, missing_debug_implementations, unused_qualifications, unused_results)]
//! A crate of helpers.

/// It has a module of its own name.
pub mod noise {
    use kernweld::prelude::*;

    const SEED: u32 = 0x9E37_79B9;

    #[helper]
    fn mix(x: u32) -> u32 { (x ^ SEED).wrapping_mul(0x85EB_CA6B) }

    /// It uses what is private.
    #[helper]
    pub fn noise<T: Float>(i: u32) -> T { (mix(i) >> 8).cast() }

    /// It is not a helper.
    pub fn seed() -> u32 { SEED }
}

/// A struct with methods.
#[derive(Clone, Copy, Debug, kernweld::Data)]
#[repr(C)]
pub struct Span(pub f32, pub f32);

#[kernweld::helper]
impl Span {
    /// How long it is.
    pub fn length(self) -> f32 { self.1 - self.0 }
}

/// A trait for generic kernels.
#[kernweld::helper]
pub trait Size {
    /// How large it is.
    fn size(self) -> f32;

    /// It has a default.
    fn doubled(self) -> f32 { 2.0 * self.size() }
}

#[kernweld::helper]
impl Size for f32 {
    fn size(self) -> f32 { self.abs() }
}
