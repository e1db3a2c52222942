//! What goes with one run through the queue: its params on the way in, and its times and tallies on the way out.

use std::time::Instant;

use kernweld_compiler::Id;
use kernweld_compiler::plan::{LoopId, Plan, Word};

use super::clock::Stopwatch;
use super::gpu::Gpu;
use super::memory::Buffer;
use super::seal::Seal;
use crate::run::driver::memory::{Account, Lease};
use crate::run::driver::{Purpose, Receipt};
use crate::{ErrorKind, Result};

/// The results are cells of 8 bytes: two timestamps, the seal, and then each loop's flag and tally.
const SEAL: usize = 2;
const LOOPS: usize = 3;

pub(super) struct Slip {
    params: Lease,
    results: Lease,
    /// For the first pass's start and the last one's end, and where they are resolved to.
    timer: Option<(Stopwatch, Lease)>,
    pub seal: Option<Seal>,
    /// Whether the timestamps wait for [`Slip::resolve_afterwards`].
    resolves_afterwards: bool,
}

fn place_of(cell: usize) -> u64 {
    8 * cell as u64
}

impl Slip {
    pub fn new(gpu: &Gpu, plan: &Plan, param_bytes: u64, account: &Account) -> Result<Slip> {
        let resolved = |stopwatch| account.take(Purpose::Timestamps, place_of(SEAL)).map(|lease| (stopwatch, lease));
        let mut slip = Slip {
            params: account.take(Purpose::Upload, param_bytes)?,
            results: account.take(Purpose::Download, place_of(LOOPS + plan.loops.len()))?,
            timer: gpu.stopwatch().map(resolved).transpose()?,
            seal: None,
            resolves_afterwards: gpu.is_metal,
        };
        if gpu.is_metal {
            let first = gpu.checked(ErrorKind::Device, || slip.read(SEAL))?;
            slip.seal = Some(Seal::new(gpu, first as u32, account)?);
        }
        Ok(slip)
    }

    pub fn upload(&self, encoder: &mut wgpu::CommandEncoder, values: &[u64], block: &Lease) -> Result<()> {
        let staging = Buffer::of(&*self.params);
        staging.write_mapped(0, bytemuck::cast_slice(values))?;
        encoder.copy_buffer_to_buffer(&staging.raw, 0, &Buffer::of(&**block).raw, 0, size_of_val(values) as u64);
        Ok(())
    }

    pub fn timestamps(&self, is_first_pass: bool) -> Option<wgpu::ComputePassTimestampWrites<'_>> {
        self.timer.as_ref().map(|(stopwatch, _)| stopwatch.around_pass(is_first_pass))
    }

    /// Copies out a loop's flag, and the tally after it.
    pub fn fetch_loop(&self, encoder: &mut wgpu::CommandEncoder, id: LoopId, buffer: &wgpu::Buffer, flag: Word) {
        let results = &Buffer::of(&*self.results).raw;
        encoder.copy_buffer_to_buffer(buffer, 4 * u64::from(flag.index), results, place_of(LOOPS + id.index()), 8);
    }

    /// Copies out a loop's count, to where its flag comes later.
    pub fn fetch_count(&self, encoder: &mut wgpu::CommandEncoder, id: LoopId, buffer: &wgpu::Buffer, count: Word) {
        let results = &Buffer::of(&*self.results).raw;
        encoder.copy_buffer_to_buffer(buffer, 4 * u64::from(count.index), results, place_of(LOOPS + id.index()), 4);
    }

    /// A run's last commands.
    pub fn close(&self, encoder: &mut wgpu::CommandEncoder, had_pass: bool) {
        if had_pass && !self.resolves_afterwards {
            self.resolve(encoder);
        }
        self.seal.iter().for_each(|seal| seal.fetch(encoder, &Buffer::of(&*self.results).raw, place_of(SEAL)));
    }

    fn resolve(&self, encoder: &mut wgpu::CommandEncoder) {
        if let Some((stopwatch, resolved)) = &self.timer {
            let [resolved, results] = [resolved, &self.results].map(|lease| &Buffer::of(&**lease).raw);
            stopwatch.resolve(encoder, resolved, 0);
            encoder.copy_buffer_to_buffer(resolved, 0, results, 0, place_of(SEAL));
        }
    }

    /// For a run that is done. Metal gives zeros or earlier times in the submission that takes the timestamps.
    fn resolve_afterwards(&self, gpu: &Gpu, deadline: Option<Instant>) -> Result<()> {
        let mut encoder = gpu.encoder();
        self.resolve(&mut encoder);
        gpu.wait(Some(gpu.submit(encoder)?), deadline)
    }

    /// A loop's flag or its count, whichever was fetched last.
    pub fn read_word(&self, id: LoopId) -> Result<u32> {
        self.read(LOOPS + id.index()).map(|cell| cell as u32)
    }

    /// Completes a receipt, given the loops that were fetched. Resolving afterwards would wait for the runs behind this
    /// one and leave the GPU idle, so then only a run that `is_last` in the queue gets the device's time.
    pub fn collect(
        &self,
        gpu: &Gpu,
        receipt: &mut Receipt,
        fetched: &[LoopId],
        is_last: bool,
        deadline: Option<Instant>,
    ) -> Result<()> {
        let timer =
            self.timer.as_ref().filter(|_| receipt.compute_encoders > 0 && (is_last || !self.resolves_afterwards));
        if timer.is_some() && self.resolves_afterwards {
            self.resolve_afterwards(gpu, deadline)?;
        }
        let mut cells = vec![0_u64; LOOPS + receipt.iterations.len()];
        Buffer::of(&*self.results).read_mapped(0, bytemuck::cast_slice_mut(&mut cells))?;
        self.seal.iter().try_for_each(|seal| seal.check(cells[SEAL] as u32))?;
        fetched.iter().for_each(|&id| receipt.iterations[id] = cells[LOOPS + id.index()] >> 32);
        receipt.device_time = timer.and_then(|(stopwatch, _)| stopwatch.elapsed(cells[0]..cells[1]));
        Ok(())
    }

    fn read(&self, cell: usize) -> Result<u64> {
        let mut bytes = [0; 8];
        Buffer::of(&*self.results).read_mapped(place_of(cell), &mut bytes).map(|()| u64::from_le_bytes(bytes))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::prelude::*;
    use crate::run::cache::Cache;
    use crate::{DeviceOptions, Timer};

    /// Each wgpu device, treated as Metal is.
    fn like_metal() -> impl Iterator<Item = Device> {
        ["vulkan", "metal", "dx12"].into_iter().flat_map(Device::open).map(|device| {
            let mut gpu = device.pool().driver_of::<Gpu>().unwrap().clone();
            gpu.is_metal = true;
            Device::new(Arc::new(gpu), device.info().clone(), Cache::new(&DeviceOptions::default()), None)
        })
    }

    #[test]
    fn a_run_with_any_command_buffer_dropped_fails() {
        for device in like_metal() {
            let gpu: &Gpu = device.pool().driver_of().unwrap();
            let account = Account { pool: device.pool().clone(), usage: Default::default() };
            // Two passes, and the copy that follows. Each slip gets the memory of the one before, with its last count.
            for dropped in [None, Some(2), Some(0), None, Some(1), Some(2)] {
                let slip = Slip::new(gpu, &Plan::default(), 0, &account).unwrap();
                let (seal, mut encoders) = (slip.seal.as_ref().unwrap(), [(); 3].map(|()| gpu.encoder()));
                encoders[..2]
                    .iter_mut()
                    .for_each(|encoder| seal.stamp(&mut encoder.begin_compute_pass(&Default::default())));
                slip.close(&mut encoders[2], false);
                seal.expect(2);
                for (_, encoder) in (0..).zip(encoders).filter(|(at, _)| Some(*at) != dropped) {
                    gpu.submit(encoder).unwrap();
                }
                assert_eq!(slip.collect(gpu, &mut Receipt::default(), &[], true, None).is_ok(), dropped.is_none());
            }
        }
    }

    #[kernel]
    fn count_to(count: &mut u32, is_done: &mut u32, period: u32) {
        *count += 1;
        *is_done = (*count % period == 0) as u32;
    }

    #[test]
    fn sealed_runs_of_several_passes_succeed_and_are_timed() {
        for device in like_metal() {
            let mut graph = Graph::new("long");
            let (count, is_done) = (graph.state::<u32>("count", 1), graph.temp::<u32>(1));
            graph.repeat_until(1000, is_done, |graph, _| _ = graph.launch(1, count_to(count, is_done, 150_u32)));
            let mut program = device.compile(&graph).unwrap();
            (0..3).try_for_each(|_| program.run()).unwrap();
            assert_eq!(program.read(count).unwrap(), [450]);
            let has_clock = device.pool().driver_of::<Gpu>().unwrap().stopwatch().is_some();
            assert!(program.statistics().total_compute_encoders > 3);
            assert_eq!(program.statistics().timer != Some(Timer::Host), has_clock);
        }
    }

    #[test]
    fn timestamps_that_were_read_before_give_no_time() {
        for stopwatch in like_metal().filter_map(|device| device.pool().driver_of::<Gpu>().unwrap().stopwatch()) {
            let is_timed = [10..20, 10..20, 0..0, 10..20, 20..35].map(|ticks| stopwatch.elapsed(ticks).is_some());
            assert_eq!(is_timed, [true, false, false, false, true]);
        }
    }
}
