//! Lengths in params, in buffers that have room for much more.

use kernweld::ErrorKind::Input;
use kernweld::prelude::*;
use kernweld::{Backend, CompileOptions, Slices};

use crate::{ALL, Outcome, assert_fails, cases};

cases![
    a_run_costs_what_is_live on ALL,
    a_reduction_needs_no_copy_of_its_range on ALL,
    a_bound_output_is_zeroed_whole on ALL,
    a_length_past_its_buffers_is_refused on ALL,
    so_is_one_that_only_loads_or_a_loop_reach on ALL,
    an_overrun_that_nothing_sees_is_allowed on ALL,
    slices_are_given_back_when_the_plan_changes on ALL,
    operations_cost_what_is_live on ALL,
    lengths_that_stay_get_tiles_with_no_compiler on ALL,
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
        [(n, "needs 11 elements of `x`, which holds 10"), (live, "needs 11 elements, and its buffer holds 10")]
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

#[kernel]
fn add_up(x: &[u32], total: &mut u32, n: u32) {
    if thread::x() < n as usize {
        atomic::add(total, x[thread::x()]);
    }
}

#[kernel]
fn stride_over(x: &mut [u32], n: u32) {
    for i in (thread::x()..n as usize).step_by(256) {
        x[i] += 1;
    }
}

/// Its taps pass the end by design.
#[kernel]
fn window(x: &[u32], y: &mut [u32], taps: u32) {
    for tap in 0..taps as usize {
        y[thread::x()] += x[thread::x() + tap];
    }
}

fn so_is_one_that_only_loads_or_a_loop_reach(device: &Device) -> Outcome {
    let mut graph = Graph::new("short");
    let (x, y, total) =
        (graph.state::<u32>("x", 1000), graph.output::<u32>("y", 1000), graph.output::<u32>("total", 1));
    let [loaded, strided, taps, walked, end] = ["a", "b", "c", "d", "e"].map(|name| graph.param(name, 1000_u32));
    graph.launch(loaded, add_up(x, total, loaded));
    graph.launch(256, stride_over(x, strided));
    graph.launch(1000, window(x, y, taps));
    let walk =
        "@group(0) @binding(0) var<storage, read_write> x: array<u32>; @group(0) @binding(1) var<uniform> d: i32;
        @compute @workgroup_size(1) fn main() { for (var i = 1; i <= d; i++) { x[i - 1] += 1; } }";
    let walk = Wgsl::new("walk.wgsl", walk).entry("main");
    graph.launch(1, walk.arg("x", x).arg("d", walked));
    graph.fill(graph.range(y, 500, end), 7);

    let mut program = device.compile(&graph)?;
    program.run()?;
    for param in [loaded, strided, taps, walked, end] {
        program.set(param, 1001)?;
        assert_fails(program.run(), Input, "needs 1001 elements");
        program.set(param, 1000)?;
    }
    program.run()?;
    assert_eq!(program.read(total)?, [2000]);
    Ok(())
}

fn an_overrun_that_nothing_sees_is_allowed(device: &Device) -> Outcome {
    let text = "@group(0) @binding(0) var<storage> x: array<u32>; @group(0) @binding(2) var<uniform> n: u32;
        @group(0) @binding(1) var<storage, read_write> y: array<u32>;
        @compute @workgroup_size(64) fn pad(@builtin(global_invocation_id) id: vec3u) {
            if id.x < n { y[id.x] = select(7u, 2 * x[id.x], id.x < arrayLength(&x)); } }
        @compute @workgroup_size(64) fn rows(@builtin(global_invocation_id) id: vec3u) {
            for (var i = 0u; i < n; i += 4) { y[id.x] += x[id.x * n + i]; } }";
    let (mut graph, kernels) = (Graph::new("short"), Wgsl::new("short.wgsl", text));
    let (x, y, sums) = (graph.input::<u32>("x", 64), graph.output::<u32>("y", 100), graph.output::<u32>("sums", 2));
    let [long, row, passes] = [("long", 100_u32), ("row", 32), ("passes", 0)].map(|(name, it)| graph.param(name, it));
    let launch = |entry: &str, y, n| kernels.entry(entry).arg("x", x).arg("y", y).arg("n", n);
    graph.launch(long, launch("pad", y, long));
    graph.launch(2, launch("rows", sums, row));
    graph.repeat(passes, |graph, _| _ = graph.launch(1, launch("rows", sums, long)));

    let mut program = device.compile(&graph)?;
    program.write(x, &[1; 64])?;
    program.run()?;
    assert_eq!((&program.read(y)?[63..65], &program.read(sums)?[..]), (&[2, 7][..], &[8, 8][..]));
    program.set(passes, 1)?;
    assert_fails(program.run(), Input, "needs 97 elements");
    Ok(())
}

fn slices_are_given_back_when_the_plan_changes(device: &Device) -> Outcome {
    let mut graph = Graph::new("blurs");
    let ([w, h], between) = ([("w", 132_u32), ("h", 100)].map(|(name, it)| graph.param(name, it)), graph.temp(13_200));
    let (x, y) = (graph.state::<f32>("x", 13_200), graph.output::<f32>("y", 13_200));
    graph.launch([w, h], blur(x, between, w, h, 0_u32, 1_u32));
    graph.launch([w, h], blur(between, y, w, h, 1_u32, 1_u32));
    let mut options = CompileOptions::default();
    options.disabled = ["cost-model", "reader", "share-storage"].map(|pass| pass.parse().unwrap()).into();
    let mut program = device.compile_with(&graph, &options)?;
    program.write(x, &[2.0; 13_200])?;
    let mut lent = vec![0.0; 13_200];
    program.run_on(Slices::new().output(x, &mut [1.0; 13_200]).output(y, &mut lent))?;
    assert!(program.plan().report().optimization_steps.iter().any(|step| step.contains("planned for")));
    assert!(program.read(x)? == [2.0; 13_200] && lent[0] > 60.0);
    Ok(())
}

fn operations_cost_what_is_live(device: &Device) -> Outcome {
    const ROOM: usize = 33_000;
    let mut graph = Graph::new("operations");
    let (x, n) = (graph.input::<u32>("x", ROOM), graph.param("n", 0_u32));
    let [sums, sorted, kept, drawn] = ["sums", "sorted", "kept", "drawn"].map(|name| graph.output::<u32>(name, ROOM));
    let [bins, count, best, places] =
        [("bins", 9), ("count", 1), ("best", 2), ("places", 2)].map(|(name, len)| graph.output::<u32>(name, len));
    let [x_live, sums_live, sorted_live, kept_live, drawn_live] =
        [x, sums, sorted, kept, drawn].map(|all| graph.range(all, 0, n));
    graph.scan(x_live, sums_live);
    graph.copy(x_live, sorted_live);
    graph.sort(sorted_live);
    graph.compact(x_live, x_live, kept_live, count);
    graph.histogram(x_live, bins);
    graph.top_k(x_live, best, places);
    graph.random(drawn_live, 5);

    let (mut program, mut random) = (device.compile(&graph)?, fastrand::Rng::with_seed(3));
    let data: Vec<u32> = (0..ROOM).map(|_| random.u32(..9)).collect();
    program.write(x, &data)?;
    let (mut bytes, mut all_drawn) = (Vec::new(), None);
    for live in [ROOM, 8251, 8250, 2, 100, 100] {
        program.monitor().reset();
        program.set(n, live as u32)?;
        program.run()?;
        bytes.push(program.statistics().total_memory_transferred);
        let (data, padded) = (&data[..live], |start: Vec<u32>| [&start[..], &vec![0; ROOM - start.len()]].concat());
        let running = data.iter().scan(0, |sum, next| Some(*sum + next).inspect(|&total| *sum = total));
        let mut ordered = data.to_vec();
        ordered.sort_unstable();
        assert_eq!(program.read(best)?, [ordered[live - 1], ordered[live - 2]]);
        assert!(program.read(sums)? == padded(running.collect()) && program.read(sorted)? == padded(ordered), "{live}");
        assert!(program.read(kept)? == padded(data.iter().copied().filter(|&it| it != 0).collect()), "{live}");
        assert_eq!(
            program.read(bins)?,
            Vec::from_iter((0..9).map(|bin| data.iter().filter(|&&it| it == bin).count() as u32))
        );
        let drawn = program.read(drawn)?;
        assert!(drawn == padded(all_drawn.get_or_insert(drawn.clone())[..live].to_vec()), "{live}");
    }
    assert!(3 * bytes[5] < bytes[0], "{bytes:?}");
    Ok(())
}

#[kernel]
fn blur(src: &[f32], dst: &mut [f32], w: u32, h: u32, dx: u32, dy: u32) {
    let (x, y) = (thread::x() as u32, thread::y() as u32);
    if x < w && y < h {
        let ahead = (y + dy).min(h - 1) * w + (x + dx).min(w - 1);
        let behind = (y.max(dy) - dy) * w + x.max(dx) - dx;
        dst[(y * w + x) as usize] = src[ahead as usize] / w as f32 + 0.3 * h as f32 + src[behind as usize];
    }
}

fn lengths_that_stay_get_tiles_with_no_compiler(device: &Device) -> Outcome {
    const ROOM: usize = 30_001;
    let mut graph = Graph::new("blurs");
    let (x, y) = (graph.input::<f32>("x", ROOM), graph.output::<f32>("y", ROOM));
    let ([a, b], [w, h]) = (
        [(); 2].map(|()| graph.temp::<f32>(ROOM)),
        [("w", 132_u32), ("h", 100)].map(|(name, it)| graph.param(name, it)),
    );
    for (from, to, dx, dy) in [(x, a, 1_u32, 0_u32), (a, b, 0, 1), (b, y, 1, 1)] {
        graph.launch([w, h], blur(from, to, w, h, dx, dy));
    }
    let mut options = CompileOptions::default();
    options.disabled = ["cost-model", "reader"].map(|pass| pass.parse().unwrap()).into();
    let mut program = device.compile_with(&graph, &options)?;
    options.optimize = false;
    let mut as_written = device.compile_with(&graph, &options)?;
    let (calls, mut tiled) = (device.cache_statistics().compiler_calls, Vec::new());
    let data: Vec<f32> = (0..ROOM).map(|i| (i as f32).sin()).collect();
    for (width, height, runs) in [(132, 100, 1), (140, 100, 4), (120, 96, 2), (0, 7, 1), (131, 99, 16), (1, 1, 1)] {
        for program in [&mut as_written, &mut program] {
            program.write(x, &data)?;
            program.set(w, width)?;
            program.set(h, height)?;
            (0..runs).try_for_each(|_| program.run())?;
        }
        assert!(program.read(y)? == as_written.read(y)?, "{width} x {height}");
        tiled.push(program.plan().report().optimization_steps.iter().any(|step| step.contains("planned for")));
    }
    assert_eq!(tiled, [true, true, false, false, true, false]);
    assert_eq!((device.cache_statistics().compiler_calls, program.statistics().total_executions), (calls, 25));
    program.set(w, 40_000)?;
    assert_fails(program.run(), Input, "needs 40000 elements");
    Ok(())
}
