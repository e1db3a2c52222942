//! Finds what a call names: a function, a type to construct, or something that WGSL declares.

use super::scope::{Meaning, Position};
use super::specifier::vector_or_matrix;
use super::{Checker, builtin, texture};
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::front::wgsl::syntax::{self, Name, Templated};
use crate::front::wgsl::tree::{Definition, Expression, ExpressionKind, Function, GlobalId};

impl<'a> Checker<'a> {
    pub fn call(&mut self, callee: &Templated<'a>, given: &[syntax::Expression<'a>], span: Span) -> Result<Expression> {
        let Name { text, span: named_at } = callee.name;
        let meaning = self.meaning(callee)?;
        if matches!(meaning, Meaning::Undeclared) && text == "debugPrintf" {
            return self.print(given, span);
        }
        let arguments = self.values(given)?;
        let call = match meaning {
            Meaning::Value(_) => return Err(Diagnostic::input(named_at, format!("`{text}` is not a function"))),
            Meaning::Type(ty) => self.construct(ty, arguments, span)?,
            Meaning::Function(id) => self.call_function(id, callee.name, arguments, span)?,
            Meaning::Undeclared => self.call_predeclared(callee, arguments, span)?,
        };
        if let ExpressionKind::Call(..) | ExpressionKind::Intrinsic(..) = call.kind {
            self.require_function(text, named_at)?;
        }
        Ok(call)
    }

    /// A call that is a statement, which would be a mistake if all that it did was to give a value.
    pub fn call_statement(&mut self, call: &syntax::Expression<'a>) -> Result<Expression> {
        let call = self.expression(call)?;
        let must_use = match call.kind {
            ExpressionKind::Call(id, _) => self.callee(id, call.span)?.must_use,
            ExpressionKind::Intrinsic(..) | ExpressionKind::Print(..) => false,
            _ => true,
        };
        let unused =
            Diagnostic::input(call.span, "the result of this call is not used").note("`_ = ...` drops a value");
        if must_use { Err(unused) } else { Ok(call) }
    }

    fn callee(&mut self, id: GlobalId, span: Span) -> Result<&Function> {
        let Definition::Function(function) = self.definition(id, span)? else { unreachable!("it means a function") };
        Ok(function)
    }

    fn call_function(
        &mut self,
        id: GlobalId,
        name: Name<'a>,
        given: Vec<Expression>,
        span: Span,
    ) -> Result<Expression> {
        let Function { parameters, result, .. } = self.callee(id, span)?;
        let (parameters, ty) = (parameters.clone(), result.clone());
        if given.len() != parameters.len() {
            let wanted = format!("{} argument{}", parameters.len(), if parameters.len() == 1 { "" } else { "s" });
            return Err(Diagnostic::input(span, format!("`{}` takes {wanted}, not {}", name.text, given.len())));
        }
        let arguments = given.into_iter().zip(&parameters).map(|(argument, ty)| self.convert(argument, ty));
        Ok(Expression { kind: ExpressionKind::Call(id, arguments.collect::<Result<_>>()?), ty, span })
    }

    fn call_predeclared(
        &mut self,
        callee: &Templated<'a>,
        mut arguments: Vec<Expression>,
        span: Span,
    ) -> Result<Expression> {
        let name = callee.name.text;
        match (name, &callee.arguments[..]) {
            ("bitcast", [ty]) if arguments.len() == 1 => {
                let ty = self.type_argument(ty)?;
                self.bitcast(ty, arguments.remove(0), span)
            }
            ("bufferView" | "bufferArrayView", [ty]) => {
                let ty = self.type_argument(ty)?;
                self.buffer_view(name, ty, arguments, span)
            }
            ("bitcast" | "bufferView" | "bufferArrayView", _) => {
                Err(Diagnostic::input(span, format!("this function is called as `{name}<TYPE>(...)`")))
            }
            ("array", []) => self.infer_array(arguments, span),
            (_, []) if let Some((shape, false)) = vector_or_matrix(name) => {
                self.infer_lanes(name, shape, arguments, span)
            }
            (_, []) if let Some((callee, overloads)) = builtin::by_value(name) => {
                self.overloaded(name, callee, overloads, arguments, span)
            }
            (_, []) if let Some(intrinsic) = builtin::by_pointer(name) => {
                self.through_pointer(name, intrinsic, arguments, span)
            }
            (_, []) if texture::names().any(|known| known == name) => self.texture_call(name, arguments, span),
            _ => match self.predeclared(callee)? {
                Some(ty) => self.construct(ty, arguments, span),
                None if builtin::names().any(|known| known == name) => {
                    Err(Diagnostic::input(span, format!("`{name}` takes no template arguments")))
                }
                None => Err(self.undeclared(callee.name, Position::Callee)),
            },
        }
    }
}
