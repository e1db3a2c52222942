//! Patterns. Binding and testing have no effects, so both are done at once, before any branch.

use super::call::Frame;
use super::operator::equal;
use super::syntax::{Bound, Pattern};
use super::value::{self, Operand, Value};
use super::{Importer, refuse};
use crate::diagnostic::Result;
use crate::front::common::scalar_value::ScalarValue;
use crate::ir::Compare;

impl<'k> Importer<'k> {
    /// Gives whether it matches.
    pub fn bind(&mut self, frame: &mut Frame<'_, 'k>, pattern: &Pattern, value: Value<'k>) -> Result<ScalarValue<'k>> {
        let code = self.code;
        let both = |a: ScalarValue<'k>, b: ScalarValue<'k>| match (a.known_bits(), b.known_bits()) {
            (Some(1), _) => b,
            (_, Some(1)) => a,
            _ => a & b,
        };
        let bound = |frame: &mut Frame<'_, 'k>, bound, like: ScalarValue<'k>| match bound {
            Bound::Literal(number) => value::literal(code, like.scalar, number),
            Bound::Constant(constant) => frame.constant(code, constant)?.lane(code),
        };
        let mut parts = Vec::new();
        match *pattern {
            Pattern::Any => {}
            Pattern::Bind { local, is_mutable, inner } => {
                frame.locals[local] = Some(match value.clone() {
                    data @ Value::Data(..) if is_mutable => Operand::Place(data.spill(code)?),
                    other => Operand::Value(other),
                });
                return self.bind(frame, inner, value);
            }
            Pattern::Deref(inner) => return self.bind(frame, inner, value.pointee().read()?),
            Pattern::Equal(Bound::Constant(constant)) => {
                return equal(code, value.pointee(), Operand::Value(frame.constant(code, constant)?));
            }
            Pattern::Equal(literal) => {
                let lane = value.lane(code)?;
                return Ok(lane.eq(bound(frame, literal, lane)?));
            }
            Pattern::Range { start, end, is_inclusive } => {
                let (lane, mut inside) = (value.lane(code)?, code.bool(true));
                if let Some(start) = start {
                    inside = bound(frame, start, lane)?.compare(Compare::Le, lane);
                }
                if let Some(end) = end {
                    let compare = if is_inclusive { Compare::Le } else { Compare::Lt };
                    inside = both(inside, lane.compare(compare, bound(frame, end, lane)?));
                }
                return Ok(inside);
            }
            Pattern::Or(choices) => {
                let mut choices = choices.iter();
                return choices
                    .try_fold(code.bool(false), |any, choice| Ok(any | self.bind(frame, choice, value.clone())?));
            }
            Pattern::Parts(first, last) => {
                let whole = value.pointee();
                let count =
                    whole.parts().ok_or_else(|| refuse(code, "match a slice", "test its `len`, and index it"))?;
                let positions = (0..first.len() as u32).chain(count - last.len() as u32..count);
                for (pattern, position) in first.iter().chain(last).zip(positions) {
                    parts.push((pattern, whole.part(code, position)?));
                }
            }
            Pattern::Fields(fields) => {
                let whole = value.pointee();
                for (name, pattern) in fields {
                    parts.push((pattern, whole.field(code, name)?));
                }
            }
        }
        // The parts of what a reference refers to are bound by reference.
        parts.into_iter().try_fold(code.bool(true), |all, (pattern, part)| {
            Ok(both(all, self.bind(frame, pattern, part.by_reference())?))
        })
    }
}
