//! Lets a kernel that stores only to the interior of an array store its border too (part of the pass `copies`, on
//! the CPU).
//!
//! The border keeps what it held before, so the launch that put it there has to stay, and the array is live all the
//! time. Where the border's contents are known, the kernel can store them itself. It then overwrites the whole array.
//!
//! A border of zeros is known if no launch ever stores anything else there. The zeroing then becomes a dead store:
//!
//! ```text
//! r[i] = 0                                 =>    r[i] = 0                                  now dead
//! if interior: r[i] = f(u, neighbours)           r[i] = if interior { f(u, neighbours) } else { 0 }
//! ```
//!
//! After a copy, the border is also in the other buffer. The copy's source is then dead, so double buffering removes it:
//!
//! ```text
//! copy p to old                            =>    copy p to old
//! if interior: p[i] = f(old, neighbours)         p[i] = if interior { f(old, neighbours) } else { old[i] }
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::blocks::for_each_block;
use super::loops::copy_kernels::as_copies;
use super::memory::copies::whole_buffers;
use super::memory::dead_stores::{Removable, remove_dead_stores};
use super::stencils::{Effect, Grid, may_be_stencil};
use crate::analysis::{Bounds, Layout, Region};
use crate::flow::{Body, ByBody, Count, Flow, Item, Sketch, Task, Transfer, for_each_task, slot_of};
use crate::graph::{BufferId, Role};
use crate::ir::{Access, Binary, Builtin, Emit, Unary};
use crate::passes::simplify::simplify;
use crate::passes::transfers::Transfers;
use crate::passes::{Context, Pass, Tally};
use crate::target::Machine;

/// A smaller array is zeroed or copied too soon to gain anything.
const MIN_THREADS: f64 = 16384.0;
/// The statements of all the kernels that are looked at. It bounds the time that a graph of thousands takes.
const EFFORT: usize = 50_000;

/// The box of an array that a launch stores to, all of it and nothing else.
#[derive(Clone, Copy, PartialEq)]
struct Interior {
    layout: Layout,
    bounds: Bounds,
}

#[derive(Default)]
struct Borders {
    /// The key is a binding.
    interiors: ByBody<usize, Option<Interior>>,
    /// The key is the binding that gets a border, and the one that it is copied from.
    completed: ByBody<(usize, Option<usize>), Arc<Body>>,
    /// How much of [`EFFORT`] is used up.
    spent: usize,
}

/// Completes the stores to arrays whose borders are zero. It follows fusion, which copes better with a kernel as it was.
pub fn store_zero_borders(flow: &mut Flow, context: &mut Context<'_>) {
    if context.target.machine != Machine::Host || !context.runs(Pass::Zeroing) {
        return;
    }
    let mut borders = Borders::default();
    let zeros = borders.with_zero_borders(flow, context);
    if zeros.is_empty() {
        return;
    }
    for_each_block(flow, context, |items, _, flow, context| {
        for item in items {
            let Item::Task(task) = item else { continue };
            for slot in 0..task.buffers.len() {
                if zeros.contains(&task.buffers[slot]) {
                    borders.complete(task, slot, None, flow, context);
                }
            }
        }
    });
    remove_dead_stores(flow, Removable::Zeroing, context);
}

/// Completes the stores to arrays that have just been copied.
pub fn store_copied_borders(flow: &mut Flow, context: &mut Context<'_>) {
    if context.target.machine != Machine::Host {
        return;
    }
    let (mut borders, mut transfers) = (Borders::default(), Transfers::new(context.target.limits));
    for_each_block(flow, context, |items, _, flow, context| {
        // For each buffer, another that has had the same contents since the last launch that touched the first.
        let mut copies = BTreeMap::<BufferId, BufferId>::new();
        for item in items {
            let before = item.clone();
            if let Item::Task(task) = item {
                for slot in 0..task.buffers.len() {
                    let copy = copies.get(&task.buffers[slot]).copied();
                    if copy.is_some_and(|copy| task.written().all(|own| own != copy)) {
                        borders.complete(task, slot, copy, flow, context);
                    }
                }
            }
            before.for_each_use(&mut |buffer, found| {
                copies.retain(|&original, &mut copy| original != buffer && (copy != buffer || !found.writes));
            });
            let spelled_out = before.as_task().and_then(|task| as_copies(task, &mut transfers, flow));
            for task in spelled_out.unwrap_or_else(|| vec![before]).iter().filter_map(Item::as_task) {
                if let Some(([from, to], false)) = whole_buffers(task, flow) {
                    copies.insert(from, to);
                }
            }
        }
    });
}

impl Borders {
    /// The buffers that start as zero, and outside whose interior nothing but zeros is ever stored.
    fn with_zero_borders(&mut self, flow: &Flow, context: &mut Context<'_>) -> BTreeSet<BufferId> {
        let starts_as_zero = |buffer: BufferId| {
            matches!(flow.buffers[buffer].role, Role::Temp | Role::Output)
                && flow.unwritten.iter().all(|end| end.buffer != buffer)
        };
        // A buffer that has no single interior is mapped to `None`.
        let (mut interiors, mut exchanges) = (BTreeMap::<BufferId, Option<Interior>>::new(), Vec::new());
        let meet = |interiors: &mut BTreeMap<_, _>, buffer, found: Option<Interior>| {
            let known = interiors.entry(buffer).or_insert(found);
            *known = found.filter(|_| *known == found && starts_as_zero(buffer));
        };
        for_each_task(&flow.items, &mut |task| match (task.transfer(), whole_buffers(task, flow)) {
            (Some(Transfer::Fill { bits: 0, .. }), _) => {}
            (_, Some((pair, _))) => exchanges.push(pair),
            _ => {
                for slot in (0..task.buffers.len()).filter(|&slot| task.body.footprints[slot].writes()) {
                    let buffer = task.buffers[slot];
                    let is_hopeful = starts_as_zero(buffer) && interiors.get(&buffer) != Some(&None);
                    let found = is_hopeful.then(|| self.interior(task, slot, flow, context)).flatten();
                    meet(&mut interiors, buffer, found);
                }
            }
        });
        // Buffers that are swapped or copied have to agree.
        for &buffer in exchanges.iter().flatten().filter(|&&buffer| !starts_as_zero(buffer)) {
            interiors.insert(buffer, None);
        }
        while let Some(&pair) = exchanges.iter().find(|[a, b]| interiors.get(a) != interiors.get(b)) {
            for [to, from] in [pair, [pair[1], pair[0]]] {
                interiors.get(&from).copied().inspect(|&found| meet(&mut interiors, to, found));
            }
        }
        interiors.into_iter().filter_map(|(buffer, interior)| interior.map(|_| buffer)).collect()
    }

    fn interior(&mut self, task: &Task, slot: usize, flow: &Flow, context: &mut Context<'_>) -> Option<Interior> {
        let (body, buffer) = (&task.body, task.buffers[slot]);
        let is_large = body.work.threads >= MIN_THREADS || !context.runs(Pass::CostModel);
        let is_partial = !body.footprints[slot].overwritten.covers(0..body.lengths[slot]);
        let is_whole_buffer = body.lengths[slot] == flow.buffers[buffer].bytes();
        (is_large && is_partial && is_whole_buffer && may_be_stencil(task) && body.transfer.is_none()).then_some(())?;
        self.interiors.recall(body, slot, || {
            self.spent += body.size;
            (self.spent < EFFORT).then_some(())?;
            let grids = Grid::guesses(&[task], flow, &mut context.memo.stencils);
            let layout = Layout { origin: [0; 3], scale: 1, ..*grids.first()?.layouts.get(&buffer)? };
            let Effect { written, provided, .. } = Effect::of(body, slot, &layout);
            let bounds = *written[0].boxes().first()?;
            let is_box = |region: &Region| region.boxes() == [bounds];
            let is_whole_array = layout.cells() as u64 * layout.cell.size() == body.lengths[slot];
            let is_most = 2 * bounds.volume() > layout.bounds().volume();
            (written.iter().chain(&provided).all(is_box) && is_whole_array && is_most)
                .then_some(Interior { layout, bounds })
        })
    }

    /// Has a task store the border of one binding, if it only stores to that. The border is `copy`'s, or else zero.
    fn complete(
        &mut self,
        task: &mut Task,
        slot: usize,
        copy: Option<BufferId>,
        flow: &Flow,
        context: &mut Context<'_>,
    ) {
        let (footprints, lengths) = (&task.body.footprints, &task.body.lengths);
        let only_stores = footprints[slot].writes() && footprints[slot].uses.iter().all(|found| !found.reads);
        // On a wider grid, the threads would no longer own the elements of an array that has no border.
        let is_alike = |(own, &length): (usize, &u64)| {
            length == lengths[slot] || !footprints[own].writes() && Some(task.buffers[own]) != copy
        };
        let has_room = task.buffers.len() + 2 < context.target.limits.max_bindings as usize;
        if !(only_stores && lengths.iter().enumerate().all(is_alike) && has_room) {
            return;
        }
        let Some(interior) = self.interior(task, slot, flow, context) else { return };
        let source = copy.map(|copy| slot_of(&mut task.buffers, copy) as usize);
        let body = &task.body;
        task.body = self.completed.recall(body, (slot, source), || with_border(body, slot, source, interior, flow));
        let (name, buffer) = (task.name(), &flow.buffers[task.buffers[slot]].name);
        let contents = copy.map_or("zero".into(), |copy| format!("that of `{}`", flow.buffers[copy].name));
        context.decide(Tally::None, format!("let {name} store the border of `{buffer}` too: it is {contents}"));
    }
}

/// The body on a grid that has a thread for each element of the array. Those outside the interior store to it.
fn with_border(body: &Body, slot: usize, source: Option<usize>, interior: Interior, flow: &Flow) -> Arc<Body> {
    let (Interior { layout, bounds }, grid) = (interior, body.fixed_grid().unwrap_or_default());
    let mut sketch = Sketch::clone(body);
    sketch.grid = [0, 1, 2].map(|axis| Count::Fixed(grid[axis].max(layout.extents[axis])));
    sketch.lengths.extend((source == Some(body.lengths.len())).then_some(body.lengths[slot]));
    sketch.kernel.rebuild(|cursor, old| {
        let ids = cursor.ids(Builtin::GlobalId);
        let boxes = [Bounds::of_size(layout.extents), bounds, Bounds::of_size(grid)];
        let [in_array, in_interior, in_grid] = boxes.map(|Bounds(ranges)| {
            cursor.all_within(ids.into_iter().zip(ranges.map(|range| range.lo as u32..range.hi as u32 + 1)))
        });
        let outside = cursor.unary(Unary::Not, in_interior);
        let in_border = cursor.binary(Binary::And, in_array, outside);
        cursor.when(in_border, |cursor| {
            let element = cursor.number_in(ids, layout.extents);
            let first = cursor.binary_u32(Binary::Mul, element, layout.interleaved);
            for channel in 0..layout.channels() {
                let index = cursor.binary_u32(Binary::Add, first, layout.first_cell(channel) as u32);
                let [to, from] = [Some(slot), source].map(|slot| {
                    let memory = cursor.kernel().binding_memory(slot? as u32);
                    Some(Access { memory, ty: layout.cell, index, guard: None })
                });
                let value = match from {
                    Some(from) => cursor.load(from),
                    None => cursor.constant(layout.cell, 0),
                };
                to.into_iter().for_each(|to| cursor.store(to, value));
            }
        });
        cursor.when(in_grid, |cursor| cursor.append(old));
    });
    simplify(&mut sketch, &flow.params);
    let mut completed = sketch.analyze().doing_the_work_of(body);
    completed.footprints[slot].overwritten.insert(0..body.lengths[slot]);
    Arc::new(completed)
}
