//! Promotes a temporary to workgroup memory (part of the pass `same-workgroup`).
//!
//! Fusion can leave a temporary that only one launch touches, with each workgroup keeping to a part of its own. Its
//! values need never reach the device's memory:
//!
//! ```text
//! t[64 * g + k] = x[64 * g + k]               shared[k] = x[64 * g + k]
//! barrier                               =>    barrier
//! y[64 * g + k] = t[64 * g + 63 - k]          y[64 * g + k] = shared[63 - k]
//! ```
//!
//! Such a launch reads only what it has stored. Otherwise the temporary's zeroing would be a second launch that touches
//! it.

use std::sync::Arc;

use super::merge::{Part, finish};
use crate::flow::{Body, Count, Flow, Item, ParamTable, Sketch};
use crate::graph::{BufferId, Role};
use crate::ir::{Binary, Builtin, Emit, Memory, Type, walk};
use crate::passes::optimize::blocks::for_each_block;
use crate::passes::simplify::simplify;
use crate::passes::{Context, Tally};
use crate::target::Machine;

/// With more, too few workgroups would fit on a multiprocessor, or a core's cache would not hold it.
const MAX_BYTES_ON_GPU: u64 = 36 << 10;
const MAX_BYTES_ON_HOST: u64 = 256 << 10;

pub fn keep_temporaries_in_workgroups(flow: &mut Flow, context: &mut Context<'_>) {
    let mut users = flow.buffers.table(0_usize);
    count_users(&flow.items, &mut |buffer| users[buffer] += 1);
    let most = if context.target.machine == Machine::Host { MAX_BYTES_ON_HOST } else { MAX_BYTES_ON_GPU };
    for_each_block(flow, context, |items, around, flow, context| {
        let most = most.min(around.limits.max_workgroup_memory_bytes.into());
        for item in items {
            let Item::Task(task) = item else { continue };
            for (slot, &buffer) in task.buffers.iter().enumerate() {
                let is_own = users[buffer] == 1 && flow.buffers[buffer].role == Role::Temp;
                let Some(share) = is_own.then(|| Share::of(&task.body, slot)).flatten() else { continue };
                if task.body.kernel.workgroup_bytes() + (u64::from(share.len) * share.ty.size()).next_multiple_of(16)
                    > most
                {
                    continue;
                }
                let slots = (0..task.buffers.len() as u32).map(Some).collect();
                let work = task.body.work;
                let mut body =
                    finish(share.moved(&task.body, slot, &flow.params), &[Part { body: task.body.clone(), slots }]);
                if let Some(body) = Arc::get_mut(&mut body) {
                    (body.work.threads, body.work.operations) = (work.threads, work.operations);
                }
                task.body = body;
                let name = &flow.buffers[buffer].name;
                context.decide(
                    Tally::None,
                    format!("moved {name} to workgroup memory: each workgroup uses only its own part"),
                );
            }
        }
    });
}

fn count_users(items: &[Item], count: &mut impl FnMut(BufferId)) {
    for item in items {
        match item {
            Item::Task(task) => {
                task.footprints().for_each(|(buffer, _)| count(buffer));
                for extent in task.body.grid {
                    if let Count::Stored(word) = extent {
                        (0..2).for_each(|_| count(word.allocation));
                    }
                }
            }
            Item::Loop(repeat) => {
                repeat
                    .control_reads()
                    .map(|(buffer, _)| buffer)
                    .chain(repeat.counter_cell().map(|word| word.allocation))
                    .for_each(&mut *count);
                count_users(&repeat.body, count);
            }
            Item::Barrier => {}
        }
    }
}

/// Workgroup `g` touches only `len` cells from `first + g * stride` on.
#[derive(Clone, Copy)]
struct Share {
    ty: Type,
    first: u32,
    stride: u32,
    len: u32,
}

impl Share {
    fn of(body: &Body, slot: usize) -> Option<Share> {
        let footprint = &body.footprints[slot];
        let is_counted = !body.has_stored_grid();
        (body.kernel.workgroup.is_some() && body.product.is_none() && is_counted && footprint.writes()).then_some(())?;
        let (mut types, mut is_plain) = (Vec::new(), true);
        walk(&body.kernel.body, &mut |stmt| {
            if let Some(access) =
                stmt.kind.access().filter(|access| body.kernel.memories[access.memory] == Memory::Binding(slot as u32))
            {
                types.push(access.ty);
                is_plain &= !stmt.kind.is_atomic();
            }
        });
        let ty = *types.first().filter(|ty| is_plain && ty.size() >= 4 && types.iter().all(|other| other == *ty))?;
        let owners: Vec<_> = footprint.uses.iter().map(|found| found.group_owner.as_ref()).collect::<Option<_>>()?;
        let (start, end) = (
            owners.iter().map(|owner| owner.offsets.start).min()?,
            owners.iter().map(|owner| owner.offsets.end).max()?,
        );
        let stride = owners[0].stride;
        (owners.iter().all(|owner| owner.stride == stride) && stride.is_none_or(|stride| end - start <= stride))
            .then_some(())?;
        let cells = |bytes: i64| u32::try_from(bytes / ty.size() as i64).ok();
        Some(Share {
            ty,
            first: cells(start)?,
            stride: cells(stride.unwrap_or(0))?,
            len: cells(end - start).filter(|&len| len > 0)?,
        })
    }

    fn moved(self, body: &Body, slot: usize, params: &ParamTable) -> Sketch {
        let mut sketch = Sketch::clone(body);
        let from = sketch.kernel.binding_memory(slot as u32);
        let to = sketch.kernel.memories.push(Memory::Workgroup { ty: self.ty, len: self.len, zeroed: false });
        sketch.kernel.rebuild(|cursor, rest| {
            let group = params.emit_number(Builtin::GroupId, &body.grid, cursor);
            let [stride, first] = [self.stride, self.first].map(|number| cursor.u32(number));
            let start = cursor.multiply_add(group, stride, first);
            cursor.rewrite(rest, &mut |cursor, mut kind| {
                if let Some(access) = kind.access_mut().filter(|access| access.memory == from) {
                    (access.memory, access.index) = (to, cursor.binary(Binary::Sub, access.index, start));
                }
                cursor.push(kind);
            });
        });
        simplify(&mut sketch, params);
        sketch
    }
}
