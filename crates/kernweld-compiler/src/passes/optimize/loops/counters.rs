//! Double buffering of a loop's counter (part of the pass `alternate`).
//!
//! Once a [counter is in memory](crate::passes::counters), advancing it takes a launch of its own: all threads of the
//! other launches read it, so none of them may change it. With two cells, one thread of a launch that runs anyway can
//! set the cell that the next iteration reads:
//!
//! ```text
//! repeat 10              repeat 5
//!     y[i] += c    =>        y[i] += c; if i == 0: d = c + 1
//!     c += 1                 y[i] += d; if i == 0: c = d + 1
//! ```

use std::sync::Arc;

use crate::flow::{Body, Control, Count, Flow, Item, Loop, Sketch, Task, Transfer, Uses};
use crate::graph::{BufferId, Element, Slice};
use crate::passes::optimize::blocks::{Around, for_each_block};
use crate::passes::optimize::fusion::group::Group;
use crate::passes::optimize::fusion::merge::{merge, pays};
use crate::passes::optimize::fusion::weld::weld;
use crate::passes::optimize::memory::copies::exchanged;
use crate::passes::transfers::Transfers;
use crate::passes::{Context, Pass, Tally};

/// The most launches that a body may have and still be unrolled. Among more launches, saving one gains little.
const MAX_DOUBLED: usize = 16;

pub fn double_buffer_counters(flow: &mut Flow, context: &mut Context<'_>) {
    for_each_block(flow, context, |items, around, flow, context| {
        for item in std::mem::take(items) {
            let new = match &item {
                Item::Loop(repeat) if repeat.control == Control::Repeat => alternate(repeat, around, flow, context),
                _ => None,
            };
            items.extend(new.unwrap_or_else(|| vec![item]));
        }
    });
}

fn advanced(task: &Task) -> Option<BufferId> {
    if let Transfer::Increment { to, .. } = task.transfer()? { Some(to.buffer) } else { None }
}

fn alternate(repeat: &Loop, around: &Around, flow: &mut Flow, context: &mut Context<'_>) -> Option<Vec<Item>> {
    let tasks: Vec<&Task> = repeat.body.iter().map(Item::as_task).collect::<Option<_>>()?;
    let (advance, counter) = tasks.iter().find_map(|&task| Some((task, advanced(task)?)))?;
    let is_advance = |task: &&Task| advanced(task) == Some(counter);
    let advances = tasks.iter().copied().filter(is_advance).count();
    let writers = tasks.iter().filter(|task| task.written().any(|buffer| buffer == counter)).count();
    let has_stored_grid = tasks.iter().any(|task| task.body.has_stored_grid());
    (advances == writers && !has_stored_grid && repeat.until.is_none()).then_some(())?;

    // The counter has to be back in its own buffer at the end of the body.
    let copies = 1 + advances % 2;
    let can_double = tasks.len() <= MAX_DOUBLED && !matches!(repeat.count, Count::Stored(_) | Count::Fixed(..4));
    (copies == 1 || can_double).then_some(())?;
    let pair = [counter, flow.add_buffer(format!("the next {}", flow.buffers[counter].name), Element::U32, 1)];
    let (mut body, mut transfers) = (Vec::new(), Transfers::new(around.limits));
    for (number, iteration) in tasks.repeat(copies).split_inclusive(is_advance).enumerate() {
        let (start, is_swapped) = (body.len(), number % 2 == 1);
        for &task in iteration.iter().filter(|task| !is_advance(task)) {
            let mut task = task.clone();
            task.buffers.iter_mut().filter(|_| is_swapped).for_each(|buffer| *buffer = exchanged(*buffer, pair));
            body.push(task);
        }
        if iteration.last().is_some_and(is_advance) {
            let [from, to] = [number, number + 1].map(|number| Slice { buffer: pair[number % 2], start: 0, len: 4 });
            let advance = transfers.task(Transfer::Increment { from, to }, advance.origins[0].clone(), flow)?;
            body[start..].iter_mut().rev().find_map(|host| {
                *host = join(host, &advance, around, flow, context)?;
                Some(())
            })?;
        }
    }
    context.decide(Tally::None, format!("fused {} with its pass: two counters take turns", advance.name()));
    let body = body.into_iter().map(Item::Task).collect();
    if copies == 1 {
        return Some(vec![Item::Loop(repeat.with_body(body))]);
    }
    let [count, left_over] = flow.params.div_rem(repeat.count, 2);
    let doubled = repeat.unrolled(body, 2, count);
    Some([repeat.remainder(left_over), vec![Item::Loop(doubled)]].concat())
}

/// Gives the task `host`, with its first thread also advancing the counter.
fn join(host: &Task, advance: &Task, around: &Around, flow: &mut Flow, context: &mut Context<'_>) -> Option<Task> {
    // Rows that follow a param would be flattened, and each thread would pay for a division.
    (host.body.grid[1] == Count::Fixed(1) || host.body.fixed_grid().is_some()).then_some(())?;
    let [first, second] = [host, advance].map(|task| Group::new(task.clone(), &mut flow.params));
    let uses = [host, advance].map(|task| Uses::of(&Item::Task(task.clone())));
    first.admits(&second, [&uses[0], &uses[1]], &around.limits, &mut flow.params).ok()?;
    let mut fused = merge(Pass::SameThread, &[host, advance], context, |parts, lengths| {
        Some(weld(parts, lengths, &mut flow.params))
    })?;
    let action = || format!("fuse {} with {}", host.name(), advance.name());
    pays(&[host, advance], &[&fused], &flow.params, context, action).then_some(())?;
    // A tile is still one, with the same price and the same need of registers.
    if let Body { is_tiled: true, wanted_resident, work, .. } = *host.body {
        let body = Body::new(Sketch::clone(&fused.body), fused.body.footprints.clone(), work);
        fused.body = Arc::new(Body { is_tiled: true, wanted_resident, ..body });
    }
    Some(fused)
}
