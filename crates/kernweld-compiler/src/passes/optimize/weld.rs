//! Writes the kernel of a group: its members one after another, each on the threads that have its numbers.

use super::forward::forward_stores;
use super::group::{Group, Host};
use crate::Id;
use crate::diagnostic::Span;
use crate::flow::{Extent, Extents, Flow, Sketch, Task};
use crate::ir::{Binary, Builtin, Compare, Cursor, Emit, Kernel, Memory, MemoryId, Value};
use crate::passes::lower::regrid::coordinates;
use crate::passes::simplify::simplify;
use crate::plan::{Count, ParamTable};

const ONE: Extent = Count::Fixed(1);

pub(super) fn weld(group: Group, flow: &mut Flow) -> Task {
    let params = &mut flow.params;
    let buffers: Vec<_> = group.uses.keys().copied().collect();
    let grid = group.host.map_or_else(|| free_grid(&group, params), |host| host.grid);
    let total = if group.host.is_none() { params.product(&grid, Span::NONE) } else { None };

    let mut kernel = Kernel::new(group.host.map(|host| host.workgroup));
    kernel.memories = (0..buffers.len() as u32).map(Memory::Binding).collect();
    kernel.rebuild(|cursor, _| {
        let (number, numbered) = thread_number(cursor, group.host, &grid, params);
        for member in &group.members {
            let body = cursor.import(&member.body.kernel, |_, slot| {
                MemoryId::new(buffers.binary_search(&member.buffers[slot as usize]).unwrap_or(0))
            });
            if member.body.kernel.workgroup.is_some() || group.host.is_none() && member.body.grid == grid {
                cursor.append(body);
                continue;
            }
            let mut runs = numbered;
            if let Some(count) = params.product(&member.body.grid, Span::NONE).filter(|&count| Some(count) != total) {
                let count = params.emit_extent(count, cursor);
                let inside = cursor.compare(Compare::Lt, number, count);
                runs = cursor.binary(Binary::And, runs, inside);
            }
            cursor.when(runs, |cursor| {
                let ids = coordinates(number, &member.body.grid, params, cursor);
                cursor.with_global_id(body, ids);
            });
        }
    });
    let mut sketch =
        Sketch { kernel, grid, lengths: buffers.iter().map(|&buffer| flow.buffers[buffer].bytes()).collect() };
    simplify(&mut sketch, params);
    forward_stores(&mut sketch);
    simplify(&mut sketch, params);
    Task {
        body: sketch.finish(),
        buffers,
        origins: group.members.into_iter().flat_map(|member| member.origins).collect(),
    }
}

/// A grid with a thread for every member's, and with the rows of the first member that has any.
fn free_grid(group: &Group, params: &mut ParamTable) -> Extents {
    let counts = group.counts.iter().flatten().copied();
    let most = counts.reduce(|a, b| params.combine(Binary::Max, a, b)).unwrap_or(ONE);
    let Some(mut grid) = group.members.iter().map(|member| member.body.grid).find(|grid| grid[1] != ONE) else {
        return [most, ONE, ONE];
    };
    if group.counts.len() > 1 {
        let outer = if grid[2] == ONE { 1 } else { 2 };
        let (Some(Count::Fixed(inner)), Count::Fixed(most)) = (params.product(&grid[..outer], Span::NONE), most) else {
            return [most, ONE, ONE];
        };
        grid[outer] = Count::Fixed(most.div_ceil(inner));
    }
    grid
}

/// The thread's number, and whether it has one.
fn thread_number(cursor: &mut Cursor<'_>, host: Option<Host>, grid: &Extents, params: &ParamTable) -> (Value, Value) {
    let [x, y, z] = [0, 1, 2].map(|axis| cursor.builtin(Builtin::GlobalId(axis)));
    match host {
        None => {
            let [width, height] = [grid[0], grid[1]].map(|extent| params.emit_extent(extent, cursor));
            let row = cursor.multiply_add(z, height, y);
            (cursor.multiply_add(row, width, x), cursor.bool(true))
        }
        Some(Host { width: Some(width), .. }) => {
            let width = cursor.u32(width);
            (cursor.multiply_add(y, width, x), cursor.compare(Compare::Lt, x, width))
        }
        Some(_) => {
            let zero = cursor.u32(0);
            let [first_row, first_plane] = [y, z].map(|id| cursor.compare(Compare::Eq, id, zero));
            (x, cursor.binary(Binary::And, first_row, first_plane))
        }
    }
}
