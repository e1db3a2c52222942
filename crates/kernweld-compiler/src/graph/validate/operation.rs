//! The rules of library operations.

use super::Validator;
use crate::diagnostic::{Diagnostic, Result};
use crate::graph::product::Mismatch;
use crate::graph::{Array, BATCH_AXES, Element, Factors, MAX_OPERAND_ELEMENTS, Number, Operation, Reduction};

impl Validator<'_> {
    pub(super) fn operation(&self, operation: &Operation<Array>) -> Result<()> {
        let (name, [read, written]) = (operation.name(), operation.operands());
        read.iter().chain(&written).try_for_each(|operand| self.operand(name, operand))?;
        written.iter().try_for_each(|operand| self.writable(&operand.view, &format!("`{name}`")))?;
        if let [first, second] = written[..] {
            let moves = first.view.fixed().and(second.view.fixed()).is_none();
            self.require(moves || !first.view.may_overlap(&second.view), || {
                format!("`{name}` stores to `{}` and `{}`, which overlap", first.view.name, second.view.name)
            })?;
        }
        let holds = |role, operand, element, count| self.holds(name, role, operand, element, count);
        match operation {
            &Operation::Reduce { reduction, ref input, ref output, axis } => {
                let [before, along, after] = input.around(axis).ok_or_else(|| {
                    self.error(format!("there is no axis {}: {}", axis.unwrap_or(0), self.shaped(input)))
                })?;
                let element = if reduction.gives_positions() { Element::U32 } else { input.element };
                holds("output", output, element, Some(before.saturating_mul(after)))?;
                self.require(along > 0 || reduction == Reduction::Sum || output.elements() == 0, || {
                    format!("there is no `{name}` of no elements: {}", self.shaped(input))
                })
            }
            Operation::Scan { input, output, .. } => holds("output", output, input.element, Some(input.elements())),
            Operation::Sort { keys, values } => {
                values.iter().try_for_each(|values| self.pairs(name, ["keys", "values"], keys, values).map(drop))
            }
            Operation::TopK { input, values, indices } => self.top_k(input, values, indices),
            Operation::Compact { input, keep, output, count } => {
                holds("keep", keep, Element::U32, None)?;
                holds("count", count, Element::U32, Some(1))?;
                holds("output", output, input.element, None)?;
                let width = self.pairs(name, ["keep", "input"], keep, input)?;
                self.require(output.elements().is_multiple_of(width.max(1)), || {
                    format!("`{name}` moves rows of {width}, but {}", self.shaped(output))
                })
            }
            Operation::Histogram { input, output } => {
                holds("input", input, Element::U32, None).and(holds("output", output, Element::U32, None))
            }
            Operation::Transpose { input, output } => {
                let [rows, columns] = self.matrix(name, "input", input)?;
                self.holds_shape(name, "output", output, input.element, &[columns, rows])
            }
            Operation::Matmul { a, b, output, transposed } => self.matmul([a, b], *transposed, output),
            Operation::Random { output, seed, normal } => {
                self.require(!normal || output.element.is_float(), || {
                    format!("normal random numbers are floats, but {}", self.shaped(output))
                })?;
                match seed.fixed() {
                    Some(seed) => self
                        .require(matches!(seed, Number::Int(_)) && Element::U64.encode(seed).is_some(), || {
                            format!("the seed is {seed}, and must be an integer from 0 to 2^64 - 1")
                        }),
                    None if seed.leaf().is_none() && seed.is_float(self.graph) => {
                        Err(self.error("the seed is a float, and must be an integer".into()))
                    }
                    None => self.value(seed, Element::U64, self.span, "a seed").map(drop),
                }
            }
        }
    }

    fn top_k(&self, input: &Array, values: &Array, indices: &Array) -> Result<()> {
        let no_axis = || self.error(format!("`top_k` needs an axis in `input`, but {}", self.shaped(input)));
        let (&len, leading) = input.shape.split_last().ok_or_else(no_axis)?;
        let lines = crate::graph::product(leading);
        let k = values.elements().checked_div(lines).unwrap_or(values.shape.last().copied().unwrap_or(0));
        self.require(k * lines == values.elements() && (k <= len || lines == 0), || {
            let (input, values) = (self.shaped(input), self.shaped(values));
            format!(
                "`top_k` needs from 0 to {len} elements in `values` for each of {lines} lines, but {input} and {values}"
            )
        })?;
        let shape = [leading, &[k]].concat();
        self.holds_shape("top_k", "values", values, input.element, &shape)?;
        self.holds_shape("top_k", "indices", indices, Element::U32, &shape)
    }

    fn matmul(&self, [a, b]: [&Array; 2], transposed: [bool; 2], output: &Array) -> Result<()> {
        let [of_a, of_b] = [(a, transposed[0]), (b, transposed[1])]
            .map(|(operand, flag)| self.shaped(operand) + if flag { " before it is transposed" } else { "" });
        let refuse = |needs: &str| format!("`matmul` needs {needs}, but {of_a} and {of_b}");
        let factors = Factors::new([&a.shape, &b.shape], transposed).map_err(|mismatch| {
            self.error(refuse(match mismatch {
                Mismatch::NoAxis => "an axis in each of `a` and `b`",
                Mismatch::Depths => "as many columns in `a` as rows in `b`",
                Mismatch::Batches => "each axis before the last two to have one length in `a` and `b`, or else 1",
            }))
        })?;
        let result = output.element;
        let fits = |own: Element| own == result || own.is_float() && result.is_float() && own.size() < result.size();
        self.require(fits(a.element) && fits(b.element), || {
            let floats = if result.is_float() && result.size() > 2 { " or a narrower float" } else { "" };
            refuse(&format!("{result}{floats} in `a` and `b` for the {result} of `{}`", output.view.name))
        })?;
        self.holds_shape("matmul", "output", output, result, &factors.result)?;
        if output.elements() > 0 && a.elements() > 0 && factors.sides().is_none() {
            let needs =
                format!("a batch of at most {BATCH_AXES} axes, where neighbours that broadcast alike count as one");
            return Err(Diagnostic::unsupported(self.span, refuse(&needs)));
        }
        Ok(())
    }

    /// `` `name` is f32 of shape [2, 3] ``
    fn shaped(&self, operand: &Array) -> String {
        format!("`{}` is {} of shape {:?}", operand.view.name, operand.element, operand.shape)
    }

    fn operand(&self, name: &str, operand: &Array) -> Result<()> {
        let Array { ref view, element, .. } = *operand;
        self.require([element, Element::U8].contains(&view.element), || {
            format!("`{name}` was given a buffer of {element}, but {}", self.contents(view))
        })?;
        if operand.elements() <= MAX_OPERAND_ELEMENTS {
            return Ok(());
        }
        let message = format!("`{name}` takes at most {MAX_OPERAND_ELEMENTS} elements, but {}", self.shaped(operand));
        Err(Diagnostic::unsupported(self.span, message))
    }

    fn holds(&self, name: &str, role: &str, operand: &Array, element: Element, count: Option<u64>) -> Result<()> {
        self.require(operand.element == element && count.is_none_or(|count| count == operand.elements()), || {
            let count = count.map(|count| format!("{count} ")).unwrap_or_default();
            format!("`{name}` needs {count}{element} in `{role}`, but {}", self.shaped(operand))
        })
    }

    /// Gives the elements that `items` has for each of `leader`'s.
    fn pairs(&self, name: &str, [leading, following]: [&str; 2], leader: &Array, items: &Array) -> Result<u64> {
        items.item_width(leader.elements()).ok_or_else(|| {
            let (leader, items) = (self.shaped(leader), self.shaped(items));
            self.error(format!(
                "`{name}` needs an element or a row in `{following}` for each of `{leading}`, but {leader} and {items}"
            ))
        })
    }

    fn matrix(&self, name: &str, role: &str, operand: &Array) -> Result<[u64; 2]> {
        operand.matrix().ok_or_else(|| {
            self.error(format!("`{name}` needs two dimensions in `{role}`, but {}", self.shaped(operand)))
                .note("a range has two if it is made of whole rows")
        })
    }

    /// A flat output takes any shape, and leading axes of length 1 do not count.
    fn holds_shape(&self, name: &str, role: &str, output: &Array, element: Element, shape: &[u64]) -> Result<()> {
        let [own, wanted] = [&output.shape[..], shape].map(|shape| shape.iter().skip_while(|&&len| len == 1));
        self.require(output.shape.len() < 2 || own.eq(wanted), || {
            format!("`{name}` gives the shape {shape:?}, but {}", self.shaped(output))
        })?;
        self.holds(name, role, output, element, Some(crate::graph::product(shape)))
    }
}
