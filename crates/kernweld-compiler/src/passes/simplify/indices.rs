//! Index canonicalization: the many spellings of one index become one. The rules use ranges, here that `x < 16`:
//!
//! ```text
//! (16 * y + x) / 16      =>      y
//! (16 * y + x) % 16      =>      x
//! y << 4 | x             =>      16 * y + x
//! ```

use super::{Known, Simplifier};
use crate::analysis::{Form, Interval, Monomial, gcd, is_index};
use crate::ir::{Binary, Builtin, Compare, Emit, Op, Type, Unary, Value};

impl Simplifier {
    /// The rules that need ranges.
    pub(super) fn index_rule(&mut self, ty: Type, op: Op) -> Option<Value> {
        match op {
            Op::Compare(op @ (Compare::Lt | Compare::Le), a, b) if is_index(self.facts.ty(a)) => self.isolate(op, a, b),
            _ if !is_index(ty) => None,
            Op::Binary(op @ (Binary::Min | Binary::Max), a, b) => {
                let ordered = self.facts.decide(Compare::Le, a, b).or_else(|| self.facts.decide(Compare::Lt, a, b))?;
                Some(if ordered == (op == Binary::Min) { a } else { b })
            }
            // Fields packed side by side, as in `group << 6 | local`.
            Op::Binary(Binary::Or | Binary::Xor, a, b) => {
                let mut fits_below = |low: Value, high: Value| {
                    let form = self.facts.form(high);
                    let zeros =
                        form.terms().iter().fold(form.constant, |bits, term| bits | term.1).trailing_zeros().min(31);
                    self.facts.range(low).is_within(Interval::new(0, (1_i64 << zeros) - 1))
                };
                (fits_below(a, b) || fits_below(b, a)).then(|| self.binary(Binary::Add, a, b))
            }
            Op::Unary(Unary::Abs, a) => (self.facts.range(a).lo >= 0).then_some(a),
            Op::Binary(op @ (Binary::Div | Binary::Rem), a, b) => self.divide(ty, op, a, b),
            _ => None,
        }
    }

    /// Solves a comparison for its one unknown, so that `4 * t + 1 < 100` and `4 * t + 2 < 100` are both `t < 25`.
    fn isolate(&mut self, op: Compare, a: Value, b: Value) -> Option<Value> {
        self.facts.constant(a).or(self.facts.constant(b))?;
        if let Some(truth) = self.facts.decide(op, a, b) {
            return Some(self.bool(truth));
        }
        // It holds if `scale * atom + gap.constant` is not negative.
        let gap = self.facts.exact(b).plus(-1, &self.facts.exact(a)).offset(-i64::from(op == Compare::Lt));
        let [(monomial, scale)] = *gap.terms() else { return None };
        let atom = monomial.as_atom().filter(|&atom| atom != a && atom != b)?;
        let (ty, reach) = (self.facts.ty(atom), gap.constant.div_euclid(scale.abs()));
        let bound = Some(if scale > 0 { -reach } else { reach + 1 })
            .filter(|&bound| Interval::point(bound).is_within(Interval::of(ty)))?;
        let bound = self.constant(ty, bound as u64);
        Some(if scale > 0 { self.compare(Compare::Le, bound, atom) } else { self.compare(Compare::Lt, atom, bound) })
    }

    fn emit_form(&mut self, ty: Type, form: &Form) -> Value {
        let value = form.emit(self);
        self.op(ty, Op::Bitcast(value))
    }

    fn divide(&mut self, ty: Type, op: Binary, a: Value, b: Value) -> Option<Value> {
        if self.facts.range(a).lo < 0 || self.facts.range(b).lo < 0 {
            return None;
        }
        if ty == Type::I32 {
            let [a, b] = [a, b].map(|value| self.op(Type::U32, Op::Bitcast(value)));
            let result = self.binary(op, a, b);
            return Some(self.op(ty, Op::Bitcast(result)));
        }
        if self.facts.decide(Compare::Lt, a, b) == Some(true) {
            return Some(if op == Binary::Rem { a } else { self.u32(0) });
        }
        let divisor = self.facts.constant(b)? as i64;
        if let Some(Op::Binary(inner, source, first)) = self.facts.op(a)
            && let Some(first) = self.facts.constant(first).map(|first| first as u32)
        {
            match (inner, op) {
                (Binary::Div, Binary::Div) if let Some(both) = first.checked_mul(divisor as u32) => {
                    return Some(self.binary_u32(Binary::Div, source, both));
                }
                (Binary::Rem, _) if first.is_multiple_of(divisor as u32) => {
                    let part = self.binary(op, source, b);
                    return Some(if op == Binary::Rem {
                        part
                    } else {
                        self.binary_u32(Binary::Rem, part, first / divisor as u32)
                    });
                }
                _ => {}
            }
        }
        // With `a = unit * high + low` and `low` below `unit`, only `high` is left to divide, and by less.
        let exact = self.facts.exact(a);
        let shared = exact.terms().iter().map(|term| gcd(divisor, term.1.abs())).filter(|&unit| unit > 1);
        let ignores_factors = self.mode.ignores_factors;
        for unit in std::iter::once(divisor).chain(shared.filter(|_| !ignores_factors)) {
            let (high, low) = exact.split(unit);
            if ignores_factors && low.terms().is_empty() {
                continue;
            }
            let reach = self.facts.evaluate(&low);
            let carried = i64::try_from(reach.lo.div_euclid(unit.into())).ok()?;
            if !(reach - Interval::point(carried * unit)).is_within(Interval::new(0, unit - 1)) {
                continue;
            }
            let high = high.offset(carried).emit(self);
            let part = self.binary_u32(op, high, (divisor / unit) as u32);
            if op == Binary::Div {
                return Some(part);
            }
            let (low, unit) = (low.offset(-carried * unit).emit(self), self.u32(unit as u32));
            return Some(self.multiply_add(part, unit, low));
        }
        None
    }

    /// A value that already has this form, or a shorter way to compute it.
    pub(super) fn by_form(&mut self, ty: Type, op: Op, form: &Form) -> Option<Value> {
        if let Some(constant) = form.as_constant() {
            return Some(self.constant(ty, constant as u64));
        }
        if let Some(atom) = form.as_atom()
            && op != Op::Bitcast(atom)
        {
            return Some(self.op(ty, Op::Bitcast(atom)));
        }
        if let Some(&value) = self.known.get(&Known::Form(ty, form.clone())) {
            return Some(value);
        }
        if let Some((whole, divisor)) = form.atoms().find_map(|atom| self.as_remainder(form, atom)) {
            let remainder = self.binary(Binary::Rem, whole, divisor);
            return Some(self.op(ty, Op::Bitcast(remainder)));
        }
        let joined = self.rejoin(form)?;
        self.reshaped = true;
        Some(self.emit_form(ty, &joined))
    }

    /// `(i, w)`, if the form is `i - quotient * w` and the quotient is `i / w`.
    fn as_remainder(&mut self, form: &Form, quotient: Value) -> Option<(Value, Value)> {
        let Op::Binary(Binary::Div, whole, divisor) = self.facts.op(quotient)? else { return None };
        let high = self.facts.form(divisor).times(&Form::term(quotient, 1))?;
        (self.facts.range(divisor).lo > 0 && self.facts.form(whole).plus(-1, &high).reduced()? == *form)
            .then_some((whole, divisor))
    }

    /// Puts an id together again from its parts: `i / w * w + i % w`, or `group * size + local`.
    fn rejoin(&mut self, form: &Form) -> Option<Form> {
        if form.terms().len() < 2 {
            return None;
        }
        form.terms().iter().find_map(|&(monomial, coefficient)| {
            monomial.factors().enumerate().find_map(|(position, part)| {
                let (whole, high) = self.whole_of(part)?;
                let others =
                    monomial.factors().enumerate().filter(|(other, _)| *other != position).map(|(_, factor)| factor);
                let others: Vec<Value> = others.collect();
                let scale = if others.is_empty() {
                    Form::constant(coefficient)
                } else {
                    Form::term(Monomial::of(others)?, coefficient)
                };
                let (whole, high) = (scale.times(&whole)?, scale.times(&high)?.reduced()?);
                let present =
                    high.terms().iter().all(|&(monomial, coefficient)| form.coefficient(monomial) == coefficient);
                (present && high.as_constant().is_none()).then(|| {
                    form.plus(-1, &Form::term(monomial, coefficient)).plus(-1, &high).plus(1, &whole).reduced()
                })?
            })
        })
    }

    /// `(whole, high)`, if this is the low part of `whole = high + part`.
    fn whole_of(&mut self, part: Value) -> Option<(Form, Form)> {
        match self.facts.op(part)? {
            // By zero, the quotient is the whole and the remainder is 0, so the two do not add up.
            Op::Binary(Binary::Rem, whole, divisor) if self.facts.range(divisor).lo > 0 => {
                let quotient = self.binary(Binary::Div, whole, divisor);
                Some((self.facts.form(whole), self.facts.form(divisor).times(&self.facts.form(quotient))?))
            }
            Op::Builtin(Builtin::LocalId(axis)) => {
                let size = self.kernel.workgroup?[usize::from(axis)];
                let [global, group] = [Builtin::GlobalId(axis), Builtin::GroupId(axis)].map(|id| self.builtin(id));
                Some((self.facts.form(global), Form::default().plus(size.into(), &self.facts.form(group))))
            }
            _ => None,
        }
    }
}
