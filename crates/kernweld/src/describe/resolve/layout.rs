//! Checks that WGSL and the host see a buffer as it was laid out.

use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::front::rust;
use kernweld_compiler::graph::{Binding, Buffer, BufferId, Element, Layout, Member, Slice, View};

use crate::Graph;
use crate::describe::lang::HostType;
use crate::describe::ranges::Uneven;

impl Graph {
    /// Why so many bytes of a buffer are not items of the host's type, in words that follow the buffer's name.
    pub(crate) fn host_misfit(&self, buffer: BufferId, bytes: u64, ty: HostType) -> Option<String> {
        let element = self.inner.buffers[buffer].element;
        if ![ty.element, Element::U8].contains(&element) {
            return Some(format!("holds {element}, not {}", ty.element));
        }
        // Plain numbers regroup any struct, and so does another struct where all the numbers have one type.
        if let Some(item) = self.inner.struct_of(buffer).filter(|_| element == Element::U8)
            && let Some(Ok(seen @ Layout::Struct { .. })) = (ty.declared)().as_ref().map(rust::layout)
        {
            if ty.size != item.min_size() {
                return Some(format!("holds structs of {} bytes, and this type has {}", item.min_size(), ty.size));
            }
            if let Some((offset, element)) = first_missing(item, &seen).filter(|scalar| scalar.1 != Element::U8) {
                return Some(format!("holds structs with a {element} at byte {offset}, and this type has not"));
            }
        }
        Uneven::find(bytes, ty.size).map(|uneven| uneven.to_string())
    }

    pub(super) fn check_layout(&mut self, binding: &Binding, view: &View, span: Span) -> Result<()> {
        let buffer = &self.inner.buffers[view.bounds.buffer];
        let warning = match self.inner.items.get(&view.bounds.buffer) {
            _ if view.element != buffer.element => None,
            Some(item) => return check(binding, &buffer.name, item, span),
            None => misfit(binding, buffer, view.footprint(), span)?,
        };
        warning.into_iter().for_each(|warning| self.warn_once(warning));
        Ok(())
    }
}

/// Older WGSL has each buffer's array as the one member of a struct.
fn unwrapped(layout: &Layout) -> &Layout {
    match layout {
        Layout::Struct { members, .. }
            if let [Member { layout: array @ Layout::Array { count: None, .. }, .. }] = &members[..] =>
        {
            array
        }
        other => other,
    }
}

/// A row of scalars should hold whole items, or a few rows one item. Any other gets a warning, but a row that is an
/// item without its padding is an error: every item after the first would be misread.
fn misfit(binding: &Binding, buffer: &Buffer, slice: Slice, span: Span) -> Result<Option<Diagnostic>> {
    let Buffer { name, element, shape, .. } = buffer;
    let (Layout::Array { item, stride, .. }, Some(columns)) = (unwrapped(&binding.layout), shape.last()) else {
        return Ok(None);
    };
    let (stride, row) = (u64::from(*stride), columns.saturating_mul(element.size()));
    let mut blocks = shape.iter().rev().scan(element.size(), |bytes, &extent| {
        *bytes = bytes.saturating_mul(extent);
        Some(*bytes)
    });
    let is_range_of_row = shape.len() == 1 && slice.len != buffer.bytes();
    let fits = row.is_multiple_of(stride) || blocks.any(|bytes| bytes == stride) || is_range_of_row;
    if fits || *element == Element::U8 || matches!(**item, Layout::Scalar(_)) {
        return Ok(None);
    }
    let message = format!("a row of `{name}` has {row} bytes, but an item of `{}` has {stride}", binding.name);
    let misfit = Diagnostic::input(span, message)
        .label(binding.span, "declared here")
        .note(PADDING)
        .note("a buffer of structs can take its layout from the kernel: `type = \"FILE:STRUCT\"`");
    let is_unpadded =
        shape.len() > 1 && row < stride && item.scalars().iter().map(|scalar| scalar.1.size()).sum::<u64>() == row;
    if is_unpadded { Err(misfit) } else { Ok(Some(misfit)) }
}

const PADDING: &str = "WGSL aligns a `vec2` to twice its scalar, and a `vec3` or `vec4` to four times";

/// The first scalar of `wanted` that a run of `item`s does not have, as its own type or as raw bytes.
fn first_missing(wanted: &Layout, item: &Layout) -> Option<(u32, Element)> {
    let (size, scalars) = (item.min_size(), item.scalars());
    let is_there = |&(offset, element): &(u32, Element)| {
        let found = scalars.binary_search_by_key(&(u64::from(offset) % size.max(1)), |scalar| scalar.0.into());
        found.is_ok_and(|position| [element, Element::U8].contains(&scalars[position].1))
    };
    wanted.scalars().into_iter().find(|scalar| !is_there(scalar))
}

/// `item` is the layout of the type that `buffer` was declared with.
fn check(binding: &Binding, buffer: &str, item: &Layout, span: Span) -> Result<()> {
    let (seen, stride) = match unwrapped(&binding.layout) {
        Layout::Array { item, stride, .. } => (&**item, Some(u64::from(*stride))),
        whole => (whole, None),
    };
    // Any other view regroups plain scalars, and leaves no gaps.
    if !matches!(seen, Layout::Struct { .. } | Layout::Vector(_, 3)) {
        return Ok(());
    }
    let size = item.min_size();
    let difference = match (stride, first_missing(seen, item)) {
        (Some(stride), _) if stride != size => {
            format!("an item takes {stride} bytes in WGSL, and {size} in the buffer")
        }
        (_, Some((offset, element))) => {
            format!("WGSL has a {element} at byte {offset} of an item, and the buffer has not")
        }
        _ => return Ok(()),
    };
    Err(Diagnostic::input(span, format!("`{}` and the buffer `{buffer}` differ in layout: {difference}", binding.name))
        .label(binding.span, "declared here")
        .note(format!("{PADDING}: in Rust, add fields for the padding")))
}
