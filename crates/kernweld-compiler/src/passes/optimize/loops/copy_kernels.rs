//! Finds the kernels that only copy whole buffers, so that the rules for copies apply to them too.

use std::collections::BTreeMap;

use crate::flow::{Flow, Item, Origin, OriginKind, Task, Transfer};
use crate::graph::Slice;
use crate::ir::{Access, Op, StmtKind};
use crate::passes::transfers::Transfers;

/// Gives the copies that a user's kernel amounts to, if it does nothing but copy whole buffers.
pub fn as_copies(task: &Task, transfers: &mut Transfers, flow: &Flow) -> Option<Vec<Item>> {
    let (body, [origin]) = (&task.body, &task.origins[..]) else { return None };
    (origin.kind == OriginKind::Kernel).then_some(())?;
    let definitions = body.kernel.definitions();
    let binding = |access: Access| body.kernel.binding_of(access.memory).filter(|_| access.guard.is_none());
    // This maps each binding that the kernel writes to the one that it copies there.
    let mut sources = BTreeMap::new();
    for stmt in &body.kernel.body {
        match stmt.kind {
            StmtKind::Let(_, op) if op.is_pure() || matches!(op, Op::Load(_)) => {}
            StmtKind::Store(store, value) => {
                let Op::Load(load) = definitions[value]? else { return None };
                let (from, to) = (binding(load)?, binding(store)?);
                let is_same_cell = load.index == store.index && load.ty == store.ty;
                (is_same_cell && *sources.entry(to).or_insert(from) == from).then_some(())?;
            }
            _ => return None,
        }
    }
    let mut copy = |(&to, &from): (&usize, &usize)| {
        let len = body.lengths[to];
        let is_whole = body.lengths[from] == len && body.footprints[to].overwritten.covers(0..len);
        let [from_slice, to_slice] = [from, to].map(|slot| Slice { buffer: task.buffers[slot], start: 0, len });
        let is_alike = flow.buffers[from_slice.buffer].element == flow.buffers[to_slice.buffer].element;
        (is_whole && is_alike && !sources.contains_key(&from)).then_some(())?;
        let origin = Origin { kind: OriginKind::Transfer, ..origin.clone() };
        transfers.task(Transfer::Copy { from: from_slice, to: to_slice }, origin, flow).map(Item::Task)
    };
    sources.iter().map(&mut copy).collect()
}
