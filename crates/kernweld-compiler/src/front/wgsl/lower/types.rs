//! WGSL's types as the shapes that front ends share, with overrides resolved.

use std::sync::Arc;

use super::Importer;
use crate::diagnostic::Result;
use crate::front::common::scalar::Scalar;
use crate::front::common::types::{Kind, Shape, Ty, require_size};
use crate::front::wgsl::types::{Length, Member, Type};

impl Importer<'_> {
    pub fn ty(&mut self, ty: &Type) -> Result<Ty> {
        let address = match ty {
            Type::Array(array) => Arc::as_ptr(array).cast(),
            Type::Struct(structure) => Arc::as_ptr(structure).cast(),
            _ => return self.shape(ty),
        };
        if !self.types.contains_key(&address) {
            let shape = self.shape(ty)?;
            self.types.insert(address, shape);
        }
        Ok(self.types[&address].clone())
    }

    fn shape(&mut self, ty: &Type) -> Result<Ty> {
        let shape = match ty {
            Type::Scalar(component) => Shape::leaf(Kind::Scalar, component.held()),
            Type::Atomic(scalar) => Shape::leaf(Kind::Atomic, *scalar),
            Type::Vector(lanes, component) => Shape::vector(*lanes, component.held()),
            Type::Matrix(columns, ..) => {
                let column = ty.part(0);
                Shape::list(self.ty(&column)?, Some(*columns), column.stride() as u32, false)
            }
            Type::Array(array) => {
                Shape::list(self.ty(&array.item)?, self.count(&array.length)?, array.item.stride() as u32, true)
            }
            Type::Buffer(bytes) => Shape::list(Shape::leaf(Kind::Scalar, Scalar::U8), self.count(bytes)?, 1, true),
            Type::Struct(structure) => {
                let member =
                    |Member { name, offset, ty, .. }: &Member| Ok((name.clone(), *offset as u32, self.ty(ty)?));
                Shape::structure(structure.members.iter().map(member).collect::<Result<_>>()?, ty.traits().size as u32)
            }
            Type::Void | Type::Texture(_) | Type::Sampler { .. } | Type::Pointer(_) | Type::Reference(_) => {
                unreachable!("memory cannot hold `{ty}`")
            }
        };
        require_size(self.code, shape.size.bytes.into()).map(|()| shape)
    }

    fn count(&mut self, length: &Length) -> Result<Option<u32>> {
        match length {
            Length::Override(count) => self.positive(count, "the length of this array").map(Some),
            length => Ok(length.fixed()),
        }
    }
}
