//! The memory pool.

use kernweld::{Device, ErrorKind};

use crate::{ALL, Outcome, assert_fails, cases, graphs};

cases![reuse_shows_nothing on ALL, counts_add_up on ALL, the_cap_evicts_the_oldest on ALL, prewarming on ALL];

fn reuse_shows_nothing(device: &Device) -> Outcome {
    let leave_secrets =
        || (0..4).map(|_| device.buffer_from(&[u32::MAX; 1000])).collect::<Result<Vec<_>, _>>().map(drop);
    leave_secrets()?;
    let (unread, partial) = (device.buffer::<u32>(990)?, device.buffer::<u32>(1010)?);
    partial.write(1009, &[1])?;
    assert_eq!((unread.duplicate()?.read(..)?, partial.read(..1009)?), (vec![0; 990], vec![0; 1009]));
    assert!(device.pool().statistics().pool_hits >= 3);

    leave_secrets()?;
    let mut program = device.compile(&graphs::accumulate(1000, "1"))?;
    program.write_range("x", 0, &[0_u32])?;
    program.run()?;
    assert_eq!(program.read::<u32>("y")?, [1; 1000]);
    Ok(())
}

fn counts_add_up(device: &Device) -> Outcome {
    drop(device.buffer::<u8>(1000)?);
    let _other_class = device.buffer::<u8>(100)?;
    let _same_class = device.buffer::<u8>(900)?;
    let pool = device.pool().statistics();
    assert_eq!((pool.total_allocations, pool.pool_hits, pool.pool_misses, pool.total_deallocations), (3, 1, 2, 1));
    assert_eq!((pool.total_bytes_allocated, pool.total_bytes_freed, pool.bytes_in_use), (2160, 1024, 1136));
    assert_eq!((pool.total_bytes_in_pool, pool.peak_bytes_in_pool, pool.fragmentation_events), (0, 1024, 1));
    assert_eq!(pool.fragmentation_percentage, 100.0 * 136.0 / 1136.0);
    assert_eq!(pool.memory_reuse_percentage, Some(100.0 * 1024.0 / 2160.0));
    let buckets = pool.bucket_statistics.iter().map(|bucket| (bucket.bucket_size, bucket.total_allocations));
    assert_eq!(buckets.collect::<Vec<_>>(), [(112, 1), (1024, 2)]);
    Ok(())
}

fn the_cap_evicts_the_oldest(device: &Device) -> Outcome {
    let idle = || {
        let buckets = device.pool().statistics().bucket_statistics;
        buckets.iter().filter(|bucket| bucket.cached_buffers > 0).map(|bucket| bucket.bucket_size).collect::<Vec<_>>()
    };
    device.pool().set_cap(7000);
    [2048, 1024, 4096, 9000].into_iter().try_for_each(|bytes| device.buffer::<u8>(bytes).map(drop))?;
    assert_eq!(idle(), [1024, 4096]);
    device.pool().set_cap(5000);
    assert_eq!(idle(), [4096]);
    device.trim();
    let pool = device.pool().statistics();
    assert_eq!((idle(), pool.total_bytes_in_pool, pool.bytes_in_use, pool.peak_bytes_in_pool), (vec![], 0, 0, 5120));
    Ok(())
}

fn prewarming(device: &Device) -> Outcome {
    device.pool().prewarm(4000, 3)?;
    device.pool().prewarm(4000, 3)?;
    let buffers = (0..3).map(|_| device.buffer::<f32>(1000)).collect::<Result<Vec<_>, _>>()?;
    let pool = device.pool().statistics();
    assert_eq!((pool.pool_hits, pool.pool_misses, pool.total_bytes_in_pool), (3, 0, 0));
    assert_eq!(buffers[2].read(..)?, [0.0; 1000]);
    assert_fails(device.pool().prewarm(4000, usize::MAX), ErrorKind::Input, "the pool's cap");
    Ok(())
}
