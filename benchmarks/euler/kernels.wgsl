// Euler's equations for an ideal gas in a channel, by the MUSCL-Hancock scheme with minmod slopes and the HLL flux
// (Toro, 2009). Cells 2 to nx + 1 by 2 to ny + 1 hold gas, and those around them are ghosts.

override nx: u32;
override ny: u32;

@group(0) @binding(0) var<storage, read_write> density: array<f32>;
@group(0) @binding(1) var<storage, read_write> momentum_x: array<f32>;
@group(0) @binding(2) var<storage, read_write> momentum_y: array<f32>;
@group(0) @binding(3) var<storage, read_write> energy: array<f32>;
@group(0) @binding(4) var<storage, read_write> primitive: array<vec4f>;
@group(0) @binding(5) var<storage, read_write> slope_x: array<vec4f>;
@group(0) @binding(6) var<storage, read_write> slope_y: array<vec4f>;
@group(0) @binding(7) var<storage, read_write> predicted: array<vec4f>;
@group(0) @binding(8) var<storage, read_write> f: array<vec4f>;
@group(0) @binding(9) var<storage, read_write> g: array<vec4f>;
@group(0) @binding(10) var<storage, read_write> speed: array<f32>;
@group(0) @binding(11) var<storage, read> fastest: f32;
@group(0) @binding(12) var<storage, read_write> dt: f32;
@group(0) @binding(13) var<storage, read_write> elapsed: f32;
@group(0) @binding(14) var<uniform> gamma: f32;
@group(0) @binding(15) var<uniform> dx: f32;
@group(0) @binding(16) var<uniform> cfl: f32;

fn cell(i: u32, j: u32) -> u32 {
    return j * (nx + 4u) + i;
}

// ---- Ghosts: the channel's ends are joined, and its walls reflect.

fn set_ghost(ghost: u32, inside: u32, sign_y: f32) {
    density[ghost] = density[inside];
    momentum_x[ghost] = momentum_x[inside];
    momentum_y[ghost] = sign_y * momentum_y[inside];
    energy[ghost] = energy[inside];
}

@compute @workgroup_size(64)
fn wrap_x(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= ny) { return; }
    let j = id.x + 2u;
    for (var k = 0u; k < 2u; k++) {
        set_ghost(cell(k, j), cell(nx + k, j), 1.0);
        set_ghost(cell(nx + 2u + k, j), cell(2u + k, j), 1.0);
    }
}

@compute @workgroup_size(64)
fn reflect_y(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= nx + 4u) { return; }
    for (var k = 0u; k < 2u; k++) {
        set_ghost(cell(id.x, 1u - k), cell(id.x, 2u + k), -1.0);
        set_ghost(cell(id.x, ny + 2u + k), cell(id.x, ny + 1u - k), -1.0);
    }
}

// ---- Primitive variables: the density, the two velocities and the pressure.

@compute @workgroup_size(16, 16)
fn to_primitive(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= nx + 4u || id.y >= ny + 4u) { return; }
    let c = cell(id.x, id.y);
    let velocity = vec2f(momentum_x[c], momentum_y[c]) / density[c];
    let pressure = (gamma - 1.0) * (energy[c] - 0.5 * density[c] * dot(velocity, velocity));
    primitive[c] = vec4f(density[c], velocity, pressure);
}

fn to_conserved(w: vec4f) -> vec4f {
    return vec4f(w.x, w.x * w.yz, w.w / (gamma - 1.0) + 0.5 * w.x * dot(w.yz, w.yz));
}

fn sound_speed(w: vec4f) -> f32 {
    return sqrt(gamma * w.w / w.x);
}

// ---- The time step

@compute @workgroup_size(16, 16)
fn wave_speed(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= nx || id.y >= ny) { return; }
    let w = primitive[cell(id.x + 2u, id.y + 2u)];
    speed[id.y * nx + id.x] = abs(w.y) + abs(w.z) + 2.0 * sound_speed(w);
}

@compute @workgroup_size(1)
fn choose_step() {
    dt = cfl * dx / fastest;
    elapsed += dt;
}

// ---- Reconstruction, which takes in the inner layer of ghosts

fn minmod(a: vec4f, b: vec4f) -> vec4f {
    return max(min(a, b), vec4f(0.0)) + min(max(a, b), vec4f(0.0));
}

@compute @workgroup_size(16, 16)
fn limit_slopes(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= nx + 2u || id.y >= ny + 2u) { return; }
    let i = id.x + 1u;
    let j = id.y + 1u;
    let w = primitive[cell(i, j)];
    slope_x[cell(i, j)] = minmod(w - primitive[cell(i - 1u, j)], primitive[cell(i + 1u, j)] - w);
    slope_y[cell(i, j)] = minmod(w - primitive[cell(i, j - 1u)], primitive[cell(i, j + 1u)] - w);
}

// Each cell goes half a step ahead, by the equations' primitive form.
@compute @workgroup_size(16, 16)
fn predict(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= nx + 2u || id.y >= ny + 2u) { return; }
    let c = cell(id.x + 1u, id.y + 1u);
    let w = primitive[c];
    let sx = slope_x[c];
    let sy = slope_y[c];
    let expansion = sx.y + sy.z;
    let sources = vec4f(w.x * expansion, sx.w / w.x, sy.w / w.x, gamma * w.w * expansion);
    predicted[c] = w - 0.5 * dt / dx * (w.y * sx + w.z * sy + sources);
}

// ---- Fluxes

// Each side has the velocity through the face before the one along it.
fn hll(left: vec4f, right: vec4f) -> vec4f {
    let q_left = to_conserved(left);
    let q_right = to_conserved(right);
    let flux_left = left.y * q_left + vec4f(0.0, left.w, 0.0, left.w * left.y);
    let flux_right = right.y * q_right + vec4f(0.0, right.w, 0.0, right.w * right.y);
    let slow = min(min(left.y - sound_speed(left), right.y - sound_speed(right)), 0.0);
    let fast = max(max(left.y + sound_speed(left), right.y + sound_speed(right)), 0.0);
    return (fast * flux_left - slow * flux_right + slow * fast * (q_right - q_left)) / (fast - slow);
}

@compute @workgroup_size(16, 16)
fn flux_x(@builtin(global_invocation_id) id: vec3u) {
    if (id.x > nx || id.y >= ny) { return; }
    let west = cell(id.x + 1u, id.y + 2u);
    let east = cell(id.x + 2u, id.y + 2u);
    f[id.y * (nx + 1u) + id.x] = hll(predicted[west] + 0.5 * slope_x[west], predicted[east] - 0.5 * slope_x[east]);
}

@compute @workgroup_size(16, 16)
fn flux_y(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= nx || id.y > ny) { return; }
    let south = cell(id.x + 2u, id.y + 1u);
    let north = cell(id.x + 2u, id.y + 2u);
    let below = predicted[south] + 0.5 * slope_y[south];
    let above = predicted[north] - 0.5 * slope_y[north];
    g[id.y * nx + id.x] = hll(below.xzyw, above.xzyw).xzyw;
}

@compute @workgroup_size(16, 16)
fn update(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= nx || id.y >= ny) { return; }
    let c = cell(id.x + 2u, id.y + 2u);
    let west = id.y * (nx + 1u) + id.x;
    let south = id.y * nx + id.x;
    let loss = dt / dx * (f[west + 1u] - f[west] + g[south + nx] - g[south]);
    density[c] -= loss.x;
    momentum_x[c] -= loss.y;
    momentum_y[c] -= loss.z;
    energy[c] -= loss.w;
}
