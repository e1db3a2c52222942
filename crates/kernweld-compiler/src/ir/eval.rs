//! What each arithmetic operation computes. The interpreter, constant folding and host-side params all use this.
//!
//! Values are bits, zero-extended to 64. The functions take columns, so that the choice of operation and type is made
//! once for a whole workgroup.

use half::{bf16, f16};

use super::{Binary, Compare, Op, Type, Unary, Value};

/// A Rust type that a value's bits can stand for.
pub trait Bits: Copy {
    fn from_raw(bits: u64) -> Self;
    fn raw(self) -> u64;
}

macro_rules! bits {
    ($($ty:ty: |$bits:ident| $from:expr, |$value:ident| $to:expr;)*) => {$(
        impl Bits for $ty {
            fn from_raw($bits: u64) -> Self { $from }
            fn raw(self) -> u64 { let $value = self; $to }
        }
    )*};
}

bits! {
    bool: |bits| bits != 0, |value| value.into();
    i32: |bits| bits as i32, |value| (value as u32).into();
    u32: |bits| bits as u32, |value| value.into();
    i64: |bits| bits as i64, |value| value as u64;
    u64: |bits| bits, |value| value;
    f32: |bits| f32::from_bits(bits as u32), |value| value.to_bits().into();
    f64: |bits| f64::from_bits(bits), |value| value.to_bits();
}

/// Evaluates `$body` with `$T` naming the Rust type for `$ty`.
macro_rules! for_type {
    ($ty:expr, $T:ident in [$($variant:ident $rust:ty),*], $body:expr) => {
        match $ty {
            $(Type::$variant => { type $T = $rust; $body })*
            other => unreachable!("the verifier refuses this operation on {other}"),
        }
    };
    ($ty:expr, $T:ident in integers, $body:expr) => { for_type!($ty, $T in [I32 i32, U32 u32, I64 i64, U64 u64], $body) };
    ($ty:expr, $T:ident in floats, $body:expr) => { for_type!($ty, $T in [F32 f32, F64 f64], $body) };
    ($ty:expr, $T:ident in numbers, $body:expr) => {
        for_type!($ty, $T in [I32 i32, U32 u32, I64 i64, U64 u64, F32 f32, F64 f64], $body)
    };
}

fn map<A: Bits, R: Bits>(out: &mut [u64], a: &[u64], f: impl Fn(A) -> R) {
    out.iter_mut().zip(a).for_each(|(out, &a)| *out = f(A::from_raw(a)).raw());
}

fn zip<A: Bits, B: Bits, R: Bits>(out: &mut [u64], a: &[u64], b: &[u64], f: impl Fn(A, B) -> R) {
    out.iter_mut().zip(a).zip(b).for_each(|((out, &a), &b)| *out = f(A::from_raw(a), B::from_raw(b)).raw());
}

/// Computes an [arithmetic](Op::is_arithmetic) operation of result type `ty` for each row of its operands' columns.
pub fn columns<'a>(op: Op, ty: Type, operand: impl Fn(Value) -> (Type, &'a [u64]), out: &mut [u64]) {
    let column = |value| operand(value).1;
    match op {
        Op::Unary(op, a) => unary(op, ty, column(a), out),
        Op::Binary(op, a, b) => binary(op, ty, column(a), column(b), out),
        Op::Compare(op, a, b) => compare(op, operand(a).0, column(a), column(b), out),
        Op::Bitcast(a) => map(out, column(a), |bits: u64| bits),
        #[allow(clippy::unnecessary_cast)]
        Op::Convert(a) => {
            for_type!(operand(a).0, From in numbers, for_type!(ty, To in numbers, map(out, column(a), |a: From| a as To)))
        }
        Op::Fma(a, b, c) => for_type!(ty, T in floats, {
            for (((out, &a), &b), &c) in out.iter_mut().zip(column(a)).zip(column(b)).zip(column(c)) {
                *out = T::from_raw(a).mul_add(T::from_raw(b), T::from_raw(c)).raw();
            }
        }),
        Op::Select(condition, a, b) => {
            for (((out, &condition), &a), &b) in out.iter_mut().zip(column(condition)).zip(column(a)).zip(column(b)) {
                *out = if condition != 0 { a } else { b };
            }
        }
        _ => unreachable!("{op:?} is not arithmetic"),
    }
}

/// [`columns`] for one row.
pub fn scalar<'a>(op: Op, ty: Type, operand: impl Fn(Value) -> (Type, &'a u64)) -> u64 {
    let mut out = [0];
    let column = |value| {
        let (ty, bits) = operand(value);
        (ty, std::slice::from_ref(bits))
    };
    columns(op, ty, column, &mut out);
    out[0]
}

/// One binary operation on one pair of values.
pub fn combine(op: Binary, ty: Type, a: u64, b: u64) -> u64 {
    let mut out = [0];
    binary(op, ty, &[a], &[b], &mut out);
    out[0]
}

fn unary(op: Unary, ty: Type, a: &[u64], out: &mut [u64]) {
    match op {
        Unary::Not => map(out, a, |bits: u64| !bits & ty.mask()),
        Unary::ToHalf => map(out, a, |a: f32| u32::from(f16::from_f32(a).to_bits())),
        Unary::FromHalf => map(out, a, |a: u32| f16::from_bits(a as u16).to_f32()),
        Unary::ToBfloat => map(out, a, |a: f32| u32::from(bf16::from_f32(a).to_bits())),
        Unary::FromBfloat => map(out, a, |a: u32| f32::from_bits(a << 16)),
        Unary::Abs if ty.is_signed() => for_type!(ty, T in [I32 i32, I64 i64], map(out, a, T::wrapping_abs)),
        _ if ty.is_integer() => for_type!(ty, T in integers, match op {
            Unary::Neg => map(out, a, T::wrapping_neg),
            Unary::Abs => map(out, a, |a: T| a),
            Unary::CountOnes => map(out, a, T::count_ones),
            Unary::LeadingZeros => map(out, a, T::leading_zeros),
            Unary::ReverseBits => map(out, a, T::reverse_bits),
            _ => unreachable!("the verifier refuses {op:?} on {ty}"),
        }),
        _ => for_type!(ty, T in floats, match op {
            Unary::Neg => map(out, a, |a: T| -a),
            Unary::Abs => map(out, a, T::abs),
            Unary::Floor => map(out, a, T::floor),
            Unary::Ceil => map(out, a, T::ceil),
            Unary::Round => map(out, a, T::round_ties_even),
            Unary::Trunc => map(out, a, T::trunc),
            Unary::Sqrt => map(out, a, T::sqrt),
            #[allow(clippy::unnecessary_cast)]
            _ => {
                let function = inexact(op);
                map(out, a, |a: T| function(a as f64) as T);
            }
        }),
    }
}

/// In double precision, so that an `f32` result is almost always the nearest one, and the same on every host.
fn inexact(op: Unary) -> fn(f64) -> f64 {
    match op {
        Unary::InverseSqrt => |x| 1.0 / x.sqrt(),
        Unary::Exp => libm::exp,
        Unary::Exp2 => libm::exp2,
        Unary::Log => libm::log,
        Unary::Log2 => libm::log2,
        Unary::Sin => libm::sin,
        Unary::Cos => libm::cos,
        Unary::Tan => libm::tan,
        Unary::Asin => libm::asin,
        Unary::Acos => libm::acos,
        Unary::Atan => libm::atan,
        Unary::Sinh => libm::sinh,
        Unary::Cosh => libm::cosh,
        Unary::Tanh => libm::tanh,
        Unary::Asinh => libm::asinh,
        // libm gives numbers for some negative operands.
        Unary::Acosh => |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) },
        Unary::Atanh => libm::atanh,
        _ => unreachable!("the verifier refuses {op:?} on floats"),
    }
}

fn binary(op: Binary, ty: Type, a: &[u64], b: &[u64], out: &mut [u64]) {
    match op {
        Binary::And => zip(out, a, b, |a: u64, b: u64| a & b),
        Binary::Or => zip(out, a, b, |a: u64, b: u64| a | b),
        Binary::Xor => zip(out, a, b, |a: u64, b: u64| a ^ b),
        #[allow(clippy::unnecessary_cast)]
        _ if ty.is_float() => for_type!(ty, T in floats, match op {
            Binary::Add => zip(out, a, b, |a: T, b: T| a + b),
            Binary::Sub => zip(out, a, b, |a: T, b: T| a - b),
            Binary::Mul => zip(out, a, b, |a: T, b: T| a * b),
            Binary::Div => zip(out, a, b, |a: T, b: T| a / b),
            Binary::Rem => zip(out, a, b, |a: T, b: T| a % b),
            Binary::Min => zip(out, a, b, |a: T, b: T| if b < a || a.is_nan() { b } else { a }),
            Binary::Max => zip(out, a, b, |a: T, b: T| if b > a || a.is_nan() { b } else { a }),
            Binary::Pow => zip(out, a, b, |a: T, b: T| libm::pow(a as f64, b as f64) as T),
            Binary::WithGradient => zip(out, a, b, |a: T, _: T| a),
            Binary::Atan2 => zip(out, a, b, |a: T, b: T| libm::atan2(a as f64, b as f64) as T),
            _ => unreachable!("the verifier refuses {op:?} on {ty}"),
        }),
        _ => for_type!(ty, T in integers, match op {
            Binary::Add => zip(out, a, b, T::wrapping_add),
            Binary::Sub => zip(out, a, b, T::wrapping_sub),
            Binary::Mul => zip(out, a, b, T::wrapping_mul),
            Binary::Div => zip(out, a, b, |a: T, b: T| a.checked_div(b).unwrap_or(a)),
            Binary::Rem => zip(out, a, b, |a: T, b: T| a.checked_rem(b).unwrap_or(0)),
            Binary::Min => zip(out, a, b, <T as Ord>::min),
            Binary::Max => zip(out, a, b, <T as Ord>::max),
            Binary::Shl => zip(out, a, b, T::wrapping_shl),
            Binary::Shr => zip(out, a, b, T::wrapping_shr),
            _ => unreachable!("the verifier refuses {op:?} on {ty}"),
        }),
    }
}

fn compare(op: Compare, ty: Type, a: &[u64], b: &[u64], out: &mut [u64]) {
    let ty = if ty == Type::Bool { Type::U32 } else { ty };
    for_type!(ty, T in numbers, match op {
        Compare::Eq => zip(out, a, b, |a: T, b: T| a == b),
        Compare::Ne => zip(out, a, b, |a: T, b: T| a != b),
        Compare::Lt => zip(out, a, b, |a: T, b: T| a < b),
        Compare::Le => zip(out, a, b, |a: T, b: T| a <= b),
    })
}
