//! Which of the user's nodes a task does the work of.

use rustc_hash::FxHashSet;

use super::Task;
use crate::diagnostic::Span;

/// A node of the graph, or work that the graph implies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    pub name: String,
    pub span: Span,
    pub kind: OriginKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OriginKind {
    Kernel,
    /// A copy, fill or swap.
    Transfer,
    /// The zeroing of an output or temporary.
    Zeroing,
    /// The upkeep of a loop's counter or flag.
    Control,
    /// Sets a loop's flag before the loop, even if the loop around that one has ended.
    Flag,
}

impl Origin {
    /// A name for several nodes that is short enough for a message.
    pub fn join(origins: &[Origin]) -> String {
        let names: Vec<&str> = origins.iter().map(|origin| origin.name.as_str()).collect();
        match names[..] {
            [first, second, _, _, .., last] => format!("{first} + {second} + {} more + {last}", names.len() - 3),
            _ => names.join(" + "),
        }
    }
}

/// Each of their nodes, once.
pub fn origins_of<'a>(tasks: impl Iterator<Item = &'a Task>) -> Vec<Origin> {
    let mut seen = FxHashSet::default();
    tasks.flat_map(|task| &task.origins).filter(|&origin| seen.insert((origin.span, &origin.name))).cloned().collect()
}
