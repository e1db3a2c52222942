//! Lowers copies, fills and swaps.
//!
//! Between fixed slices of their buffers' own types they become [`Transfer`]s, which passes can merge and forward. Any
//! other becomes a launch of a small kernel, and binding that handles the views as it does for the user's kernels.

use std::sync::Arc;

use super::Lowering;
use crate::diagnostic::{Result, Span};
use crate::flow::{Item, Origin, OriginKind, Transfer, Word};
use crate::graph::{
    Argument, Binding, BindingKind, Element, Field, Formula, Function, Grid, Launch, Layout, Operator, Slice, View,
};
use crate::ir::{Access, Binary, Builtin, Compare, Cursor, Emit, Kernel, Memory, MemoryId, Op, Type};

/// The kernels that this module writes, each of two arguments. All but `Words` have a thread for each element, and stop
/// where the shorter argument ends.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Move {
    Copy(Element),
    /// Its first argument is one value.
    Fill(Element),
    Swap(Element),
    /// One thread stores so many `u32` values.
    Words(u32),
}

impl Lowering<'_, '_> {
    pub(super) fn copy(&mut self, from: &View, to: &View, origin: Origin, items: &mut Vec<Item>) -> Result<()> {
        if let Some([from, to]) = self.fixed_pair(from, to) {
            if from != to {
                let from = if from.overlaps(to) { self.snapshot(from, origin.clone(), items) } else { from };
                self.transfer(Transfer::Copy { from, to }, origin, items);
            }
            return Ok(());
        }
        let from = if from.coincides_or_is_apart(to) { from } else { &self.aside(from, &origin, items)? };
        self.move_elements(Move::Copy, [from, to], origin, items)
    }

    pub(super) fn swap(&mut self, a: &View, b: &View, origin: Origin, items: &mut Vec<Item>) -> Result<()> {
        match self.fixed_pair(a, b) {
            Some([a, b]) if a == b => Ok(()),
            Some([a, b]) if !a.overlaps(b) => {
                self.transfer(Transfer::Swap(a, b), origin, items);
                Ok(())
            }
            _ if a.coincides_or_is_apart(b) => self.move_elements(Move::Swap, [a, b], origin, items),
            _ => {
                let (old_a, old_b) = (self.aside(a, &origin, items)?, self.aside(b, &origin, items)?);
                self.copy(&old_a, b, origin.clone(), items).and_then(|()| self.copy(&old_b, a, origin, items))
            }
        }
    }

    pub(super) fn fill(&mut self, to: &View, value: &Formula, origin: Origin, items: &mut Vec<Item>) -> Result<()> {
        if let Some((to_slice, number)) = self.fixed_slice(to).zip(value.fixed()) {
            let bits = to.element.encode(number).unwrap_or_default();
            self.transfer(Transfer::Fill { to: to_slice, bits, stride: 0 }, origin, items);
            return Ok(());
        }
        let field = Field { offset: 0, element: to.element, value: value.clone(), span: origin.span };
        let arguments = [Argument::Values(vec![field]), Argument::Buffer(to.clone())];
        self.launch_move(Move::Fill(to.element), arguments, elements(to, to.element), origin, items)
    }

    /// Has the device work formulas out, into a new buffer. `purpose` and `of` name the buffer and the task.
    pub(super) fn store_words<const N: usize>(
        &mut self,
        (purpose, of): (&str, &Origin),
        formulas: [Formula; N],
        items: &mut Vec<Item>,
    ) -> Result<[Word; N]> {
        let origin = Origin { name: format!("{purpose} of {}", of.name), span: of.span, kind: OriginKind::Control };
        let buffer = self.flow.add_buffer(origin.name.clone(), Element::U32, N as u64);
        let field = |(value, offset)| Field { offset, element: Element::U32, value, span: of.span };
        let fields = formulas.into_iter().zip((0..).step_by(4)).map(field).collect();
        let arguments = [Argument::Values(fields), Argument::Buffer(View::whole(buffer, &self.flow.buffers[buffer]))];
        self.launch_move(Move::Words(N as u32), arguments, 1.into(), origin, items)?;
        Ok(std::array::from_fn(|index| Word { allocation: buffer, index: index as u32 }))
    }

    /// Copies a slice to a new temporary.
    pub(super) fn snapshot(&mut self, from: Slice, origin: Origin, items: &mut Vec<Item>) -> Slice {
        let source = &self.flow.buffers[from.buffer];
        let (name, element) = (format!("a copy of {}", source.name), source.element);
        let to =
            Slice { buffer: self.flow.add_buffer(name, element, from.len / element.size()), start: 0, len: from.len };
        self.transfer(Transfer::Copy { from, to }, origin, items);
        to
    }

    /// Copies a view to a new temporary.
    fn aside(&mut self, view: &View, origin: &Origin, items: &mut Vec<Item>) -> Result<View> {
        let elements = view.most_bytes() / view.element.size();
        let buffer = self.flow.add_buffer(format!("a copy of {}", view.name), view.element, elements);
        let copy = view.like_in(View::whole(buffer, &self.flow.buffers[buffer]));
        self.copy(view, &copy, origin.clone(), items).map(|()| copy)
    }

    /// A view's bytes, if it does not move and has its buffer's type.
    pub(super) fn fixed_slice(&self, view: &View) -> Option<Slice> {
        view.fixed().filter(|slice| view.element == self.flow.buffers[slice.buffer].element)
    }

    /// The [fixed slices](Self::fixed_slice) of two views, cut to the shorter.
    fn fixed_pair(&self, a: &View, b: &View) -> Option<[Slice; 2]> {
        let (a, b) = self.fixed_slice(a).zip(self.fixed_slice(b))?;
        Some([a, b].map(|slice| Slice { len: a.len.min(b.len), ..slice }))
    }

    /// It moves whole words where it can, so that no device needs more than 32 bits.
    fn move_elements(
        &mut self,
        kind: fn(Element) -> Move,
        sides: [&View; 2],
        origin: Origin,
        items: &mut Vec<Item>,
    ) -> Result<()> {
        let in_words =
            sides[0].element.size() != 4 && sides.iter().all(|side| side.reinterpreted(Element::U32).is_some());
        let element = if in_words { Element::U32 } else { sides[0].element };
        let [a, b] = sides.map(|side| elements(side, element));
        // A fixed grid needs no launch to work it out.
        let threads = match (a.fixed(), b.fixed()) {
            (Some(_), None) => a,
            (None, Some(_)) => b,
            _ if a == b => a,
            _ => a.with(Operator::Min, b),
        };
        self.launch_move(kind(element), sides.map(|side| Argument::Buffer(side.clone())), threads, origin, items)
    }

    fn launch_move(
        &mut self,
        kind: Move,
        arguments: [Argument; 2],
        threads: Formula,
        origin: Origin,
        items: &mut Vec<Item>,
    ) -> Result<()> {
        let function = Arc::clone(self.moves.entry(kind).or_insert_with(|| Arc::new(kind.function())));
        let launch =
            Launch { function, grid: Grid::line(threads), arguments: arguments.into(), vouched: Default::default() };
        self.launch(&launch, origin, items)
    }
}

/// A count that is at least the view's number of such elements.
fn elements(view: &View, element: Element) -> Formula {
    match view.stretching() {
        Some(motion) => motion.len.clone().with(Operator::Mul, motion.unit / element.size()),
        None => (view.most_bytes() / element.size()).into(),
    }
}

impl Move {
    fn function(self) -> Function {
        let (element, first, workgroup) = match self {
            Move::Copy(element) | Move::Swap(element) => (element, Layout::array(element, None), Some([128, 1, 1])),
            Move::Fill(element) => (element, Layout::Scalar(element), Some([128, 1, 1])),
            Move::Words(count) => (Element::U32, Layout::array(Element::U32, Some(count)), None),
        };
        let mut kernel = Kernel::new(workgroup);
        let memories = [0, 1].map(|slot| kernel.memories.push(Memory::Binding(slot)));
        kernel.rebuild(|cursor, _| self.write(cursor, memories, element.cell()));
        let binding = |(name, layout): (&str, _)| Binding {
            name: name.into(),
            span: Span::NONE,
            kind: BindingKind::Storage,
            layout,
        };
        let bindings = [("from", first), ("to", Layout::array(element, None))].map(binding).into();
        Function { name: "a transfer".into(), span: Span::NONE, bindings, kernel }
    }

    fn write(self, cursor: &mut Cursor<'_>, memories @ [source, _]: [MemoryId; 2], ty: Type) {
        if let Move::Words(count) = self {
            for index in 0..count {
                let [from, to] = memories.map(|memory| cursor.cell(memory, ty, index));
                let value = cursor.load(from);
                cursor.store(to, value);
            }
            return;
        }
        let (index, stride) = (cursor.builtin(Builtin::GlobalId(0)), ty.size() as u32);
        let [given, room] = memories.map(|memory| cursor.op(Type::U32, Op::Length { memory, offset: 0, stride }));
        let count = if let Move::Fill(_) = self { room } else { cursor.binary(Binary::Min, given, room) };
        let is_inside = cursor.compare(Compare::Lt, index, count);
        cursor.when(is_inside, |cursor| {
            let [from, to] = memories.map(|memory| Access { memory, ty, index, guard: None });
            let from = if let Move::Fill(_) = self { cursor.cell(source, ty, 0) } else { from };
            let value = cursor.load(from);
            if let Move::Swap(_) = self {
                let other = cursor.load(to);
                cursor.store(from, other);
            }
            cursor.store(to, value);
        });
    }
}
