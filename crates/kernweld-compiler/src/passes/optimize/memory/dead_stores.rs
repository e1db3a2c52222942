//! Dead-store elimination (the passes `dead-stores` and `zeroing`).
//!
//! Lowering zeroes every output and temporary, and fusion leaves stores that nothing reads any more. A backward
//! liveness analysis over byte ranges finds both. A launch with no store left is removed whole:
//!
//! ```text
//! y[i] = 0                                        =>    y[i] = v + 1
//! t[i] = v; y[i] = v + 1       nothing reads t
//! ```

use smallvec::SmallVec;

use crate::Arena;
use crate::analysis::Footprint;
use crate::flow::{Count, Flow, Item, Live, OriginKind, ParamTable, Sketch, Task, for_each_task};
use crate::graph::BufferId;
use crate::ir::{Emit, StmtKind};
use crate::passes::lower::regrid::trim;
use crate::passes::optimize::fusion::merge::{Part, finish};
use crate::passes::simplify::simplify;
use crate::passes::{Context, Tally};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Removable {
    /// Only the zeroing that the compiler added, so every node still runs.
    Zeroing,
    /// Anything but half of a swap, which is worth more whole to the passes that follow.
    KeepingSwaps,
    Anything,
}

pub fn remove_dead_stores(flow: &mut Flow, removable: Removable, context: &mut Context<'_>) {
    let mut live = Live::at_end(flow);
    let observed = observed_buffers(flow, &live);
    let mut pass = DeadStores { removable, observed, params: &mut flow.params, removed: Vec::new() };
    pass.items(&mut flow.items, &mut live);
    for task in pass.removed {
        let tally = if task.is_only(OriginKind::Transfer) { Tally::Memory(task.origins.len()) } else { Tally::None };
        context.decide(tally, format!("removed {}: nothing reads what it writes", task.name()));
    }
}

/// Removes the dead stores of items that are not in the flow yet, given what will be live after them.
pub fn remove_from(items: &mut Vec<Item>, live_after: &Live, flow: &mut Flow) {
    let (observed, mut live) = (flow.buffers.table(true), live_after.restricted_to(items));
    DeadStores { removable: Removable::KeepingSwaps, observed, params: &mut flow.params, removed: Vec::new() }
        .items(items, &mut live);
}

/// The buffers that a visible one depends on. Liveness alone would keep a loop that only feeds itself.
fn observed_buffers(Flow { items, buffers, .. }: &Flow, visible: &Live) -> Arena<BufferId, bool> {
    fn controls(items: &[Item], pending: &mut Vec<BufferId>) {
        for item in items {
            if let Item::Loop(repeat) = item {
                pending.extend(repeat.control_reads().map(|(buffer, _)| buffer));
                controls(&repeat.body, pending);
            }
        }
    }
    let (mut tasks, mut writers) = (Vec::new(), buffers.table(SmallVec::<[u32; 4]>::new()));
    for_each_task(items, &mut |task| {
        task.written().for_each(|buffer| writers[buffer].push(tasks.len() as u32));
        tasks.push(Some(task));
    });
    let (mut observed, mut pending): (_, Vec<BufferId>) = (buffers.table(false), visible.buffers().collect());
    controls(items, &mut pending);
    while let Some(buffer) = pending.pop() {
        if !std::mem::replace(&mut observed[buffer], true) {
            // Each task is followed once, however many buffers it writes.
            for task in writers[buffer].iter().filter_map(|&number| tasks[number as usize].take()) {
                pending.extend(task.uses().filter(|(_, found)| found.reads).map(|(buffer, _)| buffer));
            }
        }
    }
    observed
}

struct DeadStores<'a> {
    removable: Removable,
    observed: Arena<BufferId, bool>,
    params: &'a mut ParamTable,
    /// The tasks that were removed whole, but for zeroing.
    removed: Vec<Task>,
}

impl DeadStores<'_> {
    /// `live` holds after the items on entry, and before them on return.
    fn items(&mut self, items: &mut Vec<Item>, live: &mut Live) {
        items.reverse();
        items.retain_mut(|item| match item {
            Item::Task(task) => self.task(task, live),
            Item::Loop(repeat) => {
                live.step_through(repeat, |body, live| self.items(body, live));
                repeat.body.iter().any(|item| !matches!(item, Item::Barrier))
            }
            Item::Barrier => true,
        });
        items.reverse();
    }

    /// Returns whether the task stays.
    fn task(&mut self, task: &mut Task, live: &mut Live) -> bool {
        let matters = |buffer: BufferId, footprint: &Footprint| {
            footprint.uses.iter().any(|found| found.writes && live.overlaps(buffer, &found.bytes))
                && (self.removable == Removable::Zeroing || self.observed[buffer])
        };
        let is_zeroing = task.is_only(OriginKind::Zeroing);
        if self.removable != Removable::Zeroing || is_zeroing {
            if !task.footprints().any(|(buffer, footprint)| matters(buffer, footprint)) {
                self.removed.extend((!is_zeroing).then(|| task.clone()));
                return false;
            }
            let dead: SmallVec<[bool; 16]> = (task.buffers.iter().zip(&task.body.footprints))
                .map(|(&buffer, footprint)| footprint.writes() && !footprint.reads_back && !matters(buffer, footprint))
                .collect();
            if dead.contains(&true) && (self.removable == Removable::Anything || task.body.transfer.is_none()) {
                self.remove_stores(task, &dead);
            }
        }
        live.step_over(task);
        !task.body.grid.contains(&Count::Fixed(0))
    }

    fn remove_stores(&mut self, task: &mut Task, dead: &[bool]) {
        let mut sketch = Sketch::clone(&task.body);
        sketch.kernel.rewrite(|cursor, kind| match kind {
            StmtKind::Store(access, _) if cursor.kernel().binding_of(access.memory).is_some_and(|slot| dead[slot]) => {}
            kind => cursor.push(kind),
        });
        simplify(&mut sketch, self.params);
        if sketch.kernel.workgroup.is_none() && sketch.fixed_grid().is_some() {
            trim(&mut sketch, task.body.grid, self.params);
        }
        let slots = (0..).zip(dead).map(|(slot, &dead)| (!dead).then_some(slot)).collect();
        task.body = finish(sketch, &[Part { body: task.body.clone(), slots }]);
    }
}
