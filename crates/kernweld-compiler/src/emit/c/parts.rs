//! Parts: blocks of a kernel that become free kernels of their own, which it calls. Like blocks share one.

use rustc_hash::{FxHashMap, FxHashSet};

use super::ITEM_THREADS;
use super::facts::Facts;
use super::writer::Writer;
use crate::diagnostic::Span;
use crate::emit::spelling::unsigned;
use crate::ir::{Block, Builtin, Kernel, Memory, MemoryId, Op, Stmt, StmtKind, Type, Value, walk, walk_mut};

#[derive(Clone, PartialEq)]
pub(super) struct Part {
    pub kernel: Kernel,
    /// For each binding, whether it stands for workgroup memory.
    pub in_scratch: Vec<bool>,
    /// How many threads further on the next call is, in a [grid-stride loop](super::grid_stride).
    pub next_iteration: Option<u32>,
}

pub(super) struct Call {
    /// Among the parts.
    part: usize,
    bindings: Vec<MemoryId>,
    params: Vec<Argument>,
}

#[derive(PartialEq)]
enum Argument {
    /// A value that is defined outside the block.
    Value(Value),
    Param(u32),
}

impl Call {
    /// Of a part that runs `body` with its thread's id for `x`. It has its own constants, but for those `passed`.
    pub fn new(
        mut body: Block,
        x: Value,
        passed: &[Value],
        next_iteration: Option<u32>,
        facts: &Facts<'_>,
        parts: &mut Vec<Part>,
    ) -> Call {
        let (mut defined, mut leaves, mut params) = (FxHashSet::default(), Block::new(), Vec::new());
        walk_mut(&mut body, &mut |stmt| {
            stmt.kind.for_each_definition_mut(|value| _ = defined.insert(*value));
            if let StmtKind::Let(_, Op::Param(param)) = &mut stmt.kind {
                *param = slot(&mut params, Argument::Param(*param));
            }
        });
        walk(&body, &mut |stmt| {
            stmt.kind.for_each_operand(|value| {
                let op = match facts.constant(value) {
                    _ if !defined.insert(value) => return,
                    _ if value == x => Op::Builtin(Builtin::GlobalId(0)),
                    Some(bits) if !passed.contains(&value) => Op::Const(bits),
                    _ => Op::Param(slot(&mut params, Argument::Value(value))),
                };
                leaves.push(Stmt { kind: StmtKind::Let(value, op), span: stmt.span });
            });
        });
        let (kernel, bindings) = as_free_kernel([leaves, body].concat(), facts);
        let in_scratch = bindings.iter().map(|&memory| !facts.is_buffer(memory)).collect();
        Call { part: slot(parts, Part { kernel, in_scratch, next_iteration }) as usize, bindings, params }
    }

    /// Those that it takes from around the block.
    pub fn values(&self) -> impl Iterator<Item = Value> {
        self.params.iter().filter_map(|param| if let Argument::Value(value) = *param { Some(value) } else { None })
    }
}

/// With its values and memories numbered in order of appearance, and the memory that each binding stands for.
fn as_free_kernel(mut body: Block, facts: &Facts<'_>) -> (Kernel, Vec<MemoryId>) {
    let (mut part, mut numbers, mut bindings) = (Kernel::new(None), FxHashMap::default(), Vec::new());
    walk_mut(&mut body, &mut |stmt| {
        stmt.span = Span::NONE;
        // Which buffer a prefetch is for should not tell two parts apart.
        let prefetch = matches!(stmt.kind, StmtKind::Prefetch(_)).then_some(bindings.len());
        if let Some(access) = stmt.kind.access_mut() {
            access.memory = part.binding_memory(slot(&mut bindings, (access.memory, prefetch)));
        }
        let types = &facts.kernel.types;
        let mut renumber =
            |value: &mut Value| *value = *numbers.entry(*value).or_insert_with(|| part.types.push(types[*value]));
        stmt.kind.for_each_definition_mut(&mut renumber);
        stmt.kind.for_each_operand_mut(&mut renumber);
    });
    (Kernel { body, ..part }, bindings.into_iter().map(|(memory, _)| memory).collect())
}

/// The position of an item, which is added if it is new.
fn slot<T: PartialEq>(items: &mut Vec<T>, item: T) -> u32 {
    let position = items.iter().position(|known| *known == item).unwrap_or(items.len());
    items.extend((position == items.len()).then_some(item));
    position as u32
}

impl Writer<'_> {
    /// For the threads from `first`, which starts an item, up to `end`.
    pub(super) fn call(&mut self, Call { part, bindings, params }: &Call, first: &str, end: &str) {
        let pointer = |&id: &MemoryId| match self.facts.kernel.memories[id] {
            Memory::Binding(_) => format!("{id}, "),
            _ => format!("scratch->{id}, "),
        };
        let bits = |param: &Argument| match *param {
            Argument::Param(slot) => format!("launch->params[{slot}], "),
            Argument::Value(value) if self.type_of(value) == Type::Bool => format!("{}, ", self.scalar(value)),
            Argument::Value(value) => {
                let (cell, ty) = (unsigned(self.type_of(value)), self.type_name(value));
                format!("BITCAST({cell}, {ty}, {}), ", self.scalar(value))
            }
        };
        let [bindings, params] = [bindings.iter().map(pointer).collect::<String>(), params.iter().map(bits).collect()];
        let bindings = format!("((void *[]){{{bindings}0}})");
        self.code.line(format_args!("CALL(run_part{part}, {first}, {end}, {ITEM_THREADS}, {bindings}, {params}0);"));
    }
}
