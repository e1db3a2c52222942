//! Load predication (part of the pass `coarsen`). A `select` evaluates both of its sides, so a mask such as a
//! triangle's or a band's loads cells only to drop them. Where a load has no other use, the mask becomes its guard:
//!
//! ```text
//! a = x[row * n + k]                    =>    a = x[row * n + k] if k <= row
//! y = select(k <= row, 2 * a, -1e30)          y = select(k <= row, 2 * a, -1e30)
//! ```
//!
//! That pays only if it spares a GPU's memory. So every load of the buffer has to be masked, by a test that loads
//! nothing itself and does not just look for the grid's edge.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::Arena;
use crate::ir::{Binary, Block, Cursor, Emit, Kernel, MemoryId, Op, Stmt, StmtKind, Unary, Value, walk};

/// The deepest expression that is computed again for a guard.
const MAX_DEPTH: u32 = 8;

/// When a value has an effect.
#[derive(Clone, Copy, PartialEq)]
enum Demand {
    Never,
    /// Only while a condition has this truth.
    If(Value, bool),
    Always,
}

/// Returns whether any load got a guard.
pub(super) fn guard_masked_loads(kernel: &mut Kernel) -> bool {
    let mut demands = kernel.types.table(Demand::Never);
    find_demands(&kernel.body, &mut demands);
    let mut masks = Masks { definitions: kernel.definitions(), demands, buffers: FxHashSet::default() };
    let mut is_masked: FxHashMap<MemoryId, bool> = FxHashMap::default();
    walk(&kernel.body, &mut |Stmt { kind, .. }| {
        if let Some(access) = kind.access().filter(|access| kind.reads() && kernel.binding_of(access.memory).is_some())
        {
            *is_masked.entry(access.memory).or_insert(true) &= masks.of(kind).is_some();
        }
    });
    masks.buffers = is_masked.into_iter().filter(|(_, is_masked)| *is_masked).map(|(memory, _)| memory).collect();
    if !masks.buffers.is_empty() {
        kernel.rebuild(|cursor, body| masks.guard(cursor, body));
    }
    !masks.buffers.is_empty()
}

fn find_demands(block: &[Stmt], demands: &mut Arena<Value, Demand>) {
    fn add(demand: &mut Demand, more: Demand) {
        if more != Demand::Never {
            *demand = if [Demand::Never, more].contains(demand) { more } else { Demand::Always };
        }
    }
    for Stmt { kind, .. } in block.iter().rev() {
        match *kind {
            StmtKind::Let(result, Op::Select(condition, then, otherwise)) => {
                let outer = demands[result];
                add(&mut demands[condition], outer);
                for (side, truth) in [(then, true), (otherwise, false)] {
                    add(&mut demands[side], if outer == Demand::Always { Demand::If(condition, truth) } else { outer });
                }
            }
            StmtKind::Let(result, op) if op.is_pure() => {
                let outer = demands[result];
                op.for_each_operand(|operand| add(&mut demands[operand], outer));
            }
            _ => kind.for_each_operand(|operand| demands[operand] = Demand::Always),
        }
        kind.blocks().rev().for_each(|inner| find_demands(inner, demands));
    }
}

struct Masks {
    definitions: Arena<Value, Option<Op>>,
    demands: Arena<Value, Demand>,
    /// Those whose loads are all masked.
    buffers: FxHashSet<MemoryId>,
}

impl Masks {
    /// The conditions of which one holds whenever a load has an effect.
    fn of(&self, kind: &StmtKind) -> Option<Vec<(Value, bool)>> {
        let values = match kind {
            StmtKind::Let(value, Op::Load(_)) => std::slice::from_ref(value),
            StmtKind::LoadWide(values, _) => values,
            _ => return None,
        };
        let mask = |&value: &Value| match self.demands[value] {
            Demand::If(test, truth) if self.follows_ids(test, MAX_DEPTH) && self.is_shape(test) => Some((test, truth)),
            _ => None,
        };
        values.iter().map(mask).collect()
    }

    /// Whether ids, params and constants alone give a value. It is then the same anywhere in the kernel.
    fn follows_ids(&self, value: Value, depth: u32) -> bool {
        let Some(op) = self.definitions[value].filter(|op| op.is_pure() && depth > 0) else { return false };
        let mut follows = true;
        op.for_each_operand(|operand| follows = follows && self.follows_ids(operand, depth - 1));
        follows
    }

    /// Whether a test compares two values of which neither is a constant.
    fn is_shape(&self, test: Value) -> bool {
        match self.definitions[test] {
            Some(Op::Compare(_, a, b)) => {
                [a, b].iter().all(|&side| !matches!(self.definitions[side], Some(Op::Const(_))))
            }
            Some(Op::Binary(_, a, b)) => self.is_shape(a) || self.is_shape(b),
            Some(Op::Unary(_, a)) => self.is_shape(a),
            _ => false,
        }
    }

    /// Computes a value that follows the ids again, since its own statement may come later. The device's compiler
    /// merges the two.
    fn again(&self, cursor: &mut Cursor<'_>, value: Value) -> Value {
        let Some(mut op) = self.definitions[value] else { unreachable!("{value} follows the ids") };
        op.for_each_operand_mut(|operand| *operand = self.again(cursor, *operand));
        let ty = cursor.type_of(value);
        cursor.op(ty, op)
    }

    fn guard(&self, cursor: &mut Cursor<'_>, block: Block) {
        cursor.rewrite(block, &mut |cursor, mut kind| {
            if let Some(tests) = self.of(&kind)
                && let Some(access) = kind.access_mut().filter(|access| self.buffers.contains(&access.memory))
            {
                let is_wanted = tests.into_iter().fold(cursor.bool(false), |any, (test, truth)| {
                    let test = self.again(cursor, test);
                    let holds = if truth { test } else { cursor.unary(Unary::Not, test) };
                    cursor.binary(Binary::Or, any, holds)
                });
                access.guard = Some(cursor.and(access.guard, is_wanted));
            }
            cursor.push(kind);
        });
    }
}
