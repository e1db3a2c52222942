//! Matrices, quaternions, random numbers and more functions, for kernels and the host alike.
//!
//! They are helpers, written in the kernel language. The prelude leaves them out, since many programs have a `lerp` or a
//! `Mat4` of their own.

mod error_function;
#[cfg(feature = "glam")]
mod glam;
mod matrix;
mod quaternion;
pub(crate) mod random;

use std::ops::{Add, Mul, Sub};

pub use error_function::erf;
pub use matrix::{Mat2, Mat3, Mat4};
pub use quaternion::Quat;
pub use random::Rng;

use crate::helper;

/// `a + (b - a) * t`, of numbers, vectors, matrices, or any type with those operators.
#[helper]
#[track_caller]
pub fn lerp<V, T>(a: V, b: V, t: T) -> V
where
    V: Copy + Add<Output = V> + Sub<Output = V> + Mul<T, Output = V>,
{
    a + (b - a) * t
}

/// Lets buffers hold a struct that is `repr(C)` and made of `T`s alone.
macro_rules! data {
    ($name:ident: $bound:ident) => {
        // SAFETY: it is `repr(C)` and all its scalars have one type, so it has no padding.
        unsafe impl<T: $bound> bytemuck::Zeroable for $name<T> {}
        // SAFETY: as above.
        unsafe impl<T: $bound> bytemuck::Pod for $name<T> {}

        impl<T: $bound> crate::Data for $name<T> {
            const ELEMENT: crate::Element = T::ELEMENT;

            fn declared() -> Option<kernweld_compiler::front::rust::syntax::Type> {
                Some(<Self as crate::Value>::describe())
            }
        }
    };
}
use data;

/// `a op= b` as `a = a op b`.
macro_rules! assignments {
    ($name:ident: $bound:ident; $($trait:ident $method:ident $right:ident $op:tt),*) => {$(
        #[kernweld_macros::library]
        impl<T: $bound> $trait<$right> for $name<T> {
            fn $method(&mut self, other: $right) {
                *self = *self $op other;
            }
        }
    )*};
}
use assignments;

/// `2.0 * a` as `a * 2.0`.
macro_rules! scaled_from_the_left {
    ($name:ident: $($scalar:ident)*) => {$(
        #[kernweld_macros::library]
        impl Mul<$name<$scalar>> for $scalar {
            type Output = $name<$scalar>;
            fn mul(self, other: $name<$scalar>) -> $name<$scalar> {
                other * self
            }
        }
    )*};
}
use scaled_from_the_left;
