//! Textures and samplers, against values that WebGPU's rules give. The runtime's tests compare them with wgpu's too.

use crate::case::{Case, cases};
use crate::value::{tabulate, words};

cases![
    fractions,
    rounding,
    srgb,
    packed,
    outside,
    filters,
    far_positions,
    gathers,
    mip_chain,
    volumes,
    depth,
    pipeline
];

fn texture(case: Case, name: &str, role: &str, format: &str, rest: &str) -> Case {
    case.keys(&format!(r#"buffers.{name} = {{ format = "{format}", role = "{role}", shape = {rest} }}"#))
}

/// A kernel that stores one `vec4f` for each `i`.
fn reading(declarations: &str, texel: &str) -> Case {
    Case::new(format!(
        "{declarations}
        var<storage, read_write> seen: array<vec4f>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {{
            let i = i32(id.x);
            if id.x < arrayLength(&seen) {{ seen[i] = {texel}; }}
        }}"
    ))
}

/// Each integer is the float nearest to its fraction, on drivers that divide inexactly too.
fn fractions() -> Case {
    let case = reading(
        "var u8s: texture_2d<f32>; var s8s: texture_2d<f32>; var u16s: texture_2d<f32>; var s16s: texture_2d<f32>;",
        "vec4f(textureLoad(u8s, vec2(i & 255, 0), 0).r, textureLoad(s8s, vec2(i & 255, 0), 0).r,
            textureLoad(u16s, vec2(i & 255, i >> 8), 0).r, textureLoad(s16s, vec2(i & 255, i >> 8), 0).r)",
    );
    let declared = [("u8s", "r8unorm", 1), ("s8s", "r8snorm", 1), ("u16s", "r16unorm", 256), ("s16s", "r16snorm", 256)];
    let fractions = |i: usize| {
        let [narrow, wide] = [f32::from(i as i8) / 127.0, f32::from(i as i16) / 32767.0];
        [f32::from(i as u8) / 255.0, narrow.max(-1.0), i as f32 / 65535.0, wide.max(-1.0)]
    };
    declared
        .into_iter()
        .fold(case, |case, (name, format, rows)| texture(case, name, "input", format, &format!("[{rows}, 256]")))
        .write("u8s", &tabulate(256, |i| i as u8))
        .write("s8s", &tabulate(256, |i| i as i8))
        .write("u16s", &tabulate(1 << 16, |i| i as u16))
        .write("s16s", &tabulate(1 << 16, |i| i as i16))
        .output("seen", tabulate(1 << 16, fractions).as_flattened())
        .threads(1 << 16)
}

fn rounding() -> Case {
    let case = Case::new(
        "var<storage> given: array<vec4f>;
        var unsigned_: texture_storage_1d<bgra8unorm, write>;
        var signed_: texture_storage_1d<rgba8snorm, write>;
        @compute @workgroup_size(2) fn main(@builtin(global_invocation_id) id: vec3u) {
            textureStore(unsigned_, id.x, given[id.x]);
            textureStore(signed_, id.x, given[id.x]);
        }",
    );
    texture(texture(case, "unsigned_", "output", "bgra8unorm", "[2]"), "signed_", "output", "rgba8snorm", "[2]")
        .input("given", &[-3.0_f32, 0.25, 0.75, 7.0, 0.001, 0.002, -0.25, 0.999])
        .expect("unsigned_", &[191_u8, 64, 0, 255, 0, 1, 0, 255])
        .expect("signed_", &[-127_i8, 32, 95, 127, 0, 0, -32, 127])
        .threads(2)
}

fn srgb() -> Case {
    let linear = |c: f64| if c <= 0.04045 { c / 12.92 } else { ((c + 0.055) / 1.055).powf(2.4) };
    let expected = tabulate(1024, |at| ((at / 4) as f64 / 255.0, at % 4 == 3));
    let case = reading("var t: texture_1d<f32>;", "textureLoad(t, i, 0)");
    texture(case, "t", "input", "rgba8unorm-srgb", "[256]")
        .write("t", &tabulate(1024, |at| (at / 4) as u8))
        .close_output("seen", expected.into_iter().map(|(c, alpha)| if alpha { c } else { linear(c) }).collect(), 1e-6)
        .threads(256)
}

fn packed() -> Case {
    let case = reading(
        "var tens: texture_1d<f32>; var floats: texture_1d<f32>; var scaled: texture_1d<f32>;",
        "array(textureLoad(tens, 0, 0), textureLoad(floats, 0, 0), textureLoad(scaled, 0, 0))[i]",
    );
    [("tens", "rgb10a2unorm"), ("floats", "rg11b10ufloat"), ("scaled", "rgb9e5ufloat")]
        .into_iter()
        .fold(case, |case, (name, format)| texture(case, name, "input", format, "[1]"))
        .write("tens", &[0x3ff_u32 | 341 << 20 | 2 << 30])
        .write("floats", &[15_u32 << 6 | (16 << 6 | 32) << 11 | (14 << 5) << 22])
        .write("scaled", &[0x100_u32 | 128 << 9 | 384 << 18 | 17 << 27])
        .output("seen", &[1.0_f32, 0.0, 1.0 / 3.0, 2.0 / 3.0, 1.0, 3.0, 0.5, 1.0, 2.0, 1.0, 3.0, 1.0])
        .threads(3)
}

/// What is past the end of a row is not the start of the next.
fn outside() -> Case {
    let case = Case::new(
        "var src: texture_2d<u32>;
        var dst: texture_storage_2d<r32uint, write>;
        @compute @workgroup_size(4, 4) fn main(@builtin(global_invocation_id) id: vec3u) {
            let at = vec2i(id.xy) - 1;
            textureStore(dst, at, textureLoad(src, at + vec2(1, 0), 0) + textureLoad(src, at - vec2(1, 0), 0) + 100);
        }",
    );
    texture(texture(case, "src", "input", "r16uint", "[2, 2]"), "dst", "output", "r32uint", "[2, 2]")
        .write("src", &[1_u16, 2, 3, 4])
        .expect("dst", &[102_u32, 101, 104, 103])
        .nodes(r#"{ kernel = "k.wgsl:main", threads = [4, 4] }"#)
}

fn filters() -> Case {
    let case = reading(
        "var t: texture_2d<f32>; var a: sampler; var b: sampler; var c: sampler; var d: sampler;
        fn at(s: sampler, i: i32) -> f32 { return textureSampleLevel(t, s, vec2(f32(i - 3) * 0.375, 0.5), 0).r; }",
        "vec4(at(a, i), at(b, i), at(c, i), at(d, i))",
    );
    let texels = [8.0_f32, 16.0, 64.0];
    let places: [fn(i32) -> i32; 3] =
        [|x| x.clamp(0, 2), |x| x.rem_euclid(3), |x| [0, 1, 2, 2, 1, 0][x.rem_euclid(6) as usize]];
    let expected = (0..9).flat_map(|i| {
        let x = f64::from(i - 3) * 0.375 * 3.0;
        let (left, weight) = ((x - 0.5).floor() as i32, (x - 0.5).rem_euclid(1.0));
        let texel = |place: fn(i32) -> i32, x| f64::from(texels[place(x) as usize]);
        let [a, b, c] = places.map(|place| texel(place, left) * (1.0 - weight) + texel(place, left + 1) * weight);
        [a, b, c, texel(places[1], x.floor() as i32)]
    });
    texture(case, "t", "input", "r32float", "[1, 3]").write("t", &texels).close_output("seen", expected.collect(), 1e-6).nodes(
        r#"{ kernel = "k.wgsl:main", threads = [9], args = { a = { filter = "linear" }, b = { filter = "linear", address = "repeat" }, c = { filter = "linear", address = "mirror-repeat" }, d = { address = "repeat" } } }"#,
    )
}

/// Beyond what an `i32` holds, and then beyond what an `f32` does.
fn far_positions() -> Case {
    let case = reading(
        "var t: texture_2d<f32>; var s: sampler; var<storage> far: array<f32>;",
        "textureSampleLevel(t, s, vec2(far[i], 0.5), 0, vec2(-1, 0))",
    );
    texture(case, "t", "input", "r32float", "[1, 3]")
        .write("t", &[4.0_f32, 5.0, 6.0])
        .input("far", &[-1e20, 1e20, f32::MIN, f32::MAX])
        .output("seen", [4.0_f32, 6.0, 4.0, 6.0].map(|red| [red, 0.0, 0.0, 1.0]).as_flattened())
        .nodes(r#"{ kernel = "k.wgsl:main", threads = [4], args = { s = { filter = "linear" } } }"#)
}

fn gathers() -> Case {
    let case = reading(
        "var t: texture_2d_array<u32>; var s: sampler;",
        "vec4f(textureGather(1, t, s, vec2(0.5), i, vec2(0, 0)))",
    );
    texture(case, "t", "input", "rg8uint", "[2, 2, 2]")
        .write("t", &tabulate(16, |at| at as u8))
        .output("seen", &[5.0_f32, 7.0, 3.0, 1.0, 13.0, 15.0, 11.0, 9.0, 13.0, 15.0, 11.0, 9.0])
        .nodes(r#"{ kernel = "k.wgsl:main", threads = [3], args = { s = {} } }"#)
}

/// The graph fills each level from the one before, and then samples between them.
fn mip_chain() -> Case {
    let case = reading(
        "var t: texture_2d<f32>; var s: sampler; var next: texture_storage_2d<r32float, write>;
        @compute @workgroup_size(4, 4) fn halve(@builtin(global_invocation_id) id: vec3u) {
            textureStore(next, id.xy, textureSampleLevel(t, s, (vec2f(id.xy) + 0.5) / vec2f(textureDimensions(next)), 0));
        }",
        "vec4(textureSampleLevel(t, s, vec2(0.125), f32(i) * 0.5).r, textureLoad(t, vec2(0), i / 2).r,
            f32(textureDimensions(t, i / 2).x), f32(textureNumLevels(t)))",
    );
    let chain: Vec<f32> = (0..16_u8).map(f32::from).chain([2.5, 4.5, 10.5, 12.5, 7.5]).collect();
    let seen = [[0.0_f32, 0.0, 4.0, 3.0], [1.25, 0.0, 4.0, 3.0], [2.5, 2.5, 2.0, 3.0], [5.0, 2.5, 2.0, 3.0]];
    texture(case, "t", "state", "r32float", "[4, 4], mips = 3")
        .write("t", &tabulate(21, |at| at as f32))
        .expect("t", &chain)
        .output("seen", seen.as_flattened())
        .nodes(
            r#"{ repeat = 2, counter = "n", body = [{ kernel = "k.wgsl:halve", threads = [4, 4], args = { t = "t.mip[n]", next = "t.mip[n + 1]", s = { filter = "linear" } } }] },
            { kernel = "k.wgsl:main", threads = [4], args = { s = { filter = "linear" } } }"#,
        )
}

fn volumes() -> Case {
    let case =
        reading("var t: texture_3d<f32>; var s: sampler;", "textureSampleLevel(t, s, vec3(0.375, 0.5, 0.625), 0)");
    texture(case, "t", "input", "r32float", "[2, 2, 2]")
        .write("t", &tabulate(8, |at| at as f32))
        .output("seen", &[0.25_f32 + 1.0 + 3.0, 0.0, 0.0, 1.0])
        .nodes(r#"{ kernel = "k.wgsl:main", threads = [1], args = { s = { filter = "linear" } } }"#)
}

fn depth() -> Case {
    let case = reading(
        "var t: texture_depth_2d; var s: sampler_comparison;",
        "array(textureGatherCompare(t, s, vec2(0.5), 0.6), vec4(textureSampleCompareLevel(t, s, vec2(0.5), 0.3)),
            vec4(textureLoad(t, vec2(1, 0), 0)))[i]",
    );
    texture(case, "t", "input", "depth32float", "[2, 2]")
        .write("t", &[0.25_f32, 0.5, 0.75, 1.0])
        .output("seen", [[1.0_f32, 1.0, 0.0, 0.0], [0.75; 4], [0.5; 4]].as_flattened())
        .nodes(r#"{ kernel = "k.wgsl:main", threads = [3], args = { s = { filter = "linear", compare = "less" } } }"#)
}

/// A texture that is fused away still rounds what passes through it.
fn pipeline() -> Case {
    const SHAPE: [usize; 2] = [45, 70];
    let [h, w] = SHAPE;
    let source = tabulate(4 * h * w, {
        let words = words(4 * h * w);
        move |at| words[at] as u8
    });
    let blur = |image: &[u8], [down, across]: [usize; 2]| {
        tabulate(image.len(), |at| {
            let (y, x) = (at / 4 / w, at / 4 % w);
            let near = [(y.saturating_sub(down), x.saturating_sub(across)), (y, x), (y + down, x + across)];
            let sum: u32 =
                near.map(|(y, x)| u32::from(image[(y.min(h - 1) * w + x.min(w - 1)) * 4 + at % 4])).iter().sum();
            ((sum + 1) / 3) as u8
        })
    };
    let case = Case::new(
        "var src: texture_2d<f32>;
        var dst: texture_storage_2d<rgba8unorm, write>;
        var<uniform> step: vec2i;
        @compute @workgroup_size(8, 8) fn blur(@builtin(global_invocation_id) id: vec3u) {
            var sum = vec4f();
            for (var k = -1; k <= 1; k++) {
                sum += textureLoad(src, clamp(vec2i(id.xy) + k * step, vec2(0), vec2i(textureDimensions(src)) - 1), 0);
            }
            textureStore(dst, id.xy, sum / 3);
        }",
    );
    [("a", "input"), ("b", "temp"), ("c", "output")]
        .into_iter()
        .fold(case, |case, (name, role)| texture(case, name, role, "rgba8unorm", &format!("{SHAPE:?}")))
        .write("a", &source)
        .expect("c", &blur(&blur(&source, [0, 1]), [1, 0]))
        .nodes(&format!(
            r#"{{ kernel = "k.wgsl:blur", threads = [{w}, {h}], args = {{ src = "a", dst = "b", step = [1, 0] }} }},
            {{ kernel = "k.wgsl:blur", threads = [{w}, {h}], args = {{ src = "b", dst = "c", step = [0, 1] }} }}"#
        ))
}
