//! Hands the float arithmetic that depends on params alone to the host, which does it once for all threads.

use crate::flow::Extent;
use crate::ir::{Kernel, Op, StmtKind, Type, Value, eval, walk_mut};
use crate::plan::{Count, ParamTable, Slot};
use crate::{Arena, Id};

pub(super) fn hoist_params(kernel: &mut Kernel, params: &mut ParamTable) {
    let mut host = HostValues::new(kernel);
    walk_mut(&mut kernel.body, &mut |stmt| {
        let StmtKind::Let(value, op) = &mut stmt.kind else { return };
        if host.types[*value].is_float() && op.is_arithmetic() && host.known[*value] {
            let mut constant = true;
            op.for_each_operand(|operand| constant &= matches!(host.definitions[operand], Some(Op::Const(_))));
            let bits = |operand| if let Some(Op::Const(bits)) = &host.definitions[operand] { bits } else { &0 };
            *op = match constant {
                true => {
                    Op::Const(eval::scalar(*op, host.types[*value], |operand| (host.types[operand], bits(operand))))
                }
                false => host.slot(*value, params).map_or(*op, |slot| Op::Param(slot.index() as u32)),
            };
            host.definitions[*value] = Some(*op);
        }
    });
}

/// The values of a kernel that depend on nothing but params and constants.
pub struct HostValues {
    definitions: Arena<Value, Option<Op>>,
    types: Arena<Value, Type>,
    known: Arena<Value, bool>,
    slots: Arena<Value, Option<Slot>>,
}

impl HostValues {
    pub fn new(kernel: &Kernel) -> HostValues {
        let mut known = kernel.types.table(false);
        crate::ir::walk(&kernel.body, &mut |stmt| {
            if let StmtKind::Let(value, op) = stmt.kind {
                let mut all_known = op.is_arithmetic() || matches!(op, Op::Const(_) | Op::Param(_));
                op.for_each_operand(|operand| all_known &= known[operand]);
                known[value] = all_known;
            }
        });
        HostValues {
            definitions: kernel.definitions(),
            types: kernel.types.clone(),
            known,
            slots: kernel.types.table(None),
        }
    }

    /// A `U32` as a count, if the host can compute it.
    pub fn extent(&mut self, value: Value, params: &mut ParamTable) -> Option<Extent> {
        match self.definitions[value] {
            Some(Op::Const(count)) => Some(Count::Fixed(count as u32)),
            _ => self.slot(value, params).map(Count::Param),
        }
    }

    /// The slot that holds a value, if the host can compute it.
    pub(super) fn slot(&mut self, value: Value, params: &mut ParamTable) -> Option<Slot> {
        let op = self.definitions[value].filter(|_| self.known[value])?;
        if self.slots[value].is_none() {
            op.for_each_operand(|operand| _ = self.slot(operand, params));
            self.slots[value] = Some(match op {
                Op::Param(slot) => Slot::new(slot as usize),
                Op::Const(bits) => params.constant(self.types[value], bits),
                _ => params.derive(self.types[value], op, |operand| self.slots[operand].unwrap_or(Slot::new(0))),
            });
        }
        self.slots[value]
    }
}
