//! The built-in functions that take a pointer: lengths, views, atomics and `workgroupUniformLoad`.

use std::sync::Arc;

use super::Checker;
use super::construct::refused;
use super::specifier::is_storable_part;
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::front::common::scalar::Scalar;
use crate::front::wgsl::tree::{Expression, ExpressionKind, Intrinsic};
use crate::front::wgsl::types::{Length, Space, Type, View};
use crate::ir::{AtomicOp, Binary};

/// The types of the arguments after the pointer, and of the result. `Err` says what the pointer must lead to.
fn signature(intrinsic: Intrinsic, view: &View) -> std::result::Result<(Vec<Type>, Type), &'static str> {
    let word = Type::from(Scalar::U32);
    match (intrinsic, &view.ty) {
        (Intrinsic::ArrayLength, Type::Array(array)) if array.length == Length::Runtime => Ok((vec![], word)),
        (Intrinsic::ArrayLength, _) => Err("a runtime-sized array"),
        (Intrinsic::BufferLength, Type::Buffer(_)) => Ok((vec![], word)),
        (Intrinsic::BufferLength, _) => Err("a `buffer`"),
        (Intrinsic::UniformLoad, _) if view.space != Space::Workgroup => Err("a workgroup variable"),
        (Intrinsic::UniformLoad | Intrinsic::AtomicLoad, &Type::Atomic(scalar)) => Ok((vec![], scalar.into())),
        (Intrinsic::UniformLoad, ty) if ty.traits().is_constructible => Ok((vec![], ty.clone())),
        (Intrinsic::UniformLoad, _) => Err("a value of a fixed size, or to one atomic"),
        (_, Type::Atomic(_)) if !view.is_writable => Err("an atomic in `read_write` memory"),
        (Intrinsic::AtomicStore, &Type::Atomic(scalar)) => Ok((vec![scalar.into()], Type::Void)),
        (Intrinsic::Atomic(op), &Type::Atomic(scalar))
            if !scalar.is_float() || matches!(op, AtomicOp::Exchange | AtomicOp::Apply(Binary::Add | Binary::Sub)) =>
        {
            Ok((vec![scalar.into()], scalar.into()))
        }
        (Intrinsic::CompareExchange, &Type::Atomic(scalar)) if !scalar.is_float() => {
            let result = Type::predeclared([("old_value", scalar.into()), ("exchanged", Scalar::Bool.into())]);
            Ok((vec![scalar.into(); 2], result))
        }
        (_, Type::Atomic(_)) => Err("an atomic integer"),
        _ => Err("an atomic"),
    }
}

fn pointee<'e>(name: &str, arguments: &'e [Expression], span: Span) -> Result<&'e View> {
    match arguments.first() {
        Some(Expression { ty: Type::Pointer(view), .. }) => Ok(view),
        _ => Err(refused(name, arguments, span).note("its first argument is a pointer, as in `&x`")),
    }
}

impl Checker<'_> {
    pub fn through_pointer(
        &mut self,
        name: &str,
        intrinsic: Intrinsic,
        given: Vec<Expression>,
        span: Span,
    ) -> Result<Expression> {
        let (rest, ty) = signature(intrinsic, pointee(name, &given, span)?)
            .map_err(|wanted| given[0].mismatch(&format!("a pointer to {wanted}")))?;
        if rest.len() + 1 != given.len() {
            return Err(refused(name, &given, span));
        }
        let parameters: Vec<_> = [given[0].ty.clone()].into_iter().chain(rest).collect();
        let arguments = given.into_iter().zip(&parameters).map(|(argument, ty)| self.convert(argument, ty));
        Ok(Expression { kind: ExpressionKind::Intrinsic(intrinsic, arguments.collect::<Result<_>>()?), ty, span })
    }

    /// `bufferView<T>(pointer, offset)` or `bufferArrayView<T>(pointer, offset, size)`.
    pub fn buffer_view(&mut self, name: &str, ty: Type, given: Vec<Expression>, span: Span) -> Result<Expression> {
        let (buffer, traits, has_size) = (pointee(name, &given, span)?, ty.traits(), name == "bufferArrayView");
        let is_count = |each: &Expression| matches!(each.ty, Type::Scalar(component) if component.is_integer());
        if !matches!(buffer.ty, Type::Buffer(_))
            || given.len() != 2 + usize::from(has_size)
            || !given[1..].iter().all(is_count)
        {
            return Err(refused(name, &given, span));
        }
        if !is_storable_part(&ty) || traits.has_bool || traits.has_atomic || has_size && !traits.is_unsized {
            return Err(Diagnostic::input(span, format!("`{name}` cannot give `{ty}`")));
        }
        self.has_narrow_views |= traits.has_narrow;
        let ty = Type::Pointer(Arc::new(View { ty, ..*buffer }));
        let argument = |each: Expression| match each.ty.traits().is_abstract {
            true => self.convert(each, &Scalar::U32.into()),
            false => Ok(each),
        };
        let arguments = given.into_iter().map(argument).collect::<Result<_>>()?;
        Ok(Expression { kind: ExpressionKind::Intrinsic(Intrinsic::View, arguments), ty, span })
    }
}
