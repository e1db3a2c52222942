//! The syntax tree, which borrows its names from the text.
//!
//! The grammar is the specification's, except that operators which it does not let meet without parentheses, as in
//! `a & b | c`, have C's precedence.

mod declaration;
mod expression;
mod number;
mod parser;
mod statement;
mod token;
pub mod wesl;

pub use parser::parse;
pub use token::Lexer;

use super::compute::Operator;
use super::types::Component;
use crate::diagnostic::Span;

#[derive(Clone, Copy)]
pub struct Name<'s> {
    pub text: &'s str,
    pub span: Span,
}

/// A name with its template arguments, if it has any: `x`, `f32`, `array<f32, 4>`. Types are written this way.
pub struct Templated<'s> {
    pub name: Name<'s>,
    pub arguments: Vec<Expression<'s>>,
}

pub struct Expression<'s> {
    pub kind: ExpressionKind<'s>,
    pub span: Span,
}

pub enum ExpressionKind<'s> {
    /// With its bits, as a register holds them.
    Literal(Component, u64),
    /// The format of a `debugPrintf`, without its quotes.
    String(&'s str),
    Named(Templated<'s>),
    Call(Templated<'s>, Vec<Expression<'s>>),
    Prefix(Prefix, Box<Expression<'s>>),
    Binary(Operator, Box<Expression<'s>>, Box<Expression<'s>>),
    Index(Box<Expression<'s>>, Box<Expression<'s>>),
    Member(Box<Expression<'s>>, Name<'s>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Prefix {
    Negate,
    Not,
    Complement,
    AddressOf,
    Indirection,
}

pub struct Attribute<'s> {
    pub name: Name<'s>,
    pub arguments: Vec<Expression<'s>>,
}

#[derive(Default)]
pub struct Attributes<'s>(Vec<Attribute<'s>>);

impl<'s> Attributes<'s> {
    pub fn get(&self, name: &str) -> Option<&Attribute<'s>> {
        self.0.iter().find(|attribute| attribute.name.text == name)
    }

    /// Whether they make a function an entry point of a stage other than compute.
    pub fn is_other_stage(&self) -> bool {
        declaration::OTHER_STAGES.iter().any(|stage| self.get(stage).is_some())
    }
}

/// A declaration outside any function.
pub struct Declaration<'s> {
    /// Empty for a `const_assert`.
    pub name: Name<'s>,
    pub span: Span,
    pub attributes: Attributes<'s>,
    pub kind: DeclarationKind<'s>,
}

pub enum DeclarationKind<'s> {
    Value(Value<'s>),
    Alias(Templated<'s>),
    Struct(Vec<Field<'s>>),
    Function(Function<'s>),
    Assert(Expression<'s>),
}

/// A `const`, `override`, `let` or `var`.
pub struct Value<'s> {
    /// With the address space and access mode of a `var`.
    pub keyword: Templated<'s>,
    pub name: Name<'s>,
    pub ty: Option<Templated<'s>>,
    pub initializer: Option<Expression<'s>>,
}

/// A struct's member or a function's parameter.
pub struct Field<'s> {
    pub attributes: Attributes<'s>,
    pub name: Name<'s>,
    pub ty: Templated<'s>,
}

pub struct Function<'s> {
    pub parameters: Vec<Field<'s>>,
    pub result: Option<Templated<'s>>,
    pub body: Block<'s>,
}

pub type Block<'s> = Vec<Statement<'s>>;

pub struct Statement<'s> {
    pub kind: StatementKind<'s>,
    pub span: Span,
}

pub enum StatementKind<'s> {
    Block(Block<'s>),
    Value(Value<'s>),
    Assert(Expression<'s>),
    /// `target = value`, or `target += value` and the like.
    Assign(Expression<'s>, Option<Operator>, Expression<'s>),
    /// `target++` or `target--`.
    Step(Expression<'s>, Operator),
    /// `_ = value`.
    Phony(Expression<'s>),
    Call(Expression<'s>),
    /// The arms of an `else if` chain, and its last `else`.
    If(Vec<(Expression<'s>, Block<'s>)>, Block<'s>),
    /// In each clause, `None` stands for `default`.
    Switch(Expression<'s>, Vec<(Vec<Option<Expression<'s>>>, Block<'s>)>),
    /// Any of the three loops. The initializer of a `for` is the statement before it, in a block of their own.
    Loop(Box<Loop<'s>>),
    Break,
    Continue,
    Return(Option<Expression<'s>>),
    Discard,
}

impl<'s> StatementKind<'s> {
    /// The body is a block of its own, so that the update does not see what it declares.
    fn for_loop(
        mut initializer: Block<'s>,
        condition: Option<Expression<'s>>,
        update: Block<'s>,
        body: Statement<'s>,
        span: Span,
    ) -> Self {
        let kind = StatementKind::Loop(Loop { condition, body: vec![body], continuing: update, break_if: None }.into());
        initializer.push(Statement { kind, span });
        StatementKind::Block(initializer)
    }
}

#[derive(Default)]
pub struct Loop<'s> {
    pub condition: Option<Expression<'s>>,
    pub body: Block<'s>,
    pub continuing: Block<'s>,
    pub break_if: Option<Expression<'s>>,
}
