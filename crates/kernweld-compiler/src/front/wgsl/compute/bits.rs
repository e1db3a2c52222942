//! The built-in functions that count, move and pack bits.

use crate::front::common::bits::{count_ones, leading_zeros, reverse_bits, trailing_zeros};
use crate::front::common::convert::{bitcast, join};
use crate::front::common::geometry::dot;
use crate::front::common::item::Item;
use crate::front::common::scalar::Scalar::{self, F16, F32, I32, U32};
use crate::front::common::scalar_value::ScalarValue;
use crate::ir::Unary;

#[derive(Clone, Copy, PartialEq)]
pub enum Bits {
    CountOnes,
    CountLeadingZeros,
    CountTrailingZeros,
    Reverse,
    FirstLeadingBit,
    FirstTrailingBit,
    Extract,
    Insert,
    Pack4x8snorm,
    Pack4x8unorm,
    Pack2x16snorm,
    Pack2x16unorm,
    Pack2x16float,
    Pack4xI8,
    Pack4xU8,
    Pack4xI8Clamp,
    Pack4xU8Clamp,
    Unpack4x8snorm,
    Unpack4x8unorm,
    Unpack2x16snorm,
    Unpack2x16unorm,
    Unpack2x16float,
    Unpack4xI8,
    Unpack4xU8,
    Dot4I8Packed,
    Dot4U8Packed,
}

impl Bits {
    pub(super) fn apply<'k>(self, arguments: &[Item<'k>]) -> Item<'k> {
        let each = |f: &dyn Fn(&[ScalarValue<'k>]) -> ScalarValue<'k>| Item::zip(arguments, &f);
        let lanes = arguments[0].lanes();
        let packed = |field: &dyn Fn(ScalarValue<'k>) -> ScalarValue<'k>| {
            pack(lanes.iter().map(|&lane| field(lane)).collect()).into()
        };
        let unpacked = |count, scalar, lane: &dyn Fn(ScalarValue<'k>) -> ScalarValue<'k>| {
            unpack(lanes[0], count, scalar).into_iter().map(lane).collect()
        };
        let bytes_dot = |scalar| dot(&unpack(lanes[0], 4, scalar), &unpack(arguments[1].lane(), 4, scalar)).into();
        match self {
            Bits::CountOnes => each(&|x| count_ones(x[0])),
            Bits::CountLeadingZeros => each(&|x| leading_zeros(x[0])),
            Bits::CountTrailingZeros => each(&|x| trailing_zeros(x[0])),
            Bits::Reverse => each(&|x| reverse_bits(x[0])),
            Bits::FirstLeadingBit => each(&|x| first_leading_bit(x[0])),
            Bits::FirstTrailingBit => each(&|x| x[0].eq(0).select(x[0].like(u64::MAX), trailing_zeros(x[0]))),
            Bits::Extract => each(&|x| extract(x[0], x[1], x[2])),
            Bits::Insert => each(&|x| insert(x[0], x[1], x[2], x[3])),

            Bits::Pack4x8snorm => packed(&|x| quantize(x, -1.0, 127.0)),
            Bits::Pack4x8unorm => packed(&|x| quantize(x, 0.0, 255.0)),
            Bits::Pack2x16snorm => packed(&|x| quantize(x, -1.0, 32767.0)),
            Bits::Pack2x16unorm => packed(&|x| quantize(x, 0.0, 65535.0)),
            Bits::Pack2x16float => packed(&|x| x.retag(F16).bitcast(Scalar::U16)),
            Bits::Pack4xI8 | Bits::Pack4xU8 => packed(&|x| x),
            Bits::Pack4xI8Clamp => packed(&|x| x.clamp(-x.like(128), 127)),
            Bits::Pack4xU8Clamp => packed(&|x| x.min(255)),

            Bits::Unpack4x8snorm => unpacked(4, I32, &|x| (x.convert(F32) / 127.0).max(-1.0)),
            Bits::Unpack4x8unorm => unpacked(4, U32, &|x| x.convert(F32) / 255.0),
            Bits::Unpack2x16snorm => unpacked(2, I32, &|x| (x.convert(F32) / 32767.0).max(-1.0)),
            Bits::Unpack2x16unorm => unpacked(2, U32, &|x| x.convert(F32) / 65535.0),
            Bits::Unpack2x16float => bitcast(&lanes, F16).into_iter().map(|half| half.convert(F32)).collect(),
            Bits::Unpack4xI8 => unpacked(4, I32, &|x| x),
            Bits::Unpack4xU8 => unpacked(4, U32, &|x| x),
            Bits::Dot4I8Packed => bytes_dot(I32),
            Bits::Dot4U8Packed => bytes_dot(U32),
        }
    }
}

/// The highest bit that differs from the sign, or -1.
fn first_leading_bit(x: ScalarValue<'_>) -> ScalarValue<'_> {
    let magnitude = if x.scalar.is_signed() { x.lt(0).select(!x, x) } else { x };
    x.like(x.scalar.width() - 1) - leading_zeros(magnitude)
}

/// Cuts a bit field to the width of `x`, and gives its offset, its count, and the width.
fn field<'k>(x: ScalarValue<'k>, offset: ScalarValue<'k>, count: ScalarValue<'k>) -> [ScalarValue<'k>; 3] {
    let width = offset.like(x.scalar.width());
    let offset = offset.min(width);
    [offset, count.min(width - offset), width]
}

fn extract<'k>(x: ScalarValue<'k>, offset: ScalarValue<'k>, count: ScalarValue<'k>) -> ScalarValue<'k> {
    let [offset, count, width] = field(x, offset, count);
    count.eq(0).select(x.like(0), x << (width - offset - count) >> (width - count))
}

fn insert<'k>(
    x: ScalarValue<'k>,
    new: ScalarValue<'k>,
    offset: ScalarValue<'k>,
    count: ScalarValue<'k>,
) -> ScalarValue<'k> {
    let [offset, count, width] = field(x, offset, count);
    let ones = x.like(u64::MAX).bitcast(x.scalar.unsigned());
    let mask = (ones >> (width - count) << offset).bitcast(x.scalar);
    count.eq(0).select(x, (x & !mask) | ((new << offset) & mask))
}

fn quantize(x: ScalarValue<'_>, lowest: f64, scale: f64) -> ScalarValue<'_> {
    (x.clamp(lowest, 1.0) * scale + 0.5).unary(Unary::Floor).convert(I32)
}

/// The low bits of each field, side by side in a `u32`.
fn pack(fields: Vec<ScalarValue<'_>>) -> ScalarValue<'_> {
    let width = 32 / fields.len() as u64;
    join(&fields.into_iter().map(|field| field.convert(U32) & ((1_u64 << width) - 1)).collect::<Vec<_>>(), width)
}

/// The fields of a `u32`, extended to `scalar`.
fn unpack(word: ScalarValue<'_>, count: u64, scalar: Scalar) -> Vec<ScalarValue<'_>> {
    let (word, width) = (word.bitcast(scalar), 32 / count);
    (1..=count).map(|n| word << (32 - n * width) >> (32 - width)).collect()
}
