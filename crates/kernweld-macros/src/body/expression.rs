//! Expressions that are neither calls nor control flow.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Expr, ExprRange, Ident, Lit, Member, RangeLimits, Result, Token, Type, UnOp};

use super::{Body, Capture, SELF, control, first_span, is_capital, node, optional};
use crate::refuse;

/// Without its parentheses.
pub(super) fn bare(expr: &mut Expr) -> &mut Expr {
    match expr {
        Expr::Paren(inner) => bare(&mut inner.expr),
        Expr::Group(inner) => bare(&mut inner.expr),
        other => other,
    }
}

pub(super) fn member_name(member: &Member) -> String {
    match member {
        Member::Named(name) => name.to_string(),
        Member::Unnamed(position) => position.index.to_string(),
    }
}

pub(super) fn is_inclusive(range: &ExprRange) -> bool {
    matches!(range.limits, RangeLimits::Closed(_))
}

/// A literal takes a hint from a cast around it, and its range from a minus, so those go with it.
fn is_literal(expr: &Expr) -> bool {
    match expr {
        Expr::Lit(literal) => matches!(literal.lit, Lit::Int(_) | Lit::Float(_) | Lit::Bool(_) | Lit::Byte(_)),
        Expr::Unary(unary) => matches!(unary.op, UnOp::Neg(_)) && is_literal(&unary.expr),
        Expr::Paren(inner) => is_literal(&inner.expr),
        Expr::Group(inner) => is_literal(&inner.expr),
        _ => false,
    }
}

impl Body {
    pub(super) fn exprs(&mut self, list: &mut Punctuated<Expr, Token![,]>) -> Result<Vec<TokenStream>> {
        list.iter_mut().map(|expr| self.expr(expr)).collect()
    }

    pub(super) fn expr(&mut self, expr: &mut Expr) -> Result<TokenStream> {
        let expr = bare(expr);
        if let Some(captured) = self.capture(expr) {
            return Ok(captured);
        }
        let (span, kind) = match expr {
            _ if is_literal(expr) => return Ok(self.hoist(expr)),
            Expr::Cast(cast) if is_literal(&cast.expr) && !matches!(*cast.ty, Type::Infer(_)) => {
                return Ok(self.hoist(expr));
            }
            Expr::Const(_) => return Ok(self.hoist(expr)),
            Expr::Path(path) => {
                if path.path.is_ident("self") {
                    path.path = Ident::new(SELF, path.span()).into();
                }
                if path.path.is_ident("None") {
                    return refuse(path, NO_OPTION);
                }
                let Some(local) = path.path.get_ident().and_then(|name| self.local(name)) else {
                    return Ok(self.hoist(expr));
                };
                self.confirm_local(&path.path.segments[0].ident);
                (path.span(), quote!(Local(#local)))
            }
            Expr::Infer(blank) => (blank.span(), quote!(Discard)),
            Expr::Tuple(tuple) => {
                let parts = self.exprs(&mut tuple.elems)?;
                (tuple.paren_token.span.open(), quote!(Tuple(&[#(#parts),*])))
            }
            Expr::Array(array) if array.elems.is_empty() => return refuse(array, "write an empty array as `[0; 0]`"),
            Expr::Array(array) => {
                let items = self.exprs(&mut array.elems)?;
                (array.bracket_token.span.open(), quote!(Array(&[#(#items),*])))
            }
            Expr::Repeat(repeat) => {
                let (item, length) = (self.expr(&mut repeat.expr)?, &repeat.len);
                let (_, count) = self.constant(&quote_spanned!(length.span()=> [(); #length].len()));
                (repeat.bracket_token.span.open(), quote!(Repeat(&#item, #count)))
            }
            Expr::Struct(literal) => {
                let (span, mut members) = (literal.path.span(), Vec::new());
                for field in &mut literal.fields {
                    field.colon_token.get_or_insert_default();
                    members.push((member_name(&field.member), self.expr(&mut field.expr)?));
                }
                let base = literal.rest.as_mut().map(|base| self.expr(base)).transpose()?;
                return Ok(self.structure(expr, members, base, span));
            }
            Expr::Field(field) => {
                let (base, name) = (self.expr(&mut field.base)?, member_name(&field.member));
                (field.member.span(), quote!(Field(&#base, #name)))
            }
            Expr::Index(index) => {
                let (span, list) = (first_span(&index.expr), self.expr(&mut index.expr)?);
                if let Expr::Range(range) = bare(&mut index.index) {
                    let mut end = |end: &mut Option<Box<Expr>>| -> Result<_> {
                        Ok(optional(end.as_mut().map(|end| self.expr(end)).transpose()?.map(|end| quote!(&#end))))
                    };
                    let (start, end, is_inclusive) =
                        (end(&mut range.start)?, end(&mut range.end)?, is_inclusive(range));
                    (span, quote!(Slice(&#list, Range { start: #start, end: #end, is_inclusive: #is_inclusive })))
                } else {
                    let index = self.expr(&mut index.index)?;
                    (span, quote!(Index(&#list, &#index)))
                }
            }
            Expr::Reference(reference) => {
                let (is_mutable, of) = (reference.mutability.is_some(), self.expr(&mut reference.expr)?);
                (reference.and_token.span, quote!(Borrow { is_mutable: #is_mutable, of: &#of }))
            }
            Expr::Unary(unary) => (unary.op.span(), self.unary(unary)?),
            Expr::Binary(binary) => (binary.op.span(), self.binary(expr)?),
            Expr::Assign(assign) => {
                if let target @ (Expr::Struct(_) | Expr::Call(_)) = bare(&mut assign.left) {
                    return refuse(
                        target,
                        "a kernel cannot assign to a struct pattern: use `let`, or assign each member",
                    );
                }
                let (left, right, none) =
                    (self.expr(&mut assign.left)?, self.expr(&mut assign.right)?, optional(None::<bool>));
                (assign.eq_token.span, quote!(Assign(#none, &#left, &#right)))
            }
            Expr::Cast(cast) => {
                let (of, ty) = (self.expr(&mut cast.expr)?, &cast.ty);
                if matches!(**ty, Type::Infer(_)) {
                    return refuse(ty, "a kernel's casts name their type, as in `as f32`");
                }
                let ty = self.add_type(quote_spanned!(ty.span()=> <#ty as ::kernweld::Value>::describe()));
                (cast.as_token.span, quote!(Cast(&#of, #ty)))
            }
            Expr::Call(_) => return self.call(expr),
            Expr::MethodCall(_) => return self.method_call(expr),
            Expr::Macro(call) if super::print::is_print(&call.mac) => return self.print(call.mac.clone(), expr),
            Expr::Macro(call) => {
                *expr = control::expand_macro(&call.mac)?;
                return self.expr(expr);
            }
            Expr::Lit(_) => return refuse(expr, "a kernel has no strings or characters: use numbers, such as `b'a'`"),
            Expr::Closure(_) => {
                return refuse(expr, "a kernel has no closures: write a `for` loop, or a `#[helper]` function");
            }
            Expr::Range(_) => {
                return refuse(expr, "a range can only stand in a `for`, an index or `contains`: keep its two ends");
            }
            Expr::Try(attempt) => {
                return refuse(attempt.question_token, "a kernel has no `?`: test with `if`, and `return`");
            }
            Expr::Unsafe(block) => {
                return refuse(block.unsafe_token, "a kernel needs no `unsafe`: plain indexing is as fast");
            }
            Expr::Let(binding) => return refuse(binding.let_token, "a kernel has no `let` chains: nest the `if`s"),
            _ => return self.control(expr),
        };
        Ok(node(span, kind))
    }

    pub(super) fn structure(
        &mut self,
        expr: &mut Expr,
        members: Vec<(String, TokenStream)>,
        base: Option<TokenStream>,
        span: Span,
    ) -> TokenStream {
        let ((_, ty), base) = (self.typed(expr, span), optional(base.map(|base| quote!(&#base))));
        let members = members.into_iter().map(|(name, value)| quote!((#name, #value)));
        node(span, quote!(Struct(#ty, &[#(#members),*], #base)))
    }

    pub(super) fn hoist(&mut self, expr: &mut Expr) -> TokenStream {
        let (name, constant) = self.constant(expr);
        *expr = Expr::Verbatim(name.to_token_stream());
        node(name.span(), quote!(Constant(#constant)))
    }

    /// In an `expr!`, makes an argument of a variable from outside, or of a member of one.
    fn capture(&mut self, expr: &mut Expr) -> Option<TokenStream> {
        let mut root = &*expr;
        while let Expr::Field(field) = root {
            root = &field.base;
        }
        let Expr::Path(path) = root else { return None };
        let span = path.path.get_ident().filter(|name| !is_capital(name) && self.local(name).is_none())?.span();
        let text = |expr: &Expr| expr.to_token_stream().to_string();
        let known = self.captures.as_ref()?.iter().find(|capture| text(&capture.source) == text(expr));
        let (hole, local) = known.map(|capture| (capture.hole.clone(), capture.local)).unwrap_or_else(|| {
            let (hole, local) = (self.hole_ahead(span), self.new_local());
            self.captures.get_or_insert_default().push(Capture { source: expr.clone(), hole: hole.clone(), local });
            (hole, local)
        });
        *expr = Expr::Verbatim(quote_spanned!(span=> #hole.value()));
        Some(node(span, quote!(Local(#local))))
    }
}

pub(super) const NO_OPTION: &str =
    "a kernel has no `Option` or `Result`: use a `(bool, value)` tuple, or a value that marks absence";
