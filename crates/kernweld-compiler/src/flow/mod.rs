//! The graph as passes see it. Every node has become a task, which is a kernel bound to whole buffers, and the
//! zeroing that roles imply is spelled out. Its buffers have no storage yet.

mod body;
mod by_body;
mod control;
mod count;
mod extent;
mod host;
mod live;
mod origin;
mod overrun;
mod params;
mod print;
mod reach;
mod sketch;
mod transfer;
mod users;
mod verify;

use std::sync::Arc;

pub use body::{Body, Coarsening, Work};
pub use by_body::ByBody;
pub use control::{Control, Counter, Loop};
pub use count::{Count, Word};
pub use extent::{Extent, Extents, ONE};
pub use host::HostValues;
pub use live::Live;
pub use origin::{Origin, OriginKind, origins_of};
pub use overrun::{Demand, Stretch};
pub use params::{ParamTable, Slot};
pub use print::Printer;
pub use reach::{LiveEnd, Reach};
pub use sketch::Sketch;
pub use transfer::Transfer;
pub use users::{Users, Uses};

use crate::analysis::{Footprint, Use};
use crate::diagnostic::Span;
use crate::graph::{Buffer, BufferId, Element, Role, Slice};
use crate::{Arena, Id};

#[derive(Clone, Debug, Default)]
pub struct Flow {
    /// The graph's buffers, then those that the compiler adds.
    pub buffers: Arena<BufferId, Buffer>,
    pub params: ParamTable,
    pub items: Vec<Item>,
    /// As [`crate::plan::Plan::unwritten`].
    pub unwritten: Vec<Slice>,
    pub outcomes: Vec<Outcome>,
    /// What the inputs that the compiler adds hold.
    pub tables: Vec<(BufferId, Arc<[u8]>)>,
}

#[derive(Clone, Debug)]
pub enum Item {
    Task(Task),
    Loop(Loop),
    /// Nothing is fused or moved across it.
    Barrier,
}

#[derive(Clone, Debug)]
pub struct Task {
    pub body: Arc<Body>,
    /// One for each binding of the body, all different.
    pub buffers: Vec<BufferId>,
    pub origins: Vec<Origin>,
}

/// Where a plan records how a loop with an `until` ended.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub name: String,
    pub span: Span,
    /// It has [`Outcome::WORDS`] words, and an allocation to itself.
    pub buffer: BufferId,
}

impl Outcome {
    /// The iterations that the loop last took.
    pub const ITERATIONS: u32 = 0;
    /// 1 if its `until` was met then.
    pub const MET: u32 = 1;
    /// How often it has ended with its `until` not met. The words before this one are cleared when the loop starts.
    pub const TIMES_UNMET: u32 = 2;
    pub const WORDS: u32 = 3;
}

impl Flow {
    /// A temporary of the compiler's own. It starts undefined.
    pub fn add_buffer(&mut self, name: String, element: Element, elements: u64) -> BufferId {
        self.buffers.push(Buffer { name, element, shape: vec![elements], role: Role::Temp, span: Span::NONE })
    }
}

impl Word<BufferId> {
    /// The read of it by whatever runs the plan.
    pub fn read(self, span: Span) -> (BufferId, Use) {
        let start = 4 * u64::from(self.index);
        (self.allocation, Use::of(start..start + 4, true, false, span))
    }
}

impl Task {
    pub fn new(body: &Arc<Body>, buffers: Vec<BufferId>, origin: Origin) -> Task {
        Task { body: Arc::clone(body), buffers, origins: vec![origin] }
    }

    /// The buffers that its kernel touches.
    pub fn footprints(&self) -> impl Iterator<Item = (BufferId, &Footprint)> {
        self.buffers.iter().copied().zip(&self.body.footprints).filter(|(_, footprint)| !footprint.uses.is_empty())
    }

    pub fn written(&self) -> impl Iterator<Item = BufferId> {
        self.footprints().filter(|(_, footprint)| footprint.writes()).map(|(buffer, _)| buffer)
    }

    /// Everything that it touches, the counts of an indirect grid included.
    pub fn uses(&self) -> impl Iterator<Item = (BufferId, Use)> {
        let own = self
            .footprints()
            .flat_map(|(buffer, footprint)| footprint.uses.iter().map(move |found| (buffer, found.clone())));
        own.chain(self.body.grid.iter().filter_map(|extent| stored_read(*extent, self.span())))
    }

    /// The copy, fill or swap that it is, unless it has been fused.
    pub fn transfer(&self) -> Option<Transfer> {
        let mut transfer = self.body.transfer?;
        transfer.slices_mut().into_iter().for_each(|slice| slice.buffer = self.buffers[slice.buffer.index()]);
        Some(transfer)
    }

    pub fn name(&self) -> String {
        Origin::join(&self.origins)
    }

    pub fn span(&self) -> Span {
        self.origins.iter().fold(Span::NONE, |span, origin| span.or(origin.span))
    }

    pub fn is_only(&self, kind: OriginKind) -> bool {
        self.origins.iter().all(|origin| origin.kind == kind)
    }
}

/// The position of a buffer in a task's bindings, where it is added if it is new.
pub fn slot_of(buffers: &mut Vec<BufferId>, buffer: BufferId) -> u32 {
    let position = buffers.iter().position(|&known| known == buffer).unwrap_or_else(|| {
        buffers.push(buffer);
        buffers.len() - 1
    });
    position as u32
}

fn stored_read(extent: Extent, span: Span) -> Option<(BufferId, Use)> {
    if let Count::Stored(word) = extent { Some(word.read(span)) } else { None }
}

impl Item {
    pub fn as_task(&self) -> Option<&Task> {
        if let Item::Task(task) = self { Some(task) } else { None }
    }

    pub fn holds_barrier(&self) -> bool {
        match self {
            Item::Task(_) => false,
            Item::Loop(repeat) => repeat.body.iter().any(Item::holds_barrier),
            Item::Barrier => true,
        }
    }

    /// Replaces each buffer with another of the same size.
    pub fn rename(&mut self, new: &impl Fn(BufferId) -> BufferId) {
        let rename_count = |extent: &mut Extent| {
            if let Count::Stored(word) = extent {
                word.allocation = new(word.allocation);
            }
        };
        match self {
            Item::Task(task) => {
                task.buffers.iter_mut().for_each(|buffer| *buffer = new(*buffer));
                let mut grid = task.body.grid;
                grid.iter_mut().for_each(rename_count);
                if grid != task.body.grid {
                    task.body = Sketch { grid, ..Sketch::clone(&task.body) }.finish();
                }
            }
            Item::Loop(repeat) => {
                rename_count(&mut repeat.count);
                repeat.until.iter_mut().for_each(|word| word.allocation = new(word.allocation));
                if let Some(Counter::Stored(word)) = &mut repeat.counter {
                    word.allocation = new(word.allocation);
                }
                repeat.body.iter_mut().for_each(|item| item.rename(new));
            }
            Item::Barrier => {}
        }
    }

    /// Visits everything that it touches.
    pub fn for_each_use(&self, visit: &mut impl FnMut(BufferId, Use)) {
        match self {
            Item::Task(task) => task.uses().for_each(|(buffer, found)| visit(buffer, found)),
            Item::Loop(repeat) => {
                repeat.control_reads().for_each(|(buffer, found)| visit(buffer, found));
                repeat.body.iter().for_each(|item| item.for_each_use(visit));
            }
            Item::Barrier => {}
        }
    }
}

/// Visits every task, with each loop's body taken once.
pub fn for_each_task<'a>(items: &'a [Item], visit: &mut impl FnMut(&'a Task)) {
    for item in items {
        match item {
            Item::Task(task) => visit(task),
            Item::Loop(repeat) => for_each_task(&repeat.body, visit),
            Item::Barrier => {}
        }
    }
}
