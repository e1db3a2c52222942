//! The product of two matrices, tiled in workgroup memory and blocked in registers:
//!
//! ```text
//! c = a * b          each workgroup takes 64 x 64 of c, and each thread 4 x 4
//!              =>    for each slab of 16 along k
//!                        load the slabs of a and b to workgroup memory
//!                        add their product to the thread's block
//! ```
//!
//! For floats, the CPU's and CUDA's drivers run a library's routine in place of this kernel.

use kernweld_compiler::graph::{Array, Product, Vouched};
use kernweld_compiler::target::Machine;

use super::{Expander, Wide, with_types};
use crate::Element;
use crate::prelude::*;

/// The threads along each side of a workgroup, and the depth of the slabs that it loads.
const THREADS: usize = 16;
/// The elements along each side of one thread's block of the result.
const BLOCK: usize = 4;
const SIDE: usize = THREADS * BLOCK;

#[kernel(workgroup_size(THREADS, THREADS))]
fn by_tiles<T: Scalar, W: Wide>(a: &[T], b: &[T], c: &mut [T], m: usize, n: usize, k: usize) {
    // The slab of `a` lies transposed. Its padding spreads it over the banks, and keeps each block aligned.
    let (of_a, of_b) =
        (workgroup::shared::<[[W; SIDE + BLOCK]; THREADS]>(), workgroup::shared::<[[W; SIDE]; THREADS]>());
    let (x, y, top, left) = (thread::local_x(), thread::local_y(), workgroup::y() * SIDE, workgroup::x() * SIDE);
    let mut sums = [[W::ZERO; BLOCK]; BLOCK];
    for depth in (0..k).step_by(THREADS) {
        for part in 0..BLOCK {
            let (row, column) = (part * THREADS + y, part * THREADS + x);
            let (has_a, has_b) = (top + row < m && depth + x < k, depth + y < k && left + column < n);
            of_a[x][row] = if has_a { a[(top + row) * k + depth + x].cast::<W>() } else { W::ZERO };
            of_b[y][column] = if has_b { b[(depth + y) * n + left + column].cast::<W>() } else { W::ZERO };
        }
        workgroup::barrier();
        for step in 0..THREADS {
            for row in 0..BLOCK {
                for column in 0..BLOCK {
                    sums[row][column] += of_a[step][y * BLOCK + row] * of_b[step][x * BLOCK + column];
                }
            }
        }
        workgroup::barrier();
    }
    for row in 0..BLOCK {
        for column in 0..BLOCK {
            let (i, j) = (top + y * BLOCK + row, left + x * BLOCK + column);
            if i < m && j < n {
                c[i * n + j] = sums[row][column].cast::<T>();
            }
        }
    }
}

impl Expander<'_> {
    pub(super) fn matmul(&mut self, a: &Array, b: &Array, output: &Array) {
        let ([m, k], [_, n]) =
            [a, b].map(|operand| operand.matrix().unwrap_or_default().map(|side| side as usize)).into();
        if k == 0 {
            return self.clear(self.handle::<u8>(output));
        }
        let element = a.element;
        let has_routine = match self.target.machine {
            Machine::Host => matches!(element, Element::F32 | Element::F64),
            // cuBLAS has `bf16` only on newer GPUs.
            Machine::Cuda => {
                matches!(element, Element::F16 | Element::F32 | Element::F64) && m.max(n).max(k) <= i32::MAX as usize
            }
            Machine::Wgpu => false,
        };
        let is_aligned =
            [a, b, output].iter().all(|operand| operand.view.footprint().start.is_multiple_of(element.size()));
        let product = Product { element, m: m as u32, n: n as u32, k: k as u32, matrices: [(0, 0), (1, 0), (2, 0)] };
        let vouched = Vouched { overwrites: vec![2], product: (has_routine && is_aligned).then_some(product) };
        let kernel = with_types!(element, T, W => by_tiles::<T, W>(self.handle(a), self.handle(b), self.handle(output), m, n, k));
        self.launch_vouching("multiply", Grid::groups([n, m].map(|side| side.div_ceil(SIDE))), kernel, vouched);
    }
}
