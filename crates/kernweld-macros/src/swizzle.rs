//! Swizzles: the methods of a vector, such as `zyx`, whose names list the lanes of their results.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

const LANES: &str = "xyzw";

/// If it is the name of a swizzle, its lanes as decimal digits that count from 1: `zyx` is 321.
pub fn digits(name: &str) -> Option<u32> {
    let digits = name.chars().take(4).try_fold(0, |digits, lane| Some(10 * digits + LANES.find(lane)? as u32 + 1));
    digits.filter(|_| (2..=4).contains(&name.len()))
}

pub fn methods(count: usize) -> TokenStream {
    let (mut names, mut methods) = (vec![String::new()], TokenStream::new());
    for _ in 0..4 {
        names = names.iter().flat_map(|name| LANES[..count].chars().map(move |lane| format!("{name}{lane}"))).collect();
        methods.extend(names.iter().filter(|name| name.len() > 1).map(|name| {
            let (result, lanes) =
                (format_ident!("Vec{}", name.len()), name.chars().map(|lane| format_ident!("{lane}")));
            let name = format_ident!("{name}");
            quote! {
                #[doc(hidden)]
                pub const fn #name(self) -> #result<T> {
                    #result::new(#(self.#lanes),*)
                }
            }
        }));
    }
    methods
}
