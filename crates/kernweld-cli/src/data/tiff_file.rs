//! TIFF, which has many more kinds of sample than the `image` crate passes on.

use std::io::{Cursor, Seek, Write};

use image::metadata::Orientation;
use tiff::ColorType;
use tiff::decoder::{ChunkType, Decoder, Limits};
use tiff::encoder::{TiffEncoder, colortype};
use tiff::tags::{PhotometricInterpretation, Tag};

use super::Attempt;
use super::picture::MAX_DECODED_BYTES;
use super::raster::{self, Raster, Samples};

/// Classic TIFF and BigTIFF, in either byte order.
pub fn is_tiff(bytes: &[u8]) -> bool {
    matches!(bytes, [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..])
}

/// Gives the first page, and whether there are more.
pub fn decode(mut bytes: Vec<u8>) -> Attempt<(Raster, bool)> {
    apply_fill_order(&mut bytes)?;
    let palette = take_palette(&mut bytes)?;
    let mut limits = Limits::default();
    (limits.decoding_buffer_size, limits.intermediate_buffer_size) = (MAX_DECODED_BYTES, MAX_DECODED_BYTES);
    let mut decoder = Decoder::new(Cursor::new(bytes))?.with_limits(limits.clone());
    let ((width, height), color) = (decoder.dimensions()?, decoder.colortype()?);
    let (width, height, bits) = (width as usize, height as usize, usize::from(color.bit_depth()));
    let channels = match color {
        ColorType::Gray(1 | 2 | 4) => 1,
        _ if !matches!(bits, 8 | 16 | 32 | 64) => return Err(unsupported(color)),
        ColorType::Gray(_) | ColorType::GrayA(_) | ColorType::RGB(_) | ColorType::RGBA(_) => color.num_samples(),
        ColorType::Multiband { num_samples: ..=4, .. } | ColorType::CMYK(_) | ColorType::YCbCr(8) => {
            color.num_samples()
        }
        _ => return Err(unsupported(color)),
    } as usize;
    let layout = decoder.image_buffer_layout()?;
    if layout.complete_len > MAX_DECODED_BYTES {
        return Err(format!("it has over {} MiB of samples, which is the limit", MAX_DECODED_BYTES >> 20).into());
    }
    let mut samples = Samples::U8(Vec::new());
    if layout.planes > 1 && decoder.get_chunk_type() == ChunkType::Tile {
        samples.resize_to(&layout, &limits)?;
        read_tiled_planes(&mut decoder, samples.as_buffer(0).as_bytes_mut(), bits / 8)?;
    } else {
        decoder.read_image_to_buffer(&mut samples)?;
    }
    if samples.as_buffer(0).byte_len() < (width * channels * bits).div_ceil(8) * height {
        return Err(unsupported(color));
    }
    if let (Samples::U8(packed), ..8) = (&samples, bits) {
        // An index into a palette stays as it is.
        let scale = if palette.is_some() { 1 } else { u8::MAX / ((1 << bits) - 1) };
        let unpack = |row: &[u8], x: usize| (row[x * bits / 8] << (x * bits % 8) >> (8 - bits)) * scale;
        let rows = packed.chunks((width * bits).div_ceil(8)).take(height);
        samples = Samples::U8(rows.flat_map(|row| (0..width).map(move |x| unpack(row, x))).collect());
    }
    let orientation = decoder.find_tag_unsigned(Tag::Orientation).ok().flatten().and_then(Orientation::from_exif);
    let mut raster = Raster {
        width,
        height,
        channels,
        samples,
        strides: if layout.planes > 1 { [1, width * height] } else { [channels, 1] },
        orientation: orientation.unwrap_or(Orientation::NoTransforms),
    };
    if palette.is_some() || matches!(color, ColorType::CMYK(_) | ColorType::YCbCr(_)) {
        raster = to_rgb(raster, color, palette)?;
    }
    Ok((raster, decoder.more_images()))
}

/// The decoder panics on such an image, since it allows for the padding below the last tiles only in the first plane.
fn read_tiled_planes(decoder: &mut Decoder<Cursor<Vec<u8>>>, planes: &mut [u8], sample_bytes: usize) -> Attempt<()> {
    let ((width, height), (tile_width, tile_height)) = (decoder.dimensions()?, decoder.chunk_dimensions());
    let (row_bytes, mut index) = (width as usize * sample_bytes, 0);
    for plane in planes.chunks_mut(row_bytes * height as usize) {
        for band in plane.chunks_mut(row_bytes * tile_height as usize) {
            for left in (0..width).step_by(tile_width as usize) {
                let [start, len] = [left, tile_width.min(width - left)].map(|pixels| pixels as usize * sample_bytes);
                let mut tile = decoder.read_chunk(index)?;
                for (row, part) in band.chunks_mut(row_bytes).zip(tile.as_buffer(0).as_bytes().chunks_exact(len)) {
                    row[start..start + len].copy_from_slice(part);
                }
                index += 1;
            }
        }
    }
    Ok(())
}

fn unsupported(color: ColorType) -> Box<dyn std::error::Error> {
    format!("its samples are {color:?}, which is not supported\n  = save it as PNG or .npy").into()
}

/// Fax software puts the first bit lowest in each stored byte, which the decoder does not heed.
fn apply_fill_order(bytes: &mut [u8]) -> Attempt<()> {
    let mut decoder = Decoder::new(Cursor::new(&*bytes))?;
    if decoder.find_tag_unsigned(Tag::FillOrder)? != Some(2_u16) {
        return Ok(());
    }
    let [starts, lengths] = match decoder.get_chunk_type() {
        ChunkType::Strip => [Tag::StripOffsets, Tag::StripByteCounts],
        ChunkType::Tile => [Tag::TileOffsets, Tag::TileByteCounts],
    };
    let mut chunks: Vec<_> =
        decoder.get_tag_u64_vec(starts)?.into_iter().zip(decoder.get_tag_u64_vec(lengths)?).collect();
    // Chunks may share their bytes.
    chunks.sort_unstable();
    let mut done = 0;
    for (start, len) in chunks {
        let end = start.saturating_add(len).min(bytes.len() as u64) as usize;
        let fresh = bytes.get_mut(done.max(start as usize)..end).unwrap_or_default();
        fresh.iter_mut().for_each(|byte| *byte = byte.reverse_bits());
        done = done.max(end);
    }
    Ok(())
}

/// The decoder reads no palette image. So the file is relabelled as gray, and its indices are looked up afterwards.
fn take_palette(bytes: &mut [u8]) -> Attempt<Option<Vec<u16>>> {
    let mut decoder = Decoder::new(Cursor::new(&*bytes))?;
    if decoder.find_tag_unsigned(Tag::PhotometricInterpretation)?
        != Some(PhotometricInterpretation::RGBPalette.to_u16())
    {
        return Ok(None);
    }
    let (palette, directory) = (decoder.get_tag_u16_vec(Tag::ColorMap)?, decoder.ifd_pointer().map_or(0, |it| it.0));
    // A directory is a count and then entries, each a tag, a type, a count and a value. BigTIFF's are wider.
    let (head, entry, value) = if bytes[2] == 43 || bytes[3] == 43 { (8, 20, 12) } else { (2, 12, 8) };
    let short = if bytes[0] == b'I' { u16::to_le_bytes } else { u16::to_be_bytes };
    let mut entries = bytes.get_mut(directory as usize + head..).unwrap_or_default().chunks_exact_mut(entry);
    if let Some(entry) = entries.find(|entry| entry.starts_with(&short(Tag::PhotometricInterpretation.to_u16()))) {
        entry[value..value + 2].copy_from_slice(&short(PhotometricInterpretation::BlackIsZero.to_u16()));
    }
    Ok(Some(palette))
}

fn to_rgb(raster: Raster, color: ColorType, palette: Option<Vec<u16>>) -> Attempt<Raster> {
    let (pixels, white) = (raster.width * raster.height, raster.white());
    let (depth, palette) = palette.map_or((raster.depth(), None), |palette| {
        let (depth, levels) = palette_levels(&palette);
        (depth, Some(levels))
    });
    let channels = if palette.is_some() && raster.has_alpha() { 4 } else { 3 };
    let mut samples = raster::with_capacity(depth, channels * pixels)?;
    for pixel in 0..pixels {
        let level = |channel| raster.sample(pixel, channel) / white;
        let rgb = match (&palette, color) {
            (Some(levels), _) => {
                let (index, colors) = (raster.sample(pixel, 0) as usize, levels.len() / 3);
                if index >= colors {
                    return Err("it is damaged: a pixel is not in its palette".into());
                }
                [0, 1, 2].map(|channel| levels[channel * colors + index])
            }
            (None, ColorType::CMYK(_)) => [0, 1, 2].map(|ink| (1.0 - level(ink)) * (1.0 - level(3))),
            // By Rec. 601 at full range, as in JPEG.
            (None, _) => {
                let [blue, red] = [1, 2].map(|channel| level(channel) - 128.0 / 255.0);
                [1.402 * red, -0.344_136 * blue - 0.714_136 * red, 1.772 * blue].map(|chroma| level(0) + chroma)
            }
        };
        rgb.into_iter().chain((channels == 4).then(|| level(1))).for_each(|level| raster::push(&mut samples, level));
    }
    Ok(Raster { channels, samples, strides: [channels, 1], ..raster })
}

/// A palette has 16 bits a sample. Most hold 8-bit colors, which writers multiply by 257, by 256 or by nothing.
fn palette_levels(palette: &[u16]) -> (raster::Depth, Vec<f64>) {
    let factor =
        [1, 257, 256].into_iter().find(|factor| palette.iter().all(|it| it % factor == 0 && it / factor < 256));
    let (depth, white) =
        factor.map_or((raster::Depth::U16, 65535.0), |factor| (raster::Depth::U8, 255.0 * f64::from(factor)));
    (depth, palette.iter().map(|&sample| f64::from(sample) / white).collect())
}

pub fn encode(file: impl Write + Seek, samples: &Samples, [width, height, channels]: [u32; 3]) -> Attempt<()> {
    let mut encoder = TiffEncoder::new(file)?;
    macro_rules! write {
        ($($variant:ident: $gray:ident $rgb:ident $rgba:ident),*) => {
            match (samples, channels) {
                $(
                    (Samples::$variant(all), 1) => encoder.write_image::<colortype::$gray>(width, height, all),
                    (Samples::$variant(all), 3) => encoder.write_image::<colortype::$rgb>(width, height, all),
                    (Samples::$variant(all), _) => encoder.write_image::<colortype::$rgba>(width, height, all),
                )*
                _ => unreachable!("no depth has such samples"),
            }
        };
    }
    Ok(write!(U8: Gray8 RGB8 RGBA8, U16: Gray16 RGB16 RGBA16, U32: Gray32 RGB32 RGBA32,
        F32: Gray32Float RGB32Float RGBA32Float, F64: Gray64Float RGB64Float RGBA64Float)?)
}
