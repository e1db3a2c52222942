//! An image in memory, with its samples as its file has them.

use image::metadata::Orientation;
use image::{DynamicImage, GenericImageView};
pub use tiff::decoder::DecodingResult as Samples;

/// What a sample is, from the shallowest to the deepest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    U8,
    U16,
    U32,
    F32,
    F64,
}

impl Depth {
    pub const ALL: [Depth; 5] = [Depth::U8, Depth::U16, Depth::U32, Depth::F32, Depth::F64];

    /// The sample that is white, unless they are floats.
    pub fn greatest(self) -> Option<f64> {
        match self {
            Depth::U8 => Some(u8::MAX.into()),
            Depth::U16 => Some(u16::MAX.into()),
            Depth::U32 => Some(u32::MAX.into()),
            Depth::F32 | Depth::F64 => None,
        }
    }
}

pub struct Raster {
    /// As it is stored, before it is turned.
    pub width: usize,
    pub height: usize,
    /// Gray or RGB, and then any alpha.
    pub channels: usize,
    pub samples: Samples,
    /// How many samples apart two pixels are, and two channels.
    pub strides: [usize; 2],
    pub orientation: Orientation,
}

impl Raster {
    pub fn of(image: DynamicImage, orientation: Orientation) -> Raster {
        let ((width, height), channels) = (image.dimensions(), usize::from(image.color().channel_count()));
        let samples = match image {
            DynamicImage::ImageLuma16(image) => Samples::U16(image.into_raw()),
            DynamicImage::ImageLumaA16(image) => Samples::U16(image.into_raw()),
            DynamicImage::ImageRgb16(image) => Samples::U16(image.into_raw()),
            DynamicImage::ImageRgba16(image) => Samples::U16(image.into_raw()),
            DynamicImage::ImageRgb32F(image) => Samples::F32(image.into_raw()),
            DynamicImage::ImageRgba32F(image) => Samples::F32(image.into_raw()),
            image => Samples::U8(image.into_bytes()),
        };
        Raster {
            width: width as usize,
            height: height as usize,
            channels,
            samples,
            strides: [channels, 1],
            orientation,
        }
    }

    pub fn depth(&self) -> Depth {
        match self.samples {
            Samples::U8(_) | Samples::I8(_) => Depth::U8,
            Samples::U16(_) | Samples::I16(_) => Depth::U16,
            Samples::U32(_) | Samples::I32(_) => Depth::U32,
            Samples::F16(_) | Samples::F32(_) => Depth::F32,
            Samples::U64(_) | Samples::I64(_) | Samples::F64(_) => Depth::F64,
        }
    }

    /// The sample that is white. Black is 0.
    pub fn white(&self) -> f64 {
        self.depth().greatest().unwrap_or(1.0)
    }

    /// Its height and width, once it is turned.
    pub fn shape(&self) -> [usize; 2] {
        if self.orientation.to_exif() > 4 { [self.width, self.height] } else { [self.height, self.width] }
    }

    /// Red, green, blue and alpha, at a place in the turned image.
    pub fn pixel(&self, row: usize, column: usize) -> [f64; 4] {
        // EXIF's orientations 5 to 8 are 1 to 4 with the axes exchanged.
        let exif = self.orientation.to_exif();
        let (y, x) = if exif > 4 { (column, row) } else { (row, column) };
        let x = if matches!(exif, 2 | 3 | 7 | 8) { self.width - 1 - x } else { x };
        let y = if matches!(exif, 3 | 4 | 6 | 7) { self.height - 1 - y } else { y };
        let channel = |channel| self.sample(y * self.width + x, channel);
        let [red, green, blue] = if self.channels < 3 { [channel(0); 3] } else { [0, 1, 2].map(channel) };
        [red, green, blue, if self.has_alpha() { channel(self.channels - 1) } else { self.white() }]
    }

    pub fn has_alpha(&self) -> bool {
        self.channels.is_multiple_of(2)
    }

    pub fn has_transparency(&self) -> bool {
        self.has_alpha() && (0..self.width * self.height).any(|at| self.sample(at, self.channels - 1) < self.white())
    }

    /// A signed sample counts from its type's least value, which is black.
    pub fn sample(&self, pixel: usize, channel: usize) -> f64 {
        let index = pixel * self.strides[0] + channel * self.strides[1];
        match &self.samples {
            Samples::U8(all) => all[index].into(),
            Samples::U16(all) => all[index].into(),
            Samples::U32(all) => all[index].into(),
            Samples::U64(all) => all[index] as f64 / u64::MAX as f64,
            Samples::I8(all) => all[index].abs_diff(i8::MIN).into(),
            Samples::I16(all) => all[index].abs_diff(i16::MIN).into(),
            Samples::I32(all) => all[index].abs_diff(i32::MIN).into(),
            Samples::I64(all) => all[index].abs_diff(i64::MIN) as f64 / u64::MAX as f64,
            Samples::F16(all) => all[index].into(),
            Samples::F32(all) => all[index].into(),
            Samples::F64(all) => all[index],
        }
    }
}

/// Room for so many, or an error in place of an abort.
pub fn with_capacity(depth: Depth, len: usize) -> Result<Samples, std::collections::TryReserveError> {
    fn room<T>(len: usize) -> Result<Vec<T>, std::collections::TryReserveError> {
        let mut samples = Vec::new();
        samples.try_reserve_exact(len).map(|()| samples)
    }
    match depth {
        Depth::U8 => room(len).map(Samples::U8),
        Depth::U16 => room(len).map(Samples::U16),
        Depth::U32 => room(len).map(Samples::U32),
        Depth::F32 => room(len).map(Samples::F32),
        Depth::F64 => room(len).map(Samples::F64),
    }
}

/// Appends a level, where 0 is black and 1 is white. Integers clip it, and take NaN for black.
pub fn push(samples: &mut Samples, level: f64) {
    match samples {
        Samples::U8(all) => all.push((level * f64::from(u8::MAX)).round() as u8),
        Samples::U16(all) => all.push((level * f64::from(u16::MAX)).round() as u16),
        Samples::U32(all) => all.push((level * f64::from(u32::MAX)).round() as u32),
        Samples::F32(all) => all.push(level as f32),
        Samples::F64(all) => all.push(level),
        _ => unreachable!("no depth has such samples"),
    }
}
