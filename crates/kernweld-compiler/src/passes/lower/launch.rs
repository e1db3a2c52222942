//! Lowers one launch.

use std::sync::Arc;

use super::bind::{Bound, Source, bind};
use super::{Lowering, barriers, contract, hoist, regrid, support, tables, workgroup_memory};
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::flow::{Body, Count, Extents, Item, Origin, OriginKind, ParamTable, Sketch, Task, Transfer, Word, slot_of};
use crate::graph::{Argument, BufferId, Element, Field, Function, Grid, Launch, Scalar, Slice, Vouched};
use crate::ir::{Binary, verify};
use crate::passes::Pass;
use crate::passes::simplify::{simplify, simplify_keeping_loops};

/// What a launch may yet have to bind: a loop's flag, a branch's condition, and the counts of its grid.
const CONTROL_BINDINGS: usize = 3;

/// All that a launch's body depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Signature {
    /// By address: the graph keeps it alive.
    function: *const Function,
    grid: Extents,
    /// Whether the grid counts threads, and not workgroups.
    counts_threads: bool,
    arguments: Vec<Bound>,
    lengths: Vec<u64>,
}

impl Lowering<'_, '_> {
    pub(super) fn launch(&mut self, launch: &Launch, origin: Origin, items: &mut Vec<Item>) -> Result<()> {
        let mut buffers = Vec::new();
        let arguments = (launch.arguments.iter())
            .map(|argument| match argument {
                Argument::Buffer(slice) => {
                    Bound::Bytes { slot: slot_of(&mut buffers, slice.buffer), start: slice.start, len: slice.len }
                }
                Argument::Values(fields) => Bound::Values(
                    fields
                        .iter()
                        .map(|field| (field.offset, field.element, self.source(field, &mut buffers)))
                        .collect(),
                ),
            })
            .collect();
        let grid = match launch.grid {
            Grid::Threads(counts) | Grid::Groups(counts) => counts.map(|count| self.extent(count, origin.span)),
            Grid::Indirect(counts) => {
                // A launch may store to its own counts, while workgroups that start later have yet to read them.
                let (kernel, counts) = (&launch.function.kernel, Slice { len: 12, ..counts });
                let written = kernel.written_memories();
                let mut outputs = written.ids().filter(|&id| written[id]).filter_map(|id| kernel.binding_of(id));
                let changes_counts = outputs
                    .any(|slot| matches!(launch.arguments[slot], Argument::Buffer(slice) if slice.overlaps(counts)));
                let aside = Origin { name: format!("counts of {}", origin.name), kind: OriginKind::Control, ..origin };
                let counts = if changes_counts { self.snapshot(counts, aside, items) } else { counts };
                [0, 1, 2].map(|axis| {
                    Count::Stored(Word { allocation: counts.buffer, index: (counts.start / 4) as u32 + axis })
                })
            }
        };
        let signature = Signature {
            function: Arc::as_ptr(&launch.function),
            grid,
            counts_threads: matches!(launch.grid, Grid::Threads(_)),
            arguments,
            lengths: buffers.iter().map(|&buffer| self.flow.buffers[buffer].bytes()).collect(),
        };
        let (body, table) = match self.launches.get(&signature) {
            Some(known) => known.clone(),
            None => {
                let (body, table) = self
                    .specialize(&launch.function, &signature, origin.span)
                    .map_err(|error| error.label(origin.span, "launched here"))?;
                let body = Arc::new(vouch(body, &launch.vouched, &signature.arguments));
                let table = table.map(|bytes| self.table(bytes, &launch.function.name));
                self.launches.insert(signature.clone(), (Arc::clone(&body), table));
                (body, table)
            }
        };
        buffers.extend(table);
        let mut task = Task::new(&body, buffers, origin);
        if signature.counts_threads && grid.iter().any(Count::is_stored) {
            self.count_workgroups(&mut task, items);
        }
        if !task.body.grid.contains(&Count::Fixed(0)) {
            items.push(Item::Task(task));
        }
        Ok(())
    }

    fn source(&mut self, field: &Field, buffers: &mut Vec<BufferId>) -> Source {
        match field.value {
            Scalar::Fixed(number) => Source::Bits(field.element.encode(number).unwrap_or_default()),
            Scalar::Param(param) => Source::Param(self.flow.params.param(param, field.element, field.span)),
            Scalar::Counter(counter) => Source::Counter { slot: slot_of(buffers, self.counter(counter)) },
        }
    }

    /// Where a loop's counter counts a launch's threads, works out the workgroups on the device first.
    fn count_workgroups(&mut self, task: &mut Task, items: &mut Vec<Item>) {
        let mut sketch = Sketch::clone(&task.body);
        for (extent, size) in sketch.grid.iter_mut().zip(sketch.kernel.workgroup.unwrap_or([1; 3])) {
            if let Count::Stored(word) = extent
                && size > 1
            {
                let name = format!("workgroups of {}", task.name());
                let groups = self.flow.add_buffer(name.clone(), Element::U32, 1);
                let [from, to] = [word.allocation, groups].map(|buffer| Slice { buffer, start: 0, len: 4 });
                let origin = Origin { name, span: task.span(), kind: OriginKind::Control };
                self.transfer(Transfer::DivCeil { from, to, by: size }, origin, items);
                word.allocation = groups;
            }
        }
        task.body = sketch.finish();
    }

    /// With the bytes of its last binding, if that is for [constant arrays](tables).
    fn specialize(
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
        let kernel = bind(function, &signature.arguments, &signature.lengths, params)?;
        let mut sketch = Sketch { kernel, grid, lengths: signature.lengths.clone() };

        // These come before anything that can be switched off, so that the bits of a result do not depend on it.
        let settle_floats = |sketch: &mut Sketch, params: &mut ParamTable| {
            hoist::hoist_params(&mut sketch.kernel, params);
            if target.fma {
                contract::contract(&mut sketch.kernel);
            }
        };
        let mut split = None;
        if regrid::is_one_loop(&sketch) {
            let mut rolled = sketch.clone();
            simplify_keeping_loops(&mut rolled, params);
            settle_floats(&mut rolled, params);
            split = regrid::thread_for_each_pass(&rolled, params);
            sketch = if split.is_some() { rolled } else { sketch };
        }
        if split.is_none() {
            simplify(&mut sketch, params);
            settle_floats(&mut sketch, params);
        }

        if let Some(split) = split.filter(|_| self.context.runs(Pass::Regrid)) {
            let threads = split.grid;
            sketch = split;
            regrid::free(&mut sketch, threads, threads, params, span);
        } else if self.context.runs(Pass::Regrid) && regrid::can_free(&sketch) {
            let threads = [0, 1, 2].map(|axis| params.combine(Binary::Mul, grid[axis], size[axis]));
            regrid::free(
                &mut sketch,
                threads,
                if signature.counts_threads { signature.grid } else { threads },
                params,
                span,
            );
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
        let has_room = sketch.lengths.len() + CONTROL_BINDINGS < target.limits.max_bindings as usize;
        let table = has_room.then(|| tables::extract(&mut sketch)).flatten();
        if table.is_some() {
            simplify(&mut sketch, params);
        }
        support::check_kernel(&sketch.kernel, function, target)?;
        debug_assert_eq!(verify(&sketch.kernel), Ok(()));
        Ok((sketch.analyze(), table))
    }
}

fn vouch(mut body: Body, vouched: &Vouched, arguments: &[Bound]) -> Body {
    let bytes = |argument: usize| match arguments[argument] {
        Bound::Bytes { slot, start, len } => (slot as usize, start..start + len),
        Bound::Values(_) => unreachable!("a library vouches only for buffers"),
    };
    for (slot, range) in vouched.overwrites.iter().map(|&argument| bytes(argument)) {
        body.footprints[slot].overwritten.insert(range);
    }
    let place = |(argument, offset)| (bytes(argument).0, bytes(argument).1.start + offset);
    Body { product: vouched.product.map(|product| product.placed(place)), ..body }
}
