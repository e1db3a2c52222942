//! `println!` and `eprintln!`, of numbers.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Expr, ExprLit, Ident, Lit, LitStr, Macro, Result, Token, parse_quote_spanned};

use super::{Body, node};
use crate::refuse;

pub(super) fn is_print(call: &Macro) -> bool {
    call.path.segments.last().is_some_and(|last| last.ident == "println" || last.ident == "eprintln")
}

impl Body {
    /// Leaves `expr` as something that only uses the arguments, for rustc to check.
    pub(super) fn print(&mut self, call: Macro, expr: &mut Expr) -> Result<TokenStream> {
        let span = call.path.span();
        let mut given = call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated)?.into_iter();
        let format = match given.next() {
            Some(Expr::Lit(ExprLit { lit: Lit::Str(format), .. })) => format,
            Some(other) => return refuse(other, "a kernel's format is a string literal"),
            None => LitStr::new("", span),
        };
        let mut arguments: Punctuated<Expr, Token![,]> = given.collect();
        if let Some(named) = arguments.iter().find(|argument| matches!(argument, Expr::Assign(_))) {
            return refuse(named, "a kernel's `println!` has no named arguments: use `{}`, or a variable's own name");
        }
        let (positional, mut next, mut placeholders) = (arguments.len(), 0.., Vec::new());
        let (value, mut text) = (format.value(), String::new());
        let mut letters = value.chars().peekable();
        while let Some(letter) = letters.next() {
            let is_escaped = "{}".contains(letter) && letters.next_if_eq(&letter).is_some();
            if letter != '{' || is_escaped {
                text.push(letter);
                continue;
            }
            let inside: String = letters.by_ref().take_while(|&letter| letter != '}').collect();
            let (name, spec) = inside.split_once(':').unwrap_or((&inside, ""));
            let position = if let Ok(mut variable) = syn::parse_str::<Ident>(name) {
                variable.set_span(format.span());
                arguments.push(parse_quote_spanned!(format.span()=> #variable));
                Some(arguments.len() - 1)
            } else {
                if name.is_empty() { next.next() } else { name.parse().ok() }.filter(|&at| at < positional)
            };
            let Some(position) = position else { return refuse(&format, &format!("`{{{inside}}}` has no argument")) };
            let Some(style) = style(spec) else {
                let allowed = "give a width, a precision, and one of `?`, `e`, `x`, `X`, `o` and `b`";
                return refuse(&format, &format!("a kernel cannot print `{{{inside}}}`: {allowed}"));
            };
            let before = std::mem::take(&mut text);
            placeholders.push(quote!((#before, #position, #style)));
        }
        let (values, checked) = (self.exprs(&mut arguments)?, arguments.iter());
        *expr = parse_quote_spanned!(span=> { #(let _: &dyn ::core::fmt::Display = &(#checked);)* });
        Ok(node(span, quote!(Print(&[#(#values),*], &[#(#placeholders),*], #text))))
    }
}

fn style(spec: &str) -> Option<TokenStream> {
    let size = spec.trim_end_matches(|letter: char| !letter.is_ascii_digit());
    let notations = [
        ("", "Plain"),
        ("?", "Debug"),
        ("e", "Exponent"),
        ("x", "Hex"),
        ("X", "UpperHex"),
        ("o", "Octal"),
        ("b", "Binary"),
    ];
    let (_, notation) = notations.into_iter().find(|(letter, _)| *letter == &spec[size.len()..])?;
    let (width, precision) = size.split_once('.').map_or((size, None), |(width, digits)| (width, Some(digits)));
    let (notation, pads_with_zeros) = (format_ident!("{notation}"), width.starts_with('0'));
    let width = format!("0{width}").parse::<usize>().ok()?;
    let precision = super::optional(precision.map(str::parse::<usize>).transpose().ok()?.map(|digits| quote!(#digits)));
    Some(
        quote!(Style { notation: Notation::#notation, width: #width, pads_with_zeros: #pads_with_zeros, precision: #precision }),
    )
}
