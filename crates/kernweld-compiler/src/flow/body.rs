//! A simplified kernel with its grid, and what the analysis found in it. Launches of the same shape share one.

use std::ops::Deref;
use std::sync::Arc;

use super::Extents;
use crate::Id;
use crate::analysis::{Domain, Footprint, Form, Numbering, Site, Sites};
use crate::ir::{Builtin, Kernel, Memory, Op, StmtKind, Value};
use crate::plan::Count;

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
    sketch: Sketch,
    /// One for each binding.
    pub footprints: Vec<Footprint>,
    /// For a kernel with workgroups and rows of threads, the [`Numbering::width`] that its footprints use.
    pub width: Option<u32>,
    /// In statements.
    pub size: usize,
}

impl Deref for Body {
    type Target = Sketch;

    fn deref(&self) -> &Sketch {
        &self.sketch
    }
}

impl Sketch {
    pub fn domain(&self) -> Domain {
        Domain { workgroup: self.kernel.workgroup, grid: self.grid.map(|extent| extent.fixed()) }
    }

    pub fn sites(&self) -> Sites {
        Sites::new(&self.kernel, self.domain())
    }

    /// The binding that an access goes to, if it goes to one.
    pub fn binding(&self, site: &Site) -> Option<usize> {
        if let Memory::Binding(slot) = self.kernel.memories[site.access.memory] { Some(slot as usize) } else { None }
    }

    pub fn finish(self) -> Arc<Body> {
        let sites = self.sites();
        let numbering = self.numbering(&sites);
        let mut footprints = vec![Footprint::default(); self.lengths.len()];
        let mut read_in_loop = vec![false; self.lengths.len()];
        for site in &sites.sites {
            let Some(slot) = self.binding(site) else { continue };
            let (footprint, found) =
                (&mut footprints[slot], sites.use_of(site, numbering.as_ref(), self.lengths[slot]));
            let written = footprint.writes();
            if site.writes && !written {
                footprint.overwritten = sites.overwritten(site.access.memory);
            }
            read_in_loop[slot] |= site.reads && site.loop_depth > 0;
            footprint.reads_back |=
                site.atomic || site.reads && written || site.writes && site.loop_depth > 0 && read_in_loop[slot];
            found.add_to(&mut footprint.uses);
        }
        let width = numbering.and_then(|numbering| numbering.width);
        Arc::new(Body { size: self.kernel.size(), sketch: self, footprints, width })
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
            Count::Param(slot) => param_value(kernel, slot.index()).map(|value| Form::term(value, 1)),
            Count::Stored(_) => None,
        };
        let row = if is_flat(2) { coordinate(1)? } else { coordinate(1)?.plus(1, &extent(1)?.times(&coordinate(2)?)?) };
        Some(Numbering { number: coordinate(0)?.plus(1, &extent(0)?.times(&row)?), width: None })
    }
}

fn param_value(kernel: &Kernel, slot: usize) -> Option<Value> {
    kernel.body.iter().find_map(|stmt| match stmt.kind {
        StmtKind::Let(value, Op::Param(found)) if found as usize == slot => Some(value),
        _ => None,
    })
}
