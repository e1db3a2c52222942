//! Writes the kernel for [vertical fusion](super::same_thread). The group's members follow one another, and thread `t`
//! of the fused launch does the work of thread `t` of each.

use std::sync::Arc;

use super::forward::forward_stores;
use super::group::Host;
use super::jam::jam_loops;
use super::merge::{Part, finish_in_order};
use crate::flow::{Body, Count, Extent, Extents, ONE, ParamTable, Sketch};
use crate::ir::{Binary, Builtin, Compare, Cursor, Emit, Kernel, Value};
use crate::passes::simplify::simplify;

pub fn weld(parts: &[Part], lengths: Vec<u64>, params: &mut ParamTable) -> Arc<Body> {
    let host = parts.iter().find_map(|part| Host::of(&part.body));
    let grid = host.map_or_else(|| free_grid(parts, params), |host| host.grid);
    let total = if host.is_none() { free_threads(parts, &grid, params) } else { None };

    let mut kernel = Kernel::new(host.map(|host| host.workgroup));
    kernel.rebuild(|cursor, _| {
        let (number, numbered) = thread_number(cursor, host, &grid, params);
        for part in parts {
            let body = part.import(cursor);
            if part.body.kernel.workgroup.is_some() || host.is_none() && part.body.grid == grid {
                cursor.append(body);
                continue;
            }
            let mut runs = numbered;
            if let Some(count) = part.body.units(params).filter(|&count| Some(count) != total) {
                let count = params.emit_extent(count, cursor);
                let inside = cursor.compare(Compare::Lt, number, count);
                runs = cursor.binary(Binary::And, runs, inside);
            }
            cursor.when(runs, |cursor| {
                let ids = params.emit_coordinates(number, &part.body.grid, cursor);
                cursor.with_global_id(body, ids);
            });
        }
    });
    let mut sketch = Sketch { kernel, grid, lengths };
    simplify(&mut sketch, params);
    if forward_stores(&mut sketch) | jam_loops(&mut sketch.kernel) {
        simplify(&mut sketch, params);
    }
    finish_in_order(sketch, parts)
}

/// A grid with a thread for every part's, and with the rows of the first part that has any.
fn free_grid(parts: &[Part], params: &mut ParamTable) -> Extents {
    let mut counts: Vec<Extent> = Vec::new();
    for count in parts.iter().filter_map(|part| part.body.units(params)) {
        counts.extend((!counts.contains(&count)).then_some(count));
    }
    let most = counts.iter().copied().reduce(|a, b| params.combine(Binary::Max, a, b)).unwrap_or(ONE);
    let Some(mut grid) = parts.iter().map(|part| part.body.grid).find(|grid| grid[1] != ONE) else {
        return [most, ONE, ONE];
    };
    if counts.len() > 1 {
        let outer = if grid[2] == ONE { 1 } else { 2 };
        let (Some(Count::Fixed(inner)), Count::Fixed(most)) = (params.product(&grid[..outer]), most) else {
            return [most, ONE, ONE];
        };
        grid[outer] = Count::Fixed(most.div_ceil(inner));
    }
    grid
}

/// The threads in the [`free_grid`].
fn free_threads(parts: &[Part], grid: &Extents, params: &mut ParamTable) -> Option<Extent> {
    match parts.iter().find(|part| part.body.grid == *grid) {
        Some(part) => part.body.units(params),
        None => params.product(grid),
    }
}

/// The thread's number, and whether it has one.
fn thread_number(cursor: &mut Cursor<'_>, host: Option<Host>, grid: &Extents, params: &ParamTable) -> (Value, Value) {
    let [x, y, z] = cursor.ids(Builtin::GlobalId);
    match host {
        None => (params.emit_number(Builtin::GlobalId, grid, cursor), cursor.bool(true)),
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
