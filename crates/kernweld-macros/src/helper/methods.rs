//! `#[helper]` on an `impl` block. Each method gets an implementation of `Method`, keyed by its name.

use proc_macro2::{Group, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{Attribute, Ident, ImplItem, ImplItemFn, ItemImpl, PathArguments, Result, ReturnType, Signature, Type};

use super::{describe, describing, operators, traits, with_overloads};
use crate::body::check_signature;
use crate::names::{id, is_constructor};
use crate::refuse;

/// One method of the block.
pub(super) struct Described {
    pub name: Ident,
    /// Its `#[cfg]` attributes.
    pub conditions: TokenStream,
    /// The body of a function that gives its `Callee`.
    pub description: TokenStream,
}

pub(super) fn companions(block: &mut ItemImpl) -> Result<TokenStream> {
    let implemented = block.trait_.as_ref().and_then(|(_, path, _)| path.segments.last()).cloned();
    let operand = implemented.as_ref().map(operators::right_operand).transpose()?.flatten();
    let functions = block.items.iter().filter_map(|item| if let ImplItem::Fn(it) = item { Some(it) } else { None });
    let methods = functions.map(|method| described(block, method)).collect::<Result<Vec<_>>>()?;

    // It may be a trait that has `#[helper]` too, unless it is generic or Rust's own.
    let helper_trait = implemented.filter(|name| operand.is_none() && name.arguments.is_none()).map(|name| name.ident);
    let helper_trait = helper_trait.filter(|name| name != "Default" && name != "Clone");
    if helper_trait.is_some() && traits::is_for_library_type(block) {
        traits::describe_within(block, &methods);
        return Ok(TokenStream::new());
    }
    let (owner, generics) = (&block.self_ty, with_overloads(&block.generics));
    let (parameters, _, clause) = generics.split_for_impl();
    let companion = |Described { name, conditions, description }: &Described| {
        let (id, describe) = (id(name), describing(description));
        let key = operand.as_ref().map_or(quote!(Method<#id>), |right| quote!(Overload<#id, #right>));
        quote!(#conditions impl #parameters ::kernweld::__private::#key for #owner #clause { #describe })
    };
    let listing = helper_trait.map(|name| traits::listing(&name, block, &methods));
    Ok(methods.iter().map(companion).chain(listing).collect())
}

fn described(block: &ItemImpl, method: &ImplItemFn) -> Result<Described> {
    check_method(&method.sig, &block.self_ty)?;
    let description = match &block.trait_ {
        None => describe(&method.attrs, &method.sig, &method.block, None)?,
        // The description stands outside the block, where the trait's types and constants are not in scope.
        Some((_, path, _)) => {
            let mut path = path.clone();
            path.segments.iter_mut().for_each(|segment| segment.arguments = PathArguments::None);
            let method: ImplItemFn = syn::parse2(spell_out_types(method.to_token_stream(), block))?;
            let description = describe(&method.attrs, &method.sig, &method.block, None)?;
            quote!(use #path as _; #description)
        }
    };
    Ok(Described { name: method.sig.ident.clone(), conditions: conditions(&method.attrs), description })
}

pub(super) fn conditions(attributes: &[Attribute]) -> TokenStream {
    attributes.iter().filter(|attribute| attribute.path().is_ident("cfg")).map(ToTokens::to_token_stream).collect()
}

pub(super) fn check_method(signature: &Signature, owner: &Type) -> Result<()> {
    check_signature(signature)?;
    if !signature.generics.params.is_empty() {
        return refuse(&signature.generics, "a helper method cannot be generic: make it a free `#[helper]` function");
    }
    let returns_owner = matches!(&signature.output, ReturnType::Type(_, result)
        if ["Self", &owner.to_token_stream().to_string()].contains(&&*result.to_token_stream().to_string()));
    if is_constructor(&signature.ident) && !returns_owner {
        return refuse(&signature.ident, "in a kernel, a function of this name returns `Self`: give it another name");
    }
    Ok(())
}

/// Replaces each `Self::Name` that is a type of the block with that type.
fn spell_out_types(tokens: TokenStream, block: &ItemImpl) -> TokenStream {
    let (tokens, mut spelled) = (Vec::from_iter(tokens), TokenStream::new());
    let mut rest = &tokens[..];
    while let [first, others @ ..] = rest {
        rest = others;
        match (first, others) {
            (
                TokenTree::Ident(own),
                [TokenTree::Punct(_), TokenTree::Punct(colon), TokenTree::Ident(name), after @ ..],
            ) if own == "Self"
                && colon.as_char() == ':'
                && let Some(ty) = associated_type(block, name) =>
            {
                ty.to_tokens(&mut spelled);
                rest = after;
            }
            (TokenTree::Group(group), _) => {
                let mut copy = Group::new(group.delimiter(), spell_out_types(group.stream(), block));
                copy.set_span(group.span());
                copy.to_tokens(&mut spelled);
            }
            _ => first.to_tokens(&mut spelled),
        }
    }
    spelled
}

/// It is spelled as `Name::<T>`, which may also stand in an expression.
fn associated_type(block: &ItemImpl, name: &Ident) -> Option<Type> {
    let mut ty = block.items.iter().find_map(|item| match item {
        ImplItem::Type(declared) if declared.ident == *name => Some(declared.ty.clone()),
        _ => None,
    })?;
    if let Type::Path(named) = &mut ty
        && let Some(PathArguments::AngleBracketed(list)) =
            named.path.segments.last_mut().map(|last| &mut last.arguments)
    {
        list.colon2_token.get_or_insert_default();
    }
    Some(ty)
}
