//! The types that a text specifies, and the names that WGSL declares for them.

use std::sync::Arc;

use super::scope::{Meaning, Position};
use super::{Checker, unsupported, word};
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::front::common::scalar::Scalar;
use crate::front::common::types::MAX_SIZE;
use crate::front::wgsl::syntax::{self, Name, Templated};
use crate::front::wgsl::tree::ExpressionKind;
use crate::front::wgsl::types::{Component, Length, Space, Type, View};

/// WGSL promises 15.
const MAX_NESTING: u32 = 255;

/// What a misspelled type is compared with.
pub const COMMON: [&str; 14] =
    ["bool", "i32", "u32", "f32", "f16", "vec2", "vec3", "vec4", "vec2f", "vec3f", "vec4f", "array", "atomic", "ptr"];

/// Reads a name such as `vec3`, `vec3f` or `mat4x4h`: gives its shape, and whether the name has the scalar type too.
pub fn vector_or_matrix(name: &str) -> Option<(Type, bool)> {
    let count = |digit: &u8| u32::from(digit - b'0');
    let (shape, suffix) = match name.as_bytes() {
        [b'v', b'e', b'c', lanes @ b'2'..=b'4', rest @ ..] => {
            (Type::Vector(count(lanes), Component::AbstractInt), rest)
        }
        [b'm', b'a', b't', columns @ b'2'..=b'4', b'x', rows @ b'2'..=b'4', rest @ ..] => {
            (Type::Matrix(count(columns), count(rows), Component::AbstractFloat), rest)
        }
        _ => return None,
    };
    let scalar = match suffix {
        b"" => return Some((shape, false)),
        b"f" => Scalar::F32,
        b"h" => Scalar::F16,
        b"i" if shape.lanes().is_some() => Scalar::I32,
        b"u" if shape.lanes().is_some() => Scalar::U32,
        _ => return None,
    };
    Some((shape.map(&|_| scalar.into()), true))
}

fn scalar(name: &str) -> Option<Scalar> {
    let is_in_wgsl = |scalar| !matches!(scalar, Scalar::I8 | Scalar::U8 | Scalar::BF16);
    let is_named = |&scalar: &Scalar| is_in_wgsl(scalar) && Component::from(scalar).to_string() == name;
    (name.len() <= 4).then(|| Scalar::ALL.into_iter().find(is_named)).flatten()
}

/// Refuses a type that is past the limits.
pub fn within_limits(ty: Type, span: Span) -> Result<Type> {
    match ty.traits() {
        traits if traits.nesting > MAX_NESTING => {
            Err(unsupported(span, &format!("types nested more than {MAX_NESTING} deep")))
        }
        traits if traits.size > MAX_SIZE => Err(unsupported(span, "types of 2 GiB or more")),
        _ => Ok(ty),
    }
}

/// Whether an array or a struct can hold it, leaving aside where a runtime-sized array may stand.
pub fn is_storable_part(ty: &Type) -> bool {
    match ty {
        Type::Array(array) => !matches!(array.length, Length::Override(_)),
        Type::Void | Type::Buffer(_) | Type::Pointer(_) | Type::Reference(_) => false,
        other => !other.is_handle(),
    }
}

/// The template arguments of a `var` or a `ptr`, but for the type.
pub fn view(space: &syntax::Expression<'_>, ty: Type, access: Option<&syntax::Expression<'_>>) -> Result<Arc<View>> {
    let (space, is_writable) = match word(space) {
        Some("function") => (Space::Function, true),
        Some("private") => (Space::Private, true),
        Some("workgroup") => (Space::Workgroup, true),
        Some("uniform") => (Space::Uniform, false),
        Some("immediate") => (Space::Immediate, false),
        Some("storage") => (Space::Storage, false),
        Some("task_payload" | "ray_payload" | "incoming_ray_payload") => {
            return Err(unsupported(space.span, "task and ray payloads"));
        }
        other => {
            let spaces = ["function", "private", "workgroup", "uniform", "immediate", "storage"];
            let error = Diagnostic::input(space.span, "expected an address space");
            return Err(error.suggest(other.unwrap_or_default(), spaces));
        }
    };
    let is_writable = match access.map(|access| (word(access), access.span)) {
        None => is_writable,
        Some((Some(mode @ ("read" | "read_write" | "atomic")), _)) if space == Space::Storage => mode != "read",
        Some((_, span)) if space == Space::Storage => {
            return Err(Diagnostic::input(span, "expected `read` or `read_write`"));
        }
        Some((_, span)) => return Err(Diagnostic::input(span, "only `storage` has an access mode")),
    };
    Ok(Arc::new(View { space, ty, is_writable }))
}

impl<'a> Checker<'a> {
    pub fn specified(&mut self, specifier: &Templated<'a>) -> Result<Type> {
        let name @ Name { text, span } = specifier.name;
        match self.meaning(specifier)? {
            Meaning::Type(ty) => Ok(ty),
            Meaning::Undeclared => self.predeclared(specifier)?.ok_or_else(|| self.undeclared(name, Position::Type)),
            _ => Err(Diagnostic::input(span, format!("`{text}` is not a type"))),
        }
    }

    /// A type that is a template argument.
    pub fn type_argument(&mut self, argument: &syntax::Expression<'a>) -> Result<Type> {
        match &argument.kind {
            syntax::ExpressionKind::Named(specifier) => self.deeper(argument.span, |this| this.specified(specifier)),
            _ => Err(Diagnostic::input(argument.span, "expected a type")),
        }
    }

    /// Gives `None` if WGSL has no type of this name.
    pub fn predeclared(&mut self, specifier: &Templated<'a>) -> Result<Option<Type>> {
        let (Name { text, span }, arguments) = (specifier.name, &specifier.arguments[..]);
        let usage = |form: &str| Diagnostic::input(span, format!("this type is written `{text}{form}`"));
        let plain = scalar(text).map(|scalar| (scalar.into(), true));
        let ty = match (plain.or_else(|| vector_or_matrix(text)), text, arguments) {
            (Some((ty, true)), _, []) => ty,
            (Some((_, true)), ..) => return Err(usage("")),
            (Some((shape, false)), _, [argument]) => match self.type_argument(argument)? {
                Type::Scalar(component) if component.is_float() || shape.lanes().is_some() => shape.map(&|_| component),
                other => return Err(Diagnostic::input(argument.span, format!("a `{text}` cannot hold `{other}`"))),
            },
            (None, "atomic", [argument]) => match self.type_argument(argument)? {
                Type::Scalar(Component::Concrete(
                    scalar @ (Scalar::I32 | Scalar::U32 | Scalar::I64 | Scalar::U64 | Scalar::F32),
                )) => Type::Atomic(scalar),
                Type::Vector(..) => return Err(unsupported(argument.span, "atomic vectors")),
                other => return Err(Diagnostic::input(argument.span, format!("an `atomic` cannot hold `{other}`"))),
            },
            (Some(_), ..) | (None, "atomic", _) => return Err(usage("<T>")),
            (None, "array", [item, length @ ..]) if length.len() <= 1 => {
                let ty = self.type_argument(item)?;
                if !is_storable_part(&ty) || ty.traits().is_unsized {
                    return Err(Diagnostic::input(item.span, format!("an array cannot hold `{ty}`")));
                }
                within_limits(Type::array(ty, self.length(length.first())?), span)?
            }
            (None, "array", _) => return Err(usage("<T, N>` or `array<T>")),
            (None, "buffer", [] | [_]) => Type::Buffer(self.length(arguments.first())?),
            (None, "buffer", _) => return Err(usage("<N>` or `buffer")),
            (None, "ptr", [space, pointee, access @ ..]) if access.len() <= 1 => match self.type_argument(pointee)? {
                Type::Pointer(_) => return Err(Diagnostic::input(pointee.span, "memory cannot hold a pointer")),
                ty => Type::Pointer(view(space, ty, access.first())?),
            },
            (None, "ptr", _) => return Err(usage("<SPACE, T>` or `ptr<storage, T, ACCESS>")),
            _ => return self.handle_type(specifier),
        };
        Ok(Some(ty))
    }

    fn length(&mut self, given: Option<&syntax::Expression<'a>>) -> Result<Length> {
        let Some(given) = given else { return Ok(Length::Runtime) };
        let length = self.integer(given)?;
        match length.kind {
            ExpressionKind::Constant(_) => self.positive(&length, "a length").map(Length::Fixed),
            ExpressionKind::Override(_) => Ok(Length::Override(length.into())),
            _ if self.scope.result.is_none() => Ok(Length::Override(length.into())),
            _ => Err(Diagnostic::input(length.span, "a length must be a constant expression")),
        }
    }
}
