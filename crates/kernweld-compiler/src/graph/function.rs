//! What a front end makes of a user's kernel: its IR, and the shape of its arguments.

use super::Element;
use crate::diagnostic::Span;
use crate::ir::{Kernel, walk_mut};

#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    pub span: Span,
    /// The bindings that the kernel reaches. The nth is its `Memory::Binding(n)`.
    pub bindings: Vec<Binding>,
    /// Its accesses are inside each binding that has at least [`Layout::min_size`] bytes.
    pub kernel: Kernel,
}

impl Function {
    /// Forgets where it was written. Messages about one of the library's kernels then point at the user's node.
    pub fn erase_spans(&mut self) {
        self.span = Span::NONE;
        self.bindings.iter_mut().for_each(|binding| binding.span = Span::NONE);
        walk_mut(&mut self.kernel.body, &mut |stmt| stmt.span = Span::NONE);
    }
}

#[derive(Clone, Debug)]
pub struct Binding {
    pub name: String,
    pub span: Span,
    pub kind: BindingKind,
    pub layout: Layout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BindingKind {
    Storage,
    Uniform,
    /// Its layout is that of the words in which the kernel moves its texels.
    Texture,
    /// A uniform, which a graph gives by WebGPU's names.
    Sampler {
        compares: bool,
    },
}

/// How a binding's type lies in memory. Offsets and strides are in bytes; an atomic is its scalar.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Layout {
    Scalar(Element),
    Vector(Element, u32),
    /// An array, or a matrix as an array of its columns. With no `count`, it takes the rest of the binding.
    Array {
        item: Box<Layout>,
        stride: u32,
        count: Option<u32>,
    },
    Struct {
        members: Vec<Member>,
        size: u32,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub name: String,
    pub offset: u32,
    pub layout: Layout,
}

impl Layout {
    pub fn array(element: Element, count: Option<u32>) -> Layout {
        Layout::Array { item: Box::new(Layout::Scalar(element)), stride: element.size() as u32, count }
    }

    /// The bytes that its fixed-size part takes. A runtime-sized array may be empty.
    pub fn min_size(&self) -> u64 {
        match self {
            Layout::Scalar(element) => element.size(),
            Layout::Vector(element, lanes) => element.size() * u64::from(*lanes),
            Layout::Array { stride, count, .. } => u64::from(*stride) * u64::from(count.unwrap_or(0)),
            Layout::Struct { members, size } => match members.last() {
                Some(Member { offset, layout: Layout::Array { count: None, .. }, .. }) => u64::from(*offset),
                _ => u64::from(*size),
            },
        }
    }

    /// The offset and type of each scalar in its fixed-size part, in order.
    pub fn scalars(&self) -> Vec<(u32, Element)> {
        let shifted =
            |layout: &Layout, by: u32| layout.scalars().into_iter().map(move |(at, element)| (at + by, element));
        match self {
            Layout::Scalar(element) => vec![(0, *element)],
            Layout::Vector(element, lanes) => {
                (0..*lanes).map(|lane| (lane * element.size() as u32, *element)).collect()
            }
            Layout::Array { item, stride, count } => {
                (0..count.unwrap_or(0)).flat_map(|n| shifted(item, n * stride)).collect()
            }
            Layout::Struct { members, .. } => {
                members.iter().flat_map(|member| shifted(&member.layout, member.offset)).collect()
            }
        }
    }

    /// Whether the byte at an offset lies within it, but in none of its scalars.
    pub fn is_padding(&self, offset: u64) -> bool {
        match self {
            Layout::Scalar(_) | Layout::Vector(..) | Layout::Array { stride: 0, .. } => false,
            Layout::Array { item, stride, count } => {
                let (index, within) = (offset / u64::from(*stride), offset % u64::from(*stride));
                count.is_none_or(|count| index < count.into()) && (within >= item.min_size() || item.is_padding(within))
            }
            Layout::Struct { members, size } => {
                members.iter().rfind(|member| u64::from(member.offset) <= offset).is_some_and(|member| {
                    let within = offset - u64::from(member.offset);
                    match member.layout {
                        Layout::Array { count: None, .. } => member.layout.is_padding(within),
                        _ if within >= member.layout.min_size() => offset < u64::from(*size),
                        _ => member.layout.is_padding(within),
                    }
                })
            }
        }
    }

    /// The way to the scalar at an offset, as in `.velocity[1]`.
    pub fn path(&self, offset: u32) -> String {
        match self {
            Layout::Scalar(_) | Layout::Array { stride: 0, .. } => String::new(),
            Layout::Vector(element, _) => format!("[{}]", u64::from(offset) / element.size()),
            Layout::Array { item, stride, .. } => format!("[{}]{}", offset / stride, item.path(offset % stride)),
            Layout::Struct { members, .. } => match members.iter().rfind(|member| member.offset <= offset) {
                Some(member) => format!(".{}{}", member.name, member.layout.path(offset - member.offset)),
                None => String::new(),
            },
        }
    }

    /// The type that it is made of, if a buffer of this other one may not be bound to it. Bytes go with any type.
    pub fn conflicting_element(&self, given: Element) -> Option<Element> {
        self.sole_element().filter(|&wanted| wanted != given && ![wanted, given].contains(&Element::U8))
    }

    /// The type of its scalars, if they all have the same.
    pub fn sole_element(&self) -> Option<Element> {
        match self {
            Layout::Scalar(element) | Layout::Vector(element, _) => Some(*element),
            Layout::Array { item, .. } => item.sole_element(),
            Layout::Struct { members, .. } => {
                members.iter().map(|member| member.layout.sole_element()).reduce(|a, b| a.filter(|_| a == b))?
            }
        }
    }
}
