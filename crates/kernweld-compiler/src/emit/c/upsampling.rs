//! Loads at `row + x / 2`, as interpolation has. Neighbouring lanes share their cells in a pattern that is the same
//! throughout a [run](super::runs), so one short load and one permutation serve a vector.

use super::shape::{Level, Shape};
use super::writer::Writer;
use crate::ir::{Access, Binary, Op, Value};

/// An index that is `dividend / divisor` plus something that all lanes share.
struct Quotient {
    dividend: Value,
    divisor: u32,
    /// What is added, each term with its sign.
    terms: String,
}

impl Writer<'_> {
    /// The words that such a load gives, if all lanes run.
    pub(super) fn load_upsampled(&self, access: Access) -> Option<String> {
        let suits = self.stepping && self.lanes_of(access).is_none() && access.ty.size() == 4;
        let Quotient { dividend, divisor, terms } =
            self.quotient(access.index).filter(|_| suits && !self.facts.is_private(access.memory))?;
        // Steps are whole vectors, so each vector has the phase of the run's first thread.
        let (first, phase) = (self.in_first_lane(self.scalar(dividend), 1), format!("(u32){dividend} % {divisor}"));
        let cells = format!("{} + (u32)((u32){first} / {divisor}{terms})", self.cells(access, "u32"));
        let otherwise = format!(
            "load_indexed_u32_call({}, {}, splat_vtruth(1))",
            self.cells(access, "u32"),
            self.vector(access.index)
        );
        Some(format!("(is_natural({first}) ? load_upsampled({cells}, {phase}, {divisor}) : {otherwise})"))
    }

    fn quotient(&self, index: Value) -> Option<Quotient> {
        let plus = |rest: Value, sign: char, term: Value| {
            let quotient = self.shapes[term].is_uniform().then(|| self.quotient(rest))??;
            Some(Quotient { terms: format!("{} {sign} {}", quotient.terms, self.scalar(term)), ..quotient })
        };
        (self.type_of(index).is_integer() && self.type_of(index).size() == 4).then_some(())?;
        match self.facts.definitions[index]? {
            Op::Convert(inner) | Op::Bitcast(inner) => self.quotient(inner),
            Op::Binary(Binary::Add, a, b) => plus(a, '+', b).or_else(|| plus(b, '+', a)),
            Op::Binary(Binary::Sub, a, b) => plus(a, '-', b),
            Op::Binary(op @ (Binary::Div | Binary::Shr), dividend, by) => {
                let by = self.facts.constant(by)? as u32;
                let divisor = if op == Binary::Shr { 1 << (by % 32) } else { by };
                let is_linear = (self.shapes[dividend], self.shapes.levels[dividend]) == (Shape::Linear(1), Level::Run);
                (is_linear && divisor > 1 && self.lanes.is_multiple_of(divisor)).then(|| Quotient {
                    dividend,
                    divisor,
                    terms: String::new(),
                })
            }
            _ => None,
        }
    }
}
