//! The contents that `--random` gives.

use half::{bf16, f16};
use kernweld::{BufferInfo, Element};

use super::{PIECE_BYTES, Sink};

pub fn can_fill(buffer: BufferInfo<'_>) -> bool {
    buffer.element.is_float() || unit(buffer).is_some()
}

fn unit(buffer: BufferInfo<'_>) -> Option<u32> {
    buffer.texture?.format.unit()
}

/// Floats, or a texture's fractions, that are uniform in (0, 1]. Each buffer has its own stream, so giving one a file does not change the others.
pub fn floats(buffer: BufferInfo<'_>, seed: u64, sink: &mut Sink<'_>) -> kernweld::Result<()> {
    let mix = |seed: u64, byte: u8| fastrand::Rng::with_seed(seed).u64(..) ^ u64::from(byte);
    let mut generator = fastrand::Rng::with_seed(mix(buffer.name.bytes().fold(seed, mix), 0));
    // A multiple of 2 to the minus `digits`, which a float of that many digits holds exactly.
    let mut draw = |digits: u32| ((generator.u64(..) >> (64 - digits)) + 1) as f64 / (1_u64 << digits) as f64;
    let (len, mut bytes) = (buffer.elements() * buffer.element.size(), Vec::new());
    (0..len).step_by(PIECE_BYTES).try_for_each(|start| {
        bytes.clear();
        for _ in 0..(len - start).min(PIECE_BYTES as u64) / buffer.element.size() {
            match buffer.element {
                element if let Some(unit) = unit(buffer) => {
                    bytes
                        .extend(&((draw(32) * f64::from(unit)).ceil() as u32).to_le_bytes()[..element.size() as usize]);
                }
                Element::F16 => bytes.extend(f16::from_f64(draw(f16::MANTISSA_DIGITS)).to_le_bytes()),
                Element::BF16 => bytes.extend(bf16::from_f64(draw(bf16::MANTISSA_DIGITS)).to_le_bytes()),
                Element::F32 => bytes.extend((draw(f32::MANTISSA_DIGITS) as f32).to_le_bytes()),
                _ => bytes.extend(draw(f64::MANTISSA_DIGITS).to_le_bytes()),
            }
        }
        sink(start, &bytes)
    })
}
