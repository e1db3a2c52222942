//! Double buffering, or ping-pong buffers (the pass `alternate`).
//!
//! A stencil cannot update in place, so a loop computes into a second buffer and copies that back. The copy moves as
//! much data as the stencil. It goes if the two buffers exchange roles instead. A launch's bindings are fixed, so the
//! body is unrolled until each buffer has its own role again:
//!
//! ```text
//! repeat 11                b = step(a)
//!     b = step(a)          copy b to a
//!     copy b to a    =>    repeat 5
//!                              b = step(a)
//!                              a = step(b)
//! ```
//!
//! The iterations that are left over run first, as they were written. Swaps, and rotations of up to four buffers, work
//! in the same way. A loop with an `until` may end halfway through the unrolled body, which [`super::until`] deals
//! with.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::copy_kernels::as_copies;
use super::until::double_buffer_until;
use crate::analysis::Use;
use crate::flow::{Count, Extent, Flow, Item, Live, Loop, Slot, Task, Users, Uses};
use crate::graph::BufferId;
use crate::ir::{Binary, Op, Stmt, StmtKind, Value};
use crate::passes::cost::{self, Rates};
use crate::passes::optimize::blocks::replace_loops;
use crate::passes::optimize::memory::copies::{as_exchange, exchanged, whole_buffers};
use crate::passes::transfers::Transfers;
use crate::passes::{Context, Pass, Tally, counters};
use crate::{Arena, Id};

/// The most iterations that one body may hold.
const MAX_UNROLLING: usize = 4;
/// The most levels of loops that a body may hold. Each level that is written out multiplies the plan.
const MAX_DEPTH: usize = 2;

const LEFT_OVER: &str = "it belongs to a pass that runs as it was written, before or after the buffers take turns";

pub fn double_buffer(flow: &mut Flow, context: &mut Context<'_>) {
    replace_loops(flow, context, |repeat, (live, _), _, flow, context| alternate_most(repeat, live, flow, context));
}

/// Double buffers a loop. Where a copy's source is read after the loop, the last iteration is peeled and runs as it was
/// written, so that both buffers end with the right contents.
fn alternate_most(repeat: &Loop, live_after: &Live, flow: &mut Flow, context: &mut Context<'_>) -> Option<Vec<Item>> {
    repeat.repeats().then_some(())?;
    let mut transfers = Transfers::new(context.target.limits);
    let spelled_out = |item: &Item| {
        item.as_task().and_then(|task| as_copies(task, &mut transfers, flow)).unwrap_or_else(|| vec![item.clone()])
    };
    let repeat = &repeat.with_body(repeat.body.iter().flat_map(spelled_out).collect());
    let mut live_before_last = live_after.restricted_to(&repeat.body);
    repeat.body.iter().rev().for_each(|item| live_before_last.step_back(item));
    let removable = |live| exchanges(repeat, live, flow).len();
    if repeat.until.is_some() || repeat.count.is_stored() || removable(&live_before_last) <= removable(live_after) {
        return alternate(repeat, live_after, flow, context);
    }
    let last = flow.params.combine(Binary::Min, repeat.count, Count::Fixed(1));
    let count = flow.params.combine(Binary::Sub, repeat.count, last);
    let mut items = alternate(&Loop { count, ..repeat.clone() }, &live_before_last, flow, context)?;
    items.extend(counters::peel(repeat, count, last, &flow.params));
    Some(items)
}

/// A copy or swap in the body that can be replaced by exchanging the roles of its two buffers.
struct Exchange {
    pair: [BufferId; 2],
    /// Whether the two buffers must start out equal, because each iteration writes only part of the one that is copied.
    needs_equal_buffers: bool,
}

fn alternate(repeat: &Loop, live_after: &Live, flow: &mut Flow, context: &mut Context<'_>) -> Option<Vec<Item>> {
    // Where the host counts this loop's iterations for an inner loop, it would count unrolled bodies instead.
    let depth = depth(&repeat.body);
    let obstacle = match repeat.count {
        _ if depth > MAX_DEPTH => Some("its loop holds too many levels of loops to be unrolled"),
        _ if depth > 0 && (repeat.counter_cell().is_some() || repeat.until.is_some()) => {
            Some("its loop holds another, and has an `until` or a counter that is a count")
        }
        Count::Stored(_) => Some("the count of its loop is known only on the device"),
        Count::Fixed(0 | 1) => Some(LEFT_OVER),
        _ => None,
    };
    if let Some(reason) = obstacle {
        note(repeat, reason, context);
        return None;
    }
    let exchanges = exchanges(repeat, live_after, flow);
    let removed: Vec<&Task> = repeat
        .body
        .iter()
        .enumerate()
        .filter(|(position, _)| exchanges.contains_key(position))
        .filter_map(|(_, item)| item.as_task())
        .collect();
    let (mut places, mut bodies, mut pairs) = (BTreeMap::<BufferId, BufferId>::new(), Vec::new(), Vec::new());
    while bodies.is_empty() || places.iter().any(|(buffer, place)| buffer != place) {
        (!removed.is_empty()).then_some(())?;
        if bodies.len() == MAX_UNROLLING {
            note(
                repeat,
                "the buffers of its loop would take more than four passes to get their own roles back",
                context,
            );
            return None;
        }
        pairs =
            places.iter().filter(|(buffer, place)| buffer < place).map(|(&buffer, &place)| [buffer, place]).collect();
        let mut body = Vec::new();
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
        bodies.push(body);
    }
    let priming = Count::Fixed(exchanges.values().any(|exchange| exchange.needs_equal_buffers).into());
    let mut first_iterations = flow.params.combine(Binary::Min, repeat.count, priming);
    let rest = match repeat.until {
        Some(until) => {
            let copying: f64 = removed.iter().map(|task| cost::seconds(&task.body, context.target, &flow.params)).sum();
            let pays = copying > 2.0 * Rates::of(context.target).launch || !context.runs(Pass::CostModel);
            // Each launch may have to test two flags.
            let has_room = repeat
                .body
                .iter()
                .all(|item| Uses::of(item).count() + 2 <= context.target.limits.max_bindings as usize);
            // A back end's own routine cannot test a flag.
            let can_be_gated = repeat.body.iter().filter_map(Item::as_task).all(|task| task.body.product.is_none());
            let can_alternate =
                has_room && can_be_gated && bodies.len() == 2 && !places.contains_key(&until.allocation);
            let reason = match () {
                () if !can_alternate => "the launches of its loop cannot test whether the `until` has ended it halfway",
                () if !pays => "it takes less time than the test of the `until` that would replace it",
                () => "it belongs to the first pass, which makes the buffers equal",
            };
            note(repeat, reason, context);
            (pays && can_alternate).then_some(())?;
            substitute_counters(&mut bodies, repeat, first_iterations, flow);
            double_buffer_until(repeat, bodies, &pairs, first_iterations, context.target.limits, flow)?
        }
        None => {
            let (rest, iterations) =
                (flow.params.combine(Binary::Sub, repeat.count, first_iterations), bodies.len() as u32);
            let [count, left_over] = flow.params.div_rem(rest, iterations);
            note(repeat, LEFT_OVER, context);
            (count != Count::Fixed(0)).then_some(())?;
            first_iterations = flow.params.combine(Binary::Add, first_iterations, left_over);
            substitute_counters(&mut bodies, repeat, first_iterations, flow);
            let alternating = repeat.unrolled(bodies.concat(), iterations, count);
            (!alternating.body.is_empty()).then_some(Item::Loop(alternating)).into_iter().collect()
        }
    };
    for task in removed {
        context.decide(Tally::Memory(1), format!("removed {} from its loop: the buffers take turns", task.name()));
    }
    Some([counters::peel(repeat, Count::Fixed(0), first_iterations, &flow.params), rest].concat())
}

/// Keeps the reason why a loop's copies and swaps may stay, for when those that did are explained.
fn note(repeat: &Loop, reason: &'static str, context: &mut Context<'_>) {
    for task in repeat.body.iter().filter_map(Item::as_task).filter(|task| task.transfer().is_some()) {
        context.memo.not_alternated.insert(task.name(), reason);
    }
}

/// Gives each copy of the body the user's counter, in terms of the unrolled loop's. `first` iterations come before them.
fn substitute_counters(bodies: &mut [Vec<Item>], repeat: &Loop, first: Extent, flow: &mut Flow) {
    let copies = bodies.len() as u32;
    for (body, number) in bodies.iter_mut().zip(0..).filter(|_| repeat.counter_value().is_some()) {
        let offset = flow.params.combine(Binary::Add, first, Count::Fixed(number));
        counters::substitute(body, repeat, copies, offset, &flow.params);
    }
}

fn depth(items: &[Item]) -> usize {
    items.iter().map(|item| if let Item::Loop(inner) = item { 1 + depth(&inner.body) } else { 0 }).max().unwrap_or(0)
}

/// Finds the exchanges of a loop, keyed by their position in its body.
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
            // A copy is left alone if every access to its buffers is elementwise: vertical fusion then removes its
            // source altogether.
            let own = users.uses[position].on(to)[0].owner.as_ref();
            let is_elementwise = |found: &Use| found.owner.as_ref().zip(own).is_some_and(|(a, b)| a.agrees_with(b));
            let crosses_threads = pair
                .iter()
                .any(|&buffer| others(buffer).any(|user| !users.uses[user].on(buffer).iter().all(is_elementwise)));
            let is_primed = || {
                let writes_the_same_cells = |user: usize| {
                    user < position
                        && !users.uses[user].reads(from)
                        && repeat.body[user]
                            .as_task()
                            .is_some_and(|task| stores_steadily(task, from, repeat.counter_value()))
                };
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

/// Whether a task stores to the same cells of a buffer each time, since neither a load nor the counter decides which.
fn stores_steadily(task: &Task, buffer: BufferId, counter: Option<Slot>) -> bool {
    struct Search<'a> {
        task: &'a Task,
        buffer: BufferId,
        counter: Option<Op>,
        steady: Arena<Value, bool>,
    }
    impl Search<'_> {
        /// `reached_steadily` says whether the same threads run the block each time.
        fn block(&mut self, block: &[Stmt], reached_steadily: bool) -> bool {
            block.iter().all(|stmt| match &stmt.kind {
                StmtKind::Let(value, op) => {
                    let mut steady = op.is_pure() && Some(*op) != self.counter;
                    Op::for_each_operand(*op, |operand| steady &= self.steady[operand]);
                    self.steady[*value] = steady;
                    true
                }
                StmtKind::Store(access, _) => {
                    let is_ours = self.task.body.kernel.binding_of(access.memory).map(|slot| self.task.buffers[slot])
                        == Some(self.buffer);
                    !is_ours
                        || reached_steadily
                            && self.steady[access.index]
                            && access.guard.is_none_or(|guard| self.steady[guard])
                }
                StmtKind::If(branch) => {
                    stmt.kind.blocks().all(|inner| self.block(inner, reached_steadily && self.steady[branch.condition]))
                }
                kind => kind.blocks().all(|inner| self.block(inner, false)),
            })
        }
    }
    let is_fixed = !task.body.has_stored_grid();
    let counter = counter.map(|slot| Op::Param(slot.index() as u32));
    is_fixed
        && Search { task, buffer, counter, steady: task.body.kernel.types.table(false) }
            .block(&task.body.kernel.body, true)
}
