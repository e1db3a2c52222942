//! The inverse of a store: which thread stores to the element at a position.
//!
//! The index has to be affine in the thread ids, with each id in dimensions of its own. An id may run through several
//! dimensions, as that of a flat copy does. For an array of 50 rows of 100 cells:
//!
//! ```text
//! a[(id.y + 1) * 100 + id.x + 1]    id = (x - 1, y - 1)
//! a[id.x * 100 + 99]                id = (y)                 only where x = 99
//! a[id.x]                           id = (y * 100 + x)
//! ```

use super::Size;
use crate::analysis::{Bounds, Interval, Layout, Site, Sites};
use crate::ir::{Binary, Builtin, Compare, Cursor, Emit, Value};

/// One id, as `(weights · position + constant) / divisor`, where that leaves no remainder.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Coordinate {
    weights: [i64; 3],
    constant: i64,
    divisor: i64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Inverse {
    ids: [Coordinate; 3],
    /// Whether the first of them is the thread's number, and the others are 0.
    is_by_number: bool,
    /// No thread stores outside these positions.
    within: Bounds,
    /// Nor to a position that is not this origin plus multiples of this scale.
    lattice: Option<([u32; 3], u32)>,
}

impl Inverse {
    /// Gives an inverse for each channel that the store may go to. `like` is a store to the same array, whose strides are taken for
    /// an id that a condition has fixed, so that the two have the same inverse.
    pub fn of(store: &Site, like: &Site, sites: &Sites, layout: &Layout, size: Size) -> Option<Vec<Inverse>> {
        let ids = [0, 1, 2].map(|axis| sites.id(Builtin::GlobalId(axis)));
        let ranges = [0, 1, 2].map(|axis| sites.id_range(store, Builtin::GlobalId(axis)));
        if ranges.iter().any(|range| range.is_empty()) {
            return Some(Vec::new());
        }
        let is_id = |atom: Option<Value>| atom.is_some() && ids.contains(&atom);
        store.index.terms().iter().all(|&(term, stride)| is_id(term.as_atom()) && stride > 0).then_some(())?;
        let reach = store.evaluate(&store.index);
        (reach.is_within(Interval::new(0, u32::MAX)) && store.access.ty.size() == layout.cell.size()).then_some(())?;
        let stride = |site: &Site, axis: usize| ids[axis].map_or(0, |id| site.index.coefficient(id).max(0));
        let borrowed = [0, 1, 2].map(|axis| match (stride(store, axis), ranges[axis].count()) {
            (0, 1) => stride(like, axis),
            (own, _) => own,
        });
        let solve = |strides| solve(strides, ranges, reach, layout, size);
        let own = [0, 1, 2].map(|axis| stride(store, axis));
        // Fusion may have left a kernel whose rows are not those of this array, but which stores by thread number.
        let by_number = || {
            let [width, height] = [0, 1].map(|axis| sites.domain.range(Builtin::GlobalId(axis)).count() as i64);
            let units = [1, width, width * height];
            let counts = |axis: usize| own[axis] == own[0] * units[axis] || ranges[axis] == Interval::point(0);
            (0..3).all(counts).then_some(())?;
            let numbers =
                (0..3).fold(Interval::point(0), |sum, axis| sum + ranges[axis] * Interval::point(units[axis]));
            let inverses =
                self::solve([own[0], 0, 0], [numbers, Interval::point(0), Interval::point(0)], reach, layout, size)?;
            Some(inverses.into_iter().map(|inverse| Inverse { is_by_number: true, ..inverse }).collect())
        };
        solve(borrowed).or_else(|| solve(own)).or_else(by_number)
    }

    /// Emits `write` for the positions that some thread of a grid stores to. It gets that thread's id.
    pub fn emit(&self, cursor: &mut Cursor<'_>, grid: Size, write: impl FnOnce(&mut Cursor<'_>, [Value; 3])) {
        let position = cursor.ids(Builtin::GlobalId);
        let [width, height, depth] = grid.map(i64::from);
        let counts = if self.is_by_number { [width * height * depth, 1, 1] } else { [width, height, depth] };
        let range = |range: Interval| range.lo.max(0) as u32..(range.hi + 1).clamp(0, u32::MAX.into()) as u32;
        let mut conditions =
            vec![cursor.all_within([0, 1, 2].map(|axis| (position[axis], range(self.within.0[axis]))))];
        let mut multiples = Vec::new();
        let numerators = [0, 1, 2].map(|axis| {
            let Coordinate { weights, constant, divisor } = self.ids[axis];
            let sum = (0..3).fold(cursor.u32(0), |sum, along| {
                let weight = cursor.u32(weights[along] as u32);
                cursor.multiply_add(position[along], weight, sum)
            });
            let sums = Interval::new(-constant, (counts[axis] - 1).saturating_mul(divisor).saturating_sub(constant));
            conditions.push(cursor.all_within([(sum, range(sums))]));
            let numerator = cursor.binary_u32(Binary::Add, sum, constant as u32);
            multiples.push((numerator, divisor as u32));
            numerator
        });
        if let Some((origin, scale)) = self.lattice {
            multiples
                .extend([0, 1, 2].map(|axis| (cursor.binary_u32(Binary::Sub, position[axis], origin[axis]), scale)));
        }
        let zero = cursor.u32(0);
        let inside = conditions.into_iter().fold(cursor.bool(true), |all, next| cursor.binary(Binary::And, all, next));
        cursor.when(inside, |cursor| {
            let divides = multiples.into_iter().fold(cursor.bool(true), |all, (value, divisor)| {
                let remainder = cursor.binary_u32(Binary::Rem, value, divisor);
                let is_whole = cursor.compare(Compare::Eq, remainder, zero);
                cursor.binary(Binary::And, all, is_whole)
            });
            cursor.when(divides, |cursor| {
                let ids = [0, 1, 2]
                    .map(|axis| cursor.binary_u32(Binary::Div, numerators[axis], self.ids[axis].divisor as u32));
                let coordinates = self.is_by_number.then(|| {
                    let row = cursor.binary_u32(Binary::Div, ids[0], grid[0]);
                    [(Binary::Rem, ids[0], grid[0]), (Binary::Rem, row, grid[1]), (Binary::Div, row, grid[1])]
                        .map(|(op, number, extent)| cursor.binary_u32(op, number, extent))
                });
                write(cursor, coordinates.unwrap_or(ids));
            });
        });
    }
}

/// The inverses of a store with these strides, whose threads have ids in `ranges`, and reach the indices in `cells`.
fn solve(
    strides: [i64; 3],
    ranges: [Interval; 3],
    cells: Interval,
    layout: &Layout,
    size: Size,
) -> Option<Vec<Inverse>> {
    let (extents, pitches, first) = (layout.dimensions(), layout.pitches(), cells.lo as i64);
    if first >= layout.cells() {
        return Some(Vec::new());
    }
    // For each id, the dimensions that it runs through, as one: their range, and its first coordinate and step in them.
    let (mut runs, mut is_taken) = ([const { None }; 3], [false; 5]);
    for axis in 0..3 {
        if strides[axis] == 0 {
            (ranges[axis].count() == 1).then_some(())?;
            continue;
        }
        let inner = (0..5).rfind(|&at| extents[at] > 1 && strides[axis] % pitches[at] == 0)?;
        let step = strides[axis] / pitches[inner];
        let start = |outer: usize| first % (pitches[outer] * extents[outer]) / pitches[inner];
        let holds = |&outer: &usize| {
            let last = i128::from(start(outer)) + i128::from(step) * (ranges[axis].count() - 1);
            last < (pitches[outer] * extents[outer] / pitches[inner]).into()
        };
        let outer = (inner..5).find(holds).unwrap_or(4);
        for taken in &mut is_taken[inner..=outer] {
            (!std::mem::replace(taken, true)).then_some(())?;
        }
        runs[axis] = Some((inner..=outer, start(outer), step));
    }

    let digit = |index: i64, at: usize| index / pitches[at] % extents[at];
    let within = Bounds::by_axis(|axis| match runs.iter().flatten().find(|(run, ..)| run.contains(&(axis + 1))) {
        None => layout.positions(axis, Interval::point(digit(first, axis + 1))),
        // Past the field's edge, a position would stand for an element of the next row.
        Some((run, ..)) if *run.end() > axis + 1 => layout.bounds().0[axis],
        Some(_) => Bounds::of_size(size).0[axis],
    });
    let scale = i64::from(layout.scale);
    let inverse = |(plane, cell): (i64, i64)| {
        let ids = [0, 1, 2].map(|axis| {
            let lowest = ranges[axis].lo as i64;
            let Some((run, start, step)) = &runs[axis] else {
                return Coordinate { weights: [0; 3], constant: lowest, divisor: 1 };
            };
            // In those dimensions, the coordinate is `start + step * (id - lowest)`.
            let weight =
                |at: usize| if run.contains(&at) && extents[at] > 1 { pitches[at] / pitches[*run.start()] } else { 0 };
            let weights = [1, 2, 3].map(weight);
            let origin: i64 = (0..3).map(|along| weights[along] * i64::from(layout.origin[along])).sum();
            let constant = scale * (weight(0) * cell + weight(4) * plane - start + step * lowest) - origin;
            Coordinate { weights, constant, divisor: scale * step }
        });
        Inverse { ids, is_by_number: false, within, lattice: (scale > 1).then_some((layout.origin, layout.scale)) }
    };
    let last = cells.hi.min((layout.cells() - 1).into()) as i64;
    let within_element = if is_taken[0] { 0..=extents[0] - 1 } else { digit(first, 0)..=digit(first, 0) };
    let channels =
        (digit(first, 4)..=digit(last, 4)).flat_map(|plane| within_element.clone().map(move |cell| (plane, cell)));
    let inverses: Vec<Inverse> = channels.map(inverse).collect();
    // The ids are worked out in 32 bits.
    let fits = |id: &Coordinate| {
        let most: i128 = (0..3).map(|along| i128::from(id.weights[along]) * i128::from(size[along])).sum();
        most.max(id.divisor.into()) < 1 << 31 && id.constant.unsigned_abs() < 1 << 31
    };
    inverses.iter().flat_map(|inverse| &inverse.ids).all(fits).then_some(inverses)
}
