//! `until` for a host that records passes ahead: each loop gets a flag, and its launches do nothing once that is set.

use crate::flow::{Flow, Item, Sketch, Task, Transfer};
use crate::graph::{BufferId, Element, Role, Slice};
use crate::ir::{Binary, Compare, Emit, Kernel, Type};
use crate::passes::lower::transfer::Transfers;
use crate::plan::{Count, Origin, OriginKind, Word};
use crate::target::Limits;

/// Points each `until` at a flag that stays set once a pass has ended the loop.
pub(super) fn add_flags(flow: &mut Flow, limits: Limits) {
    let items = std::mem::take(&mut flow.items);
    flow.items = with_flags(items, None, flow, &mut Transfers::new(limits));
}

fn with_flags(items: Vec<Item>, outer: Option<Slice>, flow: &mut Flow, transfers: &mut Transfers) -> Vec<Item> {
    let slice = |buffer: BufferId, index: u32| Slice { buffer, start: 4 * u64::from(index), len: 4 };
    let mut flagged = Vec::new();
    for mut item in items {
        if let Item::Loop(repeat) = &mut item {
            let flag = repeat.until.map(|_| slice(add_flag(flow, &repeat.name), 0));
            repeat.body = with_flags(std::mem::take(&mut repeat.body), flag.or(outer), flow, transfers);
            if let (Some(to), Some(until)) = (flag, &mut repeat.until) {
                let origin =
                    |verb: &str, kind| Origin { name: format!("{verb} {}", repeat.name), span: repeat.span, kind };
                // Inside a loop that has ended, a loop starts out ended.
                let start = outer.map_or(Transfer::Fill { to, bits: 0, stride: 0 }, |from| Transfer::Copy { from, to });
                flagged.extend(transfers.task(start, origin("start", OriginKind::Flag), flow).map(Item::Task));
                repeat.body.push(Item::Task(latch(*until, to.buffer, origin("test", OriginKind::Control), flow)));
                *until = Word { allocation: to.buffer, index: 0 };
            }
        }
        flagged.push(item);
    }
    flagged
}

/// The flag, and then the count of passes. As a state it shares no storage, so the count outlasts the run.
fn add_flag(flow: &mut Flow, name: &str) -> BufferId {
    let flag = flow.add_buffer(format!("the flag of {name}"), Element::U32, 2);
    flow.buffers[flag].role = Role::State;
    flag
}

/// Ends a pass: copies `until` to the flag, and counts the pass.
fn latch(until: Word<BufferId>, flag: BufferId, origin: Origin, flow: &Flow) -> Task {
    let mut kernel = Kernel::new(None);
    let [from, to] = [0, 1].map(|slot| kernel.binding_memory(slot));
    kernel.rebuild(|cursor, _| {
        let [source, ended, passes] =
            [(from, until.index), (to, 0), (to, 1)].map(|(memory, index)| cursor.cell(memory, Type::U32, index));
        let [value, before] = [source, passes].map(|cell| cursor.load(cell));
        let after = cursor.binary_u32(Binary::Add, before, 1);
        cursor.store(ended, value);
        cursor.store(passes, after);
    });
    let buffers = vec![until.allocation, flag];
    let lengths = buffers.iter().map(|&buffer| flow.buffers[buffer].bytes()).collect();
    Task::new(&Sketch { kernel, grid: [Count::Fixed(1); 3], lengths }.finish(), buffers, origin)
}

pub(super) fn applies_to(task: &Task) -> bool {
    !task.is_only(OriginKind::Flag)
}

/// A word that a launch tests before it does anything.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Gate<Place> {
    pub word: Word<Place>,
    /// How the word compares with zero when the launch is to run.
    pub opens: Compare,
}

/// The gate's place is a binding.
pub(super) fn test(kernel: &mut Kernel, Gate { word, opens }: Gate<u32>) {
    let memory = kernel.binding_memory(word.allocation);
    kernel.rebuild(|cursor, body| {
        let (cell, zero) = (cursor.cell(memory, Type::U32, word.index), cursor.u32(0));
        let flag = cursor.load(cell);
        let running = cursor.compare(opens, flag, zero);
        cursor.when(running, |cursor| cursor.append(body));
    });
}
