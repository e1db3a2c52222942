//! One program's bind groups and params on a wgpu device, and the runs that it has in the queue.

use std::collections::VecDeque;
use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Instant;

use kernweld_compiler::Arena;
use kernweld_compiler::plan::{AllocationId, Launch, Slot};
use parking_lot::Mutex;

use super::laps;
use super::llvmpipe::{self, Alarms};
use super::memory::Buffer;
use super::pipelines::Pipelines;
use super::recorder::{self, Recorder, Submitted};
use super::slip::Slip;
use crate::run::cache::Cache;
use crate::run::driver::memory::{Account, Lease, padded};
use crate::run::driver::{Executable, GRACE, Lap, Memories, Order, Purpose, Receipt, Stop, Visit};
use crate::{Error, ErrorKind, Result};

/// Runs in the queue at once, if each is one command buffer.
const DEPTH: usize = 3;

pub(super) struct Replay {
    pub pipelines: Arc<Pipelines>,
    pub buffers: Arena<AllocationId, wgpu::Buffer>,
    /// For each of the plan's launches; `None` for one that binds nothing.
    bind_groups: Vec<Option<wgpu::BindGroup>>,
    /// Each launch's params, at an offset of its own.
    pub block: Lease,
    offsets: Vec<u64>,
    cells: Vec<Option<Slot>>,
    /// What the block holds.
    uploaded: Vec<u64>,
    alarms: Option<Alarms>,
    idle: Vec<Slip>,
    in_flight: VecDeque<(Slip, Submitted)>,
}

impl Replay {
    fn new(pipelines: Arc<Pipelines>, alarms: Option<Alarms>, depth: usize, account: &Account) -> Result<Replay> {
        let Pipelines { gpu, plan, .. } = &*pipelines;
        let alignment = (gpu.device.limits().min_uniform_buffer_offset_alignment as usize).max(16) / 8;
        let (mut cells, mut offsets) = (Vec::new(), Vec::new());
        for launch in plan.launches() {
            offsets.push(8 * cells.len() as u64);
            cells.extend(launch.params.iter().copied().map(Some));
            cells.resize(cells.len().next_multiple_of(alignment), None);
        }
        let bytes = 8 * cells.len() as u64;
        Ok(Replay {
            buffers: Arena::default(),
            bind_groups: vec![None; offsets.len()],
            block: account.take(Purpose::Results, bytes)?,
            offsets,
            cells,
            uploaded: Vec::new(),
            alarms,
            idle: (0..depth).map(|_| Slip::new(gpu, plan, bytes, account)).collect::<Result<_>>()?,
            in_flight: VecDeque::new(),
            pipelines,
        })
    }

    fn bind(&mut self, memories: &Memories) -> Result<()> {
        let Pipelines { gpu, plan, .. } = &*self.pipelines;
        let buffers = memories.items().iter().map(|memory| Buffer::of(memory.block()).raw.clone()).collect();
        let (buffers, before): (Arena<AllocationId, _>, _) = (buffers, std::mem::take(&mut self.buffers));
        gpu.checked(ErrorKind::Device, || {
            for (number, launch) in plan.launches().into_iter().enumerate() {
                if before.is_empty() || launch.bindings.iter().any(|&id| before[id] != buffers[id]) {
                    self.bind_groups[number] = bind_group(
                        &self.pipelines,
                        launch,
                        &buffers,
                        &self.block,
                        self.offsets[number],
                        self.alarms.as_ref(),
                    );
                }
            }
            Ok(())
        })?;
        self.buffers = buffers;
        Ok(())
    }

    /// `number` is the launch's among all in the plan.
    pub fn dispatch(&self, pass: &mut wgpu::ComputePass<'_>, launch: &Launch, number: usize, [x, y, z]: [u32; 3]) {
        pass.set_pipeline(&self.pipelines.of_kernels[launch.kernel]);
        pass.set_bind_group(0, self.bind_groups[number].as_ref(), &[]);
        pass.dispatch_workgroups(x, y, z);
    }

    fn values(&self, params: &Arena<Slot, u64>) -> Vec<u64> {
        self.cells.iter().map(|cell| cell.map_or(0, |slot| params[slot])).collect()
    }

    fn time(&mut self, order: &Order<'_>, visits: &[Visit<'_>]) -> Result<Option<Vec<Lap>>> {
        let (values, before) = (self.values(order.params), std::mem::take(&mut self.uploaded));
        let laps = self.pipelines.gpu.checked(ErrorKind::Device, || {
            let mut encoder = self.pipelines.gpu.encoder();
            if values != before {
                self.idle[0].upload(&mut encoder, &values, &self.block)?;
            }
            laps::time(self, encoder, visits, order.stop)
        })?;
        self.uploaded = values;
        Ok(laps)
    }

    fn start(&mut self, params: &Arena<Slot, u64>, stop: &Stop) -> Result<()> {
        let values = self.values(params);
        let is_new = values != std::mem::take(&mut self.uploaded);
        let slip = self.idle.pop().unwrap_or_else(|| unreachable!("there is one for each run in the queue"));
        let record = || Recorder::run(self, &slip, params, is_new.then_some(&values[..]), stop);
        match self.pipelines.gpu.checked(ErrorKind::Device, record) {
            Ok(submitted) => self.in_flight.push_back((slip, submitted)),
            Err(error) => {
                self.idle.push(slip);
                // Part of the run may be in the queue.
                let gpu = &self.pipelines.gpu;
                return Err(gpu
                    .health
                    .check()
                    .ok()
                    .and_then(|()| gpu.wait(None, stop.deadline).err())
                    .unwrap_or(error));
            }
        }
        self.uploaded = values;
        Ok(())
    }

    fn finish(&mut self, stop: &Stop) -> Result<Receipt> {
        let (slip, Submitted { last, mut receipt, fetched }) =
            self.in_flight.pop_front().unwrap_or_else(|| unreachable!("only a run that was started is finished"));
        let gpu = &self.pipelines.gpu;
        let outcome = gpu.checked(ErrorKind::Device, || {
            gpu.wait(Some(last), stop.deadline)?;
            slip.collect(gpu, &mut receipt, &fetched, self.in_flight.is_empty(), stop.deadline)
        });
        self.idle.push(slip);
        let outcome =
            outcome.and_then(|()| self.alarms.iter().try_for_each(|alarms| alarms.check(&self.pipelines.plan)));
        outcome.and_then(|()| if stop.is_late() { stop.check() } else { Ok(()) }).map(|()| receipt)
    }
}

fn bind_group(
    Pipelines { gpu, plan, of_kernels }: &Pipelines,
    launch: &Launch,
    buffers: &Arena<AllocationId, wgpu::Buffer>,
    block: &Lease,
    offset: u64,
    alarms: Option<&Alarms>,
) -> Option<wgpu::BindGroup> {
    let entry = |binding, buffer, offset, bytes| wgpu::BindGroupEntry {
        binding,
        resource: wgpu::BindingResource::Buffer(wgpu::BufferBinding {
            buffer,
            offset,
            size: NonZeroU64::new(padded(bytes)),
        }),
    };
    let params = (!launch.params.is_empty())
        .then(|| entry(0, &Buffer::of(&**block).raw, offset, 8 * launch.params.len() as u64));
    let own =
        (1..).zip(&launch.bindings).map(|(binding, &id)| entry(binding, &buffers[id], 0, plan.allocations[id].bytes));
    let alarm = alarms
        .zip(llvmpipe::alarm_binding(gpu, &plan.kernels[launch.kernel]))
        .map(|(alarms, binding)| alarms.entry(launch.kernel, binding));
    let entries: Vec<_> = params.into_iter().chain(own).chain(alarm).collect();
    (!entries.is_empty()).then(|| {
        let layout = of_kernels[launch.kernel].get_bind_group_layout(0);
        gpu.device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout: &layout, entries: &entries })
    })
}

/// Gives a run with a deadline a thread of its own. A driver may block in a submission until earlier work is done, as
/// Mesa's software one does.
pub(super) struct Guarded {
    replay: Arc<Mutex<Replay>>,
    pipelines: Arc<Pipelines>,
    depth: usize,
    watched: Option<(Receiver<Result<Receipt>>, Instant)>,
}

impl Guarded {
    pub fn new(pipelines: Arc<Pipelines>, account: &Account) -> Result<Guarded> {
        let alarms = Alarms::new(&pipelines.gpu, &pipelines.plan, account)?;
        // Recording a longer run waits for the device, and would hold back the news of the run before it. Runs in the
        // queue would share the alarms.
        let depth = if recorder::fits_one_batch(&pipelines.plan) && alarms.is_none() { DEPTH } else { 1 };
        let replay = Arc::new(Mutex::new(Replay::new(Arc::clone(&pipelines), alarms, depth, account)?));
        Ok(Guarded { replay, pipelines, depth, watched: None })
    }

    /// Waits for the next word from the run's thread.
    fn hear(&self, news: &Receiver<Result<Receipt>>, deadline: Instant) -> Result<Receipt> {
        let patience = (deadline + 2 * GRACE).saturating_duration_since(Instant::now());
        news.recv_timeout(patience).unwrap_or_else(|why| match why {
            RecvTimeoutError::Timeout => Err(self.pipelines.gpu.abandon()),
            RecvTimeoutError::Disconnected => Err(Error::new(ErrorKind::Bug, "the run's thread crashed")),
        })
    }
}

impl Executable for Guarded {
    fn depth(&self) -> usize {
        self.depth
    }

    fn bind(&mut self, memories: &Memories) -> Result<()> {
        self.replay.lock().bind(memories)
    }

    fn start(&mut self, order: &Order<'_>) -> Result<()> {
        let Some(deadline) = order.stop.deadline else { return self.replay.lock().start(order.params, order.stop) };
        let (replay, params, stop) = (Arc::clone(&self.replay), Arc::clone(order.params), order.stop.clone());
        let (sender, news) = mpsc::channel();
        let run = move || {
            let started = replay.lock().start(&params, &stop);
            let outcome = started.and_then(|()| {
                _ = sender.send(Ok(Receipt::default()));
                replay.lock().finish(&stop)
            });
            drop(replay);
            _ = sender.send(outcome);
        };
        (std::thread::Builder::new().name("kernweld-wgpu".into()).spawn(run))
            .map_err(|error| Error::new(ErrorKind::OutOfMemory, format!("cannot start the run's thread: {error}")))?;
        self.hear(&news, deadline)?;
        self.watched = Some((news, deadline));
        Ok(())
    }

    fn finish(&mut self, order: &Order<'_>) -> Result<Receipt> {
        match self.watched.take() {
            Some((news, deadline)) => self.hear(&news, deadline),
            None => self.replay.lock().finish(order.stop),
        }
    }

    fn time(&mut self, order: &Order<'_>, visits: &[Visit<'_>], _: &Cache) -> Result<Option<Vec<Lap>>> {
        self.replay.lock().time(order, visits)
    }
}
