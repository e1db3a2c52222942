//! Statements, and the specification's "behavior analysis": the ways in which each can end.

use rustc_hash::FxHashMap;

use super::Checker;
use super::constant::require_constant;
use super::scope::Allowed;
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::front::common::scalar::Scalar;
use crate::front::wgsl::compute::Operator;
use crate::front::wgsl::syntax::{self, StatementKind as Syntax};
use crate::front::wgsl::tree::{Block, Constant, Expression, ExpressionKind, Loop, Statement, StatementKind};
use crate::front::wgsl::types::{Component, Type};

/// How a statement can end, if not by a `return`.
#[derive(Clone, Copy, Default)]
pub struct Behavior {
    /// Whether control can go on to the next statement.
    pub goes_on: bool,
    breaks: bool,
    continues: bool,
}

const GOES_ON: Behavior = Behavior { goes_on: true, breaks: false, continues: false };

impl Behavior {
    fn or(self, other: Behavior) -> Behavior {
        let Behavior { goes_on, breaks, continues } = other;
        Behavior {
            goes_on: self.goes_on | goes_on,
            breaks: self.breaks | breaks,
            continues: self.continues | continues,
        }
    }
}

/// The statements of a block so far. Inner blocks dissolve into it, and what nothing reaches is checked and dropped.
struct Sequence {
    block: Block,
    behavior: Behavior,
}

impl Sequence {
    fn new() -> Sequence {
        Sequence { block: Block::new(), behavior: GOES_ON }
    }

    fn push(&mut self, kind: StatementKind, span: Span) {
        self.block.extend(self.behavior.goes_on.then_some(Statement { kind, span }));
    }

    /// Records how the statement that was pushed last can end.
    fn then(&mut self, next: Behavior) {
        if self.behavior.goes_on {
            self.behavior = Behavior { goes_on: false, ..self.behavior }.or(next);
        }
    }
}

impl<'a> Checker<'a> {
    /// Checks statements in the present scope.
    pub fn statements(&mut self, statements: &[syntax::Statement<'a>]) -> Result<(Block, Behavior)> {
        let mut sequence = Sequence::new();
        statements.iter().try_for_each(|statement| self.statement(statement, &mut sequence))?;
        Ok((sequence.block, sequence.behavior))
    }

    /// Checks a block that may be left in these ways, and adds how it can end to `behavior`.
    fn block(&mut self, block: &[syntax::Statement<'a>], exits: Allowed, behavior: &mut Behavior) -> Result<Block> {
        let outer = std::mem::replace(&mut self.scope.exits, exits);
        let (block, own) = self.scoped(|this| this.statements(block))?;
        (self.scope.exits, *behavior) = (outer, behavior.or(own));
        Ok(block)
    }

    fn statement(&mut self, statement: &syntax::Statement<'a>, into: &mut Sequence) -> Result<()> {
        self.deeper(statement.span, |this| this.statement_here(statement, into))
    }

    fn statement_here(&mut self, statement: &syntax::Statement<'a>, into: &mut Sequence) -> Result<()> {
        let (span, exits, none) = (statement.span, self.scope.exits, Behavior::default());
        let misplaced = |keyword: &str| Diagnostic::input(span, format!("this `{keyword}` has nothing to leave here"));
        let (kind, behavior) = match &statement.kind {
            Syntax::Block(block) => {
                return self.scoped(|this| block.iter().try_for_each(|inner| this.statement(inner, into)));
            }
            Syntax::Assert(claim) => return self.assert(claim),
            Syntax::Value(value) => match self.local_value(value)? {
                Some(declaration) => (declaration, GOES_ON),
                None => return Ok(()),
            },
            Syntax::Assign(target, operator, value) => {
                let (target, value) = (self.target(target)?, self.value(value)?);
                (self.assign(target, *operator, value, span, into)?, GOES_ON)
            }
            Syntax::Step(target, operator) => (self.step(target, *operator, span, into)?, GOES_ON),
            Syntax::Phony(value) => (StatementKind::Evaluate(self.value(value)?), GOES_ON),
            Syntax::Call(call) => (StatementKind::Evaluate(self.call_statement(call)?), GOES_ON),
            Syntax::If(arms, otherwise) => {
                let mut behavior = none;
                let mut arm =
                    |(test, block): &(_, Vec<_>)| Ok((self.condition(test)?, self.block(block, exits, &mut behavior)?));
                let arms = arms.iter().map(&mut arm).collect::<Result<_>>()?;
                (StatementKind::If(arms, self.block(otherwise, exits, &mut behavior)?), behavior)
            }
            Syntax::Switch(selector, clauses) => self.switch(selector, clauses)?,
            Syntax::Loop(parts) => self.scoped(|this| this.repeat(parts))?,
            Syntax::Break if exits.breaks => (StatementKind::Break, Behavior { breaks: true, ..none }),
            Syntax::Continue if exits.continues => (StatementKind::Continue, Behavior { continues: true, ..none }),
            Syntax::Return(value) if exits.returns => (self.leave(value.as_ref(), span)?, none),
            Syntax::Break => return Err(misplaced("break")),
            Syntax::Continue => return Err(misplaced("continue")),
            Syntax::Return(_) => return Err(Diagnostic::input(span, "a `continuing` block cannot return")),
            Syntax::Discard => return Err(super::unsupported(span, "`discard` statements")),
        };
        into.push(kind, span);
        into.then(behavior);
        Ok(())
    }

    pub fn assert(&mut self, claim: &syntax::Expression<'a>) -> Result<()> {
        match require_constant(&self.condition(claim)?, "the claim of a `const_assert`")?.bits() {
            0 => Err(Diagnostic::input(claim.span, "this `const_assert` does not hold")),
            _ => Ok(()),
        }
    }

    fn leave(&mut self, value: Option<&syntax::Expression<'a>>, span: Span) -> Result<StatementKind> {
        self.scope.returns += 1;
        Ok(StatementKind::Return(match (value, self.scope.result.clone().unwrap_or(Type::Void)) {
            (None, Type::Void) => None,
            (None, ty) => return Err(Diagnostic::input(span, format!("this function must return `{ty}`"))),
            (Some(value), Type::Void) => return Err(Diagnostic::input(value.span, "this function returns no value")),
            (Some(value), ty) => Some(self.value_of(value, &ty)?),
        }))
    }

    fn step(
        &mut self,
        target: &syntax::Expression<'a>,
        by: Operator,
        span: Span,
        into: &mut Sequence,
    ) -> Result<StatementKind> {
        let target = self.target(target)?;
        if !matches!(target.stored(), Type::Scalar(component) if component.is_integer()) {
            return Err(Diagnostic::input(span, format!("`++` and `--` take an integer, not `{}`", target.ty)));
        }
        let (kind, ty) = (ExpressionKind::Constant(Constant::Scalar(1)), Type::Scalar(Component::AbstractInt));
        self.assign(target, Some(by), Expression { kind, ty, span }, span, into)
    }

    /// `target += value` becomes `let p = &target; *p = *p + value`, so that the target is worked out once.
    fn assign(
        &mut self,
        mut target: Expression,
        operator: Option<Operator>,
        mut value: Expression,
        span: Span,
        into: &mut Sequence,
    ) -> Result<StatementKind> {
        if let Some(operator) = operator {
            let (id, ty, at) = (self.scope.next_local(), target.ty.clone(), target.span);
            let place = || Expression { kind: ExpressionKind::Local(id), ty: ty.clone(), span: at };
            into.push(StatementKind::Let(id, std::mem::replace(&mut target, place())), span);
            value = self.binary(operator, place().load()?, value, span)?;
        }
        let value = match *target.stored() {
            Type::Atomic(scalar) => self.convert(value, &scalar.into())?,
            ref ty => self.convert(value, ty)?,
        };
        Ok(StatementKind::Assign(target, value))
    }

    fn switch(
        &mut self,
        selector: &syntax::Expression<'a>,
        clauses: &[(Vec<Option<syntax::Expression<'a>>>, syntax::Block<'a>)],
    ) -> Result<(StatementKind, Behavior)> {
        let selector = self.integer(selector)?;
        let labels = clauses.iter().flat_map(|(labels, _)| labels).flatten();
        let labels = labels.map(|label| self.integer(label)).collect::<Result<Vec<_>>>()?;
        let concrete = std::iter::once(&selector).chain(&labels).find(|each| !each.ty.traits().is_abstract);
        let ty = concrete.map_or(Scalar::I32.into(), |each| each.ty.clone());
        let (mut values, mut seen) = (Vec::new(), FxHashMap::default());
        for label in labels {
            let label = self.convert(label, &ty)?;
            let bits = require_constant(&label, "a `case`")?.bits();
            if let Some(first) = seen.insert(bits, label.span) {
                return Err(
                    Diagnostic::input(label.span, "this `case` is given twice").label(first, "first given here")
                );
            }
            values.push(bits);
        }
        if clauses.iter().flat_map(|(labels, _)| labels).filter(|label| label.is_none()).count() != 1 {
            return Err(Diagnostic::input(selector.span, "a `switch` needs exactly one `default`"));
        }

        let (mut values, mut cases, mut default) = (values.into_iter(), Vec::new(), Block::new());
        let (exits, mut behavior) = (Allowed { breaks: true, ..self.scope.exits }, Behavior::default());
        for (labels, block) in clauses {
            let own: Vec<_> = values.by_ref().take(labels.iter().flatten().count()).collect();
            match self.block(block, exits, &mut behavior)? {
                block if own.len() == labels.len() => cases.push((own, block)),
                block => default = block,
            }
        }
        let behavior = Behavior { goes_on: behavior.goes_on | behavior.breaks, breaks: false, ..behavior };
        Ok((StatementKind::Switch(self.convert(selector, &ty)?, cases, default), behavior))
    }

    fn repeat(&mut self, parts: &syntax::Loop<'a>) -> Result<(StatementKind, Behavior)> {
        let (outer, mut body) = (self.scope.exits, Sequence::new());
        if let Some(condition) = &parts.condition {
            let (span, test) = (condition.span, vec![(self.condition(condition)?, Block::new())]);
            body.push(StatementKind::If(test, vec![Statement { kind: StatementKind::Break, span }]), span);
            body.then(Behavior { breaks: true, ..GOES_ON });
        }
        self.scope.exits = Allowed { breaks: true, continues: true, ..outer };
        let mut first_skippable = None;
        for statement in &parts.body {
            let before = (body.block.len(), self.scope.locals);
            self.statement(statement, &mut body)?;
            first_skippable = first_skippable.or(body.behavior.continues.then_some(before));
        }
        let (always, first_skipped) = first_skippable.unwrap_or((body.block.len(), self.scope.locals));

        self.scope.exits = Allowed::default();
        self.scope.skipped.push(first_skipped..self.scope.locals);
        let (mut continuing, mut break_if) = self.scoped(|this| {
            let (block, behavior) = this.statements(&parts.continuing)?;
            let test = parts.break_if.as_ref().map(|test| this.condition(test)).transpose()?;
            Ok((block, test.filter(|_| behavior.goes_on)))
        })?;
        self.scope.skipped.pop();
        self.scope.exits = outer;
        if !body.behavior.goes_on && !body.behavior.continues {
            (continuing, break_if) = (Block::new(), None);
        }
        let behavior = Behavior { goes_on: body.behavior.breaks || break_if.is_some(), ..Behavior::default() };
        let skippable = body.block.split_off(always);
        Ok((StatementKind::Loop(Loop { always: body.block, skippable, continuing, break_if }.into()), behavior))
    }
}
