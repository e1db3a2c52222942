//! What a compiled graph counts.

use std::time::Duration;

use kernweld::{Backend, Device, ErrorKind, Timer};

use crate::{ALL, Outcome, cases, graphs};

cases![every_figure_is_there on ALL, traffic_follows_params_and_passes on ALL, users_record_their_own on &["reference"]];

fn every_figure_is_there(device: &Device) -> Outcome {
    let mut program = device.compile(&graphs::accumulate(1000, "2"))?;
    program.write("x", &[1_u32; 1000])?;
    (0..3).try_for_each(|_| program.run())?;
    let (statistics, backend) = (program.statistics(), device.info().backend);
    let json = serde_json::to_value(&statistics)?;
    let missing: Vec<_> =
        json.as_object().unwrap().iter().filter(|(_, value)| value.is_null()).map(|(key, _)| key).collect();
    let unknown = [
        "average_command_buffer_utilization",
        "resource_utilization_score",
        "optimization_speedup",
        "most_common_error",
    ];
    let is_batched = matches!(backend, Backend::Vulkan | Backend::Metal | Backend::Dx12);
    assert_eq!(missing, unknown[usize::from(is_batched)..]);
    assert_eq!((statistics.node_count, statistics.barrier_node_count, statistics.total_command_buffers), (2, 1, 3));
    assert_eq!(statistics.total_compute_encoders, if is_batched { 3 } else { 0 });
    assert_eq!((statistics.estimated_memory_footprint, statistics.success_rate), (12_000, Some(100.0)));
    assert!(statistics.peak_memory_usage >= 12_000 && statistics.total_memory_allocations >= 3);
    assert!(statistics.min_gpu_execution_time_ms <= statistics.average_gpu_execution_time_ms);
    assert!(statistics.average_gpu_execution_time_ms <= statistics.max_gpu_execution_time_ms);
    match backend {
        Backend::Cpu | Backend::Reference => assert_eq!(statistics.timer, Some(Timer::Host)),
        Backend::Cuda | Backend::Vulkan => assert_eq!(statistics.timer, Some(Timer::Device)),
        _ => {}
    }
    Ok(())
}

fn traffic_follows_params_and_passes(device: &Device) -> Outcome {
    let bytes_of_run = |program: &mut kernweld::Program, settings: &[(&str, u32)]| {
        settings.iter().for_each(|&(param, value)| program.set(param, value).unwrap());
        program.monitor().reset();
        program.run().unwrap();
        program.statistics().total_memory_transferred
    };
    let mut program = device.compile(&graphs::accumulate(1024, "passes"))?;
    program.write("x", &[1_u32; 1024])?;
    for (live, passes) in [(1024, 1), (256, 7), (0, 3), (512, 0)] {
        let found = bytes_of_run(&mut program, &[("live", live), ("passes", passes)]);
        assert_eq!(found, u64::from(12 * live * passes + 8 * 1024), "{live} elements, {passes} passes");
    }
    let mut program = device.compile(&graphs::until())?;
    let [one, two, many] = [1, 2, 101].map(|goal| bytes_of_run(&mut program, &[("goal", goal)]));
    assert!(two > one && many - one == 100 * (two - one), "{one}, {two}, {many}");
    Ok(())
}

fn users_record_their_own(device: &Device) -> Outcome {
    let monitor = device.compile(&graphs::affine(4))?.monitor().clone();
    monitor.record_execution(Duration::from_millis(2), Duration::from_millis(4), 4_000_000);
    monitor.record_execution(Duration::from_millis(6), Duration::from_millis(6), 6_000_000);
    monitor.record_optimization(3, 0, 0);
    (0..100).for_each(|number| monitor.record_error(ErrorKind::Timeout, &format!("late by {number}")));
    let found = monitor.snapshot();
    assert_eq!((found.average_gpu_execution_time_ms, found.efficiency_ratio), (Some(4.0), Some(0.8)));
    assert_eq!((found.average_memory_bandwidth_gbps, found.peak_memory_bandwidth_gbps), (Some(1.25), Some(2.0)));
    assert_eq!(
        (found.throughput_executions_per_sec, found.average_performance_ops_per_sec),
        (Some(200.0), Some(250.0))
    );
    assert_eq!((found.optimization_passes, found.kernel_fusions_applied, found.failed_executions), (2, 3, 0));
    assert_eq!((found.timeout_occurrences, found.error_frequency.len(), found.error_frequency["other"]), (100, 33, 68));
    monitor.record_execution(Duration::MAX, Duration::ZERO, u64::MAX);
    monitor.reset();
    let found = monitor.snapshot();
    assert_eq!((found.total_executions, found.optimization_passes, found.success_rate), (0, 1, None));
    Ok(())
}
