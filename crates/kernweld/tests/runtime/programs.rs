//! Whole programs: formulas, ranges that move, set-up and templates. Each runs with and without the optimizer.

use kernweld::{CompileOptions, Device, ErrorKind, Graph, GraphFile, Program, Vec2, Wgsl, expr, kernel, thread};

use crate::devices::{ALL, Outcome, assert_fails, cases};

cases![
    formulas_of_counters_mean_what_sizes_do on ALL,
    counts_follow_params_and_counters on ALL,
    ranges_move_and_are_cut on ALL,
    what_must_be_fixed_unrolls_its_loop on ALL,
    params_follow_others on ALL,
    values_stand_for_storage on ALL,
    buffers_are_reinterpreted on ALL,
    setup_runs_once_and_runs_are_counted on ALL,
    setup_waits_for_a_run_that_succeeds on ALL,
    setup_warns_of_work_that_is_lost on &["reference"],
    elementwise_steps_take_ranges_that_move on ALL,
    the_builder_does_the_same on ALL,
    a_bitonic_sort_takes_any_power_of_two on ALL,
];

const KERNELS: &str = "
var<storage, read_write> y: array<i32>; var<storage, read> x: array<i32>; var<storage, read> weights: array<f32>;
var<storage, read_write> f: array<f32>; var<uniform> at: u32; var<uniform> value: i32; var<uniform> v: vec3f;
struct Table { scale: f32, items: array<vec2f> } var<storage, read> table: Table;
override K: i32 = 0;
@compute @workgroup_size(1) fn put() { y[at] += value + K; }
@compute @workgroup_size(1) fn count(@builtin(global_invocation_id) id: vec3u) { y[id.x] += 1; }
@compute @workgroup_size(4) fn quads(@builtin(global_invocation_id) id: vec3u) { y[id.x] += 1; }
@compute @workgroup_size(8) fn add(@builtin(global_invocation_id) id: vec3u) { y[id.x] += x[id.x] + 100 * i32(arrayLength(&x)); }
@compute @workgroup_size(1) fn vector() { f[0] = v.x; f[1] = v.y; f[2] = v.z; }
@compute @workgroup_size(8) fn weigh(@builtin(global_invocation_id) id: vec3u) { f[id.x] = weights[id.x + at] + f32(arrayLength(&weights)); }
@compute @workgroup_size(8) fn look(@builtin(global_invocation_id) id: vec3u) { f[id.x] = table.scale * table.items[id.x].y; }
";

/// `y` is eight `i32`s, `f` is three `f32`s, and `x` counts from 1 to 8.
pub fn programs(device: &Device, text: &str) -> [Program; 2] {
    let folder = tempfile::tempdir().unwrap();
    let buffers = "buffers.y = { type = 'i32', shape = [8], role = 'output' }
        buffers.f = { type = 'f32', shape = [3], role = 'output' }
        buffers.x = { type = 'i32', shape = [8], role = 'input', data = [1, 2, 3, 4, 5, 6, 7, '2 << 2'] }";
    std::fs::write(folder.path().join("g.toml"), format!("{buffers}\n{text}")).unwrap();
    std::fs::write(folder.path().join("k"), KERNELS).unwrap();
    both(device, &Graph::load(folder.path().join("g.toml")).unwrap_or_else(|error| panic!("{error}")))
}

pub fn both(device: &Device, graph: &Graph) -> [Program; 2] {
    [true, false].map(|optimize| {
        let mut options = CompileOptions::default();
        (options.optimize, options.allow_overruns) = (optimize, true);
        device.compile_with(graph, &options).unwrap_or_else(|error| panic!("{error}"))
    })
}

#[track_caller]
pub fn expect(device: &Device, text: &str, y: [i32; 8]) -> Outcome {
    for mut program in programs(device, text) {
        program.run()?;
        assert_eq!(program.read::<i32>("y")?, y, "{text}");
    }
    Ok(())
}

fn formulas_of_counters_mean_what_sizes_do(device: &Device) -> Outcome {
    let cases = [
        ("2 * t - p", [-3, -1, 1, 3, 5, 7, 9, 11]),
        ("(t - 4) / p", [-2, -1, -1, -1, 0, 0, 0, 1]),
        ("(t - 4) % p + 10 * (t % -3)", [2, -20, -9, 2, -20, -9, 2, -20]),
        ("(1 << t + 1) + (-64 >> 6 * t)", [-62, 3, 7, 15, 31, 63, 127, 255]),
        ("(1 << 31 - t >> 25) + min(0xffff_ffff >> 4 * t, 99)", [163, 131, 115, 107, 103, 101, 100, 15]),
        ("t * 4000000000 / 1000000000 + floor(t * 0.5) + ceil(p / 2.0)", [2, 6, 11, 15, 20, 24, 29, 33]),
        ("log2(t + 1) + 10 * min(t, 5, max(p, 4))", [0, 11, 22, 32, 43, 43, 43, 43]),
    ];
    for (formula, y) in cases {
        // An override unrolls the loop, and then the host works the formula out.
        for unroller in ["", ", K = '0 * t'"] {
            let launch =
                format!("kernel = 'k:put', groups = [1], args = {{ at = 't', value = '{formula}'{unroller} }}");
            expect(
                device,
                &format!("params.p = 3\nnodes = [{{ repeat = 8, counter = 't', body = [{{ {launch} }}] }}]"),
                y,
            )?;
        }
    }
    Ok(())
}

fn counts_follow_params_and_counters(device: &Device) -> Outcome {
    let looped =
        |launch| format!("params.p = 3\nnodes = [{{ repeat = 'p + 1', counter = 't', body = [{{ {launch} }}] }}]");
    expect(device, &looped("kernel = 'k:count', groups = ['2 * t - 1']"), [3, 2, 2, 1, 1, 0, 0, 0])?;
    expect(device, &looped("kernel = 'k:quads', threads = ['2 * t - 1']"), [3, 3, 3, 3, 1, 1, 1, 1])?;
    for mut program in
        programs(device, "params.live = 5\nnodes = [{ kernel = 'k:count', groups = ['(live + 1) / 2'] }]")
    {
        program.set("live", 3)?;
        program.run()?;
        assert_eq!(program.read::<i32>("y")?, [1, 1, 0, 0, 0, 0, 0, 0]);
        program.set("live", -9)?;
        assert!(program.run().unwrap_err().to_string().contains("`(live + 1) / 2` is -4"));
    }
    Ok(())
}

fn ranges_move_and_are_cut(device: &Device) -> Outcome {
    let cases = [
        ("{ copy = 'x[0..3]', to = 'y[3 * t..3 * t + 3]' }", [1, 2, 3, 1, 2, 3, 1, 2]),
        ("{ copy = 'x[t..8]', to = 'y[(t << 31)..(t << 31) + 1]' }", [1, 0, 0, 0, 0, 0, 0, 0]),
        ("{ fill = 'y[3 * t - 1..3 * t + 1]', value = 7 }", [7, 0, 7, 7, 0, 7, 7, 0]),
        (
            "{ copy = 'x[0..2]', to = 'y[0..2]' }, { copy = 'y[t..t + 4]', to = 'y[t + 1..t + 5]' }",
            [1, 2, 2, 2, 2, 2, 0, 0],
        ),
        (
            "{ copy = 'x[t..t + 1]', to = 'y[0..1]' }, { swap = ['y[0..1]', 'y[9 - t..10 - t]'] }",
            [0, 0, 0, 0, 0, 0, 4, 3],
        ),
        (
            "{ kernel = 'k:add', groups = [1], args = { x = 'x[3 * t..99]', y = 'y[2 * t..2 * t + 2]' } }",
            [801, 802, 504, 505, 207, 208, 0, 0],
        ),
    ];
    for (body, y) in cases {
        for unroller in ["", ", { kernel = 'k:put', groups = [0], args = { at = 0, value = 0, K = 't' } }"] {
            expect(device, &format!("nodes = [{{ repeat = 4, counter = 't', body = [{body}{unroller}] }}]"), y)?;
        }
    }
    for mut program in programs(device, "params.p = 0\nnodes = [{ copy = 'x[p..p + 2]', to = 'y[6..8]' }]") {
        for (p, end) in [(3, [4, 5]), (7, [8, 0]), (1 << 30, [0, 0]), (-1, [1, 0])] {
            program.set("p", p)?;
            program.run()?;
            assert_eq!(program.read::<i32>("y")?[6..], end);
        }
    }
    Ok(())
}

fn what_must_be_fixed_unrolls_its_loop(device: &Device) -> Outcome {
    let inner = "{ repeat = 's', counter = 't', body = [{ kernel = 'k:put', groups = [1], args = { at = 's', value = 1, K = '10 * t' } }] }";
    expect(
        device,
        &format!("nodes = [{{ repeat = 4, counter = 's', body = [{inner}] }}]"),
        [0, 1, 12, 33, 0, 0, 0, 0],
    )?;
    let flip = "{ op = 'transpose', args = { input = 'm[0..2 * t + 2]', output = 'y[0..2 * t + 2]' } }";
    let m = "buffers.m = { type = 'i32', shape = [4, 2], role = 'input', data = [1, 2, 3, 4, 5, 6, 7, 8] }";
    expect(
        device,
        &format!("{m}\nnodes = [{{ repeat = 3, counter = 't', body = [{flip}] }}]"),
        [1, 3, 5, 2, 4, 6, 0, 0],
    )
}

fn params_follow_others(device: &Device) -> Outcome {
    let text = "sizes = { half = 0.5, twice = '1 / half' }
        params = { v = ['area', 'sqrt(area) / twice', 'corner[1]'], area = 'pow(radius, 2)', radius = 3.0, corner = [1, 2.5] }
        nodes = [{ kernel = 'k:vector', groups = [1] }]";
    for mut program in programs(device, text) {
        program.run()?;
        assert_eq!(program.read::<f32>("f")?, [9.0, 1.5, 2.5]);
        program.set("radius", 5)?;
        program.set("corner[1]", -1)?;
        program.run()?;
        assert_eq!(program.read::<f32>("f")?, [25.0, 2.5, -1.0]);
        assert_fails(program.set("area", 1.0), kernweld::ErrorKind::Input, "follows others");
    }
    Ok(())
}

fn values_stand_for_storage(device: &Device) -> Outcome {
    let many = format!("{:?}", Vec::from_iter(0..100));
    let cases = [
        (
            "params.weights = [10.0, 20.0]\nnodes = [{ kernel = 'k:weigh', groups = [1], args.at = 0 }]".to_owned(),
            [12.0, 22.0, 2.0],
        ),
        (
            format!("nodes = [{{ kernel = 'k:weigh', groups = [1], args = {{ at = 98, weights = {many} }} }}]"),
            [198.0, 199.0, 100.0],
        ),
        (
            "params.scale = 2\nnodes = [{ kernel = 'k:look', groups = [1], args.table.items = [[1, 2], [3, 4]] }]"
                .into(),
            [4.0, 8.0, 0.0],
        ),
    ];
    for (text, f) in cases {
        for mut program in programs(device, &text) {
            program.run()?;
            assert_eq!(program.read::<f32>("f")?, f, "{text}");
            assert!(program.check()?.findings.iter().all(|finding| finding.is_warning));
        }
    }
    Ok(())
}

fn buffers_are_reinterpreted(device: &Device) -> Outcome {
    let (one, half) = (1_f32.to_bits() as i32, 0.5_f32.to_bits() as i32);
    let text = "nodes = [{ fill = 'y[0..2] as f32', value = 1 }, { fill = 'f', value = 0.5 }, { copy = 'f[0..1] as i32', to = 'y[2..3]' },
        { kernel = 'k:add', groups = [1], args = { x = 'f as i32', y = 'y[3..4]' } },
        { fill = 'y[4..5]', value = -1 }, { fill = 'y[5..6]', value = 5 }, { op = 'sort', args.keys = 'y[4..7] as u32' }]";
    expect(device, text, [one, one, half, half + 300, 0, 5, -1, 0])
}

fn setup_runs_once_and_runs_are_counted(device: &Device) -> Outcome {
    let text = "counter = 'frame'\nbuffers.total = { type = 'i32', shape = [8], role = 'state' }
        setup = [{ fill = 'y', value = 9 }, { kernel = 'k:put', groups = [1], args = { y = 'total', at = 7, value = 5 } }]
        nodes = [{ kernel = 'k:put', groups = [1], args = { y = 'total[frame..frame + 1]', at = 0, value = '10 + frame' } }]";
    for mut program in programs(device, text) {
        assert!(program.check()?.findings.is_empty());
        assert!(program.plan().to_string().contains("set-up, before the first run only"));
        program.run()?;
        assert_eq!(program.read::<i32>("y")?, [0; 8]);
        let queued = [program.submit()?, program.submit()?];
        queued.iter().try_for_each(kernweld::Run::wait)?;
        assert_eq!(program.read::<i32>("total")?, [10, 11, 12, 0, 0, 0, 0, 5]);
    }
    Ok(())
}

fn setup_warns_of_work_that_is_lost(device: &Device) -> Outcome {
    let compile = |keeps_it: bool| {
        let mut graph = Graph::new("g");
        let (table, kept) = (graph.named_temp::<f32>("table", 4), graph.state::<f32>("kept", 4));
        let y = graph.output::<f32>("y", 4);
        graph.setup(|graph| {
            graph.fill(table, 7.0);
            if keeps_it {
                graph.copy(table, kept);
            }
        });
        graph.copy(if keeps_it { kept } else { table }, y);
        device.compile(&graph)
    };
    let (mut lost, mut kept) = (compile(false)?, compile(true)?);
    assert!(lost.plan().warnings()[0].contains("`fill table` has no effect in set-up, since `table` is zero"));
    assert_eq!(lost.check()?.findings[0].kind, kernweld::FindingKind::Unwritten);
    assert!(kept.plan().warnings().is_empty() && kept.check()?.is_clean());
    Ok(())
}

fn setup_waits_for_a_run_that_succeeds(device: &Device) -> Outcome {
    let mut graph = Graph::new("late");
    let (step, total) = (graph.input::<u32>("step", 1), graph.state::<u32>("total", 1));
    let (last, run) = (graph.output::<u32>("last", 1), graph.run_number());
    graph.setup(|graph| _ = graph.map(total, total, expr!(|total| total + 100)));
    graph.zip(total, step, total, expr!(|total, step| total + step));
    graph.fill(last, run);
    let [mut waits, mut queues] = both(device, &graph);

    assert_fails(waits.run(), ErrorKind::Input, "`step` has no contents");
    waits.write(step, &[1])?;
    waits.run()?;
    assert_eq!((waits.read(total)?, waits.read(last)?), (vec![101], vec![0]));

    let refused = queues.submit()?;
    queues.bind(step, &device.buffer_from(&[1])?)?;
    (0..3).try_for_each(|_| queues.submit().map(drop))?;
    let mut copy = queues.duplicate()?;
    copy.run()?;
    assert_fails(refused.wait(), ErrorKind::Input, "`step` has no contents");
    assert_eq!([queues.read(total)?, copy.read(total)?, copy.read(last)?], [[103], [104], [4]]);
    Ok(())
}

fn elementwise_steps_take_ranges_that_move(device: &Device) -> Outcome {
    let mut graph = Graph::new("moving");
    let (x, rows, sums) = (graph.temp::<u32>(2), graph.output::<u32>("rows", 5), graph.output::<u32>("sums", 5));
    let (live, marks) = (graph.param("live", 0_u32), graph.output::<Vec2>("marks", 3));
    graph.fill(x, 10);
    graph.repeat(3, |graph, pass| {
        let (row, so_far) = (graph.range(rows, pass * 2, pass * 2 + 2), graph.range(sums, 0, pass + 1));
        graph.map(
            x,
            row,
            expr!(|x| {
                let pass: u32 = pass;
                x + pass
            }),
        );
        graph.map(so_far, so_far, expr!(|sum| sum + 1));
    });
    let (front, marked) = (graph.range(sums, 0, live), graph.range(marks, 1, live));
    graph.zip(rows, front, front, expr!(|row, sum| row + sum));
    graph.fill(marked, Vec2::ONE);
    for mut program in both(device, &graph) {
        program.set(live, 2)?;
        program.run()?;
        assert_eq!([program.read(rows)?, program.read(sums)?], [[10, 10, 11, 11, 12], [13, 12, 1, 0, 0]]);
        assert_eq!(program.read(marks)?, [Vec2::ZERO, Vec2::ONE, Vec2::ZERO]);
        assert_fails(program.read(front), ErrorKind::Input, "use `sums` itself");
    }
    let three = graph.range(rows, live, live + 3);
    graph.map(x, three, expr!(|x| x));
    assert_fails(graph.validate(), ErrorKind::Input, "an input has 2 and the output 3");
    Ok(())
}

fn the_builder_does_the_same(device: &Device) -> Outcome {
    #[kernel]
    fn ramp(y: &mut [f32], from: f32) {
        let i = thread::x();
        if i < y.len() {
            y[i] = from + i as f32;
        }
    }
    let library = Wgsl::new("library", "fn start() -> u32 { return select(0u, START, IS_ON); }");
    let main =
        Wgsl::new("main", "var<storage, read_write> y: u32; @compute @workgroup_size(1) fn main() { y += start(); }");

    let mut graph = Graph::new("frames");
    let (frames, bits) = (graph.state::<f32>("frames", 7), graph.state::<u32>("bits", 2));
    let (dt, run) = (graph.param("dt", 0.5_f32), graph.run_number());
    graph.repeat(2, |graph, pass| {
        let (frame, time) =
            (graph.range(frames, run * 4 + pass * 2, run * 4 + pass * 2 + 2), graph.derive((run * 2 + pass) * dt));
        graph.launch(2, ramp(frame, time));
    });
    let first = graph.reinterpret::<u32>(frames.slice(1..2));
    graph.copy(first, bits.slice(1..));
    graph.setup(|graph| {
        graph.launch(1, library.join(main).define("START", 7).define_flag("IS_ON", true).entry("main").arg("y", bits));
    });
    for mut program in both(device, &graph) {
        program.run()?;
        program.set(dt, 10.0)?;
        program.run()?;
        assert_eq!(program.read(frames)?, [0.0, 1.0, 0.5, 1.5, 20.0, 21.0, 30.0]);
        assert_eq!(program.read(bits)?, [7, 1_f32.to_bits()]);
    }
    Ok(())
}

fn a_bitonic_sort_takes_any_power_of_two(device: &Device) -> Outcome {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("graph.toml"), include_str!("../../../../examples/bitonic/graph.toml"))?;
    std::fs::write(folder.path().join("kernels.wgsl"), include_str!("../../../../examples/bitonic/kernels.wgsl"))?;
    let (mut file, mut random) = (GraphFile::open(folder.path().join("graph.toml"))?, fastrand::Rng::with_seed(1));
    for n in [1, 2, 4, 1024] {
        file.set("n", n)?;
        let mut program = device.compile(&file.build()?)?;
        let mut keys: Vec<f32> = (0..n).map(|_| random.i16(-99..99).into()).collect();
        program.write("keys", &keys)?;
        program.run()?;
        keys.sort_by(f32::total_cmp);
        assert_eq!(program.read::<f32>("keys")?, keys);
    }
    Ok(())
}
