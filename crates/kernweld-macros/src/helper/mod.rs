//! `#[helper]`: the function, `impl` block or trait stays as it is, and gains what lets kernels call it.

mod methods;
mod operators;
mod traits;

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{
    Attribute, Block, FnArg, GenericParam, Generics, Ident, ImplItem, Item, ItemFn, Pat, Result, Signature, parse_quote,
};

pub use operators::with_overloads;

use crate::body::{Body, Written, allowed_lints, check_signature};
use crate::refuse;

pub fn expand(mut item: Item) -> TokenStream {
    let companions = match &mut item {
        Item::Fn(function) if function.sig.receiver().is_some() => {
            refuse(&function.sig.ident, "`#[helper]` goes on the whole `impl` block, and not on one method")
        }
        Item::Fn(function) => check_signature(&function.sig).map(|()| {
            let description =
                describe(&function.attrs, &function.sig, &function.block, Some(function.sig.ident.clone()));
            companion(function, &description.unwrap_or_else(syn::Error::into_compile_error))
        }),
        Item::Impl(block) => methods::companions(block),
        Item::Trait(declared) => traits::companions(declared),
        other => refuse(
            other,
            "`#[helper]` goes on a function, an `impl` block or a trait; a struct derives `Value` or `Data`",
        ),
    };
    let companions = companions.unwrap_or_else(syn::Error::into_compile_error);
    quote!(#item #companions)
}

pub fn expand_library(mut block: syn::ItemImpl) -> TokenStream {
    for item in &mut block.items {
        if let ImplItem::Fn(method) = item {
            method.attrs.push(parse_quote!(#[track_caller]));
        }
    }
    expand(block.into())
}

pub fn expand_intrinsic(intrinsic: &TokenStream, function: &ItemFn) -> TokenStream {
    let companion = companion(function, &quote!(::kernweld::__private::syntax::Callee::Intrinsic(#intrinsic)));
    quote!(#function #companion)
}

pub fn generic_arguments(generics: &Generics) -> Vec<&Ident> {
    let names = generics.params.iter().filter_map(|parameter| match parameter {
        GenericParam::Type(ty) => Some(&ty.ident),
        GenericParam::Const(constant) => Some(&constant.ident),
        GenericParam::Lifetime(_) => None,
    });
    names.collect()
}

/// The body of a function that gives its `Callee`.
fn describe(
    attributes: &[Attribute],
    signature: &Signature,
    block: &Block,
    own_name: Option<Ident>,
) -> Result<TokenStream> {
    let mut body = Body::default();
    body.own_name = own_name;
    body.tracks_caller = attributes.iter().any(|attribute| attribute.path().is_ident("track_caller"));
    let Written { ahead, closure, instance } = body.function(signature, block)?;
    Ok(quote! {
        #ahead
        let _ = #closure;
        ::kernweld::__private::syntax::Callee::Helper(#instance)
    })
}

/// The function itself draws any warnings, and so its copy draws none.
fn describing(description: &TokenStream) -> TokenStream {
    describing_as(&format_ident!("describe"), description)
}

fn describing_as(name: &Ident, description: &TokenStream) -> TokenStream {
    let allowed = allowed_lints();
    quote! {
        #allowed
        #[allow(warnings, unused)]
        fn #name() -> ::kernweld::__private::syntax::Callee {
            #description
        }
    }
}

/// The struct that has the function's name.
fn companion(function: &ItemFn, description: &TokenStream) -> TokenStream {
    let ItemFn { vis, sig: Signature { ident: name, generics, inputs, output, .. }, .. } = function;
    let ((parameters, arguments, clause), explicit) = (generics.split_for_impl(), generic_arguments(generics));
    let types = generics.type_params().map(|parameter| &parameter.ident);
    // A bound on the struct that a call breaks would be reported again at each hole that holds its type.
    let mut unbounded = generics.clone();
    unbounded.type_params_mut().for_each(|parameter| parameter.bounds = parse_quote!(?::core::marker::Sized));
    let input = |(position, input): (usize, &FnArg)| match input {
        FnArg::Typed(typed)
            if let Pat::Ident(pattern) = &*typed.pat
                && pattern.ident != *name =>
        {
            (pattern.ident.clone(), typed.ty.clone())
        }
        FnArg::Typed(typed) => (format_ident!("argument_{position}"), typed.ty.clone()),
        FnArg::Receiver(own) => (format_ident!("own"), own.ty.clone()),
    };
    let (names, input_types): (Vec<_>, Vec<_>) = inputs.iter().enumerate().map(input).unzip();
    let (describe, in_kernels) = (describing(description), with_overloads(generics).where_clause);
    quote! {
        #[doc(hidden)]
        #[allow(non_camel_case_types, dead_code, missing_debug_implementations, missing_copy_implementations)]
        #vis struct #name #unbounded {
            generics: ::core::marker::PhantomData<fn() -> (#(*const #types,)*)>,
        }

        #[allow(dead_code, clippy::all, clippy::pedantic, clippy::nursery)]
        impl #parameters #name #arguments #clause {
            #vis fn at(_: ::kernweld::__private::Hole<Self>) -> Self {
                Self { generics: ::core::marker::PhantomData }
            }

            #vis fn call(self, #(#names: #input_types),*) #output {
                #name::<#(#explicit),*>(#(#names),*)
            }
        }

        impl #parameters ::kernweld::__private::Helper for #name #arguments #in_kernels {
            #describe
        }
    }
}
