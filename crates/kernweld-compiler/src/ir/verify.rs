//! Checks the rules of the IR, so that nothing downstream has to.

use super::{
    Access, AtomicOp, Binary, Builtin, Compare, Kernel, Memory, Op, Stmt, StmtKind, Subgroup, Type, Unary, Value,
};
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::{Arena, Id};

pub fn verify(kernel: &Kernel) -> Result<()> {
    let mut verifier =
        Verifier { kernel, states: kernel.types.table(State::Undefined), visible: Vec::new(), span: Span::NONE };
    verifier.block(&kernel.body)
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Undefined,
    Visible,
    OutOfScope,
}

struct Verifier<'a> {
    kernel: &'a Kernel,
    states: Arena<Value, State>,
    visible: Vec<Value>,
    span: Span,
}

impl Verifier<'_> {
    fn require(&self, holds: bool, fault: impl FnOnce() -> String) -> Result<()> {
        if holds { Ok(()) } else { Err(Diagnostic::bug(self.span, format!("invalid IR: {}", fault()))) }
    }

    fn used(&self, value: Value) -> Result<Type> {
        let visible = self.states.items().get(value.index()) == Some(&State::Visible);
        self.require(visible, || format!("{value} is used where it is not visible"))?;
        Ok(self.kernel.types[value])
    }

    fn used_as(&self, value: Value, ty: Type) -> Result<()> {
        let found = self.used(value)?;
        self.require(found == ty, || format!("{value} is {found} where {ty} is needed"))
    }

    fn define(&mut self, value: Value) -> Result<()> {
        let fresh = self.states.items().get(value.index()) == Some(&State::Undefined);
        self.require(fresh, || format!("{value} is defined twice, or has no type"))?;
        let ty = self.kernel.types[value];
        self.require(ty == ty.register(), || format!("{value} has the cell type {ty}"))?;
        self.states[value] = State::Visible;
        self.visible.push(value);
        Ok(())
    }

    fn scoped(&mut self, check: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let outer = self.visible.len();
        check(self)?;
        self.visible.drain(outer..).for_each(|value| self.states[value] = State::OutOfScope);
        Ok(())
    }

    fn block(&mut self, block: &[Stmt]) -> Result<()> {
        block.iter().try_for_each(|stmt| self.stmt(stmt))
    }

    fn stmt(&mut self, stmt: &Stmt) -> Result<()> {
        self.span = stmt.span;
        let types = &self.kernel.types;
        let cell = stmt.kind.access().map(|access| self.access(access)).transpose()?;
        match &stmt.kind {
            StmtKind::Let(value, op) => {
                let mut operands = Ok(());
                op.for_each_operand(|operand| operands = operands.clone().and(self.used(operand).map(drop)));
                operands?;
                self.define(*value)?;
                let well_typed = self.is_well_typed(*op, types[*value]) && cell.is_none_or(|ty| ty == types[*value]);
                self.require(well_typed, || format!("{value}: {} = {op:?} is not allowed", types[*value]))
            }
            StmtKind::Store(access, value) => self.used_as(*value, access.ty.register()),
            StmtKind::LoadWide(values, access) | StmtKind::StoreWide(access, values) => {
                self.require(values.len() as u64 * access.ty.size() == 16, || {
                    format!("{access} is not 16 bytes wide")
                })?;
                values.iter().try_for_each(|&value| {
                    if stmt.kind.reads() {
                        self.define(value)?;
                    }
                    self.used_as(value, access.ty.register())
                })
            }
            StmtKind::Prefetch(_) => Ok(()),
            StmtKind::Barrier(_) => {
                self.require(self.kernel.workgroup.is_some(), || "a free kernel has a barrier".into())
            }
            StmtKind::If(branch) => {
                self.used_as(branch.condition, Type::Bool)?;
                for (block, is_then) in [(&branch.then, true), (&branch.otherwise, false)] {
                    self.scoped(|this| {
                        this.block(block)?;
                        branch.merges.iter().try_for_each(|merge| {
                            this.used_as(if is_then { merge.then } else { merge.otherwise }, types[merge.result])
                        })
                    })?;
                }
                branch.merges.iter().try_for_each(|merge| self.define(merge.result))
            }
            StmtKind::Loop(repeat) => {
                let tests = |stmt: &Stmt| matches!(stmt.kind, StmtKind::Let(_, op) if op.is_pure() || matches!(op, Op::Load(_)));
                self.require(repeat.test.iter().all(tests), || "a loop's test has an effect".into())?;
                repeat.carried.iter().try_for_each(|carry| self.used_as(carry.initial, types[carry.result]))?;
                self.scoped(|this| {
                    repeat.carried.iter().try_for_each(|carry| this.define(carry.current))?;
                    this.block(&repeat.test)?;
                    this.used_as(repeat.condition, Type::Bool)?;
                    this.block(&repeat.body)?;
                    repeat.carried.iter().try_for_each(|carry| {
                        this.used_as(carry.current, types[carry.result])?;
                        this.used_as(carry.next, types[carry.result])
                    })
                })?;
                repeat.carried.iter().try_for_each(|carry| self.define(carry.result))
            }
        }
    }

    /// Gives the type of the value that is loaded or stored.
    fn access(&self, access: Access) -> Result<Type> {
        self.used_as(access.index, Type::U32)?;
        access.guard.map_or(Ok(()), |guard| self.used_as(guard, Type::Bool))?;
        let fits = match self.kernel.memories.items().get(access.memory.index()) {
            Some(Memory::Binding(_)) => access.ty != Type::Bool,
            Some(Memory::Printer(_) | Memory::Value | Memory::Coordinates) => true,
            Some(Memory::Private { ty, .. }) => *ty == access.ty,
            Some(Memory::Workgroup { ty, .. }) => *ty == access.ty && self.kernel.workgroup.is_some(),
            None => false,
        };
        self.require(fits, || format!("{access} does not fit its memory"))?;
        Ok(access.ty.register())
    }

    fn is_well_typed(&self, op: Op, ty: Type) -> bool {
        use Binary::*;
        let of = |value| self.kernel.types[value];
        let grouped = self.kernel.workgroup.is_some();
        let combines = |op: Binary| match op {
            And | Or | Xor => !ty.is_float(),
            Shl | Shr => ty.is_integer(),
            Pow | Atan2 | WithGradient => ty.is_float(),
            Add | Sub | Mul | Div | Rem | Min | Max => ty != Type::Bool,
        };
        match op {
            Op::Const(bits) => bits & !ty.mask() == 0,
            Op::Param(_) | Op::Load(_) => true,
            Op::Builtin(builtin) => ty == Type::U32 && (grouped || matches!(builtin, Builtin::GlobalId(_))),
            Op::Length { stride, .. } => ty == Type::U32 && stride > 0,
            Op::Unary(Unary::ToHalf | Unary::ToBfloat, a) => of(a) == Type::F32 && ty == Type::U32,
            Op::Unary(Unary::FromHalf | Unary::FromBfloat, a) => of(a) == Type::U32 && ty == Type::F32,
            Op::Unary(Unary::Not, a) => of(a) == ty && !ty.is_float(),
            Op::Unary(Unary::Neg | Unary::Abs, a) => of(a) == ty && ty != Type::Bool,
            Op::Unary(Unary::CountOnes | Unary::LeadingZeros | Unary::ReverseBits, a) => of(a) == ty && ty.is_integer(),
            Op::Unary(_, a) => of(a) == ty && ty.is_float(),
            Op::Binary(op, a, b) => {
                combines(op) && of(a) == ty && of(b) == if matches!(op, Shl | Shr) { Type::U32 } else { ty }
            }
            Op::Compare(op, a, b) => {
                ty == Type::Bool && of(a) == of(b) && (of(a) != Type::Bool || matches!(op, Compare::Eq | Compare::Ne))
            }
            Op::Fma(a, b, c) => ty.is_float() && [a, b, c].map(of) == [ty; 3],
            Op::Select(condition, a, b) => [condition, a, b].map(of) == [Type::Bool, ty, ty],
            Op::Convert(a) => of(a) != Type::Bool && ty != Type::Bool,
            Op::Bitcast(a) => of(a).mask() == ty.mask(),
            Op::Uniform(a) => of(a) == ty,
            Op::AtomicLoad(access) => access.ty == ty,
            Op::Atomic(AtomicOp::Exchange, access, value) => [access.ty, of(value)] == [ty; 2],
            Op::Atomic(AtomicOp::Apply(op), access, value) => {
                [access.ty, of(value)] == [ty; 2]
                    && (op == Add || ty.is_integer() && matches!(op, Min | Max | And | Or | Xor))
            }
            Op::CompareExchange { access, expected, value } => {
                ty.is_integer() && [access.ty, of(expected), of(value)] == [ty; 3]
            }
            Op::Subgroup(op, a) => {
                grouped
                    && match op {
                        Subgroup::Ballot { word } => word < 4 && of(a) == Type::Bool && ty == Type::U32,
                        Subgroup::Reduce(op) => {
                            of(a) == ty && combines(op) && matches!(op, Add | Mul | Min | Max | And | Or | Xor)
                        }
                        Subgroup::InclusiveScan(op) | Subgroup::ExclusiveScan(op) => {
                            of(a) == ty && combines(op) && matches!(op, Add | Mul)
                        }
                        Subgroup::First => of(a) == ty && ty != Type::Bool,
                        Subgroup::Shuffle(lane) => of(a) == ty && ty != Type::Bool && of(lane) == Type::U32,
                    }
            }
        }
    }
}
