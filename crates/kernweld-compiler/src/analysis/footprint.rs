//! What a launch does to each of its bindings, in the terms that passes over the graph need: which bytes, and whose.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Columns, Form, Interval, RangeSet, Site, Sites, bytes_of, overlap};
use crate::diagnostic::Span;
use crate::ir::{Builtin, Type};

/// One binding of one launch.
#[derive(Clone, Debug, Default)]
pub struct Footprint {
    /// Empty if the launch does not touch it.
    pub uses: UseList,
    /// What every launch stores to.
    pub overwritten: RangeSet,
    /// Whether a library has vouched that no launch stores twice to a cell of that.
    pub stores_once: bool,
    /// Whether a load may see one of the launch's own stores.
    pub reads_back: bool,
    /// Whether every load does, so that nothing from before the launch is read.
    pub is_scratch: bool,
}

/// The uses of one buffer. Most often there is one.
pub type UseList = SmallVec<[Use; 1]>;

/// One or more accesses of the same kind.
#[derive(Clone, Debug)]
pub struct Use {
    /// It touches nothing outside these.
    pub bytes: Range<u64>,
    pub reads: bool,
    pub writes: bool,
    pub owner: Option<Owner>,
    /// The same for workgroups, numbered `x + width * (y + height * z)`.
    pub group_owner: Option<Owner>,
    /// If only the run decides which row it touches.
    pub columns: Option<Arc<Columns>>,
    pub span: Span,
}

/// Thread number `t` touches only the bytes `offsets`, moved by `t * stride`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    /// `None` if thread 0 is the only one.
    pub stride: Option<i64>,
    pub offsets: Range<i64>,
}

/// Gives each thread of a launch a number of its own: `x + width * (y + height * z)`, for `x < width`.
pub struct Numbering {
    /// That number, over the kernel's ids.
    pub number: Form,
    /// If threads past it exist, which then have no number.
    pub width: Option<u32>,
}

impl Footprint {
    pub fn writes(&self) -> bool {
        self.uses.iter().any(|found| found.writes)
    }

    /// The bytes whose contents from before the launch it may read.
    pub fn exposed_reads(&self) -> impl Iterator<Item = Range<u64>> {
        self.uses.iter().filter(|found| found.reads && !self.is_scratch).map(|found| found.bytes.clone())
    }

    /// How many bytes it may write, or else may read.
    pub fn bytes_touched(&self, writes: bool) -> f64 {
        let chosen = self.uses.iter().filter(|found| if writes { found.writes } else { found.reads });
        let ranges: RangeSet = chosen.map(|found| found.bytes.clone()).collect();
        ranges.ranges().map(|range| range.end - range.start).sum::<u64>() as f64
    }
}

impl Owner {
    /// From a stride and offsets in cells.
    fn new(stride: i64, offsets: Interval, cell: Type) -> Option<Owner> {
        let size = cell.size() as i64;
        let [stride, first, last] =
            [stride.into(), offsets.lo, offsets.hi].map(|cells| i32::try_from(cells).ok().map(i64::from));
        Some(Owner {
            stride: Some(stride.filter(|&stride| stride != 0)? * size),
            offsets: first? * size..(last? + 1) * size,
        })
    }

    /// Whether a byte that both touch is touched by the same thread in both.
    pub fn agrees_with(&self, other: &Owner) -> bool {
        let window = self.offsets.end.max(other.offsets.end) - self.offsets.start.min(other.offsets.start);
        match (self.stride, other.stride) {
            (None, None) => true,
            (Some(a), Some(b)) if a != b => false,
            (Some(stride), _) | (_, Some(stride)) => window <= stride.abs(),
        }
    }
}

impl Use {
    /// Of any thread.
    pub fn of(bytes: Range<u64>, reads: bool, writes: bool, span: Span) -> Use {
        Use { bytes, reads, writes, owner: None, group_owner: None, columns: None, span }
    }

    /// Whether the order of the two matters.
    pub fn conflicts_with(&self, other: &Use) -> bool {
        (self.writes || other.writes) && overlap(&self.bytes, &other.bytes)
    }

    /// Whether it is enough that each thread keeps the order of the two.
    pub fn stays_in_thread(&self, other: &Use) -> bool {
        !self.conflicts_with(other)
            || self.owner.as_ref().zip(other.owner.as_ref()).is_some_and(|(a, b)| a.agrees_with(b))
            || self.agrees_by_columns(other, false)
    }

    /// Whether it is enough that each workgroup keeps the order of the two.
    pub fn stays_in_workgroup(&self, other: &Use) -> bool {
        !self.conflicts_with(other)
            || self.group_owner.as_ref().zip(other.group_owner.as_ref()).is_some_and(|(a, b)| a.agrees_with(b))
            || self.agrees_by_columns(other, true)
    }

    /// Adds it to a list, as part of a like use if there is one, so that lists stay short.
    pub fn add_to(self, uses: &mut UseList) {
        let touches = |known: &Use| known.bytes.start <= self.bytes.end && self.bytes.start <= known.bytes.end;
        let key = |found: &Use| {
            (found.reads, found.writes, found.owner.clone(), found.group_owner.clone(), found.columns.clone())
        };
        match uses.iter_mut().rev().take(32).find(|known| touches(known) && key(known) == key(&self)) {
            Some(known) => known.bytes = known.bytes.start.min(self.bytes.start)..known.bytes.end.max(self.bytes.end),
            None => uses.push(self),
        }
    }
}

impl Sites {
    /// What an access does to a binding of `len` bytes.
    pub fn use_of(&self, site: &Site, numbering: Option<&Numbering>, len: u64) -> Use {
        let bytes = bytes_of(site.cells, site.access.ty);
        let bytes = bytes.start.min(len)..bytes.end.min(len);
        let owner = self.owner(site, numbering, &bytes);
        Use {
            group_owner: self.group_owner(site, &bytes),
            columns: self.columns(site, numbering),
            bytes,
            reads: site.reads,
            writes: site.writes,
            owner,
            span: site.span,
        }
    }

    pub(super) fn owner(&self, site: &Site, numbering: Option<&Numbering>, bytes: &Range<u64>) -> Option<Owner> {
        let is_zero = |id| self.id_range(site, id).hi == 0;
        let grouped = self.domain.workgroup.is_some();
        if (0..3).all(|axis| {
            is_zero(Builtin::GlobalId(axis))
                || grouped && is_zero(Builtin::LocalId(axis)) && is_zero(Builtin::GroupId(axis))
        }) {
            return Some(Owner { stride: None, offsets: bytes.start as i64..bytes.end as i64 });
        }
        let numbering = numbering?;
        if numbering.width.is_some_and(|width| self.id_range(site, Builtin::GlobalId(0)).hi >= width.into()) {
            return None;
        }
        let stride = site.index.coefficient(self.id(Builtin::GlobalId(0))?);
        let rest = site.index.plus(-stride, &numbering.number);
        // A thread's own number never wraps.
        let exact = site.index == numbering.number || cannot_wrap(site);
        exact.then(|| Owner::new(stride, site.evaluate(&rest), site.access.ty))?
    }

    pub(super) fn group_owner(&self, site: &Site, bytes: &Range<u64>) -> Option<Owner> {
        let (size, grid) = (self.domain.workgroup?, self.domain.grid);
        if grid == [Some(1); 3] {
            return Some(Owner { stride: None, offsets: bytes.start as i64..bytes.end as i64 });
        }
        let (mut rest, mut local, mut stride, mut pitch) = (site.index.clone(), Interval::point(0), None, Some(1));
        for axis in (0..3).filter(|&axis| grid[usize::from(axis)] != Some(1)) {
            let [global, group] = [Builtin::GlobalId(axis), Builtin::GroupId(axis)].map(|builtin| {
                let Some(id) = self.id(builtin) else { return 0 };
                let coefficient = rest.coefficient(id);
                rest = rest.plus(-1, &Form::term(id, coefficient));
                coefficient
            });
            let threads = i64::from(size[usize::from(axis)]);
            local = local + Interval::point(global) * Interval::new(0, threads - 1);
            let step = global * threads + group;
            (stride.get_or_insert(step).checked_mul(pitch?)? == step).then_some(())?;
            pitch = grid[usize::from(axis)].and_then(|extent| pitch?.checked_mul(extent.into()));
        }
        cannot_wrap(site).then(|| Owner::new(stride?, local + site.evaluate(&rest), site.access.ty))?
    }
}

/// An index that wraps might meet another thread's, unless wrapping takes it out of bounds.
fn cannot_wrap(site: &Site) -> bool {
    let reach = site.evaluate(&site.index);
    reach.hi <= u32::MAX.into() && (reach.lo >= 0 || reach.lo + (1 << 32) > site.cells.hi)
}
