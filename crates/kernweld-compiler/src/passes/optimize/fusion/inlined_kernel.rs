//! Writes the kernel for [inlining](super::inlining): a reader that computes its producer's elements for itself.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::demand::Excess;
use super::merge::{Merged, Part, finish};
use crate::analysis::Site;
use crate::flow::{Body, ParamTable, Sketch};
use crate::ir::{Access, Binary, Builtin, Compare, Cursor, Emit, Kernel, Memory, Op, StmtKind, Type, Value, walk};
use crate::passes::simplify::simplify;

/// The most statements that one reader may grow by, before they are shared. It stops a chain of stencils in time.
const MAX_GROWTH: usize = 12_000;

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
    let is_own =
        |(site, slot): (&Site, usize)| offsets[&site.access.index] - layouts[&slot].first < layouts[&slot].stride;
    let agree = body
        .footprints
        .iter()
        .flat_map(|footprint| &footprint.uses)
        .all(|found| !found.writes || found.owner.is_some());
    (stores().all(is_own) && agree).then_some((layouts, offsets))
}

/// Gives the reader with the producer's statements in place of each load of its results. The statements that this adds
/// are taken from `effort`.
pub(super) fn inline(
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
    (fits && growth > 0 && !reader.body.has_stored_grid()).then_some(()).ok_or(None)?;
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
        let ids = params.emit_coordinates(thread, &producer.body.grid, cursor);
        // Importing renumbers values and memories, so the stores are told apart by their order.
        let mut stores = Vec::new();
        walk(&producer.body.kernel.body, &mut |stmt| {
            if let StmtKind::Store(access, _) = stmt.kind {
                let slot = producer.body.kernel.binding_of(access.memory);
                stores.push(slot.map(|slot| (slot == wanted).then(|| offsets[&access.index] - layout.first)));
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
