//! The traits of operators. An implementation of one gets an implementation of `Overload`, and so a bound by one gets
//! a bound by that.

use quote::format_ident;
use syn::{
    GenericArgument, Generics, PathArguments, PathSegment, Result, Type, TypeParamBound, WherePredicate, parse_quote,
};

use crate::names::id;
use crate::refuse;

const ARITHMETIC: [&str; 12] =
    ["Add", "Sub", "Mul", "Div", "Rem", "Neg", "Not", "BitAnd", "BitOr", "BitXor", "Shl", "Shr"];

/// `add` for `Add`, and `add_assign` for `AddAssign`.
fn method_of(operator: &PathSegment) -> Option<String> {
    let name = operator.ident.to_string();
    let (plain, suffix) = name.strip_suffix("Assign").map_or((&*name, ""), |plain| (plain, "_assign"));
    ARITHMETIC.contains(&plain).then(|| plain.to_lowercase() + suffix)
}

fn given_operand(operator: &PathSegment) -> Option<&Type> {
    let PathArguments::AngleBracketed(list) = &operator.arguments else { return None };
    if let GenericArgument::Type(right) = list.args.first()? { Some(right) } else { None }
}

/// Of a trait that is implemented, if it is an operator's. One that has a single operand counts that twice.
pub(super) fn right_operand(implemented: &PathSegment) -> Result<Option<Type>> {
    if ["Index", "IndexMut", "Deref", "DerefMut", "PartialEq", "PartialOrd"].iter().any(|it| implemented.ident == it) {
        return refuse(
            implemented,
            "a kernel can overload only arithmetic and bit operators: write a method with a name",
        );
    }
    Ok(method_of(implemented).map(|_| given_operand(implemented).cloned().unwrap_or(parse_quote!(Self))))
}

/// The bounds that let a kernel use the operators among `bounds`, which are those of the type `left`.
pub(super) fn overloads<'a>(left: &Type, bounds: impl IntoIterator<Item = &'a TypeParamBound>) -> Vec<TypeParamBound> {
    let overload = |bound: &TypeParamBound| {
        let TypeParamBound::Trait(bound @ syn::TraitBound { lifetimes: None, .. }) = bound else { return None };
        let operator = bound.path.segments.last()?;
        let (id, right) = (id(&format_ident!("{}", method_of(operator)?)), given_operand(operator).unwrap_or(left));
        Some(parse_quote!(::kernweld::__private::Overload<#id, #right>))
    };
    bounds.into_iter().filter_map(overload).collect()
}

/// The generics of a function or an `impl` block, as its description needs them.
pub fn with_overloads(generics: &Generics) -> Generics {
    let inline = generics.type_params().map(|syn::TypeParam { ident, bounds, .. }| (parse_quote!(#ident), bounds));
    let clause = generics.where_clause.iter().flat_map(|clause| &clause.predicates).filter_map(|bound| match bound {
        WherePredicate::Type(bound) if bound.lifetimes.is_none() => Some((bound.bounded_ty.clone(), &bound.bounds)),
        _ => None,
    });
    let mut extended = generics.clone();
    for (left, bounds) in inline.chain(clause) {
        for overload in overloads(&left, bounds) {
            extended.make_where_clause().predicates.push(parse_quote!(#left: #overload));
        }
    }
    extended
}
