//! Hoists uniform float arithmetic to the host, as a preshader does. What depends on params alone is then computed once
//! for all threads:
//!
//! ```text
//! y[i] = x[i] * exp(-rate * dt)    =>    slot0 = exp(-rate * dt)      on the host, before each run
//!                                        y[i] = x[i] * slot0
//! ```

use crate::Id;
use crate::flow::{HostValues, ParamTable};
use crate::ir::{Kernel, Op, StmtKind, eval, walk_mut};

pub(super) fn hoist_params(kernel: &mut Kernel, params: &mut ParamTable) {
    let mut host = HostValues::new(kernel, params);
    walk_mut(&mut kernel.body, &mut |stmt| {
        let StmtKind::Let(value, op) = &mut stmt.kind else { return };
        if host.types[*value].is_float() && op.is_arithmetic() && host.is_known(*value) {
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
