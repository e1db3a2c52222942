//! WGSL's types, with overrides resolved and every offset worked out.

use naga::proc::Alignment;
use naga::{ArraySize, Handle, ScalarKind, TypeInner};

use super::import::Importer;
use crate::diagnostic::Result;
use crate::front::scalar::Scalar;
use crate::front::types::{Kind, Shape, Ty, require_size};

/// WGSL promises 15.
const MAX_TYPE_NESTING: u32 = 255;

impl Scalar {
    pub fn of(scalar: naga::Scalar) -> Scalar {
        use Scalar::*;
        match (scalar.kind, scalar.width) {
            (ScalarKind::Bool, _) => Bool,
            (ScalarKind::Sint, 2) => I16,
            (ScalarKind::Sint, 4) => I32,
            (ScalarKind::Sint | ScalarKind::AbstractInt, _) => I64,
            (ScalarKind::Uint, 2) => U16,
            (ScalarKind::Uint, 4) => U32,
            (ScalarKind::Uint, _) => U64,
            (ScalarKind::Float, 2) => F16,
            (ScalarKind::Float, 4) => F32,
            (ScalarKind::Float | ScalarKind::AbstractFloat, _) => F64,
        }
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
            TypeInner::Scalar(scalar) => Shape::leaf(Kind::Scalar, Scalar::of(scalar)),
            TypeInner::Atomic(scalar) => Shape::leaf(Kind::Atomic, Scalar::of(scalar)),
            TypeInner::Vector { size, scalar } => Shape::vector(size.into(), Scalar::of(scalar)),
            TypeInner::Matrix { columns, rows, scalar } => {
                let stride = Alignment::from(rows) * u32::from(scalar.width);
                Shape::list(Shape::vector(rows.into(), Scalar::of(scalar)), Some(columns.into()), stride, false)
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
        require_size(self.code, ty.size.bytes.into()).map(|()| ty)
    }

    fn structure(&mut self, declared: &[naga::StructMember], bytes: u32) -> Result<Ty> {
        let member = |member: &naga::StructMember| {
            Ok((member.name.clone().unwrap_or_default(), member.offset, self.ty(member.ty)?))
        };
        Ok(Shape::structure(declared.iter().map(member).collect::<Result<_>>()?, bytes))
    }
}
