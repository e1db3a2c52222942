//! A simplified sketch, and what the analysis found in it. Launches of the same shape share one.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use super::{Sketch, Transfer};
use crate::analysis::{Footprint, Sites};
use crate::graph::Product;
use crate::ir::Kernel;

#[derive(Debug)]
pub struct Body {
    pub sketch: Sketch,
    /// One for each binding.
    pub footprints: Vec<Footprint>,
    /// For a kernel with workgroups and rows of threads, the [row width](crate::analysis::Numbering::width) that its
    /// footprints use.
    pub width: Option<u32>,
    /// The kernel's number of statements.
    pub size: usize,
    pub work: Work,
    /// The copy, fill or swap that the kernel does, if that is all that it does. The slices name bindings in place of
    /// buffers.
    pub transfer: Option<Transfer>,
    /// The matrix product that the kernel computes, if a back end's own routine may take its place. The matrices are
    /// named by their bindings. Such a kernel fuses with nothing.
    pub product: Option<Product<usize>>,
    /// Whether it only finishes what the launch before it began, as the launch over the seams of split tiling does.
    pub is_sequel: bool,
    /// Whether the pass `bands` wrote it. No pass may simplify it, since the C emitter looks for its sweeps as they are.
    pub is_banded: bool,
    /// Whether overlapped tiling wrote it. Its `work` is then better known than its statements show.
    pub is_tiled: bool,
    /// How many of its workgroups a multiprocessor should hold, if the device's compiler has to save registers for that.
    pub wanted_resident: Option<u32>,
    /// How its threads are best coarsened. That is chosen when it is first needed.
    pub coarsening: OnceLock<Coarsening>,
}

/// What the cost model knows of a launch. All of it is estimated where it depends on params or data.
#[derive(Clone, Copy, Debug)]
pub struct Work {
    pub threads: f64,
    /// The operations of one thread.
    pub operations: f64,
    /// The operations that a CPU adds to those for strided accesses, by [`Sites::shuffles`].
    pub shuffles: f64,
    /// The distinct bytes that it reads, plus those that it writes.
    pub bytes: f64,
}

/// How the threads of a free kernel are best coarsened.
#[derive(Clone, Debug)]
pub struct Coarsening {
    /// The threads along x and y that become one.
    pub block: [u32; 2],
    /// A faster kernel, and how far from each end of each axis a thread must be to run it.
    pub interior: Option<(Kernel, [u32; 3])>,
    /// The operations for each of the original threads.
    pub operations: f64,
}

impl Deref for Body {
    type Target = Sketch;

    fn deref(&self) -> &Sketch {
        &self.sketch
    }
}

impl Body {
    pub fn new(sketch: Sketch, footprints: Vec<Footprint>, work: Work) -> Body {
        Body {
            size: sketch.kernel.size(),
            sketch,
            footprints,
            width: None,
            work,
            transfer: None,
            product: None,
            is_sequel: false,
            is_banded: false,
            is_tiled: false,
            wanted_resident: None,
            coarsening: OnceLock::new(),
        }
    }

    /// Whether another kernel may be merged with it.
    pub fn may_fuse(&self) -> bool {
        self.product.is_none() && !self.is_banded
    }

    /// Takes over what was known of a body that makes the same stores through the same bindings.
    #[must_use]
    pub fn doing_the_work_of(mut self, old: &Body) -> Body {
        for (own, known) in self.footprints.iter_mut().zip(&old.footprints) {
            own.overwritten.extend(&known.overwritten);
        }
        let work = if old.is_tiled { old.work } else { self.work };
        Body { is_sequel: old.is_sequel, is_tiled: old.is_tiled, wanted_resident: old.wanted_resident, work, ..self }
    }

    /// How many of its [units](Sketch::units), from the first on, can have a cell to store to, however many run.
    pub fn storing_units(&self) -> Option<u32> {
        let mut stores = self.footprints.iter().flat_map(|footprint| &footprint.uses).filter(|found| found.writes);
        stores.try_fold(0, |most: u32, found| {
            let owner = if self.kernel.workgroup.is_some() { &found.group_owner } else { &found.owner }.as_ref()?;
            let Some(stride) = owner.stride else { return Some(most.max(1)) };
            let room = found.bytes.end.saturating_add_signed(-owner.offsets.start);
            Some(most.max(u32::try_from(room.div_ceil(u64::try_from(stride).ok()?)).ok()?))
        })
    }
}

impl Sketch {
    pub fn finish(self) -> Arc<Body> {
        Arc::new(self.analyze())
    }

    pub fn analyze(mut self) -> Body {
        // A graph may hold thousands of bodies.
        self.kernel.body.shrink_to_fit();
        let sites = self.sites();
        let numbering = self.numbering(&sites);
        let mut footprints = vec![Footprint::default(); self.lengths.len()];
        let mut read_in_loop = vec![false; self.lengths.len()];
        let mut bytes_by_thread = vec![[0.0; 2]; self.lengths.len()];
        for site in &sites.sites {
            let Some(slot) = self.binding(site) else { continue };
            let (footprint, found) =
                (&mut footprints[slot], sites.use_of(site, numbering.as_ref(), self.lengths[slot]));
            let written = footprint.writes();
            if site.writes && !written {
                footprint.overwritten = sites.overwritten(site.access.memory);
            }
            read_in_loop[slot] |= site.reads && !site.loops.is_empty();
            footprint.reads_back |=
                site.atomic || site.reads && written || site.writes && !site.loops.is_empty() && read_in_loop[slot];
            bytes_by_thread[slot][usize::from(site.writes)] += site.frequency * site.access.ty.size() as f64;
            found.add_to(&mut footprint.uses);
        }
        let width = numbering.and_then(|numbering| numbering.width);
        let work = self.work(&sites, &footprints, &bytes_by_thread);
        Body { width, ..Body::new(self, footprints, work) }
    }

    /// `bytes_by_thread` has what one thread reads of each binding, and what it writes.
    fn work(&self, sites: &Sites, footprints: &[Footprint], bytes_by_thread: &[[f64; 2]]) -> Work {
        let traffic = || {
            footprints.iter().zip(bytes_by_thread).flat_map(|(footprint, each)| {
                [false, true].map(|writes| (footprint.bytes_touched(writes), each[usize::from(writes)]))
            })
        };
        let group_threads = f64::from(self.group_threads());
        let threads = match self
            .grid
            .iter()
            .try_fold(group_threads, |product, extent| Some(product * f64::from(extent.fixed()?)))
        {
            Some(threads) => threads,
            // A grid that follows the params is taken to fill its buffers.
            None => traffic()
                .filter(|&(_, each)| each > 0.0)
                .map(|(reach, each)| reach / each)
                .fold(group_threads, f64::max),
        };
        Work {
            threads,
            operations: sites.operations,
            shuffles: sites.shuffles(),
            bytes: traffic().map(|(reach, each)| reach.min(each * threads)).sum(),
        }
    }
}
