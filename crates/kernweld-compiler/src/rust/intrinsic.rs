//! Ids, workgroup memory, barriers, atomics and subgroup operations.

use super::syntax::{Atomic, Intrinsic, Subgroup};
use super::value::{self, Value};
use super::{Importer, Scalar, refuse};
use crate::diagnostic::{Diagnostic, Result};
use crate::front::code::Code;
use crate::front::lane::Lane;
use crate::front::place::{Home, Place};
use crate::front::types::Kind;
use crate::ir::{self, AtomicOp, Binary, Builtin, Emit, Memory, Op, StmtKind};

impl<'k> Importer<'k> {
    pub fn intrinsic(&mut self, intrinsic: &Intrinsic, arguments: Vec<Value<'k>>) -> Result<Value<'k>> {
        let code = self.code;
        let size = match (self.workgroup, intrinsic) {
            (Some(size), _) => size,
            (None, Intrinsic::Builtin(Builtin::GlobalId(_)) | Intrinsic::ThreadCount(_)) => [1; 3],
            (None, Intrinsic::Atomic(_) | Intrinsic::Swap) => [1; 3],
            (None, _) => {
                return Err(Diagnostic::input(code.span(), "this needs a kernel that has a workgroup size")
                    .note("give it one, as in `#[kernel(workgroup_size(256))]`"));
            }
        };
        Ok(match *intrinsic {
            Intrinsic::Builtin(builtin) => code.builtin(builtin).into(),
            Intrinsic::LocalIndex => Lane::computed(code, Scalar::U32, code.builder().local_index(size)).into(),
            Intrinsic::GroupSize(axis) => code.u32(size[usize::from(axis)]).into(),
            Intrinsic::ThreadCount(axis) => {
                (code.builtin(Builtin::GroupCount(axis)) * code.u32(size[usize::from(axis)])).into()
            }
            Intrinsic::Shared(ref ty) => {
                let ty = value::shape(code, ty)?;
                Value::Reference(Place::new(code, Home::workgroup(code, &ty), ty))
            }
            Intrinsic::Barrier(fence) => {
                code.builder().push(StmtKind::Barrier(fence));
                Value::unit()
            }
            Intrinsic::Atomic(op) => atomic(code, op, arguments)?,
            Intrinsic::Subgroup(op) => subgroup(code, op, arguments)?,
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
    let access = place.access(scalar);
    if matches!(code.builder().kernel().memories[access.memory], Memory::Private { .. }) {
        return Err(local());
    }
    let operands = arguments[1..].iter().map(|operand| operand.clone().lane(code)).collect::<Result<Vec<_>>>()?;
    let old = code.op(
        scalar,
        match op {
            Atomic::Load => Op::AtomicLoad(access),
            Atomic::Store | Atomic::Exchange => Op::Atomic(AtomicOp::Exchange, access, operands[0].value()),
            Atomic::Apply(Binary::Sub) => Op::Atomic(AtomicOp::Apply(Binary::Add), access, (-operands[0]).value()),
            Atomic::Apply(op) => Op::Atomic(AtomicOp::Apply(op), access, operands[0].value()),
            Atomic::CompareExchange => {
                Op::CompareExchange { access, expected: operands[0].value(), value: operands[1].value() }
            }
        },
    );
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
            let word = |word| code.op(Scalar::U32, Op::Subgroup(ir::Subgroup::Ballot { word }, own.value()));
            let ty = value::array(code, Value::from(code.u32(0)).data(code)?.0, Some(4))?;
            return Ok(Value::Data(ty, (0..4).map(word).collect()));
        }
    };
    Ok(code.op(own.scalar, Op::Subgroup(op, own.value())).narrowed().into())
}
