//! Images. A float buffer holds a sample as 0 to 1, and a `u8` buffer as 0 to 255.

use std::io::{Cursor, Seek, Write};
use std::path::Path;

use image::codecs::pnm::{PnmEncoder, PnmSubtype, SampleEncoding};
use image::{ColorType, DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, ImageResult};
use kernweld::{BufferInfo, Element, Number};

use super::encoding::{Encoding, append};
use super::levels::{fit, to_byte};
use super::{Attempt, allocate};

const SHAPES: &str = "an image has the shape [h, w], or [h, w, c] with 1, 3 or 4 channels";

pub struct Picture {
    image: DynamicImage,
    /// As its buffer sees it.
    pub shape: Vec<u64>,
}

impl Picture {
    /// `wanted` is the buffer's shape, as far as it is fixed.
    pub fn open(path: &Path, format: ImageFormat, buffer: &str, wanted: &[Option<u64>]) -> Attempt<Picture> {
        let bytes = std::fs::read(path)?;
        if is_truncated_jpeg(&bytes) {
            return Err("it is truncated".into());
        }
        let image = decode(&bytes, format).map_err(|error| match error {
            ImageError::Unsupported(_) => format!("{error}\n  = save it as PNG or .npy"),
            // The bytes are in memory, so they can only have run out.
            ImageError::IoError(_) => format!("it is truncated or damaged: {error}"),
            _ => error.to_string(),
        })?;
        let channels = match *wanted {
            [_, _] => None,
            [_, _, None] => Some(if image.has_alpha() { 4 } else { 3 }),
            [_, _, Some(channels @ (1 | 3 | 4))] => Some(channels),
            _ => return Err(format!("{SHAPES}, and the buffer `{buffer}` does not").into()),
        };
        let shape = [image.height().into(), image.width().into()].into_iter().chain(channels).collect();
        Ok(Picture { image, shape })
    }

    pub fn read(self, buffer: BufferInfo<'_>) -> Attempt<Vec<u8>> {
        let samples = match self.shape.get(2) {
            Some(3) => self.image.into_rgb32f().into_raw(),
            Some(4) => self.image.into_rgba32f().into_raw(),
            _ if self.image.color().has_color() => self.image.into_rgb32f().pixels().map(|rgb| gray(rgb.0)).collect(),
            _ => self.image.to_luma32f().into_raw(),
        };
        let BufferInfo { name, element, .. } = buffer;
        if element == Element::U8 {
            return Ok(samples.into_iter().map(|sample| to_byte(sample.into())).collect());
        }
        if !element.is_float() {
            return Err(format!("an image loads into a float or u8 buffer, and `{name}` is {element}").into());
        }
        let mut contents = allocate(buffer)?;
        append(&mut contents, samples.into_iter().map(Number::from), buffer)?;
        Ok(contents)
    }
}

/// The contents decide the format, where they are of a known one.
fn decode(bytes: &[u8], format: ImageFormat) -> ImageResult<DynamicImage> {
    let mut decoder = ImageReader::with_format(Cursor::new(bytes), format).with_guessed_format()?.into_decoder()?;
    image::Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(image)
}

/// Whether no end marker follows the first scan. The decoder would paint the missing part gray, and say nothing.
fn is_truncated_jpeg(bytes: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xDA;
    let Some(mut rest) = bytes.strip_prefix(b"\xFF\xD8") else { return false };
    // The segments before it may hold a thumbnail, which has markers of its own.
    while let [0xFF, marker @ 0xC0..=0xFE, high, low, ..] = *rest
        && marker != START_OF_SCAN
    {
        rest = rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default();
    }
    !rest.windows(2).any(|pair| pair == b"\xFF\xD9")
}

/// By the Rec. 709 weights, in a form that keeps a gray pixel's value exactly.
fn gray([red, green, blue]: [f32; 3]) -> f32 {
    green + 0.2126 * (red - green) + 0.0722 * (blue - green)
}

/// Width, height and channels.
fn geometry(buffer: BufferInfo<'_>) -> Attempt<(u32, u32, ColorType)> {
    let BufferInfo { name, shape, .. } = buffer;
    let color = match shape {
        _ if shape.contains(&0) => {
            return Err(format!("an image cannot be empty, and `{name}` has shape {shape:?}").into());
        }
        [_, _] | [_, _, 1] => ColorType::L8,
        [_, _, 3] => ColorType::Rgb8,
        [_, _, 4] => ColorType::Rgba8,
        _ => return Err(format!("{SHAPES}, and `{name}` has shape {shape:?}").into()),
    };
    Ok((shape[1].try_into()?, shape[0].try_into()?, color))
}

/// Refuses a buffer that this format cannot hold, by encoding its first row and its first column.
pub fn check(format: ImageFormat, buffer: BufferInfo<'_>) -> Attempt<()> {
    let (width, height, color) = geometry(buffer)?;
    for (width, height) in [(width, 1), (1, height)] {
        let black = vec![0; width as usize * height as usize * usize::from(color.channel_count())];
        encode(Cursor::new(Vec::new()), &black, (width, height, color), format)?;
    }
    Ok(())
}

/// Returns notes on what was done to make the values fit.
pub fn write(
    file: impl Write + Seek,
    format: ImageFormat,
    buffer: BufferInfo<'_>,
    contents: &[u8],
) -> Attempt<Vec<String>> {
    let (width, height, color) = geometry(buffer)?;
    let (samples, notes) = match buffer.element {
        Element::U8 => (contents.to_vec(), Vec::new()),
        element => fit(Encoding::of(element).numbers(contents).map(Number::to_f64), color, buffer.name),
    };
    encode(file, &samples, (width, height, color), format)?;
    Ok(notes)
}

fn encode(
    mut file: impl Write + Seek,
    samples: &[u8],
    (width, height, color): (u32, u32, ColorType),
    format: ImageFormat,
) -> ImageResult<()> {
    if format != ImageFormat::Pnm {
        return image::write_buffer_with_format(&mut file, samples, width, height, color, format);
    }
    // Left to itself the encoder writes PAM, which few programs read.
    let subtype = if color.has_color() { PnmSubtype::Pixmap } else { PnmSubtype::Graymap };
    PnmEncoder::new(file).with_subtype(subtype(SampleEncoding::Binary)).encode(samples, width, height, color.into())
}
