//! `for` loops. Each counts, and its item is a function of the count.

use super::call::Frame;
use super::syntax::{Expr, Pattern, Sequence};
use super::value::{Operand, Value};
use super::{Importer, Outcome, Scalar, integer};
use crate::front::common::scalar_value::ScalarValue;
use crate::ir::{Compare, Emit, Op};

/// Gives the item at a position.
type Items<'k> = Box<dyn FnOnce(&mut Importer<'k>, &mut Frame<'_, 'k>, ScalarValue<'k>) -> Outcome<Value<'k>> + 'k>;

/// `for (i = start; i < end; i += step) { item(i) }`
struct Walk<'k> {
    start: ScalarValue<'k>,
    end: ScalarValue<'k>,
    step: ScalarValue<'k>,
    /// Whether `end + step` may overflow. It is the same in each iteration, and mostly folds to `false`.
    may_wrap: ScalarValue<'k>,
    item: Items<'k>,
}

impl<'k> Importer<'k> {
    pub fn for_each(
        &mut self,
        frame: &mut Frame<'_, 'k>,
        label: usize,
        pattern: &Pattern,
        sequence: &Sequence,
        body: &Expr,
    ) -> Outcome<Value<'k>> {
        let code = self.code;
        let Walk { start, end, step, may_wrap, item } = self.walk(frame, sequence)?;
        let initial = start.value();
        let counter = code.builder().variable(initial);
        self.repeat(frame, label, |this, frame| {
            let position = code.op(start.scalar, Op::Load(counter));
            code.begin_if(!position.lt(end));
            this.exit(frame, label, Value::unit())?;
            code.builder().end();
            let item = item(this, frame, position)?;
            this.bind(frame, pattern, item)?;
            this.value(frame, body)?;
            let step = match may_wrap.known_bits() {
                Some(0) => step,
                _ => (may_wrap & overflows(position, step)).select(end - position, step),
            };
            let next = (position + step).value();
            code.builder().store(counter, next);
            Ok(())
        })
    }

    /// A plain range counts its own values, as a WGSL loop would, since the analysis reads that best.
    fn walk(&mut self, frame: &mut Frame<'_, 'k>, sequence: &Sequence) -> Outcome<Walk<'k>> {
        let (range, step) = match sequence {
            Sequence::StepBy(range, step) => (*range, Some(*step)),
            range => (range, None),
        };
        let (count, item) = if let Sequence::Range { start, end, is_inclusive } = *range {
            let (start, end) = (self.lane(frame, start)?, self.lane(frame, end)?);
            let given = step.map(|step| self.lane(frame, step)).transpose()?;
            let step = given.map(|step| step.max(1));
            let stride = step.map_or(start.like(1), |step| step.convert(start.scalar));
            let is_simple = step.is_none() && !is_inclusive;
            // A grid-stride loop keeps the bare form that the optimizer turns into threads.
            let is_grid_stride = !is_inclusive && given.is_some_and(|step| self.thread_counts.contains(&step.value()));
            let may_wrap = if is_simple || is_grid_stride { self.code.bool(false) } else { overflows(end, stride) };
            let is_narrow = start.scalar != start.scalar.wide();
            if is_simple || !is_narrow && (!is_inclusive || may_wrap.known_bits() == Some(0)) {
                let end = if is_inclusive { end + 1 } else { end };
                return Ok(Walk { start, end, step: stride, may_wrap, item: Box::new(|_, _, value| Ok(value.into())) });
            }
            let counted = counted_range(start, end, is_inclusive);
            if let Some(step) = step { stepped(counted, step) } else { counted }
        } else {
            self.counted(frame, sequence)?
        };
        Ok(Walk { start: count.like(0), end: count, step: count.like(1), may_wrap: self.code.bool(false), item })
    }

    /// How many items there are, as a `u32` or a `u64`, and what each is.
    fn counted(&mut self, frame: &mut Frame<'_, 'k>, sequence: &Sequence) -> Outcome<(ScalarValue<'k>, Items<'k>)> {
        let code = self.code;
        Ok(match *sequence {
            Sequence::Range { start, end, is_inclusive } => {
                counted_range(self.lane(frame, start)?, self.lane(frame, end)?, is_inclusive)
            }
            Sequence::Items { list, borrows } => {
                let list = if borrows { self.operand(frame, list)? } else { Operand::Value(self.value(frame, list)?) };
                let list = list.dereferenced();
                list.require_list(code)?;
                (list.length(code), Box::new(move |this, _, index| Ok(this.item(list, index)?.by_reference())))
            }
            Sequence::Copied(inner) => {
                let (count, item) = self.counted(frame, inner)?;
                (count, Box::new(|this, frame, position| Ok(item(this, frame, position)?.pointee().read()?)))
            }
            Sequence::Map(inner, pattern, body) => {
                let (count, item) = self.counted(frame, inner)?;
                let mapped = move |this: &mut Self, frame: &mut Frame<'_, 'k>, position| {
                    let item = item(this, frame, position)?;
                    this.bind(frame, pattern, item)?;
                    this.value(frame, body)
                };
                (count, Box::new(mapped))
            }
            Sequence::Rev(inner) => {
                let (count, item) = self.counted(frame, inner)?;
                (count, Box::new(move |this, frame, position| item(this, frame, count - 1 - position)))
            }
            Sequence::Enumerate(inner) => {
                let (count, item) = self.counted(frame, inner)?;
                let numbered = |this: &mut Self, frame: &mut Frame<'_, 'k>, position: ScalarValue<'k>| {
                    Ok(Value::tuple(vec![position.convert(Scalar::U32).into(), item(this, frame, position)?]))
                };
                (count, Box::new(numbered))
            }
            Sequence::StepBy(inner, step) => stepped(self.counted(frame, inner)?, self.lane(frame, step)?.max(1)),
            Sequence::Skip(inner, skipped) => {
                let (count, item) = self.counted(frame, inner)?;
                let skipped = self.lane(frame, skipped)?.convert(count.scalar);
                (
                    count.max(skipped) - skipped,
                    Box::new(move |this, frame, position| item(this, frame, position + skipped)),
                )
            }
            Sequence::Take(inner, taken) => {
                let (count, item) = self.counted(frame, inner)?;
                (count.min(self.lane(frame, taken)?.convert(count.scalar)), item)
            }
            Sequence::Zip(first, second) => {
                let ((a, first), (b, second)) = (self.counted(frame, first)?, self.counted(frame, second)?);
                let scalar = if a.scalar == b.scalar { a.scalar } else { Scalar::U64 };
                let pair = move |this: &mut Self, frame: &mut Frame<'_, 'k>, position: ScalarValue<'k>| {
                    Ok(Value::tuple(vec![
                        first(this, frame, position.convert(a.scalar))?,
                        second(this, frame, position.convert(b.scalar))?,
                    ]))
                };
                (a.convert(scalar).min(b.convert(scalar)), Box::new(pair))
            }
        })
    }
}

/// Whether `x + step` is past the end of their type. The step's bits are read as unsigned.
fn overflows<'k>(x: ScalarValue<'k>, step: ScalarValue<'k>) -> ScalarValue<'k> {
    let (scalar, unsigned) = (x.scalar, x.scalar.unsigned());
    let largest = u64::MAX >> (64 - scalar.width() + u64::from(scalar.is_signed()));
    (x.like(largest) - x).bitcast(unsigned).lt(step.bitcast(unsigned))
}

fn counted_range<'k>(start: ScalarValue<'k>, end: ScalarValue<'k>, is_inclusive: bool) -> (ScalarValue<'k>, Items<'k>) {
    let (scalar, counting) = (start.scalar, start.scalar.wide().unsigned());
    let distance = end.convert(counting) - start.convert(counting);
    let count = match is_inclusive {
        // The count of `MIN..=MAX` does not fit, and would wrap to 0.
        true => start.compare(Compare::Le, end).select(distance.min(!distance.like(1)) + 1, 0),
        false => start.lt(end).select(distance, 0),
    };
    (count, Box::new(move |_, _, position| Ok((start + position.convert(scalar)).into())))
}

fn stepped<'k>((count, item): (ScalarValue<'k>, Items<'k>), step: ScalarValue<'k>) -> (ScalarValue<'k>, Items<'k>) {
    let step = step.convert(count.scalar);
    (integer::div_ceil(count, step), Box::new(move |this, frame, position| item(this, frame, position * step)))
}
