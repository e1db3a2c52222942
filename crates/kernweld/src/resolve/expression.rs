//! Size expressions: integers and names, joined by `+ - * / %` and parentheses.

use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};

use super::document::unsupported;

const MAX_PARENTHESES: usize = 100;

/// Every value on the way fits an `i64` or a `u64`.
pub(crate) const RANGE: std::ops::RangeInclusive<i128> = i64::MIN as i128..=u64::MAX as i128;

/// In postfix order, so that a long one needs no recursion.
pub(crate) struct Expression<'a> {
    terms: Vec<Term<'a>>,
    text: &'a str,
    span: Span,
}

#[derive(Clone, Copy)]
enum Term<'a> {
    Integer(i128),
    Name(&'a str),
    Operator(char),
}

fn is_word(c: char) -> bool {
    c == '_' || c.is_alphanumeric()
}

/// Whether an expression can refer to it.
pub(crate) fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(is_word)
}

impl<'a> Expression<'a> {
    pub fn parse(text: &'a str, span: Span) -> Result<Self> {
        let mut parser = Parser { parsed: Expression { terms: Vec::new(), text, span }, rest: text.trim_start() };
        parser.sum(0)?;
        if parser.rest.is_empty() { Ok(parser.parsed) } else { Err(parser.expected("an operator")) }
    }

    /// `/` rounds down and `%` has the sign of the divisor, so `(n - 1) / 256 + 1` is 0 when `n` is.
    pub fn evaluate(&self, mut name: impl FnMut(&str) -> Result<i128>) -> Result<i128> {
        let mut stack = Vec::new();
        for &term in &self.terms {
            let value = match term {
                Term::Integer(integer) => Some(integer),
                Term::Name(word) => Some(name(word)?),
                Term::Operator(operator) => {
                    let (b, a): (i128, i128) = (stack.pop().unwrap_or_default(), stack.pop().unwrap_or_default());
                    let quotient = || (a * b.signum()).div_euclid(b.abs());
                    match operator {
                        '+' => Some(a + b),
                        '-' => Some(a - b),
                        '*' => a.checked_mul(b),
                        _ if b == 0 => return Err(self.error("divides by zero")),
                        '/' => Some(quotient()),
                        _ => Some(a - b * quotient()),
                    }
                }
            };
            stack.push(value.filter(|value| RANGE.contains(value)).ok_or_else(|| self.error("overflows 64 bits"))?);
        }
        Ok(stack.pop().unwrap_or_default())
    }

    fn error(&self, fault: &str) -> Diagnostic {
        let cut = if self.text.chars().count() > 60 { "..." } else { "" };
        Diagnostic::input(self.span, format!("the size expression `{:.60}{cut}` {fault}", self.text))
    }
}

struct Parser<'a> {
    parsed: Expression<'a>,
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn advance(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.rest = rest.trim_start();
        taken
    }

    fn take(&mut self, marks: &str) -> Option<char> {
        let mark = self.rest.chars().next().filter(|&next| marks.contains(next))?;
        self.advance(1);
        Some(mark)
    }

    fn expected(&self, what: &str) -> Diagnostic {
        match self.rest.chars().next() {
            _ if self.rest.starts_with("<<") || self.rest.starts_with(">>") => {
                unsupported(self.parsed.span, "shifts in size expressions")
            }
            Some('.') => self.parsed.error("has a `.`, but sizes are integers"),
            Some(next) => self.parsed.error(&format!("has `{next}` where {what} should be")),
            None => self.parsed.error(&format!("ends where {what} should be")),
        }
    }

    fn sum(&mut self, depth: usize) -> Result<()> {
        self.chain("+-", |parser| parser.chain("*/%", |parser| parser.factor(depth)))
    }

    fn chain(&mut self, operators: &str, operand: impl Fn(&mut Self) -> Result<()>) -> Result<()> {
        operand(self)?;
        while let Some(operator) = self.take(operators) {
            operand(self)?;
            self.parsed.terms.push(Term::Operator(operator));
        }
        Ok(())
    }

    fn factor(&mut self, depth: usize) -> Result<()> {
        if depth > MAX_PARENTHESES {
            return Err(self.parsed.error(&format!("is nested more than {MAX_PARENTHESES} deep, which is the limit")));
        }
        let term = match self.take("(-") {
            Some('(') => {
                self.sum(depth + 1)?;
                return self.take(")").map(drop).ok_or_else(|| self.expected("`)`"));
            }
            Some(minus) => {
                self.parsed.terms.push(Term::Integer(0));
                self.factor(depth + 1)?;
                Term::Operator(minus)
            }
            None => self.word()?,
        };
        self.parsed.terms.push(term);
        Ok(())
    }

    fn word(&mut self) -> Result<Term<'a>> {
        match self.advance(self.rest.find(|c| !is_word(c)).unwrap_or(self.rest.len())) {
            "" => Err(self.expected("a number or a name")),
            word if is_name(word) && self.rest.starts_with('(') => {
                Err(unsupported(self.parsed.span, &format!("functions such as `{word}` in size expressions")))
            }
            word if is_name(word) => Ok(Term::Name(word)),
            word => (word.replace('_', "").parse().map(Term::Integer))
                .map_err(|_| self.parsed.error(&format!("has `{word:.60}`, which is not a 64-bit decimal integer"))),
        }
    }
}
