//! What the compiler says of its work.

use super::Recipe;
use crate::diagnostic::Diagnostic;
use crate::flow::Origin;
use crate::plan::Schedule;

/// A decision that the cost model may get wrong, and that changes no result.
#[derive(Clone, Debug)]
pub struct Choice {
    pub subject: String,
    /// The alternatives, with the cost model's choice first.
    pub ways: Vec<String>,
}

/// What the passes have to tell.
#[derive(Clone, Debug, Default)]
pub struct Log {
    pub warnings: Vec<Diagnostic>,
    /// Why a pass was left out, if one failed.
    pub failures: Vec<String>,
    /// One line for each decision, in the user's names.
    pub decisions: Vec<String>,
    /// Those among them that keep a launch apart from one that it depends on.
    pub boundaries: Vec<Boundary>,
    /// The choices, in the order that they were met. Taking one another way may change those after it.
    pub choices: Vec<Choice>,
    /// Copies and fills merged or removed, and temporaries that have no storage of their own.
    pub memory_optimizations: usize,
    /// How many fusions one of the device's limits cut short.
    pub splits: usize,
    /// The depth and width of the dependencies among the nodes as they were written.
    pub schedule: Schedule,
    /// The other orders of fusion that might do better.
    pub(crate) openings: Vec<Opening>,
    /// The flow after lowering and after each pass that changed it, if the options ask for that.
    pub dump: String,
    /// What a run takes by the cost model, as written and as planned.
    pub seconds: [f64; 2],
    /// How to plan the graph in the same way at other sizes, if it is resizable.
    pub recipe: Recipe,
}

#[derive(Clone, Debug)]
pub struct Boundary {
    /// The last node of the later launch.
    pub node: Origin,
    pub decision: String,
    /// What would let the two fuse, if a change to the kernels could.
    pub cure: Option<&'static str>,
}

/// Which kind of fusion goes first. Each kind is greedy and may spoil a better one, so a small graph is planned in more
/// than one order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Opening {
    #[default]
    Usual,
    Recomputing,
    Tiles,
    /// As `Tiles`, but not even same-thread fusion goes before it.
    TilesAlone,
    /// As `TilesAlone`, with the first levels of a loop's reductions among the stencils.
    Reductions,
}

impl Opening {
    pub fn description(self) -> &'static str {
        match self {
            Opening::Usual => "the usual one",
            Opening::Recomputing => "first recompute what a reduction would keep in memory",
            Opening::TilesAlone => "tiles before any other fusion",
            Opening::Reductions => "tiles that take the first levels of reductions",
            Opening::Tiles => "tiles before recomputing",
        }
    }
}

impl Log {
    /// Notes that the graph is worth planning with another opening.
    pub(crate) fn offer(&mut self, opening: Opening) {
        if !self.openings.contains(&opening) {
            self.openings.push(opening);
        }
    }
}
