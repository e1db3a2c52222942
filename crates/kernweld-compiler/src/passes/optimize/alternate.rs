//! Turns a copy back or a swap inside a loop into buffers that take turns: the body is written out until each buffer is
//! in its own place again. The passes that are left over run first, as they were written.

use rustc_hash::FxHashMap;

use super::blocks::for_each_block;
use super::copies::{as_exchange, exchanged, whole_buffers};
use crate::compile::{Context, Tally};
use crate::flow::{Flow, Item, Live, Loop, Task, Users};
use crate::graph::BufferId;
use crate::ir::{Binary, Memory, Op, Stmt, StmtKind, Value};
use crate::plan::Count;

/// The most passes that one body may hold.
const MAX_TURNS: usize = 4;

pub fn alternate_buffers(flow: &mut Flow, context: &mut Context<'_>) {
    for_each_block(flow, context, |items, around, flow, context| {
        let mut live = around.live_after.clone();
        let mut reversed = Vec::new();
        for item in std::mem::take(items).into_iter().rev() {
            let loops = if let Item::Loop(repeat) = &item { alternate(repeat, &live, flow, context) } else { None };
            live.step_back(&item);
            reversed.extend(loops.unwrap_or_else(|| vec![item]).into_iter().rev());
        }
        items.extend(reversed.into_iter().rev());
    });
}

/// An item of the body that only has to change which buffer is which.
struct Exchange {
    pair: [BufferId; 2],
    /// It is a copy of a buffer that each pass writes only part of, so the two must be equal to start with.
    needs_equal_buffers: bool,
}

fn alternate(repeat: &Loop, live_after: &Live, flow: &mut Flow, context: &mut Context<'_>) -> Option<Vec<Item>> {
    // A host that counts passes for an inner loop would count bodies.
    let counts_inner_loops = repeat.counter.is_some() && repeat.body.iter().any(|item| matches!(item, Item::Loop(_)));
    if repeat.until.is_some() || counts_inner_loops || matches!(repeat.count, Count::Stored(_) | Count::Fixed(0 | 1)) {
        return None;
    }
    let exchanges = exchanges(repeat, live_after, flow);
    let (mut places, mut body, mut turns) = (FxHashMap::<BufferId, BufferId>::default(), Vec::new(), 0);
    while turns == 0 || places.iter().any(|(buffer, place)| buffer != place) {
        (turns < MAX_TURNS && !exchanges.is_empty()).then_some(())?;
        turns += 1;
        for (position, item) in repeat.body.iter().enumerate() {
            let place = |buffer| places.get(&buffer).copied().unwrap_or(buffer);
            match exchanges.get(&position) {
                Some(Exchange { pair, .. }) => {
                    places.extend(pair.map(|buffer| (buffer, place(exchanged(buffer, *pair)))))
                }
                None => {
                    let mut item = item.clone();
                    item.rename(&place);
                    body.push(item);
                }
            }
        }
    }
    let (params, turns) = (&mut flow.params, turns as u32);
    let priming = Count::Fixed(exchanges.values().any(|exchange| exchange.needs_equal_buffers).into());
    let primed = params.combine(Binary::Min, repeat.count, priming);
    let rest = params.combine(Binary::Sub, repeat.count, primed);
    let [count, left_over] = [Binary::Div, Binary::Rem].map(|op| params.combine(op, rest, Count::Fixed(turns)));
    (count != Count::Fixed(0)).then_some(())?;
    let as_written = Loop { count: params.combine(Binary::Add, primed, left_over), ..repeat.clone() };

    for (position, item) in repeat.body.iter().enumerate() {
        if let (Item::Task(task), true) = (item, exchanges.contains_key(&position)) {
            context.decide(Tally::Memory(1), format!("removed {} from its loop: the buffers take turns", task.name()));
        }
    }
    let alternating =
        Loop { count, body, passes: repeat.passes * turns, counter: None, name: repeat.name.clone(), ..*repeat };
    Some(
        [as_written, alternating]
            .into_iter()
            .filter(|part| part.count != Count::Fixed(0) && !part.body.is_empty())
            .map(Item::Loop)
            .collect(),
    )
}

/// By position in the body.
fn exchanges(repeat: &Loop, live_after: &Live, flow: &Flow) -> FxHashMap<usize, Exchange> {
    let users = Users::of(&repeat.body);
    let mut live = live_after.restricted_to(&repeat.body);
    live.enter(repeat);
    let mut exchanges = FxHashMap::default();
    for (position, item) in repeat.body.iter().enumerate().rev() {
        if let Item::Task(task) = item
            && let Some((pair @ [from, to], is_swap)) = whole_buffers(task, flow)
        {
            let others = |buffer| users.touching(buffer, 0).filter(move |&user| user != position);
            // A copy that its thread could make anyway is better fused, since then its source vanishes.
            let own = &users.uses[position];
            let crosses_threads = others(from)
                .chain(others(to))
                .any(|user| own.conflicts(&users.uses[user]).any(|(_, a, b)| !a.stays_in_thread(b)));
            let is_primed = || {
                let writes_the_same_cells = |user: usize| matches!(&repeat.body[user], Item::Task(task) if user < position && !users.uses[user].reads(from) && stores_steadily(task, from));
                !live_after.contains(from)
                    && others(from).all(writes_the_same_cells)
                    && users.writing(to, 0).eq([position])
            };
            if is_swap || crosses_threads && task.body.work.threads > 1.0 {
                let needs_equal_buffers = as_exchange(task, &live, flow).is_none();
                exchanges.extend(
                    (!needs_equal_buffers || is_primed()).then_some((position, Exchange { pair, needs_equal_buffers })),
                );
            }
        }
        live.step_back(item);
    }
    // The proof for a partly written buffer does not allow for another exchange moving either of the two.
    let pairs: Vec<[BufferId; 2]> = exchanges.values().map(|exchange| exchange.pair).collect();
    exchanges.retain(|_, exchange| {
        !exchange.needs_equal_buffers
            || pairs.iter().filter(|pair| pair.iter().any(|buffer| exchange.pair.contains(buffer))).count() == 1
    });
    exchanges
}

/// Whether a task stores to the same cells of a buffer each time, since no loaded value decides which.
fn stores_steadily(task: &Task, buffer: BufferId) -> bool {
    struct Search<'a> {
        task: &'a Task,
        buffer: BufferId,
        steady: crate::Arena<Value, bool>,
    }
    impl Search<'_> {
        /// `reached_steadily` says whether the same threads run the block each time.
        fn block(&mut self, block: &[Stmt], reached_steadily: bool) -> bool {
            block.iter().all(|stmt| match &stmt.kind {
                StmtKind::Let(value, op) => {
                    let mut steady = op.is_pure();
                    Op::for_each_operand(*op, |operand| steady &= self.steady[operand]);
                    self.steady[*value] = steady;
                    true
                }
                StmtKind::Store(access, _) => {
                    let is_ours = matches!(self.task.body.kernel.memories[access.memory], Memory::Binding(slot) if self.task.buffers[slot as usize] == self.buffer);
                    !is_ours || reached_steadily && self.steady[access.index] && access.guard.is_none_or(|guard| self.steady[guard])
                }
                StmtKind::If(branch) => stmt.kind.blocks().all(|inner| self.block(inner, reached_steadily && self.steady[branch.condition])),
                kind => kind.blocks().all(|inner| self.block(inner, false)),
            })
        }
    }
    let is_fixed = task.body.grid.iter().all(|extent| !matches!(extent, Count::Stored(_)));
    is_fixed && Search { task, buffer, steady: task.body.kernel.types.table(false) }.block(&task.body.kernel.body, true)
}
