//! Loop variables that only ever move one way.

use rustc_hash::FxHashMap;

use super::{Facts, Interval, is_index};
use crate::ir::{Binary, Carry, Compare, Loop, Merge, Op, StmtKind, Value, walk};

/// How many merges deep an update is followed.
const DEPTH: u32 = 6;

/// What a loop variable can be at the top of the loop.
pub struct Induction {
    pub range: Interval,
    /// It moves on every iteration, and the loop's condition stops it.
    pub ends_loop: bool,
    /// The constant that every iteration adds to it.
    pub step: Option<i128>,
    /// The most that it is in the loop's body. From below 256 in steps of 1024, `i < 4096` means `i <= 3327`.
    pub most_inside: i128,
}

/// The definitions inside one loop.
pub struct LoopShape<'a> {
    repeat: &'a Loop,
    ops: FxHashMap<Value, Op>,
    merges: FxHashMap<Value, Merge>,
}

impl<'a> LoopShape<'a> {
    pub fn new(repeat: &'a Loop) -> LoopShape<'a> {
        let mut shape = LoopShape { repeat, ops: FxHashMap::default(), merges: FxHashMap::default() };
        for block in [&repeat.test, &repeat.body] {
            walk(block, &mut |stmt| match &stmt.kind {
                StmtKind::Let(value, op) => _ = shape.ops.insert(*value, *op),
                StmtKind::If(branch) => shape.merges.extend(branch.merges.iter().map(|merge| (merge.result, *merge))),
                _ => {}
            });
        }
        shape
    }

    /// `outside` gives the value that `facts` knows, for one that is defined before the loop.
    pub fn induction(
        &self,
        carry: &Carry,
        facts: &mut Facts,
        outside: impl Fn(Value) -> Option<Value>,
    ) -> Option<Induction> {
        let initial = outside(carry.initial)?;
        let ty = Some(facts.ty(initial)).filter(|&ty| is_index(ty))?;
        let any = Interval::of(ty);
        let mut range_of = |value: Value| outside(value).map_or(any, |value| facts.range(value));
        let start = range_of(carry.initial);
        let inside = self.satisfying(self.repeat.condition, carry.current, &mut range_of, DEPTH).intersect(any);

        if let Some(&Op::Binary(Binary::Div, halved, by)) = self.ops.get(&carry.next)
            && halved == carry.current
            && start.lo >= 0
            && range_of(by).lo >= 2
        {
            return Some(Induction {
                range: Interval::new(0, start.hi),
                ends_loop: inside.lo > 0,
                step: None,
                most_inside: inside.hi,
            });
        }
        if let Some(&Op::Binary(Binary::Mul, doubled, by)) = self.ops.get(&carry.next)
            && doubled == carry.current
            && start.lo > 0
            && range_of(by).lo >= 2
        {
            let most = inside.hi * range_of(by).hi;
            return (most <= any.hi).then(|| Induction {
                range: start.hull(Interval::point(most.max(start.lo))),
                ends_loop: true,
                step: None,
                most_inside: inside.hi,
            });
        }
        let step = self.step(carry.next, carry.current, &mut range_of, DEPTH)?;
        let after = inside + step;
        let range = if step.lo >= 0 && after.hi <= any.hi {
            Interval::new(start.lo, start.hi.max(after.hi))
        } else if step.hi <= 0 && after.lo >= any.lo {
            Interval::new(start.lo.min(after.lo), start.hi)
        } else {
            return None;
        };
        let last = |step: i128| start.hi + (inside.hi - start.lo).max(0) / step * step;
        let most_inside = step.as_point().filter(|&step| step > 0).map_or(inside.hi, |step| inside.hi.min(last(step)));
        Some(Induction { range, ends_loop: step.lo > 0 || step.hi < 0, step: step.as_point(), most_inside })
    }

    /// The constant that each iteration adds, if the loop's whole test is that this variable is below something.
    pub fn stride(&self, carry: &Carry, constant: impl Fn(Value) -> Option<u64>) -> Option<i64> {
        match (*self.ops.get(&self.repeat.condition)?, *self.ops.get(&carry.next)?) {
            (Op::Compare(Compare::Lt, tested, _), Op::Binary(Binary::Add, from, by))
                if [tested, from] == [carry.current; 2] =>
            {
                i32::try_from(constant(by)?).ok().filter(|&step| step > 0).map(i64::from)
            }
            _ => None,
        }
    }

    /// The values of `current` for which `condition` can hold.
    fn satisfying(
        &self,
        condition: Value,
        current: Value,
        range_of: &mut impl FnMut(Value) -> Interval,
        depth: u32,
    ) -> Interval {
        let unbounded = Interval::new(i64::MIN, i64::MAX);
        match self.ops.get(&condition) {
            Some(&Op::Binary(Binary::And, a, b)) if depth > 0 => self
                .satisfying(a, current, range_of, depth - 1)
                .intersect(self.satisfying(b, current, range_of, depth - 1)),
            Some(&Op::Compare(op @ (Compare::Lt | Compare::Le), a, b)) if a == current || b == current => {
                let gap = i128::from(op == Compare::Lt);
                if a == current {
                    Interval::new(unbounded.lo, range_of(b).hi - gap)
                } else {
                    Interval::new(range_of(a).lo + gap, unbounded.hi)
                }
            }
            _ => unbounded,
        }
    }

    /// The range of `value - current`.
    fn step(
        &self,
        value: Value,
        current: Value,
        range_of: &mut impl FnMut(Value) -> Interval,
        depth: u32,
    ) -> Option<Interval> {
        if value == current {
            return Some(Interval::point(0));
        }
        let depth = depth.checked_sub(1)?;
        let (a, b) = match self.ops.get(&value) {
            Some(&Op::Binary(Binary::Add, a, b)) if b == current => return Some(range_of(a)),
            Some(&Op::Binary(Binary::Add, a, b)) => return Some(self.step(a, current, range_of, depth)? + range_of(b)),
            Some(&Op::Binary(Binary::Sub, a, b)) => return Some(self.step(a, current, range_of, depth)? - range_of(b)),
            Some(&Op::Select(_, a, b)) => (a, b),
            _ => self.merges.get(&value).map(|merge| (merge.then, merge.otherwise))?,
        };
        Some(self.step(a, current, range_of, depth)?.hull(self.step(b, current, range_of, depth)?))
    }
}
