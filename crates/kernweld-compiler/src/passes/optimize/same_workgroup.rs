//! Fusion within a workgroup: where all conflicts stay inside one, a barrier does in place of the launch boundary.
//! A free kernel takes part by giving each workgroup an equal run of its threads, such as a row.

use std::sync::Arc;

use super::merge::{Part, finish, fuse_pairs, merge};
use crate::compile::{Context, Pass};
use crate::diagnostic::Span;
use crate::flow::{Body, Flow, Sketch};
use crate::ir::{Binary, Builtin, Emit, Fence, Kernel, StmtKind};
use crate::passes::lower::regrid::coordinates;
use crate::passes::simplify::simplify;
use crate::plan::{Count, ParamTable};

pub fn fuse_same_workgroup(flow: &mut Flow, context: &mut Context<'_>) {
    fuse_pairs(flow, context, "each workgroup uses only its own results", |first, second, params, context| {
        first.body.kernel.workgroup.or(second.body.kernel.workgroup)?;
        merge(Pass::SameWorkgroup, &[first, second], context, |parts, lengths| join(parts, lengths, params))
    });
}

fn join(parts: &[Part], lengths: Vec<u64>, params: &mut ParamTable) -> Option<Arc<Body>> {
    let host = &parts.iter().find(|part| part.body.kernel.workgroup.is_some())?.body;
    // A stored count might be one of the results.
    host.grid.iter().all(|extent| !matches!(extent, Count::Stored(_))).then_some(())?;
    let mut hosted = Vec::new();
    for part in parts {
        let body = match part.body.kernel.workgroup {
            None => spread(&part.body, host, params)?,
            size => (size == host.kernel.workgroup && part.body.grid == host.grid).then(|| Arc::clone(&part.body))?,
        };
        hosted.push(Part { body, slots: part.slots.clone() });
    }
    let uses = |part: &Part| -> Vec<_> {
        part.slots
            .iter()
            .zip(&part.body.footprints)
            .flat_map(|(&slot, footprint)| footprint.uses.iter().map(move |found| (slot, found.clone())))
            .collect()
    };
    let (first, second) = (uses(&hosted[0]), uses(&hosted[1]));
    first
        .iter()
        .all(|(slot, a)| second.iter().all(|(other, b)| slot != other || a.stays_in_workgroup(b)))
        .then_some(())?;

    let mut kernel = Kernel::new(host.kernel.workgroup);
    kernel.rebuild(|cursor, _| {
        let [first, second] = [&hosted[0], &hosted[1]].map(|part| part.import(cursor));
        cursor.append(first);
        cursor.push(StmtKind::Barrier(Fence::Storage));
        cursor.append(second);
    });
    let mut sketch = Sketch { kernel, grid: host.grid, lengths };
    simplify(&mut sketch, params);
    Some(finish(sketch, parts))
}

/// A free kernel on another's workgroups, if those divide its threads evenly.
fn spread(free: &Body, host: &Body, params: &mut ParamTable) -> Option<Arc<Body>> {
    let size = host.kernel.workgroup?;
    let (threads, groups) =
        (params.product(&free.grid, Span::NONE)?.fixed()?, params.product(&host.grid, Span::NONE)?.fixed()?);
    let each = threads.checked_div(groups).filter(|each| each * groups == threads && *each < 1 << 31)?;
    let group_threads: u32 = size.iter().product();
    let mut sketch = Sketch { kernel: Kernel::new(Some(size)), grid: host.grid, lengths: free.lengths.clone() };
    sketch.kernel.rebuild(|cursor, _| {
        let group = (0..3).rev().fold(cursor.u32(0), |outer, axis| {
            let (extent, id) =
                (params.emit_extent(host.grid[usize::from(axis)], cursor), cursor.builtin(Builtin::GroupId(axis)));
            cursor.multiply_add(outer, extent, id)
        });
        let (first, lane) = (cursor.binary_u32(Binary::Mul, group, each), cursor.local_index(size));
        let each = cursor.u32(each);
        cursor.count_from(lane, each, group_threads, |cursor, offset| {
            let number = cursor.binary(Binary::Add, first, offset);
            let (ids, body) =
                (coordinates(number, &free.grid, params, cursor), cursor.import(&free.kernel, Kernel::binding_memory));
            cursor.with_global_id(body, ids);
        });
    });
    simplify(&mut sketch, params);
    Some(sketch.finish())
}
