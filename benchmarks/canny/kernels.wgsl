// The edges of a gray image (Canny, 1986). The blur is rounded to whole gray levels and the gradient's length stays
// squared, as in 8-bit implementations. So strengths are exact in f32, and no tie depends on rounding.

override w: i32;
override h: i32;

@group(0) @binding(0) var<storage, read> image: array<f32>;
@group(0) @binding(1) var<storage, read_write> across: array<f32>;
@group(0) @binding(2) var<storage, read_write> blurred: array<f32>;
@group(0) @binding(3) var<storage, read_write> gx: array<f32>;
@group(0) @binding(4) var<storage, read_write> gy: array<f32>;
@group(0) @binding(5) var<storage, read_write> strength: array<f32>;
@group(0) @binding(6) var<storage, read_write> direction: array<u32>;
@group(0) @binding(7) var<storage, read_write> ridges: array<f32>;
@group(0) @binding(8) var<storage, read_write> labels: array<u32>;
@group(0) @binding(9) var<storage, read_write> grown: array<u32>;
@group(0) @binding(10) var<storage, read_write> edges: array<f32>;
@group(0) @binding(11) var<uniform> low: f32;
@group(0) @binding(12) var<uniform> high: f32;

const GAUSSIAN = array<f32, 5>(0.0625, 0.25, 0.375, 0.25, 0.0625);
const TAN_22_5 = 0.41421356;
const DIRECTIONS = array<vec2i, 4>(vec2i(1, 0), vec2i(1, 1), vec2i(0, 1), vec2i(-1, 1));
const NONE = 0u;
const WEAK = 1u;
const STRONG = 2u;

fn is_outside(p: vec2i) -> bool {
    return p.x >= w || p.y >= h;
}

// A place outside the image stands for the nearest pixel.
fn at(p: vec2i) -> i32 {
    return clamp(p.y, 0, h - 1) * w + clamp(p.x, 0, w - 1);
}

// ---- Smoothing

@compute @workgroup_size(16, 16)
fn blur_x(@builtin(global_invocation_id) id: vec3u) {
    let p = vec2i(id.xy);
    if (is_outside(p)) { return; }
    var total = 0.0;
    for (var k = -2; k <= 2; k++) {
        total += GAUSSIAN[k + 2] * image[at(p + vec2i(k, 0))];
    }
    across[at(p)] = total;
}

@compute @workgroup_size(16, 16)
fn blur_y(@builtin(global_invocation_id) id: vec3u) {
    let p = vec2i(id.xy);
    if (is_outside(p)) { return; }
    var total = 0.0;
    for (var k = -2; k <= 2; k++) {
        total += GAUSSIAN[k + 2] * across[at(p + vec2i(0, k))];
    }
    blurred[at(p)] = floor(total + 0.5);
}

// ---- Gradients

fn gray(p: vec2i, dx: i32, dy: i32) -> f32 {
    return blurred[at(p + vec2i(dx, dy))];
}

@compute @workgroup_size(16, 16)
fn sobel(@builtin(global_invocation_id) id: vec3u) {
    let p = vec2i(id.xy);
    if (is_outside(p)) { return; }
    gx[at(p)] = gray(p, 1, -1) + 2.0 * gray(p, 1, 0) + gray(p, 1, 1) - gray(p, -1, -1) - 2.0 * gray(p, -1, 0) - gray(p, -1, 1);
    gy[at(p)] = gray(p, -1, 1) + 2.0 * gray(p, 0, 1) + gray(p, 1, 1) - gray(p, -1, -1) - 2.0 * gray(p, 0, -1) - gray(p, 1, -1);
}

// The direction is the nearest of four. No ratio of two gradients is within rounding of a border between them.
@compute @workgroup_size(16, 16)
fn to_polar(@builtin(global_invocation_id) id: vec3u) {
    let p = vec2i(id.xy);
    if (is_outside(p)) { return; }
    let i = at(p);
    let x = gx[i];
    let y = gy[i];
    strength[i] = x * x + y * y;
    if (abs(y) <= TAN_22_5 * abs(x)) {
        direction[i] = 0u;
    } else if (abs(x) <= TAN_22_5 * abs(y)) {
        direction[i] = 2u;
    } else if (x * y > 0.0) {
        direction[i] = 1u;
    } else {
        direction[i] = 3u;
    }
}

// ---- Edges

// Of two equal pixels across an edge, the first is kept.
@compute @workgroup_size(16, 16)
fn suppress(@builtin(global_invocation_id) id: vec3u) {
    let p = vec2i(id.xy);
    if (is_outside(p)) { return; }
    let offset = DIRECTIONS[direction[at(p)]];
    let here = strength[at(p)];
    let is_peak = here > strength[at(p - offset)] && here >= strength[at(p + offset)];
    ridges[at(p)] = select(0.0, here, is_peak);
}

@compute @workgroup_size(16, 16)
fn threshold(@builtin(global_invocation_id) id: vec3u) {
    let p = vec2i(id.xy);
    if (is_outside(p)) { return; }
    let i = at(p);
    if (ridges[i] > high * high) {
        labels[i] = STRONG;
    } else if (ridges[i] > low * low) {
        labels[i] = WEAK;
    } else {
        labels[i] = NONE;
    }
}

// A weak pixel that touches a strong one becomes strong.
@compute @workgroup_size(16, 16)
fn grow(@builtin(global_invocation_id) id: vec3u) {
    let p = vec2i(id.xy);
    if (is_outside(p)) { return; }
    var label = labels[at(p)];
    if (label == WEAK) {
        for (var dy = -1; dy <= 1; dy++) {
            for (var dx = -1; dx <= 1; dx++) {
                if (labels[at(p + vec2i(dx, dy))] == STRONG) { label = STRONG; }
            }
        }
    }
    grown[at(p)] = label;
}

@compute @workgroup_size(16, 16)
fn keep_strong(@builtin(global_invocation_id) id: vec3u) {
    let p = vec2i(id.xy);
    if (is_outside(p)) { return; }
    edges[at(p)] = select(0.0, 1.0, labels[at(p)] == STRONG);
}
