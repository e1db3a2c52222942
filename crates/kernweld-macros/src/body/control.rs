//! Branches, loops and the exits from them.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::parse::ParseStream;
use syn::spanned::Spanned;
use syn::{Block, Expr, ExprIf, ExprMatch, Label, Lifetime, Macro, Pat, Result, Token, parse_quote_spanned};

use super::{Body, first_span, node, pattern, unit};
use crate::refuse;

/// What a `return`, `break` or `continue` may leave.
pub(super) struct Target {
    exit: Exit,
    name: Option<Lifetime>,
    label: usize,
    is_used: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Exit {
    Return,
    Break,
    /// Of a labelled block, which a plain `break` passes by.
    NamedBreak,
    Continue,
}

/// A macro's input is not known to be Rust, so only `matches!` is read here.
pub(super) fn expand_macro(call: &Macro) -> Result<Expr> {
    let name = call.path.segments.last().map(|segment| segment.ident.to_string()).unwrap_or_default();
    let instead = match &*name {
        "matches" => {
            return call.parse_body_with(|input: ParseStream<'_>| {
                let (value, _, pattern) = (input.parse::<Expr>()?, input.parse::<Token![,]>()?, Pat::parse_multi_with_leading_vert(input)?);
                let guard = input.parse::<Option<Token![if]>>()?.map(|_| input.parse::<Expr>()).transpose()?.into_iter();
                input.parse::<Option<Token![,]>>()?;
                Ok(parse_quote_spanned!(call.path.span()=> (match (#value) { #pattern #(if #guard)* => true, _ => false })))
            });
        }
        "print" | "eprint" | "dbg" => "use `println!`, which the reference device shows",
        "panic" | "unreachable" | "todo" | "unimplemented" => "give some value, or `return`",
        "vec" => "use an array, such as `[0.0; 8]`",
        _ if name.contains("assert") => "test with `if`, and store a flag in an output buffer",
        _ => "write out what it expands to, or put that in a `const`",
    };
    refuse(&call.path, &format!("a kernel cannot use `{name}!`: {instead}"))
}

impl Body {
    pub(super) fn returnable(&mut self, body: &mut Expr) -> Result<TokenStream> {
        self.scope(Exit::Return, None, first_span(body), |this| this.expr(body))
    }

    pub(super) fn control(&mut self, expr: &mut Expr) -> Result<TokenStream> {
        match expr {
            Expr::Block(block) if block.label.is_none() => self.block(&mut block.block),
            Expr::Block(block) => self
                .scope(Exit::NamedBreak, block.label.as_ref(), block.label.span(), |this| this.block(&mut block.block)),
            Expr::If(branch) => self.branch(branch),
            Expr::Match(choice) => self.choice(choice),
            Expr::Loop(repeat) => {
                let name = repeat.label.as_ref();
                let (label, _, pass) = self.target(Exit::Break, name, |this, _| this.pass(name, &mut repeat.body))?;
                Ok(node(repeat.loop_token.span, quote!(Loop(#label, &#pass))))
            }
            Expr::While(repeat) => {
                let (name, span) = (repeat.label.as_ref(), repeat.while_token.span);
                let (label, _, pass) = self.target(Exit::Break, name, |this, label| {
                    let (condition, pass, unit) =
                        (this.condition(&mut repeat.cond)?, this.pass(name, &mut repeat.body)?, unit(span));
                    let exit = node(span, quote!(Break(#label, &#unit)));
                    let test = node(span, quote!(Branch(&[(#condition, #unit)], &#exit)));
                    Ok(node(span, quote!(Block(&[#test, #pass]))))
                })?;
                Ok(node(span, quote!(Loop(#label, &#pass))))
            }
            Expr::ForLoop(repeat) => {
                let (name, sequence) = (repeat.label.as_ref(), self.sequence(&mut repeat.expr)?);
                let (label, _, rest) = self.target(Exit::Break, name, |this, _| {
                    let (pattern, pass) = (this.pattern(&mut repeat.pat)?, this.pass(name, &mut repeat.body)?);
                    Ok(quote!(&#pattern, &#sequence, &#pass))
                })?;
                Ok(node(repeat.for_token.span, quote!(For(#label, #rest))))
            }
            Expr::Return(exit) => self.exit(Exit::Return, None, exit.expr.as_deref_mut(), exit.return_token.span),
            Expr::Break(exit) => {
                self.exit(Exit::Break, exit.label.as_ref(), exit.expr.as_deref_mut(), exit.break_token.span)
            }
            Expr::Continue(exit) => self.exit(Exit::Continue, exit.label.as_ref(), None, exit.continue_token.span),
            other => refuse(other, "a kernel cannot do this: work it out on the host, and pass it as an argument"),
        }
    }

    /// Gives its label, whether anything leaves it, and what `write` gives.
    fn target(
        &mut self,
        exit: Exit,
        name: Option<&Label>,
        write: impl FnOnce(&mut Body, usize) -> Result<TokenStream>,
    ) -> Result<(usize, bool, TokenStream)> {
        let label = self.new_label();
        self.targets.push(Target { exit, name: name.map(|label| label.name.clone()), label, is_used: false });
        let inner = self.scoped(|this| write(this, label))?;
        Ok((label, self.targets.pop().is_some_and(|target| target.is_used), inner))
    }

    fn scope(
        &mut self,
        exit: Exit,
        name: Option<&Label>,
        span: Span,
        write: impl FnOnce(&mut Body) -> Result<TokenStream>,
    ) -> Result<TokenStream> {
        let (label, is_used, inner) = self.target(exit, name, |this, _| write(this))?;
        Ok(if is_used { node(span, quote!(Scope(#label, &#inner))) } else { inner })
    }

    fn pass(&mut self, name: Option<&Label>, body: &mut Block) -> Result<TokenStream> {
        self.scope(Exit::Continue, name, body.brace_token.span.open(), |this| this.block(body))
    }

    fn exit(
        &mut self,
        exit: Exit,
        name: Option<&Lifetime>,
        value: Option<&mut Expr>,
        span: Span,
    ) -> Result<TokenStream> {
        let value = value.map_or(Ok(unit(span)), |value| self.expr(value))?;
        let is_left = |target: &&mut Target| match name {
            Some(name) => {
                target.name.as_ref().is_some_and(|own| own.ident == name.ident)
                    && (target.exit == exit || (target.exit, exit) == (Exit::NamedBreak, Exit::Break))
            }
            None => target.exit == exit,
        };
        let target = self.targets.iter_mut().rfind(is_left);
        let Target { label, is_used, .. } =
            target.ok_or_else(|| syn::Error::new(span, "this is not inside such a loop"))?;
        *is_used = true;
        Ok(node(span, quote!(Break(#label, &#value))))
    }

    fn condition(&mut self, condition: &mut Expr) -> Result<TokenStream> {
        let Expr::Let(binding) = condition else { return self.expr(condition) };
        let (value, pattern) = (self.expr(&mut binding.expr)?, self.refutable(&mut binding.pat)?);
        Ok(node(binding.let_token.span, quote!(Let(&#pattern, &#value))))
    }

    fn branch(&mut self, mut branch: &mut ExprIf) -> Result<TokenStream> {
        let (span, mut arms) = (branch.if_token.span, Vec::new());
        let otherwise = loop {
            arms.push(self.scoped(|this| {
                let (condition, body) = (this.condition(&mut branch.cond)?, this.block(&mut branch.then_branch)?);
                Ok(quote!((#condition, #body)))
            })?);
            match branch.else_branch.as_mut().map(|(_, otherwise)| &mut **otherwise) {
                Some(Expr::If(next)) => branch = next,
                Some(otherwise) => break self.expr(otherwise)?,
                None => break unit(span),
            }
        };
        Ok(node(span, quote!(Branch(&[#(#arms),*], &#otherwise))))
    }

    /// rustc has checked that some arm matches, so the last needs no test.
    fn choice(&mut self, choice: &mut ExprMatch) -> Result<TokenStream> {
        let span = choice.match_token.span;
        let (binding, subject) = self.temporary(&mut choice.expr, span)?;
        let mut arms = Vec::new();
        for arm in &mut choice.arms {
            arms.push(self.scoped(|this| {
                let (span, pattern) = (first_span(&arm.pat), this.refutable(&mut arm.pat)?);
                let mut condition = node(span, quote!(Let(&#pattern, &#subject)));
                if let Some((_, guard)) = &mut arm.guard {
                    let guard = this.expr(guard)?;
                    condition = node(span, quote!(And(&#condition, &#guard)));
                }
                Ok((condition, this.expr(&mut arm.body)?))
            })?);
        }
        let Some((bindings, last)) = arms.pop() else { return refuse(choice, "a `match` in a kernel needs an arm") };
        let (arms, last) = (
            arms.iter().map(|(condition, body)| quote!((#condition, #body))),
            node(span, quote!(Block(&[#bindings, #last]))),
        );
        let branch = node(span, quote!(Branch(&[#(#arms),*], &#last)));
        Ok(node(span, quote!(Block(&[#binding, #branch]))))
    }

    /// Gives a statement that evaluates it once, and an expression for the result.
    pub(super) fn temporary(&mut self, value: &mut Expr, span: Span) -> Result<(TokenStream, TokenStream)> {
        let (value, local) = (self.expr(value)?, self.new_local());
        let pattern = pattern::binding(local, false, None);
        Ok((node(span, quote!(Let(&#pattern, &#value))), node(span, quote!(Local(#local)))))
    }
}
