//! How a buffer's cells lie on a grid.

use super::Bounds;
use crate::analysis::Interval;
use crate::ir::Type;

/// A buffer as the array `[planes][z][y][x][interleaved]`. The element `(x, y, z)` lies at the position
/// `origin + scale * (x, y, z)` of the grid. Each of an element's cells is a *channel*.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// Accesses may have any type of its size.
    pub cell: Type,
    pub interleaved: u32,
    pub extents: [u32; 3],
    pub planes: u32,
    pub origin: [u32; 3],
    pub scale: u32,
}

impl Layout {
    pub fn channels(&self) -> u32 {
        self.interleaved * self.planes
    }

    pub fn channel(&self, plane: u32, within_element: u32) -> u32 {
        plane * self.interleaved + within_element
    }

    /// The extents of the array's five dimensions, the innermost first.
    pub fn dimensions(&self) -> [i64; 5] {
        let [x, y, z] = self.extents;
        [self.interleaved, x, y, z, self.planes].map(i64::from)
    }

    /// The cells from one index of each dimension to the next.
    pub fn pitches(&self) -> [i64; 5] {
        let dimensions = self.dimensions();
        std::array::from_fn(|dimension| dimensions[..dimension].iter().product())
    }

    pub fn cells(&self) -> i64 {
        self.dimensions().iter().product()
    }

    /// The index of a channel in the first element.
    pub fn first_cell(&self, channel: u32) -> i64 {
        i64::from(channel / self.interleaved) * self.pitches()[4] + i64::from(channel % self.interleaved)
    }

    /// The positions of some coordinates along an axis.
    pub fn positions(&self, axis: usize, coordinates: Interval) -> Interval {
        coordinates * Interval::point(self.scale) + Interval::point(self.origin[axis])
    }

    pub fn bounds(&self) -> Bounds {
        Bounds::by_axis(|axis| self.positions(axis, Bounds::of_size(self.extents).0[axis]))
    }
}
