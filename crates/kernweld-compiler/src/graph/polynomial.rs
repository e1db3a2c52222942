//! A formula multiplied out, which shows that `t * n..(t + 1) * n` has one length, or that one is three times another.

use std::collections::BTreeMap;

use super::{Formula, Leaf, Number, Operator, Term};

/// A longer formula, or a product with more terms, is left as it is.
const MAX_FORMULA: usize = 1000;
const MAX_TERMS: usize = 64;

/// The coefficient of each product, which is never 0. The factors are in order, and are not taken apart further.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Polynomial(BTreeMap<Vec<Formula>, i128>);

impl Polynomial {
    /// `scale * (high - low)`, unless a coefficient overflows.
    pub fn difference(high: &Formula, low: &Formula, scale: u64) -> Option<Polynomial> {
        Polynomial::of(high).plus(&Polynomial::of(low), -1)?.scaled(scale.into())
    }

    pub fn constant(&self) -> Option<i128> {
        self.0.keys().all(Vec::is_empty).then(|| self.0.values().sum())
    }

    /// The positive integer by which it is a multiple of `other`.
    pub fn over(&self, other: &Polynomial) -> Option<u64> {
        let ratio = self.0.values().next()?.checked_div(*other.0.values().next()?)?;
        u64::try_from(ratio).ok().filter(|_| other.scaled(ratio).as_ref() == Some(self))
    }

    /// Unless some coefficient is no multiple of the divisor.
    pub fn divided(&self, divisor: i128) -> Option<Polynomial> {
        let exact = |(product, &coefficient): (&Vec<Formula>, &i128)| {
            (coefficient.checked_rem(divisor)? == 0).then(|| (product.clone(), coefficient / divisor))
        };
        self.0.iter().map(exact).collect::<Option<_>>().map(Polynomial)
    }

    pub fn scaled(&self, factor: i128) -> Option<Polynomial> {
        Polynomial::default().plus(self, factor)
    }

    /// Whether it is sure not to be 0, by the GCD test: `1 + 2 * a - 2 * b` is odd.
    pub fn is_never_zero(&self) -> bool {
        let variable = self.0.iter().filter(|(product, _)| !product.is_empty());
        let divisor = variable.fold(0, |divisor, (_, coefficient)| gcd(divisor, coefficient.unsigned_abs()));
        !self.0.get(&Vec::new()).map_or(0, |constant| constant.unsigned_abs()).is_multiple_of(divisor)
    }

    fn of(formula: &Formula) -> Polynomial {
        if formula.terms().len() > MAX_FORMULA {
            return Polynomial::whole(formula);
        }
        let leaf = |leaf: Leaf| (Formula::from(leaf), Polynomial::whole(&leaf.into()));
        let (_, polynomial) = Term::reduce(formula.terms(), leaf, |operator, (first, a), second| {
            let (second, b) = second.unzip();
            // A fault in a part that is all numbers leaves the formula as one factor.
            let apply = |operator| first.clone().apply(operator, second.clone()).unwrap_or_else(|_| formula.clone());
            let expanded = b.and_then(|b| match operator {
                Operator::Add => a.plus(&b, 1),
                Operator::Sub => a.plus(&b, -1),
                Operator::Mul => a.times(&b),
                Operator::Shl => a.scaled(1 << b.constant().filter(|count| (0..64).contains(count))?),
                Operator::Rem => a.plus(&Polynomial::whole(&apply(Operator::Div)), b.constant()?.checked_neg()?),
                _ => None,
            });
            let part = apply(operator);
            let polynomial = expanded.unwrap_or_else(|| Polynomial::whole(&part));
            (part, polynomial)
        });
        polynomial
    }

    fn whole(formula: &Formula) -> Polynomial {
        match formula.fixed() {
            Some(Number::Int(0)) => Polynomial::default(),
            Some(Number::Int(number)) => Polynomial([(Vec::new(), number)].into()),
            _ => Polynomial([(vec![formula.clone()], 1)].into()),
        }
    }

    fn plus(mut self, other: &Polynomial, factor: i128) -> Option<Polynomial> {
        for (product, coefficient) in &other.0 {
            self.add(product.clone(), coefficient.checked_mul(factor)?)?;
        }
        Some(self)
    }

    fn times(&self, other: &Polynomial) -> Option<Polynomial> {
        (self.0.len() * other.0.len() <= MAX_TERMS).then_some(())?;
        let mut result = Polynomial::default();
        for ((first, a), (second, b)) in self.0.iter().flat_map(|own| other.0.iter().map(move |theirs| (own, theirs))) {
            let mut product = [&first[..], second].concat();
            product.sort();
            result.add(product, a.checked_mul(*b)?)?;
        }
        Some(result)
    }

    fn add(&mut self, product: Vec<Formula>, coefficient: i128) -> Option<()> {
        let sum = self.0.remove(&product).unwrap_or(0).checked_add(coefficient)?;
        self.0.extend((sum != 0).then_some((product, sum)));
        Some(())
    }
}

pub(crate) fn gcd(a: u128, b: u128) -> u128 {
    if b == 0 { a } else { gcd(b, a % b) }
}
