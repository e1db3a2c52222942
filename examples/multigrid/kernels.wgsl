// The pieces of a multigrid V-cycle for -laplacian(u) = f, with u = 0 on the boundary.
// The sizes count points, boundary included.

override w: u32;
override h: u32;
override coarse_w: u32;
override coarse_h: u32;

@group(0) @binding(0) var<storage, read_write> u: array<f32>;
@group(0) @binding(1) var<storage, read> f: array<f32>;
@group(0) @binding(2) var<storage, read_write> next: array<f32>;
@group(0) @binding(3) var<storage, read_write> r: array<f32>;
@group(0) @binding(4) var<storage, read_write> coarse_f: array<f32>;
@group(0) @binding(5) var<storage, read> error: array<f32>;
@group(0) @binding(6) var<uniform> spacing: f32;
@group(0) @binding(7) var<uniform> omega: f32;

fn is_interior(at: vec2u, size: vec2u) -> bool {
    return all(at > vec2u(0)) && all(at < size - 1);
}

fn around(i: u32) -> f32 {
    return u[i - 1] + u[i + 1] + u[i - w] + u[i + w];
}

@compute @workgroup_size(16, 16)
fn jacobi(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= w || id.y >= h { return; }
    let i = id.y * w + id.x;
    var value = 0.0;
    if is_interior(id.xy, vec2(w, h)) {
        value = (1.0 - omega) * u[i] + 0.25 * omega * (around(i) + spacing * spacing * f[i]);
    }
    next[i] = value;
}

@compute @workgroup_size(16, 16)
fn residual(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= w || id.y >= h { return; }
    let i = id.y * w + id.x;
    var value = 0.0;
    if is_interior(id.xy, vec2(w, h)) {
        value = f[i] - (4.0 * u[i] - around(i)) / (spacing * spacing);
    }
    r[i] = value;
}

// Restriction by full weighting.
@compute @workgroup_size(16, 16)
fn coarsen(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= coarse_w || id.y >= coarse_h { return; }
    var value = 0.0;
    if is_interior(id.xy, vec2(coarse_w, coarse_h)) {
        let i = 2 * id.y * w + 2 * id.x;
        let edges = r[i - 1] + r[i + 1] + r[i - w] + r[i + w];
        let corners = r[i - w - 1] + r[i - w + 1] + r[i + w - 1] + r[i + w + 1];
        value = 0.25 * r[i] + 0.125 * edges + 0.0625 * corners;
    }
    coarse_f[id.y * coarse_w + id.x] = value;
}

// Adds the coarse error, interpolated bilinearly. Along an even coordinate, the two neighbours are one point.
@compute @workgroup_size(16, 16)
fn correct(@builtin(global_invocation_id) id: vec3u) {
    if !is_interior(id.xy, vec2(w, h)) { return; }
    let lo = id.xy / 2;
    let hi = (id.xy + 1) / 2;
    u[id.y * w + id.x] += 0.25 * (error[lo.y * coarse_w + lo.x] + error[lo.y * coarse_w + hi.x]
        + error[hi.y * coarse_w + lo.x] + error[hi.y * coarse_w + hi.x]);
}
