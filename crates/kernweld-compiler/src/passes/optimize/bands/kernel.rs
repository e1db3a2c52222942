//! Writes the kernel in which each workgroup takes a band of rows through the stages.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::chain::{BandStage, Chain};
use super::prefetch::{self, RATE_UNIT, Stretch};
use super::schedule::{Schedule, THREADS, Timing};
use super::storage::Storage;
use crate::Id;
use crate::analysis::{Footprint, Use};
use crate::flow::{Body, Count, ParamTable, Sketch, Slot, Task, origins_of, slot_of};
use crate::graph::BufferId;
use crate::ir::{
    Access, Binary, Builtin, Compare, Cursor, Emit, Fence, Kernel, Memory, MemoryId, Op, StmtKind, Type, Value,
    walk_mut,
};
use crate::passes::simplify::simplify_for_any_size;

/// The launch over the bands, and the one over the seams if there are any. `counter` is that of the loop whose
/// iterations the stages are. It will count these launches instead.
pub fn build(chain: &Chain<'_>, schedule: &Schedule, counter: Option<Slot>, params: &ParamTable) -> Vec<Task> {
    let (mut buffers, mut lengths, mut footprints) = (Vec::new(), Vec::new(), Vec::<Footprint>::new());
    for BandStage { task, .. } in chain.stages {
        for ((&buffer, own), &bytes) in task.buffers.iter().zip(&task.body.footprints).zip(&task.body.lengths) {
            if matches!(schedule.storage.get(&buffer), Some(Storage::Window(_))) {
                continue;
            }
            for found in &own.uses {
                let slot = slot_of(&mut buffers, buffer) as usize;
                lengths.resize(buffers.len(), 0);
                lengths[slot] = bytes.max(lengths[slot]);
                footprints.resize(buffers.len(), Footprint::default());
                let footprint = &mut footprints[slot];
                footprint.reads_back |= own.reads_back || footprint.writes();
                Use { owner: None, ..found.clone() }.add_to(&mut footprint.uses);
                if schedule.work.len() == 1 && found.writes {
                    footprint.overwritten.extend(&own.overwritten);
                }
            }
        }
    }
    let kernels = folded_kernels(chain.stages, schedule, params);
    let stretches = prefetch::share_out(chain.stages, &schedule.streams, params.is_resizable);
    let origins = origins_of(chain.stages.iter().map(|stage| &*stage.task));
    let task = |(&work, is_sequel)| {
        let mut kernel = Kernel::new(Some([THREADS, 1, 1]));
        let mut memories: BTreeMap<BufferId, MemoryId> =
            (0..).zip(&buffers).map(|(slot, &buffer)| (buffer, kernel.binding_memory(slot))).collect();
        let mut footprints = footprints.clone();
        for (&buffer, storage) in &schedule.storage {
            if let Storage::Window(window) = storage {
                let memory = Memory::Workgroup { ty: window.ty, len: window.cells(), zeroed: false };
                memories.insert(buffer, kernel.memories.push(memory));
            } else if let Some(slot) = buffers.iter().position(|&own| own == buffer) {
                footprints[slot] = of_folded(&footprints[slot], lengths[slot], is_sequel);
            }
        }
        let (kernels, stretches) = (&kernels[..], &stretches[..]);
        let writer = Writer { chain, schedule, kernels, stretches, memories, counter, is_seam: is_sequel };
        kernel.rebuild(|cursor, _| writer.band(cursor));
        let sketch =
            Sketch { kernel, grid: [schedule.bands, chain.layers, 1].map(Count::Fixed), lengths: lengths.clone() };
        let body = Body { is_sequel, is_banded: true, ..Body::new(sketch, footprints, work) };
        Task { body: Arc::new(body), buffers: buffers.clone(), origins: origins.clone() }
    };
    schedule.work.iter().zip([false, true]).map(task).collect()
}

/// A folded temporary may be touched anywhere. Its life starts with the bands, and ends with the seams.
fn of_folded(old: &Footprint, bytes: u64, is_seam: bool) -> Footprint {
    let uses = [Use::of(0..bytes, is_seam, true, old.uses[0].span)].into();
    let overwritten = (!is_seam).then_some(0..bytes).into_iter().collect();
    Footprint { uses, overwritten, reads_back: true, ..Footprint::default() }
}

/// Each stage's kernel, with the indices that its temporaries have once they are folded.
fn folded_kernels(stages: &[BandStage], schedule: &Schedule, params: &ParamTable) -> Vec<Kernel> {
    let mut kernels: Vec<Kernel> = Vec::new();
    for BandStage { task, rows, .. } in stages {
        let is_same = |other: &BandStage| Arc::ptr_eq(&other.rows, rows) && other.task.buffers == task.buffers;
        if let Some(earlier) = stages[..kernels.len()].iter().position(is_same) {
            kernels.push(kernels[earlier].clone());
            continue;
        }
        let mut sketch = rows.sketch.clone();
        if task.buffers.iter().any(|buffer| schedule.storage.contains_key(buffer)) {
            sketch.kernel.rewrite(|cursor, mut kind| {
                if let Some(access) = kind.access_mut()
                    && let Some(slot) = cursor.kernel().binding_of(access.memory)
                    && let Some(storage) = schedule.storage.get(&task.buffers[slot])
                {
                    access.index = storage.index(cursor, access.index);
                }
                cursor.push(kind);
            });
            simplify_for_any_size(&mut sketch, params);
        }
        kernels.push(sketch.kernel);
    }
    kernels
}

struct Writer<'a> {
    chain: &'a Chain<'a>,
    schedule: &'a Schedule,
    /// Each stage has a kernel, and a list of what it prefetches.
    kernels: &'a [Kernel],
    stretches: &'a [Vec<Stretch>],
    memories: BTreeMap<BufferId, MemoryId>,
    counter: Option<Slot>,
    is_seam: bool,
}

impl Writer<'_> {
    fn band(&self, cursor: &mut Cursor<'_>) {
        let (&Schedule { bands, band_rows, warm_up, overlaps, .. }, height) = (self.schedule, self.chain.height);
        let [band, thread] = [Builtin::GroupId(0), Builtin::LocalId(0)].map(|id| cursor.builtin(id));
        let (start, zero) = (cursor.binary_u32(Binary::Mul, band, band_rows), cursor.u32(0));
        let steps = if self.is_seam {
            cursor.u32(warm_up)
        } else {
            let (last, more) = (cursor.u32(bands - 1), if overlaps { warm_up } else { 0 });
            let is_last = cursor.compare(Compare::Eq, band, last);
            let [rest, usual] = [height - (bands - 1) * band_rows, band_rows].map(|rows| cursor.u32(rows + more));
            cursor.select(is_last, rest, usual)
        };
        cursor.count_from(zero, steps, 1, |cursor, step| {
            let front = cursor.binary(Binary::Add, start, step);
            for (stage, BandStage { rows, .. }) in self.chain.stages.iter().enumerate() {
                let Timing { lead, first_step } = self.schedule.timings[stage];
                if self.is_seam && first_step == 0 {
                    continue;
                }
                let (first_step, row) = (cursor.u32(first_step), self.row(cursor, front, lead));
                // A seam is just the steps that each stage sits out in its band.
                let is_due = match self.is_seam {
                    true => cursor.compare(Compare::Lt, step, first_step),
                    false => cursor.compare(Compare::Le, first_step, step),
                };
                let phase = (rows.period > 1).then(|| (cursor.binary_u32(Binary::Rem, row, rows.period), 0..1));
                let exists = cursor.all_within([(row, rows.rows.clone())].into_iter().chain(phase));
                let runs = cursor.binary(Binary::And, is_due, exists);
                cursor.when(runs, |cursor| match rows.lines {
                    1 => self.sweep(cursor, stage, [thread, row, front], None),
                    lines => {
                        let lines = cursor.u32(lines);
                        let sweep =
                            |cursor: &mut Cursor<'_>, line| self.sweep(cursor, stage, [thread, row, front], Some(line));
                        cursor.count_from(zero, lines, 1, sweep);
                    }
                });
                cursor.push(StmtKind::Barrier(Fence::Storage));
            }
        });
    }

    fn row(&self, cursor: &mut Cursor<'_>, front: Value, lead: i64) -> Value {
        let row = cursor.binary_u32(Binary::Add, front, lead.rem_euclid(self.chain.height.into()) as u32);
        cursor.binary_u32(Binary::Rem, row, self.chain.height)
    }

    /// One row of one stage, or one line of that.
    fn sweep(&self, cursor: &mut Cursor<'_>, stage: usize, [thread, row, front]: [Value; 3], line: Option<Value>) {
        let BandStage { task, rows, iteration, .. } = &self.chain.stages[stage];
        let (y, layer) = (cursor.binary_u32(Binary::Div, row, rows.period), cursor.builtin(Builtin::GroupId(1)));
        let mut ahead = Vec::new();
        for stretch in &self.stretches[stage] {
            // A stage that runs only now and then fetches for the steps in between too.
            for later in (0..rows.period).step_by(stretch.stream.layout.scale as usize) {
                let mut first = self.first_word(cursor, stretch, [front, layer], later);
                if let Some(line) = line {
                    let words = cursor.u32(rows.width.saturating_mul(stretch.rate).div_ceil(RATE_UNIT));
                    first = cursor.multiply_add(line, words, first);
                }
                ahead.push((self.memories[&stretch.stream.buffer], first, stretch.rate));
            }
        }
        // The count is computed outside the sweep, so that the sweeps of all iterations are alike.
        let counter = self.counter.map(|slot| {
            let (param, last) = (Op::Param(slot.index() as u32), &self.chain.stages[self.chain.stages.len() - 1]);
            let launches = cursor.op(Type::U32, param);
            let done = cursor.binary_u32(Binary::Mul, launches, last.iteration + 1);
            (param, cursor.binary_u32(Binary::Add, done, *iteration))
        });
        let width = cursor.u32(rows.width);
        cursor.count_from(thread, width, THREADS, |cursor, x| {
            for (memory, first, rate) in ahead {
                let scaled = cursor.binary_u32(Binary::Mul, x, rate);
                let words = if rate == RATE_UNIT { x } else { cursor.binary_u32(Binary::Div, scaled, RATE_UNIT) };
                let index = cursor.binary(Binary::Add, first, words);
                cursor.push(StmtKind::Prefetch(Access { memory, ty: Type::U32, index, guard: None }));
            }
            // A binding that the kernel does not touch has no memory here, and any will do.
            let memory = |slot: u32| self.memories.get(&task.buffers[slot as usize]).copied().unwrap_or(Id::new(0));
            let mut body = cursor.import(&self.kernels[stage], |_, slot| memory(slot));
            walk_mut(&mut body, &mut |stmt| match (&mut stmt.kind, counter) {
                (StmtKind::Let(_, op), Some((param, count))) if *op == param => *op = Op::Bitcast(count),
                _ => {}
            });
            cursor.with_global_id(body, [x, y, line.unwrap_or(layer)]);
        });
    }

    /// Where a stretch starts, for the step that comes so many `later`. A prefetch may run past its buffer.
    fn first_word(&self, cursor: &mut Cursor<'_>, stretch: &Stretch, [front, layer]: [Value; 2], later: u32) -> Value {
        let Stretch { stream, first_word, .. } = *stretch;
        let row = self.row(cursor, front, stream.lead + i64::from(later));
        let (row, height) =
            (cursor.binary_u32(Binary::Div, row, stream.layout.scale), cursor.u32(stream.layout.height));
        let plane = cursor.binary_u32(Binary::Add, layer, stream.plane * self.chain.layers);
        let row = cursor.multiply_add(plane, height, row);
        let [pitch, first_word] = [(stream.layout.pitch / 4) as u32, first_word].map(|words| cursor.u32(words));
        cursor.multiply_add(row, pitch, first_word)
    }
}
