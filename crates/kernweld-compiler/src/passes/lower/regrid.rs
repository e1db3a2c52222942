//! Frees a kernel from its workgroups, and gives it the plainest grid that does the same work.
//!
//! Two kernels that visit the same elements then have the same grid and the same indices, however they were spelled:
//! the grid is cut to the threads that have an effect, which folds the guard away; its axes are ordered as memory is;
//! and it is one-dimensional unless the kernel needs coordinates.

use super::hoist::HostValues;
use crate::analysis::{Interval, Site, Sites, is_index};
use crate::diagnostic::Span;
use crate::flow::{Extent, Extents, Sketch};
use crate::ir::{Binary, Builtin, Compare, Emit, If, Loop, Memory, Op, Stmt, StmtKind, Type, Value, any_stmt, walk};
use crate::passes::simplify::{remove_dead_code, simplify};
use crate::plan::{Count, ParamTable};

/// Shorter rows would leave the lanes of a vector or a warp idle.
const MIN_ROW: u32 = 16;
/// In cells. A store that starts further in is more likely to go to a range of its buffer.
const MAX_BORDER: u32 = 8;
const ONE: Extent = Count::Fixed(1);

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
    !sketch.grid.iter().any(|extent| matches!(extent, Count::Stored(_)))
        && sketch.kernel.workgroup_bytes() == 0
        && !any_stmt(&sketch.kernel.body, &needs_group)
}

/// `threads` are those that run, and `requested` those that were asked for before rounding.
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
    if let Some(plain) = without_stride_loop(sketch, params) {
        *sketch = plain;
    }
    trim(sketch, requested, params);
    if sketch.grid[1..] != [ONE; 2] && !sketch.grid.contains(&Count::Fixed(0)) {
        order_axes(sketch, params);
        flatten(sketch, params, span);
    }
    unflatten(sketch, params);
}

/// The freed kernel with its threads in one line, workgroup after workgroup, if that is how it numbers them itself.
fn numbered_by_workgroup(sketch: &Sketch, params: &mut ParamTable, span: Span) -> Option<Sketch> {
    let size = sketch.kernel.workgroup.filter(|size| size[1..] != [1; 2])?;
    let names_lane = |kind: &StmtKind| matches!(kind, StmtKind::Let(_, Op::Builtin(Builtin::LocalId(_))));
    any_stmt(&sketch.kernel.body, &names_lane).then_some(())?;
    let (lanes, groups) = (size.iter().product(), params.limited_product(&sketch.grid, span)?);
    let threads = [params.limited_product(&[groups, Count::Fixed(lanes)], span)?, ONE, ONE];
    let mut line = Sketch { grid: [groups, ONE, ONE], ..sketch.clone() };
    line.kernel.workgroup = Some([lanes, 1, 1]);
    line.kernel.rebuild(|cursor, body| {
        let [lane, group] = [Builtin::LocalId(0), Builtin::GroupId(0)].map(|id| cursor.builtin(id));
        let local = coordinates(lane, &size.map(Count::Fixed), params, cursor);
        let group = coordinates(group, &sketch.grid, params, cursor);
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
fn in_tiles(sketch: &Sketch, params: &mut ParamTable, span: Span) -> Option<Sketch> {
    let ([lanes, 1, 1], [Count::Fixed(along), Count::Fixed(down), ONE]) = (sketch.kernel.workgroup?, sketch.grid)
    else {
        return None;
    };
    // The tiles may be in a line too.
    let folds = |columns: &u32| down == 1 && (2..along).contains(columns) && along.is_multiple_of(*columns);
    let columns = divisors(sketch, Builtin::GroupId(0)).into_iter().flatten().find(folds).unwrap_or(along);
    let rows = Some(along.checked_div(columns)? * down).filter(|&rows| rows >= 2)?;
    let mut widths = divisors(sketch, Builtin::LocalId(0)).into_iter().flatten();
    let width = widths.find(|&width| (2..lanes).contains(&width) && lanes.is_multiple_of(width))?;
    let threads = [columns.checked_mul(width)?, rows.checked_mul(lanes / width)?, 1].map(Count::Fixed);
    let mut tiled = sketch.clone();
    tiled.kernel.workgroup = None;
    tiled.grid = threads;
    tiled.kernel.rebuild(|cursor, body| {
        let [[column, x], [row, y]] = [(0, width), (1, lanes / width)].map(|(axis, side)| {
            let id = cursor.builtin(Builtin::GlobalId(axis));
            [Binary::Div, Binary::Rem].map(|op| cursor.binary_u32(op, id, side))
        });
        let [zero, width] = [0, width].map(|number| cursor.u32(number));
        let (lane, counts) = (cursor.multiply_add(y, width, x), [along, down, 1].map(|count| cursor.u32(count)));
        let pitch = cursor.u32(columns);
        let group = if down == 1 { [cursor.multiply_add(row, pitch, column), zero, zero] } else { [column, row, zero] };
        let (body, ()) = cursor.nested(|cursor| cursor.with_group_id(body, group, counts, [lanes, 1, 1]));
        cursor.with_builtins(body, |_, builtin| match builtin {
            Builtin::LocalId(axis) => Some(if axis == 0 { lane } else { zero }),
            _ => None,
        });
    });
    simplify(&mut tiled, params);
    free(&mut tiled, threads, threads, params, span);
    stores_are_owned(&tiled).then_some(tiled)
}

/// Whether each thread stores only near the cell of its number.
pub(super) fn stores_are_owned(sketch: &Sketch) -> bool {
    let sites = sketch.sites();
    let numbering = sketch.numbering(&sites);
    stores(sketch, &sites).all(|site| sites.use_of(site, numbering.as_ref(), u64::MAX).owner.is_some())
}

/// Whether no thread touches what another writes.
pub(super) fn has_independent_threads(sketch: &Sketch) -> bool {
    let footprints = sketch.clone().analyze().footprints;
    footprints
        .iter()
        .all(|footprint| footprint.uses.iter().all(|a| footprint.uses.iter().all(|b| a.stays_in_thread(b))))
}

pub(super) fn only_computes(stmt: &Stmt) -> bool {
    matches!(stmt.kind, StmtKind::Let(_, op) if op.is_pure() || matches!(op, Op::Load(_)))
}

/// The one statement of a block that has an effect.
fn only_effect(block: &[Stmt]) -> Option<&StmtKind> {
    let mut effects = block.iter().filter(|stmt| !only_computes(stmt));
    effects.next().filter(|_| effects.next().is_none()).map(|stmt| &stmt.kind)
}

fn stores<'a>(sketch: &'a Sketch, sites: &'a Sites) -> impl Iterator<Item = &'a Site> {
    sites.sites.iter().filter(|site| site.writes && sketch.binding(site).is_some())
}

/// Drops the threads at the end of each axis that store nothing.
pub fn trim(sketch: &mut Sketch, requested: Extents, params: &mut ParamTable) {
    let sites = sketch.sites();
    let mut grid = sketch.grid;
    for (axis, extent) in (0..).zip(&mut grid) {
        let id = Builtin::GlobalId(axis);
        let Some(last) = stores(sketch, &sites).map(|site| sites.id_range(site, id).hi).max() else { return };
        let bounds = |site: &Site| -> Vec<Value> {
            let bound = |&condition: &Value| match sites.facts.op(condition) {
                Some(Op::Compare(Compare::Lt, lesser, bound))
                    if Some(lesser) == sites.id(id) && sites.facts.constant(bound).is_none() =>
                {
                    Some(bound)
                }
                _ => None,
            };
            site.conditions.iter().filter_map(bound).collect()
        };
        let mut by_param = None;
        if extent.fixed().is_none() {
            let common = stores(sketch, &sites)
                .map(bounds)
                .reduce(|all, own| all.into_iter().filter(|bound| own.contains(bound)).collect());
            let mut host = HostValues::new(&sketch.kernel);
            by_param = common.into_iter().flatten().find_map(|bound| host.slot(bound, params)).map(Count::Param);
        }
        *extent = match (by_param, u32::try_from((last + 1).max(0))) {
            (Some(bound), _) if bound == requested[usize::from(axis)] => bound,
            (Some(bound), _) => params.combine(Binary::Min, *extent, bound),
            // Under a param the guard stays, since it is all that tells the analysis that an index cannot wrap.
            (None, Ok(count)) if let Count::Fixed(threads) = *extent => Count::Fixed(threads.min(count)),
            (None, _) => *extent,
        };
    }
    if std::mem::replace(&mut sketch.grid, grid) != grid {
        simplify(sketch, params);
    }
}

/// Gives each pass of `for (i = id; i < n; i += threads)` a thread of its own, if the passes are independent.
fn without_stride_loop(sketch: &Sketch, params: &mut ParamTable) -> Option<Sketch> {
    let (guard, effect) = match only_effect(&sketch.kernel.body)? {
        StmtKind::If(If { condition, then, otherwise, merges }) if otherwise.is_empty() && merges.is_empty() => {
            (Some(*condition), only_effect(then)?)
        }
        effect => (None, effect),
    };
    let StmtKind::Loop(Loop { carried, test, condition, .. }) = effect else { return None };
    let ([counter], [_], [threads, ONE, ONE]) = (&carried[..], &test[..], sketch.grid) else { return None };
    let definitions = sketch.kernel.definitions();
    let mut host = HostValues::new(&sketch.kernel);
    let mut extent = |value: Value| host.extent(value, params);
    let (Op::Compare(Compare::Lt, tested, end), Op::Binary(Binary::Add, a, b)) =
        (definitions[*condition]?, definitions[counter.next]?)
    else {
        return None;
    };
    let step = if a == counter.current { b } else { Some(a).filter(|_| b == counter.current)? };
    let count = extent(end)?;
    // A test around the loop may only repeat its first.
    guard
        .is_none_or(|guard| definitions[guard] == Some(Op::Compare(Compare::Lt, counter.initial, end)))
        .then_some(())?;
    let (ty, fixed) = (sketch.kernel.types[counter.current], count.fixed().zip(threads.fixed()));
    // A signed param may be negative.
    let wraps =
        fixed.map_or(ty != Type::U32, |(count, threads)| i128::from(count) + i128::from(threads) > Interval::of(ty).hi);
    let start = if let Some(Op::Bitcast(id)) = definitions[counter.initial] { id } else { counter.initial };
    let starts_at_id = is_index(ty) && definitions[start] == Some(Op::Builtin(Builtin::GlobalId(0)));
    let keeps_state = sketch.kernel.memories.items().iter().any(|memory| matches!(memory, Memory::Private { .. }));
    // With no threads at all, the loop visits nothing.
    let count = match threads {
        Count::Fixed(0) => return None,
        _ if !starts_at_id || tested != counter.current || extent(step)? != threads || wraps || keeps_state => {
            return None;
        }
        Count::Fixed(_) => count,
        _ => {
            let any = params.combine(Binary::Min, threads, ONE);
            params.combine(Binary::Mul, count, any)
        }
    };

    let mut plain = Sketch { grid: [count, ONE, ONE], ..sketch.clone() };
    plain.kernel.rebuild(|cursor, body| {
        let (element, stride) = (cursor.builtin(Builtin::GlobalId(0)), params.emit_extent(threads, cursor));
        let (thread, zero) = (cursor.binary(Binary::Rem, element, stride), cursor.u32(0));
        let unguarded = body.into_iter().flat_map(|stmt| match stmt.kind {
            StmtKind::If(branch) => branch.then,
            _ => vec![stmt],
        });
        for stmt in unguarded {
            match stmt.kind {
                StmtKind::Loop(repeat) => {
                    cursor.define(counter.current, element);
                    cursor.define(counter.result, element);
                    cursor.append(repeat.test.into_iter().chain(repeat.body));
                }
                _ => cursor.with_global_id(vec![stmt], [thread, zero, zero]),
            }
        }
    });
    simplify(&mut plain, params);
    has_independent_threads(&plain).then_some(plain)
}

/// Makes x the axis along which the stores are closest together, and widens each axis to the pitch of the next. A grid
/// over the interior of an array gets threads for the border before it too, so that its ids are the array's coordinates.
fn order_axes(sketch: &mut Sketch, params: &ParamTable) {
    let mut axes: Vec<usize> = (0..3).filter(|&axis| sketch.grid[axis] != ONE).collect();
    let (mut widened, mut origin) = (sketch.grid, [0; 3]);
    let sites = sketch.sites();
    let nested_strides = |site: &Site| {
        let stride = |axis: usize| Some((site.index.coefficient(sites.id(Builtin::GlobalId(axis as u8))?), axis));
        let mut strides: Vec<(i64, usize)> =
            axes.iter().map(|&axis| stride(axis).filter(|(stride, _)| *stride > 0)).collect::<Option<_>>()?;
        strides.sort_unstable();
        let mut grid = sketch.grid;
        for pair in strides.windows(2) {
            let (pitch, extent) = (pair[1].0 / pair[0].0, i64::from(grid[pair[0].1].fixed()?));
            (pair[1].0 % pair[0].0 == 0 && (extent..=2 * extent).contains(&pitch)).then_some(())?;
            grid[pair[0].1] = Count::Fixed(pitch as u32);
        }
        let origin = border(site.index.constant, &strides, &sketch.grid, &mut grid).unwrap_or_default();
        Some((strides.into_iter().map(|(_, axis)| axis).collect(), grid, origin))
    };
    if let Some(found) = stores(sketch, &sites).find_map(nested_strides) {
        (axes, widened, origin) = found;
    }
    let old = sketch.grid;
    sketch.grid = [0, 1, 2].map(|position| axes.get(position).map_or(ONE, |&axis| widened[axis]));
    if sketch.grid == old && axes.is_sorted() {
        return;
    }
    sketch.kernel.rebuild(|cursor, body| {
        let (mut ids, mut inside) = ([cursor.u32(0); 3], cursor.bool(true));
        for (position, &axis) in (0..).zip(&axes) {
            let (id, first) = (cursor.builtin(Builtin::GlobalId(position)), cursor.u32(origin[axis]));
            let count = params.emit_extent(old[axis], cursor);
            let end = cursor.binary(Binary::Add, first, count);
            for side in [cursor.compare(Compare::Le, first, id), cursor.compare(Compare::Lt, id, end)] {
                inside = cursor.binary(Binary::And, inside, side);
            }
            ids[axis] = cursor.binary(Binary::Sub, id, first);
        }
        cursor.when(inside, |cursor| cursor.with_global_id(body, ids));
    });
    simplify(sketch, params);
}

/// The coordinates of the cell `first`, if they lie in the corner of a thin border around `grid`. It lengthens the last
/// axis of `widened` to match. `strides` are in order, each with its axis.
fn border(first: i64, strides: &[(i64, usize)], grid: &Extents, widened: &mut Extents) -> Option<[u32; 3]> {
    let (&(last_stride, last), inner) = strides.split_last()?;
    let thin = |cells: i64| u32::try_from(cells).ok().filter(|&cells| cells <= MAX_BORDER);
    let mut origin = [0; 3];
    for &(stride, axis) in inner {
        let pitch = widened[axis].fixed()?;
        let room = pitch - grid[axis].fixed()?;
        origin[axis] = thin((first / stride).checked_rem(pitch.into())?).filter(|&cells| cells <= room)?;
    }
    (origin != [0; 3]).then_some(())?;
    origin[last] = thin(first / last_stride)?;
    widened[last] = Count::Fixed(grid[last].fixed()?.checked_add(origin[last])?);
    Some(origin)
}

/// The coordinates of thread `number` of a grid.
pub fn coordinates(number: Value, grid: &Extents, params: &ParamTable, emit: &mut impl Emit) -> [Value; 3] {
    let (mut ids, mut rest) = ([emit.u32(0); 3], number);
    let last = grid.iter().rposition(|&extent| extent != ONE).unwrap_or(0);
    for axis in 0..last {
        let extent = params.emit_extent(grid[axis], emit);
        (ids[axis], rest) = (emit.binary(Binary::Rem, rest, extent), emit.binary(Binary::Div, rest, extent));
    }
    ids[last] = rest;
    ids
}

/// What the kernel divides its id by.
pub(super) fn id_divisors(sketch: &Sketch) -> Vec<Option<u32>> {
    divisors(sketch, Builtin::GlobalId(0))
}

fn divisors(sketch: &Sketch, builtin: Builtin) -> Vec<Option<u32>> {
    let definitions = sketch.kernel.definitions();
    let mut divisors = Vec::new();
    walk(&sketch.kernel.body, &mut |stmt| {
        if let StmtKind::Let(_, Op::Binary(Binary::Div | Binary::Rem, id, by)) = stmt.kind
            && definitions[id] == Some(Op::Builtin(builtin))
        {
            divisors.push(if let Some(Op::Const(by)) = definitions[by] { Some(by as u32) } else { None });
        }
    });
    divisors
}

/// Makes the grid one-dimensional, if the kernel only ever puts its coordinates together again.
fn flatten(sketch: &mut Sketch, params: &mut ParamTable, span: Span) {
    let Some(count) = params.limited_product(&sketch.grid, span).filter(|_| sketch.grid[1] != ONE) else { return };
    let mut flat = Sketch { grid: [count, ONE, ONE], ..sketch.clone() };
    flat.kernel.rebuild(|cursor, body| {
        let number = cursor.builtin(Builtin::GlobalId(0));
        let ids = coordinates(number, &sketch.grid, params, cursor);
        cursor.with_global_id(body, ids);
    });
    simplify(&mut flat, params);
    let needs_rows = |divisor: Option<u32>| match sketch.grid[0].fixed() {
        Some(width) => width >= MIN_ROW && divisor.is_some_and(|divisor| divisor.is_multiple_of(width)),
        None => divisor.is_none(),
    };
    if !id_divisors(&flat).into_iter().any(needs_rows) {
        *sketch = flat;
        if count.fixed().is_some() {
            trim(sketch, sketch.grid, params);
        }
    }
}

/// Gives rows to a kernel that takes its id apart with `/` and `%`.
fn unflatten(sketch: &mut Sketch, params: &ParamTable) {
    let [Count::Fixed(count), ONE, ONE] = sketch.grid else { return };
    let widths = id_divisors(sketch).into_iter().flatten();
    let Some(width) = widths.filter(|&width| (MIN_ROW..count).contains(&width) && count.is_multiple_of(width)).min()
    else {
        return;
    };
    sketch.grid = [Count::Fixed(width), Count::Fixed(count / width), ONE];
    sketch.kernel.rebuild(|cursor, body| {
        let [x, y] = [0, 1].map(|axis| cursor.builtin(Builtin::GlobalId(axis)));
        let [zero, width] = [0, width].map(|number| cursor.u32(number));
        let number = cursor.multiply_add(y, width, x);
        cursor.with_global_id(body, [number, zero, zero]);
    });
    simplify(sketch, params);
}
