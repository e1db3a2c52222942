//! Loop interchange and coalescing, on a grid. A free kernel gets as many axes as it needs, in the order of memory:
//!
//! ```text
//! grid 4 x 32:     b[32 * x + y] = a[y]              =>      grid 32 x 4:     b[32 * y + x] = a[x]
//! grid 32 x 4:     b[32 * y + x] = 0                 =>      grid 128:        b[i] = 0
//! grid 128:        b[i] = a[i % 32]                  =>      grid 32 x 4:     b[32 * y + x] = a[x]
//! ```

use super::{stores, trim};
use crate::analysis::Site;
use crate::diagnostic::Span;
use crate::flow::{Count, Extents, ONE, ParamTable, Sketch};
use crate::ir::{Binary, Builtin, Emit};
use crate::passes::simplify::simplify;

/// Shorter rows would leave the lanes of a vector or a warp idle.
const MIN_ROW: u32 = 16;
/// The widest border, in cells. A store that starts further in is more likely to go to a range of its buffer.
const MAX_BORDER: u32 = 8;

/// Makes x the axis along which the stores are closest together, and widens each axis to the pitch of the next. A grid
/// over the interior of an array gets threads for the border before it too, so that its ids are the array's coordinates.
pub(super) fn order_axes(sketch: &mut Sketch, params: &ParamTable) {
    let mut axes: Vec<usize> = (0..3).filter(|&axis| sketch.grid[axis] != ONE).collect();
    let (mut widened, mut origin) = (sketch.grid, [0; 3]);
    let sites = sketch.sites();
    let nested_strides = |site: &Site| {
        let stride = |axis: usize| Some((site.index.coefficient(sites.id(Builtin::GlobalId(axis as u8))?), axis));
        let mut strides: Vec<(i64, usize)> =
            axes.iter().map(|&axis| stride(axis).filter(|(stride, _)| *stride > 0)).collect::<Option<_>>()?;
        strides.sort_unstable();
        let mut grid = sketch.grid;
        for pair in strides.windows(2) {
            let (pitch, extent) = (pair[1].0 / pair[0].0, i64::from(grid[pair[0].1].fixed()?));
            (pair[1].0 % pair[0].0 == 0 && (extent..=2 * extent).contains(&pitch)).then_some(())?;
            grid[pair[0].1] = Count::Fixed(pitch as u32);
        }
        let origin = border(site.index.constant, &strides, &sketch.grid, &mut grid).unwrap_or_default();
        Some((strides.into_iter().map(|(_, axis)| axis).collect(), grid, origin))
    };
    if let Some(found) = stores(sketch, &sites).find_map(nested_strides) {
        (axes, widened, origin) = found;
    }
    let old = sketch.grid;
    sketch.grid = [0, 1, 2].map(|position| axes.get(position).map_or(ONE, |&axis| widened[axis]));
    if sketch.grid == old && axes.is_sorted() {
        return;
    }
    sketch.kernel.rebuild(|cursor, body| {
        let (mut ids, mut inside) = ([cursor.u32(0); 3], cursor.bool(true));
        for (position, &axis) in (0..).zip(&axes) {
            let (id, first) = (cursor.builtin(Builtin::GlobalId(position)), cursor.u32(origin[axis]));
            let count = params.emit_extent(old[axis], cursor);
            let end = cursor.binary(Binary::Add, first, count);
            inside = cursor.and_within(inside, id, first..end);
            ids[axis] = cursor.binary(Binary::Sub, id, first);
        }
        cursor.when(inside, |cursor| cursor.with_global_id(body, ids));
    });
    simplify(sketch, params);
}

/// The coordinates of the cell `first`, if they lie in the corner of a thin border around `grid`. It lengthens the last
/// axis of `widened` to match. `strides` are in order, each with its axis.
fn border(first: i64, strides: &[(i64, usize)], grid: &Extents, widened: &mut Extents) -> Option<[u32; 3]> {
    let (&(last_stride, last), inner) = strides.split_last()?;
    let thin = |cells: i64| u32::try_from(cells).ok().filter(|&cells| cells <= MAX_BORDER);
    let mut origin = [0; 3];
    for &(stride, axis) in inner {
        let pitch = widened[axis].fixed()?;
        let room = pitch - grid[axis].fixed()?;
        origin[axis] = thin((first / stride).checked_rem(pitch.into())?).filter(|&cells| cells <= room)?;
    }
    (origin != [0; 3]).then_some(())?;
    origin[last] = thin(first / last_stride)?;
    widened[last] = Count::Fixed(grid[last].fixed()?.checked_add(origin[last])?);
    Some(origin)
}

/// Makes the grid one-dimensional, if the kernel only ever puts its coordinates together again.
pub(super) fn flatten(sketch: &mut Sketch, params: &mut ParamTable, span: Span) {
    let Some(count) = params.limited_product(&sketch.grid, span).filter(|_| sketch.grid[1] != ONE) else { return };
    let mut flat = Sketch { grid: [count, ONE, ONE], ..sketch.clone() };
    flat.kernel.rebuild(|cursor, body| {
        let number = cursor.builtin(Builtin::GlobalId(0));
        let ids = params.emit_coordinates(number, &sketch.grid, cursor);
        cursor.with_global_id(body, ids);
    });
    simplify(&mut flat, params);
    let needs_rows = |divisor: Option<u32>| match sketch.grid[0].fixed() {
        Some(width) => width >= MIN_ROW && divisor.is_some_and(|divisor| divisor.is_multiple_of(width)),
        None => divisor.is_none(),
    };
    if !flat.divisors(Builtin::GlobalId(0)).into_iter().any(needs_rows) {
        *sketch = flat;
        if count.fixed().is_some() {
            trim(sketch, sketch.grid, params);
        }
    }
}

/// Gives rows to a kernel that takes its id apart with `/` and `%`. It gets planes too if its stores need those to be
/// affine, as they do in the interior of a larger array.
pub(super) fn unflatten(sketch: &mut Sketch, params: &ParamTable) {
    let [Count::Fixed(count), ONE, ONE] = sketch.grid else { return };
    let widths = sketch.divisors(Builtin::GlobalId(0)).into_iter().flatten();
    let Some(width) = widths.filter(|&width| (MIN_ROW..count).contains(&width) && count.is_multiple_of(width)).min()
    else {
        return;
    };
    let rows = count / width;
    reshape(sketch, [width, rows, 1], params);
    let heights = sketch.divisors(Builtin::GlobalId(1)).into_iter().flatten();
    let height = heights.filter(|&height| (2..rows).contains(&height) && rows.is_multiple_of(height)).min();
    let sites = sketch.sites();
    let [x, y] = [0, 1].map(|axis| sites.id(Builtin::GlobalId(axis)));
    let steps_over_border = |site: &Site| {
        let [along, down] = [x, y].map(|id| id.map_or(0, |id| site.index.coefficient(id)));
        along > 0 && down != along * i64::from(width)
    };
    if stores(sketch, &sites).any(steps_over_border) {
        height.into_iter().for_each(|height| reshape(sketch, [width, height, rows / height], params));
        order_axes(sketch, params);
    }
}

/// Gives a free kernel's threads, in their order, a grid of this size.
fn reshape(sketch: &mut Sketch, size: [u32; 3], params: &ParamTable) {
    let new = size.map(Count::Fixed);
    let old = std::mem::replace(&mut sketch.grid, new);
    if old != new {
        sketch.kernel.rebuild(|cursor, body| {
            let number = params.emit_number(Builtin::GlobalId, &new, cursor);
            let ids = params.emit_coordinates(number, &old, cursor);
            cursor.with_global_id(body, ids);
        });
        simplify(sketch, params);
    }
}
