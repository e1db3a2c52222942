//! Float operators, built-in functions and conversions.

use half::f16;

use crate::case::{Case, cases};
use crate::table::{Row, Table, pairs, rows};

cases![
    exact_f32,
    special_f32,
    functions_f32,
    whole_range,
    ends_of_the_range,
    nan_in_min_and_max,
    geometry,
    conversions,
    of_f16,
    of_f64
];

/// Binary fractions, so that sums and products are exact.
const PLAIN: [f64; 11] = [-7.5, -2.5, -1.0, -0.75, -0.5, 0.25, 0.5, 1.0, 1.5, 3.0, 6.25];
const FIRST: [[f64; 3]; 5] =
    [[2.5, -1.5, 3.0], [-0.5, 0.25, 1.0], [3.5, 2.0, -4.0], [-6.25, -0.75, 0.5], [1.0, 4.0, 2.0]];

fn plain<T: crate::value::Value>(narrow: fn(f64) -> T) -> Table<T> {
    Table::new(pairs(FIRST, &PLAIN).into_iter().map(|triple| triple.map(narrow)).collect())
}

/// These are exact on the plain operands in `f32` and `f64`.
const EXACT: &[Row<f64, f64>] = rows!(x y z:
    "x + y" => x + y,
    "x - y * z" => x - y * z,
    "-x" => -x,
    "abs(x)" => x.abs(),
    "sign(x)" => x.signum(),
    "floor(x)" => x.floor(),
    "ceil(x)" => x.ceil(),
    "round(x)" => x.round_ties_even(),
    "trunc(x)" => x.trunc(),
    "fract(x)" => x - x.floor(),
    "modf(x).fract" => x.fract(),
    "modf(vec2(y, x)).whole.y" => x.trunc(),
    "min(x, y)" => x.min(y),
    "max(x, y)" => x.max(y),
    "clamp(x, min(y, z), max(y, z))" => x.clamp(y.min(z), y.max(z)),
    "saturate(x)" => x.clamp(0.0, 1.0),
    "step(x, y)" => f64::from(x <= y),
    "fma(x, y, z)" => x * y + z,
    "mix(x, y, z)" => x * (1.0 - z) + y * z,
    "mix(vec2(x), vec2(y, z), T(0.25)).y" => 0.75 * x + 0.25 * z,
    "select(vec2(x), vec2(y), vec2((x < z), (x >= z))).y" => if x >= z { y } else { x },
    "ldexp(x, i32(y))" => x * y.trunc().exp2(),
    "frexp(x).fract" => x / (x.abs().log2().floor() + 1.0).exp2(),
    "frexp(x).exp" => x.abs().log2().floor() + 1.0,
    "x % T(2)" => x % 2.0,
);

const ALGEBRAIC: &[Row<f64, f64>] = rows!(x y z:
    "x / y" => x / y,
    "sqrt(abs(x))" => x.abs().sqrt(),
    "inverseSqrt(abs(x))" => 1.0 / x.abs().sqrt(),
    "length(vec3(x, y, z))" => (x * x + y * y + z * z).sqrt(),
    "smoothstep(T(-2), abs(y), x)" => {
        let t = ((x + 2.0) / (y.abs() + 2.0)).clamp(0.0, 1.0);
        t * t * (3.0 - 2.0 * t)
    },
);

/// Vulkan has none of these for `f64`.
const TRANSCENDENTAL: &[Row<f64, f64>] = rows!(x y z:
    "degrees(x)" => x.to_degrees(),
    "radians(x)" => x.to_radians(),
    "exp(x)" => x.exp(),
    "exp2(x)" => x.exp2(),
    "log(abs(x))" => x.abs().ln(),
    "log2(abs(x))" => x.abs().log2(),
    "pow(abs(x), y / T(2))" => x.abs().powf(y / 2.0),
    "sin(x)" => x.sin(),
    "cos(x)" => x.cos(),
    "tan(x / T(8))" => (x / 8.0).tan(),
    "asin(x / T(8))" => (x / 8.0).asin(),
    "acos(x / T(8))" => (x / 8.0).acos(),
    "atan(x)" => x.atan(),
    "atan2(x, y)" => x.atan2(y),
    "sinh(x)" => x.sinh(),
    "cosh(x)" => x.cosh(),
    "tanh(x)" => x.tanh(),
    "tanh(x * T(64))" => (x * 64.0).tanh(),
    "asinh(x)" => x.asinh(),
    "acosh(abs(x) + T(1))" => (x.abs() + 1.0).acosh(),
    "atanh(x / T(8))" => (x / 8.0).atanh(),
);

fn exact_f32() -> Case {
    let table = plain(|x| x as f32).close([0.0; 2], EXACT).exact::<u32>(rows!(x y z:
        "bitcast<u32>(x)" => x.to_bits(),
        "pack2x16float(vec2(x, y))" => u32::from(f16::from_f32(x).to_bits()) | u32::from(f16::from_f32(y).to_bits()) << 16,
        "pack4x8unorm(vec4(x, 0.0, 1.0, 2.0))" => (0.5 + 255.0 * x.clamp(0.0, 1.0)) as u32 | 0xffff_0000,
        "pack4x8snorm(vec4(x, 0.0, 0.0, 0.0))" => u32::from((0.5 + 127.0 * x.clamp(-1.0, 1.0)).floor() as i8 as u8),
        "pack2x16unorm(vec2(0.0, x))" => ((0.5 + 65535.0 * x.clamp(0.0, 1.0)) as u32) << 16,
        "pack2x16snorm(vec2(x, 0.0))" => u32::from((0.5 + 32767.0 * x.clamp(-1.0, 1.0)).floor() as i16 as u16),
    ));
    table.case()
}

/// NaN, infinities, signed zeros and subnormals, where an algebraic shortcut would show.
fn special_f32() -> Case {
    let (nan, infinity) = (f32::NAN, f32::INFINITY);
    let values = [0.0, -0.0, 1.0, -3.0, 0.1, 1e-40, f32::MIN_POSITIVE, 1e8, f32::MAX, infinity, -infinity, nan];
    let first = [[nan, 1.0, 2.0], [infinity, -infinity, 0.0], [-0.0, 0.0, 1.0], [1e-40, 0.1, 3.0], [1.0, 1e8, -1e8]];
    let table = Table::<f32>::new(pairs(first, &values))
        .exact::<u32>(rows!(x y z: "bitcast<u32>(x) & 0x7fffffffu" => x.abs().to_bits()))
        .strict_only()
        .exact::<f32>(rows!(x y z:
            "x + y" => x + y,
            "x * y" => x * y,
            "x / y" => x / y,
            "x / 3.0" => x / 3.0,
            "x * 0.0" => x * 0.0,
            "x + 0.0" => x + 0.0,
            "0.0 - x" => 0.0 - x,
            "x - x" => std::hint::black_box(x) - x,
            "x / x" => std::hint::black_box(x) / x,
            "(x + y) + z" => (x + y) + z,
            "(x + 1e8) - 1e8" => (x + 1e8) - 1e8,
            "fma(x, y, z)" => x.mul_add(y, z),
            "sqrt(x)" => x.sqrt(),
            "floor(x)" => x.floor(),
            "ceil(x)" => x.ceil(),
            "round(x)" => x.round_ties_even(),
            "abs(min(x, y))" => x.min(y).abs(),
            "abs(max(x, y))" => x.max(y).abs(),
            "abs(saturate(x))" => if x.is_nan() { 0.0 } else { x.clamp(0.0, 1.0).abs() },
            "ldexp(x, -140)" => (f64::from(x) * (-140_f64).exp2()) as f32,
            "ldexp(frexp(x).fract, frexp(x).exp)" => x,
        ))
        .exact::<u32>(rows!(x y z:
            "x == y" => (x == y).into(),
            "x != y" => (x != y).into(),
            "x != x" => x.is_nan().into(),
            "!(x < y)" => (x.partial_cmp(&y) != Some(std::cmp::Ordering::Less)).into(),
            "x >= y" => (x >= y).into(),
            "bool(x)" => (x != 0.0).into(),
        ))
        .close(
            [2e-6; 2],
            rows!(x y z:
                "exp(-abs(x))" => (-x.abs()).exp(),
                "log(x)" => x.ln(),
                "tanh(x)" => x.tanh(),
                "atan(x)" => x.atan(),
                "sin(x)" => x.sin(),
                "acos(x)" => x.acos(),
                "atan2(x, y)" => x.atan2(y),
            ),
        );
    table.case()
}

/// WGSL allows graphics drivers an error of 2^-11 in `sin` and `cos`.
fn functions_f32() -> Case {
    plain(|x| x as f32).close([5e-7, 2e-6], ALGEBRAIC).close([1e-6, 1e-3], TRANSCENDENTAL).case()
}

/// Where a driver's own formulas overflow, cancel, or leave their domain.
fn whole_range() -> Case {
    let sizes = [0.0, 1e-20, 1e-4, 0.12, 0.13, 0.26, 0.5, 0.7, 0.9999, 1.0, 2.0, 3.0, 9.0, 50.0, 89.2, 1e4, 1e20, 3e38];
    let values = [sizes, sizes.map(|size: f32| -size)].concat();
    let first = [[100.0, 1.0, 0.0], [-2.0, 3.0, 0.0], [-1e4, -2.0, 0.0], [0.0, 0.0, 0.0], [-0.5, 0.5, 0.0]];
    let rows: &[Row<f64, f64>] = rows!(x y z:
        "sinh(x)" => x.sinh(),
        "cosh(x)" => x.cosh(),
        "tanh(x)" => x.tanh(),
        "asinh(x)" => x.asinh(),
        "acosh(x)" => x.acosh(),
        "atanh(x)" => x.atanh(),
        "asin(x)" => x.asin(),
        "acos(x)" => x.acos(),
        "pow(x, clamp(y, -9.0, 9.0))" => x.powf(y.clamp(-9.0, 9.0)),
        "pow(clamp(x, 0.5, 2.0), clamp(y, -9.0, 9.0))" => x.clamp(0.5, 2.0).powf(y.clamp(-9.0, 9.0)),
        "tanh(clamp(x, 0.5, 9.0))" => x.clamp(0.5, 9.0).tanh(),
    );
    let angles: &[Row<f64, f64>] = rows!(x y z:
        "atan(x)" => x.atan(),
        "atan2(clamp(x, -1e20, 1e20), clamp(y, -1e20, 1e20))" => x.clamp(-1e20, 1e20).atan2(y.clamp(-1e20, 1e20)),
    );
    Table::new(pairs(first, &values)).relative(1e-4, rows).close([1e-6, 1e-4], angles).case()
}

/// Zero, infinity and NaN. A `clamp` or an `abs` lets the emitter know something of an operand.
fn ends_of_the_range() -> Case {
    let (nan, infinity) = (f32::NAN, f32::INFINITY);
    let values = [0.0, -0.0, 0.5, 1.0, -1.0, 2.0, -2.0, 1e30, -1e30, infinity, -infinity, nan];
    let first = [[1.0, infinity, 0.0], [1.0, nan, 0.0], [2.0, nan, 0.0], [0.0, 0.0, 0.0], [infinity, -1.0, 0.0]];
    let rows: &[Row<f64, f64>] = rows!(x y z:
        "pow(x, y)" => x.powf(y),
        "pow(1.0, y)" => 1.0,
        "pow(2.0, y)" => y.exp2(),
        "pow(min(max(x, 0.5), 2.0), y)" => f64::min(x.max(0.5), 2.0).powf(y),
        "pow(min(max(x, 0.5), 2.0), min(max(y, -1e30), 1e30))" => f64::min(x.max(0.5), 2.0).powf(f64::min(y.max(-1e30), 1e30)),
        "log(x)" => x.ln(),
        "log2(x)" => x.log2(),
        "log(max(x, 0.0))" => x.max(0.0).ln(),
        "log2(saturate(x))" => x.max(0.0).log2().min(0.0),
        "exp(x)" => x.exp(),
        "exp2(x)" => x.exp2(),
        "sqrt(x)" => x.sqrt(),
        "inverseSqrt(abs(x))" => 1.0 / x.abs().sqrt(),
        "sinh(x)" => x.sinh(),
        "cosh(x)" => x.cosh(),
        "tanh(x)" => x.tanh(),
        "asinh(x)" => x.asinh(),
        "acosh(x)" => x.acosh(),
        "atanh(x)" => x.atanh(),
    );
    Table::new(pairs(first, &values)).relative(1e-4, rows).case()
}

fn nan_in_min_and_max() -> Case {
    let nan = f32::NAN;
    let first = [[nan, 1.0, 0.0], [1.0, nan, 0.0], [nan, nan, 0.0], [-2.0, 3.0, 0.0], [nan, -2.0, 0.0]];
    let rows: &[Row<f32, f32>] = rows!(x y z:
        "min(x, y)" => x.min(y),
        "max(x, y)" => x.max(y),
        "min(2.0, y)" => y.min(2.0),
        "saturate(x)" => if x.is_nan() { 0.0 } else { x.clamp(0.0, 1.0) },
    );
    Table::new(pairs(first, &[nan, -2.0, 0.5, 3.0, f32::INFINITY])).exact(rows).case()
}

fn geometry() -> Case {
    let rows: &[Row<f64, f64>] = rows!(x y z:
        "dot(vec4(x, y, z, 2.0), vec4(y, z, x, x))" => x * y + y * z + z * x + 2.0 * x,
        "cross(vec3(x, y, z), vec3(1.0, 2.0, 3.0)).x" => 3.0 * y - 2.0 * z,
        "cross(vec3(x, y, z), vec3(1.0, 2.0, 3.0)).y" => z - 3.0 * x,
        "cross(vec3(x, y, z), vec3(1.0, 2.0, 3.0)).z" => 2.0 * x - y,
        "length(x)" => x.abs(),
        "distance(x, y)" => (x - y).abs(),
        "distance(vec2(x, y), vec2(z))" => (x - z).hypot(y - z),
        "normalize(vec2(x, y)).y" => y / x.hypot(y),
        "faceForward(vec2(z), vec2(x, y), vec2(1.0, 0.0)).x" => if x < 0.0 { z } else { -z },
        "reflect(vec2(x, y), vec2(z, 1.0)).x" => x - 2.0 * (x * z + y) * z,
        "refract(vec2(x, y), vec2(0.0, 1.0), 1.5).y" => {
            let k = 1.0 - 2.25 * (1.0 - y * y);
            if k < 0.0 { 0.0 } else { -k.sqrt() }
        },
        "determinant(mat2x2(x, y, z, 2.0))" => 2.0 * x - y * z,
        "determinant(mat3x3(x, 1.0, 2.0, 3.0, y, 4.0, 5.0, 6.0, z))" => {
            x * (y * z - 24.0) - (3.0 * z - 20.0) + 2.0 * (18.0 - 5.0 * y)
        },
        "determinant(mat4x4(x, 1.0, 0.0, 0.0, 2.0, y, 3.0, 0.0, 0.0, 4.0, z, 5.0, 1.0, 0.0, 6.0, 7.0))" => {
            (x * y - 2.0) * (7.0 * z - 30.0) - 84.0 * x - 15.0
        },
        "transpose(mat2x3(1.0, x, 2.0, y, 3.0, z))[2][1]" => z,
        "(mat2x3(1.0, x, 2.0, y, 3.0, z) * vec2(x, y)).z" => 2.0 * x + z * y,
        "(vec3(x, y, z) * mat2x3(1.0, x, 2.0, y, 3.0, z)).y" => x * y + 3.0 * y + z * z,
        "(mat2x3(1.0, x, 2.0, y, 3.0, z) * mat3x2(0.0, 0.0, x, y, 0.0, 0.0))[1].y" => x * x + 3.0 * y,
        "(mat2x2(x, y, z, x) * z - 2.0 * mat2x2(vec2(y), vec2(x)) + mat2x2f())[0][1]" => y * z - 2.0 * y,
        "(vec4(vec2(x, y), z, 1.0).wzyx * 2.0 - x).zxy.x" => 2.0 * y - x,
    );
    plain(|x| x as f32).close([2e-6, 1e-5], rows).case()
}

/// A float converts to the nearest integer that both types hold, and NaN to 0.
fn conversions() -> Case {
    let values = [
        3e9,
        -3e9,
        f32::NAN,
        -1.9,
        65519.9,
        f32::INFINITY,
        f32::NEG_INFINITY,
        0.0,
        0.9,
        -0.9,
        2147483520.0,
        2147483648.0,
        -2147483648.0,
        4294967040.0,
        4294967296.0,
        1e19,
        -1e19,
        2e19,
        32767.5,
        -32769.0,
        65520.0,
        2049.0,
        2051.0,
        6e-8,
        2.9e-8,
        3.1e-5,
        0.1,
    ];
    let table = Table::<f32>::new(values.map(|x| [x; 3]).into())
        .exact::<i32>(rows!(x y z: "x" => (x as i32).min(0x7fff_ff80), "i16(x)" => (x as i16).into()))
        .exact::<u32>(rows!(x y z: "x" => (x as u32).min(0xffff_ff00), "u16(x)" => (x as u16).into()))
        .exact::<i64>(rows!(x y z: "x" => (x as i64).min(0x7fff_ff80 << 32)))
        .exact::<u64>(rows!(x y z: "x" => (x as u64).min(0xffff_ff00 << 32)))
        .exact::<f16>(rows!(x y z: "x" => f16::from_f32(x)))
        .exact::<f32>(rows!(x y z: "quantizeToF16(x)" => f16::from_f32(x).to_f32()));
    table.case()
}

fn of_f16() -> Case {
    let table = plain(f16::from_f64)
        .close([1e-3; 2], EXACT)
        .close([2e-3; 2], ALGEBRAIC)
        .close([1e-3, 2e-3], TRANSCENDENTAL)
        // Each operator rounds.
        .exact::<f16>(rows!(x y z:
            "(x + 2048h) - 2048h" => (x + f16::from_f32(2048.0)) - f16::from_f32(2048.0),
            "x * 0.1h + y" => x * f16::from_f32(0.1) + y,
            "x * f16(0x1p-23)" => x * f16::from_bits(2),
            "x * 30000h" => x * f16::from_f32(30000.0),
        ))
        .exact::<i32>(rows!(x y z: "x" => x.to_f32() as i32, "bitcast<u32>(vec2(x, y)) >> 16u" => y.to_bits().into()));
    table.case()
}

fn of_f64() -> Case {
    let table = plain(|x| x)
        .close([0.0; 2], EXACT)
        .close([1e-15, 1e-6], ALGEBRAIC)
        .exact::<f64>(rows!(x y z: "x + 0x1p-40lf" => x + (-40_f64).exp2(), "i32(x)" => x.trunc() + 0.0))
        .exact::<f64>(rows!(x y z:
            "round(x + 0x1p40lf)" => (x + 40_f64.exp2()).round_ties_even(),
            "trunc(x - 0x1p40lf)" => (x - 40_f64.exp2()).trunc(),
        ))
        .exact::<f32>(rows!(x y z: "x" => x as f32))
        .exact::<i32>(rows!(x y z: "x * 1e9lf" => (x * 1e9) as i32))
        .exact::<u32>(
            rows!(x y z: "x * 1e9lf" => (x * 1e9) as u32, "bitcast<u64>(x) >> 32u" => (x.to_bits() >> 32) as u32),
        );
    table.case().needs("f64", |limits| limits.f64)
}
