//! Proves that a launch visits each element of an array exactly once, however it shares them out among its threads.

use super::{Form, Interval, Site, Sites};
use crate::ir::{Binary, Builtin, Compare, Op, Type, Value};

/// What the numbers of the elements are below.
#[derive(Clone, Copy)]
pub struct Elements {
    pub fixed: Option<u32>,
    /// This `U32` of the kernel's, which follows from params.
    pub param: Option<Value>,
}

/// One digit of an element's number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Digit {
    stride: i128,
    /// `None` for a loop that goes on until the elements run out.
    count: Option<i128>,
}

impl Sites {
    /// How far these accesses, each with the form of the element that it visits, reach: between them they run exactly
    /// once for each element below that. They may run for numbers past the last element.
    pub fn elements_visited_once(&mut self, visits: &[(&Site, Form)], elements: Elements) -> Option<u64> {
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
        u64::try_from(total.unwrap_or(1 << 32)).ok().filter(|&total| total <= 1 << 32)
    }

    /// The `U32`s that an access tests its element to be below.
    pub fn ends(&self, site: &Site, element: &Form) -> Vec<Value> {
        let ends = |&condition: &Value| match self.facts.op(condition) {
            Some(Op::Compare(Compare::Lt, low, high))
                if self.facts.ty(low) == Type::U32 && self.facts.form(low) == *element =>
            {
                self.least_of(high)
            }
            _ => Vec::new(),
        };
        site.conditions[..site.control_conditions.unwrap_or(0)].iter().flat_map(ends).collect()
    }

    /// The values that one is the least of.
    fn least_of(&self, value: Value) -> Vec<Value> {
        if let Some(Op::Binary(Binary::Min, a, b)) = self.facts.op(value) { vec![a, b] } else { vec![value] }
    }

    /// The first element that an access visits, and the digits that it runs through.
    fn digits(&mut self, site: &Site, element: &Form, elements: Elements) -> Option<(i128, Vec<Digit>)> {
        let mut limits: Vec<(Value, Value)> = Vec::new();
        for &condition in &site.conditions[..site.control_conditions?] {
            let Op::Compare(Compare::Lt, low, high) = self.facts.op(condition)? else { return None };
            for high in self.least_of(high) {
                if !self.fails_only_past_the_end(site, element, low, high, elements) {
                    limits.push((low, high));
                }
            }
        }
        let (mut rest, mut digits, mut lanes_are_counted) = (element.clone(), Vec::new(), false);
        for stride in site.loops.iter().rev() {
            let stride = stride.as_ref()?;
            let (scale, step) = (rest.coefficient(stride.counter), i128::from(stride.step));
            rest = rest.plus(-1, &Form::term(stride.counter, scale)).plus(scale, &stride.initial);
            let Some(position) = limits.iter().position(|(limited, _)| *limited == stride.counter) else {
                digits.push(Digit { stride: i128::from(scale) * step, count: None });
                continue;
            };
            let bound = self.facts.form(limits.swap_remove(position).1);
            let cannot_wrap =
                |form| self.facts.evaluate(form).is_within(Interval::new(0, i32::MAX - stride.step as i32));
            [&bound, &stride.initial].into_iter().all(cannot_wrap).then_some(())?;
            let distance = bound.plus(-1, &stride.initial);
            let Interval { lo, hi } = self.facts.evaluate(&distance);
            let [fewest, most] = [lo, hi].map(|distance| (distance + step - 1).div_euclid(step));
            digits.push(if fewest == most && most > 0 {
                Digit { stride: i128::from(scale) * step, count: Some(most) }
            } else {
                // The threads of a workgroup stride along one run, whose length need not be a multiple of theirs.
                let lane = self.id(Builtin::LocalId(0)).filter(|_| !lanes_are_counted)?;
                let length = distance.plus(1, &Form::term(lane, 1)).as_constant().filter(|&length| length > 0)?;
                (step == self.domain.range(Builtin::LocalId(0)).count()).then_some(())?;
                (rest, lanes_are_counted) = (rest.plus(-1, &Form::term(lane, scale)), true);
                Digit { stride: scale.into(), count: Some(length.into()) }
            });
        }
        for axis in 0..3 {
            let uses = |builtin| self.id(builtin).is_some_and(|id| rest.coefficient(id) != 0);
            let by_parts = uses(Builtin::LocalId(axis)) || uses(Builtin::GroupId(axis));
            let ids = if axis == 0 && lanes_are_counted {
                vec![Builtin::GroupId(axis)]
            } else if by_parts {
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
        match (self.facts.op(high), elements.fixed) {
            (Some(Op::Const(bound)), Some(count)) => {
                let least = Interval::point(bound).wrapped(self.facts.ty(high)).lo * i128::from(scale)
                    + i128::from(rest.constant);
                least >= count.into()
            }
            _ => Some(high) == elements.param && rest.constant >= 0,
        }
    }
}
