// The shallow water equations in a tank, by finite volumes with Rusanov's flux (LeVeque, 2002).
// Cells 1 to nx by 1 to ny hold water, and those around them are ghosts.

override nx: u32;
override ny: u32;

@group(0) @binding(0) var<storage, read_write> h: array<f32>;
@group(0) @binding(1) var<storage, read_write> hu: array<f32>;
@group(0) @binding(2) var<storage, read_write> hv: array<f32>;
@group(0) @binding(3) var<storage, read_write> f_h: array<f32>;
@group(0) @binding(4) var<storage, read_write> f_hu: array<f32>;
@group(0) @binding(5) var<storage, read_write> f_hv: array<f32>;
@group(0) @binding(6) var<storage, read_write> g_h: array<f32>;
@group(0) @binding(7) var<storage, read_write> g_hu: array<f32>;
@group(0) @binding(8) var<storage, read_write> g_hv: array<f32>;
@group(0) @binding(9) var<storage, read_write> speed: array<f32>;
@group(0) @binding(10) var<storage, read> fastest: f32;
@group(0) @binding(11) var<storage, read_write> dt: f32;
@group(0) @binding(12) var<storage, read_write> elapsed: f32;
@group(0) @binding(13) var<uniform> gravity: f32;
@group(0) @binding(14) var<uniform> dx: f32;
@group(0) @binding(15) var<uniform> cfl: f32;

fn cell(i: u32, j: u32) -> u32 {
    return j * (nx + 2u) + i;
}

// ---- Walls: a ghost mirrors the cell beside it, with the flow into the wall turned around.

fn mirror(ghost: u32, inside: u32, sign_u: f32, sign_v: f32) {
    h[ghost] = h[inside];
    hu[ghost] = sign_u * hu[inside];
    hv[ghost] = sign_v * hv[inside];
}

@compute @workgroup_size(64)
fn reflect_x(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= ny) { return; }
    let j = id.x + 1u;
    mirror(cell(0u, j), cell(1u, j), -1.0, 1.0);
    mirror(cell(nx + 1u, j), cell(nx, j), -1.0, 1.0);
}

@compute @workgroup_size(64)
fn reflect_y(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= nx) { return; }
    let i = id.x + 1u;
    mirror(cell(i, 0u), cell(i, 1u), 1.0, -1.0);
    mirror(cell(i, ny + 1u), cell(i, ny), 1.0, -1.0);
}

// ---- The time step

@compute @workgroup_size(16, 16)
fn wave_speed(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= nx || id.y >= ny) { return; }
    let c = cell(id.x + 1u, id.y + 1u);
    speed[id.y * nx + id.x] = max(abs(hu[c]), abs(hv[c])) / h[c] + sqrt(gravity * h[c]);
}

@compute @workgroup_size(1)
fn choose_step() {
    dt = cfl * dx / fastest;
    elapsed += dt;
}

// ---- Fluxes

// Each side is the depth, the discharge through the face, and the discharge along it.
fn rusanov(left: vec3f, right: vec3f) -> vec3f {
    let u_left = left.y / left.x;
    let u_right = right.y / right.x;
    let flux_left = vec3f(left.y, left.y * u_left + 0.5 * gravity * left.x * left.x, left.z * u_left);
    let flux_right = vec3f(right.y, right.y * u_right + 0.5 * gravity * right.x * right.x, right.z * u_right);
    let signal = max(abs(u_left) + sqrt(gravity * left.x), abs(u_right) + sqrt(gravity * right.x));
    return 0.5 * (flux_left + flux_right - signal * (right - left));
}

@compute @workgroup_size(16, 16)
fn flux_x(@builtin(global_invocation_id) id: vec3u) {
    if (id.x > nx || id.y >= ny) { return; }
    let west = cell(id.x, id.y + 1u);
    let east = cell(id.x + 1u, id.y + 1u);
    let flux = rusanov(vec3f(h[west], hu[west], hv[west]), vec3f(h[east], hu[east], hv[east]));
    let face = id.y * (nx + 1u) + id.x;
    f_h[face] = flux.x;
    f_hu[face] = flux.y;
    f_hv[face] = flux.z;
}

@compute @workgroup_size(16, 16)
fn flux_y(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= nx || id.y > ny) { return; }
    let south = cell(id.x + 1u, id.y);
    let north = cell(id.x + 1u, id.y + 1u);
    let flux = rusanov(vec3f(h[south], hv[south], hu[south]), vec3f(h[north], hv[north], hu[north]));
    let face = id.y * nx + id.x;
    g_h[face] = flux.x;
    g_hv[face] = flux.y;
    g_hu[face] = flux.z;
}

@compute @workgroup_size(16, 16)
fn update(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= nx || id.y >= ny) { return; }
    let c = cell(id.x + 1u, id.y + 1u);
    let west = id.y * (nx + 1u) + id.x;
    let south = id.y * nx + id.x;
    let ratio = dt / dx;
    h[c] -= ratio * (f_h[west + 1u] - f_h[west] + g_h[south + nx] - g_h[south]);
    hu[c] -= ratio * (f_hu[west + 1u] - f_hu[west] + g_hu[south + nx] - g_hu[south]);
    hv[c] -= ratio * (f_hv[west + 1u] - f_hv[west] + g_hv[south + nx] - g_hv[south]);
}
