//! Readies a kernel for its reverse sweep, and notes what that has to know of each loop.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::Arena;
use crate::analysis::Facts;
use crate::ir::{
    Binary, Block, Carry, Compare, Emit, Kernel, Loop, MemoryId, Op, Stmt, StmtKind, Type, Unary, Value, walk,
};

/// How many ways through a loop's body are followed.
const MAX_WAYS: usize = 64;
/// A greater bound on a loop is only that of its counter's type.
const MAX_BOUND: u32 = 1 << 20;

/// Gives each loop a last variable that counts its iterations. Its `current` is the loop's name from then on.
pub fn number_iterations(kernel: &mut Kernel) {
    kernel.rewrite(|cursor, mut kind| {
        if let StmtKind::Loop(repeat) = &mut kind {
            let [current, result] = [(); 2].map(|()| cursor.kernel().types.push(Type::U32));
            let (step, next) = cursor.nested(|cursor| cursor.binary_u32(Binary::Add, current, 1));
            repeat.body.extend(step);
            repeat.carried.push(Carry { current, initial: cursor.u32(0), next, result });
        }
        cursor.push(kind);
    });
}

pub fn counter_of(repeat: &Loop) -> Carry {
    repeat.carried[repeat.carried.len() - 1]
}

/// Moves integer arithmetic out of branches. An index that left one through a merge would be beyond the analysis.
pub fn hoist_indices(kernel: &mut Kernel) {
    kernel.rewrite(|cursor, mut kind| {
        if let StmtKind::If(branch) = &mut kind {
            for side in [&mut branch.then, &mut branch.otherwise] {
                let mut inside = FxHashSet::default();
                for stmt in std::mem::take(side) {
                    let mut is_free = matches!(stmt.kind, StmtKind::Let(value, op)
                        if op.is_pure() && !(op.is_arithmetic() && cursor.type_of(value).is_float()));
                    stmt.kind.for_each_operand(|operand| is_free &= !inside.contains(&operand));
                    if is_free {
                        cursor.append([stmt]);
                    } else {
                        stmt.kind.for_each_definition(|value| _ = inside.insert(value));
                        side.push(stmt);
                    }
                }
            }
        }
        cursor.push(kind);
    });
}

pub struct Outline<'a> {
    pub definitions: Arena<Value, Option<Op>>,
    /// The innermost loop that each value is defined in.
    pub loop_of: Arena<Value, Option<Value>>,
    pub loops: FxHashMap<Value, LoopOutline<'a>>,
}

pub struct LoopOutline<'a> {
    pub repeat: &'a Loop,
    pub span: crate::diagnostic::Span,
    pub outer: Option<Value>,
    pub written: BTreeSet<MemoryId>,
    /// The most iterations that it can have.
    pub most: Option<u32>,
    /// Whether it always has that many.
    pub is_exact: bool,
}

impl<'a> Outline<'a> {
    pub fn of(kernel: &'a Kernel, facts: &Facts) -> Outline<'a> {
        let mut outline = Outline {
            definitions: kernel.definitions(),
            loop_of: kernel.types.table(None),
            loops: FxHashMap::default(),
        };
        outline.block(&kernel.body, None, facts);
        outline
    }

    /// A loop and those around it, the innermost first.
    pub fn nest(&self, innermost: Option<Value>) -> impl Iterator<Item = Value> {
        std::iter::successors(innermost, |name| self.loops[name].outer)
    }

    /// What each iteration adds to an integer variable, if that is always the same.
    pub fn step_of(&self, name: Value, carry: &Carry) -> Option<(Binary, Value)> {
        let is_invariant = |value: Value| {
            matches!(self.definitions[value], Some(Op::Const(_)))
                || !self.nest(self.loop_of[value]).any(|it| it == name)
        };
        match self.definitions[carry.next]? {
            Op::Binary(op @ (Binary::Add | Binary::Sub), a, b) if a == carry.current && is_invariant(b) => {
                Some((op, b))
            }
            Op::Binary(Binary::Add, a, b) if b == carry.current && is_invariant(a) => Some((Binary::Add, a)),
            _ => None,
        }
    }

    fn block(&mut self, block: &'a Block, within: Option<Value>, facts: &Facts) {
        for Stmt { kind, span } in block {
            kind.for_each_definition(|value| self.loop_of[value] = within);
            let mut inner = within;
            if let StmtKind::Loop(repeat) = kind {
                inner = Some(counter_of(repeat).current);
                repeat.carried.iter().for_each(|carry| self.loop_of[carry.current] = inner);
                let mut written = BTreeSet::new();
                walk(&repeat.body, &mut |it| {
                    written.extend(it.kind.access().filter(|_| it.kind.writes()).map(|it| it.memory))
                });
                let bounds = repeat.carried.iter().filter_map(|carry| self.iterations(repeat, carry, facts));
                let (most, is_exact) = bounds.min().map_or((None, false), |(most, is_exact)| (Some(most), is_exact));
                let own = LoopOutline { repeat, span: *span, outer: within, written, most, is_exact };
                self.loops.insert(counter_of(repeat).current, own);
            }
            kind.blocks().for_each(|block| self.block(block, inner, facts));
        }
    }

    /// The most iterations that a loop can have before this variable fails its test, and whether it has just those.
    fn iterations(&self, repeat: &Loop, carry: &Carry, facts: &Facts) -> Option<(u32, bool)> {
        let mut tests = vec![repeat.condition];
        while let Some(at) =
            tests.iter().position(|&it| matches!(self.definitions[it], Some(Op::Binary(Binary::And, ..))))
        {
            self.definitions[tests.swap_remove(at)]?.for_each_operand(|operand| tests.push(operand));
        }
        let goes_on = |&test: &Value| {
            let Op::Unary(Unary::Not, flag) = self.definitions[test]? else { return None };
            repeat.carried.iter().find(|it| it.current == flag).map(|it| it.next)
        };
        let ty = facts.ty(carry.initial);
        crate::analysis::is_index(ty).then_some(())?;
        let breaks: Vec<Value> = tests.iter().filter_map(goes_on).collect();
        let step = self.step_unless(repeat, carry.current, carry.next, &breaks, facts)?;
        let (start, any) = (facts.bounds(carry.initial), crate::analysis::Interval::of(ty));
        tests.iter().find_map(|&test| {
            let Op::Compare(op @ (Compare::Lt | Compare::Le), low, high) = self.definitions[test]? else { return None };
            let (gap, end) = (i128::from(op == Compare::Lt), facts.bounds(if step > 0 { high } else { low }));
            let (distance, stays) = match step {
                1.. if low == carry.current => (end.hi - gap - start.lo, end.hi - gap + step <= any.hi),
                ..=-1 if high == carry.current => (start.hi - end.lo - gap, end.lo + gap + step >= any.lo),
                _ => return None,
            };
            let most = u32::try_from((distance.div_euclid(step.abs()) + 1).max(0))
                .ok()
                .filter(|&most| stays && most < MAX_BOUND)?;
            Some((most, tests.len() == 1 && start.count() == 1 && end.count() == 1))
        })
    }

    /// The constant from `current` to `next` in each iteration that sets none of the flags which end the loop.
    fn step_unless(&self, repeat: &Loop, current: Value, next: Value, breaks: &[Value], facts: &Facts) -> Option<i128> {
        let constant = |value: Value| facts.constant(value).map(|bits| i128::from(bits as u32 as i32));
        let mut merges = FxHashMap::default();
        walk(&repeat.body, &mut |stmt| match &stmt.kind {
            StmtKind::If(it) => {
                merges.extend(it.merges.iter().map(|m| (m.result, (it.condition, [m.then, m.otherwise]))))
            }
            &StmtKind::Let(result, Op::Select(condition, a, b)) => _ = merges.insert(result, (condition, [a, b])),
            _ => {}
        });
        // Each way through the body, as what it leaves in the variable and in the flags.
        let (mut ways, mut steps) = (vec![(next, breaks.to_vec())], BTreeSet::new());
        for _ in 0..MAX_WAYS {
            let Some((next, flags)) = ways.pop() else { return steps.first().copied().filter(|_| steps.len() == 1) };
            if flags.iter().any(|&flag| self.definitions[flag] == Some(Op::Const(1))) {
                continue;
            }
            match (self.definitions[next], merges.get(&next)) {
                (Some(Op::Binary(Binary::Add, from, by)), _) if from == current => _ = steps.insert(constant(by)?),
                (Some(Op::Binary(Binary::Sub, from, by)), _) if from == current => _ = steps.insert(-constant(by)?),
                (_, Some(&(condition, sides))) => {
                    for (side, next) in sides.into_iter().enumerate() {
                        let is_set = |&flag: &Value| {
                            if side == 0 {
                                flag == condition
                            } else {
                                self.definitions[condition] == Some(Op::Unary(Unary::Not, flag))
                            }
                        };
                        let on_side = |flag: &Value| {
                            merges.get(flag).filter(|it| it.0 == condition).map_or(*flag, |it| it.1[side])
                        };
                        ways.extend((!flags.iter().any(is_set)).then(|| (next, flags.iter().map(on_side).collect())));
                    }
                }
                _ => return None,
            }
        }
        None
    }
}
