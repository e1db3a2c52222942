//! Timeouts and cancellation on real devices. The unit tests inject the other faults.

use std::time::Duration;

use kernweld::ErrorKind::{Cancelled, NoResult, Timeout};
use kernweld::{Device, Program};

use crate::{ALL, HOST, Outcome, assert_fails, cases, graphs};

cases![
    a_long_loop_times_out on ALL,
    a_long_loop_is_cancelled on ALL,
    a_loop_stops_while_another_thread_waits_for_the_device on ALL,
    an_endless_kernel_stops on HOST,
    a_failure_reaches_the_next_graph on ALL,
];

const SOON: Option<Duration> = Some(Duration::from_millis(30));

/// It never reaches its goal.
fn endless(device: &Device) -> kernweld::Result<Program> {
    let mut program = device.compile(&graphs::until())?;
    program.write("x", &[0_u32]).map(|()| program)
}

fn assert_recovers(mut program: Program) -> Outcome {
    assert_fails(program.read::<u32>("count"), NoResult, "`count` holds no result");
    program.set_timeout(Some(Duration::MAX));
    program.write("x", &[1_u32])?;
    program.run()?;
    assert_eq!(program.read::<u32>("count")?, [10]);
    Ok(())
}

fn a_long_loop_times_out(device: &Device) -> Outcome {
    let mut program = endless(device)?;
    program.set_timeout(SOON);
    let error = assert_fails(program.run(), Timeout, "in `until`, at `");
    assert!(error.is_retryable() && error.node().is_some());
    let statistics = program.statistics();
    assert_eq!((statistics.timeout_occurrences, statistics.most_common_error), (1, Some("the run timed out".into())));
    assert_recovers(program)
}

fn a_long_loop_is_cancelled(device: &Device) -> Outcome {
    let mut program = endless(device)?;
    let run = program.submit()?;
    std::thread::sleep(Duration::from_millis(30));
    assert!(!run.is_finished());
    run.cancel();
    assert!(assert_fails(run.wait(), Cancelled, "in `until`").is_retryable());
    assert_eq!(program.statistics().cancellations, 1);
    assert_recovers(program)
}

/// Freeing memory and loading code may wait for all of a GPU's work, with the driver's lock held.
fn a_loop_stops_while_another_thread_waits_for_the_device(device: &Device) -> Outcome {
    let mut program = endless(device)?;
    program.set_timeout(Some(Duration::from_millis(300)));
    let run = program.submit()?;
    for n in 1..4 {
        device.compile(&graphs::affine(n))?.allocate()?;
        device.trim();
    }
    assert_fails(run.wait(), Timeout, "in `until`");
    assert_recovers(program)
}

fn an_endless_kernel_stops(device: &Device) -> Outcome {
    let toml = r#"buffers.x = { type = "u32", shape = [1], role = "input", data = [1] }
        buffers.count = { type = "u32", shape = [1], role = "state" }
        nodes = [{ kernel = "k.wgsl:spin", threads = [1] }]"#;
    let mut program = device.compile(&graphs::load("stuck", toml))?;
    program.set_timeout(SOON);
    assert_fails(program.run(), Timeout, "in `stuck`, at `spin`: the run timed out");
    assert_fails(program.read::<u32>("count"), NoResult, "failed");
    Ok(())
}

fn a_failure_reaches_the_next_graph(device: &Device) -> Outcome {
    let (mut first, mut second) = (endless(device)?, device.compile(&graphs::affine(1))?);
    let between = first.buffer::<u32>("count")?;
    second.bind("x", &between)?;
    first.set_timeout(SOON);
    first.submit()?;
    assert_fails(second.submit()?.wait(), NoResult, "in `affine`: `x` holds no result");
    assert_fails(between.read(..), NoResult, "failed");
    assert_fails(second.read::<u32>("y"), NoResult, "failed");
    Ok(())
}
