//! Parses expressions, by precedence climbing.

use super::number::number;
use super::parser::Parser;
use super::token::Kind;
use super::{Expression, ExpressionKind, Name, Prefix, Templated};
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::front::common::scalar::Scalar;
use crate::front::wgsl::compute::Operator;

/// The longest chain of operators, each an operand of the next. Everything that walks the tree recurses along it.
const MAX_CHAIN: usize = 5_000;

fn precedence(operator: Operator) -> u8 {
    use Operator::*;
    match operator {
        LogicalOr => 1,
        LogicalAnd => 2,
        Or => 3,
        Xor => 4,
        And => 5,
        Equal | NotEqual => 6,
        Less | LessEqual | Greater | GreaterEqual => 7,
        ShiftLeft | ShiftRight => 8,
        Add | Subtract => 9,
        Multiply | Divide | Remainder => 10,
    }
}

impl<'s> Parser<'s> {
    pub fn expression(&mut self) -> Result<Expression<'s>> {
        self.nested(|this| this.binary(0))
    }

    /// An expression whose operators all bind more tightly than `floor`.
    fn binary(&mut self, floor: u8) -> Result<Expression<'s>> {
        let (start, siblings) = (self.peek().span, std::mem::take(&mut self.height));
        let mut left = self.unary()?;
        loop {
            let token = self.peek();
            let operator = Operator::of(if token.text == "--" { "-" } else { token.text });
            let Some(operator) = operator.filter(|&each| token.kind == Kind::Mark && precedence(each) > floor) else {
                self.height = self.height.max(siblings);
                return Ok(left);
            };
            if !self.is("--") {
                self.next();
            } else {
                self.split();
            }
            let right = self.binary(precedence(operator))?;
            left = self.node(start, ExpressionKind::Binary(operator, left.into(), right.into()))?;
        }
    }

    pub fn unary(&mut self) -> Result<Expression<'s>> {
        let start = self.peek().span;
        let prefix = match self.peek().text {
            "-" => Prefix::Negate,
            "!" => Prefix::Not,
            "~" => Prefix::Complement,
            "&" => Prefix::AddressOf,
            "*" => Prefix::Indirection,
            _ => return self.postfix(),
        };
        self.next();
        let operand = self.nested(Self::unary)?;
        self.node(start, ExpressionKind::Prefix(prefix, operand.into()))
    }

    fn postfix(&mut self) -> Result<Expression<'s>> {
        let start = self.peek().span;
        let mut base = self.primary()?;
        loop {
            let kind = if self.eat(".") {
                ExpressionKind::Member(base.into(), self.name()?)
            } else if self.eat("[") {
                let index = self.expression()?;
                self.expect("]")?;
                ExpressionKind::Index(base.into(), index.into())
            } else {
                return Ok(base);
            };
            base = self.node(start, kind)?;
        }
    }

    fn primary(&mut self) -> Result<Expression<'s>> {
        let token = self.peek();
        let kind = match (token.kind, token.text) {
            (Kind::Number, text) => {
                number(text, self.next().span).map(|(ty, bits)| ExpressionKind::Literal(ty, bits))?
            }
            (Kind::String, text) => ExpressionKind::String(&self.next().text[1..text.len() - 1]),
            (_, "true" | "false") => ExpressionKind::Literal(Scalar::Bool.into(), (self.next().text == "true").into()),
            (_, "(") => {
                self.next();
                let inner = self.expression()?;
                return self.expect(")").map(|()| inner);
            }
            _ if self.is_name() => {
                let named = self.templated()?;
                if self.eat("(") {
                    ExpressionKind::Call(named, self.list(")", Self::expression)?)
                } else {
                    ExpressionKind::Named(named)
                }
            }
            _ => return Err(self.expected("an expression")),
        };
        self.node(token.span, kind)
    }

    pub fn templated(&mut self) -> Result<Templated<'s>> {
        let name = self.name()?;
        self.template_of(name)
    }

    pub fn template_of(&mut self, name: Name<'s>) -> Result<Templated<'s>> {
        let mut arguments = Vec::new();
        if self.peek().kind == Kind::TemplateStart {
            self.next();
            arguments = self.list(">", Self::expression)?;
        }
        Ok(Templated { name, arguments })
    }

    fn node(&mut self, start: Span, kind: ExpressionKind<'s>) -> Result<Expression<'s>> {
        let span = self.since(start);
        self.height += 1;
        if self.height > MAX_CHAIN + 1 {
            let excess = format!("this chain of operators is longer than {MAX_CHAIN}, which is the limit");
            return Err(Diagnostic::unsupported(start, excess));
        }
        Ok(Expression { kind, span })
    }
}
