//! Simplifies branches and loops. It drops a side that cannot run, turns a cheap branch into a `select`
//! (if-conversion), and hoists invariant arithmetic out of loops.
//!
//! ```text
//! if c { v = a + 1 } else { v = b }    =>    v = select(c, a + 1, b)
//! ```

use rustc_hash::FxHashSet;

use super::Simplifier;
use crate::Id;
use crate::analysis::{Interval, LoopShape};
use crate::ir::{Binary, Block, Carry, Emit, If, Loop, Merge, Op, Stmt, StmtKind, Unary, Value, any_stmt, walk_mut};

/// A branch with no more arithmetic than this is cheaper as a `select`.
const MAX_SPECULATED: usize = 10;

impl Simplifier {
    pub(super) fn block(&mut self, mut rest: &[Stmt]) {
        while let [stmt, later @ ..] = rest {
            rest = later;
            self.span = stmt.span;
            match &stmt.kind {
                StmtKind::Let(result, op) => {
                    let mut op = *op;
                    op.for_each_operand_mut(|operand| *operand = self.get(*operand));
                    self.values[*result] = Some(self.op(self.old_types[*result], op));
                }
                StmtKind::Store(..) => {
                    let mut store = stmt.kind.clone();
                    store.for_each_operand_mut(|operand| *operand = self.get(*operand));
                    if let StmtKind::Store(access, value) = store {
                        self.store_cell(access, value);
                    }
                }
                StmtKind::Prefetch(_) => {
                    let mut hint = stmt.kind.clone();
                    hint.for_each_operand_mut(|operand| *operand = self.get(*operand));
                    self.push(hint);
                }
                StmtKind::Barrier(fence) => {
                    self.forget_memory();
                    match self.block.last_mut() {
                        Some(Stmt { kind: StmtKind::Barrier(last), .. }) => *last = (*last).max(*fence),
                        _ => self.push(StmtKind::Barrier(*fence)),
                    }
                }
                StmtKind::If(first) => {
                    // Neighbours with one condition, as fusion and coarsening leave them, become one branch.
                    let mut run = vec![first];
                    let defines = |run: &[&If], value| {
                        run.iter().flat_map(|branch| &branch.merges).any(|merge| merge.result == value)
                    };
                    while let [Stmt { kind: StmtKind::If(next), .. }, later @ ..] = rest
                        && !defines(&run, next.condition)
                        && self.values[next.condition] == self.values[first.condition]
                    {
                        run.push(next);
                        rest = later;
                    }
                    self.branch(&run);
                }
                StmtKind::Loop(repeat) => self.repeat(repeat),
                StmtKind::LoadWide(..) | StmtKind::StoreWide(..) => unreachable!("accesses are widened last"),
            }
        }
    }

    /// Collects what `write` emits into a block, and forgets what it learned.
    pub(super) fn scope<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> (Block, T) {
        let (outer, span) = (std::mem::take(&mut self.block), self.span);
        let (mark, scoped) = (self.facts.mark(), self.scoped.len());
        let result = write(self);
        self.facts.reset(mark);
        self.scoped.drain(scoped..).for_each(|key| _ = self.known.remove(&key));
        self.span = span;
        (std::mem::replace(&mut self.block, outer), result)
    }

    /// Emits one side of each branch, and gives what its merges are then.
    fn side(&mut self, run: &[&If], truth: bool) -> Vec<Value> {
        let mut merged = Vec::new();
        for branch in run {
            self.block(if truth { &branch.then } else { &branch.otherwise });
            for merge in &branch.merges {
                let value = self.get(if truth { merge.then } else { merge.otherwise });
                self.values[merge.result] = Some(value);
                merged.push(value);
            }
        }
        merged
    }

    fn branch(&mut self, run: &[&If]) {
        let condition = self.get(run[0].condition);
        if let Some(truth) = self.facts.truth(condition) {
            self.side(run, truth);
            return;
        }
        let results = run.iter().flat_map(|branch| &branch.merges).map(|merge| merge.result);
        if is_cheap(run) {
            let [then, otherwise] = [true, false].map(|truth| self.side(run, truth));
            for ((result, then), otherwise) in results.zip(then).zip(otherwise) {
                self.values[result] = Some(self.select(condition, then, otherwise));
            }
            return;
        }
        let outer_values = self.kernel.types.len();
        let [(then, then_values), (otherwise, otherwise_values)] = [true, false].map(|truth| {
            self.scope(|this| {
                this.facts.assume(condition, truth);
                this.side(run, truth).into_iter().map(|value| (value, this.facts.range(value))).collect::<Vec<_>>()
            })
        });
        let mut merges: Vec<Merge> = Vec::new();
        for ((result, (then, then_range)), (otherwise, otherwise_range)) in
            results.zip(then_values).zip(otherwise_values)
        {
            let is_outer = |value: Value| value.index() < outer_values || self.facts.op(value).is_some_and(is_leaf);
            self.values[result] = Some(if is_outer(then) && is_outer(otherwise) {
                self.select(condition, then, otherwise)
            } else {
                let result = self.opaque(result, then_range.hull(otherwise_range));
                merges.push(Merge { result, then, otherwise });
                result
            });
        }
        let mut branch = If { condition, then, otherwise, merges };
        if branch.then.is_empty() && !branch.otherwise.is_empty() {
            branch.condition = self.unary(Unary::Not, condition);
            std::mem::swap(&mut branch.then, &mut branch.otherwise);
            branch.merges.iter_mut().for_each(|merge| std::mem::swap(&mut merge.then, &mut merge.otherwise));
        }
        self.push(StmtKind::If(branch));
    }

    /// A new value like an old one, of which only its range is known.
    pub(super) fn opaque(&mut self, like: Value, range: Interval) -> Value {
        let ty = self.old_types[like];
        let value = self.kernel.types.push(ty);
        self.facts.declare(value, ty, range);
        value
    }

    /// Emits the arithmetic that no iteration changes, and gives the loop without it and the values that are left in it.
    fn hoist(&mut self, repeat: &Loop) -> (Loop, FxHashSet<Value>) {
        let span = self.span;
        let mut inside: FxHashSet<Value> = repeat.carried.iter().map(|carry| carry.current).collect();
        let [test, body] = [&repeat.test, &repeat.body].map(|block| {
            let mut kept = Block::new();
            for stmt in block {
                let mut invariant = matches!(stmt.kind, StmtKind::Let(_, op) if op.is_pure());
                stmt.kind.for_each_operand(|operand| invariant &= !inside.contains(&operand));
                if invariant {
                    self.block(std::slice::from_ref(stmt));
                } else {
                    kept.push(stmt.clone());
                    let last = kept.len() - 1;
                    walk_mut(&mut kept[last..], &mut |stmt| {
                        stmt.kind.for_each_definition_mut(|value| _ = inside.insert(*value))
                    });
                }
            }
            kept
        });
        self.span = span;
        (Loop { carried: repeat.carried.clone(), test, body, ..*repeat }, inside)
    }

    fn repeat(&mut self, repeat: &Loop) {
        let (repeat, inside) = self.hoist(repeat);
        let stays = self.mode.keeps_loops && self.kernel.writes_binding(&repeat.body);
        if !stays && self.unroll(&repeat, &inside) {
            return;
        }
        let shape = LoopShape::new(&repeat);
        let mut finite = repeat.finite;
        let (mut carried, mut limits) = (Vec::new(), Vec::new());
        for carry in &repeat.carried {
            let initial = self.get(carry.initial);
            if carry.next == carry.current {
                self.values[carry.current] = Some(initial);
                self.values[carry.result] = Some(initial);
                continue;
            }
            let induction = shape
                .induction(carry, &mut self.facts, |value| self.values[value].filter(|_| !inside.contains(&value)));
            finite |= induction.as_ref().is_some_and(|induction| induction.ends_loop);
            let most_inside = induction.as_ref().map(|induction| induction.most_inside);
            let range = induction.map_or(Interval::of(self.old_types[carry.current]), |induction| induction.range);
            let [current, result] = [carry.current, carry.result].map(|old| {
                let new = self.opaque(old, range);
                self.values[old] = Some(new);
                new
            });
            carried.push(Carry { current, initial, next: carry.next, result });
            limits.extend(most_inside.map(|most| (current, Interval::new(range.lo, most.max(range.lo)))));
        }
        let changes_memory =
            any_stmt(&repeat.body, &|kind| kind.writes() || kind.is_atomic() || matches!(kind, StmtKind::Barrier(_)));
        if changes_memory {
            self.forget_memory();
        }
        let (test, (condition, body)) = self.scope(|this| {
            this.block(&repeat.test);
            let condition = this.get(repeat.condition);
            let (body, ()) = this.scope(|this| {
                this.facts.assume(condition, true);
                limits.iter().for_each(|&(counter, range)| this.facts.narrow(counter, range));
                this.block(&repeat.body);
                carried.iter_mut().for_each(|carry| carry.next = this.get(carry.next));
            });
            (condition, body)
        });
        if self.facts.constant(condition) == Some(0) {
            for carry in &repeat.carried {
                self.values[carry.result] = Some(self.get(carry.initial));
            }
        } else {
            self.reshaped |= carried.iter().any(|carry| carry.next == carry.current);
            self.push(StmtKind::Loop(Loop { carried, test, condition, body, finite }));
        }
    }
}

fn is_leaf(op: Op) -> bool {
    matches!(op, Op::Const(_) | Op::Param(_) | Op::Builtin(_))
}

/// Whether both sides are only a little arithmetic.
fn is_cheap(run: &[&If]) -> bool {
    let stmts = run.iter().flat_map(|branch| branch.then.iter().chain(&branch.otherwise));
    let costs = stmts.map(|stmt| match stmt.kind {
        StmtKind::Let(_, op) if is_leaf(op) || matches!(op, Op::Bitcast(_)) => Some(0),
        StmtKind::Let(_, Op::Unary(Unary::Sqrt, _) | Op::Binary(Binary::Div | Binary::Rem, ..)) => {
            Some(MAX_SPECULATED / 2)
        }
        StmtKind::Let(_, op) if op.is_pure() && op.is_exact() => Some(1),
        _ => None,
    });
    costs.sum::<Option<usize>>().is_some_and(|cost| cost <= MAX_SPECULATED * run.len())
}
