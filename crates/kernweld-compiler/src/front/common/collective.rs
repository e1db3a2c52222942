//! What threads do together: barriers, atomics and subgroup operations.

use super::code::Code;
use super::item::Item;
use super::place::Place;
use super::scalar::Scalar;
use super::scalar_value::ScalarValue;
use crate::ir::{AtomicOp, Binary, Emit, Fence, Op, StmtKind, Subgroup};

pub fn barrier(code: &Code, fence: Fence) {
    code.builder().push(StmtKind::Barrier(fence));
}

/// Gives what the place held. It also takes `Sub`, which the IR lacks.
pub fn update<'k>(place: &Place<'k>, op: AtomicOp, value: ScalarValue<'k>) -> ScalarValue<'k> {
    let access = place.access(value.scalar);
    let (op, value) =
        if op == AtomicOp::Apply(Binary::Sub) { (AtomicOp::Apply(Binary::Add), -value) } else { (op, value) };
    value.code.op(value.scalar, Op::Atomic(op, access, value.value()))
}

/// Gives what the place held.
pub fn compare_exchange<'k>(place: &Place<'k>, expected: ScalarValue<'k>, value: ScalarValue<'k>) -> ScalarValue<'k> {
    let access = place.access(value.scalar);
    value.code.op(value.scalar, Op::CompareExchange { access, expected: expected.value(), value: value.value() })
}

/// Its four words.
pub fn ballot(vote: ScalarValue<'_>) -> Item<'_> {
    let (code, vote) = (vote.code, vote.value());
    (0..4).map(|word| code.op(Scalar::U32, Op::Subgroup(Subgroup::Ballot { word }, vote))).collect()
}

pub fn across_subgroup(op: Subgroup, lane: ScalarValue<'_>) -> ScalarValue<'_> {
    let result = lane.code.op(lane.scalar, Op::Subgroup(op, lane.value()));
    if matches!(op, Subgroup::First | Subgroup::Shuffle(_)) { result } else { result.narrowed() }
}
