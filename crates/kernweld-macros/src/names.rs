//! What the macros tell from a name alone, since they see no types.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Ident, Type};

const PRIMITIVES: [&str; 15] =
    ["bool", "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "isize", "usize", "bf16", "f16", "f32", "f64"];
const VECTORS: [&str; 3] = ["Vec2", "Vec3", "Vec4"];
const TRANSFORMS: [&str; 4] = ["Mat2", "Mat3", "Mat4", "Quat"];

fn is_among(name: &Ident, names: &[&str]) -> bool {
    names.iter().any(|known| name == known)
}

pub fn is_primitive(name: &Ident) -> bool {
    is_among(name, &PRIMITIVES)
}

pub fn is_vector(name: &Ident) -> bool {
    is_among(name, &VECTORS)
}

/// Whether it names a matrix or a quaternion.
pub fn is_transform(name: &Ident) -> bool {
    is_among(name, &TRANSFORMS)
}

/// A call of one of these is looked up by its result, since its path may leave the type's generic arguments out.
pub fn is_constructor(name: &Ident) -> bool {
    is_among(name, &["new", "splat", "from", "from_bits", "from_f32", "from_f64"])
}

/// The const argument that stands for the name of a method, an operator or a trait: its 128-bit FNV-1a hash.
pub fn id(name: &Ident) -> TokenStream {
    let mix = |hash: u128, byte: u8| (hash ^ u128::from(byte)).wrapping_mul(0x1000000000000000000013b);
    let hash = name.to_string().bytes().fold(0x6c62272e07bb014262b821756295c58d, mix);
    quote!(#hash)
}

pub fn ungrouped(ty: &Type) -> &Type {
    match ty {
        Type::Group(inner) => ungrouped(&inner.elem),
        Type::Paren(inner) => ungrouped(&inner.elem),
        other => other,
    }
}
