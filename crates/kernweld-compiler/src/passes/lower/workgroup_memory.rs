//! Zero-initializes workgroup memory. The languages promise that it starts as zero, and devices do not. So a kernel
//! that may read a cell before it sets it gets a prologue:
//!
//! ```text
//! atomic_add(bins[x[i]], 1)          for j in k..len(bins), step the workgroup's size
//!                              =>        bins[j] = 0
//!                                    barrier
//!                                    atomic_add(bins[x[i]], 1)
//! ```

use crate::flow::Sketch;
use crate::ir::{Access, Emit, Fence, Memory, StmtKind};

/// Returns whether it added a prologue. With `only_if_needed`, it skips the arrays that are set before they are read.
pub(super) fn zero(sketch: &mut Sketch, only_if_needed: bool) -> bool {
    let mut arrays = Vec::new();
    for id in sketch.kernel.memories.ids() {
        if let Memory::Workgroup { ty, len, zeroed } = &mut sketch.kernel.memories[id] {
            arrays.extend(std::mem::take(zeroed).then_some((id, *ty, *len)));
        }
    }
    if only_if_needed && !arrays.is_empty() {
        let sites = sketch.sites();
        arrays.retain(|&(memory, _, len)| !sites.is_set_before_read(memory, len));
    }
    let Some(size) = sketch.kernel.workgroup.filter(|_| !arrays.is_empty()) else { return false };
    sketch.kernel.rebuild(|cursor, rest| {
        let initial = cursor.local_index(size);
        for (memory, ty, len) in arrays {
            let (end, zero) = (cursor.u32(len), cursor.constant(ty.register(), 0));
            cursor.count_from(initial, end, size.iter().product(), |cursor, index| {
                cursor.store(Access { memory, ty, index, guard: None }, zero)
            });
        }
        cursor.push(StmtKind::Barrier(Fence::Workgroup));
        cursor.append(rest);
    });
    true
}
