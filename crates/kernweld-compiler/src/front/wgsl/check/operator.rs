//! The types that operators take and give.

use super::Checker;
use super::constant::refuse_right_operand;
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::front::common::scalar::Scalar;
use crate::front::wgsl::compute::{Operation, Operator};
use crate::front::wgsl::syntax::{self, Prefix};
use crate::front::wgsl::tree::{Constant, Expression, ExpressionKind};
use crate::front::wgsl::types::{Component, Type};

/// The types that the operands are converted to, and the type of the result. Where either operand is not constant,
/// none of them is abstract.
fn signature(operator: Operator, left: &Type, right: &Type, is_constant: bool) -> Option<[Type; 3]> {
    use Operator::*;
    let settle = |component: Component| if is_constant { component } else { component.concrete() };
    if let ShiftLeft | ShiftRight = operator {
        let (lanes, component) = left.lanes().filter(|(_, component)| component.is_integer())?;
        let (shifted, count) = (Type::of_lanes(lanes, settle(component)), Type::of_lanes(lanes, Scalar::U32.into()));
        return right.converts_to(&count).then(|| [shifted.clone(), count, shifted]);
    }
    let component = settle(left.component()?.join(right.component()?)?);
    let [left, right] = [left, right].map(|ty| ty.map(&|_| component));
    let is_alike = left == right && left.lanes().is_some();
    let result = match (operator, &left, &right) {
        (Equal | NotEqual, ..) if is_alike => left.map(&|_| Scalar::Bool.into()),
        (And | Or, ..) if is_alike && !component.is_float() => left.clone(),
        _ if component.is_bool() => return None,
        (Less | LessEqual | Greater | GreaterEqual, ..) if is_alike => left.map(&|_| Scalar::Bool.into()),
        (Xor, ..) if is_alike && component.is_integer() => left.clone(),
        (
            Add | Subtract | Multiply | Divide | Remainder,
            Type::Scalar(_),
            other @ (Type::Scalar(_) | Type::Vector(..)),
        )
        | (Add | Subtract | Multiply | Divide | Remainder, other @ Type::Vector(..), Type::Scalar(_))
        | (Multiply, Type::Scalar(_), other)
        | (Multiply, other, Type::Scalar(_)) => other.clone(),
        (Multiply | Divide | Remainder, ..) if is_alike => left.clone(),
        (Add | Subtract, ..) if left == right => left.clone(),
        (Multiply, &Type::Matrix(columns, rows, _), &Type::Vector(lanes, _)) if lanes == columns => {
            Type::Vector(rows, component)
        }
        (Multiply, &Type::Vector(lanes, _), &Type::Matrix(columns, rows, _)) if lanes == rows => {
            Type::Vector(columns, component)
        }
        (Multiply, &Type::Matrix(inner, rows, _), &Type::Matrix(columns, other, _)) if inner == other => {
            Type::Matrix(columns, rows, component)
        }
        _ => return None,
    };
    Some([left, right, result])
}

impl<'a> Checker<'a> {
    pub fn binary(
        &mut self,
        operator: Operator,
        left: Expression,
        right: Expression,
        span: Span,
    ) -> Result<Expression> {
        let is_constant = left.constant().is_some() && right.constant().is_some();
        let Some([left_type, right_type, ty]) = signature(operator, &left.ty, &right.ty, is_constant) else {
            let message = format!("`{}` does not take `{}` and `{}`", operator.mark(), left.ty, right.ty);
            let error = Diagnostic::input(span, message);
            let differ = left.ty.component().zip(right.ty.component()).is_some_and(|(a, b)| a.join(b).is_none());
            return Err(if differ {
                error.note("WGSL converts only where it is told to, as by `f32(i)`")
            } else {
                error
            });
        };
        let (left, right) = (self.convert(left, &left_type)?, self.convert(right, &right_type)?);
        if !self.scope.is_unevaluated {
            refuse_right_operand(self.code, operator, &ty, &right)?;
        }
        self.apply(Operation::Operator(operator), vec![left, right], ty, span)
    }

    pub fn short_circuit(
        &mut self,
        decides: bool,
        left: &syntax::Expression<'a>,
        right: &syntax::Expression<'a>,
        span: Span,
    ) -> Result<Expression> {
        let left = self.value(left)?;
        // wgpu takes vectors too, lane by lane.
        if left.ty.lanes().is_some_and(|(lanes, component)| lanes > 1 && component.is_bool()) {
            let right = self.value(right)?;
            return self.binary(if decides { Operator::Or } else { Operator::And }, left, right, span);
        }
        let (left, outer) = (self.convert(left, &Scalar::Bool.into())?, self.scope.is_unevaluated);
        let is_decided = left.constant().is_some_and(|constant| constant.bits() == u64::from(decides));
        self.scope.is_unevaluated |= is_decided;
        let right = self.condition(right)?;
        self.scope.is_unevaluated = outer;
        let kind = match left.constant().and(right.constant()) {
            Some(_) if is_decided => ExpressionKind::Constant(Constant::Scalar(decides.into())),
            Some(_) => right.kind,
            None => ExpressionKind::ShortCircuit { decides, left: left.into(), right: right.into() },
        };
        Ok(Expression { kind, ty: Scalar::Bool.into(), span })
    }

    pub fn prefix(&mut self, prefix: Prefix, operand: &syntax::Expression<'a>, span: Span) -> Result<Expression> {
        let operand = self.expression(operand)?;
        let (operation, wanted, takes): (_, _, fn(Component) -> bool) = match (prefix, &operand.ty) {
            (Prefix::AddressOf, Type::Reference(view)) if !matches!(operand.kind, ExpressionKind::Swizzle(..)) => {
                return Ok(Expression { ty: Type::Pointer(view.clone()), span, ..operand });
            }
            (Prefix::Indirection, Type::Pointer(view)) => {
                return Ok(Expression { ty: Type::Reference(view.clone()), span, ..operand });
            }
            (Prefix::AddressOf, _) => {
                return Err(Diagnostic::input(span, "only a `var` or a part of one has an address"));
            }
            (Prefix::Indirection, _) => return Err(operand.mismatch("a pointer")),
            (Prefix::Negate, _) => (Operation::Negate, "a signed number", Component::is_signed),
            (Prefix::Not, _) => (Operation::Not, "`bool`", Component::is_bool),
            (Prefix::Complement, _) => (Operation::Not, "an integer", Component::is_integer),
        };
        let operand = operand.load()?;
        // wgpu negates matrices too.
        if !operand.ty.component().is_some_and(takes) {
            return Err(operand.mismatch(wanted));
        }
        let ty = operand.ty.clone();
        self.apply(operation, vec![operand], ty, span)
    }
}
