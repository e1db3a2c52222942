//! The value of an expression, taken apart into scalars.

use std::rc::Rc;

use super::code::Code;
use super::place::Place;
use super::scalar_value::ScalarValue;
use super::texture::BoundTexture;
use super::types::{Kind, Ty};
use crate::diagnostic::Result;

#[derive(Clone)]
pub enum Item<'k> {
    ScalarValue(ScalarValue<'k>),
    /// A vector's lanes, a matrix's columns, an array's items or a struct's members.
    Parts(Rc<[Item<'k>]>),
    /// An array or struct that is all zeros, however large.
    Zero(Ty),
    /// An array or struct in private memory that nothing stores to again.
    Snapshot(Place<'k>),
    Pointer(Place<'k>),
    Texture(Rc<BoundTexture<'k>>),
}

impl<'k> From<ScalarValue<'k>> for Item<'k> {
    fn from(lane: ScalarValue<'k>) -> Self {
        Item::ScalarValue(lane)
    }
}

impl<'k, Part: Into<Item<'k>>> FromIterator<Part> for Item<'k> {
    fn from_iter<Parts: IntoIterator<Item = Part>>(parts: Parts) -> Self {
        Item::Parts(parts.into_iter().map(Into::into).collect())
    }
}

// The WGSL checker or rustc has checked the types, so each accessor is asked only for what is there.
impl<'k> Item<'k> {
    pub fn zero(code: &'k Code, ty: &Ty) -> Self {
        match &ty.kind {
            Kind::Scalar(scalar) | Kind::Atomic(scalar) => ScalarValue::known(code, *scalar, 0).into(),
            Kind::List(list) if !list.is_array => (0..ty.parts()).map(|_| Item::zero(code, &list.item)).collect(),
            _ => Item::Zero(ty.clone()),
        }
    }

    /// What a call without a result gives.
    pub fn nothing() -> Self {
        Item::Parts([].into())
    }

    /// A scalar from one lane, or a vector from several.
    pub fn from_lanes(lanes: Vec<ScalarValue<'k>>) -> Self {
        if let [lane] = lanes[..] { lane.into() } else { lanes.into_iter().collect() }
    }

    pub fn lane(&self) -> ScalarValue<'k> {
        let Item::ScalarValue(lane) = self else { unreachable!("not a scalar") };
        *lane
    }

    pub fn parts(&self) -> &[Self] {
        let Item::Parts(parts) = self else { unreachable!("not a vector or matrix") };
        parts
    }

    /// A member of a struct or an item of a list.
    pub fn part(&self, code: &'k Code, index: u32) -> Result<Self> {
        Ok(match self {
            Item::Pointer(place) => Item::Pointer(place.part(index)),
            Item::Snapshot(place) => place.part(index).snapshot()?,
            Item::Zero(ty) => Item::zero(code, ty.part(index)),
            whole => whole.parts()[index as usize].clone(),
        })
    }

    pub fn pointer(&self) -> &Place<'k> {
        let Item::Pointer(place) = self else { unreachable!("not a pointer") };
        place
    }

    pub fn texture(&self) -> &BoundTexture<'k> {
        let Item::Texture(texture) = self else { unreachable!("not a texture") };
        texture
    }

    /// The scalars of a scalar, vector or matrix.
    pub fn lanes(&self) -> Vec<ScalarValue<'k>> {
        match self {
            Item::ScalarValue(lane) => vec![*lane],
            _ => self.parts().iter().flat_map(Item::lanes).collect(),
        }
    }

    /// Applies `f` to each scalar that is held as a lane.
    pub fn map(&self, f: &impl Fn(ScalarValue<'k>) -> ScalarValue<'k>) -> Self {
        match self {
            Item::ScalarValue(lane) => f(*lane).into(),
            Item::Parts(parts) => parts.iter().map(|part| part.map(f)).collect(),
            other => other.clone(),
        }
    }

    /// Applies `f` lane by lane to vectors or matrices of one shape. A scalar among them goes with every lane.
    pub fn zip(items: &[Self], f: &impl Fn(&[ScalarValue<'k>]) -> ScalarValue<'k>) -> Self {
        let Some(shaped) = items.iter().find(|item| !matches!(item, Item::ScalarValue(_))) else {
            return f(&items.iter().map(Item::lane).collect::<Vec<_>>()).into();
        };
        let part = |item: &Self, n: usize| if let Item::Parts(parts) = item { parts[n].clone() } else { item.clone() };
        let parts = |n| items.iter().map(|item| part(item, n)).collect::<Vec<_>>();
        (0..shaped.parts().len()).map(|n| Item::zip(&parts(n), f)).collect()
    }
}
