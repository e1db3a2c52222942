//! Transposing a matrix. Done cell by cell, either the loads or the stores would be strided. So each tile goes through
//! workgroup memory, and both are coalesced:
//!
//! ```text
//! y = transpose x          tile[r][c] = x[top + r][left + c]
//!                    =>    barrier
//!                          y[left + r][top + c] = tile[c][r]
//! ```

use kernweld_compiler::graph::Array;

use super::{Expander, with_bits};
use crate::prelude::*;

const SIDE: usize = 32;
const ROWS_AT_ONCE: usize = 8;

/// The tile has an extra column, which spreads the cells of a column over the banks of workgroup memory.
#[kernel(workgroup_size(SIDE, ROWS_AT_ONCE))]
fn by_tiles<T: Scalar>(x: &[T], y: &mut [T], rows: usize, columns: usize) {
    let tile = workgroup::shared::<[[T; SIDE + 1]; SIDE]>();
    let (top, left, local_id) = (workgroup::y() * SIDE, workgroup::x() * SIDE, thread::local_x());
    for iteration in 0..SIDE / ROWS_AT_ONCE {
        let line = iteration * ROWS_AT_ONCE + thread::local_y();
        let is_inside = top + line < rows && left + local_id < columns;
        tile[line][local_id] = if is_inside { x[(top + line) * columns + left + local_id] } else { T::ZERO };
    }
    workgroup::barrier();
    for iteration in 0..SIDE / ROWS_AT_ONCE {
        let line = iteration * ROWS_AT_ONCE + thread::local_y();
        if left + line < columns && top + local_id < rows {
            y[(left + line) * rows + top + local_id] = tile[local_id][line];
        }
    }
}

/// For a matrix so thin that tiles would be mostly empty.
#[kernel]
fn by_elements<T: Scalar>(x: &[T], y: &mut [T], rows: usize, columns: usize) {
    let i = thread::x();
    y[i] = x[i % rows * columns + i / rows];
}

impl Expander<'_> {
    pub(super) fn transpose(&mut self, input: &Array, output: &Array) {
        let [rows, columns] = input.matrix().unwrap_or_default().map(|side| side as usize);
        let (grid, kernel) = with_bits!(input.element, Bits => {
            let (x, y) = (self.handle::<Bits>(input), self.handle(output));
            if rows.min(columns) <= ROWS_AT_ONCE {
                return self.launch("move", y.len(), by_elements(x, y, rows, columns));
            }
            (Grid::groups([columns, rows].map(|side| side.div_ceil(SIDE))), by_tiles(x, y, rows, columns))
        });
        self.launch_overwriting("move", grid, kernel, &[1]);
    }
}
