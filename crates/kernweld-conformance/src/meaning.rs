//! The rules of what a graph means, where fusing or folding could break them.

use half::f16;

use crate::case::{Case, cases};
use crate::value::{tabulate, words};

cases![
    order_of_nodes,
    out_of_bounds,
    zero_divisors,
    vanished_buffers_still_round,
    in_place,
    roles_across_runs,
    partial_writes,
    races_do_not_crash,
    more_buffers_than_apple_binds,
];

/// Reads after writes, writes after reads and writes after writes, within threads and across them.
fn order_of_nodes() -> Case {
    let source = words(1000);
    let shifted = |from: &[u32], by: usize| tabulate(1000, |i| from[(i + by) % 1000].wrapping_mul(3) ^ i as u32);
    let a = shifted(&source, 0);
    let b = shifted(&a, 1);
    let a = shifted(&source, 500);
    let first = shifted(&b, 0);
    let b = shifted(&a, 999);
    Case::new(
        "var<storage, read_write> src: array<u32>;
        var<storage, read_write> dst: array<u32>;
        var<uniform> by: u32;
        @compute @workgroup_size(64) fn shift(@builtin(global_invocation_id) id: vec3u) {
            if id.x < arrayLength(&dst) { dst[id.x] = (src[(id.x + by) % arrayLength(&src)] * 3u) ^ id.x; }
        }",
    )
    .input("source", &source)
    .temp::<u32>("a", 1000)
    .temp::<u32>("b", 1000)
    .output("first", &first)
    .output("second", &shifted(&b, 0))
    .nodes(
        r#"{ kernel = "k.wgsl:shift", threads = [1000], args = { src = "source", dst = "a", by = 0 } },
        { kernel = "k.wgsl:shift", threads = [1000], args = { src = "a", dst = "b", by = 1 } },
        { kernel = "k.wgsl:shift", threads = [1000], args = { src = "source", dst = "a", by = 500 } },
        { kernel = "k.wgsl:shift", threads = [1000], args = { src = "a", dst = "second", by = 7 } },
        { kernel = "k.wgsl:shift", threads = [1000], args = { src = "b", dst = "first", by = 0 } },
        { kernel = "k.wgsl:shift", threads = [1000], args = { src = "a", dst = "b", by = 999 } },
        { barrier = true },
        { kernel = "k.wgsl:shift", threads = [1000], args = { src = "b", dst = "second", by = 0 }, name = "last" }"#,
    )
}

/// Most of these indices would land inside the buffer if they were scaled to bytes first.
fn out_of_bounds() -> Case {
    let indices = [1, 4, 5, 1 << 28, 1 << 30, (1 << 30) + 1, 1 << 31, 0x5555_5556, u32::MAX - 1, u32::MAX];
    let numbers = tabulate(24, |at| 100 + at as u32);
    let mut seen = vec![0_u32; 10 * indices.len()];
    seen[..10].copy_from_slice(&[103, 107, 105, 101, 105, 101, 8, 9, 103, 103]);
    let (mut range, mut record) = (numbers.clone(), numbers[..8].to_vec());
    (range[3], record[1], record[5]) = (1, 2, 108);
    Case::new(
        "struct Record { head: array<u32, 4>, counters: array<atomic<u32>, 4> }
        var<storage> indices: array<u32>;
        var<storage> scalars: array<u32>;
        var<storage> vectors: array<vec4u>;
        var<storage> triples: array<array<u32, 3>>;
        var<storage, read_write> written: array<u32>;
        var<storage, read_write> record: Record;
        var<storage, read_write> seen: array<array<u32, 10>>;
        var<workgroup> tile: array<array<u32, 4>, 2>;
        @compute @workgroup_size(10) fn main(@builtin(local_invocation_index) thread: u32) {
            let i = indices[thread];
            var own: array<u32, 4>;
            own[i] = 8u;
            tile[0][i] = 9u;
            workgroupBarrier();
            seen[thread] = array(scalars[i], vectors[i].w, triples[i][2], record.head[i], atomicAdd(&record.counters[i], 3u),
                vectors[0][i], own[0] + own[1] + own[2] + own[3], tile[0][i] + tile[1][0] + tile[1][1],
                scalars[i32(i)], written[i]);
            written[i] = 1u;
            record.head[i] = 2u;
        }",
    )
    .input("indices", &indices)
    .input("numbers", &numbers)
    .state("range", &numbers, &range)
    .state("record", &numbers[..8], &record)
    .output("seen", &seen)
    .nodes(
        r#"{ kernel = "k.wgsl:main", threads = [10], args = {
            scalars = "numbers[2..6]", vectors = "numbers[0..19]", triples = "numbers[0..14]", written = "range[2..6]" } }"#,
    )
}

fn zero_divisors() -> Case {
    let source = [7, -7, i32::MIN, 0];
    let expected =
        |by: i32| source.map(|x| [x, 0, x.checked_div(by).unwrap_or(x), x.checked_rem(by).unwrap_or(0), x << 1]);
    Case::new(
        "var<storage> source: array<i32>;
        var<storage, read_write> out: array<array<i32, 5>>;
        var<uniform> zero: i32;
        var<uniform> by: i32;
        var<uniform> shift: u32;
        @compute @workgroup_size(4) fn main(@builtin(local_invocation_index) i: u32) {
            let x = source[i];
            out[i] = array(x / zero, x % zero + i32(i % u32(zero)), x / by + (by / by - i32(by != 0)), x % by, x << shift);
        }",
    )
    .keys("sizes.zero = 0\nsizes.shift = 33\nparams.by = 0")
    .input("source", &source)
    .threads(4)
    .output("out", expected(0).as_flattened())
    .run_again()
    .set("by", -1)
    .expect("out", expected(-1).as_flattened())
    .run_again()
    .set("by", 3)
    .expect("out", expected(3).as_flattened())
}

/// A product in one kernel is not contracted with a sum in the next, and an `f16` temporary is an `f16`.
fn vanished_buffers_still_round() -> Case {
    let mut source: Vec<f32> = words(200).into_iter().map(|word| 1.0 + word as f32 / 4.3e9).collect();
    source[..4].copy_from_slice(&[1e30, 7e4, 1e-7, -0.0]);
    let each = |model: fn(f32) -> f32| source.iter().copied().map(model).collect::<Vec<_>>();
    Case::new(
        "enable f16;
        var<storage> source: array<f32>;
        var<storage, read_write> squares: array<f32>;
        var<storage, read_write> halves: array<f16>;
        var<storage, read_write> differences: array<f32>;
        var<storage, read_write> survivors: array<f32>;
        var<storage, read_write> widened: array<f32>;
        @compute @workgroup_size(64) fn produce(@builtin(global_invocation_id) id: vec3u) {
            squares[id.x] = source[id.x] * source[id.x];
            halves[id.x] = f16(source[id.x]);
        }
        @compute @workgroup_size(32) fn consume(@builtin(global_invocation_id) id: vec3u) {
            differences[id.x] = squares[id.x] - source[id.x];
            survivors[id.x] = squares[id.x] * 0.0;
            widened[id.x] = f32(halves[id.x]);
        }",
    )
    .input("source", &source)
    .temp::<f32>("squares", 200)
    .temp::<f16>("halves", 200)
    .strict_output("differences", &each(|x| x * x - x))
    .strict_output("survivors", &each(|x| x * x * 0.0))
    .output("widened", &each(|x| f16::from_f32(x).to_f32()))
    .nodes(r#"{ kernel = "k.wgsl:produce", threads = [200] }, { kernel = "k.wgsl:consume", threads = [200] }"#)
}

fn in_place() -> Case {
    let before = tabulate(200, |i| i as u32);
    // The two launches work on one range, and then on two halves.
    let once = tabulate(200, |i| 2 * (i as u32 + 1));
    let twice = tabulate(200, |i| if i < 100 { once[i] } else { 2 * once[i - 100] + 1 });
    Case::new(
        "var<storage> src: array<u32>;
        var<storage, read_write> dst: array<u32>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
            dst[id.x] = src[id.x] + 1u;
            dst[id.x] += src[id.x];
        }",
    )
    .state("data", &before, &twice)
    .nodes(
        r#"{ kernel = "k.wgsl:main", threads = [200], args = { src = "data", dst = "data" } },
        { kernel = "k.wgsl:main", threads = [200], args = { src = "data[0..100]", dst = "data[100..200]" } }"#,
    )
}

fn roles_across_runs() -> Case {
    Case::new(
        "var<storage, read_write> given: array<i32>;
        var<storage, read_write> scratch: array<i32>;
        var<storage, read_write> result: array<i32>;
        var<storage, read_write> kept: array<i32>;
        var<storage, read_write> seeded: array<i32>;
        var<uniform> gain: i32;
        @compute @workgroup_size(4) fn main(@builtin(global_invocation_id) id: vec3u) {
            scratch[id.x] += given[id.x] * gain;
            result[id.x] += scratch[id.x];
            kept[id.x] += result[id.x];
            seeded[id.x] *= 2;
        }",
    )
    .keys(r#"buffers.seeded = { type = "i32", shape = [2], role = "state", data = [-1, 16777217] }"#)
    .keys("params.gain = 1")
    .input("given", &[1, 2, 3])
    .temp::<i32>("scratch", 3)
    .buffer::<i32>("kept", "state", 3)
    .nodes(&[r#"{ kernel = "k.wgsl:main", threads = [3] }"#; 2].join(","))
    .output("untouched", &[0.0_f32; 5])
    .output("result", &[3, 6, 9])
    .expect("kept", &[4, 8, 12])
    .expect("seeded", &[-4, 67108868])
    .run_again()
    .set("gain", 16777217)
    .write("given", &[1, 0, -1])
    .expect("result", &[50331651, 0, -50331651])
    .expect("kept", &[67108872, 8, -67108856])
    .run_again()
    .set("gain", 0)
    .write("kept", &[7, 8, 9])
    .expect("result", &[0; 3])
    .expect("kept", &[7, 8, 9])
    .expect("seeded", &[-64, 1073741888])
}

/// What a producer leaves unwritten is zero in each run, whatever the run before wrote there.
fn partial_writes() -> Case {
    let expected = |parity: usize| {
        let written = |i: usize| if i % 2 == parity && i < 70 { i as u32 + 1 } else { 0 };
        tabulate(100, |i| [written(i), if i < 64 { 5 } else { 0 }, written(i + 1), written(i.wrapping_sub(1))])
    };
    Case::new(
        "var<storage, read_write> pairs: array<vec2u>;
        var<storage, read_write> out: array<vec4u>;
        var<uniform> parity: u32;
        @compute @workgroup_size(10) fn some(@builtin(global_invocation_id) id: vec3u) {
            if id.x % 2u == parity { pairs[id.x].x = id.x + 1u; }
        }
        @compute @workgroup_size(64) fn field(@builtin(global_invocation_id) id: vec3u) { pairs[id.x].y = 5u; }
        @compute @workgroup_size(32) fn gather(@builtin(global_invocation_id) id: vec3u) {
            out[id.x] = vec4(pairs[id.x], pairs[id.x + 1u].x, pairs[id.x - 1u].x);
        }",
    )
    .keys("params.parity = 0")
    .temp::<u32>("pairs", 200)
    .nodes(
        r#"{ kernel = "k.wgsl:some", threads = [61] }, { kernel = "k.wgsl:field", threads = [1] },
        { kernel = "k.wgsl:gather", threads = [100] }"#,
    )
    .output("out", expected(0).as_flattened())
    .run_again()
    .set("parity", 1)
    .expect("out", expected(1).as_flattened())
}

/// The index that is checked is the index that is used, though other threads keep changing it.
fn races_do_not_crash() -> Case {
    let case = Case::new(
        "var<storage, read_write> contested: array<u32>;
        var<storage, read_write> own: array<u32>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
            for (var round = 0u; round < 8u; round++) {
                contested[contested[round % 2u]] = (id.x + round) % 2u * 0x7fffff00u;
                contested[round % 2u] = id.x % 3u * 0x40000001u;
            }
            own[id.x] = id.x;
        }",
    );
    let case = case.buffer::<u32>("contested", "output", 4).output("own", &tabulate(20_000, |i| i as u32));
    Case { unordered: vec!["contested"], ..case.threads(20_000) }
}

/// Fusing all of these would pass the limit on bindings.
fn more_buffers_than_apple_binds() -> Case {
    let mut case = Case::new(
        "var<storage> src: array<u32>;
        var<storage, read_write> dst: array<u32>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) { dst[id.x] = src[id.x] + id.x; }",
    )
    .input("b0", &[1_u32; 50]);
    let mut nodes = String::new();
    for n in 1..=40 {
        case = case.output(&format!("b{n}"), &tabulate(50, |i| 1 + n * i as u32));
        nodes +=
            &format!(r#"{{ kernel = "k.wgsl:main", threads = [50], args = {{ src = "b{}", dst = "b{n}" }} }},"#, n - 1);
    }
    case.nodes(&nodes)
}
