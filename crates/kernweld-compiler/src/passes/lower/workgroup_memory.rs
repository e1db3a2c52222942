//! Spells out the zeroing of workgroup memory, where a kernel might read it before it has set it.

use crate::flow::Sketch;
use crate::ir::{Access, Emit, Fence, Memory, StmtKind};

/// Returns whether it added any. Unless `only_if_needed`, all of it is zeroed.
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
