//! The copies that an operation needs of its operands: of a range that moves, and of an input that it would overwrite.

use kernweld_compiler::graph::{Array, Buffer, Formula, NodeKind, Operation, Usage};

use super::reduce::can_reduce_in_place;
use super::{Expander, convert, with_bits};
use crate::Scalar;

/// Whether it is a reduction that needs no copy of its input, though that is a range.
pub(super) fn reads_in_place(operation: &Operation<Array>) -> bool {
    matches!(operation, Operation::Reduce { input, output, axis: None, .. }
        if can_reduce_in_place(input) && !output.view.may_overlap(&input.view))
}

impl Expander<'_> {
    /// Expands an operation, between the copies in and out of its [ranges that move](Array::needs_copy).
    pub(super) fn staged(&mut self, mut operation: Operation<Array>) {
        let mut results = Vec::new();
        let reads_in_place = reads_in_place(&operation);
        let is_staged =
            |array: &Array| array.needs_copy() && !(reads_in_place && matches!(array.usage, Usage::Reads(_)));
        for array in operation.operands_mut().into_iter().flatten().filter(|array| is_staged(array)) {
            let view = array.view.reinterpreted(array.element).unwrap_or_else(|| array.view.clone());
            let copy = Buffer { shape: array.shape.clone(), ..view.room_for_a_copy(self.span) };
            let Some(copy) = self.graph.step(|graph, _| graph.add_buffer(copy)) else { return };
            array.view = self.graph.inner.whole(copy);
            if let Usage::Reads(padding) | Usage::Updates(padding) = array.usage {
                self.add(NodeKind::Fill { to: array.view.clone(), value: Formula::number(padding) });
                self.add(NodeKind::Copy { from: view.clone(), to: array.view.clone() });
            }
            if !matches!(array.usage, Usage::Reads(_)) {
                results.push(NodeKind::Copy { from: array.view.clone(), to: view });
            }
        }
        self.operation(&operation);
        results.into_iter().for_each(|copy| self.add(copy));
    }

    fn add(&mut self, kind: NodeKind) {
        self.graph.add_node(kind, Some(self.name), self.span);
    }

    /// An input, or a copy of it if the operation may store over it.
    pub(super) fn apart(&mut self, input: &Array, written: &[&Array]) -> Array {
        if !written.iter().any(|output| output.view.may_overlap(&input.view)) {
            return input.clone();
        }
        let copy = with_bits!(input.element, Bits => {
            let copy = self.temp::<Bits>("input", input.elements() as usize);
            self.launch("copy", copy.len(), convert::<Bits, Bits>(self.handle(input), copy, <Bits as Scalar>::ZERO));
            self.graph.view_for(copy, self.span)
        });
        // The copy is empty whenever the input is.
        Array { view: copy.map_or_else(|_| input.view.clone(), |copy| input.view.like_in(copy)), ..input.clone() }
    }
}
