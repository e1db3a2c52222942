//! Loop-invariant code motion (the pass `invariants`).
//!
//! A launch does the same work in every iteration if it does not use the counter, and nothing else in the loop changes
//! what it reads or writes. It can then run once, before the loop:
//!
//! ```text
//! repeat n                    if n > 0
//!     k = weights(s)    =>        k = weights(s)
//!     u = step(u, k)          repeat n
//!                                 u = step(u, k)
//! ```
//!
//! A loop of one iteration is replaced by its body.

use crate::flow::{Control, Count, Flow, Item, Loop, Users, Uses};
use crate::ir::Binary;
use crate::passes::optimize::blocks::for_each_block;
use crate::passes::{Context, Tally, counters};

pub fn hoist_invariants(flow: &mut Flow, context: &mut Context<'_>) {
    for_each_block(flow, context, |items, _, flow, context| {
        for mut item in std::mem::take(items) {
            match &mut item {
                // One iteration is no loop, whatever its `until` says.
                Item::Loop(repeat @ Loop { count: Count::Fixed(1), .. })
                    if !repeat
                        .body
                        .iter()
                        .any(|inner| matches!(inner, Item::Loop(Loop { count: Count::Stored(_), .. }))) =>
                {
                    items.extend(counters::peel(repeat, Count::Fixed(0), Count::Fixed(1), &flow.params));
                    continue;
                }
                Item::Loop(repeat) if !repeat.count.is_stored() && repeat.repeats() => {
                    let body = take_invariants(repeat, context);
                    match flow.params.combine(Binary::Min, repeat.count, Count::Fixed(1)) {
                        Count::Fixed(_) => items.extend(body),
                        _ if body.is_empty() => {}
                        count => items.push(Item::Loop(Loop {
                            control: Control::Branch,
                            count,
                            until: None,
                            counter: None,
                            ..repeat.with_body(body)
                        })),
                    }
                    if repeat.body.is_empty() {
                        continue;
                    }
                }
                _ => {}
            }
            items.push(item);
        }
    });
}

fn take_invariants(repeat: &mut Loop, context: &mut Context<'_>) -> Vec<Item> {
    let mut users = Users::of(&repeat.body);
    let mut taken = Vec::new();
    for (position, item) in std::mem::take(&mut repeat.body).into_iter().enumerate() {
        let own = &users.uses[position];
        // Nothing in the loop changes what it reads or writes, and nothing looks at its results before it has run.
        let is_steady = |buffer| {
            let mut rivals = users.writing(buffer, 0).filter(|&writer| writer != position || own.reads(buffer));
            rivals.next().is_none() && (!own.writes(buffer) || users.touching(buffer, 0).next() == Some(position))
        };
        let counts = |task| repeat.counter_value().is_some_and(|counter| counters::uses(task, counter));
        match &item {
            Item::Task(task) if own.buffers().all(is_steady) && !counts(task) && !users.has_barrier(0..position) => {
                context.decide(
                    Tally::None,
                    format!("moved {} out of its loop: it does the same on every pass", task.name()),
                );
                users.replace(position, Uses::default());
                taken.push(item);
            }
            _ => repeat.body.push(item),
        }
    }
    taken
}
