//! Constant folding and algebraic rules, for one operation at a time. No rule changes a float's bits, so `x * 0.0` and
//! `x + 0.0` stay.
//!
//! ```text
//! 2 * 3          =>      6
//! i <= 4         =>      i < 5
//! ```

use super::{Known, Simplifier};
use crate::analysis::{Interval, is_index};
use crate::ir::eval::{self, Bits};
use crate::ir::{Binary, Compare, Emit, Op, StmtKind, Type, Unary, Value};

/// Rules emit operations, to which rules apply in turn. Past this depth they stop, so that they always end.
const MAX_DEPTH: u32 = 16;

/// Whether the compiler's result for constant operands is every device's. `min(0.0, -0.0)` is not.
pub(super) fn folds(ty: Type, op: Op) -> bool {
    op.is_arithmetic() && op.is_exact() && !(ty.is_float() && matches!(op, Op::Binary(Binary::Min | Binary::Max, ..)))
}

impl Simplifier {
    pub(super) fn arithmetic(&mut self, ty: Type, op: Op) -> Value {
        self.depth += 1;
        let value = self.simplest(ty, op, self.depth < MAX_DEPTH);
        self.depth -= 1;
        value
    }

    fn simplest(&mut self, ty: Type, op: Op, rewrites: bool) -> Value {
        let op = self.canonical(ty, op);
        if rewrites
            && let Some(value) = self
                .fold(ty, op)
                .or_else(|| self.identity(ty, op))
                .or_else(|| self.index_rule(ty, op))
                .or_else(|| self.without_floats(ty, op))
        {
            return value;
        }
        if let Some(&value) = self.known.get(&Known::Op(ty, op)) {
            return self.decided(value).unwrap_or(value);
        }
        let form = self.facts.form_of(ty, op);
        if let Some(value) = form.as_ref().filter(|_| rewrites).and_then(|form| self.by_form(ty, op, form)) {
            return value;
        }
        let range = self.facts.range_of(ty, op, form.as_ref());
        if let Some(only) = range.as_point() {
            return self.constant(ty, only as u64);
        }
        let value = self.kernel.types.push(ty);
        if let Some(form) = &form {
            self.remember(Known::Form(ty, form.clone()), value);
        }
        self.remember(Known::Op(ty, op), value);
        self.facts.record(value, ty, op, form, range);
        self.push(StmtKind::Let(value, op));
        value
    }

    /// The constant that a value is here, if it is one.
    fn decided(&mut self, value: Value) -> Option<Value> {
        let only = self.facts.range(value).as_point()?;
        Some(self.constant(self.facts.ty(value), only as u64))
    }

    /// One spelling for each operation: constants go right, `<= 4` is `< 5`, and 32-bit shifts and masks are arithmetic.
    fn canonical(&mut self, ty: Type, op: Op) -> Op {
        let rank = |value: Value| (self.facts.constant(value).is_some(), value);
        let is_word = matches!(ty, Type::I32 | Type::U32);
        match op {
            Op::Binary(
                op @ (Binary::Add | Binary::Mul | Binary::Min | Binary::Max | Binary::And | Binary::Or | Binary::Xor),
                a,
                b,
            ) if !ty.is_float() && rank(a) > rank(b) => self.canonical(ty, Op::Binary(op, b, a)),
            Op::Compare(op @ (Compare::Eq | Compare::Ne), a, b) if rank(a) > rank(b) => Op::Compare(op, b, a),
            Op::Compare(Compare::Le, a, b)
                if let (ty, Some(bits)) = (self.facts.ty(b), self.facts.constant(b))
                    && is_index(ty)
                    && i128::from(bits) != Interval::of(ty).hi =>
            {
                Op::Compare(Compare::Lt, a, self.constant(ty, (bits + 1) & ty.mask()))
            }
            Op::Binary(binary, a, b) if is_word && let Some(bits) = self.facts.constant(b) => match binary {
                Binary::Shl => Op::Binary(Binary::Mul, a, self.constant(ty, 1 << (bits % 32))),
                Binary::Shr if ty == Type::U32 => Op::Binary(Binary::Div, a, self.u32(1 << (bits % 32))),
                Binary::And if ty == Type::U32 && bits != ty.mask() && (bits + 1).is_power_of_two() => {
                    Op::Binary(Binary::Rem, a, self.constant(ty, bits + 1))
                }
                _ => op,
            },
            Op::Convert(a)
                if self.facts.ty(a) == ty
                    || ty.is_integer() && self.facts.ty(a).is_integer() && self.facts.ty(a).size() == ty.size() =>
            {
                Op::Bitcast(a)
            }
            _ => op,
        }
    }

    fn fold(&mut self, ty: Type, op: Op) -> Option<Value> {
        let mut operands = [(None, 0); 3];
        let (mut count, mut all_constant) = (0, true);
        op.for_each_operand(|operand| {
            let bits = self.facts.constant(operand);
            all_constant &= bits.is_some();
            operands[count] = (Some(operand), bits.unwrap_or(0));
            count += 1;
        });
        // Of a float `min` or `max`, only a pair of zeros is in doubt.
        let some_nonzero = operands.iter().any(|(_, bits)| bits & (ty.mask() >> 1) != 0);
        if !all_constant || !(folds(ty, op) || op.is_exact() && some_nonzero) {
            return None;
        }
        let bits = |value| operands.iter().find(|(operand, _)| *operand == Some(value)).map_or(&0, |(_, bits)| bits);
        let result = eval::scalar(op, ty, |value| (self.facts.ty(value), bits(value)));
        Some(self.constant(ty, result))
    }

    fn identity(&mut self, ty: Type, op: Op) -> Option<Value> {
        match op {
            Op::Bitcast(a) if self.facts.ty(a) == ty => Some(a),
            Op::Bitcast(a) if let Some(Op::Bitcast(source)) = self.facts.op(a) => {
                Some(self.op(ty, Op::Bitcast(source)))
            }
            Op::Unary(op, a) => self.unary_identity(ty, op, a),
            Op::Binary(op, a, b) => self.binary_identity(ty, op, a, b),
            Op::Select(condition, a, b) => self.select_identity(ty, condition, a, b),
            // A `bool` that was kept as a number.
            Op::Compare(op @ (Compare::Eq | Compare::Ne), a, b)
                if let Some(Op::Select(condition, then, otherwise)) = self.facts.op(a)
                    && [then, otherwise, b].iter().all(|&value| self.facts.constant(value).is_some()) =>
            {
                let [then, otherwise] = [then, otherwise].map(|side| self.compare(op, side, b));
                Some(self.select(condition, then, otherwise))
            }
            _ => None,
        }
    }

    fn unary_identity(&mut self, ty: Type, op: Unary, a: Value) -> Option<Value> {
        match (op, self.facts.op(a)?) {
            (Unary::Not, Op::Unary(Unary::Not, source)) | (Unary::Neg, Op::Unary(Unary::Neg, source)) => Some(source),
            (Unary::ToHalf, Op::Unary(Unary::FromHalf, bits))
            | (Unary::ToBfloat, Op::Unary(Unary::FromBfloat, bits))
                if self.facts.range(bits).hi <= 0xFFFF =>
            {
                Some(bits)
            }
            (Unary::Not, Op::Compare(op, a, b)) if !self.facts.ty(a).is_float() => Some(match op {
                Compare::Eq => self.compare(Compare::Ne, a, b),
                Compare::Ne => self.compare(Compare::Eq, a, b),
                Compare::Lt => self.compare(Compare::Le, b, a),
                Compare::Le => self.compare(Compare::Lt, b, a),
            }),
            // The analysis reads a condition as a list of things that hold.
            (Unary::Not, Op::Binary(Binary::Or, a, b)) if ty == Type::Bool => {
                let [a, b] = [a, b].map(|side| self.unary(Unary::Not, side));
                Some(self.binary(Binary::And, a, b))
            }
            _ => None,
        }
    }

    fn binary_identity(&mut self, ty: Type, op: Binary, a: Value, b: Value) -> Option<Value> {
        let right = self.facts.constant(b);
        if ty.is_float() {
            let one = Some(if ty == Type::F32 { 1.0_f32.raw() } else { 1.0_f64.raw() });
            return match op {
                Binary::Mul | Binary::Div if right == one => Some(a),
                Binary::Mul if self.facts.constant(a) == one => Some(b),
                _ => None,
            };
        }
        let (zero, full) = (right == Some(0), right == Some(ty.mask()));
        match op {
            Binary::And | Binary::Or | Binary::Min | Binary::Max if a == b => Some(a),
            Binary::Add | Binary::Sub | Binary::Or | Binary::Xor | Binary::Shl | Binary::Shr | Binary::Div if zero => {
                Some(a)
            }
            Binary::Mul | Binary::And | Binary::Rem if zero => Some(b),
            Binary::Mul | Binary::Div if right == Some(1) => Some(a),
            Binary::Rem if right == Some(1) => Some(self.constant(ty, 0)),
            Binary::And if full => Some(a),
            Binary::Or if full => Some(b),
            Binary::Or if ty == Type::Bool => {
                let mut implies =
                    |first, second| self.facts.supposing(Some(first), true, |facts| facts.truth(second)) == Some(true);
                if implies(a, b) { Some(b) } else { implies(b, a).then_some(a) }
            }
            // One side may say nothing that the other does not, as with a bounds check on a clamped index.
            Binary::And if ty == Type::Bool => {
                let mut implies = |first, second| self.facts.supposing(Some(first), true, |facts| facts.truth(second));
                match (implies(a, b), implies(b, a)) {
                    (Some(false), _) | (_, Some(false)) => Some(self.bool(false)),
                    (Some(true), _) => Some(a),
                    (_, Some(true)) => Some(b),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    fn select_identity(&mut self, ty: Type, condition: Value, a: Value, b: Value) -> Option<Value> {
        if let Some(truth) = self.facts.truth(condition).or((a == b).then_some(true)) {
            return Some(if truth { a } else { b });
        }
        let truth = |value: Value| if value == condition { None } else { self.facts.constant(value) };
        Some(match (self.facts.op(condition), self.facts.op(a), self.facts.op(b)) {
            (Some(Op::Unary(Unary::Not, opposite)), ..) => self.select(opposite, b, a),
            (_, Some(Op::Select(inner, a, _)), _) if inner == condition => self.select(condition, a, b),
            (_, _, Some(Op::Select(inner, _, b))) if inner == condition => self.select(condition, a, b),
            _ if ty != Type::Bool => return None,
            _ if a == condition || truth(a) == Some(1) => self.binary(Binary::Or, condition, b),
            _ if b == condition || truth(b) == Some(0) => self.binary(Binary::And, condition, a),
            _ => {
                let (op, other) =
                    if truth(a) == Some(0) { (Binary::And, b) } else { (Binary::Or, truth(b).map(|_| a)?) };
                let opposite = self.unary(Unary::Not, condition);
                self.binary(op, opposite, other)
            }
        })
    }
}
