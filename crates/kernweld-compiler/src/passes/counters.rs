//! Loop counters, and their demotion to memory.
//!
//! While the graph is optimized, a counter is a value of its loop, as an induction variable is in any compiler. A pass
//! that peels or unrolls the loop substitutes an expression for it.
//!
//! A device replays the same launches with the same arguments, so in the end the counter has to live in memory. That
//! happens after the fusions that a stored counter would block:
//!
//! ```text
//! repeat 10, with t          cell = 0
//!     y[i] += t        =>    repeat 10
//!                                y[i] += cell
//!                                cell += 1
//! ```

use std::sync::Arc;

use super::Context;
use super::simplify::simplify;
use super::transfers::Transfers;
use crate::Id;
use crate::analysis::{Footprint, Use};
use crate::diagnostic::Span;
use crate::flow::{
    Body, ByBody, Count, Counter, Extent, Flow, Item, Loop, Origin, OriginKind, ParamTable, Sketch, Slot, Task,
    Transfer, Word, for_each_task,
};
use crate::graph::{BufferId, Element, Slice};
use crate::ir::{Binary, Cursor, Emit, Op, StmtKind, Type, Value, any_stmt};

/// Moves every counter to memory.
pub fn store_counters(flow: &mut Flow, context: &mut Context<'_>) {
    let items = std::mem::take(&mut flow.items);
    flow.items = with_stored_counters(items, flow, &mut Transfers::new(context.target.limits));
}

pub fn has_counter_values(items: &[Item]) -> bool {
    let has_one = |repeat: &Loop| repeat.counter_value().is_some() || has_counter_values(&repeat.body);
    items.iter().any(|item| matches!(item, Item::Loop(repeat) if has_one(repeat)))
}

fn with_stored_counters(items: Vec<Item>, flow: &mut Flow, transfers: &mut Transfers) -> Vec<Item> {
    let mut stored = Vec::new();
    for mut item in items {
        if let Item::Loop(repeat) = &mut item {
            repeat.body = with_stored_counters(std::mem::take(&mut repeat.body), flow, transfers);
            match repeat.counter_value() {
                Some(slot) if is_used(slot, &repeat.body) => {
                    let name = flow.params.counter_name(slot).unwrap_or_default().to_owned();
                    let cell = flow.add_buffer(name, Element::U32, 1);
                    stored.extend(store(repeat, cell, flow, transfers));
                }
                Some(_) => repeat.counter = None,
                None => {}
            }
        }
        stored.push(item);
    }
    stored
}

/// Moves one loop's counter to a buffer, and gives the task that has to reset it before the loop.
pub fn store(repeat: &mut Loop, cell: BufferId, flow: &mut Flow, transfers: &mut Transfers) -> Option<Item> {
    replace(&mut repeat.body, repeat.counter?, Some(cell), &flow.params, |cursor, binding| {
        let memory = cursor.kernel().binding_memory(binding);
        let cell = cursor.cell(memory, Type::U32, 0);
        cursor.load(cell)
    });
    repeat.counter = Some(Counter::Stored(Word { allocation: cell, index: 0 }));
    let mut task = |verb: &str, transfer| {
        let name = format!("{verb} {}", flow.buffers[cell].name);
        transfers.task(transfer, Origin { name, span: repeat.span, kind: OriginKind::Control }, flow).map(Item::Task)
    };
    let to = Slice { buffer: cell, start: 0, len: 4 };
    repeat.body.extend(task("advance", Transfer::Increment { from: to, to }));
    task("reset", Transfer::Fill { to, bits: 0, stride: 0 })
}

/// Peels the iterations `first..first + count` off a loop: gives items that run only those.
pub fn peel(repeat: &Loop, first: Extent, count: Extent, params: &ParamTable) -> Vec<Item> {
    // A stored counter goes on from where it is, so it counts only the iterations of the first part.
    let counter = repeat.counter.filter(|_| first == Count::Fixed(0) || repeat.counter_value().is_some());
    let mut items = Loop { counter, ..repeat.clone() }.remainder(count);
    substitute(&mut items, repeat, u32::from(count != Count::Fixed(1)), first, params);
    items
}

/// Puts `scale * counter + offset` in place of a loop's counter.
pub fn substitute(items: &mut [Item], of: &Loop, scale: u32, offset: Extent, params: &ParamTable) {
    let Some(slot) = of.counter_value().filter(|_| (scale, offset) != (1, Count::Fixed(0))) else { return };
    replace(items, Counter::Value(slot), None, params, |cursor, _| {
        let counter = cursor.op(Type::U32, Op::Param(slot.index() as u32));
        let (scaled, offset) = (cursor.binary_u32(Binary::Mul, counter, scale), params.emit_extent(offset, cursor));
        cursor.binary(Binary::Add, scaled, offset)
    });
}

pub fn is_used(counter: Slot, items: &[Item]) -> bool {
    let mut is_used = false;
    for_each_task(items, &mut |task| is_used = is_used || uses(task, counter));
    is_used
}

pub fn uses(task: &Task, counter: Slot) -> bool {
    any_stmt(
        &task.body.kernel.body,
        &|kind| matches!(kind, &StmtKind::Let(_, Op::Param(slot)) if slot as usize == counter.index()),
    )
}

/// Replaces a counter, in each task that uses it, by the value that `value` emits. Those tasks also bind `cell`, and
/// `value` is given the number of that binding.
fn replace(
    items: &mut [Item],
    counter: Counter,
    cell: Option<BufferId>,
    params: &ParamTable,
    value: impl Fn(&mut Cursor<'_>, u32) -> Value,
) {
    let Counter::Value(counter) = counter else { return };
    let mut done = ByBody::default();
    let mut pending: Vec<&mut Item> = items.iter_mut().collect();
    while let Some(item) = pending.pop() {
        match item {
            Item::Loop(inner) => pending.extend(&mut inner.body),
            Item::Task(task) if uses(task, counter) => {
                let (old, binding) = (&task.body, task.buffers.len() as u32);
                task.body = done.recall(old, (), || {
                    let mut sketch = Sketch::clone(old);
                    sketch.lengths.extend(cell.map(|_| 4));
                    sketch.kernel.rebuild(|cursor, body| {
                        let value = value(cursor, binding);
                        cursor.rewrite(body, &mut |cursor, kind| match kind {
                            StmtKind::Let(result, Op::Param(slot)) if slot as usize == counter.index() => {
                                cursor.define(result, value)
                            }
                            other => cursor.push(other),
                        });
                    });
                    Arc::new(if old.is_banded {
                        let uses = [Use::of(0..4, true, false, Span::NONE)].into();
                        let mut footprints = old.footprints.clone();
                        footprints.extend(cell.map(|_| Footprint { uses, ..Footprint::default() }));
                        Body { is_sequel: old.is_sequel, is_banded: true, ..Body::new(sketch, footprints, old.work) }
                    } else {
                        simplify(&mut sketch, params);
                        sketch.analyze().doing_the_work_of(old)
                    })
                });
                task.buffers.extend(cell);
            }
            _ => {}
        }
    }
}
