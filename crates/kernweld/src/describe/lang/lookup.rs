//! How rustc finds what a method call or an operator means in a kernel.
//!
//! Each name has a hash, its `ID`, and a type that has the method implements `Method<ID>`. Where a name may have several
//! meanings, the macros write `lookup.callee()`. Each kind of lookup has that method only if its own meaning applies,
//! and dereferences to the next kind. So rustc's search for a method tries them in order:
//!
//! | call | first | then | last |
//! | --- | --- | --- | --- |
//! | `a.area()` | | the type's own method | a helper trait's |
//! | `a.xy()` | a vector's swizzle | the type's own method | a helper trait's |
//! | `a + b` | a helper that overloads it | a refusal, for an enum | the built-in operator |

#![allow(missing_docs, missing_debug_implementations)]

use std::marker::PhantomData;
use std::ops::Deref;

use kernweld_compiler::front::rust::syntax::Callee;

use super::expansion::Hole;

/// A method or associated function that kernels can call.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot call this method of `{Self}`",
    label = "not available in kernels",
    note = "for a type or a trait of your own, put `#[helper]` on the `impl` block and on the trait"
)]
pub trait Method<const ID: u128> {
    fn describe() -> Callee;
}

/// A method that `T` has from a helper trait. It is implemented for `()`, and `Trait` is a type that is declared beside
/// the trait, as the orphan rule asks.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot call this method of `{T}`",
    label = "not available in kernels",
    note = "for a type or a trait of your own, put `#[helper]` on the `impl` block and on the trait; otherwise write it out, with a `for` loop or an `if`"
)]
pub trait TraitMethod<Trait, T: ?Sized, const ID: u128> {
    fn describe() -> Callee;
}

/// The methods in a type's `impl` block for the helper trait with this name. The macros' `helper/traits.rs` has more.
#[diagnostic::on_unimplemented(
    message = "kernels cannot use this trait for `{Self}`",
    label = "put `#[helper]` on this `impl` block"
)]
pub trait Implements<const TRAIT: u128> {
    const IS_MARKED: bool = false;

    fn method(_id: u128) -> Option<Callee> {
        None
    }
}

#[diagnostic::do_not_recommend]
impl<T: Builtin + ?Sized, const TRAIT: u128> Implements<TRAIT> for T {}

/// An operator that kernels can use, by the name of its trait's method.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot use this operator on `{Self}` and `{Right}`",
    note = "put `#[helper]` on the operator's `impl` block"
)]
pub trait Overload<const ID: u128, Right: ?Sized> {
    fn describe() -> Callee;
}

#[diagnostic::do_not_recommend]
impl<Left: Builtin + ?Sized, Right: Builtin + ?Sized, const ID: u128> Overload<ID, Right> for Left {
    fn describe() -> Callee {
        built_in()
    }
}

/// A kernel holds one as an `i32`, but it does not have that type's operators.
pub trait Enum {}

pub fn built_in() -> Callee {
    Callee::BuiltIn
}

macro_rules! builtin_methods {
    ($($group:ident: $($name:ident)*;)*) => {$(
        /// A type that has this group of the compiler's methods.
        pub trait $group {}
        $(
            #[diagnostic::do_not_recommend]
            impl<T: $group + ?Sized> Method<{ kernweld_macros::id!($name) }> for T {
                fn describe() -> Callee {
                    Callee::Method(kernweld_compiler::front::rust::Method::$name)
                }
            }
        )*
    )*};
}
kernweld_compiler::with_methods!(builtin_methods);

impl<T: Builtin + ?Sized> Builtin for &T {}

/// `LANES` has a decimal digit for each lane of the result, which counts from 1.
pub struct InSwizzles<T: ?Sized, const ID: u128, const LANES: u32>(InType<T, ID>);
pub struct InType<T: ?Sized, const ID: u128>(InTraits<T, ID>);
pub struct InTraits<T: ?Sized, const ID: u128>(PhantomData<T>);
pub struct InOverloads<Left: ?Sized, Right: ?Sized, const ID: u128>(InEnums<Left, InEnums<Right, InOperators>>);
pub struct InEnums<T: ?Sized, Next>(Next, PhantomData<T>);
pub struct InOperators;

impl<T: ?Sized> Hole<T> {
    pub fn swizzle<const ID: u128, const LANES: u32>(self) -> InSwizzles<T, ID, LANES> {
        InSwizzles(self.method())
    }

    pub fn method<const ID: u128>(self) -> InType<T, ID> {
        InType(InTraits(PhantomData))
    }

    pub fn operator<const ID: u128, Right: ?Sized>(self, _: Hole<Right>) -> InOverloads<T, Right, ID> {
        InOverloads(InEnums(InEnums(InOperators, PhantomData), PhantomData))
    }
}

impl<T: Vector, const ID: u128, const LANES: u32> InSwizzles<T, ID, LANES> {
    pub fn callee(&self) -> fn() -> Callee {
        || Callee::Swizzle(LANES.to_string().bytes().map(|digit| (digit - b'1').into()).collect())
    }
}

impl<T: Method<ID> + ?Sized, const ID: u128> InType<T, ID> {
    pub fn callee(&self) -> fn() -> Callee {
        T::describe
    }
}

impl<T: ?Sized, const ID: u128> InTraits<T, ID> {
    pub fn callee<Trait>(&self) -> fn() -> Callee
    where
        (): TraitMethod<Trait, T, ID>,
    {
        <() as TraitMethod<Trait, T, ID>>::describe
    }
}

impl<Left: Overload<ID, Right> + ?Sized, Right: ?Sized, const ID: u128> InOverloads<Left, Right, ID> {
    pub fn callee(&self) -> fn() -> Callee {
        Left::describe
    }
}

impl<T: Enum, Next> InEnums<T, Next> {
    pub fn callee(&self) -> fn() -> Callee {
        || Callee::Unmarked("this operator")
    }
}

impl InOperators {
    pub fn callee(&self) -> fn() -> Callee {
        built_in
    }
}

macro_rules! falls_back {
    ($([$($generics:tt)*] $lookup:ty => $next:ty;)*) => {$(
        impl<$($generics)*> Deref for $lookup {
            type Target = $next;
            fn deref(&self) -> &$next {
                &self.0
            }
        }
    )*};
}

falls_back! {
    [T: ?Sized, const ID: u128, const LANES: u32] InSwizzles<T, ID, LANES> => InType<T, ID>;
    [T: ?Sized, const ID: u128] InType<T, ID> => InTraits<T, ID>;
    [L: ?Sized, R: ?Sized, const ID: u128] InOverloads<L, R, ID> => InEnums<L, InEnums<R, InOperators>>;
    [T: ?Sized, Next] InEnums<T, Next> => Next;
}
