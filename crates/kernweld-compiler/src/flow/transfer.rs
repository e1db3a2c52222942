//! The tasks that only move data.

use crate::graph::Slice;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Transfer {
    /// Sets each element to `bits`. Each thread takes `stride` bytes, if the slice divides into those.
    Fill {
        to: Slice,
        bits: u64,
        stride: u64,
    },
    /// A copy between slices that do not overlap.
    Copy {
        from: Slice,
        to: Slice,
    },
    Swap(Slice, Slice),
    /// `to = from + 1`, for one `u32`.
    Increment {
        from: Slice,
        to: Slice,
    },
}

impl Transfer {
    pub fn slices_mut(&mut self) -> Vec<&mut Slice> {
        match self {
            Transfer::Fill { to, .. } => vec![to],
            Transfer::Copy { from: a, to: b } | Transfer::Swap(a, b) | Transfer::Increment { from: a, to: b } => {
                vec![a, b]
            }
        }
    }
}
