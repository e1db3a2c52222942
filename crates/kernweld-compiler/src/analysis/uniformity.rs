//! Which values can differ between the threads of a workgroup.

use crate::Arena;
use crate::ir::{Builtin, Kernel, Memory, MemoryId, Op, StmtKind, Value, walk};

/// True for each value that two threads which both compute it may see differently.
pub fn varying_values(kernel: &Kernel) -> Arena<Value, bool> {
    varying_given(kernel, &kernel.written_memories())
}

/// As [`varying_values`], where these memories count as written.
pub fn varying_given(kernel: &Kernel, written: &Arena<MemoryId, bool>) -> Arena<Value, bool> {
    let mut varying = kernel.types.table(false);
    let mut changed = true;
    while std::mem::take(&mut changed) {
        walk(&kernel.body, &mut |stmt| {
            let mut mark = |value: Value, own: bool, sources: &[Value]| {
                let varies = own || sources.iter().any(|&source| varying[source]);
                changed |= varies && !varying[value];
                varying[value] |= varies;
            };
            match &stmt.kind {
                StmtKind::Let(_, Op::Uniform(_)) => {}
                StmtKind::Let(value, op) => {
                    let own = match *op {
                        Op::Builtin(builtin) => {
                            matches!(
                                builtin,
                                Builtin::GlobalId(_)
                                    | Builtin::LocalId(_)
                                    | Builtin::SubgroupLane
                                    | Builtin::SubgroupId
                            )
                        }
                        Op::Load(access) => {
                            written[access.memory] || matches!(kernel.memories[access.memory], Memory::Private { .. })
                        }
                        _ => !op.is_pure(),
                    };
                    mark(*value, own, &[]);
                    op.for_each_operand(|operand| mark(*value, false, &[operand]));
                }
                StmtKind::LoadWide(values, _) => values.iter().for_each(|&value| mark(value, true, &[])),
                StmtKind::If(branch) => {
                    for merge in &branch.merges {
                        mark(merge.result, false, &[branch.condition, merge.then, merge.otherwise]);
                    }
                }
                StmtKind::Loop(repeat) => {
                    for carry in &repeat.carried {
                        mark(carry.current, false, &[carry.initial, carry.next]);
                        mark(carry.result, false, &[carry.current, repeat.condition]);
                    }
                }
                _ => {}
            }
        });
    }
    varying
}
