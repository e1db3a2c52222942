//! Stencils that run one after another on one grid, and what a launch of them all has to load and store.

use std::collections::BTreeSet;
use std::ops::Range;

use super::grid::{self, Size};
use super::stencil::{Layout, Offset, Stencil, Tap};
use crate::flow::{Flow, Task, slot_of};
use crate::graph::BufferId;

/// Its buffers are numbered, and those numbers are its *slots*.
pub(super) struct Chain {
    pub size: Size,
    pub buffers: Vec<BufferId>,
    pub lengths: Vec<u64>,
    /// Of each slot that is a field. The other slots are only read.
    pub layouts: Vec<Option<Layout>>,
    pub stages: Vec<StencilStage>,
}

pub(super) struct StencilStage {
    pub stencil: Stencil,
    /// For each of its bindings that it uses.
    pub slots: Vec<usize>,
    /// Each field that it stores to, and where what that held may be left.
    pub writes: Vec<(usize, Need)>,
}

/// Where the contents of a field matter.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Need {
    Nowhere,
    /// Outside the interior.
    AtEdges,
    Everywhere,
}

/// What one launch does: it loads some fields, takes them through the chain some number of times, and stores some.
pub(super) struct Job<'a> {
    pub chain: &'a Chain,
    /// By slot, before each stage.
    pub needs: Vec<Vec<Need>>,
    /// After each iteration, each slot takes over what this one holds.
    pub successors: Vec<usize>,
    pub outputs: Vec<Output>,
    /// The chain's, and then those of the slots that only outputs go to.
    pub lengths: Vec<u64>,
}

#[derive(Clone, Copy)]
pub(super) struct Output {
    pub slot: usize,
    /// The slot that it is stored to.
    pub to: usize,
    pub need: Need,
}

impl Chain {
    pub fn new(size: Size) -> Chain {
        Chain { size, buffers: Vec::new(), lengths: Vec::new(), layouts: Vec::new(), stages: Vec::new() }
    }

    /// Whether a task has what any stencil has.
    pub fn may_take(task: &Task) -> bool {
        let body = &task.body;
        body.kernel.workgroup.is_none()
            && body.product.is_none()
            && body.grid.iter().all(|extent| extent.fixed() > Some(0))
    }

    pub fn slot(&mut self, buffer: BufferId, flow: &Flow) -> usize {
        let slot = slot_of(&mut self.buffers, buffer) as usize;
        self.lengths.resize(self.buffers.len(), flow.buffers[buffer].bytes());
        self.layouts.resize(self.buffers.len(), None);
        slot
    }

    /// Adds a task, if it is a stencil over the buffers that are `varying`. Else the chain stays as it is.
    pub fn push(&mut self, task: &Task, varying: &BTreeSet<BufferId>, flow: &Flow, effort: &mut usize) -> Option<()> {
        let is_field: Vec<bool> = task.buffers.iter().map(|buffer| varying.contains(buffer)).collect();
        let stencil =
            Stencil::of(grid::on_grid(&task.body, self.size, &flow.params)?, &is_field, &flow.params, effort)?;
        let taps = || stencil.taps.iter().flatten();
        let agrees = |tap: &Tap| {
            let slot = self.buffers.iter().position(|&buffer| buffer == task.buffers[tap.binding]);
            let others = taps().filter(|other| other.binding == tap.binding).map(|other| other.layout);
            others.chain(slot.and_then(|slot| self.layouts[slot])).all(|other| other.channels == tap.layout.channels)
        };
        taps().all(agrees).then_some(())?;

        let bindings = task.buffers.iter().zip(&task.body.footprints);
        let slots: Vec<usize> =
            bindings.map(|(&buffer, used)| if used.uses.is_empty() { 0 } else { self.slot(buffer, flow) }).collect();
        let mut writes = Vec::new();
        for tap in taps() {
            self.layouts[slots[tap.binding]].get_or_insert(tap.layout);
            let is_sure = |channel| {
                taps().any(|own| own.stores && own.is_sure && (own.binding, own.channel) == (tap.binding, channel))
            };
            let left = if task.body.footprints[tap.binding].overwritten.covers(0..task.body.lengths[tap.binding]) {
                Need::Nowhere
            } else if (0..tap.layout.channels).all(is_sure) {
                Need::AtEdges
            } else {
                Need::Everywhere
            };
            let write = (slots[tap.binding], left);
            writes.extend((tap.stores && !writes.contains(&write)).then_some(write));
        }
        self.stages.push(StencilStage { stencil, slots, writes });
        Some(())
    }

    /// What is needed before each of its first `stages`, given what is needed after them.
    pub fn needs(&self, stages: usize, after: Vec<Need>) -> Vec<Vec<Need>> {
        let step_back = |needed: &mut Vec<Need>, stage: &StencilStage| {
            stage.writes.iter().for_each(|&(slot, left)| needed[slot] = needed[slot].min(left));
            stage.reads().for_each(|(slot, ..)| needed[slot] = Need::Everywhere);
            Some(needed.clone())
        };
        let mut needs: Vec<Vec<Need>> = self.stages[..stages].iter().rev().scan(after, step_back).collect();
        needs.reverse();
        needs
    }

    pub fn channels(&self, slot: usize) -> u32 {
        self.layouts[slot].map_or(0, |layout| layout.channels)
    }
}

impl StencilStage {
    /// Each slot and channel that it loads, with each offset.
    pub fn reads(&self) -> impl Iterator<Item = (usize, u32, Offset)> {
        let loads = self.stencil.taps.iter().flatten().filter(|tap| !tap.stores);
        loads.flat_map(|tap| tap.offsets().into_iter().map(|offset| (self.slots[tap.binding], tap.channel, offset)))
    }
}

impl<'a> Job<'a> {
    /// Each stage, with what is needed before it.
    pub fn stages(&self) -> impl Iterator<Item = (&'a StencilStage, &[Need])> + Clone {
        self.chain.stages.iter().zip(self.needs.iter().map(Vec::as_slice))
    }

    /// The fields that it loads.
    pub fn inputs(&self) -> impl Iterator<Item = (usize, Need)> {
        self.needs[0].iter().copied().enumerate().filter(|&(_, need)| need != Need::Nowhere)
    }

    /// The slots and offsets that a stage's results follow from. Where it stores nothing, a field stays what it was.
    pub fn sources((stage, needs): (&StencilStage, &[Need])) -> BTreeSet<(usize, Offset)> {
        let kept =
            stage.writes.iter().filter(|&&(slot, _)| needs[slot] != Need::Nowhere).map(|&(slot, _)| (slot, [0; 3]));
        stage.reads().map(|(slot, _, offset)| (slot, offset)).chain(kept).collect()
    }

    /// Ends an iteration, for something that each slot has.
    pub fn hand_over<T: Clone>(&self, held: &mut Vec<T>) {
        *held = self.successors.iter().map(|&slot| held[slot].clone()).collect();
    }

    /// How far its outputs reach back along each axis after some iterations, and how far ahead.
    pub fn halo(&self, steps: u32) -> [[u32; 2]; 3] {
        type Halo = [[i32; 2]; 3];
        let widest = |a: Halo, b: Halo| [0, 1, 2].map(|axis| [0, 1].map(|side| a[axis][side].max(b[axis][side])));
        let mut halo = vec![Halo::default(); self.successors.len()];
        for _ in 0..steps {
            for stage in self.stages() {
                let moved = |(slot, by): (usize, Offset)| {
                    [0, 1, 2].map(|axis| [halo[slot][axis][0] - by[axis], halo[slot][axis][1] + by[axis]])
                };
                let own = Job::sources(stage).into_iter().map(moved).fold(Halo::default(), widest);
                stage.0.writes.iter().for_each(|&(slot, _)| halo[slot] = own);
            }
            self.hand_over(&mut halo);
        }
        let all = self.outputs.iter().map(|output| halo[output.slot]).fold(Halo::default(), widest);
        all.map(|sides| sides.map(i32::unsigned_abs))
    }

    /// The most cells of one element that are needed at once.
    pub fn channels(&self) -> u32 {
        let count = |needs: &[Need]| {
            (0..needs.len()).filter(|&slot| needs[slot] != Need::Nowhere).map(|slot| self.chain.channels(slot)).sum()
        };
        let outputs = self.outputs.iter().map(|output| self.chain.channels(output.slot)).sum();
        self.stages().map(|(_, needs)| count(needs)).fold(outputs, u32::max)
    }

    /// What it moves through memory.
    pub fn bytes(&self) -> f64 {
        let Chain { lengths, layouts, .. } = self.chain;
        let is_read = |slot: &usize| self.stages().any(|(stage, _)| stage.slots.contains(slot));
        let steady = (0..layouts.len()).filter(|&slot| layouts[slot].is_none()).filter(is_read);
        let fields = self.inputs().chain(self.outputs.iter().map(|output| (output.slot, output.need)));
        let whole = fields.filter(|&(_, need)| need == Need::Everywhere).map(|(slot, _)| slot);
        steady.chain(whole).map(|slot| lengths[slot] as f64).sum()
    }

    pub fn has_edges(&self) -> bool {
        self.stages().any(|(stage, _)| stage.stencil.has_edges)
    }

    /// The coordinates of the interior along an axis.
    pub fn interior(&self, axis: usize) -> Range<u32> {
        let margin = self.stages().map(|(stage, _)| stage.stencil.margins[axis]).max().unwrap_or(0);
        margin..self.chain.size[axis] - margin
    }
}
