//! Textures, and their methods.

use std::rc::Rc;

use super::shaped::{coordinates, signed_array};
use super::syntax::Type;
use super::value::Value;
use super::{Method, Parameter, refuse};
use crate::diagnostic::{Diagnostic, Result};
use crate::front::common::code::Code;
use crate::front::common::item::Item;
use crate::front::common::texture::{BoundTexture, Class, Color, Declared, Dimension, Lookup, Sampler};
use crate::front::common::types::{Kind, Shape};
use crate::graph::Texture;

fn as_value(texture: Item<'_>) -> Value<'_> {
    Value::Data(Shape::structure(Vec::new(), 0), texture)
}

pub(super) fn bind<'k>(
    code: &'k Code,
    Parameter { name, ty, rank, .. }: &Parameter,
    given: &Texture,
) -> Result<Value<'k>> {
    let (&Type::Scalar(scalar), &Some(rank)) = (ty, rank) else { unreachable!("a texture has a rank, and scalars") };
    let dimension = match rank {
        1 => Dimension::Line,
        2 => Dimension::Plane,
        3 => Dimension::Stack,
        _ => return Err(refuse(code, &format!("take a texture of {rank} axes"), "a texture has one to three")),
    };
    let element = scalar.element();
    let texture = Declared { dimension, class: Class::Sampled(element) }.fit(given).map_err(|fault| {
        let message = format!("`{name}` is a `Texture<{element}, {rank}>`, but the texture that it is given {fault}");
        Diagnostic::input(code.span(), message)
    })?;
    BoundTexture::bind(code, (*name).into(), texture).map(as_value)
}

/// From a number, a vector, or a layer and a vector.
fn lookup<'k>(code: &'k Code, at: &Value<'k>) -> Result<Lookup<'k>> {
    if !matches!(at, Value::Data(ty, _) if matches!(ty.kind, Kind::Struct(_))) {
        return Ok(Lookup { position: at.clone().number(code)?.lanes(), ..Lookup::default() });
    }
    let [layer, position] = [0, 1].map(|part| at.clone().pointee().part(code, part)?.read()?.number(code));
    Ok(Lookup { position: position?.lanes(), layer: Some(layer?.lane()), ..Lookup::default() })
}

impl Method {
    pub(super) fn of_texture<'k>(
        self,
        code: &'k Code,
        texture: &BoundTexture<'k>,
        rest: &[Value<'k>],
    ) -> Result<Value<'k>> {
        let vector = |color: Color<'k>| Value::numeric(Item::from_iter(color));
        let sampler = || Sampler::of(code, &rest[0].clone().data(code)?.1);
        let lane = |value: &Value<'k>| value.clone().lane(code);
        match (self, rest) {
            (Method::shape, []) => signed_array(code, &texture.extents()),
            (Method::levels, []) => Ok(code.u32(texture.texture.levels).into()),
            (Method::level, [level]) => Ok(as_value(Item::Texture(Rc::new(texture.at_level(lane(level)?))))),
            (Method::load, [at]) => texture.load(&coordinates(code, at.clone())?).map(vector),
            (Method::store, [at, color]) => {
                let color = color.clone().number(code)?.lanes();
                texture.store(&coordinates(code, at.clone())?, &color).map(|()| Value::unit())
            }
            (Method::sample, [_, at]) => texture.sample(&sampler()?, &lookup(code, at)?).map(vector),
            (Method::sample_level, [_, at, lod]) => {
                texture.sample_at(&sampler()?, &lookup(code, at)?, lane(lod)?).map(vector)
            }
            (Method::sample_compare, [_, at, reference]) => {
                let lookup = Lookup { reference: Some(lane(reference)?), ..lookup(code, at)? };
                Ok(texture.sample(&sampler()?, &lookup)?[0].into())
            }
            (Method::gather, [_, at, channel]) => {
                let (sampler, lookup) = (sampler()?, lookup(code, at)?);
                match lane(channel)?.known_bits() {
                    _ if lookup.position.len() != 2 => {
                        Err(refuse(code, "gather along one axis or three", "give it a `Vec2`"))
                    }
                    Some(channel @ 0..4) => texture.gather(&sampler, &lookup, channel as usize).map(vector),
                    _ => Err(refuse(code, "gather this channel", "give it a constant from 0 to 3")),
                }
            }
            _ => Err(self.unknown(code)),
        }
    }
}
