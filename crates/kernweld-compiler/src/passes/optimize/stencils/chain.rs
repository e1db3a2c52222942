//! Stencils that run one after another on one grid, and the backward walk that gives the region each of them needs.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use super::{Chunks, Grid, Offset, Piece, Size, Source, Stencil, Tap};
use crate::analysis::{Bounds, Interval, Layout, Region};
use crate::flow::{Flow, Task, slot_of};
use crate::graph::BufferId;

/// The widest edge that the interior leaves out.
const MAX_MARGIN: i128 = 20;

/// Some stencils in their order, with the buffers that they touch. A buffer's number is its *slot*. The channels of all
/// the fields are numbered too, and those numbers are the *components*.
#[derive(Clone)]
pub struct Chain {
    pub size: Size,
    pub buffers: Vec<BufferId>,
    pub lengths: Vec<u64>,
    /// Each slot that is a field has one. The other slots are only read, or are sinks.
    pub layouts: Vec<Option<Layout>>,
    /// The slot and the channel of each component, sorted.
    pub components: Vec<(usize, u32)>,
    pub stages: Vec<Stage>,
    /// The positions that are far enough from each edge for no edge rule to apply.
    pub interior: Bounds,
    /// The slots of the fields that some stages load from memory, as they were before the chain.
    pub read_directly: BTreeSet<usize>,
}

#[derive(Clone)]
pub struct Stage {
    pub stencil: Arc<Stencil>,
    /// The slot of each of the launch's bindings.
    pub slots: Vec<usize>,
    /// The first component of each of its bindings that is a field.
    firsts: Vec<Option<usize>>,
    /// The components that it stores to.
    pub writes: Vec<usize>,
}

impl Chain {
    /// `held` has at least all that the tasks write. Those of them that have a layout on the grid are the fields.
    pub fn new(grid: &Grid, stages: &[(&Task, Arc<Stencil>)], held: &BTreeSet<BufferId>, flow: &Flow) -> Chain {
        let mut buffers = Vec::new();
        let used = stages.iter().flat_map(|(task, _)| task.footprints()).map(|(buffer, _)| buffer);
        used.chain(held.iter().copied()).for_each(|buffer| _ = slot_of(&mut buffers, buffer));
        let layout = |buffer: &BufferId| grid.layouts.get(buffer).copied().filter(|_| held.contains(buffer));
        let layouts: Vec<Option<Layout>> = buffers.iter().map(layout).collect();
        let channels =
            |slot: usize| (0..layouts[slot].map_or(0, |it| it.channels())).map(move |channel| (slot, channel));
        let components: Vec<(usize, u32)> = (0..buffers.len()).flat_map(channels).collect();

        let stage = |(task, stencil): &(&Task, Arc<Stencil>)| {
            let slots = task.buffers.iter().map(|buffer| buffers.iter().position(|known| known == buffer));
            let first = |(slot, effect): (Option<usize>, &Option<_>)| {
                components.binary_search(&(slot?, 0)).ok().filter(|_| effect.is_some())
            };
            let firsts = slots.clone().zip(&stencil.effects).map(first).collect();
            let slots = slots.map(Option::unwrap_or_default).collect();
            let mut stage = Stage { stencil: Arc::clone(stencil), slots, firsts, writes: Vec::new() };
            stage.writes =
                stage.effects().filter(|(_, [_, written, _])| !written.is_empty()).map(|(own, _)| own).collect();
            stage
        };
        let stages = stages.iter().map(stage).collect();
        let lengths = buffers.iter().map(|&buffer| flow.buffers[buffer].bytes()).collect();
        let interior = Bounds::of_size(grid.size);
        let read_directly = BTreeSet::new();
        let chain = Chain { size: grid.size, buffers, lengths, layouts, components, stages, interior, read_directly };
        Chain { interior: Bounds::by_axis(|axis| chain.interior_along(axis)), ..chain }
    }

    /// A copy in which a stage loads a field's neighbours from memory, if no stage has stored to that field yet. It then
    /// needs no halo, and no other planes. The copy must not be repeated, since a second iteration would load stale
    /// values. There is none if no stage qualifies.
    pub fn with_direct_reads(&self) -> Option<Chain> {
        let (mut chain, mut written) = (self.clone(), BTreeSet::new());
        for stage in &mut chain.stages {
            written.extend(stage.writes.iter().map(|&component| self.components[component].0));
            let taps = stage.stencil.pieces.iter().flat_map(|piece| piece.taps.iter().flatten());
            for binding in taps.filter(|tap| !tap.stays_along(0..3)).map(|tap| tap.map.binding) {
                if !written.contains(&stage.slots[binding]) && stage.firsts[binding].take().is_some() {
                    chain.read_directly.insert(stage.slots[binding]);
                }
            }
        }
        (!chain.read_directly.is_empty()).then_some(chain)
    }

    pub fn components_of(&self, slot: usize) -> Range<usize> {
        let first_of = |slot: usize| self.components.partition_point(|&(own, _)| own < slot);
        first_of(slot)..first_of(slot + 1)
    }

    pub fn layout_of(&self, component: usize) -> Layout {
        self.layouts[self.components[component].0].unwrap_or_else(|| unreachable!("only fields have components"))
    }

    /// Each piece, with its stage.
    pub fn pieces(&self) -> impl Iterator<Item = (&Stage, &Piece)> + Clone {
        self.stages.iter().flat_map(|stage| stage.stencil.pieces.iter().map(move |piece| (stage, piece)))
    }

    /// Those of its chunk readers, each with its stage.
    pub fn chunks(&self) -> impl Iterator<Item = (&Stage, &Piece, &Chunks)> {
        self.pieces().filter_map(|(stage, piece)| Some((stage, piece, piece.chunks.as_ref()?)))
    }

    /// The region of each component that is needed before each stage, given those that are needed after the last.
    pub fn needs(&self, after: Vec<Region>) -> Vec<Vec<Region>> {
        let step_back = |needed: &mut Vec<Region>, stage: &Stage| {
            for (component, [required, _, provided]) in stage.effects() {
                needed[component] = needed[component].without(provided).with(required).rounded();
            }
            Some(needed.clone())
        };
        let mut needs: Vec<Vec<Region>> = self.stages.iter().rev().scan(after, step_back).collect();
        needs.reverse();
        needs
    }

    /// The region of each component that some stage may store to.
    pub fn written(&self) -> Vec<Region> {
        let mut all = vec![Region::default(); self.components.len()];
        for (component, [_, written, _]) in self.stages.iter().flat_map(Stage::effects) {
            all[component] = all[component].with(written);
        }
        all
    }

    /// The coordinates along an axis at which the threads of some access start, or have just ended.
    pub fn breaks(&self, axis: usize) -> BTreeSet<i128> {
        let sources =
            self.pieces().flat_map(|(stage, piece)| stage.sources(piece)).map(|(_, _, source)| source.threads);
        let fields = self.layouts.iter().flatten().map(Layout::bounds);
        sources.chain(fields).flat_map(|bounds| [bounds.0[axis].lo, bounds.0[axis].hi + 1]).collect()
    }

    fn interior_along(&self, axis: usize) -> Interval {
        let extent = i128::from(self.size[axis]);
        let offsets =
            self.pieces().flat_map(|(stage, piece)| stage.sources(piece)).map(|(_, _, source)| source.offset[axis]);
        // A kernel may also test for an edge without any effect on its accesses, most likely within its radius.
        let radius = offsets.map(|offset| i128::from(offset.abs())).max().unwrap_or(0);
        let breaks = self.breaks(axis).into_iter().map(|at| at.min(extent - at)).filter(|&depth| depth <= MAX_MARGIN);
        let margin = breaks.fold(radius + 1, i128::max).min((extent - 1) / 2);
        Interval::new(margin, extent - 1 - margin)
    }
}

impl Stage {
    /// The first component of the field that a tap goes to, if it goes to one.
    pub fn field_of(&self, tap: &Tap) -> Option<usize> {
        self.firsts[tap.map.binding]
    }

    /// A piece's accesses to fields, each with its field's first component.
    pub fn taps<'a>(&'a self, piece: &'a Piece) -> impl Iterator<Item = (usize, &'a Tap)> + Clone {
        piece.taps.iter().flatten().filter_map(|tap| Some((self.field_of(tap)?, tap)))
    }

    /// Each cell that a piece's taps may touch, with its component, and whether that is a store.
    pub fn sources<'a>(&'a self, piece: &'a Piece) -> impl Iterator<Item = (usize, bool, &'a Source)> + Clone {
        self.taps(piece).flat_map(|(first, tap)| {
            tap.sources.iter().flatten().map(move |source| (first + source.channel as usize, tap.map.stores, source))
        })
    }

    /// Each component that a piece's threads in a box may load, with each offset.
    pub fn reads<'a>(&'a self, piece: &'a Piece, threads: Bounds) -> impl Iterator<Item = (usize, Offset)> {
        let loads = self.sources(piece).filter(move |(_, stores, source)| !stores && source.threads.meets(threads));
        loads.map(|(component, _, source)| (component, source.offset))
    }

    /// For each component of its fields, the regions that it requires, may write, and provides.
    fn effects(&self) -> impl Iterator<Item = (usize, [&Region; 3])> {
        let fields =
            self.firsts.iter().zip(&self.stencil.effects).filter_map(|(first, effect)| first.zip(effect.as_ref()));
        fields.flat_map(|(first, effect)| {
            let of_channel =
                move |at: usize| (first + at, [&effect.required[at], &effect.written[at], &effect.provided[at]]);
            (0..effect.required.len()).map(of_channel)
        })
    }
}
