// The optical flow between two gray frames (Horn and Schunck, 1981), from a flow of zero.

override w: i32;
override h: i32;

@group(0) @binding(0) var<storage, read> src: array<f32>;
@group(0) @binding(1) var<storage, read_write> dst: array<f32>;
@group(0) @binding(2) var<storage, read> first_smooth: array<f32>;
@group(0) @binding(3) var<storage, read> second_smooth: array<f32>;
@group(0) @binding(4) var<storage, read_write> ix: array<f32>;
@group(0) @binding(5) var<storage, read_write> iy: array<f32>;
@group(0) @binding(6) var<storage, read_write> it: array<f32>;
@group(0) @binding(7) var<storage, read> u_mean: array<f32>;
@group(0) @binding(8) var<storage, read> v_mean: array<f32>;
@group(0) @binding(9) var<storage, read_write> u: array<f32>;
@group(0) @binding(10) var<storage, read_write> v: array<f32>;
@group(0) @binding(11) var<uniform> alpha: f32;

const BINOMIAL = array<f32, 5>(0.0625, 0.25, 0.375, 0.25, 0.0625);

fn is_outside(p: vec2i) -> bool {
    return p.x >= w || p.y >= h;
}

// A place outside the image stands for the nearest pixel.
fn at(p: vec2i) -> i32 {
    let inside = clamp(p, vec2i(0), vec2i(w - 1, h - 1));
    return inside.y * w + inside.x;
}

fn blur(p: vec2i, direction: vec2i) {
    if (is_outside(p)) { return; }
    var total = 0.0;
    for (var k = -2; k <= 2; k++) {
        total += BINOMIAL[k + 2] * src[at(p + k * direction)];
    }
    dst[p.y * w + p.x] = total;
}

@compute @workgroup_size(16, 16)
fn blur_x(@builtin(global_invocation_id) id: vec3u) {
    blur(vec2i(id.xy), vec2i(1, 0));
}

@compute @workgroup_size(16, 16)
fn blur_y(@builtin(global_invocation_id) id: vec3u) {
    blur(vec2i(id.xy), vec2i(0, 1));
}

// Each derivative is the mean of four differences along the edges of a cube of 2 x 2 pixels in both frames.
@compute @workgroup_size(16, 16)
fn derivatives(@builtin(global_invocation_id) id: vec3u) {
    let p = vec2i(id.xy);
    if (is_outside(p)) { return; }
    let corners = vec4i(at(p), at(p + vec2i(1, 0)), at(p + vec2i(0, 1)), at(p + vec2i(1, 1)));
    let a = vec4f(first_smooth[corners.x], first_smooth[corners.y], first_smooth[corners.z], first_smooth[corners.w]);
    let b = vec4f(second_smooth[corners.x], second_smooth[corners.y], second_smooth[corners.z], second_smooth[corners.w]);
    let both = a + b;
    let change = b - a;
    let i = p.y * w + p.x;
    ix[i] = 0.25 * (both.y - both.x + both.w - both.z);
    iy[i] = 0.25 * (both.z - both.x + both.w - both.y);
    it[i] = 0.25 * (change.x + change.y + change.z + change.w);
}

@compute @workgroup_size(16, 16)
fn local_mean(@builtin(global_invocation_id) id: vec3u) {
    let p = vec2i(id.xy);
    if (is_outside(p)) { return; }
    let sides = src[at(p + vec2i(-1, 0))] + src[at(p + vec2i(1, 0))] + src[at(p + vec2i(0, -1))] + src[at(p + vec2i(0, 1))];
    let corners = src[at(p + vec2i(-1, -1))] + src[at(p + vec2i(1, -1))] + src[at(p + vec2i(-1, 1))] + src[at(p + vec2i(1, 1))];
    dst[p.y * w + p.x] = sides / 6.0 + corners / 12.0;
}

@compute @workgroup_size(16, 16)
fn update_flow(@builtin(global_invocation_id) id: vec3u) {
    let p = vec2i(id.xy);
    if (is_outside(p)) { return; }
    let i = p.y * w + p.x;
    let excess = (ix[i] * u_mean[i] + iy[i] * v_mean[i] + it[i]) / (alpha * alpha + ix[i] * ix[i] + iy[i] * iy[i]);
    u[i] = u_mean[i] - ix[i] * excess;
    v[i] = v_mean[i] - iy[i] * excess;
}
