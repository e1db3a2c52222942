//! Writes the kernel in which each workgroup takes a band of rows through the stages.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::schedule::{BandStage, Chain, Schedule, THREADS, Timing};
use crate::analysis::{Footprint, Use};
use crate::flow::{Body, Count, ParamTable, Sketch, Task, origins_of, slot_of};
use crate::graph::BufferId;
use crate::ir::{
    Access, Binary, Builtin, Compare, Cursor, Emit, Fence, Kernel, Memory, MemoryId, StmtKind, Type, Value, walk_mut,
};
use crate::passes::simplify::simplify;

/// More than these in one stage would only wait for each other.
const MAX_TOUCHES: usize = 4;

/// The launch over the bands, and the one over the seams if there are any. `seconds` has the second buffer of each
/// that the schedule doubles.
pub fn build(
    chain: &Chain<'_>,
    schedule: &Schedule,
    seconds: &BTreeMap<BufferId, BufferId>,
    params: &ParamTable,
) -> Vec<Task> {
    let (mut buffers, mut lengths, mut footprints) = (Vec::new(), Vec::new(), Vec::<Footprint>::new());
    for BandStage { task, .. } in chain.stages {
        for ((&buffer, own), &bytes) in task.buffers.iter().zip(&task.body.footprints).zip(&task.body.lengths) {
            if own.uses.is_empty() || schedule.windows.contains_key(&buffer) {
                continue;
            }
            for found in &own.uses {
                let buffer = seconds.get(&buffer).copied().filter(|_| found.writes).unwrap_or(buffer);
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
    let kernels: Vec<Kernel> = chain.stages.iter().map(|stage| through_windows(stage, schedule, params)).collect();
    let origins = origins_of(chain.stages.iter().map(|stage| stage.task));
    let task = |(&work, is_sequel)| {
        let mut kernel = Kernel::new(Some([THREADS, 1, 1]));
        let mut memories: BTreeMap<BufferId, MemoryId> =
            (0..).zip(&buffers).map(|(slot, &buffer)| (buffer, kernel.binding_memory(slot))).collect();
        for (&buffer, window) in &schedule.windows {
            let memory = Memory::Workgroup { ty: window.ty, len: window.rows * window.padded, zeroed: false };
            memories.insert(buffer, kernel.memories.push(memory));
        }
        let writer = Writer { chain, schedule, kernels: &kernels, memories, seconds, is_seam: is_sequel };
        kernel.rebuild(|cursor, _| writer.band(cursor));
        let sketch =
            Sketch { kernel, grid: [schedule.bands, chain.layers, 1].map(Count::Fixed), lengths: lengths.clone() };
        let body = Body { is_sequel, ..Body::new(sketch, footprints.clone(), work) };
        Task { body: Arc::new(body), buffers: buffers.clone(), origins: origins.clone() }
    };
    schedule.work.iter().zip([false, true]).map(task).collect()
}

/// The stage's kernel, with the indices that its temporaries have in their windows.
fn through_windows(BandStage { task, rows }: &BandStage<'_>, schedule: &Schedule, params: &ParamTable) -> Kernel {
    let mut sketch = rows.sketch.clone();
    if task.buffers.iter().any(|buffer| schedule.windows.contains_key(buffer)) {
        sketch.kernel.rewrite(|cursor, mut kind| {
            if let Some(access) = kind.access_mut()
                && let Some(slot) = cursor.kernel().binding_of(access.memory)
                && let Some(window) = schedule.windows.get(&task.buffers[slot])
            {
                let [row, column] =
                    [Binary::Div, Binary::Rem].map(|op| cursor.binary_u32(op, access.index, window.pitch));
                let (row, padded) = (cursor.binary_u32(Binary::Rem, row, window.rows), cursor.u32(window.padded));
                access.index = cursor.multiply_add(row, padded, column);
            }
            cursor.push(kind);
        });
        simplify(&mut sketch, params);
    }
    sketch.kernel
}

struct Writer<'a> {
    chain: &'a Chain<'a>,
    schedule: &'a Schedule,
    /// For each stage.
    kernels: &'a [Kernel],
    memories: BTreeMap<BufferId, MemoryId>,
    seconds: &'a BTreeMap<BufferId, BufferId>,
    is_seam: bool,
}

/// As many words as a stage has threads in a row, from a row that the next step needs.
#[derive(Clone, Copy)]
struct Touch {
    /// Among the schedule's.
    stream: usize,
    first_word: u32,
}

impl Writer<'_> {
    fn band(&self, cursor: &mut Cursor<'_>) {
        let (Schedule { bands, warm_up, windows, .. }, height) = (self.schedule, self.chain.height);
        let [band, thread] = [Builtin::GroupId(0), Builtin::LocalId(0)].map(|id| cursor.builtin(id));
        let next = cursor.binary_u32(Binary::Add, band, 1);
        let [start, end] = [band, next].map(|band| {
            let (least, longer) = (cursor.u32(height / bands), cursor.binary_u32(Binary::Min, band, height % bands));
            cursor.multiply_add(band, least, longer)
        });
        let (zero, rows) = (cursor.u32(0), cursor.binary(Binary::Sub, end, start));
        let steps = match (self.is_seam, windows.is_empty()) {
            (true, _) => cursor.u32(*warm_up),
            (false, true) => rows,
            (false, false) => cursor.binary_u32(Binary::Add, rows, *warm_up),
        };
        cursor.count_from(zero, steps, 1, |cursor, step| {
            let front = cursor.binary(Binary::Add, start, step);
            for (stage, touches) in self.share_out_touches().iter().enumerate() {
                let Timing { lead, first_step } = self.schedule.timings[stage];
                let first_step = cursor.u32(first_step);
                let y = self.row(cursor, front, lead);
                // A seam is just the steps that each stage sits out in its band.
                let is_due = match self.is_seam {
                    true => cursor.compare(Compare::Lt, step, first_step),
                    false => cursor.compare(Compare::Le, first_step, step),
                };
                let exists = cursor.all_within([(y, self.chain.stages[stage].rows.rows.clone())]);
                let runs = cursor.binary(Binary::And, is_due, exists);
                cursor.when(runs, |cursor| self.sweep(cursor, stage, touches, [thread, y, front]));
                cursor.push(StmtKind::Barrier(Fence::Storage));
            }
        });
    }

    fn row(&self, cursor: &mut Cursor<'_>, front: Value, lead: i64) -> Value {
        let row = cursor.binary_u32(Binary::Add, front, lead.rem_euclid(self.chain.height.into()) as u32);
        cursor.binary_u32(Binary::Rem, row, self.chain.height)
    }

    /// One row of one stage.
    fn sweep(&self, cursor: &mut Cursor<'_>, stage: usize, touches: &[Touch], [thread, y, front]: [Value; 3]) {
        let BandStage { task, rows } = &self.chain.stages[stage];
        let (mut ahead, layer) = (Vec::new(), cursor.builtin(Builtin::GroupId(1)));
        for &Touch { stream, first_word } in touches {
            let stream = self.schedule.streams[stream];
            let Some(last) = u32::try_from(stream.bytes / 4).ok().and_then(|words| words.checked_sub(rows.width))
            else {
                continue;
            };
            let (row, height) = (self.row(cursor, front, stream.lead), cursor.u32(stream.layout.height));
            let plane = cursor.binary_u32(Binary::Add, layer, stream.plane * self.chain.layers);
            let row = cursor.multiply_add(plane, height, row);
            let [pitch, first_word] = [(stream.layout.pitch / 4) as u32, first_word].map(|words| cursor.u32(words));
            let first = cursor.multiply_add(row, pitch, first_word);
            ahead.push((self.memories[&stream.buffer], cursor.binary_u32(Binary::Min, first, last)));
        }
        let width = cursor.u32(rows.width);
        cursor.count_from(thread, width, THREADS, |cursor, x| {
            for (memory, first) in ahead {
                let index = cursor.binary(Binary::Add, first, x);
                cursor.push(StmtKind::Prefetch(Access { memory, ty: Type::U32, index, guard: None }));
            }
            let mut body = cursor.import(&self.kernels[stage], |_, slot| self.memories[&task.buffers[slot as usize]]);
            for (buffer, second) in self.seconds {
                let (old, new) = (self.memories[buffer], self.memories[second]);
                walk_mut(&mut body, &mut |stmt| {
                    if let StmtKind::Store(access, _) = &mut stmt.kind {
                        access.memory = if access.memory == old { new } else { access.memory };
                    }
                });
            }
            cursor.with_global_id(body, [x, y, layer]);
        });
    }

    /// Memory would be idle while stages work in the cache. So each stage prefetches some of the next step's rows, in
    /// proportion to its time. Like stages get as many, and so stay alike.
    fn share_out_touches(&self) -> Vec<Vec<Touch>> {
        let (stages, streams) = (self.chain.stages, &self.schedule.streams);
        let time = |stage: &BandStage<'_>| f64::from(stage.rows.width) * stage.rows.operations;
        let words = streams.iter().map(|stream| stream.layout.pitch / 4).sum::<u64>() as f64;
        let words_by_time = words / stages.iter().map(time).sum::<f64>();
        let mut next = Touch { stream: 0, first_word: 0 };
        let of_stage = |BandStage { rows, .. }: &BandStage<'_>| {
            let take = |_| {
                let (touch, first_word) = (next, next.first_word + rows.width);
                next = match u64::from(first_word) < streams[touch.stream].layout.pitch / 4 {
                    true => Touch { first_word, ..touch },
                    false => Touch { stream: (touch.stream + 1) % streams.len(), first_word: 0 },
                };
                touch
            };
            (0..MAX_TOUCHES.min((words_by_time * rows.operations).ceil() as usize)).map(take).collect()
        };
        stages.iter().map(of_stage).collect()
    }
}
