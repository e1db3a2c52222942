//! Launches so large that a GPU thread takes several elements, with 128-bit accesses. Few lengths are multiples of 4.

use half::f16;

use crate::case::{Case, cases};
use crate::value::{tabulate, whole_floats, words};

cases![chain, param_length, shifted_ranges, stencil, index_that_wraps, other_widths];

const N: usize = 1_200_003;

const CHAIN: &str = "
    var<storage> x: array<f32>;
    var<storage, read_write> y: array<f32>;
    var<storage, read_write> z: array<f32>;
    var<uniform> n: u32;
    @compute @workgroup_size(256) fn scale(@builtin(global_invocation_id) id: vec3u) {
        if id.x < n { y[id.x] = 2.0 * x[id.x] + 1.0; }
    }
    @compute @workgroup_size(64) fn finish(@builtin(global_invocation_id) id: vec3u) {
        if id.x >= n { return; }
        if y[id.x] > 0.0 { z[id.x] += y[id.x] * x[id.x]; } else { z[id.x] -= 1.0; }
    }";

const BOTH: &str = r#"{ kernel = "k.wgsl:scale", threads = ["n"] }, { kernel = "k.wgsl:finish", threads = ["n"] }"#;

fn finished(x: f32) -> f32 {
    if x >= 0.0 { (2.0 * x + 1.0) * x } else { -1.0 }
}

fn chain() -> Case {
    let x = whole_floats(N);
    let case = Case::new(CHAIN).keys(&format!("sizes.n = {N}")).input("x", &x).temp::<f32>("y", N);
    case.output("z", &tabulate(N, |i| finished(x[i]))).nodes(BOTH)
}

fn param_length() -> Case {
    let x = whole_floats(N);
    let up_to = |n: usize| tabulate(N, |i| if i < n { finished(x[i]) } else { 0.0 });
    let case = Case::new(CHAIN).keys("params.n = 1150001").input("x", &x).temp::<f32>("y", N);
    let case = case.output("z", &up_to(1_150_001)).nodes(BOTH);
    [N + 1000, 6].into_iter().fold(case, |case, n| case.run_again().set("n", n as u64).expect("z", &up_to(n)))
}

fn shifted_ranges() -> Case {
    let x = whole_floats(N);
    let mut y = tabulate(N, |i| if (2..N - 1).contains(&i) { 2.0 * x[i - 1] + 1.0 } else { 0.0 });
    y.copy_within(..N - 4, 4);
    y[5..N - 20_000].iter_mut().skip(N - 1_170_000).for_each(|y| *y = 7.0);
    Case::new(CHAIN).keys(&format!("sizes.n = {N}")).input("x", &x).output("y", &y).nodes(
        r#"{ kernel = "k.wgsl:scale", threads = ["n"], args = { x = "x[1..n]", y = "y[2..n - 1]" } },
        { copy = "y[0..n - 4]", to = "y[4..n]" }, { fill = "y[n - 1169995..n - 20000]", value = 7 }"#,
    )
}

fn stencil() -> Case {
    let (w, h) = (1203, 1001);
    let image = whole_floats(w * h);
    let across = tabulate(w * h, |at| image[at - usize::from(at % w > 0)] + image[at + usize::from(at % w < w - 1)]);
    Case::new(
        "override w: u32; override h: u32;
        var<storage> image: array<f32>;
        var<storage, read_write> across: array<f32>;
        var<storage, read_write> out: array<f32>;
        @compute @workgroup_size(16, 16) fn rows(@builtin(global_invocation_id) id: vec3u) {
            if any(id.xy >= vec2(w, h)) { return; }
            across[id.y * w + id.x] = image[id.y * w + u32(max(i32(id.x) - 1, 0))] + image[id.y * w + min(id.x + 1u, w - 1u)];
        }
        @compute @workgroup_size(256) fn columns(@builtin(global_invocation_id) id: vec3u) {
            out[id.x] = across[id.x] - across[id.x + w];
        }",
    )
    .keys(&format!("sizes.w = {w}\nsizes.h = {h}"))
    .input("image", &image)
    .temp::<f32>("across", w * h)
    .output("out", &tabulate(w * h, |at| across[at] - across.get(at + w).unwrap_or(&0.0)))
    .nodes(r#"{ kernel = "k.wgsl:rows", threads = ["w", "h"] }, { kernel = "k.wgsl:columns", threads = ["w * h"] }"#)
}

/// The first thread's index wraps below zero, at a constant distance from indices that do not.
fn index_that_wraps() -> Case {
    let (w, h) = (2176, 1059);
    let (a, b) = (whole_floats(w * h), tabulate(w * h, |at| (at % 7) as f32));
    let near = |at: usize| a.get(at).copied().unwrap_or(0.0);
    let above = |at: usize| b[if at < w { at } else { at - w }];
    let below = |at: usize| b[if at + w < w * h { at + w } else { at }];
    let sums = tabulate(w * h, |i| near(i.wrapping_sub(2)) + a[i] + near(i + 3) + above(i) + b[i] + below(i));
    Case::new(
        "var<storage> a: array<f32>;
        var<storage> b: array<f32>;
        var<storage, read_write> sums: array<f32>;
        var<uniform> w: u32;
        var<uniform> h: u32;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
            let i = id.x;
            if i >= w * h { return; }
            let x = i % w;
            let y = i / w;
            sums[i] = a[i - 2u] + a[i] + a[i + 3u]
                + b[(max(y, 1u) - 1u) * w + x] + b[y * w + x] + b[min(y + 1u, h - 1u) * w + x];
        }",
    )
    .keys(&format!("sizes.w = {w}\nsizes.h = {h}"))
    .input("a", &a)
    .input("b", &b)
    .output("sums", &sums)
    .nodes(r#"{ kernel = "k.wgsl:main", threads = ["w * h"] }"#)
}

fn other_widths() -> Case {
    let source = words(N);
    let halves: Vec<f16> = (0..1024).map(|x| f16::from_f32(x as f32)).collect();
    let mut counts = [0_u32; 8];
    source.iter().filter(|&&x| x % 64 == 0).for_each(|x| counts[(x >> 29) as usize] += 1);
    Case::new(
        "enable f16;
        var<storage> source: array<u32>;
        var<storage, read_write> halves: array<f16>;
        var<storage, read_write> longs: array<u64>;
        var<storage, read_write> counts: array<atomic<u32>>;
        @compute @workgroup_size(128) fn main(@builtin(global_invocation_id) id: vec3u) {
            if id.x >= arrayLength(&source) { return; }
            let x = source[id.x];
            halves[id.x] = f16(x % 1024u);
            longs[id.x] = u64(x) * u64(id.x);
            if x % 64u == 0u { atomicAdd(&counts[x >> 29u], 1u); }
        }",
    )
    .input("source", &source)
    .output("halves", &tabulate(N, |i| halves[source[i] as usize % 1024]))
    .output("longs", &tabulate(N, |i| u64::from(source[i]) * i as u64))
    .output("counts", &counts)
    .threads(N)
}
