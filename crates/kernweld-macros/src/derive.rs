//! `#[derive(Value)]` and `#[derive(Data)]`.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Fields, Result, parse_quote};

use crate::names::{is_transform, is_vector};
use crate::refuse;

pub fn value(input: &DeriveInput) -> Result<TokenStream> {
    let (name, mut generics) = (&input.ident, input.generics.clone());
    let (description, flatten) = match &input.data {
        Data::Struct(structure) => {
            let members: Vec<_> = structure.fields.members().collect();
            let described = structure.fields.iter().zip(&members).map(|(field, member)| {
                let (ty, name) = (&field.ty, member.to_token_stream().to_string());
                if !generics.params.is_empty() {
                    generics.make_where_clause().predicates.push(parse_quote!(#ty: ::kernweld::Value));
                }
                quote_spanned!(ty.span()=> (#name, <#ty as ::kernweld::Value>::describe()))
            });
            (
                quote!(::kernweld::__private::syntax::Type::Struct(::std::vec![#(#described),*])),
                quote!(#(::kernweld::Value::flatten(self.#members, scalars);)*),
            )
        }
        Data::Enum(choices) => {
            if let Some(variant) = choices.variants.iter().find(|variant| !matches!(variant.fields, Fields::Unit)) {
                return refuse(variant, "a kernel's enums have no fields: use a struct with a tag");
            }
            let variants = choices.variants.iter().map(|variant| &variant.ident);
            let description = quote! {
                const { #(::core::assert!(#name::#variants as i32 as i128 == #name::#variants as i128, "a kernel holds an enum as an `i32`");)* }
                <i32 as ::kernweld::Value>::describe()
            };
            (description, quote!(::kernweld::Value::flatten(self as i32, scalars);))
        }
        Data::Union(union) => {
            return refuse(union.union_token, "a kernel has no unions: use `to_bits` and `from_bits`");
        }
    };
    if !generics.params.is_empty() {
        generics.make_where_clause().predicates.push(parse_quote!(Self: ::core::marker::Copy + 'static));
    }
    let (parameters, arguments, clause) = generics.split_for_impl();
    let marker = matches!(input.data, Data::Enum(_))
        .then(|| quote!(impl #parameters ::kernweld::__private::Enum for #name #arguments #clause {}));
    // `#[helper]` takes a type of such a name for kernweld's, and so does not implement this for it.
    let implements = (is_vector(name) || is_transform(name)).then(|| {
        let mut keyed = generics.clone();
        keyed.params.push(parse_quote!(const __TRAIT: u128));
        let (parameters, ..) = keyed.split_for_impl();
        quote!(impl #parameters ::kernweld::__private::Implements<__TRAIT> for #name #arguments #clause {})
    });
    Ok(quote! {
        #implements
        #marker

        #[automatically_derived]
        impl #parameters ::kernweld::Value for #name #arguments #clause {
            fn describe() -> ::kernweld::__private::syntax::Type {
                #description
            }

            fn flatten(self, scalars: &mut ::std::vec::Vec<::kernweld::Number>) {
                #flatten
            }
        }

        #[automatically_derived]
        impl #parameters ::kernweld::__private::Receiver for #name #arguments #clause {
            type Base = Self;
        }
    })
}

pub fn data(input: &DeriveInput) -> Result<TokenStream> {
    let name = &input.ident;
    let Data::Struct(structure) = &input.data else {
        return refuse(name, "only a struct can lie in a buffer: store an enum as a `u32`, or derive `Value`");
    };
    if !input.generics.params.is_empty() {
        return refuse(
            &input.generics,
            "the layout of a generic struct cannot be checked: write one for each type, or derive `Value`",
        );
    }
    let hints = input.attrs.iter().filter(|attribute| attribute.path().is_ident("repr"));
    let hints: Vec<_> =
        hints.filter_map(|hint| hint.meta.require_list().ok()).flat_map(|hint| hint.tokens.clone()).collect();
    if let Some(packed) = hints.iter().find(|hint| hint.to_string() == "packed") {
        return refuse(packed, "a struct in a buffer cannot be packed: order its fields from the widest down");
    }
    if !hints.iter().any(|hint| ["C", "transparent"].contains(&&*hint.to_string())) {
        return refuse(name, "a struct in a buffer needs a fixed layout: put `#[repr(C)]` on it");
    }
    let (value, types) = (value(input)?, structure.fields.iter().map(|field| &field.ty));
    let elements = types.clone().map(|ty| quote_spanned!(ty.span()=> <#ty as ::kernweld::Data>::ELEMENT));
    let message =
        format!("`{name}` has padding: order its fields from the widest down, or add fields that fill the gaps");
    let check = quote_spanned!(name.span()=> ::core::assert!(::core::mem::size_of::<#name>() == 0 #(+ ::core::mem::size_of::<#types>())*, #message));
    Ok(quote! {
        #value

        #[allow(clippy::all)]
        const _: () = #check;

        // SAFETY: its layout is fixed and has no padding, and `ELEMENT` shows each field to be `Data`, and so `Pod`.
        #[automatically_derived]
        unsafe impl ::kernweld::__private::Zeroable for #name {}
        #[automatically_derived]
        unsafe impl ::kernweld::__private::Pod for #name {}

        #[automatically_derived]
        impl ::kernweld::Data for #name {
            const ELEMENT: ::kernweld::Element = ::kernweld::__private::common_element(&[#(#elements),*]);

            fn declared() -> ::core::option::Option<::kernweld::__private::syntax::Type> {
                ::core::option::Option::Some(<Self as ::kernweld::Value>::describe())
            }
        }
    })
}
