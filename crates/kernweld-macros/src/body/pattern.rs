//! Patterns. Their literals and constants stay where they are, since a variable cannot stand in a pattern.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::punctuated::Punctuated;
use syn::{Expr, Lit, Pat, Result, Token, UnOp};

use super::expression::{NO_OPTION, is_inclusive, member_name};
use super::{Body, is_capital, optional};
use crate::refuse;

pub(super) fn binding(local: usize, is_mutable: bool, inner: Option<TokenStream>) -> TokenStream {
    let inner = inner.unwrap_or(quote!(Pattern::Any));
    quote!(Pattern::Bind { local: #local, is_mutable: #is_mutable, inner: &#inner })
}

impl Body {
    pub(super) fn refutable(&mut self, pattern: &mut Pat) -> Result<TokenStream> {
        self.is_refutable = true;
        let written = self.pattern(pattern);
        self.is_refutable = false;
        written
    }

    /// Brings its bindings into scope.
    pub(super) fn pattern(&mut self, pattern: &mut Pat) -> Result<TokenStream> {
        let kind = match pattern {
            Pat::Wild(_) => quote!(Any),
            Pat::Type(typed) => return self.pattern(&mut typed.pat),
            Pat::Paren(inner) => return self.pattern(&mut inner.pat),
            Pat::Ident(name) if name.ident == "None" => return refuse(name, NO_OPTION),
            Pat::Ident(name) if name.by_ref.is_some() => {
                return refuse(name.by_ref, "a kernel has no `ref` patterns: borrow with `&` or `&mut` on the right");
            }
            Pat::Ident(name)
                if self.is_refutable
                    && is_capital(&name.ident)
                    && name.mutability.is_none()
                    && name.subpat.is_none() =>
            {
                self.equal(name)
            }
            Pat::Ident(name) => {
                let (inner, local) =
                    (name.subpat.as_mut().map(|(_, inner)| self.pattern(inner)).transpose()?, self.new_local());
                if self.is_refutable {
                    // This does not compile if the name is a constant after all.
                    let name = &name.ident;
                    self.ahead.extend(quote!(let _ = |#name: ()| #name;));
                }
                self.scope.push((name.ident.clone(), local));
                return Ok(binding(local, name.mutability.is_some(), inner));
            }
            Pat::Path(path) => self.equal(path),
            Pat::Lit(literal) => {
                let bound = number(&literal.lit, false)?;
                quote!(Equal(#bound))
            }
            Pat::Range(range) => {
                let mut bound =
                    |end: &Option<Box<Expr>>| end.as_deref().map(|end| self.bound(end)).transpose().map(optional);
                let (start, end, is_inclusive) = (bound(&range.start)?, bound(&range.end)?, is_inclusive(range));
                quote!(Range { start: #start, end: #end, is_inclusive: #is_inclusive })
            }
            Pat::Or(choices) => {
                let bound = self.scope.len();
                let cases = choices.cases.iter_mut().map(|case| self.pattern(case)).collect::<Result<Vec<_>>>()?;
                if self.scope.len() > bound {
                    return refuse(choices, "a kernel cannot bind names within `|`: write an arm for each case");
                }
                quote!(Or(&[#(#cases),*]))
            }
            Pat::Reference(reference) => {
                let inner = self.pattern(&mut reference.pat)?;
                quote!(Deref(&#inner))
            }
            Pat::TupleStruct(tuple) if ["Some", "Ok", "Err"].iter().any(|name| tuple.path.is_ident(name)) => {
                return refuse(&tuple.path, NO_OPTION);
            }
            Pat::TupleStruct(tuple) => self.parts(&mut tuple.elems)?,
            Pat::Tuple(tuple) => self.parts(&mut tuple.elems)?,
            Pat::Slice(array) => self.parts(&mut array.elems)?,
            Pat::Struct(structure) => {
                let field = |field: &mut syn::FieldPat| {
                    let (name, pattern) = (member_name(&field.member), self.pattern(&mut field.pat)?);
                    Ok(quote!((#name, #pattern)))
                };
                let fields = structure.fields.iter_mut().map(field).collect::<Result<Vec<_>>>()?;
                quote!(Fields(&[#(#fields),*]))
            }
            other => return refuse(other, "a kernel does not have this pattern: bind the whole, and index it"),
        };
        Ok(quote!(Pattern::#kind))
    }

    fn equal(&mut self, constant: &impl ToTokens) -> TokenStream {
        let (_, constant) = self.constant(constant);
        quote!(Equal(Bound::Constant(#constant)))
    }

    fn parts(&mut self, parts: &mut Punctuated<Pat, Token![,]>) -> Result<TokenStream> {
        let (mut sides, mut side) = ([Vec::new(), Vec::new()], 0);
        for part in parts {
            match part {
                Pat::Rest(_) => side = 1,
                part => sides[side].push(self.pattern(part)?),
            }
        }
        let [first, last] = sides;
        Ok(quote!(Parts(&[#(#first),*], &[#(#last),*])))
    }

    fn bound(&mut self, end: &Expr) -> Result<TokenStream> {
        match end {
            Expr::Lit(literal) => number(&literal.lit, false),
            Expr::Unary(syn::ExprUnary { op: UnOp::Neg(_), expr, .. }) if let Expr::Lit(literal) = &**expr => {
                number(&literal.lit, true)
            }
            constant => {
                let (_, constant) = self.constant(constant);
                Ok(quote!(Bound::Constant(#constant)))
            }
        }
    }
}

fn number(literal: &Lit, is_negated: bool) -> Result<TokenStream> {
    let sign = is_negated.then(|| quote!(-));
    let integer = match literal {
        Lit::Int(integer) => integer.base10_parse::<i128>()?,
        Lit::Bool(truth) => truth.value.into(),
        Lit::Byte(byte) => byte.value().into(),
        Lit::Float(float) => {
            let float = float.base10_parse::<f64>()?;
            return Ok(quote!(Bound::Literal(Number::Float(#sign #float))));
        }
        other => return refuse(other, "a kernel has no strings or characters: use numbers, such as `b'a'`"),
    };
    Ok(quote!(Bound::Literal(Number::Int(#sign #integer))))
}
