//! The statements by which threads work together: barriers, atomics and subgroup operations.

use naga::{AtomicFunction, Barrier, CollectiveOperation, Direction, GatherMode, Statement, SubgroupOperation};

use super::import::Importer;
use super::statement::Frame;
use crate::diagnostic::Result;
use crate::front::collective::{across_subgroup, ballot, barrier, compare_exchange, update};
use crate::front::item::Item;
use crate::front::lane::Lane;
use crate::front::place::Place;
use crate::ir::{AtomicOp, Binary, Builtin, Fence, Op, Subgroup};

impl<'k> Importer<'k> {
    pub fn collective(&mut self, frame: &mut Frame<'k>, statement: &Statement) -> Result<()> {
        let code = self.code;
        let (result, item) = match *statement {
            Statement::ControlBarrier(flags) | Statement::MemoryBarrier(flags) => {
                barrier(
                    code,
                    match flags {
                        Barrier::SUB_GROUP => Fence::Subgroup,
                        Barrier::STORAGE => Fence::Buffers,
                        _ if flags.contains(Barrier::STORAGE) => Fence::Storage,
                        _ => Fence::Workgroup,
                    },
                );
                return Ok(());
            }
            Statement::WorkGroupUniformLoad { pointer, result } => {
                barrier(code, Fence::Workgroup);
                let item = self.get(frame, pointer)?.pointer().load()?;
                barrier(code, Fence::Workgroup);
                (Some(result), item.map(&|lane| code.op(lane.scalar, Op::Uniform(lane.value()))))
            }
            Statement::Atomic { pointer, fun, value, result } => {
                let (pointer, value) = (self.get(frame, pointer)?, self.get(frame, value)?.lane());
                (result, self.atomic(frame, fun, pointer.pointer(), value)?)
            }
            Statement::SubgroupBallot { result, predicate } => {
                let vote = predicate.map_or(Ok(code.bool(true).into()), |vote| self.get(frame, vote))?;
                (Some(result), ballot(vote.lane()))
            }
            Statement::SubgroupGather { mode, argument, result } => {
                let op = self.gather(frame, mode)?;
                (Some(result), self.get(frame, argument)?.map(&|lane| across_subgroup(op, lane)))
            }
            Statement::SubgroupCollectiveOperation { op, collective_op, argument, result } => {
                let op = combination(op, collective_op);
                (Some(result), self.get(frame, argument)?.map(&|lane| across_subgroup(op, lane)))
            }
            _ => return Err(self.refuse("statements that WGSL does not have")),
        };
        if let Some(result) = result {
            frame.define(result, item);
        }
        Ok(())
    }

    fn atomic(
        &mut self,
        frame: &Frame<'k>,
        function: AtomicFunction,
        place: &Place<'k>,
        value: Lane<'k>,
    ) -> Result<Item<'k>> {
        let op = match function {
            AtomicFunction::Add => AtomicOp::Apply(Binary::Add),
            AtomicFunction::Subtract => AtomicOp::Apply(Binary::Sub),
            AtomicFunction::And => AtomicOp::Apply(Binary::And),
            AtomicFunction::InclusiveOr => AtomicOp::Apply(Binary::Or),
            AtomicFunction::ExclusiveOr => AtomicOp::Apply(Binary::Xor),
            AtomicFunction::Min => AtomicOp::Apply(Binary::Min),
            AtomicFunction::Max => AtomicOp::Apply(Binary::Max),
            AtomicFunction::Exchange { compare: None } => AtomicOp::Exchange,
            AtomicFunction::Exchange { compare: Some(expected) } => {
                let expected = self.get(frame, expected)?.lane();
                let old = compare_exchange(place, expected, value);
                return Ok([old, old.eq(expected)].into_iter().collect());
            }
        };
        Ok(update(place, op, value).into())
    }

    fn gather(&mut self, frame: &Frame<'k>, mode: GatherMode) -> Result<Subgroup> {
        let code = self.code;
        let own = || code.builtin(Builtin::SubgroupLane);
        let mut get = |handle| self.get(frame, handle).map(|item| item.lane());
        let source = match mode {
            GatherMode::BroadcastFirst => return Ok(Subgroup::First),
            GatherMode::Broadcast(lane) | GatherMode::Shuffle(lane) => get(lane)?,
            GatherMode::ShuffleDown(delta) => own() + get(delta)?,
            GatherMode::ShuffleUp(delta) => own() - get(delta)?,
            GatherMode::ShuffleXor(mask) => own() ^ get(mask)?,
            GatherMode::QuadBroadcast(corner) => (own() & !3) | (get(corner)? & 3),
            GatherMode::QuadSwap(Direction::X) => own() ^ 1,
            GatherMode::QuadSwap(Direction::Y) => own() ^ 2,
            GatherMode::QuadSwap(Direction::Diagonal) => own() ^ 3,
        };
        Ok(Subgroup::Shuffle(source.value()))
    }
}

fn combination(op: SubgroupOperation, collective: CollectiveOperation) -> Subgroup {
    let op = match op {
        SubgroupOperation::All | SubgroupOperation::And => Binary::And,
        SubgroupOperation::Any | SubgroupOperation::Or => Binary::Or,
        SubgroupOperation::Xor => Binary::Xor,
        SubgroupOperation::Add => Binary::Add,
        SubgroupOperation::Mul => Binary::Mul,
        SubgroupOperation::Min => Binary::Min,
        SubgroupOperation::Max => Binary::Max,
    };
    match collective {
        CollectiveOperation::Reduce => Subgroup::Reduce(op),
        CollectiveOperation::InclusiveScan => Subgroup::InclusiveScan(op),
        CollectiveOperation::ExclusiveScan => Subgroup::ExclusiveScan(op),
    }
}
