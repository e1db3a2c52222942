//! Removes what nothing observes: zeroing that is overwritten, stores that are never read, and launches left idle.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::RangeSet;
use crate::compile::{Context, Tally};
use crate::flow::{Flow, Item, Sketch, Task, for_each_task};
use crate::graph::{BufferId, Role};
use crate::ir::{Emit, Memory, StmtKind};
use crate::passes::lower::regrid::trim;
use crate::passes::simplify::simplify;
use crate::plan::{Count, OriginKind, ParamTable};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Removable {
    /// Only the zeroing that the compiler added, so every node still runs.
    Zeroing,
    Anything,
}

/// The bytes whose contents will be read before they are next overwritten.
type Live = FxHashMap<BufferId, RangeSet>;

pub fn remove_dead_stores(flow: &mut Flow, removable: Removable, context: &mut Context<'_>) {
    let visible = flow.buffers.iter().filter(|(_, buffer)| matches!(buffer.role, Role::Output | Role::State));
    let mut live: Live = visible.map(|(id, buffer)| (id, std::iter::once(0..buffer.bytes()).collect())).collect();
    let observed = observed_buffers(&flow.items, &live);
    let mut pass = DeadStores { removable, observed, params: &mut flow.params, context };
    pass.items(&mut flow.items, &mut live);
}

/// The buffers that a visible one depends on. Liveness alone would keep a loop that only feeds itself.
fn observed_buffers(items: &[Item], visible: &Live) -> FxHashSet<BufferId> {
    fn controls(items: &[Item], pending: &mut Vec<BufferId>) {
        for item in items {
            if let Item::Loop(repeat) = item {
                pending.extend(repeat.control_reads().map(|(buffer, _)| buffer));
                controls(&repeat.body, pending);
            }
        }
    }
    let mut writers: FxHashMap<BufferId, Vec<&Task>> = FxHashMap::default();
    for_each_task(items, &mut |task| task.written().for_each(|buffer| writers.entry(buffer).or_default().push(task)));
    let (mut observed, mut pending): (_, Vec<BufferId>) = (FxHashSet::default(), visible.keys().copied().collect());
    controls(items, &mut pending);
    while let Some(buffer) = pending.pop() {
        if observed.insert(buffer) {
            let uses = writers.get(&buffer).into_iter().flatten().flat_map(|task| task.uses());
            pending.extend(uses.filter(|(_, found)| found.reads).map(|(buffer, _)| buffer));
        }
    }
    observed
}

/// Steps backwards over a task.
fn step_over(task: &Task, live: &mut Live) {
    for (buffer, footprint) in task.footprints() {
        if let Some(live) = live.get_mut(&buffer) {
            footprint.overwritten.ranges().for_each(|range| live.remove(range));
        }
    }
    task.uses()
        .filter(|(_, found)| found.reads)
        .for_each(|(buffer, found)| live.entry(buffer).or_default().insert(found.bytes));
}

/// What some items may read before they overwrite it.
pub fn exposed(items: &[Item]) -> Live {
    let mut live = Live::default();
    for item in items.iter().rev() {
        match item {
            Item::Task(task) => step_over(task, &mut live),
            Item::Loop(repeat) => {
                join(&mut live, &exposed(&repeat.body));
                repeat.control_reads().for_each(|(buffer, found)| live.entry(buffer).or_default().insert(found.bytes));
            }
            Item::Barrier => {}
        }
    }
    live
}

fn join(live: &mut Live, other: &Live) {
    other.iter().for_each(|(buffer, bytes)| live.entry(*buffer).or_default().extend(bytes));
}

struct DeadStores<'a, 'b> {
    removable: Removable,
    observed: FxHashSet<BufferId>,
    params: &'a mut ParamTable,
    context: &'a mut Context<'b>,
}

impl DeadStores<'_, '_> {
    /// `live` holds after the items on entry, and before them on return.
    fn items(&mut self, items: &mut Vec<Item>, live: &mut Live) {
        items.reverse();
        items.retain_mut(|item| match item {
            Item::Task(task) => self.task(task, live),
            Item::Loop(repeat) => {
                let mut skipped = Live::default();
                if !matches!(repeat.count, Count::Fixed(1..)) {
                    let mut keep = |buffer, _| skipped.extend(live.get(&buffer).map(|bytes| (buffer, bytes.clone())));
                    repeat.body.iter().for_each(|item| item.for_each_use(&mut keep));
                }
                join(live, &exposed(&repeat.body));
                repeat.control_reads().for_each(|(buffer, found)| live.entry(buffer).or_default().insert(found.bytes));
                self.items(&mut repeat.body, live);
                join(live, &skipped);
                repeat.body.iter().any(|item| !matches!(item, Item::Barrier))
            }
            Item::Barrier => true,
        });
        items.reverse();
    }

    /// Returns whether the task stays.
    fn task(&mut self, task: &mut Task, live: &mut Live) -> bool {
        let matters = |buffer: BufferId, footprint: &crate::analysis::Footprint| {
            let read_later =
                |live: &RangeSet| footprint.uses.iter().any(|found| found.writes && live.overlaps(&found.bytes));
            live.get(&buffer).is_some_and(read_later)
                && (self.removable == Removable::Zeroing || self.observed.contains(&buffer))
        };
        let is_zeroing = task.is_only(OriginKind::Zeroing);
        if self.removable == Removable::Anything || is_zeroing {
            if !task.footprints().any(|(buffer, footprint)| matters(buffer, footprint)) {
                if !is_zeroing {
                    let tally = if task.is_only(OriginKind::Transfer) {
                        Tally::Memory(task.origins.len())
                    } else {
                        Tally::None
                    };
                    self.context.decide(tally, format!("removed {}: nothing reads what it writes", task.name()));
                }
                return false;
            }
            let dead: Vec<bool> = (task.buffers.iter().zip(&task.body.footprints))
                .map(|(&buffer, footprint)| footprint.writes() && !footprint.reads_back && !matters(buffer, footprint))
                .collect();
            if dead.contains(&true) {
                self.remove_stores(task, &dead);
            }
        }
        step_over(task, live);
        !task.body.grid.contains(&Count::Fixed(0))
    }

    fn remove_stores(&mut self, task: &mut Task, dead: &[bool]) {
        let mut sketch = Sketch::clone(&task.body);
        sketch.kernel.rewrite(|cursor, kind| match kind {
            StmtKind::Store(access, _) if matches!(cursor.kernel().memories[access.memory], Memory::Binding(slot) if dead[slot as usize]) => {}
            kind => cursor.push(kind),
        });
        simplify(&mut sketch, self.params);
        if sketch.kernel.workgroup.is_none() && sketch.grid.iter().all(|extent| extent.fixed().is_some()) {
            trim(&mut sketch, task.body.grid, self.params);
        }
        task.body = sketch.finish();
    }
}
