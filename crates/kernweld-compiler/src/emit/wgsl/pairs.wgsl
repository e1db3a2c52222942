fn add_64(a: vec2u, b: vec2u) -> vec2u {
    return a + b + vec2u(0u, u32(a.x + b.x < a.x));
}

fn sub_64(a: vec2u, b: vec2u) -> vec2u {
    return a - b - vec2u(0u, u32(a.x < b.x));
}

fn negate_64(a: vec2u, negates: bool) -> vec2u {
    return select(a, sub_64(vec2u(), a), negates);
}

fn abs_i64(a: vec2u) -> vec2u {
    return negate_64(a, i32(a.y) < 0);
}

// The product of the low words is made of their halves, so that no part overflows.
fn mul_64(a: vec2u, b: vec2u) -> vec2u {
    let low = vec2u(a.x, b.x) & vec2u(0xffffu);
    let high = vec2u(a.x, b.x) >> vec2u(16u);
    let first = high.x * low.y + ((low.x * low.y) >> 16u);
    let second = low.x * high.y + (first & 0xffffu);
    return vec2u(a.x * b.x, high.x * high.y + (first >> 16u) + (second >> 16u) + a.x * b.y + a.y * b.x);
}

fn less_u64(a: vec2u, b: vec2u) -> bool {
    return select((a.y < b.y), (a.x < b.x), a.y == b.y);
}

fn less_i64(a: vec2u, b: vec2u) -> bool {
    return select((i32(a.y) < i32(b.y)), (a.x < b.x), a.y == b.y);
}

fn shl_64(a: vec2u, count: u32) -> vec2u {
    let n = count & 31u;
    let near = vec2u(a.x << n, (a.y << n) | ((a.x >> 1u) >> (31u - n)));
    return select(near, vec2u(0u, near.x), (count & 32u) != 0u);
}

fn shr_u64(a: vec2u, count: u32) -> vec2u {
    let n = count & 31u;
    let near = vec2u((a.x >> n) | ((a.y << 1u) << (31u - n)), a.y >> n);
    return select(near, vec2u(near.y, 0u), (count & 32u) != 0u);
}

fn shr_i64(a: vec2u, count: u32) -> vec2u {
    let sign = vec2u(u32(i32(a.y) >> 31u));
    return shr_u64(a ^ sign, count) ^ sign;
}

fn leading_zeros_64(a: vec2u) -> u32 {
    return select(countLeadingZeros(a.y), 32u + countLeadingZeros(a.x), a.y == 0u);
}

// The quotient, and then the remainder. A divisor of zero counts as one.
fn divide_u64(a: vec2u, divisor: vec2u) -> vec4u {
    let b = vec2u(divisor.x | u32(all(divisor == vec2u())), divisor.y);
    var both = vec4u(0u, 0u, a);
    if ((a.y | b.y) == 0u) {
        both = vec4u(a.x / b.x, 0u, a.x % b.x, 0u);
    } else {
        for (var bit = i32(leading_zeros_64(b)) - i32(leading_zeros_64(a)); bit >= 0; bit--) {
            let part = shl_64(b, u32(bit));
            let taken = vec4u(both.xy | shl_64(vec2u(1u, 0u), u32(bit)), sub_64(both.zw, part));
            both = select(taken, both, less_u64(both.zw, part));
        }
    }
    return both;
}

fn divide_i64(a: vec2u, b: vec2u) -> vec4u {
    let both = divide_u64(abs_i64(a), abs_i64(b));
    return vec4u(negate_64(both.xy, i32(a.y ^ b.y) < 0), negate_64(both.zw, i32(a.y) < 0));
}

// The bits that do not fit an `i32` leave one behind, so that it rounds as the whole would. A `u32` may be rounded twice.
fn f32_from_u64(a: vec2u) -> f32 {
    let excess = 33u - min(leading_zeros_64(a), 33u);
    let top = shr_u64(a, excess);
    return f32(i32(top.x) | i32(any(shl_64(top, excess) != a))) * bitcast<f32>((127u + excess) << 23u);
}

fn f32_from_i64(a: vec2u) -> f32 {
    return bitcast<f32>(bitcast<u32>(f32_from_u64(abs_i64(a))) | (a.y & 0x80000000u));
}

// The whole part of a float's size, which is `most` from 2 to the power of `bits` on. NaN gives zero.
fn whole_part_64(x: f32, bits: u32, most: vec2u) -> vec2u {
    let exponent = (bitcast<u32>(x) >> 23u) & 0xffu;
    let significand = vec2u(0u, (bitcast<u32>(x) << 8u) | 0x80000000u);
    let whole = select(shr_u64(significand, 190u - exponent), most, exponent >= 127u + bits);
    return select(whole, vec2u(), (exponent < 127u) | is_nan_f32(x));
}

fn u64_from_f32(x: f32) -> vec2u {
    return select(whole_part_64(x, 64u, ~vec2u()), vec2u(), bitcast<i32>(x) < 0);
}

fn i64_from_f32(x: f32) -> vec2u {
    let is_negative = bitcast<i32>(x) < 0;
    let most = select(vec2u(0xffffffffu, 0x7fffffffu), vec2u(0u, 0x80000000u), is_negative);
    return negate_64(whole_part_64(x, 63u, most), is_negative);
}
