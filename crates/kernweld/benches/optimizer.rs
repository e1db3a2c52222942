//! How the optimizer's time grows with the graph: `cargo bench -p kernweld --bench optimizer`.
//!
//! The targets are under a second for 10,000 nodes, and at most 15 times the time for 1,000. It fails if one is missed.

use std::fmt::Write;
use std::process::ExitCode;

use kernweld::{Backend, CompileOptions, Graph, Plan};

/// Each time is the least of this many.
const RUNS: usize = 7;

const KERNELS: &str = "
@group(0) @binding(0) var<storage, read> src: array<f32>;
@group(0) @binding(1) var<storage, read_write> dst: array<f32>;
@group(0) @binding(2) var<uniform> gain: f32;
var<workgroup> sums: array<f32, 64>;

@compute @workgroup_size(64) fn scale(@builtin(global_invocation_id) id: vec3u) {
    if (id.x < arrayLength(&dst)) { dst[id.x] = gain * src[id.x] + 1.0; }
}
@compute @workgroup_size(64) fn blur(@builtin(global_invocation_id) id: vec3u) {
    let last = arrayLength(&dst) - 1u;
    if (id.x <= last) { dst[id.x] = src[max(id.x, 1u) - 1u] + src[id.x] + src[min(id.x + 1u, last)]; }
}
@compute @workgroup_size(64) fn level(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    sums[lane] = src[id.x];
    workgroupBarrier();
    dst[id.x] = sums[lane] - sums[0];
}";

/// For each node: its kernel, its gain, and the buffers that it reads and writes, by number.
type Shape = fn(usize) -> (&'static str, usize, usize, usize);

const SHAPES: [(&str, Shape); 6] = [
    ("chain of maps", |node| ("scale", 2, node, node + 1)),
    ("chain of maps, all different", |node| ("scale", node, node, node + 1)),
    ("chain of stencils", |node| ("blur", 0, node, node + 1)),
    ("stencils between two buffers", |node| ("blur", 0, node % 2, (node + 1) % 2)),
    ("independent updates", |node| ("scale", 2, node, node)),
    ("mixed, with branches", |node| {
        (["scale", "blur", "scale", "level", "scale"][node % 5], node % 7, node - node % 3 / 2, node + 1)
    }),
];

fn graph(shape: Shape, nodes: usize) -> Graph {
    let (mut toml, mut is_read) = (String::new(), vec![false; nodes + 1]);
    for (kernel, gain, from, to) in (0..nodes).map(shape) {
        let args = format!("src = 'b{from}', dst = 'b{to}', gain = {gain}");
        _ = writeln!(toml, "[[nodes]]\nkernel = 'kernels.wgsl:{kernel}'\nthreads = [4096]\nargs = {{ {args} }}");
        is_read[from] |= from != to;
    }
    // Whatever nothing reads is a result, so that no node is dead.
    for (buffer, is_read) in is_read.into_iter().enumerate() {
        let role = if is_read && buffer > 0 { "temp" } else { "state" };
        _ = writeln!(toml, "[buffers.b{buffer}]\ntype = 'f32'\nshape = [4096]\nrole = '{role}'");
    }
    let folder = tempfile::tempdir().expect("a temporary folder");
    for (name, text) in [("kernels.wgsl", KERNELS), ("graph.toml", &toml)] {
        std::fs::write(folder.path().join(name), text).expect("a temporary file");
    }
    Graph::load(folder.path().join("graph.toml")).expect("a valid graph")
}

fn main() -> ExitCode {
    println!("{:<30}{:<8}{:>12}{:>13}{:>7}{:>10}", "graph", "device", "1,000 (ms)", "10,000 (ms)", "ratio", "launches");
    let mut met = true;
    for (name, shape) in SHAPES {
        let graphs = [1000, 10_000].map(|nodes| graph(shape, nodes));
        for backend in [Backend::Cpu, Backend::Cuda] {
            // The two take turns and are timed for as long, so that a busy spell of the machine slows both.
            let (mut least, mut launches) = ([f64::MAX; 2], 0);
            for _ in 0..RUNS {
                for ((graph, plans), least) in graphs.iter().zip([10, 1]).zip(&mut least) {
                    let time = |_| {
                        let plan = Plan::new(graph, &backend.typical(), &CompileOptions::default()).expect("a plan");
                        launches = plan.report().final_node_count;
                        plan.report().optimization_duration_ms
                    };
                    *least = least.min((0..plans).map(time).sum::<f64>() / f64::from(plans));
                }
            }
            let [small, large] = least;
            println!("{name:<30}{backend:<8}{small:>12.1}{large:>13.1}{:>7.1}{launches:>10}", large / small);
            met &= large < 1000.0 && large <= 15.0 * small;
        }
    }
    if met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
