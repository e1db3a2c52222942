//! Runs: stretches of a row along which the index arithmetic is linear.
//!
//! `clamp(x - 1, 0, w - 1)`, `(x + 1) % w`, `i / w` and `x > 0` are linear or constant in `x` except at a few places.
//! A free kernel's fast body assumes that they are. From the first thread's values, scalar code works out for how many
//! threads every assumption holds, and those threads run with no edge test, no mask and no gather.

use super::ITEM_THREADS;
use super::neighbours::{Neighbourhood, Neighbours};
use super::records::Member;
use super::shape::{Level, Shape, Shapes};
use super::writer::Writer;
use crate::ir::{Access, Binary, Compare, Kernel, Op, Stmt, StmtKind, Unary, Value, any_stmt, walk_mut};

/// Something that holds for each thread of a run. A `linear` value is compared with a uniform one.
#[derive(Clone, Copy)]
pub(super) enum Assumption {
    /// The comparison keeps its result.
    Ordered {
        linear: Value,
        bound: Value,
        compare: Compare,
        flipped: bool,
    },
    AtMost {
        linear: Value,
        bound: Value,
    },
    AtLeast {
        linear: Value,
        bound: Operand,
    },
    /// The dividend is not negative, and the quotient does not change.
    Quotient {
        linear: Value,
        divisor: Operand,
    },
    Holds {
        condition: Value,
        truth: bool,
    },
}

#[derive(Clone, Copy)]
pub(super) enum Operand {
    Value(Value),
    Number(u64),
}

/// The shape that an operation on run-level values has away from edges, if it is worth assuming.
pub(super) fn assume(shapes: &Shapes<'_>, result: Value, op: Op) -> Option<(Shape, Assumption)> {
    let facts = shapes.facts;
    let linear_first = |a: Value, b: Value| match (shapes[a], shapes[b]) {
        (Shape::Linear(_), other) if other.is_uniform() => Some((a, b, false)),
        (other, Shape::Linear(_)) if other.is_uniform() => Some((b, a, true)),
        _ => None,
    };
    match op {
        Op::Compare(compare, a, b) => {
            let (linear, bound, flipped) = linear_first(a, b)?;
            Some((Shape::Uniform, Assumption::Ordered { linear, bound, compare, flipped }))
        }
        Op::Binary(op @ (Binary::Div | Binary::Rem | Binary::Shr | Binary::And), a, b) => {
            let (linear, other, flipped) = linear_first(a, b)?;
            let divisor = match (op, facts.constant(other)) {
                (Binary::And, Some(mask)) if (mask + 1).is_power_of_two() => Operand::Number(mask + 1),
                _ if flipped => return None,
                (Binary::Shr, Some(count)) => Operand::Number(1 << (count % 32)),
                (Binary::Shr | Binary::And, _) => return None,
                _ => Operand::Value(other),
            };
            let period = if let Operand::Number(period) = divisor { Some(period) } else { facts.constant(other) };
            let Shape::Linear(stride @ ..0x8000_0000) = shapes[linear] else { return None };
            let shape = if matches!(op, Binary::Div | Binary::Shr) { Shape::Uniform } else { shapes[linear] };
            let is_long = period.is_none_or(|period| period / u64::from(stride) >= ITEM_THREADS.into());
            is_long.then_some((shape, Assumption::Quotient { linear, divisor }))
        }
        // The rest are wrong for a whole side of the edge, which is only worth risking to save a gather or a mask.
        _ if !facts.steers[result] => None,
        Op::Binary(Binary::Min, a, b) => {
            linear_first(a, b).map(|(linear, bound, _)| (shapes[linear], Assumption::AtMost { linear, bound }))
        }
        Op::Binary(Binary::Max, a, b) => linear_first(a, b)
            .map(|(linear, bound, _)| (shapes[linear], Assumption::AtLeast { linear, bound: Operand::Value(bound) })),
        Op::Unary(Unary::Abs, linear) => {
            Some((shapes[linear], Assumption::AtLeast { linear, bound: Operand::Number(0) }))
        }
        Op::Select(condition, a, b) => {
            // Of two linear values, one that falls is the mirror image beyond an edge.
            let rank = |value| match shapes[value] {
                Shape::Linear(stride) => 1 + u8::from(stride.cast_signed() > 0),
                _ => 0,
            };
            let truth = rank(a) >= rank(b);
            Some((shapes[if truth { a } else { b }], Assumption::Holds { condition, truth }))
        }
        _ => None,
    }
}

/// The kernel as it is within a run, where nothing is clamped.
pub(super) fn away_from_edges(shapes: &Shapes<'_>) -> Kernel {
    let mut kernel = shapes.facts.kernel.clone();
    walk_mut(&mut kernel.body, &mut |stmt| {
        if let StmtKind::Let(value, op) = &mut stmt.kind
            && let Some(Assumption::AtMost { linear, .. } | Assumption::AtLeast { linear, .. }) =
                shapes.assumptions[*value]
        {
            *op = Op::Bitcast(linear);
        }
    });
    kernel
}

impl Writer<'_> {
    /// Shortens `run` until each assumption holds, but for those in branches that the run does not take.
    pub(super) fn limit_run(&mut self, block: &[Stmt], neighbours: &Neighbours) {
        let shapes = self.shapes;
        let assumes = |kind: &StmtKind| {
            matches!(kind, StmtKind::Let(value, _) if shapes.assumptions[*value].is_some() || neighbours.anchors.contains_key(value))
                || neighbours.records.member(kind).is_some()
        };
        for stmt in block {
            if let Some(Member { record, is_first: true, .. }) = neighbours.records.member(&stmt.kind)
                && shapes.levels[record.anchor.index] == Level::Run
            {
                self.limit_to_unwrapped(record.anchor, record.stride, record.offsets);
            }
            match &stmt.kind {
                StmtKind::Let(value, _) if let Some(assumption) = shapes.assumptions[*value] => {
                    let length = self.run_length(assumption);
                    self.code.line(format_args!("run = min_u64(run, {length});"));
                }
                StmtKind::Let(value, _)
                    if let Some(Neighbourhood { anchor, stride, offsets }) = neighbours.anchors.get(value) =>
                {
                    let ends = [offsets.first(), offsets.last()].map(|offset| *offset.unwrap_or(&0));
                    self.limit_to_unwrapped(*anchor, *stride, ends);
                }
                StmtKind::If(branch) if shapes.is_settled(branch.condition) => {
                    for (not, side) in [("", &branch.then), ("!", &branch.otherwise)] {
                        if any_stmt(side, &assumes) {
                            self.code.open(format!("if ({not}{})", self.scalar(branch.condition)));
                            self.limit_run(side, neighbours);
                            self.code.close();
                        }
                    }
                }
                kind => kind.blocks().for_each(|inner| self.limit_run(inner, neighbours)),
            }
        }
    }

    fn limit_to_unwrapped(&mut self, anchor: Access, stride: u32, [low, high]: [i64; 2]) {
        let length = format!("unwrapped({}, {stride}, {low}, {high})", self.scalar(anchor.index));
        self.guarded_line(anchor, format!("run = min_u64(run, {length});"));
    }

    fn run_length(&self, assumption: Assumption) -> String {
        let text = |operand| match operand {
            Operand::Value(value) => self.scalar(value),
            Operand::Number(number) => format!("{number}ll"),
        };
        let progression = |linear: Value| {
            let Shape::Linear(stride) = self.shapes[linear] else { unreachable!("{linear} is assumed to be linear") };
            format!("{}, {}, {}", self.type_name(linear), self.scalar(linear), stride.cast_signed())
        };
        let reaching = |linear, bound: Operand| format!("STEADY({}, {})", progression(linear), text(bound));
        let passing = |linear, bound| format!("STEADY({}, {} + 1ll)", progression(linear), self.scalar(bound));
        match assumption {
            Assumption::Ordered { linear, bound, compare, flipped } => {
                let reaching = reaching(linear, Operand::Value(bound));
                match (compare, flipped) {
                    (Compare::Lt, false) | (Compare::Le, true) => reaching,
                    (Compare::Le, false) | (Compare::Lt, true) => passing(linear, bound),
                    (Compare::Eq | Compare::Ne, _) => format!("min_u64({reaching}, {})", passing(linear, bound)),
                }
            }
            Assumption::AtMost { linear, bound } => {
                format!("{} <= {} ? {} : 0", self.scalar(linear), self.scalar(bound), passing(linear, bound))
            }
            Assumption::AtLeast { linear, bound } => {
                format!("{} >= {} ? {} : 0", self.scalar(linear), text(bound), reaching(linear, bound))
            }
            Assumption::Quotient { linear, divisor } => {
                format!("SAME_QUOTIENT({}, {})", progression(linear), text(divisor))
            }
            Assumption::Holds { condition, truth } => {
                format!("{}{} ? run : 0", if truth { "" } else { "!" }, self.scalar(condition))
            }
        }
    }
}
