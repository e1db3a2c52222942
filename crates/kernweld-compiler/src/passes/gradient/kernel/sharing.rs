//! Proves that no two threads touch one cell, so that its adjoint needs no atomics.
//!
//! Two indices with the same terms meet only if the differences of their atoms make up that of their constants. For
//! `8 * y + x` and `8 * y + x + 64`, with `x` and `y` below 8, `8 * dy + dx = 64` has no solution, since the left side is at
//! most 63. For `8 * y + x` with itself, `8 * dy + dx = 0` has only that in which the two threads are one.

use crate::Arena;
use crate::analysis::{Interval, Site, Sites};
use crate::ir::{Builtin, Kernel, Memory, Op, StmtKind, Value, walk};

/// How many differences the search may try.
const FUEL: u32 = 1000;
const MAX_SITES: usize = 200;

pub struct Sharing<'a> {
    kernel: &'a Kernel,
    sites: &'a Sites,
    /// Whether a value is the same in every thread and iteration.
    is_fixed: Arena<Value, bool>,
}

/// A term's coefficient, the differences that its atom may have, and whether that is one of the thread's ids.
type Digit = (i128, Interval, bool);

impl<'a> Sharing<'a> {
    pub fn new(kernel: &'a Kernel, sites: &'a Sites) -> Sharing<'a> {
        let mut is_fixed = kernel.types.table(false);
        walk(&kernel.body, &mut |stmt| {
            if let StmtKind::Let(value, op) = stmt.kind {
                let mut all = op.is_pure() && !matches!(op, Op::Builtin(_));
                op.for_each_operand(|operand| all &= is_fixed[operand]);
                is_fixed[value] = all;
            }
        });
        Sharing { kernel, sites, is_fixed }
    }

    /// The sites are of one memory.
    pub fn is_unshared(&self, sites: &[&Site]) -> bool {
        let is_own =
            sites.first().is_none_or(|it| matches!(self.kernel.memories[it.access.memory], Memory::Private { .. }));
        let pairs = || sites.iter().enumerate().flat_map(|(at, a)| sites[at..].iter().map(move |b| (*a, *b)));
        is_own || sites.len() <= MAX_SITES && !pairs().any(|(a, b)| self.may_meet(a, b))
    }

    fn may_meet(&self, a: &Site, b: &Site) -> bool {
        // Cells of different sizes have different shadows.
        if a.access.ty.size() != b.access.ty.size() || a.cells.intersect(b.cells).is_empty() {
            return false;
        }
        let ids = self.telling_ids(a, b);
        if ids.as_ref().is_some_and(Vec::is_empty) {
            return false;
        }
        let Some(ids) = ids.filter(|_| a.index.terms() == b.index.terms()) else { return true };
        let mut digits: Vec<Digit> = Vec::new();
        for &(term, coefficient) in
            a.index.terms().iter().filter(|(term, _)| !term.factors().all(|it| self.is_fixed[it]))
        {
            let Some(atom) = term.as_atom() else { return true };
            digits.push((coefficient.into(), a.range(atom) - b.range(atom), ids.contains(&atom)));
        }
        digits.sort_by_key(|digit| std::cmp::Reverse(digit.0.abs()));
        let gap = i128::from(b.index.constant - a.index.constant);
        // Indices are only equal to their forms modulo 2^32.
        let may_wrap =
            !(reach(&digits) - Interval::point(gap)).is_within(Interval::new(-i64::from(u32::MAX), u32::MAX));
        may_wrap || solves(&digits, gap, false, &mut FUEL.clone())
    }

    /// Ids in `a`'s index that are equal only if the threads at the two sites are one.
    fn telling_ids(&self, a: &Site, b: &Site) -> Option<Vec<Value>> {
        let told = |id: Builtin| {
            let both = self.sites.id_range(a, id).hull(self.sites.id_range(b, id));
            let in_index = self.sites.id(id).filter(|&id| a.index.coefficient(id) != 0);
            if both.count() <= 1 { Some(Vec::new()) } else { in_index.map(|id| vec![id]) }
        };
        let is_global = self.kernel.binding_of(a.access.memory).is_some();
        let along = |axis: u8| {
            let in_group = || {
                let local = self.kernel.workgroup.and_then(|_| told(Builtin::LocalId(axis)))?;
                Some(if is_global { [local, told(Builtin::GroupId(axis))?].concat() } else { local })
            };
            told(Builtin::GlobalId(axis)).or_else(in_group)
        };
        Some([along(0)?, along(1)?, along(2)?].concat())
    }
}

fn reach(digits: &[Digit]) -> Interval {
    digits.iter().fold(Interval::point(0), |sum, &(coefficient, range, _)| sum + range * Interval::point(coefficient))
}

/// Whether the digits may add up to `gap` in two different threads.
fn solves(digits: &[Digit], gap: i128, differ: bool, fuel: &mut u32) -> bool {
    let Some((&(coefficient, range, is_id), rest)) = digits.split_first() else { return gap == 0 && differ };
    let left = (Interval::point(gap) - reach(rest)) * Interval::point(coefficient.signum());
    let step = coefficient.abs();
    let tried = Interval::new(-(-left.lo).div_euclid(step), left.hi.div_euclid(step)).intersect(range);
    (tried.lo..=tried.hi).any(|difference| {
        *fuel = fuel.saturating_sub(1);
        *fuel == 0 || solves(rest, gap - coefficient * difference, differ || is_id && difference != 0, fuel)
    })
}
