// The tank is the unit cube, with CELLS grid points along each edge.

struct Physics { gravity: vec3f, spacing: f32, stiffness: f32, dt: f32 }

// Masses are whole numbers, so that their sum does not depend on the order of the threads.
const MASS = 65536.0;
// Particles for each grid point, at rest.
const PACKING = 8.0;

override side: u32;

@group(0) @binding(0) var<storage, read_write> particles: array<Particle>;
@group(0) @binding(1) var<storage, read_write> mass: array<atomic<u32>>;
@group(0) @binding(2) var<uniform> physics: Physics;
@group(0) @binding(3) var<storage, read> watched: Particle;
@group(0) @binding(4) var<storage, read_write> height: f32;

// One of the eight grid points around a particle, with its weight and the weight's gradient.
struct Corner { index: u32, weight: f32, slope: vec3f }

fn corner(position: vec3f, number: u32) -> Corner {
    let scaled = position / physics.spacing;
    let base = min(vec3u(scaled), vec3u(CELLS - 2));
    let offset = vec3u(number, number >> 1, number >> 2) & vec3u(1);
    let share = 1 - abs(scaled - vec3f(base + offset));
    let point = base + offset;
    let slope = (2 * vec3f(offset) - 1) * share.yzx * share.zxy / physics.spacing;
    return Corner((point.z * CELLS + point.y) * CELLS + point.x, share.x * share.y * share.z, slope);
}

@compute @workgroup_size(64)
fn stack(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= arrayLength(&particles)) { return; }
    let place = vec3u(id.x, id.x / side, id.x / side / side) % side;
    particles[id.x] = Particle((vec3f(place) + 0.5) * 0.48 * physics.spacing, vec3f(), 1, place.y);
}

@compute @workgroup_size(64)
fn spread(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= arrayLength(&particles)) { return; }
    for (var number = 0u; number < 8; number++) {
        let at = corner(particles[id.x].position, number);
        atomicAdd(&mass[at.index], u32(round(at.weight * MASS)));
    }
}

@compute @workgroup_size(64)
fn advance(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= arrayLength(&particles)) { return; }
    var particle = particles[id.x];
    var acceleration = physics.gravity;
    particle.density = 0;
    for (var number = 0u; number < 8; number++) {
        let at = corner(particle.position, number);
        let density = f32(atomicLoad(&mass[at.index])) / (MASS * PACKING);
        particle.density += at.weight * density;
        acceleration -= physics.stiffness * max(density - 1, 0) * at.slope;
    }
    let moved = particle.position + physics.dt * (particle.velocity + physics.dt * acceleration);
    // A wall takes away the motion that would cross it.
    let kept = clamp(moved, vec3f(0), vec3f(1));
    particle.velocity = (kept - particle.position) / physics.dt;
    particle.position = kept;
    particles[id.x] = particle;
}

@compute @workgroup_size(1)
fn gauge() {
    height = watched.position.y;
}
