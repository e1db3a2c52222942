//! What one launch of a chain loads and stores, and which of its fields need a second buffer.

use std::collections::BTreeSet;

use crate::analysis::{Bounds, Region};
use crate::flow::Slot;
use crate::passes::optimize::stencils::{Chain, Offset, Piece, Stage};

/// One launch: it loads some components, takes them through the chain some number of times, and stores some.
pub(super) struct Job {
    pub chain: Chain,
    /// The region of each component that is needed before each stage.
    pub needs: Vec<Vec<Region>>,
    /// After each iteration, each component takes over what this one holds.
    pub successors: Vec<usize>,
    /// The components that an iteration hands to the next, or to the stores.
    pub carried: Vec<usize>,
    pub outputs: Vec<Output>,
    /// Whether each component's value at one position may matter at another. If not, no halo of it is loaded.
    pub spreads: Vec<bool>,
    /// The slots that are stored to new buffers. Those have the slots after the chain's, in this order.
    pub doubled: Vec<usize>,
    /// The counter of the loop whose iterations it runs.
    pub counter: Option<Slot>,
    /// Whether tiles in the interior have less to do than those at the edges.
    pub has_edges: bool,
}

pub(super) struct Output {
    pub component: usize,
    /// The slot that it is stored to.
    pub to: usize,
    pub region: Region,
}

/// At which positions the value of a component at one position matters.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Influence {
    Nowhere,
    Own,
    Others,
}

impl Job {
    /// A job that takes the chain once. `live` has the region of each component that is needed after it.
    pub fn once(chain: Chain, live: &[Region]) -> Job {
        let successors = (0..chain.components.len()).collect();
        Job::new(chain, successors, live, false)
    }

    /// A job that repeats the chain. `live` has what is [needed between any two iterations](carried).
    pub fn repeating(chain: Chain, successors: Vec<usize>, live: &[Region]) -> Job {
        Job::new(chain, successors, live, true)
    }

    fn new(chain: Chain, successors: Vec<usize>, live: &[Region], repeats: bool) -> Job {
        let (written, components) = (chain.written(), 0..live.len());
        let slot_of = |component: usize| chain.components[component].0;
        // A launch cannot store what its other workgroups still have to load. Such a field goes to a second buffer,
        // which then also needs the cells that nothing changes, and those have to be loaded in turn.
        let is_stored =
            |slot: &usize| chain.components_of(*slot).any(|it| !live[it].intersect(&written[it]).is_empty());
        let mut clashing: BTreeSet<usize> = chain.read_directly.iter().copied().filter(is_stored).collect();
        loop {
            let stored = |component: usize| match clashing.contains(&slot_of(component)) {
                true if !repeats => chain.layout_of(component).bounds().into(),
                false if successors[component] == component => live[component].intersect(&written[component]).rounded(),
                _ => live[component].clone(),
            };
            let stored: Vec<Region> = components.clone().map(stored).collect();
            let after = if repeats { carried(&chain, &successors, stored.clone()) } else { stored.clone() };
            let needs = iteration_needs(&chain, &successors, &after);
            let spreads = spreads(&chain, &successors, &needs, &stored, repeats);
            let before = clashing.len();
            let clashes = |&component: &usize| {
                spreads[component] && !stored[component].intersect(&needs[0][component]).is_empty()
            };
            clashing.extend(components.clone().filter(clashes).map(slot_of));
            if clashing.len() > before {
                continue;
            }

            // The buffer that a field takes turns with will do as its second one, if nothing of that is live.
            let spare = |slot: usize| {
                let next = slot_of(successors[chain.components_of(slot).start]);
                chain
                    .components_of(next)
                    .all(|it| live[it].is_empty() && after[it].is_empty())
                    .then_some(next)
                    .filter(|_| next != slot)
            };
            let doubled: Vec<usize> = clashing.iter().copied().filter(|&slot| spare(slot).is_none()).collect();
            let output = |(component, region): (usize, Region)| {
                let slot = slot_of(component);
                let new = doubled.iter().position(|&own| own == slot).map(|at| chain.buffers.len() + at);
                Output {
                    component,
                    to: new.or(spare(slot).filter(|_| clashing.contains(&slot))).unwrap_or(slot),
                    region,
                }
            };
            let outputs = stored.into_iter().enumerate().filter(|(_, region)| !region.is_empty()).map(output).collect();
            let carried = components.filter(|&component| !after[component].is_empty()).collect();
            return Job {
                has_edges: has_edges(&chain),
                chain,
                needs,
                successors,
                carried,
                outputs,
                spreads,
                doubled,
                counter: None,
            };
        }
    }

    /// The bytes in each of its bindings.
    pub fn lengths(&self) -> Vec<u64> {
        self.chain.lengths.iter().copied().chain(self.doubled.iter().map(|&slot| self.chain.lengths[slot])).collect()
    }

    /// Each stage, with what is needed before it.
    pub fn stages(&self) -> impl Iterator<Item = (&Stage, &[Region])> + Clone {
        self.chain.stages.iter().zip(self.needs.iter().map(Vec::as_slice))
    }

    /// The components that it loads.
    pub fn inputs(&self) -> impl Iterator<Item = (usize, &Region)> + Clone {
        self.needs[0].iter().enumerate().filter(|(_, region)| !region.is_empty())
    }

    /// The components and offsets that a stage's results follow from. Where it stores nothing, a field stays what it was.
    pub fn sources(&self, (stage, needs): (&Stage, &[Region])) -> BTreeSet<(usize, Offset)> {
        let kept = stage.writes.iter().filter(|&&own| !needs[own].is_empty()).map(|&own| (own, [0; 3]));
        let grid = Bounds::of_size(self.chain.size);
        stage.stencil.pieces.iter().flat_map(|piece| stage.reads(piece, grid)).chain(kept).collect()
    }

    /// Ends an iteration: each component's entry becomes that of its successor.
    pub fn hand_over<T: Clone>(&self, held: &mut Vec<T>) {
        *held = self.successors.iter().map(|&component| held[component].clone()).collect();
    }

    /// Whether a stage reads other planes than its own, so that tiles have to move through them.
    pub fn streams(&self) -> bool {
        self.stages().flat_map(|stage| self.sources(stage)).any(|(_, offset)| offset[2] != 0)
    }

    /// The positions that the version of the kernel without edges may hold. Only a tile that streams tests z for that.
    pub fn interior(&self) -> Bounds {
        let Bounds([x, y, z]) = self.chain.interior;
        Bounds([x, y, if self.streams() { z } else { Bounds::of_size(self.chain.size).0[2] }])
    }

    /// The most components that are needed at once, other than at the edges.
    pub fn held(&self) -> u32 {
        let count = |needs: &Vec<Region>| needs.iter().filter(|region| region.meets(self.chain.interior)).count();
        let outputs = self.outputs.iter().filter(|output| output.region.meets(self.chain.interior)).count();
        self.needs.iter().map(count).fold(outputs.max(1), usize::max) as u32
    }

    /// The components that it loads and those that it stores, each with the share of the grid that it moves.
    pub fn moved(&self) -> impl Iterator<Item = (usize, f64)> {
        let regions = self.inputs().chain(self.outputs.iter().map(|output| (output.component, &output.region)));
        regions.map(|(component, region)| {
            let layout = self.chain.layout_of(component);
            let density = Bounds::of_size(layout.extents).volume() as f64 / layout.bounds().volume() as f64;
            (component, density * region.volume() as f64 / Bounds::of_size(self.chain.size).volume() as f64)
        })
    }

    /// Whether it stores a component of the interior to the buffer that it loads it from.
    pub fn is_in_place(&self, component: usize) -> bool {
        let is_stored = |it: &Output| it.component == component && it.to == self.chain.components[component].0;
        self.needs[0][component].meets(self.chain.interior) && self.outputs.iter().any(is_stored)
    }

    /// The bytes that its stages load straight from memory, from the buffers that it does not hold in registers, and
    /// those that its chunk readers store.
    pub fn other_bytes(&self) -> f64 {
        let mut bytes = vec![0.0; self.chain.buffers.len()];
        let is_left_out = |slot: usize| {
            let is_held = || self.chain.components_of(slot).any(|it| self.needs[0][it].meets(self.chain.interior));
            self.chain.layouts[slot].is_none() || self.chain.read_directly.contains(&slot) && !is_held()
        };
        for (stage, piece) in self.chain.pieces() {
            let each = stage.slots.iter().zip(&piece.loaded).filter(|&(&slot, _)| is_left_out(slot));
            each.for_each(|(&slot, loaded)| bytes[slot] += loaded * piece.region.volume() as f64);
        }
        let loaded = bytes.iter().zip(&self.chain.lengths).map(|(bytes, &length)| bytes.min(length as f64));
        loaded.chain(self.chain.chunks().map(|(.., chunks)| chunks.stored)).sum()
    }
}

/// Whether any stage tests its position, or chooses among cells by it.
fn has_edges(chain: &Chain) -> bool {
    let varies = |(stage, piece)| {
        let mut taps = Stage::taps(stage, piece).filter_map(|(_, tap)| tap.sources.as_ref());
        taps.any(|sources| sources.iter().any(|source| !source.is_same_cell(&sources[0])))
    };
    // A load from memory also has to work out where it wraps around.
    let wraps = |(stage, piece): (&Stage, &Piece)| {
        let direct =
            piece.taps.iter().flatten().filter(|tap| chain.read_directly.contains(&stage.slots[tap.map.binding]));
        direct.filter_map(|tap| tap.sources.as_ref()).any(|sources| sources.len() > 1)
    };
    chain.pieces().any(|both| both.1.arithmetic.tests_position || varies(both) || wraps(both))
}

/// What is needed before each stage of an iteration, given what the next iteration needs.
pub(super) fn iteration_needs(chain: &Chain, successors: &[usize], next: &[Region]) -> Vec<Vec<Region>> {
    chain.needs(handed_back(successors, next))
}

/// What has to be there between any two iterations, if this has to after the last.
pub(super) fn carried(chain: &Chain, successors: &[usize], mut needs: Vec<Region>) -> Vec<Region> {
    loop {
        let before = iteration_needs(chain, successors, &needs).remove(0);
        if needs.iter().zip(&before).all(|(after, before)| after.covers(before)) {
            return needs;
        }
        needs = needs.iter().zip(&before).map(|(after, before)| after.with(before).rounded()).collect();
    }
}

/// Undoes [`Job::hand_over`], to go from the start of an iteration to the end of the one before.
pub(super) fn handed_back<T: Clone>(successors: &[usize], next: &[T]) -> Vec<T> {
    let mut after = next.to_vec();
    successors.iter().zip(next).for_each(|(&component, held)| after[component] = held.clone());
    after
}

/// Works out [`Job::spreads`], by walking back from the stores until nothing changes.
fn spreads(chain: &Chain, successors: &[usize], needs: &[Vec<Region>], stored: &[Region], repeats: bool) -> Vec<bool> {
    let grid = Bounds::of_size(chain.size);
    let mut next: Vec<Influence> =
        stored.iter().map(|it| if it.is_empty() { Influence::Nowhere } else { Influence::Own }).collect();
    loop {
        let mut before = handed_back(successors, &next);
        for (stage, needs) in chain.stages.iter().zip(needs).rev() {
            let of_sinks = if stage.stencil.has_sinks() { Influence::Own } else { Influence::Nowhere };
            let of_results = stage.writes.iter().map(|&own| before[own]).fold(of_sinks, Influence::max);
            stage.writes.iter().filter(|&&own| needs[own].is_empty()).for_each(|&own| before[own] = Influence::Nowhere);
            for (component, offset) in stage.stencil.pieces.iter().flat_map(|piece| stage.reads(piece, grid)) {
                before[component] =
                    before[component].max(if offset == [0; 3] { of_results } else { Influence::Others });
            }
        }
        let both: Vec<Influence> = next.iter().zip(&before).map(|(&next, &before)| next.max(before)).collect();
        if !repeats || both == next {
            return before.into_iter().map(|influence| influence == Influence::Others).collect();
        }
        next = both;
    }
}
