//! A thread's own arrays that are too large for registers: written ones, constant ones, and both at once.

use crate::case::{Case, cases};
use crate::value::{tabulate, words};

cases![edit_distances, several_types, with_workgroups, in_a_grid_of_params, constant_tables, table_that_is_changed];

/// Each thread fills a table of 20 KB.
fn edit_distances() -> Case {
    const LEN: usize = 70;
    let texts = tabulate(8 * LEN, |at| if at % LEN < at / LEN { 100 + at as u32 } else { (at % LEN) as u32 });
    Case::new(
        "var<storage> x: array<u32>; var<storage, read_write> y: array<u32>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
            let i = id.x;
            if i >= arrayLength(&y) { return; }
            var d: array<array<u32, 71>, 71>;
            for (var a = 0u; a <= 70u; a++) { d[a][0] = a; d[0][a] = a; }
            for (var a = 1u; a <= 70u; a++) { for (var b = 1u; b <= 70u; b++) {
                let changed = d[a - 1u][b - 1u] + u32(x[a - 1u] != x[i * 70u + b - 1u]);
                d[a][b] = min(min(d[a - 1u][b], d[a][b - 1u]) + 1u, changed);
            } }
            y[i] = d[70][70];
        }",
    )
    .input("x", &texts)
    .output("y", &tabulate(8, |i| i as u32))
    .threads(8)
}

/// What nothing has stored to is zero.
fn several_types() -> Case {
    let expected = tabulate(15 * 9, |i| [i as f32 + 0.5, 3.0 * i as f32, 0.0, 1.0]);
    Case::new(
        "struct Entry { weight: f32, count: u32, seen: bool }
        var<storage, read_write> y: array<vec4f>;
        @compute @workgroup_size(4, 4) fn main(@builtin(global_invocation_id) id: vec3u) {
            if id.x >= 15u || id.y >= 9u { return; }
            let i = id.y * 15u + id.x;
            var entries: array<Entry, 701>;
            for (var k = 0u; k < 3u; k++) { entries[i * 5u + k] = Entry(f32(i) + 0.25 * f32(k), i * (k + 1u), true); }
            let own = entries[i * 5u + 2u];
            y[i] = vec4f(own.weight, f32(own.count), entries[i * 5u + 3u].weight, f32(own.seen));
        }",
    )
    .output("y", expected.as_flattened())
    .nodes(r#"{ kernel = "k.wgsl:main", threads = [15, 9] }"#)
}

fn with_workgroups() -> Case {
    Case::new(
        "var<storage, read_write> y: array<u32>; var<workgroup> passed: array<u32, 32>;
        @compute @workgroup_size(32) fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) l: u32) {
            var own: array<u32, 1500>;
            own[id.x * 7u] = id.x;
            passed[l] = own[id.x * 7u] + own[l + 1400u];
            workgroupBarrier();
            y[id.x] = passed[31u - l] + 1000u * own[id.x * 7u];
        }",
    )
    .output("y", &tabulate(96, |i| (i ^ 31) as u32 + 1000 * i as u32))
    .threads(96)
}

/// On wgpu the arrays of all its threads are more than the scratch buffer holds, so workgroups take several turns.
fn in_a_grid_of_params() -> Case {
    const N: usize = 70_000;
    let expected = |n| tabulate(N, |i| if i < n { i as u32 + 1 } else { 0 });
    Case::new(
        "var<storage, read_write> y: array<u32>; var<uniform> n: u32;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
            if id.x >= n { return; }
            var own: array<u32, 1000>;
            own[id.x % 1000u] += id.x;
            y[id.x] = own[id.x % 1000u] + own[(id.x + 7u) % 1000u] + 1u;
        }",
    )
    .keys(&format!("params.n = {N}"))
    .output("y", &expected(N))
    .nodes(r#"{ kernel = "k.wgsl:main", threads = ["n"] }"#)
    .run_again()
    .set("n", 100)
    .expect("y", &expected(100))
}

fn list(values: &[u32], suffix: &str) -> String {
    values.iter().map(|value| format!("{value}{suffix}, ")).collect()
}

/// An index past the end gives zero, and not a cell of the other table.
fn constant_tables() -> Case {
    let (codes, weights) = (words(2000), tabulate(301, |i| i as u32 * 3));
    let expected = tabulate(2100, |i| codes.get(i).unwrap_or(&0) ^ weights.get(i % 400).unwrap_or(&0));
    Case::new(format!(
        "const CODES = array({}); var<private> weights = array({});
        var<storage, read_write> y: array<u32>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {{
            y[id.x] = CODES[id.x] ^ u32(weights[id.x % 400u]);
        }}",
        list(&codes, "u"),
        list(&weights, "f")
    ))
    .output("y", &expected)
    .threads(2100)
    .run_again()
    .expect("y", &expected)
}

fn table_that_is_changed() -> Case {
    let start = words(2000);
    Case::new(format!(
        "var<storage, read_write> y: array<u32>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {{
            if id.x >= 100u {{ return; }}
            var table = array({});
            table[id.x * 20u] += id.x;
            y[id.x] = table[id.x * 20u] ^ table[(id.x * 20u + 20u) % 2000u];
        }}",
        list(&start, "u")
    ))
    .output("y", &tabulate(100, |i| start[i * 20].wrapping_add(i as u32) ^ start[(i * 20 + 20) % 2000]))
    .threads(100)
}
