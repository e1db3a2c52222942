//! Takes a launch's threads as rows, and finds which rows of each buffer one of them reaches.
//!
//! Away from the first and last rows the simplifier removes each edge rule, and leaves an index that is a multiple of
//! the row plus something bounded. Each row near an end is tried by itself.

use crate::analysis::{ACCESS_OPERATIONS, Form, Interval, Site, operations};
use crate::flow::{Body, ParamTable, Sketch};
use crate::ir::{Builtin, Emit, StmtKind, Type, any_stmt, steering_values, walk};
use crate::passes::lower::regrid::into_rows;
use crate::passes::simplify::simplify;

/// In rows.
const MAX_HALO: u32 = 16;
/// In threads, where nothing says how long a row is.
const USUAL_WIDTH: u32 = 4096;
const MIN_HEIGHT: u32 = 4;

/// A free kernel with one row of threads for each `y`. Of a grid with three axes, a row is a whole plane.
pub struct Rows {
    pub sketch: Sketch,
    pub width: u32,
    pub height: u32,
    /// Of one thread, but for its indices and branches, which the CPU works out once for a whole run.
    pub operations: f64,
    /// For each binding, unless the launch does not keep to nearby rows of it.
    pub row_footprints: Vec<Option<RowFootprint>>,
}

/// What row `y` of a launch does to a binding.
#[derive(Clone, Copy)]
pub struct RowFootprint {
    /// The bytes in a row of the binding.
    pub pitch: u64,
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
    /// `height` is for a single line of threads.
    pub fn of(body: &Body, height: u32, params: &ParamTable) -> Option<Rows> {
        let grid = free_grid(body)?;
        let (threads, height) = (grid.iter().product::<u32>(), height_of_grid(body).unwrap_or(height));
        let has_atomics = any_stmt(&body.kernel.body, &StmtKind::is_atomic);
        (height >= MIN_HEIGHT && threads.is_multiple_of(height) && !has_atomics).then_some(())?;
        let (width, mut sketch) = (threads / height, Sketch::clone(body));
        into_rows(&mut sketch, [width, height], params);
        let operations = arithmetic(&sketch);
        let mut rows = Rows { sketch, width, height, operations, row_footprints: Vec::new() };
        rows.row_footprints = rows.find_row_footprints(params);
        Some(rows)
    }

    fn find_row_footprints(&self, params: &ParamTable) -> Vec<Option<RowFootprint>> {
        let known = |row_footprints: &[Option<RowFootprint>]| row_footprints.iter().flatten().count();
        let widest = MAX_HALO.min((self.height - 2) / 2);
        let most = self.in_interior(widest, params);
        let mut narrower = ([0, 1, 2, 4, 8].into_iter().filter(|&margin| margin < widest))
            .map(|margin| (margin, self.in_interior(margin, params)));
        let (margin, mut row_footprints) =
            narrower.find(|(_, found)| known(found) >= known(&most)).unwrap_or((widest, most));
        for y in (0..margin).chain(self.height - margin..self.height) {
            self.widen_for_row(y, &mut row_footprints, params);
        }
        row_footprints
    }

    fn in_interior(&self, margin: u32, params: &ParamTable) -> Vec<Option<RowFootprint>> {
        let mut sketch = self.sketch.clone();
        if margin > 0 {
            sketch.kernel.rebuild(|cursor, body| {
                let y = cursor.builtin(Builtin::GlobalId(1));
                let inside = cursor.all_within([(y, margin..self.height - margin)]);
                cursor.when(inside, |cursor| cursor.append(body));
            });
            simplify(&mut sketch, params);
        }
        let sites = sketch.sites();
        let of_site = |site: &Site| {
            let y = sites.id(Builtin::GlobalId(1))?;
            let cells = site.index.coefficient(y);
            let pitch = u64::try_from(cells).ok().filter(|&cells| cells > 0)? * site.access.ty.size();
            let rows = rows_of(site.evaluate(&site.index.plus(-cells, &Form::term(y, 1))), cells);
            // An index is its form only as long as neither can wrap.
            let cannot_wrap = i128::from(cells) * i128::from(self.height + MAX_HALO + 1) < 1 << 31;
            (is_near(rows) && cannot_wrap).then_some(RowFootprint {
                pitch,
                rows,
                wraps: false,
                ty: Some(site.access.ty),
            })
        };
        let both = |a: Option<RowFootprint>, b: Option<RowFootprint>| {
            let (a, b) = a.zip(b).filter(|(a, b)| a.pitch == b.pitch)?;
            Some(RowFootprint { rows: a.rows.hull(b.rows), ty: a.ty.filter(|_| a.ty == b.ty), ..a })
        };
        let of_binding = |(slot, &bytes): (usize, &u64)| {
            let own = sites.sites.iter().filter(|site| sketch.binding(site) == Some(slot));
            own.map(of_site).reduce(both)?.filter(|_| bytes < 1 << 31)
        };
        sketch.lengths.iter().enumerate().map(of_binding).collect()
    }

    fn widen_for_row(&self, y: u32, row_footprints: &mut [Option<RowFootprint>], params: &ParamTable) {
        let mut sketch = self.sketch.clone();
        sketch.kernel.rebuild(|cursor, body| {
            let id = [cursor.builtin(Builtin::GlobalId(0)), cursor.u32(y), cursor.u32(0)];
            cursor.with_global_id(body, id);
        });
        simplify(&mut sketch, params);
        for site in &sketch.sites().sites {
            let Some(slot) = sketch.binding(site) else { continue };
            row_footprints[slot] = row_footprints[slot].and_then(|row_footprint| {
                let (ty, by_form) = (site.access.ty, site.evaluate(&site.index));
                let cells =
                    if by_form.is_within(Interval::of(Type::I32)) { by_form.intersect(site.cells) } else { site.cells };
                if cells.is_empty() {
                    return Some(row_footprint);
                }
                row_footprint.pitch.is_multiple_of(ty.size()).then_some(())?;
                let rows = rows_of(cells, (row_footprint.pitch / ty.size()) as i64) - Interval::point(y);
                let all = i128::from(sketch.lengths[slot] / row_footprint.pitch);
                let around = [0, all, -all].into_iter().min_by_key(|around| (rows.lo + rows.hi + 2 * around).abs())?;
                let (rows, wraps) =
                    (row_footprint.rows.hull(rows + Interval::point(around)), row_footprint.wraps || around != 0);
                is_near(rows).then_some(RowFootprint {
                    rows,
                    wraps,
                    ty: row_footprint.ty.filter(|&own| own == ty),
                    ..row_footprint
                })
            });
        }
    }
}

fn rows_of(cells: Interval, pitch: i64) -> Interval {
    Interval::new(cells.lo.div_euclid(pitch.into()), cells.hi.div_euclid(pitch.into()))
}

fn is_near(rows: Interval) -> bool {
    !rows.is_empty() && rows.is_within(Interval::new(-i64::from(MAX_HALO), MAX_HALO))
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
