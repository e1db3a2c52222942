//! `debugPrintf`, whose format naga has checked against its arguments.

use crate::ir::{Emit, Notation, Style, Value, print_line};

pub(super) fn print(emit: &mut impl Emit, format: &str, arguments: Vec<Value>) {
    let (mut values, mut text, mut arguments) = (Vec::new(), String::new(), arguments.into_iter());
    let mut letters = format.chars().peekable();
    while let Some(letter) = letters.next() {
        // The line goes to a terminal, which would obey it.
        if letter.is_control() && !matches!(letter, '\n' | '\t') {
            text.extend(letter.escape_unicode());
            continue;
        }
        if letter != '%' || letters.next_if_eq(&'%').is_some() {
            text.push(letter);
            continue;
        }
        let size: String =
            std::iter::from_fn(|| letters.next_if(|next| next.is_ascii_digit() || *next == '.')).collect();
        let (width, precision) = size.split_once('.').map_or((&*size, None), |(width, digits)| (width, Some(digits)));
        let precision = precision.map(|digits| digits.parse().unwrap_or(0));
        letters.next_if_eq(&'l');
        let (notation, precision) = match letters.next() {
            Some('f' | 'F') => (Notation::Plain, precision.or(Some(6))),
            Some('e' | 'E') => (Notation::Exponent, precision.or(Some(6))),
            Some('x') => (Notation::Hex, None),
            Some('X') => (Notation::UpperHex, None),
            Some('o') => (Notation::Octal, None),
            _ => (Notation::Plain, None),
        };
        let style =
            Style { notation, width: width.parse().unwrap_or(0), pads_with_zeros: width.starts_with('0'), precision };
        values.extend(arguments.next().map(|value| (std::mem::take(&mut text), style, value)));
    }
    print_line(emit, values, text);
}
