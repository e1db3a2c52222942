//! Why a launch is no stencil on the grid of those around it.

use crate::diagnostic::Span;
use crate::flow::{Flow, Task};
use crate::passes::Context;

/// Buffers are given as bindings of the launch.
#[derive(Clone, Copy, Debug)]
pub enum Refusal {
    /// The launches have no grid of a useful size.
    NoGrid,
    OffGrid(usize),
    Ordered(usize, Span),
    Atomics(Span),
    Scatter(usize, Span),
    ReadsOwnStores(usize, Span),
    TooManyPieces,
    Far(usize, Span),
    ReadsCoarse(usize),
    Loop,
    Size,
    Effort,
}

impl Refusal {
    /// A clause that says why.
    pub fn describe(self, task: &Task, flow: &Flow, context: &Context<'_>) -> String {
        let (name, buffer) = (task.name(), |binding: usize| &flow.buffers[task.buffers[binding]].name);
        let at = |span: Span| context.place(span.or(task.span())).map_or(String::new(), |place| format!(" at {place}"));
        match self {
            Refusal::NoGrid => "they have no grid with at least 8 elements along x and y".into(),
            Refusal::OffGrid(binding) => {
                format!(
                    "{name} writes `{}`, which is not of the grid's shape, nor only a record of it",
                    buffer(binding)
                )
            }
            Refusal::Ordered(binding, span) => {
                format!("the order of the writes to `{}`{} may matter", buffer(binding), at(span))
            }
            Refusal::Atomics(span) => format!("{name} uses an atomic{}, on the grid or for its result", at(span)),
            Refusal::Scatter(binding, span) => {
                format!(
                    "the index into `{}`{} is not affine in the thread's ids, with each id in axes of its own",
                    buffer(binding),
                    at(span)
                )
            }
            Refusal::ReadsOwnStores(binding, span) => {
                format!("a thread stores to several elements, and reads one of `{}` back{}", buffer(binding), at(span))
            }
            Refusal::TooManyPieces => format!("each thread of {name} stores to too many elements"),
            Refusal::Far(binding, span) => {
                format!("what {name} reads of `{}`{} may be far from what it writes", buffer(binding), at(span))
            }
            Refusal::ReadsCoarse(binding) => {
                format!("`{}` would be both written and read at half the resolution", buffer(binding))
            }
            Refusal::Loop => format!("{name} has a loop that is not unrolled"),
            Refusal::Size => format!("{name} is too large a kernel"),
            Refusal::Effort => "the graph has too many different stencils to look at them all".into(),
        }
    }
}
