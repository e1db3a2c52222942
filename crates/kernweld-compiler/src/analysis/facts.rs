//! What is known of each integer and condition at one point of a kernel: its normal form, and its range.
//!
//! A value's [`Form`] equals it modulo 2^32, always. Whether the two are equal as integers is a matter of ranges, and
//! so of the conditions that hold at that point.

use super::form::Form;
use super::interval::Interval;
use super::ranges::{Domain, binary_range, unary_range};
use crate::Id;
use crate::ir::{Binary, Compare, Op, Type, Unary, Value};

/// How far back from a value the conditions in force are followed. Past that, its range at its definition stands.
const DEPTH: u32 = 8;
/// How many of the innermost relations a proof may try.
const RELATIONS_TRIED: usize = 12;

#[derive(Clone)]
struct Entry {
    ty: Type,
    op: Option<Op>,
    /// `None` for a value that is its own form.
    form: Option<Form>,
    bounds: Interval,
    /// The epoch in which `bounds` last took all the conditions into account, and what that gave.
    refined: (u32, Interval),
}

pub struct Facts {
    domain: Domain,
    entries: Vec<Entry>,
    /// Forms that are not negative.
    relations: Vec<Form>,
    /// The bounds that assumptions have replaced.
    undo: Vec<(Value, Interval)>,
    /// Changes whenever the conditions in force do.
    epoch: u32,
}

/// A set of assumptions to come back to.
#[derive(Clone, Copy)]
pub struct Mark {
    relations: usize,
    undo: usize,
}

pub fn is_index(ty: Type) -> bool {
    matches!(ty, Type::I32 | Type::U32)
}

impl Facts {
    pub fn new(domain: Domain) -> Facts {
        Facts { domain, entries: Vec::new(), relations: Vec::new(), undo: Vec::new(), epoch: 1 }
    }

    /// Makes room for this many more values.
    pub fn reserve(&mut self, values: usize) {
        self.entries.reserve(values);
    }

    /// Introduces a value of which only its range is known.
    pub fn declare(&mut self, value: Value, ty: Type, bounds: Interval) {
        let entry = Entry { ty, op: None, form: None, bounds, refined: (0, bounds) };
        self.set(value, entry);
    }

    fn set(&mut self, value: Value, entry: Entry) {
        if let Some(known) = self.entries.get_mut(value.index()) {
            *known = entry;
        } else {
            self.entries.resize_with(value.index(), || Entry { op: None, form: None, ..entry });
            self.entries.push(entry);
        }
    }

    pub fn define(&mut self, value: Value, ty: Type, op: Op) {
        let form = self.form_of(ty, op);
        let bounds = self.range_of(ty, op, form.as_ref());
        self.record(value, ty, op, form, bounds);
    }

    /// [`Facts::define`], for a caller that has already asked for the form and the range.
    pub fn record(&mut self, value: Value, ty: Type, op: Op, form: Option<Form>, bounds: Interval) {
        self.set(value, Entry { ty, op: Some(op), form, bounds, refined: (self.epoch, bounds) });
    }

    pub fn op(&self, value: Value) -> Option<Op> {
        self.entries[value.index()].op
    }

    pub fn ty(&self, value: Value) -> Type {
        self.entries[value.index()].ty
    }

    /// The range of a value at its definition, narrowed by what has been assumed of the value itself.
    pub fn bounds(&self, value: Value) -> Interval {
        self.entries[value.index()].bounds
    }

    pub fn constant(&self, value: Value) -> Option<u64> {
        if let Some(Op::Const(bits)) = self.op(value) { Some(bits) } else { None }
    }

    pub fn truth(&mut self, condition: Value) -> Option<bool> {
        self.range(condition).as_point().map(|truth| truth != 0)
    }

    pub fn form(&self, value: Value) -> Form {
        self.entries[value.index()].form.clone().unwrap_or_else(|| Form::term(value, 1))
    }

    /// The form of an operation's result, unless that is a new atom.
    pub fn form_of(&self, ty: Type, op: Op) -> Option<Form> {
        match op {
            _ if !is_index(ty) => return None,
            Op::Const(bits) => Form::constant(bits as i64),
            Op::Binary(Binary::Add, a, b) => self.form(a).plus(1, &self.form(b)),
            Op::Binary(Binary::Sub, a, b) => self.form(a).plus(-1, &self.form(b)),
            Op::Binary(Binary::Mul, a, b) => self.form(a).times(&self.form(b))?,
            Op::Unary(Unary::Neg, a) => Form::default().plus(-1, &self.form(a)),
            Op::Bitcast(a) | Op::Convert(a) if is_index(self.ty(a)) => self.form(a),
            _ => return None,
        }
        .reduced()
    }

    /// A form that equals the value as an integer here: its own if that cannot wrap, and otherwise the bare value.
    pub fn exact(&mut self, value: Value) -> Form {
        self.exact_within(value, DEPTH)
    }

    fn exact_within(&mut self, value: Value, depth: u32) -> Form {
        let form = self.form(value);
        let shift = self
            .evaluate_within(&form, depth)
            .shift_into(self.ty(value))
            .and_then(|shift| i32::try_from(shift >> 32).ok());
        shift.map_or_else(|| Form::term(value, 1), |wraps| form.offset(i64::from(wraps) << 32))
    }

    pub fn range(&mut self, value: Value) -> Interval {
        self.range_within(value, DEPTH)
    }

    fn range_within(&mut self, value: Value, depth: u32) -> Interval {
        let entry = &mut self.entries[value.index()];
        let (ty, bounds) = (entry.ty, entry.bounds);
        match entry.op {
            _ if entry.refined.0 == self.epoch => entry.refined.1,
            Some(op) if depth > 0 && op.is_arithmetic() && bounds.lo < bounds.hi => {
                let form = entry.form.take();
                let range = bounds.intersect(self.range_of_within(ty, op, form.as_ref(), depth - 1));
                let entry = &mut self.entries[value.index()];
                (entry.form, entry.refined) = (form, (self.epoch, range));
                range
            }
            _ => bounds,
        }
    }

    /// The range of a form, as an integer.
    pub fn evaluate(&mut self, form: &Form) -> Interval {
        self.evaluate_within(form, DEPTH)
    }

    fn evaluate_within(&mut self, form: &Form, depth: u32) -> Interval {
        form.range(|atom| self.range_within(atom, depth))
    }

    /// The range of an operation's result, given its [`Facts::form_of`].
    pub fn range_of(&mut self, ty: Type, op: Op, form: Option<&Form>) -> Interval {
        match op {
            Op::Select(condition, a, b) if is_index(ty) && self.truth(condition).is_none() => {
                let [then, otherwise] = [(true, a), (false, b)]
                    .map(|(truth, side)| self.supposing(Some(condition), truth, |facts| facts.range(side)));
                then.hull(otherwise)
            }
            _ => self.range_of_within(ty, op, form, DEPTH),
        }
    }

    fn range_of_within(&mut self, ty: Type, op: Op, form: Option<&Form>, depth: u32) -> Interval {
        let any = Interval::of(ty);
        if !is_index(ty) && ty != Type::Bool {
            return any;
        }
        let by_operands = match op {
            Op::Const(bits) => Interval::point(bits).wrapped(ty),
            Op::Builtin(builtin) => self.domain.range(builtin),
            Op::Load(access) => Interval::of(access.ty),
            Op::Uniform(a) => self.range_within(a, depth),
            Op::Bitcast(a) | Op::Convert(a) => self.range_within(a, depth).wrapped(ty),
            Op::Unary(op, a) => unary_range(op, ty, self.range_within(a, depth)),
            Op::Binary(op, a, b) => binary_range(op, ty, self.range_within(a, depth), self.range_within(b, depth)),
            Op::Compare(op, a, b) => self.decide_within(op, a, b, depth).map_or(any, Interval::point),
            Op::Select(condition, a, b) => match self.range_within(condition, depth).as_point() {
                Some(truth) => self.range_within(if truth != 0 { a } else { b }, depth),
                None => self.range_within(a, depth).hull(self.range_within(b, depth)),
            },
            _ => any,
        };
        // Intervals forget that `x - x` is 0, and forms forget what was assumed of a sum. Each covers for the other.
        form.map_or(by_operands, |form| by_operands.intersect(self.evaluate_within(form, depth).wrapped(ty)))
    }

    /// What a comparison gives here, if that is certain.
    pub fn decide(&mut self, op: Compare, a: Value, b: Value) -> Option<bool> {
        self.decide_within(op, a, b, DEPTH)
    }

    fn decide_within(&mut self, op: Compare, a: Value, b: Value, depth: u32) -> Option<bool> {
        if !is_index(self.ty(a)) {
            return None;
        }
        let form = self.exact_within(b, depth).plus(-1, &self.exact_within(a, depth));
        let mut gap =
            (self.range_within(b, depth) - self.range_within(a, depth)).intersect(self.evaluate_within(&form, depth));
        for position in self.relations.len().saturating_sub(RELATIONS_TRIED)..self.relations.len() {
            if form.terms().iter().any(|term| self.relations[position].coefficient(term.0) != 0) {
                let [less, more] = [-1, 1].map(|sign| form.plus(sign, &self.relations[position]));
                gap = gap.intersect(Interval::new(
                    self.evaluate_within(&less, depth).lo,
                    self.evaluate_within(&more, depth).hi,
                ));
            }
        }
        let equal = if gap.lo > 0 || gap.hi < 0 { Some(false) } else { gap.as_point().map(|_| true) };
        let at_least = |least: i128| if gap.lo >= least { Some(true) } else { (gap.hi < least).then_some(false) };
        match op {
            Compare::Lt => at_least(1),
            Compare::Le => at_least(0),
            Compare::Eq => equal,
            Compare::Ne => equal.map(|equal| !equal),
        }
    }

    pub fn mark(&self) -> Mark {
        Mark { relations: self.relations.len(), undo: self.undo.len() }
    }

    /// Forgets what was assumed since the mark.
    pub fn reset(&mut self, mark: Mark) {
        self.epoch += u32::from(self.undo.len() > mark.undo || self.relations.len() > mark.relations);
        self.relations.truncate(mark.relations);
        for (value, bounds) in self.undo.drain(mark.undo..).rev() {
            self.entries[value.index()].bounds = bounds;
        }
    }

    /// Answers a question as if a condition held.
    pub fn supposing<T>(&mut self, condition: Option<Value>, truth: bool, ask: impl FnOnce(&mut Facts) -> T) -> T {
        let mark = self.mark();
        condition.into_iter().for_each(|condition| self.assume(condition, truth));
        let answer = ask(self);
        self.reset(mark);
        answer
    }

    pub fn assume(&mut self, condition: Value, truth: bool) {
        let mut pending = vec![(condition, truth)];
        while let Some((condition, truth)) = pending.pop() {
            if self.entries[condition.index()].bounds.count() <= 1 {
                continue;
            }
            self.narrow(condition, Interval::point(truth));
            match (self.op(condition), truth) {
                (Some(Op::Unary(Unary::Not, a)), _) => pending.push((a, !truth)),
                (Some(Op::Binary(Binary::And, a, b)), true) | (Some(Op::Binary(Binary::Or, a, b)), false) => {
                    pending.extend([(b, truth), (a, truth)]);
                }
                (Some(Op::Compare(op, a, b)), _) if is_index(self.ty(a)) => match (op, truth) {
                    (Compare::Lt, true) => self.assume_gap(a, b, 1),
                    (Compare::Le, true) => self.assume_gap(a, b, 0),
                    (Compare::Lt, false) => self.assume_gap(b, a, 0),
                    (Compare::Le, false) => self.assume_gap(b, a, 1),
                    (Compare::Eq, true) | (Compare::Ne, false) => {
                        self.assume_gap(a, b, 0);
                        self.assume_gap(b, a, 0);
                    }
                    (Compare::Ne, true) | (Compare::Eq, false) => {
                        for (low, high) in [(a, b), (b, a)] {
                            if self.decide(Compare::Le, low, high) == Some(true) {
                                self.assume_gap(low, high, 1);
                            }
                        }
                    }
                },
                _ => {}
            }
        }
    }

    /// Assumes that `low + gap <= high`.
    fn assume_gap(&mut self, low: Value, high: Value, gap: i64) {
        let relation = self.exact(high).plus(-1, &self.exact(low)).offset(-gap);
        let (least, most) = (self.range(low).lo + i128::from(gap), self.range(high).hi - i128::from(gap));
        self.narrow(low, Interval::new(i128::MIN, most));
        self.narrow(high, Interval::new(least, i128::MAX));
        if least > 0 {
            self.assume_factors_positive(high, DEPTH);
        }
        for &(monomial, coefficient) in relation.terms() {
            if let Some(atom) = monomial.as_atom() {
                let rest = self.evaluate(&relation.plus(-1, &Form::term(atom, coefficient)));
                let reach = rest.hi.div_euclid(coefficient.abs().into());
                self.narrow(
                    atom,
                    if coefficient > 0 { Interval::new(-reach, i128::MAX) } else { Interval::new(i128::MIN, reach) },
                );
            }
        }
        if relation.terms().len() > 1 {
            self.relations.push(relation);
            self.epoch += 1;
        }
    }

    /// A product that is not zero, wrapped or not, has no zero factor. So a grid that has threads has a width.
    fn assume_factors_positive(&mut self, product: Value, depth: u32) {
        if let (Some(Op::Binary(Binary::Mul, a, b)), Type::U32, 1..) = (self.op(product), self.ty(product), depth) {
            for factor in [a, b] {
                self.narrow(factor, Interval::new(1, u32::MAX));
                self.assume_factors_positive(factor, depth - 1);
            }
        }
    }

    /// Assumes that a value is in a range.
    pub fn narrow(&mut self, value: Value, to: Interval) {
        let entry = &mut self.entries[value.index()];
        if !entry.bounds.is_within(to) && !matches!(entry.op, Some(Op::Const(_))) {
            self.undo.push((value, entry.bounds));
            entry.bounds = entry.bounds.intersect(to);
            self.epoch += 1;
        }
    }
}
