//! Runs a pass over each *block* of a flow: the top level, and each loop's body.

use crate::flow::{Control, Flow, Item, Live, Loop};
use crate::passes::Context;
use crate::target::{Limits, Machine};

/// What a pass knows of a block's surroundings.
pub struct Around {
    /// What is live after the block. It may leave out the buffers that the block does not touch.
    pub live_after: Live,
    /// The device's limits, less the bindings that the enclosing loops will add to each launch.
    pub limits: Limits,
    pub is_loop: bool,
    /// How often it runs each time that the block around it does, if that is known.
    pub iterations: Option<u32>,
}

/// Inner blocks come first. The pass must not make a block read anything that was dead before it.
pub fn for_each_block(
    flow: &mut Flow,
    context: &mut Context<'_>,
    mut pass: impl FnMut(&mut Vec<Item>, &Around, &mut Flow, &mut Context<'_>),
) {
    let (mut items, limits) = (std::mem::take(&mut flow.items), context.target.limits);
    let around = Around { live_after: Live::at_end(flow), limits, is_loop: false, iterations: Some(1) };
    if let Some(first) = first_loop(&items) {
        visit_loops(&mut items[first..], &mut around.live_after.clone(), limits, flow, context, &mut pass);
    }
    pass(&mut items, &around, flow, context);
    flow.items = items;
}

/// Replaces each loop for which `replace` has other items. It gets what is live after the loop, and the items
/// that follow it in its block.
pub fn replace_loops(
    flow: &mut Flow,
    context: &mut Context<'_>,
    replace: impl Fn(&Loop, (&Live, &[Item]), &Limits, &mut Flow, &mut Context<'_>) -> Option<Vec<Item>>,
) {
    for_each_block(flow, context, |items, around, flow, context| {
        let Some(first) = first_loop(items) else { return };
        let (mut live, mut replaced) = (around.live_after.clone(), Vec::new());
        for (position, item) in items.iter().enumerate().skip(first).rev() {
            let Item::Loop(repeat) = item else {
                live.step_back(item);
                continue;
            };
            replaced.extend(
                replace(repeat, (&live, &items[position + 1..]), &around.limits, flow, context)
                    .map(|new| (position, new)),
            );
            live.step_back(item);
        }
        for (position, item) in std::mem::take(items).into_iter().enumerate() {
            match replaced.pop_if(|(at, _)| *at == position) {
                Some((_, new)) => items.extend(new),
                None => items.push(item),
            }
        }
    });
}

/// The bindings that a loop may add to each launch in it: one for its flag, and one for its counter.
pub fn added_bindings(repeat: &Loop, machine: Machine) -> u32 {
    let is_gated = repeat.until.is_some() && machine == Machine::Wgpu
        || repeat.control == Control::Branch && repeat.count.is_stored() && machine != Machine::Host;
    u32::from(is_gated) + u32::from(repeat.counter_value().is_some())
}

fn first_loop(items: &[Item]) -> Option<usize> {
    items.iter().position(|item| matches!(item, Item::Loop(_)))
}

/// `live` holds after the items on entry, and before them on return.
fn visit_loops(
    items: &mut [Item],
    live: &mut Live,
    limits: Limits,
    flow: &mut Flow,
    context: &mut Context<'_>,
    pass: &mut impl FnMut(&mut Vec<Item>, &Around, &mut Flow, &mut Context<'_>),
) {
    for item in items.iter_mut().rev() {
        let Item::Loop(repeat) = item else {
            live.step_back(item);
            continue;
        };
        let reserved = added_bindings(repeat, context.target.machine);
        let limits = Limits { max_bindings: limits.max_bindings.saturating_sub(reserved), ..limits };
        let iterations = if repeat.repeats() { repeat.count.fixed() } else { Some(1) };
        live.step_through(repeat, |body, live| {
            let around = Around { live_after: live.restricted_to(body), limits, is_loop: true, iterations };
            visit_loops(body, live, limits, flow, context, pass);
            pass(body, &around, flow, context);
        });
    }
}
