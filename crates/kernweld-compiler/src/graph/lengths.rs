//! The params that are lengths, and holding them at some values.

use std::collections::BTreeSet;

use super::{Formula, Graph, Leaf, NodeKind, Number, ParamId, View, walk};
use crate::Arena;

impl Graph {
    /// The integer params that a count of threads or the end of a range with a fixed start follows, but for those that follow others.
    pub fn lengths(&self) -> Vec<ParamId> {
        let mut lengths = BTreeSet::new();
        for node in walk(&self.nodes) {
            let counts = node.kind.counts().into_iter().filter(|_| matches!(node.kind, NodeKind::Launch(_)));
            let motions = node.kind.views().into_iter().filter_map(View::stretching);
            let ranges = motions.filter(|motion| motion.ends[0].fixed().is_some()).map(|motion| &motion.len);
            lengths.extend(counts.chain(ranges).flat_map(Formula::params));
        }
        for (derived, formula) in self.derived.iter().rev() {
            if lengths.remove(derived) {
                lengths.extend(formula.params());
            }
        }
        lengths.into_iter().filter(|&id| matches!(self.params[id].default, Number::Int(_))).collect()
    }

    /// Holds its lengths at these values, and so the params that follow only those.
    pub fn hold_lengths(&mut self, values: &Arena<ParamId, Number>) {
        self.held = self.lengths().into_iter().map(|id| (id, values[id])).collect();
        for (derived, formula) in &self.derived {
            self.held.extend(self.with_held(formula).fixed().map(|value| (*derived, value)));
        }
    }

    /// A formula with the held params as numbers. One that then has no value stays as it is, since it may be on a side of
    /// a branch that is not taken.
    pub fn with_held(&self, formula: &Formula) -> Formula {
        let number =
            |leaf| self.held.iter().find(|(id, _)| leaf == Leaf::Param(*id)).map(|&(_, it)| Formula::number(it));
        if self.held.is_empty() {
            formula.clone()
        } else {
            formula.substitute(number).unwrap_or_else(|_| formula.clone())
        }
    }
}
