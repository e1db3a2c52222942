//! The members of the structs that a buffer holds.

use kernweld_compiler::graph::{Element, Layout, Member};

/// A member of a struct: a number or a struct, or an array of either. Vectors and matrices are arrays.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Field {
    /// As the struct declares it.
    pub name: String,
    /// In bytes, from the start of its struct.
    pub offset: u64,
    /// The length and the stride in bytes of each dimension, the outermost first. A matrix's outermost is its columns.
    pub dimensions: Vec<(u64, u64)>,
    /// The type of its numbers, unless it is made of structs.
    pub element: Option<Element>,
    /// The members of those structs.
    pub fields: Vec<Field>,
}

impl Field {
    pub(crate) fn of(member: &Member) -> Field {
        let (mut layout, mut dimensions) = (&member.layout, Vec::new());
        let (element, fields) = loop {
            match layout {
                Layout::Array { item, stride, count } => {
                    dimensions.push((count.unwrap_or(0).into(), (*stride).into()));
                    layout = item;
                }
                &Layout::Vector(element, lanes) => {
                    dimensions.push((lanes.into(), element.size()));
                    break (Some(element), Vec::new());
                }
                &Layout::Scalar(element) => break (Some(element), Vec::new()),
                Layout::Struct { members, .. } => break (None, members.iter().map(Field::of).collect()),
            }
        };
        Field { name: member.name.clone(), offset: member.offset.into(), dimensions, element, fields }
    }
}
