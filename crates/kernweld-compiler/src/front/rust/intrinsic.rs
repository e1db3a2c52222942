//! Ids, workgroup memory, barriers, atomics and subgroup operations.

use super::syntax::{Atomic, Intrinsic, Subgroup};
use super::value::{self, Value};
use super::{Importer, Scalar, refuse};
use crate::diagnostic::{Diagnostic, Result};
use crate::front::common::code::Code;
use crate::front::common::collective::{across_subgroup, ballot, barrier, compare_exchange, update};
use crate::front::common::place::{Home, Place};
use crate::front::common::types::{Kind, Shape};
use crate::ir::{self, AtomicOp, Binary, Builtin, Op};

impl<'k> Importer<'k> {
    pub fn intrinsic(&mut self, intrinsic: &Intrinsic, arguments: Vec<Value<'k>>) -> Result<Value<'k>> {
        let code = self.code;
        let size = match (self.workgroup, intrinsic) {
            (Some(size), _) => size,
            (None, Intrinsic::Builtin(Builtin::GlobalId(_)) | Intrinsic::ThreadCount(_)) => [1; 3],
            (None, Intrinsic::Index(_) | Intrinsic::Atomic(_) | Intrinsic::Swap | Intrinsic::WithGradient) => [1; 3],
            (None, _) => {
                return Err(Diagnostic::input(code.span(), "this needs a kernel that has a workgroup size")
                    .note("give it one, as in `#[kernel(workgroup_size(256))]`"));
            }
        };
        Ok(match *intrinsic {
            Intrinsic::Builtin(builtin) => code.builtin(builtin).into(),
            Intrinsic::LocalIndex => code.local_index(size).into(),
            Intrinsic::Index(rank) => self.thread_index(rank)?,
            Intrinsic::GroupSize(axis) => code.u32(size[usize::from(axis)]).into(),
            Intrinsic::ThreadCount(axis) => {
                let count = code.builtin(Builtin::GroupCount(axis)) * code.u32(size[usize::from(axis)]);
                self.thread_counts.push(count.value());
                count.into()
            }
            Intrinsic::Shared(ref ty) => {
                let ty = value::shape(code, ty)?;
                Value::Reference(Place::new(code, Home::workgroup(code, &ty), ty))
            }
            Intrinsic::Barrier(fence) => {
                barrier(code, fence);
                Value::unit()
            }
            Intrinsic::Atomic(op) => atomic(code, op, arguments)?,
            Intrinsic::Subgroup(op) => subgroup(code, op, arguments)?,
            Intrinsic::WithGradient => {
                let lanes = arguments.into_iter().map(|argument| argument.lane(code)).collect::<Result<Vec<_>>>()?;
                lanes[0].binary(Binary::WithGradient, lanes.get(1).copied().unwrap_or(lanes[0].like(0))).into()
            }
            Intrinsic::Swap => match &arguments[..] {
                [Value::Reference(a), Value::Reference(b)] if !arguments.iter().any(is_slice) => swap(a, b)?,
                _ => return Err(refuse(code, "swap references", "swap their items")),
            },
        })
    }
}

fn is_slice(value: &Value<'_>) -> bool {
    value.clone().pointee().parts().is_none()
}

pub(super) fn swap<'k>(a: &Place<'k>, b: &Place<'k>) -> Result<Value<'k>> {
    let (first, second) = (a.load()?, b.load()?);
    a.store(&second)?;
    b.store(&first).map(|()| Value::unit())
}

fn atomic<'k>(code: &'k Code, op: Atomic, arguments: Vec<Value<'k>>) -> Result<Value<'k>> {
    let local = || refuse(code, "use an atomic on a thread's own variable", "use a buffer or workgroup memory");
    let Value::Reference(place) = &arguments[0] else { return Err(local()) };
    let Kind::Scalar(scalar) = place.ty.kind else { unreachable!("atomics take scalars") };
    if place.is_private(scalar) {
        return Err(local());
    }
    let operands = arguments[1..].iter().map(|operand| operand.clone().lane(code)).collect::<Result<Vec<_>>>()?;
    let old = match op {
        Atomic::Load => code.op(scalar, Op::AtomicLoad(place.access(scalar))),
        Atomic::Store | Atomic::Exchange => update(place, AtomicOp::Exchange, operands[0]),
        Atomic::Apply(op) => update(place, AtomicOp::Apply(op), operands[0]),
        Atomic::CompareExchange => compare_exchange(place, operands[0], operands[1]),
    };
    Ok(if matches!(op, Atomic::Store) { Value::unit() } else { old.into() })
}

fn subgroup<'k>(code: &'k Code, op: Subgroup, arguments: Vec<Value<'k>>) -> Result<Value<'k>> {
    let operands = arguments.into_iter().map(|operand| operand.lane(code)).collect::<Result<Vec<_>>>()?;
    let own = operands[0];
    let op = match op {
        Subgroup::Reduce(op) => ir::Subgroup::Reduce(op),
        Subgroup::InclusiveSum => ir::Subgroup::InclusiveScan(Binary::Add),
        Subgroup::ExclusiveSum => ir::Subgroup::ExclusiveScan(Binary::Add),
        Subgroup::First => ir::Subgroup::First,
        Subgroup::Shuffle(relation) => {
            let lane = relation.map_or(operands[1], |op| code.builtin(Builtin::SubgroupLane).binary(op, operands[1]));
            ir::Subgroup::Shuffle(lane.value())
        }
        Subgroup::Ballot => {
            let ty = value::array(code, Shape::leaf(Kind::Scalar, Scalar::U32), Some(4))?;
            return Ok(Value::Data(ty, ballot(own)));
        }
    };
    Ok(across_subgroup(op, own).into())
}
