//! Filtering, by the formulas of Vulkan's specification, with weights that are `f32`s.
//!
//! A sampler is a value. Each of its choices is a `select`, which folds once the kernel is bound to constants, so that
//! only the loads of the chosen filter stay.

use super::{BoundTexture, Color};
use crate::diagnostic::Result;
use crate::front::common::code::Code;
use crate::front::common::edge::Edge;
use crate::front::common::item::Item;
use crate::front::common::scalar::Scalar;
use crate::front::common::scalar_value::ScalarValue;
use crate::front::common::types::{Kind, Shape, Ty};
use crate::ir::{Compare, Unary};

/// The members of the library's `Sampler`, whose enums number their variants as the comments here list them.
pub struct Sampler<'k> {
    /// For u, v and w: clamp, repeat or mirror.
    address: [ScalarValue<'k>; 3],
    /// For magnifying, for minifying and between levels: nearest or linear.
    filters: [ScalarValue<'k>; 3],
    /// A bit for each order of the reference and the texel that passes: less, equal and greater.
    compare: ScalarValue<'k>,
    lod: [ScalarValue<'k>; 2],
}

impl<'k> Sampler<'k> {
    pub fn ty() -> Ty {
        let integers = ["address_u", "address_v", "address_w", "mag_filter", "min_filter", "mipmap_filter", "compare"];
        let members = integers
            .map(|name| (name, Scalar::I32))
            .into_iter()
            .chain(["lod_min", "lod_max"].map(|name| (name, Scalar::F32)));
        let members = members
            .zip((0..).step_by(4))
            .map(|((name, scalar), at)| (name.into(), at, Shape::leaf(Kind::Scalar, scalar)));
        Shape::structure(members.collect(), 36)
    }

    pub fn of(code: &'k Code, sampler: &Item<'k>) -> Result<Self> {
        let m = (0..9).map(|member| Ok(sampler.part(code, member)?.lane())).collect::<Result<Vec<_>>>()?;
        Ok(Sampler { address: [m[0], m[1], m[2]], filters: [m[3], m[4], m[5]], compare: m[6], lod: [m[7], m[8]] })
    }

    /// Takes an `i32` along u, v or w into the texture.
    fn wrap(&self, axis: usize, coordinate: ScalarValue<'k>, extent: ScalarValue<'k>) -> ScalarValue<'k> {
        let mode = self.address[axis];
        let by = |edge: Edge| edge.apply(coordinate, extent);
        match mode.known_bits() {
            Some(mode) => by([Edge::Clamp, Edge::Wrap, Edge::Mirror][mode.min(2) as usize]),
            None => mode.eq(0).select(by(Edge::Clamp), mode.eq(1).select(by(Edge::Wrap), by(Edge::Mirror))),
        }
    }

    fn passes(&self, reference: ScalarValue<'k>, texel: ScalarValue<'k>) -> ScalarValue<'k> {
        let order =
            reference.lt(texel).select(self.compare.like(1), reference.eq(texel).select(self.compare.like(2), 4));
        (self.compare & order).convert(Scalar::Bool).convert(Scalar::F32)
    }
}

/// Where a texture is sampled.
#[derive(Default)]
pub struct Lookup<'k> {
    /// u, v and w, which run from 0 to 1 across the texture.
    pub position: Vec<ScalarValue<'k>>,
    /// Of an array. It is clamped.
    pub layer: Option<ScalarValue<'k>>,
    /// In texels, for as many of those axes as have one.
    pub offset: Vec<ScalarValue<'k>>,
    /// If there is one, each texel is compared with it before it is filtered.
    pub reference: Option<ScalarValue<'k>>,
}

impl<'k> BoundTexture<'k> {
    /// At the level that is meant, as it is magnified.
    pub fn sample(&self, sampler: &Sampler<'k>, lookup: &Lookup<'k>) -> Result<Color<'k>> {
        self.filtered(sampler, lookup, sampler.filters[0].eq(1))
    }

    /// At a level of detail, which is an `f32`.
    pub fn sample_at(&self, sampler: &Sampler<'k>, lookup: &Lookup<'k>, lod: ScalarValue<'k>) -> Result<Color<'k>> {
        let ([magnify, minify, between], [least, most]) = (sampler.filters, sampler.lod);
        let lod = lod.clamp(least, most);
        let is_linear = lod.gt(0.0).select(minify, magnify).eq(1);
        if self.texture.levels == 1 {
            return self.filtered(sampler, lookup, is_linear);
        }
        let lod = lod.clamp(0.0, f64::from(self.texture.levels - 1));
        let blends = between.eq(1);
        let lower = blends.select(lod.unary(Unary::Floor), (lod + 0.5).unary(Unary::Ceil) - 1.0);
        let at = |level: ScalarValue<'k>| self.at_level(level).filtered(sampler, lookup, is_linear);
        let first = at(lower)?;
        choose(blends, || Ok(blend(first, at(lod.unary(Unary::Ceil))?, lod - lower)), || Ok(first))
    }

    /// The level of detail at which a step along either of two vectors crosses one texel.
    pub fn lod(&self, steps: [&[ScalarValue<'k>]; 2]) -> ScalarValue<'k> {
        let [across, down] = steps.map(|step| {
            let texels =
                step.iter().zip(self.extents().into_iter().rev()).map(|(&d, extent)| d * extent.convert(Scalar::F32));
            texels.fold(self.code.f32(0.0), |sum, texels| sum + texels * texels)
        });
        across.max(down).unary(Unary::Log2) * 0.5
    }

    /// A position that is no nearer to an edge than the centre of the texel there.
    pub fn within_centres(&self, position: &[ScalarValue<'k>]) -> Vec<ScalarValue<'k>> {
        let half = |extent: ScalarValue<'k>| self.code.f32(0.5) / extent.convert(Scalar::F32);
        let axes = position.iter().zip(self.extents().into_iter().rev());
        axes.map(|(&at, extent)| at.clamp(half(extent), at.like(1.0) - half(extent))).collect()
    }

    /// One channel of the four texels that a linear filter would take, from the lower left on and counterclockwise.
    pub fn gather(&self, sampler: &Sampler<'k>, lookup: &Lookup<'k>, channel: usize) -> Result<Color<'k>> {
        let ends = self.neighbours(sampler, lookup);
        let tap = |u: usize, v: usize| Ok(self.tap(sampler, lookup, &[ends[0].0[u], ends[1].0[v]])?[channel]);
        Ok([tap(0, 1)?, tap(1, 1)?, tap(1, 0)?, tap(0, 0)?])
    }

    fn filtered(&self, sampler: &Sampler<'k>, lookup: &Lookup<'k>, is_linear: ScalarValue<'k>) -> Result<Color<'k>> {
        let nearest = || {
            let axes =
                self.in_texels(lookup).map(|(axis, at, extent)| sampler.wrap(axis, lookup.texel(axis, at), extent));
            self.tap(sampler, lookup, &axes.collect::<Vec<_>>())
        };
        choose(is_linear, || self.interpolated(sampler, lookup, &self.neighbours(sampler, lookup), &[]), nearest)
    }

    /// For u, v and w: its number, the position in texels, and the extent.
    fn in_texels(&self, lookup: &Lookup<'k>) -> impl Iterator<Item = (usize, ScalarValue<'k>, ScalarValue<'k>)> {
        let axes = lookup.position.iter().zip(self.extents().into_iter().rev()).enumerate();
        axes.map(|(axis, (&at, extent))| (axis, (at * extent.convert(Scalar::F32)).clamp(-FAR, FAR), extent))
    }

    /// For each axis, the texels whose centres are on either side, and the weight of the second.
    fn neighbours(&self, sampler: &Sampler<'k>, lookup: &Lookup<'k>) -> Vec<Neighbours<'k>> {
        let of_axis = |(axis, at, extent): (usize, ScalarValue<'k>, _)| {
            let (at, first) = (at - 0.5, lookup.texel(axis, at - 0.5));
            ([first, first + 1].map(|texel| sampler.wrap(axis, texel, extent)), at - at.unary(Unary::Floor))
        };
        self.in_texels(lookup).map(of_axis).collect()
    }

    /// Blends along the `open` axes, at these coordinates of the later ones.
    fn interpolated(
        &self,
        sampler: &Sampler<'k>,
        lookup: &Lookup<'k>,
        open: &[Neighbours<'k>],
        later: &[ScalarValue<'k>],
    ) -> Result<Color<'k>> {
        let Some(((ends, weight), open)) = open.split_last() else { return self.tap(sampler, lookup, later) };
        let [first, second] = ends.map(|end| self.interpolated(sampler, lookup, open, &[&[end], later].concat()));
        Ok(blend(first?, second?, *weight))
    }

    /// The texel at coordinates along u, v and w, which are inside.
    fn tap(&self, sampler: &Sampler<'k>, lookup: &Lookup<'k>, at: &[ScalarValue<'k>]) -> Result<Color<'k>> {
        let layer = lookup.layer.map(|layer| layer.clamp(0, self.texture.extents()[0].saturating_sub(1)));
        let at: Vec<_> = layer.into_iter().chain(at.iter().rev().copied()).collect();
        let mut color = self.at_level(self.level.min(u64::from(self.texture.levels - 1))).load(&at)?;
        color[0] = lookup.reference.map_or(color[0], |reference| sampler.passes(reference, color[0]));
        Ok(color)
    }
}

/// Positions are clamped to so many texels, which keeps weights finite and leaves an `i32` room for an offset.
const FAR: f64 = (1 << 30) as f64;

type Neighbours<'k> = ([ScalarValue<'k>; 2], ScalarValue<'k>);

impl<'k> Lookup<'k> {
    /// The texel that holds a position.
    fn texel(&self, axis: usize, at: ScalarValue<'k>) -> ScalarValue<'k> {
        let texel = at.unary(Unary::Floor).convert(Scalar::I32);
        self.offset.get(axis).map_or(texel, |&offset| texel + offset)
    }
}

/// A weight of 0 gives the first exactly, even beside an infinity.
fn blend<'k>(first: Color<'k>, second: Color<'k>, weight: ScalarValue<'k>) -> Color<'k> {
    let (rest, counts) = (weight.like(1.0) - weight, weight.compare(Compare::Ne, 0.0));
    std::array::from_fn(|channel| counts.select(first[channel] * rest + second[channel] * weight, first[channel]))
}

/// Writes only the side that is taken, if that is known already.
fn choose<'k>(
    condition: ScalarValue<'k>,
    then: impl FnOnce() -> Result<Color<'k>>,
    otherwise: impl FnOnce() -> Result<Color<'k>>,
) -> Result<Color<'k>> {
    match condition.known_bits() {
        Some(0) => otherwise(),
        Some(_) => then(),
        None => {
            let (then, otherwise) = (then()?, otherwise()?);
            Ok(std::array::from_fn(|channel| condition.select(then[channel], otherwise[channel])))
        }
    }
}
