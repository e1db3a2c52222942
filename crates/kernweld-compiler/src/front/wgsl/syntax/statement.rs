//! Parses statements.

use super::parser::Parser;
use super::{Block, Expression, ExpressionKind, Loop, Statement, StatementKind};
use crate::diagnostic::Result;
use crate::front::wgsl::compute::Operator;

impl<'s> Parser<'s> {
    pub fn block(&mut self) -> Result<Block<'s>> {
        self.open()?;
        let block = self.statements(|_| false)?;
        self.expect("}").map(|()| block)
    }

    /// The attributes of a block are about diagnostics that kernweld does not give.
    fn open(&mut self) -> Result<()> {
        self.attributes()?;
        self.expect("{")
    }

    /// The statements before a `}`, or before what `is_last` finds.
    fn statements(&mut self, is_last: impl Fn(&Self) -> bool) -> Result<Block<'s>> {
        let mut block = Block::new();
        while !self.is("}") && !is_last(self) {
            if !self.eat(";") {
                block.push(self.nested(|this| this.spanned(Self::statement))?);
            }
        }
        Ok(block)
    }

    fn spanned(&mut self, parse: fn(&mut Self) -> Result<StatementKind<'s>>) -> Result<Statement<'s>> {
        let start = self.peek().span;
        self.height = 0;
        let kind = parse(self)?;
        Ok(Statement { kind, span: self.since(start) })
    }

    fn statement(&mut self) -> Result<StatementKind<'s>> {
        self.attributes()?;
        let kind = match self.peek().text {
            "{" => return self.block().map(StatementKind::Block),
            "if" => return self.chain(),
            "switch" => return self.switch(),
            "loop" => return self.bare_loop(),
            "for" => return self.for_loop(),
            _ if self.eat("while") => {
                let (condition, body) = (Some(self.expression()?), self.block()?);
                return Ok(StatementKind::Loop(Loop { condition, body, ..Loop::default() }.into()));
            }
            _ if self.eat("break") => StatementKind::Break,
            _ if self.eat("continue") => StatementKind::Continue,
            _ if self.eat("discard") => StatementKind::Discard,
            _ if self.eat("return") => StatementKind::Return(self.unless(";", Self::expression)?),
            _ if self.eat("const_assert") => StatementKind::Assert(self.expression()?),
            _ => self.simple()?,
        };
        self.expect(";").map(|()| kind)
    }

    /// A statement that may stand in the header of a `for`.
    fn simple(&mut self) -> Result<StatementKind<'s>> {
        if matches!(self.peek().text, "const" | "let" | "var") {
            return self.value().map(StatementKind::Value);
        }
        if self.eat("_") {
            self.expect("=")?;
            return self.expression().map(StatementKind::Phony);
        }
        if !self.is_name() && !matches!(self.peek().text, "(" | "*" | "&") {
            return Err(self.expected("a statement"));
        }
        let target = self.unary()?;
        let operator = match self.peek().text {
            _ if self.eat("++") => return Ok(StatementKind::Step(target, Operator::Add)),
            _ if self.eat("--") => return Ok(StatementKind::Step(target, Operator::Subtract)),
            "=" => None,
            mark if !matches!(mark, "<=" | ">=")
                && let Some(operator) = mark.strip_suffix('=').and_then(Operator::of) =>
            {
                Some(operator)
            }
            _ if matches!(target.kind, ExpressionKind::Call(..)) => return Ok(StatementKind::Call(target)),
            _ => return Err(self.expected("an assignment")),
        };
        self.next();
        Ok(StatementKind::Assign(target, operator, self.expression()?))
    }

    /// An optional part, which is missing if `end` comes next.
    fn unless<T>(&mut self, end: &str, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        (!self.is(end)).then(|| parse(self)).transpose()
    }

    fn chain(&mut self) -> Result<StatementKind<'s>> {
        let mut arms = Vec::new();
        while self.eat("if") {
            arms.push((self.expression()?, self.block()?));
            if !self.eat("else") {
                return Ok(StatementKind::If(arms, Block::new()));
            }
        }
        Ok(StatementKind::If(arms, self.block()?))
    }

    fn switch(&mut self) -> Result<StatementKind<'s>> {
        self.next();
        let (selector, mut clauses) = (self.expression()?, Vec::new());
        self.open()?;
        while !self.eat("}") {
            let selectors = if self.eat("default") { vec![None] } else { self.case_selectors()? };
            self.eat(":");
            clauses.push((selectors, self.block()?));
        }
        Ok(StatementKind::Switch(selector, clauses))
    }

    fn case_selectors(&mut self) -> Result<Vec<Option<Expression<'s>>>> {
        self.expect("case")?;
        let mut selectors = Vec::new();
        loop {
            selectors.push(if self.eat("default") { None } else { Some(self.expression()?) });
            if !self.eat(",") || matches!(self.peek().text, ":" | "{" | "@") {
                return Ok(selectors);
            }
        }
    }

    fn bare_loop(&mut self) -> Result<StatementKind<'s>> {
        self.next();
        self.open()?;
        let mut parts = Loop { body: self.statements(|this| this.is("continuing"))?, ..Loop::default() };
        if self.eat("continuing") {
            self.open()?;
            parts.continuing = self.statements(|this| this.is("break") && this.ahead(1).text == "if")?;
            if self.eat("break") && self.eat("if") {
                parts.break_if = Some(self.expression()?);
                self.expect(";")?;
            }
            self.expect("}")?;
        }
        self.expect("}").map(|()| StatementKind::Loop(parts.into()))
    }

    fn for_loop(&mut self) -> Result<StatementKind<'s>> {
        let start = self.next().span;
        self.expect("(")?;
        let initializer = self.unless(";", |this| this.spanned(Self::simple))?;
        self.expect(";")?;
        let condition = self.unless(";", Self::expression)?;
        self.expect(";")?;
        let continuing = self.unless(")", |this| this.spanned(Self::simple))?.into_iter().collect();
        self.expect(")")?;
        let body = self.spanned(|this| this.block().map(StatementKind::Block))?;
        Ok(StatementKind::for_loop(initializer.into_iter().collect(), condition, continuing, body, self.since(start)))
    }
}
