//! Writes a function's body down as `kernweld_compiler::front::rust::syntax`.
//!
//! It edits the body as it goes, in ways that leave inference as it was. Each literal and constant becomes a variable
//! that is declared ahead of the closure, where its value and inferred type can be read. Where only a type is needed,
//! such a variable is a `Hole`, which the closure ties to it.

mod block;
mod call;
mod control;
mod expression;
mod holes;
mod operator;
mod pattern;
mod print;
mod sequence;

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{Block, FnArg, Ident, Pat, Result, ReturnType, Signature, Type};

use crate::refuse;
use control::Target;
use holes::Holes;

#[derive(Default)]
pub struct Body {
    /// As it was written.
    source: TokenStream,
    /// The items and variables that stand ahead of the closure.
    ahead: TokenStream,
    variables: usize,
    holes: Holes,
    /// The tables of the `Instance`.
    constants: Vec<TokenStream>,
    types: Vec<TokenStream>,
    callees: Vec<TokenStream>,
    /// The bindings in scope, innermost last.
    scope: Vec<(Ident, usize)>,
    locals: usize,
    targets: Vec<Target>,
    labels: usize,
    /// What an `expr!` takes from around it. A function has `None`.
    pub captures: Option<Vec<Capture>>,
    /// The name by which a helper would call itself.
    pub own_name: Option<Ident>,
    /// It is a helper with `#[track_caller]`.
    pub tracks_caller: bool,
    /// It is a kernel that has no workgroup size.
    pub is_ungrouped: bool,
    /// Whether the pattern that is being read may fail to match. Only then can a name in it be a constant.
    is_refutable: bool,
}

pub struct Capture {
    pub source: syn::Expr,
    pub hole: Ident,
    local: usize,
}

/// A function that has been written down.
pub struct Written {
    /// Statements, which the closure and the instance must follow.
    pub ahead: TokenStream,
    pub closure: TokenStream,
    pub instance: TokenStream,
}

/// For the closure. Lints that suggest iterators and the like are no use in a kernel, and the edits draw others.
pub fn allowed_lints() -> TokenStream {
    quote!(#[allow(clippy::all, clippy::pedantic, clippy::nursery, unused_braces, unused_parens, unused_imports)])
}

/// Its line and column.
pub fn at(span: Span) -> TokenStream {
    let (line, column) = (span.unwrap().line() as u32, span.unwrap().column() as u32);
    quote!((#line, #column))
}

/// One `Expr` of the tree.
fn node(span: Span, kind: TokenStream) -> TokenStream {
    let at = at(span);
    quote!(Expr(#at, Kind::#kind))
}

fn unit(span: Span) -> TokenStream {
    node(span, quote!(Tuple(&[])))
}

fn optional(tokens: Option<impl ToTokens>) -> TokenStream {
    tokens.map_or(quote!(::core::option::Option::None), |tokens| quote!(::core::option::Option::Some(#tokens)))
}

/// The span of the first token that is not a bracket. Spans cannot be joined on stable Rust.
fn first_span(tokens: &impl ToTokens) -> Span {
    tokens.to_token_stream().into_iter().next().map_or_else(Span::call_site, |token| token.span())
}

fn find_token(tokens: TokenStream, wanted: &impl Fn(&TokenTree, Option<&TokenTree>) -> bool) -> Option<TokenTree> {
    let tokens: Vec<_> = tokens.into_iter().collect();
    tokens.iter().enumerate().find_map(|(position, token)| match token {
        _ if wanted(token, tokens.get(position + 1)) => Some(token.clone()),
        TokenTree::Group(group) => find_token(group.stream(), wanted),
        _ => None,
    })
}

fn is_mark(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark)
}

/// Refuses what neither a kernel nor a helper can be.
pub fn check_signature(signature: &Signature) -> Result<()> {
    if let Some(keyword) = signature.asyncness.map(|it| it.span).or(signature.unsafety.map(|it| it.span)) {
        return Err(syn::Error::new(keyword, "kernels and helpers are plain, safe functions: remove this"));
    }
    if let Some(lifetime) = signature.generics.lifetimes().next() {
        return refuse(lifetime, "kernels and helpers have no named lifetimes: leave it out");
    }
    let is_impl = |token: &TokenTree, _: Option<&TokenTree>| matches!(token, TokenTree::Ident(word) if word == "impl");
    let (inputs, output) = (&signature.inputs, &signature.output);
    if let Some(keyword) = find_token(quote!(#inputs #output), &is_impl) {
        return refuse(keyword, "`impl Trait` is not supported here: name a type parameter, as in `<T: Float>`");
    }
    match find_token(output.to_token_stream(), &|token, _| is_mark(token, '&')) {
        Some(reference) => refuse(reference, "a helper cannot return a reference: return the value, or an index"),
        None => Ok(()),
    }
}

impl Body {
    pub fn function(mut self, signature: &Signature, block: &Block) -> Result<Written> {
        let mut receiver = quote!(Value);
        let mut inputs = Vec::new();
        for input in &signature.inputs {
            inputs.push(match input {
                FnArg::Typed(typed) => Pat::Type(typed.clone()),
                FnArg::Receiver(own) => {
                    let (name, ty) = (Ident::new(SELF, own.self_token.span), &own.ty);
                    let mut mutability = own.mutability;
                    if let Type::Reference(reference) = &**ty {
                        receiver = if reference.mutability.is_some() { quote!(Mutable) } else { quote!(Shared) };
                        mutability = None;
                    }
                    let pattern = syn::parse_quote!(#mutability #name);
                    Pat::Type(syn::PatType {
                        attrs: Vec::new(),
                        pat: pattern,
                        colon_token: Default::default(),
                        ty: ty.clone(),
                    })
                }
            });
        }
        let output = match &signature.output {
            ReturnType::Default => quote!(-> ()),
            output => output.to_token_stream(),
        };
        let body = syn::Expr::Block(syn::ExprBlock { attrs: Vec::new(), label: None, block: block.clone() });
        let name = signature.ident.to_string();
        self.closure((&name, signature.ident.span()), &receiver, inputs, &output, body)
    }

    pub fn closure(
        &mut self,
        (name, span): (&str, Span),
        receiver: &TokenStream,
        mut inputs: Vec<Pat>,
        output: &TokenStream,
        mut body: syn::Expr,
    ) -> Result<Written> {
        let is_cfg = |token: &TokenTree, next: Option<&TokenTree>| {
            is_mark(token, '#') && next.is_some_and(|attribute| attribute.to_string().starts_with("[cfg"))
        };
        if let Some(attribute) = find_token(quote!(#(#inputs)* #body), &is_cfg) {
            return refuse(attribute, "`#[cfg]` is not supported inside a kernel: test a `const bool` with `if`");
        }
        self.source = body.to_token_stream();
        let mut parameters = inputs.iter_mut().map(|input| self.pattern(input)).collect::<Result<Vec<_>>>()?;
        let tree = self.returnable(&mut body)?;
        parameters.extend(self.captures.iter().flatten().map(|capture| pattern::binding(capture.local, false, None)));

        let Body { ahead, constants, types, callees, locals, labels, tracks_caller, .. } = self;
        let (file, at) = (span.unwrap().file(), at(span));
        let instance = quote! {
            ::kernweld::__private::syntax::Instance {
                syntax: {
                    use ::kernweld::__private::syntax::*;
                    static SYNTAX: Syntax = Syntax {
                        name: #name,
                        file: #file,
                        at: #at,
                        tracks_caller: #tracks_caller,
                        receiver: Receiver::#receiver,
                        parameters: &[#(#parameters),*],
                        body: #tree,
                        locals: #locals,
                        labels: #labels,
                    };
                    &SYNTAX
                },
                constants: ::std::vec![#(#constants),*],
                types: ::std::vec![#(#types),*],
                callees: ::std::vec![#(#callees),*],
            }
        };
        let (closure, holes) = (quote!(|#(#inputs),*| #output #body), self.holes.declarations());
        Ok(Written { ahead: ahead.clone(), closure, instance: quote!({ #holes #instance }) })
    }

    /// A new variable ahead of the closure.
    fn declare(&mut self, value: &impl ToTokens, span: Span) -> Ident {
        let name = self.new_variable(span);
        self.ahead.extend(quote_spanned!(span=> let #name = #value;));
        name
    }

    fn new_variable(&mut self, span: Span) -> Ident {
        self.variables += 1;
        format_ident!("__kernweld_{}", self.variables, span = span)
    }

    /// Has the host work out an expression. Gives its variable and its number.
    fn constant(&mut self, value: &impl ToTokens) -> (Ident, usize) {
        let span = first_span(value);
        let name = self.declare(value, span);
        let number = self.add_constant(name.to_token_stream());
        (name, number)
    }

    fn add_constant(&mut self, value: TokenStream) -> usize {
        self.constants.push(quote_spanned!(first_span(&value)=> ::kernweld::__private::constant(&#value)));
        self.constants.len() - 1
    }

    fn add_type(&mut self, ty: TokenStream) -> usize {
        self.types.push(ty);
        self.types.len() - 1
    }

    fn add_callee(&mut self, callee: TokenStream) -> usize {
        self.callees.push(callee);
        self.callees.len() - 1
    }

    fn new_local(&mut self) -> usize {
        self.locals += 1;
        self.locals - 1
    }

    fn new_label(&mut self) -> usize {
        self.labels += 1;
        self.labels - 1
    }

    fn local(&self, name: &Ident) -> Option<usize> {
        self.scope.iter().rfind(|(bound, _)| name == bound).map(|(_, local)| *local)
    }

    /// Bindings are found by their spelling, but `macro_rules!` can make two names that are spelled alike. Where there
    /// is a choice, this does not compile unless rustc makes the same one.
    fn confirm_local(&mut self, name: &Ident) {
        let mut candidates = self.scope.iter().rev().filter(|(bound, _)| name == bound);
        if let (Some((bound, _)), Some(_)) = (candidates.next(), candidates.next()) {
            self.ahead.extend(quote!(let _ = |#[allow(non_snake_case)] #bound: ()| #name;));
        }
    }

    /// The bindings that `write` makes end with it.
    fn scoped<T>(&mut self, write: impl FnOnce(&mut Body) -> Result<T>) -> Result<T> {
        let outer = self.scope.len();
        let written = write(self);
        self.scope.truncate(outer);
        written
    }
}

/// What `self` is called in a closure.
const SELF: &str = "__kernweld_self";

/// Constants and types start with a capital, and variables and functions do not.
fn is_capital(name: &Ident) -> bool {
    name.to_string().trim_start_matches('_').starts_with(char::is_uppercase)
}
