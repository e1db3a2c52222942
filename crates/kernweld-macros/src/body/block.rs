//! Blocks, their statements, and the items in them.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::spanned::Spanned;
use syn::{Block, Ident, Item, Result, Stmt};

use super::{Body, node, unit};
use crate::refuse;

/// A longer run of statements is split, so that rustc has few [holes](super::holes) open at a time.
const STATEMENTS_WITH_SHARED_HOLES: usize = 4;

impl Body {
    pub(super) fn block(&mut self, block: &mut Block) -> Result<TokenStream> {
        let (span, mut statements) = (block.brace_token.span.open(), Vec::new());
        self.hoist_items(block)?;
        block.stmts = self.scoped(|body| body.statements(std::mem::take(&mut block.stmts), &mut statements))?;
        if !matches!(block.stmts.last(), Some(Stmt::Expr(_, None))) {
            statements.push(unit(span));
        }
        Ok(node(span, quote!(Block(&[#(#statements),*]))))
    }

    /// Appends their trees, and gives them as edited.
    fn statements(&mut self, mut list: Vec<Stmt>, trees: &mut Vec<TokenStream>) -> Result<Vec<Stmt>> {
        self.with_own_holes(|body| {
            if list.len() <= STATEMENTS_WITH_SHARED_HOLES {
                list.iter_mut().try_for_each(|statement| body.statement(statement).map(|tree| trees.push(tree)))?;
                return Ok(list);
            }
            let second = list.split_off(list.len() / 2);
            Ok([body.statements(list, trees)?, body.statements(second, trees)?].concat())
        })
    }

    /// Constants are worked out ahead of the closure, so what they name has to be there too.
    fn hoist_items(&mut self, block: &mut Block) -> Result<()> {
        let own = block.to_token_stream();
        for item in block.stmts.extract_if(.., |statement| matches!(statement, Stmt::Item(_))) {
            let name = match &item {
                Stmt::Item(Item::Static(item)) => {
                    return refuse(item.static_token, "a kernel has no statics: use a `const`, or `workgroup::shared`");
                }
                Stmt::Item(Item::Const(item)) => Some(&item.ident),
                Stmt::Item(Item::Fn(item)) => Some(&item.sig.ident),
                _ => None,
            };
            if let Some(name) = name.filter(|name| mentions(self.source.clone(), name) > mentions(own.clone(), name)) {
                return refuse(
                    name,
                    "this name is also used outside its block, which a kernel cannot tell apart: rename it",
                );
            }
            self.ahead.extend(item.into_token_stream());
        }
        Ok(())
    }

    fn statement(&mut self, statement: &mut Stmt) -> Result<TokenStream> {
        let local = match statement {
            Stmt::Local(local) => local,
            Stmt::Expr(expr, _) => return self.expr(expr),
            Stmt::Macro(call) => {
                *statement =
                    Stmt::Expr(syn::ExprMacro { attrs: Vec::new(), mac: call.mac.clone() }.into(), call.semi_token);
                return self.statement(statement);
            }
            Stmt::Item(item) => return Ok(unit(item.span())),
        };
        let span = local.let_token.span;
        let Some(init) = &mut local.init else { return self.pattern(&mut local.pat).map(|_| unit(span)) };
        let value = self.expr(&mut init.expr)?;
        let otherwise = init.diverge.as_mut().map(|(_, otherwise)| self.expr(otherwise)).transpose()?;
        let pattern = if otherwise.is_some() { self.refutable(&mut local.pat)? } else { self.pattern(&mut local.pat)? };
        let (binding, unit) = (node(span, quote!(Let(&#pattern, &#value))), unit(span));
        Ok(otherwise.map_or(binding.clone(), |otherwise| node(span, quote!(Branch(&[(#binding, #unit)], &#otherwise)))))
    }
}

fn mentions(tokens: TokenStream, name: &Ident) -> usize {
    let within = |token| match token {
        TokenTree::Group(group) => mentions(group.stream(), name),
        other => usize::from(matches!(other, TokenTree::Ident(word) if word == *name)),
    };
    tokens.into_iter().map(within).sum()
}
