//! A product that is tiled in workgroup memory and blocked in registers:
//!
//! ```text
//! c = a b          each workgroup takes up to 128 x 128 of c, and each thread 8 x 8 of that
//!            =>    load the first slabs of a and b to registers
//!                  for each slab along k
//!                      store the registers to workgroup memory
//!                      load the next slabs, which arrive meanwhile
//!                      add the slabs' product to the thread's block
//! ```
//!
//! Everything moves in *quads* of four adjacent elements, which a GPU loads and stores as one. In workgroup memory both
//! slabs have `k` as their slow axis. A thread's block is one quad out of every 16 along each side, so that neighbours
//! read adjacent quads, and no two want different words of one bank.

use super::operands::{Layout, Operands, Shape, load};
use super::{MAX_PARTS, Way};
use crate::Launch;
use crate::describe::ops::{Expander, Wide};
use crate::prelude::*;

const QUAD: usize = 4;
/// The threads along each side of a workgroup.
const ACROSS: usize = 16;
const THREADS: usize = ACROSS * ACROSS;
/// A tile's side is one or two spans.
const SPAN: usize = QUAD * ACROSS;
/// The most elements along each side of a thread's block.
const BLOCK: usize = 2 * QUAD;
/// A slab has at most a quad for each thread, and one of padding for each step along `k`.
const SLAB: usize = QUAD * (THREADS + THREADS / ACROSS);
/// The workgroups that keep a GPU busy.
const BUSY_GROUPS: usize = 128;
/// The fewest terms in a part. With fewer, adding up the parts would take longer than they save.
const MIN_RUN: usize = 128;

#[derive(Clone, Copy, Value)]
pub(super) struct Tile {
    rows: usize,
    columns: usize,
    /// The steps along `k` in one slab.
    depth: usize,
    /// The slabs in each part.
    slabs: usize,
    parts: usize,
}

/// A thread's quad of one factor's slabs.
#[derive(Clone, Copy, Value)]
struct Quad {
    layout: Layout,
    /// The tile's number of lines, and the first of them.
    side: usize,
    first: usize,
    /// Where the quad starts in the slab.
    line: usize,
    step: usize,
}

/// A quad along `k` is stored down a column of the slab. A warp has 16 lines of two such quads, which the padding puts 16
/// banks apart.
#[helper]
fn own_quad(layout: Layout, side: usize, group: usize) -> Quad {
    let own = thread::local_x();
    let (line, step) = if layout.is_along_k {
        (own / 2 % side, (own / (2 * side) * 2 + own % 2) * QUAD)
    } else {
        (own % (side / QUAD) * QUAD, own / (side / QUAD))
    };
    Quad { layout, side, first: group * side, line, step }
}

/// Loads a quad of the slab at `depth`. Past an edge it repeats the last elements, so that no load is under a branch.
#[helper]
fn fetch<T: Scalar, W: Wide>(
    cells: &[T],
    words: &[u32],
    start: usize,
    quad: Quad,
    depth: usize,
    k: usize,
) -> [W; QUAD] {
    let (Layout { lines, is_along_k, packing, .. }, line, step) =
        (quad.layout, quad.first + quad.line, depth + quad.step);
    let (row, rows, column, columns) = if is_along_k { (line, lines, step, k) } else { (step, k, line, lines) };
    let (start, mut found) = (start + row.min(rows - 1) * columns, [W::ZERO; QUAD]);
    if columns.is_multiple_of(QUAD) {
        let run = load::<T, W>(cells, words, packing, start + (column / QUAD).min(columns / QUAD - 1) * QUAD, QUAD);
        found = [run[0], run[1], run[2], run[3]];
    } else {
        for at in 0..QUAD {
            found[at] = cells[start + (column + at).min(columns - 1)].cast::<W>();
        }
    }
    found
}

/// Stores a quad in its slab, with zeros past `k`. The lines past the edge only reach sums that are not stored.
#[helper]
fn stash<W: Wide>(slab: &mut [W; SLAB], found: [W; QUAD], quad: Quad, depth: usize, k: usize, tile: Tile) {
    if thread::local_x() < quad.side * tile.depth / QUAD {
        for (at, &value) in found.iter().enumerate() {
            let (line, step) =
                if quad.layout.is_along_k { (quad.line, quad.step + at) } else { (quad.line + at, quad.step) };
            slab[step * (quad.side + QUAD) + line] = if depth + step < k { value } else { W::ZERO };
        }
    }
}

/// The line of the tile that one of a thread's is.
#[helper]
fn line_of(own: usize, at: usize) -> usize {
    at / QUAD * SPAN + own * QUAD + at % QUAD
}

#[kernel(workgroup_size(THREADS))]
fn by_tiles<A: Scalar, B: Scalar, C: Scalar, W: Wide>(
    c: &mut [C],
    a: &[A],
    a_words: &[u32],
    b: &[B],
    b_words: &[u32],
    shape: Shape,
    tile: Tile,
) {
    let (slab_a, slab_b) = (workgroup::shared::<[W; SLAB]>(), workgroup::shared::<[W; SLAB]>());
    let (x, y) = (thread::local_x() % ACROSS, thread::local_x() / ACROSS);
    let (height, width) = (tile.rows / ACROSS, tile.columns / ACROSS);
    let (number, first) = (workgroup::z() % shape.count, workgroup::z() / shape.count * tile.slabs * tile.depth);
    let (of_a, of_b) = (own_quad(shape.a, tile.rows, workgroup::y()), own_quad(shape.b, tile.columns, workgroup::x()));
    let (start_a, start_b) = (shape.start(shape.a, number), shape.start(shape.b, number));

    let mut next_a = fetch::<A, W>(a, a_words, start_a, of_a, first, shape.k);
    let mut next_b = fetch::<B, W>(b, b_words, start_b, of_b, first, shape.k);
    let mut sums = [[W::ZERO; BLOCK]; BLOCK];
    for slab in 0..tile.slabs {
        let depth = first + slab * tile.depth;
        stash(slab_a, next_a, of_a, depth, shape.k, tile);
        stash(slab_b, next_b, of_b, depth, shape.k, tile);
        workgroup::barrier();
        next_a = fetch::<A, W>(a, a_words, start_a, of_a, depth + tile.depth, shape.k);
        next_b = fetch::<B, W>(b, b_words, start_b, of_b, depth + tile.depth, shape.k);
        for step in 0..tile.depth {
            let mut row = [W::ZERO; BLOCK];
            for j in 0..width {
                row[j] = slab_b[step * (tile.columns + QUAD) + line_of(x, j)];
            }
            for i in 0..height {
                let scale = slab_a[step * (tile.rows + QUAD) + line_of(y, i)];
                for j in 0..width {
                    sums[i][j] += scale * row[j];
                }
            }
        }
        workgroup::barrier();
    }

    let (m, n) = (shape.a.lines, shape.b.lines);
    // The stores of a quad are one only if they have one condition.
    let run = if n.is_multiple_of(QUAD) { QUAD } else { 1 };
    for i in 0..height {
        let row = of_a.first + line_of(y, i);
        for piece in 0..width / run {
            let place = (of_b.first + line_of(x, piece * run)) / run;
            // With these bounds the analysis needs no conditions to see that the stores are inside.
            let first = (workgroup::z() * m + row.min(m - 1)) * n + place.min(n / run - 1) * run;
            if row < m && place < n / run {
                for at in 0..run {
                    c[first + at] = sums[i][piece * run + at].cast::<C>();
                }
            }
        }
    }
}

impl Tile {
    /// The largest that keeps the device busy, with `k` whole. `bytes` is the size of one sum.
    pub fn whole(expander: &Expander<'_>, shape: Shape, bytes: usize) -> Tile {
        Tile::largest(expander, shape, bytes, 1)
    }

    /// As [`Tile::whole`], but `k` may be cut into parts.
    pub fn for_shape(expander: &Expander<'_>, shape: Shape, bytes: usize) -> Tile {
        Tile::largest(
            expander,
            shape,
            bytes,
            if expander.is_gpu() { (shape.k / MIN_RUN).clamp(1, MAX_PARTS) } else { 1 },
        )
    }

    fn largest(expander: &Expander<'_>, shape: Shape, bytes: usize, most_parts: usize) -> Tile {
        let (m, n) = (shape.a.lines, shape.b.lines);
        let groups = |[rows, columns]: [usize; 2]| shape.count * m.div_ceil(rows) * n.div_ceil(columns);
        // A long side must not be much emptier than two short ones.
        let side = |len: usize| {
            if 4 * len.next_multiple_of(2 * SPAN) <= 5 * len.next_multiple_of(SPAN) { 2 * SPAN } else { SPAN }
        };
        let large = [side(m), side(n)];
        let pays = expander.is_gpu() && bytes == 4 && groups(large) * most_parts.div_ceil(4) >= BUSY_GROUPS;
        let [rows, columns] = if pays { large } else { [SPAN; 2] };
        let depth = QUAD * THREADS / rows.max(columns);
        let wanted = if groups([rows, columns]) >= BUSY_GROUPS { 1 } else { 2 * BUSY_GROUPS / groups([rows, columns]) };
        let slabs = shape.k.div_ceil(depth * wanted.min(most_parts));
        Tile { rows, columns, depth, slabs, parts: shape.k.div_ceil(depth * slabs) }
    }
}

impl Way for Tile {
    fn parts(self) -> usize {
        self.parts
    }

    fn launch<A: Scalar, B: Scalar, C: Scalar, W: Wide>(
        self,
        c: BufferRef<C>,
        Operands { a, b, shape }: Operands<A, B>,
    ) -> (Grid, Launch) {
        let groups =
            [shape.b.lines.div_ceil(self.columns), shape.a.lines.div_ceil(self.rows), self.parts * shape.count];
        (Grid::groups(groups), by_tiles::<A, B, C, W>(c, a.cells, a.words, b.cells, b.words, shape, self))
    }
}
