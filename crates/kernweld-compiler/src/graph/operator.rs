//! The operators of formulas, and what they give on the host.

use std::cmp::Ordering;
use std::ops::RangeInclusive;

use super::{Number, Slice};

/// Every integer on the way fits an `i64` or a `u64`.
pub const INTEGERS: RangeInclusive<i128> = i64::MIN as i128..=u64::MAX as i128;

/// What went wrong, as the end of a sentence that starts with the formula.
pub type Fault = &'static str;

const OVERFLOW: Fault = "overflows 64 bits";

/// On two integers each gives an integer, except for `Sqrt`, and for `Pow` where no integer would do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Operator {
    Add,
    Sub,
    Mul,
    /// Rounds down on integers, so `(n - 1) / 256 + 1` is 0 when `n` is.
    Div,
    /// Has the sign of the divisor.
    Rem,
    Shl,
    Shr,
    Min,
    Max,
    Pow,
    /// Rounded up.
    Log2,
    Sqrt,
    /// These two give an integer for a float too.
    Floor,
    Ceil,
    /// These six give 1 or 0.
    Lt,
    Le,
    Eq,
    Ne,
    Ge,
    Gt,
    /// The `u32` at an index of a slice, or 0 if there is none. Only the device can read it.
    Load(Slice),
}

impl Operator {
    pub fn takes_two(self) -> bool {
        !matches!(self, Operator::Log2 | Operator::Sqrt | Operator::Floor | Operator::Ceil | Operator::Load(_))
    }

    pub fn is_comparison(self) -> bool {
        matches!(self, Operator::Lt | Operator::Le | Operator::Eq | Operator::Ne | Operator::Ge | Operator::Gt)
    }

    /// Whether its result is a float, given whether any operand is.
    pub fn gives_float(self, takes_float: bool) -> bool {
        let rounds = matches!(self, Operator::Log2 | Operator::Floor | Operator::Ceil | Operator::Load(_));
        self == Operator::Sqrt || takes_float && !rounds && !self.is_comparison()
    }

    /// How it is written, and how tightly it binds if it stands between its operands. That is as in Rust.
    pub fn spelling(self) -> (&'static str, Option<u8>) {
        match self {
            Operator::Lt => ("<", Some(0)),
            Operator::Le => ("<=", Some(0)),
            Operator::Eq => ("==", Some(0)),
            Operator::Ne => ("!=", Some(0)),
            Operator::Ge => (">=", Some(0)),
            Operator::Gt => (">", Some(0)),
            Operator::Shl => ("<<", Some(1)),
            Operator::Shr => (">>", Some(1)),
            Operator::Add => ("+", Some(2)),
            Operator::Sub => ("-", Some(2)),
            Operator::Mul => ("*", Some(3)),
            Operator::Div => ("/", Some(3)),
            Operator::Rem => ("%", Some(3)),
            Operator::Min => ("min", None),
            Operator::Max => ("max", None),
            Operator::Pow => ("pow", None),
            Operator::Log2 => ("log2", None),
            Operator::Sqrt => ("sqrt", None),
            Operator::Floor => ("floor", None),
            Operator::Ceil => ("ceil", None),
            Operator::Load(_) => ("load", None),
        }
    }

    /// For a comparison of operands that are in this order. NaN is in none.
    fn holds(self, order: Option<Ordering>) -> bool {
        match order {
            None => self == Operator::Ne,
            Some(Ordering::Less) => matches!(self, Operator::Lt | Operator::Le | Operator::Ne),
            Some(Ordering::Equal) => matches!(self, Operator::Le | Operator::Eq | Operator::Ge),
            Some(Ordering::Greater) => matches!(self, Operator::Ne | Operator::Ge | Operator::Gt),
        }
    }

    /// `b` is there if it takes two.
    pub fn apply(self, a: Number, b: Option<Number>) -> Result<Number, Fault> {
        let b = b.unwrap_or(Number::Int(1));
        match self {
            Operator::Div | Operator::Rem if b.to_f64() == 0.0 => return Err("divides by zero"),
            Operator::Load(_) => return Err("reads a buffer, which only the device can"),
            Operator::Log2 if a.to_f64() <= 0.0 => return Err("takes `log2` of a number that is not above zero"),
            _ => {}
        }
        let exact = if let (Number::Int(a), Number::Int(b)) = (a, b) { self.on_integers(a, b)? } else { None };
        exact.map_or_else(|| self.on_floats(a.to_f64(), b.to_f64()), |integer| Ok(Number::Int(integer)))
    }

    /// `None` if it takes a float to say.
    fn on_integers(self, a: i128, b: i128) -> Result<Option<i128>, Fault> {
        let fitting = |result: Option<i128>| result.filter(|result| INTEGERS.contains(result));
        let quotient = || (a * b.signum()).div_euclid(b.abs());
        let result = match self {
            _ if !INTEGERS.contains(&a) || !INTEGERS.contains(&b) => None,
            Operator::Add => Some(a + b),
            Operator::Sub => Some(a - b),
            Operator::Mul => a.checked_mul(b),
            Operator::Div => Some(quotient()),
            Operator::Rem => Some(a - b * quotient()),
            Operator::Shl | Operator::Shr if b < 0 => return Err("shifts by a negative count"),
            Operator::Shl => a.checked_mul(1 << b.min(100)),
            Operator::Shr => Some(a >> b.min(100)),
            Operator::Min => Some(a.min(b)),
            Operator::Max => Some(a.max(b)),
            Operator::Log2 => Some((a as u128).next_power_of_two().ilog2().into()),
            Operator::Pow => return Ok(fitting(u32::try_from(b).ok().and_then(|b| a.checked_pow(b)))),
            Operator::Sqrt => return Ok(None),
            Operator::Floor | Operator::Ceil => Some(a),
            comparison => Some(comparison.holds(a.partial_cmp(&b)).into()),
        };
        fitting(result).map(Some).ok_or(OVERFLOW)
    }

    fn on_floats(self, a: f64, b: f64) -> Result<Number, Fault> {
        let integer = |whole: f64| {
            (whole.is_finite() && INTEGERS.contains(&(whole as i128)))
                .then_some(Number::Int(whole as i128))
                .ok_or(OVERFLOW)
        };
        let result = match self {
            Operator::Add => a + b,
            Operator::Sub => a - b,
            Operator::Mul => a * b,
            Operator::Div => a / b,
            // `%` is exact, and has the sign of `a`.
            Operator::Rem if a % b == 0.0 => 0.0,
            Operator::Rem if (a < 0.0) == (b < 0.0) => a % b,
            Operator::Rem => a % b + b,
            Operator::Shl | Operator::Shr => return Err("shifts a float"),
            Operator::Min => a.min(b),
            Operator::Max => a.max(b),
            Operator::Pow => a.powf(b),
            Operator::Log2 => return integer(a.log2().ceil()),
            Operator::Floor => return integer(a.floor()),
            Operator::Ceil => return integer(a.ceil()),
            Operator::Sqrt => a.sqrt(),
            comparison => return Ok(comparison.holds(a.partial_cmp(&b)).into()),
        };
        match result {
            _ if result.is_finite() || !a.is_finite() || !b.is_finite() => Ok(Number::Float(result)),
            _ if result.is_nan() => Err("has no real value"),
            _ => Err(OVERFLOW),
        }
    }
}
