//! Moves a thread's large arrays to a buffer, for wgpu.
//!
//! Graphics drivers expect small private arrays. With one of 20 KB, Mesa's compiles for over 20 s and NVIDIA's loses
//! the device. So each workgroup that runs gets a part of a scratch buffer, in which its threads' cells are interleaved:
//!
//! ```text
//! d[i]   =>   scratch[workgroup * part + start_of_d + i * threads + local_index]
//! ```
//!
//! A grid whose parts would take too much memory runs as a loop over [virtual workgroups](super::grid::fit).

use std::cmp::Reverse;

use crate::flow::{Count, ParamTable, Sketch};
use crate::ir::{Binary, Builtin, Emit, Kernel, Memory, MemoryId};
use crate::passes::simplify::remove_dead_code;
use crate::target::{Machine, Target};

/// The most bytes of arrays that stay private.
const MAX_PRIVATE_BYTES: u64 = 2048;
const MAX_SCRATCH_BYTES: u64 = 256 << 20;

pub(super) struct Spill {
    /// Each array, and the byte at which it starts in a workgroup's part.
    pub arrays: Vec<(MemoryId, u64)>,
    pub part_bytes: u64,
    /// The most workgroups that may run.
    pub workgroups: u32,
}

/// Whether a kernel has arrays to move.
pub(super) fn is_needed(kernel: &Kernel, target: &Target) -> bool {
    target.machine == Machine::Wgpu && kernel.private_bytes() > MAX_PRIVATE_BYTES
}

impl Spill {
    /// Takes the largest arrays first. `None` if not even one workgroup's would fit in a buffer.
    pub fn of(sketch: &Sketch, target: &Target) -> Option<Spill> {
        let sized = |(id, memory): (MemoryId, &Memory)| match *memory {
            Memory::Private { ty, len } => Some((u64::from(len) * ty.size(), id)),
            _ => None,
        };
        let mut private: Vec<_> = sketch.kernel.memories.iter().filter_map(sized).collect();
        private.sort_by_key(|&(bytes, _)| Reverse(bytes));
        let (mut left, threads) = (sketch.kernel.private_bytes(), sketch.group_threads());
        let (mut arrays, mut part_bytes) = (Vec::new(), 0_u64);
        for (bytes, id) in private {
            if left > MAX_PRIVATE_BYTES {
                arrays.push((id, part_bytes));
                part_bytes += (bytes * u64::from(threads)).next_multiple_of(8);
                left -= bytes;
            }
        }
        let fitting = MAX_SCRATCH_BYTES.min(target.limits.max_buffer_bytes).checked_div(part_bytes)? as u32;
        let is_fixed = sketch.fixed_grid().is_some();
        let workgroups = if is_fixed { fitting } else { fitting.min(target.resident_threads.div_ceil(threads)) };
        (workgroups > 0).then_some(Spill { arrays, part_bytes, workgroups })
    }

    /// The sketch's grid is fitted to at most [`Spill::workgroups`]. Gives the bytes that the binding needs.
    pub fn apply(&self, sketch: &mut Sketch, slot: u32, params: &ParamTable) -> u64 {
        let (grid, size) = (sketch.grid, sketch.kernel.workgroup.unwrap_or([1; 3]));
        let scratch = sketch.kernel.binding_memory(slot);
        sketch.kernel.rebuild(|cursor, body| {
            let (group, local) = (params.emit_number(Builtin::GroupId, &grid, cursor), cursor.local_index(size));
            let threads = cursor.u32(size.iter().product());
            cursor.rewrite(body, &mut |cursor, mut kind| {
                if let Some(access) = kind.access_mut()
                    && let Some(&(_, start)) = self.arrays.iter().find(|(id, _)| *id == access.memory)
                {
                    let [part, start] = [self.part_bytes, start].map(|bytes| (bytes / access.ty.size()) as u32);
                    let (part, own) = (cursor.u32(part), cursor.binary_u32(Binary::Add, local, start));
                    let first = cursor.multiply_add(group, part, own);
                    (access.memory, access.index) = (scratch, cursor.multiply_add(access.index, threads, first));
                }
                cursor.push(kind);
            });
        });
        remove_dead_code(&mut sketch.kernel);
        let running = grid.iter().map(Count::fixed).product::<Option<u32>>().unwrap_or(self.workgroups);
        u64::from(running) * self.part_bytes
    }
}
