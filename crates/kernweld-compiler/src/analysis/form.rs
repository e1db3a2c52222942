//! The normal form of an index: a polynomial with integer coefficients over the values that are not sums or products.

use smallvec::{SmallVec, smallvec};

use super::Interval;
use crate::ir::{Binary, Emit, Op, Type, Value};

/// Longer sums and products are hashes, not indices. They stay opaque.
const MAX_TERMS: usize = 8;
const MAX_DEGREE: usize = 3;

/// A product of values, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Monomial([Option<Value>; MAX_DEGREE]);

impl Monomial {
    pub fn of(factors: impl IntoIterator<Item = Value>) -> Option<Monomial> {
        let mut slots = [None; MAX_DEGREE];
        for (position, factor) in factors.into_iter().enumerate() {
            *slots.get_mut(position)? = Some(factor);
        }
        slots.sort_unstable_by(|a, b| b.cmp(a));
        Some(Monomial(slots))
    }

    pub fn factors(self) -> impl Iterator<Item = Value> {
        self.0.into_iter().flatten()
    }

    /// Its factor, if it has only one.
    pub fn as_atom(self) -> Option<Value> {
        self.0[0].filter(|_| self.0[1].is_none())
    }
}

impl From<Value> for Monomial {
    fn from(atom: Value) -> Monomial {
        Monomial([Some(atom), None, None])
    }
}

/// Most indices have one or two, and the analysis makes forms by the million.
type Terms = SmallVec<[(Monomial, i64); 2]>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Form {
    /// In order, and none with a coefficient of zero.
    terms: Terms,
    pub constant: i64,
}

impl Form {
    pub fn constant(constant: i64) -> Form {
        Form { terms: Terms::new(), constant }
    }

    pub fn term(monomial: impl Into<Monomial>, coefficient: i64) -> Form {
        Form {
            terms: if coefficient == 0 { Terms::new() } else { smallvec![(monomial.into(), coefficient)] },
            constant: 0,
        }
    }

    pub fn terms(&self) -> &[(Monomial, i64)] {
        &self.terms
    }

    pub fn atoms(&self) -> impl Iterator<Item = Value> {
        self.terms.iter().flat_map(|(monomial, _)| monomial.factors())
    }

    pub fn coefficient(&self, monomial: impl Into<Monomial>) -> i64 {
        let monomial = monomial.into();
        self.terms.iter().find(|term| term.0 == monomial).map_or(0, |term| term.1)
    }

    /// Its range as an integer, given that of each atom.
    pub fn range(&self, mut of_atom: impl FnMut(Value) -> Interval) -> Interval {
        self.terms().iter().fold(Interval::point(self.constant), |sum, &(monomial, coefficient)| {
            sum + monomial.factors().fold(Interval::point(coefficient), |product, atom| product * of_atom(atom))
        })
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// The value that it consists of, if there is nothing more to it.
    pub fn as_atom(&self) -> Option<Value> {
        match self.terms[..] {
            [(monomial, 1)] if self.constant == 0 => monomial.as_atom(),
            _ => None,
        }
    }

    #[must_use]
    pub fn offset(mut self, by: i64) -> Form {
        self.constant += by;
        self
    }

    /// `self + scale * other`
    #[must_use]
    pub fn plus(&self, scale: i64, other: &Form) -> Form {
        let mut terms = Terms::from_slice(&self.terms);
        for &(monomial, coefficient) in &other.terms {
            let added = scale.wrapping_mul(coefficient);
            match terms.binary_search_by_key(&monomial, |term| term.0) {
                Ok(position) => terms[position].1 = terms[position].1.wrapping_add(added),
                Err(position) => terms.insert(position, (monomial, added)),
            }
        }
        terms.retain(|term| term.1 != 0);
        Form { terms, constant: self.constant.wrapping_add(scale.wrapping_mul(other.constant)) }
    }

    pub fn times(&self, other: &Form) -> Option<Form> {
        let mut product = Form::default().plus(self.constant, other);
        for &(a, scale) in &self.terms {
            product = product.plus(scale, &Form::term(a, other.constant));
            for &(b, coefficient) in &other.terms {
                product = product.plus(scale, &Form::term(Monomial::of(a.factors().chain(b.factors()))?, coefficient));
            }
        }
        Some(product)
    }

    /// The same value modulo 2^32, with the smallest coefficients.
    #[must_use]
    pub fn wrapped(mut self) -> Form {
        let reduce = |number: i64| i64::from(number as i32);
        self.terms.iter_mut().for_each(|term| term.1 = reduce(term.1));
        self.terms.retain(|term| term.1 != 0);
        self.constant = reduce(self.constant);
        self
    }

    /// As [`Form::wrapped`], or `None` if it has grown too long to be worth keeping.
    pub fn reduced(self) -> Option<Form> {
        Some(self.wrapped()).filter(|form| form.terms.len() <= MAX_TERMS)
    }

    /// `(q, r)` such that it is `q * divisor + r`, where `q` takes the terms that divide evenly and `r` the constant.
    pub fn split(&self, divisor: i64) -> (Form, Form) {
        let (even, rest): (Terms, Terms) = self.terms.iter().copied().partition(|term| term.1 % divisor == 0);
        let terms =
            even.into_iter().map(|(monomial, coefficient): (_, i64)| (monomial, coefficient / divisor)).collect();
        (Form { terms, constant: 0 }, Form { terms: rest, constant: self.constant })
    }

    /// Computes it, wrapping, as a `U32`.
    pub fn emit(&self, emit: &mut impl Emit) -> Value {
        let mut sum = None;
        for &(monomial, coefficient) in &self.terms {
            let mut product = (coefficient != 1).then(|| emit.u32(coefficient as u32));
            for factor in monomial.factors() {
                let factor = emit.op(Type::U32, Op::Bitcast(factor));
                product = Some(product.map_or(factor, |product| emit.binary(Binary::Mul, factor, product)));
            }
            sum = sum.into_iter().chain(product).reduce(|sum, product| emit.binary(Binary::Add, sum, product));
        }
        match sum {
            Some(sum) if self.constant == 0 => sum,
            Some(sum) => emit.binary_u32(Binary::Add, sum, self.constant as u32),
            None => emit.u32(self.constant as u32),
        }
    }
}

/// The greatest common divisor of two numbers that are not negative.
pub fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
