//! Gives each GPU thread four neighbouring elements, so that its accesses can be 128 bits wide.

use super::widen::widen;
use crate::flow::Sketch;
use crate::ir::{
    Binary, Block, Builtin, Carry, Compare, Cursor, Emit, If, Kernel, Loop, Op, StmtKind, Type, Value, any_stmt, walk,
};
use crate::passes::simplify::simplify;
use crate::plan::{Count, ParamTable};
use crate::target::Target;

const FACTOR: u32 = 4;
/// In statements. A larger kernel is bound by arithmetic, and would run short of registers.
const MAX_SIZE: usize = 600;

/// The coarser form of a free kernel, if that would be faster.
pub(super) fn coarsen(fine: &Sketch, target: &Target, params: &mut ParamTable) -> Option<Sketch> {
    let threads = fine
        .grid
        .iter()
        .fold(1_u64, |product, extent| product.saturating_mul(extent.fixed().unwrap_or(u32::MAX).into()));
    let loops = any_stmt(&fine.kernel.body, &|kind| matches!(kind, StmtKind::Loop(_)));
    if threads < u64::from(FACTOR) * u64::from(target.resident_threads)
        || loops
        || fine.kernel.size() > MAX_SIZE
        || fine.kernel.private_bytes() > 0
    {
        return None;
    }
    let mut coarse = Sketch { kernel: Kernel::new(None), ..fine.clone() };
    coarse.grid[0] = params.div_ceil(fine.grid[0], Count::Fixed(FACTOR));
    coarse.kernel.rebuild(|cursor, _| {
        let [thread, y, z] = [0, 1, 2].map(|axis| cursor.builtin(Builtin::GlobalId(axis)));
        let (first, end) = (cursor.binary_u32(Binary::Mul, thread, FACTOR), params.emit_extent(fine.grid[0], cursor));
        let element = |cursor: &mut Cursor<'_>, x: Value| {
            let body = cursor.import(&fine.kernel, Kernel::binding_memory);
            cursor.nested(|cursor| cursor.with_global_id(body, [x, y, z])).0
        };
        let (then, ()) = cursor.nested(|cursor| {
            let mut copies = Vec::new();
            for offset in 0..FACTOR {
                let x = cursor.binary_u32(Binary::Add, first, offset);
                copies.push(element(cursor, x).into_iter());
            }
            // Statement by statement, so that like accesses and like branches end up next to each other.
            while let Some(row) = copies.iter_mut().map(Iterator::next).collect::<Option<Block>>() {
                cursor.append(row);
            }
        });
        let (otherwise, ()) = cursor.nested(|cursor| {
            let [current, result] = [(); 2].map(|()| cursor.kernel().types.push(Type::U32));
            let left = cursor.binary(Binary::Sub, end, first);
            let left = cursor.binary_u32(Binary::Min, left, FACTOR);
            let (test, condition) = cursor.nested(|cursor| cursor.compare(Compare::Lt, current, left));
            let (body, next) = cursor.nested(|cursor| {
                let x = cursor.binary(Binary::Add, first, current);
                let body = element(cursor, x);
                cursor.append(body);
                cursor.binary_u32(Binary::Add, current, 1)
            });
            let carried = vec![Carry { current, initial: cursor.u32(0), next, result }];
            cursor.push(StmtKind::Loop(Loop { carried, test, condition, body, finite: true }));
        });
        let whole = cursor.binary_u32(Binary::Div, end, FACTOR);
        let mut condition = cursor.compare(Compare::Lt, thread, whole);
        if fine.grid[0].fixed().is_none() {
            let checked = cursor.u32(least_bounds_check(&fine.kernel) / FACTOR);
            let in_bounds = cursor.compare(Compare::Lt, thread, checked);
            condition = cursor.binary(Binary::And, condition, in_bounds);
        }
        cursor.push(StmtKind::If(If { condition, then, otherwise, merges: Vec::new() }));
    });
    simplify(&mut coarse, params);
    // It has to widen something that was not wide already, and it must not spread a warp's stores thin.
    let [before, after] = [fine, &coarse].map(|sketch| widen(&mut sketch.clone()));
    (after.cells > FACTOR as usize * before.cells && before.stores == 0).then_some(coarse)
}

/// Where the length is a param, bounds checks remain. Below this id, those on the id itself all pass.
fn least_bounds_check(kernel: &Kernel) -> u32 {
    let definitions = kernel.definitions();
    let mut least = u32::MAX;
    walk(&kernel.body, &mut |stmt| {
        if let Some(Op::Compare(Compare::Lt, id, len)) =
            stmt.kind.access().and_then(|access| definitions[access.guard?])
            && let (Some(Op::Builtin(Builtin::GlobalId(0))), Some(Op::Const(len))) = (definitions[id], definitions[len])
        {
            least = least.min(len as u32);
        }
    });
    least
}
