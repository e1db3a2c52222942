//! Grid canonicalization (the pass `regrid`).
//!
//! Users spell "one thread for each element" in many ways, and fusion has to see that two kernels visit the same
//! elements. So a kernel that does not use its workgroups is *freed* from them, and gets the simplest grid that does
//! the same work:
//!
//! ```text
//! 13 x 2 workgroups of 8 x 8                   1000 threads
//! if x < 100 && y < 10                   =>    b[i] = a[i]
//!     b[100 * y + x] = a[100 * y + x]
//! ```
//!
//! | file | does |
//! | --- | --- |
//! | `workgroups` | recognizes an id that the kernel builds from its workgroup's id and its local id |
//! | `stride_loop`, `short_loop`, `counted` | turn a loop over elements into threads |
//! | `trim` | cuts the grid to the threads that have an effect, which folds the guard away |
//! | `axes` | orders the axes as memory is, and keeps only one unless the kernel needs coordinates |

mod axes;
mod counted;
mod short_loop;
mod stride_loop;
mod trim;
mod workgroups;

pub use short_loop::{is_one_loop, thread_for_each_iteration};
pub use trim::trim;

use crate::analysis::{Site, Sites};
use crate::diagnostic::Span;
use crate::flow::{Count, Extents, ONE, ParamTable, Sketch};
use crate::ir::{Binary, Builtin, Emit, Op, StmtKind, any_stmt};
use crate::passes::simplify::{remove_dead_code, simplify};
use axes::{flatten, order_axes, unflatten};
use stride_loop::without_stride_loop;
use workgroups::{in_tiles, numbered_by_workgroup};

pub(super) fn can_free(sketch: &Sketch) -> bool {
    let needs_group = |kind: &StmtKind| {
        use Builtin::*;
        matches!(
            kind,
            StmtKind::Barrier(_)
                | StmtKind::Let(
                    _,
                    Op::Subgroup(..) | Op::Builtin(SubgroupLane | SubgroupSize | SubgroupId | SubgroupCount)
                )
        )
    };
    !sketch.has_stored_grid() && sketch.kernel.workgroup_bytes() == 0 && !any_stmt(&sketch.kernel.body, &needs_group)
}

/// Frees a kernel from its workgroups. `threads` are those that run, and `requested` those that were asked for before
/// rounding up to whole workgroups.
pub(super) fn free(sketch: &mut Sketch, threads: Extents, requested: Extents, params: &mut ParamTable, span: Span) {
    if let Some(freed) = numbered_by_workgroup(sketch, params, span).or_else(|| in_tiles(sketch, params, span)) {
        *sketch = freed;
        return;
    }
    let (size, groups) =
        (sketch.kernel.workgroup.take().unwrap_or([1; 3]), std::mem::replace(&mut sketch.grid, threads));
    let names_group =
        |kind: &StmtKind| matches!(kind, StmtKind::Let(_, Op::Builtin(id)) if !matches!(id, Builtin::GlobalId(_)));
    let is_unchanged =
        !any_stmt(&sketch.kernel.body, &names_group) && threads.iter().all(|extent| extent.fixed().is_some());
    sketch.kernel.rebuild(|cursor, body| {
        cursor.with_builtins(body, |cursor, builtin| {
            let (op, axis) = match builtin {
                Builtin::LocalId(axis) => (Binary::Rem, axis),
                Builtin::GroupId(axis) => (Binary::Div, axis),
                Builtin::GroupCount(axis) => return Some(params.emit_extent(groups[usize::from(axis)], cursor)),
                _ => return None,
            };
            let id = cursor.builtin(Builtin::GlobalId(axis));
            Some(cursor.binary_u32(op, id, size[usize::from(axis)]))
        });
    });
    if is_unchanged {
        remove_dead_code(&mut sketch.kernel);
    } else {
        simplify(sketch, params);
    }
    if let Some(unlooped) = without_stride_loop(sketch, params) {
        *sketch = unlooped;
    }
    trim(sketch, requested, params);
    if sketch.grid[1..] != [ONE; 2] && !sketch.grid.contains(&Count::Fixed(0)) {
        order_axes(sketch, params);
        flatten(sketch, params, span);
    }
    unflatten(sketch, params);
}

/// Whether each thread stores only near the cell of its number.
fn stores_are_owned(sketch: &Sketch) -> bool {
    let sites = sketch.sites();
    let numbering = sketch.numbering(&sites);
    stores(sketch, &sites).all(|site| sites.use_of(site, numbering.as_ref(), u64::MAX).owner.is_some())
}

fn stores<'a>(sketch: &'a Sketch, sites: &'a Sites) -> impl Iterator<Item = &'a Site> {
    sites.sites.iter().filter(|site| site.writes && sketch.binding(site).is_some())
}
