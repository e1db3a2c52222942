//! The arrays that an operation takes its operands for.
//!
//! The library chooses its kernels by its operands' shapes, so those have to be fixed. A view by indices has one. A range
//! that moves has not: the operation works on a copy that is as long as the range can ever be, padded with a number that
//! leaves the result as it is.

use super::{Element, Factors, Formula, Motion, Number, Operand, Operation, Reduction, View, extremes, product};
use crate::diagnostic::{Diagnostic, Result, Span};

#[derive(Clone, Debug)]
pub struct Array {
    pub view: View,
    /// The type of its elements, which is its view's unless that holds raw bytes.
    pub element: Element,
    pub shape: Vec<u64>,
    pub usage: Usage,
}

/// What an operation does with an array.
#[derive(Clone, Copy, Debug)]
pub enum Usage {
    /// Reads it, with this number as padding after the view's end.
    Reads(Number),
    /// Reads it likewise, and stores to it.
    Updates(Number),
    Overwrites,
}

const ZERO: Number = Number::Int(0);

impl Operation {
    /// `span` is its node's.
    pub fn with_arrays(&self, span: Span) -> Result<Operation<Array>> {
        Ok(match self {
            &Operation::Reduce { reduction, ref input, ref output, axis } => {
                let [least, greatest] = extremes(input.element);
                let mut input = input.array(Usage::Reads(match reduction {
                    Reduction::Sum => ZERO,
                    Reduction::Min | Reduction::ArgMin => greatest,
                    Reduction::Max | Reduction::ArgMax => least,
                }));
                // A loop that is unrolled may leave a range with nothing in it.
                if input.view.is_elastic() && axis.is_none() && input.elements() == 0 {
                    input.shape = vec![1];
                }
                let lines = input.around(axis).map(|[before, _, after]| before.saturating_mul(after));
                Operation::Reduce { reduction, input, output: output.result(lines), axis }
            }
            &Operation::Scan { ref input, ref output, exclusive } => {
                let input = input.array(Usage::Reads(ZERO));
                Operation::Scan { output: output.result(Some(input.elements())), input, exclusive }
            }
            Operation::Sort { keys, values } => {
                // The sort is stable, so the padding stays behind keys that equal it.
                let last = if keys.element.is_float() { Number::Float(f64::NAN) } else { extremes(keys.element)[1] };
                let keys = keys.array(Usage::Updates(last));
                let values =
                    values.as_ref().map(|it| it.following(&keys, Usage::Updates(ZERO), ["values", "keys"], span));
                Operation::Sort { values: values.transpose()?, keys }
            }
            Operation::TopK { input, values, indices } => Operation::TopK {
                input: input.array(Usage::Reads(extremes(input.element)[0])),
                values: values.result(None),
                indices: indices.result(None),
            },
            Operation::Compact { input, keep, output, count } => {
                let keep = keep.array(Usage::Reads(ZERO));
                let input = input.following(&keep, Usage::Reads(ZERO), ["input", "keep"], span)?;
                Operation::Compact {
                    input,
                    keep,
                    output: output.array(Usage::Updates(ZERO)),
                    count: count.result(Some(1)),
                }
            }
            Operation::Histogram { input, output } => Operation::Histogram {
                input: input.array(Usage::Reads(extremes(input.element)[1])),
                output: output.result(None),
            },
            Operation::Transpose { input, output } => {
                input.require_steady("the length of what is transposed", span)?;
                let input = input.array(Usage::Reads(ZERO));
                Operation::Transpose { output: output.result(Some(input.elements())), input }
            }
            &Operation::Matmul { ref a, ref b, ref output, transposed } => {
                b.require_steady("the length of `b` in a `matmul`", span)?;
                let [a, b] = [a, b].map(|operand| operand.array(Usage::Reads(ZERO)));
                let cells = Factors::new([&a.shape, &b.shape], transposed).ok().map(|factors| factors.elements());
                Operation::Matmul { a, b, output: output.result(cells), transposed }
            }
            &Operation::Random { ref output, ref seed, normal } => {
                Operation::Random { output: output.result(None), seed: seed.clone(), normal }
            }
        })
    }

    /// The lengths that keep it from having [arrays](Operation::with_arrays), until they are numbers.
    pub fn lengths_to_fix(&self) -> Vec<&Formula> {
        let operands = match self {
            _ if self.with_arrays(Span::NONE).is_ok() => Vec::new(),
            Operation::Matmul { b, .. } => vec![b],
            Operation::Transpose { input, .. } => vec![input],
            Operation::Compact { input, keep, .. } => vec![input, keep],
            other => other.operands().concat(),
        };
        operands.into_iter().filter_map(|operand| operand.view.stretching()).map(|motion| &motion.len).collect()
    }
}

impl Operand {
    fn array(&self, usage: Usage) -> Array {
        let Operand { ref view, element, width } = *self;
        let elements = view.most_bytes() / element.size();
        let shape = match width {
            Some(width) => vec![elements / width.max(1), width],
            None if element != view.element => vec![elements],
            None => view.shape(),
        };
        Array { view: view.clone(), element, shape, usage }
    }

    /// An output, of so many elements if the inputs decide that. A range that stretches gets as many as it has room for.
    fn result(&self, elements: Option<u64>) -> Array {
        let array = self.array(Usage::Overwrites);
        match elements.filter(|_| self.view.stretching().is_some()) {
            Some(elements) => Array { shape: vec![elements], ..array },
            None => array,
        }
    }

    /// One that has an element or a row for each element of a leader.
    fn following(&self, leader: &Array, usage: Usage, [name, leader_name]: [&str; 2], span: Span) -> Result<Array> {
        let Some(own) = self.view.stretching() else { return Ok(self.array(usage)) };
        let scaled = |motion: &Motion, element: Element| motion.uncut_bytes()?.scaled(element.size().into());
        let width = || scaled(own, leader.element)?.over(&scaled(leader.view.stretching()?, self.element)?);
        match width() {
            Some(width) => Ok(Array { shape: vec![leader.elements(), width], ..self.array(usage) }),
            None => Err(unsteady(own, &format!("how much of `{name}` goes with each of `{leader_name}`"), span)
                .note("write both ranges with the same expression, such as `0..live` and `0..3 * live`")),
        }
    }

    fn require_steady(&self, what: &str, span: Span) -> Result<()> {
        self.view.stretching().map_or(Ok(()), |motion| Err(unsteady(motion, what, span)))
    }
}

fn unsteady(motion: &Motion, what: &str, span: Span) -> Diagnostic {
    let error = motion.len.not_fixed(what, span);
    match motion.len.counters().next() {
        Some(_) => error.note("its loop would be unrolled, if that had a fixed count and no `until`"),
        None => error,
    }
}

impl Array {
    pub fn elements(&self) -> u64 {
        product(&self.shape)
    }

    pub fn bytes(&self) -> u64 {
        self.elements().saturating_mul(self.element.size())
    }

    /// Whether the operation has to work on a padded copy of it.
    pub fn needs_copy(&self) -> bool {
        self.view.is_elastic() && self.view.fixed().is_none_or(|slice| slice.len != self.bytes())
    }

    /// How many elements come before an axis, along it, and after it.
    pub fn around(&self, axis: Option<i128>) -> Option<[u64; 3]> {
        let Some(axis) = axis else { return Some([1, self.elements(), 1]) };
        let axis = usize::try_from(if axis < 0 { axis + self.shape.len() as i128 } else { axis }).ok()?;
        let along = *self.shape.get(axis)?;
        Some([product(&self.shape[..axis]), along, product(&self.shape[axis + 1..])])
    }

    /// Its rows and columns. One of a stack of matrices is a matrix.
    pub fn matrix(&self) -> Option<[u64; 2]> {
        let (stack, sides) = self.shape.split_last_chunk()?;
        (product(stack) == 1).then_some(*sides)
    }

    /// The elements in each of `count` items, if its first dimensions count that many.
    pub fn item_width(&self, count: u64) -> Option<u64> {
        let mut splits = (0..=self.shape.len()).rev().map(|at| self.shape.split_at(at));
        splits
            .find(|(items, _)| !items.is_empty() && product(items) == count || self.elements() == count)
            .map(|(_, item)| product(item))
    }
}
