//! Where kernweld and Dawn are known to differ. The generators keep clear of these.

use crate::case::Case;

/// Statements, and the word that kernweld leaves in `out[0]`. `z` is a zero that is not known until the kernel runs.
type Known = (&'static str, u32);

/// The specification sides with kernweld.
const DAWN_IS_WRONG: [Known; 6] = [
    // The formula is `floor(0.5 + 127 * e)`, which gives -63 here. Dawn rounds the tie away from zero.
    ("out[0] = pack4x8snorm(vec4(f32(z) - 0.5, 0, 0, 0));", 0xc1),
    // `abs` gives a positive sign bit. Dawn's constant keeps the sign of this zero.
    ("out[0] = bitcast<u32>(abs(round(-1e-40f)));", 0),
    // On SwiftShader, a swizzle of a vector that nothing has written compares as if it were not zero.
    ("var v: vec4u; out[0] = countLeadingZeros(v.yx).x;", 32),
    ("var v: vec4u; out[0] = (vec2(z + 20) / v.yx).x;", 20),
    // A swizzle takes every compound assignment. Dawn takes it to have no bits, and refuses a constant shift.
    ("var v = vec3(z + 1); v.yx <<= vec2(2u); out[0] = v.x;", 4),
    // One lane of a swizzle is a reference to a scalar. Dawn refuses to step it.
    ("var v = vec3(z + 1); v.yx.y++; out[0] = v.x;", 2),
];

/// The specification refuses these. wgpu does not, and so programs have them.
const ACCEPTED_ON_PURPOSE: [Known; 3] = [
    ("out[0] = clamp(z, 5u, 1u);", 1),
    ("out[0] = extractBits(z + 0xf0000000, 28u, 8u);", 15),
    ("const INFINITY = bitcast<f32>(0x7f800000u); out[0] = u32(f32(z) < INFINITY);", 1),
];

pub fn cases() -> impl Iterator<Item = (Case, u32)> {
    DAWN_IS_WRONG.into_iter().chain(ACCEPTED_ON_PURPOSE).map(|(statements, right)| {
        let source = format!(
            "@group(0) @binding(0) var<storage> input: u32;
            @group(0) @binding(1) var<storage, read_write> out: array<u32>;
            @compute @workgroup_size(1) fn main() {{ let z = input; {statements} }}"
        );
        (Case { source, input: vec![0; 4], out: vec![0xff; 4], ..Case::default() }, right)
    })
}
