//! Built-in values, from a gang's position in its workgroup and the workgroup's in the grid.

use super::shape::Shape;
use super::writer::Writer;
use crate::interpret::SUBGROUP_SIZE;
use crate::ir::{Builtin, Value};

/// The part of a built-in that depends on the thread's local index: `index / unit % radix`.
#[derive(Clone, Copy)]
pub(super) struct Digit {
    unit: u32,
    radix: u32,
}

impl Digit {
    pub fn of(builtin: Builtin, size: [u32; 3]) -> Option<Digit> {
        let (unit, radix) = match builtin {
            Builtin::LocalId(axis) | Builtin::GlobalId(axis) => {
                (size[..usize::from(axis)].iter().product(), size[usize::from(axis)])
            }
            Builtin::SubgroupLane => (1, SUBGROUP_SIZE),
            Builtin::SubgroupId => (SUBGROUP_SIZE, subgroups(size)),
            _ => return None,
        };
        (radix > 1).then_some(Digit { unit, radix })
    }

    fn text(self, index: &str, size: [u32; 3]) -> String {
        let units = if self.unit > 1 { format!("{index} / {}", self.unit) } else { index.into() };
        if self.unit * self.radix < threads(size) { format!("{units} % {}", self.radix) } else { units }
    }

    pub fn shape(self, size: [u32; 3], gang_threads: u32) -> Shape {
        if self.unit.is_multiple_of(gang_threads) {
            Shape::Uniform
        } else if self.unit == 1 && (self.radix.is_multiple_of(gang_threads) || self.radix >= threads(size)) {
            Shape::Linear(1)
        } else {
            Shape::Varying
        }
    }
}

pub(super) fn threads(size: [u32; 3]) -> u32 {
    size.iter().product()
}

pub(super) fn subgroups(size: [u32; 3]) -> u32 {
    threads(size).div_ceil(SUBGROUP_SIZE)
}

impl Writer<'_> {
    pub(super) fn builtin(&self, value: Value, builtin: Builtin) -> String {
        let position = |axis: u8| ["x", "row.y", "row.z"][usize::from(axis)];
        let size = self.facts.kernel.workgroup.unwrap_or([1; 3]);
        let thread = if self.is_vector(value) {
            format!("ramp({}, 1)", self.in_first_lane("thread", 1))
        } else {
            "thread".into()
        };
        let digit = Digit::of(builtin, size).map_or("0".into(), |digit| digit.text(&thread, size));
        match builtin {
            Builtin::GlobalId(axis) if self.facts.kernel.workgroup.is_none() => position(axis).into(),
            Builtin::GlobalId(axis) => format!("{} * {} + {digit}", position(axis), size[usize::from(axis)]),
            Builtin::GroupId(axis) => position(axis).into(),
            Builtin::GroupCount(axis) => format!("launch->grid[{axis}]"),
            Builtin::SubgroupSize => SUBGROUP_SIZE.to_string(),
            Builtin::SubgroupCount => subgroups(size).to_string(),
            Builtin::LocalId(_) | Builtin::SubgroupLane | Builtin::SubgroupId => digit,
        }
    }
}
