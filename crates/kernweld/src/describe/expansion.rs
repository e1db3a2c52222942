//! What the macros expand to. It is public only for them, as `kernweld::__private`.

#![allow(missing_docs)]

use kernweld_compiler::front::rust::Parameter;
use kernweld_compiler::front::rust::syntax::At;

use super::builder::{Given, Private};
pub use super::builder::{binary, buffer, launch, unary};
pub use super::lang::expansion::*;
use crate::texture::TextureRef;
use crate::{Arg, BufferRef, Countable, Value};

/// What a parameter that refers to an `R` is given.
pub type HandleOf<R> = <R as Referent>::Handle<BufferRef<<R as Referent>::Item>, TextureRef>;

impl<T> Hole<T> {
    pub fn capture(self, argument: impl Arg<T>, name: &'static str, at: At) -> (Parameter, Given)
    where
        T: Value,
    {
        (by_value::<T>(name, at), argument.given())
    }
}

/// Of a workgroup. One that is negative is refused as 0 is.
pub fn extent(extent: impl Countable) -> u64 {
    extent.widen(Private).try_into().unwrap_or(0)
}
