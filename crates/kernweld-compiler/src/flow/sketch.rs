//! A kernel with its grid.

use super::{Count, Extent, Extents, ParamTable, Slot};
use crate::Id;
use crate::analysis::{Domain, Form, Numbering, Site, Sites};
use crate::ir::{Binary, Builtin, Kernel, Op, StmtKind, Value, walk};

/// A kernel that a pass is working on.
#[derive(Clone, Debug)]
pub struct Sketch {
    /// Each of its bindings has at most one memory.
    pub kernel: Kernel,
    pub grid: Extents,
    /// The bytes in each binding.
    pub lengths: Vec<u64>,
}

impl Sketch {
    pub fn fixed_grid(&self) -> Option<[u32; 3]> {
        let [x, y, z] = self.grid.map(|extent| extent.fixed());
        Some([x?, y?, z?])
    }

    pub fn has_stored_grid(&self) -> bool {
        self.grid.iter().any(Count::is_stored)
    }

    /// How many workgroups it has, or threads if it is free, if that fits in a `u32` in every run.
    pub fn units(&self, params: &mut ParamTable) -> Option<Extent> {
        match self.kernel.workgroup {
            _ if self.has_stored_grid() => None,
            // Lowering has limited them, and passes only cut them down.
            None => params.bounded_product(&self.grid),
            Some(_) => params.product(&self.grid),
        }
    }

    pub fn domain(&self) -> Domain {
        Domain { workgroup: self.kernel.workgroup, grid: self.grid.map(|extent| extent.fixed()) }
    }

    /// The threads in a workgroup, or 1 for a free kernel.
    pub fn group_threads(&self) -> u32 {
        self.kernel.workgroup.map_or(1, |size| size.iter().product())
    }

    pub fn sites(&self) -> Sites {
        Sites::new(&self.kernel, self.domain())
    }

    /// The binding that an access goes to, if it goes to one.
    pub fn binding(&self, site: &Site) -> Option<usize> {
        self.kernel.binding_of(site.access.memory)
    }

    /// The result and the divisor of each `id / d` and `id % d`.
    pub fn divisions(&self, id: Builtin) -> Vec<[Value; 2]> {
        let (definitions, mut found) = (self.kernel.definitions(), Vec::new());
        walk(&self.kernel.body, &mut |stmt| {
            if let StmtKind::Let(result, Op::Binary(Binary::Div | Binary::Rem, dividend, divisor)) = stmt.kind
                && definitions[dividend] == Some(Op::Builtin(id))
            {
                found.push([result, divisor]);
            }
        });
        found
    }

    /// The divisors of [`Sketch::divisions`], where they are constants.
    pub fn divisors(&self, id: Builtin) -> Vec<Option<u32>> {
        let definitions = self.kernel.definitions();
        let constant =
            |[_, by]: [Value; 2]| if let Some(Op::Const(by)) = definitions[by] { Some(by as u32) } else { None };
        self.divisions(id).into_iter().map(constant).collect()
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
