//! Predicated launches, for `until` loops and for branches that the device decides.
//!
//! Waiting for the device after each iteration would leave it idle. So iterations are queued ahead, and each such loop
//! gets a flag. Once that is set, its launches do nothing:
//!
//! ```text
//! repeat n until done          repeat n until ended
//!     A                  =>        if !ended: A
//!     B                            if !ended: B
//!                                  if !ended: ended = done      the latch
//! ```
//!
//! Where it can, the latch goes too: the next iteration's first launch sets the flag, and its second launch counts the
//! iteration. The launches of a branch test its condition in the same way.

use rustc_hash::FxHashSet;

use crate::analysis::Use;
use crate::diagnostic::Span;
use crate::flow::{Control, Count, Flow, Item, Loop, Origin, OriginKind, Sketch, Task, Transfer, Uses, Word};
use crate::graph::{BufferId, Element, Role, Slice};
use crate::ir::{Access, Binary, Block, Builtin, Compare, Cursor, Emit, Kernel, Op, Stmt, StmtKind, Type};
use crate::passes::transfers::Transfers;
use crate::plan::Flag;
use crate::target::{Machine, Target};

/// The most launches that are gated on CUDA. Beside more, the cost of a conditional node hardly shows.
const MAX_LAUNCHES_ON_CUDA: usize = 24;

pub(super) fn add_flags(flow: &mut Flow, target: &Target) {
    let items = std::mem::take(&mut flow.items);
    flow.items = with_flags(items, None, flow, &mut Transfers::new(target.limits), target);
}

fn with_flags(
    items: Vec<Item>,
    outer: Option<Slice>,
    flow: &mut Flow,
    transfers: &mut Transfers,
    target: &Target,
) -> Vec<Item> {
    let slice = |buffer: BufferId, index: u32| Slice { buffer, start: 4 * u64::from(index), len: 4 };
    let mut flagged = Vec::new();
    for mut item in items {
        if let Item::Loop(repeat) = &mut item {
            let (is_wgpu, needs_no_latch) =
                (target.machine == Machine::Wgpu, outer.is_none() && needs_no_latch(repeat, target));
            let flag = repeat
                .until
                .filter(|_| is_wgpu || needs_no_latch)
                .map(|_| slice(add_flag(flow, &repeat.name), Flag::ENDED));
            repeat.body = with_flags(std::mem::take(&mut repeat.body), flag.or(outer), flow, transfers, target);
            if let (Some(to), Some(until)) = (flag, &mut repeat.until) {
                let origin =
                    |verb: &str, kind| Origin { name: format!("{verb} {}", repeat.name), span: repeat.span, kind };
                let start = match outer {
                    // Inside a loop that has ended, a loop starts out ended.
                    Some(from) => Transfer::Copy { from, to },
                    None if needs_no_latch => {
                        Transfer::Fill { to: slice(to.buffer, Flag::ITERATIONS), bits: 0, stride: 0 }
                    }
                    None => Transfer::Fill { to, bits: 0, stride: 0 },
                };
                let start = is_wgpu.then(|| transfers.task(start, origin("start", OriginKind::Flag), flow));
                flagged.extend(start.flatten().map(Item::Task));
                if !needs_no_latch {
                    repeat.body.push(Item::Task(latch(*until, to.buffer, origin("test", OriginKind::Control), flow)));
                    *until = Word { allocation: to.buffer, index: Flag::ENDED };
                }
                repeat.flag = Some(to.buffer);
            }
        }
        flagged.push(item);
    }
    flagged
}

/// Whether the first two launches of an iteration can do the latch's work. Each needs at least one thread, and room for
/// the flag's bindings.
fn needs_no_latch(repeat: &Loop, target: &Target) -> bool {
    let (Some(until), [Item::Task(first), Item::Task(second), ..]) = (repeat.until, &repeat.body[..]) else {
        return false;
    };
    let can_keep = |task: &Task| {
        task.body.grid.iter().all(|extent| extent.fixed() > Some(0))
            && task.footprints().count() + 3 <= target.limits.max_bindings as usize
    };
    // On CUDA neither a loop within it nor a library's routine could test the flag.
    let can_test = |item: &Item| {
        item.as_task().is_some_and(|task| {
            task.body.product.is_none() && task.footprints().count() + 5 <= target.limits.max_bindings as usize
        })
    };
    let gains = target.machine == Machine::Wgpu
        || repeat.body.len() <= MAX_LAUNCHES_ON_CUDA
            && repeat.body.iter().all(can_test)
            && !matches!(repeat.count, Count::Fixed(..4));
    gains && can_keep(first) && can_keep(second) && first.written().all(|buffer| buffer != until.allocation)
}

/// Adds a flag's buffer. It is a state, so it shares no storage and its counts outlast the run.
fn add_flag(flow: &mut Flow, name: &str) -> BufferId {
    let flag = flow.add_buffer(format!("the flag of {name}"), Element::U32, 3);
    flow.buffers[flag].role = Role::State;
    flag
}

/// Ends an iteration: copies `until` to the flag, and counts the iteration.
fn latch(until: Word<BufferId>, flag: BufferId, origin: Origin, flow: &Flow) -> Task {
    let mut kernel = Kernel::new(None);
    let [from, to] = [0, 1].map(|slot| kernel.binding_memory(slot));
    kernel.rebuild(|cursor, _| {
        let [source, ended, iterations] = [(from, until.index), (to, Flag::ENDED), (to, Flag::TOTAL)]
            .map(|(memory, index)| cursor.cell(memory, Type::U32, index));
        let [value, before] = [source, iterations].map(|cell| cursor.load(cell));
        let after = cursor.binary_u32(Binary::Add, before, 1);
        cursor.store(ended, value);
        cursor.store(iterations, after);
    });
    let buffers = vec![until.allocation, flag];
    let lengths = buffers.iter().map(|&buffer| flow.buffers[buffer].bytes()).collect();
    Task::new(&Sketch { kernel, grid: [Count::Fixed(1); 3], lengths }.finish(), buffers, origin)
}

pub(super) fn applies_to(task: &Task) -> bool {
    !task.is_only(OriginKind::Flag)
}

/// What a launch does before anything else, to find out whether it is to run.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Gate<Storage> {
    /// It runs if this word is not zero.
    Branch(Word<Storage>),
    /// It runs if this flag is not set.
    Flag(Storage),
    /// The first launch of an iteration works the flag out.
    Sets { flag: Storage, until: Word<Storage> },
    /// The second one counts the iteration.
    Counts(Storage),
}

impl Gate<BufferId> {
    /// For the launches of a branch that the device decides, if each can test the condition itself. That spares CUDA a
    /// conditional node, and wgpu a wait for the device.
    pub fn of_branch(side: &Loop, target: &Target) -> Option<Gate<BufferId>> {
        let (Control::Branch, Count::Stored(condition)) = (side.control, side.count) else { return None };
        let can_test = |item: &Item| match item {
            // It may have to test a loop's flag too.
            Item::Task(task) => {
                task.body.product.is_none() && Uses::of(item).count() + 2 <= target.limits.max_bindings as usize
            }
            Item::Loop(_) => false,
            Item::Barrier => true,
        };
        let gains = target.machine == Machine::Wgpu
            || target.machine == Machine::Cuda && side.body.len() <= MAX_LAUNCHES_ON_CUDA;
        (gains && side.body.iter().all(can_test)).then_some(Gate::Branch(condition))
    }

    /// For the launch at a position in the body of a loop that has a flag.
    pub fn in_loop(repeat: &Loop, position: usize) -> Option<Gate<BufferId>> {
        let (flag, until) = repeat.flag.zip(repeat.until)?;
        Some(match position {
            0 if until.allocation != flag => Gate::Sets { flag, until },
            1 if until.allocation != flag => Gate::Counts(flag),
            _ => Gate::Flag(flag),
        })
    }

    pub fn bound(self, mut slot: impl FnMut(BufferId) -> u32) -> Gate<u32> {
        match self {
            Gate::Branch(Word { allocation, index }) => Gate::Branch(Word { allocation: slot(allocation), index }),
            Gate::Flag(flag) => Gate::Flag(slot(flag)),
            Gate::Sets { flag, until } => {
                Gate::Sets { flag: slot(flag), until: Word { allocation: slot(until.allocation), index: until.index } }
            }
            Gate::Counts(flag) => Gate::Counts(slot(flag)),
        }
    }

    pub fn uses(self, span: Span) -> Vec<(BufferId, Use)> {
        let read = |allocation, index| Word { allocation, index }.read(span);
        let write = |allocation, index| (allocation, Use { writes: true, ..read(allocation, index).1 });
        match self {
            Gate::Branch(word) => vec![word.read(span)],
            Gate::Flag(flag) => vec![read(flag, Flag::ENDED)],
            Gate::Sets { flag, until } => {
                vec![until.read(span), read(flag, Flag::ITERATIONS), write(flag, Flag::ENDED)]
            }
            Gate::Counts(flag) => {
                vec![read(flag, Flag::ENDED), write(flag, Flag::TOTAL), write(flag, Flag::ITERATIONS)]
            }
        }
    }
}

/// Takes out the loads at a kernel's start that ids and params alone address, with the arithmetic that they need.
/// Those are in bounds even when the launch is not to run, as a load by a counter may not be.
fn take_first_loads(kernel: &mut Kernel) -> Block {
    let straight =
        kernel.body.iter().take_while(|stmt| matches!(stmt.kind, StmtKind::Let(..)) && !stmt.kind.is_atomic());
    let (mut late, mut is_taken) = (FxHashSet::default(), Vec::new());
    for Stmt { kind, .. } in straight {
        let &StmtKind::Let(value, op) = kind else { continue };
        let mut can_go = op.is_pure() || op.access().is_some_and(|access| kernel.binding_of(access.memory).is_some());
        op.for_each_operand(|operand| can_go &= !late.contains(&operand));
        late.extend((!can_go || !op.is_pure()).then_some(value));
        is_taken.push(can_go);
    }
    let mut is_taken = is_taken.into_iter();
    kernel.body.extract_if(.., |_| is_taken.next() == Some(true)).collect()
}

/// Puts a kernel's body under a gate, whose words are given by the numbers of their bindings. If it `speculates`, its
/// first loads do not wait for the gate's.
pub(super) fn test(kernel: &mut Kernel, gate: Gate<u32>, speculates: bool) {
    let first_loads = if speculates { take_first_loads(kernel) } else { Block::new() };
    let word = |cursor: &mut Cursor<'_>, slot: u32, index: u32| -> Access {
        let memory = cursor.kernel().binding_memory(slot);
        cursor.cell(memory, Type::U32, index)
    };
    let read = |cursor: &mut Cursor<'_>, slot, index| {
        let cell = word(cursor, slot, index);
        cursor.load(cell)
    };
    // NVRTC would move the first loads back under the gate, were an atomic not in their way.
    let read_gate = |cursor: &mut Cursor<'_>, slot, index| {
        let cell = word(cursor, slot, index);
        if speculates { cursor.op(Type::U32, Op::AtomicLoad(cell)) } else { cursor.load(cell) }
    };
    kernel.rebuild(|cursor, body| {
        cursor.append(first_loads);
        let zero = cursor.u32(0);
        let (value, opens) = match gate {
            Gate::Branch(Word { allocation, index }) => (read(cursor, allocation, index), Compare::Ne),
            Gate::Flag(flag) | Gate::Counts(flag) => (read_gate(cursor, flag, Flag::ENDED), Compare::Eq),
            Gate::Sets { flag, until } => {
                // Before the first iteration, `until` may hold anything.
                let (until, iterations) =
                    (read(cursor, until.allocation, until.index), read_gate(cursor, flag, Flag::ITERATIONS));
                let (ended, cell) = (cursor.binary(Binary::Min, until, iterations), word(cursor, flag, Flag::ENDED));
                in_first_thread(cursor, |cursor| cursor.store(cell, ended));
                (ended, Compare::Eq)
            }
        };
        let running = cursor.compare(opens, value, zero);
        cursor.when(running, |cursor| {
            cursor.append(body);
            let Gate::Counts(flag) = gate else { return };
            in_first_thread(cursor, |cursor| {
                for (index, before) in [Flag::TOTAL, Flag::ITERATIONS].map(|index| (index, read(cursor, flag, index))) {
                    let (cell, after) = (word(cursor, flag, index), cursor.binary_u32(Binary::Add, before, 1));
                    cursor.store(cell, after);
                }
            });
        });
    });
}

fn in_first_thread(cursor: &mut Cursor<'_>, write: impl FnOnce(&mut Cursor<'_>)) {
    let is_first = cursor.is_first(Builtin::GlobalId);
    cursor.when(is_first, write);
}
