//! Arithmetic on counts of threads, which may be params.

use crate::graph::BufferId;
use crate::ir::{Binary, Emit, Type, Value, eval};
use crate::plan::{Count, ParamTable, Slot};

pub type Extent = Count<BufferId>;
pub type Extents = [Extent; 3];

/// A count that is stored in a buffer takes part in no arithmetic: its launch keeps its workgroups and its grid.
impl ParamTable {
    pub fn slot_of(&mut self, extent: Extent) -> Slot {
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

    /// The product, unless it is fixed and too large. If it depends on params, each run checks it.
    pub fn product(&mut self, extents: &[Extent], span: crate::diagnostic::Span) -> Option<Extent> {
        extents.iter().filter_map(Count::fixed).try_fold(1, u32::checked_mul)?;
        let factors: Vec<Extent> = extents.iter().copied().filter(|&extent| extent != Count::Fixed(1)).collect();
        if factors.len() > 1 && factors.iter().any(|extent| extent.fixed().is_none()) {
            let slots = factors.iter().map(|&extent| self.slot_of(extent)).collect();
            self.limit_threads(slots, span);
        }
        Some(factors.into_iter().fold(Count::Fixed(1), |product, extent| self.combine(Binary::Mul, product, extent)))
    }

    /// The count, inside a kernel.
    pub fn emit_extent(&self, extent: Extent, emit: &mut impl Emit) -> Value {
        match extent {
            Count::Fixed(count) => emit.u32(count),
            Count::Param(slot) => self.expand(slot, emit),
            Count::Stored(_) => unreachable!("a stored count is known only on the device"),
        }
    }
}
