//! Images, from and to buffers.

use std::io::{Cursor, Seek, Write};
use std::path::Path;

use image::{ColorType, DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, ImageResult};
use kernweld::{BufferInfo, Element, ImageRange, Number, Program};

use super::encoding::append;
use super::levels::{self, Scale};
use super::raster::{Depth, Raster, Samples};
use super::{Attempt, PIECE_BYTES, Sink, tiff_file};

pub const MAX_DECODED_BYTES: usize = 512 << 20;

const SHAPES: &str = "an image has the shape [h, w], or [h, w, c] with 1, 3 or 4 channels";

pub struct Picture {
    raster: Raster,
    has_more_pages: bool,
    /// As its buffer sees it.
    pub shape: Vec<u64>,
}

impl Picture {
    /// `wanted` is the buffer's shape, as far as it is fixed. The contents decide the format, where they are of a known one.
    pub fn open(
        path: &Path,
        format: ImageFormat,
        buffer: &str,
        wanted: &[Option<u64>],
        is_texture: bool,
    ) -> Attempt<Picture> {
        let bytes = std::fs::read(path)?;
        if is_truncated_jpeg(&bytes) {
            return Err("it is truncated".into());
        }
        // The bytes are in memory, so they can only have run out.
        let ran_out = |error: &dyn std::fmt::Display| format!("it is truncated or damaged: {error}");
        let (raster, has_more_pages) = if tiff_file::is_tiff(&bytes) {
            tiff_file::decode(bytes).map_err(|error| match error.downcast_ref() {
                Some(tiff::TiffError::UnsupportedError(_)) => format!("{error}\n  = save it as PNG or .npy"),
                Some(tiff::TiffError::IoError(_)) => ran_out(&error),
                _ => error.to_string(),
            })?
        } else {
            let raster = decode(&bytes, format).map_err(|error| match error {
                ImageError::Unsupported(_) => format!("{error}\n  = save it as PNG or .npy"),
                ImageError::IoError(_) => ran_out(&error),
                _ => error.to_string(),
            })?;
            (raster, false)
        };
        let channels = match *wanted {
            [_, _] => None,
            [_, _, None] => Some(if raster.has_alpha() { 4 } else { 3 }),
            [_, _, Some(channels @ (1 | 3 | 4))] => Some(channels),
            [_, _, Some(2)] if is_texture => Some(2),
            _ => return Err(format!("{SHAPES}, and the buffer `{buffer}` does not").into()),
        };
        let shape = raster.shape().map(|extent| extent as u64).into_iter().chain(channels).collect();
        Ok(Picture { raster, has_more_pages, shape })
    }

    pub fn depth(&self) -> Depth {
        self.raster.depth()
    }

    /// What of the file the buffer does not get.
    pub fn losses(&self, buffer: BufferInfo<'_>) -> impl Iterator<Item = String> {
        let BufferInfo { name, element, .. } = buffer;
        let is_too_deep = match element {
            Element::I8 | Element::U8 | Element::F16 | Element::BF16 => self.depth() > Depth::U8,
            Element::I16 | Element::U16 => self.depth() > Depth::U16,
            _ => false,
        };
        let levels = is_too_deep.then(|| format!("it has finer levels than the {element} buffer `{name}` can hold"));
        let loses_alpha = self.shape.get(2) != Some(&4) && self.raster.has_transparency();
        let alpha = loses_alpha.then(|| format!("it has transparent pixels, and `{name}` has no channel for alpha"));
        let pages = self.has_more_pages.then(|| "it has several pages, and only the first is read".into());
        let blue = (self.shape.get(2) == Some(&2) && self.raster.channels > 2)
            .then(|| format!("`{name}` has no channel for blue"));
        [levels, alpha, blue, pages].into_iter().flatten()
    }

    pub fn read(&self, buffer: BufferInfo<'_>, sink: &mut Sink<'_>) -> Attempt<()> {
        let (BufferInfo { name, element, range, .. }, white) = (buffer, self.raster.white());
        require_channels(buffer)?;
        if levels::usual_white(buffer).is_none() && !matches!(range, Some(ImageRange::Fixed { .. })) {
            let cure = format!("say which values are black and white, as in `--range {name}=0..{white}`");
            return Err(
                format!("an image loads into a float or u8 buffer, and `{name}` is {element}\n  = or {cure}").into()
            );
        }
        let (scales, [height, width]) = (Scale::of(buffer), self.raster.shape());
        let (channels, mut start, mut piece) =
            (self.shape.get(2).map_or(1, |&channels| channels as usize), 0, Vec::new());
        let order = levels::order(buffer, channels);
        for (row, column) in (0..height).flat_map(|row| (0..width).map(move |column| (row, column))) {
            let mut samples = self.raster.pixel(row, column);
            if channels == 1 && self.raster.channels > 2 {
                samples[0] = gray(samples);
            }
            let values = order.iter().map(|&channel| scales[channel].value(samples[channel], white));
            append(
                &mut piece,
                values.map(|value| Number::Float(if element.is_float() { value } else { value.round() })),
                buffer,
            )?;
            if piece.len() >= PIECE_BYTES {
                sink(start, &piece)?;
                start += piece.len() as u64;
                piece.clear();
            }
        }
        Ok(if piece.is_empty() { Ok(()) } else { sink(start, &piece) }?)
    }
}

fn decode(bytes: &[u8], format: ImageFormat) -> ImageResult<Raster> {
    let mut decoder = ImageReader::with_format(Cursor::new(bytes), format).with_guessed_format()?.into_decoder()?;
    let mut limits = image::Limits::default();
    limits.max_alloc = Some(MAX_DECODED_BYTES as u64);
    limits.reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    Ok(Raster::of(DynamicImage::from_decoder(decoder)?, orientation))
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
fn gray([red, green, blue, _]: [f64; 4]) -> f64 {
    let from_green = |other: f64| if other == green { 0.0 } else { other - green };
    green + 0.2126 * from_green(red) + 0.0722 * from_green(blue)
}

/// An image that is ready to be encoded.
pub struct Drawing {
    format: ImageFormat,
    /// Width, height and channels.
    geometry: [u32; 3],
    samples: Samples,
}

fn require_channels(BufferInfo { name, texture, .. }: BufferInfo<'_>) -> Attempt<()> {
    match texture.map(|texture| texture.format).filter(|format| format.is_packed()) {
        Some(format) => Err(format!("`{name}` is {format}, whose channels are packed\n  = use .npy, or have a kernel copy it to or from a texture of another format").into()),
        None => Ok(()),
    }
}

fn geometry(buffer: BufferInfo<'_>) -> Attempt<[u32; 3]> {
    require_channels(buffer)?;
    let BufferInfo { name, shape, .. } = buffer;
    let channels = match *shape {
        _ if shape.contains(&0) => {
            return Err(format!("an image cannot be empty, and `{name}` has shape {shape:?}").into());
        }
        [_, _] => 1,
        [_, _, 2] if buffer.texture.is_some() => 3,
        [_, _, channels @ (1 | 3 | 4)] => channels as u32,
        _ => return Err(format!("{SHAPES}, and `{name}` has shape {shape:?}").into()),
    };
    Ok([shape[1].try_into()?, shape[0].try_into()?, channels])
}

/// Refuses a buffer that this format cannot hold, by encoding its first row and its first column.
pub fn check(format: ImageFormat, buffer: BufferInfo<'_>) -> Attempt<()> {
    let [width, height, channels] = geometry(buffer)?;
    [[width, 1, channels], [1, height, channels]].into_iter().try_for_each(|geometry| {
        let samples = Samples::U8(vec![0; geometry.iter().map(|&extent| extent as usize).product()]);
        Drawing { format, geometry, samples }.encode(Cursor::new(Vec::new()))
    })
}

impl Drawing {
    /// It is as deep as `depth`, if its format can be. Also gives notes on what it does not hold.
    pub fn of(
        program: &Program,
        buffer: BufferInfo<'_>,
        format: ImageFormat,
        depth: Depth,
    ) -> Attempt<(Drawing, Vec<String>)> {
        let depth = depth.min(match format {
            ImageFormat::Tiff => Depth::F64,
            ImageFormat::Png | ImageFormat::Pnm => Depth::U16,
            _ => Depth::U8,
        });
        let geometry = geometry(buffer)?;
        let (samples, notes) = levels::draw(program, buffer, geometry[2] as usize, depth)?;
        Ok((Drawing { format, geometry, samples }, notes))
    }

    pub fn encode(mut self, mut file: impl Write + Seek) -> Attempt<()> {
        let ([width, height, channels], is_deep) = (self.geometry, matches!(self.samples, Samples::U16(_)));
        let color = match channels {
            1 => [ColorType::L8, ColorType::L16],
            3 => [ColorType::Rgb8, ColorType::Rgb16],
            _ => [ColorType::Rgba8, ColorType::Rgba16],
        }[usize::from(is_deep)];
        match self.format {
            ImageFormat::Tiff => tiff_file::encode(file, &self.samples, self.geometry),
            ImageFormat::Pnm if color.has_alpha() => {
                Err(format!("PNM has no alpha, so it cannot hold {color:?}").into())
            }
            // The `image` crate writes 16-bit color only as PAM, which few programs read.
            ImageFormat::Pnm => {
                if let Samples::U16(all) = &mut self.samples {
                    all.iter_mut().for_each(|sample| *sample = sample.to_be());
                }
                let (kind, white) = (if color.has_color() { 6 } else { 5 }, if is_deep { 65535 } else { 255 });
                write!(file, "P{kind}\n{width} {height} {white}\n")?;
                Ok(file.write_all(self.samples.as_buffer(0).as_bytes())?)
            }
            format => {
                let samples = self.samples.as_buffer(0);
                Ok(image::write_buffer_with_format(&mut file, samples.as_bytes(), width, height, color, format)?)
            }
        }
    }
}
