// Rounds to nearest even. Drivers round `pack2x16float` as they like, and fold it away next to its inverse.
fn to_half(x: f32) -> u32 {
    let bits = bitcast<u32>(x);
    let size = bits & 0x7fffffffu;
    let normal = min((size - 0x38000000u + 0xfffu + ((size >> 13u) & 1u)) >> 13u, 0x7c00u);
    let subnormal = u32(round(min(abs(x), 1.0) * 16777216.0));
    let half = select(select(normal, subnormal, size < 0x38800000u), 0x7e00u, size > 0x7f800000u);
    return half | ((bits >> 16u) & 0x8000u);
}

fn from_half(half: u32) -> f32 {
    let size = half & 0x7fffu;
    let normal = (size << 13u) + select(0x38000000u, 0x70000000u, size >= 0x7c00u);
    let subnormal = bitcast<u32>(f32(size) * 0x1p-24f);
    return bitcast<f32>(select(normal, subnormal, size < 0x400u) | ((half & 0x8000u) << 16u));
}
