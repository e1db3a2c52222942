// Fast math would fold `x != x`.
fn is_nan_f32(x: f32) -> bool {
    return (bitcast<u32>(x) & 0x7fffffffu) > 0x7f800000u;
}

fn is_nan_f64(x: f64) -> bool {
    return (bitcast<u64>(x) & 0x7ffffffffffffffflu) > 0x7ff0000000000000lu;
}

// A constant expression may not be infinite or NaN, and a call is none.
fn f32_from_bits(bits: u32) -> f32 {
    return bitcast<f32>(bits);
}

fn with_sign(size: f32, sign: f32) -> f32 {
    return bitcast<f32>((bitcast<u32>(size) & 0x7fffffffu) | (bitcast<u32>(sign) & 0x80000000u));
}

// Rounds to nearest even. Drivers round `pack2x16float` as they like, and fold it away next to its inverse.
fn to_half(x: f32) -> u32 {
    let bits = bitcast<u32>(x);
    let size = bits & 0x7fffffffu;
    let normal = min((size - 0x38000000u + 0xfffu + ((size >> 13u) & 1u)) >> 13u, 0x7c00u);
    let subnormal = u32(round(min(abs(x), 1.0) * 16777216.0));
    let half = select(select(normal, subnormal, size < 0x38800000u), 0x7e00u, size > 0x7f800000u);
    return half | ((bits >> 16u) & 0x8000u);
}

fn to_bfloat(x: f32) -> u32 {
    let bits = bitcast<u32>(x);
    let high = bits >> 16u;
    return select((bits + 0x7fffu + (high & 1u)) >> 16u, high | 0x40u, (bits & 0x7fffffffu) > 0x7f800000u);
}

fn from_bfloat(high: u32) -> f32 {
    return bitcast<f32>(high << 16u);
}

fn from_half(half: u32) -> f32 {
    let size = half & 0x7fffu;
    let normal = (size << 13u) + select(0x38000000u, 0x70000000u, size >= 0x7c00u);
    let subnormal = bitcast<u32>(f32(size) * 0x1p-24f);
    return bitcast<f32>(select(normal, subnormal, size < 0x400u) | ((half & 0x8000u) << 16u));
}

// Drivers take `exp2(y * log2(x))`, which needs a positive `x`.
fn pow_f32(x: f32, y: f32) -> f32 {
    let edge = select(0.0, f32_from_bits(0x7f800000u), y < 0.0);
    let size = select(select(pow(abs(x), y), edge, x == 0.0), 1.0, abs(x) == 1.0);
    let is_odd = fract(0.5 * abs(y)) == 0.5;
    let has_root = (bitcast<u32>(x) - 0x80000001u < 0x7f7fffffu) & (trunc(y) != y);
    let is_undefined = has_root | is_nan_f32(x) | is_nan_f32(y);
    let power = select(select(size, with_sign(size, x), is_odd), f32_from_bits(0x7fc00000u), is_undefined);
    return select(power, 1.0, ((bitcast<u32>(y) << 1u) == 0u) | (bitcast<u32>(x) == 0x3f800000u));
}

// Drivers divide exponentials, which overflow far from zero and cancel near it.
fn tanh_f32(x: f32) -> f32 {
    let square = x * x;
    let series = x * (1.0 + square * (-1.0 / 3.0 + square * (2.0 / 15.0)));
    return select(series, tanh(clamp(x, -10.0, 10.0)), abs(x) >= 0.125);
}

// Halving `exp(x)` afterwards would overflow too early.
fn half_exp(x: f32) -> f32 {
    return exp2(abs(x) * 1.442695041 - 1.0);
}

fn sinh_f32(x: f32) -> f32 {
    let square = x * x;
    let series = x * (1.0 + square * (1.0 / 6.0 + square * (1.0 / 120.0)));
    let half = half_exp(x);
    return select(series, with_sign(half - 0.25 / half, x), abs(x) >= 0.25);
}

fn cosh_f32(x: f32) -> f32 {
    let half = half_exp(x);
    return select(half + 0.25 / half, x, is_nan_f32(x));
}

// Drivers take `log(x + sqrt(x * x + 1))`, which cancels below zero and overflows far above it.
fn asinh_f32(x: f32) -> f32 {
    let square = x * x;
    let series = x * (1.0 + square * (-1.0 / 6.0 + square * (3.0 / 40.0)));
    let is_far = abs(x) > 4096.0;
    let size = log(abs(x) + select(sqrt(square + 1.0), 0.0, is_far)) + select(0.0, 0.693147181, is_far);
    return select(series, with_sign(size, x), abs(x) >= 0.125);
}

fn acosh_f32(x: f32) -> f32 {
    return select(f32_from_bits(0x7fc00000u), 2.0 * asinh_f32(sqrt(0.5 * (x - 1.0))), x >= 1.0);
}

fn atanh_f32(x: f32) -> f32 {
    let square = x * x;
    let series = x * (1.0 + square * (1.0 / 3.0 + square * (1.0 / 5.0 + square * (1.0 / 7.0))));
    let edge = f32_from_bits(select(0x7fc00000u, 0x7f800000u, abs(x) == 1.0));
    return select(series, with_sign(select(edge, atanh(abs(x)), abs(x) < 1.0), x), abs(x) >= 0.125);
}

// Taylor's series, for an `x` of at most a half. Mesa's own `asin` has three digits.
fn small_asin(x: f32) -> f32 {
    let square = x * x;
    let tail = 63.0 / 2816.0 + square * (231.0 / 13312.0 + square * (143.0 / 10240.0 + square * (6435.0 / 557056.0)));
    return x + x * square * (1.0 / 6.0 + square * (3.0 / 40.0 + square * (5.0 / 112.0 + square * (35.0 / 1152.0 + square * tail))));
}

fn asin_f32(x: f32) -> f32 {
    let is_far = abs(x) > 0.5;
    let angle = small_asin(select(x, sqrt(0.5 * (1.0 - abs(x))), is_far));
    return select(angle, with_sign(1.570796327 - 2.0 * angle, x), is_far);
}

fn acos_f32(x: f32) -> f32 {
    let is_far = abs(x) > 0.5;
    let angle = small_asin(select(x, sqrt(0.5 * (1.0 - abs(x))), is_far));
    return select(1.570796327 - angle, select(2.0 * angle, 3.141592654 - 2.0 * angle, x < 0.0), is_far);
}

// Drivers give what they like on the axes.
fn atan2_f32(y: f32, x: f32) -> f32 {
    let on_x_axis = select(0.0, 3.141592654, bitcast<i32>(x) < 0);
    let angle = with_sign(select(select(atan2(y, x), 1.570796327, x == 0.0), on_x_axis, y == 0.0), y);
    return select(angle, f32_from_bits(0x7fc00000u), is_nan_f32(x) | is_nan_f32(y));
}

fn atan_f32(x: f32) -> f32 {
    return select(atan(x), x, is_nan_f32(x));
}

fn exp_f32(x: f32) -> f32 {
    return select(exp(x), x, is_nan_f32(x));
}

fn exp2_f32(x: f32) -> f32 {
    return select(exp2(x), x, is_nan_f32(x));
}

// The logarithm of what is not positive.
fn log_edge(x: f32) -> f32 {
    return f32_from_bits(select(0x7fc00000u, 0xff800000u, x == 0.0));
}

fn log_f32(x: f32) -> f32 {
    return select(log_edge(x), log(x), x > 0.0);
}

fn log2_f32(x: f32) -> f32 {
    return select(log_edge(x), log2(x), x > 0.0);
}

// SwiftShader rounds a word twice if its top bit is set. The bit that halving drops is kept, since it may break a tie.
fn f32_from_u32(a: u32) -> f32 {
    return select(f32(i32(a)), 2.0 * f32(i32((a >> 1u) | (a & 1u))), i32(a) < 0);
}

// Without AVX-512, Mesa's software driver gets `trunc` and `round` of an `f64` wrong, but not `floor` and `ceil`.
fn trunc_f64(x: f64) -> f64 {
    return select(floor(x), ceil(x), x < 0.0);
}

fn round_f64(x: f64) -> f64 {
    let below = floor(x);
    let is_odd = floor(0.5 * below) != 0.5 * below;
    return select(below, ceil(x), (x - below > 0.5) | ((x - below == 0.5) & is_odd));
}
