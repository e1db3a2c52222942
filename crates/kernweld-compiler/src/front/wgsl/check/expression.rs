//! Expressions, and the rule that a reference is loaded where a value is needed.

use super::Checker;
use super::scope::{Meaning, Position};
use crate::diagnostic::{Diagnostic, Result};
use crate::front::common::scalar::Scalar;
use crate::front::wgsl::compute::Operator;
use crate::front::wgsl::syntax::{self, ExpressionKind as Syntax, Name};
use crate::front::wgsl::tree::{Constant, Expression, ExpressionKind};
use crate::front::wgsl::types::{Space, Type};

impl Expression {
    /// The type of what it refers to, or of its own value.
    pub(super) fn stored(&self) -> &Type {
        if let Type::Reference(view) = &self.ty { &view.ty } else { &self.ty }
    }

    pub(super) fn load(self) -> Result<Expression> {
        match self.ty {
            Type::Void => Err(Diagnostic::input(self.span, "this call gives no value")),
            Type::Reference(_) => {
                self.require_constructible("read")?;
                Ok(Expression { ty: self.stored().clone(), span: self.span, kind: ExpressionKind::Load(self.into()) })
            }
            _ => Ok(self),
        }
    }

    fn require_constructible(&self, verb: &str) -> Result<()> {
        let error = || Diagnostic::input(self.span, format!("`{}` cannot be {verb} as a whole", self.ty));
        match self.stored().traits() {
            traits if traits.is_constructible => Ok(()),
            _ if matches!(self.stored(), Type::Atomic(_)) => {
                Err(Diagnostic::input(self.span, format!("`{}` cannot be {verb} directly", self.ty))
                    .note("read it with `atomicLoad`, or change it with `atomicAdd` and the like"))
            }
            traits if traits.has_atomic => Err(error().note("an atomic takes `atomicLoad` and `atomicStore`")),
            _ => Err(error()),
        }
    }

    pub(super) fn mismatch(&self, wanted: &str) -> Diagnostic {
        Diagnostic::input(self.span, format!("expected {wanted}, found `{}`", self.ty))
    }
}

impl<'a> Checker<'a> {
    /// A value or a reference.
    pub fn expression(&mut self, expression: &syntax::Expression<'a>) -> Result<Expression> {
        let span = expression.span;
        self.deeper(span, |this| match &expression.kind {
            Syntax::Literal(component, bits) => Ok(Expression {
                kind: ExpressionKind::Constant(Constant::Scalar(*bits)),
                ty: Type::Scalar(*component),
                span,
            }),
            Syntax::String(_) => Err(Diagnostic::input(span, "only the format of a `debugPrintf` can be a string")),
            Syntax::Named(named) => this.named(named),
            Syntax::Call(callee, arguments) => this.call(callee, arguments, span),
            Syntax::Prefix(prefix, operand) => this.prefix(*prefix, operand, span),
            Syntax::Binary(Operator::LogicalAnd, left, right) => this.short_circuit(false, left, right, span),
            Syntax::Binary(Operator::LogicalOr, left, right) => this.short_circuit(true, left, right, span),
            Syntax::Binary(operator, left, right) => {
                let (left, right) = (this.value(left)?, this.value(right)?);
                this.binary(*operator, left, right, span)
            }
            Syntax::Index(list, index) => this.index(list, index, span),
            Syntax::Member(base, name) => this.member_of(base, *name, span),
        })
    }

    fn named(&mut self, named: &syntax::Templated<'a>) -> Result<Expression> {
        let name @ Name { text, span } = named.name;
        match self.meaning(named)? {
            Meaning::Value(value) => Ok(value),
            Meaning::Undeclared if self.predeclared(named)?.is_none() => Err(self.undeclared(name, Position::Value)),
            Meaning::Function(_) => Err(Diagnostic::input(span, format!("`{text}` is a function, not a value"))),
            _ => Err(Diagnostic::input(span, format!("`{text}` is a type, not a value"))),
        }
    }

    pub fn value(&mut self, expression: &syntax::Expression<'a>) -> Result<Expression> {
        self.expression(expression)?.load()
    }

    pub fn values(&mut self, expressions: &[syntax::Expression<'a>]) -> Result<Vec<Expression>> {
        expressions.iter().map(|expression| self.value(expression)).collect()
    }

    pub fn value_of(&mut self, expression: &syntax::Expression<'a>, ty: &Type) -> Result<Expression> {
        let value = self.value(expression)?;
        self.convert(value, ty)
    }

    pub fn condition(&mut self, expression: &syntax::Expression<'a>) -> Result<Expression> {
        self.value_of(expression, &Scalar::Bool.into())
    }

    /// A scalar of any integer type.
    pub fn integer(&mut self, expression: &syntax::Expression<'a>) -> Result<Expression> {
        match self.value(expression)? {
            value @ Expression { ty: Type::Scalar(component), .. } if component.is_integer() => Ok(value),
            value => Err(value.mismatch("an integer")),
        }
    }

    /// The left side of an assignment.
    pub fn target(&mut self, expression: &syntax::Expression<'a>) -> Result<Expression> {
        let target = self.expression(expression)?;
        let error = |message: &str| Diagnostic::input(target.span, message);
        match &target.ty {
            // The specification refuses `atomic = value`, and wgpu takes it for an `atomicStore`.
            Type::Reference(view) if view.is_writable && matches!(view.ty, Type::Atomic(_)) => Ok(target),
            Type::Reference(view) if view.is_writable => target.require_constructible("assigned").map(|()| target),
            Type::Reference(view) if view.space == Space::Storage => {
                Err(error("this is read-only").note("a binding that is written needs `var<storage, read_write>`"))
            }
            Type::Reference(view) => Err(error(&format!("`{}` memory is read-only", view.space))),
            Type::Pointer(_) => Err(error("a pointer cannot be assigned").note("`*pointer = ...` stores through it")),
            _ => {
                Err(error("this cannot be assigned")
                    .note("only a `var` can change, and a swizzle names each lane once"))
            }
        }
    }
}
