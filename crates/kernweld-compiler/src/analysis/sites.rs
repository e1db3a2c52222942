//! What the access analysis finds: for each load and store, its index in normal form and the threads that perform it.

use super::{Domain, Facts, Form, Interval};
use crate::diagnostic::Span;
use crate::ir::{Access, Builtin, Fence, StmtKind, Type, Value};

/// One statement that accesses memory.
#[derive(Clone, Debug)]
pub struct Site {
    pub access: Access,
    pub reads: bool,
    pub writes: bool,
    pub atomic: bool,
    pub span: Span,
    /// Equal to the index modulo 2^32.
    pub index: Form,
    /// The indices that it can reach.
    pub cells: Interval,
    /// The range here of each thread id, each loop counter around it, and each atom of its index.
    pub ranges: Vec<(Value, Interval)>,
    /// Conditions that hold whenever it runs, with `&&` taken apart.
    pub conditions: Vec<Value>,
    /// How many branches and loops around it do more than narrow the range of one id or counter. With none, it runs
    /// for every combination of their `ranges`.
    pub opaque_conditions: usize,
    /// The counters of the loops around it that run through a fixed range.
    pub counters: Vec<Value>,
    /// The loops around it, outermost first.
    pub loops: Vec<Option<Stride>>,
    /// How many of `conditions` come from branches and loops, and not from its guard; `None` if those are not all.
    pub control_conditions: Option<usize>,
    pub segment: usize,
    /// An estimate of how often one thread runs it.
    pub frequency: f64,
}

/// A loop's only test is `counter < bound`, and each iteration adds a constant to the counter.
#[derive(Clone, Debug, PartialEq)]
pub struct Stride {
    pub counter: Value,
    pub initial: Form,
    pub step: i64,
}

/// Code between two barriers.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    /// The latest segment that has always run, and been followed by a barrier, before this one.
    pub after: Option<usize>,
    /// Those around the segment itself. All threads of a workgroup agree on them.
    pub opaque_conditions: usize,
}

pub struct Sites {
    /// In the order of the statements.
    pub sites: Vec<Site>,
    pub segments: Vec<Segment>,
    /// What holds of each value where it is defined.
    pub facts: Facts,
    /// The thread ids that the kernel uses.
    pub ids: Vec<(Builtin, Value)>,
    pub domain: Domain,
    /// An estimate of one thread's work, in simple operations.
    pub operations: f64,
}

impl Site {
    pub fn range(&self, atom: Value) -> Interval {
        self.ranges
            .iter()
            .find(|(known, _)| *known == atom)
            .map_or(Interval::new(i32::MIN, u32::MAX), |(_, range)| *range)
    }

    /// The range of a form over the atoms of the index, as an integer.
    pub fn evaluate(&self, form: &Form) -> Interval {
        form.range(|atom| self.range(atom))
    }
}

impl Sites {
    pub fn id(&self, builtin: Builtin) -> Option<Value> {
        self.ids.iter().find(|(id, _)| *id == builtin).map(|(_, value)| *value)
    }

    /// The values that an id has among the threads that perform an access.
    pub fn id_range(&self, site: &Site, builtin: Builtin) -> Interval {
        let all = self.domain.range(builtin);
        self.id(builtin).map_or(all, |id| site.range(id).intersect(all))
    }
}

/// The bytes that these cells take.
pub fn bytes_of(cells: Interval, ty: Type) -> std::ops::Range<u64> {
    let start = cells.lo.clamp(0, u32::MAX.into()) as u64;
    start * ty.size()..(cells.hi + 1).clamp(start.into(), 1 << 32) as u64 * ty.size()
}

/// Whether the threads of a workgroup wait for each other here.
pub fn is_group_barrier(kind: &StmtKind) -> bool {
    matches!(kind, StmtKind::Barrier(Fence::Workgroup | Fence::Storage))
}
