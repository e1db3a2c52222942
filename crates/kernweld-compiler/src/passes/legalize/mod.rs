//! Legalization turns a flow into a plan that its target can run as it stands.
//!
//! A flow's buffers have no storage, its free kernels have no workgroups, and its grids may be of any size. A driver
//! should have to decide none of that:
//!
//! ```text
//! t[i] = f(x[i])      1000 threads          allocation 1 holds t
//!                                     =>    launch kernel 0 on 16 workgroups of 64:
//!                                               if i < 1000: t[i] = f(x[i])
//! ```
//!
//! The steps, in order:
//!
//! | step | on | does |
//! | --- | --- | --- |
//! | `gate` | GPUs | gives `until` loops their flags |
//! | `storage` | all | assigns buffers to allocations |
//! | `whole_stores` | GPUs | makes conditional stores fill their sectors |
//! | `invariant_loads` | all | takes the loads of a thread's own row out of its loops |
//! | `coarsen` | all | gives each thread of a free kernel a block of elements |
//! | `batches` | all | loads for several iterations of a loop at a time |
//! | `grid` | GPUs | forms workgroups |
//! | `early_loads`, `narrow`, `shuffles` | GPUs | speed up kernels that have workgroups |
//! | `private_sums` | all | combines atomic updates within each workgroup |
//! | `grid`, `gate` | GPUs | fit the grid to the device, and have each launch test its flags |
//! | `division` | CUDA | divides by whole constants without a branch |
//! | `widen` | GPUs | makes accesses 128 bits wide |
//! | `masked_loads` | GPUs | skips the loads whose values a mask drops |
//! | `shared_divisors` | CUDA | divides by a reciprocal that is computed once |
//! | `spill` | wgpu | moves large private arrays to a buffer |
//! | `share` | all | merges kernels that differ only in constants |
//! | `early_start` | CUDA | lets a short launch overlap with the one before it |

mod batches;
mod coarsen;
mod counted;
mod division;
mod early_loads;
mod early_start;
mod gate;
mod grid;
mod invariant_loads;
mod kernel;
mod masked_loads;
mod narrow;
mod private_sums;
mod share;
mod shared_divisors;
mod shuffles;
mod spill;
mod storage;
mod whole_stores;
mod widen;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::Arena;
use crate::analysis::Use;
use crate::diagnostic::{Diagnostic, Result};
use crate::flow::{self, Body, Count, Extent, Flow, Item, ParamTable, Sketch, Task, Word, for_each_task, slot_of};
use crate::graph::{Buffer, BufferId, Element};
use crate::ir::verify;
use crate::passes::{Context, Pass, cost};
use crate::plan::{
    Allocation, AllocationId, Flag, FloatMode, Launch, Loop, LoopId, Plan, Step, Subject, Touch, Traffic,
};
use crate::target::Machine;
use gate::Gate;
use kernel::{Extras, Fit, Fitter};
use share::{Library, Variant};

pub fn legalize(mut flow: Flow, context: &mut Context<'_>) -> Result<Plan> {
    if context.target.machine != Machine::Host {
        gate::add_flags(&mut flow, context.target);
    }
    let (mut allocations, mut homes) = storage::assign(&flow, context)?;
    let mut spills = false;
    for_each_task(&flow.items, &mut |task| spills |= spill::is_needed(&task.body.kernel, context.target));
    let scratch = spills.then(|| {
        let name = String::from("large private arrays");
        homes.push(Some(allocations.push(Allocation { name: name.clone(), bytes: 0 })));
        flow.add_buffer(name, Element::U8, 0)
    });
    let names = storage::names(&flow);
    let mut legalizer = Legalizer {
        context,
        params: flow.params,
        buffers: &flow.buffers,
        homes,
        scratch,
        library: Library::default(),
        loops: Arena::default(),
        done: FxHashMap::default(),
    };
    let mut steps = legalizer.steps(&flow.items, None, [None; 2])?;
    if let Some(scratch) = scratch {
        let bytes = legalizer.done.values().filter_map(|fitted| fitted.scratch_bytes).max();
        allocations[legalizer.home(scratch)].bytes = bytes.unwrap_or(0);
    }
    let tables = flow.tables.into_iter().map(|(buffer, bytes)| (legalizer.home(buffer), bytes)).collect();
    let Legalizer { context, mut params, homes, library, loops, .. } = legalizer;
    let kernels = library.finish(&mut steps, &mut params);
    let (unwritten, outcomes, floats) = (flow.unwritten, flow.outcomes, FloatMode::default());
    let mut plan =
        Plan { allocations, tables, floats, homes, unwritten, names, kernels, params, steps, loops, outcomes };
    if context.target.machine == Machine::Cuda {
        early_start::start_early(&mut plan, context.runs(Pass::LoadAhead));
    }
    plan.verify(&flow.buffers, context.target)?;
    Ok(plan)
}

/// The flag of the `until` loop around a launch, and the condition of the branch around it.
type Gates = [Option<Gate<BufferId>>; 2];

struct Legalizer<'a, 'b> {
    context: &'a mut Context<'b>,
    params: ParamTable,
    buffers: &'a Arena<BufferId, Buffer>,
    homes: Arena<BufferId, Option<AllocationId>>,
    /// The buffer that all launches [spill] to.
    scratch: Option<BufferId>,
    library: Library,
    loops: Arena<LoopId, String>,
    /// The kernels that have been fitted so far, by the address of their body. The flow keeps each body alive.
    done: FxHashMap<(*const Body, Extras), Fitted>,
}

struct Fitted {
    variant: Variant,
    grid: flow::Extents,
    coarsened: Option<Arc<Sketch>>,
    scratch_bytes: Option<u64>,
}

impl Legalizer<'_, '_> {
    fn home(&self, buffer: BufferId) -> AllocationId {
        self.homes[buffer].unwrap_or_else(|| unreachable!("each buffer that is used has storage"))
    }

    fn word(&self, word: Word<BufferId>) -> Word<AllocationId> {
        Word { allocation: self.home(word.allocation), index: word.index }
    }

    fn count(&self, extent: Extent) -> Count<AllocationId> {
        match extent {
            Count::Fixed(count) => Count::Fixed(count),
            Count::Param(slot) => Count::Param(slot),
            Count::Stored(word) => Count::Stored(self.word(word)),
        }
    }

    /// Legalizes a block of items. `of` is the loop whose body they are.
    fn steps(&mut self, items: &[Item], of: Option<&flow::Loop>, [outer, branch]: Gates) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        for (position, item) in items.iter().enumerate() {
            let flag = of.and_then(|repeat| Gate::in_loop(repeat, position)).or(outer);
            match item {
                Item::Task(task) => {
                    steps.push(Step::Launch(self.launch(task, [flag.filter(|_| gate::applies_to(task)), branch])?))
                }
                Item::Loop(repeat) if let Some(gate) = Gate::of_branch(repeat, self.context.target) => {
                    steps.extend(self.steps(&repeat.body, None, [flag, Some(gate)])?);
                }
                Item::Loop(repeat) => {
                    steps.push(Step::Loop(Loop {
                        id: self.loops.push(repeat.name.clone()),
                        count: self.count(repeat.count),
                        until: repeat.until.map(|word| self.word(word)),
                        flag: repeat.flag.map(|flag| Flag(self.home(flag))),
                        counter: repeat
                            .counter_cell()
                            .filter(|word| self.homes[word.allocation].is_some())
                            .map(|word| self.word(word)),
                        controls: Touch::of(repeat.control_reads(), |buffer| self.home(buffer)),
                        unrolling: repeat.unrolling,
                        control: repeat.control,
                        body: self.steps(&repeat.body, Some(repeat), [flag, branch])?,
                    }));
                }
                Item::Barrier => {}
            }
        }
        Ok(steps)
    }

    fn launch(&mut self, task: &Task, gates: Gates) -> Result<Launch> {
        let target = self.context.target;
        let mut buffers = task.buffers.clone();
        let mut extras = Extras::default();
        if target.machine != Machine::Host {
            let stored =
                |extent| if let Count::Stored(Word { allocation, .. }) = extent { Some(allocation) } else { None };
            extras.counts = task.body.grid.map(|extent| stored(extent).map(|buffer| slot_of(&mut buffers, buffer)));
            extras.gates = gates.map(|gate| gate.map(|gate| gate.bound(|buffer| slot_of(&mut buffers, buffer))));
            let has_room = buffers.len() < target.limits.max_bindings as usize;
            let scratch = self.scratch.filter(|_| has_room && spill::is_needed(&task.body.kernel, target));
            extras.scratch = scratch.map(|buffer| slot_of(&mut buffers, buffer));
        }
        let key = (Arc::as_ptr(&task.body), extras);
        if !self.done.contains_key(&key) {
            let fitter = Fitter { task, buffers: self.buffers, params: &mut self.params, context: self.context };
            let Fit { sketch, coarsened, scratch_bytes } = fitter.fit(extras);
            verify(&sketch.kernel)?;
            self.done.insert(
                key,
                Fitted { variant: self.library.add(sketch.kernel), grid: sketch.grid, coarsened, scratch_bytes },
            );
        }
        let Fitted { variant, grid, coarsened, scratch_bytes } = &self.done[&key];
        let spilled = self.scratch.zip(*scratch_bytes).map(|(buffer, end)| {
            let span = task.span();
            (buffer, Use::of(0..end, true, true, span))
        });
        let (count, limit) = (variant.bindings.len(), target.limits.max_bindings);
        if count > limit as usize {
            let message =
                format!("`{}` binds {count} buffers, and the limit of {} is {limit}", task.name(), target.name);
            return Err(Diagnostic::unsupported(task.span(), message));
        }
        Ok(Launch {
            kernel: variant.id,
            grid: grid.map(|extent| self.count(extent)),
            bindings: variant.bindings.iter().map(|&slot| self.home(buffers[slot as usize])).collect(),
            params: Vec::new(),
            touches: Touch::of(
                task.uses().chain(gates.into_iter().flatten().flat_map(|gate| gate.uses(task.span()))).chain(spilled),
                |buffer| self.home(buffer),
            ),
            seconds: cost::seconds(&task.body, target, &self.params),
            traffic: traffic(&task.body),
            subject: Some(Subject {
                body: Arc::clone(&task.body),
                coarsened: coarsened.clone(),
                buffers: task.buffers.clone(),
                is_optional: gates[1].is_some(),
            }),
            product: task
                .body
                .product
                .and_then(|it| it.placed(|(slot, start)| Some((self.home(buffers[slot]), start))))
                .map(Box::new),
            origins: task.origins.clone(),
        })
    }
}

fn traffic(body: &Body) -> Traffic {
    let param = |extent: &Extent| if let Count::Param(slot) = extent { Some(*slot) } else { None };
    let extents: Vec<_> = body.grid.iter().filter_map(param).collect();
    let fixed = body.grid.iter().filter_map(Count::fixed).chain(body.kernel.workgroup.into_iter().flatten());
    let each = body.work.bytes / body.work.threads * fixed.map(f64::from).product::<f64>();
    Traffic { most: body.work.bytes, by_grid: (!extents.is_empty()).then_some((extents, each)) }
}
