//! The bounds of kernels and helpers that are generic over their numbers.

use std::fmt::Debug;
use std::iter::{Product, Sum};
use std::ops::{
    Add, AddAssign, BitAnd, BitAndAssign, BitOr, BitOrAssign, BitXor, BitXorAssign, Div, DivAssign, Mul, MulAssign,
    Neg, Not, Rem, RemAssign, Shl, Shr, Sub, SubAssign,
};

use half::{bf16, f16};

use super::lookup::{Builtin, Divisible, Fractional, Integer, Numeric, Real, Signed};
use crate::{Data, Number, Value};

/// `as`, for generic code: `i.cast::<T>()`, or `0.5.cast()` for a literal. Every number has it. It is sealed.
pub trait Cast: Value + Into<Number> + Builtin + Numeric {
    /// `self as U`
    fn cast<U: Cast>(self) -> U {
        U::from_number(self.into())
    }

    #[doc(hidden)]
    fn from_number(number: Number) -> Self;
}

/// Nothing can import this, so its methods are seen only through a bound, and never clash with those of `Ord`.
pub trait Ordered: Sized {
    fn min(self, other: Self) -> Self;
    fn max(self, other: Self) -> Self;
    fn clamp(self, low: Self, high: Self) -> Self;
    /// As a kernel adds and subtracts.
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
}

/// A number that a buffer can hold. It has arithmetic, comparisons, [`Cast::cast`], and `min`, `max` and `clamp`.
///
/// It is sealed, and so are the traits that build on it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a number that a buffer can hold",
    note = "for a buffer of vectors or arrays, `buffer.cast::<f32>()` is its numbers, and `sum_axis` along 0 adds up each lane"
)]
pub trait Scalar:
    Data
    + Cast
    + Ordered
    + Debug
    + Default
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Rem<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
    + DivAssign
    + RemAssign
    + Sum
    + Product
    + for<'a> Sum<&'a Self>
    + for<'a> Product<&'a Self>
{
    /// 0.
    const ZERO: Self;
    /// 1.
    const ONE: Self;
    /// The least finite value.
    const MIN: Self;
    /// The greatest finite value.
    const MAX: Self;
}

/// An integer [`Scalar`]. It also has the bit operators, with shifts by a `u32`.
pub trait Int:
    Scalar
    + Eq
    + Not<Output = Self>
    + Shl<u32, Output = Self>
    + Shr<u32, Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + BitAndAssign
    + BitOrAssign
    + BitXorAssign
{
}

/// Gives types the compiler's methods.
macro_rules! groups {
    ($($group:ident: $($ty:ty),*;)*) => { $($(impl $group for $ty {})*)* };
}

groups! {
    Numeric: i8, u8, i16, u16, i32, u32, i64, u64, isize, usize, f16, bf16, f32, f64;
    Divisible: i8, u8, i16, u16, i32, u32, i64, u64, isize, usize, f16, bf16, f32, f64;
    Integer: i8, u8, i16, u16, i32, u32, i64, u64, isize, usize;
    Signed: i8, i16, i32, i64, isize, f16, bf16, f32, f64;
    Fractional: f16, bf16, f32, f64;
    Real: f16, bf16, f32, f64;
}

macro_rules! casts {
    ($($ty:ty),*) => {$(
        impl Cast for $ty {
            fn from_number(number: Number) -> Self {
                match number {
                    Number::Int(integer) => integer as $ty,
                    Number::Float(float) => float as $ty,
                }
            }
        }
    )*};
}
casts!(i8, u8, i16, u16, i32, u32, i64, u64, isize, usize, f32, f64);

impl Cast for f16 {
    fn from_number(number: Number) -> Self {
        f16::from_f32(f32::from_number(number))
    }
}

impl Cast for bf16 {
    fn from_number(number: Number) -> Self {
        bf16::from_f32(f32::from_number(number))
    }
}

/// `$own` has the type's own `min`, `max` and `clamp`.
macro_rules! scalar {
    ($ty:ty, $own:ident, $zero:expr, $one:expr, $plus:ident, $minus:ident) => {
        impl Ordered for $ty {
            fn min(self, other: Self) -> Self {
                $own::min(self, other)
            }
            fn max(self, other: Self) -> Self {
                $own::max(self, other)
            }
            fn clamp(self, low: Self, high: Self) -> Self {
                $own::clamp(self, low, high)
            }
            fn plus(self, other: Self) -> Self {
                self.$plus(other)
            }
            fn minus(self, other: Self) -> Self {
                self.$minus(other)
            }
        }

        impl Scalar for $ty {
            const ZERO: Self = $zero;
            const ONE: Self = $one;
            const MIN: Self = <$ty>::MIN;
            const MAX: Self = <$ty>::MAX;
        }
    };
}

macro_rules! integers {
    ($($ty:ty),*) => {$(
        scalar!($ty, Ord, 0, 1, wrapping_add, wrapping_sub);
        impl Int for $ty {}
    )*};
}
integers!(i8, u8, i16, u16, i32, u32, i64, u64);
scalar!(f16, f16, f16::ZERO, f16::ONE, add, sub);
scalar!(bf16, bf16, bf16::ZERO, bf16::ONE, add, sub);
scalar!(f32, f32, 0.0, 1.0, add, sub);
scalar!(f64, f64, 0.0, 1.0, add, sub);

macro_rules! floats {
    ($($name:ident($($input:ident),*))*; $($test:ident)*) => {
        /// `f32`, `f64`, `f16` or `bf16`. Its methods are those of `f32`.
        pub trait Float: Scalar + Neg<Output = Self> + Signed + Fractional + Divisible + Real {
            /// As [`f32::INFINITY`].
            const INFINITY: Self;
            /// As [`f32::NEG_INFINITY`].
            const NEG_INFINITY: Self;
            /// As [`f32::NAN`].
            const NAN: Self;
            /// As [`f32::EPSILON`].
            const EPSILON: Self;

            $(#[doc = concat!("As [`f32::", stringify!($name), "`].")] fn $name(self, $($input: Self),*) -> Self;)*
            $(#[doc = concat!("As [`f32::", stringify!($test), "`].")] fn $test(self) -> bool;)*
            /// As [`f32::powi`].
            fn powi(self, exponent: i32) -> Self;
        }

        floats!(@ f16 in f32: $($name($($input),*))*; $($test)*);
        floats!(@ bf16 in f32: $($name($($input),*))*; $($test)*);
        floats!(@ f32 in f32: $($name($($input),*))*; $($test)*);
        floats!(@ f64 in f64: $($name($($input),*))*; $($test)*);
    };
    (@ $ty:ident in $wide:ident: $($name:ident($($input:ident),*))*; $($test:ident)*) => {
        impl Float for $ty {
            const INFINITY: Self = $ty::INFINITY;
            const NEG_INFINITY: Self = $ty::NEG_INFINITY;
            const NAN: Self = $ty::NAN;
            const EPSILON: Self = $ty::EPSILON;

            $(fn $name(self, $($input: Self),*) -> Self {
                $wide::$name(self.into(), $($input.into()),*).cast()
            })*
            $(fn $test(self) -> bool {
                $ty::$test(self)
            })*
            fn powi(self, exponent: i32) -> Self {
                $wide::powi(self.into(), exponent).cast()
            }
        }
    };
}

floats! {
    abs() signum() copysign(sign) floor() ceil() round() round_ties_even() trunc() fract() recip() mul_add(a, b)
    div_euclid(divisor) rem_euclid(divisor) sqrt() cbrt() hypot(other) powf(exponent)
    exp() exp2() exp_m1() ln() ln_1p() log(base) log2() log10() sin() cos() tan() asin() acos() atan() atan2(other)
    sinh() cosh() tanh() asinh() acosh() atanh() to_degrees() to_radians();
    is_nan is_infinite is_finite is_sign_negative is_sign_positive
}
