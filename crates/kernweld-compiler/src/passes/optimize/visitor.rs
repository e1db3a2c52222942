//! Fusion into the one visitor: where a launch visits each element exactly once, as the front of a sum does, the
//! launch that makes those elements moves in, stores and all. The visitor keeps its threads, and so its order.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::merge::{Part, finish, fuse_pairs, merge};
use crate::Id;
use crate::analysis::{Elements, Form, Site};
use crate::compile::{Context, Pass};
use crate::diagnostic::Span;
use crate::flow::{Body, Flow, Sketch};
use crate::ir::{Binary, Compare, Emit, Kernel, StmtKind, walk};
use crate::passes::lower::regrid::coordinates;
use crate::passes::simplify::simplify;
use crate::plan::{Count, ParamTable};

pub fn fuse_into_visitors(flow: &mut Flow, context: &mut Context<'_>) {
    fuse_pairs(flow, context, "the second visits each element exactly once", |producer, visitor, params, context| {
        producer.body.kernel.workgroup.is_none().then_some(())?;
        merge(Pass::Visitor, &[producer, visitor], context, |parts, lengths| move_in(parts, lengths, params))
    });
}

/// The cell of element 0 in a binding where the two conflict. The producer's thread `t` may touch only cell `t` from
/// there.
fn first_cell(producer: &Part, slot: u32, visit: &Site) -> Option<i64> {
    let own = producer.slots.iter().position(|&own| own == Some(slot))?;
    let size = visit.access.ty.size() as i64;
    let uses = &producer.body.footprints[own].uses;
    let owner = uses[0]
        .owner
        .as_ref()
        .filter(|owner| owner.stride == Some(size) && owner.offsets.end - owner.offsets.start == size)?;
    (uses.iter().all(|found| found.owner.as_ref() == Some(owner)) && owner.offsets.start % size == 0)
        .then(|| owner.offsets.start / size)
}

/// How many threads can have a cell to store to, however many are launched.
fn storing_threads(body: &Body) -> Option<u32> {
    let mut stores = body.footprints.iter().flat_map(|footprint| &footprint.uses).filter(|found| found.writes);
    stores.try_fold(0, |most: u32, found| {
        let owner = found.owner.as_ref()?;
        let (stride, room) =
            (u64::try_from(owner.stride?).ok()?, found.bytes.end.saturating_add_signed(-owner.offsets.start));
        Some(most.max(u32::try_from(room.div_ceil(stride)).ok()?))
    })
}

fn move_in(parts: &[Part], lengths: Vec<u64>, params: &mut ParamTable) -> Option<Arc<Body>> {
    let [producer, visitor] = parts else { return None };
    let count = params.product(&producer.body.grid, Span::NONE)?;
    let elements = match count {
        Count::Fixed(count) => Elements { fixed: Some(count), param: None },
        Count::Param(slot) => Elements { fixed: storing_threads(&producer.body), param: Some(slot.index() as u32) },
        Count::Stored(_) => return None,
    };
    let mut sites = visitor.body.sites();
    let all = std::mem::take(&mut sites.sites);
    // The first access to each element, by its position among the accesses, with the cell of element 0.
    let mut firsts: FxHashMap<usize, i64> = FxHashMap::default();
    let mut visits: Vec<(&Site, Form)> = Vec::new();
    for (position, site) in all.iter().enumerate() {
        let Some(slot) = visitor.body.binding(site).and_then(|own| visitor.slots[own]) else { continue };
        let theirs = producer.slots.iter().position(|&own| own == Some(slot)).map(|own| &producer.body.footprints[own]);
        if !theirs.is_some_and(|footprint| footprint.writes() || site.writes) {
            continue;
        }
        let first = first_cell(producer, slot, site)?;
        let element = site.index.clone().offset(-first);
        match visits.iter().find(|(_, known)| *known == element) {
            Some((earlier, _)) => {
                let runs_after = site.conditions[..site.control_conditions?]
                    .starts_with(&earlier.conditions[..earlier.control_conditions?]);
                (runs_after && site.loops.starts_with(&earlier.loops)).then_some(())?;
            }
            None => {
                visits.push((site, element));
                firsts.insert(position, first);
            }
        }
    }
    sites.visits_each_once(&visits, elements)?;
    let mut in_test = false;
    walk(&visitor.body.kernel.body, &mut |stmt| {
        in_test |=
            matches!(&stmt.kind, StmtKind::Loop(repeat) if repeat.test.iter().any(|stmt| stmt.kind.access().is_some()));
    });
    (!in_test).then_some(())?;

    let mut kernel = Kernel::new(visitor.body.kernel.workgroup);
    kernel.rebuild(|cursor, _| {
        let (body, mut positions) = (visitor.import(cursor), 0..);
        cursor.rewrite(body, &mut |cursor, kind| {
            if let Some((access, &first)) =
                kind.access().and_then(|access| Some((access, firsts.get(&positions.next()?)?)))
            {
                let (element, count) =
                    (cursor.binary_u32(Binary::Sub, access.index, first as u32), params.emit_extent(count, cursor));
                let exists = cursor.compare(Compare::Lt, element, count);
                cursor.when(exists, |cursor| {
                    let (ids, body) =
                        (coordinates(element, &producer.body.grid, params, cursor), producer.import(cursor));
                    cursor.with_global_id(body, ids);
                });
            }
            cursor.push(kind);
        });
    });
    let mut sketch = Sketch { kernel, grid: visitor.body.grid, lengths };
    simplify(&mut sketch, params);
    Some(finish(sketch, parts))
}
