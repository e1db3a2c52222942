//! A texture is a buffer with a format. Its texels are row-major, with no padding, and its mip levels follow each other.

use super::Element;
use crate::diagnostic::{Diagnostic, Result, Span};

/// What the bits of a channel mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// A fraction from 0 to 1.
    Unorm,
    /// As `Unorm`, and all but alpha go through the sRGB curve.
    Srgb,
    /// A fraction from -1 to 1.
    Snorm,
    Uint,
    Sint,
    /// IEEE's, or with fewer than 16 bits a half's exponent and no sign.
    Float,
    /// Three mantissas, with one exponent above them.
    SharedExponent,
}

macro_rules! formats {
    ($($variant:ident $name:literal $encoding:ident $bits:tt,)*) => {
        /// How a texture holds its texels: one of WebGPU's uncompressed formats. Each has the name of wgpu's variant.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum TextureFormat {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl TextureFormat {
            /// Every format.
            pub const ALL: &[TextureFormat] = &[$(TextureFormat::$variant),*];

            /// Its name, its encoding, and the bits of each channel from the lowest on.
            const fn row(self) -> (&'static str, Encoding, &'static [u32]) {
                match self {
                    $(TextureFormat::$variant => ($name, Encoding::$encoding, &$bits),)*
                }
            }
        }
    };
}

formats! {
    R8Unorm "r8unorm" Unorm [8],
    R8Snorm "r8snorm" Snorm [8],
    R8Uint "r8uint" Uint [8],
    R8Sint "r8sint" Sint [8],
    R16Unorm "r16unorm" Unorm [16],
    R16Snorm "r16snorm" Snorm [16],
    R16Uint "r16uint" Uint [16],
    R16Sint "r16sint" Sint [16],
    R16Float "r16float" Float [16],
    Rg8Unorm "rg8unorm" Unorm [8, 8],
    Rg8Snorm "rg8snorm" Snorm [8, 8],
    Rg8Uint "rg8uint" Uint [8, 8],
    Rg8Sint "rg8sint" Sint [8, 8],
    R32Uint "r32uint" Uint [32],
    R32Sint "r32sint" Sint [32],
    R32Float "r32float" Float [32],
    Rg16Unorm "rg16unorm" Unorm [16, 16],
    Rg16Snorm "rg16snorm" Snorm [16, 16],
    Rg16Uint "rg16uint" Uint [16, 16],
    Rg16Sint "rg16sint" Sint [16, 16],
    Rg16Float "rg16float" Float [16, 16],
    Rgba8Unorm "rgba8unorm" Unorm [8, 8, 8, 8],
    Rgba8UnormSrgb "rgba8unorm-srgb" Srgb [8, 8, 8, 8],
    Rgba8Snorm "rgba8snorm" Snorm [8, 8, 8, 8],
    Rgba8Uint "rgba8uint" Uint [8, 8, 8, 8],
    Rgba8Sint "rgba8sint" Sint [8, 8, 8, 8],
    Bgra8Unorm "bgra8unorm" Unorm [8, 8, 8, 8],
    Bgra8UnormSrgb "bgra8unorm-srgb" Srgb [8, 8, 8, 8],
    Rgb9e5Ufloat "rgb9e5ufloat" SharedExponent [9, 9, 9],
    Rgb10a2Uint "rgb10a2uint" Uint [10, 10, 10, 2],
    Rgb10a2Unorm "rgb10a2unorm" Unorm [10, 10, 10, 2],
    Rg11b10Ufloat "rg11b10ufloat" Float [11, 11, 10],
    Rg32Uint "rg32uint" Uint [32, 32],
    Rg32Sint "rg32sint" Sint [32, 32],
    Rg32Float "rg32float" Float [32, 32],
    Rgba16Unorm "rgba16unorm" Unorm [16, 16, 16, 16],
    Rgba16Snorm "rgba16snorm" Snorm [16, 16, 16, 16],
    Rgba16Uint "rgba16uint" Uint [16, 16, 16, 16],
    Rgba16Sint "rgba16sint" Sint [16, 16, 16, 16],
    Rgba16Float "rgba16float" Float [16, 16, 16, 16],
    Rgba32Uint "rgba32uint" Uint [32, 32, 32, 32],
    Rgba32Sint "rgba32sint" Sint [32, 32, 32, 32],
    Rgba32Float "rgba32float" Float [32, 32, 32, 32],
    Stencil8 "stencil8" Uint [8],
    Depth16Unorm "depth16unorm" Unorm [16],
    Depth24Plus "depth24plus" Float [32],
    Depth32Float "depth32float" Float [32],
}

impl TextureFormat {
    /// As WebGPU and graph files spell it.
    pub const fn name(self) -> &'static str {
        self.row().0
    }

    /// The type of its buffer: that of a channel, or `u32` if its channels are packed into one.
    pub fn element(self) -> Element {
        match (self.encoding(), self.bits()[0]) {
            (Encoding::Float, 16) => Element::F16,
            (Encoding::Float, 32) => Element::F32,
            (Encoding::Snorm | Encoding::Sint, 8) => Element::I8,
            (Encoding::Snorm | Encoding::Sint, 16) => Element::I16,
            (Encoding::Sint, _) => Element::I32,
            (_, 8) => Element::U8,
            (_, 16) => Element::U16,
            _ => Element::U32,
        }
    }

    /// Whether all the channels of a texel share one element.
    pub fn is_packed(self) -> bool {
        !self.bits()[0].is_multiple_of(8)
    }

    /// For each channel in memory, which of red, green, blue and alpha it is.
    pub fn channels(self) -> &'static [usize] {
        let is_bgra = matches!(self, TextureFormat::Bgra8Unorm | TextureFormat::Bgra8UnormSrgb);
        if is_bgra { &[2, 1, 0, 3] } else { &[0, 1, 2, 3][..self.bits().len()] }
    }

    /// The element that stands for 1, if its elements are fractions.
    pub fn unit(self) -> Option<u32> {
        self.encoding().unit(self.bits()[0]).filter(|_| !self.is_packed())
    }

    /// The bytes of one texel.
    pub fn texel_bytes(self) -> u64 {
        if self.is_packed() { 4 } else { self.element().size() * self.bits().len() as u64 }
    }
}

/// What only the compiler asks of a format.
pub trait Texel: Copy {
    fn encoding(self) -> Encoding;
    fn bits(self) -> &'static [u32];
    /// The type of the four numbers that a kernel sees.
    fn sampled(self) -> Element;
    /// The same format without the sRGB curve. WebGPU lets a view take either.
    fn linear(self) -> Self;
    fn is_depth(self) -> bool;
}

#[doc(hidden)]
impl Texel for TextureFormat {
    fn encoding(self) -> Encoding {
        self.row().1
    }

    fn bits(self) -> &'static [u32] {
        self.row().2
    }

    fn sampled(self) -> Element {
        match self.encoding() {
            Encoding::Uint => Element::U32,
            Encoding::Sint => Element::I32,
            _ => Element::F32,
        }
    }

    fn linear(self) -> Self {
        match self {
            TextureFormat::Rgba8UnormSrgb => TextureFormat::Rgba8Unorm,
            TextureFormat::Bgra8UnormSrgb => TextureFormat::Bgra8Unorm,
            other => other,
        }
    }

    fn is_depth(self) -> bool {
        matches!(self, TextureFormat::Depth16Unorm | TextureFormat::Depth24Plus | TextureFormat::Depth32Float)
    }
}

/// As WebGPU and graph files spell it.
impl std::fmt::Display for TextureFormat {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.name())
    }
}

impl Encoding {
    /// The integer of so many bits that stands for 1, if it is one of fractions.
    pub fn unit(self, bits: u32) -> Option<u32> {
        match self {
            Encoding::Unorm | Encoding::Srgb => Some((1 << bits) - 1),
            Encoding::Snorm => Some((1 << (bits - 1)) - 1),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Texture {
    pub format: TextureFormat,
    /// That of its first level: `[w]`, `[h, w]` or `[layers or depth, h, w]`, and then the elements of one texel.
    pub shape: Vec<u64>,
    pub levels: u32,
    /// Whether the first of three axes is halved from level to level, as a volume's is and an array's is not.
    pub is_volume: bool,
}

impl Texture {
    /// With one level.
    pub fn new(format: TextureFormat, extents: &[u64]) -> Texture {
        let shape = extents.iter().copied().chain([format.texel_bytes() / format.element().size()]).collect();
        Texture { format, shape, levels: 1, is_volume: false }
    }

    pub fn require_valid(&self, name: &str, span: Span) -> Result<()> {
        self.fault().map_or(Ok(()), |fault| Err(Diagnostic::input(span, format!("the texture `{name}` {fault}"))))
    }

    fn fault(&self) -> Option<String> {
        let extents = self.extents();
        let halved = (0..extents.len()).filter(|&axis| self.is_halved(axis)).map(|axis| extents[axis]);
        let most = halved.max().unwrap_or(1).max(1).ilog2() + 1;
        if !(1..=3).contains(&extents.len()) {
            Some(format!("has the shape {extents:?}, but a texture's is [w], [h, w] or [layers or depth, h, w]"))
        } else if extents.iter().any(|&extent| extent > i32::MAX as u64) {
            Some(format!("has the shape {extents:?}, but an axis has at most {} texels", i32::MAX))
        } else if self.is_volume && extents.len() != 3 {
            Some(format!("has the shape {extents:?}, but a volume has three axes"))
        } else {
            let message =
                || format!("has the shape {extents:?}, which allows 1 to {most} mip levels, not {}", self.levels);
            (!(1..=most).contains(&self.levels)).then(message)
        }
    }

    /// Of its first level, in texels.
    pub fn extents(&self) -> &[u64] {
        &self.shape[..self.shape.len() - 1]
    }

    pub fn is_halved(&self, axis: usize) -> bool {
        axis > 0 || self.is_volume || self.extents().len() < 3
    }

    /// So many of its levels, from `first` on.
    #[must_use]
    pub fn levels_from(&self, first: u32, levels: u32) -> Texture {
        let shrunk = |(axis, &extent): (usize, &u64)| match self.is_halved(axis) {
            true => (extent >> first).max(extent.min(1)),
            false => extent,
        };
        let extents: Vec<_> = self.extents().iter().enumerate().map(shrunk).collect();
        Texture { levels, is_volume: self.is_volume, ..Texture::new(self.format, &extents) }
    }

    /// The texels in the levels before this one.
    pub fn texels_before(&self, level: u32) -> u64 {
        (0..level).map(|level| super::product(self.levels_from(level, 1).extents())).fold(0, u64::saturating_add)
    }

    pub fn bytes_before(&self, level: u32) -> u64 {
        self.texels_before(level).saturating_mul(self.format.texel_bytes())
    }

    /// Several levels make no one array, so their buffer is a list of texels.
    pub fn buffer_shape(&self) -> Vec<u64> {
        if self.levels == 1 {
            return self.shape.clone();
        }
        Texture::new(self.format, &[self.texels_before(self.levels)]).shape
    }
}
