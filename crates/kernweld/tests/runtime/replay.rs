//! Running again: new params and buffers, queued runs, and many threads.

use kernweld::{Buffer, CompiledGraph, Device, Monitor, Pool, Program, Registry, Run};

use crate::{ALL, Outcome, cases, graphs};

cases![
    allocates_and_compiles_nothing on ALL,
    queued_runs_keep_their_own_values on ALL,
    rebinding_reaches_into_loops on ALL,
    a_run_can_be_awaited on ALL,
    runs_outlive_their_program on ALL,
    queued_programs_take_turns_with_a_buffer on ALL,
    threads_share_a_graph_and_a_pool on ALL,
];

const _: () = {
    const fn can_be_shared<T: Send + Sync>() {}
    can_be_shared::<(Device, CompiledGraph, Program, Registry, Monitor, Pool, Buffer<f32>, Run, kernweld::Error)>();
};

fn allocates_and_compiles_nothing(device: &Device) -> Outcome {
    let mut program = device.compile(&graphs::accumulate(100, "passes"))?;
    let inputs = [device.buffer_from(&[1_u32; 100])?, device.buffer_from(&[10_u32; 100])?];
    program.bind("x", &inputs[0])?;
    program.run()?;
    let counts = || (device.pool().statistics().total_allocations, device.cache_statistics().compiler_calls);
    let (before, mut expected) = (counts(), [1_u32; 100]);
    for run in 0..20_u32 {
        let (live, passes, which) = (run * 37 % 101, run % 4, run as usize % 2);
        [("a", run), ("live", live), ("passes", passes)]
            .into_iter()
            .try_for_each(|(name, to)| program.set(name, to))?;
        program.bind("x", &inputs[which])?;
        program.run()?;
        expected[..live as usize].iter_mut().for_each(|count| *count += passes * run * [1, 10][which]);
    }
    assert_eq!(counts(), before);
    assert_eq!(program.read::<u32>("count")?, expected);
    Ok(())
}

fn queued_runs_keep_their_own_values(device: &Device) -> Outcome {
    for (graph, scale) in [(graphs::affine(70), 1), (graphs::accumulate(70, "1"), 0)] {
        let mut program = device.compile(&graph)?;
        program.write("x", &[3_u32; 70])?;
        let mut outputs = Vec::new();
        for a in 0..40_u32 {
            let y = device.buffer::<u32>(70)?;
            program.bind("y", &y)?;
            program.set("a", a)?;
            outputs.push((program.submit()?, y));
        }
        for (a, (run, y)) in (0..).zip(outputs) {
            let x = if scale == 1 { 3 } else { 3 * a * (a + 1) / 2 };
            assert_eq!(y.read(..)?, [a * x + 1; 70]);
            assert!(run.is_finished() && run.wait().is_ok());
        }
    }
    Ok(())
}

fn rebinding_reaches_into_loops(device: &Device) -> Outcome {
    for passes in [3, 2500] {
        let mut program = device.compile(&graphs::accumulate(5, &passes.to_string()))?;
        for value in 1..4_u32 {
            let count = device.buffer::<u32>(5)?;
            program.bind("x", &device.buffer_from(&[value; 5])?)?;
            program.bind("count", &count)?;
            program.submit()?;
            assert_eq!(count.read(..)?, [passes * value; 5]);
        }
    }
    let mut program = device.compile(&graphs::until())?;
    for step in [1_u32, 2, 5] {
        program.bind("x", &device.buffer_from(&[step])?)?;
        program.bind("count", &device.buffer_from(&[99_u32])?)?;
        program.run()?;
        assert_eq!(program.read::<u32>("count")?, [10]);
    }
    Ok(())
}

fn a_run_can_be_awaited(device: &Device) -> Outcome {
    let mut program = device.compile(&graphs::until())?;
    pollster::block_on(async {
        for goal in [700_u32, 1, 33] {
            program.set("goal", goal)?;
            program.submit()?.await?;
            assert_eq!(program.read::<u32>("count")?, [goal]);
        }
        Ok(())
    })
}

fn runs_outlive_their_program(device: &Device) -> Outcome {
    let mut program = device.compile(&graphs::accumulate(5, "1"))?;
    program.write("x", &[1_u32; 5])?;
    let count = program.buffer::<u32>("count")?;
    (0..50).try_for_each(|_| program.submit().map(drop))?;
    drop(program);
    assert_eq!(count.read(..)?, [50; 5]);
    Ok(())
}

fn queued_programs_take_turns_with_a_buffer(device: &Device) -> Outcome {
    let mut there = device.compile(&graphs::affine(300))?;
    let mut back = there.compiled().program()?;
    let x = device.buffer_from(&[0_u32; 300])?;
    there.bind("x", &x)?;
    back.bind("x", &there.buffer::<u32>("y")?)?;
    back.bind("y", &x)?;
    back.set("a", 3)?;
    let mut expected = 0_u32;
    for _ in 0..60 {
        there.submit()?;
        back.submit()?;
        expected = expected.wrapping_mul(6).wrapping_add(4);
    }
    assert_eq!(x.read(..)?, [expected; 300]);
    Ok(())
}

fn threads_share_a_graph_and_a_pool(device: &Device) -> Outcome {
    const RUNS: u32 = 60;
    let compiled = device.compile(&graphs::affine(33))?.compiled().clone();
    let x = device.buffer_from(&[5_u32; 33])?;
    let work = |thread: u32| -> kernweld::Result<()> {
        let mut program = compiled.program()?;
        program.bind("x", &x)?;
        for a in (thread * RUNS..).take(RUNS as usize) {
            program.bind("y", &device.buffer::<u32>(33)?)?;
            program.set("a", a)?;
            if a % 2 == 0 {
                program.run()?
            } else {
                drop(program.submit()?)
            };
            assert_eq!(program.read::<u32>("y")?, [5 * a + 1; 33]);
        }
        Ok(())
    };
    std::thread::scope(|scope| (0..8).for_each(|thread| _ = scope.spawn(move || work(thread).unwrap())));
    drop(x);
    let (statistics, pool) = (compiled.statistics(), device.pool().statistics());
    assert_eq!((statistics.total_executions, statistics.failed_executions), (8 * u64::from(RUNS), 0));
    assert_eq!((pool.total_deallocations, pool.bytes_in_use), (pool.total_allocations, 0));
    Ok(())
}
