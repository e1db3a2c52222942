//! The operands of [`Graph::matmul`].

use std::fmt;
use std::marker::PhantomData;

use kernweld_compiler::graph::Element;

#[cfg(doc)]
use crate::Graph;
use crate::{BufferRef, Float, Scalar};

/// A buffer as [`Graph::matmul`] takes it, for a result of `T`s. A [`BufferRef`] converts to one. Making it copies nothing.
#[derive(Clone, Copy)]
pub struct Factor<T> {
    pub(super) bytes: BufferRef<u8>,
    pub(super) element: Element,
    pub(super) is_transposed: bool,
    result: PhantomData<fn() -> T>,
}

impl<T: Scalar> From<BufferRef<T>> for Factor<T> {
    fn from(buffer: BufferRef<T>) -> Self {
        Factor { bytes: buffer.cast(), element: T::ELEMENT, is_transposed: false, result: PhantomData }
    }
}

impl<T: Scalar> Factor<T> {
    /// With its last two axes exchanged. A vector stays as it is.
    #[must_use]
    pub fn transposed(self) -> Self {
        Factor { is_transposed: !self.is_transposed, ..self }
    }
}

impl<T: Float> Factor<T> {
    /// For a result of a wider float. Any other is an error where it is used.
    #[must_use]
    pub fn widened<U: Float>(self) -> Factor<U> {
        Factor { bytes: self.bytes, element: self.element, is_transposed: self.is_transposed, result: PhantomData }
    }
}

impl<T: Scalar> BufferRef<T> {
    /// As an operand of [`Graph::matmul`], with its last two axes exchanged.
    #[must_use]
    pub fn transposed(self) -> Factor<T> {
        Factor::from(self).transposed()
    }
}

impl<T: Float> BufferRef<T> {
    /// As an operand of [`Graph::matmul`], for a result of a wider float.
    #[must_use]
    pub fn widened<U: Float>(self) -> Factor<U> {
        Factor::from(self).widened()
    }
}

impl<T> fmt::Debug for Factor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Factor");
        fields.field("element", &self.element).field("is_transposed", &self.is_transposed).finish_non_exhaustive()
    }
}
