//! Copy coalescing (the pass `copies`).
//!
//! A copy takes a launch and a trip through memory, and computes nothing. If its source is dead afterwards, the
//! launches before it can write to the destination instead. A swap is removed in the same way:
//!
//! ```text
//! t = f(x)       =>    y = f(x)
//! copy t to y
//! ```
//!
//! Neighbouring copies, fills or swaps of adjacent ranges also become one:
//!
//! ```text
//! fill a[0..4] with 0    =>    fill a[0..9] with 0
//! fill a[4..9] with 0
//! ```

use crate::flow::{Flow, Item, Live, OriginKind, Task, Transfer};
use crate::graph::{BufferId, Role, Slice};
use crate::passes::optimize::blocks::{Around, for_each_block};
use crate::passes::transfers::Transfers;
use crate::passes::{Boundary, Context, Pass, Tally};

/// How many items back a renaming may reach. It keeps the pass linear.
const MAX_LOOK_BACK: usize = 128;

pub fn remove_copies(flow: &mut Flow, context: &mut Context<'_>) {
    let mut transfers = Transfers::new(context.target.limits);
    for_each_block(flow, context, |items, around, flow, context| {
        merge_adjacent(items, &mut transfers, flow, context);
        forward_into_writers(items, around, flow, context);
    });
}

fn joined(first: Slice, second: Slice) -> Option<Slice> {
    (first.buffer == second.buffer && first.range().end == second.start)
        .then_some(Slice { len: first.len + second.len, ..first })
}

/// One transfer that does both, where `second`'s ranges follow `first`'s.
fn combined(first: Transfer, second: Transfer) -> Option<Transfer> {
    match (first, second) {
        (Transfer::Fill { to, bits, .. }, Transfer::Fill { to: more, bits: same, .. }) if bits == same => {
            Some(Transfer::Fill { to: joined(to, more)?, bits, stride: 0 })
        }
        (Transfer::Copy { from, to }, Transfer::Copy { from: next_from, to: next_to }) => {
            let (from, to) = (joined(from, next_from)?, joined(to, next_to)?);
            (!from.overlaps(to)).then_some(Transfer::Copy { from, to })
        }
        (Transfer::Swap(a, b), Transfer::Swap(next_a, next_b)) => {
            let (a, b) = (joined(a, next_a)?, joined(b, next_b)?);
            (!a.overlaps(b)).then_some(Transfer::Swap(a, b))
        }
        _ => None,
    }
}

fn merge_adjacent(items: &mut Vec<Item>, transfers: &mut Transfers, flow: &Flow, context: &mut Context<'_>) {
    let written = |item: &Item| {
        if let Item::Task(task) = item { task.transfer().filter(|_| task.is_only(OriginKind::Transfer)) } else { None }
    };
    let mut rest = std::mem::take(items).into_iter().peekable();
    while let Some(mut item) = rest.next() {
        let (mut whole, mut origins) = (written(&item), Vec::new());
        while let Some(both) =
            whole.zip(rest.peek().and_then(written)).and_then(|(a, b)| combined(a, b).or_else(|| combined(b, a)))
            && let Some(Item::Task(next)) = rest.next()
        {
            whole = Some(both);
            origins.extend(next.origins);
        }
        if let (Item::Task(task), Some(whole), [_, ..]) = (&mut item, whole, &origins[..])
            && let Some(merged) = transfers.task(whole, task.origins[0].clone(), flow)
        {
            let saved = origins.len();
            *task = Task { origins: task.origins.drain(..).chain(origins).collect(), ..merged };
            context.decide(Tally::Memory(saved), format!("merged {}: their ranges are adjacent", task.name()));
        }
        items.push(item);
    }
}

/// The two buffers, if a task exchanges all of two, or copies all of one whose contents are dead afterwards.
pub fn as_exchange(task: &Task, live_after: &Live, flow: &Flow) -> Option<[BufferId; 2]> {
    let (pair, is_swap) = whole_buffers(task, flow)?;
    (is_swap || !live_after.contains(pair[0])).then_some(pair)
}

/// The source and the destination of a copy or swap of whole buffers that may be written, and whether it is a swap.
pub fn whole_buffers(task: &Task, flow: &Flow) -> Option<([BufferId; 2], bool)> {
    let (slices, is_swap) = match task.transfer().filter(|_| task.is_only(OriginKind::Transfer))? {
        Transfer::Copy { from, to } => ([from, to], false),
        Transfer::Swap(a, b) => ([a, b], true),
        _ => return None,
    };
    let is_whole = |slice: &Slice| {
        slice.len == flow.buffers[slice.buffer].bytes() && flow.buffers[slice.buffer].role != Role::Input
    };
    slices.iter().all(is_whole).then_some((slices.map(|slice| slice.buffer), is_swap))
}

/// Removes an exchange by renaming its two buffers to each other in the items before it, back to a point where both are
/// dead.
fn forward_into_writers(items: &mut Vec<Item>, around: &Around, flow: &Flow, context: &mut Context<'_>) {
    let mut live = around.live_after.clone();
    let mut position = items.len();
    while position > 0 {
        position -= 1;
        if let Item::Task(task) = &items[position]
            && let Some([a, b]) = as_exchange(task, &live, flow)
        {
            let mut earlier = live.restricted_to(&items[position..=position]);
            let both_dead = |&start: &usize| {
                earlier.step_back(&items[start]);
                !earlier.contains(a) && !earlier.contains(b)
            };
            let start = (position.saturating_sub(MAX_LOOK_BACK)..=position).rev().find(both_dead);
            if let Some(start) = start.filter(|&start| !items[start..position].iter().any(Item::holds_barrier)) {
                context.decide(
                    Tally::Memory(1),
                    format!("removed {}: what comes before it writes to the right buffer at once", task.name()),
                );
                items.remove(position);
                items[start..position].iter_mut().for_each(|item| item.rename(&|buffer| exchanged(buffer, [a, b])));
                continue;
            }
        }
        live.step_back(&items[position]);
    }
}

pub fn exchanged(buffer: BufferId, [a, b]: [BufferId; 2]) -> BufferId {
    match buffer {
        _ if buffer == a => b,
        _ if buffer == b => a,
        _ => buffer,
    }
}

/// Says why each copy and swap that is still a launch of its own has stayed.
pub fn explain_copies(flow: &mut Flow, context: &mut Context<'_>) {
    for_each_block(flow, context, |items, around, flow, context| {
        let (mut live, mut found) = (around.live_after.clone(), Vec::new());
        for item in items.iter().rev() {
            if let Some(task) = item.as_task().filter(|task| task.is_only(OriginKind::Transfer)) {
                found.extend(why_it_stays(task, &live, flow, context).map(|reason| (task, reason)));
            }
            live.step_back(item);
        }
        for (task, reason) in found.into_iter().rev() {
            let decision = format!("left {} in the plan: {reason}", task.name());
            context.keep_apart(Tally::None, Boundary { node: task.origins[0].clone(), decision, cure: None });
        }
    });
}

fn why_it_stays(task: &Task, live_after: &Live, flow: &Flow, context: &Context<'_>) -> Option<String> {
    let (Transfer::Copy { from, to } | Transfer::Swap(from, to)) = task.transfer()? else { return None };
    let [source, destination] = [from, to].map(|slice| &flow.buffers[slice.buffer].name);
    let off = [Pass::Copies, Pass::Alternate].into_iter().find(|&pass| !context.runs(pass));
    Some(match (context.memo.not_alternated.get(&task.name()), off) {
        _ if flow.buffers[from.buffer].role == Role::Input => {
            format!("`{source}` is an input, so nothing may store to it")
        }
        _ if whole_buffers(task, flow).is_none() => "it moves only part of a buffer".into(),
        (Some(&reason), _) => reason.into(),
        _ if as_exchange(task, live_after, flow).is_none() => {
            format!("what `{source}` holds may be read afterwards, since nothing is sure to overwrite all of it first")
        }
        (_, Some(pass)) => format!("the pass `{pass}` is off"),
        _ => format!(
            "the launches before it cannot exchange `{source}` and `{destination}`, since one of the two has contents \
             from before those launches, or from before a barrier"
        ),
    })
}
