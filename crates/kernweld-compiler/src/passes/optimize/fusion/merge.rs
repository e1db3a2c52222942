//! What all kinds of fusion share: the bindings of the merged launch, whether it pays, and doing each merge only once.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::demand::Excess;
use crate::analysis::RangeSet;
use crate::flow::{Body, ParamTable, Sketch, Task, origins_of};
use crate::graph::BufferId;
use crate::ir::{Block, Cursor};
use crate::passes::optimize::{bands, stencils};
use crate::passes::{Context, Pass, Tally, cost};
use crate::target::Machine;

/// A fusion on the CPU is made if it takes up to this many times as long, since it also frees the cache of a temporary.
const TIE_ON_HOST: f64 = 1.03;

/// A body that goes into a merged one.
#[derive(Clone)]
pub struct Part {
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
pub type Merged<T> = Result<T, Option<Excess>>;

#[derive(Default)]
pub struct Memo {
    /// The merges that have been tried. A graph that repeats itself repeats these.
    merges: FxHashMap<(Pass, Vec<Part>), Merged<Arc<Body>>>,
    /// Why buffers that could be computed in their readers are not: a limit, or else the cost model.
    pub not_recomputed: FxHashMap<BufferId, Option<Excess>>,
    /// Why no tile or band takes a node together with the launch before it, by the node's name.
    pub not_tiled: FxHashMap<String, String>,
    /// Why double buffering may have left a copy or a swap of a loop, by its name.
    pub not_alternated: FxHashMap<String, &'static str>,
    pub bands: bands::Memo,
    pub stencils: stencils::Memo,
}

/// The task that does the work of these. `build` gets their parts and the lengths of the merged bindings, and its
/// result must depend on nothing else.
pub fn merge(
    pass: Pass,
    tasks: &[&Task],
    context: &mut Context<'_>,
    build: impl FnOnce(&[Part], Vec<u64>) -> Option<Arc<Body>>,
) -> Option<Task> {
    try_merge(pass, tasks, context, |parts, lengths| build(parts, lengths).ok_or(None)).ok()
}

/// As [`merge`], for a `build` that can say why it fails.
pub fn try_merge(
    pass: Pass,
    tasks: &[&Task],
    context: &mut Context<'_>,
    build: impl FnOnce(&[Part], Vec<u64>) -> Merged<Arc<Body>>,
) -> Merged<Task> {
    tasks.iter().all(|task| task.body.may_fuse()).then_some(()).ok_or(None)?;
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

/// Analyzes a kernel that makes all the stores of these parts, so it overwrites whatever they did.
pub fn finish(sketch: Sketch, parts: &[Part]) -> Arc<Body> {
    let mut body = sketch.analyze();
    for (slot, footprint) in parts.iter().flat_map(|part| part.slots.iter().zip(&part.body.footprints)) {
        if let Some(merged) = slot.map(|slot| &mut body.footprints[slot as usize]).filter(|merged| merged.writes()) {
            merged.overwritten.extend(&footprint.overwritten);
            merged.stores_once =
                footprint.stores_once && parts.iter().filter(|part| part.slots.contains(slot)).count() == 1;
        }
    }
    Arc::new(body)
}

/// As [`finish`], for a kernel that has no loads but those of its parts, which it runs in their order.
pub fn finish_in_order(sketch: Sketch, parts: &[Part]) -> Arc<Body> {
    let mut body = finish(sketch, parts);
    let Some(Body { footprints, .. }) = Arc::get_mut(&mut body) else { unreachable!("the body is new") };
    // For each binding, what the parts so far have overwritten, unless one of them has read anything else.
    let mut own = vec![Some(RangeSet::default()); footprints.len()];
    for part in parts {
        let slots =
            || part.slots.iter().zip(&part.body.footprints).filter_map(|(slot, it)| Some(((*slot)? as usize, it)));
        for (slot, footprint) in slots() {
            own[slot].take_if(|own| footprint.exposed_reads().any(|bytes| !own.covers(bytes)));
        }
        slots().for_each(|(slot, footprint)| own[slot].iter_mut().for_each(|own| own.extend(&footprint.overwritten)));
    }
    footprints.iter_mut().zip(own).for_each(|(footprint, own)| footprint.is_scratch = own.is_some());
    body
}

/// Whether the cost model prefers the new tasks to the old. If not, it says so, and that it did not `action`.
pub fn pays(
    old: &[&Task],
    new: &[&Task],
    params: &ParamTable,
    context: &mut Context<'_>,
    action: impl Fn() -> String,
) -> bool {
    context.verdict(&action, |context| {
        let [before, after] = [old, new]
            .map(|tasks| tasks.iter().map(|task| cost::seconds(&task.body, context.target, params)).sum::<f64>());
        let margin = if context.target.machine == Machine::Host { TIE_ON_HOST } else { 1.0 };
        let pays = after <= margin * before || !context.runs(Pass::CostModel);
        if !pays {
            context.decide(
                Tally::None,
                format!("did not {}: by the cost model that takes {:.2} times as long", action(), after / before),
            );
        }
        pays
    })
}
