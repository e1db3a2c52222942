//! `debugPrintf`, whose format is C's.

use super::Checker;
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::front::wgsl::syntax;
use crate::front::wgsl::tree::{Expression, ExpressionKind, Format};
use crate::front::wgsl::types::Type;
use crate::ir::{Notation, Style};

/// Also gives, for each value, whether its conversion is one for floats. `Err` holds a conversion that is not known.
fn parse(format: &str) -> std::result::Result<(Format, Vec<bool>), String> {
    let (mut parsed, mut are_floats) = (Format::default(), Vec::new());
    let mut letters = format.chars().peekable();
    while let Some(letter) = letters.next() {
        // The line goes to a terminal, which would obey it.
        if letter.is_control() && !matches!(letter, '\n' | '\t') {
            parsed.end.extend(letter.escape_unicode());
            continue;
        }
        if letter != '%' || letters.next_if_eq(&'%').is_some() {
            parsed.end.push(letter);
            continue;
        }
        let size: String =
            std::iter::from_fn(|| letters.next_if(|next| next.is_ascii_digit() || *next == '.')).collect();
        let (width, precision) = size.split_once('.').map_or((&*size, None), |(width, digits)| (width, Some(digits)));
        let precision = precision.map(|digits| digits.parse().unwrap_or(0));
        letters.next_if_eq(&'l');
        let conversion = letters.next();
        let (notation, precision) = match conversion {
            Some('f' | 'F') => (Notation::Plain, precision.or(Some(6))),
            Some('e' | 'E') => (Notation::Exponent, precision.or(Some(6))),
            Some('x') => (Notation::Hex, None),
            Some('X') => (Notation::UpperHex, None),
            Some('o') => (Notation::Octal, None),
            Some('d' | 'i' | 'u' | 'g' | 'G') => (Notation::Plain, None),
            other => return Err(format!("%{size}{}", String::from_iter(other).escape_debug())),
        };
        let style =
            Style { notation, width: width.parse().unwrap_or(0), pads_with_zeros: width.starts_with('0'), precision };
        parsed.before.push((std::mem::take(&mut parsed.end), style));
        are_floats.push(matches!(conversion, Some('e'..='g' | 'E'..='G')));
    }
    Ok((parsed, are_floats))
}

impl<'a> Checker<'a> {
    pub fn print(&mut self, given: &[syntax::Expression<'a>], span: Span) -> Result<Expression> {
        let [syntax::Expression { kind: syntax::ExpressionKind::String(text), span: at }, values @ ..] = given else {
            return Err(Diagnostic::input(span, "the first argument of `debugPrintf` is a string"));
        };
        let (format, are_floats) =
            parse(text).map_err(|unknown| Diagnostic::input(*at, format!("`debugPrintf` has no `{unknown}`")))?;
        if are_floats.len() != values.len() {
            let message = format!("this format takes {} values, not {}", are_floats.len(), values.len());
            return Err(Diagnostic::input(*at, message));
        }
        let argument = |(value, is_float): (_, bool)| match self.value(value)? {
            value @ Expression { ty: Type::Scalar(component), .. } if component.is_float() == is_float => {
                self.concrete(value)
            }
            value => Err(value.mismatch(if is_float { "a float" } else { "an integer" })),
        };
        let arguments = values.iter().zip(are_floats).map(argument).collect::<Result<_>>()?;
        Ok(Expression { kind: ExpressionKind::Print(format.into(), arguments), ty: Type::Void, span })
    }
}
