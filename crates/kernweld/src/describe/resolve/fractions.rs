//! Finds the integer division whose dropped fraction a float would have kept, as in `"1 / n"` for an `f32`.
//!
//! Each expression is worked out twice: as written, and with every division a true one. Sizes and params carry both
//! values, so the division is found however many names lie between it and the float.

use std::collections::HashMap;

use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::graph::{Formula, Leaf, Number, Operator, ParamId, Term};

use super::document::{Kind, Value};
use super::expression::{self, Operand};
use super::numbers::{extent, item_name};
use super::{Meaning, Names, Size};
use crate::Graph;

#[derive(Clone, Copy)]
pub(crate) struct Trace {
    /// Where it `varies`, only its kind counts.
    written: Number,
    /// What true divisions would give.
    exact: f64,
    /// Whether it follows a param or a counter.
    varies: bool,
    /// The expression with a division that drops a fraction, or that may in some run.
    division: Option<Span>,
    /// Whether that makes it 0 whatever the params are, as in `1 / n * dt`.
    vanishes: bool,
    /// Whether a `ceil` comes after that, too late to round it up.
    has_late_ceil: bool,
}

/// The traces of the sizes and params that have such a division.
#[derive(Clone, Default)]
pub(crate) struct Fractions {
    of_names: HashMap<String, Trace>,
    of_params: HashMap<ParamId, Trace>,
}

impl Operand for Trace {
    fn number(number: Number) -> Trace {
        Trace {
            written: number,
            exact: number.to_f64(),
            varies: false,
            division: None,
            vanishes: false,
            has_late_ceil: false,
        }
    }

    fn apply(self, operator: Operator, second: Option<Trace>) -> std::result::Result<Trace, &'static str> {
        let (a, b) = (self, second.unwrap_or(self));
        let are_integers = matches!([a.written, b.written], [Number::Int(_), Number::Int(_)]);
        let one = if are_integers { Number::Int(1) } else { Number::Float(1.0) };
        let written = operator.apply(a.written, second.map(|b| b.written)).unwrap_or(one);
        let plain =
            Trace { varies: a.varies || b.varies || matches!(operator, Operator::Load(_)), ..Trace::number(written) };
        let has_rest = || operator == Operator::Div && Operator::Rem.apply(a.written, Some(b.written)) != Ok(0.into());
        let may_have_rest = operator == Operator::Div && (b.varies || a.varies && b.exact.abs() != 1.0);
        let own = (are_integers && (may_have_rest || has_rest())).then_some(Span::NONE);
        // These say that a whole number is what is wanted.
        let wants_whole = matches!(operator, Operator::Floor | Operator::Rem | Operator::Shl | Operator::Shr)
            || operator.is_comparison();
        let division = a.division.or(b.division).or(own).filter(|_| !(wants_whole && are_integers));
        let exact = operator.apply(Number::Float(a.exact), second.map(|b| Number::Float(b.exact)));
        let vanishes = match operator {
            _ if !plain.varies => written.to_f64() == 0.0,
            Operator::Mul => a.vanishes || b.vanishes,
            Operator::Div => a.vanishes,
            _ => false,
        };
        let has_late_ceil = a.has_late_ceil || b.has_late_ceil || operator == Operator::Ceil && are_integers;
        let lossy = Trace { division, vanishes, has_late_ceil, ..plain };
        Ok(match (division, exact.map(Number::to_f64)) {
            (Some(_), Ok(exact)) if plain.varies || exact != plain.exact => Trace { exact, ..lossy },
            (Some(_), Err(_)) if plain.varies => lossy,
            _ => plain,
        })
    }
}

impl Trace {
    fn varying(kind: Number) -> Trace {
        Trace { varies: true, ..Trace::number(kind) }
    }

    /// `param` gives the trace of each param.
    fn of(formula: &Formula, param: &impl Fn(ParamId) -> Trace) -> Option<Trace> {
        let leaf = |(): &mut (), leaf| {
            Ok(match leaf {
                Leaf::Number(number) => Trace::number(number),
                Leaf::Param(id) => param(id),
                Leaf::Counter(_) => Trace::varying(Number::Int(1)),
            })
        };
        Term::fold(formula.terms(), &mut (), leaf, |(), operator, a, b| a.apply(operator, b)).ok()
    }

    /// A division that has no place yet is in the expression at `span`.
    fn located(self, span: Span) -> Trace {
        Trace { division: self.division.map(|known| known.or(span)), ..self }
    }

    /// What true divisions would give, if it is known now and is another number.
    pub fn fraction(self) -> Option<f64> {
        self.division.filter(|_| !self.varies).map(|_| self.exact)
    }

    fn drops_fraction(self) -> bool {
        self.division.is_some()
    }
}

impl Names<'_> {
    /// Of a value that has been read as a number. `param` gives the trace of each param.
    pub(super) fn trace(&self, value: &Value, param: impl Fn(ParamId) -> Trace) -> Option<Trace> {
        let of_name = |name: &str| match self.get(name)? {
            Meaning::Size(Size::Known(size)) => {
                Some(self.fractions.of_names.get(name).copied().unwrap_or(Trace::number(size.number())))
            }
            Meaning::Param(id) => Some(param(id)),
            Meaning::Bound(formula) => {
                self.fractions.of_names.get(name).copied().or_else(|| Trace::of(&formula, &param))
            }
            Meaning::Counter(_) | Meaning::Iteration(_) | Meaning::Buffer(_) => Some(Trace::varying(Number::Int(1))),
            _ => None,
        };
        let mut leaf = |name: &str, indices: Vec<Trace>| {
            let indices: Vec<Number> = indices.iter().map(|index| index.written).collect();
            let of_shape = || Some(Trace::number(extent(&self.shape(name)?, *indices.first()?)?.into()));
            let found = of_name(name).or_else(of_shape).or_else(|| of_name(&item_name(name, indices.clone())));
            found.ok_or_else(|| value.error("this is no number"))
        };
        let trace = match &value.kind {
            // `Graph::derive` has checked a formula that is a float.
            Kind::Formula(formula) => Trace::of(formula, &param)
                .filter(|it| formula.leaf().is_some() || matches!(it.written, Number::Int(_)))?,
            Kind::Text(text) => of_name(text).or_else(|| expression::parse(text, value.span, &mut leaf).ok())?,
            _ => return None,
        };
        Some(trace.located(value.span))
    }

    /// Keeps the trace of a size that has just been worked out.
    pub(super) fn trace_size(&mut self, name: &str, written: &Value) {
        let trace = self.trace(written, |_| Trace::varying(Number::Int(1))).filter(|trace| trace.drops_fraction());
        self.fractions.of_names.extend(trace.map(|trace| (name.to_owned(), trace)));
    }
}

impl Graph {
    fn trace_of_param(&self, id: ParamId) -> Trace {
        let known = self.scope.names.fractions.of_params.get(&id).copied();
        known.unwrap_or(Trace::varying(self.inner.params[id].default))
    }

    /// The trace of a value that has been read as a number, if it drops a fraction.
    pub(crate) fn dropped_fraction(&self, value: &Value) -> Option<Trace> {
        self.scope.names.trace(value, |id| self.trace_of_param(id)).filter(|trace| trace.drops_fraction())
    }

    /// Keeps the trace of a param whose default is an expression.
    pub(crate) fn trace_param(&mut self, id: ParamId, written: &Value) {
        let trace = self.dropped_fraction(written);
        self.scope_mut().names.fractions.of_params.extend(trace.map(|trace| (id, trace)));
    }

    /// The same for a param of a graph that is called.
    pub(crate) fn trace_bound(&mut self, name: &str, trace: Option<Trace>) {
        self.scope_mut().names.fractions.of_names.extend(trace.map(|trace| (name.to_owned(), trace)));
    }

    /// For a formula of the builder's that `what` takes as a float.
    pub(crate) fn check_formula(&mut self, formula: &Formula, what: &str, span: Span) -> Result<()> {
        let trace = Trace::of(formula, &|id| self.trace_of_param(id));
        trace.map_or(Ok(()), |trace| self.report_fraction(trace.located(span), what, span))
    }

    /// For a value that has been read as a number, and that `what` takes as a float.
    pub(crate) fn check_fraction(&mut self, value: &Value, what: &str) -> Result<()> {
        self.dropped_fraction(value).map_or(Ok(()), |trace| self.report_fraction(trace, what, value.span))
    }

    /// An error if the value is sure to be 0, and otherwise a warning.
    pub(crate) fn report_fraction(&mut self, trace: Trace, what: &str, span: Span) -> Result<()> {
        let Some(division) = trace.division else { return Ok(()) };
        let outcome = match trace.fraction() {
            Some(exact) => format!("makes it {} and not {exact}", trace.written),
            None if trace.vanishes => "makes it 0".into(),
            None => "drops its fraction".into(),
        };
        let mut finding = Diagnostic::input(span, format!("{what} is a float, but a division of integers {outcome}"));
        if division != span {
            finding = finding.label(division, "divided here");
        }
        let [fraction, floor] = cures(self.inner.sources.snippet(division));
        let finding = finding.note(format!("write `{fraction}` to keep the fraction, or `{floor}` to drop it"));
        if trace.vanishes {
            return Err(finding);
        }
        self.warn_once(finding);
        Ok(())
    }

    /// For a count such as `ceil(n / 64)`, which comes out one short.
    pub(super) fn check_ceil(&mut self, value: &Value, what: &str) {
        if let Some(Trace { division: Some(division), has_late_ceil: true, .. }) = self.dropped_fraction(value) {
            let message = format!("in {what}, a division of integers has rounded down before `ceil` can round up");
            self.warn_once(Diagnostic::input(division, message).note("write it as in `ceil(n / 64.0)`"));
        }
    }

    pub(crate) fn warn_once(&mut self, warning: Diagnostic) {
        if !self.inner.warnings.contains(&warning) {
            self.edit().warnings.push(warning);
        }
    }
}

/// An expression as it would be with a true division, and with an explicit `floor`. `quoted` is as its file has it.
fn cures(quoted: Option<&str>) -> [String; 2] {
    let text = quoted.and_then(|quoted| quoted.strip_prefix(['"', '\''])?.strip_suffix(['"', '\'']));
    let is_word = |side: &str| side.trim().chars().all(|c| c == '_' || c.is_alphanumeric());
    match text.and_then(|text| text.split_once('/')).filter(|(a, b)| is_word(a) && is_word(b)) {
        Some((a, b)) => {
            let (a, b) = (a.trim(), b.trim());
            let float = if a.parse::<u64>().is_ok() { format!("{a}.0") } else { format!("1.0 * {a}") };
            [format!("{float} / {b}"), format!("floor({a} / {b})")]
        }
        None => ["1.0 / n".into(), "floor(1 / n)".into()],
    }
}
