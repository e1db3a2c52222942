//! How far tiles have to overlap, by a backward walk from the middle of a tile along one axis.
//!
//! Adding up the radii of the stages would overstate it. A boundary kernel reads a neighbour only at the boundary, and
//! looks inwards, so it does not widen what the next stencil has to read:
//!
//! ```text
//! after the boundary, cells 0..=9 are needed    x = 0 reads x = 1, so before it, 0..=9 are needed
//! after a stencil of radius 1, 0..=9            so before it, 0..=10
//! ```

use std::collections::BTreeSet;

use super::job::{Job, handed_back};
use crate::analysis::Interval;

/// How often a halo may turn out too narrow for some tile.
const MAX_ATTEMPTS: usize = 4;

/// The reads of a job along one axis.
pub(super) struct Reads<'a> {
    job: &'a Job,
    extent: i128,
    breaks: BTreeSet<i128>,
    /// For each stage, each component that it reads, with the offset and the first and last thread that have it.
    stages: Vec<BTreeSet<(usize, i32, [i128; 2])>>,
}

impl<'a> Reads<'a> {
    pub fn new(job: &'a Job, axis: usize) -> Reads<'a> {
        let stages = job.chain.stages.iter().map(|stage| {
            let loads =
                stage.stencil.pieces.iter().flat_map(|piece| stage.sources(piece)).filter(|(_, stores, _)| !stores);
            loads
                .map(|(component, _, it)| (component, it.offset[axis], [it.threads.0[axis].lo, it.threads.0[axis].hi]))
                .collect()
        });
        Reads { job, extent: job.chain.size[axis].into(), breaks: job.chain.breaks(axis), stages: stages.collect() }
    }

    /// How far back and ahead of any one position some iterations may read.
    pub fn widest(&self, steps: u32) -> [u32; 2] {
        let needed = self.needed(Interval::point(0), steps, |wanted, _| Some(wanted));
        [-needed.lo as u32, needed.hi as u32]
    }

    /// The narrowest halo, in multiples of `unit`, with which tiles of this size can take so many iterations.
    pub fn halo(&self, size: u32, unit: u32, steps: u32) -> Option<u32> {
        let overhang = |middle: Interval| {
            let needed = self.needed(middle, steps, |wanted, threads| {
                let copies = [-self.extent, 0, self.extent].map(|by| wanted.intersect(threads + Interval::point(by)));
                copies.into_iter().filter(|part| !part.is_empty()).reduce(Interval::hull)
            });
            (middle.lo - needed.lo).max(needed.hi - middle.hi) as u32
        };
        let mut halo = overhang(Interval::point(self.extent / 2)).next_multiple_of(unit);
        for _ in 0..MAX_ATTEMPTS {
            (4 * halo <= size && i128::from(halo) <= self.extent).then_some(())?;
            let (size, middle) = (i128::from(size), i128::from(size - 2 * halo));
            // A tile that holds no break is like its neighbour on the way to the nearest one.
            let breaks = self.breaks.iter().flat_map(|&at| [at - self.extent, at, at + self.extent]);
            let near =
                |at: i128| (at - 2 * size).max(0) / middle..=(at + 2 * size).min(self.extent - 1).div_euclid(middle);
            let tiles: BTreeSet<i128> = breaks.flat_map(near).collect();
            let middles =
                tiles.into_iter().map(|tile| Interval::new(tile * middle, ((tile + 1) * middle).min(self.extent) - 1));
            let most = middles.map(overhang).max().unwrap_or(0);
            if most <= halo {
                return Some(halo);
            }
            halo = most.next_multiple_of(unit);
        }
        None
    }

    /// All the positions at which something has to be right for the outputs to be right in `middle`. They may lie
    /// outside the grid, which wraps around. `readers` gives those of some positions that are among some threads.
    fn needed(
        &self,
        middle: Interval,
        steps: u32,
        readers: impl Fn(Interval, Interval) -> Option<Interval>,
    ) -> Interval {
        let (mut needed, mut all) = (vec![None; self.job.successors.len()], middle);
        self.job.outputs.iter().for_each(|output| needed[output.component] = Some(middle));
        for _ in 0..steps {
            needed = handed_back(&self.job.successors, &needed);
            for ((stage, needs), reads) in self.job.chain.stages.iter().zip(&self.job.needs).zip(&self.stages).rev() {
                let results = stage.writes.iter().filter_map(|&own| needed[own]);
                let Some(wanted) = results.chain(stage.stencil.has_sinks().then_some(middle)).reduce(Interval::hull)
                else {
                    continue;
                };
                stage.writes.iter().filter(|&&own| needs[own].is_empty()).for_each(|&own| needed[own] = None);
                for &(component, offset, [first, last]) in reads {
                    let Some(readers) = readers(wanted, Interval::new(first, last)) else { continue };
                    let read = readers + Interval::point(offset);
                    needed[component] = Some(needed[component].map_or(read, |known: Interval| known.hull(read)));
                    all = all.hull(read);
                }
            }
        }
        all
    }
}
