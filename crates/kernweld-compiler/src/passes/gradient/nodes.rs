//! Shadows, temporaries, and the small nodes that move numbers among them.

use std::sync::Arc;

use super::kernel::{adjoint_type, times};
use super::{Buffers, Differentiation};
use crate::Id;
use crate::diagnostic::{Diagnostic, Result};
use crate::graph::{
    Argument, Binding, BindingKind, Buffer, BufferId, Element, Field, Formula, Function, Grid, Launch, Layout, Node,
    NodeKind, Operand, Operation, Reduction, Role, View, walk,
};
use crate::ir::{Access, Binary, Builtin, Compare, Cursor, Emit, Kernel, Memory, MemoryId, Op, Type, Value};

/// An argument of a small launch. Its cells are loaded as their adjoints' type, but for `u32`s.
#[derive(Clone, Copy)]
pub struct Cells {
    memory: MemoryId,
    element: Element,
}

impl Cells {
    pub fn holds(self, cursor: &mut Cursor<'_>, index: Value) -> Value {
        let len =
            cursor.op(Type::U32, Op::Length { memory: self.memory, offset: 0, stride: self.element.size() as u32 });
        cursor.compare(Compare::Lt, index, len)
    }

    fn access(self, cursor: &mut Cursor<'_>, index: Value) -> Access {
        Access { memory: self.memory, ty: self.element.cell(), index, guard: Some(self.holds(cursor, index)) }
    }

    /// Zero unless `exists`, which implies that the cell does.
    pub fn get_if(self, cursor: &mut Cursor<'_>, index: Value, exists: Value) -> Value {
        cursor.load(Access { memory: self.memory, ty: self.element.cell(), index, guard: Some(exists) })
    }

    pub fn get(self, cursor: &mut Cursor<'_>, index: Value) -> Value {
        let access = self.access(cursor, index);
        let value = cursor.load(access);
        self.element.packing().map_or(value, |[_, unpack]| cursor.unary(unpack, value))
    }

    pub fn set(self, cursor: &mut Cursor<'_>, index: Value, value: Value) {
        let value = cursor.op(self.element.wide().cell(), Op::Convert(value));
        let (access, packed) =
            (self.access(cursor, index), self.element.packing().map(|[pack, _]| cursor.unary(pack, value)));
        cursor.store(access, packed.unwrap_or(value));
    }

    pub fn add(self, cursor: &mut Cursor<'_>, index: Value, value: Value) {
        let (old, value) = (self.get(cursor, index), cursor.op(self.element.wide().cell(), Op::Convert(value)));
        let sum = cursor.binary(Binary::Add, old, value);
        self.set(cursor, index, sum);
    }

    /// Loads a cell and clears it.
    pub fn take(self, cursor: &mut Cursor<'_>, index: Value) -> Value {
        let (value, zero) = (self.get(cursor, index), cursor.constant(Type::F32, 0));
        self.set(cursor, index, zero);
        value
    }
}

pub fn float_of(ty: Type) -> Element {
    if adjoint_type(ty) == Type::F64 { Element::F64 } else { Element::F32 }
}

pub fn elements(view: &View) -> u64 {
    view.most_bytes() / view.element.size()
}

pub fn operand(view: &View) -> Operand {
    Operand { view: view.clone(), element: view.element, width: None }
}

/// The buffers that some nodes name in any way.
pub fn named(nodes: &[Node]) -> Buffers {
    walk(nodes)
        .flat_map(|node| node.kind.views().into_iter().map(|view| view.bounds.buffer).chain(loaded(&node.kind)))
        .collect()
}

/// The buffers that a node's own formulas load from.
pub fn loaded(kind: &NodeKind) -> impl Iterator<Item = BufferId> {
    kind.formulas().flat_map(Formula::loads).map(|slice| slice.buffer)
}

pub fn written(nodes: &[Node]) -> Buffers {
    walk(nodes).flat_map(|node| node.kind.written()).map(|view| view.bounds.buffer).collect()
}

/// Has some nodes use other buffers of the same shapes.
pub fn rebind(nodes: &mut [Node], other: &impl Fn(BufferId) -> BufferId) {
    for node in nodes {
        node.kind.views_mut().into_iter().for_each(|view| view.bounds.buffer = other(view.bounds.buffer));
        node.kind.edit_formulas(|formula| formula.rebind(other));
        node.kind.blocks_mut().into_iter().for_each(|block| rebind(block, other));
    }
}

impl Differentiation<'_> {
    /// Has the nodes that follow named for the adjoint of this one.
    pub fn turn_to(&mut self, node: &Node) {
        (self.name, self.span) = (format!("adjoint of {}", node.name), node.span);
    }

    pub fn node(&self, kind: NodeKind) -> Node {
        Node { name: self.name.clone(), span: self.span, kind }
    }

    pub fn is_own(&self, buffer: BufferId) -> bool {
        buffer.index() >= self.first_own
    }

    pub fn temporary(&mut self, name: &str, element: Element, shape: &[u64]) -> View {
        let buffer = Buffer { name: name.into(), element, shape: shape.into(), role: Role::Temp, span: self.span };
        let id = self.graph.buffers.push(buffer);
        self.graph.whole(id)
    }

    /// A temporary like a buffer, or with so many rows that each are. Its name is the buffer's after `prefix`.
    pub fn like(&mut self, prefix: &str, buffer: BufferId, rows: Option<u64>) -> View {
        let Buffer { name, element, shape, .. } = self.graph.buffers[buffer].clone();
        self.temporary(&format!("{prefix} {name}"), element, &Vec::from_iter(rows.into_iter().chain(shape)))
    }

    /// The adjoints of a view's cells of this size.
    pub fn shadow(&mut self, view: &View, size: u64) -> Result<View> {
        let (key, element) = ((view.bounds.buffer, size), if size == 8 { Element::F64 } else { Element::F32 });
        if !self.shadows.contains_key(&key) {
            let own = self.graph.buffers[key.0].clone();
            let shape = if own.element.size() == size { own.shape.clone() } else { vec![own.bytes() / size] };
            let shadow = self.temporary(&format!("the adjoint of {}", own.name), element, &shape);
            self.shadows.insert(key, shadow.bounds.buffer);
        }
        view.mirrored(size, self.shadows[&key], element).ok_or_else(|| {
            let message = format!("`{}` may start or end within one of its floats, so it has no derivative", view.name);
            Diagnostic::unsupported(self.span, message)
        })
    }

    /// The sizes of the varied cells in a view's buffer.
    pub fn sizes(&self, view: &View) -> Vec<u64> {
        let sizes = self.varied.get(&view.bounds.buffer).into_iter().flatten().map(|ty| ty.size());
        Vec::from_iter(std::collections::BTreeSet::from_iter(sizes))
    }

    pub fn fill(&self, to: &View, value: u64) -> Node {
        self.node(NodeKind::Fill { to: to.clone(), value: value.into() })
    }

    pub fn copy(&self, from: &View, to: &View) -> Node {
        let kind = NodeKind::Copy { from: from.clone(), to: to.clone() };
        Node { name: format!("copy {} to {}", from.short_name(), to.short_name()), span: self.span, kind }
    }

    pub fn operation(&self, operation: Operation) -> Node {
        self.node(NodeKind::Operation(Box::new(operation)))
    }

    pub fn sum(&self, from: &View, axis: Option<i128>, to: &View) -> Node {
        self.operation(Operation::Reduce { reduction: Reduction::Sum, input: operand(from), output: operand(to), axis })
    }

    /// A copy that may round.
    pub fn assign(&self, from: &View, to: &View) -> Node {
        if from.element == to.element {
            return self.copy(from, to);
        }
        self.map(elements(to), [from, to], |cursor, index, [from, to]| {
            let value = from.get(cursor, index);
            to.set(cursor, index, value);
        })
    }

    /// `to += factor * from`
    pub fn add(&self, from: &View, to: &View, factor: Option<Formula>) -> Node {
        let element = to.element.wide();
        let factor = factor.filter(|factor| factor.fixed().is_none_or(|number| number.to_f64() != 1.0));
        let field = factor.map(|value| Field { offset: 0, element, value, span: self.span });
        let threads = [elements(from).min(elements(to)), 1, 1];
        self.launch(threads, &[from.clone(), to.clone()], field.clone(), |cursor, cells| {
            let index = cursor.builtin(Builtin::GlobalId(0));
            let value = cells[0].get(cursor, index);
            let mut value = cursor.op(element.cell(), Op::Convert(value));
            if field.is_some() {
                let factor = cursor.cell(cells[2].memory, element.cell(), 0);
                let factor = cursor.load(factor);
                value = times(cursor, factor, value);
            }
            cells[1].add(cursor, index, value);
        })
    }

    /// A launch with a thread for each of so many indices.
    pub fn map<const N: usize>(
        &self,
        count: u64,
        views: [&View; N],
        write: impl FnOnce(&mut Cursor<'_>, Value, [Cells; N]),
    ) -> Node {
        self.launch([count, 1, 1], &views.map(View::clone), None, |cursor, cells| {
            let index = cursor.builtin(Builtin::GlobalId(0));
            write(cursor, index, std::array::from_fn(|position| cells[position]));
        })
    }

    /// The argument after the views is the number, if there is one.
    pub fn launch(
        &self,
        threads: [u64; 3],
        views: &[View],
        number: Option<Field>,
        write: impl FnOnce(&mut Cursor<'_>, &[Cells]),
    ) -> Node {
        let arrays =
            views.iter().map(|view| (view.element, Layout::array(view.element, None), Argument::Buffer(view.clone())));
        let number = number.map(|field| (field.element, Layout::Scalar(field.element), Argument::Values(vec![field])));
        let (mut kernel, mut cells, mut bindings) = (Kernel::new(None), Vec::new(), Vec::new());
        for (element, layout, argument) in arrays.chain(number) {
            cells.push(Cells { memory: kernel.memories.push(Memory::Binding(cells.len() as u32)), element });
            bindings.push((layout, argument));
        }
        kernel.rebuild(|cursor, _| write(cursor, &cells));
        self.node(NodeKind::Launch(self.launch_of(kernel, Grid::Threads(threads.map(Formula::from)), bindings)))
    }

    pub fn launch_of(&self, kernel: Kernel, grid: Grid, bindings: Vec<(Layout, Argument)>) -> Launch {
        let binding = |(layout, argument): &(Layout, Argument)| {
            let (name, kind) = match argument {
                Argument::Buffer(view) => (view.name.to_string(), BindingKind::Storage),
                Argument::Values(_) => ("numbers".into(), BindingKind::Uniform),
            };
            Binding { name, span: self.span, kind, layout: layout.clone() }
        };
        let function = Function {
            name: self.name.clone(),
            span: self.span,
            bindings: bindings.iter().map(binding).collect(),
            kernel,
        };
        let arguments = bindings.into_iter().map(|(_, argument)| argument).collect();
        Launch { function: Arc::new(function), grid, arguments, vouched: Default::default() }
    }
}
