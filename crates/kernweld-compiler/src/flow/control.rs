//! Control flow: items that run some number of times.

use super::{Extent, Item, Origin, Slot, Word, stored_read};
use crate::analysis::Use;
use crate::diagnostic::Span;
use crate::graph::BufferId;

/// A body that runs `count` times, or until a flag is set.
#[derive(Clone, Debug)]
pub struct Loop {
    pub control: Control,
    pub name: String,
    pub span: Span,
    pub count: Extent,
    pub until: Option<Word>,
    /// The buffer of its [flag](crate::plan::Loop::flag), once legalization has given it one.
    pub flag: Option<BufferId>,
    pub counter: Option<Counter>,
    /// How many iterations of the user's loop the body holds.
    pub unrolling: u32,
    pub body: Vec<Item>,
}

/// Why a body runs as often as it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    /// It is the user's loop, or most of it.
    Repeat,
    /// It has the few iterations that unrolling left over.
    Remainder,
    /// It is one side of a branch, so its count is 0 or 1.
    Branch,
    /// Its count is 1 until a run has succeeded, and then 0.
    Setup,
}

/// The number of a loop's iteration, from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    /// Kernels have it as they have a param, so it ties no tasks together.
    Value(Slot),
    /// Kernels load it, and tasks [reset and advance](crate::passes::counters) it.
    Stored(Word),
}

impl Loop {
    pub fn new(control: Control, origin: &Origin, count: Extent, body: Vec<Item>) -> Loop {
        let (name, span) = (origin.name.clone(), origin.span);
        Loop { control, name, span, count, until: None, flag: None, counter: None, unrolling: 1, body }
    }

    /// The same loop with another body.
    pub fn with_body(&self, body: Vec<Item>) -> Loop {
        Loop { body, name: self.name.clone(), ..*self }
    }

    /// Whether its body may run more than once.
    pub fn repeats(&self) -> bool {
        matches!(self.control, Control::Repeat | Control::Remainder)
    }

    pub fn counter_value(&self) -> Option<Slot> {
        if let Some(Counter::Value(slot)) = self.counter { Some(slot) } else { None }
    }

    pub fn counter_cell(&self) -> Option<Word> {
        if let Some(Counter::Stored(word)) = self.counter { Some(word) } else { None }
    }

    /// So many of its first iterations, as they are. It must not have a counter that is a value, or else see
    /// [`crate::passes::counters::peel`].
    pub fn remainder(&self, count: Extent) -> Vec<Item> {
        match count {
            Extent::Fixed(0) => Vec::new(),
            Extent::Fixed(1) => self.body.clone(),
            count => vec![Item::Loop(Loop { control: Control::Remainder, count, ..self.clone() })],
        }
    }

    /// With a body that does the work of its own so many `times`. A stored counter then no longer counts its iterations.
    pub fn unrolled(&self, body: Vec<Item>, times: u32, count: Extent) -> Loop {
        let counter = self.counter_value().map(Counter::Value);
        Loop { count, unrolling: self.unrolling * times, counter, ..self.with_body(body) }
    }

    /// What is read to decide whether to run an iteration.
    pub fn control_reads(&self) -> impl Iterator<Item = (BufferId, Use)> {
        stored_read(self.count, self.span).into_iter().chain(self.until.map(|word| word.read(self.span)))
    }
}
