//! Frees the kernels that compute their own position from their workgroup's id and their local id. The new grid is the
//! one in which that position is the thread's id:
//!
//! ```text
//! y[64 * g + 8 * k.y + k.x] = 0      4 workgroups of 8 x 8    =>    y[i] = 0      256 threads
//! ```

use super::{free, stores_are_owned};
use crate::diagnostic::Span;
use crate::flow::{Count, ONE, ParamTable, Sketch};
use crate::ir::{Binary, Builtin, Emit, Op, StmtKind, any_stmt};
use crate::passes::simplify::simplify;

/// The freed kernel with its threads in one line, workgroup after workgroup, if that is how it numbers them itself.
pub(super) fn numbered_by_workgroup(sketch: &Sketch, params: &mut ParamTable, span: Span) -> Option<Sketch> {
    let size = sketch.kernel.workgroup.filter(|size| size[1..] != [1; 2])?;
    let names_local_id = |kind: &StmtKind| matches!(kind, StmtKind::Let(_, Op::Builtin(Builtin::LocalId(_))));
    any_stmt(&sketch.kernel.body, &names_local_id).then_some(())?;
    let (group_size, groups) = (size.iter().product(), params.limited_product(&sketch.grid, span)?);
    let threads = [params.limited_product(&[groups, Count::Fixed(group_size)], span)?, ONE, ONE];
    let mut line = Sketch { grid: [groups, ONE, ONE], ..sketch.clone() };
    line.kernel.workgroup = Some([group_size, 1, 1]);
    line.kernel.rebuild(|cursor, body| {
        let [local_id, group] = [Builtin::LocalId(0), Builtin::GroupId(0)].map(|id| cursor.builtin(id));
        let local = params.emit_coordinates(local_id, &size.map(Count::Fixed), cursor);
        let group = params.emit_coordinates(group, &sketch.grid, cursor);
        let counts = sketch.grid.map(|extent| params.emit_extent(extent, cursor));
        let (body, ()) = cursor.nested(|cursor| cursor.with_group_id(body, group, counts, size));
        cursor.with_builtins(body, |_, builtin| match builtin {
            Builtin::LocalId(axis) => Some(local[usize::from(axis)]),
            _ => None,
        });
    });
    free(&mut line, threads, threads, params, span);
    stores_are_owned(&line).then_some(line)
}

/// The freed kernel, if each of its workgroups is a line of threads that it folds into a tile with `/` and `%`.
pub(super) fn in_tiles(sketch: &Sketch, params: &mut ParamTable, span: Span) -> Option<Sketch> {
    let ([group_size, 1, 1], [Count::Fixed(along), Count::Fixed(down), ONE]) = (sketch.kernel.workgroup?, sketch.grid)
    else {
        return None;
    };
    // The tiles may be in a line too.
    let folds = |columns: &u32| down == 1 && (2..along).contains(columns) && along.is_multiple_of(*columns);
    let columns = sketch.divisors(Builtin::GroupId(0)).into_iter().flatten().find(folds).unwrap_or(along);
    let rows = Some(along.checked_div(columns)? * down).filter(|&rows| rows >= 2)?;
    let mut widths = sketch.divisors(Builtin::LocalId(0)).into_iter().flatten();
    let width = widths.find(|&width| (2..group_size).contains(&width) && group_size.is_multiple_of(width))?;
    let threads = [columns.checked_mul(width)?, rows.checked_mul(group_size / width)?, 1].map(Count::Fixed);
    let mut tiled = sketch.clone();
    tiled.kernel.workgroup = None;
    tiled.grid = threads;
    tiled.kernel.rebuild(|cursor, body| {
        let [[column, x], [row, y]] = [(0, width), (1, group_size / width)].map(|(axis, side)| {
            let id = cursor.builtin(Builtin::GlobalId(axis));
            [Binary::Div, Binary::Rem].map(|op| cursor.binary_u32(op, id, side))
        });
        let [zero, width] = [0, width].map(|number| cursor.u32(number));
        let (local_id, counts) = (cursor.multiply_add(y, width, x), [along, down, 1].map(|count| cursor.u32(count)));
        let pitch = cursor.u32(columns);
        let group = if down == 1 { [cursor.multiply_add(row, pitch, column), zero, zero] } else { [column, row, zero] };
        let (body, ()) = cursor.nested(|cursor| cursor.with_group_id(body, group, counts, [group_size, 1, 1]));
        cursor.with_builtins(body, |_, builtin| match builtin {
            Builtin::LocalId(axis) => Some(if axis == 0 { local_id } else { zero }),
            _ => None,
        });
    });
    simplify(&mut tiled, params);
    free(&mut tiled, threads, threads, params, span);
    stores_are_owned(&tiled).then_some(tiled)
}
