//! Gives the reverse sweep the values of the forward one.
//!
//! Outside loops they are simply kept. An iteration of a reversed loop first *replays* what it wants of the forward
//! iteration. What cannot be computed again, such as a load from memory that the loop changes, is on a *tape*: a private
//! array with a cell for each iteration.
//!
//! A variable of a long loop is replayed from checkpoints, which takes `n log n` steps and 33 cells. While iteration `k` is
//! reversed, cell `j` has the variable for `k` with all but its highest `j` ones cleared:
//!
//! ```text
//! k = 0b1100    cells 0, 1, 2 have iterations 0, 0b1000, 0b1100
//! k = 0b1011    replays from 0b1000, and leaves 0b1010 in cell 2 and 0b1011 in cell 3
//! ```

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::Sweep;
use super::outline::counter_of;
use crate::diagnostic::Diagnostic;
use crate::ir::{
    Access, Binary, Block, Carry, Compare, Cursor, Emit, If, Loop, Memory, MemoryId, Op, Stmt, StmtKind, Type, Unary,
    Value, any_stmt, walk,
};

/// A loop's variables are taped if that takes no more cells than this.
const SHORT: u64 = 64;
const CHECKPOINTS: u32 = 33;

/// The whole kernel, or one iteration of a loop, while it is being reversed.
#[derive(Default)]
pub struct Frame {
    /// The loop's name, and the number of the iteration.
    pub iteration: Option<(Value, Value)>,
    /// The forward values that are wanted, each with the variable that will have it.
    pub wanted: BTreeMap<Value, MemoryId>,
}

/// What one replay has to compute.
struct Slice {
    name: Value,
    computed: BTreeSet<Value>,
    taped: BTreeSet<Value>,
    /// Those from before the loop.
    outer: BTreeSet<Value>,
}

impl Sweep<'_> {
    /// A value of the forward sweep, in the iterations that are being reversed.
    pub fn primal(&mut self, cursor: &mut Cursor<'_>, value: Value) -> Value {
        let ty = self.forward.types[value];
        if let Some(op @ (Op::Const(_) | Op::Param(_) | Op::Builtin(_))) = self.outline.definitions[value] {
            return cursor.op(ty, op);
        }
        let name = self.outline.loop_of[value];
        let frame = self.frames.iter_mut().rfind(|frame| frame.iteration.map(|it| it.0) == name);
        let wanted = &mut frame.unwrap_or_else(|| unreachable!("a value is used within its loop")).wanted;
        let memory =
            *wanted.entry(value).or_insert_with(|| cursor.kernel().memories.push(Memory::Private { ty, len: 1 }));
        let cell = cursor.cell(memory, ty, 0);
        cursor.load(cell)
    }

    pub fn primal_access(&mut self, cursor: &mut Cursor<'_>, access: Access) -> Access {
        let (index, guard) = (self.primal(cursor, access.index), access.guard.map(|it| self.primal(cursor, it)));
        Access { index, guard, ..access }
    }

    /// Emits the forward sweep, which keeps what is wanted outside loops and fills the tapes.
    pub fn forward_sweep(&mut self, cursor: &mut Cursor<'_>, wanted: &BTreeMap<Value, MemoryId>) {
        declare(cursor, wanted);
        let keep = |cursor: &mut Cursor<'_>, value: Value| {
            if let Some(&memory) = wanted.get(&value) {
                assign(cursor, memory, value);
            }
            if let Some(&tape) = self.tapes.get(&value) {
                let nest: Vec<Value> = self.outline.nest(self.outline.loop_of[value]).collect();
                let index = self.place(cursor, nest.iter().map(|&name| (name, name)));
                spill(cursor, tape, index, value);
            }
        };
        cursor.rewrite(self.forward.body.clone(), &mut |cursor, mut kind| {
            let is_unread = |access: Access| !self.is_reread[access.memory];
            if kind.writes() && kind.access().is_some_and(is_unread) {
                return;
            }
            let mut defined = Vec::new();
            if let StmtKind::Loop(repeat) = &mut kind {
                // A test may not store, so its values go to their tapes as the body starts.
                let mut early = Vec::from_iter(repeat.carried.iter().map(|carry| carry.current));
                for stmt in std::mem::take(&mut repeat.test) {
                    stmt.kind
                        .for_each_definition(|value| early.extend(self.tapes.contains_key(&value).then_some(value)));
                    repeat.test.extend(Some(stmt).filter(|it| !it.kind.writes()));
                }
                let (start, ()) = cursor.nested(|cursor| early.into_iter().for_each(|value| keep(cursor, value)));
                repeat.body.splice(..0, start);
                defined.extend(repeat.carried.iter().map(|carry| carry.result));
            } else {
                kind.for_each_definition(|value| defined.push(value));
            }
            cursor.push(kind);
            defined.into_iter().for_each(|value| keep(cursor, value));
        });
    }

    /// Emits the start of a reversed iteration. Gives what has to run before its loop, which has `count` iterations.
    pub fn replay_iteration(&mut self, cursor: &mut Cursor<'_>, frame: &Frame, count: Value) -> Block {
        let Some((name, iteration)) = frame.iteration else { return Block::new() };
        declare(cursor, &frame.wanted);
        let slice = self.slice(name, frame.wanted.keys().copied().collect());
        let mut recurrences = self.recurrences(&slice);
        let (before, known) = if recurrences.is_empty() {
            (Block::new(), FxHashMap::default())
        } else {
            let step = loop {
                let step = self.slice(name, recurrences.iter().map(|carry| carry.next).collect());
                let more = Vec::from_iter(self.recurrences(&step).into_iter().filter(|it| !recurrences.contains(it)));
                if more.is_empty() {
                    break step;
                }
                recurrences.extend(more);
            };
            self.recover(cursor, &step, &recurrences, [iteration, count])
        };
        self.replay(cursor, &slice, iteration, known, &frame.wanted);
        before
    }

    /// Whether loading from a memory during a loop's reversal gives what the forward loop got.
    pub fn is_steady(&self, memory: MemoryId, name: Value) -> bool {
        !self.is_reread[memory] || self.can_undo[memory] && !self.outline.loops[&name].written.contains(&memory)
    }

    fn can_replay(&self, stmt: &Stmt, name: Value) -> bool {
        let is_lost = |kind: &StmtKind| match kind {
            StmtKind::Let(_, Op::Load(access) | Op::AtomicLoad(access)) => !self.is_steady(access.memory, name),
            StmtKind::Let(_, op) => matches!(op, Op::Subgroup(..)),
            _ => false,
        };
        matches!(stmt.kind, StmtKind::If(_)) || !any_stmt(std::slice::from_ref(stmt), &is_lost)
    }

    /// What it takes to get some values in an iteration of a loop.
    fn slice(&self, name: Value, mut pending: Vec<Value>) -> Slice {
        let repeat = self.outline.loops[&name].repeat;
        // For each value, its statement and the conditions around that within the loop.
        let mut homes: FxHashMap<Value, (&Stmt, Vec<Value>)> = FxHashMap::default();
        let mut blocks = vec![(&repeat.test, Vec::new()), (&repeat.body, Vec::new())];
        while let Some((block, around)) = blocks.pop() {
            for stmt in block {
                stmt.kind.for_each_definition(|value| _ = homes.insert(value, (stmt, around.clone())));
                let condition = match &stmt.kind {
                    StmtKind::If(If { condition, .. }) | StmtKind::Loop(Loop { condition, .. }) => Some(*condition),
                    _ => None,
                };
                blocks
                    .extend(stmt.kind.blocks().map(|inner| (inner, around.iter().copied().chain(condition).collect())));
            }
        }
        let mut slice = Slice { name, computed: BTreeSet::new(), taped: BTreeSet::new(), outer: BTreeSet::new() };
        let is_short = self.tape_length(Some(name)).is_ok_and(|cells| cells <= SHORT);
        while let Some(value) = pending.pop() {
            if let Some(carry) = repeat.carried.iter().find(|carry| carry.current == value) {
                let is_taped = is_short && self.induction(name, carry).is_none();
                _ = if is_taped { slice.taped.insert(value) } else { slice.computed.insert(value) };
                continue;
            }
            let Some((stmt, around)) = homes.get(&value) else {
                slice.outer.insert(value);
                continue;
            };
            if !self.can_replay(stmt, name) {
                slice.taped.insert(value);
            } else if slice.computed.insert(value) {
                pending.extend(around);
                match &stmt.kind {
                    StmtKind::If(branch) => {
                        let own = branch.merges.iter().filter(|merge| merge.result == value);
                        pending.extend(own.flat_map(|merge| [merge.then, merge.otherwise, branch.condition]));
                    }
                    StmtKind::Loop(inner) => {
                        let own = inner.carried.iter().filter(|it| it.current == value || it.result == value);
                        pending.extend(own.flat_map(|it| [it.current, it.initial, it.next, inner.condition]));
                    }
                    other => other.for_each_operand(|operand| pending.push(operand)),
                }
            }
        }
        slice
    }

    fn induction(&self, name: Value, carry: &Carry) -> Option<(Binary, Value)> {
        self.outline.step_of(name, carry).filter(|_| self.forward.types[carry.current].is_integer())
    }

    /// The loop's variables that a slice needs, and that only running the loop gives.
    fn recurrences(&self, slice: &Slice) -> Vec<Carry> {
        let all = self.outline.loops[&slice.name].repeat.carried.iter().copied();
        all.filter(|it| slice.computed.contains(&it.current) && self.induction(slice.name, it).is_none()).collect()
    }

    /// Emits a slice of one iteration. `renamed` has its recurrences, and the result has all its values.
    fn replay(
        &mut self,
        cursor: &mut Cursor<'_>,
        slice: &Slice,
        iteration: Value,
        mut renamed: FxHashMap<Value, Value>,
        wanted: &BTreeMap<Value, MemoryId>,
    ) -> FxHashMap<Value, Value> {
        let repeat = self.outline.loops[&slice.name].repeat;
        for &value in &slice.outer {
            renamed.insert(value, self.primal(cursor, value));
        }
        for carry in repeat.carried.iter().filter(|carry| slice.computed.contains(&carry.current)) {
            let Some((op, step)) = self.induction(slice.name, carry) else { continue };
            let [initial, step] = [carry.initial, step].map(|value| self.primal(cursor, value));
            let steps = cursor.op(self.forward.types[carry.current], Op::Convert(iteration));
            let moved = cursor.binary(Binary::Mul, steps, step);
            renamed.insert(carry.current, cursor.binary(op, initial, moved));
        }
        let outer = self.frames.iter().rev().filter_map(|frame| frame.iteration);
        let nest: Vec<(Value, Value)> = [(slice.name, iteration)].into_iter().chain(outer).collect();
        for &value in &slice.taped {
            let (tape, index) = (self.tape(cursor, value), self.place(cursor, nest.iter().copied()));
            renamed.insert(value, reload(cursor, tape, index, self.forward.types[value]));
        }
        for (value, &memory) in wanted {
            renamed.get(value).into_iter().for_each(|&known| assign(cursor, memory, known));
        }
        let kept = pruned(repeat.test.iter().chain(&repeat.body), &slice.computed);
        let (kept, ()) = cursor.nested(|cursor| {
            cursor.rewrite(kept, &mut |cursor, kind| {
                let mut defined = Vec::new();
                kind.for_each_definition(|value| defined.extend(wanted.get(&value).map(|&memory| (memory, value))));
                cursor.push(kind);
                defined.into_iter().for_each(|(memory, value)| assign(cursor, memory, value));
            });
        });
        cursor.copy(&kept, &mut renamed);
        renamed
    }

    /// Emits a replay from the last checkpoint to `iteration`, which gives the recurrences there. The block sets the first.
    fn recover(
        &mut self,
        cursor: &mut Cursor<'_>,
        step: &Slice,
        recurrences: &[Carry],
        [iteration, count]: [Value; 2],
    ) -> (Block, FxHashMap<Value, Value>) {
        let types = Vec::from_iter(recurrences.iter().map(|carry| self.forward.types[carry.current]));
        let cells = Vec::from_iter(types.iter().map(|&ty| array(cursor, ty, CHECKPOINTS)));
        let (before, ()) = cursor.nested(|cursor| {
            for (carry, &memory) in recurrences.iter().zip(&cells) {
                let (first, initial) = (cursor.u32(0), self.primal(cursor, carry.initial));
                spill(cursor, memory, first, initial);
            }
        });
        let cell_of = |cursor: &mut Cursor<'_>, iteration: Value| cursor.unary(Unary::CountOnes, iteration);
        let state = |cursor: &mut Cursor<'_>, iteration: Value| {
            let cell = cell_of(cursor, iteration);
            let each = recurrences.iter().zip(&cells).zip(&types);
            FxHashMap::from_iter(each.map(|((carry, &memory), &ty)| (carry.current, reload(cursor, memory, cell, ty))))
        };
        let (after, zero) = (cursor.binary_u32(Binary::Add, iteration, 1), cursor.u32(0));
        let (is_last, kept) = (cursor.compare(Compare::Eq, after, count), cursor.binary(Binary::And, iteration, after));
        let start = cursor.select(is_last, zero, kept);
        cursor.count_from(start, iteration, 1, |cursor, earlier| {
            let known = state(cursor, earlier);
            let renamed = self.replay(cursor, step, earlier, known, &BTreeMap::new());
            let next = cursor.binary_u32(Binary::Add, earlier, 1);
            let cell = cell_of(cursor, next);
            recurrences
                .iter()
                .zip(&cells)
                .for_each(|(carry, &memory)| spill(cursor, memory, cell, renamed[&carry.next]));
        });
        (before, state(cursor, iteration))
    }

    /// The iterations of a loop and those around it together, or else the loop that has no bound.
    fn tape_length(&self, name: Option<Value>) -> Result<u64, Value> {
        let times = |all: u64, name| Ok(all.saturating_mul(self.outline.loops[&name].most.ok_or(name)?.max(1).into()));
        self.outline.nest(name).try_fold(1, times)
    }

    fn tape(&mut self, cursor: &mut Cursor<'_>, value: Value) -> MemoryId {
        if let Some(&known) = self.tapes.get(&value) {
            return known;
        }
        let (ty, name) = (self.forward.types[value], self.outline.loop_of[value]);
        let fits =
            |cells: &u64| cells.saturating_mul(ty.size()) + cursor.kernel().private_bytes() <= self.private_bytes;
        let cells = self.tape_length(name).and_then(|cells| Some(cells).filter(fits).ok_or(name.unwrap_or(value)));
        let cells = cells.unwrap_or_else(|culprit| {
            let own = &self.outline.loops[&culprit];
            let limit =
                if own.most.is_some() { "they do not fit in a thread's memory" } else { "the loop has no fixed bound" };
            let mut span = own.span;
            walk(&self.forward.body, &mut |it| {
                it.kind.for_each_definition(|v| span = if v == value { it.span } else { span })
            });
            let message = format!("the gradient has to keep this value for each iteration of its loop, but {limit}");
            let error = Diagnostic::unsupported(span, message).label(own.span, "the loop");
            self.refuse(error.note(
                "it comes from other threads or from an array that the kernel changes, so it cannot be computed again",
            ).note("bound the loop by a size or a constant, or make it a loop of launches"));
            1
        });
        let tape = array(cursor, ty, cells as u32);
        self.tapes.insert(value, tape);
        tape
    }

    /// The cell of a tape for these iterations of a nest of loops, the innermost first.
    fn place(&self, cursor: &mut Cursor<'_>, nest: impl DoubleEndedIterator<Item = (Value, Value)>) -> Value {
        nest.rev().fold(cursor.u32(0), |outer, (name, iteration)| {
            let most = cursor.u32(self.outline.loops[&name].most.unwrap_or(1).max(1));
            cursor.multiply_add(outer, most, iteration)
        })
    }
}

/// The statements that define some of these values, with no other merges and variables.
fn pruned<'a>(block: impl IntoIterator<Item = &'a Stmt>, values: &BTreeSet<Value>) -> Block {
    let prune = |Stmt { kind, span }: &Stmt| {
        let kind = match kind {
            StmtKind::Let(value, _) if !values.contains(value) => return None,
            // Only some of the threads may replay it.
            &StmtKind::Let(value, Op::Uniform(of)) => StmtKind::Let(value, Op::Bitcast(of)),
            StmtKind::Let(..) => kind.clone(),
            StmtKind::If(branch) => {
                let [then, otherwise] = [&branch.then, &branch.otherwise].map(|side| pruned(side, values));
                let merges = Vec::from_iter(branch.merges.iter().copied().filter(|it| values.contains(&it.result)));
                (then.len() + otherwise.len() + merges.len() > 0).then_some(())?;
                StmtKind::If(If { condition: branch.condition, then, otherwise, merges })
            }
            StmtKind::Loop(repeat) => {
                let carried = Vec::from_iter(repeat.carried.iter().copied().filter(|it| values.contains(&it.current)));
                repeat.carried.iter().any(|it| values.contains(&it.result)).then_some(())?;
                let [test, body] = [&repeat.test, &repeat.body].map(|block| pruned(block, values));
                StmtKind::Loop(Loop { carried, test, body, condition: repeat.condition, finite: repeat.finite })
            }
            _ => return None,
        };
        Some(Stmt { kind, span: *span })
    };
    block.into_iter().filter_map(prune).collect()
}

impl Sweep<'_> {
    /// How many iterations a loop had.
    pub fn count_of(&mut self, cursor: &mut Cursor<'_>, repeat: &Loop) -> Value {
        let own = &self.outline.loops[&counter_of(repeat).current];
        match own.most {
            Some(most) if own.is_exact => cursor.u32(most),
            most => {
                let count = self.primal(cursor, counter_of(repeat).result);
                // The `min` changes nothing, but tells the analysis the range.
                cursor.binary_u32(Binary::Min, count, most.unwrap_or(u32::MAX))
            }
        }
    }
}

fn declare(cursor: &mut Cursor<'_>, variables: &BTreeMap<Value, MemoryId>) {
    for (&value, &memory) in variables {
        let ty = cursor.type_of(value);
        let zero = cursor.constant(ty, 0);
        assign(cursor, memory, zero);
    }
}

fn assign(cursor: &mut Cursor<'_>, variable: MemoryId, value: Value) {
    let ty = cursor.type_of(value);
    let cell = cursor.cell(variable, ty, 0);
    cursor.store(cell, value);
}

/// No array holds `Bool`s.
fn cell_type(ty: Type) -> Type {
    if ty == Type::Bool { Type::U32 } else { ty }
}

fn array(cursor: &mut Cursor<'_>, ty: Type, len: u32) -> MemoryId {
    cursor.kernel().memories.push(Memory::Private { ty: cell_type(ty), len })
}

fn spill(cursor: &mut Cursor<'_>, memory: MemoryId, index: Value, mut value: Value) {
    let ty = cursor.type_of(value);
    if ty == Type::Bool {
        let [one, zero] = [1, 0].map(|number| cursor.u32(number));
        value = cursor.select(value, one, zero);
    }
    cursor.store(Access { memory, ty: cell_type(ty), index, guard: None }, value);
}

fn reload(cursor: &mut Cursor<'_>, memory: MemoryId, index: Value, ty: Type) -> Value {
    let value = cursor.load(Access { memory, ty: cell_type(ty), index, guard: None });
    if ty != Type::Bool {
        return value;
    }
    let zero = cursor.u32(0);
    cursor.compare(Compare::Ne, value, zero)
}
