// An unsharp mask: what a Gaussian blur takes from an RGBA image is added to it.

const RADIUS = 3;
const WEIGHTS = array(0.015625, 0.09375, 0.234375, 0.3125, 0.234375, 0.09375, 0.015625);

@group(0) @binding(0) var<uniform> size: vec2i;
@group(0) @binding(1) var<uniform> direction: vec2i;
@group(0) @binding(2) var<uniform> amount: f32;
@group(0) @binding(3) var<storage, read> src: array<vec4f>;
@group(0) @binding(4) var<storage, read> other: array<vec4f>;
@group(0) @binding(5) var<storage, read_write> dst: array<vec4f>;

@compute @workgroup_size(16, 16)
fn blur(@builtin(global_invocation_id) id: vec3u) {
    let pixel = vec2i(id.xy);
    if (any(pixel >= size)) {
        return;
    }
    var sum = vec4f(0.0);
    for (var k = -RADIUS; k <= RADIUS; k++) {
        let tap = clamp(pixel + k * direction, vec2i(0), size - 1);
        sum += WEIGHTS[k + RADIUS] * src[tap.y * size.x + tap.x];
    }
    dst[pixel.y * size.x + pixel.x] = sum;
}

@compute @workgroup_size(256)
fn subtract(@builtin(global_invocation_id) id: vec3u) {
    if (id.x < arrayLength(&dst)) {
        dst[id.x] = src[id.x] - other[id.x];
    }
}

@compute @workgroup_size(256)
fn sharpen(@builtin(global_invocation_id) id: vec3u) {
    if (id.x < arrayLength(&dst)) {
        dst[id.x] = saturate(src[id.x] + amount * other[id.x]);
    }
}
