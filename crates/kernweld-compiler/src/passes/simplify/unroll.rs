//! Full unrolling of short loops, so that their counters become constants and the analysis sees each access.
//!
//! ```text
//! for d in 0..2          =>    sum += x[i]
//!     sum += x[i + d]          sum += x[i + 1]
//! ```

use rustc_hash::{FxHashMap, FxHashSet};

use super::Simplifier;
use super::rules::folds;
use crate::analysis::{Interval, is_index};
use crate::ir::{
    Binary, Carry, Compare, Emit, If, Loop, Merge, Op, Stmt, StmtKind, Unary, Value, any_stmt, eval, walk,
};

const MAX_ITERATIONS: usize = 32;
/// The most iterations of a loop that may be left early, each of which is nested in the one before it.
const MAX_NESTED_ITERATIONS: usize = 16;
/// The most statements that one loop may unroll to.
const MAX_UNROLLED_LOOP: usize = 1200;
const MAX_UNROLLED_KERNEL: usize = 6000;

type Constants = FxHashMap<Value, u64>;

impl Simplifier {
    /// Emits each iteration of an innermost loop, if there are few. `inside` has the values that the loop defines.
    pub(super) fn unroll(&mut self, repeat: &Loop, inside: &FxHashSet<Value>) -> bool {
        let exits = exit_flags(repeat);
        let counters = self.counters_by_iteration(repeat, inside, &exits);
        let Some(iterations) = counters.as_ref().map(Vec::len).or_else(|| self.window_iterations(repeat, inside))
        else {
            return false;
        };
        let mut size = 0;
        walk(&repeat.body, &mut |_| size += iterations);
        let nests = any_stmt(&repeat.body, &|kind| matches!(kind, StmtKind::Loop(_)));
        if iterations > 1 && (nests || size > MAX_UNROLLED_LOOP || self.size + size > MAX_UNROLLED_KERNEL) {
            return false;
        }
        self.size += size;
        self.reshaped = true;
        let mut state: Vec<Value> = repeat.carried.iter().map(|carry| self.get(carry.initial)).collect();
        if let Some(counters) = counters.filter(|_| !exits.is_empty()) {
            state = self.nested_iterations(repeat, &counters, state);
        } else {
            for _ in 0..iterations {
                repeat.carried.iter().zip(state).for_each(|(carry, value)| self.values[carry.current] = Some(value));
                self.block(&repeat.test);
                self.block(&repeat.body);
                state = repeat.carried.iter().map(|carry| self.get(carry.next)).collect();
            }
        }
        repeat.carried.iter().zip(state).for_each(|(carry, value)| self.values[carry.result] = Some(value));
        true
    }

    /// Emits each iteration of a loop that may be left early inside the one before it, and gives the state after the last.
    fn nested_iterations(&mut self, repeat: &Loop, counters: &[Constants], state: Vec<Value>) -> Vec<Value> {
        let Some((known, later)) = counters.split_first() else { return state };
        for (carry, &value) in repeat.carried.iter().zip(&state) {
            let ty = self.old_types[carry.current];
            self.values[carry.current] = Some(known.get(&carry.current).map_or(value, |&bits| self.constant(ty, bits)));
        }
        self.block(&repeat.test);
        let condition = self.get(repeat.condition);
        let (then, after) = self.scope(|this| {
            this.facts.assume(condition, true);
            this.block(&repeat.body);
            let next = repeat.carried.iter().map(|carry| this.get(carry.next)).collect();
            this.nested_iterations(repeat, later, next)
        });
        let merges: Vec<Merge> = (repeat.carried.iter().zip(after).zip(state))
            .map(|((carry, then), otherwise)| {
                let result = self.opaque(carry.result, Interval::of(self.old_types[carry.result]));
                Merge { result, then, otherwise }
            })
            .collect();
        let results = merges.iter().map(|merge| merge.result).collect();
        self.push(StmtKind::If(If { condition, then, otherwise: Vec::new(), merges }));
        results
    }

    /// The iterations of a loop whose ends are a fixed distance apart, such as one from `x - 1` to `x + 1`.
    fn window_iterations(&mut self, repeat: &Loop, inside: &FxHashSet<Value>) -> Option<usize> {
        let Op::Compare(test @ (Compare::Lt | Compare::Le), counter, end) = definition(&repeat.test, repeat.condition)?
        else {
            return None;
        };
        let carry = repeat.carried.iter().find(|carry| carry.current == counter)?;
        let Op::Binary(Binary::Add, from, step) = definition(&repeat.body, carry.next)? else { return None };
        let ty = self.old_types[counter];
        (from == counter && is_index(ty) && !inside.contains(&end) && !inside.contains(&step)).then_some(())?;
        let [start, end, step] = [carry.initial, end, step].map(|value| self.get(value));
        let step = self.facts.range(step).as_point().filter(|&step| step > 0)?;
        let distance = self.facts.exact(end).plus(-1, &self.facts.exact(start)).as_constant()?;
        let iterations = (i128::from(distance) + i128::from(test == Compare::Le) + step - 1).div_euclid(step).max(0);
        let wraps = self.facts.range(start).hi + iterations * step > Interval::of(ty).hi;
        usize::try_from(iterations).ok().filter(|&iterations| iterations <= MAX_ITERATIONS && !wraps)
    }

    /// Runs the part of the loop that depends on constants alone, if that part bounds its iterations. For each iteration, it
    /// gives the variables that are constant in a thread that has taken none of the `exits`.
    fn counters_by_iteration(
        &self,
        repeat: &Loop,
        inside: &FxHashSet<Value>,
        exits: &[Carry],
    ) -> Option<Vec<Constants>> {
        let (mut known, mut iterations) = (Constants::default(), Vec::new());
        let mut literals = Constants::default();
        walk(&repeat.body, &mut |stmt| {
            if let StmtKind::Let(value, Op::Const(bits)) = stmt.kind {
                literals.insert(value, bits);
            }
        });
        while iterations.len() <= if exits.is_empty() { MAX_ITERATIONS } else { MAX_NESTED_ITERATIONS } {
            let value = |carry: &Carry| {
                let source = if iterations.is_empty() { carry.initial } else { carry.next };
                let is_exit = exits.iter().any(|exit| exit.current == carry.current);
                Some((carry.current, self.constant_in(&known, inside, source).filter(|_| !is_exit)?))
            };
            let counters: Constants = repeat.carried.iter().filter_map(value).collect();
            known = literals.clone();
            known.extend(&counters);
            known.extend(exits.iter().map(|exit| (exit.current, 0)));
            self.run_constants(&repeat.test, inside, &mut known);
            if self.constant_in(&known, inside, repeat.condition)? == 0 {
                return Some(iterations);
            }
            known.extend(exits.iter().map(|exit| (exit.next, 0)));
            self.run_constants(&repeat.body, inside, &mut known);
            iterations.push(counters);
        }
        None
    }

    fn constant_in(&self, known: &Constants, inside: &FxHashSet<Value>, value: Value) -> Option<u64> {
        if inside.contains(&value) { known.get(&value).copied() } else { self.facts.constant(self.values[value]?) }
    }

    /// Which side of a branch runs, by its condition or because the other would set a flag that is taken to be clear.
    fn side_taken(&self, branch: &If, inside: &FxHashSet<Value>, known: &Constants) -> Option<bool> {
        let by_flag = |merge: &Merge| {
            (known.get(&merge.result) == Some(&0)).then_some(())?;
            let sets = |value| self.constant_in(known, inside, value) == Some(1);
            (sets(merge.then) != sets(merge.otherwise)).then(|| sets(merge.otherwise))
        };
        let by_condition = self.constant_in(known, inside, branch.condition).map(|truth| truth != 0);
        by_condition.or_else(|| branch.merges.iter().find_map(by_flag))
    }

    fn run_constants(&self, block: &[Stmt], inside: &FxHashSet<Value>, known: &mut Constants) {
        for stmt in block {
            match stmt.kind {
                StmtKind::Let(result, op) if folds(self.old_types[result], op) => {
                    let mut operands = Some(Vec::new());
                    op.for_each_operand(|operand| match (&mut operands, self.constant_in(known, inside, operand)) {
                        (Some(operands), Some(bits)) => operands.push((operand, bits)),
                        _ => operands = None,
                    });
                    let Some(operands) = operands else { continue };
                    let bits =
                        |value| operands.iter().find(|(operand, _)| *operand == value).map_or(&0, |(_, bits)| bits);
                    known.insert(
                        result,
                        eval::scalar(op, self.old_types[result], |value| (self.old_types[value], bits(value))),
                    );
                }
                StmtKind::If(ref branch) if let Some(truth) = self.side_taken(branch, inside, known) => {
                    self.run_constants(if truth { &branch.then } else { &branch.otherwise }, inside, known);
                    for merge in &branch.merges {
                        let taken = self.constant_in(known, inside, if truth { merge.then } else { merge.otherwise });
                        known.extend(taken.map(|bits| (merge.result, bits)));
                    }
                }
                _ => {}
            }
        }
    }
}

fn definition(block: &[Stmt], value: Value) -> Option<Op> {
    block.iter().find_map(|stmt| match stmt.kind {
        StmtKind::Let(result, op) if result == value => Some(op),
        _ => None,
    })
}

/// The variables that end the loop once they are set, as `break` and `return` leave them. A loop whose threads work
/// together is taken to have none, so that no barrier moves into a branch.
fn exit_flags(repeat: &Loop) -> Vec<Carry> {
    if any_stmt(&repeat.body, &|kind| matches!(kind, StmtKind::Barrier(_) | StmtKind::Let(_, Op::Subgroup(..)))) {
        return Vec::new();
    }
    let (mut flags, mut pending) = (Vec::new(), vec![(repeat.condition, true)]);
    // The cap keeps a condition that shares its parts from being unfolded into a tree.
    for _ in 0..64 {
        let Some((value, truth)) = pending.pop() else { break };
        match definition(&repeat.test, value) {
            Some(Op::Bitcast(a)) => pending.push((a, truth)),
            Some(Op::Unary(Unary::Not, a)) => pending.push((a, !truth)),
            Some(Op::Binary(Binary::And, a, b)) if truth => pending.extend([(a, true), (b, true)]),
            _ => flags.extend(repeat.carried.iter().filter(|carry| carry.current == value && !truth)),
        }
    }
    flags
}
