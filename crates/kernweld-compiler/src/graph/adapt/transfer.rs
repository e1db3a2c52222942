//! The kernel of a copy or a fill that has to be a launch, so that it can be adapted.

use crate::diagnostic::Span;
use crate::graph::{Binding, BindingKind, Element, Function, Layout};
use crate::ir::{Access, Binary, Builtin, Compare, Emit, Kernel, Memory, Op, Type};

impl Function {
    /// Each thread stores one element to its second argument, from a first of this layout: an array, or one scalar
    /// for all. It stops where the shorter ends.
    pub fn transfer(element: Element, from: Layout, span: Span) -> Function {
        let (ty, stride) = (element.cell(), element.size() as u32);
        let is_fill = matches!(from, Layout::Scalar(_));
        let mut kernel = Kernel::new(Some([128, 1, 1]));
        let [source, target] = [0, 1].map(|slot| kernel.memories.push(Memory::Binding(slot)));
        kernel.rebuild(|cursor, _| {
            cursor.span = span;
            let index = cursor.builtin(Builtin::GlobalId(0));
            let [given, room] =
                [source, target].map(|memory| cursor.op(Type::U32, Op::Length { memory, offset: 0, stride }));
            let count = if is_fill { room } else { cursor.binary(Binary::Min, given, room) };
            let is_inside = cursor.compare(Compare::Lt, index, count);
            cursor.when(is_inside, |cursor| {
                let cell = if is_fill {
                    cursor.cell(source, ty, 0)
                } else {
                    Access { memory: source, ty, index, guard: None }
                };
                let value = cursor.load(cell);
                cursor.store(Access { memory: target, ty, index, guard: None }, value);
            });
        });
        let binding =
            |(name, layout): (&str, _)| Binding { name: name.into(), span, kind: BindingKind::Storage, layout };
        let bindings =
            [(if is_fill { "value" } else { "from" }, from), ("to", Layout::array(element, None))].map(binding).into();
        Function { name: "transfer".into(), span, bindings, kernel }
    }
}
