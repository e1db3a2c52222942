// Maxwell's equations on Yee's grid (Taflove and Hagness, chapter 3), in a metal box that holds a dielectric.
// The walls conduct perfectly, so the parts of E that lie in them are never updated.

override nx: u32;
override ny: u32;
override nz: u32;

@group(0) @binding(0) var<storage, read_write> ex: array<f32>;
@group(0) @binding(1) var<storage, read_write> ey: array<f32>;
@group(0) @binding(2) var<storage, read_write> ez: array<f32>;
@group(0) @binding(3) var<storage, read_write> hx: array<f32>;
@group(0) @binding(4) var<storage, read_write> hy: array<f32>;
@group(0) @binding(5) var<storage, read_write> hz: array<f32>;
@group(0) @binding(6) var<storage, read> inverse_permittivity: array<f32>;
@group(0) @binding(7) var<storage, read_write> probe: array<f32>;
@group(0) @binding(8) var<uniform> courant: f32;
@group(0) @binding(9) var<uniform> pulse_delay: f32;
@group(0) @binding(10) var<uniform> pulse_width: f32;
@group(0) @binding(11) var<uniform> t: u32;

fn at_ex(i: u32, j: u32, k: u32) -> u32 { return (k * (ny + 1u) + j) * nx + i; }
fn at_ey(i: u32, j: u32, k: u32) -> u32 { return (k * ny + j) * (nx + 1u) + i; }
fn at_ez(i: u32, j: u32, k: u32) -> u32 { return (k * (ny + 1u) + j) * (nx + 1u) + i; }
fn at_hx(i: u32, j: u32, k: u32) -> u32 { return (k * ny + j) * (nx + 1u) + i; }
fn at_hy(i: u32, j: u32, k: u32) -> u32 { return (k * (ny + 1u) + j) * nx + i; }
fn at_hz(i: u32, j: u32, k: u32) -> u32 { return (k * ny + j) * nx + i; }

fn gain(i: u32, j: u32, k: u32) -> f32 {
    return courant * inverse_permittivity[(k * ny + j) * nx + i];
}

// ---- Ampere's law

@compute @workgroup_size(32, 4, 2)
fn update_ex(@builtin(global_invocation_id) id: vec3u) {
    let i = id.x; let j = id.y; let k = id.z;
    if (i >= nx || j == 0u || j >= ny || k == 0u || k >= nz) { return; }
    let curl = (hz[at_hz(i, j, k)] - hz[at_hz(i, j - 1u, k)]) - (hy[at_hy(i, j, k)] - hy[at_hy(i, j, k - 1u)]);
    ex[at_ex(i, j, k)] += gain(i, j, k) * curl;
}

@compute @workgroup_size(32, 4, 2)
fn update_ey(@builtin(global_invocation_id) id: vec3u) {
    let i = id.x; let j = id.y; let k = id.z;
    if (i == 0u || i >= nx || j >= ny || k == 0u || k >= nz) { return; }
    let curl = (hx[at_hx(i, j, k)] - hx[at_hx(i, j, k - 1u)]) - (hz[at_hz(i, j, k)] - hz[at_hz(i - 1u, j, k)]);
    ey[at_ey(i, j, k)] += gain(i, j, k) * curl;
}

@compute @workgroup_size(32, 4, 2)
fn update_ez(@builtin(global_invocation_id) id: vec3u) {
    let i = id.x; let j = id.y; let k = id.z;
    if (i == 0u || i >= nx || j == 0u || j >= ny || k >= nz) { return; }
    let curl = (hy[at_hy(i, j, k)] - hy[at_hy(i - 1u, j, k)]) - (hx[at_hx(i, j, k)] - hx[at_hx(i, j - 1u, k)]);
    ez[at_ez(i, j, k)] += gain(i, j, k) * curl;
}

// A dipole in the middle of the box. Its pulse is the derivative of a Gaussian, which leaves no charge behind.
@compute @workgroup_size(1)
fn add_source() {
    let phase = (f32(t) - pulse_delay) / pulse_width;
    ez[at_ez(nx / 2u, ny / 2u, nz / 2u)] += phase * exp(-phase * phase);
}

// ---- Faraday's law

@compute @workgroup_size(32, 4, 2)
fn update_hx(@builtin(global_invocation_id) id: vec3u) {
    let i = id.x; let j = id.y; let k = id.z;
    if (i > nx || j >= ny || k >= nz) { return; }
    let curl = (ez[at_ez(i, j + 1u, k)] - ez[at_ez(i, j, k)]) - (ey[at_ey(i, j, k + 1u)] - ey[at_ey(i, j, k)]);
    hx[at_hx(i, j, k)] -= courant * curl;
}

@compute @workgroup_size(32, 4, 2)
fn update_hy(@builtin(global_invocation_id) id: vec3u) {
    let i = id.x; let j = id.y; let k = id.z;
    if (i >= nx || j > ny || k >= nz) { return; }
    let curl = (ex[at_ex(i, j, k + 1u)] - ex[at_ex(i, j, k)]) - (ez[at_ez(i + 1u, j, k)] - ez[at_ez(i, j, k)]);
    hy[at_hy(i, j, k)] -= courant * curl;
}

@compute @workgroup_size(32, 4, 2)
fn update_hz(@builtin(global_invocation_id) id: vec3u) {
    let i = id.x; let j = id.y; let k = id.z;
    if (i >= nx || j >= ny || k > nz) { return; }
    let curl = (ey[at_ey(i + 1u, j, k)] - ey[at_ey(i, j, k)]) - (ex[at_ex(i, j + 1u, k)] - ex[at_ex(i, j, k)]);
    hz[at_hz(i, j, k)] -= courant * curl;
}

@compute @workgroup_size(1)
fn record_probe() {
    probe[t] = ez[at_ez(nx / 2u + 3u, ny / 2u + 2u, nz / 2u)];
}
