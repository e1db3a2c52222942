//! Expressions.

use naga::{BinaryOperator, Expression, Handle, Literal, RelationalFunction, TypeInner, UnaryOperator};

use super::import::Importer;
use super::statement::Frame;
use super::{linear, math};
use crate::diagnostic::{Diagnostic, Result};
use crate::front::code::Code;
use crate::front::convert;
use crate::front::item::Item;
use crate::front::lane::Lane;
use crate::front::scalar::Scalar;
use crate::ir::eval::Bits;
use crate::ir::{Compare, Unary};

/// Which arena an expression is in.
#[derive(Clone, Copy)]
pub(super) enum Scope<'a, 'k> {
    Module,
    Function(&'a Frame<'k>),
}

impl<'k> Importer<'k> {
    /// The value of an expression that has had its turn, or that needs none.
    pub fn operand(&mut self, scope: Scope<'_, 'k>, handle: Handle<Expression>) -> Result<Item<'k>> {
        let Scope::Function(frame) = scope else { return self.constant(handle) };
        match frame.values.get(&handle) {
            Some(item) => Ok(item.clone()),
            None if frame.function.expressions[handle].needs_pre_emit() => self.evaluate(scope, handle),
            None => {
                let declared = self.module.origin.span(frame.function.expressions.get_span(handle));
                Err(Diagnostic::input(self.code.span(), "this uses a value whose declaration a `continue` may skip")
                    .label(declared, "declared here"))
            }
        }
    }

    pub fn evaluate(&mut self, scope: Scope<'_, 'k>, handle: Handle<Expression>) -> Result<Item<'k>> {
        let (code, naga) = (self.code, &self.module.naga);
        code.spend(1)?;
        let expressions = match scope {
            Scope::Module => &naga.global_expressions,
            Scope::Function(frame) => &frame.function.expressions,
        };
        let mut get = |handle| self.operand(scope, handle);
        Ok(match (&expressions[handle], scope) {
            (&Expression::FunctionArgument(index), Scope::Function(frame)) => frame.arguments[index as usize].clone(),
            (&Expression::LocalVariable(local), Scope::Function(frame)) => {
                Item::Pointer(frame.locals[local.index()].clone())
            }
            (&Expression::GlobalVariable(global), _) => Item::Pointer(self.global(global)?),
            (&Expression::Literal(value), _) => literal(code, value).into(),
            (&Expression::Constant(constant), _) => self.constant(naga.constants[constant].init)?,
            (&Expression::Override(handle), _) => self.override_value(handle)?.into(),
            (&Expression::ZeroValue(ty), _) => Item::zero(code, &self.ty(ty)?),
            (Expression::Compose { ty, components }, _) => {
                let parts: Item<'k> = components.iter().map(|&part| get(part)).collect::<Result<_>>()?;
                let is_vector = matches!(naga.types[*ty].inner, TypeInner::Vector { .. });
                // Refuses what is nested too deep.
                self.ty(*ty)?;
                if is_vector { Item::from_lanes(parts.lanes()) } else { parts }
            }
            (&Expression::Splat { size, value }, _) => Item::from_lanes(vec![get(value)?.lane(); size as usize]),
            (&Expression::Swizzle { size, vector, pattern }, _) => {
                let lanes = get(vector)?.lanes();
                pattern[..size as usize].iter().map(|&component| lanes[component as usize]).collect()
            }
            (&Expression::AccessIndex { base, index }, _) => get(base)?.part(code, index)?,
            (&Expression::Access { base, index }, _) => {
                let (list, index) = (get(base)?, get(index)?.lane());
                let ty = match scope {
                    Scope::Module => &self.module.info[base],
                    Scope::Function(frame) => &frame.info[base].ty,
                };
                self.index(list, ty.inner_with(&naga.types), index)?
            }
            (&Expression::Load { pointer }, _) => get(pointer)?.pointer().load()?,
            (&Expression::ArrayLength(pointer), _) => get(pointer)?.pointer().length().into(),
            (&Expression::Unary { op: UnaryOperator::Negate, expr }, _) => get(expr)?.map(&|x| -x),
            (&Expression::Unary { expr, .. }, _) => get(expr)?.map(&|x| !x),
            (&Expression::Binary { op, left, right }, _) => binary(op, get(left)?, get(right)?),
            (&Expression::Select { condition, accept, reject }, _) => {
                Item::zip(&[get(condition)?, get(accept)?, get(reject)?], &|x| x[0].select(x[1], x[2]))
            }
            (&Expression::Relational { fun, argument }, _) => relational(fun, &get(argument)?),
            (&Expression::Math { fun, arg, arg1, arg2, arg3 }, _) => {
                let arguments = [Some(arg), arg1, arg2, arg3].into_iter().flatten().map(get);
                let arguments = arguments.collect::<Result<Vec<_>>>()?;
                math::call(fun, &arguments).ok_or_else(|| self.refuse(&format!("calls of {fun:?}")))?
            }
            (&Expression::As { expr, target }, _) => get(expr)?.map(&|x| x.convert(Scalar::of(target))),
            (&Expression::Bitcast { expr, ty }, _) => {
                let to = naga.types[ty].inner.scalar().map_or(Scalar::U32, Scalar::of);
                Item::from_lanes(convert::bitcast(&get(expr)?.lanes(), to))
            }
            (
                &(Expression::ImageSample { image, .. }
                | Expression::ImageLoad { image, .. }
                | Expression::ImageQuery { image, .. }),
                _,
            ) => return get(image).and(Err(self.refuse("textures"))),
            (Expression::Derivative { .. }, _) => return Err(self.refuse("derivatives")),
            (Expression::CooperativeLoad { .. } | Expression::CooperativeMultiplyAdd { .. }, _) => {
                return Err(self.refuse("cooperative matrices"));
            }
            // The rest are of ray queries, or are results, which their statements define.
            _ => return Err(self.refuse("ray queries")),
        })
    }

    fn index(&mut self, list: Item<'k>, ty: &TypeInner, index: Lane<'k>) -> Result<Item<'k>> {
        if let Item::Pointer(place) = &list {
            return Ok(Item::Pointer(place.item(index)));
        }
        let ty = self.shape(ty)?;
        self.tables.index(self.code, &list, ty, index)
    }
}

fn literal(code: &Code, literal: Literal) -> Lane<'_> {
    let bits = match literal {
        Literal::Bool(truth) => truth.raw(),
        Literal::I16(number) => i32::from(number).raw(),
        Literal::U16(number) => number.into(),
        Literal::I32(number) => number.raw(),
        Literal::U32(number) => number.raw(),
        Literal::I64(number) | Literal::AbstractInt(number) => number.raw(),
        Literal::U64(number) => number,
        Literal::F16(number) => number.to_f32().raw(),
        Literal::F32(number) => number.raw(),
        Literal::F64(number) | Literal::AbstractFloat(number) => number.raw(),
    };
    Lane::known(code, Scalar::of(literal.scalar()), bits)
}

fn binary<'k>(op: BinaryOperator, left: Item<'k>, right: Item<'k>) -> Item<'k> {
    if op == BinaryOperator::Multiply
        && let Some(product) = linear::matrix_product(&left, &right)
    {
        return product;
    }
    Item::zip(&[left, right], &|operands| {
        let (a, b) = (operands[0], operands[1]);
        match op {
            BinaryOperator::Add => a + b,
            BinaryOperator::Subtract => a - b,
            BinaryOperator::Multiply => a * b,
            BinaryOperator::Divide => a / b,
            BinaryOperator::Modulo => a.remainder(b),
            BinaryOperator::Equal => a.eq(b),
            BinaryOperator::NotEqual => a.compare(Compare::Ne, b),
            BinaryOperator::Less => a.lt(b),
            BinaryOperator::LessEqual => a.compare(Compare::Le, b),
            BinaryOperator::Greater => a.gt(b),
            BinaryOperator::GreaterEqual => b.compare(Compare::Le, a),
            BinaryOperator::And | BinaryOperator::LogicalAnd => a & b,
            BinaryOperator::InclusiveOr | BinaryOperator::LogicalOr => a | b,
            BinaryOperator::ExclusiveOr => a ^ b,
            BinaryOperator::ShiftLeft => a << b,
            BinaryOperator::ShiftRight => a >> b,
        }
    })
}

fn relational<'k>(function: RelationalFunction, argument: &Item<'k>) -> Item<'k> {
    let lanes = argument.lanes();
    match function {
        RelationalFunction::All => lanes[1..].iter().fold(lanes[0], |all, &lane| all & lane).into(),
        RelationalFunction::Any => lanes[1..].iter().fold(lanes[0], |any, &lane| any | lane).into(),
        RelationalFunction::IsNan => argument.map(&|x| x.compare(Compare::Ne, x)),
        RelationalFunction::IsInf => argument.map(&|x| x.unary(Unary::Abs).eq(f64::INFINITY)),
    }
}
