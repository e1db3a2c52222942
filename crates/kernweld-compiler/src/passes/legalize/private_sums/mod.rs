//! Privatization of atomic updates (the pass `private-sums`).
//!
//! Atomics on a few cells of a buffer wait for each other, all across the device. Where nothing looks at those cells
//! during the launch, a workgroup can combine its updates in its own memory, and apply each total once:
//!
//! ```text
//!                                        own[..] = 0; barrier
//!                                        for each i of this workgroup's
//! atomic_add(sums[key[i]], x[i])   =>        atomic_add(own[key[i]], x[i])
//!                                        barrier
//!                                        for each c with own[c] != 0: atomic_add(sums[c], own[c])
//! ```
//!
//! The same goes for `min`, `max`, `and`, `or` and `xor`. Integers keep their bits. A float sum is grouped
//! differently, so it is left alone where each cell is one thread's and the order is therefore the program's own.
//!
//! The workgroups are made few and long, so that each has many updates for a cell. On a GPU a small table is
//! replicated, down to one copy for each thread, which then needs no atomics at all.

mod tables;

use super::grid;
use crate::analysis::Facts;
use crate::flow::{Count, ONE, ParamTable, Sketch};
use crate::ir::{
    Access, AtomicOp, Binary, Block, Builtin, Compare, Cursor, Emit, Fence, Kernel, Loop, Memory, MemoryId, Op,
    StmtKind, Type, Value, any_stmt,
};
use crate::passes::cost;
use crate::passes::simplify::simplify;
use crate::target::{Machine, Target};
use tables::Table;

/// A launch with fewer updates is over before the tables are set up.
const MIN_UPDATES: f64 = 1024.0;
/// The updates that a workgroup should have for each cell that it applies in the end, and the fewest for which
/// workgroups are added to fill the device.
const UPDATES_PER_CELL: f64 = 64.0;
const MIN_UPDATES_PER_CELL: f64 = 8.0;
/// A GPU's table is replicated up to this many cells for each thread, and may have this many bytes for each. With more,
/// too few threads would be resident.
const REPLICATED_CELLS_PER_THREAD: u32 = 9;
const MAX_BYTES_PER_THREAD: u64 = 160;
/// The banks of a GPU's workgroup memory.
const BANKS: u32 = 32;
/// A free kernel's workgroups on the CPU have this many threads, and stand for at least so many of the kernel's.
const HOST_THREADS: u32 = 64;
const MIN_HOST_RUN: u32 = 1024;

/// What a kernel is to keep in its workgroups' memory.
pub(super) struct PrivateSums {
    tables: Vec<(Table, Layout)>,
    /// The most workgroups that the launch should have.
    pub workgroups: u32,
    /// What was known of the kernel's values when the tables were found.
    facts: Facts,
}

/// Cell `c` of copy `k` is at `k * pitch + c`, plus `c / BANKS` if it is padded.
#[derive(Clone, Copy)]
struct Layout {
    cells: u32,
    copies: u32,
    pitch: u32,
    /// Rows of 16 or 32 cells would otherwise have each column in one or two banks.
    is_padded: bool,
}

impl Layout {
    fn of(table: &Table, threads: u32, target: &Target) -> Option<Layout> {
        let cells = u32::try_from(table.offsets.count()).ok().filter(|&cells| cells < 1 << 24)?;
        if target.machine == Machine::Host {
            return Some(Layout { cells, copies: 1, pitch: cells, is_padded: false });
        }
        // With an odd pitch, the copies of one cell are in different banks.
        let pitch = (cells + (cells - 1) / BANKS) | 1;
        let copies = 1 << (REPLICATED_CELLS_PER_THREAD * threads / pitch).clamp(1, threads).ilog2();
        let has_atomics = table.ty.size() == 4 || target.machine == Machine::Cuda || copies == threads;
        has_atomics.then_some(Layout { cells, copies, pitch, is_padded: cells > BANKS })
    }

    fn position(self, cursor: &mut Cursor<'_>, cell: Value) -> Value {
        if !self.is_padded {
            return cell;
        }
        let padding = cursor.binary_u32(Binary::Div, cell, BANKS);
        cursor.binary(Binary::Add, cell, padding)
    }
}

impl PrivateSums {
    /// `None` if no table pays. On a GPU the kernel must have workgroups. `threads` is an estimate of the launch's.
    pub fn of(sketch: &Sketch, threads: f64, target: &Target) -> Option<PrivateSums> {
        (any_stmt(&sketch.kernel.body, &StmtKind::is_atomic) && !may_wait(&sketch.kernel)).then_some(())?;
        let (sites, is_host) = (sketch.sites(), target.machine == Machine::Host);
        let group_threads = if sketch.kernel.workgroup.is_some() { sketch.group_threads() } else { HOST_THREADS };
        let limit = u64::from(target.limits.max_workgroup_memory_bytes);
        let mut room = limit.saturating_sub(sketch.kernel.workgroup_bytes());
        let (filling, fewest) = if is_host {
            (f64::from(8 * cost::cores(target)), f64::from(cost::cores(target)))
        } else {
            room = room.min(MAX_BYTES_PER_THREAD * u64::from(group_threads));
            let filling = f64::from(target.resident_threads / group_threads);
            (filling, filling / 8.0)
        };
        let each = if sketch.kernel.workgroup.is_some() { group_threads } else { MIN_HOST_RUN };
        let workgroups_for = |updates: f64, cells: f64| {
            let least = filling.min(updates / cells / MIN_UPDATES_PER_CELL).max(fewest);
            (updates / cells / UPDATES_PER_CELL).clamp(least, 4.0 * filling).min(threads / f64::from(each)).ceil()
        };
        let (mut tables, mut updates, mut cells) = (Vec::new(), 0.0, 0.0);
        for table in tables::find(sketch, &sites, threads) {
            let Some(layout) = Layout::of(&table, group_threads, target) else { continue };
            let bytes = (u64::from(layout.copies * layout.pitch) * table.ty.size()).next_multiple_of(16);
            let applied = workgroups_for(table.updates, layout.cells.into()) * f64::from(layout.cells);
            if bytes <= room && table.updates >= MIN_UPDATES.max(2.0 * applied) {
                room -= bytes;
                (updates, cells) = (updates + table.updates, cells + f64::from(layout.cells.max(layout.copies)));
                tables.push((table, layout));
            }
        }
        let workgroups = (!tables.is_empty()).then(|| workgroups_for(updates, cells).max(1.0) as u32)?;
        Some(PrivateSums { tables, workgroups, facts: sites.facts })
    }

    /// The bindings that it has tables for.
    pub fn bindings(&self) -> impl Iterator<Item = usize> {
        self.tables.iter().map(|(table, _)| table.slot)
    }

    /// Gives a kernel for the CPU its few workgroups, and its tables.
    pub fn apply_on_host(&self, sketch: &mut Sketch, threads: f64, target: &Target, params: &mut ParamTable) -> bool {
        if sketch.has_stored_grid() {
            return false;
        }
        if sketch.kernel.workgroup.is_some() {
            grid::fit(sketch, [None; 3], Some(self.workgroups), target, params);
        } else {
            let Some(total) = sketch.units(params).filter(|total| total.fixed() < Some(1 << 31)) else { return false };
            let run = ((threads / f64::from(self.workgroups)).ceil() as u32).clamp(MIN_HOST_RUN, 1 << 30);
            let (run, grid) = (run.next_multiple_of(HOST_THREADS), sketch.grid);
            sketch.grid = [params.div_ceil(total, Count::Fixed(run)), ONE, ONE];
            sketch.kernel.workgroup = Some([HOST_THREADS, 1, 1]);
            sketch.kernel.rebuild(|cursor, body| {
                let [group, thread] = [Builtin::GroupId(0), Builtin::LocalId(0)].map(|id| cursor.builtin(id));
                let (first, total) = (cursor.binary_u32(Binary::Mul, group, run), params.emit_extent(total, cursor));
                let left = cursor.binary(Binary::Sub, total, first);
                let count = cursor.binary_u32(Binary::Min, left, run);
                // This is a sweep, which the C emitter runs as fast as a free kernel.
                cursor.count_from(thread, count, HOST_THREADS, |cursor, offset| {
                    let number = cursor.binary(Binary::Add, first, offset);
                    let id = params.emit_coordinates(number, &grid, cursor);
                    cursor.with_global_id(body, id);
                });
            });
        }
        self.apply(sketch);
        simplify(sketch, params);
        true
    }

    /// The kernel must have workgroups by now, and must not have been simplified since the tables were found.
    pub fn apply(&self, sketch: &mut Sketch) {
        let (size, threads) = (sketch.kernel.workgroup.unwrap_or([1; 3]), sketch.group_threads());
        sketch.kernel.rebuild(|cursor, body| {
            let thread = cursor.local_index(size);
            let open = |(table, layout)| Open::new(cursor, table, layout, (thread, threads), &self.facts);
            let tables: Vec<Open<'_>> = self.tables.iter().map(|(table, layout)| (table, *layout)).map(open).collect();
            cursor.push(StmtKind::Barrier(Fence::Workgroup));
            redirect(cursor, body, &tables);
            cursor.push(StmtKind::Barrier(Fence::Workgroup));
            let most_copies = tables.iter().map(|open| open.layout.copies).max().unwrap_or(1);
            for half in (0..most_copies.ilog2()).rev().map(|bits| 1 << bits) {
                tables.iter().filter(|open| half < open.layout.copies).for_each(|open| open.fold(cursor, half));
                cursor.push(StmtKind::Barrier(Fence::Workgroup));
            }
            tables.iter().for_each(|open| open.flush(cursor));
        });
    }
}

/// Whether a loop may spin until another workgroup has done something. With fewer workgroups, that one might be waiting
/// for its turn behind this one.
fn may_wait(kernel: &Kernel) -> bool {
    let is_used = kernel.used_values();
    let looks = |kind: &StmtKind| kind.is_atomic() && !matches!(*kind, StmtKind::Let(old, _) if !is_used[old]);
    any_stmt(&kernel.body, &|kind| {
        matches!(kind, StmtKind::Loop(Loop { finite: false, test, body, .. })
            if any_stmt(test, &looks) || any_stmt(body, &looks))
    })
}

fn redirect(cursor: &mut Cursor<'_>, body: Block, tables: &[Open<'_>]) {
    cursor.rewrite(body, &mut |cursor, kind| match kind {
        StmtKind::Let(result, Op::Atomic(_, access, operand))
            if let Some(open) = tables.iter().find(|open| open.table.atomics.contains(&result)) =>
        {
            open.update(cursor, access, operand);
        }
        kind => cursor.push(kind),
    });
}

/// A table in the kernel that is being written.
struct Open<'a> {
    table: &'a Table,
    layout: Layout,
    own: MemoryId,
    /// The index in the buffer of its first cell.
    first: Value,
    thread: Value,
    threads: u32,
}

impl<'a> Open<'a> {
    /// Declares the table, and fills it with the identity.
    fn new(
        cursor: &mut Cursor<'_>,
        table: &'a Table,
        layout: Layout,
        (thread, threads): (Value, u32),
        facts: &Facts,
    ) -> Open<'a> {
        let len = layout.copies * layout.pitch;
        let own = cursor.kernel().memories.push(Memory::Workgroup { ty: table.ty, len, zeroed: false });
        let mut first = cursor.u32(table.offsets.lo as u32);
        for &(term, scale) in table.base.terms() {
            let product = term.factors().fold(cursor.u32(scale as u32), |product, factor| {
                let factor = recompute(cursor, factor, facts);
                let factor = cursor.op(Type::U32, Op::Bitcast(factor));
                cursor.binary(Binary::Mul, product, factor)
            });
            first = cursor.binary(Binary::Add, first, product);
        }
        let open = Open { table, layout, own, first, thread, threads };
        open.for_each(cursor, len, |cursor, position| {
            let identity = cursor.constant(table.ty, table.identity());
            cursor.store(open.at(position), identity);
        });
        open
    }

    fn at(&self, index: Value) -> Access {
        Access { memory: self.own, ty: self.table.ty, index, guard: None }
    }

    /// Shares the numbers below `end` out among the workgroup's threads.
    fn for_each(&self, cursor: &mut Cursor<'_>, end: u32, write: impl FnOnce(&mut Cursor<'_>, Value)) {
        let bound = cursor.u32(end);
        if end <= self.threads {
            let is_below = cursor.compare(Compare::Lt, self.thread, bound);
            cursor.when(is_below, |cursor| write(cursor, self.thread));
        } else {
            cursor.count_from(self.thread, bound, self.threads, write);
        }
    }

    fn update(&self, cursor: &mut Cursor<'_>, access: Access, operand: Value) {
        let cell = cursor.binary(Binary::Sub, access.index, self.first);
        let (position, pitch) = (self.layout.position(cursor, cell), cursor.u32(self.layout.pitch));
        let copy = cursor.binary_u32(Binary::Rem, self.thread, self.layout.copies);
        let own = Access { guard: access.guard, ..self.at(cursor.multiply_add(copy, pitch, position)) };
        if self.layout.copies == self.threads {
            self.combine(cursor, own, operand);
        } else {
            cursor.op(own.ty, Op::Atomic(AtomicOp::Apply(self.table.op), own, operand));
        }
    }

    fn combine(&self, cursor: &mut Cursor<'_>, cell: Access, operand: Value) {
        let old = cursor.load(cell);
        let new = cursor.binary(self.table.op, old, operand);
        cursor.store(cell, new);
    }

    /// Adds the copies from `half` up to twice that into those below.
    fn fold(&self, cursor: &mut Cursor<'_>, half: u32) {
        let distance = half * self.layout.pitch;
        self.for_each(cursor, distance, |cursor, position| {
            let upper = cursor.binary_u32(Binary::Add, position, distance);
            let operand = cursor.load(self.at(upper));
            self.combine(cursor, self.at(position), operand);
        });
    }

    /// Applies each total of the first copy to the buffer.
    fn flush(&self, cursor: &mut Cursor<'_>) {
        let Table { memory, ty, op, reach, .. } = *self.table;
        self.for_each(cursor, self.layout.cells, |cursor, cell| {
            let position = self.layout.position(cursor, cell);
            let (total, index) = (cursor.load(self.at(position)), cursor.binary(Binary::Add, self.first, cell));
            let word = if ty.size() == 4 { Type::U32 } else { Type::U64 };
            let (bits, identity) = (cursor.op(word, Op::Bitcast(total)), cursor.constant(word, self.table.identity()));
            let is_touched = cursor.compare(Compare::Ne, bits, identity);
            // A driver that loses the sign of a zero must still not make it touch a cell that the kernel never would.
            let (offset, last) = (cursor.binary_u32(Binary::Sub, index, reach.lo as u32), reach.hi - reach.lo);
            let last = cursor.u32(last as u32);
            let is_reached = cursor.compare(Compare::Le, offset, last);
            let guard = Some(cursor.binary(Binary::And, is_touched, is_reached));
            cursor.op(ty, Op::Atomic(AtomicOp::Apply(op), Access { memory, ty, index, guard }, total));
        });
    }
}

/// Computes a value that is the same throughout a launch again, here.
fn recompute(cursor: &mut Cursor<'_>, value: Value, facts: &Facts) -> Value {
    let Some(mut op) = facts.op(value) else { unreachable!("only results of operations are taken to be fixed") };
    op.for_each_operand_mut(|operand| *operand = recompute(cursor, *operand, facts));
    cursor.op(facts.ty(value), op)
}
