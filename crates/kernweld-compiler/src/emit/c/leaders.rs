//! Segments in which only a workgroup's first threads have work, as in each step of a tree reduction.
//!
//! The [loop over gangs](super::fission) then ends with those threads. If they fill whole gangs, it needs no mask:
//!
//! ```text
//! for each of 16 gangs:                     for each of 4 gangs:
//!     if t < 64: s[t] += s[t + 64]    =>        s[t] += s[t + 64]
//! ```

use super::ids::threads;
use super::shape::{Gang, Shape};
use super::writer::Writer;
use crate::ir::{Binary, Builtin, Compare, Op, Stmt, StmtKind, Type, Value};

/// The threads for which a condition holds: those whose local index is below some end.
#[derive(Clone, Copy)]
enum Leaders {
    Fixed(u32),
    /// It is the same throughout the workgroup.
    Below(Value),
}

impl Writer<'_> {
    /// Writes a segment for its first threads only, and says whether it could.
    pub(super) fn for_leaders(&mut self, segment: &[&Stmt]) -> bool {
        let Some((condition, leaders)) = self.leaders_of_segment(segment) else { return false };
        // A later segment may need the test of any thread.
        let (tests, rest): (Vec<&Stmt>, _) = segment.iter().partition(|stmt| self.outlives_segment(&stmt.kind));
        self.in_gangs(tests);
        self.go_to(Shape::Shared);
        let all = self.fission.threads;
        let (end, is_whole) = match leaders {
            Leaders::Fixed(end) => (end.min(all).to_string(), end.is_multiple_of(self.fission.gang_threads)),
            Leaders::Below(end) => (format!("min_u32({}, {all})", self.scalar(end)), false),
        };
        self.fission.end = Some(end);
        self.in_gangs(rest.into_iter().flat_map(|stmt| match &stmt.kind {
            StmtKind::If(branch) if is_whole && branch.condition == condition => &branch.then[..],
            _ => std::slice::from_ref(stmt),
        }));
        self.go_to(Shape::Shared);
        self.fission.end = None;
        true
    }

    /// The one condition under which all of a segment's effects happen, if it picks the first threads.
    fn leaders_of_segment(&self, segment: &[&Stmt]) -> Option<(Value, Leaders)> {
        let mut conditions = Vec::new();
        for Stmt { kind, .. } in segment {
            match kind {
                StmtKind::Let(value, _) if self.outlives_segment(kind) => _ = self.leaders(*value)?,
                StmtKind::Let(_, op) if op.is_pure() || matches!(op, Op::Load(_)) => {}
                StmtKind::Store(access, _) => conditions.push(access.guard?),
                StmtKind::If(it) if it.otherwise.is_empty() && it.merges.is_empty() => conditions.push(it.condition),
                _ => return None,
            }
        }
        conditions.dedup();
        let [condition] = conditions[..] else { return None };
        Some((condition, self.leaders(condition)?))
    }

    fn outlives_segment(&self, kind: &StmtKind) -> bool {
        matches!(*kind, StmtKind::Let(value, _) if self.fission.is_framed(value) && !self.fission.is_recomputed(value))
    }

    fn leaders(&self, condition: Value) -> Option<Leaders> {
        let (Gang::InWorkgroup { size, .. }, Op::Compare(compare, index, end)) =
            (self.shapes.gang, self.facts.definitions[condition]?)
        else {
            return None;
        };
        let units = [1, size[0], size[0] * size[1]];
        let weights = self.weights_of_local_ids(index)?;
        (0..3).all(|axis| size[axis] == 1 || weights[axis] == units[axis]).then_some(())?;
        match (compare, self.facts.constant(end)) {
            (Compare::Eq, Some(0)) => Some(Leaders::Fixed(1)),
            (Compare::Lt, Some(end)) if end <= threads(size).into() => Some(Leaders::Fixed(end as u32)),
            (Compare::Lt, None) if self.type_of(end) == Type::U32 && self.shapes[end] == Shape::Shared => {
                Some(Leaders::Below(end))
            }
            _ => None,
        }
    }

    /// What each local id is multiplied by, in a value that is only a sum of those and that has no variable of its own.
    fn weights_of_local_ids(&self, value: Value) -> Option<[u32; 3]> {
        (self.fission.is_recomputed(value) && matches!(self.type_of(value), Type::U32 | Type::I32)).then_some(())?;
        match self.facts.definitions[value]? {
            Op::Builtin(Builtin::LocalId(axis)) => Some([0, 1, 2].map(|own| u32::from(own == axis))),
            Op::Convert(inner) | Op::Bitcast(inner) => self.weights_of_local_ids(inner),
            Op::Binary(Binary::Add, a, b) => {
                let (a, b) = (self.weights_of_local_ids(a)?, self.weights_of_local_ids(b)?);
                Some([0, 1, 2].map(|axis| a[axis].wrapping_add(b[axis])))
            }
            Op::Binary(Binary::Mul, a, b) => {
                let factor = self.facts.constant(b)? as u32;
                Some(self.weights_of_local_ids(a)?.map(|weight| weight.wrapping_mul(factor)))
            }
            _ => None,
        }
    }
}
