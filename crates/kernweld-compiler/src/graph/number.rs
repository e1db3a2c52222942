//! The types of buffer elements, and the numbers that users put in them.
//!
//! `kernweld` exports both, so their methods are public API. What only kernweld needs is a free function.

use std::fmt;
use std::ops::RangeInclusive;

use half::{bf16, f16};

use crate::ir::{Type, Unary};

/// The type of a buffer's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Element {
    /// Raw bytes, which bind to any layout.
    U8,
    /// `i8`
    I8,
    /// `i16`
    I16,
    /// `u16`
    U16,
    /// `i32`
    I32,
    /// `u32`
    U32,
    /// `i64`
    I64,
    /// `u64`
    U64,
    /// `f16`
    F16,
    /// `bf16`
    BF16,
    /// `f32`
    F32,
    /// `f64`
    F64,
}

impl Element {
    /// In bytes.
    pub fn size(self) -> u64 {
        self.cell().size()
    }

    /// Whether it is `f16`, `bf16`, `f32` or `f64`.
    pub fn is_float(self) -> bool {
        matches!(self, Element::F16 | Element::BF16 | Element::F32 | Element::F64)
    }

    /// The type in which kernels compute with it, if it is a float.
    pub(crate) fn wide(self) -> Element {
        if self.packing().is_some() { Element::F32 } else { self }
    }

    pub(crate) fn cell(self) -> Type {
        match self {
            Element::U8 | Element::I8 => Type::U8,
            Element::I16 | Element::U16 | Element::F16 | Element::BF16 => Type::U16,
            Element::I32 => Type::I32,
            Element::U32 => Type::U32,
            Element::I64 => Type::I64,
            Element::U64 => Type::U64,
            Element::F32 => Type::F32,
            Element::F64 => Type::F64,
        }
    }

    /// For a 16-bit float, the operations that take an `f32` to its bits, and back.
    pub(crate) fn packing(self) -> Option<[Unary; 2]> {
        match self {
            Element::F16 => Some([Unary::ToHalf, Unary::FromHalf]),
            Element::BF16 => Some([Unary::ToBfloat, Unary::FromBfloat]),
            _ => None,
        }
    }

    fn integers(self) -> RangeInclusive<i128> {
        let values = 1_i128 << (8 * self.size());
        let lowest =
            if matches!(self, Element::I8 | Element::I16 | Element::I32 | Element::I64) { -values / 2 } else { 0 };
        lowest..=lowest + values - 1
    }

    /// The bits of `number` in this type, zero-extended, if the type can hold it. Floats round, but do not overflow.
    pub fn encode(self, number: Number) -> Option<u64> {
        let float = number.to_f64();
        let unless_overflowed = |bits: u64, infinite: bool| (infinite == float.is_infinite()).then_some(bits);
        match self {
            Element::F64 => Some(float.to_bits()),
            Element::F32 => {
                // An integer is rounded once, and not by way of an `f64`.
                let rounded = if let Number::Int(integer) = number { integer as f32 } else { float as f32 };
                unless_overflowed(rounded.to_bits().into(), rounded.is_infinite())
            }
            Element::F16 => {
                unless_overflowed(f16::from_f64(float).to_bits().into(), f16::from_f64(float).is_infinite())
            }
            Element::BF16 => {
                unless_overflowed(bf16::from_f64(float).to_bits().into(), bf16::from_f64(float).is_infinite())
            }
            _ => {
                let integer = match number {
                    Number::Int(integer) => integer,
                    Number::Float(_) => (float.fract() == 0.0).then_some(float as i128)?,
                };
                self.integers().contains(&integer).then_some(integer as u64 & self.cell().mask())
            }
        }
    }
}

/// A type's least and greatest values, which for a float are infinite.
pub fn extremes(element: Element) -> [Number; 2] {
    if element.is_float() {
        return [f64::NEG_INFINITY, f64::INFINITY].map(Number::Float);
    }
    [*element.integers().start(), *element.integers().end()].map(Number::Int)
}

/// Writes `number` at the start of `bytes`, unless the type cannot hold it.
pub fn store(element: Element, number: Number, bytes: &mut [u8]) -> Option<()> {
    let size = element.size() as usize;
    element.encode(number).map(|bits| bytes[..size].copy_from_slice(&bits.to_le_bytes()[..size]))
}

/// As Rust and graph files spell it.
impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// The value of a param or a size. Rust's numbers and `bool` convert to it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    /// Any integer, exactly. A `bool` is 0 or 1.
    Int(i128),
    /// Any float, exactly.
    Float(f64),
}

impl Number {
    /// The nearest `f64`.
    pub fn to_f64(self) -> f64 {
        match self {
            Number::Int(integer) => integer as f64,
            Number::Float(float) => float,
        }
    }
}

macro_rules! number_from {
    ($variant:ident: $($ty:ty),*) => {$(
        impl From<$ty> for Number {
            fn from(number: $ty) -> Number {
                Number::$variant(number.into())
            }
        }
    )*};
}

number_from!(Int: bool, i8, u8, i16, u16, i32, u32, i64, u64);
number_from!(Float: f16, bf16, f32, f64);

impl From<usize> for Number {
    fn from(number: usize) -> Number {
        Number::Int(number as i128)
    }
}

impl From<isize> for Number {
    fn from(number: isize) -> Number {
        Number::Int(number as i128)
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Number::Int(integer) => write!(f, "{integer}"),
            Number::Float(float) => write!(f, "{float:?}"),
        }
    }
}
