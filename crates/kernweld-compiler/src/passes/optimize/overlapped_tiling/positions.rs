//! Writes where on the grid a thread's block is, and the tests on that.

use std::ops::Range;

use super::tile::{BlockOffset, Tile};
use crate::analysis::{Bounds, Interval, Layout, Region};
use crate::ir::{Binary, Builtin, Compare, Cursor, Emit, Unary, Value};
use crate::passes::optimize::stencils::{Chain, Piece};

pub(super) struct Positions<'a> {
    chain: &'a Chain,
    tile: Tile,
    group: [Value; 2],
    local: [Value; 2],
    /// The positions that the tile may hold.
    pub reachable: Bounds,
    /// Whether the tile may reach past an edge.
    wraps: bool,
}

impl<'a> Positions<'a> {
    pub fn new(cursor: &mut Cursor<'_>, chain: &'a Chain, tile: Tile) -> Positions<'a> {
        let [group, local] = [Builtin::GroupId, Builtin::LocalId].map(|id| [0, 1].map(|axis| cursor.builtin(id(axis))));
        Positions { chain, tile, group, local, reachable: Bounds::of_size(chain.size), wraps: true }
    }

    /// From here on it writes for tiles that lie in the interior. Gives the condition that this one does.
    pub fn enter_interior(&mut self, cursor: &mut Cursor<'_>, interior: Bounds) -> Value {
        (self.reachable, self.wraps) = (interior, false);
        let inside =
            cursor.all_within([0, 1].map(|axis| (self.group[axis], self.tile.interior_groups(self.chain, axis))));
        let left_out = self.chain.pieces().filter(|(_, piece)| piece.region.meets(interior) && !self.may_run(piece));
        left_out.fold(inside, |inside, (_, piece)| {
            let touches = self.touches(cursor, &piece.region, None);
            let is_clear = cursor.unary(Unary::Not, touches);
            cursor.binary(Binary::And, inside, is_clear)
        })
    }

    /// Whether the tiles that it writes for may have to run a piece.
    pub fn may_run(&self, piece: &Piece) -> bool {
        piece.region.meets(self.reachable) && (self.wraps || !Tile::is_rare(piece, self.chain))
    }

    /// Whether the tile holds any of a region, in the plane `z` if that is given.
    pub fn touches(&self, cursor: &mut Cursor<'_>, region: &Region, z: Option<Value>) -> Value {
        region.boxes().iter().fold(cursor.bool(false), |any, bounds| {
            let touches = (0..2).fold(cursor.all_within(z.map(|z| (z, as_range(bounds.0[2])))), |all, axis| {
                let [size, middle, halo, extent] =
                    [self.tile.size()[axis], self.tile.middle()[axis], self.tile.halo[axis], self.chain.size[axis]]
                        .map(i128::from);
                // Tile `g` holds `g * middle - halo` and the `size - 1` positions after it, which wrap around.
                let along = [-extent, 0, extent].into_iter().fold(cursor.bool(false), |any, shift| {
                    let Interval { lo, hi } = bounds.0[axis] + Interval::point(shift + halo);
                    let groups = Interval::new((lo - size).div_euclid(middle) + 1, hi.div_euclid(middle));
                    let holds = cursor.all_within([(self.group[axis], as_range(groups))]);
                    cursor.binary(Binary::Or, any, holds)
                });
                if bounds.0[axis].count() > extent / 2 { all } else { cursor.binary(Binary::And, all, along) }
            });
            cursor.binary(Binary::Or, any, touches)
        })
    }

    /// Where on the grid a place is.
    pub fn of(&self, cursor: &mut Cursor<'_>, place: BlockOffset, z: Value) -> [Value; 3] {
        let [x, y] = [0, 1].map(|axis| {
            let (unit, extent) = (self.unit(axis) as i32, self.chain.size[axis] as i32);
            let (ahead, corner) = (place[axis] - self.tile.halo[axis] as i32, self.corner(cursor, axis, unit as u32));
            let mut whole = ahead.div_euclid(unit);
            whole = if self.wraps { whole.rem_euclid(extent / unit) } else { whole };
            let mut units = cursor.binary_u32(Binary::Add, corner, whole as u32);
            units = if self.wraps { cursor.binary_u32(Binary::Rem, units, (extent / unit) as u32) } else { units };
            let first = cursor.binary_u32(Binary::Mul, units, unit as u32);
            cursor.binary_u32(Binary::Add, first, ahead.rem_euclid(unit) as u32)
        });
        [x, y, z]
    }

    /// Whether a place is in the tile's middle, and in the grid without wrapping.
    pub fn is_own(&self, cursor: &mut Cursor<'_>, place: BlockOffset) -> Value {
        let mut all = cursor.bool(true);
        for axis in 0..2 {
            let (unit, Tile { block, halo, .. }) = (self.unit(axis), self.tile);
            let ahead = (place[axis] - halo[axis] as i32).div_euclid(unit as i32) as u32;
            let in_tile = cursor.binary_u32(Binary::Mul, self.local[axis], block[axis] / unit);
            let starts = [in_tile, self.corner(cursor, axis, unit)];
            for (start, end) in starts.into_iter().zip([self.tile.middle()[axis], self.chain.size[axis]]) {
                // One before the start wraps around to past the end.
                let (at, end) = (cursor.binary_u32(Binary::Add, start, ahead), cursor.u32(end / unit));
                let inside = cursor.compare(Compare::Lt, at, end);
                all = cursor.binary(Binary::And, all, inside);
            }
        }
        all
    }

    pub fn is_in(cursor: &mut Cursor<'_>, position: [Value; 3], boxes: &[Bounds]) -> Value {
        boxes.iter().fold(cursor.bool(false), |any, bounds| {
            let inside = cursor.all_within([0, 1, 2].map(|axis| (position[axis], as_range(bounds.0[axis]))));
            cursor.binary(Binary::Or, any, inside)
        })
    }

    /// The first cell of a field's element at a position within its bounds, and whether it has one there. A coarser
    /// field has none at most positions.
    pub fn element(cursor: &mut Cursor<'_>, layout: &Layout, position: [Value; 3]) -> (Value, Value) {
        let (zero, mut exists) = (cursor.u32(0), cursor.bool(true));
        let coordinates = [0, 1, 2].map(|axis| {
            let from_origin = cursor.binary_u32(Binary::Sub, position[axis], layout.origin[axis]);
            let remainder = cursor.binary_u32(Binary::Rem, from_origin, layout.scale);
            let is_whole = cursor.compare(Compare::Eq, remainder, zero);
            exists = cursor.binary(Binary::And, exists, is_whole);
            cursor.binary_u32(Binary::Div, from_origin, layout.scale)
        });
        let number = cursor.number_in(coordinates, layout.extents);
        (cursor.binary_u32(Binary::Mul, number, layout.interleaved), exists)
    }

    /// The first place of the thread's block along an axis, plus the halo, in blocks of this many.
    fn corner(&self, cursor: &mut Cursor<'_>, axis: usize, unit: u32) -> Value {
        let [middle, block] = [self.tile.middle()[axis], self.tile.block[axis]].map(|extent| cursor.u32(extent / unit));
        let within = cursor.binary(Binary::Mul, self.local[axis], block);
        cursor.multiply_add(self.group[axis], middle, within)
    }

    /// How many positions along an axis never lie on both sides of an edge or of the halo.
    fn unit(&self, axis: usize) -> u32 {
        if axis == 0 && self.chain.size[0].is_multiple_of(self.tile.block[0]) { self.tile.block[0] } else { 1 }
    }
}

fn as_range(interval: Interval) -> Range<u32> {
    interval.lo.max(0) as u32..(interval.hi + 1).max(0) as u32
}
