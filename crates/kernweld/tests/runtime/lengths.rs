//! Lengths in params, in buffers that have room for much more.

use kernweld::ErrorKind::Input;
use kernweld::prelude::*;
use kernweld::{Backend, CompileOptions};

use crate::{ALL, Outcome, assert_fails, cases};

cases![
    a_run_costs_what_is_live on ALL,
    a_reduction_needs_no_copy_of_its_range on ALL,
    a_bound_output_is_zeroed_whole on ALL,
    a_length_past_its_buffers_is_refused on ALL,
];

/// Enough for zeroing to be worth cutting short.
fn capacity(device: &Device) -> usize {
    if matches!(device.info().backend, Backend::Cpu | Backend::Reference) { 40_000 } else { 300_000 }
}

#[kernel]
fn shift(src: &[u32], dst: &mut [u32], n: u32) {
    let [x] = thread::index();
    let i = x as u32;
    if i < n {
        dst[i as usize] = src[i as usize] + 1;
    }
}

/// It reads one element past what is live, and stores to what it reads from, so that nothing is computed again.
#[kernel]
fn gather(src: &[u32], dst: &mut [u32], n: u32) {
    let [x] = thread::index();
    let i = x as u32;
    if i < n {
        dst[i as usize] += src[(n - i) as usize];
    }
}

fn pipeline(device: &Device) -> Graph {
    let mut graph = Graph::new("pipeline");
    let (x, y) = (graph.input::<u32>("x", capacity(device)), graph.output::<u32>("y", capacity(device)));
    let ([a, b, c], n) = ([(); 3].map(|()| graph.temp::<u32>(capacity(device))), graph.param("n", 100_u32));
    graph.launch(n, shift(x, a, n));
    for (from, to) in [(a, b), (b, a), (a, c), (c, y)] {
        graph.launch(n, gather(from, to, n));
    }
    graph
}

fn start(device: &Device, optimize: bool) -> kernweld::Result<Program> {
    let mut options = CompileOptions::default();
    options.optimize = optimize;
    let mut program = device.compile_with(&pipeline(device), &options)?;
    program.write("x", &(0..capacity(device) as u32).collect::<Vec<_>>()).map(|()| program)
}

fn a_run_costs_what_is_live(device: &Device) -> Outcome {
    let (mut program, mut as_written) = (start(device, true)?, start(device, false)?);
    for n in [300, 7, 0, capacity(device) as u32, 1, 5000, 4999, 64, 64] {
        for program in [&mut program, &mut as_written] {
            program.monitor().reset();
            program.set("n", n)?;
            program.run()?;
        }
        assert!(program.read::<u32>("y")? == as_written.read::<u32>("y")?, "{n}");
    }
    let [live, whole] = [program, as_written].map(|program| program.statistics().total_memory_transferred);
    assert!(live < 100 * 64 * 4 && whole > 4 * capacity(device) as u64, "{live} and {whole} bytes");
    Ok(())
}

fn a_reduction_needs_no_copy_of_its_range(device: &Device) -> Outcome {
    let mut graph = Graph::new("reductions");
    let (x, n) = (graph.input::<i32>("x", 20_000), graph.param("n", 0_u32));
    let (sum, place) = (graph.output::<i32>("sum", 1), graph.output::<u32>("place", 1));
    graph.sum(graph.range(x, 0, n), sum);
    graph.argmin(graph.range(x, 0, n), place);

    let (mut program, mut random) = (device.compile(&graph)?, fastrand::Rng::with_seed(7));
    assert!(program.plan().report().final_memory_footprint < 4 * 21_000);
    let data: Vec<i32> = (0..20_000).map(|_| random.i32(1..50_000)).collect();
    program.write(x, &data)?;
    for live in [20_000, 0, 1, 33, 8192, 8193, 12_345] {
        program.set(n, live as u32)?;
        program.run()?;
        let least = (0..live).min_by_key(|&position| data[position]).unwrap_or(0);
        assert_eq!((program.read(sum)?[0], program.read(place)?[0]), (data[..live].iter().sum(), least as u32));
    }
    Ok(())
}

fn a_bound_output_is_zeroed_whole(device: &Device) -> Outcome {
    let (mut program, y) = (start(device, true)?, device.buffer::<u32>(capacity(device))?);
    program.bind("y", &y)?;
    for _ in 0..2 {
        y.write(capacity(device) - 1, &[5])?;
        program.run()?;
        assert_eq!(y.read(capacity(device) - 1..)?, [0]);
    }
    Ok(())
}

fn a_length_past_its_buffers_is_refused(device: &Device) -> Outcome {
    let mut graph = Graph::new("short");
    let (x, total) = (graph.state::<u32>("x", 10), graph.output::<u32>("total", 1));
    let (n, live) = (graph.param("n", 10_u32), graph.param("live", 10_u32));
    graph.launch(n, shift(x, x, n));
    graph.sum(graph.range(x, 0, live), total);

    let mut program = device.compile(&graph)?;
    program.run()?;
    for (param, text) in
        [(n, "needs 11 elements of `x`, which holds 10"), (live, "has 11 elements, and its buffer holds 10")]
    {
        program.set(param, 11)?;
        assert_fails(program.run(), Input, text);
        program.set(param, 10)?;
    }
    program.run()?;
    assert_eq!(program.read(total)?, [20]);

    let mut options = CompileOptions::default();
    options.allow_overruns = true;
    let mut program = device.compile_with(&graph, &options)?;
    program.set(n, 11)?;
    program.run()?;
    assert_eq!(program.read(total)?, [10]);
    Ok(())
}
