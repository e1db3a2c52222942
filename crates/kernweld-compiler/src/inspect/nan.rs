//! The first NaN that is stored, traced back to the operation that made it.

use super::findings::{Fault, Findings};
use super::moment::Moment;
use crate::Arena;
use crate::diagnostic::Span;
use crate::graph::Element;
use crate::interpret::Columns;
use crate::ir::{Kernel, Memory, Op, StmtKind, Type, Unary, Value, walk};

/// Whether a buffer holds one.
pub(super) fn is_in(bytes: &[u8], element: Element) -> bool {
    match element {
        Element::F16 => bytes.as_chunks().0.iter().any(|&cell| half::f16::from_le_bytes(cell).is_nan()),
        Element::BF16 => bytes.as_chunks().0.iter().any(|&cell| half::bf16::from_le_bytes(cell).is_nan()),
        Element::F32 => bytes.as_chunks().0.iter().any(|&cell| f32::from_le_bytes(cell).is_nan()),
        Element::F64 => bytes.as_chunks().0.iter().any(|&cell| f64::from_le_bytes(cell).is_nan()),
        _ => false,
    }
}

#[derive(Default)]
pub(super) struct Nans {
    is_made: bool,
    /// Whether the graph was given one.
    pub is_loaded: bool,
}

impl Nans {
    pub fn watch(&mut self, moment: Moment<'_>, lineage: &Lineage, findings: &mut Findings<'_>) {
        let (Moment { stmt, columns, group, .. }, kernel) = (moment, &moment.function.kernel);
        let (Some(value), Some(slice), false) = (moment.stored(), moment.slice, self.is_made) else { return };
        let is_nan = lineage.nan_test(kernel, value, columns);
        for (lane, cell) in moment.cells().filter(|&(lane, _)| is_nan(lane)) {
            match lineage.maker(kernel, value, lane, columns) {
                None => self.is_loaded = true,
                Some(Span::NONE) if self.is_loaded => {}
                Some(maker) => {
                    self.is_made = true;
                    return findings.add(Fault::Nan, [maker; 2], |finding| {
                        let byte = slice.start + cell * moment.access.ty.size();
                        let element = finding.locate(moment.graph, slice.buffer, byte as i64);
                        finding.message = format!("`{}` is the first to make a NaN, in {element}", finding.node);
                        finding.places.extend((maker != Span::NONE).then(|| group.place(maker, lane, "makes it")));
                        finding.places.push(group.place(stmt.span, lane, "stores it"));
                    });
                }
            }
        }
    }
}

/// Where each value of a kernel comes from.
pub(super) struct Lineage(Arena<Value, Parent>);

#[derive(Clone, Copy)]
enum Parent {
    Op(Op, Span),
    /// A merge, or a variable of a loop.
    Either([Value; 2]),
}

impl Lineage {
    pub fn of(kernel: &Kernel) -> Lineage {
        let mut parents = kernel.types.table(Parent::Op(Op::Const(0), Span::NONE));
        walk(&kernel.body, &mut |stmt| match &stmt.kind {
            StmtKind::Let(value, op) => parents[*value] = Parent::Op(*op, stmt.span),
            StmtKind::If(branch) => branch
                .merges
                .iter()
                .for_each(|merge| parents[merge.result] = Parent::Either([merge.then, merge.otherwise])),
            StmtKind::Loop(repeat) => repeat.carried.iter().for_each(|carry| {
                parents[carry.current] = Parent::Either([carry.initial, carry.next]);
                parents[carry.result] = parents[carry.current];
            }),
            _ => {}
        });
        Lineage(parents)
    }

    /// The lanes in which a value is NaN. The bits of a 16-bit float are in an integer.
    fn nan_test<'a>(&self, kernel: &Kernel, value: Value, columns: &'a Columns) -> impl Fn(usize) -> bool + use<'a> {
        let (magnitude, infinity) = match (kernel.types[value], self.0[value]) {
            (Type::F32, _) => (i32::MAX as u64, f32::INFINITY.to_bits().into()),
            (Type::F64, _) => (i64::MAX as u64, f64::INFINITY.to_bits()),
            (_, Parent::Op(Op::Unary(Unary::ToHalf, _), _)) => (0x7fff, 0x7c00),
            (_, Parent::Op(Op::Unary(Unary::ToBfloat, _), _)) => (0x7fff, 0x7f80),
            _ => (0, 0),
        };
        let column = &columns[value];
        move |lane| column.get(lane).is_some_and(|bits| bits & magnitude > infinity)
    }

    /// The operation that made a lane's NaN, or `Span::NONE` if that is lost in a loop or the kernel's own memory.
    /// It is `None` if the NaN was loaded from a buffer, or spelled out.
    fn maker(&self, kernel: &Kernel, mut value: Value, lane: usize, columns: &Columns) -> Option<Span> {
        let is_nan = |value: &Value| self.nan_test(kernel, *value, columns)(lane);
        for _ in 0..self.0.len() {
            let (operands, span) = match self.0[value] {
                Parent::Either(values) => (values.to_vec(), Span::NONE),
                Parent::Op(Op::Load(access), _) => {
                    return (!matches!(kernel.memories[access.memory], Memory::Binding(_))).then_some(Span::NONE);
                }
                Parent::Op(Op::Select(condition, a, b), _) => {
                    (vec![if columns[condition][lane] != 0 { a } else { b }], Span::NONE)
                }
                Parent::Op(Op::Const(_), _) => return None,
                Parent::Op(Op::Bitcast(bits) | Op::Unary(Unary::FromHalf | Unary::FromBfloat, bits), _)
                    if !is_nan(&bits) =>
                {
                    return None;
                }
                Parent::Op(op, span) => {
                    let mut operands = Vec::new();
                    op.for_each_operand(|operand| operands.push(operand));
                    (operands, if op.is_arithmetic() { span } else { Span::NONE })
                }
            };
            match operands.into_iter().find(is_nan) {
                Some(operand) => value = operand,
                None => return Some(span),
            }
        }
        Some(Span::NONE)
    }
}
