//! Calls. rustc finds what each one calls, and refuses what a kernel cannot.
//!
//! A free function that kernels can call has a struct of the same name, which `use` brings along. A method is an
//! implementation of `Method<ID>` for its type, where `ID` stands for its name, or else belongs to a helper trait.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprCall, ExprMethodCall, ExprPath, Ident, PathArguments, Result, UnOp};

use super::expression::{NO_OPTION, bare, is_inclusive};
use super::sequence::is_iterator;
use super::{Body, is_capital, node, optional};
use crate::names::{id, is_constructor, is_primitive, is_transform, is_vector};
use crate::{refuse, swizzle};

/// The methods whose arguments do not decide the type of their result.
const CONVERSIONS: [&str; 5] = ["cast", "into", "to_f32", "to_f64", "to_array"];

fn is_place(expr: &mut Expr) -> bool {
    match bare(expr) {
        Expr::Unary(unary) => matches!(unary.op, UnOp::Deref(_)),
        other => matches!(other, Expr::Path(_) | Expr::Field(_) | Expr::Index(_)),
    }
}

impl Body {
    pub(super) fn call(&mut self, expr: &mut Expr) -> Result<TokenStream> {
        let Expr::Call(call) = expr else { unreachable!("only a call is given") };
        let Expr::Path(function) = bare(&mut call.func).clone() else {
            return refuse(&call.func, "a kernel calls functions only by name");
        };
        let names: Vec<Ident> = function.path.segments.iter().map(|segment| segment.ident.clone()).collect();
        let words: Vec<String> = names.iter().map(Ident::to_string).collect();
        let (name, arguments) = (&names[names.len() - 1], self.exprs(&mut call.args)?);
        let owner_is = |test: fn(&Ident) -> bool| names.iter().rev().nth(1).is_some_and(test);
        let is_associated = function.qself.is_some() || owner_is(is_capital) || owner_is(is_primitive);
        let constructs = is_constructor(name) || owner_is(is_transform) && name.to_string().starts_with("from_");
        let (span, mut result) = (name.span(), None);

        let callee = match &words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["Some" | "Ok" | "Err"] => return refuse(name, NO_OPTION),
            [_] if self.own_name.as_ref() == Some(name) => {
                return refuse(name, "a helper cannot call itself: write a loop");
            }
            ["workgroup" | "subgroup", _] | ["kernweld", "workgroup" | "subgroup", _] if self.is_ungrouped => {
                return refuse(function, "this needs a workgroup size: write `#[kernel(workgroup_size(256))]`");
            }
            _ if is_capital(name) => {
                let members = arguments.into_iter().enumerate().map(|(position, value)| (position.to_string(), value));
                return Ok(self.structure(expr, members.collect(), None, span));
            }
            [.., _, "default"] if is_associated && arguments.is_empty() => return Ok(self.hoist(expr)),
            [.., "mem", "swap"] => quote!(::kernweld::__private::swap),
            [.., "cmp", "min" | "max"] => method(&self.typed(expr, span).0, name),
            _ if is_associated && constructs => {
                let (hole, ty) = self.typed(expr, span);
                result = Some(ty);
                method(&hole, name)
            }
            _ if is_associated => {
                let owner = owner(function.clone());
                // As a type, `Mat3` is `Mat3<f32>`, so the call must not infer another. A vector's methods suit any.
                if function.qself.is_none() && !owner_is(is_vector) {
                    let last = function.path.segments.last();
                    *call.func = Expr::Verbatim(quote_spanned!(function.span()=> <#owner>::#last));
                }
                method(&quote_spanned!(span=> ::kernweld::__private::Hole::<#owner>::new()), name)
            }
            _ => {
                let hole = self.hole(span);
                *expr = Expr::Verbatim(through_companion(call, function, &hole));
                quote_spanned!(span=> #hole.helper())
            }
        };
        Ok(self.call_node(callee, false, &arguments, result, span))
    }

    pub(super) fn method_call(&mut self, expr: &mut Expr) -> Result<TokenStream> {
        let Expr::MethodCall(call) = expr else { unreachable!("only a method call is given") };
        if call.method == "contains" && call.args.len() == 1 && matches!(bare(&mut call.receiver), Expr::Range(_)) {
            return self.contains(call);
        }
        if is_iterator(&mut call.receiver) {
            return self.fold(expr);
        }
        let (name, span, is_place) = (call.method.clone(), call.method.span(), is_place(&mut call.receiver));
        let mut arguments = vec![self.expr(&mut call.receiver)?];
        arguments.extend(self.exprs(&mut call.args)?);
        if name == "clone" {
            return Ok(self.call_node(quote!(::kernweld::__private::clone), true, &arguments, None, span));
        }
        let (hole, receiver) = (self.hole(span), &mut *call.receiver);
        // A place has to stay one, in case the method borrows it.
        if is_place {
            let receiver = receiver.clone();
            *expr = Expr::Verbatim(quote_spanned!(span=> ({ #hole.receives(&#receiver); #call })));
        } else {
            *receiver = Expr::Verbatim(quote_spanned!(span=> #hole.passes(#receiver)));
        }
        let result = CONVERSIONS.iter().any(|conversion| name == conversion).then(|| self.typed(expr, span).1);
        Ok(self.call_node(method(&hole, &name), true, &arguments, result, span))
    }

    fn call_node(
        &mut self,
        callee: TokenStream,
        is_method: bool,
        arguments: &[TokenStream],
        result: Option<usize>,
        span: Span,
    ) -> TokenStream {
        let (number, result) = (self.add_callee(callee), optional(result));
        node(
            span,
            quote!(Call { callee: #number, is_method: #is_method, arguments: &[#(#arguments),*], result: #result }),
        )
    }

    /// `(start..end).contains(&value)`
    fn contains(&mut self, call: &mut ExprMethodCall) -> Result<TokenStream> {
        let (span, Expr::Range(range)) = (call.method.span(), bare(&mut call.receiver)) else {
            unreachable!("it is a range")
        };
        let upper = if is_inclusive(range) { quote!(Ge) } else { quote!(Gt) };
        let (mut statements, mut ends) = (Vec::new(), Vec::new());
        for (end, operator) in [(&mut range.start, quote!(Le)), (&mut range.end, upper)] {
            if let Some(end) = end {
                let (binding, end) = self.temporary(end, span)?;
                statements.push(binding);
                ends.push((end, operator));
            }
        }
        let (binding, value) = self.temporary(&mut call.args[0], span)?;
        let tests = ends.iter().map(|(end, operator)| node(span, quote!(Binary(Operator::#operator, &#end, &#value))));
        let Some(test) = tests.reduce(|low, high| node(span, quote!(And(&#low, &#high)))) else {
            return refuse(range, "this range contains everything: write `true`");
        };
        Ok(node(span, quote!(Block(&[#(#statements,)* #binding, #test]))))
    }
}

/// Looks a method up, for the type of a hole.
fn method(hole: &impl ToTokens, name: &Ident) -> TokenStream {
    let id = id(name);
    match swizzle::digits(&name.to_string()) {
        Some(lanes) => quote_spanned!(name.span()=> #hole.swizzle::<#id, #lanes>().callee()),
        None => quote_spanned!(name.span()=> #hole.method::<#id>().callee()),
    }
}

/// The type of `Type::function`.
fn owner(mut function: ExprPath) -> TokenStream {
    if let Some(qualified) = function.qself {
        let ty = qualified.ty;
        return quote!(#ty);
    }
    function.path.segments.pop();
    function.path.segments.pop_punct();
    quote!(#function)
}

/// Calls a free function by way of its struct. If it has none, the `use` imports no type, and the glob's stand-in
/// says what is wrong.
fn through_companion(call: &ExprCall, mut function: ExprPath, hole: &Ident) -> TokenStream {
    let Some(last) = function.path.segments.last_mut() else { unreachable!("a path has a segment") };
    let (span, generics) = (last.ident.span(), std::mem::replace(&mut last.arguments, PathArguments::None));
    let message = format!("a kernel cannot call `{}`, which is not a helper", last.ident);
    let (callee, ignored) =
        (format_ident!("__KernweldCallee", span = span), call.args.iter().map(|_| quote!(_: impl Sized)));
    let stand_in = quote! {
        #[allow(dead_code)]
        mod __kernweld_stand_in {
            #[diagnostic::on_unimplemented(message = #message, label = "put `#[helper]` on this function")]
            pub trait Helper {}
            pub struct __KernweldCallee {}
            impl __KernweldCallee {
                pub fn at(_: ::kernweld::__private::Hole<::kernweld::__private::StandIn>) -> Self { Self {} }
                pub fn call<R>(self, #(#ignored),*) -> R where for<'a> &'a Self: Helper { loop {} }
            }
        }
        use __kernweld_stand_in::*;
    };
    let mut arguments = TokenStream::new();
    call.paren_token.surround(&mut arguments, |inner| call.args.to_tokens(inner));
    quote_spanned!(function.span()=> ({ #stand_in use #function as #callee; #callee #generics ::at(#hole).call #arguments }))
}
