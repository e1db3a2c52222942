// The kernels that find a device's ceilings.

var<storage, read> src: array<f32>;
var<storage, read_write> dst: array<f32>;
var<uniform> passes: u32;

@compute @workgroup_size(256)
fn scale(@builtin(global_invocation_id) id: vec3u) {
    dst[id.x] = 0.5 * src[id.x] + 1.0;
}

// Twelve chains keep two units busy whose results take six cycles.
@compute @workgroup_size(256)
fn multiply_add(@builtin(global_invocation_id) id: vec3u) {
    let factor = src[id.x] + 0.5;
    var chains: array<vec4f, 3>;
    for (var chain = 0; chain < 3; chain++) {
        chains[chain] = factor + vec4f(1, 2, 3, 4) * f32(4 * chain + 1);
    }
    for (var done = 0u; done < passes; done++) {
        for (var step = 0; step < 8; step++) {
            chains[0] = chains[0] * factor + factor;
            chains[1] = chains[1] * factor + factor;
            chains[2] = chains[2] * factor + factor;
        }
    }
    dst[id.x] = dot(chains[0] + chains[1], chains[2]);
}
