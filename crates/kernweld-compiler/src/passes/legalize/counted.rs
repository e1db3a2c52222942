//! Loops whose iterations can be counted before they start, and written out in any order.
//!
//! An *induction variable* is one to which each iteration adds the same amount. Its value in iteration `j` is
//! `initial + j * step`, so whatever follows from such variables can be computed ahead of the iterations before it.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::{Facts, Form, is_index};
use crate::ir::{Access, Binary, Carry, Compare, Cursor, Emit, Loop, Op, Stmt, StmtKind, Type, Value, walk};

/// What stands for each of a loop's values in a copy of one iteration.
pub(super) type Renamed = FxHashMap<Value, Value>;

/// A loop whose whole test compares an induction variable with a value from outside.
pub(super) struct Counted<'a> {
    pub repeat: &'a Loop,
    /// The induction variables, with their steps.
    pub inductions: Vec<(Carry, Form)>,
    /// The other variables.
    pub state: Vec<Carry>,
    /// The values that the loop defines.
    pub inside: FxHashSet<Value>,
    /// The loop's test as it is before the first iteration.
    first_test: (Compare, Value, Value),
    /// How much closer its two sides come in each iteration.
    pace: u32,
}

impl<'a> Counted<'a> {
    pub fn of(repeat: &'a Loop, facts: &Facts) -> Option<Counted<'a>> {
        let [Stmt { kind: StmtKind::Let(condition, Op::Compare(test, low, high)), .. }] = repeat.test[..] else {
            return None;
        };
        (condition == repeat.condition && matches!(test, Compare::Lt | Compare::Le)).then_some(())?;
        let mut inside: FxHashSet<Value> = repeat.carried.iter().map(|carry| carry.current).collect();
        inside.insert(condition);
        walk(&repeat.body, &mut |stmt| stmt.kind.for_each_definition(|value| _ = inside.insert(value)));
        let (mut inductions, mut state) = (Vec::new(), Vec::new());
        for &carry in &repeat.carried {
            let step = facts.form(carry.next).plus(-1, &facts.form(carry.current)).wrapped();
            if is_index(facts.ty(carry.current)) && step.atoms().all(|atom| !inside.contains(&atom)) {
                inductions.push((carry, step));
            } else {
                state.push(carry);
            }
        }
        let start_and_step = |side: Value| match inductions.iter().find(|(carry, _)| carry.current == side) {
            Some((carry, step)) => Some((carry.initial, step.as_constant()?)),
            None => (!inside.contains(&side)).then_some((side, 0)),
        };
        let [(low, rise), (high, climb)] = [start_and_step(low)?, start_and_step(high)?];
        let pace = u32::try_from(rise - climb).ok().filter(|&pace| pace > 0 && (rise == 0 || climb == 0))?;
        Some(Counted { repeat, inductions, state, inside, first_test: (test, low, high), pace })
    }

    /// The fewest and the most iterations that a thread can have, unless its counter wraps.
    pub fn iterations(&self, facts: &mut Facts) -> [u64; 2] {
        let (test, low, high) = self.first_test;
        let gap = facts.exact(high).plus(-1, &facts.exact(low));
        let gap = facts.evaluate(&gap).intersect(facts.range(high) - facts.range(low));
        [gap.lo, gap.hi].map(|gap| ((gap + i128::from(test == Compare::Le)).max(0) as u64).div_ceil(self.pace.into()))
    }

    /// Computes how many iterations this thread is sure to have. More follow only if its counter wraps.
    pub fn emit_iterations(&self, cursor: &mut Cursor<'_>) -> Value {
        let (test, low, high) = self.first_test;
        let (enters, gap) = (cursor.compare(test, low, high), cursor.binary(Binary::Sub, high, low));
        let gap = cursor.op(Type::U32, Op::Bitcast(gap));
        let gap = cursor.binary_u32(Binary::Sub, gap, u32::from(test == Compare::Lt));
        let later = cursor.binary_u32(Binary::Div, gap, self.pace);
        let count = cursor.binary_u32(Binary::Add, later, 1);
        cursor.zero_unless(Some(enters), count)
    }

    /// The induction variables and the test, as they are in the iteration with this number.
    pub fn enter(&self, cursor: &mut Cursor<'_>, number: Value) -> Renamed {
        let mut renamed = Renamed::default();
        for (carry, step) in &self.inductions {
            let (step, ty) = (step.emit(cursor), cursor.type_of(carry.current));
            let distance = cursor.binary(Binary::Mul, number, step);
            let distance = cursor.op(ty, Op::Bitcast(distance));
            renamed.insert(carry.current, cursor.binary(Binary::Add, carry.initial, distance));
        }
        cursor.copy(&self.repeat.test, &mut renamed);
        renamed
    }

    /// Writes the loop as `start` and then the iterations that are left. `start` gets a variable for each part of the
    /// state, and gives the number of iterations that it has run.
    pub fn split(&self, cursor: &mut Cursor<'_>, start: impl FnOnce(&mut Cursor<'_>, &[Access]) -> Value) {
        let state: Vec<Access> = self.state.iter().map(|carry| cursor.variable(carry.initial)).collect();
        let done = start(cursor, &state);
        let mut renamed = self.enter(cursor, done);
        renamed.extend(self.state.iter().zip(state).map(|(carry, variable)| (carry.current, cursor.load(variable))));
        let mut rest = self.repeat.clone();
        rest.carried.iter_mut().for_each(|carry| carry.initial = renamed[&carry.current]);
        cursor.push(StmtKind::Loop(rest));
    }

    /// Writes out one iteration, without the statements whose values are `known`.
    pub fn run(&self, cursor: &mut Cursor<'_>, number: Value, state: &[Access], known: Renamed) {
        let mut renamed = self.enter(cursor, number);
        renamed.extend(self.state.iter().zip(state).map(|(carry, &variable)| (carry.current, cursor.load(variable))));
        renamed.extend(&known);
        for stmt in &self.repeat.body {
            if !matches!(stmt.kind, StmtKind::Let(value, _) if known.contains_key(&value)) {
                cursor.copy(std::slice::from_ref(stmt), &mut renamed);
            }
        }
        for (carry, &variable) in self.state.iter().zip(state) {
            cursor.store(variable, *renamed.get(&carry.next).unwrap_or(&carry.next));
        }
    }
}

/// The positions of the arithmetic and the loads in a block that need none of the `late` values, which gain the results
/// of all other statements. `may_load` says whether the load at a position may move.
pub(super) fn movable(
    block: &[Stmt],
    late: &mut FxHashSet<Value>,
    mut may_load: impl FnMut(usize, Value, Access) -> bool,
) -> Vec<usize> {
    let mut found = Vec::new();
    for (position, stmt) in block.iter().enumerate() {
        let mut is_ready = true;
        stmt.kind.for_each_operand(|operand| is_ready &= !late.contains(&operand));
        match stmt.kind {
            StmtKind::Let(value, Op::Load(access)) if is_ready && may_load(position, value, access) => {
                found.push(position);
            }
            StmtKind::Let(_, op) if is_ready && op.is_pure() => found.push(position),
            _ => stmt.kind.for_each_definition(|value| _ = late.insert(value)),
        }
    }
    found
}
