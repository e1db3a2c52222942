struct Settings { twice: f32, shift: vec2f, turn: mat2x2f, pairs: array<vec2u, 2>, flag: u32 }

@group(0) @binding(0) var<storage, read_write> src: array<f32>;
@group(0) @binding(1) var<storage, read_write> dst: array<f32>;
@group(0) @binding(2) var<uniform> gain: f32;
@group(0) @binding(3) var<uniform> settings: Settings;
@group(0) @binding(4) var<storage, read> table: array<f32>;
@group(0) @binding(5) var<storage, read_write> done: u32;
var<immediate> rate: f32;

override SCALE: f32;
override BIAS: f32 = 100;
override NEGATES: bool = false;

@compute @workgroup_size(2)
fn scale(@builtin(global_invocation_id) id: vec3u) {
    dst[id.x] = select(1.0, -1.0, NEGATES) * SCALE * gain * src[id.x] + BIAS;
}

@compute @workgroup_size(2)
fn grid(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    if all(id == vec3u()) {
        dst[0] = f32(100 * groups.x + 10 * groups.y + groups.z);
    }
}

@compute @workgroup_size(1)
fn values() {
    let turned = settings.turn * settings.shift;
    let found = array(settings.twice, turned.x, turned.y, f32(settings.pairs[1].x), f32(settings.flag), rate);
    for (var i = 0; i < 6; i++) {
        dst[i] = found[i];
    }
    dst[6] = table[arrayLength(&table) - 1];
}

@compute @workgroup_size(1)
fn count() {
    dst[0] += 1;
    done = u32(dst[0] >= 3);
}

@compute @workgroup_size(1)
fn measure() {
    dst[0] = f32(arrayLength(&src)) + BIAS;
}
