//! Params that follow from others. A formula gets one, so that it can stand wherever a param can.

use std::collections::{BTreeMap, HashMap, HashSet};

use kernweld_compiler::Arena;
use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::graph::{Count, Formula, Number, Operator, Param, ParamId, Scalar, Term};

use super::document::Value;
use super::views::combine;
use crate::Graph;
use crate::describe::resolve::natural;

/// Of a formula with a counter, since it becomes code.
const MAX_DEVICE_TERMS: usize = 1000;

#[derive(Clone, Default)]
pub(crate) struct Derived {
    /// Each comes after those that it follows.
    on_host: Vec<(ParamId, Formula)>,
    /// Those with a counter. They stand for their formulas only until a node is added.
    on_device: BTreeMap<ParamId, Formula>,
    known: HashMap<Formula, ParamId>,
    /// Those that are in `on_host`.
    followers: HashSet<ParamId>,
}

impl Derived {
    pub fn follows_others(&self, param: ParamId) -> bool {
        self.on_device.contains_key(&param) || self.followers.contains(&param)
    }

    /// Those that the host works out.
    pub fn formulas(&self) -> impl Iterator<Item = &(ParamId, Formula)> {
        self.on_host.iter()
    }

    pub fn on_device(&self, scalar: Scalar) -> Option<&Formula> {
        if let Scalar::Param(param) = scalar { self.on_device.get(&param) } else { None }
    }

    pub fn update(&self, params: &Arena<ParamId, Param>, values: &mut Arena<ParamId, Number>) -> Result<()> {
        for (id, formula) in &self.on_host {
            values[*id] = evaluate(formula, params[*id].span, |param| values[param])?;
        }
        Ok(())
    }
}

fn evaluate(formula: &Formula, span: Span, param: impl Fn(ParamId) -> Number) -> Result<Number> {
    formula
        .evaluate(param)
        .map_err(|fault| Diagnostic::input(span, format!("with these params, this expression {fault}")))
}

impl Graph {
    /// The params that `formula` uses must be settled.
    pub(crate) fn follow(&mut self, param: ParamId, formula: Formula) -> Result<()> {
        let params = &mut self.edit().params;
        params[param].default = evaluate(&formula, params[param].span, |other| params[other].default)?;
        self.scope_mut().derived.followers.insert(param);
        self.scope_mut().derived.on_host.push((param, formula));
        Ok(())
    }

    /// What stands for a formula. Messages call it `text`.
    pub(crate) fn scalar_for(&mut self, formula: Formula, text: &str, span: Span) -> Result<Scalar> {
        formula.leaf().map_or_else(|| self.param_for(formula, text, span).map(Scalar::Param), Ok)
    }

    pub(crate) fn param_for(&mut self, formula: Formula, text: &str, span: Span) -> Result<ParamId> {
        if let Some(&known) = self.scope.derived.known.get(&formula) {
            return Ok(known);
        }
        let param = self.add_param(Param { name: text.into(), default: Number::Int(0), span, is_expression: true });
        if formula.counter().is_none() {
            self.follow(param, formula.clone())?;
        } else {
            let formula = self.with_host_parts(&formula, text, span)?;
            self.scope_mut().derived.on_device.insert(param, formula);
        }
        self.scope_mut().derived.known.insert(formula, param);
        Ok(param)
    }

    /// Leaves to the device only what depends on a counter.
    fn with_host_parts(&mut self, formula: &Formula, text: &str, span: Span) -> Result<Formula> {
        if formula.terms().len() > MAX_DEVICE_TERMS {
            let message =
                format!("an expression with a counter has more than {MAX_DEVICE_TERMS} terms, which is the limit");
            return Err(Diagnostic::unsupported(span, message));
        }
        Term::fold(
            formula.terms(),
            self,
            |_, leaf| Ok(leaf.into()),
            |graph, operator, a: Formula, b| {
                let has_counter = a.counter().or(b.as_ref().and_then(Formula::counter)).is_some();
                let mut settle = |part: Formula| match part.counter() {
                    None if has_counter => graph.scalar_for(part, text, span).map(Formula::from),
                    _ => Ok(part),
                };
                let (a, b) = (settle(a)?, b.map(settle).transpose()?);
                a.apply(operator, b).map_err(|fault| Diagnostic::input(span, format!("this expression {fault}")))
            },
        )
    }

    /// The reverse of [`Graph::scalar_for`], as far as counters go.
    pub(crate) fn formula_of(&self, scalar: Scalar) -> Formula {
        self.scope.derived.on_device(scalar).cloned().unwrap_or_else(|| scalar.into())
    }

    /// On the host, or else by a guess from the first pass.
    pub(crate) fn is_float(&self, formula: &Formula) -> bool {
        matches!(formula.evaluate(|param| self.inner.params[param].default), Ok(Number::Float(_)))
    }

    pub(crate) fn scalar(&mut self, value: &Value, what: &str) -> Result<Scalar> {
        let formula = self.scope_mut().names.formula(value, what)?;
        self.scalar_for(formula, value.text(what).unwrap_or_default(), value.span)
    }

    pub(crate) fn count(&mut self, value: &Value, what: &str) -> Result<Count> {
        value.refuse_boolean(what)?;
        let names = &mut self.scope_mut().names;
        let mut formula = names.formula(value, what)?;
        // As it would be on the device, had the loop not been unrolled.
        if names.uses_unrolled_counter(value) {
            formula = combine(Operator::Max, formula, Formula::number(0), value.span)?;
        }
        self.check_ceil(value, what);
        count_of(self.scalar_for(formula, value.text(what).unwrap_or_default(), value.span)?, what, value.span)
    }
}

pub(crate) fn count_of(scalar: Scalar, what: &str, span: Span) -> Result<Count> {
    match scalar {
        Scalar::Fixed(Number::Int(count)) => natural(count, what, span).map(Count::Fixed),
        Scalar::Fixed(float) => Err(Diagnostic::input(span, format!("{what} is {float}, and not an integer"))),
        Scalar::Param(param) => Ok(Count::Param(param)),
        Scalar::Counter(counter) => Ok(Count::Counter(counter)),
    }
}

pub(crate) fn scalar_of(count: Count) -> Scalar {
    match count {
        Count::Fixed(count) => Scalar::Fixed(count.into()),
        Count::Param(param) => Scalar::Param(param),
        Count::Counter(counter) => Scalar::Counter(counter),
        Count::Stored(_) => unreachable!("only a loop that has been added has such a count"),
    }
}
