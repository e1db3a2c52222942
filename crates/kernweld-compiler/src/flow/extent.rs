//! Arithmetic on counts of threads, which may be params.

use super::{Count, ParamTable, Slot};
use crate::Id;
use crate::diagnostic::Span;
use crate::graph::BufferId;
use crate::ir::{Binary, Builtin, Emit, Type, Value, eval};

pub type Extent = Count<BufferId>;
pub type Extents = [Extent; 3];

pub const ONE: Extent = Count::Fixed(1);

/// A count that is stored in a buffer takes part in no arithmetic: its launch keeps its workgroups and its grid.
impl ParamTable {
    fn slot_of(&mut self, extent: Extent) -> Slot {
        match extent {
            Count::Fixed(count) => self.constant(Type::U32, count.into()),
            Count::Param(slot) => slot,
            Count::Stored(_) => unreachable!("a stored count is known only on the device"),
        }
    }

    pub fn combine(&mut self, op: Binary, a: Extent, b: Extent) -> Extent {
        match (op, a, b) {
            (_, Count::Fixed(a), Count::Fixed(b)) => {
                Count::Fixed(eval::combine(op, Type::U32, a.into(), b.into()) as u32)
            }
            (Binary::Mul | Binary::Div, other, Count::Fixed(1)) | (Binary::Mul, Count::Fixed(1), other) => other,
            (Binary::Min | Binary::Max, ..) if a == b => a,
            _ => {
                let [a, b] = [a, b].map(|extent| self.slot_of(extent));
                Count::Param(self.binary(op, a, b))
            }
        }
    }

    /// `count / size`, rounded up without overflow.
    pub fn div_ceil(&mut self, count: Extent, size: Extent) -> Extent {
        if size == Count::Fixed(1) {
            return count;
        }
        let whole = self.combine(Binary::Div, count, size);
        let rest = self.combine(Binary::Rem, count, size);
        let partial = self.combine(Binary::Min, rest, Count::Fixed(1));
        self.combine(Binary::Add, whole, partial)
    }

    pub fn div_rem(&mut self, count: Extent, by: u32) -> [Extent; 2] {
        [Binary::Div, Binary::Rem].map(|op| self.combine(op, count, Count::Fixed(by)))
    }

    /// The product, if it fits in a `u32` in every run.
    pub fn product(&mut self, extents: &[Extent]) -> Option<Extent> {
        let factors = self.open_factors(extents);
        factors.is_none_or(|factors| self.limits_threads(&factors)).then(|| self.bounded_product(extents))?
    }

    /// The product, unless it is fixed and too large. If it depends on params, each run checks it. That is for lowering
    /// alone: a graph that runs unoptimized must run optimized.
    pub fn limited_product(&mut self, extents: &[Extent], span: Span) -> Option<Extent> {
        let product = self.bounded_product(extents)?;
        if let Some(factors) = self.open_factors(extents) {
            self.limit_threads(factors, span);
        }
        Some(product)
    }

    /// The product of extents that no run lets wrap, unless the fixed ones alone are too large.
    pub(super) fn bounded_product(&mut self, extents: &[Extent]) -> Option<Extent> {
        extents.iter().filter_map(Count::fixed).try_fold(1, u32::checked_mul)?;
        Some(extents.iter().fold(Count::Fixed(1), |product, &extent| self.combine(Binary::Mul, product, extent)))
    }

    /// The factors in order, if it depends on params whether their product fits.
    fn open_factors(&mut self, extents: &[Extent]) -> Option<Vec<Slot>> {
        let factors = || extents.iter().copied().filter(|&extent| extent != Count::Fixed(1));
        (factors().count() > 1 && factors().any(|extent| extent.fixed().is_none())).then_some(())?;
        let mut slots: Vec<Slot> = factors().map(|extent| self.slot_of(extent)).collect();
        slots.sort_unstable_by_key(|slot| slot.index());
        Some(slots)
    }

    /// The count, inside a kernel.
    pub fn emit_extent(&self, extent: Extent, emit: &mut impl Emit) -> Value {
        match extent {
            Count::Fixed(count) => emit.u32(count),
            Count::Param(slot) => self.expand(slot, emit),
            Count::Stored(_) => unreachable!("a stored count is known only on the device"),
        }
    }

    /// The coordinates of thread `number` of a grid.
    pub fn emit_coordinates(&self, number: Value, grid: &Extents, emit: &mut impl Emit) -> [Value; 3] {
        let (mut ids, mut rest) = ([emit.u32(0); 3], number);
        let last = grid.iter().rposition(|&extent| extent != ONE).unwrap_or(0);
        for axis in 0..last {
            let extent = self.emit_extent(grid[axis], emit);
            (ids[axis], rest) = (emit.binary(Binary::Rem, rest, extent), emit.binary(Binary::Div, rest, extent));
        }
        ids[last] = rest;
        ids
    }

    /// The number of this thread or workgroup in a grid, by its `id`.
    pub fn emit_number(&self, id: fn(u8) -> Builtin, grid: &Extents, emit: &mut impl Emit) -> Value {
        let (position, extents) = (emit.ids(id), [grid[0], grid[1]].map(|extent| self.emit_extent(extent, emit)));
        emit.number(position, extents)
    }
}
