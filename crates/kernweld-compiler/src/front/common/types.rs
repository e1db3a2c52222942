//! The types of a kernel's values, with every offset worked out.

use std::rc::Rc;

use super::code::Code;
use super::scalar::Scalar;
use crate::diagnostic::{Diagnostic, Result};
use crate::graph::{self, Layout};

/// The most bytes that a type may take.
pub const MAX_SIZE: u64 = i32::MAX as u64;

pub type Ty = Rc<Shape>;

pub struct Shape {
    pub kind: Kind,
    pub size: Extent,
    pub nesting: u32,
}

pub enum Kind {
    Scalar(Scalar),
    Atomic(Scalar),
    List(List),
    Struct(Vec<Member>),
}

/// A vector, a matrix as a list of columns, or an array.
pub struct List {
    pub item: Ty,
    /// `None` for an array that takes the rest of its binding.
    pub count: Option<u32>,
    pub stride: Extent,
    pub is_array: bool,
}

pub struct Member {
    pub name: String,
    pub offset: Extent,
    pub ty: Ty,
}

/// A distance in memory. A binding counts bytes, by its language's layout. A variable keeps each type of scalar in a
/// memory of its own with no padding, so it counts those.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    pub bytes: u32,
    scalars: [u32; Scalar::ALL.len()],
}

impl Extent {
    pub fn of_bytes(bytes: u32) -> Extent {
        Extent { bytes, ..Extent::default() }
    }

    pub fn count(self, scalar: Scalar) -> u32 {
        self.scalars[scalar as usize]
    }

    pub fn total(self) -> u64 {
        self.scalars.into_iter().map(u64::from).sum()
    }

    fn times(self, count: u32) -> Extent {
        Extent { bytes: self.bytes.saturating_mul(count), scalars: self.scalars.map(|n| n.saturating_mul(count)) }
    }
}

pub fn require_size(code: &Code, bytes: u64) -> Result<()> {
    if bytes <= MAX_SIZE {
        return Ok(());
    }
    Err(Diagnostic::unsupported(code.span(), "types of 2 GiB or more are not supported"))
}

impl Shape {
    pub fn leaf(kind: fn(Scalar) -> Kind, scalar: Scalar) -> Ty {
        let size =
            Extent { bytes: scalar.width() as u32 / 8, scalars: Scalar::ALL.map(|each| (each == scalar).into()) };
        Rc::new(Shape { kind: kind(scalar), size, nesting: 0 })
    }

    pub fn list(item: Ty, count: Option<u32>, stride: u32, is_array: bool) -> Ty {
        let stride = Extent { bytes: stride, ..item.size };
        let (size, nesting) = (stride.times(count.unwrap_or(0)), item.nesting + 1);
        Rc::new(Shape { kind: Kind::List(List { item, count, stride, is_array }), size, nesting })
    }

    pub fn vector(lanes: u32, scalar: Scalar) -> Ty {
        let lane = Shape::leaf(Kind::Scalar, scalar);
        let stride = lane.size.bytes;
        Shape::list(lane, Some(lanes), stride, false)
    }

    /// Each member has a name, an offset in bytes and a type.
    pub fn structure(declared: Vec<(String, u32, Ty)>, bytes: u32) -> Ty {
        let (mut members, mut size, mut nesting) = (Vec::new(), Extent::of_bytes(bytes), 0);
        for (name, bytes, ty) in declared {
            let offset = Extent { bytes, ..size };
            size.scalars = Scalar::ALL.map(|scalar| size.count(scalar).saturating_add(ty.size.count(scalar)));
            nesting = nesting.max(ty.nesting + 1);
            members.push(Member { name, offset, ty });
        }
        Rc::new(Shape { kind: Kind::Struct(members), size, nesting })
    }

    pub fn is_array(&self) -> bool {
        matches!(self.kind, Kind::List(List { is_array: true, .. }))
    }

    /// The offset and the stride, in bytes, of the runtime-sized array that it is or ends in.
    pub fn open_end(&self) -> Option<(u32, u32)> {
        match &self.kind {
            Kind::List(List { count: None, stride, .. }) => Some((0, stride.bytes)),
            Kind::Struct(members) => {
                let last = members.last()?;
                last.ty.open_end().map(|(start, stride)| (last.offset.bytes + start, stride))
            }
            _ => None,
        }
    }

    /// How many items or members it has.
    pub fn parts(&self) -> u32 {
        match &self.kind {
            Kind::Scalar(_) | Kind::Atomic(_) => 0,
            Kind::List(list) => list.count.unwrap_or(0),
            Kind::Struct(members) => members.len() as u32,
        }
    }

    pub fn part(&self, index: u32) -> &Ty {
        match &self.kind {
            Kind::Scalar(_) | Kind::Atomic(_) => unreachable!("a scalar has no parts"),
            Kind::List(list) => &list.item,
            Kind::Struct(members) => &members[index as usize].ty,
        }
    }

    pub fn layout(&self, code: &Code) -> Result<Layout> {
        // Structs that each hold the last one twice make a small file and a vast tree.
        code.spend(1)?;
        Ok(match &self.kind {
            Kind::Scalar(scalar) | Kind::Atomic(scalar) => Layout::Scalar(scalar.element()),
            Kind::List(list) => match list.item.layout(code)? {
                Layout::Scalar(element) if !list.is_array => Layout::Vector(element, self.parts()),
                item => Layout::Array { item: Box::new(item), stride: list.stride.bytes, count: list.count },
            },
            Kind::Struct(members) => {
                let member = |Member { name, offset, ty }: &Member| {
                    Ok(graph::Member { name: name.clone(), offset: offset.bytes, layout: ty.layout(code)? })
                };
                Layout::Struct { members: members.iter().map(member).collect::<Result<_>>()?, size: self.size.bytes }
            }
        })
    }
}
