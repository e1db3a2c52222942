//! The ranges of ids, and of results given those of their operands.

use super::Interval;
use crate::ir::{Binary, Builtin, Type, Unary};

/// The threads that run a kernel.
#[derive(Clone, Copy, Debug)]
pub struct Domain {
    pub workgroup: Option<[u32; 3]>,
    /// Workgroups along each axis, or threads for a free kernel, where the compiler knows it.
    pub grid: [Option<u32>; 3],
}

impl Domain {
    pub fn range(&self, builtin: Builtin) -> Interval {
        let size = |axis: u8| i128::from(self.workgroup.map_or(1, |size| size[usize::from(axis)]));
        let extent = |axis: u8| self.grid[usize::from(axis)].map(i128::from);
        let most = |axis: u8| extent(axis).unwrap_or(u32::MAX.into());
        let below = |end: i128| Interval::new(0, (end - 1).max(0)).wrapped(Type::U32);
        match builtin {
            Builtin::GlobalId(axis) => below(most(axis) * size(axis)),
            Builtin::LocalId(axis) => below(size(axis)),
            Builtin::GroupId(axis) => below(most(axis)),
            Builtin::GroupCount(axis) => Interval::new(extent(axis).unwrap_or(1), most(axis)),
            Builtin::SubgroupLane => below(128),
            Builtin::SubgroupSize => Interval::new(1, 128),
            Builtin::SubgroupId => below(size(0) * size(1) * size(2)),
            Builtin::SubgroupCount => Interval::new(1, size(0) * size(1) * size(2)),
        }
    }
}

pub(super) fn unary_range(op: Unary, ty: Type, a: Interval) -> Interval {
    match op {
        Unary::Not if ty == Type::Bool => Interval::point(1) - a,
        Unary::Neg => (-a).wrapped(ty),
        Unary::Abs => Interval::new(a.lo.max(-a.hi).max(0), a.hi.max(-a.lo)).wrapped(ty),
        Unary::CountOnes | Unary::LeadingZeros => Interval::new(0, 32),
        Unary::ToHalf | Unary::ToBfloat => Interval::of(Type::U16),
        _ => Interval::of(ty),
    }
}

pub(super) fn binary_range(op: Binary, ty: Type, a: Interval, b: Interval) -> Interval {
    let (min, max) = (Interval::new(a.lo.min(b.lo), a.hi.min(b.hi)), Interval::new(a.lo.max(b.lo), a.hi.max(b.hi)));
    match op {
        _ if a.is_empty() || b.is_empty() => Interval::of(ty),
        Binary::And if ty == Type::Bool => min,
        Binary::Or if ty == Type::Bool => max,
        Binary::Add => (a + b).wrapped(ty),
        Binary::Sub => (a - b).wrapped(ty),
        Binary::Mul => (a * b).wrapped(ty),
        Binary::Min => min,
        Binary::Max => max,
        Binary::Div if b.lo > 0 => Interval::new((a.lo / b.lo).min(a.lo / b.hi), (a.hi / b.lo).max(a.hi / b.hi)),
        Binary::Div if b.lo == 0 => a.hull(Interval::point(0)),
        Binary::Rem => {
            let largest = (b.hi.max(-b.lo) - 1).max(0);
            a.hull(Interval::point(0)).intersect(Interval::new(-largest, largest))
        }
        Binary::Shr if let Some(count) = b.as_point() => Interval::new(a.lo >> (count % 32), a.hi >> (count % 32)),
        Binary::Shr => a.hull(Interval::point(0)),
        Binary::And if min.lo >= 0 => Interval::new(0, min.hi),
        Binary::And if max.lo >= 0 => Interval::new(0, if a.lo >= 0 { a.hi } else { b.hi }),
        Binary::Or | Binary::Xor if min.lo >= 0 => Interval::new(0, (max.hi as u64 + 1).next_power_of_two() - 1),
        _ => Interval::of(ty),
    }
}
