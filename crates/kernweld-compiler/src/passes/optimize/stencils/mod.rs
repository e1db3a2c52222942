//! Puts launches on one grid, so that one box of it can be taken through them all. Nothing here changes a flow.
//!
//! The buffers of the grid's shape that the launches write are *fields*. Their elements have positions on the grid,
//! whatever their own halos, planes and pitches. Each launch becomes a *stencil*, which has one thread for each position,
//! and in which that thread stores only to the elements at its position. A boundary kernel is a stencil with a thin region:
//!
//! ```text
//! each y:                               each (x, y):
//!     p[y, 0] = p[y, 1]         =>          if x == 0:     p[y, x] = p[y, x + 1]
//!     p[y, 99] = p[y, 98]                   if x == 99:    p[y, x] = p[y, x - 1]
//! ```
//!
//! The grid is taken to wrap around, so a load across a periodic edge has a short offset too.
//!
//! | file | does |
//! | --- | --- |
//! | `grid` | guesses the grid, and each field's layout |
//! | `pieces`, `inverse`, `point` | find the thread that stores to a position |
//! | `sinks` | checks the writes to buffers that are not on the grid |
//! | `chunks` | takes the first level of a reduction as a stage |
//! | `stencil`, `taps`, `arithmetic` | rewrite a launch, list what each of its accesses touches, and count the rest |
//! | `chain` | joins stencils, and walks back from the region that is needed after them |
//! | `liveness` | finds that region |
//! | `refusal` | says why a launch does not fit |

mod arithmetic;
mod chain;
mod chunks;
mod grid;
mod inverse;
mod liveness;
mod pieces;
mod point;
mod refusal;
mod sinks;
mod stencil;
mod taps;

use std::sync::Arc;

pub use chain::{Chain, Stage};
pub use chunks::{Chunks, may_read_chunks};
pub use grid::{Grid, Size, without_planes};
pub use liveness::Liveness;
pub use refusal::Refusal;
pub use sinks::{Window, check_sinks};
pub use stencil::{Effect, Piece, Stencil};
pub use taps::{Offset, Source, Tap};

use crate::analysis::Layout;
use crate::flow::{ByBody, ParamTable, Task};

/// What rewriting one piece of a launch costs, in statements, besides its own.
const FIXED_EFFORT: usize = 200;

/// The most statements in a stencil. A larger kernel is bound by its arithmetic, which tiles only add to.
const MAX_SIZE: usize = 1500;

/// The size of a grid, and the layout of each binding on it.
type Placement = (Size, Vec<Option<Layout>>);

#[derive(Default)]
pub struct Memo {
    stores: ByBody<(), Arc<[grid::Store]>>,
    stencils: ByBody<Placement, Result<Arc<Stencil>, Refusal>>,
    effects: ByBody<(usize, Layout), Arc<stencil::Effect>>,
}

/// Whether a task has what any stencil has: free threads, on a fixed grid.
pub fn may_be_stencil(task: &Task) -> bool {
    let body = &task.body;
    body.kernel.workgroup.is_none() && body.product.is_none() && body.grid.iter().all(|extent| extent.fixed() > Some(0))
}

impl Memo {
    /// A task as a stencil on a grid. It spends statements of `effort`.
    pub fn stencil(
        &mut self,
        task: &Task,
        grid: &Grid,
        params: &ParamTable,
        effort: &mut usize,
    ) -> Result<Arc<Stencil>, Refusal> {
        (task.body.size <= MAX_SIZE).then_some(()).ok_or(Refusal::Size)?;
        (*effort > 0).then_some(()).ok_or(Refusal::Effort)?;
        let bindings = task.buffers.iter().zip(&task.body.footprints);
        let layouts: Vec<Option<Layout>> = bindings
            .map(|(buffer, used)| grid.layouts.get(buffer).copied().filter(|_| !used.uses.is_empty()))
            .collect();
        self.stencils.recall(&task.body, (grid.size, layouts.clone()), || {
            let stencil = Stencil::of(&task.body, grid.size, &layouts, params);
            let pieces = stencil.as_ref().map_or(1, |stencil| stencil.pieces.len());
            *effort = effort.saturating_sub(pieces * (task.body.size + FIXED_EFFORT));
            stencil.map(Arc::new)
        })
    }
}
