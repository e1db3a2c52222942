//! Turns a flow into a plan that its target can run as it stands.

mod gate;
mod grid;
mod overlap;
mod share;
mod storage;
mod widen;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::Arena;
use crate::compile::{Context, Pass};
use crate::diagnostic::{Diagnostic, Result};
use crate::flow::{Body, Extent, Flow, Item, Sketch, Task, Tiling};
use crate::graph::BufferId;
use crate::ir::{Compare, verify};
use crate::passes::lower::slot_of;
use crate::passes::simplify::simplify;
use crate::passes::{cost, tile};
use crate::plan::{AllocationId, Count, Grid, Launch, Loop, LoopId, ParamTable, Plan, Step, Touch, Traffic, Word};
use crate::probe::Subject;
use crate::target::Machine;
use gate::Gate;
use share::{Library, Variant};

/// In statements. A larger kernel is bound by arithmetic, and wide accesses would not make it faster.
const MAX_WIDENED_SIZE: usize = 600;

pub fn legalize(mut flow: Flow, context: &mut Context<'_>) -> Result<Plan> {
    if context.target.machine == Machine::Wgpu {
        gate::add_flags(&mut flow, context.target.limits);
    }
    let (allocations, homes) = storage::assign(&flow, context)?;
    let mut legalizer = Legalizer {
        context,
        params: flow.params,
        homes,
        library: Library::default(),
        loops: Arena::default(),
        done: FxHashMap::default(),
    };
    let mut steps = legalizer.steps(&flow.items, [None; 2])?;
    let Legalizer { mut params, homes, library, loops, .. } = legalizer;
    let kernels = library.finish(&mut steps, &mut params);
    let names = flow.buffers.items().iter().map(|buffer| buffer.name.clone()).collect();
    Ok(Plan { allocations, homes, unwritten: flow.unwritten, names, kernels, params, steps, loops })
}

/// The bindings that a GPU's kernel needs beyond its own.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Extras {
    /// Those that hold the grid's stored counts.
    counts: [Option<u32>; 3],
    gates: [Option<Gate<u32>>; 2],
}

/// The flag of the `until` loop around a launch, and the condition of the branch around it.
type Gates = [Option<Gate<BufferId>>; 2];

struct Legalizer<'a, 'b> {
    context: &'a mut Context<'b>,
    params: ParamTable,
    homes: Arena<BufferId, Option<AllocationId>>,
    library: Library,
    loops: Arena<LoopId, String>,
    /// By the body's address: the flow keeps it alive.
    done: FxHashMap<(*const Body, Extras), Fitted>,
}

struct Fitted {
    variant: Variant,
    grid: Grid<BufferId>,
    tiled: Option<Arc<Sketch>>,
}

impl Legalizer<'_, '_> {
    fn home(&self, buffer: BufferId) -> AllocationId {
        self.homes[buffer].unwrap_or_else(|| unreachable!("each buffer that is used has storage"))
    }

    fn word(&self, word: Word<BufferId>) -> Word {
        Word { allocation: self.home(word.allocation), index: word.index }
    }

    fn count(&self, extent: Extent) -> Count {
        match extent {
            Count::Fixed(count) => Count::Fixed(count),
            Count::Param(slot) => Count::Param(slot),
            Count::Stored(word) => Count::Stored(self.word(word)),
        }
    }

    fn steps(&mut self, items: &[Item], [flag, branch]: Gates) -> Result<Vec<Step>> {
        let (mut steps, machine) = (Vec::new(), self.context.target.machine);
        for item in items {
            match item {
                Item::Task(task) => {
                    steps.push(Step::Launch(self.launch(task, [flag.filter(|_| gate::applies_to(task)), branch])?))
                }
                Item::Loop(repeat)
                    if let (true, Machine::Cuda | Machine::Wgpu, Count::Stored(word)) =
                        (repeat.is_branch, machine, repeat.count) =>
                {
                    steps.extend(self.steps(&repeat.body, [flag, Some(Gate { word, opens: Compare::Ne })])?);
                }
                Item::Loop(repeat) => {
                    let own_flag =
                        repeat.until.filter(|_| machine == Machine::Wgpu).map(|word| Gate { word, opens: Compare::Eq });
                    steps.push(Step::Loop(Loop {
                        id: self.loops.push(repeat.name.clone()),
                        count: self.count(repeat.count),
                        until: repeat.until.map(|word| self.word(word)),
                        counter: repeat
                            .counter
                            .filter(|word| self.homes[word.allocation].is_some())
                            .map(|word| self.word(word)),
                        controls: Touch::of(repeat.control_reads(), |buffer| self.home(buffer)),
                        passes: repeat.passes,
                        body: self.steps(&repeat.body, [own_flag.or(flag), branch])?,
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
            let bind = |Gate { word, opens }: Gate<BufferId>, buffers: &mut _| Gate {
                word: Word { allocation: slot_of(buffers, word.allocation), index: word.index },
                opens,
            };
            extras.gates = gates.map(|gate| gate.map(|gate| bind(gate, &mut buffers)));
        }
        let key = (Arc::as_ptr(&task.body), extras);
        if !self.done.contains_key(&key) {
            let tiled = self.tiled(&task.body).map(Arc::new);
            let mut sketch = tiled.as_deref().unwrap_or(&task.body.sketch).clone();
            if target.machine != Machine::Host {
                self.for_gpu(&mut sketch, extras);
            }
            verify(&sketch.kernel)?;
            self.done.insert(key, Fitted { variant: self.library.add(sketch.kernel), grid: sketch.grid, tiled });
        }
        let Fitted { variant, grid, tiled } = &self.done[&key];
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
                task.uses().chain(gates.into_iter().flatten().map(|gate| gate.word.read(task.span()))),
                |buffer| self.home(buffer),
            ),
            seconds: cost::seconds(&task.body, target, &self.params),
            traffic: traffic(&task.body),
            subject: Some(Subject {
                body: Arc::clone(&task.body),
                tiled: tiled.clone(),
                buffers: task.buffers.clone(),
                is_optional: gates[1].is_some(),
            }),
            product: task.body.product.map(|product| product.placed(|(slot, start)| (self.home(buffers[slot]), start))),
            origins: task.origins.clone(),
        })
    }

    /// The kernel with as many elements for each thread as pays, unless that is the kernel as it is.
    fn tiled(&mut self, body: &Body) -> Option<Sketch> {
        let (target, params) = (self.context.target, &mut self.params);
        if body.kernel.workgroup.is_some() || !self.context.runs(Pass::Coarsen) {
            return None;
        }
        let tiling = tile::choose(body, target, params);
        let wider = Tiling { block: [tile::WIDTH, tiling.block[1]], ..tiling.clone() };
        if target.machine != Machine::Host
            && tiling.block[0] == 1
            && body.size <= MAX_WIDENED_SIZE
            && tile::can_block(body, tiling, wider.block, target)
        {
            let mut coarse = tile::tiled(body, &wider, true, params);
            coarse.grid[0] = params.div_ceil(body.grid[0], Count::Fixed(tile::WIDTH));
            // It has to widen something that was not wide already, and it must not spread a warp's stores thin.
            let [before, after] = [&body.sketch, &coarse].map(|sketch| widen::widen(&mut sketch.clone()));
            if after.cells > tile::WIDTH as usize * before.cells && before.stores == 0 {
                return Some(coarse);
            }
        }
        (tiling.block != [1, 1] || tiling.interior.is_some()).then(|| tile::tiled(body, tiling, true, params))
    }

    fn for_gpu(&mut self, sketch: &mut Sketch, extras: Extras) {
        let (target, params) = (self.context.target, &mut self.params);
        if sketch.kernel.workgroup.is_none() {
            grid::form_workgroups(sketch, target, params);
        }
        if self.context.runs(Pass::Coarsen) && overlap::count_stride_loops(sketch) {
            simplify(sketch, params);
            overlap::load_early(sketch);
        }
        grid::fit(sketch, extras.counts, target, params);
        extras.gates.into_iter().flatten().for_each(|gate| gate::test(&mut sketch.kernel, gate));
        simplify(sketch, params);
        if self.context.runs(Pass::Coarsen) {
            widen::widen(sketch);
        }
    }
}

fn traffic(body: &Body) -> Traffic {
    let param = |extent: &Extent| if let Count::Param(slot) = extent { Some(*slot) } else { None };
    let extents: Vec<_> = body.grid.iter().filter_map(param).collect();
    let fixed = body.grid.iter().filter_map(Count::fixed).chain(body.kernel.workgroup.into_iter().flatten());
    let each = body.work.bytes / body.work.threads * fixed.map(f64::from).product::<f64>();
    Traffic { most: body.work.bytes, by_grid: (!extents.is_empty()).then_some((extents, each)) }
}
