//! Branches and calls.

use super::Generator;
use crate::case::{Branch, Call, Node};

impl Generator<'_> {
    pub(super) fn branch(&mut self) -> Node {
        let when = self.dice.pick(&["#", "# > 1", "# != 0", "(#) % 2 == 0"]).replace('#', &self.moving());
        let body = self.nodes(self.dice.roll(1..=2));
        Node::Branch(Branch { when, body, otherwise: self.nodes(self.dice.roll(..2)) })
    }

    pub(super) fn call(&mut self) -> Node {
        let known: Vec<_> = self.declarations().into_iter().map(|buffer| buffer.name).collect();
        let body = self.nodes(self.dice.roll(1..=3));
        let new = self.declarations().into_iter().map(|buffer| buffer.name).filter(|name| !known.contains(name));
        let own = new.filter(|_| self.dice.percent(50)).collect();
        Node::Call(Call { name: self.name("call"), counters: self.counters.clone(), own, body })
    }

    /// A small count that the device reads, if there is a buffer to read it from.
    pub(super) fn loaded(&self) -> Option<String> {
        let counts: Vec<_> = self.whole_buffers().filter(|buffer| buffer.element == "u32").collect();
        (!counts.is_empty()).then(|| format!("({}[0] % 5)", self.dice.pick(&counts).name))
    }
}
