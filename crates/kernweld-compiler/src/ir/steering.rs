//! The values that decide where a thread goes, and which cells it uses.

use super::{Kernel, Memory, StmtKind, Value, walk};
use crate::Arena;

/// Those that a condition or a guard follows from, or an index into a memory that `is_addressed` picks.
pub fn steering_values(kernel: &Kernel, is_addressed: impl Fn(&Memory) -> bool) -> Arena<Value, bool> {
    let (mut sources, mut pending) = (kernel.types.table(Vec::new()), Vec::new());
    walk(&kernel.body, &mut |stmt| {
        if let Some(access) = stmt.kind.access().filter(|access| is_addressed(&kernel.memories[access.memory])) {
            pending.push(access.index);
        }
        pending.extend(stmt.kind.access().and_then(|access| access.guard));
        match &stmt.kind {
            StmtKind::Let(value, op) => op.for_each_operand(|operand| sources[*value].push(operand)),
            StmtKind::If(branch) => {
                pending.push(branch.condition);
                branch.merges.iter().for_each(|merge| sources[merge.result].extend([merge.then, merge.otherwise]));
            }
            StmtKind::Loop(repeat) => {
                pending.push(repeat.condition);
                for carry in &repeat.carried {
                    sources[carry.current].extend([carry.initial, carry.next]);
                    sources[carry.result].push(carry.current);
                }
            }
            _ => {}
        }
    });
    let mut steers = kernel.types.table(false);
    while let Some(value) = pending.pop() {
        steers[value] = true;
        pending.append(&mut sources[value]);
    }
    steers
}
