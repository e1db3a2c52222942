//! The operands of a product, as its kernels see them.

use kernweld_compiler::graph::{Array, BATCH_AXES, Sides};

use crate::describe::ops::{Expander, Wide, unused};
use crate::prelude::*;
use crate::{Element, bf16, f16};

/// The most adjacent elements that a thread loads at a time.
pub(super) const MAX_WIDTH: usize = 8;

/// How the 32-bit words of an operand hold its elements. A GPU joins only accesses of whole words into wider ones.
#[derive(Clone, Copy, PartialEq, Value)]
pub(super) enum Packing {
    /// Its elements are loaded one by one.
    None,
    Halves,
    Bfloats,
}

/// A matrix of *lines*, which are the rows of `a` and the columns of `b`. Each has `k` elements.
#[derive(Clone, Copy, Value)]
pub(super) struct Layout {
    pub lines: usize,
    /// Whether the elements of a line are adjacent. If not, its neighbours' are.
    pub is_along_k: bool,
    pub packing: Packing,
    /// The elements from one matrix to the next, along each axis of the batch.
    steps: [usize; BATCH_AXES],
}

#[derive(Clone, Copy, Value)]
pub(super) struct Shape {
    pub a: Layout,
    pub b: Layout,
    pub k: usize,
    /// The products in the batch.
    pub count: usize,
    axes: [usize; BATCH_AXES],
}

#[helper]
impl Shape {
    /// Where a factor's matrix starts, for one product of the batch.
    pub fn start(self, layout: Layout, number: usize) -> usize {
        let (mut rest, mut start) = (number, 0);
        for axis in 0..BATCH_AXES {
            start += rest % self.axes[axis] * layout.steps[axis];
            rest /= self.axes[axis];
        }
        start
    }

    /// Where an element is in its matrix.
    pub fn index(self, layout: Layout, line: usize, depth: usize) -> usize {
        if layout.is_along_k { line * self.k + depth } else { depth * layout.lines + line }
    }
}

/// `width` adjacent elements. `first` is a multiple of that.
#[helper]
pub(super) fn load<T: Scalar, W: Wide>(
    cells: &[T],
    words: &[u32],
    packing: Packing,
    first: usize,
    width: usize,
) -> [W; MAX_WIDTH] {
    let mut run = [W::ZERO; MAX_WIDTH];
    for at in 0..width {
        run[at] = if packing == Packing::None || width == 1 {
            cells[first + at].cast::<W>()
        } else {
            let bits = (words[first / 2 + at / 2] >> (at % 2 * 16)) as u16;
            if packing == Packing::Halves {
                f16::from_bits(bits).cast::<W>()
            } else {
                bf16::from_bits(bits).cast::<W>()
            }
        };
    }
    run
}

#[derive(Clone, Copy)]
pub(super) struct Operand<T> {
    pub cells: BufferRef<T>,
    /// The same bytes, if they have a [`Packing`].
    pub words: BufferRef<u32>,
}

#[derive(Clone, Copy)]
pub(super) struct Operands<A, B> {
    pub a: Operand<A>,
    pub b: Operand<B>,
    pub shape: Shape,
}

impl<T: Scalar> Operand<T> {
    fn new(expander: &Expander<'_>, array: &Array) -> (Self, Packing) {
        let has_words = expander.is_gpu() && array.view.reinterpreted(Element::U32).is_some();
        let packing = match T::ELEMENT {
            Element::F16 if has_words => Packing::Halves,
            Element::BF16 if has_words => Packing::Bfloats,
            _ => Packing::None,
        };
        let cells = expander.handle(array);
        let words = if packing == Packing::None { unused(cells) } else { expander.handle(array) };
        (Operand { cells, words }, packing)
    }
}

impl<A: Scalar, B: Scalar> Operands<A, B> {
    pub fn new(expander: &Expander<'_>, [a, b]: [&Array; 2], sides: Sides) -> Self {
        let ((a, of_a), (b, of_b)) = (Operand::new(expander, a), Operand::new(expander, b));
        let layout = |which: usize, lines: u32, packing| Layout {
            lines: lines as usize,
            is_along_k: sides.transposed[which] == (which == 1),
            packing,
            steps: sides.batch.map(|axis| axis.steps[which] as usize),
        };
        let shape = Shape {
            a: layout(0, sides.m, of_a),
            b: layout(1, sides.n, of_b),
            k: sides.k as usize,
            count: sides.count() as usize,
            axes: sides.batch.map(|axis| axis.count as usize),
        };
        Operands { a, b, shape }
    }

    /// The operands whose product is the transpose of theirs.
    pub fn swapped(self) -> Operands<B, A> {
        Operands { a: self.b, b: self.a, shape: Shape { a: self.shape.b, b: self.shape.a, ..self.shape } }
    }
}

impl Shape {
    /// The elements of the result.
    pub fn elements(self) -> usize {
        self.count * self.a.lines * self.b.lines
    }
}
