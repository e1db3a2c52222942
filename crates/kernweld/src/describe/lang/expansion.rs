//! What the macros describe functions and types with.

#![allow(missing_docs, missing_debug_implementations)]

use std::iter::{Product, Sum, empty};
use std::marker::PhantomData;

pub use bytemuck::{Pod, Zeroable};
pub use kernweld_compiler::front::rust::Kernel;
use kernweld_compiler::front::rust::Parameter;

pub use super::lookup::*;
use crate::{Data, Element, Shaped, Value};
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

/// What an iterator's `sum` or `product` may give.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot add up or multiply `{Self}`s in this way: write a `for` loop"
)]
pub trait Total {}

#[diagnostic::do_not_recommend]
impl<T: Numeric> Total for T {}

/// A type that rustc infers from a closure that is never called, and that code outside the closure can ask about.
/// It is covariant, so that it can be tied to a reference that lives only within the closure.
pub struct Hole<T: ?Sized>(PhantomData<T>);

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

    pub fn refers(self, _: &T) {}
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

    pub fn empty_sum(self) -> T
    where
        T: Sum + Total,
    {
        empty::<T>().sum()
    }

    pub fn empty_product(self) -> T
    where
        T: Product + Total,
    {
        empty::<T>().product()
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
    /// Any number, along so many axes.
    Shaped(usize),
    /// Texels of four, along so many axes.
    Texture(usize),
}

/// What a kernel's parameter refers to, if that is not spelled as a slice or an array.
#[diagnostic::on_unimplemented(
    message = "a buffer cannot hold a `{Self}`",
    note = "use `u32` for a `usize` or a `bool`, and an array for a tuple; for a struct of your own, derive `Data`"
)]
pub trait Referent {
    /// Of its buffer.
    type Item;
    /// Which of these two handles it is given.
    type Handle<Buffer, Texture>;
    const ITEMS: Items;
}

#[diagnostic::do_not_recommend]
impl<T: Data> Referent for T {
    type Item = T;
    type Handle<Buffer, Texture> = Buffer;
    const ITEMS: Items = Items::One;
}

impl<T, const RANK: usize> Referent for Shaped<T, RANK> {
    type Item = T;
    type Handle<Buffer, Texture> = Buffer;
    const ITEMS: Items = Items::Shaped(RANK);
}

pub fn by_value<T: Value>(name: &'static str, at: At) -> Parameter {
    Parameter { name, at, ty: T::describe(), is_reference: false, rank: None, is_texture: false }
}

pub fn by_reference<T: Value + Data>(name: &'static str, at: At, items: Items) -> Parameter {
    let ty = match items {
        Items::One | Items::Texture(_) => T::describe(),
        Items::Exactly(count) => Type::Array(Box::new(T::describe()), Some(count)),
        Items::Any | Items::Shaped(_) => Type::Array(Box::new(T::describe()), None),
    };
    let rank = if let Items::Shaped(rank) | Items::Texture(rank) = items { Some(rank) } else { None };
    Parameter { name, at, ty, is_reference: true, rank, is_texture: matches!(items, Items::Texture(_)) }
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
