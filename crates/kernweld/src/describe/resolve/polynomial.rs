//! A formula multiplied out, which shows that `t * n..(t + 1) * n` has one length, or that one is three times another.

use std::collections::BTreeMap;
use std::convert::Infallible;

use kernweld_compiler::graph::{Formula, Number, Operator, Scalar, Term};

/// A longer formula, or a product with more terms, is left as it is.
const MAX_FORMULA: usize = 1000;
const MAX_TERMS: usize = 64;

/// The coefficient of each product, which is never 0. The factors are in order, and are not taken apart further.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Polynomial(BTreeMap<Vec<Formula>, i128>);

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

    pub fn scaled(&self, factor: i128) -> Option<Polynomial> {
        Polynomial::default().plus(self, factor)
    }

    fn of(formula: &Formula) -> Polynomial {
        if formula.terms().len() > MAX_FORMULA {
            return Polynomial::whole(formula);
        }
        let leaf =
            |(): &mut (), leaf: Scalar| Ok::<_, Infallible>((Formula::from(leaf), Polynomial::whole(&leaf.into())));
        let Ok((_, polynomial)) = Term::fold(formula.terms(), &mut (), leaf, |(), operator, (first, a), second| {
            let (second, b) = second.unzip();
            // Parts that are all numbers were worked out when the formula was made, so this cannot fail.
            let part = first.apply(operator, second).unwrap_or_else(|_| formula.clone());
            let expanded = b.and_then(|b| match operator {
                Operator::Add => a.plus(&b, 1),
                Operator::Sub => a.plus(&b, -1),
                Operator::Mul => a.times(&b),
                Operator::Shl => a.scaled(1 << b.constant().filter(|count| (0..64).contains(count))?),
                _ => None,
            });
            let polynomial = expanded.unwrap_or_else(|| Polynomial::whole(&part));
            Ok((part, polynomial))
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
