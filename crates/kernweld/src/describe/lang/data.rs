//! The Rust types that buffers hold.

use bytemuck::Pod;
use kernweld_compiler::front::rust::syntax::Type;

use crate::Element;

/// A type that a buffer can hold. It must be made of the graph's own elements, unless those are raw bytes.
///
/// Numbers, vectors and arrays have it, and structs [derive](macro@crate::Data) it. A struct that is already
/// bytemuck's `Pod` can implement it by hand, for buffers and WGSL kernels. Its layout is then not checked.
#[diagnostic::on_unimplemented(
    message = "a buffer cannot hold a `{Self}`",
    note = "use `u32` for a `usize` or a `bool`, and an array for a tuple; for a struct of your own, derive `Data`"
)]
pub trait Data: Pod + Send + Sync {
    /// The type of all its scalars, or [`Element::U8`] if they differ.
    const ELEMENT: Element;

    /// The type of a struct or a vector, for checking its layout.
    #[doc(hidden)]
    fn declared() -> Option<Type> {
        None
    }
}

/// A [`Data`] type, as a value.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HostType {
    pub element: Element,
    pub size: u64,
    pub declared: fn() -> Option<Type>,
}

impl HostType {
    pub fn of<T: Data>() -> HostType {
        HostType { element: T::ELEMENT, size: size_of::<T>() as u64, declared: T::declared }
    }
}

macro_rules! scalars {
    ($($ty:ty: $element:ident),*) => { $(impl Data for $ty { const ELEMENT: Element = Element::$element; })* };
}
scalars!(i8: I8, u8: U8, i16: I16, u16: U16, i32: I32, u32: U32, i64: I64, u64: U64);
scalars!(half::f16: F16, half::bf16: BF16, f32: F32, f64: F64);

impl<T: Data, const N: usize> Data for [T; N]
where
    [T; N]: Pod,
{
    const ELEMENT: Element = T::ELEMENT;
}
