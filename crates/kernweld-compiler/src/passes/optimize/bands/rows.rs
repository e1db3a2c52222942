//! Takes a launch's threads as rows, and asks the region analysis which rows of each buffer one of them touches.
//!
//! A boundary kernel has rows too. One that sets the side walls has a single thread in each row, and one that sets the
//! floor is a single row.
//!
//! Rows are counted on the finest grid of the chain. A launch on a grid of half the height, as a restriction is, has a
//! *period* of 2: its row `y` stands at row `2 * y`. So does row `y` of a buffer whose *scale* is 2.

use std::collections::BTreeSet;
use std::ops::Range;

use super::refusal::Obstacle;
use crate::analysis::{
    ACCESS_OPERATIONS, AccessMap, Interval, LANES_PER_CORE, Layout, Sites, operations, spaced_access_maps,
};
use crate::flow::{Body, Count, ParamTable, Sketch};
use crate::ir::{Binary, Builtin, Emit, Kernel, StmtKind, Type, any_stmt, steering_values, walk};
use crate::passes::coarsening;
use crate::passes::optimize::stencils::without_planes;
use crate::passes::simplify::simplify;
use crate::target::Target;

/// The most rows by which an access may stray from its thread's.
pub const MAX_HALO: i64 = 16;
pub const MAX_PERIOD: u32 = 4;
/// The most threads in a row, where nothing says how long one is.
const USUAL_WIDTH: u32 = 4096;
const MIN_HEIGHT: u32 = 4;
/// The fewest threads in a line. Shorter lines would leave too many lanes idle.
const MIN_LINE: u32 = 24;
/// A stencil that loads from so many rows gains by doing several of its own at once.
const MIN_JAMMED_ROWS: i128 = 7;

/// How the launches of a chain are cut into rows.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Frame {
    /// The rows of the finest grid, and of a launch whose grid is a single line.
    pub height: u32,
    /// With more than one, each `z` of a grid is a problem of its own. Otherwise a row of a grid with three axes is a
    /// whole plane.
    pub layers: u32,
}

/// A free kernel with a row of threads for each `y`. Its `z` is the layer, or else the line within that row.
pub struct Rows {
    pub sketch: Sketch,
    /// The threads in a line.
    pub width: u32,
    /// The lines in a row. A row that is a plane has several, so that no thread has to divide to find its place.
    pub lines: u32,
    pub layers: u32,
    /// Where its rows stand. A kernel of a single row does not use its `y`.
    pub rows: Range<u32>,
    /// It runs only at the multiples of this, with `y = row / period`.
    pub period: u32,
    /// Whether it has a period because each thread does that many rows, and not because its grid is coarser.
    pub is_jammed: bool,
    /// The operations of one thread, without its indices and branches, which the CPU works out once for a whole run.
    pub operations: f64,
    /// Each binding has one, unless the launch does not keep to nearby rows of it.
    pub row_footprints: Vec<Option<RowFootprint>>,
}

/// A buffer as `[planes][layers][height]` rows of `pitch` bytes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RowLayout {
    pub pitch: u64,
    pub height: u32,
    pub planes: u32,
    pub scale: u32,
}

/// What the launch does to a binding at one row.
pub struct RowFootprint {
    pub layout: RowLayout,
    pub taps: Vec<RowTap>,
    /// The hull of the taps' offsets.
    pub rows: Interval,
    /// Whether the offsets take the binding's last row to come before its first.
    pub wraps: bool,
    /// The type of its accesses, if they all have the same.
    pub ty: Option<Type>,
}

/// Loads, or stores, that keep the same distance from the launch's row.
#[derive(Clone, Copy)]
pub struct RowTap {
    /// The rows that they may touch, less the launch's own.
    pub offsets: Interval,
    /// The rows that they may touch in the whole launch.
    pub rows: Interval,
    pub stores: bool,
}

impl Frame {
    /// The period of a launch with so many rows.
    fn period(self, height: u32) -> u32 {
        let is_near = |period: &u32| {
            (u64::from(height) * u64::from(*period)).abs_diff(self.height.into()) <= u64::from(self.height / 8)
        };
        [2, MAX_PERIOD].into_iter().find(is_near).unwrap_or(1)
    }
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
    pub fn of(
        body: &Body,
        frame: Frame,
        known: &[Option<RowLayout>],
        target: &Target,
        params: &ParamTable,
    ) -> Result<Rows, Obstacle> {
        let grid = free_grid(body).ok_or(Obstacle::NotFree)?;
        if any_stmt(&body.kernel.body, &StmtKind::is_atomic) {
            return Err(Obstacle::Atomics);
        }
        let threads = grid.iter().product::<u32>();
        let threads = threads.is_multiple_of(frame.layers).then(|| threads / frame.layers).ok_or(Obstacle::NoRows)?;
        let own_height = match grid {
            [_, 1, 1] => frame.height,
            [_, height, depth] if depth == frame.layers => height,
            [_, _, depth] if frame.layers == 1 => depth,
            _ => threads,
        };
        // Each way is a height, and a number of planes that one thread goes through.
        let mut ways = vec![(own_height, 1)];
        if let Some(layout) = known.iter().flatten().next() {
            ways.extend([(layout.height, layout.planes), (grid[1], 1), (threads, 1), (1, 1)]);
        }
        ways.extend((threads == 1).then_some((1, 1)));
        ways.dedup();
        let is_whole = |&(height, planes): &(u32, u32)| {
            height.checked_mul(planes).is_some_and(|rows| threads.is_multiple_of(rows))
                && (height >= MIN_HEIGHT || height == 1)
        };
        let mut all = ways.into_iter().filter(is_whole).map(|(height, planes)| {
            let is_plane = height > 1 && (height, planes, frame.layers) == (grid[2], 1, 1);
            let sketch = match is_plane && grid[0] >= MIN_LINE {
                true => in_lines(body, params),
                false => in_rows(body, [threads / height / planes, height, frame.layers], planes, params),
            };
            Rows::new(sketch, if height == 1 { 1 } else { frame.period(height) }, frame.layers, known, params)
        });
        let suits = |rows: &Rows| {
            known.iter().zip(&rows.row_footprints).all(|(known, found)| known.is_none() || found.is_some())
        };
        let first = all.next().ok_or(Obstacle::NoRows)?;
        let rows = if suits(&first) { first } else { all.find(suits).unwrap_or(first) };
        // A vector takes neighbours in a row, so such threads would run one at a time.
        let is_narrow = threads >= LANES_PER_CORE as u32 && rows.width == 1;
        if is_narrow && any_stmt(&body.kernel.body, &StmtKind::is_loop) {
            return Err(Obstacle::WalksRows);
        }
        Ok(rows.jammed(target, params))
    }

    fn new(sketch: Sketch, period: u32, layers: u32, known: &[Option<RowLayout>], params: &ParamTable) -> Rows {
        let ([width, height, depth], sites) = (sketch.fixed_grid().unwrap_or([1; 3]), sketch.sites());
        let of_binding = |binding: usize| {
            let sketch = &sketch;
            sites.sites.iter().filter(move |site| sketch.binding(site) == Some(binding))
        };
        let layout = |(binding, known): (usize, &Option<RowLayout>)| {
            let (cell, bytes) = (of_binding(binding).next()?.access.ty, sketch.lengths[binding]);
            let layout @ RowLayout { planes, scale, .. } =
                known.or_else(|| guess(&sketch, &sites, binding, cell, [layers, period]))?;
            let extents = [(layout.pitch / cell.size()) as u32, layout.height, layers];
            let cells = Layout { cell, interleaved: 1, extents, planes, origin: [0; 3], scale };
            (layout.pitch.is_multiple_of(cell.size()) && bytes < 1 << 31).then_some((layout, cells))
        };
        let layouts: Vec<_> = known.iter().enumerate().map(layout).collect();
        let maps = maps_by_row(&sketch, period, &Vec::from_iter(layouts.iter().map(|it| Some((*it)?.1))), params);
        // A single row stands where its first store is, or else its first load.
        let place = |stores| maps.iter().filter(|map| map.stores == stores).find_map(|map| map.reaches.first());
        let place = place(true).or(place(false)).filter(|_| height == 1);
        let first = place.map_or(0, |reach| reach.cells.0[1].lo.max(0) as u32);

        let footprint = |binding: usize| {
            let (layout, Layout { cell, .. }) = layouts[binding]?;
            let (all, mut taps, mut wraps) = (i128::from(layout.height * layout.scale), Vec::<RowTap>::new(), false);
            for map in maps.iter().filter(|map| map.binding == binding) {
                for reach in &map.reaches {
                    let (far, rows) = (reach.offsets.0[1] - Interval::point(first), reach.cells.0[1]);
                    let around =
                        [0, all, -all].into_iter().min_by_key(|around| (far.lo + far.hi + 2 * around).abs())?;
                    let offsets = far + Interval::point(around);
                    let keeps_layer = layers == 1 || reach.offsets.0[2] == Interval::point(0);
                    (offsets.is_within(Interval::new(-MAX_HALO, MAX_HALO)) && keeps_layer).then_some(())?;
                    wraps |= around != 0;
                    match taps.iter_mut().find(|tap| (tap.offsets, tap.stores) == (offsets, map.stores)) {
                        Some(tap) => tap.rows = tap.rows.hull(rows),
                        None => taps.push(RowTap { offsets, rows, stores: map.stores }),
                    }
                }
            }
            let rows = taps.iter().map(|tap| tap.offsets).reduce(Interval::hull)?;
            let ty = of_binding(binding).all(|site| site.access.ty == cell).then_some(cell);
            Some(RowFootprint { layout, taps, rows, wraps, ty })
        };
        let (row_footprints, rows) =
            ((0..known.len()).map(footprint).collect(), first..first + (height - 1) * period + 1);
        Rows {
            operations: arithmetic(&sketch),
            sketch,
            width,
            lines: depth / layers,
            layers,
            rows,
            period,
            is_jammed: false,
            row_footprints,
        }
    }

    /// Unroll and jam: a tall stencil does several rows at once, which share most of their loads.
    fn jammed(mut self, target: &Target, params: &ParamTable) -> Rows {
        let is_tall = |footprint: &RowFootprint| footprint.rows.count() >= MIN_JAMMED_ROWS;
        if self.period > 1 || self.lines > 1 || !self.row_footprints.iter().flatten().any(is_tall) {
            return self;
        }
        let body = self.sketch.clone().analyze();
        let coarsening = coarsening::choose(&body, target, params);
        let [1, period @ 2..=MAX_PERIOD] = coarsening.block else { return self };
        let further = Interval::new(0, period - 1);
        for footprint in self.row_footprints.iter_mut().flatten() {
            footprint.rows = footprint.rows + further;
            footprint.taps.iter_mut().for_each(|tap| tap.offsets = tap.offsets + further);
        }
        let operations = arithmetic(&coarsening::coarsened(&body, coarsening, false, params));
        Rows {
            sketch: coarsening::coarsened(&body, coarsening, true, params),
            period,
            is_jammed: true,
            operations,
            ..self
        }
    }

    /// The threads in a row.
    pub fn threads(&self) -> u32 {
        self.width * self.lines
    }

    /// The share of a chain's steps at which it runs.
    pub fn duty(&self, height: u32) -> f64 {
        self.rows.len().div_ceil(self.period as usize) as f64 / f64::from(height)
    }
}

/// The maps of a kernel's accesses, for threads that stand at every `period`th row.
///
/// A row of a coarser buffer, such as `(y + 1) / 2`, is affine only among the even rows or among the odd ones. So each
/// such *phase* is analyzed apart.
fn maps_by_row(sketch: &Sketch, period: u32, layouts: &[Option<Layout>], params: &ParamTable) -> Vec<AccessMap> {
    let height = sketch.grid[1].fixed().unwrap_or(1);
    let phases = layouts.iter().flatten().map(|layout| layout.scale / period).fold(1, u32::max).min(height);
    let scales: BTreeSet<u32> = layouts.iter().flatten().map(|layout| layout.scale).collect();
    let mut all = Vec::new();
    for phase in 0..phases {
        let mut part = sketch.clone();
        if phases > 1 {
            part.grid[1] = Count::Fixed((height - phase).div_ceil(phases));
            part.kernel.rebuild(|cursor, body| {
                let ([x, y, z], [step, first]) =
                    (cursor.ids(Builtin::GlobalId), [phases, phase].map(|it| cursor.u32(it)));
                let y = cursor.multiply_add(y, step, first);
                cursor.with_global_id(body, [x, y, z]);
            });
            simplify(&mut part, params);
        }
        let sites = part.sites();
        // A layout's scale spreads its layers too, so the threads' layers are spread to match.
        for &scale in &scales {
            let layouts: Vec<_> = layouts.iter().map(|layout| layout.filter(|it| it.scale == scale)).collect();
            for mut map in
                spaced_access_maps(&part.kernel, &sites, &layouts, [1, period * phases, scale]).into_iter().flatten()
            {
                map.reaches
                    .iter_mut()
                    .for_each(|it| it.offsets.0[1] = it.offsets.0[1] - Interval::point(phase * period));
                all.push(map);
            }
        }
    }
    all
}

/// A binding's layout, from how far its indices move from one row of threads to the next. A tile's grid needs more: that
/// all fields have about the same width, and that they are stored to affinely.
fn guess(sketch: &Sketch, sites: &Sites, binding: usize, cell: Type, [layers, scale]: [u32; 2]) -> Option<RowLayout> {
    let ([height, layers], bytes) = ([sketch.grid[1].fixed()?, layers].map(u64::from), sketch.lengths[binding]);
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
    let rows = u32::try_from(without_planes(all, height)).ok().filter(|&rows| rows < 1 << 28)?;
    Some(RowLayout { pitch, height: rows, planes: (all / u64::from(rows)) as u32, scale })
}

/// Exchanges a kernel's `y` and `z`.
fn in_lines(body: &Body, params: &ParamTable) -> Sketch {
    let mut sketch = Sketch::clone(body);
    sketch.grid.swap(1, 2);
    sketch.kernel.rebuild(|cursor, body| {
        let [x, row, line] = cursor.ids(Builtin::GlobalId);
        cursor.with_global_id(body, [x, line, row]);
    });
    simplify(&mut sketch, params);
    sketch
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
