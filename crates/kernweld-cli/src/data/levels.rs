//! The one rule between a buffer's values and an image's levels, in both directions.

use kernweld::{BufferInfo, Element, ImageRange, Program};

use super::encoding::Encoding;
use super::raster::{self, Depth, Samples};
use super::{Attempt, for_each_piece};

/// The element that a kernel sees as 1, in a texture of fractions.
fn unit(buffer: BufferInfo<'_>) -> Option<f64> {
    buffer.texture?.format.unit().map(f64::from)
}

/// The element that is white with no `range`, unless its type gives no hint.
pub fn usual_white(buffer: BufferInfo<'_>) -> Option<f64> {
    unit(buffer).or(buffer.element.is_float().then_some(1.0)).or((buffer.element == Element::U8).then_some(255.0))
}

/// For each element of a pixel, which of an image's channels it is.
pub fn order(buffer: BufferInfo<'_>, channels: usize) -> &'static [usize] {
    buffer.texture.map_or(&[0, 1, 2, 3][..channels], |texture| texture.format.channels())
}

/// The values that are black and white.
#[derive(Clone, Copy)]
pub struct Scale {
    black: f64,
    white: f64,
}

impl Scale {
    /// For red, green, blue and alpha. A gray image has only the first.
    pub fn of(buffer: BufferInfo<'_>) -> [Scale; 4] {
        let usual = Scale { black: 0.0, white: usual_white(buffer).unwrap_or(1.0) };
        let Some(ImageRange::Fixed { black, white }) = buffer.range else { return [usual; 4] };
        // Alpha is neither black nor white. But a wider integer would have only two levels of it with no range.
        let unit = unit(buffer).unwrap_or(1.0);
        let color = Scale { black: black * unit, white: white * unit };
        [color, color, color, if usual_white(buffer).is_some() { usual } else { color }]
    }

    /// Of a sample that runs from 0 to `greatest`. Dividing last keeps a whole result exact.
    pub fn value(self, sample: f64, greatest: f64) -> f64 {
        self.black + sample * (self.white - self.black) / greatest
    }

    fn level(self, value: f64) -> f64 {
        (value - self.black) / (self.white - self.black)
    }
}

/// A buffer as the samples of an image, and notes on what they do not hold.
pub fn draw(
    program: &Program,
    buffer: BufferInfo<'_>,
    channels: usize,
    depth: Depth,
) -> Attempt<(Samples, Vec<String>)> {
    let mut scales = Scale::of(buffer);
    if buffer.range == Some(ImageRange::Auto) {
        let mut extremes = Extremes::NONE;
        for_each_value(program, buffer, channels, |channel, value| {
            extremes.add(if channel < 3 { value } else { f64::NAN })
        })?;
        // An image of one value is black.
        let Extremes { least, greatest } = extremes;
        scales[..3].fill(if least < greatest {
            Scale { black: least, white: greatest }
        } else {
            Scale { black: least, white: f64::MAX }
        });
    }
    let mut samples = raster::with_capacity(depth, usize::try_from(buffer.elements())?)?;
    let one_level = depth.greatest().map_or(f64::INFINITY, f64::recip);
    let (mut extremes, mut clipped, mut nans) = (Extremes::NONE, 0_u64, 0_u64);
    for_each_value(program, buffer, channels, |channel, value| {
        let level = scales[channel].level(value);
        extremes.add(value);
        clipped += u64::from(level < -one_level || level > 1.0 + one_level);
        nans += u64::from(value.is_nan());
        raster::push(&mut samples, level);
    })?;

    let (name, total, mut notes) = (buffer.name, buffer.elements(), Vec::new());
    if clipped > 0 {
        let (Scale { black, white }, Extremes { least, greatest }) = (scales[0], extremes);
        let mut note =
            format!("{clipped} of the {total} values of `{name}` are outside {black} to {white}, and are clipped");
        if least <= greatest && buffer.range != Some(ImageRange::Auto) {
            note += &format!(
                "\n  = they run from {least:.3e} to {greatest:.3e}: give `--range {name}=LO..HI` or `--range {name}=auto`"
            );
        }
        notes.push(note);
    }
    notes.extend(nan_note(buffer, nans, if depth.greatest().is_some() { ", drawn black" } else { "" }));
    Ok((samples, notes))
}

/// `fate` says what became of them.
pub fn nan_note(buffer: BufferInfo<'_>, nans: u64, fate: &str) -> Option<String> {
    let (name, plural) = (buffer.name, if nans == 1 { "" } else { "s" });
    (nans > 0)
        .then(|| format!("`{name}` has {nans} NaN{plural}{fate}; `kernweld check` finds the line that makes the first"))
}

fn for_each_value(
    program: &Program,
    buffer: BufferInfo<'_>,
    channels: usize,
    mut visit: impl FnMut(usize, f64),
) -> Attempt<()> {
    let (encoding, order) = (Encoding::of(buffer.element), order(buffer, channels));
    // A texture of two channels is drawn with no blue.
    let mut pixel = [Scale::of(buffer)[2].black; 4];
    for_each_piece(program, buffer, order.len() * encoding.size, |piece| {
        for (position, number) in (0..order.len()).cycle().zip(encoding.numbers(piece)) {
            pixel[order[position]] = number.to_f64();
            if position + 1 == order.len() {
                pixel[..channels].iter().enumerate().for_each(|(channel, &value)| visit(channel, value));
            }
        }
        Ok(())
    })
}

/// Of the finite values.
#[derive(Clone, Copy)]
struct Extremes {
    least: f64,
    greatest: f64,
}

impl Extremes {
    const NONE: Extremes = Extremes { least: f64::MAX, greatest: f64::MIN };

    fn add(&mut self, value: f64) {
        if value.is_finite() {
            *self = Extremes { least: self.least.min(value), greatest: self.greatest.max(value) };
        }
    }
}
