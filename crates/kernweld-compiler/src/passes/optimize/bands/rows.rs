//! Takes a launch's threads as rows, and asks the region analysis which rows of each buffer one of them touches.
//!
//! A boundary kernel has rows too. One that sets the side walls has a single thread in each row. One that sets the floor
//! and the lid is a single row, which touches the last row as the one before the first.

use std::ops::Range;

use crate::analysis::{ACCESS_OPERATIONS, Interval, Layout, Sites, access_maps, operations};
use crate::flow::{Body, Count, ParamTable, Sketch};
use crate::ir::{Binary, Builtin, Emit, Kernel, StmtKind, Type, any_stmt, steering_values, walk};
use crate::passes::optimize::stencils::without_planes;
use crate::passes::simplify::simplify;

/// In rows.
const MAX_HALO: i64 = 16;
/// In threads, where nothing says how long a row is.
const USUAL_WIDTH: u32 = 4096;
const MIN_HEIGHT: u32 = 4;

/// How the launches of a chain are cut into rows.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Frame {
    /// The rows of a launch whose grid is a single line.
    pub height: u32,
    /// With more than one, each `z` of a grid is a problem of its own. Otherwise a row of a grid with three axes is a
    /// whole plane.
    pub layers: u32,
}

/// A free kernel with a row of threads for each `y`, in each layer `z`.
pub struct Rows {
    pub sketch: Sketch,
    pub width: u32,
    /// Its `y`. A kernel of a single row does not use that.
    pub rows: Range<u32>,
    /// Of one thread, but for its indices and branches, which the CPU works out once for a whole run.
    pub operations: f64,
    /// For each binding, unless the launch does not keep to nearby rows of it.
    pub row_footprints: Vec<Option<RowFootprint>>,
}

/// A buffer as `[planes][layers][height]` rows of `pitch` bytes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RowLayout {
    pub pitch: u64,
    pub height: u32,
    pub planes: u32,
}

/// What row `y` of a launch does to a binding.
#[derive(Clone, Copy)]
pub struct RowFootprint {
    pub layout: RowLayout,
    /// The rows that it may touch, less `y`.
    pub rows: Interval,
    /// Whether that takes the binding's last row to come before its first.
    pub wraps: bool,
    /// That of all its accesses, if they have one.
    pub ty: Option<Type>,
}

fn free_grid(body: &Body) -> Option<[u32; 3]> {
    let grid = body.fixed_grid()?;
    let is_free = body.kernel.workgroup.is_none() && body.product.is_none() && body.kernel.private_bytes() == 0;
    grid.into_iter().try_fold(1, u32::checked_mul).filter(|&threads| is_free && threads < 1 << 31).map(|_| grid)
}

/// The planes of a grid with three axes.
pub fn depth_of_grid(body: &Body) -> Option<u32> {
    Some(free_grid(body)?[2]).filter(|&depth| depth > 1)
}

/// The rows that a launch's grid has.
pub fn height_of_grid(body: &Body) -> Option<u32> {
    free_grid(body)?[1..].iter().copied().rfind(|&extent| extent > 1)
}

/// The rows that a single line of threads is taken apart into by its kernel.
pub fn height_of_kernel(body: &Body) -> Option<u32> {
    let [threads, ..] = free_grid(body)?;
    let widths = body.divisors(Builtin::GlobalId(0)).into_iter().flatten();
    threads.checked_div(widths.filter(|&width| threads.is_multiple_of(width)).max()?)
}

/// Some rows that a single line of threads divides into.
pub fn any_height(body: &Body) -> Option<u32> {
    let [threads, ..] = free_grid(body)?;
    (1..=USUAL_WIDTH.min(threads / 16)).rfind(|&width| threads.is_multiple_of(width)).map(|width| threads / width)
}

impl Rows {
    /// `known` has the layouts that other launches have shown, by binding. Of the ways to cut its threads into rows, it
    /// takes the first that suits them all.
    pub fn of(body: &Body, frame: Frame, known: &[Option<RowLayout>], params: &ParamTable) -> Option<Rows> {
        let grid = free_grid(body).filter(|_| !any_stmt(&body.kernel.body, &StmtKind::is_atomic))?;
        let threads = grid.iter().product::<u32>();
        let threads = threads.is_multiple_of(frame.layers).then(|| threads / frame.layers)?;
        let own_height = match grid {
            [_, 1, 1] => frame.height,
            [_, height, depth] if depth == frame.layers => height,
            [_, _, depth] if frame.layers == 1 => depth,
            _ => threads,
        };
        // Each way is a height, and a number of planes that one thread goes through.
        let mut ways = vec![(own_height, 1)];
        if let Some(layout) = known.iter().flatten().next() {
            ways.extend([(layout.height, layout.planes), (threads, 1), (1, 1)]);
        }
        ways.dedup();
        let is_whole = |&(height, planes): &(u32, u32)| {
            height.checked_mul(planes).is_some_and(|rows| threads.is_multiple_of(rows))
                && (height >= MIN_HEIGHT || height == 1 && known.iter().any(Option::is_some))
        };
        let mut all = ways.into_iter().filter(is_whole).map(|(height, planes)| {
            Rows::new(in_rows(body, [threads / height / planes, height, frame.layers], planes, params), known)
        });
        let suits = |rows: &Rows| {
            known.iter().zip(&rows.row_footprints).all(|(known, found)| known.is_none() || found.is_some())
        };
        let first = all.next()?;
        if suits(&first) { Some(first) } else { all.find(suits).or(Some(first)) }
    }

    fn new(sketch: Sketch, known: &[Option<RowLayout>]) -> Rows {
        let ([width, height, layers], sites) = (sketch.fixed_grid().unwrap_or([1; 3]), sketch.sites());
        let of_binding = |binding: usize| {
            let sketch = &sketch;
            sites.sites.iter().filter(move |site| sketch.binding(site) == Some(binding))
        };
        let layout = |(binding, known): (usize, &Option<RowLayout>)| {
            let (cell, bytes) = (of_binding(binding).next()?.access.ty, sketch.lengths[binding]);
            let layout = known.or_else(|| guess(&sketch, &sites, binding, cell))?;
            let extents = [(layout.pitch / cell.size()) as u32, layout.height, layers];
            let cells = Layout { cell, interleaved: 1, extents, planes: layout.planes, origin: [0; 3], scale: 1 };
            (layout.pitch.is_multiple_of(cell.size()) && bytes < 1 << 31).then_some((layout, cells))
        };
        let layouts: Vec<_> = known.iter().enumerate().map(layout).collect();
        let maps = access_maps(&sketch.kernel, &sites, &Vec::from_iter(layouts.iter().map(|both| Some((*both)?.1))));
        // A single row stands where its first store is.
        let first_stored = maps.iter().flatten().filter(|map| map.stores).find_map(|map| map.reaches.first());
        let first = first_stored.filter(|_| height == 1).map_or(0, |reach| reach.cells.0[1].lo.max(0) as u32);

        let footprint = |binding: usize| {
            let (layout, Layout { cell, .. }) = layouts[binding]?;
            let (all, mut rows, mut wraps) = (i128::from(layout.height), None, false);
            for reach in maps.iter().flatten().filter(|map| map.binding == binding).flat_map(|map| &map.reaches) {
                let far = reach.offsets.0[1] - Interval::point(first);
                let around = [0, all, -all].into_iter().min_by_key(|around| (far.lo + far.hi + 2 * around).abs())?;
                let near = far + Interval::point(around);
                (near.is_within(Interval::new(-MAX_HALO, MAX_HALO)) && reach.offsets.0[2] == Interval::point(0))
                    .then_some(())?;
                (rows, wraps) = (Some(rows.map_or(near, |rows: Interval| rows.hull(near))), wraps || around != 0);
            }
            let ty = of_binding(binding).all(|site| site.access.ty == cell).then_some(cell);
            Some(RowFootprint { layout, rows: rows?, wraps, ty })
        };
        let row_footprints = (0..known.len()).map(footprint).collect();
        Rows { operations: arithmetic(&sketch), sketch, width, rows: first..first + height, row_footprints }
    }
}

/// A binding's layout, from how far its indices move from one row of threads to the next.
fn guess(sketch: &Sketch, sites: &Sites, binding: usize, cell: Type) -> Option<RowLayout> {
    let ([_, height, layers], bytes) = (sketch.fixed_grid()?.map(u64::from), sketch.lengths[binding]);
    let own = sites.sites.iter().filter(|site| sketch.binding(site) == Some(binding));
    let strides = |follows_edge_rules| own.clone().map(move |site| sites.row_stride(&site.index, follows_edge_rules));
    let pitch = match strides(false).chain(strides(true)).find(|&cells| cells > 0) {
        Some(cells) => (cells as u64).checked_mul(cell.size())?,
        None => Some(bytes / height / layers).filter(|pitch| height > 1 && pitch * height * layers == bytes)?,
    };
    let all = bytes
        .checked_div(pitch)
        .map(|_| bytes.div_ceil(pitch).div_ceil(layers))
        .filter(|&all| all > 0 && pitch <= bytes)?;
    let rows = without_planes(all, height);
    Some(RowLayout { pitch, height: u32::try_from(rows).ok()?, planes: (all / rows) as u32 })
}

/// Gives a kernel's threads, in their order, this grid. Each thread then stands for one in each of some planes.
fn in_rows(body: &Body, grid: [u32; 3], planes: u32, params: &ParamTable) -> Sketch {
    let mut sketch = Sketch { grid: grid.map(Count::Fixed), ..Sketch::clone(body) };
    if sketch.grid != body.grid {
        sketch.kernel = Kernel::new(None);
        sketch.kernel.rebuild(|cursor, _| {
            let position = cursor.ids(Builtin::GlobalId);
            for plane in 0..planes {
                let number = cursor.number_in(position, grid);
                let number = cursor.binary_u32(Binary::Add, number, plane * grid.iter().product::<u32>());
                let (ids, own) = (
                    params.emit_coordinates(number, &body.grid, cursor),
                    cursor.import(&body.kernel, Kernel::binding_memory),
                );
                cursor.with_global_id(own, ids);
            }
        });
        simplify(&mut sketch, params);
    }
    sketch
}

fn arithmetic(sketch: &Sketch) -> f64 {
    let (kernel, sites) = (&sketch.kernel, sketch.sites());
    let (steers, mut total) = (steering_values(kernel, |_| true), sites.operations + sites.shuffles());
    walk(&kernel.body, &mut |stmt| {
        let is_scalar = match stmt.kind {
            StmtKind::Let(value, op) => steers[value] && op.is_pure() && !kernel.types[value].is_float(),
            ref kind => matches!(kind, StmtKind::If(_)),
        };
        total -= if is_scalar { operations(&stmt.kind, kernel) } else { 0.0 };
    });
    // Loads from the cache go on beside the arithmetic.
    let loads: f64 = sites.sites.iter().filter(|site| site.reads).map(|site| site.frequency * ACCESS_OPERATIONS).sum();
    (total - loads).max(loads).max(1.0)
}
