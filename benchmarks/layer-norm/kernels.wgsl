// Layer normalization. The library's `sum` reduces the rows.

override columns: u32;

@group(0) @binding(0) var<uniform> epsilon: f32;
@group(0) @binding(1) var<storage, read> x: array<f32>;
@group(0) @binding(2) var<storage, read> gain: array<f32>;
@group(0) @binding(3) var<storage, read> bias: array<f32>;
@group(0) @binding(4) var<storage, read> sums: array<f32>;
@group(0) @binding(5) var<storage, read_write> centered: array<f32>;
@group(0) @binding(6) var<storage, read_write> squares: array<f32>;
@group(0) @binding(7) var<storage, read_write> y: array<f32>;

@compute @workgroup_size(128)
fn center(@builtin(global_invocation_id) id: vec3u) {
    if (id.x < columns) {
        let i = id.y * columns + id.x;
        centered[i] = x[i] - sums[id.y] / f32(columns);
    }
}

@compute @workgroup_size(256)
fn square(@builtin(global_invocation_id) id: vec3u) {
    if (id.x < arrayLength(&squares)) {
        squares[id.x] = centered[id.x] * centered[id.x];
    }
}

@compute @workgroup_size(128)
fn scale(@builtin(global_invocation_id) id: vec3u) {
    if (id.x < columns) {
        let i = id.y * columns + id.x;
        y[i] = centered[i] * inverseSqrt(sums[id.y] / f32(columns) + epsilon) * gain[id.x] + bias[id.x];
    }
}
