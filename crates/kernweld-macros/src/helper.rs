//! `#[helper]`: the function or `impl` block stays as it is, and gains what lets kernels call it.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{
    Block, FnArg, GenericParam, Generics, Ident, ImplItem, Item, ItemFn, ItemImpl, Pat, Result, ReturnType, Signature,
    Type,
};

use crate::body::{Body, Written, allowed_lints, check_signature};
use crate::refuse;

const OPERATORS: [&str; 16] = [
    "Add",
    "Sub",
    "Mul",
    "Div",
    "Rem",
    "Neg",
    "Not",
    "BitAnd",
    "BitOr",
    "BitXor",
    "Shl",
    "Shr",
    "Index",
    "Deref",
    "PartialEq",
    "PartialOrd",
];

pub fn expand(item: Item) -> TokenStream {
    let companions = match &item {
        Item::Fn(function) if function.sig.receiver().is_some() => {
            refuse(&function.sig.ident, "`#[helper]` goes on the whole `impl` block, and not on one method")
        }
        Item::Fn(function) => check_signature(&function.sig).map(|()| {
            let description = describe(&function.sig, &function.block, Some(function.sig.ident.clone()));
            companion(function, &description.unwrap_or_else(syn::Error::into_compile_error))
        }),
        Item::Impl(block) => methods(block),
        other => refuse(other, "`#[helper]` goes on a function or an `impl` block; a struct derives `Value` or `Data`"),
    };
    let companions = companions.unwrap_or_else(syn::Error::into_compile_error);
    quote!(#item #companions)
}

pub fn expand_intrinsic(intrinsic: &TokenStream, function: &ItemFn) -> TokenStream {
    let companion = companion(function, &quote!(::kernweld::__private::syntax::Callee::Intrinsic(#intrinsic)));
    quote!(#function #companion)
}

/// The const argument of `Method` that stands for this name.
pub fn method_id(name: &Ident) -> TokenStream {
    let text = name.to_string();
    quote_spanned!(name.span()=> { ::kernweld::__private::id(#text) })
}

/// A call of one of these is looked up by its result, since its path may leave the type's generic arguments out.
pub fn is_constructor(name: &Ident) -> bool {
    ["new", "splat", "from", "from_bits", "from_f32", "from_f64"].iter().any(|known| name == known)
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
fn describe(signature: &Signature, block: &Block, own_name: Option<Ident>) -> Result<TokenStream> {
    let mut body = Body::default();
    body.own_name = own_name;
    let Written { ahead, closure, instance } = body.function(signature, block)?;
    Ok(quote! {
        #ahead
        let _ = #closure;
        ::kernweld::__private::syntax::Callee::Helper(#instance)
    })
}

/// The function itself draws any warnings, and so its copy draws none.
fn describing(description: &TokenStream) -> TokenStream {
    let allowed = allowed_lints();
    quote! {
        #allowed
        #[allow(warnings, unused)]
        fn describe() -> ::kernweld::__private::syntax::Callee {
            #description
        }
    }
}

/// The struct that has the function's name.
fn companion(function: &ItemFn, description: &TokenStream) -> TokenStream {
    let ItemFn { vis, sig: Signature { ident: name, generics, inputs, output, .. }, .. } = function;
    let ((parameters, arguments, clause), explicit) = (generics.split_for_impl(), generic_arguments(generics));
    let types = generics.type_params().map(|parameter| &parameter.ident);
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
    let describe = describing(description);
    quote! {
        #[doc(hidden)]
        #[allow(non_camel_case_types, dead_code, missing_debug_implementations, missing_copy_implementations)]
        #vis struct #name #generics #clause {
            generics: ::core::marker::PhantomData<fn() -> (#(#types,)*)>,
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

        impl #parameters ::kernweld::__private::Helper for #name #arguments #clause {
            #describe
        }
    }
}

fn methods(block: &ItemImpl) -> Result<TokenStream> {
    if let Some(name) = block.trait_.as_ref().and_then(|(_, path, _)| path.segments.last())
        && OPERATORS.contains(&name.ident.to_string().trim_end_matches("Assign").trim_end_matches("Mut"))
    {
        return refuse(name, "a kernel cannot use an overloaded operator: write a method with a name");
    }
    let (owner, (parameters, _, clause)) = (&block.self_ty, block.generics.split_for_impl());
    let mut companions = TokenStream::new();
    for item in &block.items {
        let ImplItem::Fn(method) = item else { continue };
        let signature = &method.sig;
        check_signature(signature)?;
        if !signature.generics.params.is_empty() {
            return refuse(
                &signature.generics,
                "a helper method cannot be generic: make it a free `#[helper]` function",
            );
        }
        if is_constructor(&signature.ident) && !returns_owner(signature, owner) {
            return refuse(
                &signature.ident,
                "in a kernel, a function of this name returns `Self`: give it another name",
            );
        }
        let (id, describe) = (method_id(&signature.ident), describing(&describe(signature, &method.block, None)?));
        let conditions = method.attrs.iter().filter(|attribute| attribute.path().is_ident("cfg"));
        companions.extend(quote! {
            #(#conditions)*
            impl #parameters ::kernweld::__private::Method<#id> for #owner #clause {
                #describe
            }
        });
    }
    Ok(companions)
}

fn returns_owner(signature: &Signature, owner: &Type) -> bool {
    let ReturnType::Type(_, result) = &signature.output else { return false };
    let text = result.to_token_stream().to_string();
    text == "Self" || text == owner.to_token_stream().to_string()
}
