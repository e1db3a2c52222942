//! Operators. The types of the operands decide whether one is built in, or is a helper's.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{BinOp, Expr, ExprUnary, Ident, Result, UnOp};

use super::{Body, first_span, optional};
use crate::names::id;
use crate::refuse;

const COMPARISONS: [(&str, &str); 6] =
    [("==", "Eq"), ("!=", "Ne"), ("<", "Lt"), ("<=", "Le"), (">", "Gt"), (">=", "Ge")];

/// Each with its name in the IR, and its trait's method.
const ARITHMETIC: [(&str, &str, &str); 10] = [
    ("+", "Add", "add"),
    ("-", "Sub", "sub"),
    ("*", "Mul", "mul"),
    ("/", "Div", "div"),
    ("%", "Rem", "rem"),
    ("&", "And", "bitand"),
    ("|", "Or", "bitor"),
    ("^", "Xor", "bitxor"),
    ("<<", "Shl", "shl"),
    (">>", "Shr", "shr"),
];

impl Body {
    /// Gives its `Kind`.
    pub(super) fn unary(&mut self, unary: &mut ExprUnary) -> Result<TokenStream> {
        let (span, of) = (first_span(&unary.expr), self.expr(&mut unary.expr)?);
        let (kind, method) = match unary.op {
            UnOp::Deref(_) => return Ok(quote!(Deref(&#of))),
            UnOp::Neg(_) => (quote!(Neg), "neg"),
            _ => (quote!(Not), "not"),
        };
        let hole = self.tied(&mut unary.expr, span);
        let callee = self.overload(method, [&hole, &hole]);
        Ok(quote!(#kind(&#of, #callee)))
    }

    /// Gives its `Kind`.
    pub(super) fn binary(&mut self, expr: &mut Expr) -> Result<TokenStream> {
        let Expr::Binary(binary) = expr else { unreachable!("only a binary operation is given") };
        let (span, symbol) = (binary.op.span(), binary.op.to_token_stream().to_string());
        let spans = [first_span(&binary.left), first_span(&binary.right)];
        let (left, right) = (self.expr(&mut binary.left)?, self.expr(&mut binary.right)?);
        let (name, method) = match binary.op {
            BinOp::And(_) => return Ok(quote!(And(&#left, &#right))),
            BinOp::Or(_) => return Ok(quote!(Or(&#left, &#right))),
            _ if let Some((_, name)) = COMPARISONS.iter().find(|(known, _)| *known == symbol) => {
                let name = format_ident!("{name}");
                return Ok(quote!(Binary(Operator::#name, &#left, &#right)));
            }
            _ => match ARITHMETIC.iter().find(|(known, ..)| *known == symbol.trim_end_matches('=')) {
                Some((_, name, method)) => (format_ident!("{name}"), method),
                None => return refuse(binary.op, "a kernel does not have this operator"),
            },
        };
        let second = self.tied(&mut binary.right, spans[1]);
        if !symbol.ends_with('=') {
            let first = self.tied(&mut binary.left, spans[0]);
            let callee = self.overload(method, [&first, &second]);
            return Ok(quote!(Binary(Operator::Arithmetic(Binary::#name, #callee), &#left, &#right)));
        }
        // The left operand has to stay a place.
        let (first, place) = (self.hole(spans[0]), &binary.left);
        *expr = Expr::Verbatim(quote_spanned!(span=> ({ #first.refers(&#place); #binary })));
        let callee = self.overload(&format!("{method}_assign"), [&first, &second]);
        let operator = optional(Some(quote!(Operator::Arithmetic(Binary::#name, #callee))));
        Ok(quote!(Assign(#operator, &#left, &#right)))
    }

    fn overload(&mut self, method: &str, [left, right]: [&Ident; 2]) -> usize {
        let id = id(&format_ident!("{method}"));
        self.add_callee(quote!(#left.operator::<#id, _>(#right).callee()))
    }
}
