//! Buffers of `i8`, `i16`, `u16` and `bf16`. WGSL lacks the first and the last, so operations compute with those.

use half::bf16;

use crate::case::{Case, cases};
use crate::value::{tabulate, words};

cases![fills_and_copies, kernels, signed_bytes, bfloat_rounding, bfloat_operations];

/// Neighbours share a word, and keep their values.
fn fills_and_copies() -> Case {
    let floats = |values: [f32; 5]| values.map(bf16::from_f32);
    Case::new("")
        .keys("params = { low = -128, gain = 0.1 }")
        .state("bytes", &[9_i8; 7], &[9, -128, -128, 127, 9, -128, 127])
        .state("shorts", &[9_i16; 5], &[9, -32768, -32768, -2, 9])
        .state("unsigned", &[1_u16, 2, 3], &[2, 1, 65535])
        .state("floats", &floats([1.0; 5]), &floats([1.0, 3e38, 0.1, 257.0, 3e38]))
        .nodes(
            r#"{ fill = "bytes[1..3]", value = "low" }, { fill = "bytes[3..4]", value = 127 },
            { copy = "bytes[2..4]", to = "bytes[5..7]" }, { fill = "shorts[1..3]", value = -32768 },
            { fill = "unsigned[2..3]", value = 65535 }, { swap = ["unsigned[0..1]", "unsigned[1..2]"] },
            { fill = "floats[1..2]", value = 3e38 }, { fill = "floats[2..3]", value = "gain" },
            { copy = "floats[1..2]", to = "floats[4..5]" },
            { repeat = 258, counter = "i", body = [
                { fill = "floats[3..4]", value = "i" }, { fill = "shorts[3..4]", value = "255 - i" },
            ] }"#,
        )
}

/// WGSL takes the 16-bit integers as they are, and the others as bits.
fn kernels() -> Case {
    Case::new(
        "var<storage, read_write> shorts: array<i16>;
        var<storage> unsigned: array<u16>;
        var<storage, read_write> floats: array<u16>;
        @compute @workgroup_size(4) fn main(@builtin(local_invocation_index) i: u32) {
            shorts[i] = shorts[i] / 2 + i16(unsigned[i] >> 15u);
            floats[i] ^= u16(0x8000);
        }",
    )
    .state("shorts", &[-32768_i16, -7, 9], &[-16383, -3, 4])
    .input("unsigned", &[65535_u16, 32767, 0])
    .state("floats", &[1.5, -2.0].map(bf16::from_f32), &[-1.5, 2.0].map(bf16::from_f32))
    .nodes(r#"{ kernel = "k.wgsl:main", groups = [1], args = { floats = "floats as u16" } }"#)
}

fn signed_bytes() -> Case {
    let items: Vec<i8> = words(1001).into_iter().map(|word| (word >> 8) as i8).collect();
    let sums = tabulate(1001, |end| items[..=end].iter().fold(0_i8, |sum, &item| sum.wrapping_add(item)));
    let mut sorted = items.clone();
    sorted.sort_unstable();
    Case::new("")
        .input("items", &items)
        .output("sums", &sums)
        .output("least", &sorted[..1])
        .state("keys", &items, &sorted)
        .nodes(
            r#"{ op = "scan", args = { input = "items", output = "sums" } },
            { op = "min", args = { input = "items", output = "least" } }, { op = "sort" }"#,
        )
}

/// Each sum of two is exact as an `f32`. It then goes to the nearest `bf16`, to the even one from halfway, or overflows.
fn bfloat_rounding() -> Case {
    let small = |n: usize| bf16::from_f32([0.25, 0.5, 0.75, 1.5, -0.25, -0.5][n % 6] / 128.0);
    let mut pairs = tabulate(6 * 130, |n| [bf16::from_bits(0x3f80 + (n / 6) as u16), small(n)]);
    pairs.extend(pairs.clone().into_iter().map(|pair| pair.map(|value| -value)));
    let special = [[bf16::MAX, bf16::from_f32(2_f32.powi(119))], [bf16::INFINITY, bf16::NEG_INFINITY]];
    let sums = |pairs: &[[bf16; 2]]| Vec::from_iter(pairs.iter().map(|&[a, b]| a + b));
    let declared = |name, rows| format!(r#"buffers.{name} = {{ type = "bf16", shape = [{rows}, 2], role = "input" }}"#);
    Case::new("")
        .keys(&declared("pairs", pairs.len()))
        .keys(&declared("special", special.len()))
        .write("pairs", pairs.as_flattened())
        .write("special", special.as_flattened())
        .output("sums", &sums(&pairs))
        .strict_output("extremes", &sums(&special))
        .nodes(
            r#"{ op = "sum", args = { input = "pairs", output = "sums", axis = 1 } },
            { op = "sum", args = { input = "special", output = "extremes", axis = 1 } }"#,
        )
}

fn bfloat_operations() -> Case {
    let floats = |values: [f32; 6]| values.map(bf16::from_f32);
    Case::new("")
        .keys(r#"buffers.a = { type = "bf16", shape = [1, 6], role = "input" }"#)
        .keys(r#"buffers.b = { type = "bf16", shape = [6, 1], role = "input" }"#)
        .write("a", &floats([256.0, 1.0, 1.0, 1.0, 1.0, 1e30]))
        .write("b", &floats([1.0, 1.0, 1.0, 1.0, 1.0, 0.0]))
        .output("output", &[bf16::from_f32(260.0)])
        .output("position", &[5_u32])
        .state(
            "keys",
            &floats([f32::NAN, 1e30, -0.5, f32::INFINITY, -1e30, 7.0]),
            &floats([-1e30, -0.5, 7.0, 1e30, f32::INFINITY, f32::NAN]),
        )
        .nodes(r#"{ op = "matmul" }, { op = "argmax", args = { input = "a", output = "position" } }, { op = "sort" }"#)
}
