//! Region analysis, as in Halide's bounds inference: which cells of an array the threads of a launch touch.
//!
//! A kernel's indices are flat, and its edge rules make them piecewise. The analysis splits each access into cases in
//! which the index is affine, and splits that index by the array's pitches. For a row of 100 cells:
//!
//! ```text
//! a[y * 100 + max(x - 1, 0)]    =>    threads x in 0..=0:   cell (0, y),      offset (0, 0)
//!                                     threads x in 1..=99:  cell (x - 1, y),  offset (-1, 0)
//! ```
//!
//! The cells that loads may reach are the region that a launch *requires*. Those that stores are sure to reach are the
//! region that it *provides*.

mod boxes;
mod cases;
mod layout;
mod maps;
#[cfg(test)]
mod tests;

pub use boxes::{Bounds, Region};
pub use layout::Layout;
pub use maps::{AccessMap, access_maps, spaced_access_maps};
