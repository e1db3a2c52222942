//! The derivatives of formulas, by the params among the variables.

use super::Differentiation;
use crate::diagnostic::{Diagnostic, Result};
use crate::graph::{Formula, Leaf, Node, Number, Operator, ParamId, Term, View};

impl Differentiation<'_> {
    /// Whether it follows a variable.
    pub fn is_varied(&self, formula: &Formula) -> bool {
        formula.params().any(|id| {
            self.params.contains_key(&id)
                || self.graph.derived.iter().any(|(own, from)| *own == id && self.is_varied(from))
        })
    }

    /// Hands the adjoint of a formula, which is the one cell of `total`, on to its params.
    pub fn formula(&self, formula: &Formula, total: &View) -> Result<Vec<Node>> {
        let mut nodes = Vec::new();
        for (&param, shadow) in &self.params {
            nodes.extend(self.derivative(formula, param)?.map(|factor| self.add(total, shadow, Some(factor))));
        }
        Ok(nodes)
    }

    /// `None` stands for zero.
    fn derivative(&self, formula: &Formula, by: ParamId) -> Result<Option<Formula>> {
        use Operator::*;
        let float = |number: f64| Formula::number(Number::Float(number));
        let leaf = |(): &mut (), leaf: Leaf| {
            let derived = self.graph.derived.iter().find(|(own, _)| leaf == Leaf::Param(*own));
            let slope = derived
                .map_or(Ok((leaf == Leaf::Param(by)).then(|| float(1.0))), |(_, from)| self.derivative(from, by))?;
            Ok((Formula::from(leaf), slope))
        };
        let apply =
            |(): &mut (), operator, (a, da): (Formula, Option<Formula>), second: Option<(Formula, Option<Formula>)>| {
                let (b, db) = second.map_or((None, None), |(b, db)| (Some(b), db));
                let refuse = |problem: &str| {
                    Diagnostic::unsupported(self.span, format!("`{}` {problem}", formula.text(self.graph)))
                };
                let y = a.clone().apply(operator, b.clone()).map_err(refuse)?;
                let b = b.unwrap_or_else(|| 0.into());
                // Each side of a tie gets half.
                let wins = |own: &Formula, other: &Formula| {
                    let tests = if operator == Min { [Lt, Le] } else { [Gt, Ge] };
                    let [strictly, loosely] = tests.map(|test| own.clone().with(test, other.clone()));
                    strictly.with(Add, loosely).with(Mul, float(0.5))
                };
                // Where the inner derivative is zero, so is the whole, and the outer one must not be infinite.
                let is_flat = da.clone().unwrap_or(0.into()).with(Eq, 0);
                let slopes = match operator {
                    Add => [1.into(), 1.into()],
                    Sub => [1.into(), float(-1.0)],
                    Mul => [b.clone(), a.clone()],
                    Div => [float(1.0).with(Div, b.clone()), float(-1.0).with(Mul, y.clone()).with(Div, b.clone())],
                    Rem => [1.into(), y.clone().with(Sub, a.clone()).with(Div, b.clone())],
                    Min | Max => [wins(&a, &b), wins(&b, &a)],
                    Sqrt => [float(0.5).with(Div, y.clone().with(Add, is_flat)), 0.into()],
                    Pow if db.is_some() => {
                        return Err(refuse("has a variable in an exponent, which only a kernel can differentiate"));
                    }
                    Pow => {
                        let lift = a.clone().with(Eq, 0).with(Mul, is_flat.with(Max, b.clone().with(Eq, 0)));
                        [
                            b.clone().with(Mul, a.clone().with(Add, lift).with(Pow, b.clone().with(Sub, float(1.0)))),
                            0.into(),
                        ]
                    }
                    Shl | Shr | Log2 | Floor | Ceil | Lt | Le | Eq | Ne | Ge | Gt | Load(_) => return Ok((y, None)),
                };
                let terms = slopes.into_iter().zip([da, db]).filter_map(|(slope, inner)| Some(slope.with(Mul, inner?)));
                Ok((y, terms.reduce(|sum, term| sum.with(Add, term))))
            };
        Term::fold(formula.terms(), &mut (), leaf, apply).map(|(_, slope)| slope)
    }
}
