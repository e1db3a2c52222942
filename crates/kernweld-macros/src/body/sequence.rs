//! Iterators, which stand at the head of a `for`, or before `sum` or `product`.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{Expr, Result};

use super::expression::{bare, is_inclusive};
use super::pattern::binding;
use super::{Body, node, optional};
use crate::refuse;

/// Whether it starts from a range, or from `iter` or its like.
pub(super) fn is_iterator(expr: &mut Expr) -> bool {
    match bare(expr) {
        Expr::Range(_) => true,
        Expr::MethodCall(call) => match &*call.method.to_string() {
            "iter" | "iter_mut" | "into_iter" => true,
            "sum" | "product" => false,
            _ => is_iterator(&mut call.receiver),
        },
        _ => false,
    }
}

const UNKNOWN_METHOD: &str = "a kernel's iterators have only `sum`, `product`, `map`, `rev`, `step_by`, `skip`, `take`, \
    `enumerate`, `zip`, `copied` and `cloned`: write a `for` loop";

impl Body {
    /// A method that is called on an iterator, and that is not the head of a `for`.
    pub(super) fn fold(&mut self, expr: &mut Expr) -> Result<TokenStream> {
        let Expr::MethodCall(call) = expr else { unreachable!("only a method call is given") };
        let (span, sequence) = (call.method.span(), self.sequence(&mut call.receiver)?);
        let (op, start) = match &*call.method.to_string() {
            "sum" => (quote!(Add), quote!(empty_sum)),
            "product" => (quote!(Mul), quote!(empty_product)),
            name if name == "map" || adapter(name, call.args.len()).is_some() => {
                return refuse(&call.method, "a kernel cannot keep an iterator: use it in a `for`, or take its `sum`");
            }
            _ => return refuse(&call.method, UNKNOWN_METHOD),
        };
        let hole = self.tied(expr, span);
        let start = self.add_constant(quote_spanned!(span=> #hole.#start()));
        let (callee, label) = (self.add_callee(quote!(::kernweld::__private::built_in)), self.new_label());

        // `{ let mut total = start; for item in sequence { total += item } total }`
        let [total, item] = [self.new_local(), self.new_local()];
        let [total_pattern, item_pattern] = [binding(total, true, None), binding(item, false, None)];
        let [start, total, item] =
            [quote!(Constant(#start)), quote!(Local(#total)), quote!(Local(#item))].map(|kind| node(span, kind));
        let operator = optional(Some(quote!(Operator::Arithmetic(Binary::#op, #callee))));
        let update = node(span, quote!(Assign(#operator, &#total, &#item)));
        let declaration = node(span, quote!(Let(&#total_pattern, &#start)));
        let repeat = node(span, quote!(For(#label, &#item_pattern, &#sequence, &#update)));
        Ok(node(span, quote!(Block(&[#declaration, #repeat, #total]))))
    }

    pub(super) fn sequence(&mut self, sequence: &mut Expr) -> Result<TokenStream> {
        let follows_iterator = is_iterator(sequence);
        let kind = match bare(sequence) {
            Expr::Range(range) => {
                let is_inclusive = is_inclusive(range);
                let (Some(start), Some(end)) = (&mut range.start, &mut range.end) else {
                    return refuse(
                        range,
                        "a kernel's `for` needs both ends of its range: give it an end, or use `loop`",
                    );
                };
                let (start, end) = (self.expr(start)?, self.expr(end)?);
                quote!(Range { start: &#start, end: &#end, is_inclusive: #is_inclusive })
            }
            Expr::MethodCall(call) if let Some(adapter) = adapter(&call.method.to_string(), call.args.len()) => {
                let inner = self.sequence(&mut call.receiver)?;
                let argument = match call.args.first_mut() {
                    Some(other) if call.method == "zip" => Some(self.sequence(other)?),
                    argument => argument.map(|count| self.expr(count)).transpose()?,
                };
                let argument = argument.into_iter();
                quote!(#adapter(&#inner #(, &#argument)*))
            }
            Expr::MethodCall(call) if call.method == "map" && follows_iterator => {
                let inner = self.sequence(&mut call.receiver)?;
                let closure = match call.args.first_mut().map(bare) {
                    Some(Expr::Closure(closure)) if closure.inputs.len() == 1 => closure,
                    _ => return refuse(&call.args, "a kernel's `map` takes a closure, as in `map(|x| f(x))`"),
                };
                self.scoped(|this| {
                    let (pattern, body) = (this.pattern(&mut closure.inputs[0])?, this.returnable(&mut closure.body)?);
                    Ok(quote!(Map(&#inner, &#pattern, &#body)))
                })?
            }
            Expr::MethodCall(call) if call.method == "into_iter" => return self.sequence(&mut call.receiver),
            Expr::MethodCall(call) if call.method == "iter" || call.method == "iter_mut" => {
                let list = self.expr(&mut call.receiver)?;
                quote!(Items { list: &#list, borrows: true })
            }
            Expr::MethodCall(call) if follows_iterator => return refuse(&call.method, UNKNOWN_METHOD),
            list => {
                let list = self.expr(list)?;
                quote!(Items { list: &#list, borrows: false })
            }
        };
        Ok(quote!(Sequence::#kind))
    }
}

fn adapter(method: &str, arguments: usize) -> Option<TokenStream> {
    Some(match (method, arguments) {
        ("rev", 0) => quote!(Rev),
        ("copied" | "cloned", 0) => quote!(Copied),
        ("enumerate", 0) => quote!(Enumerate),
        ("step_by", 1) => quote!(StepBy),
        ("skip", 1) => quote!(Skip),
        ("take", 1) => quote!(Take),
        ("zip", 1) => quote!(Zip),
        _ => return None,
    })
}
