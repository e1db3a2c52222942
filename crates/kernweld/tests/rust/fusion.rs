//! Rust's ways of writing an index reach the analysis as WGSL's do.

use kernweld::prelude::*;
use kernweld::{Backend, CompileOptions, Launch, Plan};

use crate::{Outcome, REFERENCE};

crate::cases! {
    rust_fuses_as_wgsl_does on REFERENCE,
    reports_name_rust_lines on REFERENCE,
}

const W: usize = 512;
const N: usize = W * W;

/// `x` to `t` by a map, `t` to `u` by `middle`, and `u` to `y` by a map.
fn between_maps(
    backend: Backend,
    threads: impl Into<Grid>,
    middle: impl FnOnce(BufferRef<f32>, BufferRef<f32>, Param<usize>) -> Launch,
) -> kernweld::Result<Plan> {
    let mut graph = Graph::new("chain");
    let (x, y) = (graph.input::<f32>("x", N), graph.output::<f32>("y", N));
    let (t, u, n) = (graph.named_temp("t", N), graph.named_temp("u", N), graph.param("n", N));
    graph.map(x, t, expr!(|v| v + 1.0));
    graph.launch(threads, middle(t, u, n));
    graph.map(u, y, expr!(|v| v * 3.0));
    Plan::new(&graph, &backend.typical(), &CompileOptions::default())
}

fn wgsl(body: &str) -> Launch {
    let text = format!(
        "var<storage> t: array<f32>; var<storage, read_write> u: array<f32>; var<uniform> n: u32;
        const W = {W}u; const N = {N}u;
        @compute @workgroup_size(64)
        fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {{
            let i = id.x;
            {body}
        }}"
    );
    Wgsl::new("twin.wgsl", text).entry("main").into()
}

fn rust_fuses_as_wgsl_does(_: &Device) -> Outcome {
    let mut failures = Vec::new();
    macro_rules! twins {
        (|$t:ident, $u:ident, $n:ident, $i:ident| $($launches:literal on $threads:expr, $rust:block $wgsl:literal)*) => {$({
            #[kernel(workgroup_size(64))]
            #[allow(unused_variables)]
            fn middle($t: &[f32], $u: &mut [f32], $n: usize) {
                let $i = thread::x();
                $rust
            }
            for backend in [Backend::Cpu, Backend::Cuda] {
                let plans = [between_maps(backend, $threads, middle)?, between_maps(backend, $threads, |_, _, _| wgsl($wgsl))?];
                let cost = |plan: &Plan| (plan.report().final_node_count, plan.report().final_memory_footprint);
                let ([rust, twin], expected) = (plans.each_ref().map(cost), $launches);
                if rust.0 > twin.0.min(expected) || rust.1 > twin.1 {
                    failures.push(format!("{backend}: {rust:?}, and {twin:?} for {}\n{}", $wgsl, plans[0]));
                }
            }
        })*};
    }
    twins! { |t, u, n, i|
        1 on N + 9, { if i < u.len() { u[i] = t[i]; } }
            "if i < arrayLength(&u) { u[i] = t[i]; }"
        1 on N, { if i >= n || i >= t.len() { return; } u[i] = t[i]; }
            "if i >= n || i >= arrayLength(&t) { return; } u[i] = t[i];"
        1 on N, { u[i] = t[i.saturating_sub(1)] + t[(i + 1).min(t.len() - 1)]; }
            "u[i] = t[max(i, 1u) - 1u] + t[min(i + 1u, N - 1u)];"
        1 on N, { for d in -1..=1 { u[i] += t[(i as i32 + d).clamp(0, N as i32 - 1) as usize]; } }
            "for (var d = -1; d <= 1; d++) { u[i] += t[clamp(i32(i) + d, 0, i32(N) - 1)]; }"
        1 on N, { for j in i.saturating_sub(1)..=(i + 1).min(N - 1) { u[i] += t[j]; } }
            "for (var j = max(i, 1u) - 1u; j <= min(i + 1u, N - 1u); j++) { u[i] += t[j]; }"
        1 on N, { u[i] = t[(i as isize - 1).rem_euclid(N as isize) as usize] + t[i.wrapping_add(1) % N]; }
            "u[i] = t[(i + N - 1u) % N] + t[(i + 1u) % N];"
        1 on [W, W], { let k = thread::y() * W + i; u[k] = if (1..W).contains(&i) { t[k - 1] } else { 0.0 }; }
            "let k = id.y * W + i; if i >= 1u && i < W { u[k] = t[k - 1u]; } else { u[k] = 0.0; }"
        1 on N, { let (x, y) = (i % W, i / W); u[y * W + x] = match x { 0 => 0.0, 1..=9 => t[i], _ => -t[i] }; }
            "let x = i % W; var v = 0.0; if x > 9u { v = -t[i]; } else if x > 0u { v = t[i]; } u[i / W * W + x] = v;"
        1 on 1024, { for j in (i..u.len()).step_by(thread::count_x()) { u[j] = t[j]; } }
            "for (var j = i; j < N; j += groups.x * 64u) { u[j] = t[j]; }"
        1 on N / 4, { for k in 0..4 { u[4 * i + k] = t[4 * i + k]; } }
            "for (var k = 0u; k < 4u; k++) { u[4u * i + k] = t[4u * i + k]; }"
        1 on N / 4, { for (to, from) in u[4 * i..][..4].iter_mut().zip(&t[4 * i..4 * i + 4]) { *to = *from; } }
            "for (var k = 0u; k < 4u; k++) { u[4u * i + k] = t[4u * i + k]; }"
        2 on W, { for (k, v) in t[i * W..(i + 1) * W].iter().enumerate().rev() { u[i] += v * k as f32; } }
            "for (var k = 0u; k < W; k++) { u[i] += t[i * W + W - 1u - k] * f32(W - 1u - k); }"
        1 on N, { u[i] = t[(i as u64 * 3 / 4) as usize] + t[i.div_ceil(2)] + t[i.abs_diff(7)]; }
            "u[i] = t[i * 3u / 4u] + t[(i + 1u) / 2u] + t[max(i, 7u) - min(i, 7u)];"
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

fn reports_name_rust_lines(device: &Device) -> Outcome {
    const LINE: u32 = line!();
    #[kernel]
    fn scatter(t: &[f32], u: &mut [f32]) {
        u[t[thread::x()] as usize] = 1.0;
    }
    let plan = between_maps(Backend::Cuda, N, |t, u, _| scatter(t, u))?;
    let steps = plan.report().optimization_steps.join("\n");
    assert!(steps.contains(&format!("{}:{}", file!(), LINE + 3)), "{steps}");

    let mut graph = Graph::new("race");
    let (t, u) = (graph.temp(4), graph.output("u", 4));
    graph.launch(4, scatter(t, u));
    let check = device.compile(&graph)?.check()?.to_string();
    assert!(check.contains("`u[0]`") && check.contains(&format!("{}:{}:", file!(), LINE + 3)), "{check}");
    Ok(())
}
