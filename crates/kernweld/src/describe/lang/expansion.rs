//! What the macros describe functions and types with.

#![allow(missing_docs, missing_debug_implementations)]

use std::marker::PhantomData;

pub use bytemuck::{Pod, Zeroable};
pub use kernweld_compiler::front::rust::Kernel;
use kernweld_compiler::front::rust::Parameter;

use crate::{Data, Element, Value};
use syntax::{At, Callee, Constant, Intrinsic, Type};

pub mod syntax {
    pub use kernweld_compiler::front::rust::syntax::*;
    pub use kernweld_compiler::graph::Number;
    pub use kernweld_compiler::ir::Binary;
}

/// The struct that goes with a free function that kernels can call.
pub trait Helper {
    fn describe() -> Callee;
}

/// What a call of any other function is tied to, so that it draws only one error.
pub struct StandIn;

impl Helper for StandIn {
    fn describe() -> Callee {
        unreachable!("a call of the stand-in does not compile")
    }
}

/// A method or associated function that kernels can call. `ID` is the [`id`] of its name.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot call this method of `{Self}`",
    label = "not available in kernels",
    note = "for a type of your own, put `#[helper]` on the `impl` block; otherwise write it out, with a `for` loop or an `if`"
)]
pub trait Method<const ID: u128> {
    fn describe() -> Callee;
}

/// A type whose methods the compiler knows.
pub trait Builtin {}

macro_rules! builtin_methods {
    ($($name:ident)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Builtin + ?Sized> Method<{ id(stringify!($name)) }> for T {
            fn describe() -> Callee {
                Callee::Method(kernweld_compiler::front::rust::Method::$name)
            }
        }
    )*};
}
kernweld_compiler::with_methods!(builtin_methods);

/// A name as a const argument: its 128-bit FNV-1a hash.
pub const fn id(name: &str) -> u128 {
    let (mut hash, mut rest) = (0x6c62272e07bb014262b821756295c58d_u128, name.as_bytes());
    while let [byte, tail @ ..] = rest {
        (hash, rest) = ((hash ^ *byte as u128).wrapping_mul(0x1000000000000000000013b), tail);
    }
    hash
}

/// What a method can be called on. `Base` is that type without its references.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot call methods of `{Self}`",
    note = "iterators work only at the head of a `for` loop; for a type of your own, derive `Value` or `Data`"
)]
pub trait Receiver {
    type Base: ?Sized;
}

impl<T: Receiver + ?Sized> Receiver for &T {
    type Base = T::Base;
}

impl<T: Receiver + ?Sized> Receiver for &mut T {
    type Base = T::Base;
}

/// A type that rustc infers from a closure that is never called, and that code outside the closure can ask about.
pub struct Hole<T: ?Sized>(PhantomData<fn(&T)>);

impl<T: ?Sized> Clone for Hole<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: ?Sized> Copy for Hole<T> {}

impl<T: ?Sized> Hole<T> {
    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        Hole(PhantomData)
    }

    pub fn receives<R: Receiver<Base = T> + ?Sized>(self, _: &R) {}

    pub fn passes<R: Receiver<Base = T>>(self, receiver: R) -> R {
        receiver
    }

    pub fn method<const ID: u128>(self) -> fn() -> Callee
    where
        T: Method<ID>,
    {
        T::describe
    }
}

impl<T> Hole<T> {
    pub fn tie(self, value: T) -> T {
        value
    }

    pub fn value(self) -> T {
        unreachable!("the closure is never called")
    }

    pub fn describe(self) -> Type
    where
        T: Value,
    {
        T::describe()
    }

    pub fn helper(self) -> fn() -> Callee
    where
        T: Helper,
    {
        T::describe
    }
}

pub fn constant<T: Value>(value: &T) -> Constant {
    let mut scalars = Vec::new();
    value.flatten(&mut scalars);
    Constant { ty: T::describe(), scalars }
}

pub fn clone() -> Callee {
    Callee::Method(kernweld_compiler::front::rust::Method::clone)
}

pub fn swap() -> Callee {
    Callee::Intrinsic(Intrinsic::Swap)
}

/// How many items a reference has.
pub enum Items {
    One,
    Exactly(usize),
    Any,
}

pub fn by_value<T: Value>(name: &'static str, at: At) -> Parameter {
    Parameter { name, at, ty: T::describe(), is_reference: false }
}

pub fn by_reference<T: Value + Data>(name: &'static str, at: At, items: Items) -> Parameter {
    let ty = match items {
        Items::One => T::describe(),
        Items::Exactly(count) => Type::Array(Box::new(T::describe()), Some(count)),
        Items::Any => Type::Array(Box::new(T::describe()), None),
    };
    Parameter { name, at, ty, is_reference: true }
}

/// The `Data::ELEMENT` of a struct with these fields.
pub const fn common_element(mut fields: &[Element]) -> Element {
    while let [first, rest @ ..] = fields {
        match rest {
            [] => return *first,
            [second, ..] if *first as u8 == *second as u8 => fields = rest,
            _ => break,
        }
    }
    Element::U8
}
