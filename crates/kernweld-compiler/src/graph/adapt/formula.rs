//! Works a formula out inside a kernel, in `i64` and `f32`, since only the device knows a loop's counter.

use std::sync::Arc;

use super::VALUE_BYTES;
use crate::Arena;
use crate::diagnostic::{Diagnostic, Result};
use crate::graph::{Argument, Element, Field, Formula, Launch, Number, Operator, Param, ParamId, Scalar, Term};
use crate::ir::{Binary, Compare, Cursor, Emit, Op, StmtKind, Type, Unary, Value};

impl Launch {
    /// Has the nth field of an argument of values follow a formula.
    pub fn compute(
        &mut self,
        position: usize,
        nth: usize,
        formula: &Formula,
        params: &Arena<ParamId, Param>,
    ) -> Result<()> {
        let Argument::Values(fields) = &mut self.arguments[position] else { unreachable!("a buffer has no fields") };
        fields[nth].value = Scalar::Fixed(Number::Int(0));
        let Field { offset, element, span, .. } = fields[nth];
        let leaves = leaves(formula, params);
        let operands = self.add_values(position, &leaves, span);

        let kernel = &mut Arc::make_mut(&mut self.function).kernel;
        let (memory, definitions) = (kernel.binding_memory(position as u32), kernel.definitions());
        let index = offset / element.size() as u32;
        let mut outcome = Ok(());
        kernel.rewrite(|cursor, kind| match kind {
            StmtKind::Let(result, Op::Load(access))
                if (access.memory, access.ty) == (memory, element.cell())
                    && !matches!(definitions[access.index], Some(Op::Const(other)) if other != index.into()) =>
            {
                let leaf = |(cursor, next): &mut (&mut Cursor<'_>, u32), _| {
                    let ty = leaves[*next as usize].0.cell();
                    let cell = cursor.cell(operands, ty, *next * VALUE_BYTES / ty.size() as u32);
                    *next += 1;
                    Ok(cursor.load(cell))
                };
                let value = Term::fold(formula.terms(), &mut (&mut *cursor, 0), leaf, |(cursor, _), op, a, b| {
                    apply(cursor, op, a, b)
                });
                let other = cursor.load(access);
                let value = value.and_then(|value| as_cell(cursor, value, element)).unwrap_or_else(|fault| {
                    outcome = Err(Diagnostic::input(span, format!("this expression has a counter, and {fault}")));
                    other
                });
                let index = cursor.u32(index);
                let is_chosen = cursor.compare(Compare::Eq, access.index, index);
                let is_chosen = cursor.and(access.guard, is_chosen);
                let value = cursor.select(is_chosen, value, other);
                cursor.define(result, value);
            }
            other => cursor.push(other),
        });
        outcome
    }
}

/// Each with the type that it is passed as.
fn leaves(formula: &Formula, params: &Arena<ParamId, Param>) -> Vec<(Element, Scalar)> {
    let typed = |term: &Term| match *term {
        Term::Leaf(leaf @ Scalar::Fixed(Number::Float(_))) => Some((Element::F32, leaf)),
        Term::Leaf(leaf @ Scalar::Param(param)) if matches!(params[param].default, Number::Float(_)) => {
            Some((Element::F32, leaf))
        }
        Term::Leaf(leaf) => Some((Element::I64, leaf)),
        Term::Apply(_) => None,
    };
    formula.terms().iter().filter_map(typed).collect()
}

type Emitted = std::result::Result<Value, &'static str>;

fn as_cell(cursor: &mut Cursor<'_>, value: Value, element: Element) -> Emitted {
    Ok(match element {
        _ if cursor.type_of(value).is_float() && !element.is_float() => return Err("gives a float for an integer"),
        _ if let Some([pack, _]) = element.packing() => {
            let float = cursor.op(Type::F32, Op::Convert(value));
            cursor.unary(pack, float)
        }
        _ => {
            let converted = cursor.op(element.cell().register(), Op::Convert(value));
            cursor.as_stored(converted, element.cell())
        }
    })
}

fn apply(cursor: &mut Cursor<'_>, operator: Operator, a: Value, b: Option<Value>) -> Emitted {
    let b = b.unwrap_or(a);
    let is_float = operator == Operator::Sqrt || [a, b].iter().any(|&operand| cursor.type_of(operand).is_float());
    let [a, b] = [a, b].map(|operand| if is_float { cursor.op(Type::F32, Op::Convert(operand)) } else { operand });
    let plain = match operator {
        Operator::Add => Binary::Add,
        Operator::Sub => Binary::Sub,
        Operator::Mul => Binary::Mul,
        Operator::Min => Binary::Min,
        Operator::Max => Binary::Max,
        Operator::Div if is_float => Binary::Div,
        Operator::Pow if is_float => Binary::Pow,
        Operator::Floor | Operator::Ceil if !is_float => return Ok(a),
        Operator::Floor | Operator::Ceil => {
            let whole = cursor.unary(if operator == Operator::Floor { Unary::Floor } else { Unary::Ceil }, a);
            return Ok(cursor.op(Type::I64, Op::Convert(whole)));
        }
        Operator::Sqrt => return Ok(cursor.unary(Unary::Sqrt, a)),
        Operator::Pow => return Err("takes `pow` of integers: write `1 << n`, or make one of them a float"),
        _ if is_float => return Err("takes a remainder, a shift or `log2` of a float"),
        _ => return Ok(on_integers(cursor, operator, a, b)),
    };
    Ok(cursor.binary(plain, a, b))
}

/// The operators whose meaning is not the IR's.
fn on_integers(cursor: &mut Cursor<'_>, operator: Operator, a: Value, b: Value) -> Value {
    let [zero, one, bits] = [0, 1, 64].map(|number| cursor.constant(Type::I64, number));
    match operator {
        Operator::Shl | Operator::Shr => {
            let count = cursor.op(Type::U32, Op::Convert(b));
            let within = cursor.binary_u32(Binary::Min, count, 63);
            if operator == Operator::Shr {
                return cursor.binary(Binary::Shr, a, within);
            }
            let (shifted, is_within) =
                (cursor.binary(Binary::Shl, a, within), cursor.compare(Compare::Eq, count, within));
            cursor.select(is_within, shifted, zero)
        }
        Operator::Log2 => {
            let positive = cursor.binary(Binary::Max, a, one);
            let below = cursor.binary(Binary::Sub, positive, one);
            let zeros = cursor.unary(Unary::LeadingZeros, below);
            cursor.binary(Binary::Sub, bits, zeros)
        }
        _ => {
            let (rest, signs) = (cursor.binary(Binary::Rem, a, b), cursor.binary(Binary::Xor, a, b));
            let (is_inexact, is_negative) =
                (cursor.compare(Compare::Ne, rest, zero), cursor.compare(Compare::Lt, signs, zero));
            let rounded_up = cursor.and(Some(is_inexact), is_negative);
            let excess = cursor.select(rounded_up, one, zero);
            if operator == Operator::Rem {
                return cursor.multiply_add(excess, b, rest);
            }
            let truncated = cursor.binary(Binary::Div, a, b);
            cursor.binary(Binary::Sub, truncated, excess)
        }
    }
}
