//! Splits text into tokens.
//!
//! `a < b > (c)` compares, and `array<f32, 4>(...)` does not. The specification tells them apart before parsing, by
//! "template list discovery": a `<` after a word opens a list if a `>` follows within the same brackets, with nothing
//! between them that a list cannot hold.

use std::ops::Range;

use unicode_ident::{is_xid_continue, is_xid_start};

use crate::diagnostic::{Diagnostic, Result, Span};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Word,
    Number,
    String,
    Mark,
    TemplateStart,
    TemplateEnd,
    End,
}

#[derive(Clone, Copy)]
pub struct Token<'s> {
    pub kind: Kind,
    pub text: &'s str,
    pub span: Span,
}

/// Longest first.
const MARKS: [&str; 45] = [
    "<<=", ">>=", "&&", "||", "->", "==", "!=", "<=", ">=", "<<", ">>", "++", "--", "+=", "-=", "*=", "/=", "%=", "&=",
    "|=", "^=", "&", "|", "^", "~", "!", "+", "-", "*", "/", "%", "<", ">", "=", "(", ")", "[", "]", "{", "}", ".",
    ",", ":", ";", "@",
];

#[derive(Default)]
pub struct Lexer<'s> {
    pub(super) tokens: Vec<Token<'s>>,
    /// Each `<` that may open a template list, with the depth of brackets at it.
    pending: Vec<(usize, usize)>,
    depth: usize,
}

impl<'s> Lexer<'s> {
    /// Appends the tokens of a text. `place` gives the span of a range of its bytes.
    pub fn read(&mut self, text: &'s str, place: impl Fn(Range<usize>) -> Span) -> Result<()> {
        let mut rest = text;
        loop {
            rest = rest.trim_start_matches(|c: char| c.is_whitespace() || matches!(c, '\u{200e}' | '\u{200f}'));
            let Some(first) = rest.chars().next() else { return Ok(()) };
            let start = text.len() - rest.len();
            let error = |message: String| Diagnostic::input(place(start..start + first.len_utf8()), message);
            if rest.starts_with("//") {
                rest = rest.trim_start_matches(|c| !matches!(c, '\n'..='\r' | '\u{85}' | '\u{2028}' | '\u{2029}'));
                continue;
            }
            if rest.starts_with("/*") {
                rest = after_block_comment(rest).ok_or_else(|| error("this comment is never closed".into()))?;
                continue;
            }
            let (kind, length) = if rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit()) {
                (Kind::Number, number_length(rest))
            } else if first == '_' || is_xid_start(first) {
                (Kind::Word, rest.find(|c| !is_xid_continue(c)).unwrap_or(rest.len()))
            } else if first == '"' {
                (Kind::String, string_length(rest).ok_or_else(|| error("this string is never closed".into()))?)
            } else if first == '>' && self.closes_template() {
                (Kind::TemplateEnd, 1)
            } else {
                let unknown = || error(format!("WGSL has no use for the character `{}`", first.escape_debug()));
                let mark = *MARKS.iter().find(|mark| rest.starts_with(**mark)).ok_or_else(unknown)?;
                self.discover(mark);
                (Kind::Mark, mark.len())
            };
            self.tokens.push(Token { kind, text: &rest[..length], span: place(start..start + length) });
            rest = &rest[length..];
        }
    }

    fn closes_template(&mut self) -> bool {
        let opening = self.pending.pop_if(|(_, depth)| *depth == self.depth);
        opening.map(|(index, _)| self.tokens[index].kind = Kind::TemplateStart).is_some()
    }

    fn discover(&mut self, mark: &str) {
        match mark {
            "<" if self.tokens.last().is_some_and(|token| token.kind == Kind::Word) => {
                self.pending.push((self.tokens.len(), self.depth));
            }
            "(" | "[" => self.depth += 1,
            ")" | "]" | "&&" | "||" => {
                while self.pending.pop_if(|(_, depth)| *depth >= self.depth).is_some() {}
                self.depth = self.depth.saturating_sub(usize::from(mark.len() == 1));
            }
            "==" | "!=" | "<=" | ">=" => {}
            _ if mark.ends_with(['=', ';', '{', ':']) => {
                self.pending.clear();
                self.depth = 0;
            }
            _ => {}
        }
    }
}

/// Takes all that could belong to a number, so that `1.0x` is one bad number. A sign belongs only after the letter
/// of an exponent, which in hexadecimal is `p`: `0x1e+2` is a sum.
fn number_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let exponent = if matches!(bytes, [b'0', b'x' | b'X', ..]) { b'p' } else { b'e' };
    let belongs = |&at: &usize| match bytes[at] {
        b'+' | b'-' => bytes[at - 1].to_ascii_lowercase() == exponent,
        byte => byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_'),
    };
    (0..bytes.len()).take_while(belongs).count()
}

fn string_length(text: &str) -> Option<usize> {
    let mut bytes = text.bytes().enumerate().skip(1);
    loop {
        match bytes.next()? {
            (at, b'"') => return Some(at + 1),
            (_, b'\\') => drop(bytes.next()),
            _ => {}
        }
    }
}

/// Block comments nest.
fn after_block_comment(text: &str) -> Option<&str> {
    let (mut depth, mut at) = (0, 0);
    loop {
        match text.as_bytes().get(at..at + 2)? {
            b"/*" => (depth, at) = (depth + 1, at + 2),
            b"*/" if depth == 1 => return Some(&text[at + 2..]),
            b"*/" => (depth, at) = (depth - 1, at + 2),
            _ => at += 1,
        }
    }
}
