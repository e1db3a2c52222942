//! The rules of formulas.

use super::Validator;
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::graph::{Element, Formula, Leaf, Number, Operator, Term};

/// Of a formula that the device works out, since that becomes code.
const MAX_DEVICE_TERMS: usize = 5000;

impl Validator<'_> {
    /// Gives what it is in the first run, if the host knows that.
    pub(super) fn formula(&self, formula: &Formula, span: Span) -> Result<Option<Number>> {
        if formula.needs_device() {
            return self.device_formula(formula, span).map(|()| None);
        }
        self.runs_by_default.then(|| formula.value(&self.defaults, span)).transpose()
    }

    fn device_formula(&self, formula: &Formula, span: Span) -> Result<()> {
        if let Some(counter) = formula.counters().find(|&counter| !self.around.contains(&Some(counter))) {
            return Err(self.error(format!("the counter `{}` is used outside its loop", self.graph.counters[counter])));
        }
        if formula.terms().len() > MAX_DEVICE_TERMS {
            let excess = format!("an expression that the device works out has more than {MAX_DEVICE_TERMS} terms");
            return Err(Diagnostic::unsupported(span, format!("{excess}, which is the limit")));
        }
        // Each part is a float or not, and is the device's or the host's.
        let leaf =
            |(): &mut (), leaf: Leaf| Ok((Formula::from(leaf).is_float(self.graph), matches!(leaf, Leaf::Counter(_))));
        let apply = |(): &mut (), operator, a: (bool, bool), b: Option<(bool, bool)>| {
            let b = b.unwrap_or(a);
            let (takes_float, on_device) = (a.0 || b.0, a.1 || b.1 || matches!(operator, Operator::Load(_)));
            match (operator, takes_float) {
                (Operator::Pow, false) if on_device => {
                    Err("takes `pow` of integers: write `1 << n`, or make one of them a float")
                }
                (Operator::Rem | Operator::Shl | Operator::Shr | Operator::Log2, true) if on_device => {
                    Err("takes a remainder, a shift or `log2` of a float")
                }
                (Operator::Load(_), true) => Err("has a float for an index"),
                _ => Ok((Operator::gives_float(operator, takes_float), on_device)),
            }
        };
        let outcome = Term::fold(formula.terms(), &mut (), leaf, apply);
        outcome
            .map(drop)
            .map_err(|fault| Diagnostic::input(span, format!("the device works this expression out, and it {fault}")))
    }

    /// A formula that `role` takes as an `element`. It gives the bits of the first run, if the host knows them.
    pub(super) fn value(&self, formula: &Formula, element: Element, span: Span, role: &str) -> Result<Option<u64>> {
        let number = formula.fixed().map_or_else(|| self.formula(formula, span), |number| Ok(Some(number)))?;
        let is_float = number.map_or_else(|| formula.is_float(self.graph), |number| matches!(number, Number::Float(_)));
        let message = match number.map(|number| (number, element.encode(number))) {
            // A whole float fits an integer only where no run can change it.
            Some((_, Some(bits))) if formula.fixed().is_some() => return Ok(Some(bits)),
            Some((number, None)) if formula.fixed().is_some() => format!("{number} does not fit {role} ({element})"),
            _ if is_float && !element.is_float() => {
                format!("{} is a float, but {role} is an integer ({element})", formula.title(self.graph))
            }
            Some((number, None)) => {
                format!("{} is {number}, which does not fit {role} ({element})", formula.title(self.graph))
            }
            fitting => return Ok(fitting.and_then(|(_, bits)| bits)),
        };
        let error = Diagnostic::input(span, message);
        Err(match formula.leaf() {
            Some(Leaf::Param(param)) => error.label(self.graph.params[param].span, "the param"),
            _ => error,
        })
    }

    /// Gives what it is in the first run, or 0 if the host does not know.
    pub(super) fn count(&self, count: &Formula) -> Result<u64> {
        self.value(count, Element::U32, self.span, "a count").map(Option::unwrap_or_default)
    }
}
