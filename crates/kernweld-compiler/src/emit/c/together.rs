//! Atomics and subgroup operations. Both take the threads one at a time, in order.

use super::arithmetic::binary;
use super::memory::or_every_lane;
use super::shape::Shape;
use super::types::{from_words, to_words, type_name};
use super::writer::Writer;
use crate::emit::spelling::unsigned;
use crate::ir::{Access, AtomicOp, Binary, Op, Subgroup, Type, Value};

impl Writer<'_> {
    pub(super) fn atomic(&mut self, result: Value, op: Op, access: Access) {
        self.declare(result);
        let (ty, name) = (access.ty, type_name(access.ty));
        let mut index = self.in_lane(access.index);
        if self.facts.is_private(access.memory) {
            index = format!("({index} * LANES + lane)");
        }
        let cell = format!("{} + {index}", self.cells(access, &name));
        let is_contended = self.facts.is_contended[access.memory];
        let combined = |op| if let AtomicOp::Apply(op) = op { binary(op, ty, "", "a", "b") } else { "b".into() };
        let update = |op: AtomicOp, cell: &str, operand: &str| match op {
            _ if !is_contended => format!("UPDATE_UNSHARED({name}, {cell}, {operand}, {})", combined(op)),
            AtomicOp::Apply(op @ (Binary::Add | Binary::And | Binary::Or | Binary::Xor)) if ty.is_integer() => {
                format!("UPDATE_NATIVE(fetch_{op}, {cell}, {operand})")
            }
            _ => format!("UPDATE_BY_EXCHANGE({name}, {cell}, {operand}, {})", combined(op)),
        };
        let (mask, old) = (or_every_lane(self.lanes_of(access)), self.in_lane(result));
        let each = |operation: String| format!("FOR_LANES(lane, {mask}) {old} = {operation};");
        let is_private_sum = !is_contended && !self.facts.is_used[result];
        let line = match op {
            Op::Atomic(op @ AtomicOp::Apply(_), _, operand)
                if (ty.is_integer() || is_private_sum) && self.has_one_cell(access) =>
            {
                let (operands, update) = (self.in_lane(operand), update(op, &cell, "total"));
                format!("{{ UPDATE_ONCE({name}, {mask}, {operands}, {old}, {}, {update}) }}", combined(op))
            }
            Op::Atomic(op, _, operand) => each(update(op, &cell, &self.in_lane(operand))),
            Op::CompareExchange { expected, value, .. } => {
                each(format!("COMPARE_EXCHANGE({name}, {cell}, {}, {})", self.in_lane(expected), self.in_lane(value)))
            }
            _ => each(format!("ATOMIC_LOAD({name}, {cell})")),
        };
        self.guarded_line(access, line);
    }

    fn in_lane(&self, value: Value) -> String {
        if self.shapes[value].is_uniform() { self.scalar(value) } else { format!("({})[lane]", self.vector(value)) }
    }

    pub(super) fn subgroup(&mut self, result: Value, op: Subgroup, operand: Value) {
        let (mine, lane) =
            ("scratch->subgroups[thread / SUBGROUP_SIZE]", self.in_first_lane("thread % SUBGROUP_SIZE", 1));
        let ty = if self.type_of(operand) == Type::Bool { Type::U32 } else { self.type_of(operand) };
        let (name, cell) = (type_name(ty), unsigned(ty));

        self.go_to(Shape::Varying);
        self.line(format!("{mine}.running |= bits({}) << {lane};", or_every_lane(self.mask.clone())));
        let words = to_words(self.type_of(operand), &self.vector(operand));
        self.line(format!("store_{cell}({mine}.operands.{cell}, {lane}, {words});"));
        if let Subgroup::Shuffle(source) = op {
            self.line(format!("store_u32({mine}.sources, {lane}, {});", self.vector(source)));
        }

        let combined = |op| binary(op, ty, "", "a", "b");
        let operation = match op {
            Subgroup::Ballot { word: 0 } => "BALLOT(subgroup)".into(),
            Subgroup::Ballot { .. } => "BROADCAST(u32, subgroup, 0)".into(),
            Subgroup::Reduce(op) => format!("REDUCE({name}, subgroup, {})", combined(op)),
            Subgroup::InclusiveScan(op) => format!("INCLUSIVE_SCAN({name}, subgroup, {})", combined(op)),
            Subgroup::ExclusiveScan(op) => {
                format!("EXCLUSIVE_SCAN({name}, subgroup, {}, {})", u8::from(op == Binary::Mul), combined(op))
            }
            Subgroup::First => format!("REDUCE({name}, subgroup, a)"),
            Subgroup::Shuffle(_) => format!("SHUFFLE_SUBGROUP({name}, subgroup)"),
        };
        self.go_to(Shape::Shared);
        self.line(format!("FOR_SUBGROUPS(subgroup) {{ {operation} }}"));

        let collected = match self.type_of(result) {
            ty if self.is_vector(result) => from_words(ty, &format!("load_{cell}({mine}.results.{cell}, {lane})")),
            Type::Bool => format!("{mine}.results.u32[0] != 0"),
            _ => format!("{mine}.results.{name}[0]"),
        };
        self.define(result, collected);
    }
}
