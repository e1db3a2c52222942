//! Vector geometry and matrices. Sums run from the first lane to the last.

use crate::front::common::geometry::{cross, distance, dot, length, normalize};
use crate::front::common::item::Item;
use crate::front::common::scalar_value::ScalarValue;
use crate::ir::Unary;

type Vector<'k> = Vec<ScalarValue<'k>>;

#[derive(Clone, Copy, PartialEq)]
pub enum Linear {
    Dot,
    Length,
    Distance,
    Normalize,
    Cross,
    FaceForward,
    Reflect,
    Refract,
    Determinant,
    Transpose,
}

impl Linear {
    pub(super) fn apply<'k>(self, arguments: &[Item<'k>]) -> Item<'k> {
        let v: Vec<Vector<'k>> = arguments.iter().map(Item::lanes).collect();
        let each = |f: &dyn Fn(usize) -> ScalarValue<'k>| (0..v[0].len()).map(f).collect::<Vector<'k>>();
        let matrix = || columns(&arguments[0]).unwrap_or_default();
        Item::from_lanes(match self {
            Linear::Dot => vec![dot(&v[0], &v[1])],
            Linear::Length => vec![length(&v[0])],
            Linear::Distance => vec![distance(&v[0], &v[1])],
            Linear::Normalize => normalize(&v[0]),
            Linear::Cross => cross(&v[0], &v[1]),
            Linear::FaceForward => {
                let faces = dot(&v[1], &v[2]).lt(0.0);
                each(&|i| faces.select(v[0][i], -v[0][i]))
            }
            Linear::Reflect => {
                let twice = dot(&v[1], &v[0]) * 2.0;
                each(&|i| v[0][i] - twice * v[1][i])
            }
            Linear::Refract => refract(&v[0], &v[1], v[2][0]),
            Linear::Determinant => vec![determinant(&matrix())],
            Linear::Transpose => return rows(&matrix()).into_iter().map(Item::from_lanes).collect(),
        })
    }
}

/// `left * right`, unless that is a product lane by lane.
pub(super) fn matrix_product<'k>(left: &Item<'k>, right: &Item<'k>) -> Option<Item<'k>> {
    let dots =
        |vectors: &[Vector<'k>], other: &[ScalarValue<'k>]| vectors.iter().map(|vector| dot(vector, other)).collect();
    match (columns(left), columns(right)) {
        _ if matches!(left, Item::ScalarValue(_)) || matches!(right, Item::ScalarValue(_)) => None,
        (None, None) => None,
        (None, Some(matrix)) => Some(dots(&matrix, &left.lanes())),
        (Some(matrix), None) => Some(dots(&rows(&matrix), &right.lanes())),
        (Some(left), Some(right)) => Some(right.iter().map(|column| dots(&rows(&left), column)).collect()),
    }
}

/// Gives `None` for a scalar or a vector.
fn columns<'k>(item: &Item<'k>) -> Option<Vec<Vector<'k>>> {
    match item {
        Item::Parts(parts) if matches!(parts[0], Item::Parts(_)) => Some(parts.iter().map(Item::lanes).collect()),
        _ => None,
    }
}

fn rows<'k>(columns: &[Vector<'k>]) -> Vec<Vector<'k>> {
    (0..columns[0].len()).map(|row| columns.iter().map(|column| column[row]).collect()).collect()
}

fn refract<'k>(incident: &[ScalarValue<'k>], normal: &[ScalarValue<'k>], ratio: ScalarValue<'k>) -> Vector<'k> {
    let (cosine, one) = (dot(normal, incident), ratio.like(1.0));
    let k = one - ratio * ratio * (one - cosine * cosine);
    let (is_reflected, along_normal) = (k.lt(0.0), ratio * cosine + k.unary(Unary::Sqrt));
    incident.iter().zip(normal).map(|(&i, &n)| is_reflected.select(k.like(0.0), ratio * i - along_normal * n)).collect()
}

/// By expansion along the first column.
fn determinant<'k>(columns: &[Vector<'k>]) -> ScalarValue<'k> {
    let (first, others) = (&columns[0], &columns[1..]);
    if others.is_empty() {
        return first[0];
    }
    let term = |row: usize| {
        let minor: Vec<_> = others.iter().map(|column| [&column[..row], &column[row + 1..]].concat()).collect();
        first[row] * determinant(&minor)
    };
    (1..first.len()).fold(term(0), |sum, row| if row % 2 == 0 { sum + term(row) } else { sum - term(row) })
}
