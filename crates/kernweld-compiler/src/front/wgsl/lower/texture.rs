//! Textures and samplers, and the built-in functions that take them.

use super::Importer;
use crate::diagnostic::{Diagnostic, Result};
use crate::front::common::item::Item;
use crate::front::common::scalar::Scalar;
use crate::front::common::texture::{BoundTexture, Class, Color, Declared, Dimension, Lookup, Sampler};
use crate::front::wgsl::tree::{Global, TextureCall};
use crate::front::wgsl::types::Type;
use crate::graph::BindingKind;

impl<'k> Importer<'k> {
    /// Adds the binding of a texture or a sampler.
    pub fn handle(&mut self, Global { name, span, .. }: &Global, ty: &Type) -> Result<Item<'k>> {
        self.code.locate(*span);
        let &Type::Texture(declared) = ty else {
            let kind = BindingKind::Sampler { compares: *ty == Type::Sampler { compares: true } };
            return self.code.bind(name.clone(), kind, Sampler::ty())?.load();
        };
        let texture = match self.textures.get(name) {
            Some((given, given_at)) => declared.fit(given).map_err(|fault| {
                Diagnostic::input(*given_at, format!("`{name}` is `{ty}`, but the texture that it is given {fault}"))
                    .label(*span, "declared here")
            })?,
            None => declared.example(),
        };
        BoundTexture::bind(self.code, name.clone(), texture)
    }

    pub fn texture_call(
        &self,
        call: TextureCall,
        Declared { dimension, class }: Declared,
        given: &[Item<'k>],
    ) -> Result<Item<'k>> {
        let (code, texture, is_array) = (self.code, given[0].texture(), dimension == Dimension::Layers);
        let texel = |color: Color<'k>| if class == Class::Depth { color[0].into() } else { Item::from_iter(color) };
        let at_level =
            |level: Option<&Item<'k>>| level.map_or_else(|| texture.clone(), |level| texture.at_level(level.lane()));
        match call {
            TextureCall::Dimensions => {
                let extents = at_level(given.get(1)).extents().into_iter().rev().take(dimension.axes() as usize);
                return Ok(Item::from_lanes(extents.map(|extent| extent.convert(Scalar::U32)).collect()));
            }
            TextureCall::Layers => return Ok(texture.extents()[0].convert(Scalar::U32).into()),
            TextureCall::Levels => return Ok(code.u32(texture.texture.levels).into()),
            TextureCall::Load | TextureCall::Store => {
                let (place, rest) = given[1..].split_at(1 + usize::from(is_array));
                let at: Vec<_> = place.iter().flat_map(Item::lanes).rev().collect();
                return match call {
                    TextureCall::Load => at_level(rest.first()).load(&at).map(texel),
                    _ => texture.store(&at, &rest[0].lanes()).map(|()| Item::nothing()),
                };
            }
            _ => {}
        }
        let (sampler, rest) = (&Sampler::of(code, &given[1])?, &given[3 + usize::from(is_array)..]);
        // The offset follows so many other arguments.
        let lookup = |others: usize, compares: bool| Lookup {
            position: given[2].lanes(),
            layer: is_array.then(|| given[3].lane()),
            offset: rest.get(others).map(Item::lanes).unwrap_or_default(),
            reference: compares.then(|| rest[0].lane()),
        };
        match call {
            TextureCall::Gather(channel) => {
                texture.gather(sampler, &lookup(0, false), channel.into()).map(Item::from_iter)
            }
            TextureCall::GatherCompare => texture.gather(sampler, &lookup(1, true), 0).map(Item::from_iter),
            TextureCall::SampleCompareLevel => texture.sample(sampler, &lookup(1, true)).map(texel),
            TextureCall::SampleBase => {
                let position = texture.within_centres(&given[2].lanes());
                texture.sample(sampler, &Lookup { position, ..Lookup::default() }).map(texel)
            }
            TextureCall::SampleGrad => {
                let lod = texture.lod([&rest[0].lanes(), &rest[1].lanes()]);
                texture.sample_at(sampler, &lookup(2, false), lod).map(texel)
            }
            _ => texture.sample_at(sampler, &lookup(1, false), rest[0].lane().convert(Scalar::F32)).map(texel),
        }
    }
}
