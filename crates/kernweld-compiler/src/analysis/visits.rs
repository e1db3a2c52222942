//! Proves that a launch visits each element of an array exactly once, however it shares them out among its threads.

use super::{Form, Interval, Site, Sites};
use crate::ir::{Builtin, Compare, Op, Value};

/// How many elements there are.
#[derive(Clone, Copy)]
pub enum Elements {
    Fixed(u32),
    /// This param of the kernel's.
    Param(u32),
}

/// One digit of an element's number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Digit {
    stride: i128,
    /// `None` for a loop that goes on until the elements run out.
    count: Option<i128>,
}

impl Sites {
    /// Whether these accesses, each with the form of the element that it visits, between them run exactly once for
    /// each element. They may run for numbers past the last.
    pub fn visits_each_once(&mut self, visits: &[(&Site, Form)], elements: Elements) -> Option<()> {
        let mut starts = Vec::new();
        let mut digits = None;
        for (site, element) in visits {
            let (start, own) = self.digits(site, element, elements)?;
            starts.push(start);
            (*digits.get_or_insert_with(|| own.clone()) == own).then_some(())?;
        }
        // The accesses themselves are one more digit.
        starts.sort_unstable();
        let gap = starts.get(1).map_or(0, |second| second - starts[0]);
        starts.iter().zip(0..).all(|(&start, position)| start == gap * position).then_some(())?;
        let mut digits = digits?;
        digits.push(Digit { stride: gap, count: Some(starts.len() as i128) });
        digits.retain(|digit| digit.count != Some(1));
        digits.sort_unstable();
        let total = digits.iter().try_fold(Some(1), |total, digit| {
            (total == Some(digit.stride)).then(|| digit.count.map(|count| count * digit.stride))
        })?;
        match (total, elements) {
            (None, _) => Some(()),
            (Some(total), Elements::Fixed(count)) => (i128::from(count)..=1 << 32).contains(&total).then_some(()),
            (Some(_), Elements::Param(_)) => None,
        }
    }

    /// The first element that an access visits, and the digits that it runs through.
    fn digits(&mut self, site: &Site, element: &Form, elements: Elements) -> Option<(i128, Vec<Digit>)> {
        let mut limits: Vec<(Value, i128)> = Vec::new();
        for &condition in &site.conditions[..site.control_conditions?] {
            let Op::Compare(Compare::Lt, low, high) = self.facts.op(condition)? else { return None };
            if !self.fails_only_past_the_end(site, element, low, high, elements) {
                limits.push((low, self.facts.constant(high).filter(|&bound| bound < 1 << 31)?.into()));
            }
        }
        let (mut rest, mut digits) = (element.clone(), Vec::new());
        for stride in site.loops.iter().rev() {
            let stride = stride.as_ref()?;
            let (scale, step) = (rest.coefficient(stride.counter), i128::from(stride.step));
            let count = match limits.iter().position(|(limited, _)| *limited == stride.counter) {
                None => None,
                // Every thread must make as many passes.
                Some(position) => {
                    let (bound, first) = (limits.swap_remove(position).1, self.facts.evaluate(&stride.initial));
                    let passes = |first: i128| (bound - first + step - 1).div_euclid(step);
                    Some(
                        Some(passes(first.lo))
                            .filter(|&count| count > 0 && first.lo >= 0 && count == passes(first.hi))?,
                    )
                }
            };
            digits.push(Digit { stride: i128::from(scale) * step, count });
            rest = rest.plus(-1, &Form::term(stride.counter, scale)).plus(scale, &stride.initial);
        }
        for axis in 0..3 {
            let uses = |builtin| self.id(builtin).is_some_and(|id| rest.coefficient(id) != 0);
            let by_parts = uses(Builtin::LocalId(axis)) || uses(Builtin::GroupId(axis));
            let ids = if by_parts {
                vec![Builtin::LocalId(axis), Builtin::GroupId(axis)]
            } else {
                vec![Builtin::GlobalId(axis)]
            };
            self.domain.grid[usize::from(axis)]?;
            for builtin in ids {
                let scale = self.id(builtin).map_or(0, |id| rest.coefficient(id));
                digits.push(Digit { stride: scale.into(), count: Some(self.domain.range(builtin).count()) });
                rest = self.id(builtin).map_or(rest.clone(), |id| rest.plus(-1, &Form::term(id, scale)));
            }
        }
        limits.is_empty().then_some((rest.as_constant()?.into(), digits))
    }

    /// Whether `low < high` can only fail for an element that is past the last.
    fn fails_only_past_the_end(
        &mut self,
        site: &Site,
        element: &Form,
        low: Value,
        high: Value,
        elements: Elements,
    ) -> bool {
        let tested = self.facts.form(low);
        let Some(&(first, coefficient)) = tested.terms().first() else { return false };
        let scale = element.coefficient(first) / coefficient;
        let rest = element.plus(-scale, &tested);
        let grows = |form: &Form| {
            form.terms().iter().all(|term| term.1 > 0) && form.atoms().all(|atom| site.range(atom).lo >= 0)
        };
        if scale <= 0 || !grows(&tested) || !grows(&rest) || tested.constant < 0 {
            return false;
        }
        match (self.facts.op(high), elements) {
            (Some(Op::Const(bound)), Elements::Fixed(count)) => {
                let least = Interval::point(bound).wrapped(self.facts.ty(high)).lo * i128::from(scale)
                    + i128::from(rest.constant);
                least >= count.into()
            }
            (Some(Op::Param(bound)), Elements::Param(count)) => bound == count && rest.constant >= 0,
            _ => false,
        }
    }
}
