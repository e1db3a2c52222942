//! The derivative of each operation.
//!
//! Zero times anything is zero here. So the infinite or undefined derivative of a value that a `select` drops makes no NaN,
//! and neither does the length of a zero vector.

use std::f64::consts::LN_2;

use super::{Sweep, Target};
use crate::diagnostic::Diagnostic;
use crate::ir::{Access, Binary, Builtin, Compare, Cursor, Emit, Op, Subgroup, Type, Unary, Value};

/// [`times`] or [`over`].
type Apply = fn(&mut Cursor<'_>, Value, Value) -> Value;

/// The type of a value's adjoint, or of a cell's.
pub fn adjoint_type(ty: Type) -> Type {
    if ty.size() == 8 { Type::F64 } else { Type::F32 }
}

fn float(cursor: &mut Cursor<'_>, like: Value, number: f64) -> Value {
    let ty = cursor.type_of(like);
    cursor.constant(ty, if ty == Type::F64 { number.to_bits() } else { (number as f32).to_bits().into() })
}

/// `number op value`
fn with(cursor: &mut Cursor<'_>, number: f64, op: Binary, value: Value) -> Value {
    let number = float(cursor, value, number);
    cursor.binary(op, number, value)
}

fn is_zero(cursor: &mut Cursor<'_>, value: Value) -> Value {
    let zero = float(cursor, value, 0.0);
    cursor.compare(Compare::Eq, value, zero)
}

fn zero_if(cursor: &mut Cursor<'_>, condition: Value, value: Value) -> Value {
    let zero = float(cursor, value, 0.0);
    cursor.select(condition, zero, value)
}

/// As [`zero_if`], for a value that is zero or NaN there anyway. A second derivative still has to see it change.
fn settled(cursor: &mut Cursor<'_>, condition: Value, value: Value) -> Value {
    let chosen = zero_if(cursor, condition, value);
    cursor.binary(Binary::WithGradient, chosen, value)
}

pub fn times(cursor: &mut Cursor<'_>, a: Value, b: Value) -> Value {
    let (product, [x, y]) = (cursor.binary(Binary::Mul, a, b), [a, b].map(|factor| is_zero(cursor, factor)));
    let either = cursor.binary(Binary::Or, x, y);
    settled(cursor, either, product)
}

fn over(cursor: &mut Cursor<'_>, a: Value, b: Value) -> Value {
    let (quotient, is_nothing) = (cursor.binary(Binary::Div, a, b), is_zero(cursor, a));
    settled(cursor, is_nothing, quotient)
}

fn negated_if(cursor: &mut Cursor<'_>, condition: Value, value: Value) -> Value {
    let negated = cursor.unary(Unary::Neg, value);
    cursor.select(condition, negated, value)
}

impl Sweep<'_> {
    /// Hands the adjoint `g` of `result = op` on to the operands.
    pub fn operation(&mut self, cursor: &mut Cursor<'_>, result: Value, op: Op, g: Value) {
        let is_float = self.forward.types[result].is_float();
        match op {
            Op::Param(slot) => self.add(cursor, Target::Part(self.routes.params[&slot]), g),
            Op::Bitcast(a) | Op::Uniform(a) | Op::Binary(Binary::WithGradient, _, a) => self.pass(cursor, a, |_, _| g),
            Op::Unary(Unary::ToHalf | Unary::FromHalf | Unary::ToBfloat | Unary::FromBfloat, a) => {
                self.pass(cursor, a, |_, _| g)
            }
            Op::Convert(a) if self.keeps_derivative(a, result) => {
                self.pass(cursor, a, |this, cursor| cursor.op(adjoint_type(this.forward.types[a]), Op::Convert(g)));
            }
            Op::Select(condition, a, b) => {
                let (condition, zero) = (self.primal(cursor, condition), float(cursor, g, 0.0));
                self.pass(cursor, a, |_, cursor| cursor.select(condition, g, zero));
                self.pass(cursor, b, |_, cursor| cursor.select(condition, zero, g));
            }
            Op::Subgroup(Subgroup::First | Subgroup::Shuffle(_), a) => self.shuffle(cursor, op, a, g),
            Op::Subgroup(kind, a) if is_float => self.subgroup(cursor, kind, [a, result], g),
            Op::Unary(op, a) if is_float => self.pass(cursor, a, |this, cursor| this.unary(cursor, op, [a, result], g)),
            Op::Binary(op, a, b) if is_float => self.binary(cursor, op, [a, b, result], g),
            Op::Fma(a, b, c) => {
                self.binary(cursor, Binary::Mul, [a, b, result], g);
                self.pass(cursor, c, |_, _| g);
            }
            Op::Binary(op, a, b) if self.keeps_half(op, a, b) => self.pass(cursor, a, |_, _| g),
            _ => self.refuse(
                Diagnostic::unsupported(
                    cursor.span,
                    "this works on the bits of a float or on a sum in fixed point, so it has no derivative",
                )
                .note("`stop_gradient` holds a value constant, and a float atomic adds floats"),
            ),
        }
    }

    /// Whether a conversion is between floats, or leaves an integer's bits as they are.
    fn keeps_derivative(&self, from: Value, to: Value) -> bool {
        let [from, to] = [from, to].map(|value| self.forward.types[value]);
        from.is_float() == to.is_float() && (to.is_float() || from.size() == to.size())
    }

    /// Whether it only masks the bits of a 16-bit float, as a store that has been forwarded does.
    fn keeps_half(&self, op: Binary, bits: Value, mask: Value) -> bool {
        let [bits, mask] = [bits, mask].map(|value| self.outline.definitions[value]);
        matches!(bits, Some(Op::Unary(Unary::ToHalf | Unary::ToBfloat, _) | Op::Load(Access { ty: Type::U16, .. })))
            && matches!((op, mask), (Binary::And, Some(Op::Const(0xffff))) | (Binary::Rem, Some(Op::Const(0x1_0000))))
    }

    /// `g * factor`, for a value of the forward sweep.
    fn scaled(&mut self, cursor: &mut Cursor<'_>, g: Value, factor: Value) -> Value {
        let (is_ordinary, factor) = (self.is_ordinary(factor), self.primal(cursor, factor));
        if is_ordinary { cursor.binary(Binary::Mul, g, factor) } else { times(cursor, g, factor) }
    }

    /// Whether it is a constant that is neither zero nor infinite.
    fn is_ordinary(&self, value: Value) -> bool {
        match (self.outline.definitions[value], self.forward.types[value]) {
            (Some(Op::Const(bits)), Type::F64) => f64::from_bits(bits).is_normal(),
            (Some(Op::Const(bits)), _) => f32::from_bits(bits as u32).is_normal(),
            _ => false,
        }
    }

    fn unary(&mut self, cursor: &mut Cursor<'_>, op: Unary, [operand, result]: [Value; 2], g: Value) -> Value {
        use Binary::{Add, Mul, Sub};
        use Unary::*;
        if op == Neg {
            return cursor.unary(Neg, g);
        }
        let by_result = matches!(op, Sqrt | InverseSqrt | Exp | Exp2 | Tan | Tanh);
        let x = self.primal(cursor, if by_result { result } else { operand });
        let square = cursor.binary(Mul, x, x);
        let root = |cursor: &mut Cursor<'_>, number, op| {
            let sum = with(cursor, number, op, square);
            cursor.unary(Sqrt, sum)
        };
        let (apply, slope): (Apply, Value) = match op {
            Abs => {
                let zero = float(cursor, x, 0.0);
                let (is_negative, is_kink) = (cursor.compare(Compare::Lt, x, zero), is_zero(cursor, x));
                let signed = negated_if(cursor, is_negative, g);
                return zero_if(cursor, is_kink, signed);
            }
            Sqrt => (over, with(cursor, 2.0, Mul, x)),
            InverseSqrt => {
                let cube = cursor.binary(Mul, square, x);
                (times, with(cursor, -0.5, Mul, cube))
            }
            Exp => (times, x),
            Exp2 => (times, with(cursor, LN_2, Mul, x)),
            Log => (over, x),
            Log2 => (over, with(cursor, LN_2, Mul, x)),
            Sin => (times, cursor.unary(Cos, x)),
            Cos => {
                let sine = cursor.unary(Sin, x);
                (times, cursor.unary(Neg, sine))
            }
            Tan => (times, with(cursor, 1.0, Add, square)),
            Asin => (over, root(cursor, 1.0, Sub)),
            Acos => {
                let root = root(cursor, 1.0, Sub);
                (over, cursor.unary(Neg, root))
            }
            Atan => (over, with(cursor, 1.0, Add, square)),
            Sinh => (times, cursor.unary(Cosh, x)),
            Cosh => (times, cursor.unary(Sinh, x)),
            Tanh => (times, with(cursor, 1.0, Sub, square)),
            Asinh | Acosh => {
                // The square of a large number overflows.
                let (root, size) = (root(cursor, if op == Asinh { 1.0 } else { -1.0 }, Add), cursor.unary(Abs, x));
                let large = float(cursor, x, 1e9);
                let is_large = cursor.compare(Compare::Lt, large, size);
                (over, cursor.select(is_large, size, root))
            }
            Atanh => (over, with(cursor, 1.0, Sub, square)),
            Neg | Not | CountOnes | LeadingZeros | ReverseBits | ToHalf | FromHalf | ToBfloat | FromBfloat | Floor
            | Ceil | Round | Trunc => unreachable!("{op} has a rule of its own, or no active result"),
        };
        apply(cursor, g, slope)
    }

    fn binary(&mut self, cursor: &mut Cursor<'_>, op: Binary, [a, b, result]: [Value; 3], g: Value) {
        for (is_first, own, other) in [(true, a, b), (false, b, a)] {
            self.pass(cursor, own, |this, cursor| match (op, is_first) {
                (Binary::Add, _) | (Binary::Sub | Binary::Rem, true) => g,
                (Binary::Sub, false) => cursor.unary(Unary::Neg, g),
                (Binary::Mul, _) => this.scaled(cursor, g, other),
                (Binary::Div, true) => {
                    let divisor = this.primal(cursor, b);
                    over(cursor, g, divisor)
                }
                _ => {
                    let values = [own, other, result].map(|value| this.primal(cursor, value));
                    by_values(cursor, op, is_first, values, g)
                }
            });
        }
    }

    fn subgroup(&mut self, cursor: &mut Cursor<'_>, kind: Subgroup, [operand, result]: [Value; 2], g: Value) {
        let among = |cursor: &mut Cursor<'_>, kind, value| {
            let ty = cursor.type_of(value);
            cursor.op(ty, Op::Subgroup(kind, value))
        };
        let total = among(cursor, Subgroup::Reduce(Binary::Add), g);
        let own = match kind {
            Subgroup::Reduce(Binary::Add) => total,
            Subgroup::Reduce(Binary::Min | Binary::Max) => {
                let [x, y] = [operand, result].map(|value| self.primal(cursor, value));
                let (has_lost, one) = (cursor.compare(Compare::Ne, x, y), float(cursor, g, 1.0));
                let wins = zero_if(cursor, has_lost, one);
                let winners = among(cursor, Subgroup::Reduce(Binary::Add), wins);
                let share = cursor.binary(Binary::Div, total, winners);
                zero_if(cursor, has_lost, share)
            }
            // Taking a prefix from the total would lose small adjoints after a large one.
            Subgroup::InclusiveScan(Binary::Add) | Subgroup::ExclusiveScan(Binary::Add) => {
                let test = if matches!(kind, Subgroup::InclusiveScan(_)) { Compare::Le } else { Compare::Lt };
                let own = cursor.builtin(Builtin::SubgroupLane);
                sum_for_each_lane(cursor, g, |cursor, lane| cursor.compare(test, lane, own))
            }
            _ => return self.refuse(Diagnostic::unsupported(cursor.span, "a product over a subgroup has no gradient")),
        };
        self.pass(cursor, operand, |_, _| own);
    }

    fn shuffle(&mut self, cursor: &mut Cursor<'_>, op: Op, operand: Value, g: Value) {
        let source = match op {
            Op::Subgroup(Subgroup::Shuffle(lane), _) => self.primal(cursor, lane),
            _ => {
                let own = cursor.builtin(Builtin::SubgroupLane);
                cursor.op(Type::U32, Op::Subgroup(Subgroup::First, own))
            }
        };
        self.pass(cursor, operand, |_, cursor| {
            sum_for_each_lane(cursor, g, |cursor, lane| cursor.compare(Compare::Eq, lane, source))
        });
    }
}

/// Gives each lane the sum of `g` over the threads whose results took its operand.
fn sum_for_each_lane(cursor: &mut Cursor<'_>, g: Value, took: impl Fn(&mut Cursor<'_>, Value) -> Value) -> Value {
    let (ty, zero) = (cursor.type_of(g), float(cursor, g, 0.0));
    let (sum, first, size) = (cursor.variable(zero), cursor.u32(0), cursor.builtin(Builtin::SubgroupSize));
    cursor.count_from(first, size, 1, |cursor, lane| {
        let (has_taken, own) = (took(cursor, lane), cursor.builtin(Builtin::SubgroupLane));
        let term = cursor.select(has_taken, g, zero);
        let total = cursor.op(ty, Op::Subgroup(Subgroup::Reduce(Binary::Add), term));
        let (is_own, old) = (cursor.compare(Compare::Eq, lane, own), cursor.load(sum));
        let new = cursor.select(is_own, total, old);
        cursor.store(sum, new);
    });
    cursor.load(sum)
}

/// The rules that need an operand, the other one, and the result.
fn by_values(cursor: &mut Cursor<'_>, op: Binary, is_first: bool, [own, other, result]: [Value; 3], g: Value) -> Value {
    let slope = match (op, is_first) {
        (Binary::Div, _) => {
            let quotient = cursor.binary(Binary::Div, result, own);
            cursor.unary(Unary::Neg, quotient)
        }
        (Binary::Rem, _) => {
            let whole = cursor.binary(Binary::Sub, result, other);
            let quotient = cursor.binary(Binary::Div, whole, own);
            cursor.unary(Unary::Round, quotient)
        }
        (Binary::Min | Binary::Max, _) => {
            let (is_tie, half) = (cursor.compare(Compare::Eq, own, other), with(cursor, 0.5, Binary::Mul, g));
            let (share, has_lost) = (cursor.select(is_tie, half, g), cursor.compare(Compare::Ne, own, result));
            return zero_if(cursor, has_lost, share);
        }
        (Binary::Pow, true) => {
            let exponent = with(cursor, -1.0, Binary::Add, other);
            let power = cursor.binary(Binary::Pow, own, exponent);
            times(cursor, other, power)
        }
        (Binary::Pow, false) => {
            let logarithm = cursor.unary(Unary::Log, other);
            times(cursor, result, logarithm)
        }
        (Binary::Atan2, _) => {
            let square = cursor.binary(Binary::Mul, own, own);
            let (both, negated) = (cursor.multiply_add(other, other, square), cursor.unary(Unary::Neg, other));
            over(cursor, if is_first { other } else { negated }, both)
        }
        _ => unreachable!("{op} has a rule of its own, or takes no floats"),
    };
    times(cursor, g, slope)
}
