//! Loops that a workgroup shares out, as those of fusion by bands are.
//!
//! A *sweep* is `for (x = local id; x < end; x += workgroup size)`. One processor runs the whole workgroup, so it may
//! as well take a sweep's passes in order, as the threads of a [free kernel](super::free). Like sweeps share one.

use rustc_hash::{FxHashMap, FxHashSet};

use super::ITEM_THREADS;
use super::facts::Facts;
use super::grid_stride;
use super::shape::{Gang, Shape, Shapes};
use super::writer::{Writer, cell_name};
use crate::ir::{
    Binary, Block, Builtin, Compare, Fence, Kernel, Loop, Memory, MemoryId, Op, Stmt, StmtKind, Type, Value, any_stmt,
    walk, walk_mut,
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

/// The free kernel that a sweep calls.
#[derive(Clone, PartialEq)]
pub(super) struct Part {
    pub kernel: Kernel,
    /// For each binding, whether it stands for workgroup memory.
    pub in_scratch: Vec<bool>,
    /// How many threads further on the next call is, in a [grid-stride loop](grid_stride).
    pub next_pass: Option<u32>,
}

/// The kernel with a barrier for the body of each sweep, and the calls to make there. New parts are added to `parts`.
/// Gives nothing if there is no sweep, or if the threads may disagree about one.
pub(super) fn extract(kernel: &Kernel, parts: &mut Vec<Part>) -> Option<(Kernel, Calls)> {
    let size @ [threads @ (ITEM_THREADS..), 1, 1] = kernel.workgroup? else { return None };
    let (facts, mut hollow) = (Facts::of(kernel), kernel.clone());
    let mut search = Search {
        facts: &facts,
        threads,
        parts: parts.clone(),
        calls: Calls::default(),
        around: Vec::new(),
        agreed: Vec::new(),
    };
    search.block(&mut hollow.body, None);
    let Search { parts: all_parts, calls, agreed, .. } = search;
    (!calls.is_empty()).then_some(())?;
    let facts = Facts { kernel: &hollow, ..facts };
    let shapes = Shapes::of(&facts, Gang::InWorkgroup { size, threads: ITEM_THREADS });
    agreed.into_iter().all(|value| shapes[value] == Shape::Shared).then_some(())?;
    *parts = all_parts;
    Some((hollow, calls))
}

/// Whether a block means the same whichever thread runs it.
pub(super) fn is_for_any_thread(block: &[Stmt], facts: &Facts<'_>) -> bool {
    !any_stmt(block, &|kind| {
        matches!(kind, StmtKind::Barrier(_) | StmtKind::Let(_, Op::Builtin(_) | Op::Subgroup(..) | Op::Uniform(_)))
            || kind.is_atomic()
            || kind.access().is_some_and(|access| facts.is_private(access.memory))
    })
}

struct Search<'a> {
    facts: &'a Facts<'a>,
    threads: u32,
    parts: Vec<Part>,
    calls: Calls,
    /// The conditions of the branches and loops that it is in.
    around: Vec<Value>,
    /// What all threads have to agree on.
    agreed: Vec<Value>,
}

impl Search<'_> {
    fn block(&mut self, block: &mut Block, next_pass: Option<u32>) {
        for Stmt { kind, span } in block {
            let (condition, next_pass) = match kind {
                StmtKind::Loop(repeat) if let Some(call) = self.call(repeat, next_pass) => {
                    self.calls.insert(repeat.condition, call);
                    let body = vec![Stmt { kind: StmtKind::Barrier(Fence::Storage), span: *span }];
                    *repeat = Loop { carried: Vec::new(), test: Block::new(), body, ..*repeat };
                    continue;
                }
                StmtKind::Loop(repeat) => (repeat.condition, grid_stride::step_of_workgroup(repeat, self.facts)),
                StmtKind::If(branch) => (branch.condition, None),
                _ => continue,
            };
            self.around.push(condition);
            kind.blocks_mut().for_each(|inner| self.block(inner, next_pass));
            self.around.pop();
        }
    }

    fn call(&mut self, repeat: &Loop, next_pass: Option<u32>) -> Option<Call> {
        let ([counter], [test], facts) = (&repeat.carried[..], &repeat.test[..], self.facts) else { return None };
        let StmtKind::Let(condition, Op::Compare(Compare::Lt, x, end)) = test.kind else { return None };
        let Op::Binary(Binary::Add, last, step) = facts.definitions[counter.next]? else { return None };
        let is_sweep = [condition, x, last] == [repeat.condition, counter.current, counter.current]
            && facts.definitions[counter.initial] == Some(Op::Builtin(Builtin::LocalId(0)))
            && facts.constant(step) == Some(self.threads.into())
            && repeat.finite
            && !facts.is_used[counter.result]
            && is_for_any_thread(&repeat.body, facts);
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
                    None => {
                        self.agreed.push(value);
                        Op::Param(slot(&mut params, Argument::Value(value)))
                    }
                };
                leaves.push(Stmt { kind: StmtKind::Let(value, op), span: stmt.span });
            });
        });
        self.agreed.extend(self.around.iter().chain([&end]));
        let (kernel, bindings) = self.as_free_kernel([leaves, body].concat());
        let in_scratch = bindings.iter().map(|&memory| !facts.is_buffer(memory)).collect();
        let part = Part { kernel, in_scratch, next_pass };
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
        self.go_to(Shape::Shared);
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
