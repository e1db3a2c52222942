//! Declarations of values: `const`, `override`, `let` and `var`.

use std::sync::Arc;

use super::Checker;
use super::constant::require_constant;
use super::scope::Binding;
use super::specifier::view;
use crate::diagnostic::{Diagnostic, Result};
use crate::front::wgsl::syntax::{Name, Value};
use crate::front::wgsl::tree::{Constant, Definition, Expression, ExpressionKind, StatementKind};
use crate::front::wgsl::types::{Length, Space, Type, View};

impl<'a> Checker<'a> {
    pub fn global_value(&mut self, value: &Value<'a>) -> Result<Definition> {
        let (ty, initializer) = self.typed(value)?;
        match (value.keyword.name.text, &ty) {
            ("const", _) => Ok(Definition::Constant(ty, constant(value, initializer)?)),
            ("override", Type::Scalar(component)) => Ok(Definition::Override(component.held(), initializer)),
            ("override", _) => Err(Diagnostic::input(value.name.span, format!("an override cannot be `{ty}`"))),
            _ if ty.is_handle() && value.keyword.arguments.is_empty() && initializer.is_none() => {
                Ok(Definition::Handle(ty))
            }
            _ => match (variable(value, ty, false)?, initializer) {
                (view, Some(initializer)) if view.space != Space::Private => {
                    Err(Diagnostic::input(initializer.span, format!("a `{}` variable has no initializer", view.space)))
                }
                (view, initializer) => Ok(Definition::Variable(view, initializer)),
            },
        }
    }

    /// Gives `None` for a `const`, which leaves no statement.
    pub fn local_value(&mut self, value: &Value<'a>) -> Result<Option<StatementKind>> {
        let ((ty, initializer), id) = (self.typed(value)?, self.scope.next_local());
        let (ty, binding, statement) = match value.keyword.name.text {
            "const" => (ty, Binding::Constant(constant(value, initializer)?), None),
            "let" => (ty, Binding::Value(id), Some(StatementKind::Let(id, required(value, initializer)?))),
            _ => {
                let reference = Type::Reference(variable(value, ty.clone(), true)?);
                let zero = Expression { kind: ExpressionKind::Constant(Constant::Zero), ty, span: value.name.span };
                (reference, Binding::Variable(id), Some(StatementKind::Var(id, initializer.unwrap_or(zero))))
            }
        };
        self.scope.declare(value.name, ty, binding).map(|()| statement)
    }

    /// The declared or inferred type, and the initializer as that type. Only a `const` stays abstract.
    fn typed(&mut self, value: &Value<'a>) -> Result<(Type, Option<Expression>)> {
        let declared = value.ty.as_ref().map(|specifier| self.specified(specifier)).transpose()?;
        let initializer = value.initializer.as_ref().map(|initializer| self.value(initializer)).transpose()?;
        let ty = match (declared, &initializer) {
            (Some(ty), _) => ty,
            (None, Some(initializer)) if value.keyword.name.text == "const" => initializer.ty.clone(),
            (None, Some(initializer)) => initializer.ty.concrete(),
            (None, None) => {
                let Name { text, span } = value.name;
                return Err(Diagnostic::input(span, format!("`{text}` needs a type or an initializer")));
            }
        };
        let initializer = initializer.map(|initializer| self.convert(initializer, &ty)).transpose()?;
        Ok((ty, initializer))
    }
}

fn required(value: &Value<'_>, initializer: Option<Expression>) -> Result<Expression> {
    initializer.ok_or_else(|| Diagnostic::input(value.name.span, format!("`{}` needs an initializer", value.name.text)))
}

fn constant(value: &Value<'_>, initializer: Option<Expression>) -> Result<Constant> {
    require_constant(&required(value, initializer)?, "the value of a `const`").cloned()
}

/// The memory of a `var`, if its address space can hold the type. Uniforms are read as storage is, so they need no
/// stricter layout.
fn variable(value: &Value<'_>, ty: Type, is_local: bool) -> Result<Arc<View>> {
    let error = |message: &str| Err(Diagnostic::input(value.name.span, message));
    let view = match &value.keyword.arguments[..] {
        [] if is_local => Arc::new(View { space: Space::Function, ty, is_writable: true }),
        [] => return error("this variable needs an address space, as in `var<storage>` or `var<private>`"),
        [space] => view(space, ty, None)?,
        [space, access] => view(space, ty, Some(access))?,
        _ => return error("a `var` takes an address space and an access mode, and no more"),
    };
    let (View { space, ty, .. }, traits) = (&*view, view.ty.traits());
    if is_local != (*space == Space::Function) {
        return error(&format!(
            "a `{space}` variable is declared {} a function",
            if is_local { "outside" } else { "in" }
        ));
    }
    let is_overridden = match ty {
        Type::Array(array) => matches!(array.length, Length::Override(_)),
        other => matches!(other, Type::Buffer(Length::Override(_))),
    };
    let fault = match space {
        _ if matches!(ty, Type::Pointer(_)) => "a pointer",
        _ if ty.is_handle() => "a texture or a sampler",
        Space::Uniform | Space::Immediate | Space::Storage if traits.has_bool => "a `bool`",
        _ if traits.is_unsized && *space != Space::Storage => "a runtime-sized array",
        _ if is_overridden && *space != Space::Workgroup => "an array that an override sizes",
        Space::Workgroup | Space::Storage => return Ok(view),
        _ if traits.has_atomic => "an atomic",
        Space::Function | Space::Private if !traits.is_constructible => "a `buffer`",
        _ => return Ok(view),
    };
    error(&format!("`{}` is `{ty}`, but a `{space}` variable cannot hold {fault}", value.name.text))
}
