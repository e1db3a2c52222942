//! Matrix products by the `matrixmultiply` crate, a piece of the result for each core.

use std::sync::atomic::{AtomicBool, Ordering};

use kernweld_compiler::graph::Product;
use kernweld_compiler::plan::AllocationId;

use super::workers::Workers;
use crate::Element;
use crate::run::backend::host::Bytes;
use crate::run::driver::Memories;

/// Each piece packs its own rows and columns, so large ones are faster. This bound keeps a run quick to stop.
const MAX_SIDE: usize = 1024;
/// A piece's sides are multiples of this, which holds whole tiles of the crate's kernels.
const GRAIN: usize = 16;

/// `meter` runs each piece.
pub(super) fn multiply(
    product: &Product<AllocationId>,
    memories: &Memories,
    workers: &Workers,
    halt: &AtomicBool,
    meter: impl Fn(&dyn Fn()) + Sync,
) {
    let [m, n, k] = [product.m, product.n, product.k].map(|side| side as usize);
    let (mut rows, mut columns) = (m, n);
    let pieces = |rows, columns| m.div_ceil(rows) * n.div_ceil(columns);
    while rows.max(columns) > MAX_SIDE || pieces(rows, columns) < workers.threads() && rows.max(columns) > 2 * GRAIN {
        let longer = if rows >= columns { &mut rows } else { &mut columns };
        *longer = longer.div_ceil(2).next_multiple_of(GRAIN);
    }
    let [a, b, c] = product.matrices;
    let addresses = [(a, m * k), (b, k * n), (c, m * n)].map(|((allocation, start), elements)| {
        let block = memories[allocation].block().of_driver::<Bytes>().all();
        assert!(start + elements as u64 * product.element.size() <= block.len() as u64, "a matrix leaves its memory");
        block.as_ptr().expose_provenance() + start as usize
    });
    let piece = |number: usize| {
        let (top, left) = (number / n.div_ceil(columns) * rows, number % n.div_ceil(columns) * columns);
        let (rows, columns) = (rows.min(m - top), columns.min(n - left));
        macro_rules! gemm {
            ($routine:ident, $ty:ty) => {{
                let [a, b, c] = addresses.map(std::ptr::with_exposed_provenance_mut::<$ty>);
                // SAFETY: the matrices are aligned, and inside memory that is borrowed until the workers return. The
                // result overlaps neither factor, and no two pieces of it overlap.
                unsafe {
                    let (a, b, c) = (a.add(top * k), b.add(left), c.add(top * n + left));
                    matrixmultiply::$routine(
                        rows, k, columns, 1.0, a, k as isize, 1, b, n as isize, 1, 0.0, c, n as isize, 1,
                    )
                }
            }};
        }
        if product.element == Element::F32 { gemm!(sgemm, f32) } else { gemm!(dgemm, f64) }
    };
    let instructions = (rows * columns / GRAIN + rows + columns) as u64 * k as u64;
    workers.run(pieces(rows, columns) as u64, instructions, &|_, chunk| {
        meter(&|| chunk.clone().for_each(|number| piece(number as usize)));
        !halt.load(Ordering::Relaxed)
    });
}
