//! Branches, scopes, loops and the exits from them.

use super::call::Frame;
use super::expression::is_harmless;
use super::syntax::Expr;
use super::value::{Operand, Value};
use super::{Importer, Outcome, Stop, reached};
use crate::diagnostic::Result;
use crate::front::common::code::Code;
use crate::front::common::place::Place;
use crate::front::common::scalar_value::ScalarValue;
use crate::ir::Label;

/// Where the values of several paths meet. It has a variable once some path gets there.
#[derive(Clone, Default)]
pub(super) struct Join<'k>(Option<Place<'k>>);

impl<'k> Join<'k> {
    fn add(&mut self, code: &'k Code, path: Outcome<Value<'k>>) -> Result<()> {
        match (reached(path)?, &self.0) {
            (Some(value), Some(variable)) => value.store(code, variable)?,
            (Some(value), None) => self.0 = Some(value.spill(code)?),
            (None, _) => {}
        }
        Ok(())
    }

    fn result(self) -> Outcome<Value<'k>> {
        Ok(Value::load(&self.0.ok_or(Stop::Diverged)?)?)
    }
}

/// A scope or loop that is open.
pub(super) struct Target<'k> {
    label: Label,
    join: Join<'k>,
}

impl<'k> Importer<'k> {
    /// `left && right` if `goes_on` is true, and `left || right` if not. The analysis reads one operation best.
    pub fn short_circuit(
        &mut self,
        frame: &mut Frame<'_, 'k>,
        left: &Expr,
        goes_on: bool,
        right: &Expr,
    ) -> Outcome<ScalarValue<'k>> {
        let (code, left) = (self.code, self.lane(frame, left)?);
        if let Some(bits) = left.known_bits() {
            return if bits == u64::from(goes_on) { self.lane(frame, right) } else { Ok(left) };
        }
        if is_harmless(frame, right) {
            let right = self.lane(frame, right)?;
            return Ok(if goes_on { left & right } else { left | right });
        }
        let mut join = Join::default();
        code.begin_if(if goes_on { left } else { !left });
        join.add(code, self.value(frame, right))?;
        code.builder().begin_else();
        join.add(code, Ok(code.bool(!goes_on).into()))?;
        code.builder().end();
        Ok(join.result()?.lane(code)?)
    }

    /// An arm whose condition is known takes no part. The arms of a chain follow each other in one scope, so that a
    /// long chain does not nest.
    pub fn branch(&mut self, frame: &mut Frame<'_, 'k>, arms: &[(Expr, Expr)], otherwise: &Expr) -> Outcome<Value<'k>> {
        let Some(((condition, body), rest)) = arms.split_first() else { return self.value(frame, otherwise) };
        let (code, condition) = (self.code, self.lane(frame, condition)?);
        if let Some(bits) = condition.known_bits() {
            return if bits == 1 { self.value(frame, body) } else { self.branch(frame, rest, otherwise) };
        }
        let mut join = Join::default();
        if rest.is_empty() {
            code.begin_if(condition);
            join.add(code, self.value(frame, body))?;
            code.builder().begin_else();
            join.add(code, self.value(frame, otherwise))?;
        } else {
            let end = code.builder().begin_scope();
            let mut arm = |this: &mut Self, frame: &mut Frame<'_, 'k>, condition, body| {
                code.begin_if(condition);
                join.add(code, this.value(frame, body))?;
                code.builder().exit(end);
                code.builder().end();
                Ok(())
            };
            let last = arm(self, frame, condition, body).and_then(|()| {
                for (condition, body) in rest {
                    let condition = self.lane(frame, condition)?;
                    arm(self, frame, condition, body)?;
                }
                self.value(frame, otherwise)
            });
            join.add(code, last)?;
        }
        code.builder().end();
        join.result()
    }

    pub fn scope(&mut self, frame: &mut Frame<'_, 'k>, label: usize, body: &Expr) -> Outcome<Value<'k>> {
        frame.targets[label] = Some(Target { label: self.code.builder().begin_scope(), join: Join::default() });
        let last = self.value(frame, body);
        let mut join = frame.close(label);
        join.add(self.code, last)?;
        self.code.builder().end();
        join.result()
    }

    /// A loop of what `iteration` emits.
    pub fn repeat<'f>(
        &mut self,
        frame: &mut Frame<'f, 'k>,
        label: usize,
        iteration: impl FnOnce(&mut Self, &mut Frame<'f, 'k>) -> Outcome<()>,
    ) -> Outcome<Value<'k>> {
        frame.targets[label] = Some(Target { label: self.code.builder().begin_loop(), join: Join::default() });
        reached(iteration(self, frame))?;
        self.code.builder().end();
        frame.close(label).result()
    }

    pub fn leave(&mut self, frame: &mut Frame<'_, 'k>, label: usize, result: &Expr) -> Outcome<Operand<'k>> {
        let result = self.value(frame, result)?;
        self.exit(frame, label, result)?;
        Err(Stop::Diverged)
    }

    pub fn exit(&mut self, frame: &mut Frame<'_, 'k>, label: usize, result: Value<'k>) -> Result<()> {
        let Some(target) = &mut frame.targets[label] else { unreachable!("an exit lies within its target") };
        target.join.add(self.code, Ok(result))?;
        self.code.builder().exit(target.label);
        Ok(())
    }
}

impl<'k> Frame<'_, 'k> {
    fn close(&mut self, label: usize) -> Join<'k> {
        self.targets[label].take().map(|target| target.join).unwrap_or_default()
    }
}
