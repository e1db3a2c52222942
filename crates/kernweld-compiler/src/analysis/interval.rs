//! Closed ranges of integers.

use std::ops::{Add, Mul, Neg, Sub};

use crate::ir::Type;

/// Empty when `lo > hi`, which is what facts that contradict each other give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    pub lo: i128,
    pub hi: i128,
}

/// What 32-bit arithmetic wraps at.
pub const WRAP: i128 = 1 << 32;

impl Interval {
    pub fn new(lo: impl Into<i128>, hi: impl Into<i128>) -> Interval {
        Interval { lo: lo.into(), hi: hi.into() }
    }

    pub fn point(at: impl Into<i128> + Copy) -> Interval {
        Interval::new(at, at)
    }

    /// Every value of a type. Only `Bool`, `I32` and `U32` are tracked more closely than this.
    pub fn of(ty: Type) -> Interval {
        match ty {
            Type::Bool => Interval::new(0, 1),
            Type::I32 => Interval::new(i32::MIN, i32::MAX),
            Type::U8 | Type::U16 | Type::U32 => Interval::new(0, ty.mask()),
            _ => Interval::new(i64::MIN, u64::MAX),
        }
    }

    pub fn as_point(self) -> Option<i128> {
        (self.lo == self.hi).then_some(self.lo)
    }

    pub fn is_empty(self) -> bool {
        self.lo > self.hi
    }

    pub fn count(self) -> i128 {
        (self.hi - self.lo + 1).max(0)
    }

    pub fn is_within(self, outer: Interval) -> bool {
        outer.lo <= self.lo && self.hi <= outer.hi
    }

    pub fn intersect(self, other: Interval) -> Interval {
        Interval::new(self.lo.max(other.lo), self.hi.min(other.hi))
    }

    pub fn hull(self, other: Interval) -> Interval {
        Interval::new(self.lo.min(other.lo), self.hi.max(other.hi))
    }

    /// The multiple of 2^32 to add so that all of it lies in a 32-bit type, if there is one.
    pub fn shift_into(self, ty: Type) -> Option<i128> {
        let room = Interval::of(ty);
        let shift = self.lo.saturating_sub(room.lo).div_euclid(WRAP).saturating_mul(-WRAP);
        (self + Interval::point(shift)).is_within(room).then_some(shift)
    }

    /// The values that these integers wrap to in a 32-bit type.
    pub fn wrapped(self, ty: Type) -> Interval {
        self.shift_into(ty).map_or(Interval::of(ty), |shift| self + Interval::point(shift))
    }
}

impl Add for Interval {
    type Output = Interval;

    fn add(self, other: Interval) -> Interval {
        Interval::new(self.lo.saturating_add(other.lo), self.hi.saturating_add(other.hi))
    }
}

impl Neg for Interval {
    type Output = Interval;

    fn neg(self) -> Interval {
        Interval::new(self.hi.saturating_neg(), self.lo.saturating_neg())
    }
}

impl Sub for Interval {
    type Output = Interval;

    fn sub(self, other: Interval) -> Interval {
        self + -other
    }
}

impl Mul for Interval {
    type Output = Interval;

    fn mul(self, other: Interval) -> Interval {
        let by = |factor: i128| {
            let (a, b) = (self.lo.saturating_mul(factor), self.hi.saturating_mul(factor));
            Interval::new(a.min(b), a.max(b))
        };
        by(other.lo).hull(by(other.hi))
    }
}
