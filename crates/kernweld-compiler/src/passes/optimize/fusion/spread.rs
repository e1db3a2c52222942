//! Runs a free kernel on the workgroups of another, the *leader*, each of which takes a run of its threads, such as a row.

use std::sync::Arc;

use crate::Id;
use crate::analysis::{Form, Interval, Owner, Site, Sites, Use};
use crate::flow::{Body, Count, Extent, Extents, HostValues, ONE, ParamTable, Sketch, Slot};
use crate::ir::{Binary, Builtin, Compare, Cursor, Emit, Kernel, Op, StmtKind, Value};
use crate::passes::simplify::simplify;

/// How many lengths of run are tried.
const MAX_LENGTHS: usize = 4;
/// The loop over a longer run might wrap.
const MAX_RUN: u32 = (1 << 31) - 1;

/// Workgroup `g` takes the threads from `g * length` on.
pub(super) struct Spread<'a> {
    free: &'a Body,
    leader: &'a Body,
    length: Extent,
    /// The leader's, with more workgroups if the free kernel may need them.
    pub grid: Extents,
    runs: Extent,
    /// All the threads, if the last run may be short.
    uneven: Option<Extent>,
}

/// The lengths of run that the grids and indices of the two suggest.
pub(super) fn lengths(free: &Body, leader: &Body, params: &mut ParamTable) -> Vec<Extent> {
    let mut found = Vec::new();
    match [free, leader].map(|body| body.units(params)) {
        [Some(threads), Some(ONE)] => return vec![threads],
        [Some(Count::Fixed(threads)), Some(Count::Fixed(groups @ 1..))] if threads.is_multiple_of(groups) => {
            found.push(Count::Fixed(threads / groups));
        }
        _ => {}
    }
    found.extend((free.grid[1] != ONE).then_some(free.grid[0]));
    found.extend(divisions(free, params).into_iter().map(|(_, divisor)| divisor));
    let sites = leader.sites();
    found.extend(
        sites.sites.iter().filter(|site| leader.binding(site).is_some()).filter_map(|site| pitch(site, &sites)),
    );
    let mut lengths = Vec::new();
    for length in found {
        lengths.extend((lengths.len() < MAX_LENGTHS && !lengths.contains(&length)).then_some(length));
    }
    lengths
}

/// The result and the divisor of each `id / d` and `id % d`, in a kernel whose id is its thread's number.
fn divisions(free: &Body, params: &mut ParamTable) -> Vec<(Value, Extent)> {
    let mut host = HostValues::new(&free.kernel, params);
    let divisions = if free.grid[1..] == [ONE; 2] { free.divisions(Builtin::GlobalId(0)) } else { Vec::new() };
    divisions.into_iter().filter_map(|[result, by]| Some((result, host.extent(by, params)?))).collect()
}

/// The param that an index multiplies the workgroup's id by, and the value that holds it.
fn param_pitch(site: &Site, sites: &Sites) -> Option<(Extent, Value)> {
    let group = sites.id(Builtin::GroupId(0))?;
    site.index.atoms().find_map(|atom| {
        let Op::Param(slot) = sites.facts.op(atom)? else { return None };
        let &(product, _) = Form::term(group, 1).times(&Form::term(atom, 1))?.terms().first()?;
        (site.index.coefficient(product) == 1).then(|| (Count::Param(Slot::new(slot as usize)), atom))
    })
}

/// How far an index moves from one workgroup to the next, if it does.
fn pitch(site: &Site, sites: &Sites) -> Option<Extent> {
    let [global, group] = [Builtin::GlobalId(0), Builtin::GroupId(0)]
        .map(|builtin| sites.id(builtin).map_or(0, |id| site.index.coefficient(id)));
    let cells = u32::try_from(global * i64::from(sites.domain.workgroup?[0]) + group).ok().filter(|&cells| cells > 0);
    param_pitch(site, sites).map(|(pitch, _)| pitch).or(cells.map(Count::Fixed))
}

impl<'a> Spread<'a> {
    pub fn new(free: &'a Body, leader: &'a Body, length: Extent, params: &mut ParamTable) -> Option<Spread<'a>> {
        // The length has to be known before the run.
        (!matches!(length, Count::Param(slot) if params.counter_name(slot).is_some())).then_some(())?;
        let fits = |longest: u32| (1..=MAX_RUN).contains(&longest);
        length.fixed().or_else(|| free.storing_units()).is_some_and(fits).then_some(())?;
        let (threads, groups) = (free.units(params)?, leader.units(params)?);
        let (runs, uneven) = if free.grid[0] == length {
            (params.product(&free.grid[1..])?, None)
        } else if threads.fixed().is_none() && Some(threads) == params.product(&[length, groups]) {
            (groups, None)
        } else {
            // Dividing by 0 gives what dividing by 1 does.
            let length = params.combine(Binary::Max, length, ONE);
            (params.div_ceil(threads, length), Some(threads))
        };
        let mut grid = leader.grid;
        if runs != groups && runs.fixed().zip(groups.fixed()).is_none_or(|(runs, groups)| runs > groups) {
            (grid[1..] == [ONE; 2]).then_some(())?;
            grid[0] = params.combine(Binary::Max, runs, groups);
        }
        Some(Spread { free, leader, length, grid, runs, uneven })
    }

    /// The free kernel on the workgroups of [`Spread::grid`].
    pub fn body(&self, params: &mut ParamTable) -> Arc<Body> {
        let size = self.leader.kernel.workgroup.unwrap_or([1; 3]);
        let (in_runs, group_threads) = (self.in_runs(params), self.leader.group_threads());
        let has_spare_groups = params.product(&self.grid) != Some(self.runs);
        let mut sketch =
            Sketch { kernel: Kernel::new(Some(size)), grid: self.grid, lengths: self.free.lengths.clone() };
        sketch.kernel.rebuild(|cursor, _| {
            let group = params.emit_number(Builtin::GroupId, &self.grid, cursor);
            let runs = params.emit_extent(self.runs, cursor);
            let has_run = if has_spare_groups { cursor.compare(Compare::Lt, group, runs) } else { cursor.bool(true) };
            cursor.when(has_run, |cursor| {
                let mut end = self.emit_length(cursor, params);
                if let Some(threads) = self.uneven {
                    let (threads, first) =
                        (params.emit_extent(threads, cursor), cursor.binary(Binary::Mul, group, end));
                    let left = cursor.binary(Binary::Sub, threads, first);
                    end = cursor.binary(Binary::Min, end, left);
                }
                if self.length.fixed().is_none() {
                    // No thread past that stores.
                    end = cursor.binary_u32(Binary::Min, end, MAX_RUN);
                }
                let (lane, zero) = (cursor.local_index(size), cursor.u32(0));
                cursor.count_from(lane, end, group_threads, |cursor, offset| {
                    let body = cursor.import(&in_runs, Kernel::binding_memory);
                    cursor.with_global_id(body, [offset, group, zero]);
                });
            });
        });
        simplify(&mut sketch, params);
        sketch.finish()
    }

    fn emit_length(&self, cursor: &mut Cursor<'_>, params: &ParamTable) -> Value {
        let length = params.emit_extent(self.length, cursor);
        if self.uneven.is_some() { cursor.binary_u32(Binary::Max, length, 1) } else { length }
    }

    /// The free kernel with the place in a run for x, and the run for y. Where a length is a param, the simplifier
    /// could not take the thread's number apart again: for all it knows, that wraps.
    fn in_runs(&self, params: &mut ParamTable) -> Kernel {
        let (mut kernel, grid, divisions) = (self.free.kernel.clone(), self.free.grid, divisions(self.free, params));
        kernel.rebuild(|cursor, body| {
            let [offset, run] = [0, 1].map(|axis| cursor.builtin(Builtin::GlobalId(axis)));
            let ids = if grid[0] == self.length {
                let [y, z, _] = params.emit_coordinates(run, &[grid[1], grid[2], ONE], cursor);
                [offset, y, z]
            } else {
                let length = self.emit_length(cursor, params);
                let number = cursor.multiply_add(run, length, offset);
                params.emit_coordinates(number, &grid, cursor)
            };
            cursor.rewrite(body, &mut |cursor, kind| match kind {
                StmtKind::Let(result, Op::Builtin(Builtin::GlobalId(axis))) => {
                    cursor.define(result, ids[usize::from(axis)]);
                }
                StmtKind::Let(result, Op::Binary(op, ..)) if divisions.contains(&(result, self.length)) => {
                    cursor.define(result, if op == Binary::Div { run } else { offset });
                }
                kind => cursor.push(kind),
            });
        });
        kernel
    }

    /// One of the free kernel's uses, with the workgroup's share that follows from its threads'.
    pub fn by_workgroup(&self, found: &Use) -> Use {
        let share = |Owner { stride, offsets }: &Owner| {
            let Some(stride) = *stride else { return found.owner.clone() };
            let whole = stride.checked_mul(self.length.fixed()?.into()).filter(|whole| whole.abs() < 1 << 40)?;
            let last = whole - stride;
            Some(Owner { stride: Some(whole), offsets: offsets.start + last.min(0)..offsets.end + last.max(0) })
        };
        Use { group_owner: found.owner.as_ref().and_then(share), ..found.clone() }
    }

    /// Whether in one buffer each free thread keeps to the cell of its number, and each of the leader's workgroups to
    /// the cells of its run. An [`Owner`] cannot say that of rows whose length or number is a param.
    pub fn keeps_to_rows(&self, free_slot: usize, leader_slot: usize, params: &mut ParamTable) -> bool {
        let sites = self.leader.sites();
        let in_row = |site: &Site| {
            let size = site.access.ty.size() as i64;
            let own_cell = Some(Owner { stride: Some(size), offsets: 0..size });
            self.free.footprints[free_slot].uses.iter().all(|found| found.owner == own_cell).then_some(())?;
            let group = Form::term(sites.id(Builtin::GroupId(0))?, 1);
            if let Count::Fixed(length) = self.length {
                let columns = site.evaluate(&site.index.plus(-i64::from(length), &group));
                return Some(columns.is_within(Interval::new(0, length - 1)));
            }
            let (_, length) = param_pitch(site, &sites).filter(|(pitch, _)| *pitch == self.length)?;
            let column = site.index.plus(-1, &group.times(&Form::term(length, 1))?).as_atom()?;
            let below = Some(Op::Compare(Compare::Lt, column, length));
            Some(site.conditions.iter().any(|&condition| sites.facts.op(condition) == below))
        };
        let mut accesses = sites.sites.iter().filter(|site| self.leader.binding(site) == Some(leader_slot));
        self.leader.grid[1..] == [ONE; 2]
            && accesses.all(|site| in_row(site) == Some(true))
            // So no index wraps.
            && params.product(&[self.length, self.leader.grid[0]]).is_some()
    }

    /// Corrects the estimate of a fused body's work: a loop to a param is taken to be short, whereas a free kernel is
    /// taken to fill its buffers.
    pub fn settle(&self, fused: &mut Body) {
        if self.length.fixed().is_none() || self.runs.fixed().is_none() {
            let (work, parts) = (&mut fused.work, [self.free.work, self.leader.work]);
            let runs = self.length.fixed().map_or(1.0, |length| self.free.work.threads / f64::from(length));
            work.threads = work.threads.max(runs * f64::from(self.leader.group_threads()));
            let operations: f64 = parts.iter().map(|part| part.operations * part.threads).sum();
            work.operations = work.operations.max(operations / work.threads);
            work.bytes = parts.iter().map(|part| part.bytes).fold(work.bytes, f64::max);
        }
    }
}
