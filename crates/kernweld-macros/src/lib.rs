//! kernweld's macros. Use them through `kernweld`, which documents them: they expand to calls of just that release.
//!
//! A macro sees no types, so each function becomes two things. One is a syntax tree, for kernweld's compiler. The other
//! is the function itself as a closure that is never called, so that rustc checks it and infers its types. `body`
//! lifts out of that closure all that the tree needs to know.

mod body;
mod derive;
mod expr;
mod helper;
mod kernel;
mod names;
mod swizzle;

use proc_macro::TokenStream;
use syn::parse_macro_input;

#[proc_macro_attribute]
pub fn kernel(options: TokenStream, item: TokenStream) -> TokenStream {
    kernel::expand(options.into(), parse_macro_input!(item)).into()
}

#[proc_macro_attribute]
pub fn helper(options: TokenStream, item: TokenStream) -> TokenStream {
    parse_macro_input!(options as syn::parse::Nothing);
    helper::expand(parse_macro_input!(item)).into()
}

/// `#[helper]` on an `impl` block, with `#[track_caller]` on each method, so that reports name the user's lines.
#[doc(hidden)]
#[proc_macro_attribute]
pub fn library(_: TokenStream, block: TokenStream) -> TokenStream {
    helper::expand_library(parse_macro_input!(block)).into()
}

/// Lets kernels call a function that the compiler knows. Its argument is the `Intrinsic`.
#[doc(hidden)]
#[proc_macro_attribute]
pub fn intrinsic(intrinsic: TokenStream, item: TokenStream) -> TokenStream {
    helper::expand_intrinsic(&intrinsic.into(), &parse_macro_input!(item)).into()
}

/// The const argument that stands for a method's name.
#[doc(hidden)]
#[proc_macro]
pub fn id(name: TokenStream) -> TokenStream {
    names::id(&parse_macro_input!(name)).into()
}

/// Writes the host's swizzle methods, for the `impl` block of a vector with so many lanes.
#[doc(hidden)]
#[proc_macro]
pub fn swizzles(lanes: TokenStream) -> TokenStream {
    let lanes = parse_macro_input!(lanes as syn::LitInt);
    lanes.base10_parse().map_or_else(syn::Error::into_compile_error, swizzle::methods).into()
}

#[proc_macro]
pub fn expr(closure: TokenStream) -> TokenStream {
    expr::expand(parse_macro_input!(closure)).unwrap_or_else(syn::Error::into_compile_error).into()
}

#[proc_macro_derive(Value)]
pub fn derive_value(item: TokenStream) -> TokenStream {
    derive::value(&parse_macro_input!(item)).unwrap_or_else(syn::Error::into_compile_error).into()
}

#[proc_macro_derive(Data)]
pub fn derive_data(item: TokenStream) -> TokenStream {
    derive::data(&parse_macro_input!(item)).unwrap_or_else(syn::Error::into_compile_error).into()
}

fn refuse<T>(culprit: impl quote::ToTokens, message: &str) -> syn::Result<T> {
    Err(syn::Error::new_spanned(culprit, message))
}
