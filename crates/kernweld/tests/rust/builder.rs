//! Graphs that are built in Rust.

use kernweld::prelude::*;
use kernweld::{Backend, CompileOptions, ErrorKind, Limits, Plan, WgslValue};

use crate::{ALL, Outcome, REFERENCE, assert_fails};

crate::cases! {
    a_scaled_sum_takes_any_integer_for_its_length on ALL,
    transfers_and_ranges on ALL,
    fills_take_any_item on ALL,
    loops_count_and_stop on ALL,
    grids_follow_params_and_buffers on ALL,
    wgsl_takes_values_of_every_kind on ALL,
    params_hold_vectors_and_structs on ALL,
    a_loaded_graph_can_be_extended on REFERENCE,
    mistakes_name_their_line on REFERENCE,
    handles_work_only_with_their_own_graph on REFERENCE,
    any_limits_give_the_result_or_a_refusal on ALL,
    functions_of_f64_are_refused_where_lacking on REFERENCE,
}

const KERNELS: &str = "
struct Light { level: f32, on: u32 }
struct Settings { gain: f32, shift: vec2f, lights: array<Light, 2>, w: u32 }
var<storage, read_write> x: array<u32>;
var<storage, read_write> y: array<f32>;
var<storage, read_write> done: u32;
var<uniform> a: u32;
var<uniform> settings: Settings;
override SCALE: f32 = 1.0;

@compute @workgroup_size(4) fn add(@builtin(global_invocation_id) id: vec3u) { x[id.x] += a; }
@compute @workgroup_size(1) fn passed() { done = u32(x[0] > a); }
@compute @workgroup_size(1) fn show() {
    y[0] = SCALE * settings.gain;
    y[1] = settings.shift.x + settings.shift.y;
    y[2] = settings.lights[1].level * f32(settings.lights[1].on);
    y[3] = f32(settings.w);
}";

fn wgsl() -> Wgsl {
    Wgsl::new("k.wgsl", KERNELS)
}

fn a_scaled_sum_takes_any_integer_for_its_length(device: &Device) -> Outcome {
    #[kernel]
    fn scale(x: &[f32], y: &mut [f32], a: f32) {
        let i = thread::x();
        if i < y.len() {
            y[i] = a * x[i];
        }
    }
    macro_rules! scaled_sum {
        ($n:expr, $data:expr) => {
            let (n, data) = ($n, $data);
            let mut graph = Graph::new("scaled sum");
            let x = graph.input::<f32>("x", n);
            let a = graph.param("a", 2.0_f32);
            let total = graph.output::<f32>("total", 1);
            let scaled = graph.temp::<f32>(n);
            graph.launch(n, scale(x, scaled, a));
            graph.sum(scaled, total);

            let mut program = device.compile(&graph)?;
            program.write(x, &data)?;
            program.set(a, 3.0)?;
            program.run()?;
            assert_eq!(program.read(total)?, [1.5 * x.len() as f32]);
            let bytes = program.plan().report().final_memory_footprint;
            assert!(bytes < 5 * x.len() as u64, "`scaled` is allocated: {}", program.plan());
        };
    }
    scaled_sum!(1000, [0.5; 1000]);
    scaled_sum!(1000_u32, vec![0.5_f32; 1000]);
    scaled_sum!(50_001_usize, vec![0.5; 50_001]);
    Ok(())
}

fn transfers_and_ranges(device: &Device) -> Outcome {
    let mut graph = Graph::new("transfers");
    let pairs = graph.input::<[i32; 2]>("pairs", 3);
    let (a, b) = (graph.output::<i32>("a", [2, 3]), graph.state::<i32>("b", (2_usize, 3_u32)));
    graph.set_contents(pairs, &[[1, 2], [3, 4], [5, 6]]);
    graph.copy(pairs.cast(), a);
    graph.fill(a.slice(1..).slice(..2), -7);
    graph.barrier();
    graph.swap(a.slice(3..), b.slice(..3));
    assert_eq!(graph.buffer("pairs")?.shape, [3, 2]);

    let mut program = device.compile(&graph)?;
    program.write(b.slice(1..3), &[8, 9])?;
    program.run()?;
    assert_eq!(program.read(a)?, [1, -7, -7, 0, 8, 9]);
    assert_eq!(program.read::<i32>("b")?, [4, 5, 6, 0, 0, 0]);
    assert_eq!(program.read_range(a.slice(2..), 2..)?, [8, 9]);
    let mut lent = [0; 6];
    program.run_on(Slices::new().output(a, &mut lent))?;
    assert_eq!(lent, [1, -7, -7, 4, 5, 6]);
    assert_fails(program.buffer(a.slice(1..)), ErrorKind::Input, "needed whole");
    assert_fails(program.read(a.slice(..7)), ErrorKind::Input, "0..7 is not inside `a`");
    Ok(())
}

fn fills_take_any_item(device: &Device) -> Outcome {
    #[derive(Clone, Copy, Debug, PartialEq, Data)]
    #[repr(C)]
    struct Tally {
        sum: Vec2,
        count: u32,
    }

    let mut graph = Graph::new("fills");
    let (tallies, one) = (graph.output::<Tally>("tallies", 3), graph.output::<Tally>("one", 1));
    let (points, bytes) = (graph.output::<Vec2>("points", 2), graph.output::<u8>("bytes", 5));
    let (first, second) = (Tally { sum: Vec2::ONE, count: 1 }, Tally { sum: Vec2::new(2.0, 3.0), count: 4 });
    let origin = graph.param("origin", Vec2::new(5.0, 6.0));
    graph.fill(one, second);
    graph.fill(tallies, first);
    graph.fill(tallies.slice(1..), one);
    graph.fill(points, origin);
    graph.fill(bytes.slice(..4).cast::<u16>(), 0x0201);
    let mut program = device.compile(&graph)?;
    program.run()?;
    assert_eq!(program.read(tallies)?, [first, second, second]);
    assert_eq!((program.read(points)?, program.read(bytes)?), (vec![Vec2::new(5.0, 6.0); 2], vec![1, 2, 1, 2, 0]));

    graph.fill(points.cast::<u32>(), 1);
    assert_fails(graph.validate(), ErrorKind::Input, "cannot fill `points`, which holds f32, with u32");
    Ok(())
}

fn loops_count_and_stop(device: &Device) -> Outcome {
    let mut graph = Graph::new("loops");
    let x = graph.output::<u32>("x", 4);
    let (done, passes) = (graph.temp::<u32>(1), graph.param("passes", 100));
    graph.repeat_until(passes, done, |graph, pass| {
        graph.launch(4, wgsl().entry("add").arg("a", pass));
        graph.launch(1, wgsl().entry("passed").arg("done", done).arg("a", 12));
    });
    let mut program = device.compile(&graph)?;
    program.run()?;
    assert_eq!(program.read(x)?, [15; 4]);
    program.set(passes, 3)?;
    program.run()?;
    assert_eq!(program.read(x)?, [3; 4]);
    Ok(())
}

fn grids_follow_params_and_buffers(device: &Device) -> Outcome {
    let mut graph = Graph::new("grids");
    let (x, counts) = (graph.output::<u32>("x", 16), graph.input::<u32>("counts", 3));
    let live = graph.param("live", 1_usize);
    graph.launch(live, wgsl().entry("add").arg("a", 1));
    graph.launch(Grid::groups((2, 1)), wgsl().entry("add").arg("a", 10));
    graph.launch(Grid::indirect(counts), wgsl().entry("add").arg("a", 100));
    let mut program = device.compile(&graph)?;
    program.write(counts, &[3, 1, 1])?;
    program.run()?;
    assert_eq!(program.read(x)?, [[111; 4], [110; 4], [100; 4], [0; 4]].concat());
    Ok(())
}

fn wgsl_takes_values_of_every_kind(device: &Device) -> Outcome {
    let mut graph = Graph::new("values");
    let y = graph.output::<f32>("y", 4);
    let (gain, shift) = (graph.param("gain", 1.0_f32), graph.param("shift", 2.0_f32));
    graph.size("w", 9);
    let lights = [0, 1].map(|on| WgslValue::members([("level", 6), ("on", on)]));
    let show = wgsl().entry("show").arg("SCALE", 0.5).arg("settings.shift", (shift, 0.25));
    graph.launch(1, show.arg("settings.lights", lights)).name("display");
    let bound: Vec<_> = graph.bound_by_name().iter().map(|bound| (&*bound.node, &*bound.argument)).collect();
    assert_eq!(bound, [("display", "y"), ("display", "settings.gain"), ("display", "settings.w")]);

    let mut program = device.compile(&graph)?;
    program.set(gain, 8.0)?;
    program.run()?;
    assert_eq!(program.read(y)?, [4.0, 2.25, 6.0, 9.0]);
    Ok(())
}

fn params_hold_vectors_and_structs(device: &Device) -> Outcome {
    #[derive(Clone, Copy, Value)]
    struct Light {
        level: f32,
        on: u32,
    }

    #[kernel]
    fn mix(out: &mut Vec2, shift: Vec2, lights: [Light; 2]) {
        *out = shift * lights[1].level + lights[1].on as f32;
    }

    let mut graph = Graph::new("compound");
    let (y, z) = (graph.output::<f32>("y", 4), graph.output::<Vec2>("z", 1));
    let shift = graph.param("shift", Vec2::new(1.0_f32, 2.0));
    let lights = graph.param("lights", [Light { level: 0.0, on: 0 }, Light { level: 3.0, on: 1 }]);
    assert_eq!(graph.find_param("shift"), shift);
    graph.launch(1, mix(z, shift, lights));
    graph.launch(1, wgsl().entry("show").arg("settings.gain", 0).arg("settings.lights", lights).arg("settings.w", 0));
    let mut program = device.compile(&graph)?;
    let results = |program: &mut Program| -> kernweld::Result<_> {
        program.run()?;
        Ok((program.read(y.slice(1..3))?, program.read(z)?[0].to_array()))
    };
    assert_eq!(results(&mut program)?, (vec![3.0, 3.0], [4.0, 7.0]));
    program.set(shift, [Vec2::ONE, Vec2::new(1.0, 3.0)].into_iter().sum())?;
    program.set("lights[1].on", 2)?;
    assert_eq!(results(&mut program)?, (vec![6.0, 6.0], [8.0, 14.0]));
    program.set("shift", [1, 0])?;
    program.set("lights[1]", Light { level: 5.0, on: 2 })?;

    #[derive(Clone, Copy, Value)]
    struct Dimmed {
        level: f32,
        on: f32,
    }
    #[derive(Clone, Copy, Value)]
    struct Reordered {
        on: u32,
        level: f32,
    }
    for (refused, message) in [
        (program.set("lights[1]", Reordered { on: 9, level: 9.0 }), "`lights[1].level` is declared in another order"),
        (program.set("shift", [9.0; 3]), "`shift` has 2 items, and not 3"),
        (program.set("shift[0]", [9.0; 2]), "`shift[0]` is one number, and not 2"),
        (program.set("lights", 9.0), "such as `lights[0].level`"),
        (program.set("lights[1]", Dimmed { level: 9.0, on: 0.5 }), "`lights[1].on` is an integer"),
    ] {
        let error = refused.unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
    assert_eq!(results(&mut program)?, (vec![1.0, 10.0], [7.0, 2.0]));

    graph.param("nothing", [0.0_f32; 0]);
    assert!(graph.validate().unwrap_err().to_string().contains("`nothing` holds no number"));
    Ok(())
}

fn a_loaded_graph_can_be_extended(device: &Device) -> Outcome {
    let folder = tempfile::tempdir()?;
    let toml = r#"params.a = 2
        buffers.x = { type = "u32", shape = [4], role = "output" }
        nodes = [{ kernel = "k.wgsl:add", threads = [4] }]"#;
    std::fs::write(folder.path().join("k.wgsl"), KERNELS)?;
    std::fs::write(folder.path().join("graph.toml"), toml)?;
    let mut graph = Graph::load(folder.path().join("graph.toml"))?;
    let (x, a) = (graph.find_buffer::<u32>("x"), graph.find_param::<u32>("a"));
    graph.launch(4, Wgsl::file(folder.path().join("k.wgsl")).entry("add").arg("x", x.slice(2..)));
    let mut program = device.compile(&graph)?;
    program.set(a, 5)?;
    program.run()?;
    assert_eq!(program.read(x)?, [5, 5, 10, 10]);
    Ok(())
}

fn mistakes_name_their_line(device: &Device) -> Outcome {
    macro_rules! refused {
        ($text:literal, |$graph:ident, $x:pat_param| $mistake:expr) => {
            let mut $graph = Graph::new("wrong");
            let $x = $graph.input::<u32>("x", 4);
            let _ = $mistake;
            let error = device.compile(&$graph).unwrap_err().to_string();
            assert!(error.contains($text) && error.contains(&format!("{}:", file!())), "{error}");
        };
    }
    refused!("`x` is the name of two buffers", |graph, _| graph.output::<f32>("x", 1));
    refused!("both a buffer and a param", |graph, _| graph.param("x", 1));
    refused!("is -1, which is negative", |graph, _| graph.temp::<f32>(-1));
    refused!("too large", |graph, _| graph.temp::<f32>([usize::MAX, 2]));
    refused!("hold 4294967296 in a `usize`", |graph, x| {
        let y = graph.output::<u32>("y", 4);
        graph.map(x, y, expr!(|x| (x as usize % 0x1_0000_0000) as u32))
    });
    refused!("2..5 is not inside `x`", |graph, x| graph.copy(x.slice(2..5), x));
    refused!("which is an input", |graph, x| graph.fill(x, 1));
    refused!("takes 4 elements, and was given 1", |graph, x| graph.set_contents(x, &[1]));
    refused!("`x` holds u32, not f32", |graph, _| graph.find_buffer::<f32>("x"));
    refused!("did you mean `x`", |graph, _| graph.find_buffer::<u32>("xx"));
    refused!("no value for `a`", |graph, _| graph.launch(4, wgsl().entry("add")));
    refused!("`a` is given twice", |graph, _| graph.launch(4, wgsl().entry("add").arg("a", 1).arg("a", 1)));
    refused!("unknown argument `b`", |graph, _| graph.launch(4, wgsl().entry("add").arg("b", 1)));
    refused!("cannot read the kernel file", |graph, _| graph.launch(4, Wgsl::file("absent.wgsl").entry("add")));
    refused!("overflows 32 bits", |graph, _| graph.repeat(1_u64 << 32, |_, _| {}));
    refused!("is used outside its loop", |graph, _| {
        let mut escaped = None;
        graph.repeat(2, |_, pass| escaped = Some(pass));
        graph.repeat(escaped.unwrap(), |_, _| {})
    });

    let mut graph = Graph::new("twice wrong");
    let (_, line) = (graph.temp::<f32>(-1), line!());
    graph.temp::<f32>(-2);
    assert_fails(graph.validate(), ErrorKind::Input, &format!("{}:{line}:", file!()));
    Ok(())
}

fn handles_work_only_with_their_own_graph(device: &Device) -> Outcome {
    let mut graph = Graph::new("own");
    let shared = graph.state::<u32>("shared", 1);
    let mut clone = graph.clone();
    let [(own, _), (foreign, param)] =
        [&mut graph, &mut clone].map(|graph| (graph.state::<u32>("x", 1), graph.param("a", 1)));

    let mut program = device.compile(&graph)?;
    assert_eq!((program.read(shared)?, program.read(own)?), (vec![0], vec![0]));
    assert_fails(program.read(foreign), ErrorKind::Input, "this buffer belongs to another graph");
    assert_fails(program.set(param, 2), ErrorKind::Input, "this param belongs to another graph");
    graph.copy(shared, foreign);
    assert_fails(device.compile(&graph), ErrorKind::Input, "this buffer belongs to another graph");
    Ok(())
}

fn any_limits_give_the_result_or_a_refusal(device: &Device) -> Outcome {
    let mut graph = Graph::new("limited");
    let (x, y) = (graph.state::<u32>("x", 3000), graph.output::<u32>("y", 3000));
    graph.map(x, x, expr!(|x| x + 1));
    graph.scan(x, y);
    let run = |lower: fn(&mut Limits)| {
        let mut options = CompileOptions::default();
        lower(options.limits.insert(device.info().limits));
        let mut program = device.compile_with(&graph, &options)?;
        program.run().and_then(|()| program.read(y))
    };
    assert_eq!(run(|limits| limits.max_workgroups = [1; 3])?, Vec::from_iter(1..=3000));
    assert_fails(run(|limits| limits.max_workgroups[1] = 0), ErrorKind::Input, "allow no thread");
    assert_fails(run(|limits| limits.max_workgroup_threads = 0), ErrorKind::Input, "allow no thread");
    assert_fails(run(|limits| limits.max_bindings = 0), ErrorKind::Unsupported, "within the given limits");
    assert_fails(run(|limits| limits.max_buffer_bytes = 0), ErrorKind::Unsupported, "within the given limits");
    let lowerings: [fn(&mut Limits); 2] =
        [|limits| limits.max_workgroup_threads = 1, |limits| limits.max_workgroup_memory_bytes = 0];
    for lower in lowerings {
        match run(lower) {
            Ok(sums) => assert_eq!(sums, Vec::from_iter(1..=3000)),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}"),
        }
    }
    Ok(())
}

fn functions_of_f64_are_refused_where_lacking(_: &Device) -> Outcome {
    let mut graph = Graph::new("exp");
    let x = graph.state::<f64>("x", 4);
    graph.map(x, x, expr!(|x| x.exp()));
    let (mut vulkan, options) = (Backend::Vulkan.typical(), CompileOptions::default());
    assert_fails(Plan::new(&graph, &vulkan, &options), ErrorKind::Unsupported, "uses exp on f64");
    vulkan.limits.f64_functions = true;
    Ok(Plan::new(&graph, &vulkan, &options).map(drop)?)
}
