//! `@if`, `@elif` and `@else`. A block under one of them has no scope of its own, and gives way to what is in it.
//!
//! That is how the `wesl` crate has it from 0.4.2 on. Ours cannot parse a block of declarations and gives a block of
//! statements a scope, so we settle all conditions before it links.

use std::ops::Range;

use rustc_hash::FxHashMap;
use wesl::syntax::{
    Attribute, AttributeNode, BinaryOperator, Expression, GlobalDeclaration, GlobalDeclarationNode, LiteralExpression,
    Spanned, Statement, StatementNode, TranslationUnit, UnaryOperator,
};
use wgsl_parse::SyntaxNode;

use super::Texts;
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::front::wgsl::syntax::token::Token;

/// One end of a block of declarations.
pub enum Brace {
    Open(AttributeNode),
    Close,
}

/// By their places among all the texts.
pub type Braces = FxHashMap<usize, Brace>;

/// Blanks the attribute of each block of declarations, and makes each of its braces a `;`. The crate parses those as
/// empty declarations, which mark the block in its tree. `start` is the text's place among all the texts.
pub fn dissolve_blocks(tokens: &[Token<'_>], plain: &mut [u8], start: usize, braces: &mut Braces) -> Result<()> {
    let (mut blocks, mut other_braces, mut at) = (Vec::new(), 0_usize, 0);
    while let Some(token) = tokens.get(at) {
        let is_between_declarations = other_braces == 0 && (at == 0 || matches!(tokens[at - 1].text, ";" | "{" | "}"));
        let mut brace = None;
        match token.text {
            "@" if is_between_declarations && let Some(length) = block_attribute(&tokens[at..]) => {
                at += length;
                let range = token.span.range().start..tokens[at - 1].span.range().end;
                let attribute = parse_attribute(&plain[range.clone()], Span::new(token.span.file, range.clone()))?;
                brace = Some(Brace::Open(Spanned::new(attribute, (start + range.start..start + range.end).into())));
                plain[range].fill(b' ');
                blocks.push(tokens[at].span);
            }
            // One in the middle of a declaration stays, for the crate to refuse.
            "}" if other_braces == 0 => brace = blocks.pop().filter(|_| is_between_declarations).map(|_| Brace::Close),
            "}" => other_braces -= 1,
            "{" => other_braces += 1,
            _ => {}
        }
        if let Some(brace) = brace {
            let place = tokens[at].span.range().start;
            plain[place] = b';';
            braces.insert(start + place, brace);
        }
        at += 1;
    }
    blocks.pop().map_or(Ok(()), |span| Err(Diagnostic::input(span, "this block is never closed")))
}

/// How many tokens the attribute at the start has, if it is a condition and a block follows it.
fn block_attribute(tokens: &[Token<'_>]) -> Option<usize> {
    let length = match (tokens.get(1)?.text, tokens.get(2)?.text) {
        ("else", _) => 2,
        ("if" | "elif", "(") => {
            let mut depth = 0;
            3 + tokens[2..].iter().position(|token| {
                depth += i32::from(token.text == "(") - i32::from(token.text == ")");
                depth == 0
            })?
        }
        _ => return None,
    };
    (tokens.get(length)?.text == "{").then_some(length)
}

fn parse_attribute(text: &[u8], span: Span) -> Result<Attribute> {
    let block = format!("{} {{}}", String::from_utf8_lossy(text)).parse::<Statement>().ok();
    block.and_then(|block| Some(block.attributes().first()?.node().clone())).ok_or_else(|| no_condition(span))
}

fn no_condition(span: Span) -> Diagnostic {
    Diagnostic::input(span, "a condition is made of features, `true`, `false`, `!`, `&&`, `||` and parentheses")
}

fn is_condition(attribute: &Attribute) -> bool {
    matches!(attribute, Attribute::If(_) | Attribute::Elif(_) | Attribute::Else)
}

/// After an `@if` or an `@elif`, whether one of its alternatives has been taken.
type Chain = Option<bool>;

pub struct Conditions<'a> {
    pub features: &'a [String],
    pub texts: &'a Texts,
}

impl Conditions<'_> {
    /// Takes out all conditions, with what stands under those that do not hold.
    pub fn settle(&self, unit: &mut TranslationUnit) -> Result<()> {
        self.select(&mut unit.imports)?;
        self.select(&mut unit.global_directives)?;
        unit.global_declarations = self.declarations(std::mem::take(&mut unit.global_declarations))?;
        unit.global_declarations.iter_mut().try_for_each(|declaration| match declaration.node_mut() {
            GlobalDeclaration::Struct(structure) => self.select(&mut structure.members).map(drop),
            GlobalDeclaration::Function(function) => {
                self.select(&mut function.parameters)?;
                self.block(&mut function.body.statements).map(drop)
            }
            _ => Ok(()),
        })
    }

    fn span(&self, range: Range<usize>) -> Span {
        self.texts.locate(range).0
    }

    /// `None` if it is no condition.
    fn holds(&self, condition: &Expression) -> Option<bool> {
        match condition {
            &Expression::Literal(LiteralExpression::Bool(truth)) => Some(truth),
            Expression::TypeOrIdentifier(it) if it.template_args.is_none() && it.path.is_none() => {
                Some(self.features.contains(&it.ident.name()))
            }
            Expression::Parenthesized(it) => self.holds(&it.expression),
            Expression::Unary(it) if it.operator == UnaryOperator::LogicalNegation => Some(!self.holds(&it.operand)?),
            Expression::Binary(it) => match it.operator {
                BinaryOperator::ShortCircuitAnd => Some(self.holds(&it.left)? & self.holds(&it.right)?),
                BinaryOperator::ShortCircuitOr => Some(self.holds(&it.left)? | self.holds(&it.right)?),
                _ => None,
            },
            _ => None,
        }
    }

    fn is_taken(&self, attribute: &AttributeNode, chain: &mut Chain) -> Result<bool> {
        let span = || self.span(attribute.span().range());
        let (condition, was_taken) = match (attribute.node(), chain.take()) {
            (Attribute::If(condition), _) => (condition, false),
            (Attribute::Elif(condition), Some(was_taken)) => (condition, was_taken),
            (_, Some(was_taken)) => return Ok(!was_taken),
            (_, None) => return Err(Diagnostic::input(span(), "this does not follow an `@if` or an `@elif`")),
        };
        let holds = self.holds(condition).ok_or_else(|| no_condition(span()))?;
        *chain = Some(was_taken || holds);
        Ok(holds && !was_taken)
    }

    /// Whether a node stays. It loses its condition.
    fn stays(&self, node: &mut impl SyntaxNode, chain: &mut Chain) -> Result<bool> {
        let mut conditions = node.attributes().iter().filter(|attribute| is_condition(attribute));
        let stays = match (conditions.next(), conditions.next()) {
            (None, _) => {
                *chain = None;
                true
            }
            (Some(condition), None) => self.is_taken(condition, chain)?,
            (Some(_), Some(second)) => {
                let error = Diagnostic::input(self.span(second.span().range()), "this is a second condition");
                return Err(error.note("join the two with `&&`"));
            }
        };
        node.retain_attributes_mut(|attribute| !is_condition(attribute));
        Ok(stays)
    }

    fn select(&self, nodes: &mut Vec<impl SyntaxNode>) -> Result<Chain> {
        let mut chain = None;
        for mut node in std::mem::take(nodes) {
            nodes.extend(self.stays(&mut node, &mut chain)?.then_some(node));
        }
        Ok(chain)
    }

    fn select_one(&self, node: &mut Option<impl SyntaxNode>, mut chain: Chain) -> Result<()> {
        if let Some(mut given) = node.take() {
            *node = self.stays(&mut given, &mut chain)?.then_some(given);
        }
        Ok(())
    }

    fn declarations(&self, nodes: Vec<GlobalDeclarationNode>) -> Result<Vec<GlobalDeclarationNode>> {
        let (mut kept, mut outer, mut chain, mut is_live) = (Vec::new(), Vec::new(), None, true);
        for mut node in nodes {
            match (node.node(), self.texts.braces.get(&node.span().start)) {
                (GlobalDeclaration::Void, Some(Brace::Open(attribute))) => {
                    let is_taken = self.is_taken(attribute, &mut chain)?;
                    outer.push((chain.take(), is_live));
                    is_live &= is_taken;
                }
                (GlobalDeclaration::Void, Some(Brace::Close)) => (chain, is_live) = outer.pop().unwrap_or((None, true)),
                (GlobalDeclaration::Void, None) => {}
                _ => kept.extend((self.stays(&mut node, &mut chain)? && is_live).then_some(node)),
            }
        }
        Ok(kept)
    }

    fn block(&self, statements: &mut Vec<StatementNode>) -> Result<Chain> {
        let mut chain = None;
        for mut node in std::mem::take(statements) {
            let is_conditional = node.attributes().iter().any(|attribute| is_condition(attribute));
            if matches!(node.node(), Statement::Void) || !self.stays(&mut node, &mut chain)? {
                continue;
            }
            self.within(&mut node)?;
            match node.node_mut() {
                Statement::Compound(block) if is_conditional => statements.append(&mut block.statements),
                _ => statements.push(node),
            }
        }
        Ok(chain)
    }

    fn within(&self, statement: &mut StatementNode) -> Result<()> {
        let blocks = match statement.node_mut() {
            Statement::Compound(block) => vec![block],
            Statement::If(it) => {
                let chain = self.select(&mut it.else_if_clauses)?;
                self.select_one(&mut it.else_clause, chain)?;
                let arms = it.else_if_clauses.iter_mut().map(|arm| &mut arm.body);
                let last = it.else_clause.iter_mut().map(|last| &mut last.body);
                [&mut it.if_clause.body].into_iter().chain(arms).chain(last).collect()
            }
            Statement::Switch(it) => {
                self.select(&mut it.clauses)?;
                it.clauses.iter_mut().map(|clause| &mut clause.body).collect()
            }
            Statement::Loop(it) => {
                self.select_one(&mut it.continuing, self.block(&mut it.body.statements)?)?;
                let Some(continuing) = &mut it.continuing else { return Ok(()) };
                return self.select_one(&mut continuing.break_if, self.block(&mut continuing.body.statements)?);
            }
            Statement::For(it) => vec![&mut it.body],
            Statement::While(it) => vec![&mut it.body],
            _ => Vec::new(),
        };
        blocks.into_iter().try_for_each(|block| self.block(&mut block.statements).map(drop))
    }
}
