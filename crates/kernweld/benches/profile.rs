//! Whether the profiler calls kernels what they were built to be: `cargo bench -p kernweld --bench profile -- DEVICE`.

use std::process::ExitCode;

use kernweld::BottleneckKind::{Compute, Latency, Launch, Memory, Occupancy};
use kernweld::{Device, Graph, Result, Wgsl};

const LEN: u32 = 1 << 24;

fn main() -> Result<ExitCode> {
    let device = Device::open(&std::env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or("auto".into()))?;
    let chain = |step| format!("var v = x[i]; for (var k = 0u; k < passes; k++) {{ v = {step}; }} y[i] = v;");
    let kernels = [
        ("stream", LEN, "y[i] = 2 * x[i] + 1;".into(), Memory),
        ("stride", LEN / 16, "y[i] = x[16 * i];".into(), Memory),
        ("transpose", LEN, "y[i] = x[i % 4096 * 4096 + i / 4096] + x[i];".into(), Memory),
        ("multiply_add", 1 << 18, chain("0.999 * v + 0.1"), Compute),
        ("sine", 1 << 18, chain("sin(v) + 0.1"), Compute),
        ("tiny", 64, "y[i] += 1;".into(), Launch),
        ("narrow", 16, chain("sin(v) + 0.1"), Occupancy),
        ("contended", 1 << 20, "atomicAdd(&count, u32(x[i]) + i);".into(), Latency),
    ];
    let mut graph = Graph::new("bottlenecks");
    let (x, _) = (graph.state::<f32>("x", LEN), graph.state::<u32>("count", 1));
    graph.param("passes", 1000_u32);
    for (name, threads, body, _) in &kernels {
        let text = format!(
            "var<storage> x: array<f32>; var<storage, read_write> y: array<f32>; var<storage, read_write> count: atomic<u32>;
            var<uniform> passes: u32; @compute @workgroup_size({}) fn {name}(@builtin(global_invocation_id) id: vec3u) {{
            let i = id.x; {body} }}",
            threads.min(&256)
        );
        let y = graph.state::<f32>(name, *threads);
        graph.launch(*threads, Wgsl::new(format!("{name}.wgsl"), text).entry(name).arg("y", y));
        graph.barrier();
    }
    let mut program = device.compile(&graph)?;
    program.write(x, &vec![0.5; LEN as usize])?;
    let profile = program.profile()?;
    println!("{}\n{profile:#}\n", device.info().name);

    let mut status = ExitCode::SUCCESS;
    for (kernel, (name, .., built_for)) in profile.kernels.iter().zip(kernels) {
        if kernel.bottleneck.as_ref().is_none_or(|found| found.kind != built_for) {
            println!("`{name}` should be bound by {built_for}");
            status = ExitCode::FAILURE;
        }
    }
    Ok(status)
}
