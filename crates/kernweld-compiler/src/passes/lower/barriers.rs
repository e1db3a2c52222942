//! Barrier convergence, by predication.
//!
//! A GPU may hang at a barrier that only some threads of a workgroup reach, and the CPU back end splits kernels at
//! barriers. So each barrier moves out of divergent control flow. Every thread then reaches it, and the threads that
//! had left do nothing on the way:
//!
//! ```text
//! if i < n                 if i < n: s[k] = x[i]
//!     s[k] = x[i]    =>    barrier
//!     barrier              if i < n: y[i] = s[0]
//!     y[i] = s[0]
//! ```
//!
//! A divergent loop with a barrier runs until the workgroup's last thread is done, which the threads find out by a
//! vote.

use crate::Arena;
use crate::analysis::{is_group_barrier, varying_values};
use crate::diagnostic::Span;
use crate::ir::{
    Access, Binary, Block, Builtin, Carry, Compare, Cursor, Emit, Fence, If, Kernel, Loop, Memory, MemoryId, Merge, Op,
    Stmt, StmtKind, Type, Value, any_stmt, walk,
};

/// Returns the first barrier that had to move.
pub(super) fn converge(kernel: &mut Kernel) -> Option<Span> {
    let mut pass = Convergence {
        varying: Arena::default(),
        first: None,
        changed: any_stmt(&kernel.body, &is_group_barrier),
        vote: None,
    };
    // Each round undoes the outermost level, which can make conditions inside it vary.
    while std::mem::take(&mut pass.changed) {
        pass.varying = varying_values(kernel);
        kernel.rebuild(|cursor, body| pass.block(cursor, body));
    }
    pass.first
}

struct Convergence {
    varying: Arena<Value, bool>,
    first: Option<Span>,
    changed: bool,
    /// Where a workgroup finds out whether any of its threads is still in a loop.
    vote: Option<MemoryId>,
}

fn has_barrier(stmt: &Stmt) -> bool {
    any_stmt(std::slice::from_ref(stmt), &is_group_barrier)
}

impl Convergence {
    fn block(&mut self, cursor: &mut Cursor<'_>, block: Block) {
        for mut stmt in block {
            cursor.span = stmt.span;
            let diverges = match &stmt.kind {
                StmtKind::If(If { condition, .. }) | StmtKind::Loop(Loop { condition, .. }) => {
                    self.varying[*condition] && has_barrier(&stmt)
                }
                _ => false,
            };
            if diverges {
                self.changed = true;
                walk(std::slice::from_ref(&stmt), &mut |inner| {
                    self.first = self.first.or(is_group_barrier(&inner.kind).then_some(inner.span))
                });
            }
            match stmt.kind {
                StmtKind::If(branch) if diverges => cursor.flatten(branch, predicate),
                StmtKind::Loop(repeat) if diverges => self.run_together(cursor, repeat),
                _ => {
                    cursor.rebuild_blocks(&mut stmt.kind, |cursor, inner| self.block(cursor, inner));
                    cursor.append([stmt]);
                }
            }
        }
    }

    /// Makes every thread go round the loop until the last one is done.
    fn run_together(&mut self, cursor: &mut Cursor<'_>, repeat: Loop) {
        let span = cursor.span;
        let always = cursor.bool(true);
        let [active, going] = [(); 2].map(|()| [(); 2].map(|()| cursor.kernel().types.push(Type::Bool)));
        let mut carried = repeat.carried;
        let (body, nexts) = cursor.nested(|cursor| {
            repeat.test.into_iter().for_each(|stmt| cursor.predicated(active[0], stmt));
            cursor.span = span;
            let goes_on = cursor.binary(Binary::And, active[0], repeat.condition);
            let anyone = self.any_thread(cursor, goes_on);
            let (then, nexts) = cursor.nested(|cursor| {
                predicate(cursor, goes_on, repeat.body);
                carried.iter().map(|carry| cursor.select(goes_on, carry.next, carry.current)).collect::<Vec<_>>()
            });
            let merges = (carried.iter_mut().zip(nexts))
                .map(|(carry, then)| {
                    let ty = cursor.type_of(then);
                    carry.next = cursor.kernel().types.push(ty);
                    Merge { result: carry.next, then, otherwise: carry.current }
                })
                .collect();
            cursor.push(StmtKind::If(If { condition: anyone, then, otherwise: Block::new(), merges }));
            [goes_on, anyone]
        });
        for ([current, result], next) in [active, going].into_iter().zip(nexts) {
            carried.push(Carry { current, initial: always, next, result });
        }
        cursor.push(StmtKind::Loop(Loop {
            carried,
            test: Block::new(),
            condition: going[0],
            body,
            finite: repeat.finite,
        }));
    }

    fn any_thread(&mut self, cursor: &mut Cursor<'_>, condition: Value) -> Value {
        let memory = *self.vote.get_or_insert_with(|| {
            cursor.kernel().memories.push(Memory::Workgroup { ty: Type::U32, len: 1, zeroed: false })
        });
        let cell = cursor.cell(memory, Type::U32, 0);
        let [no, yes] = [0, 1].map(|vote| cursor.u32(vote));
        let is_first = cursor.is_first(Builtin::LocalId);
        for (voter, vote) in [(is_first, no), (condition, yes)] {
            cursor.push(StmtKind::Barrier(Fence::Workgroup));
            cursor.store(Access { guard: Some(voter), ..cell }, vote);
        }
        cursor.push(StmtKind::Barrier(Fence::Workgroup));
        let vote = cursor.load(cell);
        let vote = cursor.op(Type::U32, Op::Uniform(vote));
        cursor.compare(Compare::Ne, vote, no)
    }
}

/// Emits a block so that only its barriers have effect where the condition is false.
fn predicate(cursor: &mut Cursor<'_>, condition: Value, block: Block) {
    for mut stmt in block {
        cursor.span = stmt.span;
        if let StmtKind::Let(result, Op::Uniform(value)) = stmt.kind {
            cursor.define(result, value);
        } else if !has_barrier(&stmt) {
            cursor.predicated(condition, stmt);
        } else {
            cursor.rebuild_blocks(&mut stmt.kind, |cursor, inner| predicate(cursor, condition, inner));
            if let StmtKind::Loop(repeat) = &mut stmt.kind {
                let (test, both) = cursor.nested(|cursor| cursor.binary(Binary::And, condition, repeat.condition));
                repeat.test.extend(test);
                repeat.condition = both;
            }
            cursor.append([stmt]);
        }
    }
}
