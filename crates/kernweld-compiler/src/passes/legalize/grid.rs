//! Gives a GPU's launches workgroups, and grids that it accepts.
//!
//! A free kernel's threads are grouped, under a guard for the last workgroup. A CUDA graph cannot change a grid on the
//! device, and wgpu zeroes an indirect count above its cap. So a grid that is too large, or not known when the launch
//! is recorded, is *virtualized*, as in Futhark: a fixed number of workgroups loop over it.
//!
//! ```text
//! body(g)      count[0] workgroups    =>    for v in g..count[0], step G      G workgroups
//!                                               body(v)
//! ```

use crate::flow::{Count, Extent, ParamTable, Sketch};
use crate::ir::{Binary, Builtin, Carry, Compare, Cursor, Emit, Fence, Loop, StmtKind, Type, Value, any_stmt};
use crate::target::{Machine, Target};

const GROUP_THREADS: u32 = 256;
/// A small launch gets smaller workgroups, down to this, so that it still reaches many multiprocessors.
const MIN_GROUP_THREADS: u32 = 64;
/// Threads that loop run long enough for each warp to be worth a multiprocessor of its own.
const MIN_LOOPING_THREADS: u32 = 32;
/// Rows of this many threads make whole cache lines, and leave a workgroup several rows of a stencil to share.
const TILE_WIDTH: u32 = 32;
/// In a resizable graph, a longer axis is taken to have any length, so that its workgroups stay the same.
const MIN_RESIZED_EXTENT: u32 = 9;

/// Groups a free kernel's threads.
pub(super) fn form_workgroups(sketch: &mut Sketch, target: &Target, params: &mut ParamTable) {
    let threads = sketch.grid;
    let steady =
        threads.map(|extent| extent.fixed().filter(|&count| !params.is_resizable || count < MIN_RESIZED_EXTENT));
    let most = steady.map(|count| count.map_or(1 << 16, |count| count.clamp(1, 1 << 16).next_power_of_two()));
    let total = most.iter().fold(1_u32, |product, &extent| product.saturating_mul(extent));
    let loops = any_stmt(&sketch.kernel.body, &StmtKind::is_loop);
    let mut room = (total / GROUP_THREADS)
        .clamp(if loops { MIN_LOOPING_THREADS } else { MIN_GROUP_THREADS }, GROUP_THREADS)
        .min(1 << target.limits.max_workgroup_threads.ilog2());
    let mut size = [1; 3];
    for axis in 0..3 {
        let left_to_others =
            if axis == 0 { most[1].saturating_mul(most[2]).min((room / TILE_WIDTH).max(1)) } else { 1 };
        size[axis] = most[axis].min(room / left_to_others).min(1 << target.limits.max_workgroup_size[axis].ilog2());
        room /= size[axis];
    }
    sketch.kernel.workgroup = Some(size);
    sketch.grid = [0, 1, 2].map(|axis| params.div_ceil(threads[axis], Count::Fixed(size[axis])));
    sketch.kernel.rebuild(|cursor, body| {
        let mut inside = cursor.bool(true);
        for (axis, extent) in (0..).zip(threads) {
            let (id, end) = (cursor.builtin(Builtin::GlobalId(axis)), params.emit_extent(extent, cursor));
            let below = cursor.compare(Compare::Lt, id, end);
            inside = cursor.binary(Binary::And, inside, below);
        }
        cursor.when(inside, |cursor| cursor.append(body));
    });
}

/// Runs a grid that is too large, or not known when the launch is recorded, as a loop over virtual workgroups.
/// `stored` has the binding of each stored count. `most` limits the workgroups of all axes together.
pub(super) fn fit(
    sketch: &mut Sketch,
    stored: [Option<u32>; 3],
    most: Option<u32>,
    target: &Target,
    params: &mut ParamTable,
) {
    let (wanted, caps) = (sketch.grid, target.limits.max_workgroups);
    let fits = |counts: [u32; 3]| {
        counts.into_iter().zip(caps).all(|(count, cap)| count <= cap)
            && most.is_none_or(|most| counts.into_iter().fold(1, u32::saturating_mul) <= most)
    };
    if sketch.fixed_grid().is_some_and(fits) {
        return;
    }
    let size = sketch.kernel.workgroup.unwrap_or([1; 3]);
    let real = real_workgroups(&wanted, size.iter().product(), caps[0].min(most.unwrap_or(u32::MAX)), target, params);
    sketch.grid = [real, Count::Fixed(1), Count::Fixed(1)];
    let memories = stored.map(|slot| slot.map(|slot| sketch.kernel.binding_memory(slot)));
    let reuses_memory = sketch.kernel.workgroup_bytes() > 0;
    sketch.kernel.rebuild(|cursor, body| {
        let counts = [0, 1, 2].map(|axis| match (wanted[axis], memories[axis]) {
            (Count::Stored(word), Some(memory)) => {
                let cell = cursor.cell(memory, Type::U32, word.index);
                cursor.load(cell)
            }
            (extent, _) => params.emit_extent(extent, cursor),
        });
        let axes = wanted.iter().rposition(|&extent| extent != Count::Fixed(1)).unwrap_or(0) + 1;
        let stride = params.emit_extent(real, cursor);
        for_each_position(cursor, &counts[..axes], stride, |cursor, position| {
            let id = [0, 1, 2].map(|axis| position.get(axis).copied().unwrap_or_else(|| cursor.u32(0)));
            cursor.with_group_id(body, id, counts, size);
            if reuses_memory {
                cursor.push(StmtKind::Barrier(Fence::Workgroup));
            }
        });
    });
}

/// How many workgroups share out the virtual ones.
fn real_workgroups(
    wanted: &[Extent; 3],
    group_threads: u32,
    cap: u32,
    target: &Target,
    params: &mut ParamTable,
) -> Extent {
    if let Some(total) = wanted.iter().try_fold(1_u128, |product, extent| Some(product * u128::from(extent.fixed()?))) {
        return Count::Fixed(total.div_ceil(total.div_ceil(cap.into()).max(1)) as u32);
    }
    if target.machine == Machine::Wgpu && !wanted.iter().any(Count::is_stored) {
        // Its commands are recorded anew for each run, so the grid can follow the params.
        let cap = Count::Fixed(cap.min(0xFFFF));
        return wanted.iter().fold(Count::Fixed(1), |product, &extent| {
            let factor = params.combine(Binary::Min, extent, cap);
            let product = params.combine(Binary::Mul, product, factor);
            params.combine(Binary::Min, product, cap)
        });
    }
    Count::Fixed((target.resident_threads / group_threads.max(MIN_GROUP_THREADS)).clamp(1, cap))
}

/// Loops over this workgroup's share of the positions in a grid. It counts digit by digit, since the grid may have
/// more than 2^32 positions.
fn for_each_position(
    cursor: &mut Cursor<'_>,
    counts: &[Value],
    stride: Value,
    visit: impl FnOnce(&mut Cursor<'_>, &[Value]),
) {
    let last = counts.len() - 1;
    let first = cursor.builtin(Builtin::GroupId(0));
    let [initial, step] = [first, stride].map(|mut rest| {
        let mut digits = Vec::new();
        for &count in &counts[..last] {
            digits.push(cursor.binary(Binary::Rem, rest, count));
            rest = cursor.binary(Binary::Div, rest, count);
        }
        digits.push(rest);
        digits
    });
    let [zero, one] = [0, 1].map(|number| cursor.u32(number));
    let end = counts[..last].iter().fold(counts[last], |end, &count| {
        let is_empty = cursor.compare(Compare::Eq, count, zero);
        cursor.select(is_empty, zero, end)
    });
    let [current, result] =
        [(); 2].map(|()| counts.iter().map(|_| cursor.kernel().types.push(Type::U32)).collect::<Vec<_>>());
    let (test, condition) = cursor.nested(|cursor| cursor.compare(Compare::Lt, current[last], end));
    let (body, carried) = cursor.nested(|cursor| {
        visit(cursor, &current);
        let mut carry = zero;
        let digit = |axis: usize| {
            let added = cursor.binary(Binary::Add, step[axis], carry);
            let room = cursor.binary(Binary::Sub, counts[axis], current[axis]);
            let overflows = cursor.compare(Compare::Le, room, added);
            let wrapped = if axis == last { counts[axis] } else { cursor.binary(Binary::Sub, added, room) };
            let sum = cursor.binary(Binary::Add, current[axis], added);
            carry = cursor.select(overflows, one, zero);
            Carry {
                current: current[axis],
                initial: initial[axis],
                next: cursor.select(overflows, wrapped, sum),
                result: result[axis],
            }
        };
        (0..=last).map(digit).collect()
    });
    cursor.push(StmtKind::Loop(Loop { carried, test, condition, body, finite: true }));
}
