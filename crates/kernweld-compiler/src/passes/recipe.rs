//! The decisions that made one plan, to make another for other sizes.
//!
//! The cost model's choices change with every few elements, and each new choice is a new kernel to compile. Following a
//! recipe keeps them steady, and skips the trials that take most of the time of planning. Only choices are kept. Whatever
//! has to be proved is proved again, so a recipe that does not suit a graph can only make its plan slower.

use std::collections::{BTreeMap, BTreeSet};

use super::Opening;

#[derive(Clone, Debug, Default)]
pub struct Recipe {
    pub(crate) opening: Opening,
    /// The ways that were taken, by the subject of the choice.
    ways: BTreeMap<String, BTreeSet<String>>,
    /// How many times as long the graph took as it was written, by the cost model.
    pub(crate) gain: f64,
}

impl Recipe {
    pub fn chooses_as(&self, other: &Recipe) -> bool {
        (self.opening, &self.ways) == (other.opening, &other.ways)
    }

    pub(crate) fn add(&mut self, subject: String, way: String) {
        self.ways.entry(subject).or_default().insert(way);
    }

    pub(crate) fn knows(&self, subject: &str) -> bool {
        self.ways.contains_key(subject)
    }

    pub(crate) fn takes(&self, subject: &str, way: &str) -> bool {
        self.ways.get(subject).is_some_and(|ways| ways.contains(way))
    }

    /// Its answer to a question, if it was asked.
    pub(crate) fn verdict(&self, question: &str) -> Option<bool> {
        self.knows(question).then(|| self.takes(question, "true"))
    }
}
