//! Shaped arrays, and the coordinates of a thread in a launch over a shape.

use super::value::{self, Value};
use super::{Importer, Method, Scalar};
use crate::diagnostic::{Diagnostic, Result};
use crate::front::common::code::Code;
use crate::front::common::edge::Edge;
use crate::front::common::item::Item;
use crate::front::common::place::Place;
use crate::front::common::scalar_value::ScalarValue;
use crate::front::common::types::{Kind, Shape};
use crate::graph::Texture;
use crate::ir::Builtin;

/// The shapes that a kernel is imported for. They are row-major, and each extent is below 2^31.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shapes {
    /// One for each parameter.
    pub arguments: Vec<Geometry>,
    /// The shape that it is launched over. The last axis is the grid's x, and the first two of four share its z.
    pub domain: Option<Vec<u32>>,
}

/// What a kernel has to know of an argument.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Geometry {
    None,
    Shaped(Vec<u32>),
    Texture(Texture),
}

impl<'k> Importer<'k> {
    /// `thread::index()`
    pub fn thread_index(&self, rank: usize) -> Result<Value<'k>> {
        let refuse = |fault: String, note: &str| {
            Err(Diagnostic::input(self.code.span(), format!("this asks for {rank} coordinates, but {fault}"))
                .note(note))
        };
        let [x, y, z] = [0, 1, 2].map(|axis| self.code.builtin(Builtin::GlobalId(axis)));
        match (rank, self.domain) {
            (_, Some(domain)) if domain.len() != rank => {
                refuse(format!("the launch is over the shape {domain:?}"), "take one coordinate for each axis")
            }
            (1..=3, _) => signed_array(self.code, &[z, y, x][3 - rank..]),
            (4, Some(&[_, inner, _, _])) => {
                let inner = self.code.u32(inner);
                signed_array(self.code, &[z / inner, z.remainder(inner), y, x])
            }
            _ => refuse("a grid has one to three axes".into(), "`launch_over` takes a shape of up to four"),
        }
    }
}

impl Method {
    pub(super) fn edge(self) -> Option<Edge> {
        match self {
            Method::clamped => Some(Edge::Clamp),
            Method::wrapped => Some(Edge::Wrap),
            Method::mirrored => Some(Edge::Mirror),
            Method::reflected => Some(Edge::Reflect),
            _ => None,
        }
    }

    pub(super) fn is_of_shaped(self) -> bool {
        matches!(self, Method::shape | Method::contains) || self.edge().is_some()
    }

    pub(super) fn of_shaped<'k>(self, code: &'k Code, array: &Place<'k>, rest: &[Value<'k>]) -> Result<Value<'k>> {
        let shape = array.shape().unwrap_or_default();
        let [at] = rest else { return signed_array(code, shape) };
        let at = coordinates(code, at.clone())?;
        let Some(edge) = self.edge() else { return Ok(array.contains(&at).into()) };
        let axes = at.into_iter().zip(shape).map(|(at, extent)| edge.apply(at, extent.convert(Scalar::I32)));
        Value::load(&array.item_at(&axes.collect::<Vec<_>>()))
    }
}

/// From an integer, or an array or a tuple of them, each `as i32`.
pub(super) fn coordinates<'k>(code: &'k Code, at: Value<'k>) -> Result<Vec<ScalarValue<'k>>> {
    let at = at.pointee();
    let parts = match at.parts() {
        Some(count @ 1..) => (0..count).map(|axis| at.part(code, axis)).collect::<Result<_>>()?,
        _ => vec![at],
    };
    parts.into_iter().map(|part| Ok(part.read()?.lane(code)?.convert(Scalar::I32))).collect()
}

/// An `[i32; N]`.
pub(super) fn signed_array<'k>(code: &'k Code, lanes: &[ScalarValue<'k>]) -> Result<Value<'k>> {
    let ty = value::array(code, Shape::leaf(Kind::Scalar, Scalar::I32), Some(lanes.len() as u64))?;
    Ok(Value::Data(ty, lanes.iter().map(|lane| lane.convert(Scalar::I32)).collect::<Item<'k>>()))
}
