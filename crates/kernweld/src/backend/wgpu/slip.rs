//! What goes with one run through the queue: its params on the way in, and its times and tallies on the way out.
//!
//! wgpu takes a command buffer that Metal has aborted for one that finished. So a run's last command copies a seal,
//! which differs from the one before, and a run whose seal does not arrive has failed.

use kernweld_compiler::Id;
use kernweld_compiler::plan::{LoopId, Plan, Word};

use super::clock::Stopwatch;
use super::gpu::Gpu;
use super::memory::Buffer;
use crate::backend::{Purpose, Receipt};
use crate::memory::{Account, Lease};
use crate::{Error, ErrorKind, Result};

/// The results are cells of 8 bytes: two timestamps, the seal, and then each loop's flag and tally.
const SEAL: usize = 2;
const LOOPS: usize = 3;
/// They come before the params.
const SEALS: [u64; 2] = [1, 2];

pub(super) struct Slip {
    params: Lease,
    results: Lease,
    /// For the first pass's start and the last one's end, and where they are resolved to.
    timer: Option<(Stopwatch, Lease)>,
    /// Which of [`SEALS`] the results do not hold.
    seal: usize,
}

fn place_of(cell: usize) -> u64 {
    8 * cell as u64
}

impl Slip {
    pub fn new(gpu: &Gpu, plan: &Plan, param_bytes: u64, account: &Account) -> Result<Slip> {
        let resolved = |stopwatch| account.take(Purpose::Timestamps, place_of(SEAL)).map(|lease| (stopwatch, lease));
        let mut slip = Slip {
            params: account.take(Purpose::Upload, place_of(SEALS.len()) + param_bytes)?,
            results: account.take(Purpose::Download, place_of(LOOPS + plan.loops.len()))?,
            timer: gpu.stopwatch().map(resolved).transpose()?,
            seal: 0,
        };
        gpu.checked(ErrorKind::Device, || {
            slip.seal = usize::from(slip.read(SEAL)? == SEALS[0]);
            Buffer::of(&*slip.params).write_mapped(0, bytemuck::cast_slice(&SEALS))
        })?;
        Ok(slip)
    }

    pub fn upload(&self, encoder: &mut wgpu::CommandEncoder, values: &[u64], block: &Lease) -> Result<()> {
        let (staging, start) = (Buffer::of(&*self.params), place_of(SEALS.len()));
        staging.write_mapped(start, bytemuck::cast_slice(values))?;
        encoder.copy_buffer_to_buffer(&staging.raw, start, &Buffer::of(&**block).raw, 0, size_of_val(values) as u64);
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
        let [params, results] = [&self.params, &self.results].map(|lease| &Buffer::of(&**lease).raw);
        if let Some((stopwatch, resolved)) = self.timer.as_ref().filter(|_| had_pass) {
            let resolved = &Buffer::of(&**resolved).raw;
            stopwatch.resolve(encoder, resolved, 0);
            encoder.copy_buffer_to_buffer(resolved, 0, results, 0, place_of(SEAL));
        }
        encoder.copy_buffer_to_buffer(params, place_of(self.seal), results, place_of(SEAL), 8);
    }

    /// A loop's flag or its count, whichever was fetched last.
    pub fn read_word(&self, id: LoopId) -> Result<u32> {
        self.read(LOOPS + id.index()).map(|cell| cell as u32)
    }

    /// Completes a receipt, given the loops that were fetched.
    pub fn collect(&mut self, receipt: &mut Receipt, fetched: &[LoopId]) -> Result<()> {
        let mut cells = vec![0_u64; LOOPS + receipt.passes.len()];
        Buffer::of(&*self.results).read_mapped(0, bytemuck::cast_slice_mut(&mut cells))?;
        if cells[SEAL] != SEALS[self.seal] {
            return Err(Error::new(ErrorKind::Device, "it dropped a run's commands, for lack of memory or of time"));
        }
        self.seal ^= 1;
        fetched.iter().for_each(|&id| receipt.passes[id] = cells[LOOPS + id.index()] >> 32);
        let timer = self.timer.as_ref().filter(|_| receipt.compute_encoders > 0);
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
    use super::*;
    use crate::Device;

    #[test]
    fn a_run_whose_commands_were_dropped_fails() {
        for device in ["vulkan", "metal", "dx12"].into_iter().flat_map(Device::open) {
            let gpu: &Gpu = device.pool().driver_of().unwrap();
            let account = Account { pool: device.pool().clone(), usage: Default::default() };
            // Each slip gets the memory of the one before, with its last seal.
            for runs in [&[false][..], &[true], &[false, false, true, false, true, true], &[false]] {
                let mut slip = Slip::new(gpu, &Plan::default(), 0, &account).unwrap();
                for &is_submitted in runs {
                    let mut encoder = gpu.encoder();
                    slip.close(&mut encoder, false);
                    if is_submitted {
                        gpu.submit(encoder).unwrap();
                    }
                    assert_eq!(slip.collect(&mut Receipt::default(), &[]).is_ok(), is_submitted);
                }
            }
        }
    }
}
