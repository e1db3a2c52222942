//! Value constructors, which also convert, and `bitcast`.

use super::Checker;
use super::specifier::within_limits;
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::front::common::scalar::Scalar;
use crate::front::wgsl::compute::Operation;
use crate::front::wgsl::tree::{Constant, Expression, ExpressionKind};
use crate::front::wgsl::types::{Component, Length, Type};

/// The error for arguments that fit no overload.
pub fn refused(callee: &str, arguments: &[Expression], span: Span) -> Diagnostic {
    let types: Vec<_> = arguments.iter().map(|argument| argument.ty.to_string()).collect();
    Diagnostic::input(span, format!("`{callee}` does not take `({})`", types.join(", ")))
}

/// A type that is inferred stays abstract only in a constant expression.
fn settled(ty: Type, arguments: &[Expression]) -> Type {
    if arguments.iter().all(|argument| argument.constant().is_some()) { ty } else { ty.concrete() }
}

impl Checker<'_> {
    /// `vec3(...)` or `mat2x2(...)`. `shape` has the most abstract scalar that it can hold.
    pub fn infer_lanes(
        &mut self,
        name: &str,
        shape: Type,
        arguments: Vec<Expression>,
        span: Span,
    ) -> Result<Expression> {
        let first = shape.component().filter(|component| component.is_float() || arguments.is_empty());
        let mut components = first.map(Some).into_iter().chain(arguments.iter().map(|each| each.ty.component()));
        let component = components.next().and_then(|first| components.try_fold(first?, |all, next| all.join(next?)));
        let component = component.ok_or_else(|| refused(name, &arguments, span))?;
        self.construct(settled(shape.map(&|_| component), &arguments), arguments, span)
    }

    /// `array(...)`.
    pub fn infer_array(&mut self, items: Vec<Expression>, span: Span) -> Result<Expression> {
        let first = items.first().ok_or_else(|| Diagnostic::input(span, "an array needs an item, or a type"))?;
        let ty = items.iter().fold(&first.ty, |ty, item| if ty.converts_to(&item.ty) { &item.ty } else { ty });
        let ty = Type::array(ty.clone(), Length::Fixed(items.len() as u32));
        self.construct(within_limits(settled(ty, &items), span)?, items, span)
    }

    pub fn construct(&mut self, ty: Type, mut arguments: Vec<Expression>, span: Span) -> Result<Expression> {
        if !ty.traits().is_constructible {
            return Err(Diagnostic::input(span, format!("there are no values of `{ty}`")));
        }
        if arguments.is_empty() {
            return Ok(Expression { kind: ExpressionKind::Constant(Constant::Zero), ty, span });
        }
        let Some(component) = ty.component() else { return self.compose(ty, arguments, span) };
        if let [only] = &arguments[..]
            && only.ty.component().is_some()
            && only.ty.map(&|_| component) == ty
        {
            let only = Expression { span, ..arguments.remove(0) };
            if only.ty.converts_to(&ty) {
                return self.convert(only, &ty);
            }
            return self.apply(Operation::Convert(component.held()), vec![only], ty, span);
        }
        let lanes: Option<Vec<u32>> = arguments.iter().map(|argument| Some(argument.ty.lanes()?.0)).collect();
        let operation = match (&ty, lanes.as_deref()) {
            (&Type::Vector(count, _), Some(lanes)) if lanes == [1] || lanes.iter().sum::<u32>() == count => {
                Operation::Vector(count)
            }
            (&Type::Matrix(columns, rows, _), Some(lanes))
                if lanes == vec![rows; columns as usize] || lanes == vec![1; (columns * rows) as usize] =>
            {
                Operation::Matrix(rows)
            }
            _ => return Err(refused(&ty.to_string(), &arguments, span)),
        };
        let convert = |argument: Expression| {
            let ty = argument.ty.map(&|_| component);
            self.convert(argument, &ty)
        };
        let arguments = arguments.into_iter().map(convert).collect::<Result<_>>()?;
        self.apply(operation, arguments, ty, span)
    }

    /// An array or a struct.
    fn compose(&mut self, ty: Type, parts: Vec<Expression>, span: Span) -> Result<Expression> {
        let count = match &ty {
            Type::Struct(structure) => structure.members.len(),
            array => array.items().and_then(|(_, count)| count).unwrap_or_default() as usize,
        };
        if parts.len() != count {
            return Err(Diagnostic::input(span, format!("`{ty}` takes {count} values, not {}", parts.len())));
        }
        let parts = parts.into_iter().enumerate().map(|(n, part)| self.convert(part, &ty.part(n)));
        let parts = parts.collect::<Result<_>>()?;
        self.apply(Operation::Compose, parts, ty, span)
    }

    pub fn bitcast(&mut self, ty: Type, value: Expression, span: Span) -> Result<Expression> {
        let is_alike = |from: Component| {
            let lanes = value.ty.lanes().zip(ty.lanes()).filter(|(from, to)| from.0 == to.0);
            from.is_abstract() && lanes.is_some_and(|(_, (_, to))| to.is_float() == from.is_float())
        };
        let (from, value) = match (value.ty.component(), value.constant()) {
            (Some(Component::AbstractInt), Some(constant)) if ty.component() == Some(Scalar::U32.into()) => {
                let kind = ExpressionKind::Constant(as_unsigned(constant));
                (value.ty.map(&|_| Scalar::U32.into()), Expression { kind, ..value })
            }
            // wgpu reads a literal as a 16-bit or 64-bit type of its own kind.
            (Some(from), _) if is_alike(from) => (value.ty.map(&|_| ty.component().unwrap_or(from)), value),
            _ => (value.ty.concrete(), value),
        };
        let bits = |ty: &Type| {
            let (lanes, component) = ty.lanes().filter(|(_, component)| !component.is_bool())?;
            Some((u64::from(lanes) * component.held().width(), component.held()))
        };
        match (bits(&from), bits(&ty)) {
            (Some((have, _)), Some((need, to))) if have == need => {
                let value = self.convert(value, &from)?;
                self.apply(Operation::Bitcast(to), vec![value], ty, span)
            }
            _ => Err(Diagnostic::input(span, format!("`bitcast` needs numbers of one size, not `{from}` and `{ty}`"))),
        }
    }
}

/// Abstract integers give the bits that they have as an `i32` or as a `u32`, whichever holds them.
fn as_unsigned(constant: &Constant) -> Constant {
    match constant {
        Constant::Parts(lanes) => Constant::Parts(lanes.iter().map(as_unsigned).collect()),
        lane => Constant::Scalar(i32::try_from(lane.bits() as i64).map_or(lane.bits(), |bits| (bits as u32).into())),
    }
}
