//! The types of textures and samplers, and the built-in functions that take them.

use super::constant::{integer, require_constant};
use super::construct::refused;
use super::{Checker, unsupported, word};
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::front::common::scalar::Scalar;
use crate::front::common::texture::{Class, Declared, Dimension};
use crate::front::wgsl::syntax::{self, Name, Templated};
use crate::front::wgsl::tree::{Expression, ExpressionKind, Intrinsic, TextureCall};
use crate::front::wgsl::types::{ACCESSES, Component, DIMENSIONS, Type};
use crate::graph::{Element, Texel, TextureFormat};

/// Those that need derivatives have no call.
const FUNCTIONS: [(&str, Option<TextureCall>); 14] = [
    ("textureDimensions", Some(TextureCall::Dimensions)),
    ("textureNumLayers", Some(TextureCall::Layers)),
    ("textureNumLevels", Some(TextureCall::Levels)),
    ("textureLoad", Some(TextureCall::Load)),
    ("textureStore", Some(TextureCall::Store)),
    ("textureSampleLevel", Some(TextureCall::SampleLevel)),
    ("textureSampleGrad", Some(TextureCall::SampleGrad)),
    ("textureSampleCompareLevel", Some(TextureCall::SampleCompareLevel)),
    ("textureSampleBaseClampToEdge", Some(TextureCall::SampleBase)),
    ("textureGather", Some(TextureCall::Gather(0))),
    ("textureGatherCompare", Some(TextureCall::GatherCompare)),
    ("textureSample", None),
    ("textureSampleBias", None),
    ("textureSampleCompare", None),
];

pub fn names<'a>() -> impl Iterator<Item = &'a str> {
    FUNCTIONS.iter().map(|function| function.0)
}

/// What a parameter takes.
#[derive(Clone)]
enum Wanted {
    Exactly(Type),
    /// So many `i32`s or `u32`s.
    Integers(u32),
}

/// The parameters after the texture, one more that may be left out, and the result.
struct Signature(Vec<Wanted>, Option<Wanted>, Type);

/// `None` if the function does not take such a texture.
fn signature(call: TextureCall, Declared { dimension, class }: Declared) -> Option<Signature> {
    let of = |lanes, scalar: Scalar| Type::of_lanes(lanes, scalar.into());
    let (axes, integer, float) = (dimension.axes(), Wanted::Integers(1), Wanted::Exactly(of(1, Scalar::F32)));
    let (element, reads, writes) = match class {
        Class::Sampled(element) => (element, true, false),
        Class::Depth => (Element::F32, true, false),
        Class::Storage { format, reads, writes } => (format.sampled(), reads, writes),
    };
    let (has_levels, is_depth) = (!matches!(class, Class::Storage { .. }), class == Class::Depth);
    let color = of(4, Scalar::of(element));
    let texel = if is_depth { of(1, Scalar::F32) } else { color.clone() };
    let layer = Vec::from_iter((dimension == Dimension::Layers).then(|| integer.clone()));
    let at = |rest: Option<Wanted>| [vec![Wanted::Integers(axes)], layer.clone(), Vec::from_iter(rest)].concat();
    let position = Wanted::Exactly(of(axes, Scalar::F32));
    let sampled = |compares, rest: &[Wanted], result| {
        let first = [Wanted::Exactly(Type::Sampler { compares }), position.clone()];
        Signature(
            [&first, &layer[..], rest].concat(),
            (axes > 1).then(|| Wanted::Exactly(of(axes, Scalar::I32))),
            result,
        )
    };
    let is_float = class == Class::Sampled(Element::F32);
    Some(match call {
        TextureCall::Dimensions => Signature(vec![], has_levels.then_some(integer), of(axes, Scalar::U32)),
        TextureCall::Layers if dimension == Dimension::Layers => Signature(vec![], None, of(1, Scalar::U32)),
        TextureCall::Levels if has_levels => Signature(vec![], None, of(1, Scalar::U32)),
        TextureCall::Load if reads => Signature(at(has_levels.then_some(integer)), None, texel),
        TextureCall::Store if writes => Signature(at(Some(Wanted::Exactly(color))), None, Type::Void),
        TextureCall::SampleLevel if is_float => sampled(false, &[float], texel),
        TextureCall::SampleLevel if is_depth => sampled(false, &[integer], texel),
        TextureCall::SampleGrad if is_float && axes > 1 => sampled(false, &[position.clone(), position.clone()], texel),
        TextureCall::SampleCompareLevel if is_depth => sampled(true, &[float], texel),
        TextureCall::SampleBase if is_float && dimension == Dimension::Plane => {
            Signature(sampled(false, &[], Type::Void).0, None, texel)
        }
        TextureCall::Gather(_) if has_levels && axes == 2 => sampled(false, &[], color),
        TextureCall::GatherCompare if is_depth => sampled(true, &[float], color),
        _ => return None,
    })
}

fn storage_class(format: &syntax::Expression<'_>, access: &syntax::Expression<'_>) -> Result<Class> {
    let storable = TextureFormat::ALL.iter().filter(|format| !format.is_depth() && format.linear() == **format);
    let Some(&known) = storable.clone().find(|known| Some(known.name()) == word(format)) else {
        return Err(match word(format) {
            Some("r64uint") => unsupported(format.span, "textures of 64-bit integers"),
            other => Diagnostic::input(format.span, "expected a texel format")
                .suggest(other.unwrap_or_default(), storable.map(|known| known.name())),
        });
    };
    match ACCESSES.into_iter().find(|(name, _)| Some(*name) == word(access)) {
        Some((_, [reads, writes])) => Ok(Class::Storage { format: known, reads, writes }),
        None if word(access) == Some("atomic") => Err(unsupported(access.span, "texture atomics")),
        None => Err(Diagnostic::input(access.span, "expected `read`, `write` or `read_write`")),
    }
}

impl<'a> Checker<'a> {
    /// Gives `None` if no texture or sampler has this name.
    pub fn handle_type(&mut self, specifier: &Templated<'a>) -> Result<Option<Type>> {
        let (Name { text, span }, arguments) = (specifier.name, &specifier.arguments[..]);
        let usage = |form: &str| Err(Diagnostic::input(span, format!("this type is written `{text}{form}`")));
        if let "sampler" | "sampler_comparison" = text {
            return if arguments.is_empty() {
                Ok(Some(Type::Sampler { compares: text != "sampler" }))
            } else {
                usage("")
            };
        }
        let split = |&(end, dimension): &(&str, Dimension)| Some((text.strip_suffix(end)?, dimension));
        let Some((start, dimension)) = DIMENSIONS.iter().find_map(split) else { return Ok(None) };
        let class = match (start, arguments) {
            ("texture_", [argument]) => match self.type_argument(argument)? {
                Type::Scalar(Component::Concrete(scalar @ (Scalar::F32 | Scalar::I32 | Scalar::U32))) => {
                    Class::Sampled(scalar.element())
                }
                other => return Err(Diagnostic::input(argument.span, format!("a texture cannot hold `{other}`"))),
            },
            ("texture_", _) => return usage("<T>"),
            ("texture_depth_", []) if dimension.axes() == 2 => Class::Depth,
            ("texture_depth_", _) if dimension.axes() == 2 => return usage(""),
            ("texture_storage_", [format, access]) => storage_class(format, access)?,
            ("texture_storage_", _) => return usage("<FORMAT, ACCESS>"),
            _ => return Ok(None),
        };
        Ok(Some(Type::Texture(Declared { dimension, class })))
    }

    pub fn texture_call(&mut self, name: &str, mut given: Vec<Expression>, span: Span) -> Result<Expression> {
        let Some(mut call) = FUNCTIONS.iter().find(|function| function.0 == name).and_then(|function| function.1)
        else {
            return Err(Diagnostic::unsupported(
                span,
                format!("`{name}` needs derivatives, which a kernel does not have"),
            )
            .note("`textureSampleLevel`, `textureSampleGrad` and `textureSampleCompareLevel` need none"));
        };
        let refusal = refused(name, &given, span);
        let has_channel =
            matches!(call, TextureCall::Gather(_)) && given.first().is_some_and(|first| !first.ty.is_handle());
        if has_channel {
            let channel = given.remove(0);
            require_constant(&channel, "the channel that is gathered")?;
            let number = integer(&channel).filter(|number| (0..4).contains(number));
            call = TextureCall::Gather(number.ok_or_else(|| channel.mismatch("a channel from 0 to 3"))? as u8);
        }
        let Some(&Type::Texture(declared)) = given.first().map(|first| &first.ty) else { return Err(refusal) };
        let lacks_channel = matches!(call, TextureCall::Gather(_)) && has_channel == (declared.class == Class::Depth);
        let Some(Signature(mut wanted, optional, ty)) = signature(call, declared).filter(|_| !lacks_channel) else {
            return Err(refusal);
        };
        wanted.extend(optional.filter(|_| given.len() > wanted.len() + 1));
        if given.len() != wanted.len() + 1 {
            return Err(refusal);
        }
        let mut arguments = vec![given.remove(0)];
        for (argument, wanted) in given.into_iter().zip(wanted) {
            let ty = match wanted {
                Wanted::Exactly(ty) => Some(ty),
                Wanted::Integers(lanes) => [Scalar::I32, Scalar::U32]
                    .map(|scalar| Type::of_lanes(lanes, scalar.into()))
                    .into_iter()
                    .find(|ty| argument.ty.converts_to(ty)),
            };
            let Some(ty) = ty.filter(|ty| argument.ty.converts_to(ty)) else { return Err(refusal) };
            arguments.push(self.convert(argument, &ty)?);
        }
        Ok(Expression { kind: ExpressionKind::Intrinsic(Intrinsic::Texture(call), arguments), ty, span })
    }
}
