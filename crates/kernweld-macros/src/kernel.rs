//! `#[kernel]`: the function becomes one that takes handles and gives a `Launch`.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Expr, FnArg, Generics, Ident, ItemFn, Pat, PatType, Result, ReturnType, Token, Type};

use crate::body::{Body, Written, allowed_lints, at, check_signature};
use crate::helper::{generic_arguments, with_overloads};
use crate::names::ungrouped;
use crate::refuse;

/// One parameter, as the launching function has it.
struct Parameter {
    declared: TokenStream,
    given: TokenStream,
    described: TokenStream,
}

pub fn expand(options: TokenStream, function: ItemFn) -> TokenStream {
    let ItemFn { attrs, vis, sig, .. } = &function;
    let typed = sig.inputs.iter().filter_map(|input| if let FnArg::Typed(typed) = input { Some(typed) } else { None });
    let parameters: Vec<_> = typed.enumerate().map(|input| parameter(input, &sig.generics)).collect();
    // The function is there even if its body is wrong, so that its launches draw no errors of their own.
    let body = launch(options, &function, &parameters).unwrap_or_else(syn::Error::into_compile_error);
    let (name, generics) = (&sig.ident, with_overloads(&sig.generics));
    let clause = &generics.where_clause;
    let declared = parameters.iter().map(|parameter| &parameter.declared);
    quote! {
        #(#attrs)*
        #[allow(clippy::too_many_arguments, clippy::used_underscore_binding)]
        #vis fn #name #generics(#(#declared),*) -> ::kernweld::Launch #clause {
            #body
        }
    }
}

fn launch(options: TokenStream, function: &ItemFn, parameters: &[Parameter]) -> Result<TokenStream> {
    let mut body = Body::default();
    body.is_ungrouped = options.is_empty();
    let (workgroup, signature) = (workgroup_size(options)?, &function.sig);
    if let ReturnType::Type(_, ty) = &signature.output {
        return refuse(ty, "a kernel returns nothing: store to a `&mut` parameter, or make this a `#[helper]`");
    }
    if let Some(receiver) = signature.receiver() {
        return refuse(receiver, "a kernel is a free function: take what it needs as parameters");
    }
    check_signature(signature)?;
    let Written { ahead, closure, instance } = body.function(signature, &function.block)?;
    let generics = with_overloads(&signature.generics);
    let (clause, arguments) = (&generics.where_clause, generic_arguments(&generics));
    let (described, given) = (parameters.iter().map(|it| &it.described), parameters.iter().map(|it| &it.given));
    let allowed = allowed_lints();
    Ok(quote! {
        #allowed
        fn __kernweld_describe #generics() -> ::kernweld::__private::Kernel #clause {
            #ahead
            let _ = #closure;
            ::kernweld::__private::Kernel {
                instance: #instance,
                parameters: ::std::vec![#(#described),*],
                workgroup: #workgroup,
                is_elementwise: false,
            }
        }
        ::kernweld::__private::launch(__kernweld_describe::<#(#arguments),*>, ::std::vec![#(#given),*])
    })
}

fn workgroup_size(options: TokenStream) -> Result<TokenStream> {
    const USAGE: &str = "the only option is `workgroup_size(x)`, `workgroup_size(x, y)` or `workgroup_size(x, y, z)`";
    let mut size = quote!(::core::option::Option::None);
    let parser = syn::meta::parser(|option| {
        if !option.path.is_ident("workgroup_size") || !option.input.peek(syn::token::Paren) {
            return Err(option.error(USAGE));
        }
        let list;
        syn::parenthesized!(list in option.input);
        let extents = Punctuated::<Expr, Token![,]>::parse_terminated(&list)?;
        if !(1..=3).contains(&extents.len()) {
            return Err(option.error(USAGE));
        }
        let extents =
            extents.iter().map(|extent| quote_spanned!(extent.span()=> ::kernweld::__private::extent(#extent)));
        let extents = extents.chain([quote!(1), quote!(1)]).take(3);
        size = quote!(::core::option::Option::Some([#(#extents),*]));
        Ok(())
    });
    parser.parse2(options).map(|()| size)
}

fn parameter((position, typed): (usize, &PatType), generics: &Generics) -> Parameter {
    let name: Ident = match &*typed.pat {
        Pat::Ident(pattern) => pattern.ident.clone(),
        _ => format_ident!("argument_{position}"),
    };
    let (text, at, span) = (name.to_string(), at(typed.pat.span()), typed.ty.span());
    let Type::Reference(reference) = ungrouped(&typed.ty) else {
        let ty = &typed.ty;
        return Parameter {
            declared: quote_spanned!(span=> #name: impl ::kernweld::Arg<#ty>),
            given: quote!(::kernweld::Arg::given(#name)),
            described: quote_spanned!(span=> ::kernweld::__private::by_value::<#ty>(#text, #at)),
        };
    };
    let by_reference = |handle: TokenStream, item: &dyn ToTokens, items: TokenStream| Parameter {
        declared: quote_spanned!(span=> #name: #handle),
        given: quote!(::kernweld::__private::buffer(#name)),
        described: quote_spanned!(span=> ::kernweld::__private::by_reference::<#item>(#text, #at, #items)),
    };
    let (item, extent) = match ungrouped(&reference.elem) {
        Type::Slice(slice) => (&*slice.elem, quote!(Any)),
        Type::Array(array) => {
            let length = &array.len;
            (&*array.elem, quote!(Exactly(#length)))
        }
        // rustc could not infer a type parameter through `Referent`.
        lone @ Type::Path(named) if generics.type_params().any(|generic| named.path.is_ident(&generic.ident)) => {
            (lone, quote!(One))
        }
        named => {
            let referent = quote_spanned!(span=> <#named as ::kernweld::__private::Referent>);
            let item = quote_spanned!(span=> #referent::Item);
            return by_reference(
                quote_spanned!(span=> ::kernweld::__private::HandleOf<#named>),
                &item,
                quote_spanned!(span=> #referent::ITEMS),
            );
        }
    };
    by_reference(
        quote_spanned!(span=> ::kernweld::BufferRef<#item>),
        item,
        quote!(::kernweld::__private::Items::#extent),
    )
}
