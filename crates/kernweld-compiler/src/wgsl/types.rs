//! WGSL's types, with overrides resolved and every offset worked out.

use std::rc::Rc;

use naga::proc::Alignment;
use naga::{ArraySize, Handle, TypeInner};

use super::code::Code;
use super::import::Importer;
use super::scalar::Scalar;
use crate::diagnostic::Result;
use crate::graph::{self, Layout};

/// WGSL promises 15.
const MAX_TYPE_NESTING: u32 = 255;

pub(super) type Ty = Rc<Shape>;

pub(super) struct Shape {
    pub kind: Kind,
    pub size: Extent,
    nesting: u32,
}

pub(super) enum Kind {
    Scalar(Scalar),
    Atomic(Scalar),
    List(List),
    Struct(Vec<Member>),
}

/// A vector, a matrix as a list of columns, or an array.
pub(super) struct List {
    pub item: Ty,
    /// `None` for an array that takes the rest of its binding.
    pub count: Option<u32>,
    pub stride: Extent,
    pub is_array: bool,
}

pub(super) struct Member {
    name: String,
    pub offset: Extent,
    pub ty: Ty,
}

/// A distance in memory. A binding counts bytes, by WGSL's layout. A variable keeps each type of scalar in a memory of
/// its own with no padding, so it counts those.
#[derive(Clone, Copy, Default)]
pub(super) struct Extent {
    pub bytes: u32,
    scalars: [u32; Scalar::ALL.len()],
}

impl Extent {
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

impl Shape {
    fn leaf(kind: fn(Scalar) -> Kind, scalar: naga::Scalar) -> Ty {
        let scalar = Scalar::of(scalar);
        let size =
            Extent { bytes: scalar.width() as u32 / 8, scalars: Scalar::ALL.map(|each| (each == scalar).into()) };
        Rc::new(Shape { kind: kind(scalar), size, nesting: 0 })
    }

    fn list(item: Ty, count: Option<u32>, stride: u32, is_array: bool) -> Ty {
        let stride = Extent { bytes: stride, ..item.size };
        let (size, nesting) = (stride.times(count.unwrap_or(0)), item.nesting + 1);
        Rc::new(Shape { kind: Kind::List(List { item, count, stride, is_array }), size, nesting })
    }

    fn vector(size: naga::VectorSize, scalar: naga::Scalar) -> Ty {
        let lane = Shape::leaf(Kind::Scalar, scalar);
        let stride = lane.size.bytes;
        Shape::list(lane, Some(size.into()), stride, false)
    }

    pub fn is_array(&self) -> bool {
        matches!(self.kind, Kind::List(List { is_array: true, .. }))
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

impl Importer<'_> {
    pub fn ty(&mut self, handle: Handle<naga::Type>) -> Result<Ty> {
        if let Some(ty) = self.types.get(&handle) {
            return Ok(ty.clone());
        }
        let ty = self.deeper(|this| this.shape(&this.module.naga.types[handle].inner))?;
        self.types.insert(handle, ty.clone());
        Ok(ty)
    }

    pub fn shape(&mut self, inner: &TypeInner) -> Result<Ty> {
        let ty = match *inner {
            TypeInner::Scalar(scalar) => Shape::leaf(Kind::Scalar, scalar),
            TypeInner::Atomic(scalar) => Shape::leaf(Kind::Atomic, scalar),
            TypeInner::Vector { size, scalar } => Shape::vector(size, scalar),
            TypeInner::Matrix { columns, rows, scalar } => {
                let stride = Alignment::from(rows) * u32::from(scalar.width);
                Shape::list(Shape::vector(rows, scalar), Some(columns.into()), stride, false)
            }
            TypeInner::Array { base, size, stride } => {
                let count = match size {
                    ArraySize::Constant(count) => Some(count.get()),
                    ArraySize::Pending(length) => {
                        let length = self.override_value(length)?;
                        Some(self.positive(length, "the length of this array")?)
                    }
                    ArraySize::Dynamic => None,
                };
                Shape::list(self.ty(base)?, count, stride, true)
            }
            TypeInner::Struct { ref members, span } => self.structure(members, span)?,
            TypeInner::Image { .. } => return Err(self.refuse("textures")),
            TypeInner::Sampler { .. } => return Err(self.refuse("samplers")),
            TypeInner::BindingArray { .. } => return Err(self.refuse("binding arrays")),
            TypeInner::CooperativeMatrix { .. } => return Err(self.refuse("cooperative matrices")),
            TypeInner::AccelerationStructure { .. } | TypeInner::RayQuery { .. } | TypeInner::HitObject => {
                return Err(self.refuse("ray queries"));
            }
            TypeInner::Pointer { .. } | TypeInner::ValuePointer { .. } => return Err(self.refuse("stored pointers")),
        };
        if ty.nesting > MAX_TYPE_NESTING {
            return Err(self.refuse(&format!("types nested more than {MAX_TYPE_NESTING} deep")));
        }
        if ty.size.bytes > naga::valid::MAX_TYPE_SIZE {
            return Err(self.refuse("types of 2 GiB or more"));
        }
        Ok(ty)
    }

    fn structure(&mut self, declared: &[naga::StructMember], bytes: u32) -> Result<Ty> {
        let (mut members, mut size, mut nesting) = (Vec::new(), Extent { bytes, ..Extent::default() }, 0);
        for member in declared {
            let ty = self.ty(member.ty)?;
            let offset = Extent { bytes: member.offset, ..size };
            size.scalars = Scalar::ALL.map(|scalar| size.count(scalar).saturating_add(ty.size.count(scalar)));
            nesting = nesting.max(ty.nesting + 1);
            members.push(Member { name: member.name.clone().unwrap_or_default(), offset, ty });
        }
        Ok(Rc::new(Shape { kind: Kind::Struct(members), size, nesting }))
    }
}
