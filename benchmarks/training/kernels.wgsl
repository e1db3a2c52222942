// The steps of training that lie between its matrix products.

@group(0) @binding(0) var<uniform> batch: u32;
@group(0) @binding(1) var<uniform> rate: f32;
@group(0) @binding(2) var<storage, read> bias: array<f32>;
@group(0) @binding(3) var<storage, read> src: array<f32>;
@group(0) @binding(4) var<storage, read_write> dst: array<f32>;
@group(0) @binding(5) var<storage, read_write> losses: array<f32>;

@compute @workgroup_size(256)
fn bias_and_relu(@builtin(global_invocation_id) id: vec3u) {
    if (id.x < arrayLength(&dst)) {
        dst[id.x] = max(dst[id.x] + bias[id.x % arrayLength(&bias)], 0.0);
    }
}

// The loss is half the squared distance from what is wanted, averaged over the batch. `dst` becomes its derivative.
@compute @workgroup_size(256)
fn squared_error(@builtin(global_invocation_id) id: vec3u) {
    if (id.x < arrayLength(&dst)) {
        let error = dst[id.x] + bias[id.x % arrayLength(&bias)] - src[id.x];
        let slope = error * (1.0 / f32(batch));
        dst[id.x] = slope;
        losses[id.x] = 0.5 * error * slope;
    }
}

@compute @workgroup_size(256)
fn through_relu(@builtin(global_invocation_id) id: vec3u) {
    if (id.x < arrayLength(&dst)) {
        dst[id.x] = select(0.0, dst[id.x], src[id.x] > 0.0);
    }
}

@compute @workgroup_size(256)
fn descend(@builtin(global_invocation_id) id: vec3u) {
    if (id.x < arrayLength(&dst)) {
        dst[id.x] -= rate * src[id.x];
    }
}
