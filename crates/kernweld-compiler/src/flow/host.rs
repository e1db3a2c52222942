//! The values of a kernel that the host can work out.

use super::{Count, Extent, ParamTable, Slot};
use crate::ir::{Kernel, Op, StmtKind, Type, Value, walk};
use crate::{Arena, Id};

/// The values of a kernel that depend on nothing but params and constants.
pub struct HostValues {
    /// A pass that replaces an operation keeps this in step.
    pub definitions: Arena<Value, Option<Op>>,
    pub types: Arena<Value, Type>,
    known: Arena<Value, bool>,
    slots: Arena<Value, Option<Slot>>,
}

impl HostValues {
    pub fn new(kernel: &Kernel, params: &ParamTable) -> HostValues {
        let mut known = kernel.types.table(false);
        walk(&kernel.body, &mut |stmt| {
            if let StmtKind::Let(value, op) = stmt.kind {
                let mut all_known = match op {
                    Op::Param(slot) => params.counter_name(Slot::new(slot as usize)).is_none(),
                    _ => op.is_arithmetic() || matches!(op, Op::Const(_)),
                };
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

    pub fn is_known(&self, value: Value) -> bool {
        self.known[value]
    }

    /// A `U32` as a count, if the host can compute it.
    pub fn extent(&mut self, value: Value, params: &mut ParamTable) -> Option<Extent> {
        match self.definitions[value] {
            Some(Op::Const(count)) => Some(Count::Fixed(count as u32)),
            _ => self.slot(value, params).map(Count::Param),
        }
    }

    /// The slot that holds a value, if the host can compute it.
    pub fn slot(&mut self, value: Value, params: &mut ParamTable) -> Option<Slot> {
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
