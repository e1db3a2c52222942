//! What a profile counts. `benches/profile.rs` checks what it makes of the times.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use kernweld::{CompileOptions, Device, Graph, Grid, KernelProfile, Profile, ProfileOptions, Program, Wgsl, expr};

use crate::devices::{ALL, Outcome, cases};
use crate::graphs;

cases![
    leaves_the_program_as_it_was on ALL,
    takes_turns_with_a_thread_that_writes_its_input on ALL,
    follows_loops_that_end_on_the_device on ALL,
    counts_bytes_and_operations on ALL,
    counts_with_the_data_that_a_launch_finds on ALL,
    names_strided_accesses on &["reference", "cuda"],
    names_the_fusion_that_was_refused on &["reference"],
    gives_no_advice_on_the_code_of_an_operation on &["reference", "cpu"],
    names_denormals_and_the_option_that_flushes_them on &["cpu"],
    flushes_denormals_only_if_asked on &["reference", "cpu", "cuda"],
];

fn profiled(program: &mut Program) -> Profile {
    let mut options = ProfileOptions::default();
    options.runs = Some(2);
    program.profile_with(&options).unwrap()
}

/// Each body, on a line of its own from the second on, is a launch of 4096 threads. `x` has four floats for each.
fn kernels(device: &Device, bodies: &[&str], has_barriers: bool) -> Vec<KernelProfile> {
    let entry = |(n, body)| {
        format!(
            "@compute @workgroup_size(64) fn k{n}(@builtin(global_invocation_id) id: vec3u) {{ let i = id.x; {body} }}\n"
        )
    };
    let entries: String = bodies.iter().enumerate().map(entry).collect();
    let wgsl = Wgsl::new(
        "k.wgsl",
        format!(
            "var<storage, read_write> x: array<f32>; var<storage, read_write> y: array<f32>; var<uniform> n: u32;\n{entries}"
        ),
    );
    let mut graph = Graph::new("counted");
    graph.state::<f32>("x", 4 * 4096);
    let y = graph.state::<f32>("y", 4096);
    graph.param("n", 1_u32);
    for n in 0..bodies.len() {
        let own = if has_barriers { graph.state::<f32>(&format!("y{n}"), 4096) } else { y };
        graph.launch(4096, wgsl.entry(&format!("k{n}")).arg("y", own));
        has_barriers.then(|| graph.barrier());
    }
    let mut program = device.compile(&graph).unwrap();
    program.set("n", 64_u32).unwrap();
    profiled(&mut program).kernels
}

fn leaves_the_program_as_it_was(device: &Device) -> Outcome {
    let mut program = device.compile(&graphs::accumulate(70, "passes"))?;
    program.write("x", &[3_u32; 70])?;
    program.set("passes", 5)?;
    program.run()?;
    let profile = profiled(&mut program);
    assert_eq!((program.read::<u32>("count")?, program.read::<u32>("y")?), (vec![15; 70], vec![16; 70]));
    let statistics = program.statistics();
    assert_eq!((statistics.total_executions, statistics.optimization_speedup), (1, profile.measured_speedup));
    assert!(profile.measured_speedup.is_some() && statistics.resource_utilization_score.is_some());

    let counts: Vec<_> =
        profile.kernels.iter().map(|kernel| (&*kernel.name, kernel.iterations, kernel.bytes)).collect();
    assert_eq!((counts, profile.statistics.total_executions), (vec![("add", 10, 840), ("affine", 2, 560)], 2));
    for kernel in &profile.kernels {
        let times: Vec<_> = [kernel.min_time_ms]
            .into_iter()
            .chain(kernel.percentile_timings_ms.values().copied())
            .chain([kernel.max_time_ms])
            .collect();
        assert!(times.is_sorted() && times[0].is_some() && times[1] == kernel.median_time_ms, "{times:?}");
    }
    program.set("passes", 0)?;
    let never = &profiled(&mut program).kernels[0];
    assert!(never.iterations == 0 && never.median_time_ms.is_none() && never.bottleneck.is_none());
    Ok(())
}

/// The loop takes one pass only if both of its launches see the same input.
fn takes_turns_with_a_thread_that_writes_its_input(device: &Device) -> Outcome {
    let mut graph = Graph::new("watched");
    let (x, seen, done) = (graph.input::<u32>("x", 1), graph.temp::<u32>(1), graph.output::<u32>("done", 1));
    graph.copy(x, seen);
    graph.barrier();
    graph.repeat_until(2, done, |graph, _| _ = graph.zip(x, seen, done, expr!(|x, seen| u32::from(x == seen))));
    let (mut program, input, is_over) = (device.compile(&graph)?, device.buffer::<u32>(1)?, AtomicBool::new(false));
    program.bind(x, &input)?;
    let (profile, written) = std::thread::scope(|scope| {
        let writer =
            scope.spawn(|| (1..).take_while(|_| !is_over.load(Relaxed)).try_for_each(|n| input.write(0, &[n])));
        let mut options = ProfileOptions::default();
        options.runs = Some(50);
        let profile = program.profile_with(&options);
        is_over.store(true, Relaxed);
        (profile, writer.join().unwrap())
    });
    written?;
    let compared = profile?.kernels.into_iter().find(|kernel| kernel.name.contains("zip"));
    assert_eq!(compared.map(|kernel| kernel.launches_per_run), Some(1.0));
    Ok(())
}

fn follows_loops_that_end_on_the_device(device: &Device) -> Outcome {
    let mut program = device.compile(&graphs::until())?;
    program.set("goal", 7)?;
    let kernels = profiled(&mut program).kernels;
    assert_eq!(kernels.iter().find(|kernel| kernel.name.contains("step")).unwrap().launches_per_run, 7.0);
    assert_eq!(kernels.len(), program.plan().report().final_node_count);
    Ok(())
}

fn counts_bytes_and_operations(device: &Device) -> Outcome {
    let bodies = [
        "y[i] = 2 * x[i] + y[i];",
        "var v = x[0]; for (var k = 0u; k < n; k++) { v = v * v + f32(i); } y[i] = v;",
        "if i < n { y[i] = sqrt(x[i]); }",
        "if x[i] > 1 { y[i] = 1; }",
    ];
    let found: Vec<_> = kernels(device, &bodies, true)
        .iter()
        .map(|kernel| (kernel.bytes, kernel.float_operations, kernel.counts_are_estimates))
        .collect();
    assert_eq!(
        found,
        [(12 * 4096, 2 * 4096, false), (4 + 4 * 4096, 128 * 4096, false), (8 * 64, 64, false), (4 * 4096, 0, true)]
    );
    Ok(())
}

fn counts_with_the_data_that_a_launch_finds(device: &Device) -> Outcome {
    let wgsl = Wgsl::new(
        "k.wgsl",
        "var<storage, read_write> y: array<f32>; var<uniform> turn: u32;
        @compute @workgroup_size(64) fn square(@builtin(global_invocation_id) id: vec3u) {
            for (var k = 0u; k < turn; k++) { y[id.x] *= y[id.x]; }
        }",
    );
    let mut graph = Graph::new("changing");
    let (counts, _) = (graph.state::<u32>("counts", 3), graph.state::<f32>("y", 512));
    graph.fill(counts, 1);
    graph.repeat(9, |graph, turn| {
        graph.launch(Grid::indirect(counts), wgsl.entry("square").arg("turn", turn));
    });
    graph.fill(counts, 0);
    let mut options = CompileOptions::default();
    options.optimize = false;
    let kernels = profiled(&mut device.compile_with(&graph, &options)?).kernels;
    let square = kernels.iter().find(|kernel| kernel.name == "square").unwrap();
    assert_eq!((square.float_operations, square.counts_are_estimates), (4 * 64, true));
    Ok(())
}

fn names_strided_accesses(device: &Device) -> Outcome {
    let bodies = [
        ("y[i] = x[4 * i];", Some("load from `x` at k.wgsl:2 is strided, with neighbouring threads 16 B apart")),
        (
            "x[i % n * n + i / n] = y[i] + x[8000 + i];",
            Some("at k.wgsl:3 is strided, with neighbouring threads 256 B apart"),
        ),
        ("y[i] = x[i * i * 2654435761 % 16381];", Some("load from `x` at k.wgsl:4 is scattered")),
        ("y[i] = x[3 * i] + x[3 * i + 1] + x[3 * i + 2];", None),
        ("y[i] = x[i / 2] + x[4095 - i] + x[7];", None),
    ];
    for (kernel, (body, advice)) in kernels(device, &bodies.map(|(body, _)| body), true).iter().zip(bodies) {
        let found = kernel.optimization_suggestions.iter().find(|line| line.contains("neighbouring"));
        assert!(
            found.map_or(advice.is_none(), |line| advice.is_some_and(|advice| line.contains(advice))),
            "{body}: {found:?}"
        );
    }
    Ok(())
}

fn names_the_fusion_that_was_refused(device: &Device) -> Outcome {
    let kernels = kernels(device, &["y[i] += 1;", "x[i] = y[(i + 1) % 4096];"], false);
    let advice = kernels[1].optimization_suggestions.join("\n");
    assert!(
        advice.contains("`y` is written at k.wgsl:2 and then read at k.wgsl:3") && advice.contains("temporary"),
        "{advice}"
    );
    assert_eq!(kernels[1].sources.iter().map(ToString::to_string).collect::<Vec<_>>(), ["k1 (k.wgsl:3)"]);
    Ok(())
}

fn gives_no_advice_on_the_code_of_an_operation(device: &Device) -> Outcome {
    let mut graph = Graph::new("sorted");
    let keys = graph.state::<u32>("keys", 2048);
    graph.random(keys, 1);
    graph.sort(keys);
    let profile = profiled(&mut device.compile(&graph)?);
    assert!(profile.kernels.len() > 4);
    assert!(profile.kernels.iter().all(|kernel| kernel.optimization_suggestions.is_empty()), "{profile:#}");
    Ok(())
}

/// Halves each of 256 numbers 20 times.
fn halving(device: &Device, start: f32, flush_denormals: bool) -> Program {
    let mut graph = Graph::new("decay");
    let (x, y) = (graph.input::<f32>("x", 256), graph.output::<f32>("y", 256));
    graph.set_contents(x, &[start; 256]);
    let text = "var<storage> x: array<f32>; var<storage, read_write> y: array<f32>; var<uniform> n: u32;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
            var v = x[id.x];
            for (var k = 0u; k < n; k++) { v *= 0.5; }
            y[id.x] = v;
        }";
    graph.param("n", 20_u32);
    graph.launch(256, Wgsl::new("k.wgsl", text).entry("main").arg("x", x).arg("y", y));
    let mut options = CompileOptions::default();
    options.flush_denormals = flush_denormals;
    device.compile_with(&graph, &options).unwrap()
}

fn names_denormals_and_the_option_that_flushes_them(device: &Device) -> Outcome {
    // Only the last 5 of the 20 results are denormal.
    let late = f32::MIN_POSITIVE * 32768.0;
    for (start, flushes, is_named) in [(late, false, true), (late, true, false), (1.0, false, false)] {
        let advice = profiled(&mut halving(device, start, flushes)).kernels[0].optimization_suggestions.join("\n");
        let says =
            ["25% of its float operations meet denormals", "--flush-denormals"].map(|text| advice.contains(text));
        assert_eq!(says, [is_named; 2], "{advice}");
    }
    Ok(())
}

fn flushes_denormals_only_if_asked(device: &Device) -> Outcome {
    let (start, denormal) = (f32::MIN_POSITIVE, f32::from_bits(8));
    for (flushes, expected) in [(true, 0.0), (false, denormal)] {
        let mut program = halving(device, start, flushes);
        program.run()?;
        assert_eq!(program.read::<f32>("y")?[255].to_bits(), expected.to_bits());
        // The launch ran on this thread, which must be as it was.
        assert_eq!((std::hint::black_box(denormal) * 2.0).to_bits(), 16);
    }
    Ok(())
}
