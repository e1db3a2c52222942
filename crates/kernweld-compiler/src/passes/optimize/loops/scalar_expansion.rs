//! Loop distribution with scalar expansion (part of the pass `invariants`).
//!
//! A launch of one thread that advances a time or a step size stands between a loop's large launches, and no fusion or
//! tile gets past it. If nothing that it uses comes from those, all its iterations can run first, in one launch. That
//! fills a table with the values which the others would have seen:
//!
//! ```text
//! repeat n                          for k in 0..n               one thread
//!     u = step(u, time)                 times[k] = time
//!     time += dt             =>         time += dt
//!     v = step(v, u)                repeat n, with k
//!                                       u = step(u, times[k])
//!                                       v = step(v, u)
//! ```

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::Id;
use crate::flow::{Control, Counter, Flow, Item, Loop, ONE, Sketch, Slot, Task, Uses, origins_of, slot_of};
use crate::graph::BufferId;
use crate::ir::{Access, Binary, Cursor, Emit, Kernel, Op, StmtKind, Type, Value, any_stmt};
use crate::passes::optimize::blocks::{added_bindings, replace_loops};
use crate::passes::simplify::simplify;
use crate::passes::{Context, Tally};
use crate::target::{Limits, Machine};

/// The most bytes of a buffer that gets a table.
const MAX_BYTES: u64 = 64;
/// The one thread should be done long before a display's watchdog barks.
const MAX_OPERATIONS: f64 = 1e7;
/// Mesa's software driver allows a thread 65,535 iterations in all, and the launch may yet fuse with others.
const MAX_ITERATIONS: u32 = 1 << 14;

pub fn expand_scalars(flow: &mut Flow, context: &mut Context<'_>) {
    replace_loops(flow, context, |repeat, _, limits, flow, context| distribute(repeat, limits, flow, context));
}

/// What one buffer holds at one point of each iteration.
struct Table {
    of: BufferId,
    buffer: BufferId,
    ty: Type,
    /// The cells in a row, and those of them that anything reads.
    pitch: u32,
    cells: BTreeSet<u32>,
    /// How many scalar tasks come before that point.
    after: usize,
}

fn distribute(repeat: &Loop, limits: &Limits, flow: &mut Flow, context: &mut Context<'_>) -> Option<Vec<Item>> {
    let count = repeat.count.fixed().filter(|count| (2..=MAX_ITERATIONS).contains(count))?;
    let is_plain = repeat.control == Control::Repeat && repeat.until.is_none();
    (is_plain && repeat.counter_cell().is_none() && !repeat.body.iter().any(Item::holds_barrier)).then_some(())?;
    // Its counter will take a binding.
    let is_scalar = scalar_tasks(&repeat.body, limits.max_bindings.saturating_sub(1), context.target.machine, flow);
    let chosen = repeat.body.iter().zip(&is_scalar).filter(|(_, is_scalar)| **is_scalar);
    let scalars: Vec<&Task> = chosen.filter_map(|(item, _)| item.as_task()).collect();
    let operations: f64 = scalars.iter().map(|task| task.body.work.operations).sum();
    ((1..repeat.body.len()).contains(&scalars.len()) && f64::from(count) * operations <= MAX_OPERATIONS)
        .then_some(())?;
    // At worst a buffer has a table from before its first write, and one from after each.
    let most_bindings: usize = scalars.iter().map(|task| task.footprints().count() + 2 * task.written().count()).sum();
    (most_bindings < limits.max_bindings as usize).then_some(())?;

    let counter = repeat.counter_value().unwrap_or_else(|| flow.params.counter(&format!("pass of {}", repeat.name)));
    let mut expansion = Expansion { scalars, tables: Vec::new(), count, counter };
    let (mut body, mut after) = (Vec::new(), 0);
    for (item, is_scalar) in repeat.body.iter().zip(is_scalar) {
        after += usize::from(is_scalar);
        body.extend((!is_scalar).then(|| expansion.reading_tables(item, after, flow)));
    }
    let ahead = expansion.all_iterations(flow);
    context
        .decide(Tally::None, format!("ran {} ahead for every pass: the rest of its loop only reads it", ahead.name()));
    let rest = Loop { counter: Some(Counter::Value(counter)), ..repeat.with_body(body) };
    Some(vec![Item::Task(ahead), Item::Loop(rest)])
}

/// Which items are brief tasks of one thread that use nothing which the others write, and whose results the others can
/// find in tables. Each of those may have so many `bindings`.
fn scalar_tasks(items: &[Item], bindings: u32, machine: Machine, flow: &Flow) -> Vec<bool> {
    let is_brief = |Task { body, .. }: &Task| {
        let has_one_thread = body.kernel.workgroup.is_none() && body.grid == [ONE; 3];
        has_one_thread && body.may_fuse() && !any_stmt(&body.kernel.body, &StmtKind::is_loop)
    };
    let mut is_scalar: Vec<bool> = items.iter().map(|item| item.as_task().is_some_and(is_brief)).collect();
    if !is_scalar.contains(&true) {
        return is_scalar;
    }
    let uses: Vec<Uses> = items.iter().map(Uses::of).collect();
    let depends = |own: usize, other: usize| {
        uses[own].buffers().any(|buffer| {
            let is_shared = uses[own].writes(buffer) && uses[other].reads(buffer);
            uses[other].writes(buffer) || is_shared && !can_read_table(&items[other], buffer, bindings, machine, flow)
        })
    };
    let mut others: Vec<usize> = (0..items.len()).filter(|&position| !is_scalar[position]).collect();
    while let Some(other) = others.pop() {
        for (own, is_scalar) in is_scalar.iter_mut().enumerate() {
            if *is_scalar && depends(own, other) {
                *is_scalar = false;
                others.push(own);
            }
        }
    }
    is_scalar
}

fn can_read_table(item: &Item, buffer: BufferId, bindings: u32, machine: Machine, flow: &Flow) -> bool {
    match item {
        Item::Task(task) if task.uses().any(|(own, _)| own == buffer) => {
            let (Task { body, buffers, .. }, declared) = (task, &flow.buffers[buffer]);
            let mut accesses = body.kernel.accesses().into_iter().filter_map(|kind| Some((kind, kind.access()?)));
            let is_plain = |(kind, access): (&StmtKind, Access)| {
                body.kernel.binding_of(access.memory).is_none_or(|slot| buffers[slot] != buffer)
                    || !kind.is_atomic() && access.ty.size() == declared.element.size()
            };
            let has_room = task.footprints().count() <= bindings as usize;
            let is_small = declared.bytes() <= MAX_BYTES && declared.element.size() >= 4;
            is_small && has_room && body.may_fuse() && !body.has_stored_grid() && accesses.all(is_plain)
        }
        Item::Loop(inner) => {
            let bindings = bindings.saturating_sub(added_bindings(inner, machine));
            inner.control_reads().all(|(own, _)| own != buffer)
                && inner.body.iter().all(|item| can_read_table(item, buffer, bindings, machine, flow))
        }
        _ => true,
    }
}

struct Expansion<'a> {
    scalars: Vec<&'a Task>,
    tables: Vec<Table>,
    count: u32,
    counter: Slot,
}

impl Expansion<'_> {
    /// An item that comes `after` so many scalar tasks, with tables in place of their results.
    fn reading_tables(&mut self, item: &Item, after: usize, flow: &mut Flow) -> Item {
        let task = match item {
            Item::Task(task) => task,
            Item::Loop(inner) => {
                let body = inner.body.iter().map(|item| self.reading_tables(item, after, flow)).collect();
                return Item::Loop(inner.with_body(body));
            }
            Item::Barrier => return Item::Barrier,
        };
        let (mut sketch, mut buffers) = (Sketch::clone(&task.body), task.buffers.clone());
        let mut pitches = vec![None; buffers.len()];
        for site in task.body.sites().sites {
            let Some(slot) = task.body.binding(&site) else { continue };
            let Some(table) = self.table(task.buffers[slot], site.access.ty, after, flow) else { continue };
            table.cells.extend((0..table.pitch).filter(|&cell| (site.cells.lo..=site.cells.hi).contains(&cell.into())));
            (buffers[slot], pitches[slot]) = (table.buffer, Some(table.pitch));
            sketch.lengths[slot] = flow.buffers[table.buffer].bytes();
        }
        if buffers == task.buffers {
            return item.clone();
        }
        sketch.kernel.rebuild(|cursor, body| {
            let counter = cursor.op(Type::U32, Op::Param(self.counter.index() as u32));
            // The analysis does not know a counter's range.
            let row = cursor.binary_u32(Binary::Min, counter, self.count - 1);
            cursor.rewrite(body, &mut |cursor, mut kind| {
                if let Some(access) = kind.access_mut()
                    && let Some(pitch) = cursor.kernel().binding_of(access.memory).and_then(|slot| pitches[slot])
                {
                    let pitch = cursor.u32(pitch);
                    access.index = cursor.multiply_add(row, pitch, access.index);
                }
                cursor.push(kind);
            });
        });
        simplify(&mut sketch, &flow.params);
        let body = sketch.analyze().doing_the_work_of(&task.body);
        Item::Task(Task { body: Arc::new(body), buffers, origins: task.origins.clone() })
    }

    /// The table for a reader that has so many scalar tasks before it. `None` if no scalar task writes the buffer.
    fn table(&mut self, of: BufferId, ty: Type, earlier: usize, flow: &mut Flow) -> Option<&mut Table> {
        let writes = |task: &&Task| task.written().any(|written| written == of);
        self.scalars.iter().any(writes).then_some(())?;
        let after = self.scalars[..earlier].iter().rposition(writes).map_or(0, |writer| writer + 1);
        let known = self.tables.iter().position(|table| (table.of, table.after) == (of, after));
        let position = known.unwrap_or_else(|| {
            let original = &flow.buffers[of];
            let (name, element) = (format!("a table of {}", original.name), original.element);
            let pitch = (original.bytes() / ty.size()) as u32;
            let buffer = flow.add_buffer(name, element, u64::from(self.count * pitch));
            self.tables.push(Table { of, buffer, ty, pitch, cells: BTreeSet::new(), after });
            self.tables.len() - 1
        });
        Some(&mut self.tables[position])
    }

    /// The task that runs the scalar ones round the loop, and fills the tables.
    fn all_iterations(&self, flow: &Flow) -> Task {
        let (mut kernel, mut buffers) = (Kernel::new(None), Vec::new());
        kernel.rebuild(|cursor, _| {
            let (zero, count) = (cursor.u32(0), cursor.u32(self.count));
            cursor.count_from(zero, count, 1, |cursor, row| {
                self.record(cursor, 0, row, &mut buffers);
                for (position, task) in self.scalars.iter().enumerate() {
                    let body = cursor.import(&task.body.kernel, |kernel, slot| {
                        kernel.binding_memory(slot_of(&mut buffers, task.buffers[slot as usize]))
                    });
                    cursor.rewrite(body, &mut |cursor, kind| match kind {
                        StmtKind::Let(result, Op::Param(slot)) if slot as usize == self.counter.index() => {
                            cursor.define(result, row)
                        }
                        kind => cursor.push(kind),
                    });
                    self.record(cursor, position + 1, row, &mut buffers);
                }
            });
        });
        let lengths = buffers.iter().map(|&buffer| flow.buffers[buffer].bytes()).collect();
        let mut sketch = Sketch { kernel, grid: [ONE; 3], lengths };
        simplify(&mut sketch, &flow.params);
        let mut body = sketch.analyze();
        for (footprint, buffer) in body.footprints.iter_mut().zip(&buffers) {
            let known = self.scalars.iter().flat_map(|task| task.footprints()).filter(|(own, _)| own == buffer);
            known.for_each(|(_, known)| footprint.overwritten.extend(&known.overwritten));
            if self.tables.iter().any(|table| table.buffer == *buffer) {
                footprint.overwritten = std::iter::once(0..flow.buffers[*buffer].bytes()).collect();
            }
        }
        Task { body: Arc::new(body), buffers, origins: origins_of(self.scalars.iter().copied()) }
    }

    /// Stores one row of each table that stands `after` so many scalar tasks.
    fn record(&self, cursor: &mut Cursor<'_>, after: usize, row: Value, buffers: &mut Vec<BufferId>) {
        for Table { of, buffer, ty, pitch, cells, .. } in self.tables.iter().filter(|table| table.after == after) {
            let [from, memory] = [of, buffer].map(|&buffer| cursor.kernel().binding_memory(slot_of(buffers, buffer)));
            for cell in 0..*pitch {
                let (source, pitch) = (cursor.cell(from, *ty, cell), cursor.u32(*pitch));
                // A cell that nothing reads may never have been written.
                let value = if cells.contains(&cell) { cursor.load(source) } else { cursor.constant(*ty, 0) };
                let index = cursor.multiply_add(row, pitch, source.index);
                cursor.store(Access { memory, index, ..source }, value);
            }
        }
    }
}
