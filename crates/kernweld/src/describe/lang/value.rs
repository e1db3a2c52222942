//! The types that kernels work on.

use half::{bf16, f16};
use kernweld_compiler::front::rust::Scalar;
use kernweld_compiler::front::rust::syntax::Type;

use super::expansion::{Builtin, List, Receiver};
use crate::Number;

/// A type that a kernel can hold: a number, a `bool`, a vector, an array or tuple of values, or a struct or an enum
/// that derives it. It cannot be implemented by hand.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot hold a `{Self}`",
    note = "it holds numbers, `bool`s, vectors, arrays and tuples; for a type of your own, derive `Value` or `Data`"
)]
pub trait Value: Copy + 'static + Receiver<Base = Self> {
    #[doc(hidden)]
    fn describe() -> Type;

    /// Appends its scalars, in the order declared.
    #[doc(hidden)]
    fn flatten(self, scalars: &mut Vec<Number>);
}

macro_rules! scalars {
    ($($ty:ty: $scalar:ident),*) => {$(
        impl Value for $ty {
            fn describe() -> Type {
                Type::Scalar(Scalar::$scalar)
            }

            fn flatten(self, scalars: &mut Vec<Number>) {
                scalars.push(self.into());
            }
        }

        impl Receiver for $ty {
            type Base = Self;
        }

        impl Builtin for $ty {}
    )*};
}

scalars!(i8: I8, u8: U8, i16: I16, u16: U16, i32: I32, u32: U32, i64: I64, u64: U64, isize: I32, usize: U32);
scalars!(bool: Bool, f16: F16, bf16: BF16, f32: F32, f64: F64);

impl<T: Value, const N: usize> Value for [T; N] {
    fn describe() -> Type {
        Type::Array(Box::new(T::describe()), Some(N))
    }

    fn flatten(self, scalars: &mut Vec<Number>) {
        self.into_iter().for_each(|item| item.flatten(scalars));
    }
}

impl<T, const N: usize> Receiver for [T; N] {
    type Base = Self;
}

impl<T> Receiver for [T] {
    type Base = Self;
}

impl<T, const N: usize> Builtin for [T; N] {}
impl<T> Builtin for [T] {}
impl<T, const N: usize> List for [T; N] {}
impl<T> List for [T] {}

macro_rules! tuples {
    ($(($($part:ident $index:tt),*))*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($part: Value),*> Value for ($($part,)*) {
            fn describe() -> Type {
                Type::Struct(vec![$((stringify!($index), $part::describe())),*])
            }

            fn flatten(self, _scalars: &mut Vec<Number>) {
                $(self.$index.flatten(_scalars);)*
            }
        }

        impl<$($part),*> Receiver for ($($part,)*) {
            type Base = Self;
        }
    )*};
}

tuples!(() (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4) (A 0, B 1, C 2, D 3, E 4, F 5));
