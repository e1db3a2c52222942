// Boussinesq convection in a box that is heated from below, by vorticity and stream function (Roache, 1972).
// Differences are forward in time and centered in space. The outermost points lie on the walls, and row 0 is the floor.

override nx: u32;
override ny: u32;
override color: u32;

@group(0) @binding(0) var<storage, read_write> temperature: array<f32>;
@group(0) @binding(1) var<storage, read_write> vorticity: array<f32>;
@group(0) @binding(2) var<storage, read_write> stream: array<f32>;
@group(0) @binding(3) var<storage, read_write> u: array<f32>;
@group(0) @binding(4) var<storage, read_write> v: array<f32>;
@group(0) @binding(5) var<storage, read_write> spin_up: array<f32>;
@group(0) @binding(6) var<storage, read_write> field: array<f32>;
@group(0) @binding(7) var<storage, read_write> rate: array<f32>;
@group(0) @binding(8) var<uniform> dx: f32;
@group(0) @binding(9) var<uniform> dt: f32;
@group(0) @binding(10) var<uniform> diffusion: f32;
@group(0) @binding(11) var<uniform> buoyancy: f32;
@group(0) @binding(12) var<uniform> hot: f32;
@group(0) @binding(13) var<uniform> cold: f32;
@group(0) @binding(14) var<uniform> relaxation: f32;

fn at(i: u32, j: u32) -> u32 {
    return j * nx + i;
}

fn is_interior(id: vec3u) -> bool {
    return id.x > 0u && id.x < nx - 1u && id.y > 0u && id.y < ny - 1u;
}

// ---- The flow

// This is half a sweep of red-black over-relaxation. The stream function stays zero on the walls.
@compute @workgroup_size(16, 16)
fn relax(@builtin(global_invocation_id) id: vec3u) {
    if (!is_interior(id) || (id.x + id.y) % 2u != color) { return; }
    let c = at(id.x, id.y);
    let balanced = 0.25 * (stream[c - 1u] + stream[c + 1u] + stream[c - nx] + stream[c + nx] + dx * dx * vorticity[c]);
    stream[c] += relaxation * (balanced - stream[c]);
}

@compute @workgroup_size(16, 16)
fn velocity(@builtin(global_invocation_id) id: vec3u) {
    if (!is_interior(id)) { return; }
    let c = at(id.x, id.y);
    u[c] = (stream[c + nx] - stream[c - nx]) / (2.0 * dx);
    v[c] = (stream[c - 1u] - stream[c + 1u]) / (2.0 * dx);
}

// ---- Walls

// Thom's formula gives the vorticity at which the fluid does not slip.
fn no_slip(wall: u32, inside: u32) {
    vorticity[wall] = -2.0 * stream[inside] / (dx * dx);
}

@compute @workgroup_size(64)
fn side_vorticity(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= ny) { return; }
    no_slip(at(0u, id.x), at(1u, id.x));
    no_slip(at(nx - 1u, id.x), at(nx - 2u, id.x));
}

@compute @workgroup_size(64)
fn plate_vorticity(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= nx) { return; }
    no_slip(at(id.x, 0u), at(id.x, 1u));
    no_slip(at(id.x, ny - 1u), at(id.x, ny - 2u));
}

// No heat passes through the sides.
@compute @workgroup_size(64)
fn side_temperature(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= ny) { return; }
    temperature[at(0u, id.x)] = temperature[at(1u, id.x)];
    temperature[at(nx - 1u, id.x)] = temperature[at(nx - 2u, id.x)];
}

@compute @workgroup_size(64)
fn plate_temperature(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= nx) { return; }
    temperature[at(id.x, 0u)] = hot;
    temperature[at(id.x, ny - 1u)] = cold;
}

// ---- The time step

@compute @workgroup_size(16, 16)
fn transport(@builtin(global_invocation_id) id: vec3u) {
    if (!is_interior(id)) { return; }
    let c = at(id.x, id.y);
    let west = field[c - 1u];
    let east = field[c + 1u];
    let south = field[c - nx];
    let north = field[c + nx];
    let advection = (u[c] * (east - west) + v[c] * (north - south)) / (2.0 * dx);
    let laplacian = (west + east + south + north - 4.0 * field[c]) / (dx * dx);
    rate[c] = diffusion * laplacian - advection;
}

@compute @workgroup_size(16, 16)
fn add_buoyancy(@builtin(global_invocation_id) id: vec3u) {
    if (!is_interior(id)) { return; }
    let c = at(id.x, id.y);
    spin_up[c] += buoyancy * (temperature[c + 1u] - temperature[c - 1u]) / (2.0 * dx);
}

@compute @workgroup_size(16, 16)
fn advance(@builtin(global_invocation_id) id: vec3u) {
    if (!is_interior(id)) { return; }
    let c = at(id.x, id.y);
    field[c] += dt * rate[c];
}
