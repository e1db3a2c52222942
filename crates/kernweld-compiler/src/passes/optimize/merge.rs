//! What all kinds of fusion share: the bindings of the merged launch, its limits, and doing each merge only once.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::blocks::for_each_block;
use crate::compile::{Context, Pass, Tally};
use crate::flow::{Body, Flow, Item, Sketch, Task, Users, Uses};
use crate::graph::BufferId;
use crate::ir::{Block, Cursor};
use crate::passes::cost;
use crate::plan::{Origin, ParamTable};
use crate::target::Limits;

/// In statements. Devices' compilers slow down sharply on larger kernels, and a launch is cheap beside this much work.
pub(super) const MAX_FUSED_SIZE: usize = 4000;

/// How many earlier tasks one is offered to.
const MAX_PARTNERS: usize = 4;

/// A body that goes into a merged one.
#[derive(Clone)]
pub(super) struct Part {
    pub body: Arc<Body>,
    /// The merged body's binding for each of its own.
    pub slots: Vec<Option<u32>>,
}

impl PartialEq for Part {
    fn eq(&self, other: &Part) -> bool {
        Arc::ptr_eq(&self.body, &other.body) && self.slots == other.slots
    }
}

impl Eq for Part {}

impl std::hash::Hash for Part {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (Arc::as_ptr(&self.body), &self.slots).hash(state);
    }
}

impl Part {
    /// Its statements, in the merged kernel's values and memories.
    pub fn import(&self, cursor: &mut Cursor<'_>) -> Block {
        cursor.import(&self.body.kernel, |kernel, slot| kernel.binding_memory(self.slots[slot as usize].unwrap_or(0)))
    }
}

/// A merge fails because its rule does not apply, or for a limit.
pub(super) type Merged<T> = Result<T, Option<Excess>>;

#[derive(Default)]
pub struct Memo {
    /// The merges that have been tried. A graph that repeats itself repeats these.
    merges: FxHashMap<(Pass, Vec<Part>), Merged<Arc<Body>>>,
    /// Why buffers that could be computed in their readers are not: a limit, or else the cost model.
    pub(super) not_recomputed: FxHashMap<BufferId, Option<Excess>>,
    pub(super) bands: super::bands::Memo,
}

/// The task that does the work of these. `build` gets their parts and the lengths of the merged bindings, and its
/// result must depend on nothing else.
pub(super) fn merge(
    pass: Pass,
    tasks: &[&Task],
    context: &mut Context<'_>,
    build: impl FnOnce(&[Part], Vec<u64>) -> Option<Arc<Body>>,
) -> Option<Task> {
    try_merge(pass, tasks, context, |parts, lengths| build(parts, lengths).ok_or(None)).ok()
}

/// As [`merge`], for a `build` that can say why it fails.
pub(super) fn try_merge(
    pass: Pass,
    tasks: &[&Task],
    context: &mut Context<'_>,
    build: impl FnOnce(&[Part], Vec<u64>) -> Merged<Arc<Body>>,
) -> Merged<Task> {
    tasks.iter().all(|task| task.body.product.is_none()).then_some(()).ok_or(None)?;
    let (mut buffers, mut lengths, mut slots) = (Vec::new(), Vec::new(), FxHashMap::<BufferId, u32>::default());
    let mut part = |task: &Task| {
        let bindings = task.buffers.iter().zip(&task.body.lengths).zip(&task.body.footprints);
        let slots = bindings.map(|((&buffer, &len), footprint)| {
            (!footprint.uses.is_empty()).then(|| {
                *slots.entry(buffer).or_insert_with(|| {
                    buffers.push(buffer);
                    lengths.push(len);
                    buffers.len() as u32 - 1
                })
            })
        });
        Part { body: Arc::clone(&task.body), slots: slots.collect() }
    };
    let parts: Vec<Part> = tasks.iter().map(|task| part(task)).collect();
    let body =
        context.memo.merges.entry((pass, parts)).or_insert_with_key(|(_, parts)| build(parts, lengths)).clone()?;
    Ok(Task { body, buffers, origins: origins_of(tasks.iter().copied()) })
}

/// Each of their nodes, once.
pub(super) fn origins_of<'a>(tasks: impl Iterator<Item = &'a Task>) -> Vec<Origin> {
    let mut seen = rustc_hash::FxHashSet::default();
    tasks.flat_map(|task| &task.origins).filter(|&origin| seen.insert((origin.span, &origin.name))).cloned().collect()
}

/// Analyzes a kernel that makes all the stores of these parts, so it overwrites whatever they did.
pub(super) fn finish(sketch: Sketch, parts: &[Part]) -> Arc<Body> {
    let mut body = sketch.analyze();
    for (slot, footprint) in parts.iter().flat_map(|part| part.slots.iter().zip(&part.body.footprints)) {
        if let Some(merged) = slot.map(|slot| &mut body.footprints[slot as usize]).filter(|merged| merged.writes()) {
            merged.overwritten.extend(&footprint.overwritten);
        }
    }
    Arc::new(body)
}

/// What a launch takes of the device, besides bindings.
#[derive(Clone, Copy, Default)]
pub(super) struct Demand {
    size: usize,
    workgroup_bytes: u64,
    private_bytes: u64,
}

/// A limit that a merged launch would pass.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Excess {
    Bindings,
    WorkgroupMemory,
    PrivateMemory,
    Size,
}

impl Excess {
    /// What such a launch would do.
    pub fn consequence(self) -> &'static str {
        match self {
            Excess::Bindings => "bind more buffers than the device allows",
            Excess::WorkgroupMemory => "need more workgroup memory than the device has",
            Excess::PrivateMemory => "need more private memory than the device has",
            Excess::Size => "be too large to compile quickly",
        }
    }
}

impl Demand {
    pub fn of(body: &Body) -> Demand {
        Demand {
            size: body.size,
            workgroup_bytes: body.kernel.workgroup_bytes(),
            private_bytes: body.kernel.private_bytes(),
        }
    }

    #[must_use]
    pub fn plus(self, other: Demand) -> Demand {
        Demand {
            size: self.size + other.size,
            workgroup_bytes: self.workgroup_bytes + other.workgroup_bytes,
            private_bytes: self.private_bytes + other.private_bytes,
        }
    }

    pub fn check(self, bindings: usize, limits: &Limits) -> Result<(), Excess> {
        let excesses = [
            (bindings > limits.max_bindings as usize, Excess::Bindings),
            (self.workgroup_bytes > limits.max_workgroup_memory_bytes.into(), Excess::WorkgroupMemory),
            (self.private_bytes > limits.max_private_memory_bytes.into(), Excess::PrivateMemory),
            (self.size > MAX_FUSED_SIZE, Excess::Size),
        ];
        excesses.into_iter().find(|(exceeded, _)| *exceeded).map_or(Ok(()), |(_, excess)| Err(excess))
    }
}

/// Whether the cost model prefers the new tasks to the old. If not, it says so, and that it did not `action`.
pub(super) fn pays(
    old: &[&Task],
    new: &[&Task],
    params: &ParamTable,
    context: &mut Context<'_>,
    action: impl FnOnce() -> String,
) -> bool {
    let [before, after] =
        [old, new].map(|tasks| tasks.iter().map(|task| cost::seconds(&task.body, context.target, params)).sum::<f64>());
    let pays = after <= before || !context.runs(Pass::CostModel);
    if !pays {
        context.decide(
            Tally::None,
            format!("did not {}: by the cost model that takes {:.2} times as long", action(), after / before),
        );
    }
    pays
}

/// Offers `fuse` each task with those that it depends on, where nothing has to come between the two. `reason` says what
/// makes the fusion right.
pub(super) fn fuse_pairs(
    flow: &mut Flow,
    context: &mut Context<'_>,
    reason: &str,
    mut fuse: impl FnMut(&Task, &Task, &mut ParamTable, &mut Context<'_>) -> Option<Task>,
) {
    for_each_block(flow, context, |items, around, flow, context| {
        let (mut users, mut placed) =
            (Users::with_capacity(items.len()), Vec::<Option<Item>>::with_capacity(items.len()));
        for item in items.drain(..) {
            let uses = Uses::of(&item);
            let last = users.last_dependency(&uses);
            let mut writers: SmallVec<[usize; 4]> =
                uses.buffers().filter_map(|buffer| users.writing(buffer, 0).next_back()).collect();
            writers.sort_unstable();
            writers.dedup();
            let movable =
                writers.into_iter().rev().filter(|&position| Some(position) < last && users.can_move_to_end(position));
            let mut attempt = |position: usize| {
                let (first, second) = (placed[position].as_ref()?.as_task()?, item.as_task()?);
                let bindings = users.uses[position].count_with(&uses);
                Demand::of(&first.body).plus(Demand::of(&second.body)).check(bindings, &around.limits).ok()?;
                let fused = fuse(first, second, &mut flow.params, context)?;
                Demand::of(&fused.body).check(bindings, &around.limits).ok()?;
                let names = || format!("{} with {}", first.name(), second.name());
                pays(&[first, second], &[&fused], &flow.params, context, || format!("fuse {}", names()))
                    .then_some(())?;
                context.decide(Tally::None, format!("fused {}: {reason}", names()));
                Some((position, Item::Task(fused)))
            };
            let (item, uses) = match last.into_iter().chain(movable).take(MAX_PARTNERS).find_map(&mut attempt) {
                Some((position, fused)) if Some(position) == last => {
                    users.replace(position, Uses::of(&fused));
                    placed[position] = Some(fused);
                    continue;
                }
                Some((position, fused)) => {
                    users.replace(position, Uses::default());
                    placed[position] = None;
                    let uses = Uses::of(&fused);
                    (fused, uses)
                }
                None => (item, uses),
            };
            users.push(uses, item.holds_barrier());
            placed.push(Some(item));
        }
        items.extend(placed.into_iter().flatten());
    });
}
