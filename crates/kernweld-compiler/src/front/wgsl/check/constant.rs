//! Constant expressions: their values, their conversions, and the errors that only they have.
//!
//! A float that is not finite is an error here, and so is overflow in an abstract integer, a shift or a division.

use half::f16;

use super::Checker;
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::front::common::code::Code;
use crate::front::common::item::Item;
use crate::front::common::scalar::Scalar;
use crate::front::common::scalar_value::ScalarValue;
use crate::front::wgsl::compute::{Bits, Function, Linear, Math, Operation, Operator, known};
use crate::front::wgsl::tree::{Constant, Expression, ExpressionKind};
use crate::front::wgsl::types::{Component, Type};
use crate::ir::eval::Bits as _;

/// Arrays that each hold the last one twice make a small file and a vast constant.
const MAX_CONVERTED_SCALARS: u64 = 20_000_000;

pub fn require_constant<'e>(expression: &'e Expression, what: &str) -> Result<&'e Constant> {
    expression.constant().ok_or_else(|| {
        Diagnostic::input(expression.span, format!("{what} must be a constant expression"))
            .note("a `let`, a `var`, an override and a call of your own function are not constant")
    })
}

/// The value of an integer scalar, if it is constant.
pub fn integer(expression: &Expression) -> Option<i128> {
    Some(whole(expression.ty.component()?.held(), expression.constant()?.bits()))
}

fn whole(scalar: Scalar, bits: u64) -> i128 {
    match scalar.wide() {
        Scalar::I32 => i32::from_raw(bits).into(),
        Scalar::I64 => i64::from_raw(bits).into(),
        _ => bits.into(),
    }
}

fn wholes(item: &Item<'_>) -> Vec<i128> {
    item.lanes().iter().map(|lane| whole(lane.scalar, lane.known_bits().unwrap_or_default())).collect()
}

fn floats(item: &Item<'_>) -> Vec<f64> {
    let float = |lane: ScalarValue<'_>| f64::from_raw(lane.convert(Scalar::F64).known_bits().unwrap_or_default());
    item.lanes().into_iter().map(float).collect()
}

fn is_finite(item: &Item<'_>) -> bool {
    floats(item).into_iter().all(f64::is_finite)
}

fn constant_of(item: &Item<'_>) -> Constant {
    match item {
        Item::ScalarValue(lane) => Constant::Scalar(lane.known_bits().unwrap_or_default()),
        parts => Constant::Parts(parts.parts().iter().map(constant_of).collect()),
    }
}

/// A constant divisor or shift count can be wrong whatever the left operand is.
pub fn refuse_right_operand(code: &Code, operator: Operator, result: &Type, right: &Expression) -> Result<()> {
    let (Some(constant), Some(component)) = (right.constant(), result.component().filter(|each| each.is_integer()))
    else {
        return Ok(());
    };
    let (numbers, width) = (wholes(&known(code, constant, &right.ty)), component.held().width());
    let message = match operator {
        Operator::Divide | Operator::Remainder if numbers.contains(&0) => "this divides by zero".to_owned(),
        Operator::ShiftLeft | Operator::ShiftRight
            if !component.is_abstract() && numbers.iter().any(|&count| count >= width.into()) =>
        {
            format!("a shift of `{component}` must be by less than {width}")
        }
        _ => return Ok(()),
    };
    Err(Diagnostic::input(right.span, message))
}

/// An integer operation without wrapping, where WGSL does not let a constant wrap. `None` stands for overflow.
fn exact(operator: Operator, component: Component, a: i128, b: i128) -> Option<i128> {
    let result = match operator {
        Operator::Add => a + b,
        Operator::Subtract => a - b,
        Operator::Multiply => a * b,
        Operator::Divide => a.checked_div(b)?,
        Operator::Remainder => a.checked_div(b).filter(|&quotient| component.holds(quotient)).map(|_| a % b)?,
        Operator::ShiftLeft => a.checked_mul(1 << b.min(64))?,
        _ => a >> b.min(64),
    };
    component.holds(result).then_some(result)
}

/// Why the specification gives a built-in function no value for these constant arguments.
fn outside_domain(function: Function, arguments: &[Item<'_>]) -> Option<&'static str> {
    let any = |test: &dyn for<'k> Fn(ScalarValue<'k>, ScalarValue<'k>) -> ScalarValue<'k>, first: usize| {
        wholes(&Item::zip(&arguments[first..first + 2], &|x| test(x[0], x[1]))).contains(&1)
    };
    let scalar = arguments[0].lanes()[0].scalar;
    let (is_outside, reason) = match function {
        Function::Math(Math::Clamp) => (any(&|low, high| low.gt(high), 1), "its `low` is above its `high`"),
        Function::Math(Math::SmoothStep) => (any(&|low, high| low.eq(high), 0), "its edges are equal"),
        Function::Math(Math::Ldexp) => {
            let limit = 1 << (scalar.width() - scalar.precision() - 1);
            (wholes(&arguments[1]).iter().any(|&exponent| exponent > limit), "its exponent is too large")
        }
        Function::Bits(Bits::Extract | Bits::Insert) => {
            let end: i128 = arguments[arguments.len() - 2..].iter().flat_map(wholes).sum();
            (end > scalar.width().into(), "its offset and count pass the last bit")
        }
        Function::Bits(Bits::Pack2x16float) => (
            !is_finite(&arguments[0].map(&|x| x.convert(Scalar::F16))) && is_finite(&arguments[0]),
            "it overflows `f16`",
        ),
        _ => return None,
    };
    is_outside.then_some(reason)
}

/// `Err` holds why there is no value.
fn evaluate(operation: Operation, arguments: &[Item<'_>], ty: &Type) -> std::result::Result<Constant, String> {
    let overflow = || format!("it overflows `{}`", ty.component().map_or(ty.clone(), Type::Scalar));
    let of_whole =
        |number: i128, component: Component| Constant::Scalar(number as u64 & component.held().register().mask());
    match (operation, ty.lanes().filter(|(_, component)| component.is_integer())) {
        (Operation::Operator(operator), Some((lanes, component)))
            if matches!(
                operator,
                Operator::Divide | Operator::Remainder | Operator::ShiftLeft | Operator::ShiftRight
            ) || component.is_abstract()
                && matches!(operator, Operator::Add | Operator::Subtract | Operator::Multiply) =>
        {
            let [left, right] = [0, 1].map(|side| wholes(&arguments[side]).into_iter().cycle());
            let lane = |(a, b)| exact(operator, component, a, b).map(|number| of_whole(number, component));
            let results: Vec<_> =
                left.zip(right).take(lanes as usize).map(lane).collect::<Option<_>>().ok_or_else(overflow)?;
            return Ok(if lanes == 1 { results[0].clone() } else { Constant::Parts(results.into()) });
        }
        (Operation::Function(Function::Linear(Linear::Dot)), Some((_, component @ Component::AbstractInt))) => {
            let add = |sum, (a, b)| exact(Operator::Add, component, sum, exact(Operator::Multiply, component, a, b)?);
            let sum = wholes(&arguments[0]).into_iter().zip(wholes(&arguments[1])).try_fold(0, add);
            return sum.map(|sum| of_whole(sum, component)).ok_or_else(overflow);
        }
        (Operation::Function(function), _) if let Some(reason) = outside_domain(function, arguments) => {
            return Err(reason.into());
        }
        _ => {}
    }
    let result = operation.apply(arguments);
    // Programs for wgpu write infinity as `bitcast<f32>(0x7f800000u)`, and compute with it.
    let reads_bits = matches!(operation, Operation::Bitcast(_) | Operation::Function(Function::Bits(_)));
    if !is_finite(&result) && !reads_bits && arguments.iter().all(is_finite) {
        return Err("it is infinite or not a number".into());
    }
    Ok(constant_of(&result))
}

/// An abstract number as another type, if that can hold it. A float rounds to the nearest.
fn converted(bits: u64, from: Component, to: Component) -> Option<u64> {
    let (number, float) = (i64::from_raw(bits), f64::from_raw(bits));
    if to.is_integer() {
        return to.holds(number.into()).then(|| bits & to.held().register().mask());
    }
    let (single, double) = if from.is_float() { (float as f32, float) } else { (number as f32, number as f64) };
    let single = if to.held() == Scalar::F16 { f16::from_f64(double).to_f32() } else { single };
    if to.held() == Scalar::F64 { Some(double.raw()) } else { single.is_finite().then(|| single.raw()) }
}

impl Checker<'_> {
    /// Applies an operation to arguments of the types that it takes. If they are all constant, so is the result.
    pub fn apply(
        &mut self,
        operation: Operation,
        arguments: Vec<Expression>,
        ty: Type,
        span: Span,
    ) -> Result<Expression> {
        let Some(constants) = arguments.iter().map(Expression::constant).collect::<Option<Vec<_>>>() else {
            return Ok(Expression { kind: ExpressionKind::Apply(operation, arguments), ty, span });
        };
        let constant = match operation {
            _ if self.scope.is_unevaluated => Constant::Zero,
            Operation::Compose => Constant::Parts(constants.into_iter().cloned().collect()),
            _ => {
                let items =
                    constants.iter().zip(&arguments).map(|(constant, each)| known(self.code, constant, &each.ty));
                evaluate(operation, &items.collect::<Vec<_>>(), &ty).map_err(|reason| {
                    Diagnostic::input(span, format!("this constant expression has no value: {reason}"))
                })?
            }
        };
        Ok(Expression { kind: ExpressionKind::Constant(constant), ty, span })
    }

    /// The conversion that happens by itself where a type is needed.
    pub fn convert(&mut self, value: Expression, ty: &Type) -> Result<Expression> {
        if !value.ty.converts_to(ty) {
            return Err(value.mismatch(&format!("`{ty}`")));
        }
        let kind = match value.kind {
            ExpressionKind::Constant(constant) if value.ty != *ty => {
                ExpressionKind::Constant(self.convert_constant(&constant, &value.ty, ty, value.span)?)
            }
            kind => kind,
        };
        Ok(Expression { kind, ty: ty.clone(), span: value.span })
    }

    pub fn concrete(&mut self, value: Expression) -> Result<Expression> {
        let ty = value.ty.concrete();
        self.convert(value, &ty)
    }

    fn convert_constant(&mut self, constant: &Constant, from: &Type, to: &Type, span: Span) -> Result<Constant> {
        self.converted += 1;
        match (constant, from, to) {
            _ if self.converted > MAX_CONVERTED_SCALARS => {
                Err(super::unsupported(span, &format!("constants that take over {MAX_CONVERTED_SCALARS} conversions")))
            }
            (Constant::Parts(parts), ..) => {
                let part = |(n, part)| self.convert_constant(part, &from.part(n), &to.part(n), span);
                parts.iter().enumerate().map(part).collect::<Result<_>>().map(Constant::Parts)
            }
            (&Constant::Scalar(bits), &Type::Scalar(from), &Type::Scalar(to)) => match converted(bits, from, to) {
                Some(bits) => Ok(Constant::Scalar(bits)),
                None if self.scope.is_unevaluated => Ok(Constant::Zero),
                None if from.is_float() => {
                    Err(Diagnostic::input(span, format!("`{to}` cannot hold {:?}", f64::from_raw(bits))))
                }
                None => Err(Diagnostic::input(span, format!("`{to}` cannot hold {}", i64::from_raw(bits)))),
            },
            _ => Ok(Constant::Zero),
        }
    }

    /// The value of an integer that must be a constant count.
    pub fn positive(&self, count: &Expression, what: &str) -> Result<u32> {
        require_constant(count, what)?;
        let number = integer(count).unwrap_or_default();
        let fitting = u32::try_from(number).ok().filter(|&number| number > 0);
        fitting.ok_or_else(|| {
            Diagnostic::input(count.span, format!("{what} must be from 1 to {}, not {number}", u32::MAX))
        })
    }
}
