//! Adapts a launch to arguments that only the run decides, by rewriting its function to take plain ones. So nothing
//! downstream knows of ranges that move, or of formulas.

mod formula;
mod transfer;

use std::sync::Arc;

use super::{Argument, Binding, BindingKind, Element, Field, Function, Launch, Layout, Member, Scalar};
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::ir::{Binary, Compare, Emit, MemoryId, Op, StmtKind, Type};

const VALUE_BYTES: u32 = 8;

impl Launch {
    /// Narrows a buffer argument to `len` items of `unit` bytes, from item `start`. Those must lie within it.
    pub fn narrow(&mut self, position: usize, unit: u64, [start, len]: [Scalar; 2], span: Span) -> Result<()> {
        let ends = self.add_values(position, &[(Element::U32, start), (Element::U32, len)], span);
        let Function { kernel, bindings, .. } = Arc::make_mut(&mut self.function);
        let (Binding { name, layout, .. }, memory) = (&bindings[position], kernel.binding_memory(position as u32));
        let mut outcome = Ok(());
        kernel.rewrite(|cursor, mut kind| {
            let mut end = |index| {
                let cell = cursor.cell(ends, Type::U32, index * VALUE_BYTES / 4);
                cursor.load(cell)
            };
            if let StmtKind::Let(result, Op::Length { memory: of, offset, stride }) = kind
                && of == memory
            {
                // Counted in bytes, a length could overflow.
                let (len, grain) = (end(1), 1 << (unit as u32 | offset | stride).trailing_zeros());
                let grains = cursor.binary_u32(Binary::Mul, len, unit as u32 / grain);
                let grains = cursor.binary_u32(Binary::Max, grains, offset / grain);
                let rest = cursor.binary_u32(Binary::Sub, grains, offset / grain);
                let count = cursor.binary_u32(Binary::Div, rest, stride / grain);
                return cursor.define(result, count);
            }
            if let Some(access) = kind.access_mut().filter(|access| access.memory == memory) {
                let (start, len, size) = (end(0), end(1), access.ty.size());
                if !unit.is_multiple_of(size) {
                    let message = format!("a range that moves cannot bind `{name}`: its steps are not {size} bytes");
                    outcome = Err(Diagnostic::unsupported(span, message).note("declare the buffer with that type"));
                }
                let first = cursor.binary_u32(Binary::Mul, start, (unit / size) as u32);
                access.index = cursor.binary(Binary::Add, access.index, first);
                if layout.min_size() > 0 {
                    let least = cursor.u32(layout.min_size().div_ceil(unit) as u32);
                    let is_whole = cursor.compare(Compare::Le, least, len);
                    access.guard = Some(cursor.and(access.guard, is_whole));
                }
            }
            cursor.push(kind);
        });
        outcome
    }

    /// Gives the runtime-sized array of a binding that takes values so many items.
    pub fn fix_length(&mut self, position: usize, items: u32) {
        let fix = |layout: &mut Layout| {
            if let Layout::Array { count, .. } = layout {
                *count = Some(items);
            }
            layout.min_size() as u32
        };
        match &mut Arc::make_mut(&mut self.function).bindings[position].layout {
            Layout::Struct { members, size } => {
                *size = members.last_mut().map_or(0, |last| last.offset + fix(&mut last.layout))
            }
            array => _ = fix(array),
        }
    }

    /// Adds an argument of values, each in [`VALUE_BYTES`], on behalf of the one at `position`.
    fn add_values(&mut self, position: usize, values: &[(Element, Scalar)], span: Span) -> MemoryId {
        let placed = values.iter().zip((0..).step_by(VALUE_BYTES as usize));
        let fields: Vec<_> = placed.map(|(&(element, value), offset)| Field { offset, element, value, span }).collect();
        let member =
            |field: &Field| Member { name: String::new(), offset: field.offset, layout: Layout::Scalar(field.element) };
        let layout =
            Layout::Struct { members: fields.iter().map(member).collect(), size: VALUE_BYTES * fields.len() as u32 };
        let Function { kernel, bindings, .. } = Arc::make_mut(&mut self.function);
        bindings.push(Binding { kind: BindingKind::Uniform, layout, ..bindings[position].clone() });
        self.arguments.push(Argument::Values(fields));
        kernel.binding_memory(bindings.len() as u32 - 1)
    }
}
