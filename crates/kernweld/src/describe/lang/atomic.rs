//! Relaxed atomic operations on an element of a buffer or of workgroup memory: `atomic::add(&mut bins[i], 1)`.
//!
//! Each gives the value that was there before. On the host they are plain operations, since a `&mut` is exclusive.

use std::mem::replace;

use kernweld_compiler::front::rust::syntax::Atomic::{Apply, CompareExchange, Exchange, Load, Store};
use kernweld_compiler::front::rust::syntax::Intrinsic;
use kernweld_compiler::ir::Binary;
use kernweld_macros::intrinsic;

use crate::{Int, Scalar};

/// A type that has atomics: `u32`, `i32`, `f32`, and on some devices `u64` and `i64`.
#[diagnostic::on_unimplemented(message = "`{Self}` has no atomics: use `u32`, `i32`, `f32`, `u64` or `i64`")]
pub trait Atomic: Scalar {}

impl Atomic for u32 {}
impl Atomic for i32 {}
impl Atomic for u64 {}
impl Atomic for i64 {}
impl Atomic for f32 {}

/// Reads it.
#[intrinsic(Intrinsic::Atomic(Load))]
pub fn load<T: Atomic>(cell: &T) -> T {
    *cell
}

/// Sets it.
#[intrinsic(Intrinsic::Atomic(Store))]
pub fn store<T: Atomic>(cell: &mut T, value: T) {
    *cell = value;
}

/// Sets it, and gives what it was.
#[intrinsic(Intrinsic::Atomic(Exchange))]
pub fn exchange<T: Atomic>(cell: &mut T, value: T) -> T {
    replace(cell, value)
}

/// Sets it if it is `expected`. It has succeeded if it gives `expected`, and it never fails spuriously.
#[intrinsic(Intrinsic::Atomic(CompareExchange))]
pub fn compare_exchange<T: Atomic + Int>(cell: &mut T, expected: T, value: T) -> T {
    if *cell == expected { replace(cell, value) } else { *cell }
}

macro_rules! updates {
    ($($(#[$doc:meta])* $name:ident: $bound:ident, $op:ident, $apply:expr;)*) => {$(
        $(#[$doc])*
        #[intrinsic(Intrinsic::Atomic(Apply(Binary::$op)))]
        pub fn $name<T: Atomic + $bound>(cell: &mut T, value: T) -> T {
            replace(cell, $apply(*cell, value))
        }
    )*};
}

updates! {
    /// Adds to it. Integers wrap, and the order in which floats are added is unspecified.
    add: Scalar, Add, T::plus;
    /// Subtracts from it.
    sub: Scalar, Sub, T::minus;
    /// Keeps the lesser.
    min: Int, Min, T::min;
    /// Keeps the greater.
    max: Int, Max, T::max;
    /// Keeps the bits that both have.
    and: Int, And, T::bitand;
    /// Keeps the bits that either has.
    or: Int, Or, T::bitor;
    /// Keeps the bits that just one has.
    xor: Int, Xor, T::bitxor;
}
