//! Checks that WGSL sees a buffer of Rust structs or vectors as Rust laid them out.

use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::graph::{Binding, Element, Layout};

/// `item` is the layout of the Rust type that `buffer` was declared with.
pub(super) fn check(binding: &Binding, buffer: &str, item: &Layout, span: Span) -> Result<()> {
    let (seen, stride) = match &binding.layout {
        Layout::Array { item, stride, .. } => (&**item, Some(u64::from(*stride))),
        whole => (whole, None),
    };
    // Any other view regroups plain scalars, and leaves no gaps.
    if !matches!(seen, Layout::Struct { .. } | Layout::Vector(_, 3)) {
        return Ok(());
    }
    let (size, scalars) = (item.min_size(), item.scalars());
    let is_there = |&(offset, element): &(u32, Element)| {
        let found = scalars.binary_search_by_key(&(u64::from(offset) % size.max(1)), |scalar| scalar.0.into());
        found.is_ok_and(|position| [element, Element::U8].contains(&scalars[position].1))
    };
    let difference = match (stride, seen.scalars().into_iter().find(|scalar| !is_there(scalar))) {
        (Some(stride), _) if stride != size => format!("an item takes {stride} bytes in WGSL, and {size} in Rust"),
        (_, Some((offset, element))) => format!("WGSL has a {element} at byte {offset} of an item, and Rust has not"),
        _ => return Ok(()),
    };
    Err(Diagnostic::input(span, format!("`{}` and the buffer `{buffer}` differ in layout: {difference}", binding.name))
        .label(binding.span, "declared here")
        .note("WGSL aligns a `vec2` to twice its scalar, and a `vec3` or `vec4` to four times: add fields for the padding"))
}
