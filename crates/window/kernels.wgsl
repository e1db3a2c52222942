// The tank is seen from the front, and fills the window.

struct Brush { mouse: vec2f, velocity: vec2f, color: vec3f, pressed: u32 }

const REACH = 0.1;
const WATER = vec3f(0.2, 0.5, 0.9);
const BACKGROUND = vec4f(0.04, 0.05, 0.08, 1);

var<uniform> brush: Brush;
var<uniform> size: vec2i;
var<storage, read_write> particles: array<Particle>;
// A color, and how much of the water's it covers.
var<storage, read_write> dye: array<vec4f>;
// A pixel's color, with its nearness as the highest byte. The greatest is therefore the one in front.
var<storage, read_write> nearest: array<atomic<u32>>;
var picture: texture_storage_2d<rgba8unorm, write>;

@compute @workgroup_size(64)
fn stir(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= arrayLength(&particles)) { return; }
    let particle = particles[id.x];
    let grip = f32(brush.pressed) * (1 - smoothstep(0.5 * REACH, REACH, distance(particle.position.xy, brush.mouse)));
    // The fluid blows up if it nears its speed of sound. It has no viscosity either, so a little drag calms it.
    let push = vec3f(clamp(brush.velocity, vec2f(-2), vec2f(2)), 0);
    particles[id.x].velocity = mix(0.99 * particle.velocity, push, grip);
    dye[id.x] = mix(dye[id.x], vec4f(brush.color, 1), grip);
}

@compute @workgroup_size(64)
fn splat(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= arrayLength(&particles)) { return; }
    let position = particles[id.x].position;
    let color = (1 - dye[id.x].a) * WATER + dye[id.x].rgb;
    let center = vec2i(vec2f(position.x, 1 - position.y) * vec2f(size));
    let radius = 1 + min(size.x, size.y) / 128;
    for (var y = max(center.y - radius, 0); y < min(center.y + radius, size.y); y++) {
        for (var x = max(center.x - radius, 0); x < min(center.x + radius, size.x); x++) {
            let offset = vec2f(vec2(x, y) - center) / f32(radius);
            let height = 1 - dot(offset, offset);
            let light = (0.6 + 0.4 * height) * (0.3 + 0.7 * position.z);
            if (height > 0) { atomicMax(&nearest[y * size.x + x], pack4x8unorm(vec4f(light * color, position.z))); }
        }
    }
}

@compute @workgroup_size(8, 8)
fn paint(@builtin(global_invocation_id) id: vec3u) {
    let bead = atomicLoad(&nearest[id.y * u32(size.x) + id.x]);
    textureStore(picture, id.xy, select(BACKGROUND, vec4f(unpack4x8unorm(bead).rgb, 1), bead != 0));
}
