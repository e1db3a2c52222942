//! Members, indices and swizzles, of values and of references alike.

use std::sync::Arc;

use super::Checker;
use super::constant::integer;
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::front::common::scalar::Scalar;
use crate::front::wgsl::compute::Operator;
use crate::front::wgsl::syntax::{self, Name};
use crate::front::wgsl::tree::{Constant, Expression, ExpressionKind};
use crate::front::wgsl::types::{Type, View};

impl Expression {
    /// The type of a part that holds `ty`. That of a reference is a reference.
    fn within(&self, ty: Type) -> Type {
        match &self.ty {
            Type::Reference(view) => Type::Reference(Arc::new(View { ty, ..**view })),
            _ => ty,
        }
    }

    fn part(self, index: u32, span: Span) -> Expression {
        let ty = self.within(self.stored().part(index as usize));
        let kind = match self.kind {
            ExpressionKind::Constant(constant) => ExpressionKind::Constant(constant.part(index as usize)),
            ExpressionKind::Swizzle(vector, lanes) => ExpressionKind::Part(vector, lanes[index as usize]),
            _ => ExpressionKind::Part(self.into(), index),
        };
        Expression { kind, ty, span }
    }
}

/// The lanes that a swizzle such as `xzy` or `rgb` names.
fn lanes_of(swizzle: &str, count: u32) -> Option<Vec<u32>> {
    let among = |letters: &str| -> Option<Vec<u32>> {
        swizzle.chars().map(|letter| Some(letters[..count as usize].find(letter)? as u32)).collect()
    };
    among("xyzw").or_else(|| among("rgba")).filter(|lanes| lanes.len() <= 4)
}

impl<'a> Checker<'a> {
    /// What is indexed, or has a member. A pointer stands for what it points to.
    fn base(&mut self, base: &syntax::Expression<'a>) -> Result<Expression> {
        let base = self.expression(base)?;
        Ok(match base.ty {
            Type::Pointer(view) => Expression { ty: Type::Reference(view), ..base },
            _ => base,
        })
    }

    pub fn member_of(&mut self, base: &syntax::Expression<'a>, name: Name<'a>, span: Span) -> Result<Expression> {
        let base = self.base(base)?;
        let missing = || Diagnostic::input(name.span, format!("`{}` has no member `{}`", base.ty, name.text));
        let (lanes, component) = match base.stored() {
            Type::Struct(structure) => {
                let names = || structure.members.iter().map(|member| &*member.name);
                let index = names().position(|each| each == name.text);
                let index = index.ok_or_else(|| missing().suggest(name.text, names()))?;
                return Ok(base.part(index as u32, span));
            }
            Type::Vector(count, component) => (lanes_of(name.text, *count).ok_or_else(missing)?, *component),
            _ => return Err(missing()),
        };
        if let [lane] = lanes[..] {
            return Ok(base.part(lane, span));
        }
        // A swizzle of a reference is one too, unless it names a lane twice.
        let repeats = (1..lanes.len()).any(|n| lanes[..n].contains(&lanes[n]));
        let base = if repeats { base.load()? } else { base };
        let ty = base.within(Type::Vector(lanes.len() as u32, component));
        let lanes = lanes.into_iter();
        let kind = match base.kind {
            ExpressionKind::Constant(constant) => {
                ExpressionKind::Constant(Constant::Parts(lanes.map(|lane| constant.part(lane as usize)).collect()))
            }
            ExpressionKind::Swizzle(vector, inner) => {
                ExpressionKind::Swizzle(vector, lanes.map(|lane| inner[lane as usize]).collect())
            }
            _ => ExpressionKind::Swizzle(base.into(), lanes.collect()),
        };
        Ok(Expression { kind, ty, span })
    }

    pub fn index(
        &mut self,
        list: &syntax::Expression<'a>,
        index: &syntax::Expression<'a>,
        span: Span,
    ) -> Result<Expression> {
        let (list, index) = (self.base(list)?, self.integer(index)?);
        let Some((_, count)) = list.stored().items() else {
            return Err(list.mismatch("an array, a vector or a matrix"));
        };
        let Some(number) = integer(&index) else { return self.computed_index(list, index, span) };
        match u32::try_from(number).ok().filter(|&number| count.is_none_or(|count| number < count)) {
            Some(number) => Ok(list.part(number, span)),
            None if self.scope.is_unevaluated => Ok(list.part(0, span)),
            None => Err(Diagnostic::input(index.span, format!("the index {number} is outside `{}`", list.ty))),
        }
    }

    fn computed_index(&mut self, list: Expression, mut index: Expression, span: Span) -> Result<Expression> {
        let mut list = self.concrete(list)?;
        let ty = list.within(list.stored().part(0));
        if let (ExpressionKind::Swizzle(..), Type::Reference(_)) = (&list.kind, &list.ty)
            && let ExpressionKind::Swizzle(vector, lanes) = list.kind
        {
            // `v.zx[i]` becomes `v[vec2(3u, 1u)[i] - 1u]`. An `i` out of bounds looks up 0, and so stays out of bounds.
            let constant = |constant, ty| Expression { kind: ExpressionKind::Constant(constant), ty, span };
            let numbers = Constant::Parts(lanes.iter().map(|&lane| Constant::Scalar(u64::from(lane) + 1)).collect());
            let table = constant(numbers, Type::Vector(lanes.len() as u32, Scalar::U32.into()));
            let (number, one) =
                (self.computed_index(table, index, span)?, constant(Constant::Scalar(1), Scalar::U32.into()));
            (list, index) = (*vector, self.binary(Operator::Subtract, number, one, span)?);
        }
        Ok(Expression { kind: ExpressionKind::Index(list.into(), index.into()), ty, span })
    }
}
