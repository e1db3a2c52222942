//! What a value that was written down means as a number.

use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::graph::{Formula, Number, Scalar};

use super::document::{Kind, Value};
use super::{Constant, Meaning, Names, expression};
use crate::NameKind;

impl Names<'_> {
    fn leaf(&mut self, name: &str, span: Span) -> Result<Formula> {
        let error = |message| Diagnostic::input(span, message);
        match self.get(name) {
            Some(Meaning::Size(_)) => self.size(name, span).map(|size| Formula::number(size.number())),
            Some(Meaning::Param(param)) => Ok(Scalar::Param(param).into()),
            Some(Meaning::Counter(counter)) => Ok(Scalar::Counter(counter).into()),
            Some(Meaning::Pass(pass)) => Ok(Formula::number(pass)),
            Some(Meaning::Buffer(_)) => Err(error(format!("`{name}` is a buffer, but a number is needed here"))),
            Some(Meaning::List(_)) => Err(error(format!("`{name}` is a list, but a number is needed here"))
                .note(format!("its first is `{name}[0]`"))),
            None => {
                let known = self.of(&[NameKind::Size, NameKind::Param, NameKind::Buffer, NameKind::Counter]);
                Err(error(format!("`{name}` is not a size, param or buffer")).suggest(name, known))
            }
        }
    }

    /// Also says whether it uses anything but sizes, as a formula with the counter of an unrolled loop does not show.
    pub fn parse(&mut self, text: &str, span: Span) -> Result<(Formula, bool)> {
        let mut varies = false;
        let mut leaf = |name: &str| {
            varies |= !matches!(self.get(name), Some(Meaning::Size(_)));
            self.leaf(name, span)
        };
        expression::parse(text, span, &mut leaf).map(|formula| (formula, varies))
    }

    pub fn uses_unrolled_counter(&self, value: &Value) -> bool {
        let is_pass = |name: &str| matches!(self.get(name), Some(Meaning::Pass(_)));
        matches!(&value.kind, Kind::Text(text) if expression::words(text).any(is_pass))
    }

    pub fn formula(&mut self, value: &Value, what: &str) -> Result<Formula> {
        match value.kind {
            Kind::Number(number) => Ok(Formula::number(number)),
            Kind::Bool(truth) => Ok(Formula::number(truth)),
            Kind::Param(param) => Ok(Scalar::Param(param).into()),
            Kind::Counter(counter) => Ok(Scalar::Counter(counter).into()),
            Kind::Text(ref name) if self.get(name).is_some() => self.leaf(name, value.span),
            Kind::Text(ref text) => self.parse(text, value.span).map(|(formula, _)| formula),
            _ => Err(value.mismatch(what, "a number or an expression")),
        }
    }

    /// The error for a formula that stands where only a number can.
    pub fn needs_fixed(&mut self, formula: &Formula, what: &str, span: Span) -> Diagnostic {
        self.to_unroll = formula.counter();
        let cause = if self.to_unroll.is_some() { "this counter" } else { "a param" };
        Diagnostic::unsupported(
            span,
            format!("{what} is fixed when the graph is compiled, so it cannot follow {cause}"),
        )
    }

    /// A number that is known now.
    pub fn number(&mut self, value: &Value, what: &str) -> Result<Number> {
        let formula = self.formula(value, what)?;
        formula.fixed().ok_or_else(|| self.needs_fixed(&formula, what, value.span))
    }

    pub fn constant(&mut self, value: &Value, what: &str) -> Result<Constant> {
        match (&value.kind, self.named(value)) {
            (&Kind::Bool(truth), _) => Ok(Constant::Bool(truth)),
            (Kind::Text(name), Some(Meaning::Size(_))) => self.size(name.trim(), value.span),

            _ => self.number(value, what).map(Constant::Number),
        }
    }

    /// An integer or a size expression.
    pub fn integer(&mut self, value: &Value, what: &str) -> Result<i128> {
        value.refuse_boolean(what)?;
        match self.number(value, what)? {
            Number::Int(integer) => Ok(integer),
            float => {
                Err(value.error(format!("{what} must be an integer, not {float}")).note("`floor` and `ceil` give one"))
            }
        }
    }

    /// An integer or a size expression that `T` can hold.
    pub fn natural<T: TryFrom<i128>>(&mut self, value: &Value, what: &str) -> Result<T> {
        natural(self.integer(value, what)?, what, value.span)
    }
}

/// `integer`, if `T` can hold it.
pub(crate) fn natural<T: TryFrom<i128>>(integer: i128, what: &str, span: Span) -> Result<T> {
    let fault = if integer < 0 { "is negative".into() } else { format!("overflows {} bits", 8 * size_of::<T>()) };
    T::try_from(integer).map_err(|_| Diagnostic::input(span, format!("{what} is {integer}, which {fault}")))
}
