//! Turns float arithmetic that never rounds into integer arithmetic, where it ends in an integer or a condition.
//!
//! Image kernels often keep their coordinates in floats, which hides their indices from the analysis. With `x` and `y`
//! below 2048:
//!
//! ```text
//! u32(f32(y) * 2048.0 + f32(x))      =>      2048 * y + x
//! i32(floor(f32(x) + 0.5))           =>      x
//! f32(x) * 0.5 < 3.0                 =>      x < 6
//! ```
//!
//! Each float on the way is shown to be `n * 2^e`, for a constant `e` and an integer `n` that fits the significand. So
//! `f32(x) + 0.5` is `(2 * x + 1) * 2^-1`. Such a number is a float, so the operation that gives it does not round.
//!
//! Integers have no `-0.0`. That is safe because no operation here lets the sign of a zero decide anything but the sign
//! of another zero, and neither a comparison nor a conversion to an integer sees that. The floats themselves stay as
//! they are for their other uses.

use rustc_hash::FxHashMap;

use super::Simplifier;
use crate::analysis::{Interval, is_index};
use crate::ir::eval::Bits;
use crate::ir::{Binary, Emit, Op, Type, Unary, Value};

/// The most floats that one conversion or comparison may depend on.
const MAX_FLOATS: usize = 96;
/// Within this, no number is denormal or overflows.
const MAX_EXPONENT: i32 = 64;

/// The number `integer * 2^exponent`.
#[derive(Clone, Copy)]
struct Scaled {
    /// An `I32`.
    integer: Value,
    exponent: i32,
}

impl Simplifier {
    /// An operation that takes floats and gives an integer or a condition, without the floats.
    pub(super) fn without_floats(&mut self, ty: Type, op: Op) -> Option<Value> {
        match op {
            Op::Convert(a) if ty.is_integer() && self.facts.ty(a).is_float() => Exact::new(self).convert(a, ty),
            Op::Compare(op, a, b) if self.facts.ty(a).is_float() => {
                let pair = Exact::new(self).aligned_floats(a, b)?.0;
                // Ids are unsigned, so this is how the same test of integers is most often written.
                let is_natural = pair.iter().all(|&side| self.facts.range(side).lo >= 0);
                let [a, b] = pair.map(|side| if is_natural { self.op(Type::U32, Op::Bitcast(side)) } else { side });
                Some(self.compare(op, a, b))
            }
            _ => None,
        }
    }
}

/// Emits the integers for one operation's floats. If it fails halfway, what it has emitted is dead code.
struct Exact<'a> {
    simplifier: &'a mut Simplifier,
    /// The floats that have been met. Those that are still being followed have `None`.
    met: FxHashMap<Value, Option<Scaled>>,
}

impl Exact<'_> {
    fn new(simplifier: &mut Simplifier) -> Exact<'_> {
        Exact { simplifier, met: FxHashMap::default() }
    }

    /// The conversion rounds towards zero, and an unsigned type takes a negative number to 0. Nothing else saturates,
    /// since the integer is an `I32`.
    fn convert(&mut self, float: Value, to: Type) -> Option<Value> {
        let number = self.float(float)?;
        let whole = self.rounded(if to.is_signed() { Unary::Trunc } else { Unary::Floor }, number)?;
        let mut integer = self.with_exponent(whole, 0)?;
        if !to.is_signed() {
            integer = self.by_constant(Binary::Max, integer, 0)?;
        }
        Some(self.simplifier.op(to, Op::Convert(integer)))
    }

    /// The number that a float is, if it is exact.
    fn float(&mut self, value: Value) -> Option<Scaled> {
        if let Some(&known) = self.met.get(&value) {
            return known;
        }
        let (ty, op) = (self.simplifier.facts.ty(value), self.simplifier.facts.op(value)?);
        (op.is_arithmetic() || matches!(op, Op::Const(_))).then_some(())?;
        (self.met.len() < MAX_FLOATS).then_some(())?;
        self.met.insert(value, None);
        let number = self.operation(ty, op).filter(|&number| self.fits(number, ty))?;
        self.met.insert(value, Some(number));
        Some(number)
    }

    fn fits(&mut self, number: Scaled, ty: Type) -> bool {
        let most = 1_i64 << if ty == Type::F32 { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS };
        number.exponent.abs() <= MAX_EXPONENT && self.range(number.integer).is_within(Interval::new(-most, most))
    }

    /// The result of an operation, before it is rounded.
    fn operation(&mut self, ty: Type, op: Op) -> Option<Scaled> {
        match op {
            Op::Const(bits) => {
                let (odd, exponent) =
                    odd_part(if ty == Type::F32 { f32::from_raw(bits).into() } else { f64::from_raw(bits) })?;
                Some(Scaled { integer: self.constant(odd), exponent })
            }
            Op::Convert(a) if self.simplifier.facts.ty(a).is_float() => self.float(a),
            Op::Convert(a) if is_index(self.simplifier.facts.ty(a)) => {
                self.range(a).is_within(Interval::of(Type::I32)).then_some(())?;
                Some(Scaled { integer: self.simplifier.op(Type::I32, Op::Bitcast(a)), exponent: 0 })
            }
            Op::Unary(op @ (Unary::Neg | Unary::Abs), a) => {
                let number = self.float(a)?;
                (self.range(number.integer).lo > i32::MIN.into()).then_some(())?;
                Some(Scaled { integer: self.simplifier.unary(op, number.integer), ..number })
            }
            Op::Unary(op @ (Unary::Floor | Unary::Ceil | Unary::Trunc | Unary::Round), a) => {
                let number = self.float(a)?;
                self.rounded(op, number)
            }
            Op::Binary(Binary::Mul, a, b) => self.product(a, b),
            // Only a power of two divides every number exactly.
            Op::Binary(Binary::Div, a, b) => {
                let (dividend, divisor) = (self.float(a)?, self.float(b)?);
                self.range(divisor.integer).as_point().filter(|unit| unit.abs() == 1)?;
                let integer = self.integers(Binary::Mul, dividend.integer, divisor.integer)?;
                Some(Scaled { integer, exponent: dividend.exponent - divisor.exponent })
            }
            Op::Binary(op @ (Binary::Add | Binary::Sub | Binary::Min | Binary::Max | Binary::Rem), a, b) => {
                let ([a, b], exponent) = self.aligned_floats(a, b)?;
                Some(Scaled { integer: self.integers(op, a, b)?, exponent })
            }
            // A driver may round the product, so that has to be exact too.
            Op::Fma(a, b, c) => {
                let pair = [self.product(a, b).filter(|&product| self.fits(product, ty))?, self.float(c)?];
                let ([a, b], exponent) = self.aligned(pair)?;
                Some(Scaled { integer: self.integers(Binary::Add, a, b)?, exponent })
            }
            Op::Select(condition, a, b) => {
                let ([a, b], exponent) = self.aligned_floats(a, b)?;
                Some(Scaled { integer: self.simplifier.select(condition, a, b), exponent })
            }
            _ => None,
        }
    }

    fn product(&mut self, a: Value, b: Value) -> Option<Scaled> {
        let (a, b) = (self.float(a)?, self.float(b)?);
        Some(Scaled { integer: self.integers(Binary::Mul, a.integer, b.integer)?, exponent: a.exponent + b.exponent })
    }

    /// Rounds to a whole number.
    fn rounded(&mut self, how: Unary, number: Scaled) -> Option<Scaled> {
        if number.exponent >= 0 {
            return Some(number);
        }
        let unit = power_of_two(-number.exponent)?;
        let integer = match how {
            Unary::Trunc => self.by_constant(Binary::Div, number.integer, unit)?,
            Unary::Floor => self.div_floor(number.integer, unit)?,
            Unary::Ceil => {
                let raised = self.by_constant(Binary::Add, number.integer, unit - 1)?;
                self.div_floor(raised, unit)?
            }
            _ => return None,
        };
        Some(Scaled { integer, exponent: 0 })
    }

    /// Division rounds towards zero, so the dividend is first raised by whole units until it is not negative.
    fn div_floor(&mut self, dividend: Value, unit: i32) -> Option<Value> {
        let units = i32::try_from(-self.range(dividend).lo.min(0).div_euclid(unit.into())).ok()?;
        let raised = self.by_constant(Binary::Add, dividend, units.checked_mul(unit)?)?;
        let quotient = self.by_constant(Binary::Div, raised, unit)?;
        self.by_constant(Binary::Sub, quotient, units)
    }

    fn aligned_floats(&mut self, a: Value, b: Value) -> Option<([Value; 2], i32)> {
        let pair = [self.float(a)?, self.float(b)?];
        self.aligned(pair)
    }

    /// The integers of two numbers at one exponent, and that exponent.
    fn aligned(&mut self, [a, b]: [Scaled; 2]) -> Option<([Value; 2], i32)> {
        let exponent = a.exponent.min(b.exponent);
        Some(([self.with_exponent(a, exponent)?, self.with_exponent(b, exponent)?], exponent))
    }

    /// A number's integer at an exponent that is no greater than its own.
    fn with_exponent(&mut self, number: Scaled, exponent: i32) -> Option<Value> {
        self.by_constant(Binary::Mul, number.integer, power_of_two(number.exponent - exponent)?)
    }

    fn by_constant(&mut self, op: Binary, a: Value, number: i32) -> Option<Value> {
        let b = self.constant(number);
        self.integers(op, a, b)
    }

    /// Emits an operation on `I32`s, unless it may wrap or its divisor may not be positive.
    fn integers(&mut self, op: Binary, a: Value, b: Value) -> Option<Value> {
        let (left, right) = (self.range(a), self.range(b));
        let reach = match op {
            Binary::Add => left + right,
            Binary::Sub => left - right,
            Binary::Mul => left * right,
            Binary::Div | Binary::Rem if right.lo <= 0 => return None,
            _ => left.hull(right),
        };
        reach.is_within(Interval::of(Type::I32)).then(|| self.simplifier.binary(op, a, b))
    }

    fn constant(&mut self, number: i32) -> Value {
        self.simplifier.constant(Type::I32, number.raw())
    }

    fn range(&mut self, integer: Value) -> Interval {
        self.simplifier.facts.range(integer)
    }
}

fn power_of_two(exponent: i32) -> Option<i32> {
    2_i32.checked_pow(exponent.try_into().ok()?)
}

/// `(n, e)` such that the number is `n * 2^e`, and `n` is odd or 0.
fn odd_part(number: f64) -> Option<(i32, i32)> {
    if number == 0.0 {
        return Some((0, 0));
    }
    let (fraction, exponent) = number.is_finite().then(|| libm::frexp(number))?;
    let digits = f64::MANTISSA_DIGITS as i32;
    let integer = libm::ldexp(fraction, digits) as i64;
    let zeros = integer.trailing_zeros() as i32;
    Some((i32::try_from(integer >> zeros).ok()?, exponent - digits + zeros))
}
