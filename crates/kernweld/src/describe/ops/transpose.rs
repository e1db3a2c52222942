//! Transposing a matrix.

use kernweld_compiler::graph::Array;

use super::{Expander, with_bits};
use crate::prelude::*;

const SIDE: usize = 32;
const ROWS_AT_ONCE: usize = 8;

/// A tile turns in workgroup memory, so that loads and stores both run along rows. Its extra column spreads the cells
/// of a column over the banks.
#[kernel(workgroup_size(SIDE, ROWS_AT_ONCE))]
fn by_tiles<T: Scalar>(x: &[T], y: &mut [T], rows: usize, columns: usize) {
    let tile = workgroup::shared::<[[T; SIDE + 1]; SIDE]>();
    let (top, left, lane) = (workgroup::y() * SIDE, workgroup::x() * SIDE, thread::local_x());
    for iteration in 0..SIDE / ROWS_AT_ONCE {
        let line = iteration * ROWS_AT_ONCE + thread::local_y();
        let is_inside = top + line < rows && left + lane < columns;
        tile[line][lane] = if is_inside { x[(top + line) * columns + left + lane] } else { T::ZERO };
    }
    workgroup::barrier();
    for iteration in 0..SIDE / ROWS_AT_ONCE {
        let line = iteration * ROWS_AT_ONCE + thread::local_y();
        if left + line < columns && top + lane < rows {
            y[(left + line) * rows + top + lane] = tile[lane][line];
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
