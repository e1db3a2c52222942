//! What goes with one run through the queue: its params on the way in, and its times and tallies on the way out.

use std::time::Duration;

use kernweld_compiler::Id;
use kernweld_compiler::plan::{LoopId, Plan, Word};

use super::gpu::Gpu;
use super::memory::Buffer;
use crate::backend::{Purpose, Receipt};
use crate::memory::{Account, Lease};
use crate::{ErrorKind, Result};

/// The two timestamps come first, and then each loop's flag and tally.
const TIMES_BYTES: u64 = 16;
const LOOP_BYTES: u64 = 8;

pub(super) struct Slip {
    params: Lease,
    results: Lease,
    /// The timestamps of the first pass's start and of the last one's end, and where they are resolved to.
    timer: Option<(wgpu::QuerySet, Lease)>,
    nanoseconds_per_tick: f64,
}

fn place_of(id: LoopId) -> u64 {
    TIMES_BYTES + LOOP_BYTES * id.index() as u64
}

impl Slip {
    pub fn new(gpu: &Gpu, plan: &Plan, param_bytes: u64, account: &Account) -> Result<Slip> {
        let queries = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: 2 };
        // Metal has room for few query sets. A program that gets none is timed by the host.
        let queries = (gpu.features.contains(wgpu::Features::TIMESTAMP_QUERY))
            .then(|| gpu.checked(ErrorKind::Device, || Ok(gpu.device.create_query_set(&queries))).ok())
            .flatten();
        Ok(Slip {
            params: account.take(Purpose::Upload, param_bytes)?,
            results: account.take(Purpose::Download, place_of(LoopId::new(plan.loops.len())))?,
            timer: queries
                .map(|set| account.take(Purpose::Timestamps, TIMES_BYTES).map(|lease| (set, lease)))
                .transpose()?,
            nanoseconds_per_tick: gpu.queue.get_timestamp_period().into(),
        })
    }

    pub fn upload(&self, encoder: &mut wgpu::CommandEncoder, values: &[u64], block: &Lease) -> Result<()> {
        let staging = Buffer::of(&*self.params);
        staging.write_mapped(0, bytemuck::cast_slice(values))?;
        encoder.copy_buffer_to_buffer(&staging.raw, 0, &Buffer::of(&**block).raw, 0, size_of_val(values) as u64);
        Ok(())
    }

    /// Apple's GPUs take timestamps only where a pass starts or ends.
    pub fn timestamps(&self, is_first_pass: bool) -> Option<wgpu::ComputePassTimestampWrites<'_>> {
        self.timer.as_ref().map(|(query_set, _)| wgpu::ComputePassTimestampWrites {
            query_set,
            beginning_of_pass_write_index: is_first_pass.then_some(0),
            end_of_pass_write_index: Some(1),
        })
    }

    /// Copies out a loop's flag, and the tally after it.
    pub fn fetch_loop(&self, encoder: &mut wgpu::CommandEncoder, id: LoopId, buffer: &wgpu::Buffer, flag: Word) {
        let results = &Buffer::of(&*self.results).raw;
        encoder.copy_buffer_to_buffer(buffer, 4 * u64::from(flag.index), results, place_of(id), LOOP_BYTES);
    }

    pub fn fetch_times(&self, encoder: &mut wgpu::CommandEncoder) {
        if let Some((queries, resolved)) = &self.timer {
            let resolved = &Buffer::of(&**resolved).raw;
            encoder.resolve_query_set(queries, 0..2, resolved, 0);
            encoder.copy_buffer_to_buffer(resolved, 0, &Buffer::of(&*self.results).raw, 0, TIMES_BYTES);
        }
    }

    /// Whether a loop had ended when it was fetched.
    pub fn read_flag(&self, id: LoopId) -> Result<bool> {
        let mut flag = [0; 4];
        Buffer::of(&*self.results).read_mapped(place_of(id), &mut flag).map(|()| flag != [0; 4])
    }

    pub fn has_timer(&self) -> bool {
        self.timer.is_some()
    }

    /// Completes a receipt, given the loops that were fetched.
    pub fn collect(&self, receipt: &mut Receipt, fetched: &[LoopId]) -> Result<()> {
        let mut cells = vec![0_u64; 2 + receipt.passes.len()];
        Buffer::of(&*self.results).read_mapped(0, bytemuck::cast_slice_mut(&mut cells))?;
        fetched.iter().for_each(|&id| receipt.passes[id] = cells[2 + id.index()] >> 32);
        // Some drivers give zeros.
        let ticks = cells[1].checked_sub(cells[0]).filter(|&ticks| ticks > 0 && cells[0] > 0);
        let ticks = ticks.filter(|_| self.timer.is_some() && receipt.compute_encoders > 0);
        receipt.device_time =
            ticks.and_then(|ticks| Duration::try_from_secs_f64(ticks as f64 * self.nanoseconds_per_tick / 1e9).ok());
        Ok(())
    }
}
