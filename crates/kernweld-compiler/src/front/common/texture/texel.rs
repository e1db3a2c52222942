//! Between a texel's bits and the four numbers that a kernel sees, by the WebGPU specification.

use super::Color;
use crate::diagnostic::Result;
use crate::front::common::item::Item;
use crate::front::common::scalar::Scalar;
use crate::front::common::scalar_value::ScalarValue;
use crate::front::common::types::{Kind, Shape, Ty};
use crate::graph::{Element, Encoding, Texel, TextureFormat};
use crate::ir::{Binary, Unary};

/// The type of the words that hold a texel. Narrow channels move together, since a GPU stores a lone byte slowly.
fn word(format: TextureFormat) -> Scalar {
    match (format.element(), format.texel_bytes()) {
        (Element::F32, _) => Scalar::F32,
        (Element::I32, _) => Scalar::I32,
        (_, 1) => Scalar::U8,
        (_, 2) => Scalar::U16,
        _ => Scalar::U32,
    }
}

/// The type of all the texels.
pub(super) fn list(format: TextureFormat) -> Ty {
    let (word, bytes) = (word(format), format.texel_bytes() as u32);
    let texel = match bytes * 8 / word.width() as u32 {
        1 => Shape::leaf(Kind::Scalar, word),
        words => Shape::vector(words, word),
    };
    Shape::list(texel, None, bytes, true)
}

/// For each channel in memory: which it is, its first bit, and its bits.
fn fields(format: TextureFormat) -> impl Iterator<Item = (usize, u64, u64)> {
    let first = move |position: usize| u64::from(format.bits()[..position].iter().sum::<u32>());
    let channels = format.channels().iter().zip(format.bits()).enumerate();
    channels.map(move |(position, (&channel, &bits))| (channel, first(position), bits.into()))
}

pub(super) fn decode<'k>(format: TextureFormat, words: &[ScalarValue<'k>]) -> Result<Color<'k>> {
    let (code, encoding) = (words[0].code, format.encoding());
    let mut color = [0, 0, 0, 1].map(|number| code.u32(number).convert(Scalar::of(format.sampled())));
    for (channel, first, bits) in fields(format) {
        let word = words[first as usize / 32];
        if bits == 32 {
            color[channel] = word;
            continue;
        }
        let (word, first) = (word.convert(Scalar::U32), first % 32);
        let unsigned = || word >> first & ((1 << bits) - 1);
        let signed = || (word << (32 - first - bits)).convert(Scalar::I32) >> (32 - bits);
        let unit = encoding.unit(bits as u32).unwrap_or(1);
        color[channel] = match encoding {
            Encoding::Uint => unsigned(),
            Encoding::Sint => signed(),
            Encoding::Srgb if channel < 3 => from_srgb(unsigned())?,
            Encoding::Unorm | Encoding::Srgb => fraction(unsigned().convert(Scalar::I32), unit),
            Encoding::Snorm => fraction(signed(), unit).max(-1.0),
            Encoding::Float => (unsigned() << 15_u64.saturating_sub(bits)).bitcast(Scalar::F16).convert(Scalar::F32),
            Encoding::SharedExponent => unsigned().convert(Scalar::F32) * power_of_two((word >> 27) - 24),
        };
    }
    Ok(color)
}

/// The words of a texel.
pub(super) fn encode<'k>(format: TextureFormat, color: &[ScalarValue<'k>]) -> Vec<ScalarValue<'k>> {
    let (encoding, word) = (format.encoding(), word(format));
    if format.bits()[0] == 32 {
        return color[..format.bits().len()].to_vec();
    }
    if encoding == Encoding::SharedExponent {
        return vec![to_shared_exponent(&color[..3])];
    }
    let mut words: Vec<ScalarValue<'k>> = Vec::new();
    for (channel, first, bits) in fields(format) {
        let (value, all) = (color[channel], (1_u64 << bits) - 1);
        let scaled = |fraction: ScalarValue<'k>| rounded(fraction * f64::from(encoding.unit(bits as u32).unwrap_or(1)));
        let within = |integer: ScalarValue<'k>, most: u64, least: u64| integer.clamp(-integer.like(least), most) & all;
        let field = match encoding {
            Encoding::Uint => value.min(all),
            Encoding::Sint => within(value, all / 2, all / 2 + 1),
            Encoding::Srgb if channel < 3 => scaled(to_srgb(value.clamp(0.0, 1.0))),
            Encoding::Unorm | Encoding::Srgb => scaled(value.clamp(0.0, 1.0)),
            // Clamping the integer leaves a NaN as 0.
            Encoding::Snorm => within(scaled(value), all / 2, all / 2),
            _ if bits == 16 => value.retag(Scalar::F16).bitcast(Scalar::U16),
            _ => to_small_float(value, bits - 5),
        }
        .convert(Scalar::U32);
        match words.get_mut(first as usize / 32) {
            Some(word) => *word = *word | field << (first % 32),
            None => words.push(field),
        }
    }
    words.into_iter().map(|bits| bits.retag(word)).collect()
}

/// To the nearest `i32`, and from a tie to the even one.
fn rounded(value: ScalarValue<'_>) -> ScalarValue<'_> {
    value.unary(Unary::Round).cast(Scalar::I32)
}

/// For an exponent of any integer type that a normal `f32` has.
fn power_of_two(exponent: ScalarValue<'_>) -> ScalarValue<'_> {
    ((exponent + 127) << 23).bitcast(Scalar::F32)
}

/// `integer / unit`, correctly rounded, with no division, which graphics drivers only approximate. The reciprocal is
/// split so that the product with its upper part is exact. The `min` changes nothing, but keeps Mesa from
/// adding the two parts first. A conformance case tries every integer of 8 and 16 bits.
fn fraction(integer: ScalarValue<'_>, unit: u32) -> ScalarValue<'_> {
    let (float, reciprocal) = (integer.convert(Scalar::F32), f64::from(unit).recip());
    let upper = f64::from(f32::from_bits((reciprocal as f32).to_bits() & !unit));
    (float * upper).min(1.0) + float * (reciprocal - upper)
}

/// A table, since `pow` is not the same on every device.
fn from_srgb(level: ScalarValue<'_>) -> Result<ScalarValue<'_>> {
    let linear = |c: f64| if c <= 0.04045 { c / 12.92 } else { libm::pow((c + 0.055) / 1.055, 2.4) };
    let code = level.code;
    let table: Item<'_> = (0..256).map(|level| code.f32(linear(f64::from(level) / 255.0) as f32)).collect();
    let ty = Shape::list(Shape::leaf(Kind::Scalar, Scalar::F32), Some(256), 4, true);
    Ok(code.index(&table, ty, level)?.lane())
}

fn to_srgb(linear: ScalarValue<'_>) -> ScalarValue<'_> {
    linear.gt(0.003_130_8).select(linear.binary(Binary::Pow, 1.0 / 2.4) * 1.055 - 0.055, linear * 12.92)
}

/// The power of two at or below a float that is not negative, as an `i32`, and no less than `least`.
fn exponent_of(value: ScalarValue<'_>, least: f64) -> ScalarValue<'_> {
    (value.max(least.exp2()).bitcast(Scalar::I32) >> 23) - 127
}

/// To a float with a half's exponent, so many bits of mantissa and no sign. What is finite stays so.
fn to_small_float(value: ScalarValue<'_>, mantissa: u64) -> ScalarValue<'_> {
    let finite = value.clamp(0.0, 65536.0 - f64::from(32768 >> mantissa));
    let exponent = exponent_of(finite, -14.0);
    // The steps include the leading one, which adds the 1 that the exponent's bias lacks here.
    let steps = rounded(finite * power_of_two(exponent.like(mantissa) - exponent));
    let (bits, infinity) = (((exponent + 14) << mantissa) + steps, exponent.like(31 << mantissa));
    let (given, infinite) = (value.bitcast(Scalar::U32), u64::from(f32::INFINITY.to_bits()));
    let is_nan = (given & 0x7fff_ffff).gt(infinite);
    is_nan.select(infinity | 1 << (mantissa - 1), given.eq(infinite).select(infinity, bits))
}

/// By the algorithm of Vulkan's specification.
fn to_shared_exponent<'k>(color: &[ScalarValue<'k>]) -> ScalarValue<'k> {
    let channels = [0, 1, 2].map(|channel| color[channel].clamp(0.0, 65408.0));
    let mantissa = |value: ScalarValue<'k>, exponent: ScalarValue<'k>| {
        (value * power_of_two(exponent.like(24) - exponent) + 0.5).unary(Unary::Floor).cast(Scalar::I32)
    };
    let greatest = channels[0].max(channels[1]).max(channels[2]);
    let exponent = exponent_of(greatest, -16.0) + 16;
    let exponent = exponent + (mantissa(greatest, exponent) >> 9);
    let fields = channels.into_iter().zip([0, 9, 18]).map(|(value, first)| mantissa(value, exponent) << first);
    fields.fold(exponent << 27, |word, field| word | field).convert(Scalar::U32)
}
