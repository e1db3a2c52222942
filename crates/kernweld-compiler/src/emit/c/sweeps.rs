//! Loops that a workgroup shares out, as those of the pass `bands` are.
//!
//! A *sweep* is `for (x = local id; x < end; x += workgroup size)`. One processor runs the whole workgroup, so it may
//! as well take a sweep's iterations in order, as the threads of a [part](super::parts).

use rustc_hash::FxHashMap;

use super::facts::Facts;
use super::parts::{Call, Part};
use super::shape::{Gang, Shape, Shapes};
use super::writer::Writer;
use super::{ITEM_THREADS, grid_stride};
use crate::ir::{AtomicOp, Binary, Block, Builtin, Compare, Fence, Kernel, Loop, Op, Stmt, StmtKind, Value, any_stmt};

/// Each with its sweep's end, by the condition of that loop.
pub(super) type Calls = FxHashMap<Value, (Call, Value)>;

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
    let is_update = |kind: &StmtKind| matches!(*kind, StmtKind::Let(old, Op::Atomic(AtomicOp::Apply(_), ..)) if !facts.is_used[old]);
    !any_stmt(block, &|kind| {
        matches!(kind, StmtKind::Barrier(_) | StmtKind::Let(_, Op::Builtin(_) | Op::Subgroup(..) | Op::Uniform(_)))
            || kind.is_atomic() && !is_update(kind)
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
    fn block(&mut self, block: &mut Block, next_iteration: Option<u32>) {
        for Stmt { kind, span } in block {
            let (condition, next_iteration) = match kind {
                StmtKind::Loop(repeat) if let Some(call) = self.call(repeat, next_iteration) => {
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
            kind.blocks_mut().for_each(|inner| self.block(inner, next_iteration));
            self.around.pop();
        }
    }

    fn call(&mut self, repeat: &Loop, next_iteration: Option<u32>) -> Option<(Call, Value)> {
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

        let call = Call::new(repeat.body.clone(), x, &[], next_iteration, facts, &mut self.parts);
        self.agreed.extend(self.around.iter().copied().chain(call.values()).chain([end]));
        Some((call, end))
    }
}

impl Writer<'_> {
    pub(super) fn sweep(&mut self, call: &Call, end: Value) {
        self.go_to(Shape::Shared);
        self.call(call, "0", &self.scalar(end));
    }
}
