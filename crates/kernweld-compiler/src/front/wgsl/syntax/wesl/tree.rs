//! The `wesl` crate's syntax tree as ours. Its names have no spans, so each is looked for in the text of its node.

use std::ops::Range;

use rustc_hash::FxHashSet;
use wesl::syntax as theirs;

use super::Linked;
use crate::diagnostic::{Diagnostic, Result};
use crate::front::common::scalar::Scalar;
use crate::front::wgsl::compute::Operator;
use crate::front::wgsl::syntax::number::number;
use crate::front::wgsl::syntax::{
    Attribute, Attributes, Block, Declaration, DeclarationKind, Expression, ExpressionKind, Field, Function, Loop,
    Name, Prefix, Statement, StatementKind, Templated, Value,
};

type Within = Range<usize>;

fn each<'a, T: 'a, U>(
    items: impl IntoIterator<Item = &'a T>,
    convert: impl FnMut(&'a T) -> Result<U>,
) -> Result<Vec<U>> {
    items.into_iter().map(convert).collect()
}

impl Linked {
    /// A module that two chains of packages lead to is there twice, and counts once.
    pub fn declarations(&self) -> Result<Vec<Declaration<'_>>> {
        let mut seen = FxHashSet::default();
        let nodes = self.unit.global_declarations.iter().filter(|node| seen.insert(node.span().start));
        nodes.filter_map(|node| self.declaration(node).transpose()).collect()
    }

    fn declaration(&self, node: &theirs::GlobalDeclarationNode) -> Result<Option<Declaration<'_>>> {
        use theirs::GlobalDeclaration as Theirs;
        let at = node.span().range();
        let named = |ident: &theirs::Ident| self.name(&ident.name(), &at);
        let (name, attributes, kind) = match node.node() {
            Theirs::Void => return Ok(None),
            Theirs::Declaration(value) => {
                (named(&value.ident), &value.attributes, DeclarationKind::Value(self.value(value, &at)?))
            }
            Theirs::TypeAlias(alias) => {
                (named(&alias.ident), &alias.attributes, DeclarationKind::Alias(self.templated(&alias.ty, &at)?))
            }
            Theirs::Struct(structure) => {
                let members =
                    each(&structure.members, |it| self.field(&it.attributes, &it.ident, &it.ty, &it.span().range()))?;
                (named(&structure.ident), &structure.attributes, DeclarationKind::Struct(members))
            }
            Theirs::Function(function) => {
                let parameters = each(&function.parameters, |it| self.field(&it.attributes, &it.ident, &it.ty, &at))?;
                let result = function.return_type.as_ref().map(|ty| self.templated(ty, &at)).transpose()?;
                let kind =
                    DeclarationKind::Function(Function { parameters, result, body: self.block(&function.body)? });
                (named(&function.ident), &function.attributes, kind)
            }
            Theirs::ConstAssert(assert) => {
                let name = Name { text: "", ..self.name("const_assert", &at) };
                (name, &assert.attributes, DeclarationKind::Assert(self.expression(&assert.expression)?))
            }
        };
        Ok(Some(Declaration { name, span: self.texts.locate(at).0, attributes: self.attributes(attributes)?, kind }))
    }

    fn name(&self, text: &str, within: &Within) -> Name<'_> {
        let written = text.rsplit("::").next().unwrap_or(text);
        Name { text: self.names.alloc_str(text), span: self.texts.find(written, within.clone()) }
    }

    fn word(&self, text: &str, within: &Within) -> Expression<'_> {
        let name = self.name(text, within);
        Expression { kind: ExpressionKind::Named(Templated { name, arguments: Vec::new() }), span: name.span }
    }

    /// Only those that mean something to a kernel.
    fn attributes(&self, nodes: &theirs::Attributes) -> Result<Attributes<'_>> {
        use theirs::Attribute as Theirs;
        let attribute = |node: &theirs::AttributeNode| {
            let (at, text) = (node.span().range(), node.to_string());
            let arguments = match node.node() {
                Theirs::Align(number) | Theirs::Size(number) => vec![self.expression(number)?],
                Theirs::Builtin(value) => vec![self.word(&value.to_string(), &at)],
                Theirs::WorkgroupSize(size) => {
                    each([&size.x].into_iter().chain(&size.y).chain(&size.z), |it| self.expression(it))?
                }
                _ => Vec::new(),
            };
            Ok(Attribute { name: self.name(text[1..].split('(').next().unwrap_or_default(), &at), arguments })
        };
        each(nodes, attribute).map(Attributes)
    }

    fn field(
        &self,
        attributes: &theirs::Attributes,
        name: &theirs::Ident,
        ty: &theirs::TypeExpression,
        at: &Within,
    ) -> Result<Field<'_>> {
        Ok(Field {
            attributes: self.attributes(attributes)?,
            name: self.name(&name.name(), at),
            ty: self.templated(ty, at)?,
        })
    }

    fn templated(&self, named: &theirs::TypeExpression, at: &Within) -> Result<Templated<'_>> {
        let arguments = each(named.template_args.iter().flatten(), |argument| self.expression(&argument.expression))?;
        Ok(Templated { name: self.name(&named.ident.name(), at), arguments })
    }

    fn value(&self, value: &theirs::Declaration, at: &Within) -> Result<Value<'_>> {
        let (keyword, memory) = match value.kind {
            theirs::DeclarationKind::Const => ("const", None),
            theirs::DeclarationKind::Override => ("override", None),
            theirs::DeclarationKind::Let => ("let", None),
            theirs::DeclarationKind::Var(memory) => ("var", memory),
        };
        let words =
            memory.into_iter().flat_map(|(space, access)| [Some(space.to_string()), access.map(|it| it.to_string())]);
        let arguments = words.flatten().map(|word| self.word(&word, at)).collect();
        Ok(Value {
            keyword: Templated { name: self.name(keyword, at), arguments },
            name: self.name(&value.ident.name(), at),
            ty: value.ty.as_ref().map(|ty| self.templated(ty, at)).transpose()?,
            initializer: self.optional(&value.initializer)?,
        })
    }

    fn optional(&self, node: &Option<theirs::ExpressionNode>) -> Result<Option<Expression<'_>>> {
        node.as_ref().map(|node| self.expression(node)).transpose()
    }

    fn call(&self, call: &theirs::FunctionCall, at: &Within) -> Result<ExpressionKind<'_>> {
        Ok(ExpressionKind::Call(self.templated(&call.ty, at)?, each(&call.arguments, |it| self.expression(it))?))
    }

    fn expression(&self, node: &theirs::ExpressionNode) -> Result<Expression<'_>> {
        use theirs::{Expression as Theirs, UnaryOperator as Unary};
        let at = node.span().range();
        let ((span, text), inner) = (self.texts.locate(at.clone()), |node| self.expression(node).map(Box::new));
        let kind = match node.node() {
            &Theirs::Literal(theirs::LiteralExpression::Bool(truth)) => {
                ExpressionKind::Literal(Scalar::Bool.into(), truth.into())
            }
            Theirs::Literal(_) => number(text, span).map(|(ty, bits)| ExpressionKind::Literal(ty, bits))?,
            Theirs::Parenthesized(it) => return self.expression(&it.expression),
            Theirs::NamedComponent(it) => {
                ExpressionKind::Member(inner(&it.base)?, self.name(&it.component.name(), &(it.base.span().end..at.end)))
            }
            Theirs::Indexing(it) => ExpressionKind::Index(inner(&it.base)?, inner(&it.index)?),
            Theirs::Unary(it) => {
                let prefix = match it.operator {
                    Unary::LogicalNegation => Prefix::Not,
                    Unary::Negation => Prefix::Negate,
                    Unary::BitwiseComplement => Prefix::Complement,
                    Unary::AddressOf => Prefix::AddressOf,
                    Unary::Indirection => Prefix::Indirection,
                };
                ExpressionKind::Prefix(prefix, inner(&it.operand)?)
            }
            Theirs::Binary(it) => {
                let operator = Operator::of(&it.operator.to_string())
                    .ok_or_else(|| Diagnostic::bug(span, "an unknown operator"))?;
                ExpressionKind::Binary(operator, inner(&it.left)?, inner(&it.right)?)
            }
            Theirs::FunctionCall(call) => self.call(call, &at)?,
            Theirs::TypeOrIdentifier(named) => ExpressionKind::Named(self.templated(named, &at)?),
        };
        Ok(Expression { kind, span })
    }

    fn block(&self, block: &theirs::CompoundStatement) -> Result<Block<'_>> {
        each(&block.statements, |node| self.statement(node))
    }

    fn statement(&self, node: &theirs::StatementNode) -> Result<Statement<'_>> {
        use theirs::Statement as Theirs;
        let at = node.span().range();
        let span = self.texts.locate(at.clone()).0;
        let kind = match node.node() {
            Theirs::Void => StatementKind::Block(Block::new()),
            Theirs::Compound(block) => StatementKind::Block(self.block(block)?),
            Theirs::Assignment(it) if it.lhs.to_string() == "_" => StatementKind::Phony(self.expression(&it.rhs)?),
            Theirs::Assignment(it) => {
                let operator = it.operator.to_string().strip_suffix('=').and_then(Operator::of);
                StatementKind::Assign(self.expression(&it.lhs)?, operator, self.expression(&it.rhs)?)
            }
            Theirs::Increment(it) => StatementKind::Step(self.expression(&it.expression)?, Operator::Add),
            Theirs::Decrement(it) => StatementKind::Step(self.expression(&it.expression)?, Operator::Subtract),
            Theirs::If(it) => {
                let others = it.else_if_clauses.iter().map(|arm| (&arm.expression, &arm.body));
                let arms = [(&it.if_clause.expression, &it.if_clause.body)].into_iter().chain(others);
                let arms = arms.map(|(condition, body)| Ok((self.expression(condition)?, self.block(body)?)));
                let otherwise = it.else_clause.as_ref().map(|last| self.block(&last.body)).transpose()?;
                StatementKind::If(arms.collect::<Result<_>>()?, otherwise.unwrap_or_default())
            }
            Theirs::Switch(it) => {
                let selector = |selector: &theirs::CaseSelector| match selector {
                    theirs::CaseSelector::Default => Ok(None),
                    theirs::CaseSelector::Expression(value) => self.expression(value).map(Some),
                };
                let clauses = each(&it.clauses, |clause| {
                    Ok((each(&clause.case_selectors, selector)?, self.block(&clause.body)?))
                })?;
                StatementKind::Switch(self.expression(&it.expression)?, clauses)
            }
            Theirs::Loop(it) => {
                let mut parts = Loop { body: self.block(&it.body)?, ..Loop::default() };
                if let Some(continuing) = &it.continuing {
                    parts.continuing = self.block(&continuing.body)?;
                    parts.break_if =
                        continuing.break_if.as_ref().map(|it| self.expression(&it.expression)).transpose()?;
                }
                StatementKind::Loop(parts.into())
            }
            Theirs::For(it) => {
                let [initializer, update] =
                    [&it.initializer, &it.update].map(|part| each(part, |node| self.statement(node)));
                let body = Statement { kind: StatementKind::Block(self.block(&it.body)?), span };
                StatementKind::for_loop(initializer?, self.optional(&it.condition)?, update?, body, span)
            }
            Theirs::While(it) => {
                let (condition, body) = (Some(self.expression(&it.condition)?), self.block(&it.body)?);
                StatementKind::Loop(Loop { condition, body, ..Loop::default() }.into())
            }
            Theirs::Break(_) => StatementKind::Break,
            Theirs::Continue(_) => StatementKind::Continue,
            Theirs::Return(it) => StatementKind::Return(self.optional(&it.expression)?),
            Theirs::Discard(_) => StatementKind::Discard,
            Theirs::FunctionCall(it) => StatementKind::Call(Expression { kind: self.call(&it.call, &at)?, span }),
            Theirs::ConstAssert(it) => StatementKind::Assert(self.expression(&it.expression)?),
            Theirs::Declaration(value) => StatementKind::Value(self.value(value, &at)?),
        };
        Ok(Statement { kind, span })
    }
}
