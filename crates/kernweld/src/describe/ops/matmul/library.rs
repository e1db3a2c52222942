//! The products that a driver hands to a library. Each is one launch, whose kernel runs only where there is none.
//!
//! A routine takes addresses. cuBLAS needs them before the run, but the CPU's driver reads where a view has moved to:
//!
//! ```text
//! c = a w[layer]    =>    places[1] = 1 + where w[layer] starts in w, or 0 if it is empty
//!                         c = a (w from places[1] - 1 on)
//! ```

use kernweld_compiler::graph::{Array, Matrices, NodeKind, Operator, Product, Sides, View, Vouched};
use kernweld_compiler::target::Machine;

use super::Way;
use super::elements::{Split, sums};
use super::operands::{Operands, Shape};
use super::tiles::Tile;
use crate::describe::ops::{Expander, Wide, unused};
use crate::prelude::*;

/// The most calls of cuBLAS for one product. Each takes the innermost axis of the batch.
const MAX_CALLS: u32 = 64;

/// What the CPU's routine computes, for the reference and for `check`. `moves` says which of `a`, `b` and `c` have a place.
#[kernel]
#[allow(clippy::too_many_arguments)]
fn at_places<A: Scalar, B: Scalar, C: Scalar, W: Wide>(
    c: &mut [C],
    a: &[A],
    b: &[B],
    places: &[u32],
    moves: [bool; 3],
    shape: Shape,
    split: Split,
) {
    let mut offsets = [0; 3];
    for which in 0..3 {
        if moves[which] {
            offsets[which] = (places[which] as usize).wrapping_sub(1);
        }
    }
    let has = [offsets[0] != usize::MAX, offsets[1] != usize::MAX];
    let (a, b) = (&a[..if has[0] { a.len() } else { 0 }], &b[..if has[1] { b.len() } else { 0 }]);
    if offsets[2] != usize::MAX {
        // On the CPU no operand has words, so any will do.
        c[offsets[2] + thread::x()] =
            sums::<A, B, W>(a, b, places, [offsets[0], offsets[1]], shape, split)[0].cast::<C>();
    }
}

impl Expander<'_> {
    pub(super) fn has_routine(&self, arrays @ [a, b, c]: [&Array; 3], sides: Sides) -> bool {
        let is_aligned = |&Array { view, element, .. }: &&Array| {
            let unit = view.motion.as_ref().map_or(0, |motion| motion.unit);
            [view.bounds.start, unit].iter().all(|bytes| bytes.is_multiple_of(element.size()))
        };
        let suits = match self.target.machine {
            Machine::Host => true,
            Machine::Cuda => {
                a.element == b.element
                    && arrays.iter().all(|array| array.view.fixed().is_some())
                    && sides.count() / sides.batch[0].count <= MAX_CALLS
            }
            Machine::Wgpu => false,
        };
        suits && c.element.is_float() && arrays.iter().all(is_aligned)
    }

    pub(super) fn by_routine<A: Scalar, B: Scalar, C: Scalar, W: Wide>(
        &mut self,
        arrays: [&Array; 3],
        operands: Operands<A, B>,
        sides: Sides,
    ) {
        let (moves, shape) = (arrays.map(|array| array.view.fixed().is_none()), operands.shape);
        // The positions of `a`, `b` and `c` among the kernel's arguments.
        let (arguments, (grid, kernel)) = if self.is_gpu() {
            let tile = Tile::whole(self, shape, size_of::<W>());
            ([1, 3, 0], tile.launch::<A, B, C, W>(self.handle(arrays[2]), operands))
        } else {
            let places = if moves.contains(&true) { self.places(arrays) } else { unused(operands.a.cells) };
            let [a, b, c] = arrays.map(|array| array.view.everywhere());
            let (a, b, c) = (self.graph.handle_for(&a), self.graph.handle_for(&b), self.graph.handle_for(&c));
            let kernel = at_places::<A, B, C, W>(c, a, b, places, moves, shape, Split::whole(shape.k));
            ([1, 2, 0], (shape.elements().into(), kernel))
        };
        let matrices = [0, 1, 2].map(|which| Matrices {
            element: arrays[which].element,
            place: (arguments[which], 0),
            motion: moves[which].then_some((3, 4 * which as u64)),
        });
        let overwrites = if moves[2] { Vec::new() } else { vec![0] };
        let vouched = Vouched { overwrites, product: Some(Product { sides, matrices }), ..Vouched::default() };
        self.launch_vouching("multiply", grid, kernel, vouched);
    }

    fn places(&mut self, arrays: [&Array; 3]) -> BufferRef<u32> {
        let places = self.temp("places of the views", arrays.len());
        for (which, Array { view, element, .. }) in arrays.into_iter().enumerate() {
            let (None, View { motion: Some(motion), .. }) = (view.fixed(), view) else { continue };
            let start = motion.start.clone().with(Operator::Mul, motion.unit / element.size());
            let value = start.with(Operator::Add, 1).with(Operator::Mul, motion.len.clone().with(Operator::Gt, 0));
            let name = self.step_name("place");
            self.graph.step(|graph, span| {
                let to = graph.view_for(places.slice(which..=which), span)?;
                graph.add_node(NodeKind::Fill { to, value }, Some(&name), span);
                Ok(())
            });
        }
        places
    }
}
