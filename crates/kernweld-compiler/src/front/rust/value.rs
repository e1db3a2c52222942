//! The values of Rust expressions.

use super::refuse;
use super::syntax::{Constant, Type};
use crate::diagnostic::Result;
use crate::front::common::code::Code;
use crate::front::common::item::Item;
use crate::front::common::place::Place;
use crate::front::common::scalar::Scalar;
use crate::front::common::scalar_value::ScalarValue;
use crate::front::common::types::{Kind, Shape, Ty, require_size};
use crate::graph::Number;

#[derive(Clone)]
pub(super) enum Value<'k> {
    /// It also stands for a shared reference to itself, since nothing can change it, and for any reference to a texture.
    Data(Ty, Item<'k>),
    Reference(Place<'k>),
    /// A tuple that has references in it.
    Bundle(Vec<Value<'k>>),
}

/// An expression that has not been read yet, since it may be stored to or borrowed.
#[derive(Clone)]
pub(super) enum Operand<'k> {
    Value(Value<'k>),
    Place(Place<'k>),
}

impl<'k> From<ScalarValue<'k>> for Value<'k> {
    fn from(lane: ScalarValue<'k>) -> Self {
        Value::Data(Shape::leaf(Kind::Scalar, lane.scalar), lane.into())
    }
}

impl<'k> Value<'k> {
    pub fn unit() -> Self {
        Value::tuple(Vec::new())
    }

    pub fn tuple(parts: Vec<Value<'k>>) -> Self {
        let data = |part: &Value<'k>| match part {
            Value::Data(ty, item) if !matches!(item, Item::Texture(_)) => Some((ty.clone(), item.clone())),
            _ => None,
        };
        let Some((types, items)) = parts.iter().map(data).collect::<Option<(Vec<_>, Vec<_>)>>() else {
            return Value::Bundle(parts);
        };
        let members = types.into_iter().enumerate().map(|(position, ty)| (position.to_string(), ty));
        Value::Data(structure(members.collect()), items.into_iter().collect())
    }

    /// A scalar or a vector.
    pub fn numeric(item: Item<'k>) -> Self {
        match &item {
            Item::ScalarValue(lane) => (*lane).into(),
            vector => Value::Data(Shape::vector(vector.parts().len() as u32, vector.lanes()[0].scalar), item),
        }
    }

    pub fn constant(code: &'k Code, constant: &Constant) -> Result<Self> {
        let ty = shape(code, &constant.ty)?;
        let item = assemble(code, &ty, &mut constant.scalars.iter().copied())?;
        Ok(Value::Data(ty, item))
    }

    pub fn load(place: &Place<'k>) -> Result<Self> {
        Ok(Value::Data(place.ty.clone(), place.load()?))
    }

    pub fn store(self, code: &Code, place: &Place<'k>) -> Result<()> {
        place.store(&self.data(code)?.1)
    }

    /// What has to be in memory or in registers.
    pub fn data(self, code: &Code) -> Result<(Ty, Item<'k>)> {
        match self {
            Value::Data(ty, item) => Ok((ty, item)),
            _ => Err(refuse(code, "choose or keep a reference at run time", "choose an index, or the value itself")),
        }
    }

    /// A new variable that holds it.
    pub fn spill(self, code: &'k Code) -> Result<Place<'k>> {
        let (ty, item) = self.data(code)?;
        let place = Place::private(code, ty);
        place.store(&item).map(|()| place)
    }

    /// Itself, or what it refers to.
    pub fn pointee(self) -> Operand<'k> {
        if let Value::Reference(place) = self { Operand::Place(place) } else { Operand::Value(self) }
    }

    /// The scalar or vector that it is or refers to.
    pub fn number(self, code: &Code) -> Result<Item<'k>> {
        let refusal =
            || refuse(code, "do this to a struct, a tuple or an array", "work on its parts, or call a helper");
        self.pointee().read()?.into_number().ok_or_else(refusal)
    }

    /// If it is a scalar or a vector.
    pub fn into_number(self) -> Option<Item<'k>> {
        match self {
            Value::Data(ty, item) if !ty.is_array() && !matches!(ty.kind, Kind::Struct(_)) => Some(item),
            _ => None,
        }
    }

    pub fn lane(self, code: &Code) -> Result<ScalarValue<'k>> {
        match self.number(code)? {
            Item::ScalarValue(lane) => Ok(lane),
            _ => Err(refuse(code, "do this to a vector", "work on its lanes")),
        }
    }
}

impl<'k> Operand<'k> {
    pub fn read(self) -> Result<Value<'k>> {
        match self {
            Operand::Value(value) => Ok(value),
            // A reference to a reference is held as one reference, so a slice that is read was really borrowed.
            Operand::Place(_) if self.parts().is_none() => Ok(self.by_reference()),
            Operand::Place(place) => Value::load(&place),
        }
    }

    /// `&self`
    pub fn by_reference(self) -> Value<'k> {
        match self {
            Operand::Place(place) => Value::Reference(place),
            Operand::Value(value) => value,
        }
    }

    /// `&mut self`
    pub fn by_mutable_reference(self, code: &'k Code) -> Result<Value<'k>> {
        match self {
            Operand::Value(texture @ Value::Data(_, Item::Texture(_))) => Ok(texture),
            Operand::Value(value @ Value::Data(..)) => value.spill(code).map(Value::Reference),
            other => Ok(other.by_reference()),
        }
    }

    pub fn dereferenced(self) -> Self {
        if let Operand::Value(value) = self { value.pointee() } else { self }
    }

    /// Where a list lies. One that is only a value is put in a variable.
    pub fn in_memory(self, code: &'k Code) -> Result<Place<'k>> {
        match self {
            Operand::Place(place) | Operand::Value(Value::Data(_, Item::Snapshot(place))) => Ok(place),
            Operand::Value(value) => value.spill(code),
        }
    }

    fn ty(&self) -> Option<&Ty> {
        match self {
            Operand::Place(Place { ty, .. }) | Operand::Value(Value::Data(ty, _)) => Some(ty),
            Operand::Value(_) => None,
        }
    }

    /// How many members or items it has, unless it is a slice.
    pub fn parts(&self) -> Option<u32> {
        match (self, self.ty()) {
            (Operand::Value(Value::Bundle(parts)), _) => Some(parts.len() as u32),
            (_, Some(ty)) if !matches!(&ty.kind, Kind::List(list) if list.count.is_none()) => Some(ty.parts()),
            _ => None,
        }
    }

    pub fn length(&self, code: &'k Code) -> ScalarValue<'k> {
        if let Operand::Place(place) = self { place.length() } else { code.u32(self.parts().unwrap_or(0)) }
    }

    pub fn part(&self, code: &'k Code, index: u32) -> Result<Self> {
        Ok(match self {
            Operand::Place(place) | Operand::Value(Value::Reference(place)) => Operand::Place(place.part(index)),
            Operand::Value(Value::Bundle(parts)) => Operand::Value(parts[index as usize].clone()),
            Operand::Value(Value::Data(ty, item)) => {
                Operand::Value(Value::Data(ty.part(index).clone(), item.part(code, index)?))
            }
        })
    }

    pub fn field(&self, code: &'k Code, name: &str) -> Result<Self> {
        let position = match self.ty().map(|ty| &ty.kind) {
            Some(Kind::Struct(members)) => members.iter().position(|member| member.name == name),
            Some(Kind::List(list)) if !list.is_array => ["x", "y", "z", "w"].iter().position(|lane| *lane == name),
            Some(_) => None,
            None => name.parse().ok(),
        };
        let unknown = || refuse(code, &format!("reach `{name}` through `Deref`"), "name the member that has it");
        self.part(code, position.ok_or_else(unknown)? as u32)
    }

    pub fn require_list(&self, code: &Code) -> Result<()> {
        match self.ty().map(|ty| &ty.kind) {
            Some(Kind::List(_)) => Ok(()),
            _ => Err(refuse(
                code,
                "take items from anything but an array, a slice or a vector",
                "name the member that has them",
            )),
        }
    }
}

/// Lays a type out as C would. One that has no padding therefore lies as it does on the host.
pub(super) fn shape(code: &Code, ty: &Type) -> Result<Ty> {
    match ty {
        Type::Scalar(scalar) => Ok(Shape::leaf(Kind::Scalar, *scalar)),
        Type::Vector(scalar, lanes) => Ok(Shape::vector(*lanes, *scalar)),
        Type::Array(item, count) => array(code, shape(code, item)?, count.map(|count| count as u64)),
        Type::Struct(members) => {
            let members = members.iter().map(|(name, ty)| Ok(((*name).to_owned(), shape(code, ty)?)));
            let ty = structure(members.collect::<Result<_>>()?);
            require_size(code, ty.size.bytes.into()).map(|()| ty)
        }
    }
}

pub(super) fn array(code: &Code, item: Ty, count: Option<u64>) -> Result<Ty> {
    let stride = item.size.bytes;
    require_size(code, count.unwrap_or(0).saturating_mul(stride.max(1).into()))?;
    Ok(Shape::list(item, count.map(|count| count as u32), stride, true))
}

fn structure(members: Vec<(String, Ty)>) -> Ty {
    let round_up = |bytes: u32, to| bytes.checked_next_multiple_of(to).unwrap_or(u32::MAX);
    let (mut end, widest) = (0_u32, members.iter().map(|(_, ty)| alignment(ty)).max().unwrap_or(1));
    let place = |(name, ty): (String, Ty)| {
        let offset = round_up(end, alignment(&ty));
        end = offset.saturating_add(ty.size.bytes);
        (name, offset, ty)
    };
    let members = members.into_iter().map(place).collect();
    Shape::structure(members, round_up(end, widest))
}

fn alignment(ty: &Ty) -> u32 {
    let present = Scalar::ALL.into_iter().filter(|&scalar| ty.size.count(scalar) > 0);
    present.map(|scalar| scalar.element().size() as u32).max().unwrap_or(1)
}

fn assemble<'k>(code: &'k Code, ty: &Ty, scalars: &mut impl Iterator<Item = Number>) -> Result<Item<'k>> {
    match ty.kind {
        Kind::Scalar(scalar) => literal(code, scalar, scalars.next().unwrap_or(Number::Int(0))).map(Item::from),
        _ => (0..ty.parts()).map(|index| assemble(code, ty.part(index), scalars)).collect(),
    }
}

/// Only a `usize` or an `isize` can be too large for its type. Their `MIN` and `MAX` become those of 32 bits.
pub(super) fn literal(code: &Code, scalar: Scalar, number: Number) -> Result<ScalarValue<'_>> {
    ScalarValue::from_number(code, scalar, number).map(Ok).unwrap_or_else(|| {
        let (lowest, highest) = ScalarValue::known(code, scalar, 0).limits();
        let host_max: i128 = if scalar.is_signed() { i64::MAX.into() } else { u64::MAX.into() };
        match number {
            Number::Int(value) if value == host_max => Ok(highest),
            Number::Int(value) if value == i64::MIN.into() => Ok(lowest),
            _ => Err(refuse(
                code,
                &format!("hold {number} in a `usize` or an `isize`, which have 32 bits here"),
                "use `u64` or `i64`",
            )),
        }
    })
}
