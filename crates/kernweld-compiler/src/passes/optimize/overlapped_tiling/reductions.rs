//! Brings the first levels of a loop's reductions next to the stencils whose results they read, so that one tile can take
//! them all.
//!
//! A first level moves up past the later levels of the reductions before it. Those that open an iteration read what the
//! iteration before left, so the loop is rotated:
//!
//! ```text
//! repeat n                           p = chunks(u)
//!     p = chunks(u)                  repeat n
//!     mean = sum(p)          =>          mean = sum(p)
//!     u = step(u, mean)                  u = step(u, mean)
//!                                        p = chunks(u)
//! ```
//!
//! The last iteration's `p` is wasted, which is right only if nothing after the loop reads it.

use crate::flow::{Flow, Item, Live, Loop, Origin, Task, Uses, origins_of};
use crate::passes::optimize::blocks::replace_loops;
use crate::passes::optimize::stencils::{may_be_stencil, may_read_chunks};
use crate::passes::{Context, Tally, counters};

/// Whether a loop has both a chunk reader and another stencil.
pub fn has_reductions_in_loops(items: &[Item]) -> bool {
    let has_both = |body: &[Item]| body.iter().filter(|it| is_stencil(it)).count() > 1 && body.iter().any(is_reader);
    items.iter().any(|item| matches!(item, Item::Loop(it) if has_both(&it.body) || has_reductions_in_loops(&it.body)))
}

pub fn bring_reductions_to_stencils(flow: &mut Flow, context: &mut Context<'_>) {
    replace_loops(flow, context, |repeat, (live, _), _, _, context| {
        let mut body = repeat.body.clone();
        (0..body.len()).for_each(|position| join_earlier_reader(&mut body[..=position]));
        let mut before = Vec::new();
        if let Some(count) = opening_to_rotate(&repeat.with_body(body.clone()), live) {
            before = body.drain(..count).collect();
            let name = Origin::join(&origins_of(before.iter().filter_map(Item::as_task)));
            context.decide(Tally::None, format!("moved {name} to the end of the pass before, where its input is made"));
            let uses: Vec<Uses> = before.iter().map(Uses::of).collect();
            let place = body.iter().rposition(|item| stops(item, &uses)).map_or(0, |last| last + 1);
            body.splice(place..place, before.iter().cloned());
        }
        before.push(Item::Loop(repeat.with_body(body)));
        Some(before)
    });
}

/// A launch of one thread is none, since it would only cut a chain in two.
fn is_stencil(item: &Item) -> bool {
    item.as_task().is_some_and(|task| may_be_stencil(task) && task.body.work.threads > 1.0)
}

fn is_reader(item: &Item) -> bool {
    is_stencil(item) && item.as_task().is_some_and(|task| may_read_chunks(&task.body))
}

/// Whether later items with these uses cannot move ahead of one.
fn stops(item: &Item, later: &[Uses]) -> bool {
    let own = Uses::of(item);
    item.holds_barrier() || later.iter().any(|later| own.conflicts(later).next().is_some())
}

/// If the last item is a chunk reader, moves it up to the one before it, with the stencils in between that it depends on.
fn join_earlier_reader(items: &mut [Item]) {
    let Some((last, earlier)) = items.split_last().filter(|(last, _)| is_reader(last)) else { return };
    let (mut moved, mut uses) = (vec![earlier.len()], vec![Uses::of(last)]);
    for (position, item) in earlier.iter().enumerate().rev() {
        if is_reader(item) {
            for (place, from) in (position + 1..).zip(moved.into_iter().rev()) {
                items[place..=from].rotate_right(1);
            }
            return;
        }
        if stops(item, &uses) {
            if !is_stencil(item) {
                return;
            }
            moved.push(position);
            uses.push(Uses::of(item));
        }
    }
}

/// How many of a loop's first items are to end the iteration before. `live` holds after the loop.
fn opening_to_rotate(repeat: &Loop, live: &Live) -> Option<usize> {
    let is_seen = |buffer| live.contains(buffer) || repeat.control_reads().any(|(read, _)| read == buffer);
    let counts = |task: &Task| repeat.counter_value().is_some_and(|counter| counters::uses(task, counter));
    let may_repeat = |item: &&Item| {
        is_stencil(item) && item.as_task().is_some_and(|task| !counts(task) && !task.written().any(is_seen))
    };
    let count = Vec::from_iter(repeat.body.iter().take_while(may_repeat)).into_iter().rposition(is_reader)? + 1;
    let (opening, rest) = repeat.body.split_at(count);
    let reads = |buffer| opening.iter().any(|item| Uses::of(item).reads(buffer));
    let feeds = |item: &Item| item.as_task().is_some_and(|task| task.written().any(reads));
    let is_fed = rest.iter().any(|item| is_stencil(item) && feeds(item));
    (is_fed && repeat.repeats() && repeat.counter_cell().is_none()).then_some(count)
}
