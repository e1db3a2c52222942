//! Thread coarsening, with index-set splitting at the edges (part of the pass `coarsen`).
//!
//! With one thread for each element, neighbouring threads of a stencil load the same cells and repeat the same edge
//! tests. Here each thread of a free kernel takes a block of elements, which share their loads and whatever follows
//! from them. Blocks in the interior run a version of the kernel that has no edge tests:
//!
//! ```text
//! y[i] = x[max(i, 1) - 1] + x[i]          if the block 4 * i..4 * i + 4 is in the interior
//!                                             v = x[4 * i - 1..4 * i + 4]              5 loads, not 8
//!                                   =>        y[4 * i + j] = v[j] + v[j + 1]           for each j in 0..4
//!                                         else
//!                                             run the old kernel for each of its elements
//! ```
//!
//! The cost model asks this module what a launch will cost, and `legalize` applies the choice.

mod jam;

use super::cost::Rates;
use super::simplify::{remove_dead_code, simplify, simplify_for_any_grid};
use crate::analysis::{LANES_PER_CORE, Use};
use crate::flow::{Body, Coarsening, Count, Extents, ParamTable, Sketch, Work};
use crate::ir::{Binary, Builtin, Compare, Cursor, Emit, If, Kernel, Op, StmtKind, Value, any_stmt, walk};
use crate::target::{Machine, Target};

/// The elements along x in a GPU thread's block: 128 bits of them. On the CPU, x is already the lanes of a vector.
pub const WIDTH: u32 = 4;
/// The widest edge that is given up to have an interior.
const MAX_MARGIN: u32 = 8;
/// The most statements in a block, counted before its elements share any. A larger block would run short of registers.
const MAX_BLOCK_SIZE: usize = 8000;
/// A block that holds more values than this at once leaves few threads resident.
const MAX_PRESSURE: usize = 96;
/// The operations that a GPU does in the time that its shared cache takes for a byte.
const SHARED_CACHE_OPERATIONS: f64 = 6.0;
/// The rows of each array that a multiprocessor's own cache keeps, as a workgroup moves along them.
const ROWS_KEPT: f64 = 3.0;
/// A version has to be this much cheaper than the last to be worth its code.
const WORTHWHILE: f64 = 0.87;

/// The best way to coarsen a body, by the cost model.
pub fn choose<'a>(body: &'a Body, target: &Target, params: &ParamTable) -> &'a Coarsening {
    body.coarsening.get_or_init(|| {
        let is_host = target.machine == Machine::Host;
        let operations_of = |sketch: &Sketch| operations_on(target, sketch);
        let operations = body.work.operations + if is_host { body.work.shuffles } else { 0.0 };
        let mut best = Coarsening { block: [1, 1], interior: None, operations };
        let rates = Rates::of(target);
        let arithmetic_matters = |operations| {
            let (memory, arithmetic) = rates.times(Work { operations, ..body.work });
            arithmetic > 0.25 * memory.max(rates.launch)
        };
        // Without several loads there is nothing to share, and hardly an edge.
        let mut loads = 0;
        walk(&body.kernel.body, &mut |stmt| loads += usize::from(stmt.kind.reads()));
        if !is_host && loads >= 2 && matches!(body.kernel.workgroup, Some([_, 1, 1])) && !body.is_tiled {
            best.operations += across_rows(body);
        }
        if body.kernel.workgroup.is_some() || body.fixed_grid().is_none() || loads < 2 {
            return best;
        }
        best.operations = if is_host { best.operations } else { operations_of(body) };
        if arithmetic_matters(best.operations)
            && let Some((interior, margins)) = interior(body, params)
        {
            best.operations = operations_of(&interior);
            best.interior = Some((interior.kernel, margins));
        }
        let is_wide = |found: &Use| found.writes && found.owner.as_ref().is_some_and(|owner| owner.stride >= Some(16));
        let stores_wide = body.footprints.iter().flat_map(|footprint| &footprint.uses).any(is_wide);
        let width = if is_host || stores_wide { 1 } else { WIDTH };
        // Where rows are not aligned for wide accesses, a column shares more.
        let has_columns = width > 1 && !body.sites().has_aligned_rows();
        let columns = [[1, 2], [1, 4], [1, 8]].into_iter().filter(|_| has_columns);
        for block in [[width, 1], [width, 2], [width, 4]].into_iter().chain(columns) {
            let reads_neighbours = body
                .footprints
                .iter()
                .any(|footprint| footprint.uses.len() > 1 || footprint.uses.iter().any(|found| found.owner.is_none()));
            if block != [1, 1]
                && reads_neighbours
                && arithmetic_matters(best.operations)
                && can_block(body, &best, block, target)
            {
                let coarsening = Coarsening { block, ..best.clone() };
                let operations =
                    operations_of(&coarsened(body, &coarsening, false, params)) / f64::from(block[0] * block[1]);
                if operations < WORTHWHILE * best.operations {
                    best = Coarsening { operations, ..coarsening };
                }
            }
        }
        if is_host && let Some((_, margins)) = &best.interior {
            best.operations += at_edges(body, *margins);
        }
        best
    })
}

/// The best block for a free kernel whose threads all go round its loops alike, if one pays. The cost model leaves this
/// out, since it depends on the loads that `legalize` takes out of those loops.
pub fn choose_for_loops(body: &Body, target: &Target, params: &ParamTable) -> Option<[u32; 2]> {
    let is_host = target.machine == Machine::Host;
    let mut best = (None, operations_on(target, body));
    let blocks: &[[u32; 2]] = if is_host { &[[1, 2], [1, 4]] } else { &[[2, 1], [WIDTH, 1], [WIDTH, 2], [WIDTH, 4]] };
    for &block in blocks.iter().filter(|&&block| can_jam(body, block, target)) {
        let sketch = coarsened(body, &Coarsening { block, interior: None, operations: 0.0 }, false, params);
        let operations = operations_on(target, &sketch) / f64::from(block[0] * block[1]);
        if operations < WORTHWHILE * best.1 && sketch.kernel.pressure() <= MAX_PRESSURE {
            best = (Some(block), operations);
        }
    }
    best.0
}

/// The operations of one thread, with what strided accesses add on this kind of device.
fn operations_on(target: &Target, sketch: &Sketch) -> f64 {
    let sites = sketch.sites();
    sites.operations + if target.machine == Machine::Host { sites.shuffles() } else { sites.cache_line_operations() }
}

/// What a thread of a GPU pays for a stencil if its workgroup lies along one row, as that of a sum does. Its neighbours
/// above and below then run elsewhere, so most rows come from the cache that all multiprocessors share.
fn across_rows(body: &Body) -> f64 {
    let again = body.sites().bytes_of_rows(&body.kernel) - ROWS_KEPT * body.work.bytes / body.work.threads;
    SHARED_CACHE_OPERATIONS * again.max(0.0)
}

/// The operations that the edges add to an average thread on the CPU. A vector that touches a margin runs the kernel as
/// it was written.
fn at_edges(body: &Body, margins: [u32; 3]) -> f64 {
    let share = |axis: usize| {
        let step = if axis == 0 { LANES_PER_CORE } else { 1.0 };
        let margin = (f64::from(margins[axis]) / step).ceil() * step;
        2.0 * margin / f64::from(body.grid[axis].fixed().unwrap_or(u32::MAX).max(1))
    };
    (0..3).map(share).sum::<f64>().min(1.0) * body.work.operations + body.sites().gathers_at_ends()
}

/// Whether a kernel without loops can have such blocks.
pub fn can_block(body: &Body, coarsening: &Coarsening, block: [u32; 2], target: &Target) -> bool {
    let kernel = coarsening.interior.as_ref().map_or(&body.kernel, |(kernel, _)| kernel);
    has_room(body, kernel, block, target.resident_threads) && !any_stmt(&kernel.body, &StmtKind::is_loop)
}

/// Whether a kernel with loops can. Its threads have several chains of work each, so fewer keep the device busy.
pub fn can_jam(body: &Body, block: [u32; 2], target: &Target) -> bool {
    has_room(body, &body.kernel, block, target.resident_threads / 2) && jam::has_only_uniform_loops(&body.kernel)
}

/// Whether blocks leave so many threads, and a kernel of a sensible size.
fn has_room(body: &Body, kernel: &Kernel, block: [u32; 2], least_threads: u32) -> bool {
    let elements = block[0] * block[1];
    let threads = body
        .grid
        .iter()
        .fold(1_u64, |product, extent| product.saturating_mul(extent.fixed().unwrap_or(u32::MAX).into()));
    threads >= u64::from(elements) * u64::from(least_threads)
        && (0..2).all(|axis| block[axis] == 1 || body.grid[axis].fixed().is_none_or(|extent| extent >= 4 * block[axis]))
        && kernel.size() * elements as usize <= MAX_BLOCK_SIZE
        && kernel.private_bytes() == 0
}

/// The kernel as it simplifies away from the edges, and the narrowest margins for which it does.
fn interior(body: &Body, params: &ParamTable) -> Option<(Sketch, [u32; 3])> {
    let tests_edges = |kind: &StmtKind| matches!(kind, StmtKind::Let(_, Op::Binary(Binary::Min | Binary::Max | Binary::Rem, a, _) | Op::Compare(_, a, _)) if body.kernel.types[*a].is_integer());
    any_stmt(&body.kernel.body, &tests_edges).then_some(())?;
    let within = |margin: u32| {
        let margins = body.grid.map(|extent| margin.min(extent.fixed().unwrap_or(0) / 8));
        let mut sketch = Sketch::clone(body);
        sketch.kernel.rebuild(|cursor, rest| {
            let inside = in_interior(cursor, &body.grid, [margins; 2], [1, 1], params);
            cursor.when(inside, |cursor| cursor.append(rest));
        });
        simplify(&mut sketch, params);
        // What is left is right only inside the margins, and the coarsened kernel runs it only there.
        if margins != [0; 3]
            && let Some(StmtKind::If(branch)) = sketch.kernel.body.last().map(|stmt| stmt.kind.clone())
        {
            sketch.kernel.body.pop();
            sketch.kernel.body.extend(branch.then);
            remove_dead_code(&mut sketch.kernel);
        }
        (sketch.sites().operations, sketch, margins)
    };
    let widest = within(MAX_MARGIN);
    (widest.0 < WORTHWHILE * body.work.operations).then_some(())?;
    let (_, sketch, margins) =
        [1, 2, 4].into_iter().map(within).find(|narrower| narrower.0 <= widest.0).unwrap_or(widest);
    Some((sketch, margins))
}

/// Whether all of this thread's block is inside the grid, and its margins at the start and at the end.
fn in_interior(
    cursor: &mut Cursor<'_>,
    grid: &Extents,
    [margins, at_end]: [[u32; 3]; 2],
    block: [u32; 2],
    params: &ParamTable,
) -> Value {
    let mut inside = cursor.bool(true);
    for (axis, size) in [block[0], block[1], 1].into_iter().enumerate() {
        let (id, extent) = (cursor.builtin(Builtin::GlobalId(axis as u8)), params.emit_extent(grid[axis], cursor));
        let end = cursor.binary_u32(Binary::Sub, extent, at_end[axis]);
        let (first, end) = (cursor.u32(margins[axis].div_ceil(size)), cursor.binary_u32(Binary::Div, end, size));
        inside = cursor.and_within(inside, id, first..end);
    }
    inside
}

/// The kernel with one thread for each block. Without its edges it is good only for counting operations. Where the
/// grid is a param, the caller still has to divide that.
pub fn coarsened(body: &Body, coarsening: &Coarsening, with_edges: bool, params: &ParamTable) -> Sketch {
    if jam::has_only_uniform_loops(&body.kernel) && coarsening.interior.is_none() {
        return with_rows_together(coarsening.block[1], body, coarsening, with_edges, params);
    }
    let row_by_row = with_rows_together(1, body, coarsening, with_edges, params);
    let (rows, pressure) = (coarsening.block[1], row_by_row.kernel.pressure());
    if rows == 1 || pressure <= MAX_PRESSURE {
        return row_by_row;
    }
    // All that a tall stencil loads for one row is held for the next, unless the rows advance together.
    let together = with_rows_together(rows, body, coarsening, with_edges, params);
    if together.kernel.pressure() < pressure { together } else { row_by_row }
}

/// The statements of the elements in so many rows of a block are interleaved.
fn with_rows_together(
    rows: u32,
    body: &Body,
    coarsening: &Coarsening,
    with_edges: bool,
    params: &ParamTable,
) -> Sketch {
    let Coarsening { block, interior, .. } = coarsening;
    let (fast, margins) = interior.as_ref().map_or((&body.kernel, [0; 3]), |(kernel, margins)| (kernel, *margins));
    let has_loops = jam::has_only_uniform_loops(fast);
    let mut sketch = Sketch { kernel: Kernel::new(None), grid: body.grid, lengths: body.lengths.clone() };
    for (extent, &size) in sketch.grid.iter_mut().zip(block) {
        *extent = extent.fixed().map_or(*extent, |count| Count::Fixed(count.div_ceil(size)));
    }
    sketch.kernel.rebuild(|cursor, _| {
        let [x, y, z] = cursor.ids(Builtin::GlobalId);
        let corner = [cursor.binary_u32(Binary::Mul, x, block[0]), cursor.binary_u32(Binary::Mul, y, block[1])];
        let element = |cursor: &mut Cursor<'_>, kernel: &Kernel, [x, y]: [Value; 2]| {
            let body = cursor.import(kernel, Kernel::binding_memory);
            cursor.nested(|cursor| cursor.with_global_id(body, [x, y, z])).0
        };
        let (then, ()) = cursor.nested(|cursor| {
            let mut copies = Vec::new();
            for row in 0..block[1] {
                for column in 0..block[0] {
                    let id = [
                        cursor.binary_u32(Binary::Add, corner[0], column),
                        cursor.binary_u32(Binary::Add, corner[1], row),
                    ];
                    copies.push(element(cursor, fast, id));
                }
                if (row + 1).is_multiple_of(rows) {
                    let copies = std::mem::take(&mut copies);
                    if has_loops { jam::jam(cursor, fast, copies) } else { cursor.interleave(copies) }
                }
            }
        });
        let (otherwise, ()) = cursor.nested(|cursor| {
            let mut left = |axis: usize| {
                let extent = params.emit_extent(body.grid[axis], cursor);
                let left = cursor.binary(Binary::Sub, extent, corner[axis]);
                cursor.binary_u32(Binary::Min, left, if with_edges { block[axis] } else { 0 })
            };
            let [columns, rows] = [left(0), left(1)];
            let (zero, count) = (cursor.u32(0), cursor.binary(Binary::Mul, columns, rows));
            cursor.count_from(zero, count, 1, |cursor, position| {
                let offsets =
                    [cursor.binary(Binary::Rem, position, columns), cursor.binary(Binary::Div, position, columns)];
                let id = [0, 1].map(|axis| {
                    if block[axis] == 1 {
                        corner[axis]
                    } else {
                        cursor.binary(Binary::Add, corner[axis], offsets[axis])
                    }
                });
                let body = element(cursor, &body.kernel, id);
                cursor.append(body);
            });
        });
        // Which edge tests fold in the last whole block depends on the remainder of the extent, so it is left out.
        let mut at_end = margins;
        for axis in (0..2).filter(|&axis| params.is_resizable && interior.is_none() && !has_loops && block[axis] > 1) {
            at_end[axis] = body.grid[axis].fixed().map_or(0, |extent| block[axis].min(extent));
        }
        let mut condition = in_interior(cursor, &body.grid, [margins, at_end], *block, params);
        if body.grid[0].fixed().is_none() {
            let checked = cursor.u32(least_bounds_check(&body.kernel) / block[0]);
            let in_bounds = cursor.compare(Compare::Lt, x, checked);
            condition = cursor.binary(Binary::And, condition, in_bounds);
        }
        cursor.push(StmtKind::If(If { condition, then, otherwise, merges: Vec::new() }));
    });
    if with_edges {
        simplify_for_any_grid(&mut sketch, [block[0] > 1, block[1] > 1, false], params)
    } else {
        simplify(&mut sketch, params)
    }
    sketch
}

/// The least `len` among the kernel's bounds checks `id < len`. Where the grid is a param such checks remain, and
/// threads below this id need none.
fn least_bounds_check(kernel: &Kernel) -> u32 {
    let definitions = kernel.definitions();
    let mut least = u32::MAX;
    walk(&kernel.body, &mut |stmt| {
        if let Some(Op::Compare(Compare::Lt, id, len)) =
            stmt.kind.access().and_then(|access| definitions[access.guard?])
            && let (Some(Op::Builtin(Builtin::GlobalId(0))), Some(Op::Const(len))) = (definitions[id], definitions[len])
        {
            least = least.min(len as u32);
        }
    });
    least
}
