//! Gives buffers their allocations.

use crate::Arena;
use crate::compile::{Context, Pass, Tally};
use crate::diagnostic::{Diagnostic, Result};
use crate::flow::Flow;
use crate::graph::{BufferId, Role};
use crate::plan::{Allocation, AllocationId};

type Homes = Arena<BufferId, Option<AllocationId>>;

pub(super) fn assign(flow: &Flow, context: &mut Context<'_>) -> Result<(Arena<AllocationId, Allocation>, Homes)> {
    let mut used = flow.buffers.table(false);
    flow.items.iter().for_each(|item| item.for_each_use(&mut |buffer, _| used[buffer] = true));
    let (mut allocations, mut homes) = (Arena::default(), flow.buffers.table(None));
    let mut removed = Vec::new();
    for (id, buffer) in flow.buffers.iter() {
        if buffer.role == Role::Temp && !used[id] && context.runs(Pass::DeadStores) {
            removed.extend(context.is_declared(id).then_some(buffer.name.as_str()));
            continue;
        }
        let (bytes, limit) = (buffer.bytes(), context.target.limits.max_buffer_bytes);
        if bytes > limit {
            let message = format!(
                "`{}` takes {bytes} bytes, and the limit of {} is {limit} in one buffer",
                buffer.name, context.target.name
            );
            return Err(Diagnostic::unsupported(buffer.span, message));
        }
        homes[id] = Some(allocations.push(Allocation { name: buffer.name.clone(), bytes }));
    }
    if !removed.is_empty() {
        context.decide(
            Tally::Memory(removed.len()),
            format!("allocated nothing for {}: no launch touches them any more", removed.join(", ")),
        );
    }
    Ok((allocations, homes))
}
