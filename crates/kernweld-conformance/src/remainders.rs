//! A float's `%` is C's `fmod` on every device, however large the quotient.

use half::f16;

use crate::case::{Case, cases};
use crate::value::{Value, words};

cases![of_f16, of_f32, of_f64, of_params];

const PLAIN: [f64; 12] = [1.0, 0.1, -0.1, 36.0, 2749682432.0, -7.5, 3.0, 0.3, 16777216.0, 5e7, 6.25e-5, 1e17];

/// Pairs of plain and of special values, and then arbitrary bits. `%` moves bits, so even denormals are right on wgpu.
fn case<T: Value + std::ops::Rem<Output = T>>(narrow: fn(f64) -> T, denormal: f64) -> Case {
    let specials = [0.0, -0.0, f64::INFINITY, f64::NAN, denormal, -7.0 * denormal];
    let values: Vec<T> = PLAIN.into_iter().chain(specials).map(narrow).collect();
    let mut pairs: Vec<[T; 2]> = values.iter().flat_map(|&x| values.iter().map(move |&y| [x, y])).collect();
    pairs.extend(bytemuck::pod_collect_to_vec::<u32, T>(&words(2000)).as_chunks().0);
    let expected: Vec<[T; 2]> = pairs.iter().map(|&[x, y]| [x % y, x % narrow(0.375)]).collect();
    Case::new(format!(
        "enable f16; alias T = {}; var<storage> pairs: array<vec2<T>>; var<storage, read_write> rests: array<vec2<T>>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {{
            rests[id.x] = pairs[id.x].xx % vec2(pairs[id.x].y, T(0.375));
        }}",
        T::NAME
    ))
    .input("pairs", pairs.as_flattened())
    .output("rests", expected.as_flattened())
    .threads(pairs.len())
}

fn of_f16() -> Case {
    case(f16::from_f64, 6e-8)
}

fn of_f32() -> Case {
    case(|x| x as f32, 1e-45)
}

fn of_f64() -> Case {
    case(|x| x, 5e-324).needs("f64", |limits| limits.f64)
}

/// The host works these out. In a graph's expression, the result has the sign of the divisor.
fn of_params() -> Case {
    Case::new(
        "var<uniform> x: f32; var<uniform> wrapped: vec3f; var<storage, read_write> y: array<f32>;
        @compute @workgroup_size(1) fn main() { y[0] = x % 36.0; y[1] = wrapped.x; y[2] = wrapped.y; y[3] = wrapped.z; }",
    )
    .keys(r#"params = { x = 2749682432.0, wrapped = ["1.0 % 0.1", "1e22 % 7.0", "-1e22 % 7.0"] }"#)
    .output("y", &[2749682432_f32 % 36.0, (1.0_f64 % 0.1) as f32, 4.0, 3.0])
    .threads(1)
}
