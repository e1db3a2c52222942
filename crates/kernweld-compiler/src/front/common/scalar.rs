//! The scalar types of kernels, and how the IR holds each.

use crate::graph::Element;
use crate::ir::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Deserialize)]
pub enum Scalar {
    Bool,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F16,
    BF16,
    F32,
    F64,
}

use Scalar::*;

impl Scalar {
    pub const ALL: [Scalar; 13] = [Bool, I8, U8, I16, U16, I32, U32, I64, U64, F16, BF16, F32, F64];

    /// The number that is such an element.
    pub fn of(element: Element) -> Scalar {
        let is_it = |scalar: &Scalar| *scalar != Bool && scalar.element() == element;
        Scalar::ALL.into_iter().find(is_it).unwrap_or_else(|| unreachable!("each element is a scalar"))
    }

    /// As it lies in memory that threads share. There a `bool` is 0 or 1.
    pub fn element(self) -> Element {
        match self {
            I8 => Element::I8,
            U8 => Element::U8,
            I16 => Element::I16,
            U16 => Element::U16,
            I32 => Element::I32,
            Bool | U32 => Element::U32,
            I64 => Element::I64,
            U64 => Element::U64,
            F16 => Element::F16,
            BF16 => Element::BF16,
            F32 => Element::F32,
            F64 => Element::F64,
        }
    }

    /// The 32-bit type that holds a narrower one. Any other holds itself.
    pub fn wide(self) -> Scalar {
        match self {
            I8 | I16 => I32,
            U8 | U16 => U32,
            F16 | BF16 => F32,
            other => other,
        }
    }

    pub fn register(self) -> Type {
        if self == Bool { Type::Bool } else { self.wide().element().cell() }
    }

    /// The unsigned integer of the same width.
    pub fn unsigned(self) -> Scalar {
        match self.width() {
            8 => U8,
            16 => U16,
            32 => U32,
            _ => U64,
        }
    }

    /// In bits.
    pub fn width(self) -> u64 {
        8 * self.element().size()
    }

    /// The bits in a float's significand, the hidden one included.
    pub fn precision(self) -> u64 {
        match self {
            BF16 => 8,
            F16 => 11,
            F32 => 24,
            _ => 53,
        }
    }

    pub fn is_float(self) -> bool {
        self.register().is_float()
    }

    pub fn is_signed(self) -> bool {
        self.register().is_signed()
    }
}
