//! How files and buffers hold numbers, and the conversion from one to another.

use half::{bf16, f16};
use kernweld::{BufferInfo, Element, Number};
use npyz::{DType, Endianness, TypeChar};

use super::Attempt;

/// A little-endian number of `size` bytes.
#[derive(Clone, Copy, PartialEq)]
pub struct Encoding {
    pub kind: TypeChar,
    pub size: usize,
}

impl Encoding {
    /// NumPy has no such type, and saves the `bfloat16` of `ml_dtypes` as two raw bytes.
    pub const BF16: Encoding = Encoding { kind: TypeChar::RawData, size: 2 };

    pub fn of(element: Element) -> Encoding {
        let kind = match element {
            Element::BF16 => return Encoding::BF16,
            _ if element.is_float() => TypeChar::Float,
            Element::I8 | Element::I16 | Element::I32 | Element::I64 => TypeChar::Int,
            _ => TypeChar::Uint,
        };
        Encoding { kind, size: element.size() as usize }
    }

    /// That of a real number, and whether the file has it big-endian.
    pub fn of_dtype(dtype: &DType) -> Option<(Encoding, bool)> {
        let DType::Plain(ty) = dtype else { return None };
        let encoding = Encoding { kind: ty.type_char(), size: ty.size_field() as usize };
        matches!(encoding.kind, TypeChar::Bool | TypeChar::Int | TypeChar::Uint | TypeChar::Float)
            .then_some((encoding, ty.endianness() == Endianness::Big))
    }

    pub fn dtype(self) -> Attempt<DType> {
        let Encoding { kind, size } = self;
        Ok(DType::Plain(format!("{}{kind}{size}", if size == 1 { '|' } else { '<' }).parse()?))
    }

    pub fn numbers(self, bytes: &[u8]) -> impl Iterator<Item = Number> + Clone {
        bytes.chunks_exact(self.size).map(move |cell| {
            // A copy of a fixed size is one load, where one of any size is a call.
            self.decode(match self.size {
                4 => u32::from_le_bytes(std::array::from_fn(|n| cell[n])).into(),
                8 => u64::from_le_bytes(std::array::from_fn(|n| cell[n])).into(),
                _ => cell.iter().rfold(0, |bits, &byte| bits << 8 | u128::from(byte)),
            })
        })
    }

    fn decode(self, bits: u128) -> Number {
        let spare = 128 - 8 * self.size;
        match (self.kind, self.size) {
            (TypeChar::RawData, _) => bf16::from_bits(bits as u16).into(),
            (TypeChar::Float, 2) => f16::from_bits(bits as u16).into(),
            (TypeChar::Float, 4) => f32::from_bits(bits as u32).into(),
            (TypeChar::Float, 8) => f64::from_bits(bits as u64).into(),
            (TypeChar::Float, _) => long_double(bits).into(),
            (TypeChar::Int, _) => Number::Int((bits << spare) as i128 >> spare),
            _ => Number::Int(bits as i128),
        }
    }
}

/// A file does not say which `long double` it holds, so like NumPy this takes the machine's own: x87 or IEEE quad.
fn long_double(bits: u128) -> f64 {
    let (head, significand) = if cfg!(any(target_arch = "x86", target_arch = "x86_64")) {
        ((bits >> 64) as u16, bits as u64)
    } else {
        ((bits >> 112) as u16, 1 << 63 | (bits >> 49) as u64)
    };
    let magnitude = match i32::from(head & 0x7FFF) - 16383 {
        16384 if significand << 1 != 0 => f64::NAN,
        // Two factors, as one alone would vanish before the smallest `f64` does.
        exponent => {
            significand as f64 / 2_f64.powi(63) * 2_f64.powi(exponent / 2) * 2_f64.powi(exponent - exponent / 2)
        }
    };
    if head >> 15 == 0 { magnitude } else { -magnitude }
}

/// Among some elements.
pub fn count_nans(element: Element, bytes: &[u8]) -> u64 {
    (match element {
        Element::F16 => bytes.as_chunks().0.iter().filter(|&&cell| f16::from_le_bytes(cell).is_nan()).count(),
        Element::BF16 => bytes.as_chunks().0.iter().filter(|&&cell| bf16::from_le_bytes(cell).is_nan()).count(),
        Element::F32 => bytes.as_chunks().0.iter().filter(|&&cell| f32::from_le_bytes(cell).is_nan()).count(),
        Element::F64 => bytes.as_chunks().0.iter().filter(|&&cell| f64::from_le_bytes(cell).is_nan()).count(),
        _ => 0,
    }) as u64
}

/// Appends numbers in a buffer's type. A float may be rounded, but an integer keeps its value.
pub fn append(bytes: &mut Vec<u8>, numbers: impl Iterator<Item = Number>, buffer: BufferInfo<'_>) -> Attempt<()> {
    append_as(bytes, numbers, buffer.element, || format!("buffer `{}`", buffer.name))
}

/// `holder` names what they are for.
pub fn append_as(
    bytes: &mut Vec<u8>,
    numbers: impl Iterator<Item = Number>,
    element: Element,
    holder: impl Fn() -> String,
) -> Attempt<()> {
    let encoding = Encoding::of(element);
    for number in numbers {
        let keeps_value = |bits: &u64| match number {
            Number::Int(integer) if element.is_float() => encoding.decode((*bits).into()).to_f64() as i128 == integer,
            _ => true,
        };
        let Some(bits) = element.encode(number).filter(keeps_value) else {
            return Err(format!("it holds {number}, which the {element} {} cannot hold", holder()).into());
        };
        match encoding.size {
            4 => bytes.extend((bits as u32).to_le_bytes()),
            size => bytes.extend(&bits.to_le_bytes()[..size]),
        }
    }
    Ok(())
}
