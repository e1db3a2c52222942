//! Proves what a kernel overwrites when its indices follow the subgroup's size and lane.
//!
//! On CUDA and the CPU, a subgroup is a run of 32 threads of the workgroup. With that put in, the analysis sees that these
//! stores leave no gap, so `y` needs no zeroing:
//!
//! ```text
//! y[k / size * size * 2 + lane] = a               y[64 * (k / 32) + k % 32] = a
//! y[k / size * size * 2 + lane + size] = b   =>   y[64 * (k / 32) + k % 32 + 32] = b
//! ```
//!
//! The right side is only for the proof, and the kernel stays as it is. WGSL does not say which threads form a subgroup,
//! so nothing is proved for wgpu's devices.

use crate::flow::{Body, ParamTable, Sketch};
use crate::interpret::SUBGROUP_SIZE;
use crate::ir::{Binary, Builtin, Emit, Op, StmtKind, any_stmt};
use crate::passes::simplify::simplify;
use crate::target::Machine;

pub(super) fn prove_overwritten(body: Body, machine: Machine, params: &ParamTable) -> Body {
    use Builtin::{SubgroupCount, SubgroupId, SubgroupLane, SubgroupSize};
    let is_of_subgroup = |kind: &StmtKind| {
        matches!(kind, StmtKind::Let(_, Op::Builtin(SubgroupLane | SubgroupSize | SubgroupId | SubgroupCount)))
    };
    let applies = machine != Machine::Wgpu && any_stmt(&body.kernel.body, &is_of_subgroup);
    let Some(size) = body.kernel.workgroup.filter(|_| applies) else { return body };
    let mut known = Sketch::clone(&body);
    known.kernel.rebuild(|cursor, block| {
        let thread = cursor.local_index(size);
        cursor.with_builtins(block, |cursor, builtin| match builtin {
            SubgroupLane => Some(cursor.binary_u32(Binary::Rem, thread, SUBGROUP_SIZE)),
            SubgroupId => Some(cursor.binary_u32(Binary::Div, thread, SUBGROUP_SIZE)),
            SubgroupSize => Some(cursor.u32(SUBGROUP_SIZE)),
            SubgroupCount => Some(cursor.u32(body.group_threads().div_ceil(SUBGROUP_SIZE))),
            _ => None,
        });
    });
    simplify(&mut known, params);
    body.doing_the_work_of(&known.analyze())
}
