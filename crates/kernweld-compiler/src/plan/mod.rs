//! What a back end runs: allocations, kernels, and launches in loops. Hazards and limits are already dealt with.

mod activity;
mod generic;
mod hazards;
mod print;
mod verify;

use std::sync::Arc;

pub use activity::{Activity, Traffic};
pub use generic::{GenericKernels, Shapes};
pub use hazards::{Hazards, Schedule, Touch};

use crate::Arena;
use crate::flow::{self, Body, Sketch};
pub use crate::flow::{Control, Origin, OriginKind, Outcome, ParamTable, Slot};
use crate::graph::{BufferId, Product, Slice};
use crate::ir::Kernel;

crate::arena::id!(AllocationId, "allocation");
crate::arena::id!(KernelId, "kernel");
crate::arena::id!(LoopId, "loop");

/// Every allocation starts at a multiple of this many bytes, and is padded to one.
pub const ALLOCATION_ALIGNMENT: u64 = 16;

#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// Each is zeroed once, when it is made, unless it is one of the `tables`.
    pub allocations: Arena<AllocationId, Allocation>,
    /// The allocations that hold kernels' constant arrays, and their bytes. No launch writes them.
    pub tables: Vec<(AllocationId, Arc<[u8]>)>,
    pub floats: FloatMode,
    /// Where each of the graph's buffers lives. Only a temporary may have no place.
    pub homes: Arena<BufferId, Option<AllocationId>>,
    /// The ends of outputs that no launch writes. Whoever lets something else write there has to zero them again.
    pub unwritten: Vec<Slice>,
    /// Of the graph's buffers, and of the ones that the compiler added.
    pub names: Arena<BufferId, String>,
    /// Launches that differ only in their buffers and constants share a kernel.
    pub kernels: Arena<KernelId, Kernel>,
    pub params: ParamTable,
    pub steps: Vec<Step>,
    /// The name of each loop.
    pub loops: Arena<LoopId, String>,
    /// One for each of the graph's loops that has an `until`.
    pub outcomes: Vec<Outcome>,
}

/// How a plan's float arithmetic departs from IEEE's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FloatMode {
    /// Whether the device is to take denormal operands and results for zero.
    pub flushes_denormals: bool,
    /// For the interpreter alone: the number of a way to [perturb](crate::interpret::floats) each inexact result.
    pub perturbation: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct Allocation {
    /// The first buffer that it holds.
    pub name: String,
    /// Its size without padding. That may be 0, but then no launch binds it.
    pub bytes: u64,
}

#[derive(Clone, Debug)]
pub enum Step {
    Launch(Launch),
    Loop(Loop),
}

#[derive(Clone, Debug)]
pub struct Launch {
    pub kernel: KernelId,
    pub grid: Grid,
    /// One for each of the kernel's `Memory::Binding`s, all different.
    pub bindings: Vec<AllocationId>,
    /// One for each of the kernel's `Op::Param`s.
    pub params: Vec<Slot>,
    pub touches: Vec<Touch>,
    /// How long it takes, by the cost model.
    pub seconds: f64,
    pub traffic: Traffic,
    pub subject: Option<Subject>,
    /// What it computes, if the driver may use a routine of its own in place of the kernel.
    pub product: Option<Box<Product<AllocationId>>>,
    /// The nodes that it does the work of.
    pub origins: Vec<Origin>,
}

/// A launch as it was before it was fitted to its device.
#[derive(Clone, Debug)]
pub struct Subject {
    pub(crate) body: Arc<Body>,
    /// With several elements for each thread, which share some work.
    pub(crate) coarsened: Option<Arc<Sketch>>,
    pub(crate) buffers: Vec<BufferId>,
    /// Whether a value on the device may turn the launch off.
    pub(crate) is_optional: bool,
}

/// How many workgroups a launch has along each axis, or for a free kernel how many threads. On CUDA they are
/// fixed, and on wgpu not stored.
pub type Grid = [Count; 3];
pub type Count = flow::Count<AllocationId>;
pub type Word = flow::Word<AllocationId>;

#[derive(Clone, Debug)]
pub struct Loop {
    pub id: LoopId,
    /// If stored, it is the `counter` of a loop around this one, or a launch before this loop has worked it out.
    pub count: Count,
    /// The loop ends after the first iteration that leaves this non-zero.
    pub until: Option<Word>,
    /// If it has one, iterations after the last do nothing, and so may be queued ahead. On `Machine::Wgpu` each loop with
    /// `until` has one.
    pub flag: Option<Flag>,
    /// Where the loop's own launches keep the iteration number.
    pub counter: Option<Word>,
    /// The reads of `count` and `until`.
    pub controls: Vec<Touch>,
    /// How many iterations of the user's loop the body holds.
    pub unrolling: u32,
    pub control: Control,
    pub body: Vec<Step>,
}

/// Three words that a loop's launches keep.
#[derive(Clone, Copy, Debug)]
pub struct Flag(pub AllocationId);

impl Flag {
    /// Non-zero once the loop has ended, or at the latest one iteration after that.
    pub const ENDED: u32 = 0;
    /// Counts the iterations that did something. The driver sets it back to zero when it likes.
    pub const TOTAL: u32 = 1;
    /// On `Machine::Cuda` it counts them too, and the driver has to set it back to zero when the loop ends.
    pub const ITERATIONS: u32 = 2;

    pub fn word(self, index: u32) -> Word {
        Word { allocation: self.0, index }
    }
}

impl Step {
    /// The number of launches, with each loop's body counted once.
    pub fn launch_count(&self) -> usize {
        match self {
            Step::Launch(_) => 1,
            Step::Loop(repeat) => repeat.body.iter().map(Step::launch_count).sum(),
        }
    }
}

impl Loop {
    /// Whether the params alone do not say how often its body runs.
    pub fn follows_data(&self) -> bool {
        self.until.is_some() || self.count.is_stored()
    }
}

impl Launch {
    /// Whether it only finishes what the launch before it began.
    pub fn is_sequel(&self) -> bool {
        self.subject.as_ref().is_some_and(|subject| subject.body.is_sequel)
    }

    /// The names of its nodes.
    pub fn name(&self) -> String {
        Origin::join(&self.origins)
    }
}

impl Plan {
    /// Every launch, in order, with each loop's body taken once.
    pub fn launches(&self) -> Vec<&Launch> {
        collect(&self.steps, false).0
    }

    /// How many of its launches take bands, or tiles of stencils. A line of tiles that exchange nothing saves only a launch.
    pub fn tiled_launches(&self) -> usize {
        let subjects = self.launches().into_iter().filter_map(|launch| launch.subject.as_ref());
        let is_stencil =
            |kernel: &Kernel| kernel.workgroup_bytes() > 0 || kernel.workgroup.is_some_and(|size| size[1] > 1);
        subjects.filter(|Subject { body, .. }| body.is_banded || body.is_tiled && is_stencil(&body.kernel)).count()
    }

    /// Every loop, outer ones first.
    pub fn all_loops(&self) -> Vec<&Loop> {
        let (mut loops, mut pending) = (Vec::new(), vec![&self.steps]);
        while let Some(steps) = pending.pop() {
            for step in steps {
                if let Step::Loop(repeat) = step {
                    loops.push(repeat);
                    pending.push(&repeat.body);
                }
            }
        }
        loops
    }

    /// Every launch, but of a body that holds several iterations of the user's loop, only the first one's share.
    pub fn one_iteration(&self) -> Vec<&Launch> {
        collect(&self.steps, true).0
    }

    /// For each of [`Plan::launches`], the position in [`Plan::one_iteration`] of the one that does the same work.
    pub fn positions_in_one_iteration(&self) -> Vec<usize> {
        collect(&self.steps, true).1
    }
}

fn collect(steps: &[Step], one_iteration: bool) -> (Vec<&Launch>, Vec<usize>) {
    let (mut launches, mut positions) = (Vec::new(), Vec::new());
    for step in steps {
        match step {
            Step::Launch(launch) => {
                positions.push(launches.len());
                launches.push(launch);
            }
            Step::Loop(repeat) => {
                let (body, in_body) = collect(&repeat.body, one_iteration);
                let copies = if one_iteration { repeat.unrolling as usize } else { 1 };
                // The last launch may advance the counter for all the iterations that the body holds. The others are then
                // a copy for each iteration, or fewer, as tiles and bands are.
                let is_upkeep = |last: &&Launch| last.origins.iter().all(|origin| origin.kind == OriginKind::Control);
                let is_left_over = body.len() % copies == 1 || body.len() <= copies;
                let repeated = body.len() - usize::from(is_left_over && body.last().is_some_and(is_upkeep));
                // Fusion across iterations may have left copies that do not line up. Each launch then stands for itself.
                let share = repeated.div_ceil(copies);
                let is_alike = |at: usize| {
                    let (own, first) = (&body[at].origins, &body[at % share].origins);
                    copies >= repeated || own.iter().any(|origin| first.iter().any(|other| other.name == origin.name))
                };
                let kept = if (share..repeated).all(is_alike) { share } else { repeated };
                let position = |at: usize| launches.len() + if at < repeated { at % kept } else { kept };
                positions.extend(in_body.into_iter().map(position));
                launches.extend(body[..kept].iter().chain(&body[repeated..]));
            }
        }
    }
    (launches, positions)
}
