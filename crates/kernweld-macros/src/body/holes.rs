//! Holes: variables that carry a type out of the closure.
//!
//! rustc revisits every type that is still unknown whenever it learns one. If all holes were declared ahead of the
//! closure, checking a long kernel would take quadratic time. So the holes of a few statements are declared just before
//! them, as the parts of one hole of the statements around those:
//!
//! ```text
//! let outer = Hole::new();
//! let _ = || {
//!     let (left, right) = outer.tie((Hole::new(), Hole::new()));
//!     left.tie(a) + right.tie(b);
//! };
//! let (left, right) = outer.tie((Hole::new(), Hole::new()));  // The same types, for the tables.
//! ```

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{Ident, Item, Result, Stmt};

use super::Body;

#[derive(Default)]
pub(super) struct Holes {
    /// Those of each run of statements that is being written, innermost last.
    open: Vec<Vec<Ident>>,
    /// The declaration of each finished run's holes. It comes before that of the run around it.
    declared: Vec<TokenStream>,
}

impl Holes {
    /// Declares them all again, for after the closure.
    pub fn declarations(&self) -> TokenStream {
        self.declared.iter().rev().cloned().collect()
    }
}

fn new_hole(span: Span) -> TokenStream {
    quote_spanned!(span=> ::kernweld::__private::Hole::new())
}

impl Body {
    pub(super) fn hole(&mut self, span: Span) -> Ident {
        if self.holes.open.is_empty() {
            return self.hole_ahead(span);
        }
        let name = self.new_variable(span);
        self.holes.open.last_mut().into_iter().for_each(|holes| holes.push(name.clone()));
        name
    }

    /// One that the code ahead of the closure may use.
    pub(super) fn hole_ahead(&mut self, span: Span) -> Ident {
        self.declare(&new_hole(span), span)
    }

    /// Gives the statements that `write` gives, after the declaration of their holes.
    pub(super) fn with_own_holes(&mut self, write: impl FnOnce(&mut Body) -> Result<Vec<Stmt>>) -> Result<Vec<Stmt>> {
        self.holes.open.push(Vec::new());
        let mut written = write(self)?;
        let names = self.holes.open.pop().unwrap_or_default();
        let Some(first) = names.first() else { return Ok(written) };
        let (outer, holes) = (self.hole(first.span()), names.iter().map(|name| new_hole(name.span())));
        let declaration = quote!(let (#(#names,)*) = #outer.tie((#(#holes,)*)););
        self.holes.declared.push(declaration.clone());
        written.insert(0, Stmt::Item(Item::Verbatim(declaration)));
        Ok(written)
    }

    /// Wraps an expression, and gives a hole of its type.
    pub(super) fn tied(&mut self, expr: &mut syn::Expr, span: Span) -> Ident {
        let hole = self.hole(span);
        *expr = syn::Expr::Verbatim(quote_spanned!(span=> #hole.tie(#expr)));
        hole
    }

    /// Wraps an expression so that its type is known. Gives the hole, and the type's number.
    pub(super) fn typed(&mut self, expr: &mut syn::Expr, span: Span) -> (Ident, usize) {
        let hole = self.tied(expr, span);
        (hole.clone(), self.add_type(quote_spanned!(span=> #hole.describe())))
    }
}
