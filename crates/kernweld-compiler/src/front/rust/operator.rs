//! Operators. One that a helper overloads is a call of that helper.

use super::call::{Frame, unmarked};
use super::syntax::{Callee, Instance, Operator};
use super::value::{Operand, Value};
use super::{Importer, Outcome, refuse};
use crate::diagnostic::Result;
use crate::front::common::code::Code;
use crate::front::common::item::Item;
use crate::front::common::place::Place;
use crate::front::common::scalar_value::ScalarValue;
use crate::ir::{Compare, Unary};

impl Frame<'_, '_> {
    /// The helper that the callee of an operator is, if any.
    fn overload(&self, code: &Code, callee: usize) -> Result<Option<Instance>> {
        match self.instance.callees[callee]() {
            Callee::Helper(helper) => Ok(Some(helper)),
            Callee::Unmarked(what) => Err(unmarked(code, what)),
            _ => Ok(None),
        }
    }

    fn overload_of(&self, code: &Code, operator: Operator) -> Result<Option<Instance>> {
        if let Operator::Arithmetic(_, callee) = operator { self.overload(code, callee) } else { Ok(None) }
    }
}

impl<'k> Importer<'k> {
    pub fn unary(&mut self, frame: &Frame<'_, 'k>, op: Unary, callee: usize, of: Value<'k>) -> Outcome<Value<'k>> {
        match frame.overload(self.code, callee)? {
            Some(helper) => self.inline(&helper, vec![of]),
            None => Ok(Value::numeric(operand(self.code, of)?.map(&|x| x.unary(op)))),
        }
    }

    pub fn binary(
        &mut self,
        frame: &Frame<'_, 'k>,
        operator: Operator,
        [left, right]: [Value<'k>; 2],
    ) -> Outcome<Value<'k>> {
        match frame.overload_of(self.code, operator)? {
            Some(helper) => self.inline(&helper, vec![left, right]),
            None => Ok(built_in(self.code, operator, left, right)?),
        }
    }

    /// `place op= right`
    pub fn update(
        &mut self,
        frame: &Frame<'_, 'k>,
        operator: Operator,
        place: Place<'k>,
        right: Value<'k>,
    ) -> Outcome<()> {
        match frame.overload_of(self.code, operator)? {
            Some(helper) => self.inline(&helper, vec![Value::Reference(place), right]).map(drop),
            None => Ok(built_in(self.code, operator, Value::load(&place)?, right)?.store(self.code, &place)?),
        }
    }
}

/// A scalar or a vector.
fn operand<'k>(code: &'k Code, value: Value<'k>) -> Result<Item<'k>> {
    value.pointee().read()?.into_number().ok_or_else(|| unmarked(code, "this operator"))
}

/// Of numbers and vectors, or a comparison.
fn built_in<'k>(code: &'k Code, operator: Operator, left: Value<'k>, right: Value<'k>) -> Result<Value<'k>> {
    let (compare, first, second) = match operator {
        Operator::Arithmetic(op, _) => {
            let apply = |x: &[ScalarValue<'k>]| x[0].binary(op, x[1]);
            return Ok(Value::numeric(Item::zip(&[operand(code, left)?, operand(code, right)?], &apply)));
        }
        Operator::Eq => return equal(code, left.pointee(), right.pointee()).map(Value::from),
        Operator::Ne => return equal(code, left.pointee(), right.pointee()).map(|equal| (!equal).into()),
        Operator::Lt => (Compare::Lt, left, right),
        Operator::Le => (Compare::Le, left, right),
        Operator::Gt => (Compare::Lt, right, left),
        Operator::Ge => (Compare::Le, right, left),
    };
    Ok(ordered(first.lane(code)?, compare, second.lane(code)?).into())
}

/// The IR does not order `bool`s.
fn ordered<'k>(first: ScalarValue<'k>, compare: Compare, second: ScalarValue<'k>) -> ScalarValue<'k> {
    let widen = |lane: ScalarValue<'k>| {
        if lane.scalar == super::Scalar::Bool { lane.convert(super::Scalar::U32) } else { lane }
    };
    widen(first).compare(compare, widen(second))
}

/// Part by part, as a derived `PartialEq` compares.
pub(super) fn equal<'k>(code: &'k Code, left: Operand<'k>, right: Operand<'k>) -> Result<ScalarValue<'k>> {
    code.spend(1)?;
    match left.parts().filter(|_| left.parts() == right.parts()) {
        None => Err(refuse(code, "compare slices", "compare their items in a loop")),
        Some(0) => match (left.read()?, right.read()?) {
            (Value::Data(_, Item::ScalarValue(left)), Value::Data(_, Item::ScalarValue(right))) => Ok(left.eq(right)),
            _ => Ok(code.bool(true)),
        },
        Some(parts) => (0..parts).try_fold(code.bool(true), |all, index| {
            let (left, right) = (left.part(code, index)?, right.part(code, index)?);
            Ok(all & equal(code, left.dereferenced(), right.dereferenced())?)
        }),
    }
}
