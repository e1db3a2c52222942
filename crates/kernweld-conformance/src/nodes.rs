//! Copies, fills, swaps, ranges and empty things.

use half::f16;

use crate::case::{Case, cases};
use crate::value::{Value, tabulate, words};

cases![copies, fills, swaps, unaligned_ranges, zero_sizes, no_nodes, operations];

/// A state that `nodes` moves ranges about in: forward and backward over themselves, and apart.
fn moved<T: Value>(case: Case, name: &str, before: Vec<T>, nodes: &mut String) -> Case {
    let mut after = before.clone();
    for (from, to, len) in [(0, 3, 2990), (6, 1, 2001), (2501, 2, 7)] {
        after.copy_within(from..from + len, to);
        *nodes += &format!(r#"{{ copy = "{name}[{from}..{}]", to = "{name}[{to}..{}]" }},"#, from + len, to + len);
    }
    case.state(name, &before, &after)
}

fn copies() -> Case {
    let (source, mut nodes) = (words(3001), String::new());
    let mut case = moved(Case::new(""), "bytes", source.iter().map(|&word| word as u8).collect(), &mut nodes);
    case = moved(case, "halves", tabulate(3001, |i| f16::from_bits(i as u16)), &mut nodes);
    case = moved(case, "words", source.clone(), &mut nodes);
    // A copy needs no arithmetic, so it works on a device that lacks the type.
    case = moved(case, "doubles", tabulate(3001, |i| i as f64 / 3.0), &mut nodes);
    nodes += r#"{ copy = "source", to = "between" }, { copy = "between", to = "between" },
        { copy = "between[1..4]", to = "out[2..5]" }"#;
    case.input("source", &source)
        .temp::<u32>("between", 3001)
        .output("out", &[0, 0, source[1], source[2], source[3], 0])
        .nodes(&nodes)
}

fn fills() -> Case {
    let infinity = f32::INFINITY;
    Case::new("")
        .keys("sizes.n = 3")
        .state("bytes", &[9_u8; 11], &[9, 255, 255, 255, 255, 255, 255, 0, 9, 9, 9])
        .state("halves", &[f16::ONE; 5], &[1.0, 0.1, 0.1, 0.1, 1.0].map(f16::from_f32))
        .output("floats", &[infinity, -infinity, f32::NAN, 16777216.0, 0.0])
        .strict_output("negative_zero", &[-0.0_f32; 2])
        .output("signed", &[i32::MIN, -6, -6])
        .output("unsigned", &[u32::MAX; 1001])
        .output("long", &[0, -9007199254740993_i64, -9007199254740993])
        .output("doubles", &[0.1_f64; 3])
        .nodes(
            r#"{ fill = "bytes[1..8]", value = 255 }, { fill = "bytes[7..8]", value = 0 },
            { fill = "halves[1..4]", value = 0.1 }, { fill = "floats[0..4]", value = inf },
            { fill = "floats[1..2]", value = -inf }, { fill = "floats[2..3]", value = nan },
            { fill = "floats[n..n + 1]", value = 16777217 }, { fill = "negative_zero", value = -0.0 },
            { fill = "signed", value = "-2 * n" }, { fill = "signed[0..1]", value = -2147483648 },
            { fill = "unsigned", value = 4294967295 }, { fill = "long[1..3]", value = -9007199254740993 },
            { fill = "doubles", value = 0.1 }"#,
        )
}

fn swaps() -> Case {
    Case::new("")
        .state("a", &[1_u32, 2, 3], &[4, 5, 6])
        .state("b", &[4_u32, 5, 6], &[0, 0, 0])
        .temp::<u32>("spare", 3)
        .output("out", &[1_u32, 2, 3])
        .state("bytes", &[0_u8, 1, 2, 3, 4, 5, 6], &[0, 4, 5, 6, 1, 2, 3])
        .nodes(
            r#"{ swap = ["a", "b"] }, { swap = ["b", "spare"] }, { swap = ["out", "spare"] }, { swap = ["a", "a"] },
            { swap = ["bytes[1..4]", "bytes[4..7]"] }"#,
        )
        .run_again()
        .expect("a", &[0_u32; 3])
        .expect("b", &[0_u32; 3])
        .expect("out", &[4_u32, 5, 6])
        .expect("bytes", &[0_u8, 1, 2, 3, 4, 5, 6])
}

/// Ranges start at any element, so a kernel's words and vectors may straddle the buffer's.
fn unaligned_ranges() -> Case {
    let before: Vec<u8> = words(300).into_iter().map(|word| word as u8).collect();
    let mut after = before.clone();
    for word in after[3..].as_chunks_mut::<4>().0.iter_mut().take(70) {
        *word = u32::from_le_bytes(*word).wrapping_add(0x0101_01f0).to_le_bytes();
    }
    let doubled =
        |len, range: std::ops::Range<usize>| tabulate(len, |i| (i * (1 + range.contains(&i) as usize)) as f32);
    let halves = |floats: Vec<f32>| floats.into_iter().map(f16::from_f32).collect::<Vec<_>>();
    Case::new(
        "enable f16;
        var<storage, read_write> integers: array<u32>;
        var<storage, read_write> pairs: array<vec2h>;
        var<storage, read_write> quads: array<vec4f>;
        var<storage, read_write> lengths: vec3u;
        @compute @workgroup_size(128) fn main(@builtin(local_invocation_index) i: u32) {
            integers[i] += 0x010101f0u;
            pairs[i] *= 2h;
            quads[i] *= 2.0;
            if i == 0u { lengths = vec3(arrayLength(&integers), arrayLength(&pairs), arrayLength(&quads)); }
        }",
    )
    .state("bytes", &before, &after)
    .state("halves", &halves(doubled(101, 0..0)), &halves(doubled(101, 1..99)))
    .state("floats", &doubled(100, 0..0), &doubled(100, 3..95))
    .output("lengths", &[70_u32, 49, 23])
    .nodes(
        r#"{ kernel = "k.wgsl:main", groups = [1], args = {
            integers = "bytes[3..286]", pairs = "halves[1..100]", quads = "floats[3..98]" } }"#,
    )
}

fn zero_sizes() -> Case {
    Case::new(
        "var<storage> src: array<u32>;
        var<storage, read_write> dst: array<atomic<u32>>;
        var<storage, read_write> marks: array<u32>;
        @compute @workgroup_size(2) fn main(@builtin(global_invocation_id) id: vec3u) {
            marks[id.x] += 1u + arrayLength(&src) + src[id.x] + src[arrayLength(&src) - 1u] + atomicAdd(&dst[id.x], 1u);
        }",
    )
    .input::<u32>("src", &[])
    .output::<u32>("dst", &[])
    .state("full", &[5_u32; 4], &[5; 4])
    .temp::<u32>("counts", 3)
    .output("marks", &[2_u32, 2, 0])
    .nodes(
        r#"{ kernel = "k.wgsl:main", threads = [1] },
        { kernel = "k.wgsl:main", threads = [1], args = { src = "full[4..4]", dst = "full[1..1]" } },
        { kernel = "k.wgsl:main", threads = [0] }, { kernel = "k.wgsl:main", groups = [5, 0, 5] },
        { kernel = "k.wgsl:main", indirect = "counts" },
        { copy = "src", to = "dst" }, { fill = "full[2..2]", value = 1 }, { swap = ["dst", "full[0..0]"] },
        { repeat = 0, body = [{ fill = "marks", value = 9 }] }, { repeat = 3, body = [] }"#,
    )
}

fn no_nodes() -> Case {
    Case::new("").state("kept", &[1_u8, 2, 3], &[1, 2, 3]).output("out", &[0.0_f32; 2])
}

/// The library's kernels that take the most workgroup memory, on more than one tile. Keys of a byte take one pass.
fn operations() -> Case {
    let items: Vec<u32> = words(5000).into_iter().map(|word| word % 3).collect();
    let sums: Vec<u32> = items.iter().scan(0, |sum, item| Some(std::mem::replace(sum, *sum + item))).collect();
    let kept: Vec<u32> = sums.iter().zip(&items).filter(|(_, item)| **item != 0).map(|(sum, _)| *sum).collect();
    let keys: Vec<u8> = words(5000).into_iter().map(|word| (word >> 8) as u8).collect();
    let mut order = tabulate(5000, |at| at as u32);
    order.sort_by_key(|&at| keys[at as usize]);
    Case::new("")
        .input("items", &items)
        .output("sums", &sums)
        .output("kept", &kept)
        .output("count", &[kept.len() as u32])
        .state("keys", &keys, &tabulate(5000, |at| keys[order[at] as usize]))
        .state("order", &tabulate(5000, |at| at as u32), &order)
        .nodes(
            r#"{ op = "scan", args = { input = "items", output = "sums", exclusive = true } },
            { op = "compact", args = { input = "sums", keep = "items", output = "kept" } },
            { op = "sort", args = { values = "order" } }"#,
        )
}
