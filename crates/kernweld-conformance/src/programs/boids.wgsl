// One step of a flock, in a file that also draws it.
struct Bird { pos: vec2<f32>, vel: vec2<f32> }
struct Flock { birds: array<Bird> }
struct Params { deltaT: f32, sight: f32, space: f32 }

@binding(0) @group(0) var<uniform> params: Params;
@binding(1) @group(0) var<storage, read> before: Flock;
@binding(2) @group(0) var<storage, read_write> after: Flock;
@binding(0) @group(1) var sprite: texture_2d<f32>;
@binding(1) @group(1) var spriteSampler: sampler;

@fragment
fn paint(@location(0) uv: vec2<f32>) -> @location(0) vec4<f32> {
    return textureSample(sprite, spriteSampler, uv);
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) GlobalInvocationID: vec3<u32>) {
    var index = GlobalInvocationID.x;
    var own = before.birds[index];
    var pull = vec2(0.0);
    var push = vec2(0.0);
    var seen = 0;
    for (var i = 0u; i < arrayLength(&before.birds); i++) {
        if (i == index) {
            continue;
        }
        let other = before.birds[i];
        if (distance(other.pos, own.pos) < params.sight) {
            pull += 0.02 * (other.pos - own.pos) + 0.05 * other.vel;
            seen++;
        }
        if (distance(other.pos, own.pos) < params.space) {
            push -= other.pos - own.pos;
        }
    }
    if (seen > 0) {
        own.vel += pull / f32(seen);
    }
    own.vel += 0.5 * push;
    if (length(own.vel) > 0.5) {
        own.vel = 0.5 * normalize(own.vel);
    }
    own.pos += own.vel * params.deltaT;
    after.birds[index] = own;
}
