//! Textures and samplers, as Rust kernels see them.

use std::marker::PhantomData;

use super::expansion::{FloatTexels, HasShape, Items, Receiver, Referent, Texels};
use super::shaped::Sealed;
use crate::{Coordinate, Coordinates, Scalar, Value, Vec2, Vec3, Vec4};

/// A texture with one to three axes, as a kernel sees it: four `f32`s, `i32`s or `u32`s at each place, whatever its
/// format. A kernel takes a reference to one, and is given a [`TextureRef`](crate::texture::TextureRef). The host has none.
///
/// Coordinates are in the order of its shape, as in `[y, x]`. Outside it a load gives a texel of zero bits, and a store
/// is dropped.
#[derive(Debug)]
pub struct Texture<T, const RANK: usize>(PhantomData<T>);

/// Where a texture of so many axes is sampled, from 0 to 1 across it: `u`, `Vec2::new(u, v)`, `Vec3::new(u, v, w)`, or for
/// an array `(layer, Vec2::new(u, v))`. `u` runs along x. It is sealed.
pub trait Position<const RANK: usize> {
    #[doc(hidden)]
    fn seal(_: Sealed);
}

macro_rules! positions {
    ($([$($generics:tt)*] $rank:literal: $ty:ty;)*) => {$(
        impl<$($generics)*> Position<$rank> for $ty {
            fn seal(_: Sealed) {}
        }
    )*};
}

positions! {
    [] 1: f32;
    [] 2: Vec2<f32>;
    [] 3: Vec3<f32>;
    [Layer: Coordinate] 3: (Layer, Vec2<f32>);
}

macro_rules! in_kernels {
    ($($(#[$doc:meta])* fn $name:ident($receiver:ty $(, $input:ident: $ty:ty)*) $(-> $result:ty)?;)*) => {$(
        $(#[$doc])*
        pub fn $name(self: $receiver $(, $input: $ty)*) $(-> $result)? {
            $(let _ = $input;)*
            unreachable!("only a kernel has a texture")
        }
    )*};
}

impl<T: Scalar, const RANK: usize> Texture<T, RANK> {
    in_kernels! {
        /// The extent of each axis.
        fn shape(&Self) -> [i32; RANK];
        /// How many mip levels it has.
        fn levels(&Self) -> u32;
        /// The same texture, whose other methods then mean this level in place of the first.
        fn level(&Self, level: impl Coordinate) -> &Self;
        /// The texel at a place. A channel that the format lacks is 0, and alpha 1.
        fn load(&Self, at: impl Coordinates<RANK>) -> Vec4<T>;
        /// Stores a texel, clamped and rounded to the format.
        fn store(&mut Self, at: impl Coordinates<RANK>, texel: Vec4<T>);
        /// One channel of the four texels around a position, in the order of WGSL's `textureGather`.
        fn gather(&Self, sampler: Sampler, at: impl Position<RANK>, channel: u32) -> Vec4<T>;
    }
}

impl<const RANK: usize> Texture<f32, RANK> {
    in_kernels! {
        /// Filters one level, with the sampler's `mag_filter`.
        fn sample(&Self, sampler: Sampler, at: impl Position<RANK>) -> Vec4<f32>;
        /// Filters at a level of detail, which may lie between two levels.
        fn sample_level(&Self, sampler: Sampler, at: impl Position<RANK>, lod: f32) -> Vec4<f32>;
        /// As `sample`, of 1 where `reference` passes the sampler's comparison with a texel's red, and of 0 elsewhere.
        fn sample_compare(&Self, sampler: Sampler, at: impl Position<RANK>, reference: f32) -> f32;
    }
}

impl<T, const RANK: usize> Receiver for Texture<T, RANK> {
    type Base = Self;
}

impl<T, const RANK: usize> Referent for Texture<T, RANK> {
    type Item = T;
    type Handle<Buffer, Texture> = Texture;
    const ITEMS: Items = Items::Texture(RANK);
}

impl<T, const RANK: usize> HasShape for Texture<T, RANK> {}
impl<T, const RANK: usize> Texels for Texture<T, RANK> {}
impl<const RANK: usize> FloatTexels for Texture<f32, RANK> {}

/// How a texture is filtered. It is an ordinary value, which a kernel takes as an argument or has as a `const`.
// The compiler knows the order of its members, and the numbers of their variants.
#[derive(Clone, Copy, Debug, PartialEq, Value)]
pub struct Sampler {
    /// Along x.
    pub address_u: Address,
    /// Along y.
    pub address_v: Address,
    /// Along a volume's depth.
    pub address_w: Address,
    /// At a level of detail of 0.
    pub mag_filter: Filter,
    /// At any greater one.
    pub min_filter: Filter,
    /// Between two levels.
    pub mipmap_filter: Filter,
    /// Only the functions that compare use it.
    pub compare: Compare,
    /// The least level of detail.
    pub lod_min: f32,
    /// The greatest.
    pub lod_max: f32,
}

impl Sampler {
    /// With one filter and one address mode throughout.
    pub const fn new(filter: Filter, address: Address) -> Sampler {
        Sampler {
            address_u: address,
            address_v: address,
            address_w: address,
            mag_filter: filter,
            min_filter: filter,
            mipmap_filter: filter,
            compare: Compare::Less,
            lod_min: 0.0,
            lod_max: 32.0,
        }
    }
}

/// WebGPU's: the nearest texel, clamped to the edge.
impl Default for Sampler {
    fn default() -> Sampler {
        Sampler::new(Filter::Nearest, Address::ClampToEdge)
    }
}

/// What lies beyond the edges of the texels `a b c`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Value)]
pub enum Address {
    /// `a a | a b c | c c`
    ClampToEdge,
    /// `b c | a b c | a b`
    Repeat,
    /// `b a | a b c | c b`
    MirrorRepeat,
}

/// What lies between texels, or between levels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Value)]
pub enum Filter {
    /// The nearest one.
    Nearest,
    /// A blend of those on either side.
    Linear,
}

/// When a reference passes, beside a texel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Value)]
pub enum Compare {
    /// Never.
    Never,
    /// `reference < texel`
    Less,
    /// `reference == texel`
    Equal,
    /// `reference <= texel`
    LessEqual,
    /// `reference > texel`
    Greater,
    /// `reference != texel`
    NotEqual,
    /// `reference >= texel`
    GreaterEqual,
    /// Always.
    Always,
}
