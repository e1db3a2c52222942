//! Fuses neighbouring launches that read the same buffer, on grids that differ only by their halos (part of the
//! pass `bands`).
//!
//! Vertical fusion joins threads that have the same number, which on such grids are not in the same place. Here threads
//! join by their coordinates. Where both launches have a thread, the two share their loads and what follows from those:
//!
//! ```text
//! 101 x 100:  f[y, x] = u[y, x + 1] - u[y, x]            101 x 101:  if x < 100 && y < 100
//! 100 x 101:  g[y, x] = u[y + 1, x] - u[y, x]      =>                    c = u[y, x]; f[y, x] = ..; g[y, x] = ..
//!                                                                    else each as it was, within its own grid
//! ```

use std::sync::Arc;

use super::merge::{Part, finish, merge};
use crate::flow::{Body, Count, Flow, Item, ParamTable, Sketch, Task, Uses};
use crate::ir::{Builtin, Cursor, Emit, If, Kernel, StmtKind};
use crate::passes::optimize::bands::is_large_stencil;
use crate::passes::optimize::blocks::for_each_block;
use crate::passes::simplify::simplify;
use crate::passes::{Context, Pass, Tally};

/// The most statements in the launches together. The fused kernel has each of them twice.
const MAX_SIZE: usize = 300;
/// How many threads two grids may differ by, along each axis.
const MAX_HALO: u32 = 16;

pub fn fuse_siblings(flow: &mut Flow, context: &mut Context<'_>) {
    for_each_block(flow, context, |items, around, flow, context| {
        fuse_in_block(items, around.limits.max_bindings, &flow.params, context);
    });
}

fn fuse_in_block(items: &mut Vec<Item>, max_bindings: u32, params: &ParamTable, context: &mut Context<'_>) {
    let mut rest = std::mem::take(items).into_iter().peekable();
    while let Some(first) = rest.next() {
        let mut group = vec![first];
        while let Some(next) = rest.next_if(|next| joins(&group, next, max_bindings, context)) {
            group.push(next);
        }
        let tasks: Vec<&Task> = group.iter().filter_map(Item::as_task).collect();
        let weld = |parts: &[Part], lengths| Some(by_coordinates(parts, lengths, params));
        match (tasks.len() > 1).then(|| merge(Pass::Bands, &tasks, context, weld)).flatten() {
            Some(fused) => {
                context.decide(Tally::None, format!("fused {}: they read the same rows", fused.name()));
                items.push(Item::Task(fused));
            }
            None => items.extend(group),
        }
    }
}

/// Whether an item may run at the same time as a group, and reads a grid that one of them does.
fn joins(group: &[Item], next: &Item, max_bindings: u32, context: &Context<'_>) -> bool {
    let Some(tasks) = group.iter().chain([next]).map(Item::as_task).collect::<Option<Vec<&Task>>>() else {
        return false;
    };
    let (own, others) = (tasks[group.len()], &tasks[..group.len()]);
    let is_near = |other: &&Task| {
        let mut extents = own.body.grid.iter().zip(other.body.grid).filter_map(|(a, b)| a.fixed().zip(b.fixed()));
        extents.all(|(a, b)| a.abs_diff(b) <= (a / 8).min(MAX_HALO))
    };
    let reads_grid = |task: &Task, buffer| {
        task.footprints().any(|(own, used)| own == buffer && used.bytes_touched(false) >= task.body.work.threads)
    };
    tasks.iter().all(|task| is_large_stencil(task, context))
        && others.iter().all(is_near)
        && tasks.iter().map(|task| task.body.size).sum::<usize>() <= MAX_SIZE
        && tasks.iter().map(|task| task.buffers.len()).sum::<usize>() <= max_bindings as usize
        && own.buffers.iter().any(|&it| reads_grid(own, it) && others.iter().any(|other| reads_grid(other, it)))
        && group.iter().all(|other| Uses::of(other).conflicts(&Uses::of(next)).next().is_none())
}

fn by_coordinates(parts: &[Part], lengths: Vec<u64>, params: &ParamTable) -> Arc<Body> {
    let grids: Vec<[u32; 3]> = parts.iter().filter_map(|part| part.body.fixed_grid()).collect();
    let [common, all] = [u32::min, u32::max]
        .map(|pick| [0, 1, 2].map(|axis| grids.iter().map(|grid| grid[axis]).reduce(pick).unwrap_or(0)));
    let mut sketch = Sketch { kernel: Kernel::new(None), grid: all.map(Count::Fixed), lengths };
    sketch.kernel.rebuild(|cursor, _| {
        let ids = cursor.ids(Builtin::GlobalId);
        let within =
            |cursor: &mut Cursor<'_>, grid: [u32; 3]| cursor.all_within(ids.into_iter().zip(grid.map(|end| 0..end)));
        let write = |cursor: &mut Cursor<'_>, part: &Part| {
            let body = part.import(cursor);
            cursor.with_global_id(body, ids);
        };
        let condition = within(cursor, common);
        let (then, ()) = cursor.nested(|cursor| parts.iter().for_each(|part| write(cursor, part)));
        let (otherwise, ()) = cursor.nested(|cursor| {
            for (part, &grid) in parts.iter().zip(&grids) {
                let has_thread = within(cursor, grid);
                cursor.when(has_thread, |cursor| write(cursor, part));
            }
        });
        cursor.push(StmtKind::If(If { condition, then, otherwise, merges: Vec::new() }));
    });
    simplify(&mut sketch, params);
    finish(sketch, parts)
}
