//! A simplified kernel with its grid, and what the analysis found in it. Launches of the same shape share one.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use super::{Extent, Extents, Transfer};
use crate::Id;
use crate::analysis::{Domain, Footprint, Form, Numbering, Site, Sites};
use crate::graph::Product;
use crate::ir::{Builtin, Kernel, Memory, Op, StmtKind, Value};
use crate::plan::{Count, ParamTable, Slot};

/// A kernel that a pass is working on.
#[derive(Clone, Debug)]
pub struct Sketch {
    /// Each of its bindings has at most one memory.
    pub kernel: Kernel,
    pub grid: Extents,
    /// The bytes in each binding.
    pub lengths: Vec<u64>,
}

#[derive(Debug)]
pub struct Body {
    pub sketch: Sketch,
    /// One for each binding.
    pub footprints: Vec<Footprint>,
    /// For a kernel with workgroups and rows of threads, the [`Numbering::width`] that its footprints use.
    pub width: Option<u32>,
    /// In statements.
    pub size: usize,
    pub work: Work,
    /// What it is, if only that. Its slices name bindings in place of buffers.
    pub transfer: Option<Transfer>,
    /// What a back end's own routine may compute in its place, by bindings. It then fuses with nothing.
    pub product: Option<Product<usize>>,
    /// As [`crate::plan::Launch::is_sequel`].
    pub is_sequel: bool,
    /// Chosen when it is first needed.
    pub tiling: OnceLock<Tiling>,
}

/// What the cost model knows of a launch. All of it is estimated where it depends on params or data.
#[derive(Clone, Copy, Debug)]
pub struct Work {
    pub threads: f64,
    /// Of one thread.
    pub operations: f64,
    /// What [`Sites::shuffles`] adds to those on a CPU.
    pub shuffles: f64,
    /// The distinct bytes that it reads, plus those that it writes.
    pub bytes: f64,
}

/// How the threads of a free kernel are best shared out.
#[derive(Clone, Debug)]
pub struct Tiling {
    /// The threads along x and y that become one.
    pub block: [u32; 2],
    /// A faster kernel, and how far from each end of each axis a thread must be to run it.
    pub interior: Option<(Kernel, [u32; 3])>,
    /// For each of the original threads.
    pub operations: f64,
}

impl Deref for Body {
    type Target = Sketch;

    fn deref(&self) -> &Sketch {
        &self.sketch
    }
}

impl Body {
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
    /// How many workgroups it has, or threads if it is free, if that fits in a `u32` in every run.
    pub fn units(&self, params: &mut ParamTable) -> Option<Extent> {
        match self.kernel.workgroup {
            _ if self.grid.iter().any(|extent| matches!(extent, Count::Stored(_))) => None,
            // Lowering has limited them, and passes only cut them down.
            None => params.bounded_product(&self.grid),
            Some(_) => params.product(&self.grid),
        }
    }

    pub fn domain(&self) -> Domain {
        Domain { workgroup: self.kernel.workgroup, grid: self.grid.map(|extent| extent.fixed()) }
    }

    /// In a workgroup, or 1 for a free kernel.
    pub fn group_threads(&self) -> u32 {
        self.kernel.workgroup.map_or(1, |size| size.iter().product())
    }

    pub fn sites(&self) -> Sites {
        Sites::new(&self.kernel, self.domain())
    }

    /// The binding that an access goes to, if it goes to one.
    pub fn binding(&self, site: &Site) -> Option<usize> {
        if let Memory::Binding(slot) = self.kernel.memories[site.access.memory] { Some(slot as usize) } else { None }
    }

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
        Body {
            size: self.kernel.size(),
            sketch: self,
            footprints,
            width,
            work,
            transfer: None,
            product: None,
            is_sequel: false,
            tiling: OnceLock::new(),
        }
    }

    /// `bytes_by_thread` has what one thread reads of each binding, and what it writes.
    fn work(&self, sites: &Sites, footprints: &[Footprint], bytes_by_thread: &[[f64; 2]]) -> Work {
        let traffic = || {
            footprints.iter().zip(bytes_by_thread).flat_map(|(footprint, each)| {
                [false, true].map(|writes| (footprint.reach(writes), each[usize::from(writes)]))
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

    /// How the threads of a launch are numbered, if its kernel has the values to say it with.
    pub fn numbering(&self, sites: &Sites) -> Option<Numbering> {
        let Sketch { kernel, grid, .. } = self;
        let id = |axis| sites.id(Builtin::GlobalId(axis));
        let is_flat = |axis: u8| sites.domain.range(Builtin::GlobalId(axis)).hi == 0;
        let coordinate =
            |axis| if is_flat(axis) { Some(Form::default()) } else { id(axis).map(|id| Form::term(id, 1)) };
        if is_flat(1) && is_flat(2) {
            return Some(Numbering { number: coordinate(0)?, width: None });
        }
        if kernel.workgroup.is_some() {
            // Its rows are padded to whole workgroups. The width that counts is the one that its stores have.
            let (x, y) = (id(0)?, id(1).filter(|_| is_flat(2))?);
            let mut stores = sites.sites.iter().filter(|site| site.writes && self.binding(site).is_some());
            let width = stores.find_map(|site| site.index.coefficient(y).checked_div(site.index.coefficient(x)))?;
            let threads = |axis| sites.domain.range(Builtin::GlobalId(axis)).count();
            let width = u32::try_from(width).ok().filter(|&width| (1..=threads(0)).contains(&width.into()))?;
            let number = Form::term(x, 1).plus(width.into(), &Form::term(y, 1));
            return (threads(1) * i128::from(width) <= u32::MAX.into())
                .then_some(Numbering { number, width: Some(width) });
        }
        grid.iter().filter_map(Count::fixed).try_fold(1, u32::checked_mul)?;
        let extent = |axis: usize| match grid[axis] {
            Count::Fixed(count) => Some(Form::constant(count.into())),
            Count::Param(slot) => self.param_value(slot).map(|value| Form::term(value, 1)),
            Count::Stored(_) => None,
        };
        let row = if is_flat(2) { coordinate(1)? } else { coordinate(1)?.plus(1, &extent(1)?.times(&coordinate(2)?)?) };
        Some(Numbering { number: coordinate(0)?.plus(1, &extent(0)?.times(&row)?), width: None })
    }

    /// The value that holds a param, if the kernel uses it.
    pub fn param_value(&self, slot: Slot) -> Option<Value> {
        self.kernel.body.iter().find_map(|stmt| match stmt.kind {
            StmtKind::Let(value, Op::Param(found)) if found as usize == slot.index() => Some(value),
            _ => None,
        })
    }
}
