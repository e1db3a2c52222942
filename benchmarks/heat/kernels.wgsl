// The heat equation in a box whose faces keep their temperatures.

override W: u32;
override H: u32;
override D: u32;

@group(0) @binding(0) var<uniform> rate: f32;
@group(0) @binding(1) var<storage, read> field: array<f32>;
@group(0) @binding(2) var<storage, read_write> next: array<f32>;

@compute @workgroup_size(16, 4, 4)
fn conduct(@builtin(global_invocation_id) id: vec3u) {
    if (any(id == vec3u(0u)) || any(id >= vec3u(W, H, D) - 1u)) {
        return;
    }
    let i = (id.z * H + id.y) * W + id.x;
    let around = field[i - 1u] + field[i + 1u] + field[i - W] + field[i + W] + field[i - W * H] + field[i + W * H];
    next[i] = field[i] + rate * (around - 6.0 * field[i]);
}
