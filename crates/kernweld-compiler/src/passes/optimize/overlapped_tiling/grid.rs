//! Finds the grid that some launches work on, and gives each of them one thread for each of its elements.

use crate::analysis::{Site, Sites};
use crate::flow::{Body, Count, Flow, ParamTable, Sketch, Task};
use crate::ir::{Binary, Builtin, Cursor, Emit, Kernel, Value};
use crate::passes::simplify::simplify;

pub(super) type Size = [u32; 3];

pub(super) const MAX_RADIUS: u32 = 8;
/// Of an axis that has more than one element.
const MIN_EXTENT: u32 = 8;
/// A copy has a thread for each cell, and an element may have several.
const MAX_THREADS_PER_ELEMENT: u64 = 4;

pub(super) fn elements(size: Size) -> u64 {
    size.iter().map(|&extent| u64::from(extent)).product()
}

/// The element of this number.
pub(super) fn position(number: u64, [width, height, _]: Size) -> [u64; 3] {
    let [width, height] = [width, height].map(u64::from);
    [number % width, number / width % height, number / width / height]
}

/// Guesses, the likeliest first. Nothing rests on them: the proof comes later.
pub(super) fn sizes(tasks: &[&Task], flow: &Flow) -> Vec<Size> {
    let (mut from_ids, mut others) = (Vec::new(), Vec::new());
    for task in tasks {
        let sites = task.body.sites();
        let Some((store, slot, [x, y, z])) = first_store(&task.body, &sites) else { continue };
        let cells = task.body.lengths[slot] / store.access.ty.size();
        let elements = cells / x;
        let shape = &flow.buffers[task.buffers[slot]].shape;
        let declared = [&shape[..], &shape[..shape.len().saturating_sub(1)]].into_iter().filter(|axes| axes.len() > 1);
        others.extend(declared.map(|axes| [1, 2, 3].map(|back| axes.len().checked_sub(back).map_or(1, |at| axes[at]))));
        if y > 0 {
            from_ids.push(if z > 0 { [y / x, z / y, cells / z] } else { [y / x, cells / y, 1] });
            continue;
        }
        others.extend(from_steps(&sites, elements));
        others.push([elements, 1, 1]);
    }
    let is_plausible = |size: &Size| {
        let axes = size.iter().rposition(|&extent| extent != 1).map_or(1, |last| last + 1);
        size[..axes].iter().all(|extent| (MIN_EXTENT..1 << 30).contains(extent))
            && size.iter().try_fold(1_u32, |product, &extent| product.checked_mul(extent)).is_some()
    };
    let mut sizes = Vec::new();
    for guess in from_ids.into_iter().chain(others) {
        let size = guess.map(|extent| u32::try_from(extent).unwrap_or(0));
        sizes.extend((is_plausible(&size) && !sizes.contains(&size)).then_some(size));
    }
    sizes
}

/// With its binding, and the cells from one thread's to the next's along each axis.
fn first_store<'a>(body: &Body, sites: &'a Sites) -> Option<(&'a Site, usize, [u64; 3])> {
    let (store, slot) =
        sites.sites.iter().filter(|site| site.writes).find_map(|site| Some((site, body.binding(site)?)))?;
    let stride = |axis| sites.id(Builtin::GlobalId(axis)).map_or(0, |id| store.index.coefficient(id).max(0) as u64);
    let strides = [0, 1, 2].map(stride);
    (strides[0] > 0).then_some((store, slot, strides))
}

/// The rows and planes that one line of threads seems to step over.
fn from_steps(sites: &Sites, elements: u64) -> Option<[u64; 3]> {
    let id = sites.id(Builtin::GlobalId(0))?;
    let step = |site: &Site| Some(site.index.constant.checked_div(site.index.coefficient(id))?.unsigned_abs());
    let radius = u64::from(MAX_RADIUS);
    let extent = |unit: u64| {
        let steps = sites.sites.iter().filter_map(step).map(|step| (step + unit / 2) / unit);
        let nearest = steps.filter(|&step| step > radius).min()?;
        let near = (0..=radius).flat_map(|aside| [nearest + aside, nearest - aside]);
        near.into_iter().find(|&extent| (elements / unit).is_multiple_of(extent))
    };
    let width = extent(1)?;
    let height = extent(width).unwrap_or(elements / width);
    Some([width, height, (elements / width).checked_div(height)?])
}

/// A kernel on a grid of this size that runs each of the body's threads once, at the element that it stores to.
pub(super) fn on_grid(body: &Body, size: Size, params: &ParamTable) -> Option<Sketch> {
    let (grid, sites) = (body.fixed_grid()?, body.sites());
    let (store, _, strides) = first_store(body, &sites)?;
    let first = u64::try_from(store.index.constant).ok()? / strides[0];
    let (threads, elements) = (self::elements(grid), elements(size));
    let each = threads.div_ceil(elements);
    let [width, height, _] = size.map(u64::from);
    let is_box = grid[1] > 1 && strides[1] == strides[0] * width && [0, strides[1] * height].contains(&strides[2]);
    let origin = position(first, size);
    let fits = match is_box {
        true => (0..3).all(|axis| origin[axis] + u64::from(grid[axis]) <= size[axis].into()),
        false => each <= MAX_THREADS_PER_ELEMENT && first + threads <= each * elements && each * elements < 1 << 32,
    };
    fits.then_some(())?;

    let run = |cursor: &mut Cursor<'_>, ids| {
        let own = cursor.import(&body.kernel, Kernel::binding_memory);
        cursor.with_global_id(own, ids);
    };
    let mut sketch = Sketch { grid: size.map(Count::Fixed), ..Sketch::clone(body) };
    sketch.kernel.rebuild(|cursor, _| {
        let place = cursor.ids(Builtin::GlobalId);
        if is_box {
            let ranges = [0, 1, 2].map(|axis| (place[axis], origin[axis], grid[axis].into()));
            return when_within(cursor, ranges, run);
        }
        for part in 0..each as u32 {
            let (element, [each, part]) =
                (cursor.number_in(place, size), [each as u32, part].map(|count| cursor.u32(count)));
            let number = cursor.multiply_add(element, each, part);
            when_within(cursor, [(number, first, threads)], |cursor, [thread]| {
                let ids = params.emit_coordinates(thread, &body.grid, cursor);
                run(cursor, ids);
            });
        }
    });
    simplify(&mut sketch, params);
    Some(sketch)
}

/// Emits `write` for where each value is among so many from a first one. It gets each value's distance from that.
fn when_within<const N: usize>(
    cursor: &mut Cursor<'_>,
    ranges: [(Value, u64, u64); N],
    write: impl FnOnce(&mut Cursor<'_>, [Value; N]),
) {
    let inside = cursor.all_within(ranges.map(|(value, first, count)| (value, first as u32..(first + count) as u32)));
    cursor.when(inside, |cursor| {
        let distances = ranges.map(|(value, first, _)| cursor.binary_u32(Binary::Sub, value, first as u32));
        write(cursor, distances);
    });
}
