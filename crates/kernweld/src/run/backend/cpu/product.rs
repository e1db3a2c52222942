//! Matrix products by the `gemm` crates, a piece of the result for each core.
//!
//! How the result is cut up depends on the number of cores, and its bits must not. A routine adds up each element's
//! terms in order as long as it gets at most `DEPTH` of them at a time, and a piece that is not tiny.

use std::ops::Range;
use std::ptr::with_exposed_provenance_mut as pointer;
use std::sync::atomic::{AtomicBool, Ordering};

use gemm_common::Parallelism;
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use kernweld_compiler::graph::{Matrices, Product, Sides};
use kernweld_compiler::plan::AllocationId;

use super::workers::Workers;
use crate::Element;
use crate::run::backend::host::Bytes;
use crate::run::driver::Memories;

/// Each piece packs its own rows and columns, so large ones are faster. This bound keeps a run quick to stop.
const MAX_SIDE: usize = 1024;
/// Pieces start at multiples of this, which holds whole tiles of the crates' kernels.
const GRAIN: usize = 64;
/// No side is cut shorter than this, so a piece of two lines has more than the 256 elements that the crates call tiny.
const MIN_SIDE_IF_THIN: usize = 3 * GRAIN;
/// The terms that one call of a routine adds to each element.
const DEPTH: usize = 512;

/// Part of a row-major matrix.
#[derive(Clone, Copy)]
struct Panel {
    element: Element,
    /// `None` in a view that is empty, which stands for zeros.
    address: Option<usize>,
    rows: usize,
    columns: usize,
    /// The elements from one row to the next.
    pitch: usize,
}

/// `meter` runs each piece.
pub(super) fn multiply(
    &Product { sides, matrices }: &Product<AllocationId>,
    memories: &Memories,
    workers: &Workers,
    halt: &AtomicBool,
    meter: impl Fn(&dyn Fn()) + Sync,
) {
    let addresses = [0, 1, 2].map(|which| address(matrices[which], sides.elements()[which], memories));
    if addresses[2].is_none() {
        return;
    }
    let [m, n, k, count] = [sides.m, sides.n, sides.k, sides.count()].map(|side| side as usize);
    let [down, across] = cuts([m, n], count, workers.threads());
    let piece = |number: usize| {
        let (rows, columns) = (share(m, number / across % down, down), share(n, number % across, across));
        let starts = sides.starts((number / across / down) as u32);
        let whole = |which: usize, rows, columns| {
            let element = matrices[which].element;
            let address = addresses[which].map(|address| address + (starts[which] * element.size()) as usize);
            let [rows, columns] =
                if sides.transposed.get(which) == Some(&true) { [columns, rows] } else { [rows, columns] };
            Panel { element, address, rows, columns, pitch: columns }
        };
        let c = whole(2, m, n).part([rows.clone(), columns.clone()], false);
        let factors = (0..k).step_by(DEPTH).take_while(|_| !halt.load(Ordering::Relaxed)).map(|first| {
            let depths = first..k.min(first + DEPTH);
            let a = whole(0, m, k).part([rows.clone(), depths.clone()], sides.transposed[0]);
            [a, whole(1, k, n).part([depths, columns.clone()], sides.transposed[1])]
        });
        // SAFETY: the matrices are aligned, and inside memory that is borrowed until the workers return. The result
        // overlaps neither factor, and no two pieces of it overlap.
        unsafe { store_sum(c, factors, sides) }
    };
    let (rows, columns) = (m.div_ceil(down), n.div_ceil(across));
    let instructions = (rows * columns / 16 + rows + columns) as u64 * k as u64;
    workers.run((count * down * across) as u64, instructions, &|_, chunk| {
        meter(&|| chunk.clone().for_each(|number| piece(number as usize)));
        !halt.load(Ordering::Relaxed)
    });
}

/// Where an operand of so many elements is in this run, unless its view is empty.
fn address(
    Matrices { element, place, motion }: Matrices<AllocationId>,
    elements: u64,
    memories: &Memories,
) -> Option<usize> {
    let at = |(allocation, start): (AllocationId, u64), bytes: u64| {
        let block = memories[allocation].block().of_driver::<Bytes>().all();
        assert!(start + bytes <= block.len() as u64, "a matrix leaves its memory");
        block.as_ptr().expose_provenance() + start as usize
    };
    // SAFETY: the word is inside memory that is borrowed, and no launch is running.
    let moved =
        motion.map_or(Some(0), |word| unsafe { pointer::<u32>(at(word, 4)).read_unaligned() }.checked_sub(1))?;
    Some(at((place.0, place.1 + u64::from(moved) * element.size()), elements * element.size()))
}

/// Into how many pieces each side of a result is cut, so that each thread has as many.
fn cuts(sides: [usize; 2], count: usize, threads: usize) -> [usize; 2] {
    let least = if sides[0].min(sides[1]) * GRAIN <= 256 { MIN_SIDE_IF_THIN } else { GRAIN };
    let mut cuts = sides.map(|side| side.div_ceil(MAX_SIDE));
    loop {
        let pieces = count * cuts[0] * cuts[1];
        let longer = usize::from(sides[1] / cuts[1] > sides[0] / cuts[0]);
        let is_even = 8 * pieces >= 7 * pieces.next_multiple_of(threads);
        if is_even || sides[longer] / (cuts[longer] + 1) < least {
            return cuts;
        }
        cuts[longer] += 1;
    }
}

/// One of `count` nearly equal stretches of a side.
fn share(side: usize, number: usize, count: usize) -> Range<usize> {
    let start = |number: usize| if number == count { side } else { side / GRAIN * number / count * GRAIN };
    start(number)..start(number + 1)
}

/// Stores in `c` the sum of the products of these pairs.
///
/// # Safety
/// Each panel is valid for its type, and nothing else uses `c`.
unsafe fn store_sum(c: Panel, factors: impl Iterator<Item = [Panel; 2]>, Sides { transposed, .. }: Sides) {
    let mut copies = [const { Vec::new() }; 2];
    let mut wide = vec![0.0_f32; if c.element.size() == 2 { c.rows * c.columns } else { 0 }];
    let sums = if wide.is_empty() { c } else { c.packed_at(wide.as_mut_ptr().expose_provenance()) };
    for (number, pair) in factors.enumerate() {
        // SAFETY: the caller's promise.
        let [a, b] = [0, 1].map(|which| unsafe { pair[which].readable(&mut copies[which]) });
        // The steps down a column and along a row.
        let [of_a, of_b] = [0, 1].map(|which| {
            let pitch = [a, b][which].pitch as isize;
            if transposed[which] { [1, pitch] } else { [pitch, 1] }
        });
        let depth = if transposed[0] { a.rows } else { a.columns };
        macro_rules! gemm {
            ($routine:expr) => {{
                let [to, a, b] = [sums, a, b].map(|panel| pointer(panel.address.unwrap_or(0)));
                // SAFETY: the caller's promise, or else the panel is a copy. The routines go by columns, so they are
                // given the transposed product.
                unsafe {
                    $routine(
                        c.columns,
                        c.rows,
                        depth,
                        to,
                        sums.pitch as isize,
                        1,
                        number > 0,
                        b,
                        of_b[0],
                        of_b[1],
                        a,
                        of_a[0],
                        of_a[1],
                        1.0,
                        1.0,
                        false,
                        false,
                        false,
                        Parallelism::None,
                    )
                }
            }};
        }
        if c.element == Element::F64 {
            gemm!(gemm_f64::gemm::f64::get_gemm_fn());
        } else {
            gemm!(gemm_f32::gemm::f32::get_gemm_fn());
        }
    }
    for (row, sums) in wide.chunks_exact(c.columns).enumerate() {
        // SAFETY: the caller's promise.
        unsafe {
            match c.element {
                Element::F16 => (*c.row::<f16>(row)).convert_from_f32_slice(sums),
                _ => (*c.row::<bf16>(row)).convert_from_f32_slice(sums),
            }
        }
    }
}

impl Panel {
    /// These rows and columns of the matrix that it is, or else that it is the transpose of.
    fn part(self, [down, across]: [Range<usize>; 2], is_transposed: bool) -> Panel {
        let [rows, columns] = if is_transposed { [across, down] } else { [down, across] };
        let offset = (rows.start * self.pitch + columns.start) * self.element.size() as usize;
        Panel {
            address: self.address.map(|address| address + offset),
            rows: rows.len(),
            columns: columns.len(),
            ..self
        }
    }

    /// One of the same shape, with no gaps, and with `f32`s in place of narrower floats.
    fn packed_at(self, address: usize) -> Panel {
        let element = if self.element == Element::F64 { Element::F64 } else { Element::F32 };
        Panel { element, address: Some(address), pitch: self.columns, ..self }
    }

    fn row<T>(self, row: usize) -> *mut [T] {
        let first = pointer::<T>(self.address.unwrap_or(0)).wrapping_add(row * self.pitch);
        std::ptr::slice_from_raw_parts_mut(first, self.columns)
    }

    /// Itself if a routine can read it, and otherwise a copy in `room`.
    ///
    /// # Safety
    /// It is valid for its type.
    unsafe fn readable(self, room: &mut Vec<u64>) -> Panel {
        if self.address.is_some() && self.element.size() > 2 {
            return self;
        }
        room.resize((self.rows * self.columns).div_ceil(if self.element == Element::F64 { 1 } else { 2 }), 0);
        let rows = bytemuck::cast_slice_mut::<u64, f32>(room).chunks_exact_mut(self.columns).take(self.rows);
        for (row, copy) in rows.enumerate().filter(|_| self.address.is_some()) {
            // SAFETY: the caller's promise.
            unsafe {
                match self.element {
                    Element::F16 => (*self.row::<f16>(row)).convert_to_f32_slice(copy),
                    _ => (*self.row::<bf16>(row)).convert_to_f32_slice(copy),
                }
            }
        }
        self.packed_at(room.as_mut_ptr().expose_provenance())
    }
}
