//! Unrolling and load hoisting, for memory-level parallelism (part of the pass `coarsen`).
//!
//! A GPU thread's stride loop waits for memory once in each iteration. The device's compiler may not move a load up
//! past the stores before it, but the analysis knows when they are apart. So a short loop is unrolled and its loads go
//! first, where they wait together:
//!
//! ```text
//! for j in k..512, step 256    =>    a = x[k]; b = x[k + 256]
//!     y[j] = f(x[j])                 y[k] = f(a); y[k + 256] = f(b)
//! ```
//!
//! A launch of few threads takes as long as one thread's waits add up to. There the loads also go up past barriers.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::{Facts, Form, LoopShape};
use crate::flow::Sketch;
use crate::ir::{
    Access, Binary, Block, Carry, Compare, Cursor, Emit, Loop, MemoryId, Op, Stmt, StmtKind, Type, Value, any_stmt,
    walk,
};

/// Unrolling more iterations would take too many registers.
const MAX_ITERATIONS: i128 = 16;
/// The same, for a launch that leaves half of the GPU's registers unused.
const MAX_ITERATIONS_OF_FEW_THREADS: i128 = 32;
/// The most loads that wait together, and the same for a workgroup that has a multiprocessor's registers to itself.
const MAX_EARLY_LOADS: [usize; 2] = [40, 96];
/// A larger workgroup's threads cannot have all the registers that a thread may.
const MAX_LONE_THREADS: u32 = 256;

/// Gives a counter from 0 to each loop that has few iterations in every thread, so that the simplifier can unroll it.
/// Returns whether there was such a loop.
pub(super) fn count_stride_loops(sketch: &mut Sketch, has_few_threads: bool) -> bool {
    let limit = if has_few_threads { MAX_ITERATIONS_OF_FEW_THREADS } else { MAX_ITERATIONS };
    let is_candidate = |stmt: &Stmt| matches!(&stmt.kind, StmtKind::Loop(repeat) if any_stmt(&repeat.body, &|kind| kind.access().is_some()));
    if !sketch.kernel.body.iter().any(is_candidate) {
        return false;
    }
    let (mut facts, mut found) = (sketch.sites().facts, false);
    sketch.kernel.rebuild(|cursor, body| {
        for mut stmt in body {
            cursor.span = stmt.span;
            if is_candidate(&stmt)
                && let StmtKind::Loop(repeat) = &mut stmt.kind
                && let Some(iterations) = iterations(repeat, limit, &mut facts)
            {
                recount(cursor, repeat, iterations);
                found = true;
            }
            cursor.append([stmt]);
        }
    });
    found
}

/// The most iterations that any thread has, and whether some threads have one less.
fn iterations(repeat: &Loop, limit: i128, facts: &mut Facts) -> Option<(u32, bool)> {
    let Op::Compare(Compare::Lt, counter, end) = facts.op(repeat.condition)? else { return None };
    let carry = repeat.carried.iter().find(|carry| carry.current == counter && facts.ty(counter) == Type::U32)?;
    let step =
        i128::from(LoopShape::new(repeat).stride(carry, |value| facts.constant(value)).filter(|&step| step > 0)?);
    let (first, end) = (facts.range(carry.initial), i128::from(facts.constant(end)?));
    let from = |first: i128| (end - first + step - 1).div_euclid(step);
    let joins_threads = |kind: &StmtKind| matches!(kind, StmtKind::Barrier(_) | StmtKind::Let(_, Op::Subgroup(..)));
    let is_simple = !any_stmt(&repeat.body, &|kind| matches!(kind, StmtKind::Loop(_)) || joins_threads(kind));
    let (most, fewest) = (from(first.lo), from(first.hi));
    (is_simple && most - fewest <= 1 && (1..=limit).contains(&most) && end + step <= u32::MAX.into())
        .then_some((most as u32, most != fewest))
}

fn recount(cursor: &mut Cursor<'_>, repeat: &mut Loop, (iterations, is_ragged): (u32, bool)) {
    let [current, result] = [(); 2].map(|()| cursor.kernel().types.push(Type::U32));
    let (initial, end) = (cursor.u32(0), cursor.u32(iterations));
    let (test, condition) = cursor.nested(|cursor| cursor.compare(Compare::Lt, current, end));
    let (body, next) = cursor.nested(|cursor| {
        let mut body = std::mem::take(&mut repeat.body);
        if is_ragged {
            (body, ()) = cursor.nested(|cursor| cursor.iterate_if(repeat.condition, body, &mut repeat.carried));
        }
        cursor.rewrite(body, &mut flatten_loads);
        cursor.binary_u32(Binary::Add, current, 1)
    });
    repeat.test.extend(test);
    repeat.carried.push(Carry { current, initial, next, result });
    (repeat.condition, repeat.body) = (condition, body);
}

/// Turns a branch that only loads and computes into guarded loads, which are free to move.
pub(super) fn flatten_loads(cursor: &mut Cursor<'_>, kind: StmtKind) {
    let only_loads = |stmt: &Stmt| matches!(stmt.kind, StmtKind::Let(_, op) if matches!(op, Op::Load(_)) || op.is_pure() && op.is_exact());
    match kind {
        StmtKind::If(branch) if branch.then.iter().chain(&branch.otherwise).all(only_loads) => {
            cursor.flatten(branch, |cursor, condition, block| {
                block.into_iter().for_each(|stmt| cursor.predicated(condition, stmt))
            });
        }
        kind => cursor.push(kind),
    }
}

/// The kernel with guarded loads in place of its branches, if what it loads decides what else it loads.
pub(super) fn flattened_filter(sketch: &Sketch) -> Option<Sketch> {
    let mut flat = sketch.clone();
    flat.kernel.rewrite(flatten_loads);
    let (mut is_loaded, mut filters) = (flat.kernel.types.table(false), false);
    for Stmt { kind, .. } in &flat.kernel.body {
        if let StmtKind::Let(value, op) = *kind {
            let access = op.access().filter(|access| flat.kernel.binding_of(access.memory).is_some());
            filters |= access.and_then(|access| access.guard).is_some_and(|guard| is_loaded[guard]);
            op.for_each_operand(|operand| is_loaded[value] |= is_loaded[operand]);
            is_loaded[value] |= access.is_some();
        }
    }
    filters.then_some(flat)
}

/// Moves loads up, a batch at a time, with the indices that they need. Those that come after a branch or a barrier
/// hold their registers for long, so they move only if the kernel `has_registers` to spare. None passes a loop, which
/// needs the registers more, or an atomic, which may be waiting for what the loads are to see.
/// `is_alone` says that no multiprocessor gets more than one workgroup.
pub(super) fn load_early(sketch: &mut Sketch, has_registers: bool, is_alone: bool) {
    let most = MAX_EARLY_LOADS[usize::from(has_registers && is_alone && sketch.group_threads() <= MAX_LONE_THREADS)];
    let facts = sketch.sites().facts;
    let bindings = sketch.kernel.memories.ids().filter_map(|id| Some((id, sketch.kernel.binding_of(id)?)));
    let mut unwritten: FxHashMap<MemoryId, u64> = bindings.map(|(id, slot)| (id, sketch.lengths[slot])).collect();
    let body = within_bounds(&mut sketch.kernel.body);
    let may_pass = |stmt: &&Stmt| {
        let is_straight = matches!(stmt.kind, StmtKind::Let(..) | StmtKind::Store(..));
        (is_straight || has_registers)
            && !any_stmt(std::slice::from_ref(stmt), &|kind| kind.is_atomic() || kind.is_loop())
    };
    let rest = body.split_off(body.iter().take_while(may_pass).count());
    let (mut batch, mut written) = (Batch::default(), FxHashSet::default());
    for mut stmt in std::mem::take(body) {
        for load in take_scalar_loads(&mut stmt, &facts, &mut unwritten) {
            batch.add(load, &facts, &mut written);
        }
        batch.add(stmt, &facts, &mut written);
        if batch.loads >= most {
            std::mem::take(&mut batch).finish(body);
        }
    }
    batch.finish(body);
    body.extend(rest);
}

/// Takes the loads of fixed cells out of a branch. One thread often does a kernel's scalar work there, while the others wait.
/// `unwritten` has the bytes of each binding that no statement so far stores to.
fn take_scalar_loads(stmt: &mut Stmt, facts: &Facts, unwritten: &mut FxHashMap<MemoryId, u64>) -> Block {
    let mut taken = Block::new();
    for block in stmt.kind.blocks_mut() {
        block.retain_mut(|inner| {
            taken.extend(take_scalar_loads(inner, facts, unwritten));
            let StmtKind::Let(_, Op::Load(Access { memory, ty, index, guard: None })) = inner.kind else { return true };
            let cell = facts.op(index).and_then(|op| if let Op::Const(cell) = op { Some(cell) } else { None });
            let is_inside =
                cell.zip(unwritten.get(&memory)).is_some_and(|(cell, &bytes)| (cell + 1) * ty.size() <= bytes);
            taken.extend(is_inside.then(|| inner.clone()));
            !is_inside
        });
    }
    if let Some(access) = stmt.kind.access().filter(|_| stmt.kind.writes()) {
        unwritten.remove(&access.memory);
    }
    taken
}

/// The block that has all of a kernel's accesses. That is a branch, if the grid is rounded up to whole workgroups.
fn within_bounds(body: &mut Block) -> &mut Block {
    let is_pure = |stmt: &Stmt| matches!(stmt.kind, StmtKind::Let(_, op) if op.is_pure());
    let is_one_branch = matches!(&body[..], [before @ .., Stmt { kind: StmtKind::If(branch), .. }]
        if branch.otherwise.is_empty() && before.iter().all(is_pure));
    if !is_one_branch {
        return body;
    }
    match body.last_mut() {
        Some(Stmt { kind: StmtKind::If(branch), .. }) => &mut branch.then,
        _ => unreachable!("the last statement is a branch"),
    }
}

#[derive(Default)]
struct Batch {
    early: Block,
    late: Block,
    loads: usize,
    /// The values that are not there yet when the early loads start.
    late_values: FxHashSet<Value>,
    stores: FxHashMap<MemoryId, Vec<(Type, Form)>>,
    /// The memories in which any cell may have changed.
    closed: FxHashSet<MemoryId>,
}

impl Batch {
    /// `written` has the memories that the kernel has stored to so far, in any batch.
    fn add(&mut self, stmt: Stmt, facts: &Facts, written: &mut FxHashSet<MemoryId>) {
        let mut is_early = true;
        stmt.kind.for_each_operand(|operand| is_early &= !self.late_values.contains(&operand));
        match stmt.kind {
            StmtKind::Let(value, Op::Load(Access { memory, ty, index, .. })) => {
                let index = facts.form(index);
                let is_elsewhere = |(other_ty, other): &(Type, Form)| {
                    *other_ty == ty && other.terms() == index.terms() && other.constant != index.constant
                };
                is_early &= !self.closed.contains(&memory)
                    && self.stores.get(&memory).is_none_or(|stores| stores.iter().all(is_elsewhere));
                self.loads += usize::from(is_early);
                self.late_values.insert(value);
            }
            StmtKind::Let(value, op) => {
                is_early &= op.is_pure();
                self.late_values.extend((!is_early).then_some(value));
            }
            StmtKind::Store(access, _) => {
                is_early = false;
                written.insert(access.memory);
                self.stores.entry(access.memory).or_default().push((access.ty, facts.form(access.index)));
            }
            _ => {
                is_early = false;
                walk(std::slice::from_ref(&stmt), &mut |Stmt { kind, .. }| {
                    kind.for_each_definition(|value| _ = self.late_values.insert(value));
                    written.extend(kind.access().filter(|_| kind.writes()).map(|access| access.memory));
                });
                // A load may see a store in here, or past a barrier one of another thread's.
                self.closed.extend(&*written);
            }
        }
        if is_early { &mut self.early } else { &mut self.late }.push(stmt);
    }

    fn finish(self, body: &mut Block) {
        body.extend(self.early.into_iter().chain(self.late));
    }
}
