//! `until` for a host that records passes ahead: each loop gets a flag, and its launches do nothing once that is set.

use crate::flow::{Flow, Item, Task, Transfer};
use crate::graph::{BufferId, Element, Slice};
use crate::ir::{Compare, Emit, Kernel, Type};
use crate::passes::lower::transfer::Transfers;
use crate::plan::{Origin, OriginKind, Word};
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
            let flag = repeat
                .until
                .map(|_| slice(flow.add_buffer(format!("the flag of {}", repeat.name), Element::U32, 1), 0));
            repeat.body = with_flags(std::mem::take(&mut repeat.body), flag.or(outer), flow, transfers);
            if let (Some(to), Some(until)) = (flag, &mut repeat.until) {
                let origin =
                    |verb: &str, kind| Origin { name: format!("{verb} {}", repeat.name), span: repeat.span, kind };
                // Inside a loop that has ended, a loop starts out ended.
                let start = outer.map_or(Transfer::Fill { to, bits: 0, stride: 0 }, |from| Transfer::Copy { from, to });
                flagged.extend(transfers.task(start, origin("start", OriginKind::Flag), flow).map(Item::Task));
                let latch = Transfer::Copy { from: slice(until.allocation, until.index), to };
                repeat.body.extend(transfers.task(latch, origin("test", OriginKind::Control), flow).map(Item::Task));
                *until = Word { allocation: to.buffer, index: 0 };
            }
        }
        flagged.push(item);
    }
    flagged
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
