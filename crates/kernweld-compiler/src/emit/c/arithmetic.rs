//! The C expression for each arithmetic operation, on scalars and vectors alike.

use super::types::type_name;
use super::writer::Writer;
use crate::emit::spelling::{operator, unsigned};
use crate::ir::{Binary, Compare, Op, Type, Unary, Value};

impl Writer<'_> {
    pub(super) fn arithmetic(&self, result: Value, op: Op) -> String {
        let (ty, c_type) = (self.type_of(result), self.c_type(result));
        let v = if self.is_vector(result) { "v" } else { "" };
        let text = |value| self.operand(value, result);
        match op {
            Op::Unary(op, a) => self.unary(op, self.type_of(a), v, &text(a)),
            Op::Binary(op @ (Binary::Shl | Binary::Shr), a, count) => {
                let (name, last) = (type_name(ty), 8 * ty.size() - 1);
                let count = if self.shapes[count].is_uniform() || v.is_empty() {
                    format!("({name})({} & {last})", self.scalar(count))
                } else {
                    format!("CONVERT({name}, {} & {last})", self.vector(count))
                };
                format!("{} {} {count}", text(a), operator(op).unwrap_or_default())
            }
            // gcc would take a vector apart for this divisor, which is how the simplifier spells a mask of the sign.
            Op::Binary(op @ (Binary::Div | Binary::Rem), a, b)
                if ty.is_integer() && !ty.is_signed() && self.facts.constant(b) == Some(ty.mask() / 2 + 1) =>
            {
                match op {
                    Binary::Div => format!("{} >> {}", text(a), 8 * ty.size() - 1),
                    _ => format!("{} & ~{}", text(a), text(b)),
                }
            }
            // The C compiler turns these into multiplications.
            Op::Binary(op @ (Binary::Div | Binary::Rem), a, b)
                if ty.is_integer() && self.facts.constant(b).is_some_and(|bits| bits != 0 && bits != ty.mask()) =>
            {
                format!("{} {} {}", text(a), operator(op).unwrap_or_default(), text(b))
            }
            Op::Binary(op @ (Binary::Pow | Binary::Atan2), a, b) => {
                format!("{}({}, {})", self.inexact(op, ty, v), text(a), text(b))
            }
            Op::Binary(op, a, b) => binary(op, ty, v, &text(a), &text(b)),
            Op::Compare(op, a, b) if self.type_of(a) == Type::Bool => {
                let differ = format!("({} ^ {})", text(a), text(b));
                if op == Compare::Eq { self.unary(Unary::Not, ty, v, &differ) } else { differ }
            }
            Op::Compare(op, a, b) => {
                format!("{op}_{v}{}({}, {})", self.type_name(a), text(a), text(b))
            }
            Op::Fma(a, b, c) => format!("fma_{c_type}({}, {}, {})", text(a), text(b), text(c)),
            Op::Select(condition, a, b) if self.is_vector(condition) => {
                format!("select_{c_type}({}, {}, {})", text(condition), text(a), text(b))
            }
            Op::Select(condition, a, b) => format!("{} ? {} : {}", self.scalar(condition), text(a), text(b)),
            Op::Convert(a) if needs_conversion_function(self.type_of(a), ty, self.is_vector(result)) => {
                format!("{c_type}_from_{v}{}({})", self.type_name(a), text(a))
            }
            Op::Convert(a) if self.is_vector(result) => format!("CONVERT({}, {})", type_name(ty), text(a)),
            Op::Bitcast(a) if v.is_empty() && self.type_of(a).is_float() != ty.is_float() => {
                format!("BITCAST({c_type}, {}, {})", self.type_name(a), text(a))
            }
            Op::Convert(a) | Op::Bitcast(a) => format!("({c_type}){}", text(a)),
            _ => unreachable!("{op:?} is not arithmetic"),
        }
    }

    fn unary(&self, op: Unary, ty: Type, v: &str, a: &str) -> String {
        let name = type_name(ty);
        let on_bits = |function: &str| format!("({v}{name}){function}_{v}{0}(({v}{0}){a})", unsigned(ty));
        let call = |function: &str| format!("{function}_{v}{name}({a})");
        match op {
            Unary::Neg => format!("-{a}"),
            Unary::Not if ty == Type::Bool && v.is_empty() => format!("!{a}"),
            Unary::Not => format!("~{a}"),
            Unary::Abs if ty.is_integer() && !ty.is_signed() => a.into(),
            Unary::CountOnes => on_bits("count_ones"),
            Unary::LeadingZeros => on_bits("leading_zeros"),
            Unary::ReverseBits => on_bits("reverse_bits"),
            Unary::ToHalf => call("to_half"),
            Unary::FromHalf => call("from_half"),
            Unary::ToBfloat => call("to_bfloat"),
            Unary::FromBfloat => call("from_bfloat"),
            Unary::InverseSqrt => call("inverse_sqrt"),
            _ if op.is_exact() => call(&op.to_string()),
            _ => format!("{}({a})", self.inexact(op, ty, v)),
        }
    }

    fn inexact(&self, operation: impl std::fmt::Display, ty: Type, v: &str) -> String {
        let name = format!("{operation}_{v}{}", type_name(ty));
        match ty {
            _ if v.is_empty() => name,
            Type::F32 => self.long_function(name),
            _ => format!("{name}_call"),
        }
    }
}

fn needs_conversion_function(from: Type, to: Type, is_vector: bool) -> bool {
    from.is_float() && to.is_integer() || is_vector && matches!((from, to), (Type::I64 | Type::U64, Type::F32))
}

/// An exact operation whose operands have one type. `v` is "v" for vectors, and empty for scalars.
pub(super) fn binary(op: Binary, ty: Type, v: &str, a: &str, b: &str) -> String {
    match operator(op) {
        // C leaves a division of integers by zero undefined, and has no `%` for floats.
        Some(sign) if op != Binary::Rem && (ty.is_float() || op != Binary::Div) => format!("{a} {sign} {b}"),
        _ => format!("{op}_{v}{}({a}, {b})", type_name(ty)),
    }
}
