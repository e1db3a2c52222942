//! Replication of a small producer (the pass `replicate`).
//!
//! A launch of one workgroup between two large ones leaves the device idle, and takes as long to start as they do. Each
//! workgroup of its reader can run it instead, and keep the results in its own memory:
//!
//! ```text
//! s = sum of partials      one workgroup           own = sum of partials      in each workgroup
//! y[i] = x[i] / s          many              =>    if g == 0: s = own
//!                                                  barrier
//!                                                  y[i] = x[i] / own
//! ```
//!
//! Dead-store elimination then removes the store to `s`, unless a later launch reads it.
//!
//! All replicas have to see the same inputs. So where the fused launch changes one, as `total += s` would, they read a
//! *snapshot* of it, which the launch before takes.

use std::ops::Range;

use super::demand::Demand;
use super::group::Group;
use super::merge::{Part, merge, pays};
use super::replicated_kernel::{MAX_BYTES, Needs, join};
use super::same_thread;
use crate::analysis::{Footprint, overlap};
use crate::flow::{Body, Flow, Item, ONE, Origin, OriginKind, ParamTable, Task, Transfer, Uses, origins_of};
use crate::graph::{Buffer, BufferId, Role, Slice};
use crate::ir::{StmtKind, any_stmt};
use crate::passes::optimize::blocks::for_each_block;
use crate::passes::transfers::Transfers;
use crate::passes::{Context, Pass, Tally};
use crate::target::Limits;

/// How many items a reader may move up past, to get to its producer.
const WINDOW: usize = 8;
/// The workgroups of two free kernels, and the most threads of a free producer for each thread in a workgroup.
const GROUP_THREADS: u32 = 128;
const MAX_ROUNDS: u32 = 4;
/// A free reader with more threads than so many times those that a device holds would miss its coarsening.
const MAX_WAVES: f64 = 2.0;

pub fn replicate_producers(flow: &mut Flow, context: &mut Context<'_>) {
    let mut transfers = Transfers::new(context.target.limits);
    for_each_block(flow, context, |items, around, flow, context| {
        let mut position = 0;
        while position < items.len() {
            if let Some(reader) = reader_of(items, position)
                && replicate(items, [position, reader], &mut transfers, &around.limits, flow, context).is_some()
            {
                items.remove(reader);
            }
            position += 1;
        }
    });
}

/// The first task that depends on the small one at a position, if it depends on nothing in between.
fn reader_of(items: &[Item], position: usize) -> Option<usize> {
    let Body { sketch, work, .. } = &*items[position].as_task()?.body;
    let is_small = match sketch.kernel.workgroup {
        Some(_) => sketch.grid == [ONE; 3],
        None => sketch.fixed_grid().is_some() && work.threads <= f64::from(MAX_ROUNDS * GROUP_THREADS),
    };
    (is_small && !any_stmt(&sketch.kernel.body, &StmtKind::is_atomic)).then_some(())?;
    let window = items[position..].iter().take(WINDOW).take_while(|item| item.as_task().is_some());
    let uses: Vec<Uses> = window.map(Uses::of).collect();
    let reader = (1..uses.len()).find(|&later| uses[0].conflicts(&uses[later]).next().is_some())?;
    uses[1..reader].iter().all(|between| between.conflicts(&uses[reader]).next().is_none()).then_some(position + reader)
}

/// Puts the fused task in the producer's place, and has the task before it take the snapshots.
fn replicate(
    items: &mut [Item],
    [position, reader]: [usize; 2],
    transfers: &mut Transfers,
    limits: &Limits,
    flow: &mut Flow,
    context: &mut Context<'_>,
) -> Option<()> {
    let (producer, reader) = (items[position].as_task()?, items[reader].as_task()?);
    let is_large = reader.body.work.threads > MAX_WAVES * f64::from(context.target.resident_threads);
    let suits = !(reader.body.is_tiled || producer.body.is_tiled || is_large && context.runs(Pass::CostModel));
    let size = workgroup_size(&producer.body, &reader.body, limits).filter(|_| suits)?;
    let changed = changed_inputs(producer, reader)?;
    let before = position.checked_sub(1).and_then(|before| items[before].as_task());
    // A task that could run beside the producer should not have to run before it.
    let feeds = |task: &Task| task.written().any(|written| producer.buffers.contains(&written));
    let before = before.filter(|task| task.body.may_fuse() && !task.body.is_tiled && feeds(task));
    let can_snapshot = |(buffer, _): &(BufferId, _)| before.is_some() && flow.buffers[*buffer].bytes() <= MAX_BYTES;
    changed.iter().all(can_snapshot).then_some(())?;

    let (mut replica, mut copies) = (producer.clone(), Vec::new());
    for (buffer, Range { start, end }) in changed {
        let original = flow.buffers[buffer].clone();
        let name = format!("a snapshot of {}", original.name);
        let origin = Origin { name: format!("take {name}"), span: producer.span(), kind: OriginKind::Transfer };
        let snapshot = flow.buffers.push(Buffer { name, role: Role::Temp, ..original });
        replica.buffers.iter_mut().filter(|bound| **bound == buffer).for_each(|bound| *bound = snapshot);
        let [from, to] = [buffer, snapshot].map(|buffer| Slice { buffer, start, len: end - start });
        copies.push(transfers.task(Transfer::Copy { from, to }, origin, flow)?);
    }
    let build = |parts: &[Part], lengths| join(parts, size, lengths, &flow.params);
    let fused = merge(Pass::Replicate, &[&replica, producer, reader], context, build)?;
    let fused = Task { origins: origins_of([producer, reader].into_iter()), ..fused };
    Demand::of(&fused.body).check(fused.buffers.len(), limits).ok()?;
    let names = format!("{} in each workgroup of {}", producer.name(), reader.name());
    pays(&[producer, reader], &[&fused], &flow.params, context, || format!("run {names}")).then_some(())?;
    if let Some(before) = before.filter(|_| !copies.is_empty()) {
        items[position - 1] = Item::Task(with_copies(before, copies, limits, &mut flow.params, context)?);
    }
    items[position] = Item::Task(fused);
    context.decide(Tally::None, format!("ran {names}: that is quicker than a launch of its own"));
    Some(())
}

/// The workgroups that both kernels can run in.
fn workgroup_size(producer: &Body, reader: &Body, limits: &Limits) -> Option<[u32; 3]> {
    reader.fixed_grid().filter(|grid| grid.iter().all(|&count| count > 0))?;
    let usual = [GROUP_THREADS.min(limits.max_workgroup_threads).min(limits.max_workgroup_size[0]), 1, 1];
    let size = producer.kernel.workgroup.or(reader.kernel.workgroup).unwrap_or(usual);
    let threads: u32 = size.iter().product();
    let fits_reader = reader.kernel.workgroup.map_or(size[0] == threads && threads >= 32, |own| own == size);
    (fits_reader && producer.work.threads <= f64::from(MAX_ROUNDS * threads)).then_some(size)
}

/// The bytes that replicas read and the fused launch may write. `None` if the two tasks cannot be fused.
fn changed_inputs(producer: &Task, reader: &Task) -> Option<Vec<(BufferId, Range<u64>)>> {
    let mut changed = Vec::new();
    for (buffer, own) in producer.footprints() {
        let other = reader.footprints().find(|(known, _)| *known == buffer).map(|(_, footprint)| footprint);
        // Nothing would order the reader's stores after those of the first workgroup.
        (!own.writes() || !other.is_some_and(Footprint::writes)).then_some(())?;
        let Needs { old, .. } = Needs::of(own, other)?;
        let mut uses = own.uses.iter().chain(other.into_iter().flat_map(|footprint| &footprint.uses));
        if uses.any(|found| found.writes && overlap(&found.bytes, &old)) {
            changed.push((buffer, old));
        }
    }
    Some(changed)
}

/// The task that also makes these copies, if each thread can make its part of them afterwards.
fn with_copies(
    task: &Task,
    copies: Vec<Task>,
    limits: &Limits,
    params: &mut ParamTable,
    context: &mut Context<'_>,
) -> Option<Task> {
    let (mut group, mut uses) = (Group::new(task.clone(), params), Uses::of(&Item::Task(task.clone())));
    for copy in copies {
        let (joiner, own) = (Group::new(copy.clone(), params), Uses::of(&Item::Task(copy.clone())));
        group.admits(&joiner, [&uses, &own], limits, params).ok()?;
        group.absorb(joiner, false);
        copy.uses().for_each(|(buffer, found)| uses.add(buffer, found));
    }
    Some(same_thread::finish(group, params, context))
}
