//! Arithmetic on numbers, params and counters, and its value on the host.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::ops::RangeInclusive;

use super::{CounterId, Number, ParamId, Scalar};
use crate::Id;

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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Term<Leaf = Scalar> {
    Leaf(Leaf),
    Apply(Operator),
}

impl<Leaf: Copy> Term<Leaf> {
    /// Makes something of each leaf of a formula, and then of each operator with what its operands gave.
    pub fn fold<C, T, E>(
        terms: &[Self],
        context: &mut C,
        leaf: impl Fn(&mut C, Leaf) -> Result<T, E>,
        apply: impl Fn(&mut C, Operator, T, Option<T>) -> Result<T, E>,
    ) -> Result<T, E> {
        let pop = |stack: &mut Vec<T>| stack.pop().unwrap_or_else(|| unreachable!("a formula is well formed"));
        let mut stack = Vec::new();
        for &term in terms {
            let next = match term {
                Term::Leaf(own) => leaf(context, own)?,
                Term::Apply(operator) => {
                    let second = operator.takes_two().then(|| pop(&mut stack));
                    apply(context, operator, pop(&mut stack), second)?
                }
            };
            stack.push(next);
        }
        Ok(pop(&mut stack))
    }
}

/// In postfix order, so that a long one needs no recursion.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Formula(Vec<Term>);

impl Scalar {
    /// What tells it from others as a leaf. A float goes by its bits.
    fn key(self) -> (u8, i128) {
        match self {
            Scalar::Fixed(Number::Int(integer)) => (0, integer),
            Scalar::Fixed(Number::Float(float)) => (1, float.to_bits().into()),
            Scalar::Param(param) => (2, param.index() as i128),
            Scalar::Counter(counter) => (3, counter.index() as i128),
        }
    }
}

impl Ord for Scalar {
    fn cmp(&self, other: &Scalar) -> Ordering {
        self.key().cmp(&other.key())
    }
}

impl PartialOrd for Scalar {
    fn partial_cmp(&self, other: &Scalar) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Scalar {
    fn eq(&self, other: &Scalar) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Scalar {}

impl Hash for Scalar {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl From<Scalar> for Formula {
    fn from(leaf: Scalar) -> Formula {
        Formula(vec![Term::Leaf(leaf)])
    }
}

impl Formula {
    pub fn number(number: impl Into<Number>) -> Formula {
        Scalar::Fixed(number.into()).into()
    }

    pub fn terms(&self) -> &[Term] {
        &self.0
    }

    pub fn leaf(&self) -> Option<Scalar> {
        if let [Term::Leaf(leaf)] = self.0[..] { Some(leaf) } else { None }
    }

    pub fn fixed(&self) -> Option<Number> {
        if let Some(Scalar::Fixed(number)) = self.leaf() { Some(number) } else { None }
    }

    pub fn params(&self) -> impl Iterator<Item = ParamId> {
        self.0.iter().filter_map(|term| if let Term::Leaf(Scalar::Param(param)) = *term { Some(param) } else { None })
    }

    pub fn counters(&self) -> impl Iterator<Item = CounterId> {
        self.0.iter().filter_map(|term| if let Term::Leaf(Scalar::Counter(id)) = *term { Some(id) } else { None })
    }

    /// The first that it uses.
    pub fn counter(&self) -> Option<CounterId> {
        self.counters().next()
    }

    /// Puts a pass's number in a counter's place.
    pub fn fix_counter(&mut self, counter: CounterId, pass: u32) {
        let uses = self.0.iter_mut().filter(|term| **term == Term::Leaf(Scalar::Counter(counter)));
        uses.for_each(|term| *term = Term::Leaf(Scalar::Fixed(pass.into())));
    }

    /// Numbers are worked out at once. `second` is there if the operator takes two.
    pub fn apply(mut self, operator: Operator, second: Option<Formula>) -> Result<Formula, Fault> {
        if let Some(a) = self.fixed()
            && let Some(b) = second.as_ref().map_or(Some(None), |second| second.fixed().map(Some))
        {
            return operator.apply(a, b).map(Formula::number);
        }
        self.0.extend(second.into_iter().flat_map(|second| second.0).chain([Term::Apply(operator)]));
        Ok(self)
    }

    /// On the first pass of every loop.
    pub fn evaluate(&self, param: impl Fn(ParamId) -> Number) -> Result<Number, Fault> {
        let leaf = |(): &mut (), leaf| match leaf {
            Scalar::Fixed(number) => Ok(number),
            Scalar::Param(id) => Ok(param(id)),
            Scalar::Counter(_) => Ok(Number::Int(0)),
        };
        Term::fold(&self.0, &mut (), leaf, |(), operator, a, b| operator.apply(a, b))
    }
}

impl Operator {
    pub fn takes_two(self) -> bool {
        !matches!(self, Operator::Log2 | Operator::Sqrt | Operator::Floor | Operator::Ceil)
    }

    /// `b` is there if it takes two.
    pub fn apply(self, a: Number, b: Option<Number>) -> Result<Number, Fault> {
        let b = b.unwrap_or(Number::Int(1));
        match self {
            Operator::Div | Operator::Rem if b.to_f64() == 0.0 => return Err("divides by zero"),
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
        };
        match result {
            _ if result.is_finite() || !a.is_finite() || !b.is_finite() => Ok(Number::Float(result)),
            _ if result.is_nan() => Err("has no real value"),
            _ => Err(OVERFLOW),
        }
    }
}
