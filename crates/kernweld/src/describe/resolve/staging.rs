//! Library operations on views. The library's kernels are chosen by their operands' lengths and types, so a view is
//! copied to a temporary as long as it can ever be, padded with what leaves the result as it is.

use kernweld_compiler::diagnostic::{Diagnostic, Result};
use kernweld_compiler::graph::{Element, NodeKind, Number, Operand, Operation, Reduction, Slice, extremes};

use super::Plain;
use super::views::{Part, View};

/// What an operation does with an operand.
#[derive(Clone, Copy)]
enum Use {
    /// With this after its end.
    Reads(Number),
    /// Reads it likewise, and stores to it.
    Updates(Number),
    /// Stores to all of it, which is so many elements if the inputs decide that.
    Overwrites(Option<u64>),
}

const ZERO: Number = Number::Int(0);

impl Plain<'_> {
    pub(super) fn operation(&mut self, mut operation: Box<Operation>) -> Result<()> {
        let mut stage = Stage { plain: self, results: Vec::new() };
        stage.operands(&mut operation)?;
        let results = stage.results;
        self.push(NodeKind::Operation(operation));
        results.iter().try_for_each(|(copy, view)| self.copy(copy, view))
    }
}

struct Stage<'p, 'g> {
    plain: &'p mut Plain<'g>,
    /// Each temporary that is stored to, and the view that it stands for.
    results: Vec<(View, View)>,
}

impl Stage<'_, '_> {
    fn operands(&mut self, operation: &mut Operation) -> Result<()> {
        match operation {
            Operation::Reduce { reduction, input, output, axis } => {
                let [least, greatest] = extremes(input.element);
                let padding = match reduction {
                    Reduction::Sum => ZERO,
                    Reduction::Min | Reduction::ArgMin => greatest,
                    Reduction::Max | Reduction::ArgMax => least,
                };
                // A loop that is unrolled may leave a range with nothing in it.
                let is_empty = axis.is_none() && input.elements() == 0;
                self.stage_as(input, Use::Reads(padding), is_empty.then(|| vec![1]))?;
                let lines = input.around(*axis).map(|[before, _, after]| before.saturating_mul(after));
                self.stage(output, Use::Overwrites(lines))
            }
            Operation::Scan { input, output, .. } => {
                self.stage(input, Use::Reads(ZERO))?;
                self.stage(output, Use::Overwrites(Some(input.elements())))
            }
            Operation::Sort { keys, values } => {
                // The sort is stable, so the padding stays behind keys that equal it.
                let last = if keys.element.is_float() { Number::Float(f64::NAN) } else { extremes(keys.element)[1] };
                let leader = self.stretching(keys)?;
                self.stage(keys, Use::Updates(last))?;
                let Some(values) = values else { return Ok(()) };
                self.follow(values, Use::Updates(ZERO), (keys, leader), ["values", "keys"])
            }
            Operation::Compact { input, keep, output, count } => {
                let leader = self.stretching(keep)?;
                self.stage(keep, Use::Reads(ZERO))?;
                self.follow(input, Use::Reads(ZERO), (keep, leader), ["input", "keep"])?;
                self.stage(output, Use::Updates(ZERO))?;
                self.stage(count, Use::Overwrites(Some(1)))
            }
            Operation::Histogram { input, output } => {
                self.stage(input, Use::Reads(extremes(input.element)[1]))?;
                self.stage(output, Use::Overwrites(None))
            }
            Operation::Transpose { input, output } => {
                self.require_steady(input, "the length of what is transposed")?;
                self.stage(input, Use::Reads(ZERO))?;
                self.stage(output, Use::Overwrites(Some(input.elements())))
            }
            Operation::Matmul { a, b, output } => {
                self.require_steady(b, "the length of `b` in a `matmul`")?;
                self.stage(a, Use::Reads(ZERO))?;
                self.stage(b, Use::Reads(ZERO))?;
                let cells = a.matrix().zip(b.matrix()).map(|([rows, _], [_, columns])| rows.saturating_mul(columns));
                self.stage(output, Use::Overwrites(cells))
            }
            Operation::Random { output, seed, .. } => {
                *seed = seed.leaf().map_or_else(|| seed.clone(), |leaf| self.plain.graph.formula_of(leaf));
                if seed.leaf().is_none() && self.plain.graph.is_float(seed) {
                    return Err(Diagnostic::input(self.plain.span, "the seed is a float, and must be an integer"));
                }
                self.stage(output, Use::Overwrites(None))
            }
        }
    }

    /// Its part, if only the run decides how long it is.
    fn stretching(&self, operand: &Operand) -> Result<Option<Part>> {
        Ok(self.plain.graph.view(operand.slice, self.plain.span)?.part.filter(Part::stretches))
    }

    fn require_steady(&mut self, operand: &Operand, what: &str) -> Result<()> {
        let Some(part) = self.stretching(operand)? else { return Ok(()) };
        Err(self.plain.graph.scope_mut().names.needs_fixed(&part.len, what, self.plain.span))
    }

    fn stage(&mut self, operand: &mut Operand, usage: Use) -> Result<()> {
        let shape = match usage {
            Use::Overwrites(Some(count)) if self.stretching(operand)?.is_some() => Some(vec![count]),
            _ => None,
        };
        self.stage_as(operand, usage, shape)
    }

    /// Stages an operand that has an element or a row for each of a leader's, which comes with its stretching part.
    fn follow(
        &mut self,
        operand: &mut Operand,
        usage: Use,
        (leader, leading): (&Operand, Option<Part>),
        [name, leader_name]: [&str; 2],
    ) -> Result<()> {
        let Some(part) = self.stretching(operand)? else { return self.stage(operand, usage) };
        let scaled = |part: &Part, element: Element| part.uncut_bytes.as_ref()?.scaled(element.size().into());
        let width = || scaled(&part, leader.element)?.over(&scaled(&leading?, operand.element)?);
        match width() {
            Some(width) => self.stage_as(operand, usage, Some(vec![leader.elements(), width])),
            None => Err(self
                .require_steady(operand, &format!("how much of `{name}` goes with each of `{leader_name}`"))
                .expect_err("it stretches")
                .note("write both ranges with the same expression, such as `0..live` and `0..3 * live`")),
        }
    }

    /// With no `shape`, it has that of the most that it can hold.
    fn stage_as(&mut self, operand: &mut Operand, usage: Use, shape: Option<Vec<u64>>) -> Result<()> {
        let plain = &mut *self.plain;
        if !plain.is_view(operand.slice) {
            return Ok(());
        }
        let mut view = plain.graph.view(operand.slice, plain.span)?;
        let (buffer, most) = (&plain.graph.inner.buffers[view.slice.buffer], view.most_bytes());
        match &mut operand.shape[..] {
            [_] if buffer.element.size() == operand.element.size() => {
                operand.shape = Operand::new(Slice { len: most, ..view.slice }, buffer.element, buffer).shape;
            }
            [items, row @ ..] => *items = most / operand.element.size() / row.iter().product::<u64>().max(1),
            [] => {}
        }
        if let Some(slice) = plain.as_slice(&view).filter(|_| shape.is_none()) {
            operand.slice = slice;
            return Ok(());
        }
        if view.element == Element::U8 {
            view = plain.graph.reinterpreted(view, operand.element, plain.span)?;
        }
        operand.shape = shape.unwrap_or_else(|| operand.shape.clone());
        let copy = plain.stand_in(operand.slice, view.element, operand.shape.clone())?;
        operand.slice = copy.slice;
        if let Use::Reads(padding) | Use::Updates(padding) = usage {
            plain.copy_padded(&view, &copy, padding)?;
        }
        self.results.extend((!matches!(usage, Use::Reads(_))).then_some((copy, view)));
        Ok(())
    }
}
