// Blending by Laplacian pyramids (Burt and Adelson, 1983). Images are planar, and a thread's z is its channel.
// A place outside an image stands for the nearest pixel.

// The size of the finer level.
override w: i32;
override h: i32;

@group(0) @binding(0) var<storage, read> src: array<f32>;
@group(0) @binding(1) var<storage, read> a: array<f32>;
@group(0) @binding(2) var<storage, read> b: array<f32>;
@group(0) @binding(3) var<storage, read> mask: array<f32>;
@group(0) @binding(4) var<storage, read_write> dst: array<f32>;

const WEIGHTS = array<f32, 5>(0.0625, 0.25, 0.375, 0.25, 0.0625);

fn index(p: vec3i, size: vec2i) -> i32 {
    return (p.z * size.y + p.y) * size.x + p.x;
}

fn load(x: i32, y: i32, channel: i32, size: vec2i) -> f32 {
    return src[index(vec3i(clamp(x, 0, size.x - 1), clamp(y, 0, size.y - 1), channel), size)];
}

// ---- Down

@compute @workgroup_size(16, 16)
fn reduce_x(@builtin(global_invocation_id) id: vec3u) {
    let p = vec3i(id);
    if (p.x >= w / 2 || p.y >= h) { return; }
    var total = 0.0;
    for (var k = -2; k <= 2; k++) {
        total += WEIGHTS[k + 2] * load(2 * p.x + k, p.y, p.z, vec2i(w, h));
    }
    dst[index(p, vec2i(w / 2, h))] = total;
}

@compute @workgroup_size(16, 16)
fn reduce_y(@builtin(global_invocation_id) id: vec3u) {
    let p = vec3i(id);
    if (p.x >= w / 2 || p.y >= h / 2) { return; }
    var total = 0.0;
    for (var k = -2; k <= 2; k++) {
        total += WEIGHTS[k + 2] * load(p.x, 2 * p.y + k, p.z, vec2i(w / 2, h));
    }
    dst[index(p, vec2i(w / 2, h / 2))] = total;
}

// ---- Up

// An even place lies on the coarse pixel `middle`, and an odd one lies halfway from it to `after`.
fn interpolate(place: i32, before: f32, middle: f32, after: f32) -> f32 {
    if (place % 2 == 0) {
        return 0.125 * (before + after) + 0.75 * middle;
    }
    return 0.5 * (middle + after);
}

@compute @workgroup_size(16, 16)
fn expand_x(@builtin(global_invocation_id) id: vec3u) {
    let p = vec3i(id);
    if (p.x >= w || p.y >= h / 2) { return; }
    let x = p.x / 2;
    let size = vec2i(w / 2, h / 2);
    dst[index(p, vec2i(w, h / 2))] =
        interpolate(p.x, load(x - 1, p.y, p.z, size), load(x, p.y, p.z, size), load(x + 1, p.y, p.z, size));
}

@compute @workgroup_size(16, 16)
fn expand_y(@builtin(global_invocation_id) id: vec3u) {
    let p = vec3i(id);
    if (p.x >= w || p.y >= h) { return; }
    let y = p.y / 2;
    let size = vec2i(w, h / 2);
    dst[index(p, vec2i(w, h))] =
        interpolate(p.y, load(p.x, y - 1, p.z, size), load(p.x, y, p.z, size), load(p.x, y + 1, p.z, size));
}

// ---- Pixel by pixel

@compute @workgroup_size(16, 16)
fn subtract(@builtin(global_invocation_id) id: vec3u) {
    let p = vec3i(id);
    if (p.x >= w || p.y >= h) { return; }
    let i = index(p, vec2i(w, h));
    dst[i] = a[i] - b[i];
}

@compute @workgroup_size(16, 16)
fn add(@builtin(global_invocation_id) id: vec3u) {
    let p = vec3i(id);
    if (p.x >= w || p.y >= h) { return; }
    let i = index(p, vec2i(w, h));
    dst[i] = a[i] + b[i];
}

@compute @workgroup_size(16, 16)
fn blend(@builtin(global_invocation_id) id: vec3u) {
    let p = vec3i(id);
    if (p.x >= w || p.y >= h) { return; }
    let i = index(p, vec2i(w, h));
    dst[i] = mix(a[i], b[i], mask[p.y * w + p.x]);
}
