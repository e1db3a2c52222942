//! Finds the cells that a kernel only updates, and how often.

use crate::analysis::{Facts, Form, Interval, Site, Sites, bytes_of, overlap};
use crate::flow::Sketch;
use crate::ir::{AtomicOp, Binary, Builtin, MemoryId, Op, StmtKind, Type, Value};

/// Updates of cells that are no further apart than this share a table.
const MAX_GAP: i128 = 32;
/// How many operations deep the start of a moving range is followed.
const DEPTH: u32 = 8;

/// Cells of a buffer that the kernel updates with one operation, and never looks at.
pub(super) struct Table {
    pub memory: MemoryId,
    /// The binding that the memory is.
    pub slot: usize,
    pub ty: Type,
    pub op: Binary,
    /// The part of their indices that is the same throughout a launch.
    pub base: Form,
    /// What is added to that.
    pub offsets: Interval,
    /// All the cells that they can be, whatever the base is.
    pub reach: Interval,
    /// The unused results of the atomics.
    pub atomics: Vec<Value>,
    /// An estimate of how often those run in one launch.
    pub updates: f64,
}

/// The most often updated cells come first. `threads` is an estimate of the launch's.
pub(super) fn find(sketch: &Sketch, sites: &Sites, threads: f64) -> Vec<Table> {
    let (kernel, mut tables) = (&sketch.kernel, Vec::<Table>::new());
    let (is_used, written) = (kernel.used_values(), kernel.written_memories());
    let update = |kind: &StmtKind| match *kind {
        StmtKind::Let(result, Op::Atomic(AtomicOp::Apply(op), ..)) if !is_used[result] => Some((result, op)),
        _ => None,
    };
    let accesses: Vec<_> = sites.sites.iter().zip(kernel.accesses().into_iter().map(update)).collect();
    let numbering = sketch.numbering(sites);
    for &(site, own) in &accesses {
        let (Some((result, op)), Some(slot)) = (own, sketch.binding(site)) else { continue };
        let (memory, ty) = (site.access.memory, site.access.ty);
        let commutes = |&(other, update): &(&Site, Option<(Value, Binary)>)| {
            other.access.memory != memory
                || other.access.ty == ty && update.is_some_and(|(_, other)| other == op)
                || !overlap(&bytes_of(site.cells, ty), &bytes_of(other.cells, other.access.ty))
        };
        let reach = site.cells.intersect(Interval::new(0, i128::from(sketch.lengths[slot] / ty.size()) - 1));
        let is_ordered = || {
            let found = sites.use_of(site, numbering.as_ref(), sketch.lengths[slot]);
            found.stays_in_thread(&found)
        };
        if reach.is_empty() || !accesses.iter().all(commutes) || ty.is_float() && is_ordered() {
            continue;
        }
        let is_fixed = |atom| is_fixed(atom, &sites.facts, &|memory| written[memory], DEPTH);
        let fixed = site.index.terms().iter().filter(|(term, _)| term.factors().all(is_fixed));
        let base = fixed.fold(Form::default(), |base, &(term, scale)| base.plus(1, &Form::term(term, scale)));
        let offsets = site.evaluate(&site.index.plus(-1, &base));
        let is_narrower = (1..reach.count()).contains(&offsets.count());
        let (base, offsets) = if is_narrower { (base, offsets) } else { (Form::default(), reach) };
        let updates = site.frequency * threads.min(threads_at(site, sites));
        let mut table = Table { memory, slot, ty, op, base, offsets, reach, atomics: vec![result], updates };
        while let Some(near) = tables.iter().position(|known| known.is_near(&table)) {
            table.absorb(tables.swap_remove(near));
        }
        tables.push(table);
    }
    let heat = |table: &Table| table.updates / table.offsets.count() as f64;
    tables.sort_by(|a, b| heat(b).total_cmp(&heat(a)));
    tables
}

impl Table {
    fn is_near(&self, other: &Table) -> bool {
        let gap = self.offsets.lo.max(other.offsets.lo) - self.offsets.hi.min(other.offsets.hi);
        (self.memory, self.ty, self.op, &self.base) == (other.memory, other.ty, other.op, &other.base) && gap <= MAX_GAP
    }

    fn absorb(&mut self, other: Table) {
        (self.offsets, self.reach) = (self.offsets.hull(other.offsets), self.reach.hull(other.reach));
        self.atomics.extend(other.atomics);
        self.updates += other.updates;
    }

    /// The bits of the value that the operation leaves any other unchanged by.
    pub fn identity(&self) -> u64 {
        let (all, sign) = (self.ty.mask(), self.ty.mask() / 2 + 1);
        match self.op {
            // Adding a positive zero would turn a negative one positive.
            Binary::Add if self.ty.is_float() => sign,
            Binary::Min if self.ty.is_signed() => sign - 1,
            Binary::Max if self.ty.is_signed() => sign,
            Binary::Min | Binary::And => all,
            _ => 0,
        }
    }
}

/// Whether a value is the same for all threads, and can be computed when the kernel starts.
fn is_fixed(value: Value, facts: &Facts, is_written: &impl Fn(MemoryId) -> bool, depth: u32) -> bool {
    let Some(op) = facts.op(value).filter(|_| depth > 0) else { return false };
    let mut all = match op {
        Op::Const(_) | Op::Param(_) => true,
        // Any other load may be in bounds only where it stands.
        Op::Load(cell) => !is_written(cell.memory) && cell.guard.is_none() && facts.constant(cell.index).is_some(),
        _ => op.is_arithmetic(),
    };
    op.for_each_operand(|operand| all = all && is_fixed(operand, facts, is_written, depth - 1));
    all
}

/// How many threads get to an access, by their ids alone.
fn threads_at(site: &Site, sites: &Sites) -> f64 {
    let count =
        |id: fn(u8) -> Builtin| (0..3).map(|axis| sites.id_range(site, id(axis)).count() as f64).product::<f64>();
    count(Builtin::GlobalId).min(count(Builtin::LocalId) * count(Builtin::GroupId))
}
