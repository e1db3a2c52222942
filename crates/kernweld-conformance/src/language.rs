//! Corners of WGSL that other compilers have got wrong or refused.

use crate::case::{Case, cases};
use crate::value::tabulate;

cases![
    constants,
    nested_align,
    endings_and_lets,
    pointer_parameters,
    swizzle_assignment,
    subgroups_in_several_dimensions,
    linear_indices,
    buffer_views,
];

const FLOATS: &str = "var<storage> x: array<f32>; var<storage, read_write> y: array<f32>;";

/// One thread, with `x` holding 1 to 4.
fn on_floats(declarations: &str, body: &str, expected: &[f32]) -> Case {
    Case::new(format!("{declarations} {FLOATS} @compute @workgroup_size(1) fn main() {{ _ = x[0]; {body} }}"))
        .input("x", &[1.0_f32, 2.0, 3.0, 4.0])
        .output("y", expected)
        .threads(1)
}

fn constants() -> Case {
    on_floats(
        "const BLACK = vec4f(vec3f(), 1.0);
        const C = vec4f(vec2f(), 3.0, 4.0);
        const GREATEST = bitcast<f32>(0x7f7fffffu);
        const MIDDLE = mix(1.0, 3.0, 0.5);
        const TURNED = transpose(mat2x2f(1, 2, 3, 4));",
        "y[0] = BLACK.g; y[1] = C.y; y[2] = C.z; y[3] = GREATEST; y[4] = MIDDLE; y[5] = TURNED[0][1];",
        &[0.0, 0.0, 3.0, f32::MAX, 2.0, 3.0],
    )
}

/// A member's `@align` also aligns its struct. Each word of the input holds its own offset.
fn nested_align() -> Case {
    Case::new(
        "struct Wide { @align(32) v: u32 }
        struct Outer { head: u32, tail: Wide }
        struct Cell { @align(16) v: u32 }
        struct Table { count: u32, list: array<Cell, 2> }
        var<storage> a: Outer;
        var<storage> b: Table;
        var<storage, read_write> got: array<u32, 3>;
        @compute @workgroup_size(1) fn main() { got = array(a.tail.v, b.list[0].v, b.list[1].v); }",
    )
    .input("a", &tabulate(16, |at| 4 * at as u32))
    .input("b", &tabulate(12, |at| 4 * at as u32))
    .output("got", &[32_u32, 16, 32])
    .threads(1)
}

/// A function may end in a loop. A `let` is no constant, so dividing by one that is 0 is no error.
fn endings_and_lets() -> Case {
    on_floats(
        "fn grow(v: f32) -> f32 { var a = v; loop { if a > 10.0 { return a; } a *= 2.0; } }",
        "y[0] = grow(x[0]);
        let parts = 0; y[1] = 9.0;
        if parts > 0 { y[1] = f32(i32(x[3]) / parts); }
        let most = 2147483647; y[2] = f32(most + 1);",
        &[16.0, 9.0, -2147483648.0],
    )
}

fn pointer_parameters() -> Case {
    on_floats(
        "requires unrestricted_pointer_parameters;
        var<workgroup> w: array<array<f32, 4>, 2>;
        fn last(p: ptr<storage, array<f32>, read>) -> f32 { return (*p)[arrayLength(p) - 1u]; }
        fn put(p: ptr<workgroup, array<f32, 4>>, v: f32) { p[1] = v; }",
        "put(&w[u32(x[0])], last(&x)); y[0] = w[1][1]; y[1] = w[0][1];",
        &[4.0, 0.0],
    )
}

fn swizzle_assignment() -> Case {
    on_floats(
        "requires swizzle_assignment;",
        "var v = vec3f(x[0], x[1], x[2]); v.xz = v.zx; v.yx += vec2(10, 20); v.zy[u32(x[0])] *= 2;
        y[0] = v.x; y[1] = v.y; y[2] = v.z;",
        &[23.0, 24.0, 1.0],
    )
}

fn subgroups_in_several_dimensions() -> Case {
    Case::new(
        "enable subgroups;
        var<storage, read_write> y: array<u32>;
        @compute @workgroup_size(8, 4, 2) fn main(
            @builtin(global_invocation_id) id: vec3u,
            @builtin(local_invocation_index) index: u32,
            @builtin(subgroup_invocation_id) lane: u32,
        ) {
            let agree = subgroupExclusiveAdd(1u) == lane && subgroupBroadcast(lane, 0) + subgroupShuffle(lane, 1) == 1;
            y[id.x + 16 * id.y + 128 * id.z] = index + 100 * u32(agree);
        }",
    )
    .needs("subgroup", |limits| limits.subgroups)
    .output("y", &tabulate(256, |at| (100 + at % 8 + at / 16 % 4 * 8 + at / 128 * 32) as u32))
    .nodes(r#"{ kernel = "k.wgsl:main", groups = [2, 2] }"#)
}

fn linear_indices() -> Case {
    Case::new(
        "requires linear_indexing;
        var<storage, read_write> y: array<u32>;
        @compute @workgroup_size(2, 3) fn main(
            @builtin(global_invocation_index) thread: u32,
            @builtin(workgroup_index) group: u32,
        ) { y[thread] = group; }",
    )
    .output("y", &tabulate(48, |at| (at % 4 / 2 + at / 12 * 2) as u32))
    .nodes(r#"{ kernel = "k.wgsl:main", groups = [2, 2, 2] }"#)
}

/// A `buffer` takes a graph's buffer of any type. A view that does not fit reads 0 and drops its stores.
fn buffer_views() -> Case {
    Case::new(
        "var<storage> x: buffer;
        var<storage, read_write> y: buffer<24>;
        var<workgroup> w: buffer<8>;
        @compute @workgroup_size(1) fn main() {
            let words = bufferView<array<u32>>(&y, 0);
            *bufferView<vec2f>(&w, 0) = *bufferView<vec2f>(&x, 8);
            words[0] = *bufferView<u32>(&w, 4);
            words[1] = bufferLength(&x);
            words[2] = arrayLength(bufferArrayView<array<f32>>(&x, 4, 8));
            words[3] = 1 + *bufferView<u32>(&x, bufferLength(&x));
            *bufferView<vec4u>(&y, words[1]) = vec4(9);
        }",
    )
    .input("x", &[1.0_f32, 2.0, 3.0, 4.0])
    .output("y", &[4_f32.to_bits(), 16, 2, 1, 0, 0])
    .threads(1)
}
