//! A recursive-descent parser's steps over the tokens.

use super::token::{Kind, Lexer, Token};
use super::{Declaration, Name};
use crate::diagnostic::{Diagnostic, Result, Span};

/// How deep brackets, braces and prefix operators may lie within each other.
const MAX_NESTING: usize = 1_000;

const KEYWORDS: [&str; 27] = [
    "_",
    "alias",
    "break",
    "case",
    "const",
    "const_assert",
    "continue",
    "continuing",
    "default",
    "diagnostic",
    "discard",
    "else",
    "enable",
    "false",
    "fn",
    "for",
    "if",
    "let",
    "loop",
    "override",
    "requires",
    "return",
    "struct",
    "switch",
    "true",
    "var",
    "while",
];

pub(super) struct Parser<'s> {
    /// The last is of the kind `End`.
    tokens: Vec<Token<'s>>,
    position: usize,
    nesting: usize,
    /// The height of the tallest expression tree since this was last cleared.
    pub height: usize,
}

pub fn parse(lexer: Lexer<'_>) -> Result<Vec<Declaration<'_>>> {
    let mut tokens = lexer.tokens;
    tokens.push(Token { kind: Kind::End, text: "", span: tokens.last().map_or(Span::NONE, |last| last.span) });
    let mut parser = Parser { tokens, position: 0, nesting: 0, height: 0 };
    let mut declarations = Vec::new();
    while parser.peek().kind != Kind::End {
        declarations.extend(parser.declaration()?);
    }
    Ok(declarations)
}

impl<'s> Parser<'s> {
    pub fn peek(&self) -> Token<'s> {
        self.ahead(0)
    }

    pub fn ahead(&self, distance: usize) -> Token<'s> {
        self.tokens[(self.position + distance).min(self.tokens.len() - 1)]
    }

    pub fn next(&mut self) -> Token<'s> {
        let token = self.peek();
        self.position += usize::from(token.kind != Kind::End);
        token
    }

    /// Takes the first character of the next token, and leaves the rest: `a--b` is `a - -b`.
    pub fn split(&mut self) {
        let token = &mut self.tokens[self.position];
        token.text = &token.text[1..];
    }

    pub fn is(&self, text: &str) -> bool {
        self.peek().text == text
    }

    pub fn eat(&mut self, text: &str) -> bool {
        self.is(text).then(|| self.next()).is_some()
    }

    pub fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    pub fn expected(&self, what: &str) -> Diagnostic {
        let Token { kind, text, span } = self.peek();
        let found = if kind == Kind::End { "the end of the file".into() } else { format!("`{}`", text.escape_debug()) };
        Diagnostic::input(span, format!("expected {what}, found {found}"))
    }

    /// Any word, a keyword too.
    pub fn word(&mut self) -> Result<Name<'s>> {
        if self.peek().kind != Kind::Word {
            return Err(self.expected("a name"));
        }
        let Token { text, span, .. } = self.next();
        Ok(Name { text, span })
    }

    pub fn is_name(&self) -> bool {
        self.peek().kind == Kind::Word && !KEYWORDS.contains(&self.peek().text)
    }

    pub fn name(&mut self) -> Result<Name<'s>> {
        if self.is_name() { self.word() } else { Err(self.expected("a name")) }
    }

    /// The span from `start` to the last token that was taken.
    pub fn since(&self, start: Span) -> Span {
        let end = self.tokens[self.position - 1].span;
        if end.file == start.file { Span::new(start.file, start.range().start..end.range().end) } else { start }
    }

    /// Items with commas between them and perhaps after them, up to and including `end`.
    pub fn list<T>(&mut self, end: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let is_end = |this: &Self| this.is(end) && (end != ">" || this.peek().kind == Kind::TemplateEnd);
        let mut items = Vec::new();
        while !is_end(self) {
            items.push(item(self)?);
            if !self.eat(",") && !is_end(self) {
                return Err(self.expected(&format!("`,` or `{end}`")));
            }
        }
        self.next();
        Ok(items)
    }

    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.nesting == MAX_NESTING {
            let excess = format!("brackets are nested more than {MAX_NESTING} deep, which is the limit");
            return Err(Diagnostic::unsupported(self.peek().span, excess));
        }
        self.nesting += 1;
        let parsed = parse(self);
        self.nesting -= 1;
        parsed
    }
}
