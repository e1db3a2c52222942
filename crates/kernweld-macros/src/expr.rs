//! `expr!`: a closure for `Graph::map` and `Graph::zip`.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{ExprClosure, Result};

use crate::body::{Body, Capture, Written, allowed_lints, at};
use crate::refuse;

pub fn expand(closure: ExprClosure) -> Result<TokenStream> {
    let constructor = match closure.inputs.len() {
        1 => quote!(unary),
        2 => quote!(binary),
        _ => return refuse(&closure, "`expr!` takes a closure of one element, for `map`, or of two, for `zip`"),
    };
    let mut body = Body::default();
    body.captures = Some(Vec::new());
    let (name, inputs, output) =
        (("expr", closure.or1_token.span), closure.inputs.into_iter().collect(), closure.output.to_token_stream());
    let Written { ahead, closure, instance } = body.closure(name, &quote!(Value), inputs, &output, *closure.body)?;

    // The types of the captures are settled ahead of the closure, which may call their methods.
    let capture = |(position, Capture { source, hole, .. }): (usize, &Capture)| {
        let (name, text, at) =
            (format_ident!("__kernweld_capture_{position}"), source.to_token_stream().to_string(), at(source.span()));
        (quote_spanned!(source.span()=> let #name = #hole.capture(#source, #text, #at);), name)
    };
    let (statements, captures): (Vec<_>, Vec<_>) = body.captures.iter().flatten().enumerate().map(capture).unzip();
    let allowed = allowed_lints();
    Ok(quote! {
        match () {
            #allowed
            () => {
                #ahead
                #(#statements)*
                ::kernweld::__private::#constructor(&#closure, || (), #instance, ::std::vec![#(#captures),*])
            }
        }
    })
}
