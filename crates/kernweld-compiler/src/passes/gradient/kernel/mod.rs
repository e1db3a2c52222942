//! The adjoint of one kernel. Each thread runs its statements again, and then takes them in reverse:
//!
//! ```text
//! a = x[i]                 a = x[i]
//! y[i] = a * a      =>     g = dy[i]; dy[i] = 0          a store hands its cell's adjoint on, and clears it
//!                          dx[i] += g * a + g * a        a load adds to it
//! ```
//!
//! Branches, loops and barriers are mirrored. Each memory has a *shadow* for the adjoints of its cells.
//!
//! | file | does |
//! | --- | --- |
//! | `activity` | finds the values that need adjoints |
//! | `outline`, `primal` | keep or replay the values of the forward sweep |
//! | `rules` | differentiates each operation |
//! | `routes`, `sharing` | keep the threads that touch one cell from racing for its shadow |

mod activity;
mod outline;
mod primal;
mod routes;
mod rules;
mod sharing;

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

pub use activity::{Activity, Cells, Dependences, is_load, stored_by};
use outline::{Outline, counter_of};
pub use outline::{hoist_indices, number_iterations};
use primal::Frame;
pub use routes::{Neighbour, Part, threads_of};
use routes::{Route, Routes};
pub use rules::{adjoint_type, times};

use crate::Arena;
use crate::analysis::is_group_barrier;
use crate::diagnostic::{Diagnostic, Result};
use crate::flow::Sketch;
use crate::ir::{
    Access, AtomicOp, Binary, Block, Builtin, Carry, Compare, Cursor, Emit, Fence, If, Kernel, Loop, Memory, MemoryId,
    Merge, Op, Stmt, StmtKind, Subgroup, Type, Value, any_stmt, promote_private_memory, walk,
};
use crate::passes::simplify::remove_dead_code;
use crate::target::Limits;

pub struct Adjoint {
    pub kernel: Kernel,
    /// What its bindings are, after those of the forward kernel.
    pub added: Vec<Added>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Added {
    /// For a binding's cells of this size.
    Shadow(usize, u64),
    /// It has a cell for each thread. If their number is not fixed, it is one cell that they add to.
    Part(Part),
}

/// What an adjoint is collected for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Target {
    Value(Value),
    Part(usize),
}

struct Sweep<'a> {
    forward: &'a Kernel,
    bindings: &'a [Cells],
    activity: &'a Activity,
    outline: &'a Outline<'a>,
    routes: &'a Routes,
    is_reread: &'a Arena<MemoryId, bool>,
    /// Whether the reverse sweep can put back what each store to a memory overwrote.
    can_undo: Arena<MemoryId, bool>,
    /// For each store that it does undo, by its index and its value, a load of the cell just before it.
    undone: &'a FxHashMap<(Access, Value), Value>,
    private_bytes: u64,
    frames: Vec<Frame>,
    tapes: BTreeMap<Value, MemoryId>,
    /// What the block that is being reversed has added to each adjoint.
    sums: BTreeMap<Target, Value>,
    shadows: BTreeMap<(MemoryId, u64), MemoryId>,
    added: Vec<Added>,
    refusal: Option<Diagnostic>,
}

/// The sketch's loops have been [numbered](number_iterations).
pub fn adjoint(
    sketch: &Sketch,
    bindings: &[Cells],
    dependences: &Dependences,
    activity: &Activity,
    limits: &Limits,
) -> Result<Adjoint> {
    // A loop's flag, a branch's condition and the counts of a grid take bindings too.
    let room = (limits.max_bindings as usize).saturating_sub(2 * bindings.len() + 3);
    let (sites, is_reread) = (sketch.sites(), &dependences.is_reread);
    let routes = Routes::of(sketch, &sites, activity, is_reread, room);
    let mut can_undo = routes.stores_apart.clone();
    sites.sites.iter().for_each(|site| can_undo[site.access.memory] &= !(site.atomic && site.writes));
    let mut forward = Sketch::clone(sketch);
    let undone = load_what_is_undone(&mut forward.kernel, |memory| is_reread[memory] && can_undo[memory]);
    let outline = Outline::of(&forward.kernel, &forward.sites().facts);

    let mut sweep = Sweep {
        forward: &forward.kernel,
        bindings,
        activity,
        outline: &outline,
        routes: &routes,
        is_reread,
        can_undo,
        undone: &undone,
        private_bytes: limits.max_private_memory_bytes.into(),
        frames: vec![Frame::default()],
        tapes: BTreeMap::new(),
        sums: BTreeMap::new(),
        shadows: BTreeMap::new(),
        added: Vec::new(),
        refusal: None,
    };
    let mut kernel = forward.kernel.clone();
    kernel.rebuild(|cursor, _| {
        let (backward, ()) = cursor.nested(|cursor| {
            sweep.block(cursor, &forward.kernel.body);
            sweep.store_parts(cursor, threads_of(sketch));
        });
        let wanted = std::mem::take(&mut sweep.frames[0].wanted);
        sweep.forward_sweep(cursor, &wanted);
        if !undone.is_empty() && any_stmt(&forward.kernel.body, &is_group_barrier) {
            cursor.push(StmtKind::Barrier(Fence::Storage));
        }
        sweep.shadows.values().for_each(|&shadow| clear_if_private(cursor, shadow));
        cursor.append(backward);
    });
    sweep.refusal.map_or(Ok(()), Err)?;
    promote_private_memory(&mut kernel);
    remove_dead_code(&mut kernel);
    Ok(Adjoint { kernel, added: sweep.added })
}

/// A loop that only loads from a memory does so again when it is reversed, so the stores since then have to be undone.
fn load_what_is_undone(kernel: &mut Kernel, may_undo: impl Fn(MemoryId) -> bool) -> FxHashMap<(Access, Value), Value> {
    let (mut reloaded, mut undone) = (BTreeSet::new(), FxHashMap::default());
    let touches = |stmt: &Stmt, memory: MemoryId, how: fn(&StmtKind) -> bool| {
        any_stmt(std::slice::from_ref(stmt), &|kind| how(kind) && kind.access().is_some_and(|it| it.memory == memory))
    };
    let memories = Vec::from_iter(kernel.memories.ids().filter(|&memory| may_undo(memory)));
    kernel.rebuild(|cursor, body| {
        for stmt in body {
            walk(std::slice::from_ref(&stmt), &mut |inner| {
                let only_loads =
                    |&&it: &&MemoryId| touches(inner, it, is_load) && !touches(inner, it, StmtKind::writes);
                reloaded.extend(memories.iter().filter(|_| inner.kind.is_loop()).filter(only_loads).copied());
            });
            cursor.rewrite(vec![stmt], &mut |cursor, mut kind| {
                if let StmtKind::Store(access, value) = &mut kind
                    && reloaded.contains(&access.memory)
                {
                    // A copy of the index tells this store from an equal one.
                    access.index = cursor.op(Type::U32, Op::Bitcast(access.index));
                    undone.insert((*access, *value), cursor.load(*access));
                }
                cursor.push(kind);
            });
        }
    });
    undone
}

fn clear_if_private(cursor: &mut Cursor<'_>, memory: MemoryId) {
    if let Memory::Private { ty, len } = cursor.kernel().memories[memory] {
        let (first, end, zero) = (cursor.u32(0), cursor.u32(len), cursor.constant(ty, 0));
        cursor.count_from(first, end, 1, |cursor, index| cursor.store(Access { memory, ty, index, guard: None }, zero));
    }
}

impl Sweep<'_> {
    fn refuse(&mut self, error: Diagnostic) {
        self.refusal.get_or_insert(error);
    }

    fn is_active(&self, value: Value) -> bool {
        self.activity.values.items().get(crate::Id::index(value)) == Some(&true)
    }

    fn type_for(&self, target: Target) -> Type {
        match target {
            Target::Value(value) => adjoint_type(self.forward.types[value]),
            Target::Part(part) => self.routes.parts[part].ty(),
        }
    }

    fn add(&mut self, cursor: &mut Cursor<'_>, target: Target, g: Value) {
        let sum = self.sums.get(&target).map_or(g, |&known| cursor.binary(Binary::Add, known, g));
        self.sums.insert(target, sum);
    }

    /// Adds to a value's adjoint, if it has one.
    fn pass(&mut self, cursor: &mut Cursor<'_>, to: Value, g: impl FnOnce(&mut Self, &mut Cursor<'_>) -> Value) {
        if self.is_active(to) {
            let g = g(self, cursor);
            self.add(cursor, Target::Value(to), g);
        }
    }

    fn take(&mut self, value: Value) -> Option<Value> {
        self.sums.remove(&Target::Value(value))
    }

    /// Gives a nested block, and what it adds to the adjoints from outside.
    fn scope<T>(
        &mut self,
        cursor: &mut Cursor<'_>,
        write: impl FnOnce(&mut Self, &mut Cursor<'_>) -> T,
    ) -> (Block, BTreeMap<Target, Value>, T) {
        let outer = std::mem::take(&mut self.sums);
        let (block, result) = cursor.nested(|cursor| write(self, cursor));
        (block, std::mem::replace(&mut self.sums, outer), result)
    }

    fn block(&mut self, cursor: &mut Cursor<'_>, block: &[Stmt]) {
        for stmt @ Stmt { kind, span } in block.iter().rev() {
            cursor.span = *span;
            match kind {
                // A workgroup's barrier keeps a load ahead of a store, whose adjoints are both stores.
                StmtKind::Barrier(Fence::Workgroup) if self.updates_a_binding() => {
                    cursor.push(StmtKind::Barrier(Fence::Storage))
                }
                StmtKind::Barrier(_) => cursor.push(kind.clone()),
                _ if !self.matters(stmt) => {}
                StmtKind::If(branch) => self.branch(cursor, branch),
                StmtKind::Loop(repeat) => self.repeat(cursor, repeat),
                _ if let Some((access, value)) = kind.access().zip(stored_by(kind)) => {
                    self.store(cursor, kind, access, value)
                }
                &StmtKind::Let(result, op) if let Some(g) = self.take(result) => match op.access() {
                    Some(access) => self.load(cursor, result, access, g),
                    None => self.operation(cursor, result, op, g),
                },
                _ => {}
            }
        }
    }

    fn updates_a_binding(&self) -> bool {
        let (written, accesses) = (self.forward.written_memories(), self.forward.accesses());
        let mut loaded = accesses.into_iter().filter(|kind| is_load(kind)).filter_map(StmtKind::access);
        loaded.any(|access| written[access.memory] && self.forward.binding_of(access.memory).is_some())
    }

    /// Whether reversing a statement does anything.
    fn matters(&self, stmt: &Stmt) -> bool {
        any_stmt(std::slice::from_ref(stmt), &|kind| {
            let mut matters = matches!(kind, StmtKind::Barrier(_));
            kind.for_each_definition(|value| matters |= self.is_active(value));
            matters
                || kind
                    .access()
                    .zip(stored_by(kind))
                    .is_some_and(|it| self.is_useful(it.0) || self.undone.contains_key(&it))
        })
    }

    /// Whether a store's cell has an adjoint.
    fn is_useful(&self, access: Access) -> bool {
        let is_varied = |slot: usize| self.bindings[slot].are_varied_as(access.ty);
        self.activity.stores[access.memory] && self.forward.binding_of(access.memory).is_none_or(is_varied)
    }

    fn bind(&mut self, cursor: &mut Cursor<'_>, added: Added) -> MemoryId {
        self.added.push(added);
        cursor.kernel().memories.push(Memory::Binding((self.bindings.len() + self.added.len() - 1) as u32))
    }

    /// The cell that has the adjoint of one in the forward sweep.
    fn shadow(&mut self, cursor: &mut Cursor<'_>, access: Access) -> Access {
        let (key, ty) = ((access.memory, access.ty.size()), adjoint_type(access.ty));
        if !self.shadows.contains_key(&key) {
            let shadow = match self.forward.memories[access.memory] {
                Memory::Binding(slot) => self.bind(cursor, Added::Shadow(slot as usize, key.1)),
                Memory::Workgroup { len, .. } => {
                    cursor.kernel().memories.push(Memory::Workgroup { ty, len, zeroed: true })
                }
                Memory::Private { len, .. } => cursor.kernel().memories.push(Memory::Private { ty, len }),
                other => unreachable!("binding leaves no access to {other:?}"),
            };
            self.shadows.insert(key, shadow);
        }
        Access { memory: self.shadows[&key], ty, ..self.primal_access(cursor, access) }
    }

    fn require_whole(&mut self, cursor: &Cursor<'_>, access: Access) {
        let is_whole = |slot: usize| self.bindings[slot].are_whole_as(access.ty);
        if access.ty == Type::U8 || !self.forward.binding_of(access.memory).is_none_or(is_whole) {
            let message = "this takes floats apart or packs them together, so it has no derivative";
            self.refuse(
                Diagnostic::unsupported(cursor.span, message).note("bind the buffer with the type of its floats"),
            );
        }
    }

    fn store(&mut self, cursor: &mut Cursor<'_>, kind: &StmtKind, access: Access, value: Value) {
        if let Some(&old) = self.undone.get(&(access, value)) {
            let (cell, old) = (self.primal_access(cursor, access), self.primal(cursor, old));
            cursor.store(cell, old);
        }
        if !self.is_useful(access) {
            return;
        }
        self.require_whole(cursor, access);
        let cell = self.shadow(cursor, access);
        let zero = cursor.constant(cell.ty, 0);
        let g = match kind {
            _ if activity::is_float_sum(kind) => cursor.load(cell),
            StmtKind::Store(..) if self.routes.stores_apart[access.memory] => {
                let g = cursor.load(cell);
                cursor.store(cell, zero);
                g
            }
            // If several threads store one value, only one of them may take its adjoint.
            StmtKind::Store(..) => cursor.op(cell.ty, Op::Atomic(AtomicOp::Exchange, cell, zero)),
            _ => {
                return self.refuse(Diagnostic::unsupported(
                    cursor.span,
                    "of the atomics, only adding a float has a derivative",
                ));
            }
        };
        self.pass(cursor, value, |_, _| g);
    }

    fn load(&mut self, cursor: &mut Cursor<'_>, result: Value, access: Access, g: Value) {
        self.require_whole(cursor, access);
        let parts = match &self.routes.loads[&result] {
            Route::Parts(parts) => parts,
            Route::Direct => {
                let cell = self.shadow(cursor, access);
                let old = cursor.load(cell);
                let sum = cursor.binary(Binary::Add, old, g);
                return cursor.store(cell, sum);
            }
            Route::Atomic => {
                let cell = self.shadow(cursor, access);
                cursor.op(cell.ty, Op::Atomic(AtomicOp::Apply(Binary::Add), cell, g));
                return;
            }
        };
        let Access { index, guard, .. } = self.primal_access(cursor, access);
        for &part in parts {
            let mut guard = guard;
            if let (Part::Neighbour(neighbour), 2..) = (self.routes.parts[part], parts.len()) {
                let thread = cursor.ids(Builtin::GlobalId);
                let position = neighbour.moved(cursor, thread, 1);
                let exists = cursor.all_within(position.into_iter().zip(neighbour.layout.extents.map(|end| 0..end)));
                let cell = neighbour.cell(cursor, position);
                let (is_cell, exists) = (cursor.compare(Compare::Eq, index, cell), cursor.and(guard, exists));
                guard = Some(cursor.binary(Binary::And, exists, is_cell));
            }
            let share = cursor.zero_unless(guard, g);
            self.add(cursor, Target::Part(part), share);
        }
    }

    fn store_parts(&mut self, cursor: &mut Cursor<'_>, threads: Option<[u32; 3]>) {
        for (target, sum) in std::mem::take(&mut self.sums) {
            let Target::Part(part) = target else { unreachable!("each value's definition takes its adjoint") };
            let (memory, ty) = (self.bind(cursor, Added::Part(self.routes.parts[part])), self.type_for(target));
            if let Some(threads) = threads {
                let thread = cursor.ids(Builtin::GlobalId);
                let index = cursor.number_in(thread, threads);
                cursor.store(Access { memory, ty, index, guard: None }, sum);
            } else {
                let cell = cursor.cell(memory, ty, 0);
                cursor.op(ty, Op::Atomic(AtomicOp::Apply(Binary::Add), cell, sum));
            }
        }
    }

    fn branch(&mut self, cursor: &mut Cursor<'_>, branch: &If) {
        let seeds = Vec::from_iter(branch.merges.iter().filter_map(|merge| Some((merge, self.take(merge.result)?))));
        let [(then, of_then, ()), (otherwise, of_otherwise, ())] = [(&branch.then, true), (&branch.otherwise, false)]
            .map(|(side, is_then)| {
                self.scope(cursor, |this, cursor| {
                    seeds
                        .iter()
                        .for_each(|&(it, g)| this.pass(cursor, if is_then { it.then } else { it.otherwise }, |_, _| g));
                    this.block(cursor, side);
                })
            });
        let targets = BTreeSet::from_iter(of_then.keys().chain(of_otherwise.keys()).copied());
        let merge = |&target: &Target| {
            let ty = self.type_for(target);
            let (zero, result) = (cursor.constant(ty, 0), cursor.kernel().types.push(ty));
            let [then, otherwise] = [&of_then, &of_otherwise].map(|sums| *sums.get(&target).unwrap_or(&zero));
            Merge { result, then, otherwise }
        };
        let merges: Vec<Merge> = targets.iter().map(merge).collect();
        let condition = self.primal(cursor, branch.condition);
        let condition = uniform_if_waiting(cursor, [&then, &otherwise], condition);
        cursor.push(StmtKind::If(If { condition, then, otherwise, merges: merges.clone() }));
        targets.into_iter().zip(merges).for_each(|(target, merge)| self.add(cursor, target, merge.result));
    }

    fn repeat(&mut self, cursor: &mut Cursor<'_>, repeat: &Loop) {
        let count = self.count_of(cursor, repeat);
        let count = uniform_if_waiting(cursor, [&repeat.body], count);
        // The threads that were in an iteration together have to reverse it together.
        let meets = any_stmt(&repeat.body, &|kind| {
            matches!(kind, StmtKind::Let(_, Op::Subgroup(..)) | StmtKind::Barrier(Fence::Subgroup))
        });
        let is_ragged = meets && !any_stmt(&repeat.body, &is_group_barrier);
        let longest =
            if is_ragged { cursor.op(Type::U32, Op::Subgroup(Subgroup::Reduce(Binary::Max), count)) } else { count };
        let variable = |cursor: &mut Cursor<'_>, ty: Type, initial: Option<Value>| {
            let [current, result] = [(); 2].map(|()| cursor.kernel().types.push(ty));
            Carry { current, initial: initial.unwrap_or_else(|| cursor.constant(ty, 0)), next: current, result }
        };
        let active = Vec::from_iter(repeat.carried.iter().filter(|carry| self.is_active(carry.current)));
        let mut targets = Vec::from_iter(active.iter().map(|carry| Target::Value(carry.initial)));
        let mut carried = Vec::new();
        for carry in &active {
            carried.push(variable(cursor, self.type_for(Target::Value(carry.current)), self.take(carry.result)));
        }
        let mut done = variable(cursor, Type::U32, None);
        let (mut body, iteration) = cursor.nested(|cursor| {
            done.next = cursor.binary_u32(Binary::Add, done.current, 1);
            cursor.binary(Binary::Sub, longest, done.next)
        });

        self.frames.push(Frame { iteration: Some((counter_of(repeat).current, iteration)), ..Frame::default() });
        let (mut backward, sums, ()) = self.scope(cursor, |this, cursor| {
            active.iter().zip(&carried).for_each(|(own, adjoint)| this.pass(cursor, own.next, |_, _| adjoint.current));
            this.block(cursor, &repeat.body);
            this.block(cursor, &repeat.test);
            for (own, adjoint) in active.iter().zip(&mut carried) {
                let ty = cursor.type_of(adjoint.current);
                adjoint.next = this.take(own.current).unwrap_or_else(|| cursor.constant(ty, 0));
            }
        });
        for (target, share) in sums {
            let mut sum = variable(cursor, self.type_for(target), None);
            let (addition, next) = cursor.nested(|cursor| cursor.binary(Binary::Add, sum.current, share));
            backward.extend(addition);
            sum.next = next;
            carried.push(sum);
            targets.push(target);
        }
        let frame = self.frames.pop().unwrap_or_default();
        let (mut replay, before) = cursor.nested(|cursor| self.replay_iteration(cursor, &frame, count));
        replay.extend(backward);
        body.extend(match is_ragged {
            false => replay,
            true => {
                let guarded = cursor.nested(|cursor| {
                    let ran = cursor.compare(Compare::Lt, iteration, count);
                    cursor.iterate_if(ran, replay, &mut carried);
                });
                guarded.0
            }
        });
        cursor.append(before);
        let (test, condition) = cursor.nested(|cursor| cursor.compare(Compare::Lt, done.current, longest));
        let all = carried.iter().copied().chain([done]).collect();
        cursor.push(StmtKind::Loop(Loop { carried: all, test, condition, body, finite: true }));
        for (target, carry) in targets.into_iter().zip(carried) {
            match target {
                Target::Value(value) => self.pass(cursor, value, |_, _| carry.result),
                part => self.add(cursor, part, carry.result),
            }
        }
    }
}

/// What decides whether a barrier is reached was uniform in the forward sweep, which a tape would hide.
fn uniform_if_waiting<const N: usize>(cursor: &mut Cursor<'_>, blocks: [&Block; N], value: Value) -> Value {
    let ty = cursor.type_of(value);
    if blocks.iter().any(|block| any_stmt(block, &is_group_barrier)) {
        cursor.op(ty, Op::Uniform(value))
    } else {
        value
    }
}
