//! Memory planning (the pass `share-storage`), by linear scan over the lifetimes of buffers, as in register allocation.
//! Temporaries that are never live together share an allocation:
//!
//! ```text
//! a = f(x)          a, c: allocation 1
//! b = g(a)    =>    b:    allocation 2
//! c = h(b)
//! ```
//!
//! A back end that runs independent launches at once takes its dependencies from allocations, so sharing is safe there
//! too.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::diagnostic::{Diagnostic, Result};
use crate::flow::{Flow, Item, Live};
use crate::graph::{BufferId, Role};
use crate::passes::{Context, Pass, Tally};
use crate::plan::{Allocation, AllocationId};
use crate::{Arena, Id};

type Homes = Arena<BufferId, Option<AllocationId>>;

pub(super) fn assign(flow: &Flow, context: &mut Context<'_>) -> Result<(Arena<AllocationId, Allocation>, Homes)> {
    let mut lifetimes = FxHashMap::default();
    measure(&flow.items, &mut 0, &mut lifetimes);
    let (mut allocations, mut homes) = (Arena::default(), flow.buffers.table(None));
    let mut sharers: Vec<(Range<usize>, BufferId)> = Vec::new();
    for (id, buffer) in flow.buffers.iter() {
        let is_visible = buffer.role != Role::Temp && context.is_declared(id);
        let bytes = if is_visible { context.graph.buffers[id].bytes() } else { buffer.bytes() };
        let limit = context.target.limits.max_buffer_bytes;
        match lifetimes.get(&id) {
            None if buffer.role == Role::Temp && (context.runs(Pass::DeadStores) || !context.is_declared(id)) => {}
            _ if bytes > limit => {
                let message = format!(
                    "`{}` takes {bytes} bytes, and the limit of {} is {limit} in one buffer",
                    buffer.name, context.target.name
                );
                return Err(Diagnostic::unsupported(buffer.span, message));
            }
            Some(lifetime) if buffer.role == Role::Temp && context.runs(Pass::ShareStorage) => {
                sharers.push((lifetime.clone(), id))
            }
            _ => homes[id] = Some(allocations.push(Allocation { name: buffer.name.clone(), bytes })),
        }
    }

    sharers.sort_by_key(|(lifetime, id)| (lifetime.start, std::cmp::Reverse(flow.buffers[*id].bytes())));
    let (mut busy, mut idle) = (BTreeSet::<(usize, AllocationId)>::new(), BTreeSet::<(u64, AllocationId)>::new());
    let mut tenants: BTreeMap<AllocationId, Vec<&str>> = BTreeMap::new();
    for (lifetime, id) in sharers {
        while let Some(&(_, allocation)) = busy.first().filter(|(end, _)| *end <= lifetime.start) {
            busy.pop_first();
            idle.insert((allocations[allocation].bytes, allocation));
        }
        // The buffer takes the smallest idle allocation that holds it, or else the largest, which then grows. An
        // allocation that is far too large is saved for a larger buffer.
        let (name, bytes) = (&flow.buffers[id].name, flow.buffers[id].bytes());
        let holding = idle.iter().next().and_then(|&(_, any)| {
            idle.range((bytes, Id::new(0))..).next().or(idle.range(..(bytes, any)).next_back()).copied()
        });
        let chosen = holding.filter(|&(size, _)| size / 64 <= bytes.max(64)).and_then(|entry| idle.take(&entry));
        let allocation = chosen
            .map_or_else(|| allocations.push(Allocation { name: name.clone(), bytes }), |(_, allocation)| allocation);
        allocations[allocation].bytes = allocations[allocation].bytes.max(bytes);
        busy.insert((lifetime.end, allocation));
        tenants.entry(allocation).or_default().push(name);
        homes[id] = Some(allocation);
    }
    report(flow, &homes, tenants, context);
    Ok((allocations, homes))
}

/// What reports call each buffer. The later versions of a temporary `t` are `t#2`, `t#3` and so on.
pub(super) fn names(flow: &Flow) -> Arena<BufferId, String> {
    let mut names: Arena<BufferId, String> = flow.buffers.items().iter().map(|buffer| buffer.name.clone()).collect();
    let (mut seen, mut counts) = (FxHashSet::default(), FxHashMap::<&str, usize>::default());
    for item in &flow.items {
        item.for_each_use(&mut |id, _| {
            if seen.insert(id) {
                let count = counts.entry(&flow.buffers[id].name).and_modify(|count| *count += 1).or_insert(1);
                names[id].extend((*count > 1).then(|| format!("#{count}")));
            }
        });
    }
    names
}

/// Finds the tasks, by number, from each buffer's first use to its last.
fn measure(items: &[Item], now: &mut usize, lifetimes: &mut FxHashMap<BufferId, Range<usize>>) {
    let extend = |lifetimes: &mut FxHashMap<BufferId, Range<usize>>, buffer, span: Range<usize>| {
        let lifetime = lifetimes.entry(buffer).or_insert(span.clone());
        *lifetime = lifetime.start.min(span.start)..lifetime.end.max(span.end);
    };
    for item in items {
        let start = *now;
        *now += 1;
        match item {
            Item::Loop(repeat) => {
                let mut inside = FxHashMap::default();
                measure(&repeat.body, now, &mut inside);
                // A buffer that one iteration leaves for the next is live for the whole loop. So is one that was used
                // before the loop. A use after the loop extends the lifetime when it is met.
                let mut carried = Live::default();
                carried.enter(repeat);
                for (buffer, span) in inside {
                    let lasts = carried.contains(buffer) || lifetimes.contains_key(&buffer);
                    extend(lifetimes, buffer, if lasts { start..*now } else { span });
                }
                repeat.control_reads().for_each(|(buffer, _)| extend(lifetimes, buffer, start..*now));
            }
            _ => item.for_each_use(&mut |buffer, _| extend(lifetimes, buffer, start..start + 1)),
        }
    }
}

fn report(flow: &Flow, homes: &Homes, tenants: BTreeMap<AllocationId, Vec<&str>>, context: &mut Context<'_>) {
    // Each version of a temporary has its name.
    let housed: FxHashSet<&str> =
        flow.buffers.iter().filter(|(id, _)| homes[*id].is_some()).map(|(_, buffer)| buffer.name.as_str()).collect();
    let declared = flow
        .buffers
        .iter()
        .filter(|(id, buffer)| context.is_declared(*id) && buffer.bytes() > 0)
        .map(|(_, buffer)| buffer.name.as_str());
    let removed: Vec<&str> = declared.filter(|name| !housed.contains(name)).collect();
    if !removed.is_empty() {
        context.decide(
            Tally::Memory(removed.len()),
            format!("allocated nothing for {}: no launch touches them any more", removed.join(", ")),
        );
    }
    for mut names in tenants.into_values() {
        let mut seen = FxHashSet::default();
        names.retain(|name| seen.insert(*name));
        if names.len() > 1 {
            context.decide(
                Tally::Memory(names.len() - 1),
                format!("gave {} one allocation: they are never live together", names.join(", ")),
            );
        }
    }
}
