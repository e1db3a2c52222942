//! Unrolls short loops, so that their counters become constants.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Simplifier;
use super::rules::folds;
use crate::analysis::{Interval, is_index};
use crate::ir::{Binary, Carry, Compare, Loop, Op, Stmt, StmtKind, Value, any_stmt, eval, walk};

const MAX_PASSES: usize = 32;
/// In statements.
const MAX_UNROLLED_LOOP: usize = 1200;
const MAX_UNROLLED_KERNEL: usize = 6000;

impl Simplifier {
    /// Emits each pass of an innermost loop, if there are few. `inside` has the values that the loop defines.
    pub(super) fn unroll(&mut self, repeat: &Loop, inside: &FxHashSet<Value>) -> bool {
        let Some(passes) = self.count_passes(repeat, inside).or_else(|| self.window_passes(repeat, inside)) else {
            return false;
        };
        let mut size = 0;
        walk(&repeat.body, &mut |_| size += passes);
        let nests = any_stmt(&repeat.body, &|kind| matches!(kind, StmtKind::Loop(_)));
        if passes > 1 && (nests || size > MAX_UNROLLED_LOOP || self.size + size > MAX_UNROLLED_KERNEL) {
            return false;
        }
        self.size += size;
        self.reshaped = true;
        let mut state: Vec<Value> = repeat.carried.iter().map(|carry| self.get(carry.initial)).collect();
        for _ in 0..passes {
            repeat.carried.iter().zip(state).for_each(|(carry, value)| self.values[carry.current] = Some(value));
            self.block(&repeat.test);
            self.block(&repeat.body);
            state = repeat.carried.iter().map(|carry| self.get(carry.next)).collect();
        }
        repeat.carried.iter().zip(state).for_each(|(carry, value)| self.values[carry.result] = Some(value));
        true
    }

    /// The passes of a loop whose ends are a fixed distance apart, such as one from `x - 1` to `x + 1`.
    fn window_passes(&mut self, repeat: &Loop, inside: &FxHashSet<Value>) -> Option<usize> {
        let definition = |value: Value| {
            repeat.test.iter().chain(&repeat.body).find_map(|stmt| match stmt.kind {
                StmtKind::Let(result, op) if result == value => Some(op),
                _ => None,
            })
        };
        let Op::Compare(test @ (Compare::Lt | Compare::Le), counter, end) = definition(repeat.condition)? else {
            return None;
        };
        let carry = repeat.carried.iter().find(|carry| carry.current == counter)?;
        let Op::Binary(Binary::Add, from, step) = definition(carry.next)? else { return None };
        let ty = self.old_types[counter];
        (from == counter && is_index(ty) && !inside.contains(&end) && !inside.contains(&step)).then_some(())?;
        let [start, end, step] = [carry.initial, end, step].map(|value| self.get(value));
        let step = self.facts.range(step).as_point().filter(|&step| step > 0)?;
        let distance = self.facts.exact(end).plus(-1, &self.facts.exact(start)).as_constant()?;
        let passes = (i128::from(distance) + i128::from(test == Compare::Le) + step - 1).div_euclid(step).max(0);
        let wraps = self.facts.range(start).hi + passes * step > Interval::of(ty).hi;
        usize::try_from(passes).ok().filter(|&passes| passes <= MAX_PASSES && !wraps)
    }

    /// Runs the part of the loop that depends on constants alone, and counts its passes if that part decides them.
    fn count_passes(&self, repeat: &Loop, inside: &FxHashSet<Value>) -> Option<usize> {
        let constant = |known: &FxHashMap<Value, u64>, value: Value| {
            if inside.contains(&value) { known.get(&value).copied() } else { self.facts.constant(self.values[value]?) }
        };
        let run = |known: &mut FxHashMap<Value, u64>, block: &[Stmt]| {
            for stmt in block {
                let StmtKind::Let(result, op) = stmt.kind else { continue };
                let mut operands = Some(Vec::new());
                op.for_each_operand(|operand| match (&mut operands, constant(known, operand)) {
                    (Some(operands), Some(bits)) => operands.push((operand, bits)),
                    _ => operands = None,
                });
                if let Some(operands) = operands.filter(|_| folds(self.old_types[result], op)) {
                    let bits =
                        |value| operands.iter().find(|(operand, _)| *operand == value).map_or(&0, |(_, bits)| bits);
                    known.insert(
                        result,
                        eval::scalar(op, self.old_types[result], |value| (self.old_types[value], bits(value))),
                    );
                }
            }
        };
        let mut known = FxHashMap::default();
        for passes in 0..=MAX_PASSES {
            let value = |carry: &Carry| constant(&known, if passes == 0 { carry.initial } else { carry.next });
            known = repeat.carried.iter().filter_map(|carry| Some((carry.current, value(carry)?))).collect();
            run(&mut known, &repeat.test);
            if constant(&known, repeat.condition)? == 0 {
                return Some(passes);
            }
            run(&mut known, &repeat.body);
        }
        None
    }
}
