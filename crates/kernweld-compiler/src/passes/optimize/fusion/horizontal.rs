//! Horizontal fusion (the pass `side-by-side`).
//!
//! A small launch takes longer to start than to run. Independent ones can share a launch, in which each gets its own
//! range of the threads or workgroups:
//!
//! ```text
//! a[i] += 1       64 threads     =>    if i < 64: a[i] += 1          192 threads
//! b[i] *= 2       128 threads          else:      b[i - 64] *= 2
//! ```

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::demand::{Demand, Excess};
use super::merge::{Part, finish, merge};
use crate::flow::{Body, Coarsening, Count, Extent, Flow, Item, ParamTable, Sketch, Task, Users, Uses};
use crate::ir::{Binary, Builtin, Compare, Cursor, Emit, If, Kernel, StmtKind, Value};
use crate::passes::cost::{self, Rates};
use crate::passes::optimize::blocks::for_each_block;
use crate::passes::simplify::simplify;
use crate::passes::{Context, Pass, Tally};
use crate::target::Machine;

/// Each free kernel's run of threads starts at a multiple of this, so that no warp or vector spans two.
const ALIGNMENT: u32 = 64;
/// How many launches a task is offered to.
const ATTEMPTS: usize = 4;
/// The most threads or workgroups that a launch may have, to be fused.
const MAX_UNITS: u32 = 1 << 20;
const MAX_MEMBERS: usize = 128;
/// The most threads of a free kernel that joins a launch of workgroups.
const FEW_THREADS: u32 = 4;

pub fn fuse_horizontally(flow: &mut Flow, context: &mut Context<'_>) {
    for_each_block(flow, context, |items, around, flow, context| {
        let mut users = Users::with_capacity(items.len());
        let mut placed: Vec<(Item, Vec<Task>, Demand)> = Vec::new();
        // The positions that have room, for each size of workgroup.
        let mut open: FxHashMap<Option<[u32; 3]>, BTreeSet<usize>> = FxHashMap::default();
        for mut item in std::mem::take(items) {
            let (uses, mut demand) = (Uses::of(&item), Demand::default());
            if let Item::Task(task) = &mut item
                && task.body.may_fuse()
                && is_small(&task.body, &mut flow.params, context)
            {
                demand = Demand::of(&task.body);
                let from = users.last_dependency(&uses).map_or(0, |position| position + 1);
                let fits = |position: usize| {
                    placed[position].2.plus(demand).check(users.uses[position].count_with(&uses), &around.limits)
                };
                let has_room = |size: &Option<[u32; 3]>| {
                    open.get(size).is_some_and(|open| open.range(from..).take(ATTEMPTS).any(|&at| fits(at).is_ok()))
                };
                // Bookkeeping, such as resetting a loop's record, is not worth a launch even if only workgroups are near.
                if task.body.kernel.workgroup.is_none()
                    && let [Count::Fixed(threads @ ..=FEW_THREADS), Count::Fixed(1), Count::Fixed(1)] = task.body.grid
                    && !has_room(&None)
                    && let Some(&Some(size)) = open
                        .keys()
                        .filter(|size| matches!(size, Some([x, 1, 1]) if *x >= threads) && has_room(size))
                        .min()
                {
                    task.body = as_one_workgroup(&task.body, threads, size);
                }
                let open = open.entry(task.body.kernel.workgroup).or_default();
                let attempts: Vec<_> =
                    open.range(from..).take(ATTEMPTS).map(|&position| (position, fits(position))).collect();
                attempts.iter().filter(|(_, fits)| fits.is_err()).for_each(|(position, _)| _ = open.remove(position));
                if let Some(&(position, _)) = attempts.iter().find(|(_, fits)| fits.is_ok()) {
                    let (_, others, total) = &mut placed[position];
                    others.push(task.clone());
                    *total = total.plus(demand);
                    if others.len() + 1 == MAX_MEMBERS {
                        open.remove(&position);
                    }
                    users.extend(position, uses);
                    continue;
                }
                if attempts.iter().any(|(_, fits)| *fits == Err(Excess::Bindings)) {
                    context.decide(
                        Tally::Split,
                        format!("started another launch at {}: the device allows no more buffers in one", task.name()),
                    );
                }
                open.insert(placed.len());
            }
            users.push(uses, item.holds_barrier());
            placed.push((item, Vec::new(), demand));
        }
        for (mut item, others, _) in placed {
            if let (Item::Task(first), [_, ..]) = (&mut item, &others[..]) {
                let members: Vec<&Task> = std::iter::once(&*first).chain(&others).collect();
                let fused = merge(Pass::SideBySide, &members, context, |parts, lengths| {
                    Some(partition(parts, lengths, &mut flow.params))
                });
                *first = fused.unwrap_or_else(|| unreachable!("partitioning cannot fail"));
                context
                    .decide(Tally::None, format!("put {} side by side: they are small and independent", first.name()));
            }
            items.push(item);
        }
    });
}

/// The threads or workgroups that a launch needs, if no param can make them so many that all the runs together wrap.
fn run_length(body: &Body, params: &mut ParamTable) -> Option<Extent> {
    let units = body.units(params)?;
    let most = units.fixed().or_else(|| body.storing_units()).filter(|&most| most <= MAX_UNITS)?;
    Some(params.combine(Binary::Min, units, Count::Fixed(most)))
}

/// Whether a launch would gain more by sharing than it loses by giving up a grid of its own shape.
fn is_small(body: &Body, params: &mut ParamTable, context: &Context<'_>) -> bool {
    let is_host = context.target.machine == Machine::Host;
    let units = match run_length(body, params) {
        Some(Count::Fixed(units)) => f64::from(units),
        Some(_) => body.work.threads / f64::from(body.group_threads()),
        None => return false,
    };
    // On the CPU, flattening a large grid costs its vectors their rows. Other launches gain there, since together they
    // are worth waking the cores for.
    let keeps_rows = is_host && body.kernel.workgroup.is_none() && body.grid[1] != Count::Fixed(1) && units > 4096.0;
    let launches = cost::seconds(body, context.target, params) / Rates::of(context.target).launch;
    !context.runs(Pass::CostModel) || !keeps_rows && launches < if is_host { 100.0 } else { 2.5 }
}

/// A free kernel's one row of threads, as the first threads of a workgroup.
fn as_one_workgroup(body: &Body, threads: u32, size: [u32; 3]) -> Arc<Body> {
    let mut sketch = Sketch { grid: [Count::Fixed(1); 3], ..Sketch::clone(body) };
    sketch.kernel.workgroup = Some(size);
    sketch.kernel.rebuild(|cursor, block| {
        let (thread, threads) = (cursor.builtin(Builtin::GlobalId(0)), cursor.u32(threads));
        let inside = cursor.compare(Compare::Lt, thread, threads);
        cursor.when(inside, |cursor| cursor.append(block));
    });
    Arc::new(sketch.analyze().doing_the_work_of(body))
}

fn partition(parts: &[Part], lengths: Vec<u64>, params: &mut ParamTable) -> Arc<Body> {
    let workgroup = parts[0].body.kernel.workgroup;
    let alignment = Count::Fixed(if workgroup.is_some() { 1 } else { ALIGNMENT });
    let (mut runs, mut end) = (Vec::new(), Count::Fixed(0));
    for part in parts {
        let count = run_length(&part.body, params).unwrap_or(Count::Fixed(0));
        runs.push(Run { part, start: end, count });
        let padded = params.div_ceil(count, alignment);
        let padded = params.combine(Binary::Mul, padded, alignment);
        end = params.combine(Binary::Add, end, padded);
    }
    let mut kernel = Kernel::new(workgroup);
    kernel.rebuild(|cursor, _| {
        let unit = cursor.builtin(if workgroup.is_some() { Builtin::GroupId(0) } else { Builtin::GlobalId(0) });
        dispatch(cursor, &runs, unit, params);
    });
    let mut sketch = Sketch { kernel, grid: [end, Count::Fixed(1), Count::Fixed(1)], lengths };
    simplify(&mut sketch, params);
    let mut body = finish(sketch, parts);
    // Each thread takes one branch, which the analysis does not know.
    if let Some(body) = Arc::get_mut(&mut body) {
        body.work.threads = parts.iter().map(|part| part.body.work.threads).sum();
        body.work.operations = parts.iter().map(|part| part.body.work.operations * part.body.work.threads).sum::<f64>()
            / body.work.threads;
        _ = body.coarsening.set(Coarsening { block: [1, 1], interior: None, operations: body.work.operations });
    }
    body
}

/// The threads or workgroups of one part.
struct Run<'a> {
    part: &'a Part,
    start: Extent,
    count: Extent,
}

/// Emits a binary search for the run that holds `unit`, a thread or a workgroup, and then that run's part.
fn dispatch(cursor: &mut Cursor<'_>, runs: &[Run<'_>], unit: Value, params: &ParamTable) {
    let [Run { part, start, count }] = runs else {
        let (low, high) = runs.split_at(runs.len() / 2);
        let boundary = params.emit_extent(high[0].start, cursor);
        let condition = cursor.compare(Compare::Lt, unit, boundary);
        let [then, otherwise] = [low, high].map(|half| cursor.nested(|cursor| dispatch(cursor, half, unit, params)).0);
        return cursor.push(StmtKind::If(If { condition, then, otherwise, merges: Vec::new() }));
    };
    let [start, count] = [start, count].map(|&extent| params.emit_extent(extent, cursor));
    let number = cursor.binary(Binary::Sub, unit, start);
    let inside = cursor.compare(Compare::Lt, number, count);
    cursor.when(inside, |cursor| {
        let (ids, body) = (params.emit_coordinates(number, &part.body.grid, cursor), part.import(cursor));
        match part.body.kernel.workgroup {
            None => cursor.with_global_id(body, ids),
            Some(size) => {
                let counts = part.body.grid.map(|extent| params.emit_extent(extent, cursor));
                cursor.with_group_id(body, ids, counts, size);
            }
        }
    });
}
