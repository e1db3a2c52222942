//! Kernels whose workgroups do nothing but share out loops, as those of fusion by bands do.
//!
//! A *sweep* is `for (x = local id; x < end; x += workgroup size)`. One processor runs the whole workgroup, so it may
//! as well take a sweep's passes in order, as the threads of a [free kernel](super::free). Like sweeps share one.

use rustc_hash::{FxHashMap, FxHashSet};

use super::facts::Facts;
use super::shape::{Gang, Level, Shapes};
use super::writer::{Function, Writer, cell_name};
use super::{ITEM_THREADS, Isa};
use crate::ir::{
    Binary, Block, Builtin, Compare, Kernel, Loop, Memory, MemoryId, Op, Stmt, StmtKind, Type, Value, any_stmt, walk,
    walk_mut,
};

/// The call that stands for a sweep.
pub(super) struct Call {
    /// Among the parts.
    part: usize,
    end: Value,
    bindings: Vec<MemoryId>,
    params: Vec<Argument>,
}

#[derive(PartialEq)]
enum Argument {
    /// From around the sweep.
    Value(Value),
    Param(u32),
}

/// By the condition of the sweep's loop.
pub(super) type Calls = FxHashMap<Value, Call>;

/// Unless the kernel does more than sweep. It calls free kernels, and adds those that are new to `parts`.
pub(super) fn function(facts: &Facts<'_>, parts: &mut Vec<Kernel>, isa: Isa) -> Option<Function> {
    let size @ [threads @ (ITEM_THREADS..), 1, 1] = facts.kernel.workgroup? else { return None };
    let mut search = Search { facts, threads, parts: parts.clone(), calls: Calls::default() };
    let outer = Kernel { body: search.hollow(&facts.kernel.body)?, ..facts.kernel.clone() };
    (!search.calls.is_empty()).then_some(())?;
    *parts = search.parts;

    let (mut function, facts) = (Function::new(facts, 1), Facts::of(&outer));
    let shapes = Shapes::of(&facts, Gang::InWorkgroup { size, threads: isa.lanes() });
    let mut writer = Writer::new(&shapes, &mut function.body, isa.lanes(), 1);
    writer.calls = search.calls;
    writer.hoist(Level::Launch);
    writer.code.open("FOR_ROWS(row, 1) for (u32 x = row.x; x < row.end; x++)");
    writer.block(&outer.body);
    writer.code.close();
    Some(function)
}

struct Search<'a> {
    facts: &'a Facts<'a>,
    threads: u32,
    parts: Vec<Kernel>,
    calls: Calls,
}

impl Search<'_> {
    fn is_local_id(&self, value: Value) -> bool {
        self.facts.definitions[value] == Some(Op::Builtin(Builtin::LocalId(0)))
    }

    /// The block with its sweeps emptied, if the rest of it is the same in every thread and touches no memory.
    fn hollow(&mut self, block: &[Stmt]) -> Option<Block> {
        let mut hollowed = Block::new();
        for stmt in block {
            let mut kind = stmt.kind.clone();
            let mut is_shared = true;
            kind.for_each_operand(|operand| is_shared &= !self.is_local_id(operand));
            match &mut kind {
                StmtKind::Loop(repeat) if !is_shared => {
                    let call = self.call(repeat)?;
                    self.calls.insert(repeat.condition, call);
                    *repeat = Loop { carried: Vec::new(), test: Block::new(), body: Block::new(), ..*repeat };
                }
                StmtKind::Let(_, Op::Builtin(Builtin::LocalId(0))) | StmtKind::Barrier(_) => continue,
                StmtKind::Let(_, Op::Builtin(Builtin::GroupId(_) | Builtin::GroupCount(_))) => {}
                StmtKind::Let(_, Op::Builtin(_)) => return None,
                StmtKind::Let(_, op) if is_shared && op.is_pure() => {}
                StmtKind::If(_) | StmtKind::Loop(_) if is_shared => {
                    for inner in kind.blocks_mut() {
                        *inner = self.hollow(inner)?;
                    }
                }
                _ => return None,
            }
            hollowed.push(Stmt { kind, span: stmt.span });
        }
        Some(hollowed)
    }

    fn call(&mut self, repeat: &Loop) -> Option<Call> {
        let ([counter], [test], facts) = (&repeat.carried[..], &repeat.test[..], self.facts) else { return None };
        let StmtKind::Let(condition, Op::Compare(Compare::Lt, x, end)) = test.kind else { return None };
        let Op::Binary(Binary::Add, last, step) = facts.definitions[counter.next]? else { return None };
        let depends_on_threads = |kind: &StmtKind| {
            matches!(kind, StmtKind::Barrier(_) | StmtKind::Let(_, Op::Builtin(_) | Op::Subgroup(..) | Op::Uniform(_)))
                || kind.is_atomic()
                || kind.access().is_some_and(|access| facts.is_private(access.memory))
        };
        let is_sweep = [condition, x, last] == [repeat.condition, counter.current, counter.current]
            && self.is_local_id(counter.initial)
            && facts.constant(step) == Some(self.threads.into())
            && repeat.finite
            && !facts.is_used[counter.result]
            && !any_stmt(&repeat.body, &depends_on_threads);
        is_sweep.then_some(())?;

        let (mut body, mut defined) = (repeat.body.clone(), FxHashSet::default());
        let (mut leaves, mut params) = (Block::new(), Vec::new());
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
                    Some(bits) => Op::Const(bits),
                    None => Op::Param(slot(&mut params, Argument::Value(value))),
                };
                leaves.push(Stmt { kind: StmtKind::Let(value, op), span: stmt.span });
            });
        });
        let varies = |value: Value| self.is_local_id(value) || value == condition;
        let takes_varying = params.iter().any(|param| matches!(*param, Argument::Value(value) if varies(value)));
        (!takes_varying && !varies(end) && end != x).then_some(())?;
        let (part, bindings) = self.as_free_kernel([leaves, body].concat());
        Some(Call { part: slot(&mut self.parts, part) as usize, end, bindings, params })
    }

    /// With its values and memories numbered in order of appearance, and the memory that each binding stands for.
    fn as_free_kernel(&self, mut body: Block) -> (Kernel, Vec<MemoryId>) {
        let (mut part, mut numbers, mut bindings) = (Kernel::new(None), FxHashMap::default(), Vec::new());
        walk_mut(&mut body, &mut |stmt| {
            // Which buffer a prefetch is for should not tell two sweeps apart.
            let prefetch = if let StmtKind::Let(value, _) = stmt.kind { Some(value) } else { None };
            let prefetch = prefetch.filter(|&value| !self.facts.is_used[value]);
            if let Some(access) = stmt.kind.access_mut() {
                access.memory = part.binding_memory(slot(&mut bindings, (access.memory, prefetch)));
            }
            let types = &self.facts.kernel.types;
            let mut renumber =
                |value: &mut Value| *value = *numbers.entry(*value).or_insert_with(|| part.types.push(types[*value]));
            stmt.kind.for_each_definition_mut(&mut renumber);
            stmt.kind.for_each_operand_mut(&mut renumber);
        });
        (Kernel { body, ..part }, bindings.into_iter().map(|(memory, _)| memory).collect())
    }
}

/// The position of an item, which is added if it is new.
fn slot<T: PartialEq>(items: &mut Vec<T>, item: T) -> u32 {
    let position = items.iter().position(|known| *known == item).unwrap_or(items.len());
    items.extend((position == items.len()).then_some(item));
    position as u32
}

impl Writer<'_> {
    pub(super) fn sweep(&mut self, condition: Value) {
        let Call { part, end, bindings, params } = &self.calls[&condition];
        let pointer = |&id: &MemoryId| match self.facts.kernel.memories[id] {
            Memory::Binding(_) => format!("{id}, "),
            _ => format!("scratch->{id}, "),
        };
        let bits = |param: &Argument| match *param {
            Argument::Param(slot) => format!("launch->params[{slot}], "),
            Argument::Value(value) if self.type_of(value) == Type::Bool => format!("{}, ", self.scalar(value)),
            Argument::Value(value) => {
                let (cell, ty) = (cell_name(self.type_of(value)), self.type_name(value));
                format!("BITCAST({cell}, {ty}, {}), ", self.scalar(value))
            }
        };
        let [bindings, params] = [bindings.iter().map(pointer).collect::<String>(), params.iter().map(bits).collect()];
        let end = self.scalar(*end);
        self.code.line(format_args!(
            "SWEEP(run_part{part}, {end}, {ITEM_THREADS}, ((void *[]){{{bindings}0}}), {params}0);"
        ));
    }
}
