//! Fusion into the reader: where a launch is a pure function of the element's index, each load of its result becomes
//! that function, and the launch goes.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::bands::is_faster_in_bands;
use super::blocks::{Around, for_each_block};
use super::merge::{Demand, Excess, MAX_FUSED_SIZE, Merged, Part, finish, pays, try_merge};
use crate::analysis::{RangeSet, overlap};
use crate::compile::{Context, Pass, Tally};
use crate::flow::{Body, Flow, Item, Sketch, Task, Users, Uses};
use crate::ir::{Access, Binary, Builtin, Compare, Cursor, Emit, Kernel, Memory, Op, StmtKind, Type, Value, walk};
use crate::passes::lower::regrid::coordinates;
use crate::passes::simplify::simplify;
use crate::plan::{Origin, ParamTable};
use crate::target::Machine;

/// The most statements that one reader may grow by, before they are shared. It stops a chain of stencils in time.
const MAX_GROWTH: usize = 12_000;
/// The most statements that it may have then on the CPU. The cost model does not count the C compiler's time.
const MAX_GROWN_ON_HOST: usize = 1500;
const MAX_READERS: usize = 8;

/// Which launches are offered to their readers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Producers {
    /// Those with several readers that all have workgroups, such as both passes of a scan. Moving into the first of
    /// them as its visitor would keep the stores for the others.
    OfSeveralPasses,
    /// Those that are read both before and after a launch with workgroups. Merging with the first reader would keep the
    /// stores for the others.
    AcrossReductions,
    All,
}

pub fn fuse_into_readers(flow: &mut Flow, producers: Producers, context: &mut Context<'_>) {
    let max_size = if context.target.machine == Machine::Host { MAX_GROWN_ON_HOST } else { MAX_FUSED_SIZE };
    context.memo.not_recomputed.clear();
    for_each_block(flow, context, |items, around, flow, context| {
        let with_workgroups =
            items.iter().filter_map(Item::as_task).filter(|task| task.body.kernel.workgroup.is_some());
        if producers == Producers::OfSeveralPasses && with_workgroups.count() < 2 {
            return;
        }
        let mut users = Users::of(items);
        let mut gone = vec![false; items.len()];
        for position in (0..items.len()).rev() {
            let Item::Task(producer) = &items[position] else { continue };
            let Some(positions) = readers(producer, position, &users, around) else { continue };

            let Some(old) = positions.iter().map(|&position| items[position].as_task()).collect::<Option<Vec<&Task>>>()
            else {
                continue;
            };
            let are_passes = old.len() > 1 && old.iter().all(|reader| reader.body.kernel.workgroup.is_some());
            let spans_reduction = || {
                let between =
                    positions.first().zip(positions.last()).map_or(&[][..], |(&first, &last)| &items[first..last]);
                between.iter().filter_map(Item::as_task).any(|task| task.body.kernel.workgroup.is_some())
            };
            if producers == Producers::OfSeveralPasses && !are_passes
                || producers == Producers::AcrossReductions && !spans_reduction()
            {
                continue;
            }
            let recompute = |reader: &&Task| {
                let mut effort = context.effort;
                let fused = try_merge(Pass::Reader, &[producer, reader], context, |parts, lengths| {
                    inline(parts, lengths, max_size, &mut flow.params, &mut effort)
                });
                context.effort = effort;
                let fused = fused?;
                Demand::of(&fused.body).check(fused.footprints().count(), &around.limits)?;
                Ok(fused)
            };
            let new = match old.iter().map(recompute).collect::<Merged<Vec<Task>>>() {
                Ok(new) => new,
                Err(None) => continue,
                Err(excess) => {
                    context.memo.not_recomputed.extend(producer.written().map(|buffer| (buffer, excess)));
                    continue;
                }
            };
            let names = || {
                let readers: Vec<Origin> = old.iter().flat_map(|reader| reader.origins.iter().cloned()).collect();
                format!("{} inside {}", producer.name(), Origin::join(&readers))
            };
            let before: Vec<&Task> = old.iter().copied().chain([producer]).collect();
            let after: Vec<&Task> = new.iter().collect();
            let stages = (position..=positions.last().copied().unwrap_or(position)).filter(|&stage| !gone[stage]);
            let stages = stages.map(|stage| items[stage].as_task());
            if pays(&before, &after, &flow.params, context, || format!("compute {}", names()))
                && !is_faster_in_bands(stages, &before, &after, &flow.params, context)
            {
                context.decide(Tally::None, format!("computed {}: each element depends only on its index", names()));
                gone[position] = true;
                users.replace(position, Uses::default());
                for (position, task) in positions.into_iter().zip(new) {
                    items[position] = Item::Task(task);
                    users.replace(position, Uses::of(&items[position]));
                }
            } else {
                context.memo.not_recomputed.extend(producer.written().map(|buffer| (buffer, None)));
            }
        }
        let mut gone = gone.into_iter();
        items.retain(|_| gone.next() == Some(false));
    });
}

/// Everything that reads what a task writes, if each of those could read its inputs instead.
fn readers(producer: &Task, position: usize, users: &Users, around: &Around) -> Option<BTreeSet<usize>> {
    let own = &users.uses[position];
    if producer.body.kernel.workgroup.is_some() || own.buffers().any(|buffer| own.reads(buffer) && own.writes(buffer)) {
        return None;
    }
    let mut readers = BTreeSet::new();
    for (buffer, footprint) in producer.footprints().filter(|(_, footprint)| footprint.writes()) {
        let written: RangeSet = footprint.uses.iter().map(|found| found.bytes.clone()).collect();
        // One that overwrites it ends the search. That is rare, since each version of a temporary has its own buffer.
        for (count, user) in users.touching(buffer, position + 1).enumerate() {
            for found in users.uses[user].on(buffer).iter().filter(|found| written.overlaps(&found.bytes)) {
                (!found.writes && footprint.overwritten.covers(found.bytes.clone()) && count < MAX_READERS)
                    .then_some(())?;
                readers.insert(user);
            }
            let reads_other_bytes = users.uses[user].on(buffer).iter().any(|found| !written.overlaps(&found.bytes));
            (!(reads_other_bytes && readers.contains(&user)) && count < 4 * MAX_READERS).then_some(())?;
        }
        (!written.ranges().any(|bytes| around.live_after.overlaps(buffer, &bytes))).then_some(())?;
    }
    let last = *readers.last()?;
    let clobbers = |buffer| {
        let mut writers = users.writing(buffer, position + 1).take_while(|&writer| writer <= last);
        writers.any(|writer| {
            users.uses[writer]
                .on(buffer)
                .iter()
                .any(|a| a.writes && own.on(buffer).iter().any(|b| overlap(&a.bytes, &b.bytes)))
        })
    };
    // A reader for one of its buffers must not touch another of them elsewhere: all its loads of them are replaced.
    let strays = |&reader: &usize| {
        producer.footprints().filter(|(_, footprint)| footprint.writes()).any(|(buffer, footprint)| {
            users.uses[reader]
                .on(buffer)
                .iter()
                .any(|found| found.writes || !footprint.overwritten.covers(found.bytes.clone()))
        })
    };
    let blocked = own.buffers().any(|buffer| own.reads(buffer) && clobbers(buffer))
        || readers.iter().any(strays)
        || users.has_barrier(position..last);
    (!blocked && readers.len() <= MAX_READERS).then_some(readers)
}

/// Thread `t` stores to the cells from `first + t * stride` on, and to no others.
#[derive(Clone, Copy)]
struct Layout {
    ty: Type,
    first: i64,
    stride: i64,
}

/// The layout of each buffer that a body writes, and which of its thread's cells each store's index is.
fn layouts(body: &Body) -> Option<(FxHashMap<usize, Layout>, FxHashMap<Value, i64>)> {
    let sites = body.sites();
    let number = body.numbering(&sites)?.number;
    let (mut layouts, mut offsets) = (FxHashMap::<usize, Layout>::default(), FxHashMap::default());
    let stores = || sites.sites.iter().filter(|site| site.writes).filter_map(|site| Some((site, body.binding(site)?)));
    for (site, slot) in stores() {
        // A launch of one thread has no id, and any stride that holds its cells will do.
        let stride = sites
            .id(Builtin::GlobalId(0))
            .filter(|_| number.as_constant().is_none())
            .map_or(1 << 31, |id| site.index.coefficient(id));
        (number.as_constant().is_none() || body.work.threads == 1.0).then_some(())?;
        let offset = site.index.plus(-stride, &number).as_constant().filter(|&offset| offset >= 0 && stride > 0)?;
        let layout = layouts.entry(slot).or_insert(Layout { ty: site.access.ty, first: offset, stride });
        (layout.stride == stride && layout.ty.size() == site.access.ty.size()).then_some(())?;
        layout.first = layout.first.min(offset);
        offsets.insert(site.access.index, offset);
    }
    let is_own = |(site, slot): (&crate::analysis::Site, usize)| {
        offsets[&site.access.index] - layouts[&slot].first < layouts[&slot].stride
    };
    let agree = body
        .footprints
        .iter()
        .flat_map(|footprint| &footprint.uses)
        .all(|found| !found.writes || found.owner.is_some());
    (stores().all(is_own) && agree).then_some((layouts, offsets))
}

/// The reader, with the producer's work in place of each load of its results. It spends statements of `effort`.
fn inline(
    parts: &[Part],
    lengths: Vec<u64>,
    max_size: usize,
    params: &mut ParamTable,
    effort: &mut usize,
) -> Merged<Arc<Body>> {
    let [producer, reader] = parts else { return Err(None) };
    let (layouts, offsets) = layouts(&producer.body).ok_or(None)?;
    let produced = |slot: u32| {
        producer.slots.iter().position(|&own| own == Some(slot)).and_then(|own| Some((own, *layouts.get(&own)?)))
    };

    let mut kernel = Kernel::new(reader.body.kernel.workgroup);
    kernel.rebuild(|cursor, _| {
        let body = reader.import(cursor);
        cursor.append(body);
    });
    let memories = kernel.memories.clone();
    let source = |kind: &StmtKind| match memories[kind.access()?.memory] {
        Memory::Binding(slot) => produced(slot),
        _ => None,
    };
    let (mut growth, mut fits) = (0, true);
    walk(&kernel.body, &mut |stmt| {
        if let Some((_, layout)) = source(&stmt.kind) {
            growth += producer.body.size;
            fits &= matches!(stmt.kind, StmtKind::Let(_, Op::Load(access)) if access.ty.size() == layout.ty.size());
        }
        // A loop's test has no room for the producer's branches.
        if let StmtKind::Loop(repeat) = &stmt.kind {
            fits &= repeat.test.iter().all(|stmt| source(&stmt.kind).is_none());
        }
    });
    // An indirect grid is read by no load.
    (fits && growth > 0 && reader.body.grid.iter().all(|extent| !matches!(extent, crate::plan::Count::Stored(_))))
        .then_some(())
        .ok_or(None)?;
    *effort = effort.checked_sub(growth).filter(|_| growth <= MAX_GROWTH).ok_or(Excess::Size)?;

    kernel.rewrite(|cursor, kind| match (source(&kind), &kind) {
        (Some((own, layout)), &StmtKind::Let(result, Op::Load(access))) => {
            let value = compute(cursor, producer, (own, layout), &offsets, access, params);
            cursor.define(result, value);
        }
        _ => cursor.push(kind),
    });
    let mut sketch = Sketch { kernel, grid: reader.body.grid, lengths };
    simplify(&mut sketch, params);
    let is_modest = sketch.kernel.size() <= max_size.max(producer.body.size + reader.body.size);
    is_modest.then(|| finish(sketch, std::slice::from_ref(reader))).ok_or(Some(Excess::Size))
}

/// Runs the producer's thread that stores to one cell, and gives what it would have stored there.
fn compute(
    cursor: &mut Cursor<'_>,
    producer: &Part,
    (wanted, layout): (usize, Layout),
    offsets: &FxHashMap<Value, i64>,
    load: Access,
    params: &ParamTable,
) -> Value {
    let zero = cursor.constant(layout.ty.register(), 0);
    let (result, guard) = (cursor.variable(zero), load.guard.unwrap_or_else(|| cursor.bool(true)));
    cursor.when(guard, |cursor| {
        let position = cursor.binary_u32(Binary::Sub, load.index, layout.first as u32);
        let [thread, cell] = [Binary::Div, Binary::Rem].map(|op| cursor.binary_u32(op, position, layout.stride as u32));
        let ids = coordinates(thread, &producer.body.grid, params, cursor);
        // Importing renumbers values and memories, so the stores are told apart by their order.
        let mut stores = Vec::new();
        walk(&producer.body.kernel.body, &mut |stmt| {
            if let StmtKind::Store(access, _) = stmt.kind {
                stores.push(match producer.body.kernel.memories[access.memory] {
                    Memory::Binding(slot) => {
                        Some((slot as usize == wanted).then(|| offsets[&access.index] - layout.first))
                    }
                    _ => None,
                });
            }
        });
        let (body, mut stores) = (producer.import(cursor), stores.into_iter());
        let (body, ()) = cursor.nested(|cursor| {
            cursor.rewrite(body, &mut |cursor, kind| match kind {
                StmtKind::Store(access, value) if let Some(offset) = stores.next().flatten() => {
                    let Some(offset) = offset else { return };
                    let (offset, value) =
                        (cursor.u32(offset as u32), cursor.op(layout.ty.register(), Op::Bitcast(value)));
                    let is_wanted = cursor.compare(Compare::Eq, cell, offset);
                    let (guard, value) =
                        (Some(cursor.and(access.guard, is_wanted)), cursor.as_stored(value, layout.ty));
                    cursor.store(Access { guard, ..result }, value);
                }
                kind => cursor.push(kind),
            });
        });
        cursor.with_global_id(body, ids);
    });
    cursor.load(result)
}
