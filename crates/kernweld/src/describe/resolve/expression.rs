//! Reads an expression: numbers, names and their items, joined by operators, parentheses and a few functions.

use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::graph::{Formula, INTEGERS, Number, Operator};

const MAX_NESTING: usize = 100;

/// Where one mark starts another, the longer comes first.
const OPERATORS: [Operator; 20] = {
    use Operator::*;
    [Shl, Shr, Le, Ge, Eq, Ne, Lt, Gt, Add, Sub, Mul, Div, Rem, Min, Max, Log2, Pow, Sqrt, Floor, Ceil]
};
/// The precedence of `*`.
const TIGHTEST: u8 = 3;

fn is_word(c: char) -> bool {
    c == '_' || c.is_alphanumeric()
}

/// Whether an expression can refer to it.
pub(crate) fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(is_word)
}

/// Its names, among its numbers and functions.
pub(crate) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| !is_word(c))
}

/// What an expression is read as.
pub(super) trait Operand: Sized {
    fn number(number: Number) -> Self;

    /// `second` is there if the operator takes two.
    fn apply(self, operator: Operator, second: Option<Self>) -> std::result::Result<Self, &'static str>;
}

impl Operand for Formula {
    fn number(number: Number) -> Formula {
        Formula::number(number)
    }

    fn apply(self, operator: Operator, second: Option<Formula>) -> std::result::Result<Formula, &'static str> {
        Formula::apply(self, operator, second)
    }
}

/// Says what a name stands for, with the indices in the brackets after it.
pub(super) type Lookup<'a, T> = &'a mut dyn FnMut(&str, Vec<T>) -> Result<T>;

pub(super) fn parse<T: Operand>(text: &str, span: Span, name: Lookup<'_, T>) -> Result<T> {
    let mut parser = Parser { text, span, name, rest: text.trim_start() };
    let formula = parser.chain(0, 0)?;
    if parser.rest.is_empty() { Ok(formula) } else { Err(parser.expected("an operator")) }
}

struct Parser<'a, T> {
    text: &'a str,
    span: Span,
    name: Lookup<'a, T>,
    rest: &'a str,
}

impl<'a, T: Operand> Parser<'a, T> {
    fn advance(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.rest = rest.trim_start();
        taken
    }

    fn take(&mut self, mark: &str) -> bool {
        self.rest.starts_with(mark) && !self.advance(mark.len()).is_empty()
    }

    fn require(&mut self, mark: &str) -> Result<()> {
        if self.take(mark) { Ok(()) } else { Err(self.expected(&format!("`{mark}`"))) }
    }

    fn error(&self, fault: &str) -> Diagnostic {
        let cut = if self.text.chars().count() > 60 { "..." } else { "" };
        Diagnostic::input(self.span, format!("the expression `{:.60}{cut}` {fault}", self.text))
    }

    fn expected(&self, what: &str) -> Diagnostic {
        match self.rest.chars().next() {
            Some(next) => self.error(&format!("has `{next}` where {what} should be")),
            None => self.error(&format!("ends where {what} should be")),
        }
    }

    fn apply(&self, operator: Operator, a: T, b: Option<T>) -> Result<T> {
        a.apply(operator, b).map_err(|fault| self.error(fault))
    }

    fn chain(&mut self, level: u8, depth: usize) -> Result<T> {
        if level > TIGHTEST {
            return self.factor(depth);
        }
        let (mut left, mut has_comparison) = (self.chain(level + 1, depth)?, false);
        let operators = || OPERATORS.into_iter().filter(|operator| operator.spelling().1 == Some(level));
        while let Some(operator) = operators().find(|operator| self.take(operator.spelling().0)) {
            if std::mem::replace(&mut has_comparison, operator.is_comparison()) {
                return Err(self.error("chains comparisons").note("for both to hold, write `(a < b) * (b < c)`"));
            }
            let right = self.chain(level + 1, depth)?;
            left = self.apply(operator, left, Some(right))?;
        }
        Ok(left)
    }

    fn factor(&mut self, depth: usize) -> Result<T> {
        if depth > MAX_NESTING {
            return Err(self.error(&format!("is nested more than {MAX_NESTING} deep, which is the limit")));
        }
        if self.take("(") {
            let inner = self.chain(0, depth + 1)?;
            return self.require(")").map(|()| inner);
        }
        if self.take("-") {
            let operand = self.factor(depth + 1)?;
            return self.apply(Operator::Mul, operand, Some(T::number(Number::Int(-1))));
        }
        if self.rest.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            return self.number();
        }
        // A buffer's shape is `name.shape`.
        match self.advance(self.rest.find(|c| !is_word(c) && c != '.').unwrap_or(self.rest.len())) {
            "" => Err(self.expected("a number or a name")),
            function if self.take("(") => self.call(function, depth + 1),
            name => self.indices(depth + 1).and_then(|indices| (self.name)(name, indices)),
        }
    }

    /// `[i, j]` and `[i][j]` are the same.
    fn indices(&mut self, depth: usize) -> Result<Vec<T>> {
        let mut indices = Vec::new();
        while self.take("[") {
            indices.push(self.chain(0, depth)?);
            while self.take(",") {
                indices.push(self.chain(0, depth)?);
            }
            self.require("]")?;
        }
        Ok(indices)
    }

    fn call(&mut self, function: &str, depth: usize) -> Result<T> {
        let functions = || OPERATORS.into_iter().filter(|operator| operator.spelling().1.is_none());
        let Some(operator) = functions().find(|operator| operator.spelling().0 == function) else {
            let known = functions().map(|operator| operator.spelling().0).collect::<Vec<_>>().join(", ");
            return Err(self.error(&format!("calls `{function:.60}`")).note(format!("the functions are: {known}")));
        };
        let mut result = self.chain(0, depth)?;
        loop {
            let second = operator.takes_two().then(|| self.require(",").and_then(|()| self.chain(0, depth)));
            result = self.apply(operator, result, second.transpose()?)?;
            if !matches!(operator, Operator::Min | Operator::Max) || !self.rest.starts_with(',') {
                return self.require(")").map(|()| result);
            }
        }
    }

    fn number(&mut self) -> Result<T> {
        let is_hex = self.rest.starts_with("0x");
        let is_past = |&(at, c): &(usize, char)| {
            !is_word(c) && c != '.' && !("+-".contains(c) && !is_hex && self.rest[..at].ends_with(['e', 'E']))
        };
        let word = self.advance(self.rest.char_indices().find(is_past).map_or(self.rest.len(), |(at, _)| at));
        let digits = word.replace('_', "");
        let number = if !is_hex && digits.contains(['.', 'e', 'E']) {
            digits.parse().ok().filter(|float: &f64| float.is_finite()).map(Number::Float)
        } else {
            let integer = if is_hex { i128::from_str_radix(&digits[2..], 16) } else { digits.parse() };
            let integer = integer.ok().filter(|integer| INTEGERS.contains(integer));
            integer.map(Number::Int)
        };
        number.map(T::number).ok_or_else(|| self.error(&format!("has `{word:.60}`, which is not a 64-bit number")))
    }
}
