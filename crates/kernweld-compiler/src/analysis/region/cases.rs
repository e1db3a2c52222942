//! Splits the threads of a launch into cases, in each of which a piecewise index is affine.
//!
//! Each `min`, `max`, `abs`, `select`, `%` and `/` has a few arms, and so has an integer that wraps around. Taking an arm
//! narrows the ranges of the thread ids. For `(x + 99) % 100`, with `x` below 100:
//!
//! ```text
//! x + 99 in 0..100      so x = 0          and the value is x + 99
//! x + 99 in 100..200    so x in 1..100    and the value is x - 1
//! ```
//!
//! The cases may include threads that do not belong to them, but together they leave none out.

use rustc_hash::FxHashMap;

use crate::analysis::interval::WRAP;
use crate::analysis::{Facts, Form, Interval, Monomial, is_index};
use crate::ir::{Binary, Compare, Op, Type, Unary, Value};

/// The most multiples of a divisor that a dividend is followed across.
const MAX_WINDOWS: i128 = 3;
/// How many arms and conditions one question may look at. What is left after that stays opaque.
const FUEL: u32 = 600;
/// An atom with more arms stays opaque. Each link of a chain of `max`es doubles them, and takes only one unit of fuel.
const MAX_ARMS: usize = 64;

/// Some of the threads, and what is known in them.
#[derive(Clone, PartialEq)]
pub(super) struct Case {
    /// The atoms whose ranges are narrower here than at their definitions.
    pub ranges: Vec<(Value, Interval)>,
    /// Forms of several atoms that are not negative.
    pub relations: Vec<Form>,
    /// Whether every thread whose ids are in their ranges belongs to it.
    pub is_exact: bool,
}

/// The cases of a value, each with the form that the value has in it.
pub(super) type Arms = Vec<(Case, Form)>;

pub(super) struct Splitter<'a> {
    facts: &'a Facts,
    pub ids: [Option<Value>; 3],
    /// The results of branches, as the `select`s that they are.
    pub merges: FxHashMap<Value, Op>,
    fuel: u32,
}

impl Case {
    pub fn inexact(self) -> Case {
        Case { is_exact: false, ..self }
    }
}

impl<'a> Splitter<'a> {
    pub fn new(facts: &'a Facts, ids: [Option<Value>; 3]) -> Splitter<'a> {
        Splitter { facts, ids, merges: FxHashMap::default(), fuel: FUEL }
    }

    pub fn refuel(&mut self) {
        self.fuel = FUEL;
    }

    pub fn range(&self, case: &Case, atom: Value) -> Interval {
        case.ranges
            .iter()
            .find(|(known, _)| *known == atom)
            .map_or_else(|| self.facts.bounds(atom), |(_, range)| *range)
    }

    /// The range of a form, as an integer.
    pub fn evaluate(&self, case: &Case, form: &Form) -> Interval {
        let by_atoms = |form: &Form| form.range(|atom| self.range(case, atom));
        // Since a relation `r` is not negative, `form - r <= form <= form + r`.
        let by_relation = |r| Interval::new(by_atoms(&form.plus(-1, r)).lo, by_atoms(&form.plus(1, r)).hi);
        case.relations.iter().map(by_relation).fold(by_atoms(form), Interval::intersect)
    }

    /// The part of a case in which a form is not negative.
    pub fn assume(&self, mut case: Case, form: &Form) -> Option<Case> {
        let range = self.evaluate(&case, form);
        if range.is_empty() || range.hi < 0 || range.lo >= 0 {
            return (!range.is_empty() && range.hi >= 0).then_some(case);
        }
        for &(monomial, coefficient) in form.terms() {
            let Some(atom) = monomial.as_atom() else { continue };
            let rest = form.plus(-1, &Form::term(atom, coefficient)).range(|atom| self.range(&case, atom));
            let (old, reach) = (self.range(&case, atom), rest.hi.div_euclid(coefficient.abs().into()));
            let new = old.intersect(match coefficient > 0 {
                true => Interval::new(reach.saturating_neg(), i128::MAX),
                false => Interval::new(i128::MIN, reach),
            });
            (!new.is_empty()).then_some(())?;
            if new != old {
                case.ranges.retain(|(known, _)| *known != atom);
                case.ranges.push((atom, new));
                case.is_exact &= self.ids.contains(&Some(atom));
            }
        }
        if self.evaluate(&case, form).lo < 0 {
            case.relations.push(form.clone());
            case.is_exact = false;
        }
        Some(case)
    }

    /// The part of a case in which a form is in `start..start + count`.
    pub fn assume_within(&self, case: Case, form: &Form, start: i64, count: i64) -> Option<Case> {
        let case = self.assume(case, &form.clone().offset(-start))?;
        self.assume(case, &Form::constant(start + count - 1).plus(-1, form))
    }

    /// The case for each `floor(form / width)`, with that quotient, unless there are too many.
    pub fn windows(&self, case: &Case, form: &Form, width: i64) -> Option<Vec<(Case, i64)>> {
        let range = self.evaluate(case, form);
        let [first, last] = [range.lo, range.hi].map(|end| end.div_euclid(width.into()));
        (last.saturating_sub(first) < MAX_WINDOWS && first.unsigned_abs() < 1 << 29).then_some(())?;
        let window = |at: i128| Some((self.assume_within(case.clone(), form, at as i64 * width, width)?, at as i64));
        Some((first..=last).filter_map(window).collect())
    }

    /// The parts of a case in which a condition has some value.
    pub fn suppose(&mut self, case: Case, condition: Value, truth: bool) -> Vec<Case> {
        let mut cases = match self.definition(condition) {
            Some(Op::Const(bits)) => ((bits != 0) == truth).then_some(case).into_iter().collect(),
            Some(Op::Unary(Unary::Not, a)) => self.suppose(case, a, !truth),
            Some(Op::Binary(op @ (Binary::And | Binary::Or), a, b)) => {
                // One value of `a` settles the result, and the other leaves it to `b`.
                let settles = op == Binary::Or;
                let settled = if truth == settles { self.suppose(case.clone(), a, settles) } else { Vec::new() };
                [settled, self.suppose_both(case, (a, !settles), (b, truth))].concat()
            }
            Some(Op::Select(which, a, b)) => {
                let then = self.suppose_both(case.clone(), (which, true), (a, truth));
                [then, self.suppose_both(case, (which, false), (b, truth))].concat()
            }
            Some(Op::Compare(op, a, b)) if is_index(self.facts.ty(a)) => self.compare(case, op, [a, b], truth),
            _ => vec![case.inexact()],
        };
        cases.dedup();
        cases
    }

    fn suppose_both(&mut self, case: Case, first: (Value, bool), second: (Value, bool)) -> Vec<Case> {
        let cases = self.suppose(case, first.0, first.1);
        cases.into_iter().flat_map(|case| self.suppose(case, second.0, second.1)).collect()
    }

    fn compare(&mut self, case: Case, op: Compare, operands: [Value; 2], truth: bool) -> Vec<Case> {
        let mut cases = Vec::new();
        for (case, [a, b]) in self.exact_pair(case, operands) {
            // `a + gap <= b`, and `b + gap <= a`.
            let (below, above) = (|gap: i64| b.plus(-1, &a).offset(-gap), |gap: i64| a.plus(-1, &b).offset(-gap));
            match (op, truth) {
                (Compare::Lt, true) => cases.extend(self.assume(case, &below(1))),
                (Compare::Le, true) => cases.extend(self.assume(case, &below(0))),
                (Compare::Lt, false) => cases.extend(self.assume(case, &above(0))),
                (Compare::Le, false) => cases.extend(self.assume(case, &above(1))),
                (Compare::Eq, true) | (Compare::Ne, false) => cases.extend(self.assume_within(case, &below(0), 0, 1)),
                _ if below(0).atoms().any(|atom| !self.ids.contains(&Some(atom))) => cases.push(case.inexact()),
                _ => cases.extend([below(1), above(1)].iter().filter_map(|side| self.assume(case.clone(), side))),
            }
        }
        cases
    }

    /// The cases of a value, with forms that equal it modulo 2^32.
    pub fn resolve(&mut self, case: Case, value: Value) -> Arms {
        let form = self.facts.form(value);
        let mut sums = vec![(case, Form::constant(form.constant))];
        for &(monomial, coefficient) in form.terms() {
            for (case, sum) in std::mem::take(&mut sums) {
                let arms = monomial.as_atom().and_then(|atom| self.arms(&case, atom));
                let arms = arms.unwrap_or_else(|| vec![(case, Form::term(monomial, 1))]);
                sums.extend(arms.into_iter().map(|(case, arm)| (case, sum.plus(coefficient, &arm).wrapped())));
            }
        }
        sums
    }

    /// Puts `a - r` in place of `k * (a / k)`, where it is known that `a % k` is `r`.
    pub fn undivided(&self, case: &Case, form: &Form) -> Form {
        let parts = |value: Value, wanted: Binary| match self.facts.op(value)? {
            Op::Binary(op, a, k) if op == wanted && self.facts.ty(a) == Type::U32 => {
                Some((self.facts.form(a), self.facts.constant(k).filter(|&k| k > 0)? as i64))
            }
            _ => None,
        };
        let replace = |form: Form, &(monomial, coefficient): &(Monomial, i64)| {
            let quotient = monomial.as_atom().and_then(|atom| parts(atom, Binary::Div));
            let Some((a, k)) = quotient
                .filter(|(a, k)| coefficient % k == 0 && self.evaluate(case, a).is_within(Interval::of(Type::U32)))
            else {
                return form;
            };
            let remainder = case.ranges.iter().find(|(atom, _)| parts(*atom, Binary::Rem) == Some((a.clone(), k)));
            match remainder.and_then(|(_, range)| range.as_point()) {
                Some(r) => {
                    form.plus(-1, &Form::term(monomial, coefficient)).plus(coefficient / k, &a.offset(-r as i64))
                }
                None => form,
            }
        };
        form.terms().iter().fold(form.clone(), replace)
    }

    /// The cases of a value, with forms that equal it as an integer.
    fn exact(&mut self, case: Case, value: Value) -> Arms {
        let (least, wrap) = (Interval::of(self.facts.ty(value)).lo as i64, WRAP as i64);
        let mut arms = Arms::new();
        for (case, form) in self.resolve(case, value) {
            match self.windows(&case, &form.clone().offset(-least), wrap) {
                Some(windows) => {
                    arms.extend(windows.into_iter().map(|(case, at)| (case, form.clone().offset(-at * wrap))))
                }
                None => arms.push((case, Form::term(value, 1))),
            }
        }
        arms
    }

    fn exact_pair(&mut self, case: Case, [a, b]: [Value; 2]) -> Vec<(Case, [Form; 2])> {
        let mut pairs = Vec::new();
        for (case, a) in self.exact(case, a) {
            pairs.extend(self.exact(case, b).into_iter().map(|(case, b)| (case, [a.clone(), b])));
        }
        pairs
    }

    fn definition(&mut self, value: Value) -> Option<Op> {
        self.fuel = self.fuel.checked_sub(1)?;
        self.facts.op(value).or_else(|| self.merges.get(&value).copied())
    }

    /// The cases of an atom, if it is piecewise.
    fn arms(&mut self, case: &Case, atom: Value) -> Option<Arms> {
        if self.ids.contains(&Some(atom)) {
            return None;
        }
        let mut arms = Arms::new();
        match self.definition(atom)? {
            Op::Select(condition, a, b) => {
                for (truth, side) in [(true, a), (false, b)] {
                    let cases = self.suppose(case.clone(), condition, truth);
                    arms.extend(cases.into_iter().flat_map(|case| self.resolve(case, side)));
                }
            }
            Op::Convert(condition) if self.facts.ty(condition) == Type::Bool => {
                for truth in [true, false] {
                    let cases = self.suppose(case.clone(), condition, truth);
                    arms.extend(cases.into_iter().map(|case| (case, Form::constant(truth.into()))));
                }
            }
            Op::Binary(op @ (Binary::Min | Binary::Max), a, b) => {
                for (case, [a, b]) in self.exact_pair(case.clone(), [a, b]) {
                    for (low, high, gap) in [(&a, &b, 0), (&b, &a, 1)] {
                        let taken = if op == Binary::Min { low } else { high };
                        let ordered = self.assume(case.clone(), &high.plus(-1, low).offset(-gap));
                        arms.extend(ordered.map(|case| (case, taken.clone())));
                    }
                }
            }
            Op::Unary(Unary::Abs, a) => {
                arms.extend(self.by_sign(case, a).into_iter().map(|(case, magnitude, _)| (case, magnitude)));
            }
            Op::Binary(op @ (Binary::Div | Binary::Rem), a, b) => {
                let divisor = self.facts.constant(b).filter(|divisor| (1..1 << 31).contains(divisor))? as i64;
                // Division rounds towards zero, so both results have the dividend's sign.
                for (case, magnitude, sign) in self.by_sign(case, a) {
                    for (case, quotient) in self.windows(&case, &magnitude, divisor)? {
                        let result = match op {
                            Binary::Div => Form::constant(quotient),
                            _ => magnitude.clone().offset(-quotient * divisor),
                        };
                        arms.push((case, Form::default().plus(sign, &result)));
                    }
                }
            }
            _ => return None,
        }
        (arms.len() <= MAX_ARMS).then_some(arms)
    }

    /// The cases of a value, each with its magnitude and its sign.
    fn by_sign(&mut self, case: &Case, value: Value) -> Vec<(Case, Form, i64)> {
        let mut cases = Vec::new();
        for (case, form) in self.exact(case.clone(), value) {
            for (sign, least) in [(1, 0), (-1, 1)] {
                let magnitude = Form::default().plus(sign, &form);
                let signed = self.assume(case.clone(), &magnitude.clone().offset(-least));
                cases.extend(signed.map(|case| (case, magnitude, sign)));
            }
        }
        cases
    }
}
