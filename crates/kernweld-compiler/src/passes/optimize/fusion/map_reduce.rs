//! Map-reduce fusion (the pass `visitor`), like Futhark's fusion of a map into a reduction.
//!
//! A reduction's threads each take many elements, so they do not match the threads of the map that produces those. But
//! if the second launch, the *visitor*, comes to each element exactly once, the map's thread can run at that point:
//!
//! ```text
//! r[i] -= a * q[i]               a thread for each i          for i in this thread's share
//! for i in this thread's share                          =>        r[i] -= a * q[i]
//!     sum += r[i] * r[i]                                          sum += r[i] * r[i]
//! ```
//!
//! Unlike inlining, this keeps the map's stores and computes nothing twice, so the map may update in place. The visitor
//! keeps its threads, and so a sum keeps its order and its bits.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::demand::max_grown_size;
use super::merge::{Part, finish, merge};
use super::pairs::fuse_pairs;
use crate::analysis::{Elements, Form, Site, Sites};
use crate::flow::{Body, Count, Extent, Flow, HostValues, ParamTable, Sketch};
use crate::ir::{Binary, Builtin, Compare, Cursor, Emit, Kernel, StmtKind, walk};
use crate::passes::simplify::simplify;
use crate::passes::{Context, Pass};

pub fn fuse_map_reduce(flow: &mut Flow, context: &mut Context<'_>) {
    fuse_pairs(flow, context, "the second visits each element exactly once", |producer, visitor, params, context| {
        producer.body.kernel.workgroup.is_none().then_some(())?;
        let max_size = max_grown_size(context.target).max(producer.body.size + visitor.body.size);
        merge(Pass::Visitor, &[producer, visitor], context, |parts, lengths| move_in(parts, lengths, params))
            .filter(|fused| fused.body.size <= max_size)
    });
}

/// Gives `first` for a binding on which the two launches conflict, if the producer's thread `t` touches only cell
/// `first + t`.
pub(super) fn first_cell(producer: &Part, slot: u32, visit: &Site) -> Option<i64> {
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

fn move_in(parts: &[Part], lengths: Vec<u64>, params: &mut ParamTable) -> Option<Arc<Body>> {
    let [producer, visitor] = parts else { return None };
    let count = producer.body.units(params)?;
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
    let mut in_test = false;
    walk(&visitor.body.kernel.body, &mut |stmt| {
        in_test |=
            matches!(&stmt.kind, StmtKind::Loop(repeat) if repeat.test.iter().any(|stmt| stmt.kind.access().is_some()));
    });
    (!in_test).then_some(())?;

    let mut left_over = None;
    if !visits_all(&mut sites, &visits, [&producer.body, &visitor.body], count) {
        let most = producer.body.storing_units().filter(|most| (1..1 << 30).contains(most))?;
        let visited = param_end(&mut sites, &visits, &visitor.body, most, params)?;
        left_over = Some([visited, count].map(|extent| params.combine(Binary::Min, extent, Count::Fixed(most))));
    }
    let run_producer = |cursor: &mut Cursor<'_>, element, params: &ParamTable| {
        let (ids, body) = (params.emit_coordinates(element, &producer.body.grid, cursor), producer.import(cursor));
        cursor.with_global_id(body, ids);
    };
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
                cursor.when(exists, |cursor| run_producer(cursor, element, params));
            }
            cursor.push(kind);
        });
    });
    let mut sketch = Sketch { kernel, grid: visitor.body.grid, lengths };
    simplify(&mut sketch, params);
    let Some([first, end]) = left_over.filter(|[first, end]| first != end) else { return Some(finish(sketch, parts)) };

    // The visitor's threads share out those of the producer's that it does not come to.
    let extents = [0, 1, 2].map(|axis| sites.domain.range(Builtin::GlobalId(axis)).count());
    let threads = u32::try_from(extents.iter().product::<i128>()).ok().filter(|&threads| threads < 1 << 30)?;
    let work = sketch.clone().analyze().work;
    sketch.kernel.rebuild(|cursor, body| {
        let thread = params.emit_number(Builtin::GlobalId, &extents.map(|count| Count::Fixed(count as u32)), cursor);
        let [first, end] = [first, end].map(|extent| params.emit_extent(extent, cursor));
        let first = cursor.binary(Binary::Add, first, thread);
        cursor.count_from(first, end, threads, |cursor, element| run_producer(cursor, element, params));
        cursor.append(body);
    });
    simplify(&mut sketch, params);
    let mut body = finish(sketch, parts);
    // A param length is taken to fill its buffers, and then none are left over.
    Arc::get_mut(&mut body)?.work = work;
    Some(body)
}

/// Whether the visitor comes to the element of each of the producer's `count` threads.
fn visits_all(sites: &mut Sites, visits: &[(&Site, Form)], parts: [&Body; 2], count: Extent) -> bool {
    let [producer, visitor] = parts;
    let elements = match count {
        Count::Param(slot) => Elements { fixed: producer.storing_units(), param: visitor.param_value(slot) },
        _ => Elements { fixed: count.fixed(), param: None },
    };
    sites
        .elements_visited_once(visits, elements)
        .is_some_and(|visited| visited >= elements.fixed.unwrap_or(u32::MAX).into())
}

/// The param at which the visitor stops, if nothing else keeps it from the first `most` elements.
fn param_end(
    sites: &mut Sites,
    visits: &[(&Site, Form)],
    visitor: &Body,
    most: u32,
    params: &mut ParamTable,
) -> Option<Extent> {
    let ends = visits.iter().map(|(site, element)| sites.ends(site, element));
    let common = ends.reduce(|all, own| all.into_iter().filter(|end| own.contains(end)).collect())?;
    let mut host = HostValues::new(&visitor.kernel, params);
    common.into_iter().find_map(|end| {
        let count = host.extent(end, params).filter(|count| count.fixed().is_none())?;
        let visited = sites.elements_visited_once(visits, Elements { fixed: None, param: Some(end) })?;
        (visited >= most.into()).then_some(count)
    })
}
