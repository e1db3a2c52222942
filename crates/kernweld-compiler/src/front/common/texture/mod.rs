//! Textures, as loads from a buffer and stores to it. No pass or back end knows of them, so they fuse as buffers do and
//! give the same bits on CUDA and on the CPU.
//!
//! ```text
//! textureLoad(t, p, 0)    =>    word = t[p.y * w + p.x] if p.x < w && p.y < h
//!                               vec4(word & 255, word >> 8 & 255, ...) / 255
//! ```
//!
//! A kernel is imported for the format and the extents of each of its textures. Coordinates are row-major here, as a
//! shaped array's are.

mod declared;
mod sampling;
mod texel;

use std::rc::Rc;

pub use declared::{Class, Declared, Dimension};
pub use sampling::{Lookup, Sampler};

use super::code::Code;
use super::item::Item;
use super::place::Place;
use super::scalar::Scalar;
use super::scalar_value::ScalarValue;
use crate::diagnostic::Result;
use crate::graph::{BindingKind, Texture};

/// Red, green, blue and alpha.
pub type Color<'k> = [ScalarValue<'k>; 4];

/// A texture in a kernel, and the level of it that is meant.
#[derive(Clone)]
pub struct BoundTexture<'k> {
    code: &'k Code,
    texels: Place<'k>,
    pub texture: Rc<Texture>,
    /// A `u32`, which may be past the last.
    level: ScalarValue<'k>,
}

impl<'k> BoundTexture<'k> {
    /// Adds the next binding.
    pub fn bind(code: &'k Code, name: String, texture: Texture) -> Result<Item<'k>> {
        let texels = code.bind(name, BindingKind::Texture, texel::list(texture.format))?;
        Ok(Item::Texture(Rc::new(BoundTexture { code, texels, texture: Rc::new(texture), level: code.u32(0) })))
    }

    /// By an integer of any type.
    pub fn at_level(&self, level: ScalarValue<'k>) -> Self {
        BoundTexture { level: level.convert(Scalar::U32), ..self.clone() }
    }

    /// Those of the nearest level that it has, as `i32`s.
    pub fn extents(&self) -> Vec<ScalarValue<'k>> {
        let level = self.level.min(u64::from(self.texture.levels - 1));
        let of_axis = |(axis, &extent): (usize, &u64)| {
            let whole = self.code.u32(extent as u32);
            let is_halved = self.texture.levels > 1 && self.texture.is_halved(axis);
            if is_halved { (whole >> level).max(extent.min(1)) } else { whole }.convert(Scalar::I32)
        };
        self.texture.extents().iter().enumerate().map(of_axis).collect()
    }

    /// The texel at coordinates of any integer type. It is out of bounds if one of them or the level is.
    fn texel(&self, at: &[ScalarValue<'k>]) -> Place<'k> {
        let (texture, code) = (&*self.texture, self.code);
        let at: Vec<_> = at.iter().map(|coordinate| coordinate.convert(Scalar::I32)).collect();
        let first = |level| code.u32(texture.texels_before(level) as u32);
        // A level that is known keeps its indices affine, which fusion needs.
        if let Some(level) = self.level.known_bits().filter(|&level| level < texture.levels.into()) {
            let level = level as u32;
            let extents: Vec<_> = texture.levels_from(level, 1).extents().iter().map(|&extent| extent as u32).collect();
            let texels = if level == 0 { self.texels.clone() } else { self.texels.range(first(level), None) };
            return texels.shaped(&extents).item_at(&at);
        }
        let (mut index, mut is_inside) = (code.u32(0), self.level.lt(u64::from(texture.levels)));
        for (coordinate, extent) in at.into_iter().zip(self.extents()) {
            let [coordinate, extent] = [coordinate, extent].map(|lane| lane.convert(Scalar::U32));
            (index, is_inside) = (index * extent + coordinate, is_inside & coordinate.lt(extent));
        }
        let start = (1..texture.levels).fold(first(0), |start, n| self.level.eq(u64::from(n)).select(first(n), start));
        self.texels.item(start + index).only_if(is_inside)
    }

    /// Outside the texture, all of a texel's bits are zero.
    pub fn load(&self, at: &[ScalarValue<'k>]) -> Result<Color<'k>> {
        texel::decode(self.texture.format, &self.texel(at).load()?.lanes())
    }

    pub fn store(&self, at: &[ScalarValue<'k>], color: &[ScalarValue<'k>]) -> Result<()> {
        self.texel(at).store(&Item::from_lanes(texel::encode(self.texture.format, color)))
    }
}
