//! Times launches one by one. Each gets a pass of its own, since Apple's GPUs take timestamps nowhere else.

use std::time::Duration;

use wgpu::QUERY_RESOLVE_BUFFER_ALIGNMENT as SPACING;

use super::memory::Buffer;
use super::replay::Replay;
use crate::Result;
use crate::run::driver::{Lap, Purpose, Stop, Visit};

/// Submits `encoder` with the launches added, and waits for it.
pub(super) fn time(
    replay: &Replay,
    mut encoder: wgpu::CommandEncoder,
    visits: &[Visit<'_>],
    stop: &Stop,
) -> Result<Option<Vec<Lap>>> {
    let (gpu, pool, bytes) = (&replay.pipelines.gpu, replay.block.pool(), SPACING * visits.len() as u64);
    let stopwatches: Vec<_> = visits.iter().map(|_| gpu.stopwatch()).collect::<Option<_>>().unwrap_or_default();
    for (position, visit) in visits.iter().enumerate() {
        let timestamp_writes = stopwatches.get(position).map(|stopwatch| stopwatch.around_pass(true));
        let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
        replay.dispatch(&mut pass, visit.launch, visit.number, visit.grid);
    }
    // Metal resolves a timestamp too early in the submission that takes it.
    gpu.wait(Some(gpu.submit(encoder)?), stop.deadline)?;
    if stopwatches.is_empty() {
        return Ok(None);
    }
    let mut encoder = gpu.encoder();
    let leases = [pool.take(Purpose::Timestamps, bytes)?, pool.take(Purpose::Download, bytes)?];
    let [resolved, results] = leases.each_ref().map(|lease| Buffer::of(&**lease));
    stopwatches
        .iter()
        .zip(0..)
        .for_each(|(stopwatch, at)| stopwatch.resolve(&mut encoder, &resolved.raw, SPACING * at));
    encoder.copy_buffer_to_buffer(&resolved.raw, 0, &results.raw, 0, bytes);
    gpu.wait(Some(gpu.submit(encoder)?), stop.deadline)?;

    let mut ticks = vec![0_u64; bytes as usize / 8];
    results.read_mapped(0, bytemuck::cast_slice_mut(&mut ticks))?;
    let pairs = stopwatches.iter().zip(ticks.chunks(SPACING as usize / 8));
    let times: Vec<Option<Duration>> = pairs.map(|(stopwatch, pair)| stopwatch.elapsed(pair[0]..pair[1])).collect();
    // A launch may be shorter than a tick, but not all of them.
    let laps = times.iter().map(|time| Lap { time: time.unwrap_or_default(), busy: None });
    Ok(times.iter().any(Option::is_some).then(|| laps.collect()))
}
