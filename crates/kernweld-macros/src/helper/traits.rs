//! `#[helper]` on a trait, which lets generic code call its methods.
//!
//! For a method `area`, the trait gains a hidden function `__kernweld_area`, which describes the method of `Self`.
//! An `impl` block cannot always override that, since its macro does not see whether the trait has `#[helper]`:
//!
//! - For a type of the user's, the block implements `Implements`, which lists its methods, and which the hidden
//!   function asks. That is harmless if the trait has no `#[helper]`.
//! - For `f32`, `Vec3` and the like, the orphan rule forbids that. So the block overrides the hidden functions, and the
//!   trait must have `#[helper]`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Ident, ImplItem, ItemImpl, ItemTrait, Result, TraitItem, Type, parse_quote};

use super::methods::{Described, check_method, conditions};
use super::operators::overloads;
use super::{describe, describing_as, with_overloads};
use crate::names::{id, is_primitive, is_transform, is_vector, ungrouped};
use crate::refuse;

fn hidden(method: &Ident) -> Ident {
    format_ident!("__kernweld_{method}")
}

pub(super) fn companions(declared: &mut ItemTrait) -> Result<TokenStream> {
    if !declared.generics.params.is_empty() {
        return refuse(&declared.generics, "a helper trait cannot be generic: give it an associated type");
    }
    let (name, own, trait_id) = (&declared.ident, parse_quote!(Self), id(&declared.ident));
    let (text, implements) = (format!("this method of `{name}`"), quote!(::kernweld::__private::Implements<#trait_id>));
    let (mut items, mut lookups) = (Vec::new(), TokenStream::new());
    for item in &declared.items {
        let TraitItem::Fn(method) = item else { continue };
        check_method(&method.sig, &own)?;
        let (id, hidden, conditions) = (id(&method.sig.ident), hidden(&method.sig.ident), conditions(&method.attrs));
        let unmarked = quote!(::kernweld::__private::syntax::Callee::Unmarked(#text));
        let default = method
            .default
            .as_ref()
            .map_or(Ok(unmarked.clone()), |body| describe(&method.attrs, &method.sig, body, None))?;
        let description = quote! {
            if !<Self as #name>::__KERNWELD_IS_MARKED {
                return #unmarked;
            }
            <Self as #implements>::method(#id).unwrap_or_else(|| { #default })
        };
        let describe = describing_as(&hidden, &description);
        items.push(TraitItem::Verbatim(quote!(#conditions #[doc(hidden)] #describe)));
        lookups.extend(quote! {
            #conditions
            #[diagnostic::do_not_recommend]
            impl<__T: #name> ::kernweld::__private::TraitMethod<__KernweldTrait, __T, #id> for () {
                fn describe() -> ::kernweld::__private::syntax::Callee {
                    <__T as #name>::#hidden()
                }
            }
        });
    }
    items.push(parse_quote!(#[doc(hidden)] const __KERNWELD_IS_MARKED: bool = <Self as #implements>::IS_MARKED;));
    declared.items.extend(items);
    let operators = overloads(&own, &declared.supertraits);
    declared
        .supertraits
        .extend([parse_quote!(::kernweld::Value), parse_quote!(#implements)].into_iter().chain(operators));
    Ok(quote! {
        #[allow(unnameable_types, unreachable_pub, missing_debug_implementations, missing_copy_implementations)]
        const _: () = {
            pub struct __KernweldTrait;
            #lookups
        };
    })
}

/// Whether the block is for a type of Rust's or kernweld's, or for a type parameter.
pub(super) fn is_for_library_type(block: &ItemImpl) -> bool {
    match ungrouped(&block.self_ty) {
        Type::Array(_) => true,
        Type::Path(named) => named.path.segments.last().is_some_and(|syn::PathSegment { ident, .. }| {
            let is_generic = block.generics.type_params().any(|generic| named.path.is_ident(&generic.ident));
            is_generic || is_primitive(ident) || is_vector(ident) || is_transform(ident)
        }),
        _ => false,
    }
}

/// Overrides the trait's hidden items.
pub(super) fn describe_within(block: &mut ItemImpl, methods: &[Described]) {
    block.generics = with_overloads(&block.generics);
    block.items.push(parse_quote!(
        const __KERNWELD_IS_MARKED: bool = true;
    ));
    block.items.extend(methods.iter().map(|Described { name, conditions, description }| {
        let describe = describing_as(&hidden(name), description);
        ImplItem::Verbatim(quote!(#conditions #describe))
    }));
}

/// The implementation of `Implements`.
pub(super) fn listing(name: &Ident, block: &ItemImpl, methods: &[Described]) -> TokenStream {
    let (trait_id, owner, generics) = (id(name), &block.self_ty, with_overloads(&block.generics));
    let (parameters, _, clause) = generics.split_for_impl();
    let cases = methods.iter().map(|Described { name, conditions, .. }| {
        let id = id(name);
        quote! {
            #conditions
            if _id == #id {
                return ::core::option::Option::Some(<Self as ::kernweld::__private::Method<#id>>::describe());
            }
        }
    });
    quote! {
        #[allow(clippy::all, clippy::pedantic)]
        impl #parameters ::kernweld::__private::Implements<#trait_id> for #owner #clause {
            const IS_MARKED: bool = true;

            fn method(_id: u128) -> ::core::option::Option<::kernweld::__private::syntax::Callee> {
                #(#cases)*
                ::core::option::Option::None
            }
        }
    }
}
