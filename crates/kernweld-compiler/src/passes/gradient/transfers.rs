//! The adjoints of copies, fills and swaps.

use super::nodes::elements;
use super::{Buffers, Differentiation};
use crate::diagnostic::{Diagnostic, Result};
use crate::graph::{Formula, Node, NodeKind, View};
use crate::ir::Binary;
use crate::ir::Emit;

impl Differentiation<'_> {
    pub fn reverse_copy(&mut self, from: &View, to: &View, useful: &Buffers) -> Result<Vec<Node>> {
        let mut nodes = Vec::new();
        for size in self.sizes(to) {
            let [source, target] = [self.shadow(from, size)?, self.shadow(to, size)?];
            let is_plain = from.motion.is_none() && to.motion.is_none();
            if is_plain && !useful.contains(&from.bounds.buffer) {
                nodes.extend([self.copy(&target, &source), self.fill(&target, 0)]);
            } else if from.coincides_or_is_apart(to) {
                nodes.push(self.give_back(&target, &source));
            } else {
                let between = self.temporary(&format!("a copy of {}", target.name), source.element, &source.shape());
                let between = source.like_in(between);
                nodes.extend([
                    self.fill(&between, 0),
                    self.give_back(&target, &between),
                    self.add(&between, &source, None),
                ]);
            }
        }
        Ok(nodes)
    }

    /// Moves adjoints from one shadow onto another, as far as the shorter goes.
    pub fn give_back(&self, from: &View, to: &View) -> Node {
        self.map(elements(from).min(elements(to)), [from, to], |cursor, index, [from, to]| {
            let [has_own, has_other] = [from, to].map(|side| side.holds(cursor, index));
            let is_copied = cursor.binary(Binary::And, has_own, has_other);
            cursor.when(is_copied, |cursor| {
                let g = from.take(cursor, index);
                to.add(cursor, index, g);
            });
        })
    }

    pub fn reverse_fill(&mut self, to: &View, value: &Formula) -> Result<Vec<Node>> {
        let mut nodes = Vec::new();
        if to.element.is_float() && self.is_varied(value) {
            let shadow = self.shadow(to, to.element.size())?;
            let total = self.temporary(&format!("a sum of the {}", self.name), shadow.element, &[1]);
            nodes.push(self.sum(&shadow, None, &total));
            nodes.extend(self.formula(value, &total)?);
        }
        nodes.extend(self.clear(to)?);
        Ok(nodes)
    }

    /// The adjoint of storing what no variable affects.
    pub fn clear(&mut self, view: &View) -> Result<Vec<Node>> {
        self.sizes(view).into_iter().map(|size| self.shadow(view, size).map(|shadow| self.fill(&shadow, 0))).collect()
    }

    pub fn reverse_swap(&mut self, a: &View, b: &View) -> Result<Vec<Node>> {
        if !a.coincides_or_is_apart(b) {
            let message = format!("`{}` and `{}` may overlap, and such a swap has no gradient", a.name, b.name);
            return Err(Diagnostic::unsupported(self.span, message).note("copy one of them to a temporary first"));
        }
        let mut nodes = Vec::new();
        for size in self.sizes(a) {
            let kind = NodeKind::Swap(self.shadow(a, size)?, self.shadow(b, size)?);
            nodes.push(self.node(kind));
        }
        Ok(nodes)
    }
}
