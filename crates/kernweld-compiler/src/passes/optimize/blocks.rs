//! Runs a pass over each straight run of items: the top level, and each loop's body.

use crate::compile::Context;
use crate::flow::{Flow, Item, Live};
use crate::target::{Limits, Machine};

/// What is around a block.
pub(super) struct Around {
    /// Of the buffers that the block touches.
    pub live_after: Live,
    /// What is left of the device's for its launches.
    pub limits: Limits,
}

/// Inner blocks come first. The pass must not make a block read anything that was dead before it.
pub(super) fn for_each_block(
    flow: &mut Flow,
    context: &mut Context<'_>,
    mut pass: impl FnMut(&mut Vec<Item>, &Around, &mut Flow, &mut Context<'_>),
) {
    let (mut items, mut live) = (std::mem::take(&mut flow.items), Live::at_end(flow));
    visit(&mut items, &mut live, context.target.limits, flow, context, &mut pass);
    flow.items = items;
}

fn visit(
    items: &mut Vec<Item>,
    live: &mut Live,
    limits: Limits,
    flow: &mut Flow,
    context: &mut Context<'_>,
    pass: &mut impl FnMut(&mut Vec<Item>, &Around, &mut Flow, &mut Context<'_>),
) {
    let around = Around { live_after: live.restricted_to(items), limits };
    for item in items.iter_mut().rev() {
        let Item::Loop(repeat) = item else {
            live.step_back(item);
            continue;
        };
        // The loop's flag takes a binding of every launch in it.
        let gated = repeat.until.is_some() && context.target.machine == Machine::Wgpu;
        let limits =
            if gated { Limits { max_bindings: context.target.limits.max_bindings - 1, ..limits } } else { limits };
        live.step_through(repeat, |body, live| visit(body, live, limits, flow, context, pass));
    }
    pass(items, &around, flow, context);
}
