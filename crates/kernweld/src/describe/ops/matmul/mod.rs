//! Matrix products. Each takes the first of these ways that suits it:
//!
//! | the product | runs as | in |
//! | --- | --- | --- |
//! | has one row or column, and the matrix lies in memory along `k` | a team of threads for each element | `rows` |
//! | has one row or column otherwise, on the CPU | a workgroup for each strip of columns | `strips` |
//! | has one row or column otherwise, or is a batch of tiny matrices | a thread for each element | `elements` |
//! | is of floats, on the CPU or on CUDA | a library's routine | `library` |
//! | any other | a workgroup for each tile | `tiles` |
//!
//! Where the result is too small to keep a device busy, `k` is cut into parts, and another launch adds those up (split-K).
//! `operands` has the loads that the kernels share, and `transposes` turns a `transpose` before a product into a flag.

mod elements;
mod library;
mod operands;
mod rows;
mod strips;
mod tiles;
pub(super) mod transposes;

use kernweld_compiler::graph::{Array, Factors, Sides, Vouched};

use super::{Expander, Wide, convert, with_types};
use crate::prelude::*;
use crate::{Element, Launch, bf16, f16};
use operands::{Operand, Operands};

/// A matrix of at most this many elements would leave a tile mostly empty.
const TINY: usize = 256;
/// A thread takes a sum of this many terms alone, however they lie.
const SHORT: usize = 16;
/// The most parts that one thread adds up.
const MAX_PARTS: usize = 128;

/// One of the kernels, with its division of the work.
trait Way: Copy {
    /// How many parts `k` is cut into. The kernel stores a whole result for each.
    fn parts(self) -> usize;

    /// The launch that multiplies, and adds up in `W`. It stores to its first argument, once to each element.
    fn launch<A: Scalar, B: Scalar, C: Scalar, W: Wide>(
        self,
        c: BufferRef<C>,
        operands: Operands<A, B>,
    ) -> (Grid, Launch);
}

/// `parts` is `[count, len]`, and `sums` has a row for each `MAX_PARTS` of its rows.
#[kernel]
fn add_parts<W: Wide, C: Scalar>(sums: &mut [C], parts: &[W], count: usize, len: usize) {
    let (first, column, mut sum) = (thread::x() / len * MAX_PARTS, thread::x() % len, W::ZERO);
    for part in 0..count.min(MAX_PARTS) {
        if first + part < count {
            sum += parts[(first + part) * len + column];
        }
    }
    sums[thread::x()] = sum.cast::<C>();
}

/// Evaluates `$body` with `$T` as the type of a float of at most 32 bits.
macro_rules! with_float {
    ($element:expr, $T:ident => $body:expr) => {
        with_float!($element, $T, $body; Element::F16 => f16, Element::BF16 => bf16, _ => f32)
    };
    ($element:expr, $T:ident, $body:expr; $($pattern:pat => $ty:ty),*) => {
        match $element {
            $($pattern => {
                type $T = $ty;
                $body
            })*
        }
    };
}

impl Expander<'_> {
    pub(super) fn matmul(&mut self, [a, b]: [Array; 2], transposed: [bool; 2], output: &Array) {
        if a.elements() == 0 {
            return self.clear(self.handle::<u8>(output));
        }
        let sides = Factors::new([&a.shape, &b.shape], transposed).ok().and_then(|factors| factors.sides());
        let sides = sides.unwrap_or_else(|| unreachable!("validation has accepted the shapes"));
        let [a, b] = [a, b].map(|operand| if output.element == Element::F64 { self.in_f64(operand) } else { operand });
        if output.element == Element::F32 {
            with_float!(a.element, A => with_float!(b.element, B => self.product::<A, B, f32, f32>([&a, &b, output], sides)));
        } else {
            with_types!(output.element, T, W => self.product::<T, T, T, W>([&a, &b, output], sides));
        }
    }

    /// A conversion fuses into the kernels that load each element once.
    fn in_f64(&mut self, operand: Array) -> Array {
        if operand.element == Element::F64 {
            return operand;
        }
        let wide = self.temp::<f64>("wide input", operand.elements() as usize);
        let kernel = with_float!(operand.element, T => convert::<T, f64>(self.handle(&operand), wide, 0.0));
        self.launch("widen", wide.len(), kernel);
        let view = self.graph.view_for(wide, self.span).unwrap_or(operand.view);
        Array { view, element: Element::F64, ..operand }
    }

    fn product<A: Scalar, B: Scalar, C: Scalar, W: Wide>(&mut self, arrays: [&Array; 3], sides: Sides) {
        let (operands, c) = (Operands::<A, B>::new(self, [arrays[0], arrays[1]], sides), self.handle::<C>(arrays[2]));
        let [m, n, k] = [sides.m, sides.n, sides.k].map(|side| side as usize);
        if m == 1 {
            self.by_vector::<A, B, C, W>(c, operands);
        } else if n == 1 {
            // A column lies in memory as its transpose does.
            self.by_vector::<B, A, C, W>(c, operands.swapped());
        } else if m * n <= TINY && k <= 2 * SHORT && sides.count() > 1 {
            self.multiply::<A, B, C, W>(elements::Split::whole(k), c, operands);
        } else if self.has_routine(arrays, sides) {
            self.by_routine::<A, B, C, W>(arrays, operands, sides);
        } else {
            self.multiply::<A, B, C, W>(tiles::Tile::for_shape(self, operands.shape, size_of::<W>()), c, operands);
        }
    }

    /// `a` has one row.
    fn by_vector<A: Scalar, B: Scalar, C: Scalar, W: Wide>(&mut self, c: BufferRef<C>, operands: Operands<A, B>) {
        let (shape, Operand { words, .. }) = (operands.shape, operands.b);
        // A GPU's thread loads 128 bits at a time.
        let width = if words.is_empty() { 4 } else { 8 };
        if shape.b.is_along_k && shape.k > SHORT {
            self.multiply::<A, B, C, W>(rows::Team::for_shape(self, shape, width), c, operands);
        } else if shape.k <= SHORT {
            self.multiply::<A, B, C, W>(elements::Split::whole(shape.k), c, operands);
        } else if self.is_gpu() {
            self.multiply::<A, B, C, W>(elements::Split::for_vector(shape, width), c, operands);
        } else {
            self.multiply::<A, B, C, W>(strips::Strip::for_shape(shape), c, operands);
        }
    }

    fn multiply<A: Scalar, B: Scalar, C: Scalar, W: Wide>(
        &mut self,
        way: impl Way,
        c: BufferRef<C>,
        operands: Operands<A, B>,
    ) {
        let (vouched, len) = (Vouched { overwrites: vec![0], stores_once: true, ..Vouched::default() }, c.len());
        if way.parts() == 1 {
            let (grid, kernel) = way.launch::<A, B, C, W>(c, operands);
            return self.launch_vouching("multiply", grid, kernel, vouched);
        }
        let mut parts = self.temp::<W>("partial sums", way.parts() * len);
        let (grid, kernel) = way.launch::<A, B, W, W>(parts, operands);
        self.launch_vouching("multiply", grid, kernel, vouched);
        while parts.len() > MAX_PARTS * len {
            let sums = self.temp::<W>("partial sums", (parts.len() / len).div_ceil(MAX_PARTS) * len);
            self.launch("add parts", sums.len(), add_parts::<W, W>(sums, parts, parts.len() / len, len));
            parts = sums;
        }
        self.launch("add parts", len, add_parts::<W, C>(c, parts, parts.len() / len, len));
    }
}
