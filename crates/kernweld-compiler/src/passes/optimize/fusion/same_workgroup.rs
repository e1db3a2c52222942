//! Workgroup-level fusion (the pass `same-workgroup`), also called block-level fusion.
//!
//! Where each workgroup uses only its own results, it need not wait for the others. A barrier then replaces the launch
//! boundary:
//!
//! ```text
//! s[g] = sum of row g of x         a workgroup for each row          s[g] = sum of row g of x
//! y[i] = x[i] / s[i / w]           a thread for each cell      =>    barrier
//!                                                                    for i in row g, shared by the threads
//!                                                                        y[i] = x[i] / s[g]
//! ```
//!
//! The *leader* is the first kernel of the two that has workgroups, and the *guest* is the other. A free guest, such as
//! the second kernel here, is first [spread] over the leader's workgroups.
//!
//! The fusion is right if each byte that one kernel writes and the other touches belongs to the same workgroup in both,
//! since the barrier orders everything within a workgroup. It is refused if that cannot be proved, if both kernels are
//! free, if both have workgroups and those differ in size or number, or if the leader's grid is read from a buffer.
//! [`fuse_pairs`] also refuses what passes the device's limits or loses by the cost model.

use std::sync::Arc;

use super::merge::{Part, finish, merge};
use super::pairs::fuse_pairs;
use super::spread::{self, Spread};
use crate::analysis::Use;
use crate::flow::{Body, Extents, Flow, ParamTable, Sketch};
use crate::ir::{Builtin, Compare, Cursor, Emit, Fence, Kernel, StmtKind};
use crate::passes::simplify::simplify;
use crate::passes::{Context, Pass};

pub fn fuse_same_workgroup(flow: &mut Flow, context: &mut Context<'_>) {
    fuse_pairs(flow, context, "each workgroup uses only its own results", |first, second, params, context| {
        first.body.kernel.workgroup.or(second.body.kernel.workgroup)?;
        merge(Pass::SameWorkgroup, &[first, second], context, |parts, lengths| join(parts, lengths, params))
    });
}

fn join(parts: &[Part], lengths: Vec<u64>, params: &mut ParamTable) -> Option<Arc<Body>> {
    let position = parts.iter().position(|part| part.body.kernel.workgroup.is_some())?;
    let (leader, guest) = (&parts[position], &parts[1 - position]);
    // The guest might write the buffer that holds the grid, and a launch reads its grid before it starts.
    (!leader.body.has_stored_grid()).then_some(())?;
    let shared: Vec<(usize, usize)> = (guest.slots.iter().enumerate())
        .filter(|(_, slot)| slot.is_some())
        .filter_map(|(own, slot)| Some((own, leader.slots.iter().position(|other| other == slot)?)))
        .collect();
    let stays_inside = |uses: &[Use], slot: usize| {
        uses.iter().all(|a| leader.body.footprints[slot].uses.iter().all(|b| a.stays_in_workgroup(b)))
    };
    if guest.body.kernel.workgroup.is_some() {
        let fits = (guest.body.kernel.workgroup, guest.body.grid) == (leader.body.kernel.workgroup, leader.body.grid)
            && shared.iter().all(|&(own, slot)| stays_inside(&guest.body.footprints[own].uses, slot));
        return fits.then(|| finish(in_sequence(parts, leader.body.grid, lengths, params), parts));
    }
    spread::lengths(&guest.body, &leader.body, params).into_iter().find_map(|length| {
        let spread = Spread::new(&guest.body, &leader.body, length, params)?;
        let body = spread.body(params);
        let is_safe = |&(own, slot): &(usize, usize)| {
            let by_thread = guest.body.footprints[own].uses.iter();
            stays_inside(&body.footprints[own].uses, slot)
                || stays_inside(&by_thread.map(|found| spread.by_workgroup(found)).collect::<Vec<_>>(), slot)
                || spread.keeps_to_rows(own, slot, params)
        };
        shared.iter().all(is_safe).then_some(())?;
        let mut both = parts.to_vec();
        both[1 - position].body = body;
        let mut fused = finish(in_sequence(&both, spread.grid, lengths.clone(), params), parts);
        spread.settle(Arc::get_mut(&mut fused)?);
        Some(fused)
    })
}

/// Writes the kernel that runs two parts, with a barrier between them.
fn in_sequence(parts: &[Part], grid: Extents, lengths: Vec<u64>, params: &ParamTable) -> Sketch {
    let mut kernel = Kernel::new(parts[0].body.kernel.workgroup);
    kernel.rebuild(|cursor, _| {
        on_its_workgroups(cursor, &parts[0], grid, params);
        cursor.push(StmtKind::Barrier(Fence::Storage));
        on_its_workgroups(cursor, &parts[1], grid, params);
    });
    let mut sketch = Sketch { kernel, grid, lengths };
    simplify(&mut sketch, params);
    sketch
}

/// Emits a part in a grid that may be longer along x than its own.
fn on_its_workgroups(cursor: &mut Cursor<'_>, part: &Part, grid: Extents, params: &ParamTable) {
    let body = part.import(cursor);
    if part.body.grid == grid {
        return cursor.append(body);
    }
    let (group, count) = (cursor.builtin(Builtin::GroupId(0)), params.emit_extent(part.body.grid[0], cursor));
    let inside = cursor.compare(Compare::Lt, group, count);
    cursor.when(inside, |cursor| {
        cursor.with_builtins(body, |_, builtin| (builtin == Builtin::GroupCount(0)).then_some(count));
    });
}
