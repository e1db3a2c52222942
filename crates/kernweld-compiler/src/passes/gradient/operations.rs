//! The adjoints of the library's operations. Each first takes its outputs' adjoints aside, since an output may be an input too.
//! One that chooses or moves elements runs again to find where they came from.

use super::nodes::{elements, operand};
use super::{Buffers, Differentiation};
use crate::diagnostic::{Diagnostic, Result};
use crate::graph::{Array, Element, Factors, Node, Operand, Operation, Reduction, View};
use crate::ir::{Binary, Compare, Cursor, Emit, Op, Value};

impl Differentiation<'_> {
    pub fn reverse_operation(&mut self, written: &Operation, useful: &Buffers) -> Result<Vec<Node>> {
        let mut rule = Rule { pass: self, nodes: Vec::new(), useful: useful.clone() };
        match &written.with_arrays(rule.pass.span)? {
            Operation::Reduce { reduction, output, .. } if reduction.gives_positions() => rule.clear(output)?,
            Operation::Histogram { output, .. } | Operation::Random { output, .. } => rule.clear(output)?,
            &Operation::Reduce { reduction, ref input, ref output, axis } => {
                rule.reduce(reduction, input, output, axis)?
            }
            Operation::Scan { input, output, exclusive } => rule.scan(input, output, *exclusive)?,
            Operation::Sort { keys, values } => rule.sort(keys, values.as_ref())?,
            Operation::TopK { input, values, indices } => rule.top_k(input, values, indices)?,
            Operation::Compact { input, keep, output, count } => rule.compact(input, keep, output, count)?,
            Operation::Transpose { input, output } => rule.transpose(input, output)?,
            Operation::Matmul { a, b, output, transposed } => rule.matmul([a, b], *transposed, output)?,
        }
        Ok(rule.nodes)
    }
}

struct Rule<'a, 'b> {
    pass: &'a mut Differentiation<'b>,
    nodes: Vec<Node>,
    /// The buffers whose shadows may not be zero.
    useful: Buffers,
}

/// Splits an index into a row's number and a place in that row.
fn divide(cursor: &mut Cursor<'_>, index: Value, row: u64) -> [Value; 2] {
    [Binary::Div, Binary::Rem].map(|op| cursor.binary_u32(op, index, row.max(1) as u32))
}

fn join(cursor: &mut Cursor<'_>, number: Value, row: u64, place: Value) -> Value {
    let row = cursor.u32(row as u32);
    cursor.multiply_add(number, row, place)
}

impl Rule<'_, '_> {
    fn temporary(&mut self, element: Element, shape: &[u64]) -> View {
        self.pass.temporary(&format!("a step of the {}", self.pass.name), element, shape)
    }

    fn run(&mut self, operation: Operation) {
        self.nodes.push(self.pass.operation(operation));
    }

    fn clear(&mut self, array: &Array) -> Result<()> {
        self.pass.clear(&array.view).map(|nodes| self.nodes.extend(nodes))
    }

    /// The array as a view of its own floats.
    fn floats(&self, array: &Array) -> Result<View> {
        array.view.reinterpreted(array.element).filter(|_| array.element.is_float()).ok_or_else(|| {
            Diagnostic::unsupported(
                self.pass.span,
                format!("this takes the floats in `{}` for integers, so it has no derivative", array.view.name),
            )
        })
    }

    fn shadow(&mut self, array: &Array) -> Result<View> {
        self.pass.shadow(&self.floats(array)?, array.element.size())
    }

    /// Moves the adjoints of so many cells of an output to a temporary.
    fn take_cells(&mut self, shadow: &View, shape: &[u64]) -> View {
        let g = self.temporary(shadow.element, shape);
        self.nodes.extend(match shadow.motion {
            None if elements(shadow) == elements(&g) => [self.pass.copy(shadow, &g), self.pass.fill(shadow, 0)],
            _ => [self.pass.fill(&g, 0), self.pass.give_back(shadow, &g)],
        });
        g
    }

    fn take(&mut self, output: &Array, shape: &[u64]) -> Result<View> {
        self.shadow(output).map(|shadow| self.take_cells(&shadow, shape))
    }

    /// Adds what an operation gives, which has this shape, to an input's adjoint.
    fn give(
        &mut self,
        input: &Array,
        like: &View,
        shape: &[u64],
        operation: impl FnOnce(Operand) -> Operation,
    ) -> Result<()> {
        let shadow = self.shadow(input)?;
        if self.useful.insert(input.view.bounds.buffer) && shadow.motion.is_none() && shadow.element == like.element {
            self.run(operation(operand(&shadow.reshaped(shape.into()))));
        } else {
            let term = self.temporary(like.element, shape);
            self.run(operation(operand(&term)));
            self.nodes.push(self.pass.add(&term, &shadow, None));
        }
        Ok(())
    }

    /// The extremes that tie share the adjoint equally.
    fn reduce(&mut self, reduction: Reduction, input: &Array, output: &Array, axis: Option<i128>) -> Result<()> {
        let [lines, len, inner] = input.around(axis).unwrap_or_default();
        let (g, shadow, count) = (self.take(output, &[lines * inner])?, self.shadow(input)?, input.elements());
        let line_of = move |cursor: &mut Cursor<'_>, index| {
            let ([line, _], [_, place]) = (divide(cursor, index, len * inner), divide(cursor, index, inner));
            join(cursor, line, inner, place)
        };
        if reduction == Reduction::Sum {
            self.nodes.push(self.pass.map(count, [&g, &shadow], |cursor, index, [g, shadow]| {
                let line = line_of(cursor, index);
                let share = g.get(cursor, line);
                shadow.add(cursor, index, share);
            }));
            return Ok(());
        }
        let (x, best) = (self.floats(input)?, self.temporary(input.element, &[lines * inner]));
        let (wins, winners) =
            (self.temporary(Element::U32, &[lines, len, inner]), self.temporary(Element::U32, &[lines * inner]));
        let shaped = if x.motion.is_none() { x.reshaped(input.shape.clone()) } else { x.clone() };
        self.run(Operation::Reduce { reduction, input: operand(&shaped), output: operand(&best), axis });
        self.nodes.push(self.pass.map(count, [&x, &best, &wins], |cursor, index, [x, best, wins]| {
            let line = line_of(cursor, index);
            let (own, best, exists) = (x.get(cursor, index), best.get(cursor, line), x.holds(cursor, index));
            let (is_equal, is_nan) = (cursor.compare(Compare::Eq, own, best), cursor.compare(Compare::Ne, own, own));
            let (is_best, one) = (cursor.binary(Binary::Or, is_equal, is_nan), cursor.u32(1));
            let has_won = cursor.binary(Binary::And, exists, is_best);
            let count = cursor.zero_unless(Some(has_won), one);
            wins.set(cursor, index, count);
        }));
        self.nodes.push(self.pass.sum(&wins, Some(1), &winners));
        self.nodes.push(self.pass.map(
            count,
            [&g, &wins, &winners, &shadow],
            |cursor, index, [g, wins, winners, shadow]| {
                let line = line_of(cursor, index);
                let (g, winners, own, zero) =
                    (g.get(cursor, line), winners.get(cursor, line), wins.get(cursor, index), cursor.u32(0));
                let ty = cursor.type_of(g);
                let (winners, has_won) = (cursor.op(ty, Op::Convert(winners)), cursor.compare(Compare::Ne, own, zero));
                let share = cursor.binary(Binary::Div, g, winners);
                let share = cursor.zero_unless(Some(has_won), share);
                shadow.add(cursor, index, share);
            },
        ));
        Ok(())
    }

    /// A scan's adjoint is the same scan from the other end.
    fn scan(&mut self, input: &Array, output: &Array, exclusive: bool) -> Result<()> {
        let count = input.elements();
        let (g, shadow) = (self.take(output, &[count])?, self.shadow(input)?);
        let [mirrored, sums] = [(); 2].map(|()| self.temporary(g.element, &[count]));
        let mirror = |from: &View, to: &View, adds: bool| {
            self.pass.map(count, [from, to], |cursor, index, [from, to]| {
                let last = cursor.u32(count.saturating_sub(1) as u32);
                let opposite = cursor.binary(Binary::Sub, last, index);
                let value = from.get(cursor, opposite);
                if adds { to.add(cursor, index, value) } else { to.set(cursor, index, value) }
            })
        };
        let scan =
            self.pass.operation(Operation::Scan { input: operand(&mirrored), output: operand(&sums), exclusive });
        let nodes = [mirror(&g, &mirrored, false), scan, mirror(&sums, &shadow, true)];
        self.nodes.extend(nodes);
        Ok(())
    }

    fn positions(&mut self, count: u64) -> View {
        let positions = self.temporary(Element::U32, &[count]);
        self.nodes
            .push(self.pass.map(count, [&positions], |cursor, index, [positions]| positions.set(cursor, index, index)));
        positions
    }

    /// Moves the adjoint of each item of `to` back to the item of `from` that `sources` names. `count` has how many there are.
    fn scatter(&mut self, [from, to]: [&Array; 2], sources: &View, count: &View) -> Result<()> {
        let items = elements(sources);
        for size in self.pass.sizes(&to.view) {
            let [source, target] = [self.pass.shadow(&from.view, size)?, self.pass.shadow(&to.view, size)?];
            let (width, cells) = (from.bytes() / items.max(1) / size, elements(&target));
            let g = self.temporary(target.element, &[cells]);
            let if_moved = |cursor: &mut Cursor<'_>, item: Value, count: super::nodes::Cells| {
                let first = cursor.u32(0);
                let count = count.get(cursor, first);
                cursor.compare(Compare::Lt, item, count)
            };
            self.nodes.push(self.pass.map(cells, [&target, count, &g], |cursor, index, [target, count, g]| {
                let [item, _] = divide(cursor, index, width);
                let is_moved = if_moved(cursor, item, count);
                cursor.when(is_moved, |cursor| {
                    let own = target.take(cursor, index);
                    g.set(cursor, index, own);
                });
            }));
            self.nodes.push(self.pass.map(
                cells,
                [&g, sources, count, &source],
                |cursor, index, [g, sources, count, source]| {
                    let [item, place] = divide(cursor, index, width);
                    let is_moved = if_moved(cursor, item, count);
                    cursor.when(is_moved, |cursor| {
                        let (own, item) = (g.get(cursor, index), sources.get(cursor, item));
                        let cell = join(cursor, item, width, place);
                        source.add(cursor, cell, own);
                    });
                },
            ));
        }
        Ok(())
    }

    fn sort(&mut self, keys: &Array, values: Option<&Array>) -> Result<()> {
        let own = keys.view.reinterpreted(keys.element).unwrap_or(keys.view.clone());
        let (sources, count) = (self.positions(keys.elements()), self.temporary(Element::U32, &[1]));
        let sorted = self.temporary(keys.element, &[keys.elements()]);
        // The padding sorts last and stays there, so its adjoints are dropped.
        let crate::graph::Usage::Updates(padding) = keys.usage else { unreachable!("a sort updates its keys") };
        let padding =
            crate::graph::NodeKind::Fill { to: sorted.clone(), value: crate::graph::Formula::number(padding) };
        self.nodes.extend([
            self.pass.node(padding),
            self.pass.copy(&own, &sorted),
            self.pass.fill(&count, keys.elements()),
        ]);
        self.run(Operation::Sort { keys: operand(&sorted), values: Some(operand(&sources)) });
        [keys].into_iter().chain(values).try_for_each(|array| self.scatter([array, array], &sources, &count))
    }

    fn compact(&mut self, input: &Array, keep: &Array, output: &Array, count: &Array) -> Result<()> {
        self.clear(count)?;
        let (positions, items) = (self.positions(keep.elements()), keep.elements());
        let [flags, sources, kept] = [items, items, 1].map(|len| self.temporary(Element::U32, &[len]));
        self.nodes.extend([self.pass.fill(&flags, 0), self.pass.copy(&keep.view, &flags)]);
        self.run(Operation::Compact {
            input: operand(&positions),
            keep: operand(&flags),
            output: operand(&sources),
            count: operand(&kept),
        });
        self.scatter([input, output], &sources, &kept)
    }

    fn top_k(&mut self, input: &Array, values: &Array, indices: &Array) -> Result<()> {
        let (len, x) = (input.shape.last().copied().unwrap_or(1), self.floats(input)?);
        let (g, shadow, k) =
            (self.take(values, &values.shape)?, self.shadow(input)?, values.elements() * len / input.elements().max(1));
        self.clear(indices)?;
        let [best, places] = [input.element, Element::U32].map(|element| self.temporary(element, &values.shape));
        self.run(Operation::TopK { input: operand(&x), values: operand(&best), indices: operand(&places) });
        self.nodes.push(self.pass.map(
            values.elements(),
            [&g, &places, &shadow],
            |cursor, index, [g, places, shadow]| {
                let ([line, _], place, own) =
                    (divide(cursor, index, k), places.get(cursor, index), g.get(cursor, index));
                let cell = join(cursor, line, len, place);
                shadow.add(cursor, cell, own);
            },
        ));
        Ok(())
    }

    fn transpose(&mut self, input: &Array, output: &Array) -> Result<()> {
        let [rows, columns] = input.matrix().unwrap_or_default();
        let g = self.take(output, &[columns, rows])?;
        self.give(input, &g, &[rows, columns], |output| Operation::Transpose { input: operand(&g), output })
    }

    /// For `y = a b`, `da = dy b'` and `db = a' dy`. Each is then summed over the axes along which it was broadcast.
    fn matmul(&mut self, factors: [&Array; 2], mut transposed: [bool; 2], output: &Array) -> Result<()> {
        let mut shapes = factors.map(|factor| factor.shape.clone());
        for side in (0..2).filter(|&side| factors[side].shape.len() == 1) {
            shapes[side].insert(side, 1);
            transposed[side] = false;
        }
        // Matrices that share one of `b` are one taller matrix.
        if let ([rows @ .., depth], 2, false) = (&shapes[0][..], shapes[1].len(), transposed[0]) {
            shapes[0] = vec![rows.iter().product(), *depth];
        }
        let result = Factors::new([&shapes[0], &shapes[1]], transposed).map(|factors| factors.result);
        let result = result.map_err(|_| Diagnostic::bug(self.pass.span, "a product's shapes passed validation"))?;
        let (g, batch) = (self.take(output, &result)?, &result[..result.len() - 2]);
        for side in
            (0..2).filter(|&side| self.pass.varied.contains_key(&factors[side].view.bounds.buffer)).collect::<Vec<_>>()
        {
            let mut other = self.floats(factors[1 - side])?;
            if other.is_elastic() {
                let padded = self.temporary(other.element, &shapes[1 - side]);
                self.nodes.extend([self.pass.fill(&padded, 0), self.pass.copy(&other, &padded)]);
                other = padded;
            }
            let mut operands = [
                (operand(&g), transposed[side]),
                (operand(&other.reshaped(shapes[1 - side].clone())), transposed[side] == transposed[1 - side]),
            ];
            if (side == 1) != transposed[side] {
                operands.reverse();
            }
            let [(a, first), (b, second)] = operands;
            let product = |output| Operation::Matmul { a, b, output, transposed: [first, second] };
            let (own, matrix) = shapes[side].split_at(shapes[side].len() - 2);
            let mut shape = [batch, matrix].concat();
            let is_broadcast = |&axis: &usize| {
                shape[axis] != 1 && (axis + own.len()).checked_sub(batch.len()).is_none_or(|at| own[at] == 1)
            };
            let broadcast = Vec::from_iter((0..batch.len()).filter(is_broadcast));
            if broadcast.is_empty() {
                self.give(factors[side], &g, &shape, product)?;
                continue;
            }
            let mut term = self.temporary(g.element, &shape);
            self.run(product(operand(&term)));
            for axis in broadcast.into_iter().rev() {
                shape.remove(axis);
                let sums = self.temporary(g.element, &shape);
                self.nodes.push(self.pass.sum(&term, Some(axis as i128), &sums));
                term = sums;
            }
            let shadow = self.shadow(factors[side])?;
            self.useful.insert(factors[side].view.bounds.buffer);
            self.nodes.push(self.pass.add(&term, &shadow, None));
        }
        Ok(())
    }
}
