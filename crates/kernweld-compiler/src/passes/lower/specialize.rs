//! Specialization, or partial evaluation, of one kernel for one launch. With its lengths and fixed arguments as
//! constants, most bounds checks fold away and the analysis sees the indices.
//!
//! ```text
//! if i < len(y): y[i] = gain * x[i]         =>    y[i] = 2 * x[i]
//! with 64 threads, len(y) = 64, gain = 2
//! ```
//!
//! The steps, in order:
//!
//! - [`bind`](super::bind) substitutes the arguments;
//! - [`hoist`] and [`contract`] settle how floats are rounded;
//! - [`held`] puts in the lengths that the plan is for;
//! - [`regrid`] frees the kernel from its workgroups, or else [`barriers`] and [`workgroup_memory`] make those safe;
//! - [`tables`] moves constant arrays out, and [`support`] refuses what the device lacks;
//! - [`subgroups`] adds to the analysis what the device's subgroups show.

use super::bind::{Bound, bind};
use super::launch::Signature;
use super::{Lowering, barriers, contract, held, hoist, regrid, subgroups, support, tables, workgroup_memory};
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::flow::{Body, Count, Extents, ParamTable, Sketch};
use crate::graph::Function;
use crate::ir::{Binary, Kernel, Op, StmtKind, any_stmt, verify, walk_mut};
use crate::passes::Pass;
use crate::passes::simplify::{simplify, simplify_keeping_loops};

/// What a launch may yet have to bind: a loop's flag, a branch's condition, and the counts of its grid.
const CONTROL_BINDINGS: usize = 3;

impl Lowering<'_, '_> {
    /// Gives the launch's body. If its last binding is for [constant arrays](tables), it also gives their bytes.
    pub(super) fn specialize(
        &mut self,
        function: &Function,
        signature: &Signature,
        span: Span,
    ) -> Result<(Body, Option<Vec<u8>>)> {
        let (params, target) = (&mut self.flow.params, self.context.target);
        support::check_workgroup_size(function, target)?;
        let size = function.kernel.workgroup.unwrap_or([1; 3]).map(Count::Fixed);
        let mut grid = signature.grid;
        for (extent, size) in grid.iter_mut().zip(size).filter(|(extent, _)| !extent.is_stored()) {
            *extent = if signature.counts_threads { params.div_ceil(*extent, size) } else { *extent };
            if params.limited_product(&[*extent, size], span).is_none() {
                return Err(Diagnostic::unsupported(
                    span,
                    format!("this launch has more than {} threads along one axis", u32::MAX),
                ));
            }
        }
        let mut kernel = bind(function, &signature.arguments, &signature.lengths, params)?;
        drop_surrogates(&mut kernel);
        let mut sketch = Sketch { kernel, grid, lengths: signature.lengths.clone() };

        // These come before anything that can be switched off, so that the bits of a result do not depend on it.
        let settle_floats = |sketch: &mut Sketch, params: &mut ParamTable| {
            hoist::hoist_params(&mut sketch.kernel, params);
            if target.fma && !signature.is_contracted {
                contract::contract(&mut sketch.kernel);
            }
        };
        let mut split = None;
        if regrid::is_one_loop(&sketch) {
            let mut rolled = sketch.clone();
            simplify_keeping_loops(&mut rolled, params);
            settle_floats(&mut rolled, params);
            split = regrid::thread_for_each_iteration(&rolled, params);
            sketch = if split.is_some() { rolled } else { sketch };
        }
        if split.is_none() {
            simplify(&mut sketch, params);
            settle_floats(&mut sketch, params);
        }

        [&mut sketch].into_iter().chain(&mut split).for_each(|sketch| held::in_kernel(sketch, params));
        let [grid, asked] = [grid, signature.grid].map(|grid| held::in_grid(grid, params));

        if let Some(split) = split.filter(|_| self.context.runs(Pass::Regrid)) {
            let threads = split.grid;
            sketch = split;
            regrid::free(&mut sketch, threads, threads, params, span);
        } else if self.context.runs(Pass::Regrid) && regrid::can_free(&sketch) {
            let threads = [0, 1, 2].map(|axis| params.combine(Binary::Mul, grid[axis], size[axis]));
            regrid::free(&mut sketch, threads, if signature.counts_threads { asked } else { threads }, params, span);
        } else {
            if let Some(barrier) = barriers::converge(&mut sketch.kernel) {
                self.context.warn(
                    Diagnostic::input(
                        barrier,
                        format!("some threads of `{}` may not reach this barrier", function.name),
                    )
                    .note("those that do not count as arrived"),
                );
            }
            simplify(&mut sketch, params);
            if workgroup_memory::zero(&mut sketch, self.context.runs(Pass::Zeroing)) {
                simplify(&mut sketch, params);
            }
        }
        let has_room =
            sketch.lengths.len() + self.counters.len() + CONTROL_BINDINGS < target.limits.max_bindings as usize;
        let table = has_room.then(|| tables::extract(&mut sketch)).flatten();
        if table.is_some() {
            simplify(&mut sketch, params);
        }
        support::check_kernel(&sketch.kernel, function, target)?;
        debug_assert_eq!(verify(&sketch.kernel), Ok(()));
        Ok((subgroups::prove_overwritten(sketch.analyze(), target.machine, params), table))
    }
}

fn drop_surrogates(kernel: &mut Kernel) {
    walk_mut(&mut kernel.body, &mut |stmt| {
        if let StmtKind::Let(result, Op::Binary(Binary::WithGradient, value, _)) = stmt.kind {
            stmt.kind = StmtKind::Let(result, Op::Bitcast(value));
        }
    });
}

/// A kernel as far as it can be specialized and still be launched by a graph: its params are those of its arguments, and a grid
/// that is not fixed stays as it is. `grid` counts workgroups.
pub fn standalone(
    function: &Function,
    arguments: &[Bound],
    lengths: &[u64],
    grid: Extents,
    params: &mut ParamTable,
    contracts: bool,
) -> Result<Sketch> {
    let mut sketch = Sketch { kernel: bind(function, arguments, lengths, params)?, grid, lengths: lengths.into() };
    simplify(&mut sketch, params);
    if contracts {
        contract::contract(&mut sketch.kernel);
    }
    let size = function.kernel.workgroup.unwrap_or([1; 3]);
    if let Some(groups) = sketch.fixed_grid().filter(|_| regrid::can_free(&sketch)) {
        let (mut freed, threads) = (sketch.clone(), [0, 1, 2].map(|axis| Count::Fixed(groups[axis] * size[axis])));
        regrid::free(&mut freed, threads, threads, params, function.span);
        let is_new = |kind: &StmtKind| match kind {
            StmtKind::Let(_, op @ Op::Param(_)) => {
                !any_stmt(&sketch.kernel.body, &|old| matches!(old, StmtKind::Let(_, own) if own == op))
            }
            _ => false,
        };
        if freed.fixed_grid().is_some() && !any_stmt(&freed.kernel.body, &is_new) {
            return Ok(freed);
        }
    }
    if barriers::converge(&mut sketch.kernel).is_some() {
        simplify(&mut sketch, params);
    }
    Ok(sketch)
}
