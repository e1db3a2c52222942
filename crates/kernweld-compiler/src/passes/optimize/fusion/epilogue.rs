//! Epilogue fusion (the pass `epilogue`), the mirror image of [map-reduce fusion](super::map_reduce).
//!
//! The threads of a tiled kernel each store many elements, so they do not match the threads of a map that reads those.
//! But if the first launch stores to each element exactly once, the map's thread can run at that point:
//!
//! ```text
//! for i in this thread's block                         for i in this thread's block
//!     t[i] = sums[i]                             =>        y[i] = max(sums[i] + bias[i % n], 0)
//! y[i] = max(t[i] + bias[i % n], 0)                        t[i] = sums[i]
//! ```
//!
//! Dead-store elimination then removes the store to `t`, unless something else reads it. The map may update `t` in place.
//! The fusion is refused if the two conflict on any other buffer, or if a thread of the map touches another's element.

use std::sync::Arc;

use super::demand::max_grown_size;
use super::map_reduce::first_cell;
use super::merge::{Part, finish, merge};
use super::pairs::fuse_pairs;
use crate::analysis::{Elements, Footprint, Form, Site};
use crate::flow::{Body, Flow, ParamTable, Sketch};
use crate::ir::{Access, Binary, Compare, Cursor, Emit, Kernel, Op, StmtKind, Value};
use crate::passes::simplify::simplify;
use crate::passes::{Context, Pass};

pub fn fuse_epilogues(flow: &mut Flow, context: &mut Context<'_>) {
    fuse_pairs(flow, context, "the first stores to each element exactly once", |producer, map, params, context| {
        (producer.body.kernel.workgroup.is_some() && map.body.kernel.workgroup.is_none()).then_some(())?;
        let max_size = max_grown_size(context.target);
        merge(Pass::Epilogue, &[producer, map], context, |parts, lengths| move_in(parts, lengths, params))
            .filter(|fused| fused.body.size <= max_size)
    });
}

fn move_in(parts: &[Part], lengths: Vec<u64>, params: &mut ParamTable) -> Option<Arc<Body>> {
    let [producer, map] = parts else { return None };
    let (own, slot) = only_conflict(producer, map)?;
    let count = map.body.units(params)?.fixed()?;
    let (first, cell) = stored_once(&producer.body, own, count, |store| first_cell(map, slot, store))?;
    let sites = map.body.sites().sites;
    let mut accesses = sites.iter().filter(|site| map.body.binding(site).and_then(|own| map.slots[own]) == Some(slot));
    // The producer might have to read its grid from what the map stores to.
    (accesses.all(|site| !site.atomic && site.access.ty.size() == cell) && !producer.body.has_stored_grid())
        .then_some(())?;

    // A test of each cell would keep adjacent stores from becoming one.
    let takes_all = u64::from(count) * cell >= lengths[slot as usize];
    let mut kernel = Kernel::new(producer.body.kernel.workgroup);
    kernel.rebuild(|cursor, _| {
        let body = producer.import(cursor);
        cursor.rewrite(body, &mut |cursor, kind| match kind {
            StmtKind::Store(access, value) if cursor.kernel().binding_of(access.memory) == Some(slot as usize) => {
                let (thread, count) = (cursor.binary_u32(Binary::Sub, access.index, first), cursor.u32(count));
                let exists = if takes_all { cursor.bool(true) } else { cursor.compare(Compare::Lt, thread, count) };
                let runs = cursor.and(access.guard, exists);
                let value = run_map(cursor, map, (access, value), [thread, runs], params);
                cursor.store(access, value);
            }
            kind => cursor.push(kind),
        });
    });
    let mut sketch = Sketch { kernel, grid: producer.body.grid, lengths };
    simplify(&mut sketch, params);
    Some(finish(sketch, parts))
}

/// The producer's binding and the merged one, of the one buffer whose uses need an order.
fn only_conflict(producer: &Part, map: &Part) -> Option<(usize, u32)> {
    let conflict = |a: &Footprint, b: &Footprint| a.uses.iter().any(|a| b.uses.iter().any(|b| a.conflicts_with(b)));
    let mut shared = producer.slots.iter().enumerate().filter_map(|(own, &slot)| {
        let theirs = map.slots.iter().position(|&other| other == slot)?;
        slot.filter(|_| conflict(&producer.body.footprints[own], &map.body.footprints[theirs])).map(|slot| (own, slot))
    });
    shared.next().filter(|_| shared.next().is_none())
}

/// The cell of the map's first thread and the bytes in a cell, if all that a body does to a binding is to store once to
/// each cell of `count` threads, and perhaps to others.
fn stored_once(
    body: &Body,
    binding: usize,
    count: u32,
    first_cell: impl Fn(&Site) -> Option<i64>,
) -> Option<(u32, u64)> {
    let mut sites = body.sites();
    let all = std::mem::take(&mut sites.sites);
    let stores: Vec<&Site> = all.iter().filter(|site| body.binding(site) == Some(binding)).collect();
    let (first, ty) = (first_cell(stores.first()?)?, stores[0].access.ty);
    stores.iter().all(|site| !site.reads && !site.atomic && site.access.ty == ty).then_some(())?;
    let (start, footprint) = (u32::try_from(first).ok()?, &body.footprints[binding]);
    let bytes = u64::from(start) * ty.size()..(u64::from(start) + u64::from(count)) * ty.size();
    footprint.overwritten.covers(bytes).then_some(())?;
    let visits: Vec<(&Site, Form)> = stores.iter().map(|&site| (site, site.index.clone().offset(-first))).collect();
    let mut is_proved =
        || sites.elements_visited_once(&visits, Elements { fixed: Some(count), param: None }) >= Some(count.into());
    (footprint.stores_once || is_proved()).then_some((start, ty.size()))
}

/// Runs one thread of the map if `runs`, with a variable in place of the cell that is about to be stored to. Gives what
/// the cell should then hold.
fn run_map(
    cursor: &mut Cursor<'_>,
    map: &Part,
    (store, value): (Access, Value),
    [thread, runs]: [Value; 2],
    params: &ParamTable,
) -> Value {
    let as_stored = |cursor: &mut Cursor<'_>, value| {
        let value = cursor.op(store.ty.register(), Op::Bitcast(value));
        cursor.as_stored(value, store.ty)
    };
    let value = as_stored(cursor, value);
    let cell = cursor.variable(value);
    cursor.when(runs, |cursor| {
        let (ids, body) = (params.emit_coordinates(thread, &map.body.grid, cursor), map.import(cursor));
        let (body, ()) = cursor.nested(|cursor| {
            cursor.rewrite(body, &mut |cursor, kind| match kind {
                StmtKind::Store(Access { memory, guard, .. }, value) if memory == store.memory => {
                    let value = as_stored(cursor, value);
                    cursor.store(Access { guard, ..cell }, value);
                }
                StmtKind::Let(result, Op::Load(Access { memory, guard, .. })) if memory == store.memory => {
                    let value = cursor.load(Access { guard, ..cell });
                    cursor.define(result, value);
                }
                kind => cursor.push(kind),
            });
        });
        cursor.with_global_id(body, ids);
    });
    cursor.load(cell)
}
